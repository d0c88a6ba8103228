"""Signing on through oidc-provider, a certified OpenID provider, and launching from a stand-in EHR."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from joserfc.jwk import RSAKey
from playwright.sync_api import expect
from pydantic import ValidationError

from tests.ingest.senders import hook_call, observation
from tests.postgres import free_port, wait_until
from tests.sites import Site
from tests.web.visitors import field, inpatient
from wardcast.services.access import providers
from wardcast.services.access.settings import OidcSettings, SmartSettings

HOSPITAL = Path(__file__).with_name("hospital")
API = "urn:wardcast:api"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    if not (shutil.which("node") and (HOSPITAL / "node_modules").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs Node.js, and the provider from `make test`")
    folder, own_port, port = tmp_path_factory.mktemp("sign-on"), free_port(), free_port()
    url, issuer = f"http://127.0.0.1:{own_port}", f"http://localhost:{port}"
    (folder / "key.pem").write_bytes(RSAKey.generate_key(2048).as_pem(private=True))
    with closing(Site(f"sqlite:///{folder}/wardcast.db", hours=1, public_url=url)) as site:
        site.app.oidc = OidcSettings(
            issuer=issuer,
            client_id="pages",
            client_secret="pages secret",
            scopes="openid profile roles",
            roles={"pharmacy": "write", "audit": "read"},
            wards_claim="wards",
            api_audience=API,
        )
        site.app.smart = SmartSettings(
            fhir_server=f"{issuer}/fhir",
            client_id="launch",
            role="write",
            frame_origins=issuer,
            private_key=folder / "key.pem",
            backend_client_id="backend",
        )
        for name, ward in (("ours", "3B"), ("neighbour", "3B"), ("theirs", "4A")):
            site.send(name, *inpatient(6.2, ward))
        command = ["node", HOSPITAL / "server.js", str(port), url, site.api.get("/.well-known/jwks.json").text]
        server = uvicorn.Server(uvicorn.Config(site.asgi, port=own_port, lifespan="off", log_config=None, ws="none"))
        thread = threading.Thread(target=server.run)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as hospital:
            thread.start()
            try:
                assert any(line == "listening\n" for line in hospital.stdout)
                wait_until(lambda: server.started, what="the service")
                yield SimpleNamespace(site=site, url=url, issuer=issuer, folder=folder)
            finally:
                hospital.kill()
                server.should_exit = True
                thread.join()


@pytest.fixture
def tab(chromium, world):
    with chromium.new_context(base_url=world.url) as context:
        yield context.new_page()


@pytest.fixture
def browser(world):
    """One that follows a redirect only when told to."""
    with httpx.Client(base_url=world.url, trust_env=False) as client:
        yield client


@contextmanager
def changed(app, group, **settings):
    before = getattr(app, group)
    setattr(app, group, before.model_copy(update=settings))
    try:
        yield
    finally:
        setattr(app, group, before)


def callback(browser, start="/sign-in/start", account="pharmacist", **asked):
    """The address that the provider sends the browser back to. `asked` changes the request on its way there."""
    address = httpx.URL(browser.get(start).headers["location"]).copy_merge_params(asked)
    while address.host == "localhost":
        answer = browser.get(address.copy_merge_params({"account": account}))
        address = address.join(answer.headers["location"])
    return address


def launch(world, patient_id):
    return f"/smart/launch?iss={world.issuer}/fhir&launch={patient_id}"


def is_refused(browser, address):
    return browser.get(address).status_code == 403 and browser.get("/").headers["location"].startswith("/sign-in")


def log_in(page, account):
    page.get_by_label("Account").fill(account)
    page.get_by_label("Account").press("Enter")


def test_a_pharmacist_signs_on_works_under_their_name_and_signs_out_of_every_tab(world, tab):
    tab.goto("/patients/ours")
    tab.get_by_role("link", name="hospital account").click()
    log_in(tab, "pharmacist")
    expect(tab.get_by_role("heading", level=1)).to_have_text("ours")
    tab.get_by_role("button", name="Acknowledge").first.click()
    expect(tab.locator("#concerns")).to_contain_text("by Pharmacist on 3B")
    [entry] = world.site.get("/v1/audit", action="alert.acknowledge")["items"]
    assert (entry["actor"], entry["subject"]) == ("Pharmacist on 3B", f"{world.issuer} pharmacist")

    other = tab.context.new_page()
    for path in ("/patients/theirs", "/v1/patients/theirs/chart.svg"):
        assert other.request.get(path).status == 403
    other.goto("/")
    expect(other.get_by_role("rowheader").get_by_role("link")).to_have_text(["neighbour", "ours"])
    tab.get_by_role("button", name="Sign out").click()
    other.get_by_role("link", name="hospital account").click()
    expect(other.get_by_label("Account")).to_be_visible()


def test_a_launch_opens_its_patient_and_no_other_in_a_frame_of_a_listed_origin(world, tab):
    tab.goto(f"{world.issuer}/chart/theirs")
    frame = tab.frame_locator("iframe")
    log_in(frame, "porter")
    expect(frame.get_by_role("heading", level=1)).to_have_text("theirs")
    frame.get_by_label("Reason").first.fill("Treated")
    frame.get_by_role("button", name="Override").first.click()
    expect(frame.locator("q")).to_have_text("Treated")
    status = "path => fetch(path).then(answer => answer.status)"
    paths = ["/v1/patients/theirs/chart.svg", "/patients/ours", "/v1/patients/ours/chart.svg"]
    assert [tab.frames[1].evaluate(status, path) for path in paths] == [200, 403, 403]

    with changed(world.site.app, "smart", frame_origins=("https://ehr.example.org",)):
        with tab.expect_console_message(lambda message: "frame-ancestors" in message.text):
            tab.reload()
        expect(frame.get_by_role("link", name="wardcast")).to_have_count(0)


@pytest.mark.parametrize("is_launch", [False, True])
def test_a_wrong_state_nonce_or_issuer_and_a_replayed_code_are_refused(world, browser, is_launch):
    start = launch(world, "ours") if is_launch else "/sign-in/start"
    assert is_refused(browser, callback(browser, start, state="another"))
    assert is_refused(browser, callback(browser, start, nonce="another"))
    assert is_refused(browser, callback(browser, start, code_challenge="c" * 43))
    assert is_refused(browser, callback(browser, start).copy_set_param("iss", "https://other.invalid"))

    address = callback(browser, start)
    with httpx.Client(base_url=world.url, trust_env=False) as other:
        assert is_refused(other, address)
        other.cookies.update(browser.cookies)
        assert browser.get(address).status_code == 303
        assert is_refused(other, address)
        assert is_refused(other, callback(other, start).copy_set_param("code", address.params["code"]))
    assert browser.get("/patients/ours").status_code == 200


def test_an_id_token_for_another_client_or_from_another_issuer_is_refused(world, browser, monkeypatch):
    identity = providers.Client.identity
    elsewhere = providers.openid_endpoints(world.issuer).model_copy(update={"issuer": "https://other.invalid"})
    for expects in (
        providers.Client(providers.openid_endpoints(world.issuer), "x"),
        providers.Client(elsewhere, "pages"),
    ):
        monkeypatch.setattr(providers.Client, "identity", lambda _, *token, own=expects: identity(own, *token))
        assert is_refused(browser, callback(browser))


def test_a_person_has_the_role_and_the_wards_of_their_claims_or_else_nothing(world, browser):
    for account, cause in (("porter", "no role"), ("locum", "no ward")):
        browser.cookies.clear()
        assert cause in browser.get(callback(browser, account=account)).text
        assert browser.get("/").status_code == 303
    assert [entry["actor"] for entry in world.site.get("/v1/audit", action="session.refuse")["items"]][:2] == [
        "Locum",
        "Porter",
    ]
    browser.cookies.clear()
    browser.get(callback(browser, account="auditor"))
    shown = browser.get("/patients/theirs")
    assert "frame-ancestors 'none'" in shown.headers["content-security-policy"]
    assert browser.post("/patients/theirs/results", data={"token": field(shown, "token")}).status_code == 403


def test_a_launch_needs_the_sites_own_ehr_a_role_and_a_known_patient(world, browser):
    assert is_refused(browser, f"/smart/launch?iss={world.issuer}/other&launch=ours")
    with changed(world.site.app, "smart", role=None):
        assert is_refused(browser, callback(browser, launch(world, "ours"), "porter"))
    assert "no record of this patient" in browser.get(callback(browser, launch(world, "nobody"))).text
    browser.get(callback(browser, launch(world, "ours")))
    assert browser.get("/").headers["location"] == "/patients/ours"
    assert browser.get("/patients/neighbour").status_code == 403
    for path in ("/tests-due", "/opportunities", "/performance"):
        assert not re.search("neighbour|theirs", browser.get(path).raise_for_status().text)


def test_a_launch_finds_its_patient_by_the_sites_identifier(world, browser, monkeypatch):
    (code_map := world.folder / "codes.toml").write_text('patient_identifier_system = "urn:mrn"')
    interfaces = world.site.asgi.state.interfaces
    monkeypatch.setattr(interfaces, "settings", interfaces.settings.model_copy(update={"code_map": code_map}))
    known = {"resourceType": "Patient", "id": "ours", "identifier": [{"system": "urn:mrn", "value": "neighbour"}]}
    browser.put(f"{world.issuer}/resources", json=[known])
    assert browser.get(callback(browser, launch(world, "ours"))).headers["location"] == "/patients/neighbour"


def test_the_api_takes_the_providers_token_only_for_its_own_audience_and_wards(world, browser):
    def token(audience):
        asked = {"grant_type": "client_credentials", "resource": audience}
        return browser.post(f"{world.issuer}/token", data=asked, auth=("pharmacist", "secret")).json()["access_token"]

    def status(token, name="ours"):
        return browser.get(f"/v1/patients/{name}", headers={"Authorization": f"Bearer {token}"}).status_code

    good = token(API)
    forged = ".".join([*good.split(".")[:2], token(API).split(".")[2]])
    assert [status(good), status(good, "theirs"), status(token("urn:other")), status(forged)] == [200, 403, 401, 401]
    assert [status(text) for text in ("a.b.c", "..", "e30.e30.", "W10.W10.W10")] == [401] * 4


def test_a_hook_fetches_with_backend_credentials_and_its_card_launches_the_pages(world, browser, monkeypatch):
    site, server = world.site, f"{world.issuer}/fhir"
    interfaces = site.asgi.state.interfaces
    monkeypatch.setattr(interfaces, "settings", interfaces.settings.model_copy(update={"cds_fhir_servers": (server,)}))
    held = [{"resourceType": "Patient", "id": "new"}, observation(0, 6.8, patient="new")]
    browser.put(f"{world.issuer}/resources", json=held)

    def call(name, **options):
        return site.api.post("/cds-services/wardcast", json=hook_call(patient=name, fhirServer=server), **options)

    assert "6.8" in json.dumps(call("new").json()["cards"])
    key = site.api.post("/v1/keys", json={"name": "ward", "role": "read", "wards": ["3B"]}).json()["key"]
    assert call("new", headers={"Authorization": f"Bearer {key}"}).status_code == 412
    with changed(site.app, "smart", backend_client_id="unknown"):
        assert "no access token" in call("new").text
    browser.put(f"{world.issuer}/resources", json=[])
    [link] = call("neighbour").json()["cards"][0]["links"]
    assert (link["type"], link["url"]) == ("smart", f"{world.url}/smart/launch")


def test_settings_that_are_unsafe_or_incomplete_stop_the_start(tmp_path):
    (key := tmp_path / "key.pem").write_text("no key")
    for kind, given, cure in [
        (OidcSettings, {"issuer": "http://id.example.org"}, "https"),
        (OidcSettings, {"issuer": "https://id.example.org", "client_id": "a"}, "WARDCAST_OIDC_ROLES"),
        (SmartSettings, {"frame_origins": "*"}, "a scheme and a host"),
        (SmartSettings, {"fhir_server": "https://ehr.example.org", "backend_client_id": "a"}, "PRIVATE_KEY too"),
        (SmartSettings, {"private_key": key}, "RSA private key"),
    ]:
        with pytest.raises(ValidationError, match=cure):
            kind(**given)
