from contextlib import closing

from fastapi.testclient import TestClient
from sqlalchemy import select

from tests.sites import Site
from tests.web.visitors import Visitor, field, inpatient
from wardcast.storage.sessions import sessions
from wardcast.web.access import COOKIE

FORMS = ["/patients/p1/alerts/1", "/patients/p1/results", "/patients/p1/orders", "/patients/p1/withdrawals"]
FORMS += ["/patients/p1/doses", "/patients/p1/alerts/1/close"]
RESULT = {"test": "potassium mmol/L", "value": "4.4", "date": "2026-03-02", "time": "00:30"}


def test_every_page_leads_a_stranger_to_sign_in_and_then_back(sqlite_site):
    sqlite_site.send("a/b", *inpatient(4.2))
    key = Visitor(sqlite_site).key.key
    for path in ["/", "/?ward=3B", "/explorer", "/performance", "/patients/a%2Fb?monitor=kidney"]:
        stranger = TestClient(sqlite_site.asgi)
        asked = stranger.get(path)
        assert asked.url.path == "/sign-in"
        arrived = stranger.post("/sign-in", data={"key": f" {key}\n", "next": field(asked, "next")})
        assert (arrived.status_code, arrived.url.raw_path.decode()) == (200, path)


def test_signing_in_never_leads_to_another_site(sqlite_site):
    visitor = Visitor(sqlite_site, follow_redirects=True)
    for elsewhere in ["//other.invalid", "/\\other.invalid", "https://other.invalid", "/\t/other.invalid", ""]:
        form = {"key": visitor.key.key, "next": elsewhere}
        assert visitor.post("/sign-in", data=form, follow_redirects=False).headers["location"] == "/"


def test_a_link_from_another_site_does_not_sign_in_unasked(sqlite_site):
    for origin, waits in [("none", False), ("cross-site", True)]:
        shown = TestClient(sqlite_site.asgi).get("/sign-in", headers={"sec-fetch-site": origin})
        assert ("data-from-elsewhere" in shown.text) is waits


def test_a_wrong_key_is_refused_with_the_cure_and_is_not_shown_again(sqlite_site):
    refused = TestClient(sqlite_site.asgi).post("/sign-in", data={"key": "wc_mistyped"})
    assert (refused.status_code, dict(refused.cookies)) == (403, {})
    assert "copied whole" in refused.text
    assert "wc_mistyped" not in refused.text


def test_the_cookie_is_guarded_holds_no_key_and_is_stored_hashed(sqlite_site):
    visitor = Visitor(sqlite_site, base_url="https://testserver")
    cookie = visitor.welcome.history[0].headers["set-cookie"]
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
    assert visitor.key.key not in cookie
    with sqlite_site.app.database.reading() as db:
        assert visitor.cookies[COOKIE] not in str(db.execute(select(sessions)).one())
    assert visitor.get("/v1/worklist").status_code == 401


def test_a_session_serves_every_process_until_sign_out_or_the_keys_revocation(site, database_url):
    leaving, revoked = Visitor(site), Visitor(site)
    with closing(Site(database_url)) as other:
        copies = [TestClient(other.asgi, cookies={COOKIE: each.cookies[COOKIE]}) for each in (leaving, revoked)]
        assert [copy.get("/").url.path for copy in copies] == ["/", "/"]
        leaving.submit("/sign-out")
        assert [copy.get("/").url.path for copy in copies] == ["/sign-in", "/"]
        site.api.delete(f"/v1/keys/{revoked.key.id}")
        assert copies[1].get("/").url.path == "/sign-in"


def test_a_session_ends_after_half_an_hour_idle_and_after_eight_hours_in_use(sqlite_site):
    idle, busy = Visitor(sqlite_site), Visitor(sqlite_site)
    for step in range(1, 20):
        sqlite_site.hours = 0.42 * step
        assert busy.is_signed_in()
        if step == 2:
            assert not idle.is_signed_in()
    sqlite_site.hours = 8
    assert not busy.is_signed_in()
    assert "was not saved" in busy.submit("/patients/p1/results", **RESULT).text


def test_a_form_needs_its_own_sessions_token_the_role_write_and_this_site(sqlite_site):
    sqlite_site.send("p1", *inpatient(5.8), hours=1)
    writer, reader = Visitor(sqlite_site), Visitor(sqlite_site, "read")
    before = sqlite_site.get("/v1/patients/p1/events"), sqlite_site.alerts()
    for path in FORMS:
        refusals = [
            writer.post(path, data=RESULT),
            writer.submit(path, **RESULT, token=reader.token),
            writer.post(path, data=RESULT | {"token": writer.token}, headers={"sec-fetch-site": "cross-site"}),
        ]
        assert [each.status_code for each in refusals] == [403] * 3, path
    assert [reader.submit(path, **RESULT).status_code for path in FORMS] == [403] * len(FORMS)
    assert (sqlite_site.get("/v1/patients/p1/events"), sqlite_site.alerts()) == before
    assert "Acknowledge" in writer.read("/patients/p1")
    assert "Acknowledge" not in reader.read("/patients/p1")


def test_a_look_at_a_patient_is_audited_under_the_keys_name(sqlite_site):
    sqlite_site.send("p1", *inpatient(4.2))
    reader = Visitor(sqlite_site, "read")
    for path in ["/", "/patients/p1", "/v1/patients/p1/chart.svg"]:
        reader.read(path)
    audit_log = sqlite_site.get("/v1/audit", patient_id="p1")["items"]
    actions = sorted(entry["action"] for entry in audit_log if entry["actor"] == "read visitor")
    # Signing in opens the list too.
    assert actions == ["chart.read", "page.read", "worklist.read", "worklist.read"]


def test_pages_share_the_keys_rate_limit_but_signing_out_always_works(sqlite_site):
    sqlite_site.set(requests_per_minute=3)
    visitor = Visitor(sqlite_site)
    assert visitor.get("/v1/worklist", headers={"Authorization": f"Bearer {visitor.key.key}"}).status_code == 200
    refused = visitor.get("/")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "60")
    assert "<h1>Not saved</h1>" in visitor.submit("/patients/p1/results", **RESULT).text
    assert visitor.submit("/sign-out").url.path == "/sign-in"


def test_a_tab_from_an_earlier_session_signs_out_but_another_site_cannot(sqlite_site):
    visitor = Visitor(sqlite_site)
    visitor.post("/sign-in", data={"key": visitor.key.key})
    assert visitor.post("/sign-out", headers={"sec-fetch-site": "cross-site"}).status_code == 403
    copy = TestClient(sqlite_site.asgi, cookies={COOKIE: visitor.cookies[COOKIE]})
    assert copy.get("/").url.path == "/"
    assert visitor.submit("/sign-out").url.path == copy.get("/").url.path == "/sign-in"
