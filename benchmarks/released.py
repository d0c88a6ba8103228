"""The service's main work, in CPU time beside release 0.1.0 in the same run, and its peak memory. Linux only.

Both sides are real servers and commands on SQLite. Requests take turns, so a drift in the machine's speed cancels.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.service import bare_server, call_bare_twice, is_new_forecast, post_and_forecast, timed_ms
from benchmarks.wards import Client, judge, memory_mb, new_result
from tests.servers import WARDCAST, Server, environment

RELEASE = "5ff024f"
ROOT = Path(__file__).resolve().parents[1]
MOST_MB = 500
LONG_RECORDS = (10_000, 50_000)
SETTINGS = {"max_patient_events": 100_000, "requests_per_minute": 10**9}

# Runs in either tree, on that tree's own `benchmarks.wards`. It prints a key, and the CPU time of a round.
PREPARE = """
import gc, json, runpy, sys, time
from benchmarks import wards
for file in sys.argv[2:]:
    wards.stay = runpy.run_path(file)["stay"]
app = (getattr(wards, "App", None) or wards.Ward).open()
stays, wards.recording.MAX_BATCH_EVENTS = json.loads(sys.argv[1]), 10**6
for first, last, days in stays:
    wards.admit(app, range(first, last), days)
app.warm()
gc.set_threshold(50_000)  # as `wardcast` does today
gc.collect()
gc.freeze()
started = time.process_time()
assert wards.make_round(app) == stays[-1][1]
print(wards.new_key(app), time.process_time() - started)
"""


class Run(NamedTuple):
    cpu_s: float
    peak_mb: float
    output: str


class Tree:
    """One version's source, and its databases."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source, self.folder, self._names = source, folder, count()
        folder.mkdir()

    def new_database(self) -> str:
        return f"sqlite:///{self.folder}/{next(self._names)}.db"

    def _in_tree(self, command: list[str]) -> list[str]:
        return ["env", f"PYTHONPATH={self.source}/service:{self.source}", "OMP_NUM_THREADS=1", *command]

    def run(self, command: list[str], url: str) -> Run:
        """The CPU time includes its workers', and the memory is that of its largest process."""
        with tempfile.TemporaryFile("w+") as output:
            variables = environment(database_url=url, **SETTINGS)
            child = subprocess.Popen(
                self._in_tree(command), env=variables, cwd=self.folder, stdout=output, stderr=output
            )
            _, child.returncode, usage = os.wait4(child.pid, 0)
            output.seek(0)
            run = Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output.read())
        if child.returncode:
            raise SystemExit(run.output)
        return run

    def prepare(self, url: str, *stays: tuple[int, int, int], mixed: bool = False) -> tuple[str, Run]:
        """Admits the patients of each range of numbers for so many days. Gives a key, and the round over them."""
        patients = [str(ROOT / "benchmarks/mixed_ward.py")] if mixed else []
        run = self.run([sys.executable, "-c", PREPARE, json.dumps(stays), *patients], url)
        key, seconds = run.output.split()[-2:]
        return key, run._replace(cpu_s=float(seconds))

    @contextmanager
    def serving(self, *stays: tuple[int, int, int]) -> Iterator[tuple[Callable[[], Client], int]]:
        """What connects a client, and the server's process id."""
        key, _ = self.prepare(url := self.new_database(), *stays)
        with Server(command=self._in_tree(WARDCAST), database_url=url, **SETTINGS) as server:
            yield partial(Client, server.port, key), server.process.pid


class Bench(NamedTuple):
    then: Tree
    now: Tree
    folder: Path
    options: argparse.Namespace


def faster(name: str, then: float, now: float, target: float, unit: str = "s") -> bool:
    missed = "" if then / now >= target else " MISSED"
    print(f"{name}: {then:.2f} to {now:.2f} {unit}, {then / now:.2f} times faster. Target: {target:g}.{missed}")
    return not missed


def compared(name: str, then: Run, now: Run, target: float) -> Iterator[bool]:
    yield faster(name, then.cpu_s, now.cpu_s, target)
    yield judge("  Peak memory in MB", now.peak_mb, MOST_MB, f" (released {then.peak_mb:.0f})")


