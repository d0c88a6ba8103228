"""The invented messages in `cases/messages` that are not about a dosage, each with its right result."""

import json
import math
from datetime import UTC, datetime

import pytest

from tests.builders import START

NOW = datetime(2027, 1, 1, 6, tzinfo=UTC)


@pytest.fixture
def post(hospital, shared):
    hospital.site.hours = (NOW - START).total_seconds() / 3600

    def post(name):
        [file] = (shared / "cases" / "messages").glob(f"{name}.*")
        path = {"cds": "/cds-services/wardcast", "fhir": "/fhir", "hl7": "/hl7v2"}[name.partition("-")[0]]
        response = hospital.api.post(path, content=file.read_bytes(), headers={"Content-Type": "application/json"})
        assert response.status_code == 200, response.text
        return response.text

    return post


def open_alerts(hospital, patient):
    return {alert["code"] for alert in hospital.site.alerts(patient_id=patient) if alert["state"] == "open"}


@pytest.mark.parametrize(
    ("name", "patient", "analyte"),
    [("hl7-sibling-unit-hides-potassium", "c01", "egfr"), ("hl7-latin1-micro-sign", "c02", "creatinine")],
)
def test_an_odd_unit_hides_no_potassium(hospital, post, name, patient, analyte):
    assert f"is not a unit of {analyte}" in post(name)
    assert hospital.results(patient=patient) == [4.2, 6.9]
    assert len(hospital.timeline(patient).unreadable(analyte)) == 1
    assert "hyperkalemia_measured" in open_alerts(hospital, patient)
    assert "record_incomplete" in hospital.flags(patient)


@pytest.mark.parametrize(
    ("name", "patient", "results"),
    [
        ("hl7-batch", "sim-h6-055227", [4.4]),
        ("hl7-oru-r30-point-of-care", "sim-h3-055227", [6.9]),
        ("hl7-oul-r22", "c07", [6.9]),
        ("hl7-merge-a34", "c06old", [4.9, 6.3]),
        ("fhir-patient-replaced-by", "c17", [4.9, 6.3]),
        ("fhir-batch-one-bad-entry", "sim-5-055117", [6.8]),
        ("fhir-diagnosticreport-contained", "sim-17-055117", [6.9]),
        ("fhir-value-string-with-unit", "c20", [6.8]),
        ("fhir-stopped-before-start", "c22", [6.2]),
    ],
)
def test_the_results_are_read_and_nothing_is_left_over(hospital, post, name, patient, results):
    post(name)
    assert hospital.results(patient=patient) == results
    assert "record_incomplete" not in hospital.flags(patient)


def test_an_order_that_stops_before_it_starts_never_ran(hospital, post):
    post("fhir-stopped-before-start")
    timeline = hospital.timeline("c22")
    assert timeline.doses(timeline.record.drugs, timeline.as_of - 1e6, timeline.as_of + 1e6) == []


@pytest.mark.parametrize(("name", "patient"), [("hl7-orm-o01", "sim-h1-055227"), ("hl7-omp-o09", "sim-h2-055227")])
def test_a_prescribers_order_is_read(hospital, post, name, patient):
    post(name)
    timeline = hospital.timeline(patient)
    assert [course.daily_amount for course in timeline.running(timeline.record.drugs)] == [25]


def test_one_number_from_two_authorities_is_two_patients(hospital, post):
    assert "c03\\S\\\\S\\\\S\\SOUTH" in post("hl7-same-number-two-authorities")
    assert (hospital.results(patient="c03"), hospital.results(patient="c03^^^SOUTH")) == ([6.6], [4.0])


def test_a_death_takes_the_patient_off_the_worklist(hospital, post):
    post("hl7-death-by-a08")
    assert hospital.site.get("/v1/patients/c05")["deceased_at"] == "2027-01-01T03:00:00Z"
    assert (hospital.site.get("/v1/worklist")["items"], open_alerts(hospital, "c05")) == ([], set())


def test_a_training_message_is_acknowledged_and_not_stored(hospital, post):
    assert "MSA|AA" in post("hl7-processing-id-training")
    assert hospital.api.get("/v1/patients/sim-h23-055227t").status_code == 404
    assert hospital.site.get("/v1/messages")["items"] == []


def test_a_test_named_in_another_language_is_flagged_until_it_is_mapped(hospital, post):
    post("hl7-potasio-local-code")
    assert {"result_unreadable", "record_incomplete"} <= hospital.flags("c09")
    hospital.map('[labs.L]\n77 = "potassium"')
    hospital.replay()
    assert hospital.results(patient="c09") == [4.2, 6.9]
    assert hospital.flags("c09").isdisjoint({"result_unreadable", "record_incomplete"})


def test_hemolysis_is_read_in_german_and_when_it_is_denied(hospital, post):
    post("hl7-haemolysis-in-german")
    post("hl7-hemolysis-absent")
    found = [hospital.timeline(name).results("potassium")[0].hemolyzed for name in ("c08", "sim-h10b-055227")]
    assert found == [True, False]


def test_a_further_code_of_egfr_is_read(hospital, post):
    post("hl7-egfr-loinc-69405-9")
    assert hospital.results("egfr", "c10") == [27]


def test_heart_failure_comes_from_a_diagnosis_or_an_orders_reason(hospital, post):
    post("hl7-dg1-heart-failure")
    timeline = hospital.timeline("sim-h29-055227")
    assert (timeline.patient.conditions, timeline.patient.weight_kg) == (("heart_failure",), 80)
    assert timeline.stay.end == math.inf
    post("fhir-reasoncode-heart-failure")
    assert hospital.timeline("sim-adv-055844").patient.indication == "heart_failure"
    assert "states no indication" not in json.dumps(hospital.site.get("/v1/patients/sim-adv-055844/dose-advice"))


@pytest.mark.parametrize("name", ["cds-no-administrations-key", "cds-paged-prefetch"])
def test_a_hook_answers_from_what_it_has_in_a_form_that_epic_takes(post, name):
    cards = json.loads(post(name))["cards"]
    assert [card["indicator"] for card in cards if "6.4" in card["summary"] + card["detail"]][:1] == ["critical"]
    assert cards[-1]["source"]["topic"]["code"] == "recordIncomplete"
    assert all(card["source"]["topic"]["code"].isalnum() for card in cards)
    assert {card.get("selectionBehavior", "any") for card in cards} == {"any"}
