"""A caller who is limited to ward 3B learns nothing of, and changes nothing of, the patient on 4A."""

import json
import re
from importlib import import_module
from pkgutil import iter_modules

import pytest
from fastapi.testclient import TestClient

from tests.builders import encounter, lab, order, patient
from tests.ingest.senders import adt, bundle, hl7, hook_call, observation, obx, oru
from tests.sites import body
from tests.web.visitors import field
from wardcast.web import routes

THEIRS, OURS = "far-away", "near-by"


def inpatient(ward, potassium=6.6):
    facts = patient(age_years=70, sex="male", indication="heart_failure")
    return [facts, encounter(-1, ward=ward), lab(0, potassium, id="L1"), lab(0, 80, "egfr")]


def limited(site, *wards):
    made = site.api.post("/v1/keys", json={"name": "ward", "role": "write", "wards": wards}).json()
    return TestClient(site.asgi, headers={"Authorization": f"Bearer {made['key']}"})


@pytest.fixture
def nurse(site):
    for name, ward in ((THEIRS, "4A"), (OURS, "3b")):
        site.send(name, *inpatient(ward), order(-1), hours=1)
        site.send(f"{name}-untreated", *inpatient(ward, 4.2))
    return limited(site, "3B")


def test_no_route_in_the_spec_shows_or_changes_another_wards_patient(site, nurse):
    def stored():
        return site.get(f"/v1/patients/{THEIRS}/events", all_versions=True), site.alerts(patient_id=THEIRS)

    before, lists = stored(), 0
    named = {"id": THEIRS, "alert_id": before[1][0]["id"], "kind": "lab", "event_id": "L1"}
    named["forecast_id"] = site.get(f"/v1/patients/{THEIRS}/forecast")["id"]
    for route, operations in site.asgi.openapi()["paths"].items():
        path = re.sub(r"\{(\w+)\}", lambda name: str(named.get(name[1], 1)), route)
        for method, operation in operations.items():
            answer = nurse.request(method, path, json=None if method == "get" else {"reason": "Seen"})
            assert THEIRS not in answer.text, (method, route)
            if "/patients/{" in route or "{alert_id}" in route:
                assert answer.status_code == 403, (method, route)
            elif method == "get" and THEIRS in site.api.get(path).text and "limited" in answer.text:
                pytest.fail(f"{route} is refused whole. Leave out the patients whom `caller.reach` does not cover.")
            lists += method == "get" and OURS in answer.text
            for name in {"patient", "patient_id"} & {one["name"] for one in operation.get("parameters", ())}:
                assert nurse.request(method, path, params={name: THEIRS}).status_code == 403, (method, route)
    assert lists >= 2
    assert stored() == before
    assert nurse.get("/metrics").status_code == 403


def test_a_report_counts_only_the_callers_wards(site, nurse):
    for name in (THEIRS, OURS):
        site.send(name, lab(6, 5.9), hours=7)
    whole, own = site.get("/v1/performance"), nurse.get("/v1/performance").json()
    assert (whole["results"], own["results"]) == (2, 1)
    assert sum(row["opened"] for row in whole["alerts"]) == 2 * sum(row["opened"] for row in own["alerts"]) > 0


def test_messages_and_hooks_reach_only_the_callers_wards(site, nurse):
    def statuses(name):
        return [
            nurse.post("/hl7v2", content=oru(1, obx(4.0), patient=name)).status_code,
            nurse.post("/hl7v2", content=adt("A02", 1, ward="3B", patient=name)).status_code,
            nurse.post("/fhir", json=bundle(observation(0.5, 4.0, id=f"k-{name}", patient=name))).status_code,
            nurse.post("/cds-services/wardcast", json=hook_call(patient=name)).status_code,
        ]

    before = site.get(f"/v1/patients/{THEIRS}/events", all_versions=True)
    [card, *_] = site.api.post("/cds-services/wardcast", json=hook_call(patient=THEIRS)).json()["cards"]
    feedback = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": "2026-03-02T01:00:00Z"}
    assert statuses(THEIRS) == [403] * 4
    assert statuses(OURS) == [200] * 4
    assert nurse.post("/cds-services/wardcast/feedback", json={"feedback": [feedback]}).status_code == 403
    for merged, survivor in ((THEIRS, OURS), (OURS, THEIRS)):
        assert nurse.post("/hl7v2", content=hl7("ADT^A40", 1, f"MRG|{merged}", patient=survivor)).status_code == 403
    assert site.get(f"/v1/patients/{THEIRS}/events", all_versions=True) == before


