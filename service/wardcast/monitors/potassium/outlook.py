"""One patient's forecast, hour by hour, as far ahead as the flags look."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Array
from wardcast.monitors.engine.curve import Curve
from wardcast.monitors.potassium.adaptive import Fit
from wardcast.monitors.potassium.history import History
from wardcast.monitors.potassium.medication import SALTS, Kind, by_kind
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR

_DAY_BEFORE_S = HOUR * np.arange(-24.0, 1.0, 2.0)


def anchor_times(flagged: Result) -> Array:
    """The times, beside those of the forecast, that `untreated` needs at the end of a fit."""
    return flagged.time + _DAY_BEFORE_S


def given_with_no_order(timeline: Timeline, history: History) -> set[Kind]:
    """The kinds whose last dose was charted outside any repeating order, so that more may follow."""
    now, found = timeline.as_of, set()
    for kind, doses in by_kind(dose for dose in history.doses if dose.time < now).items():
        last = doses[-1]
        ordered = (course for course in timeline.courses([last.drug]) if course.repeats and course.start < now)
        if last.charted and not any(c.start - c.interval / 2 <= last.time < c.end + c.interval for c in ordered):
            found.add(kind)
    return found


def untreated(fit: Fit, flagged: Result, side: Limit, may_go_on: set[Kind], build_up: Array | float) -> Predictive:
    """The flagged result, plus only what recorded and planned drugs change from then on.

    The effect of a drug that drives the level past the limit ebbs before each dose. The line takes no comfort from
    that: it eases only as far as the effect sinks below its least in the day before the result. If the drug
    `may_go_on` beyond its planned doses, the line does not ease with it at all. Potassium lifts it only
    beyond the `build_up` of a supplement on which the level fell.
    """
    count = fit.means.shape[1] - len(_DAY_BEFORE_S)
    means = np.full((len(fit.sensitivity_weights), count), math.log(max(flagged.value, 0.1)))
    for kind, effect in fit.drugs.items():
        ahead, before = kind.sign * effect[:, :count], kind.sign * effect[:, count:]
        least = then = before[:, -1:]
        if kind.sign == side.sign:
            least = np.zeros_like(then) if kind in may_go_on else before.min(axis=1, keepdims=True)
        if kind is SALTS:
            then = then + build_up
        means += kind.sign * (ahead - ahead.clip(least, then))
    return fit.around(np.tile(means, (2, 1)))


class Worst(NamedTuple):
    """The hour ahead at which a result is likeliest to be past a limit."""

    hour: int
    place: int
    """Among the forecast's times, which are hourly only as far as the trajectory goes."""
    probability: float
    median: float
    with_usual_care: float | None


class Outlook(NamedTuple):
    times_s: Array
    prediction: Prediction
    """On the orders as they stand."""
    with_usual_care: Prediction | None
    """Only under a measured flag."""

    def curve(self, hours: int) -> Curve:
        return Curve.of(self.times_s[: hours + 1], self.prediction, (3, 4), self.with_usual_care)

    def worst(self, side: Limit, hours: int) -> Worst:
        times = self.times_s.tolist()
        count = bisect_right(times, times[0] + (hours + 0.5) * HOUR)
        risks = (self.prediction.p_above if side.sign > 0 else self.prediction.p_below)[:count]
        place = int(risks.argmax())
        treated = float(self.with_usual_care.median[place]) if self.with_usual_care else None
        risk, median = round(float(risks[place]), 4), float(self.prediction.median[place])
        return Worst(round((times[place] - times[0]) / HOUR), place, risk, median, treated)

    def untreated_sentence(self, side: Limit, hours: int) -> str:
        if self.with_usual_care is None:
            return ""
        line = self.prediction.median[: hours + 1]
        extreme = line.max() if side.sign > 0 else line.min()
        course = "stays near" if math.isclose(extreme, line[0], abs_tol=0.1) else "goes on to"
        if side.sign * (extreme - line[-1]) >= 0.2:
            course = f"goes from {extreme:.1f} to"
            extreme = line[-1]
        return (
            f"If untreated, on the planned drugs, it {course} {extreme:.1f} within {hours} h; "
            f"{self.with_usual_care.median[hours]:.1f} is expected by then with usual treatment."
        )
