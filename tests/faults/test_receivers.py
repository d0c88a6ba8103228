import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC
from email.utils import format_datetime

import pytest

from tests.builders import at, lab
from tests.receivers import Receiver
from tests.services.test_deliveries import subscribe, sweep
from wardcast.cds import prefetch
from wardcast.services.alerts import deliveries


def drip(listener):
    with listener.accept()[0] as connection, suppress(OSError):
        connection.sendall(b"HTTP/1.1 200 OK\r\n")
        for _ in range(200):
            connection.sendall(b"x: y\r\n")
            time.sleep(0.05)


def test_a_receiver_that_drips_its_headers_fails_at_the_deadline(sqlite_site, monkeypatch):
    monkeypatch.setattr(deliveries, "DEADLINE_SECONDS", 0.5)
    site, receiver = sqlite_site, Receiver()

    subscribe(site, receiver)
    site.send("p1", lab(0, 6.8))
    with socket.create_server(("127.0.0.1", receiver.port)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(drip, listener)
        sweep(site)
    [shown] = site.get("/v1/webhooks")["items"]
    assert (shown["waiting"], shown["failure"]) == (1, "No whole answer in 0.5 s")


@pytest.mark.parametrize(
    ("retry_after", "minutes"),
    [("600", 10), (format_datetime(at(0.5).astimezone(UTC), usegmt=True), 30), ("9" * 400, 60)],
    ids=["seconds", "date", "too long"],
)
def test_retry_after_pauses_every_delivery_to_the_receiver(sqlite_site, retry_after, minutes):
    site = sqlite_site
    with Receiver() as receiver:
        subscribe(site, receiver)
        receiver.status, receiver.headers = lambda _: 429, {"Retry-After": retry_after}
        site.send("p1", lab(0, 6.8))
        sweep(site)
        receiver.status = lambda _: 204
        site.send("p2", lab(0, 6.8))
        sweep(site, minutes - 1)
        assert not receiver.notices
        sweep(site, 2)
    assert [notice["data"]["patient_id"] for notice in receiver.notices] == ["p1", "p2"]


def test_a_receiver_that_is_gone_is_sent_nothing_more(site):
    with Receiver() as receiver:
        subscribe(site, receiver)
        receiver.status = lambda _: 410
        site.send("p1", lab(0, 6.8))
        sweep(site)
        receiver.status = lambda _: 204
        site.send("p2", lab(0, 6.8))
        sweep(site, 120)
    [shown] = site.get("/v1/webhooks")["items"]
    assert (receiver.notices, shown["waiting"], shown["failure"]) == ([], 1, "HTTP 410")
    assert shown["disabled_at"]


def test_a_fhir_server_that_drips_its_headers_fails_at_the_deadline(monkeypatch):
    monkeypatch.setattr(prefetch, "FETCH_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(5)
        pool.submit(drip, listener)
        server = prefetch._Server(f"http://127.0.0.1:{listener.getsockname()[1]}", lambda: None, 1024)
        with pytest.raises(prefetch.FetchError, match="too long"):
            server.get("Patient/p1")
