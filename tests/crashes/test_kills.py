"""SIGKILL in the middle of writes, with real processes."""

import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from tests.crashes.writers import Writers, assert_whole
from tests.postgres import Cluster, wait_until
from tests.receivers import Receiver
from tests.running import assert_rounds_are_made_once, deployed, raise_alert, rounds_every, rounds_made
from wardcast.storage.tables import alert_changes

A_FEW_AND_TWENTY = [2, pytest.param(20, marks=pytest.mark.soak)]
WRITES_BETWEEN_KILLS = 16


@pytest.fixture
def doomed(cluster):
    """A cluster that no other test uses."""
    with closing(Cluster()) as own:
        yield own


def kill_service(server, app, writers):
    writers.wait_for_more(WRITES_BETWEEN_KILLS, server)
    with writers.paused():
        server.kill()
        assert_whole(app, writers)
    server.start()


def kill_database(doomed, clients, app, writers):
    writers.wait_for_more(WRITES_BETWEEN_KILLS)
    doomed.kill()
    with writers.paused():
        for api in clients:
            for response in (api.get("/readyz"), api.get("/v1/worklist"), api.put("/v1/patients/secret-x", json={})):
                assert (response.status_code, response.headers["retry-after"]) == (503, "2")
            assert api.get("/healthz").status_code == 200
        doomed.start()
        assert_whole(app, writers)


def wait_for_every_alert(app, receiver):
    with app.database.reading() as db:
        changes = set(db.scalars(select(alert_changes.c.sequence)))
    assert changes
    wait_until(lambda: changes <= {notice["data"]["sequence"] for notice in receiver.notices}, what="every alert")


def report(writers):
    counts = len(writers.acknowledged), len(writers.cut_off), len(writers.refused)
    print("{} requests acknowledged, {} cut off by a kill, {} answered 503".format(*counts))


@pytest.mark.parametrize("kills", A_FEW_AND_TWENTY)
def test_killing_the_service_on_sqlite_loses_no_event_and_no_alert_for_a_receiver_that_is_down(sqlite_url, kills):
    with deployed(sqlite_url, processes=1) as (app, key, [server]):
        receiver = Receiver()
        server.client(key).post("/v1/webhooks", json={"url": receiver.url}).raise_for_status()
        with Writers([server], key) as writers:
            for _ in range(kills):
                kill_service(server, app, writers)
            writers.wait_for_more(WRITES_BETWEEN_KILLS)
        with receiver:
            assert_whole(app, writers)
            wait_for_every_alert(app, receiver)
    assert len(writers.cut_off) >= kills
    assert not writers.refused
    report(writers)


@pytest.mark.parametrize("kills", A_FEW_AND_TWENTY)
def test_killing_two_services_and_postgresql_loses_and_doubles_nothing_and_all_work_resumes(doomed, kills):
    rounds = rounds_every(seconds=2 + kills, minutes=5 + 2 * kills)
    with Receiver() as receiver, deployed(doomed.new_database(), processes=2, rounds=rounds) as (app, key, servers):
        clients = [server.client(key) for server in servers]
        clients[0].post("/v1/webhooks", json={"url": receiver.url}).raise_for_status()
        with Writers(servers, key) as writers:
            for turn in range(kills):
                kill_service(servers[turn % 2], app, writers)
                kill_database(doomed, clients, app, writers)
            writers.wait_for_more(WRITES_BETWEEN_KILLS)
        assert_whole(app, writers)
        assert min(len(writers.cut_off), len(writers.refused)) >= kills // 2

        # No service has been restarted since the database last died.
        raise_alert(clients[1], "secret-after")
        assert_rounds_are_made_once(app, servers, count=1)
        wait_for_every_alert(app, receiver)
        assert "secret-after" in {notice["data"]["patient_id"] for notice in receiver.notices}
    report(writers)


@pytest.mark.soak
def test_work_resumes_after_a_long_outage_and_the_service_stops_cleanly_during_one(doomed):
    rounds = rounds_every(seconds=20, minutes=15)
    with deployed(doomed.new_database(), processes=1, rounds=rounds) as (_, key, [server]):
        api, receiver = server.client(key), Receiver()
        api.post("/v1/webhooks", json={"url": receiver.url}).raise_for_status()
        raise_alert(api, "secret-1")
        doomed.kill()
        time.sleep(70)
        doomed.start()
        recovered_at = datetime.now(UTC)
        assert api.get("/readyz").status_code == 200
        with receiver:
            wait_until(lambda: receiver.taken and rounds_made([server], since=recovered_at), 180, "background work")
        print(f"A round and a delivery were made within {datetime.now(UTC) - recovered_at} of the database's return")
        doomed.kill()
        time.sleep(12)
