"""Plans beside the replacements that were charted in real records. This is observational: nobody followed a plan.

For each sound low result after which potassium was charted within 12 h, the plan is made from what was known when the
result was reported, with no later dose or order. The next result is then forecast twice: under the plan, and under the
doses that were really given. Only the second is the model's error: the first also reflects the other treatment.
"""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wardcast.analysis.backtest.cohort import CohortStay, read_cohort
from wardcast.monitors.engine.lockstep import finished
from wardcast.monitors.engine.plan import plan_in_steps
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.record.events import Event, Order, time_of
from wardcast.record.record import Record
from wardcast.record.regimens import with_orders
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR

COHORT = Path(__file__).resolve().parents[2] / "shared/data/cohort/events.csv"
BANDS = {"under 3.0": (0, 3.0), "3.0 to 3.4": (3.0, 3.5), "all": (0, 3.5)}


class Episode(NamedTuple):
    patient_id: str
    level: float
    planned: float
    given: float
    """In the 24 h from the report."""
    errors: tuple[float, float, float] | None
    """For a sound next result within 24 h: under the plan, under what was given, and of the low itself."""


def known(events: list[Event], now: float) -> list[Event]:
    """An order's end is not known until it comes."""
    begun = (event for event in events if (time := time_of(event)) is None or time.timestamp() <= now)
    return [
        e.changed(end=None) if isinstance(e, Order) and e.repeats and e.end and e.end.timestamp() > now else e
        for e in begun
    ]


def episodes(monitor: PotassiumMonitor, stay: CohortStay) -> Iterator[Episode]:
    whole = ClinicalState(stay.record, stay.record.last_reported)
    sound = whole.readings("potassium").sound(0)
    for low in (result for result in sound if result.value < 3.5):
        now = low.reported
        doses = [dose for dose in whole.doses(whole.drugs("potassium_salt"), now + 1, now + DAY) if dose.charted]
        state = ClinicalState(Record(known(stay.events, now)), now)
        if not doses or doses[0].time > now + 12 * HOUR or state.readings("potassium").last_sound != low:
            continue
        plan = finished(plan_in_steps({"potassium": monitor}, state, {"potassium": monitor.assess(state)}))
        gives = (step.action for step in plan.steps if step.action.action == "give")
        planned = sum((a.dose or 0) * (a.doses or 0) for a in gives if a.drug == monitor.protocol.potassium.drug)
        errors = None
        if following := next((result for result in sound if now < result.time <= now + DAY), None):
            cases = (with_orders(state, plan.orders), ClinicalState(stay.record, now))
            under_plan, as_given = (float(monitor.on_the_orders(one, [following.time]).median[0]) for one in cases)
            errors = (under_plan - following.value, as_given - following.value, low.value - following.value)
        yield Episode(stay.patient_id, low.value, planned, sum(dose.amount_taken for dose in doses), errors)


def report(name: str, found: list[Episode]) -> None:
    planned, given = (statistics.quantiles(each, n=4) for each in zip(*(one[2:4] for one in found), strict=True))
    gaps = [one.planned - one.given for one in found]
    shares = [
        sum(map(test, gaps)) / len(gaps) for test in (lambda g: g < -20, lambda g: abs(g) <= 20, lambda g: g > 20)
    ]
    print(f"{name}: {len(found)} lows in {len({one.patient_id for one in found})} patients")
    print(f"  quartiles, mmol: planned {[round(q) for q in planned]}, given {[round(q) for q in given]}")
    print("  the plan is lower by over 20 mmol in {:.0%}, within 20 in {:.0%}, and higher in {:.0%}".format(*shares))
    print(f"  the plan gives none in {sum(not one.planned for one in found)}")
    scored = zip(*(one.errors for one in found if one.errors), strict=True)
    for label, errors in zip(("under the plan", "under what was given", "the low repeated"), scored, strict=True):
        mean_absolute, bias = statistics.mean(map(abs, errors)), statistics.mean(errors)
        print(f"  next result ({len(errors)}), {label}: mean absolute error {mean_absolute:.2f}, bias {bias:+.2f}")


def main(events: Path) -> None:
    monitor = PotassiumMonitor()
    found = [episode for stay in read_cohort(events, None).stays() for episode in episodes(monitor, stay)]
    for name, (least, below) in BANDS.items():
        report(name, [one for one in found if least <= one.level < below])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else COHORT)
