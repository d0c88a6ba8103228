"""The order of a REST route's refusals, and keys that are read on the event loop."""

from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from tests.builders import lab
from tests.sites import TESTER, Site, body
from wardcast.api.access import ThisApp
from wardcast.api.rest import rest_router
from wardcast.services.access import keys

LABS, JSON = "/v1/patients/p1/labs", {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("role", "method", "address", "content", "status", "words"),
    [
        (None, "POST", f"{LABS}?x=1", "{", 401, "Authorization"),
        ("read", "POST", f"{LABS}?x=1", "{", 400, "not JSON"),
        ("read", "POST", f"{LABS}?x=1", "{}", 422, "takes no query"),
        ("read", "POST", LABS, "{}", 403, "role write"),
        ("write", "POST", LABS, "{}", 422, "analyte"),
        (None, "GET", "/v1/keys?x=1", None, 422, "takes no query"),
        (None, "GET", "/v1/audit?limit=0", None, 401, "Authorization"),
        ("read", "GET", "/v1/audit?limit=0", None, 403, "role admin"),
        ("admin", "GET", "/v1/audit?limit=0", None, 422, "limit"),
    ],
)
def test_the_first_refusal_that_applies_is_given(sqlite_site, role, method, address, content, status, words):
    client = sqlite_site.client(role) if role else TestClient(sqlite_site.asgi)
    response = client.request(method, address, content=content, headers=JSON)
    assert (response.status_code, words in response.json()["detail"]) == (status, True)


def test_a_route_with_no_caller_cannot_be_declared():
    def open_to_all(app: ThisApp, id: int) -> None: ...

    with pytest.raises(TypeError, match="caller"):
        rest_router("/v1", "Open").get("/open")(open_to_all)


def test_a_key_that_another_process_revokes_cannot_post_again(database_url):
    with closing(Site(database_url)) as site, closing(Site(database_url)) as other:
        site.send("p1", lab(0, 4.2))
        client = site.client("write")
        assert [client.post(LABS, json=body(lab(0, 4.3))).status_code for _ in range(2)] == [200, 200]
        keys.revoke_key(other.app, TESTER, keys.list_keys(other.app)[-1].id)
        assert client.post(LABS, json=body(lab(0, 4.3))).status_code == 401


def test_each_request_counts_once_against_the_rate_limit(sqlite_site):
    sqlite_site.set(requests_per_minute=300)
    posts = [sqlite_site.api.post(LABS, json={}).status_code for _ in range(150)]
    gets = [sqlite_site.api.get("/v1/audit?limit=0").status_code for _ in range(151)]
    assert posts + gets == [422] * 300 + [429]