def test_a_patient_is_reached_from_admission_to_transfer_and_at_home(site, nurse):
    def reaches(name):
        return nurse.get(f"/v1/patients/{name}").status_code == 200

    assert [nurse.put("/v1/patients/new", json={"ward": ward}).status_code for ward in ("4A", None)] == [403, 403]
    assert site.api.get("/v1/patients/new").status_code == 404
    assert nurse.put("/v1/patients/new", json={"ward": "3B"}).status_code == 200
    site.hours = 3
    assert nurse.post("/v1/patients/new/encounters", json=body(encounter(2, "transfer", ward="4A"))).status_code == 200
    assert not reaches("new")

    site.send(OURS, encounter(2, "discharge"))
    site.api.put(f"/v1/patients/{OURS}", json={"ward": None})
    assert reaches(OURS)
    site.api.post("/v1/patients/new/merge", json={"into": OURS})
    assert reaches("new") == reaches(OURS)


def test_a_key_limited_to_wards_cannot_be_an_admins_or_name_no_ward(sqlite_site):
    for role, wards in (("admin", ["3B"]), ("read", []), ("read", ["*"])):
        answer = sqlite_site.api.post("/v1/keys", json={"name": "ward", "role": role, "wards": wards})
        assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, "wards")


def test_the_worklist_takes_several_wards_a_part_of_an_id_and_unanswered_alerts(site, nurse):
    def listed(**query):
        return {item["patient_id"] for item in site.get("/v1/worklist", **query)["items"]}

    site.send("Süd_1", *inpatient("Süd", 4.2))
    assert listed(ward=["3B", "SÜD"]) == {OURS, f"{OURS}-untreated", "Süd_1"}
    assert [listed(q=part) for part in ("AWAY-UN", "SÜD", "_", "%")] == [
        {f"{THEIRS}-untreated"},
        {"Süd_1"},
        {"Süd_1"},
        set(),
    ]
    assert listed(unanswered=True) == {OURS, THEIRS}
    for alert in site.alerts(patient_id=OURS):
        site.api.post(f"/v1/alerts/{alert['id']}/acknowledge")
    assert listed(unanswered=True) == {THEIRS}
    assert THEIRS not in json.dumps(nurse.get("/v1/worklist", params={"ward": "4A"}).json())


def test_no_page_shows_or_changes_another_wards_patient(sqlite_site):
    for name, ward in ((THEIRS, "4A"), (OURS, "3B")):
        sqlite_site.send(name, *inpatient(ward), order(-1), hours=1)
        sqlite_site.send(f"{name}-untreated", *inpatient(ward, 4.2))
    key = limited(sqlite_site, "3B").headers["authorization"].split()[1]
    browser = TestClient(sqlite_site.asgi)
    welcome = browser.post("/sign-in", data={"key": key})
    named = {"id": THEIRS, "alert_id": sqlite_site.alerts(patient_id=THEIRS)[0]["id"]}
    modules = (import_module(f"{routes.__name__}.{each.name}") for each in iter_modules(routes.__path__))
    pages = [route for module in modules for route in module.router.routes if not route.path.startswith("/sign-")]
    assert OURS in welcome.text
    assert len(pages) > 10
    for route in pages:
        [method] = route.methods
        answer = browser.request(method, route.path.format(**named), data={"token": field(welcome, "token")})
        assert THEIRS not in answer.text, route.path
        assert answer.status_code == 403 if "{id}" in route.path else "is limited to" not in answer.text, route.path
