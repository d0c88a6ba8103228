"""The service ran with its clock 30 days ahead, and the clock was then corrected."""

import pytest

from tests.builders import lab
from tests.postgres import wait_until
from tests.receivers import Receiver
from tests.services.test_deliveries import subscribe, sweep
from wardcast.errors import UnauthorizedError
from wardcast.jobs import engine
from wardcast.services.access import sessions
from wardcast.services.operations import rounds
from wardcast.services.operations.health import health

AHEAD = 30 * 24


def make_round(site, hours):
    site.hours = hours
    return rounds.run_round(site.app, rounds.latest_round(site.app))


def test_the_rate_limit_starts_again(site):
    site.set(requests_per_minute=2)
    site.hours = AHEAD
    assert [site.api.get("/v1/alerts").status_code for _ in range(3)] == [200, 200, 429]
    for site.hours in (0, 1):
        assert [site.api.get("/v1/alerts").status_code for _ in range(3)] == [200, 200, 429]


def test_a_critical_alert_that_the_wrong_clock_closed_opens_again(site):
    site.send("p1", lab(0, 6.8))
    make_round(site, AHEAD)
    site.hours = 1
    assert rounds.is_anyone_due(site.app)
    assert make_round(site, 1) == 1
    assert [alert["severity"] for alert in site.alerts("hyperkalemia_measured", state="open")] == ["critical"]
    assert not rounds.is_anyone_due(site.app)


def test_an_assessment_in_the_future_is_stale(site):
    site.send("p1", lab(AHEAD, 4.2), hours=AHEAD)
    site.send("p2", lab(0, 4.2), hours=0)
    assert health(site.app).oldest_assessment_seconds == AHEAD * 3600


def test_a_delivery_that_was_put_off_until_the_future_is_sent(site):
    receiver = Receiver()
    subscribe(site, receiver)
    site.send("p1", lab(AHEAD, 6.8), hours=AHEAD)
    sweep(site)
    site.hours = 0
    assert health(site.app).oldest_delivery_seconds > 0
    with receiver:
        sweep(site)
    assert len(receiver.notices) == 1


def test_facts_put_after_the_correction_stand(sqlite_site):
    for sqlite_site.hours, ward in [(AHEAD, "1A"), (0, "2B"), (1, "3C")]:
        sqlite_site.api.put("/v1/patients/p1", json={"ward": ward})
        assert sqlite_site.get("/v1/patients/p1")["ward"] == ward


def test_a_correction_needs_no_restart(sqlite_site, monkeypatch):
    site = sqlite_site
    monkeypatch.setattr(engine, "CLOCK_CHECK_SECONDS", 0.05)
    site.send("p1", lab(0, 6.8))
    make_round(site, AHEAD)
    with engine.running(site.app):
        site.hours = 1
        wait_until(lambda: not rounds.is_anyone_due(site.app), 30, "the round")
    assert site.alerts("hyperkalemia_measured", state="open")


def test_a_session_from_the_future_has_ended(sqlite_site):
    site = sqlite_site
    site.hours = AHEAD
    secret = sessions.sign_in(site.app, site.api.headers["Authorization"].removeprefix("Bearer "), None)
    site.hours = 0
    with pytest.raises(UnauthorizedError, match="clock"):
        sessions.resume(site.app, secret, None)
