"""Post a result and get the new forecast, beside two calls of a bare FastAPI route that commits one row.

Both are real servers on loopback, with the same SQLite settings, and share one core with the client. The three kinds
of trial take turns. Each is on a patient whom the server has not seen before, so no cache can help it.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from statistics import median
from typing import Any

from fastapi import FastAPI

from benchmarks.wards import Client, admit, cpu_s, judge, make_round, new_key, new_result
from tests.postgres import free_port, wait_until
from tests.servers import Server
from wardcast.services.context import App
from wardcast.settings import Settings
from wardcast.storage.database import SQLITE_PRAGMAS

WARM_UP_TRIALS = 20
TARGET_OVER_BARE, TARGET_OVER_DAY_10 = 8, 2


def bare_app() -> FastAPI:
    app, db = FastAPI(), sqlite3.connect(os.environ["BARE_FILE"], check_same_thread=False)
    for pragma in SQLITE_PRAGMAS:
        db.execute(f"PRAGMA {pragma}")
    db.execute("CREATE TABLE results (body TEXT)")

    @app.post("/results")
    def post(result: dict[str, Any]) -> dict[str, int | None]:
        with db:
            return {"id": db.execute("INSERT INTO results VALUES (?)", [json.dumps(result)]).lastrowid}

    return app


@contextmanager
def bare_server(folder: str) -> Iterator[tuple[int, int]]:
    """Its port and its process id."""
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", "benchmarks.service:bare_app", "--log-level", "error"]

    def answers() -> bytes | None:
        with suppress(ConnectionError):
            return Client(port).call("/results", {})

    with subprocess.Popen([*command, "--port", str(port)], env=os.environ | {"BARE_FILE": f"{folder}/bare.db"}) as bare:
        try:
            wait_until(answers, what="the bare server")
            yield port, bare.pid
        finally:
            bare.terminate()


def call_bare_twice(client: Client) -> None:
    for _ in range(2):
        client.call("/results", new_result())


def post_and_forecast(client: Client, number: int, answers: list[tuple[float, bytes]]) -> None:
    client.call(f"/v1/patients/p{number}/labs", result := new_result())
    answers.append((result["value"], client.call(f"/v1/patients/p{number}/forecast")))


def is_new_forecast(posted: float, answer: bytes) -> bool:
    forecast = json.loads(answer)
    return (forecast["inputs"]["results"][-1]["value"], len(forecast["trajectory"])) == (posted, 25)


def timed_ms(trial: Callable[[], None], pid: int) -> tuple[float, float]:
    """By the clock, and in the server's CPU time."""
    cpu_before, started = cpu_s(pid), time.perf_counter()
    trial()
    return (time.perf_counter() - started) * 1000, (cpu_s(pid) - cpu_before) * 1000


def measure(folder: str, trials: int) -> dict[str, list[tuple[float, float]]]:
    url, count = f"sqlite:///{folder}/wardcast.db", WARM_UP_TRIALS + trials
    with closing((app := App.open(Settings(database_url=url))).database):
        admit(app, range(count), days=10)
        admit(app, range(count, 2 * count), days=100)
        make_round(app)
        key = new_key(app)
    times: dict[str, list[tuple[float, float]]] = {"Two bare calls": [], "Day 10": [], "Day 100": []}
    answers: list[tuple[float, bytes]] = []
    with Server(database_url=url) as server, bare_server(folder) as (bare_port, bare_pid):
        ours = partial(post_and_forecast, Client(server.port, key), answers=answers)
        bare = partial(call_bare_twice, Client(bare_port))
        for number in range(count):
            bare()  # its best case: the processor's caches are its own again
            times["Two bare calls"].append(timed_ms(bare, bare_pid))
            times["Day 10"].append(timed_ms(partial(ours, number), server.process.pid))
            times["Day 100"].append(timed_ms(partial(ours, count + number), server.process.pid))
    assert all(is_new_forecast(*answer) for answer in answers), "not the new forecast"
    return {name: pairs[WARM_UP_TRIALS:] for name, pairs in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        times = measure(folder, trials)
    bare, early, late = medians = [[median(column) for column in zip(*pairs, strict=True)] for pairs in times.values()]
    for name, (wall_ms, cpu_ms) in zip(times, medians, strict=True):
        print(f"{name}: {wall_ms:.2f} ms, and {cpu_ms:.2f} ms of the server's CPU (medians of {trials})")
    met = [
        judge("Day 10 over two bare calls", early[0] / bare[0], TARGET_OVER_BARE, f" (CPU {early[1] / bare[1]:.2f})"),
        judge("Day 100 over day 10", late[0] / early[0], TARGET_OVER_DAY_10, f" (CPU {late[1] / early[1]:.2f})"),
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
