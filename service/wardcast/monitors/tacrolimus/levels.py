"""Which levels are troughs, and which of those may be fitted."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from wardcast.monitors.tacrolimus.doses import WASHOUT, Dosing
from wardcast.monitors.tacrolimus.interactions import Exposure
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR

EARLIEST_TROUGH_HOURS = 8.0
LATEST_FITTED_HOURS = 36.0
LOWEST_FITTED_NG_ML = 1.0
MOST_LEVELS = 8
FITTED_SPAN = 90 * DAY


class Level(NamedTuple):
    result: Result
    hours_after_dose: float | None
    """None with no dose on record in the week before."""
    dose_charted: bool
    established: bool
    """Whether it follows three days of dosing."""
    unfitted_because: str | None

    @property
    def too_soon(self) -> bool:
        return self.hours_after_dose is not None and self.hours_after_dose < EARLIEST_TROUGH_HOURS

    def above(self, level: float) -> bool:
        return Limit("high", level).is_passed_by(self.result)

    def below(self, level: float) -> bool:
        return Limit("low", level).is_passed_by(self.result)


def recent_results(timeline: Timeline) -> list[Result]:
    """Counted back from the newest, since clearance drifts as the disease remits."""
    results = timeline.results("tacrolimus")[-MOST_LEVELS:]
    return [result for result in results if result.time >= results[-1].time - FITTED_SPAN]


def read_levels(results: Sequence[Result], dosing: Dosing, exposures: Sequence[Exposure]) -> list[Level]:
    levels = [_read(result, dosing) for result in results]
    newest = max((level.result.time for level in levels if not level.unfitted_because), default=None)
    changes = [(t, e.drug.name) for e in exposures for t in e.changes if newest is not None and t < newest]
    if not changes:
        return levels
    changed, drug = max(changes)
    why = f"drawn before {drug.replace('_', ' ')} was started, changed or stopped"
    return [
        level._replace(unfitted_because=level.unfitted_because or why) if level.result.time <= changed else level
        for level in levels
    ]


def _read(result: Result, dosing: Dosing) -> Level:
    before = bisect_left(dosing.times, result.time)
    if not before or result.time - dosing.times[before - 1] > WASHOUT:
        return Level(result, None, False, False, "no dose is on record in the week before it")
    dose = dosing.doses[before - 1]
    hours = (result.time - dose.time) / HOUR
    established, why = dosing.established(result.time), None
    if hours < EARLIEST_TROUGH_HOURS:
        why = f"not a trough: drawn {hours:.1f} h after a {'charted' if dose.charted else 'scheduled'} dose"
    elif hours > LATEST_FITTED_HOURS:
        why = f"drawn {hours:.0f} h after the last dose, later than the model is calibrated for"
    elif obstacle := dosing.obstacle(result.time, result.time):
        why = f"a dose in the week before it {obstacle.why}"
    elif not established:
        why = "drawn in the first three days of recorded dosing"
    elif result.value < LOWEST_FITTED_NG_ML or (result.value == LOWEST_FITTED_NG_ML and result.comparator):
        why = "too low to measure reliably, which suggests missed doses"
    return Level(result, hours, dose.charted, established, why)
