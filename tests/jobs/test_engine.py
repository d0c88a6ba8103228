"""The durable engine, in this process."""

from contextlib import closing
from datetime import timedelta

import pytest
from dbos import DBOS
from sqlalchemy import update
from structlog.testing import capture_logs

from tests.builders import encounter, lab, order
from tests.postgres import wait_until
from tests.receivers import Receiver
from tests.sites import Site
from wardcast.jobs import engine
from wardcast.services.operations import rounds
from wardcast.storage.tables import event_versions


def finished():
    return {workflow.workflow_id: workflow for workflow in DBOS.list_workflows(status=engine.FINISHED)}


@pytest.fixture
def unscheduled(monkeypatch):
    """So that what happens is not the work of a tick."""
    monkeypatch.setattr(engine, "_schedule", lambda app: None)


def test_housekeeping_finishes_an_overdue_round_and_purges_only_old_work(site, unscheduled, monkeypatch):
    site.send("p1", encounter(0), order(0), lab(0, 80, "egfr"), lab(0, 4.2))
    with engine.running(site.app):
        wait_until(lambda: {"make_round", "sweep_outbox"} <= {workflow.name for workflow in finished().values()})
        old, site.hours = finished().keys(), 60
        engine.keep_house(None, None)
        assert [alert["code"] for alert in site.alerts()] == ["lab_overdue"]
        assert old <= finished().keys()
        monkeypatch.setattr(engine, "FINISHED_WORK_KEPT", timedelta(0))
        engine.keep_house(None, None)
        assert not old & finished().keys()


def test_a_start_makes_up_only_the_latest_missed_round_and_sends_its_alerts_at_once(sqlite_site, unscheduled):
    with Receiver() as receiver:
        sqlite_site.api.post("/v1/webhooks", json={"url": receiver.url})
        sqlite_site.send("p1", encounter(0), order(0), lab(0, 80, "egfr"), lab(0, 4.2))
        sqlite_site.hours = 5 * 24 + 12
        with capture_logs() as log, engine.running(sqlite_site.app):
            wait_until(lambda: receiver.taken, 60)
    assert "lab_overdue" in {notice["data"]["code"] for notice in receiver.notices}
    assert [(entry["event"], entry["due"]) for entry in log] == [("round_made", "2026-03-07T11:00:00+00:00")]


def test_the_engine_neither_logs_nor_stores_the_text_of_an_exception(sqlite_site, unscheduled, monkeypatch):
    def fail(_app):
        raise ValueError("secret-7731")

    monkeypatch.setattr(rounds, "tidy", fail)
    with engine.running(sqlite_site.app), pytest.raises(Exception, match=r"^ValueError$"):
        engine.keep_house(None, None)
    stored = sqlite_site.app.database.jobs_file.read_bytes()
    assert (b"ValueError" in stored, b"secret-7731" in stored) == (True, False)


def test_a_record_that_cannot_be_read_stays_due_and_holds_up_nobody_else(site):
    for number in range(3):
        site.send(f"p{number}", encounter(0), lab(0, 4.2, id=f"k{number}"))
    with site.app.database.writing() as db:
        db.execute(update(event_versions).where(event_versions.c.identity == "k0").values(body="{}"))
    site.hours = 12
    with capture_logs() as log:
        assert [rounds.run_round(site.app, rounds.latest_round(site.app)) for _ in range(2)] == [2, 0]
    assert [(entry["event"], entry["patient_key"]) for entry in log] == [("reassessment_failed", 1)] * 2


def test_a_start_sends_what_a_short_spell_of_silent_mode_withheld(sqlite_site, unscheduled):
    with engine.running(sqlite_site.app):
        wait_until(lambda: "make_round" in {workflow.name for workflow in finished().values()})
    with closing(Site(sqlite_site.app.settings.database_url, silent=True)) as silent:
        silent.send("p1", lab(0, 6.5))
    with engine.running(sqlite_site.app):
        wait_until(lambda: sqlite_site.alerts("hyperkalemia_measured"), 20)
