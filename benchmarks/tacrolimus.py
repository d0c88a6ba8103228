"""The CPU time of a tacrolimus forecast, against a potassium one.

    python -m benchmarks.tacrolimus

Both monitors assess the same simulated inpatients, who have as many levels of tacrolimus as of potassium and a running
order for each monitor's drug. Every forecast is of a patient not seen before, so no cache can serve it.
"""

import time
from datetime import UTC, datetime, timedelta
from statistics import median

import numpy as np

from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.tacrolimus.monitor import TacrolimusMonitor
from wardcast.monitors.tacrolimus.settings import TacrolimusSettings
from wardcast.record.events import Demographic, Encounter, Event, Lab, Order, Patient
from wardcast.record.record import Record
from wardcast.record.timeline import Timeline

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
STAY_DAYS = 10
PATIENTS = 100
ROUNDS = 7
TARGET_RATIO = 1.0


def simulated_record(rng: np.random.Generator, levels: int, genotype_known: bool) -> Record:
    genotypes = {"CYP3A5": "*3/*3"} if genotype_known else None
    facts = Patient(age_years=50, sex="female", weight_kg=65, monitors=("tacrolimus",), genotypes=genotypes)
    events: list[Event] = [
        Demographic(facts=facts),
        Encounter(type="admit", at=START),
        Order(drug="tacrolimus", dose=2, unit="mg", start=START, every_hours=12),
        Order(drug="spironolactone", dose=25, unit="mg", start=START, every_hours=24),
    ]
    results = [("tacrolimus", 6.5, "ng/mL"), ("potassium", 4.4, "mmol/L"), ("creatinine", 1.0, "mg/dL")]
    for day in range(STAY_DAYS, STAY_DAYS - levels, -1):
        at = START + timedelta(days=day)
        events += [Lab(analyte=a, value=v * rng.normal(1, 0.06), unit=unit, collected_at=at) for a, v, unit in results]
    return Record(events)


def cpu_ms(monitor: Monitor, records: list[Record]) -> float:
    """At the monitor's default horizon and model."""
    as_of, described = (START + timedelta(days=STAY_DAYS, hours=2)).timestamp(), monitor.spec
    began = time.process_time()
    for record in records:
        if not monitor.assess(
            Timeline(record, as_of), described.default_horizon_hours, described.model_names[0]
        ).trajectory:
            raise SystemExit(f"The {described.name} monitor gave no forecast.")
    return (time.process_time() - began) * 1000 / len(records)


def main() -> None:
    monitors: list[Monitor] = [TacrolimusMonitor(TacrolimusSettings(ensemble=None)), PotassiumMonitor()]
    for monitor in monitors:
        monitor.warm()
    rng = np.random.default_rng(0)
    print(f"CPU ms a forecast, median of {ROUNDS} rounds. Target: a ratio of at most {TARGET_RATIO:g}.")
    print("levels  genotype  tacrolimus  potassium  ratio")
    for levels in (2, 6):
        for known in (True, False):
            rounds = ([simulated_record(rng, levels, known) for _ in range(PATIENTS)] for _ in range(ROUNDS))
            timings = [[cpu_ms(monitor, records) for monitor in monitors] for records in rounds]
            ours, theirs = map(median, zip(*timings, strict=True))
            print(f"{levels:6}  {'known' if known else 'unknown':8}  {ours:10.2f}  {theirs:9.2f}  {ours / theirs:5.2f}")


if __name__ == "__main__":
    main()
