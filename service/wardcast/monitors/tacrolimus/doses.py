"""A stretch of a patient's tacrolimus and Wuzhi doses, and which of them the model can follow."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus.model import Kinetics
from wardcast.record.catalog import DRUGS, find_drugs, plain
from wardcast.record.events import Administration
from wardcast.record.routes import find_route
from wardcast.record.timeline import Span, Timeline
from wardcast.record.times import DAY, HOUR

TACROLIMUS = DRUGS["tacrolimus"]
MEMORY = 21 * DAY  # doses before this add nothing to a level
WASHOUT = 7 * DAY  # six of the longest typical half-life
LARGEST_DOSE_MG = 20.0
USUAL_INTERVAL = 12 * HOUR
SHORTEST_INTERVAL = 6 * HOUR
LONGEST_INTERVAL = 26 * HOUR
RUN_IN = 68 * HOUR  # three days of dosing, for a sample drawn a little before the seventh dose

_OTHER_FORMULATION = re.compile(
    r"\b(advagraf|astagraf|envarsus|dailiport|graceptor|modigraf|er|xr|xl|mr|sr|pr|la|lcpt?|retard\w*|24 ?hr?"
    r"|(extended|prolonged|modified|sustained|slow|controlled) ?release|granules?|suspension|ointment|cream"
    r"|injection|injectable|infusion|iv|sublingual|14319(71|80|82|85)|16644(33|56|63|64))\b|缓释"
)


class Obstacle(NamedTuple):
    """A dose that the model cannot follow."""

    time: float
    why: str
    dangerous: bool = False


class Trough(NamedTuple):
    time: float
    before_a_dose: bool


class Dosing:
    def __init__(self, timeline: Timeline, since: float, until: float) -> None:
        self.doses = timeline.doses([TACROLIMUS], since, until)
        self._courses = timeline.courses([TACROLIMUS])
        self.times = [dose.time for dose in self.doses]
        self.wuzhi_doses = timeline.doses(timeline.drugs("wuzhi"), since - DAY, until)
        self._switches = [time for span in spans((d.time for d in self.wuzhi_doses), LONGEST_INTERVAL) for time in span]
        self.obstacles = sorted([*self._odd_doses(), *self._other_formulations(timeline)])
        self._arrays = (
            np.array(self.times),
            np.array([dose.amount or 0.0 for dose in self.doses]),
            np.array(self._switches),
        )

    def predict(self, kinetics: Kinetics, clearances: Array, times: Array) -> Array:
        """Levels by (clearance, time)."""
        levels: Array = kinetics.levels_at(clearances, *self._arrays, times)
        return levels

    def on_wuzhi(self, time: float) -> bool:
        return bisect_right(self._switches, time) % 2 == 1

    def any_between(self, since: float, until: float) -> bool:
        return bisect_left(self.times, since) < bisect_right(self.times, until)

    def established(self, time: float) -> bool:
        """Whether dosing has gone on for the three days that a trough needs."""
        return self.any_between(time - WASHOUT, time - RUN_IN)

    def obstacle(self, since: float, until: float) -> Obstacle | None:
        """The worst, then the last, of the doses that make levels unpredictable between these times."""
        near = [obstacle for obstacle in self.obstacles if since - WASHOUT <= obstacle.time < until]
        return max(near, key=lambda obstacle: (obstacle.dangerous, obstacle.time), default=None)

    def daily_mg(self, time: float) -> float:
        """The daily dose as of the last one before `time`: as ordered, or with no order as given in that day."""
        end = bisect_left(self.times, time)
        if not end:
            return 0.0
        start = bisect_left(self.times, self.times[end - 1] - DAY + SHORTEST_INTERVAL)
        return self.ordered_daily_mg(self.times[end - 1]) or sum(dose.amount or 0.0 for dose in self.doses[start:end])

    def ordered_daily_mg(self, time: float) -> float:
        running = (c for c in self._courses if c.repeats and c.start <= time < c.end and not c.is_held(time))
        return sum(course.daily_amount or 0.0 for course in running)

    def troughs(self, since: float, until: float) -> list[Trough]:
        """The moment before each dose, and every 12 hours through a pause."""
        found = []
        for last, following in pairwise([*self.times[max(0, bisect_left(self.times, since) - 1) :], math.inf]):
            if following - last > LONGEST_INTERVAL:
                steps = int(min(following - last - SHORTEST_INTERVAL, until - last, MEMORY) // USUAL_INTERVAL)
                found += [Trough(last + step * USUAL_INTERVAL, False) for step in range(1, steps + 1)]
            if SHORTEST_INTERVAL <= following - last <= WASHOUT:
                found.append(Trough(following, True))
        return [trough for trough in found if since <= trough.time <= until]

    def _odd_doses(self) -> Iterable[Obstacle]:
        for dose in self.doses:
            if dose.route not in (None, "oral"):
                yield Obstacle(dose.end or dose.time, f"is by a route ({dose.route}) that the model does not cover")
            elif dose.amount is None:
                yield Obstacle(dose.time, "is of unknown size (send it in mg)")
            elif dose.amount > LARGEST_DOSE_MG:
                yield Obstacle(dose.time, f"is {dose.amount:g} mg, far above any usual dose (check its unit)", True)

    def _other_formulations(self, timeline: Timeline) -> Iterable[Obstacle]:
        why = "is of a product other than immediate-release capsules, which the model does not cover"
        orders = {course.id for course in self._courses if is_other_formulation(course.order.drug)}
        is_any_charted = any(map(is_other_formulation, timeline.record.charted_products))
        charted = {
            event.given_at.timestamp()
            for event in (timeline.record.events if is_any_charted else ())
            if type(event) is Administration and is_other_formulation(event.drug) and find_route(event.route) != "local"
        }
        if orders or charted:
            yield from (Obstacle(d.time, why) for d in self.doses if d.order_id in orders or d.time in charted)


@lru_cache(maxsize=4096)
def is_other_formulation(product: str) -> bool:
    return TACROLIMUS in find_drugs(product) and bool(_OTHER_FORMULATION.search(plain(product)))


def spans(dose_times: Iterable[float], longest_gap: float) -> list[Span]:
    """Each run of doses, from its first until a day after its last."""
    runs: list[list[float]] = []
    for time in dose_times:
        if runs and time - runs[-1][1] <= longest_gap:
            runs[-1][1] = time
        else:
            runs.append([time, time])
    return [Span(first, last + DAY) for first, last in runs]
