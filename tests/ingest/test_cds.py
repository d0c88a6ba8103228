"""CDS Hooks: cards, drafts, prefetch and feedback."""

import json

import pytest
from fhir.resources.R4B.medicationrequest import MedicationRequest
from fhir.resources.R4B.servicerequest import ServiceRequest

from tests.builders import given, lab, order, patient
from tests.ingest.senders import (
    administration,
    adt,
    bundle,
    dosage,
    hook_call,
    observation,
    prefetched,
    rde,
    request,
    stay,
)
from wardcast.cds.case import HookCase
from wardcast.cds.protocol import Call
from wardcast.services.context import SERVICE

SERVICE_PATH = "/cds-services/wardcast"
FAILURE = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}


def steady(potassium, egfr):
    labs = [lab(hours, potassium) for hours in (190, 214, 238)]
    return [patient(age_years=70, sex="female"), lab(238, egfr, "egfr"), *labs]


def chloride(dose, **fields):
    return request(dosage(dose, "mEq", None, frequency=3, period=1, periodUnit="d"), drug="KCl", id="d1", **fields)


def actions(card):
    return {one["actions"][0]["type"]: one["actions"][0] for one in card["suggestions"]}


def offered(card, test):
    [suggestion] = [one for one in card["suggestions"] if one["label"] == f"Order a {test} test"]
    return suggestion["actions"][0]["resource"]


def reply(hospital, card, outcome, **fields):
    body = {
        "feedback": [{"card": card["uuid"], "outcome": outcome, "outcomeTimestamp": "2026-03-12T00:00:00Z"} | fields]
    }
    response = hospital.api.post(f"{SERVICE_PATH}/feedback", json=body)
    assert response.status_code == 200
    return hospital.site.alerts("hyperkalemia_measured")[0]


def test_discovery_needs_no_key_and_lists_the_three_hooks(hospital):
    services = hospital.api.get("/cds-services", headers={"Authorization": ""}).json()["services"]
    assert [service["hook"] for service in services] == ["patient-view", "order-select", "order-sign"]
    assert services[0]["prefetch"].keys() == prefetched().keys()
    assert "2823-3" in services[0]["prefetch"]["observations"]


def test_with_nothing_to_say_there_is_no_card(hospital):
    hospital.site.send("p1", *steady(4.2, 90), lab(238, 0.8, "creatinine"))
    assert hospital.cards() == []
    assert hospital.cards("order-sign", [request(dosage(start=None))]) == []


def test_a_measured_flag_leads_with_what_happens_untreated(hospital):
    hospital.site.send("p1", *steady(6.2, 25))
    [card] = hospital.cards()
    untreated = hospital.site.forecast("p1")["trajectory"][-1]["if_untreated"]
    assert card["summary"].endswith(f"{untreated:.1f} mmol/L in 24 h if untreated")
    assert card["detail"].startswith(f"Expect {untreated:.1f}")
    assert (card["indicator"], card["links"][0]["url"]) == ("critical", "http://testserver/patients/p1")
    assert ServiceRequest.model_validate(offered(card, "potassium")).code.coding[0].code == "2823-3"
    assert "null" not in json.dumps(card)


def test_a_draft_is_a_what_if_and_its_suggestion_clears_the_card(hospital):
    hospital.site.send("p1", *steady(4.2, 30))
    before = hospital.site.get("/v1/patients/p1/events")
    [card] = hospital.cards("order-sign", [chloride(40)])
    assert card["extension"]["wardcast.flag"] == "hyperkalemia_predicted"
    assert actions(card)["delete"]["resourceId"] == "MedicationRequest/d1"
    assert (hospital.site.get("/v1/patients/p1/events"), hospital.site.alerts()) == (before, [])
    offers = [
        suggestion["actions"]
        for dose in range(5, 45, 5)
        for card in hospital.cards("order-sign", [chloride(dose)])
        for suggestion in card["suggestions"]
    ]
    removal, halved = next(offer for offer in offers if len(offer) == 2)
    assert (removal["type"], halved["type"], "id" in halved["resource"]) == ("delete", "create", False)
    lower = halved["resource"]
    MedicationRequest.model_validate(lower)
    assert hospital.cards("order-sign", [lower]) == []


