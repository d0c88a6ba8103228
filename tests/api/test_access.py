import re
from contextlib import closing

from fastapi.testclient import TestClient
from sqlalchemy import select

from tests.sites import Site
from wardcast.storage.tables import api_keys

PUBLIC = {"GET /healthz", "GET /readyz", "GET /cds-services", "GET /fhir/metadata"}
READING_POSTS = {"POST /v1/forecast", "POST /v1/patients/{id}/what-if"}
ADMINISTRATION = re.compile(
    r"\w+ /v1/(keys|webhooks|audit|messages|unmapped|replays|trials|policies)|DELETE /v1/patients/\{id\}$|.*/merge$"
)


def least_role(route):
    if ADMINISTRATION.match(route):
        return "admin"
    is_hook_call = re.fullmatch(r"POST /cds-services/[^/]+", route)
    return "read" if route.startswith("GET") or route in READING_POSTS or is_hook_call else "write"


def test_every_route_in_the_spec_refuses_a_missing_key_and_a_role_that_is_too_low(site):
    roles = ["read", "write", "admin"]
    clients = {role: site.client(role) for role in roles}
    strangers = [TestClient(site.asgi), TestClient(site.asgi, headers={"Authorization": "Bearer wc_unknown"})]
    routes = {f"{method.upper()} {path}" for path, item in site.asgi.openapi()["paths"].items() for method in item}
    assert len(routes - PUBLIC) > 30

    def status(client, route):
        method, path = route.split()
        return client.request(method, re.sub(r"\{\w+\}", "999", path)).status_code

    for route in sorted(routes - PUBLIC):
        assert [status(stranger, route) for stranger in strangers] == [401, 401], route
        refused = [role for role in roles if status(clients[role], route) in (401, 403)]
        assert refused == roles[: roles.index(least_role(route))], route


def test_a_key_is_stored_hashed_and_is_refused_once_revoked_or_expired(site):
    made = [site.api.post("/v1/keys", json={"name": "lab", "role": "read"}).json() for _ in range(2)]

    def statuses():
        headers = [{"Authorization": f"Bearer {key['key']}"} for key in made]
        return [site.api.get("/v1/worklist", headers=each).status_code for each in headers]

    with site.app.database.reading() as db:
        assert made[0]["key"][3:] not in str(db.execute(select(api_keys)).all()) + site.api.get("/v1/keys").text
    site.api.patch(f"/v1/keys/{made[1]['id']}", json={"expires_in_days": 1})
    assert statuses() == [200, 200]
    site.api.delete(f"/v1/keys/{made[0]['id']}")
    assert statuses() == [401, 200]
    site.hours = 24
    assert statuses() == [401, 401]


def test_the_rate_limit_holds_across_processes_and_ends_with_the_minute(database_url):
    with (
        closing(Site(database_url, requests_per_minute=5)) as one,
        closing(Site(database_url, requests_per_minute=5)) as other,
    ):
        answers = [each.api.get("/v1/worklist", headers=one.api.headers) for each in [one, other] * 4]
        assert [answer.status_code for answer in answers] == [200] * 5 + [429] * 3
        assert answers[-1].headers["retry-after"] == "60"
        assert other.api.get("/v1/worklist").status_code == 200
        one.hours = 1 / 60
        assert one.api.get("/v1/worklist").status_code == 200
