"""Who may call the hooks, and which FHIR server they fetch from."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi.testclient import TestClient

from tests.ingest.senders import bundle, hook_call, observation, prefetched
from wardcast.api.app import create_app
from wardcast.errors import InputError

ISSUER, PUBLIC_URL, PATH = "https://ehr.example", "https://wardcast.example", "/cds-services/wardcast"
KEY = ec.generate_private_key(ec.SECP384R1())


def token(key=KEY, algorithm="ES384", **claims):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": PUBLIC_URL + PATH, "iat": now, "exp": now + 300, "jti": str(uuid.uuid4())} | claims
    return jwt.encode({name: value for name, value in claims.items() if value}, key, algorithm, {"kid": "k1"})


def test_only_a_fresh_token_from_a_listed_issuer_for_this_address_is_accepted(each_hospital, tmp_path):
    keys = tmp_path / "keys.json"
    keys.write_text(json.dumps({"keys": [jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), True) | {"kid": "k1"}]}))
    each_hospital.set(cds_issuers={ISSUER: keys})
    each_hospital.site.set(public_url=PUBLIC_URL)

    def status(signed):
        call, headers = hook_call(prefetch=prefetched()), {"Authorization": f"Bearer {signed}"}
        return each_hospital.api.post(PATH, json=call, headers=headers).status_code

    once = token()
    assert [status(once), status(token(aud=["https://other.example", PUBLIC_URL + PATH]))] == [200, 200]
    refused = [
        once,
        token(aud="https://other.example" + PATH),
        token(iss="https://other.example"),
        token(exp=int(time.time()) - 600),
        token(jti=None),
        token(ec.generate_private_key(ec.SECP384R1())),
        token("s" * 64, "HS256"),
        token(None, "none"),
        "a.b.c",
    ]
    assert list(map(status, refused)) == [401] * len(refused)
    assert each_hospital.api.get("/v1/alerts", headers={"Authorization": f"Bearer {token()}"}).status_code == 401


def test_issuers_need_a_public_url(sqlite_site, monkeypatch):
    monkeypatch.setenv("WARDCAST_CDS_ISSUERS", json.dumps({ISSUER: f"{ISSUER}/keys"}))
    with pytest.raises(InputError, match="WARDCAST_PUBLIC_URL"):
        create_app(sqlite_site.app)


def test_a_listed_browser_origin_may_call_the_hooks_and_nothing_else(sqlite_site, monkeypatch):
    monkeypatch.setenv("WARDCAST_CDS_ORIGINS", ISSUER)
    browser = TestClient(create_app(sqlite_site.app), headers={"Origin": ISSUER})
    assert browser.get("/cds-services").headers["access-control-allow-origin"] == ISSUER
    assert "access-control-allow-origin" not in browser.get("/healthz").headers


@pytest.fixture
def ehr():
    """A FHIR server whose observations come in two pages."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.calls.append((self.path, self.headers["Authorization"]))
            page = bundle()
            if self.path.startswith("/fhir/Observation"):
                page = bundle(observation(200, 4.2)) | {"link": [{"relation": "next", "url": server.next_page}]}
            elif self.path == "/fhir?page=2":
                page = bundle(observation(238, 6.4, id="k2"))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.base = f"http://127.0.0.1:{server.server_port}/fhir"
        server.calls, server.status, server.next_page = [], 200, f"{server.base}?page=2"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_missing_data_is_fetched_from_a_listed_server_page_by_page(hospital, ehr):
    call = hook_call(fhirServer=ehr.base, fhirAuthorization={"access_token": "t1"})
    assert (hospital.api.post(PATH, json=call).status_code, ehr.calls) == (412, [])
    hospital.set(cds_fhir_servers=[ehr.base + "/"])
    [card] = hospital.api.post(PATH, json=call).json()["cards"]
    assert card["summary"].startswith("Potassium 6.4")
    assert {authorization for _, authorization in ehr.calls} == {"Bearer t1"}


def test_no_link_or_redirect_leads_outside_the_listed_server(hospital, ehr):
    hospital.set(cds_fhir_servers=[ehr.base])
    for next_page, status in (
        (f"{ehr.base}-elsewhere", 200),
        (f"{ehr.base}/../elsewhere", 200),
        (f"{ehr.base}/Observation?endless", 200),
        ("", 302),
        ("", 500),
    ):
        ehr.next_page, ehr.status = next_page, status
        response = hospital.api.post(PATH, json=hook_call(fhirServer=ehr.base))
        assert "record_incomplete" in response.text if status == 200 else response.status_code == 412
    assert not [path for path, _ in ehr.calls if "elsewhere" in path]