def test_a_draft_that_helps_is_not_offered_for_removal(hospital):
    hospital.site.send("p1", *steady(2.9, 90))
    [card] = hospital.cards("order-sign", [chloride(10)])
    assert actions(card).keys() == {"create"}


def test_only_a_selected_draft_of_a_drug_that_matters_raises_a_card(hospital):
    hospital.site.send("p1", *steady(5.9, 25))
    call = hook_call("order-select", [chloride(20), request(drug="paracetamol", id="d2")])
    for selected, count in (("d2", 0), ("d1", 1), ("d1/_history/1", 1)):
        call["context"]["selections"] = [f"MedicationRequest/{selected}"]
        assert len(hospital.api.post(SERVICE_PATH, json=call).json()["cards"]) == count


def test_a_patient_never_seen_is_assessed_from_prefetch_and_is_not_stored(hospital):
    [card] = hospital.cards(prefetch=prefetched(observation(238, 6.3), request()))
    assert (card["indicator"], "links" in card) == ("critical", False)
    assert hospital.api.get("/v1/patients/p1").status_code == 404


def test_prefetch_merges_with_the_record_and_counts_nothing_twice(hospital):
    hospital.site.send("p1", lab(214, 4.6), order(8, id="O1"), given(224.5), given(230, 40, "KCl", unit="mEq"))
    copies = [observation(214, 4.6), request(dosage(start=100)), administration(224.5), stay(0)]
    news = [observation(238, 5.0, id="k2"), administration(236, 40, id="a3", drug="KCl", unit="mEq")]
    copies.append(administration(230, 40, id="a2", drug="Potassium chloride", unit="mmol"))
    call = Call.model_validate(hook_call(prefetch=prefetched(*copies, *news)))
    merged = HookCase(hospital.site.asgi.state.interfaces, SERVICE, call).timeline()
    assert [result.value for result in merged.results("potassium")] == [4.6, 5.0]
    doses = merged.doses(merged.record.drugs, merged.as_of - 24 * 3600, merged.as_of + 24 * 3600)
    assert [dose.amount for dose in doses] == [25, 40, 40, 25]


def planned(hospital, *resources):
    call = Call.model_validate(hook_call(prefetch=prefetched(*resources)))
    merged = HookCase(hospital.site.asgi.state.interfaces, SERVICE, call).timeline()
    return [dose.amount for dose in merged.doses(merged.record.drugs, merged.as_of, merged.as_of + 23 * 3600)]


def test_a_prefetched_order_is_the_stored_one_whose_dose_was_changed(hospital):
    hospital.send(rde(7), rde(40, "XO", 50))
    assert planned(hospital, request(dosage(50, start=7.5))) == [50]


def test_a_prefetched_order_is_not_one_that_a_discharge_ended(hospital):
    hospital.send(adt("A01", 0), rde(7), adt("A03", 50))
    assert planned(hospital, request(dosage(start=200))) == [25]


def test_a_course_that_ended_long_ago_does_not_stop_the_one_that_runs(hospital):
    hospital.send(rde(7))
    assert planned(hospital, request(dosage(start=-9000), status="completed")) == [25]


def test_a_draft_of_an_order_on_record_takes_its_place(hospital):
    hospital.send(request(updated=7))
    call = Call.model_validate(hook_call("order-sign", [request(dosage(50))]))
    case = HookCase(hospital.site.asgi.state.interfaces, SERVICE, call)
    signed = case.timeline([draft.order for draft in case.drafts])
    doses = signed.doses(signed.record.drugs, signed.as_of - 24 * 3600, signed.as_of + 23 * 3600)
    assert [dose.amount for dose in doses] == [25, 50]


@pytest.mark.parametrize(("observations", "status"), [("absent", 412), (None, 200), (bundle(), 200), (FAILURE, 412)])
def test_the_four_kinds_of_missing_prefetch(hospital, observations, status):
    prefetch = {
        key: value for key, value in (prefetched() | {"observations": observations}).items() if value != "absent"
    }
    response = hospital.api.post(SERVICE_PATH, json=hook_call("order-sign", [request()], prefetch))
    assert response.status_code == status
    if status == 412:
        assert "prefetch.observations" in response.json()["detail"]
    else:
        assert [card["extension"]["wardcast.flag"] for card in response.json()["cards"]] == ["lab_overdue"]


