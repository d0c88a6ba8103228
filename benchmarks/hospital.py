"""A hospital of simulated patients, each ten days on spironolactone: the round, the worklist, memory and throughput."""

import argparse
import gc
import json
import random
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache, partial
from statistics import median, quantiles

import numpy as np

from benchmarks.wards import WARDS, Client, admit, judge, memory_mb, new_key, new_result, stay
from tests.postgres import Cluster, wait_until
from tests.servers import Server
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.record.record import Record
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR
from wardcast.services.context import App
from wardcast.services.operations.rounds import BATCH_PATIENTS, round_in_batches
from wardcast.services.records import recording
from wardcast.settings import Settings

DAYS, LARGER, SENDERS = 10, 10, 8
ROUND_OVER_BARE, LARGE_ROUND_OVER_SMALL, LARGE_PAGE_OVER_SMALL = 2, 11, 2
MOST_MB, MOST_GROWTH = 500, 1.02


class Bench:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.options, self.stack, self.patients = options, stack, options.patients
        self.folder = stack.enter_context(tempfile.TemporaryDirectory())
        self.cluster = stack.enter_context(closing(Cluster())) if options.database == "postgresql" else None
        self.hospital = cache(self.new_hospital)

    def new_hospital(self, patients: int) -> App:
        url = self.cluster.new_database() if self.cluster else f"sqlite:///{self.folder}/{uuid.uuid4().hex}.db"
        app = App.open(Settings(database_url=url))
        self.stack.callback(app.database.close)
        admit(app, range(patients), DAYS)
        if self.cluster:
            with app.database.writing() as db:
                db.exec_driver_sql("ANALYZE")  # as autovacuum would within a minute
        app.warm()
        return app

    def serve(self, app: App) -> Server:
        """The server makes the round that is due, if one is."""
        return Server(database_url=app.settings.database_url, requests_per_minute=10**9)


def wait_for_round(client: Client) -> None:
    def is_made() -> bool:
        time.sleep(0.5)
        [line] = [line for line in client.call("/metrics").split(b"\n") if line.startswith(b"wardcast_oldest_assess")]
        return float(line.split()[1]) < 24 * HOUR

    wait_until(is_made, 1800, "the round")


def timed_in_turns(works: list[Iterator[int]], patients: int) -> np.ndarray:
    """Seconds by the clock and of CPU, for each work. A work yields the size of each batch that it has done."""
    gc.collect()
    gc.freeze()  # as a server does with what it loaded at its start
    seconds, done = np.zeros((len(works), 2)), [0] * len(works)
    while min(done) < patients:
        place = done.index(min(done))
        before = np.array([time.perf_counter(), time.process_time()])
        done[place] += next(works[place])  # it runs out if not every patient is reassessed
        seconds[place] += np.array([time.perf_counter(), time.process_time()]) - before
    return seconds


def rounds(bench: Bench) -> Iterator[bool]:
    """The large round, ten small ones and their bare forecasts take turns by batch, so a drift in speed cancels."""
    count, sizes = bench.patients, (bench.patients, bench.patients * LARGER)
    first, large = map(bench.hospital, sizes)
    smalls = [first, *(bench.new_hospital(count) for _ in range(LARGER - 1))]
    now, potassium = first.clock(), PotassiumMonitor()
    stays = [recording.checked(first, stay(number, DAYS, now)) for number in range(count)] * LARGER
    hours = now.timestamp() + HOUR * np.arange(25)

    def whole_rounds(apps: list[App]) -> Iterator[int]:
        for app in apps:
            yield from round_in_batches(app, app.clock())

    def bare(forecast: Callable[[Timeline], object]) -> Iterator[int]:
        for start in range(0, len(stays), BATCH_PATIENTS):
            for events in (batch := stays[start : start + BATCH_PATIENTS]):
                forecast(Timeline(Record(events), now.timestamp()))
            yield len(batch)

    peers = [bare(potassium.assess), bare(partial(potassium.predict, times_s=hours))]
    big, *tenfold = timed_in_turns([whole_rounds([large]), whole_rounds(smalls), *peers], sizes[1])
    small, assessed, predicted = np.array(tenfold) / LARGER
    for name, (wall_s, cpu_s) in {
        f"Bare potassium fits and forecasts of {count:,}, as arrays": predicted,
        "The same as the API gives them, with flags and explanations": assessed,
        f"Round over {count:,}: read, refit, stage the kidneys, rank, alert and commit": small,
        f"Round over {sizes[1]:,}": big,
    }.items():
        print(f"{name}: {wall_s:.1f} s, {cpu_s:.1f} s of CPU")
    for name, (wall, cpu), target in [
        ("Round over bare forecasts as arrays", small / predicted, ROUND_OVER_BARE),
        ("Round over bare forecasts as the API gives them", small / assessed, ROUND_OVER_BARE),
        ("Large round over small", big / small, LARGE_ROUND_OVER_SMALL),
    ]:
        yield judge(name, wall, target, f" (CPU {cpu:.2f})")


