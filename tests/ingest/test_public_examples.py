"""Messages that others wrote: each gives the right events, or a refusal that names the cause."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.builders import START
from tests.ingest.senders import prefetched
from wardcast.cds.case import HookCase
from wardcast.cds.protocol import Call
from wardcast.services.context import SERVICE


@pytest.fixture
def example(shared):
    def read(name):
        body = (shared / "data/messages" / name).read_bytes()
        return json.loads(body) if name.endswith(".json") else body

    return read


def test_the_date_only_observations(hospital, example):
    for name in ("potassium", "sodium", "creatinine"):
        sent = example(f"fhir-observation-{name}.json")
        assert "no time of day" in hospital.send(sent)
        assert hospital.results(name, "example") == [sent["valueQuantity"]["value"]]


def test_the_bundle_of_labs(hospital, example):
    assert "Digoxin" in hospital.send(example("fhir-bundle-labs.json"))
    assert hospital.results("potassium_blood_gas", "f301") == [3.6]
    assert hospital.results("creatinine", "f301") == [0.7]


def test_the_administration_of_a_contained_drug(hospital, example):
    hospital.send(example("fhir-medicationadministration0301.json"))
    [[dose]] = hospital.timeline("pat1").record.charted.values()
    assert (dose.drug.name, dose.amount, dose.route) == ("vancomycin", 500, "iv")
    assert dose.time == datetime(2015, 1, 15, 13, 30, tzinfo=UTC).timestamp()


def test_the_risk_assessment_is_refused(hospital, example):
    response = hospital.api.post("/fhir/RiskAssessment", json=example("fhir-riskassessment-example.json"))
    assert (response.status_code, "does not read a RiskAssessment" in response.text) == (405, True)


def test_the_results_with_local_codes_and_no_offset(hospital, example):
    message = example("hl7-oru-r01-potassium.hl7")
    assert "training message" in hospital.send(message)
    hospital.set(hl7_store_training=True)
    assert "WARDCAST_TIMEZONE" in hospital.refusal(message)
    hospital.site.set(timezone=ZoneInfo("Europe/London"))
    assert "Not mapped: 'tt-0003-02' (Potassium)" in hospital.send(message)
    names = ["creatinine", "potassium", "sodium", "urea", "egfr"]
    hospital.map("[labs.WinPath]\n" + "\n".join(f'tt-0003-0{n} = "{name}"' for n, name in enumerate(names, 1)))
    assert hospital.replay() == ["stored"]
    found = hospital.timeline("1076943130").results(*names)
    assert {one.analyte: (round(one.value, 2), one.comparator) for one in found} == {
        "creatinine": (0.98, None),
        "potassium": (5.1, None),
        "sodium": (145.01, None),
        "urea": (5.45, None),
        "egfr": (15, "<"),
    }
    assert {one.time for one in found} == {datetime(2020, 5, 8, 12, 6, 44, tzinfo=UTC).timestamp()}


def test_the_admission_with_a_byte_order_mark_and_the_merge(hospital, example):
    hospital.send(example("hl7-adt-a01.hl7"), example("hl7-adt-a40.hl7"))
    timeline = hospital.timeline("PATID1234")
    assert timeline.stay.start == datetime(2007, 8, 18, 4, 23, tzinfo=UTC).timestamp()
    assert (timeline.patient.sex, timeline.patient.ward, str(timeline.patient.birth_date)) == (
        "male",
        "2000",
        "1961-06-15",
    )
    assert hospital.site.get("/v1/patients/56789")["id"] == "12345"


def test_the_order_whose_repeat_pattern_is_only_after(hospital, example):
    assert "The frequency 'P' (Post (after)) is not known" in hospital.refusal(example("hl7-rde-o11.hl7"))


def test_the_call_of_a_retired_hook(hospital, example):
    response = hospital.api.post("/cds-services/wardcast", json=example("cds-request-spironolactone.json"))
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "hook")


@pytest.mark.parametrize("hook", ["select", "sign"])
def test_the_calls_whose_prefetch_has_another_services_keys(hospital, example, hook):
    call = example(f"cds-order-{hook}-potassium.json")
    response = hospital.api.post("/cds-services/wardcast", json=call)
    assert (response.status_code, "record_incomplete" in response.text) == (200, True)
    hospital.site.hours = (datetime(2020, 3, 29, tzinfo=UTC) - START).total_seconds() / 3600
    call["prefetch"] |= prefetched()
    assert hospital.api.post("/cds-services/wardcast", json=call).json() == {"cards": []}
    case = HookCase(hospital.site.asgi.state.interfaces, SERVICE, Call.model_validate(call))
    signed = case.timeline([draft.order for draft in case.drafts])
    assert [result.value for result in signed.results("potassium_blood_gas", "creatinine")] == [0.7, 3.6]
    assert [draft.drugs[0].name for draft in case.drafts] == ["digoxin"]
    assert {drug.name for drug in signed.record.drugs} == {"ciclosporin", "digoxin"}
