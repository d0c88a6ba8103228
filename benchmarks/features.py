"""Each feature of a patient on long and on dense records, beside day 10, in CPU time over HTTP in one process.

Every call comes 3 s after the last, so none is answered from the one before.
"""

import gc
import json
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from statistics import median
from typing import Any

from fastapi.testclient import TestClient

from benchmarks.released import hl7_result
from benchmarks.wards import new_key, stay
from wardcast import logs
from wardcast.api.app import create_app
from wardcast.record.events import Administration, Event, Lab, Order
from wardcast.services.context import SERVICE, App
from wardcast.services.records import recording
from wardcast.settings import Settings

TRIALS = 5
VERSIONS = 1000
PANEL = {
    "potassium": (4.2, "mmol/L"),
    "creatinine": (1.1, "mg/dL"),
    "sodium": (139, "mmol/L"),
    "glucose": (130, "mg/dL"),
}


def intensive_care(days: int, now: datetime) -> list[Event]:
    """A panel every 4 h, furosemide every 6 h and a new order of it each day, on top of `stay`: 32 events a day."""
    events = stay(0, days, now)
    drug: dict[str, Any] = {"drug": "furosemide", "dose": 20.0, "unit": "mg"}
    for hour in range(1, days * 24):
        at = now - timedelta(hours=hour)
        if hour % 4 == 0:
            events += [
                Lab(analyte=name, value=round(value * (1 + hour % 7 / 100), 2), unit=unit, collected_at=at)
                for name, (value, unit) in PANEL.items()
            ]
        if hour % 6 == 0:
            events.append(Administration(given_at=at, **drug))
        if hour % 24 == 0:
            events.append(Order(start=at, end=at + timedelta(days=1), every_hours=6, **drug))
    return events


def store(app: App, patient_id: str, events: list[Event]) -> None:
    for start in range(0, len(events), recording.MAX_BATCH_EVENTS):
        part = recording.checked(app, events[start : start + recording.MAX_BATCH_EVENTS])
        recording.record(app, SERVICE, {patient_id: part}, "benchmark", create=True)


def calls(app: App, client: TestClient) -> dict[str, Callable[[str], Any]]:
    numbers = count()

    def get(path: str, name: str) -> Any:
        return client.get(path.format(name))

    def lab(name: str, **fields: Any) -> Any:
        result = {"analyte": "potassium", "value": 4 + next(numbers) % 9 / 10, "unit": "mmol/L"}
        return client.post(
            f"/v1/patients/{name}/labs", json=result | {"collected_at": app.clock().isoformat()} | fields
        )

    def order(name: str) -> Any:
        single = {"drug": "furosemide", "dose": 20, "unit": "mg", "start": app.clock().isoformat()}
        return client.post(f"/v1/patients/{name}/orders", json=single)

    def message(name: str) -> Any:
        return client.post("/hl7v2", content=hl7_result(next(numbers), app.clock()).replace("|one^", f"|{name}^"))

    halved = {"regimens": [{"changes": [{"drug": "spironolactone", "action": "halve"}]}]}
    paths = ["forecast", "plan", "dose-advice", "events?limit=100", "export"]
    return {
        "Post a result": lab,
        "Correct a result": partial(lab, id="corrected"),
        "Post an order": order,
        "Post an HL7 v2 result": message,
        "What-if": lambda name: client.post(f"/v1/patients/{name}/what-if", content=json.dumps(halved)),
        **{f"GET {path}": partial(get, f"/v1/patients/{{}}/{path}") for path in paths},
        "The patient's page": partial(get, "/patients/{}"),
        "The chart": partial(get, "/v1/patients/{}/chart.svg"),
    }


def cpu_ms(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def main() -> None:
    logs.configure("warning")
    with tempfile.TemporaryDirectory() as folder:
        app, now, calls_made = App.open(Settings(database_url=f"sqlite:///{folder}/w.db")), datetime.now(UTC), [0]
        app.clock = lambda: now + timedelta(seconds=3 * calls_made[0])
        key = new_key(app)
        client = TestClient(create_app(app), headers={"Authorization": f"Bearer {key}"})
        client.post("/sign-in", data={"key": key}).raise_for_status()
        client.headers["Content-Type"] = "application/json"
        records = {"day-10": stay(0, 10, now), "daily-10000": stay(0, 3333, now)}
        records |= {"dense-320": intensive_care(10, now), "dense-10000": intensive_care(312, now)}
        for name, events in records.items():
            store(app, name, events)

        gc.collect()
        gc.freeze()  # as a server does with what it loaded at its start

        def timed(call: Callable[[str], Any], name: str) -> float:
            calls_made[0] += 1
            return cpu_ms(lambda: call(name).raise_for_status())

        print(f"{'In ms':24}", *(f"{name:>12}" for name in records))
        for title, call in calls(app, client).items():
            print(f"{title:24}", *(f"{median(timed(call, name) for _ in range(TRIALS)):12.1f}" for name in records))
        few, many = (
            cpu_ms(partial(store, app, f"v{size}", [versioned(n, now) for n in range(size)]))
            for size in (VERSIONS, 4 * VERSIONS)
        )
        print(f"{VERSIONS:,} versions of one id: {few:.0f} ms. Four times as many take {many / few:.1f} times as long.")


def versioned(number: int, now: datetime) -> Lab:
    stamp = now - timedelta(seconds=10**5 - number)
    return Lab(id="k", analyte="potassium", value=4 + number / 1e4, unit="mmol/L", collected_at=now, updated_at=stamp)


if __name__ == "__main__":
    main()
