from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.builders import at, encounter, lab, order, patient
from tests.monitors.potassium.test_plan import PATIENTS
from wardcast.monitors.potassium.monitor import PotassiumMonitor

NOW = 50
NUMBERS = count()


def admitted(potassium, ward="3B", **facts):
    results = [lab(24, 4.0), lab(48, potassium), lab(48, 80, "egfr")]
    return [patient(age_years=70, sex="male", **facts), encounter(0, ward=ward), *results]


@pytest.mark.parametrize("events", [admitted(3.1), [*admitted(6.3), order(1)], admitted(4.1, indication="HFrEF")])
def test_a_plans_forecast_is_its_what_if_and_its_summary_is_the_worklists(sqlite_site, events):
    site = sqlite_site
    site.send("p1", *events, hours=NOW)
    site.hours += 0.1
    plan = site.get("/v1/patients/p1/plan")
    asked = {"as_of": plan["as_of"], "regimens": [plan["regimen"]]}
    assert site.api.post("/v1/patients/p1/what-if", json=asked).json()["regimens"][0]["forecast"] == plan["forecast"]
    stored = site.get("/v1/worklist")["items"][0]["plan"]
    assert (stored["summary"], stored["first_action"]["text"]) == (plan["summary"], plan["actions"][0]["text"])

    assert site.api.post("/v1/patients/p1/orders", json=plan["regimen"]["orders"]).is_success
    assert site.get("/v1/patients/p1/plan")["regimen"] is None


@settings(max_examples=30, deadline=None, suppress_health_check=list(HealthCheck))
@given(events=PATIENTS, later=st.sampled_from([0, 0.1, 5]))
def test_any_plans_forecast_is_exactly_its_what_if(sqlite_site, events, later):
    site, name = sqlite_site, f"p{next(NUMBERS)}"
    site.send(name, *events, hours=NOW)
    site.hours = NOW + later
    plan = site.get(f"/v1/patients/{name}/plan")
    if plan["regimen"] is None:
        assert plan["forecast"] is None
    else:
        tried = site.api.post(f"/v1/patients/{name}/what-if", json={"regimens": [plan["regimen"]]}).json()
        assert tried["regimens"][0]["forecast"] == plan["forecast"]


@pytest.mark.parametrize(
    ("drug", "dose", "level", "is_changed"),
    [("tacrolimus", 1, 5.2, True), ("vancomycin", 500, 7, True), ("vancomycin", 1000, 14, False)],
)
def test_a_plan_points_to_advice_that_changes_a_dose(sqlite_site, drug, dose, level, is_changed):
    site, facts = sqlite_site, {"weight_kg": 80, "monitors": [drug]}
    taken = order(-96 if drug == "vancomycin" else -720, dose, drug, every_hours=12)
    site.send("p1", *admitted(4.1, **facts), lab(48, 0.9, "creatinine"), taken, lab(47.5, level, drug), hours=NOW)
    advised = site.get("/v1/patients/p1/dose-advice", monitor=drug)["advised"]
    summary = site.get("/v1/patients/p1/plan")["summary"]
    assert ((advised["dose"], advised["every_hours"]) != (dose, 12)) == is_changed
    assert ("a change of dose is advised" in summary) == is_changed
    assert not (is_changed and "Nothing to change" in summary)


def test_a_very_low_magnesium_is_replaced_with_no_potassium_on_record(sqlite_site):
    sqlite_site.send("p1", patient(age_years=70), encounter(0), lab(48, 0.3, "magnesium"), hours=NOW)
    actions = sqlite_site.get("/v1/patients/p1/plan")["actions"]
    assert {("give", "magnesium_sulfate"), ("test", "potassium")} <= {
        (each["action"], each["drug"] or each["analyte"]) for each in actions
    }


def test_a_plan_that_fails_loses_no_write_and_does_not_read_as_calm(sqlite_site, monkeypatch):
    monkeypatch.setattr(PotassiumMonitor, "_basis", None)
    sqlite_site.send("p1", *admitted(3.1), hours=NOW)
    assert sqlite_site.get("/v1/patients/p1/plan")["actions"][0]["action"] == "escalate"
    assert sqlite_site.alerts("hypokalemia_measured")


