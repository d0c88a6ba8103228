"""What a plan costs, in forecasts of the same simulated patient: in full, and the part that each write adds."""

import statistics
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory

from wardcast.alerts.watch import watch
from wardcast.monitors.engine.lockstep import finished
from wardcast.record.events import Demographic, Encounter, Event, Lab, Order, Patient
from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.services.context import App
from wardcast.services.forecasts.plans import plan_for, planning
from wardcast.settings import Settings

NOW = datetime(2026, 3, 12, 8, tzinfo=UTC)
MOST_FORECASTS, REPEATS, DAYS = 5, 25, 10
CASES = {
    "Nothing to do": (4.2, None, {"ramipril": 5, "furosemide": 40}),
    "Steady on an MRA": (4.2, "heart_failure", {"ramipril": 5, "spironolactone": 50}),
    "A low": (3.3, None, {"furosemide": 80}),
    "A low in heart failure": (3.3, "heart_failure", {"furosemide": 80}),
    "A high": (5.7, "heart_failure", {"ramipril": 10, "spironolactone": 25, "ibuprofen": 400}),
    "A start": (4.2, "heart_failure", {"ramipril": 5, "furosemide": 40}),
    "A rise": (4.2, "heart_failure", {"ramipril": 5, "spironolactone": 25}),
}


def stay(last: float, indication: str | None, drugs: dict[str, int]) -> Record:
    admitted = NOW - timedelta(days=DAYS)
    events: list[Event] = [
        Demographic(facts=Patient(age_years=70, sex="male", indication=indication)),
        Encounter(type="admit", at=admitted),
    ]
    for day in range(DAYS):
        at = NOW - timedelta(days=day, hours=2)
        events.append(Lab(analyte="potassium", value=4.2 if day else last, unit="mmol/L", collected_at=at))
        events.append(Lab(analyte="creatinine", value=1.0, unit="mg/dL", collected_at=at))
    for start in (NOW - timedelta(days=90), admitted + timedelta(hours=1)):
        events += [Order(drug=drug, dose=mg, unit="mg", every_hours=24, start=start) for drug, mg in drugs.items()]
    return Record(events)


def cpu(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def costs(app: App, record: Record) -> tuple[float, float, float]:
    """A forecast in ms; and in forecasts, a whole plan and its part of a write. Each starts from a new state."""
    now, rounds = NOW.timestamp(), []
    for _ in range(REPEATS):
        state = ClinicalState(record, now)
        seen = watch(app.monitors, state, lambda monitor, state=state: monitor.assess(state))
        forecast = cpu(app.monitors["potassium"].assess, ClinicalState(record, now))
        whole = cpu(plan_for, app, ClinicalState(record, now))
        rounds.append((forecast, whole, cpu(finished, planning(app, seen))))
    forecast, whole, stored = map(statistics.median, zip(*rounds, strict=True))
    return 1000 * forecast, whole / forecast, stored / forecast


def main() -> int:
    with TemporaryDirectory() as folder:
        app = App.open(Settings(database_url=f"sqlite:///{folder}/wardcast.db", background=False))
        found = {name: costs(app, stay(*case)) for name, case in CASES.items()}
        app.database.close()
    for name, (forecast_ms, whole, stored) in found.items():
        print(f"{name:24} a forecast {forecast_ms:4.1f} ms; a plan {whole:.1f} of them; at a write {stored:.2f}")
    worst = max(whole for _, whole, _ in found.values())
    print(f"The dearest plan costs {worst:.1f} forecasts. The target is at most {MOST_FORECASTS}.")
    return int(worst > MOST_FORECASTS)


if __name__ == "__main__":
    sys.exit(main())
