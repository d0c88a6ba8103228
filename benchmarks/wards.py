"""Simulated patients and a lean client, for the benchmarks of the service. Linux only."""

import http.client
import json
import random
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from wardcast.record.events import Administration, Demographic, Encounter, Event, Lab, Order, Patient, identity
from wardcast.record.versions import Version
from wardcast.services.access import keys
from wardcast.services.context import SERVICE, App
from wardcast.services.operations import rounds
from wardcast.services.records import recording
from wardcast.storage import events as stored_events
from wardcast.storage import patients, worklist

WARDS = 80


def stay(number: int, days: int, now: datetime) -> list[Event]:
    """On spironolactone, with a potassium, a creatinine and a charted dose each day. No two patients are alike."""
    chance = random.Random(number)
    start = now - timedelta(days=days, minutes=chance.uniform(-600, -10))
    potassium, creatinine = chance.gauss(4.3, 0.35), chance.lognormvariate(0.1, 0.25)
    facts = Patient(age_years=chance.randint(50, 90), sex=chance.choice(["female", "male"]), indication="heart_failure")
    drug: dict[str, Any] = {"drug": "spironolactone", "dose": chance.choice([25.0, 50.0]), "unit": "mg"}
    events: list[Event] = [
        Demographic(facts=facts),
        Encounter(id="admit", type="admit", at=start, ward=f"Ward {number % WARDS}"),
        Order(id="order", start=start + timedelta(hours=2), every_hours=24, **drug),
    ]
    for day in range(days):
        at = start + timedelta(days=day, minutes=chance.uniform(0, 60))
        values = round(chance.gauss(potassium, 0.25), 1), round(creatinine * chance.lognormvariate(0, 0.05), 2)
        events += [
            Lab(id=f"k{day}", analyte="potassium", value=values[0], unit="mmol/L", collected_at=at),
            Lab(id=f"c{day}", analyte="creatinine", value=values[1], unit="mg/dL", collected_at=at),
            Administration(id=f"d{day}", order_id="order", given_at=at + timedelta(hours=2), **drug),
        ]
    return events


def admit(app: App, numbers: range, days: int) -> None:
    """Store the events of each patient as `p<number>`, and nothing derived: all are due for a round."""
    now = app.clock()
    unassessed = {"watched": True, "ward": None, "urgency": 0, "assessed_at": 0, "basis": "", "summary": "[]"}
    for start in range(0, len(numbers), 100):
        stays = {f"p{n}": recording.checked(app, stay(n, days, now)) for n in numbers[start : start + 100]}
        with app.database.writing() as db:
            own = {alias.key: stays[name] for name, alias in patients.lock_by_id(db, stays, create=True).items()}
            versions = (
                Version(key, identity(event), event, "benchmark", now.timestamp())
                for key, events in own.items()
                for event in events
            )
            stored_events.add(db, versions)
            worklist.save(db, [unassessed | {"patient_key": key} for key in own], [])


def make_round(app: App) -> int:
    return rounds.run_round(app, app.clock())


def new_key(app: App) -> str:
    return keys.create_key(app, SERVICE, "benchmark", "admin").key


def new_result() -> dict[str, Any]:
    value, now = round(random.gauss(4.3, 0.4), 1), datetime.now(UTC).isoformat()
    return {"analyte": "potassium", "value": value, "unit": "mmol/L", "collected_at": now}


class Client:
    """One kept connection. A heavier client would add the same time to both sides of a ratio, and flatter it."""

    def __init__(self, port: int, key: str = "") -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def call(self, path: str, body: Any = None, status: int = 200) -> bytes:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(method := "GET" if body is None else "POST", path, content, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != status:
            raise SystemExit(f"{method} {path} was answered {response.status}: {answer.decode()}")
        return answer


def cpu_s(pid: int) -> float:
    """The CPU time of another process, from the clock that clock_getcpuclockid(3) would name."""
    return time.clock_gettime(~pid << 3 | 2)


def memory_mb(pid: int, peak: bool = False) -> float:
    name = "VmHWM" if peak else "VmRSS"
    return int(re.findall(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def judge(name: str, ratio: float, target: float, remark: str = "") -> bool:
    print(f"{name}: {ratio:.2f}{remark}. Target: at most {target:g}.{'' if ratio <= target else ' MISSED'}")
    return ratio <= target
