import base64
import hashlib
import hmac
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.builders import encounter, lab
from tests.postgres import wait_until
from tests.receivers import Receiver
from tests.sites import Site
from wardcast.services.alerts import deliveries
from wardcast.services.operations import rounds
from wardcast.storage import webhooks


def sweep(site, minutes_later=0):
    site.hours += minutes_later / 60
    for webhook_id in deliveries.webhooks_due(site.app):
        deliveries.deliver(site.app, webhook_id)


def subscribe(site, receiver, **options):
    return site.api.post("/v1/webhooks", json={"url": receiver.url, "min_severity": "critical"} | options).json()


def test_a_delivery_is_signed_with_the_secret_that_is_shown_once(site):
    with Receiver() as receiver:
        secret = subscribe(site, receiver)["secret"]
        site.send("p1", lab(0, 6.5))
        sweep(site)
    [(headers, body)] = receiver.taken
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = hmac.new(base64.b64decode(secret.removeprefix("whsec_")), signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(expected).decode()}"
    assert receiver.notices[0]["data"] == site.alerts("hyperkalemia_measured")[0]
    assert secret not in site.api.get("/v1/webhooks").text


def test_a_receiver_that_was_down_gets_every_change_and_then_no_more(site):
    receiver = Receiver()
    subscribe(site, receiver)
    for minutes, potassium in enumerate([6.5, 5.7, 4.2]):
        site.send("p1", lab(minutes / 60, potassium))
        sweep(site, 1)
    [shown] = site.get("/v1/webhooks")["items"]
    assert (shown["waiting"], shown["failure"]) == (2, "ConnectError")
    with receiver:
        sweep(site, 1)
        sweep(site, 10)
    assert [notice["type"] for notice in receiver.notices] == ["alert.opened", "alert.closed"]


def test_a_delivery_that_is_refused_holds_up_no_other(site):
    with Receiver() as receiver:
        receiver.status = lambda notice: 400 if notice["data"]["patient_id"] == "p1" else 200
        subscribe(site, receiver)
        site.send("p1", lab(0, 6.5))
        site.send("p2", lab(0, 6.5))
        sweep(site)
    assert [notice["data"]["patient_id"] for notice in receiver.notices] == ["p2"]
    assert site.get("/v1/webhooks")["items"][0]["failure"] == "HTTP 400"


@pytest.mark.parametrize(
    "url",
    ["http://alerts.example.org", "ftp://example.org", "https://", "https://a:b@example.org", "https://[fe80::1]/"],
)
def test_an_address_that_is_unsafe_for_patient_data_is_refused(sqlite_site, url):
    assert sqlite_site.api.post("/v1/webhooks", json={"url": url}).json()["errors"][0]["field"] == "url"


def test_what_befalls_a_sent_alert_in_silent_mode_is_delivered_when_that_ends(sqlite_site):
    with Receiver() as receiver:
        subscribe(sqlite_site, receiver)
        sqlite_site.send("p1", lab(0, 5.7))
        sqlite_site.set(silent=True)
        sqlite_site.send("p1", lab(1, 6.8), hours=1)
        sweep(sqlite_site)
        assert not receiver.taken
        sqlite_site.set(silent=False)
        sweep(sqlite_site)
    assert [notice["type"] for notice in receiver.notices] == ["alert.escalated"]


def test_removing_a_webhook_refuses_no_result_that_comes_at_that_moment(cluster):
    def is_waiting():
        with site.app.database.reading() as db:
            return db.exec_driver_sql("SELECT count(*) FROM pg_locks WHERE NOT granted").scalar()

    with closing(Site(cluster.new_database())) as site, ThreadPoolExecutor() as pool:
        webhook = subscribe(site, Receiver())
        with site.app.database.writing() as db:
            webhooks.remove(db, webhook["id"])
            sending = pool.submit(site.send, "p1", lab(0, 6.5))
            wait_until(is_waiting)
        assert sending.result().items[0].outcome == "stored"


def test_an_answered_critical_with_no_repeat_reopens_between_rounds_and_reaches_the_receiver(site):
    with Receiver() as receiver:
        subscribe(site, receiver)
        site.send("p1", encounter(0), lab(1, 6.5), hours=1)
        [alert] = site.alerts()
        site.api.post(f"/v1/alerts/{alert['id']}/acknowledge")
        for site.hours, reassessed in [(6.9, 0), (7.1, 1), (7.3, 0)]:
            assert rounds.run_round(site.app, rounds.latest_round(site.app)) == reassessed
            sweep(site)
    assert [notice["type"] for notice in receiver.notices] == ["alert.opened", "alert.acknowledged", "alert.escalated"]
    reopened = receiver.notices[-1]["data"]
    assert (reopened["state"], reopened["history"][0]["reason"]) == ("open", "The result has had no repeat for 6 h.")