def test_opportunities_are_paged_by_ward_and_lapse_with_their_results(site):
    for name, events in {
        "start": admitted(4.2, indication="heart_failure"),
        "high": admitted(5.2, indication="heart_failure"),
        "other": admitted(4.2),
        "raise": [*admitted(4.2, "4A", indication="heart_failure"), order(-2000), order(8)],
    }.items():
        site.send(name, *events, hours=NOW)
    first = site.get("/v1/opportunities", limit=1)
    second = site.get("/v1/opportunities", limit=1, cursor=first["next"])
    listed = [(item["patient_id"], item["change"], item["action"]["dose"]) for item in first["items"] + second["items"]]
    assert (listed, second["next"]) == ([("start", "start", 25), ("raise", "raise", 50)], None)
    assert [item["patient_id"] for item in site.get("/v1/opportunities", ward="4a")["items"]] == ["raise"]

    key = site.api.post("/v1/keys", json={"name": "one ward", "role": "read", "wards": ["3B"]}).json()["key"]
    limited = site.api.get("/v1/opportunities", headers={"Authorization": f"Bearer {key}"}).json()
    assert [item["patient_id"] for item in limited["items"]] == ["start"]
    site.hours = 48 + 73
    assert site.get("/v1/opportunities")["items"] == []


def test_the_report_gives_the_share_of_alerts_that_led_to_an_action(site):
    for name in "abcd":
        site.send(name, *admitted(3.1), hours=NOW)
    for alert, action in zip(site.alerts("hypokalemia_measured"), ["give", "none", None], strict=False):
        answered = site.api.post(f"/v1/alerts/{alert['id']}/acknowledge", json={"action": action}).json()
        assert answered["history"][-1]["action"] == action
    [low] = site.get("/v1/performance")["alerts"]
    assert (low["opened"], low["acted_on"], low["not_acted_on"], low["acted_on_share"]) == (4, 1, 1, 0.25)


def test_advice_takes_a_drug(sqlite_site):
    sqlite_site.send("p1", *admitted(4.2, indication="heart_failure"), hours=NOW)
    assert sqlite_site.get("/v1/patients/p1/dose-advice", drug="Inspra")["advised"]["drug"] == "eplerenone"
    for drug in ("furosemide", "nothing"):
        assert sqlite_site.api.get("/v1/patients/p1/dose-advice", params={"drug": drug}).status_code == 422


def test_a_cards_suggestion_is_the_plans_order_and_accepting_it_counts_as_an_action(sqlite_site):
    site = sqlite_site
    site.send("p1", *admitted(3.1), hours=NOW)
    call = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "p1", "userId": "Practitioner/1"}}
    [card] = site.api.post("/cds-services/wardcast", json=call).json()["cards"]
    suggestion, plan = card["suggestions"][0], site.get("/v1/patients/p1/plan")
    assert f"{suggestion['label']}." == plan["actions"][0]["text"]
    feedback = {"card": card["uuid"], "outcome": "accepted", "acceptedSuggestions": [{"id": suggestion["uuid"]}]}
    site.api.post("/cds-services/wardcast/feedback", json={"feedback": [feedback]})
    assert site.alerts("hypokalemia_measured")[0]["history"][-1]["action"] == "give"

    signed = suggestion["actions"][0]["resource"] | {"id": "m1", "status": "active", "intent": "order"}
    assert site.api.post("/fhir/MedicationRequest", json=signed).is_success
    assert site.forecast("p1")["trajectory"] == plan["forecast"]["trajectory"]


TACROLIMUS = [order(-720, 3, "tacrolimus", every_hours=12, id="T1"), lab(47.5, 26, "tacrolimus")]


def kinds(site):
    return [action["action"] for action in site.get("/v1/patients/p1/plan")["actions"]]


def test_tacrolimus_is_held_after_a_toxic_level_until_a_trough_is_in_range(sqlite_site):
    site = sqlite_site
    site.send("p1", patient(age_years=50, weight_kg=70, monitors=["tacrolimus"]), *TACROLIMUS, hours=NOW)
    assert kinds(site)[:2] == ["escalate", "hold"]
    site.api.post("/v1/patients/p1/orders", json=site.get("/v1/patients/p1/plan")["regimen"]["orders"])
    site.send("p1", lab(72, 18, "tacrolimus"), hours=74)
    advice = site.get("/v1/patients/p1/dose-advice", monitor="tacrolimus")
    assert (advice["advised"]["dose"], advice["next_sample_at"][:13]) == (0, at(96).isoformat()[:13])
    site.send("p1", lab(96, 10, "tacrolimus"), hours=98)
    assert 0 < site.get("/v1/patients/p1/dose-advice", monitor="tacrolimus")["advised"]["dose"] < 3
    assert "it can restart" in site.get("/v1/patients/p1/plan")["summary"]


