"""Rounds and deliveries, with real processes. The tests of kills hold a short form of each."""

import time

import pytest

from tests.postgres import wait_until
from tests.receivers import Receiver
from tests.running import assert_rounds_are_made_once, deployed, logged, raise_alert, rounds_every

pytestmark = pytest.mark.soak


def test_a_receiver_that_is_down_for_a_minute_across_a_restart_gets_every_alert(database_url):
    receiver, patient_ids = Receiver(), [f"secret-{number}" for number in range(6)]
    with deployed(database_url, processes=1) as (_, key, [server]), server.client(key) as api:
        api.post("/v1/webhooks", json={"url": receiver.url}).raise_for_status()
        back_at = time.monotonic() + 60
        for patient_id in patient_ids[:3]:
            raise_alert(api, patient_id)
        wait_until(lambda: logged(server, "delivery_failed"), what="a failed delivery")
        server.kill()
        server.start()
        for patient_id in patient_ids[3:]:
            raise_alert(api, patient_id)
        time.sleep(max(0, back_at - time.monotonic()))
        with receiver:
            wait_until(lambda: api.get("/v1/webhooks").json()["items"][0]["waiting"] == 0, what="an empty outbox")
        raised = api.get("/v1/alerts").json()["items"]
    assert {alert["patient_id"] for alert in raised} == set(patient_ids)
    assert {notice["data"]["id"] for notice in receiver.notices} == {alert["id"] for alert in raised}


def test_a_scheduled_round_is_made_once_by_two_processes(cluster):
    rounds = rounds_every(seconds=3, minutes=5)
    with deployed(cluster.new_database(), processes=2, rounds=rounds) as (app, key, servers):
        raise_alert(servers[0].client(key), "secret-1")
        assert_rounds_are_made_once(app, servers, count=5)