@pytest.mark.parametrize("prefetch", [{"patient": None}, prefetched() | {"observations": FAILURE}])
def test_a_record_with_no_result_does_not_stand_in_for_a_failed_search(hospital, prefetch):
    hospital.send(adt("A01", 200))
    assert hospital.api.post(SERVICE_PATH, json=hook_call(prefetch=prefetch)).status_code == 412
    assert hospital.cards() == []


def test_a_fhir_id_is_never_taken_for_another_patients_number(hospital):
    hospital.site.send("p1", *steady(4.2, 90))
    hospital.map('patient_identifier_system = "mrn"')
    response = hospital.api.post(SERVICE_PATH, json=hook_call())
    assert (response.status_code, "prefetch.patient" in response.text) == (412, True)


def test_what_cannot_matter_raises_no_card(hospital):
    hospital.site.send("p1", *steady(4.2, 90))
    coded = {"coding": [{"system": "local", "code": "1"}, {"system": "ndc", "code": "2"}], "text": "Paracetamol"}
    harmless = [
        request(drug=None, medicationCodeableConcept=coded),
        request(dosage(start=None), drug="paracetamol", id="o2"),
        observation(-9000, 4.0, unit=""),
        stay(0, period={}),
    ]
    assert hospital.cards(prefetch=prefetched(*harmless)) == []
    assert hospital.cards("order-sign", harmless[:1], {"observations": FAILURE}) == []


def test_after_a_discharge_a_result_some_weeks_old_raises_a_card_only_if_it_was_abnormal(hospital):
    home = request(dosage(start=-2000))
    discharged = stay(-800, -700)
    hospital.site.send("p1", lab(-720, 90, "egfr"))
    assert hospital.cards(prefetch=prefetched(observation(-720, 4.2), home, discharged)) == []
    for lacking in ([observation(-9000, 4.2), discharged], [discharged]):
        assert len(hospital.cards(prefetch=prefetched(home, *lacking))) == 1
    [card] = hospital.cards(prefetch=prefetched(observation(-720, 6.2), home, discharged))
    assert card["summary"] == "Potassium 6.2 mmol/L, 40 days ago"


def test_with_no_kidney_function_the_test_offered_is_creatinine(hospital):
    [card] = hospital.cards("order-sign", [request()], prefetched(observation(238, 4.2)))
    assert offered(card, "creatinine")["code"]["text"] == "Creatinine"


def test_a_stored_order_with_a_bare_code_is_pointed_out_until_it_is_mapped(hospital):
    hospital.site.send("p1", *steady(4.2, 90))
    hospital.send(rde(7, drug="S25^^PHARM"))
    assert "unmapped drug code s25" in hospital.cards()[0]["detail"]
    assert "unmapped drug code s25" in [one["what"] for one in hospital.site.forecast("p1")["left_out"]]
    hospital.map('drugs.PHARM.S25 = "ignore"')
    assert (hospital.replay(), hospital.cards()) == (["stored"], [])


def test_what_cannot_be_read_never_reads_as_calm(hospital):
    hospital.site.send("p1", *steady(4.2, 90))
    nameless = request(drug=None, medicationCodeableConcept={"coding": [{"system": "local", "code": "X1"}]})
    local = observation(239, 6.8, code={"coding": [{"system": "local", "code": "77", "display": "Potassium"}]})
    for cards in (
        hospital.cards(prefetch={"observations": FAILURE}),
        hospital.cards(prefetch={"observations": None}),
        hospital.cards(prefetch=prefetched(request(dosage(start=None)))),
        hospital.cards(prefetch=prefetched(nameless)),
        hospital.cards(prefetch=prefetched(observation(239, 6.8, unit="furlongs"))),
        hospital.cards(prefetch=prefetched(local)),
        hospital.cards("order-sign", [nameless]),
        hospital.cards("order-sign", [request(drug=None, medicationReference={"reference": "Medication/gone"})]),
    ):
        assert [card["indicator"] for card in cards] == ["warning"]


