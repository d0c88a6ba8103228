"""What potassium's plan and dose advice rest on: the result that they may act on, and the site's rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.lazy import lazy
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import Flag, FlagType
from wardcast.monitors.engine.hazards import Match
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.potassium.checks import steady_interval
from wardcast.monitors.potassium.flags import HIGH, PREDICTED_HIGH, REBOUND
from wardcast.monitors.potassium.protocol import Protocol
from wardcast.monitors.potassium.qsp import SolverError
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.events import Order
from wardcast.record.medication import INFUSION_REPEATS_WITHIN
from wardcast.record.readings import Limit, Readings
from wardcast.record.regimens import with_orders
from wardcast.record.results import BEYOND_A_BOUND, Result
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import quoted, when

NO_RISE_ABOVE = 5.0
"""Above this potassium no MRA is started or raised, and a rise or a kidney injury calls for action."""


@dataclass
class Basis:
    monitor: Monitor
    on_the_orders: Callable[[Timeline, Array], Prediction]
    settings: PotassiumSettings
    protocol: Protocol
    state: ClinicalState
    assessment: Assessment
    hazards: Sequence[Match]

    @lazy
    def readings(self) -> Readings:
        return self.state.readings("potassium")

    @lazy
    def high(self) -> Limit:
        return Limit("high", self.settings.high)

    @lazy
    def recent_for(self) -> float:
        return steady_interval(self.state, self.settings)

    @lazy
    def sound(self) -> list[Result]:
        """The sound results that stand, if they are recent and no dialysis has followed them. Usually there is one."""
        state, readings, last = self.state, self.readings, self.readings.last_sound
        if last is None or not state.is_recent(last.time, self.recent_for) or self.is_dialysed_since(last):
            return []
        return [result for result in readings.standing(self.high) if not readings.doubt(result)]

    @lazy
    def highest(self) -> Result | None:
        return max(self.sound, key=lambda result: result.comparable, default=None)

    @lazy
    def lowest(self) -> Result | None:
        return min(self.sound, key=lambda result: result.comparable, default=None)

    def is_above(self, level: float) -> bool:
        if (highest := self.highest) is None or highest.comparable < level - BEYOND_A_BOUND:
            return False
        return any(map(Limit("high", level).is_passed_by, self.sound))

    @lazy
    def is_emergency(self) -> bool:
        return any(map(Limit("high", self.settings.critical_high).is_reached_by, self.sound))

    @lazy
    def unconfirmed_emergency(self) -> Result | None:
        """A critical high that is doubtful or old, and so waits for its repeat."""
        flag = self.flag(HIGH)
        if flag is None or flag.severity != "critical" or self.is_emergency:
            return None
        worst = self.readings.past(self.high)
        return None if worst is None or self.is_dialysed_since(worst) else worst

    @lazy
    def shifted_emergency(self) -> str | None:
        """A sentence, while an emergency has eased only under a dose of insulin, which removes no potassium."""
        high = flag.result if (flag := self.flag(REBOUND)) else None
        if high is None or self.is_on_insulin or not self.is_above(self.protocol.potassium.target_at_risk):
            return None
        if self.readings.doubt(high) or not Limit("high", self.settings.critical_high).is_reached_by(high):
            return None
        return f"{self.stated(high)} Insulin has only moved it into the cells, so it can rebound."

    def is_stale(self, result: Result) -> bool:
        """Whether it is too old to dose potassium or magnesium on."""
        return self.state.as_of - result.time > self.settings.stale_hours * HOUR

    def is_dialysed_since(self, result: Result) -> bool:
        """Continuous dialysis that was already running does not outdate a sample."""
        return any(start >= result.time for start, _ in self.state.sessions[-1:])

    @lazy
    def why_no_result(self) -> str | None:
        """A sentence, if the newest result is missing, doubtful or stale."""
        readings = self.readings
        if unread := readings.unrepeated:
            return f"The potassium of {when(self.state, unread.time)} could not be read."
        if doubtful := readings.in_doubt:
            worst = max(doubtful, key=lambda result: abs(result.value - (self.settings.low + self.settings.high) / 2))
            return self.stated(worst)
        if (last := readings.last_sound) is None:
            return "No potassium is on record."
        if self.sound:
            return None
        why = "there has been dialysis since" if self.is_dialysed_since(last) else "that is too long ago"
        return f"{self.stated(last).removesuffix('.')}, and {why}."

    def stated(self, result: Result) -> str:
        return f"Potassium was {quoted(result, self.readings.doubt(result))} at {when(self.state, result.time)}."

    def flag(self, flag_type: FlagType) -> Flag | None:
        return self._flags.get(flag_type.code)

    @lazy
    def _flags(self) -> dict[str, Flag]:
        return {flag.code: flag for flag in self.assessment.flags}

    @lazy
    def is_high_foreseen(self) -> bool:
        return (flag := self.flag(PREDICTED_HIGH)) is not None and flag.severity != "info"

    @property
    def has_forecast(self) -> bool:
        return self.assessment.risk is not None

    def under(self, orders: Sequence[Order]) -> ClinicalState:
        return ClinicalState.of(with_orders(self.state, list(orders)))

    def forecast(self, state: ClinicalState, hours: Sequence[float]) -> Prediction | None:
        """At these hours from now. None where the monitor itself gives no forecast."""
        try:
            times = state.as_of + HOUR * np.array(hours, dtype=float)
            return self.on_the_orders(state, times) if self.has_forecast else None
        except SolverError:
            return None

    @lazy
    def insulin_is_held(self) -> bool:
        """Whether an infusion was put on hold in the last day, and so is still to resume or to begin."""
        state, now = self.state, self.state.as_of
        return any(
            course.is_held(now) and not course.is_held(now - DAY)
            for course in state.courses(state.drugs("insulin"))
            if course.route == "iv" and course.start - DAY <= now < course.end
            if course.interval <= INFUSION_REPEATS_WITHIN or course.is_continuous
        )

    @lazy
    def is_on_insulin(self) -> bool:
        return self.state.insulin_infusion is not None or self.insulin_is_held

    @lazy
    def kidney_injury_to_hold_for(self) -> str | None:
        """A sentence, in an injury for which an MRA, an ACE inhibitor and an ARB are held."""
        kidney = self.state.kidney
        if (kidney.stage or 0) >= 2:
            return f"There is a kidney injury of stage {kidney.stage}."
        if kidney.is_injured and self.is_above(NO_RISE_ABOVE):
            return f"There is a kidney injury, with potassium above {NO_RISE_ABOVE}."
        return None