def requests(bench: Bench) -> Iterator[bool]:
    """Each patient's first trial finds nothing of them in the server's memory. The later ones are the usual case."""
    patients = bench.options.trials
    stays = [(0, patients, 10), *((patients + n, patients + n + 1, size // 3) for n, size in enumerate(LONG_RECORDS))]
    times: dict[tuple[str, str, bool], list[float]] = {}
    answers: list[tuple[float, bytes]] = []
    with ExitStack() as stack:
        servers = {name: stack.enter_context(getattr(bench, name).serving(*stays)) for name in ("then", "now")}
        port, bare_pid = stack.enter_context(bare_server(str(bench.folder)))
        bare = []

        def trial(name: str, record: str, number: int, is_first: bool) -> None:
            connect, pid = servers[name]
            (client := connect()).call("/healthz")
            cpu_ms = timed_ms(partial(post_and_forecast, client, number, answers), pid)[1]
            times.setdefault((name, record, is_first), []).append(cpu_ms)

        for visit in range(2):
            for number in range(patients):
                call_bare_twice(client := Client(port))
                bare.append(timed_ms(partial(call_bare_twice, client), bare_pid)[1])
                for name in servers:
                    trial(name, "day 10", number, not visit)
                    turn = visit * patients + number
                    if turn % 5 == 0 and (name == "now" or turn <= 5):
                        for place, size in enumerate(LONG_RECORDS):
                            trial(name, f"{size:,} events", patients + place, not turn)
        peaks = [memory_mb(pid, peak=True) for _, pid in servers.values()]
    assert all(is_new_forecast(*answer) for answer in answers), "not the new forecast"
    ms = {key: median(each) for key, each in times.items()}
    usual = ms["now", "day 10", False]
    yield faster("Post a result and read the forecast, day 10", ms["then", "day 10", False], usual, 2, "ms")
    print(f"  Over two bare commits, of {median(bare):.2f} ms: {usual / median(bare):.2f}")
    for size in LONG_RECORDS:
        then, now = (ms[name, f"{size:,} events", False] for name in servers)
        yield judge(f"At {size:,} events, over day 10", now / usual, 2, f" ({then:.0f} to {now:.1f} ms)")
    for record in dict.fromkeys(record for _, record, _ in ms):
        print(
            f"  A process's first sight, {record}: {ms['then', record, True]:.1f} to {ms['now', record, True]:.1f} ms"
        )
    yield judge("  Peak memory in MB", peaks[1], MOST_MB, f" (released {peaks[0]:.0f})")


def rounds(bench: Bench) -> Iterator[bool]:
    size = bench.options.patients
    then, now = side_by_side(bench, lambda tree: tree.prepare(tree.new_database(), (0, size, 10))[1])
    yield from compared(f"A round of {size:,}", then, now, 2)
    then, now = side_by_side(bench, lambda tree: tree.prepare(tree.new_database(), (0, size, 10), mixed=True)[1])
    yield from compared("  On mixed wards", then, now, 2)


def side_by_side(bench: Bench, work: Callable[[Tree], Run]) -> list[Run]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, bench[:2]))


def command(bench: Bench, *arguments: object) -> list[Run]:
    return side_by_side(bench, lambda tree: tree.run([*WARDCAST, *map(str, arguments)], tree.new_database()))


def hl7_result(number: int, at: datetime) -> str:
    stamp = f"{at:%Y%m%d%H%M%S%z}"
    test, value = ("2823-3^Potassium^LN", f"{4 + number % 7 / 10:.1f}|mmol/L")
    if number % 2:
        test, value = ("2160-0^Creatinine^LN", f"{1 + number % 3 / 20:.2f}|mg/dL")
    return (
        f"MSH|^~\\&|LAB|GENERAL|WARDCAST|GENERAL|{stamp}||ORU^R01|m{number}|P|2.5.1\r"
        "PID|1||one^^^GENERAL^MR||||19500101|F\r"
        f"OBR|1||f{number}|{test}|||{stamp}\rOBX|1|NM|{test}||{value}|||||F|||{stamp}\r"
    )


def messages(bench: Bench) -> Iterator[bool]:
    size, now, file = bench.options.messages, datetime.now(UTC), bench.folder / "one.hl7"
    file.write_text("".join(hl7_result(n, now - timedelta(hours=6 * (size - n))) for n in range(size)))
    runs = command(bench, "import", file)
    assert all(" 0 refused" in run.output for run in runs), runs
    yield from compared(f"Importing {size:,} HL7 v2 messages of one patient", *runs, target=10)


def cohort(bench: Bench, name: str) -> Iterator[bool]:
    file = bench.folder / "cohort.csv"
    with gzip.open(bench.options.cohort) as packed, file.open("wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    yield from compared(f"`{name}` of {bench.options.cohort.name}", *command(bench, name, file), target=2)


def orders_bundle(patient: str, size: int) -> dict[str, Any]:
    now = datetime.now(UTC)
    drugs = [("spironolactone", 25), ("furosemide", 40), ("lisinopril", 10), ("metoprolol", 50)]

    def order(number: int) -> dict[str, Any]:
        start, (drug, dose) = now - timedelta(hours=12 * (size - number)), drugs[number % len(drugs)]
        period = {"start": start.isoformat(), "end": (start + timedelta(days=2)).isoformat()}
        dosage = {
            "timing": {"repeat": {"boundsPeriod": period, "frequency": 1, "period": 1, "periodUnit": "d"}},
            "doseAndRate": [{"doseQuantity": {"value": dose, "unit": "mg"}}],
        }
        named = {
            "resourceType": "MedicationRequest",
            "id": f"{patient}-{number}",
            "status": "active",
            "intent": "order",
        }
        return named | {
            "subject": {"reference": f"Patient/{patient}"},
            "medicationCodeableConcept": {"text": drug},
            "authoredOn": period["start"],
            "dosageInstruction": [dosage],
        }

    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": order(n)} for n in range(size)]}


def waits(tree: Tree) -> tuple[float, list[float]]:
    """By the clock, in ms: the median write with nothing else to do, and every write made during the bundle."""
    with tree.serving((0, 100, 10)) as (connect, _), ThreadPoolExecutor(1) as pool:
        client, numbers = connect(), count()

        def critical() -> float:
            time.sleep(0.02)
            started = time.perf_counter()
            client.call(f"/v1/patients/p{next(numbers) % 100}/labs", new_result() | {"value": 6.9})
            return (time.perf_counter() - started) * 1000

        idle, during = median(critical() for _ in range(30)), []
        bundle = pool.submit(connect().call, "/fhir", json.dumps(orders_bundle("large", 4000)).encode())
        while not bundle.done():
            during.append(critical())
        bundle.result()
        assert len(json.loads(connect().call("/v1/patients/large/events?cursor=3999"))["items"]) == 1, "not stored"
    return idle, during


def bundle(bench: Bench) -> Iterator[bool]:
    (idle_then, then), (idle, now) = map(waits, bench[:2])
    remark = f" ({max(now):.0f} ms, median {median(now):.0f} of {len(now)}, idle {idle:.1f}; released "
    remark += f"{max(then):.0f} ms, {max(then) / idle_then:.0f} idle writes)"
    yield judge(
        "The longest wait of a critical result during 4,000 orders, in idle writes", max(now) / idle, 10, remark
    )


PARTS: dict[str, Callable[[Bench], Iterator[bool]]] = {
    "requests": requests,
    "round": rounds,
    "messages": messages,
    "import": partial(cohort, name="import"),
    "backtest": partial(cohort, name="backtest"),
    "bundle": bundle,
}


def exported(folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, help="A folder with the release. By default it is exported from git.")
    parser.add_argument("--cohort", type=Path, default=ROOT.parent / "shared/data/icu/emory-2019.csv.gz")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--patients", type=int, default=2500)
    parser.add_argument("--messages", type=int, default=1500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = (options.released or exported(folder / "release")).resolve()
        bench = Bench(Tree(source, folder / "then"), Tree(ROOT, folder / "now"), folder, options)
        side_by_side(bench, lambda tree: tree.run([*WARDCAST, "warm"], tree.new_database()))
        met = [each for part in options.only or PARTS for each in PARTS[part](bench)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
