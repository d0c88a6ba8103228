"""Senders that behave like a hospital's interface engine: each repeats a request until it is acknowledged."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import httpx

from tests.postgres import wait_until
from wardcast.services.forecasts.reassessment import compute_reassessment
from wardcast.services.records.history import EventHistory
from wardcast.storage import events, patients, worklist

WRITERS = 8
PATIENTS_AT_ONCE = 3
WRITES_TO_A_GROUP = 60


class Writers:
    """Several write to one patient at once. A request holds two results, one with an id and one without."""

    def __init__(self, servers, key):
        self.servers, self.key = servers, key
        self.start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=2)
        self.acknowledged, self.in_flight, self.cut_off, self.refused = [], {}, [], []
        self._numbers, self._may_send, self._is_over = itertools.count(), threading.Event(), False

    def __enter__(self):
        self._may_send.set()
        self._pool = ThreadPoolExecutor(WRITERS)
        self._running = [self._pool.submit(self._write) for _ in range(WRITERS)]
        return self

    def __exit__(self, *_):
        self._is_over = True
        self._may_send.set()
        self._pool.shutdown()
        for writer in self._running:
            writer.result()

    def wait_for_more(self, count, server=None):
        """Return in the middle of a write to this server or any, once this many more have been acknowledged."""
        wanted = len(self.acknowledged) + count

        def is_reached():
            for writer in self._running:
                assert not writer.done(), writer.exception()
            ports = list(self.in_flight.values())
            return len(self.acknowledged) >= wanted and (server.port in ports if server else ports)

        wait_until(is_reached, what="more writes")

    @contextmanager
    def paused(self):
        """So that no later write mends what a kill left behind before it has been looked at."""
        self._may_send.clear()
        yield
        self._may_send.set()

    def _write(self):
        with ExitStack() as stack:
            clients = itertools.cycle([stack.enter_context(server.client(self.key)) for server in self.servers])
            while not self._is_over:
                number = next(self._numbers)
                patient_id = f"secret-{number // WRITES_TO_A_GROUP}-{number % PATIENTS_AT_ONCE}"
                path, at = f"/v1/patients/{patient_id}", self.start + timedelta(seconds=number)
                potassium = {"analyte": "potassium", "value": round(4.04321 + number % 20 / 10, 5), "unit": "mmol/L"}
                creatinine = {"id": str(number), "analyte": "creatinine", "value": 1.04321, "unit": "mg/dL"}
                results = [result | {"collected_at": at.isoformat()} for result in (potassium, creatinine)]
                if self._send(clients, "PUT", path, {}) and self._send(clients, "POST", f"{path}/labs", results):
                    self.acknowledged.append((patient_id, at))

    def _send(self, clients, method, path, body):
        while self._may_send.wait() and not self._is_over:
            client = next(clients)
            self.in_flight[threading.get_ident()] = client.base_url.port
            try:
                response = client.request(method, path, json=body)
            except httpx.ConnectError:
                pass
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                self.cut_off.append(path)
            else:
                if response.status_code == 200:
                    return True
                assert (response.status_code, response.headers.get("retry-after")) == (503, "2"), response.text
                self.refused.append(path)
            finally:
                del self.in_flight[threading.get_ident()]
            time.sleep(0.05)
        return False


def assert_whole(app, writers):
    """Nothing acknowledged is lost, nothing is doubled or half stored, and each posterior equals its rebuild."""
    acknowledged, stored = list(writers.acknowledged), Counter()
    with app.database.reading() as db:
        patient_ids = patients.all_ids(db)
    for patient_id in patient_ids:
        with app.database.writing() as db:
            key = patients.lock_by_id(db, [patient_id])[patient_id].key
            versions, kept = events.load(db, [key])[key], worklist.posteriors_of(db, key)
        labs = [version.event for version in versions if version.event.kind == "lab"]
        stored.update((patient_id, lab.collected_at, lab.analyte) for lab in labs)
        rebuilt = compute_reassessment(app, key, patient_id, EventHistory(versions), time.time()).posteriors
        assert {name: row.body for name, row in kept.items()} == {row["monitor"]: row["body"] for row in rebuilt}
        assert ("potassium" in kept) == bool(labs)
    requests = {(patient_id, at) for patient_id, at, _ in stored} | set(acknowledged)
    assert stored == Counter((*request, analyte) for request in requests for analyte in ("potassium", "creatinine"))