def test_after_a_transplant_a_plan_only_escalates(sqlite_site):
    sqlite_site.send("p1", patient(age_years=50, conditions=["kidney transplant"]), *TACROLIMUS, hours=NOW)
    assert set(kinds(sqlite_site)) - {"test"} == {"escalate"}


def test_a_what_if_with_an_interaction_that_is_not_modelled_shows_no_figures(sqlite_site):
    events = [patient(age_years=50, monitors=["tacrolimus"]), TACROLIMUS[0], lab(47.5, 8, "tacrolimus")]
    sqlite_site.send("p1", *events, hours=NOW)
    regimens = [{"changes": [{"action": "start", "drug": "voriconazole", "dose": 200, "unit": "mg"}]}]
    made = sqlite_site.api.post("/v1/patients/p1/what-if", json={"monitor": "tacrolimus", "regimens": regimens}).json()
    tried = made["regimens"][0]["forecast"]
    assert (bool(made["current"]["trajectory"]), tried["trajectory"], tried["risk"]) == (True, [], None)
    assert tried["flags"][0]["code"] == "tacrolimus_interaction"


@pytest.mark.parametrize(
    ("more", "dose", "words"),
    [
        ([], 5000, "Raise"),
        ([lab(48, 40, "ferritin")], 4000, "iron deficiency"),
        ([lab(48, 9, "TSAT")], 4000, "iron deficiency"),
        ([order(-500, 0, "epoetin", unit="IU")], None, "No repeating order"),
        ([order(-500, 0, "epoetin", unit="IU", replaces="E1")], None, "No repeating order"),
    ],
)
def test_iron_comes_before_more_epoetin_and_a_dose_of_0_is_a_stop(sqlite_site, more, dose, words):
    results = [lab(48 - 336 * back, 8.9 + 0.3 * back, "hemoglobin") for back in range(7)]
    agent = order(-4800, 4000, "epoetin", unit="IU", route="iv", every_hours=56, id="E1")
    sqlite_site.send("p1", patient(age_years=60, monitors=["hemoglobin"]), agent, *results, *more, hours=NOW)
    advice = sqlite_site.get("/v1/patients/p1/dose-advice", monitor="hemoglobin")
    assert (advice["advised"] and advice["advised"]["dose"]) == dose
    assert words in advice["summary"]
    assert ("a change of dose is advised" in sqlite_site.get("/v1/patients/p1/plan")["summary"]) == (dose == 5000)


def test_a_plan_names_a_hazardous_order_at_home_that_is_too_old_to_alert(sqlite_site):
    drugs = [order(0, 10, "lisinopril"), order(0, 200, "trimethoprim")]
    sqlite_site.send("p1", patient(age_years=70), lab(0, 25, "egfr"), lab(0, 4.4), *drugs, hours=24 * 40)
    assert not sqlite_site.alerts()
    actions = sqlite_site.get("/v1/patients/p1/plan")["actions"]
    assert ("switch", "trimethoprim") in [(each["action"], each["drug"]) for each in actions]


def test_a_plan_at_home_stops_the_potassium_of_a_child_with_a_high(sqlite_site):
    stay = [patient(age_years=8), encounter(0), encounter(5, "discharge")]
    sqlite_site.send("p1", *stay, order(10, 20, "potassium chloride", unit="mmol"), lab(48, 6.6), hours=NOW)
    actions = sqlite_site.get("/v1/patients/p1/plan")["actions"]
    assert ("stop", "potassium_chloride") in [(each["action"], each["drug"]) for each in actions]


@pytest.mark.parametrize(("earlier", "action"), [(5.2, "stop"), (4.2, "hold")])
def test_a_hemolysed_blood_gas_stops_a_supplement_only_if_it_agrees_with_the_one_before(sqlite_site, earlier, action):
    results = [lab(45, earlier, hemolyzed=True), lab(48, 5.3, "potassium_blood_gas", hemolyzed=True)]
    events = [patient(age_years=70), encounter(0), order(1, 20, "potassium chloride", unit="mmol"), *results]
    sqlite_site.send("p1", *events, hours=NOW)
    actions = sqlite_site.get("/v1/patients/p1/plan")["actions"]
    assert [each["action"] for each in actions if each["drug"] == "potassium_chloride"] == [action]
