"""One patient's forecast, hour by hour, as far ahead as the flags look."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.monitors.engine.assessment import Point
from wardcast.monitors.engine.listing import points_of
from wardcast.monitors.potassium.adaptive import Fit, mmol_l
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.times import HOUR

_DAY_BEFORE_S = HOUR * np.arange(-24.0, 1.0, 2.0)


def anchor_times(flagged: Result | None) -> Array:
    """The times, beside those of the forecast, that `if_untreated` needs at the end of a fit."""
    return flagged.time + _DAY_BEFORE_S if flagged else np.empty(0)


def if_untreated(fit: Fit, flagged: Result, side: Limit, may_go_on: bool) -> Array:
    """The flagged result, plus only what recorded and planned drugs change from then on.

    Spironolactone's effect ebbs before each dose. A high line takes no comfort from that: it falls only as far as the
    effect sinks below its lowest in the day before the result. If the drug `may_go_on` beyond its planned
    doses, the line does not fall with it at all.
    """
    count = len(fit.spironolactone) - len(_DAY_BEFORE_S)
    others = fit.drugs.sum(axis=0)
    ahead, before = fit.spironolactone[:count], fit.spironolactone[count:]
    lowest = before[-1] if side.sign < 0 else 0.0 if may_go_on else before.min()
    return mmol_l(math.log(flagged.value) + ahead - ahead.clip(lowest, before[-1]) + others[:count] - others[-1])


class Worst(NamedTuple):
    """The hour ahead at which a result is likeliest to be past a limit."""

    hour: int
    probability: float
    median: float
    if_untreated: float | None


@dataclass(frozen=True)
class Outlook:
    times_s: Array
    prediction: Prediction
    if_untreated: Array | None

    def points(self, hours: int) -> list[Point]:
        return points_of(self.times_s[: hours + 1], self.prediction, (3, 4), self.if_untreated)

    def worst(self, side: Limit, hours: int) -> Worst:
        risks = (self.prediction.p_above if side.sign > 0 else self.prediction.p_below)[: hours + 1]
        hour = int(risks.argmax())
        untreated = None if self.if_untreated is None else float(self.if_untreated[hour])
        return Worst(hour, round(float(risks[hour]), 4), float(self.prediction.median[hour]), untreated)

    def untreated_sentence(self, side: Limit, hours: int) -> str:
        if self.if_untreated is None:
            return ""
        line = self.if_untreated[: hours + 1]
        extreme = line.max() if side.sign > 0 else line.min()
        course = "stays near" if math.isclose(extreme, line[0], abs_tol=0.1) else "goes on to"
        if side.sign * (extreme - line[-1]) >= 0.2:
            course = f"goes from {extreme:.1f} to"
            extreme = line[-1]
        return (
            f"If untreated, on the planned drugs, it {course} {extreme:.1f} within {hours} h; "
            f"{self.prediction.median[hours]:.1f} is expected by then with usual treatment."
        )