def test_a_draft_that_only_the_kidney_monitor_minds_says_that_there_is_no_creatinine(hospital):
    [card] = hospital.cards("order-sign", [request(dosage(320), drug="gentamicin")], prefetched())
    assert card["summary"] == "No recent creatinine, with gentamicin as drafted"


def test_another_patients_data_is_refused(hospital):
    for call in (
        hook_call(prefetch=prefetched(observation(238, 4.0, patient="p2"))),
        hook_call("order-sign", [request(patient="p2")], prefetched()),
    ):
        assert "another patient" in hospital.api.post(SERVICE_PATH, json=call).json()["detail"]


def test_a_labs_words_stay_text(hospital):
    words = "[see](http://x.example) <b>**now**</b>"
    [card] = hospital.cards(prefetch=prefetched(observation(239, None, valueString=words)))
    assert r"\[see\](http\://x.example) \<b\>\*\*now\*\*\</b\>" in card["detail"]


def test_feedback_moves_the_alert_and_the_card_returns_only_if_it_worsens(each_hospital):
    hospital = each_hospital
    hospital.site.send("p1", *steady(5.7, 40))
    [card] = hospital.cards()
    assert reply(hospital, card, "accepted")["state"] == "acknowledged"
    reason = {"reason": card["overrideReasons"][0], "userComment": "On a binder"}
    for _ in range(2):
        alert = reply(hospital, card, "overridden", overrideReason=reason)
    assert [change["change"] for change in alert["history"]] == ["opened", "acknowledged", "overridden"]
    assert alert["history"][-1]["reason"].endswith("On a binder")
    assert hospital.cards() == []
    assert len(hospital.cards("order-sign", [chloride(20)])) == 1
    assert len(hospital.cards(prefetch=prefetched(observation(239.5, 6.6)))) == 1
    hospital.site.send("p1", lab(239.5, 6.6))
    assert reply(hospital, card, "accepted")["state"] == "open"
    assert "accepted" in [one["outcome"] for one in hospital.site.get("/v1/patients/p1/export")["cards"]]


def test_a_read_key_may_call_but_not_answer_and_each_call_is_audited(hospital):
    hospital.site.send("p1", *steady(4.2, 90))
    reader = hospital.site.client("read")
    assert reader.post(SERVICE_PATH, json=hook_call()).status_code == 200
    assert reader.post(f"{SERVICE_PATH}/feedback", json={"feedback": []}).status_code == 403
    assert hospital.site.get("/v1/audit", action="cards.read")["items"][0]["patient_id"] == "p1"


def test_silent_mode_and_a_withheld_alert_show_no_card(hospital):
    hospital.site.set(silent=True)
    hospital.site.send("p1", *steady(6.2, 25))
    assert hospital.cards(prefetch=prefetched(observation(238, 6.3, patient="p2")), patient="p2") == []
    hospital.site.set(silent=False)
    assert hospital.cards() == []
    [card] = hospital.cards("order-sign", [chloride(20)])
    assert card["extension"]["wardcast.flag"] == "potassium_not_needed", "a new hazard has no alert to be withheld"


def test_every_monitor_has_cards_and_enrolment_is_respected(hospital):
    rising = [lab(200, 0.9, "creatinine"), lab(238, 2.1, "creatinine")]
    hospital.site.send(
        "p1", patient(age_years=50, sex="male"), *rising, lab(238, 28, "tacrolimus"), lab(238, 6.5, "hb")
    )
    assert [card["extension"]["wardcast.flag"] for card in hospital.cards()] == [
        "tacrolimus_measured_high",
        "aki_stage_2",
    ]
    assert len(hospital.cards("order-sign", [request(dosage(400), drug="ibuprofen")])) >= 1
    hospital.api.put("/v1/patients/p1", json={"monitors": ["tacrolimus", "hemoglobin"]})
    assert {card["source"]["topic"]["display"] for card in hospital.cards()} == {
        "Kidney injury",
        "Tacrolimus trough",
        "Hemoglobin",
    }