def worklist(bench: Bench) -> Iterator[bool]:
    sizes, times_ms = (bench.patients, bench.patients * LARGER), ([], [])
    with ExitStack() as stack:
        apps = list(map(bench.hospital, sizes))
        ports = [stack.enter_context(bench.serve(app)).port for app in apps]
        for port, app in zip(ports, apps, strict=True):
            wait_for_round(Client(port, new_key(app)))
        clients = [Client(port, new_key(app)) for port, app in zip(ports, apps, strict=True)]
        for _ in range(100):
            for client, times in zip(clients, times_ms, strict=True):
                started = time.perf_counter()
                page = client.call("/v1/worklist")
                times.append((time.perf_counter() - started) * 1000)
                assert len(json.loads(page)["items"]) == 50, "the page is not full"
    small, large = map(median, times_ms)
    print(f"The worklist's first page: {small:.1f} ms at {sizes[0]:,} patients, {large:.1f} ms at {sizes[1]:,}")
    yield judge("Large worklist over small", large / small, LARGE_PAGE_OVER_SMALL)


def ten_requests(client: Client, number: int) -> None:
    """A new result and its repeat, a refusal, and the reads of a ward."""
    path, result = f"/v1/patients/p{number}", new_result()
    for _ in range(2):
        client.call(f"{path}/labs", result)
    client.call(f"{path}/labs", result | {"unit": uuid.uuid4().hex}, status=422)
    client.call(f"/v1/patients/{uuid.uuid4().hex}", status=404)
    for read in (path, f"{path}/forecast", f"{path}/posterior", f"/v1/alerts?patient_id=p{number}", "/readyz"):
        client.call(read)
    client.call(f"/v1/worklist?ward=Ward+{number % WARDS}&limit=10")


def memory(bench: Bench) -> Iterator[bool]:
    """The peak includes a round. The first fifth of the requests fill the pools and the bounded caches."""
    app, requests, sizes_mb = bench.new_hospital(bench.patients), bench.options.requests, []
    with bench.serve(app) as server, ThreadPoolExecutor(2) as pool:
        key = new_key(app)
        wait_for_round(Client(server.port, key))

        def send(count: int) -> None:
            client = Client(server.port, key)
            for _ in range(count // 10):
                ten_requests(client, random.randrange(bench.patients))

        for _ in range(10):
            list(pool.map(send, [requests // 20] * 2))
            sizes_mb.append(memory_mb(server.process.pid))
        peak_mb = memory_mb(server.process.pid, peak=True)
    print(f"Resident MB after each tenth of {requests:,} requests: {' '.join(f'{mb:.1f}' for mb in sizes_mb)}")
    yield judge("Peak MB", peak_mb, MOST_MB)
    yield judge("Size at the end over size after a fifth", sizes_mb[-1] / sizes_mb[1], MOST_GROWTH)


def send_for(seconds: float, port: int, key: str, patients: int) -> list[float]:
    """Post a result and get the forecast, with no pause, and give each request's time in ms."""
    client, times_ms, end = Client(port, key), [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        path = f"/v1/patients/p{random.randrange(patients)}"
        for request in ((f"{path}/labs", new_result()), (f"{path}/forecast",)):
            started = time.perf_counter()
            client.call(*request)
            times_ms.append((time.perf_counter() - started) * 1000)
    return times_ms


def throughput(bench: Bench) -> Iterator[bool]:
    """It has no target. The senders and the database share the machine with the service."""
    app, ports = bench.hospital(bench.patients), []
    key = new_key(app)
    with ExitStack() as stack, ThreadPoolExecutor(SENDERS) as pool:
        for processes in (1, 2):
            ports.append(stack.enter_context(bench.serve(app)).port)
            wait_for_round(Client(ports[-1], key))
            for seconds in (1, bench.options.seconds):  # the first warms up
                started, send = time.perf_counter(), partial(send_for, seconds, key=key, patients=bench.patients)
                times_ms = [ms for own in pool.map(send, ports * (SENDERS // processes)) for ms in own]
            rate, p99 = len(times_ms) / (time.perf_counter() - started), quantiles(times_ms, n=100)[-1]
            figures = f"{rate:.0f} requests a second, median {median(times_ms):.0f} ms, p99 {p99:.0f} ms"
            print(f"{SENDERS} senders and {processes} service process{'es' * (processes > 1)}: {figures}")
    yield True


PARTS = {"round": rounds, "worklist": worklist, "throughput": throughput, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--patients", type=int, default=2500, help="The large hospital has ten times as many.")
    parser.add_argument("--requests", type=int, default=100_000, help="For memory.")
    parser.add_argument("--seconds", type=float, default=10, help="For throughput.")
    options = parser.parse_args()
    with ExitStack() as stack:
        bench = Bench(options, stack)
        met = [is_met for name, part in PARTS.items() if name in options.only for is_met in part(bench)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
