import pytest
from fastapi.testclient import TestClient

from tests.builders import at, lab
from tests.sites import body
from wardcast.services.records.json_size import MAX_CONTAINERS

ORDER = {"drug": "potassium chloride", "dose": 10, "unit": "mmol", "every_hours": 0.25, "start": at(-720).isoformat()}
ORDERS = [ORDER | {"id": f"o{number}"} for number in range(500)]


def test_no_route_reads_a_body_from_an_unknown_caller(sqlite_site):
    stranger = TestClient(sqlite_site.asgi, headers={"Authorization": "Bearer wrong"})
    read = []

    def content():
        read.append(True)
        yield b"{"

    for path, operations in sqlite_site.asgi.openapi()["paths"].items():
        for method in (method for method, operation in operations.items() if "requestBody" in operation):
            answer = stranger.request(method, path, content=content(), headers={"content-type": "application/json"})
            assert (answer.status_code, read) == (401, []), path


def test_a_request_with_a_body_counts_once_against_the_rate(sqlite_site):
    sqlite_site.set(requests_per_minute=2)
    assert [sqlite_site.api.put("/v1/patients/p1", json={}).status_code for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({f"x{number}": 0 for number in range(101)}, "100 fields"),
        ({"labs": [{}] * MAX_CONTAINERS}, "objects and lists"),
        ({"labs": [body(lab(0, 4.2))], "orders": ORDERS}, "doses"),
    ],
    ids=["fields", "objects", "doses"],
)
def test_a_case_past_a_limit_is_refused(sqlite_site, case, cause):
    answer = sqlite_site.api.post("/v1/forecast", json=case)
    assert answer.status_code == 413
    assert cause in answer.json()["detail"]


def test_a_bundle_of_too_many_objects_is_refused(sqlite_site):
    bundle = {"resourceType": "Bundle", "entry": [{}] * MAX_CONTAINERS}
    assert sqlite_site.api.post("/fhir", json=bundle).status_code == 413


def test_a_long_list_is_checked_only_as_far_as_its_first_faults(sqlite_site):
    good = body(lab(0, 4.2))
    labs = [good] * 250 + [good | {"a": 1}] * 2 + [good] * 100 + [good | {"b": 1}]
    answer = sqlite_site.api.post("/v1/forecast", json={"labs": labs})
    assert [fault["field"] for fault in answer.json()["errors"]] == ["labs.250.a", "labs.251.a"]


MANY_FAULTS = [[]] * 5000


@pytest.mark.parametrize(
    ("method", "path", "sent"),
    [
        ("PUT", "", {"conditions": MANY_FAULTS, "monitors": MANY_FAULTS}),
        ("POST", "/orders", ORDER | dict.fromkeys(("times_of_day", "days_of_week", "holds"), MANY_FAULTS)),
        ("POST", "/what-if", {"regimens": [{"changes": MANY_FAULTS, "orders": MANY_FAULTS}]}),
    ],
)
def test_a_list_within_an_item_is_checked_only_as_far_as_its_first_fault(sqlite_site, method, path, sent):
    answer = sqlite_site.api.request(method, f"/v1/patients/p1{path}", json=sent)
    assert answer.status_code == 422
    assert not any(fault["field"].endswith(".1") for fault in answer.json()["errors"])


def test_a_long_list_within_a_fhir_resource_is_refused_unread(sqlite_site):
    resource = {"resourceType": "Observation", "subject": {"reference": "Patient/p1"}, "category": MANY_FAULTS}
    answer = sqlite_site.api.post("/fhir/Observation", json=resource)
    assert (answer.is_client_error, "may have 1000 items" in answer.text) == (True, True)


def test_a_record_with_too_many_doses_still_raises_a_critical_result(sqlite_site):
    sqlite_site.send("p1", lab(-1, 4.2))
    assert sqlite_site.api.post("/v1/patients/p1/orders", json=ORDERS).status_code == 200
    sqlite_site.send("p1", lab(0, 6.8))
    assert [alert["severity"] for alert in sqlite_site.alerts("hyperkalemia_measured")] == ["critical"]
    assert sqlite_site.forecast("p1")["risk"] is None
