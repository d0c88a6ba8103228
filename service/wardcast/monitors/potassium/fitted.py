"""One patient's potassium forecast, and what it rests on."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NotRequired, Self

import numpy as np
from typing_extensions import TypedDict

from wardcast.inference.residual import Array
from wardcast.lazy import lazy
from wardcast.monitors.engine.assessment import Breakdown
from wardcast.monitors.engine.curve import Curve
from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, failure
from wardcast.monitors.engine.lockstep import Steps, finished
from wardcast.monitors.engine.spec import Explanation, Question
from wardcast.monitors.potassium import explanation, orders
from wardcast.monitors.potassium.adaptive import Fit
from wardcast.monitors.potassium.forecasters import Forecasters, usable_results
from wardcast.monitors.potassium.history import ASSUMED_EGFR, RUN_IN_S, History
from wardcast.monitors.potassium.medication import MODELLED_CLASSES
from wardcast.monitors.potassium.outlook import Outlook, anchor_times, given_with_no_order, untreated
from wardcast.monitors.potassium.qsp import SolverError
from wardcast.monitors.potassium.supplements import failed_build_up
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.wording import reading, when

SHORTEST_LOOK_HOURS = 24
"""Asking for a shorter trajectory hides no flag."""
FURTHER_STEP_HOURS = 6
LISTED_BEFORE_S = 5 * DAY
"""Doses are listed from this long before the first fitted result. Earlier ones have little effect left."""
FIT_FAILED = "The model could not be solved for these doses. Check each dose and its unit, and take a sample."


class LookAhead(TypedDict):
    hours: int
    hyperkalemia: float


class PotassiumDetails(TypedDict):
    surprising: bool
    look_ahead: NotRequired[LookAhead]


@lru_cache(maxsize=256)
def _seconds_ahead(usual_hours: int, look_hours: int) -> Array:
    further = range(look_hours, usual_hours, -FURTHER_STEP_HOURS)
    return np.array([HOUR * hour for hour in (*range(usual_hours + 1), *reversed(further))])


class PotassiumCase:
    """The results that a forecast starts from. Nothing is fitted until one is asked for."""

    def __init__(self, forecasters: Forecasters, question: Question) -> None:
        self.forecasters, self.settings = forecasters, forecasters.settings
        self.state, self.horizon_hours, self.model = state, _, _ = question
        self.readings, self.ranges = state.readings("potassium"), forecasters.ranges
        self.high, self.low = limits = [end.limit for end in self.ranges]
        self.usable = usable_results(state)
        self.latest = self.readings.latest(limits)
        self.flagged = {limit: result for limit in limits if (result := self.readings.headline(limit))}
        headline = self.readings.headline(*self.flagged)
        self.untreated_side = next((side for side, result in self.flagged.items() if result == headline), None)

    def outlook_at(self, times_s: Array) -> Outlook:
        """At any other times ahead, such as weeks away. Raises `SolverError` if the fit fails."""
        return finished(self._forecast_at(times_s))[-1]

    def _forecast_at(self, times_s: Array) -> Steps[tuple[History, Fit, list[Result], Outlook]]:
        side, edges = self.untreated_side, self.forecasters.edges
        asked = np.concatenate([times_s, anchor_times(self.flagged[side])]) if side else times_s
        history, fit = yield from self.forecasters.fit(self.state, self.usable, asked)
        yield
        if self.model == "published":
            results, usual = self.forecasters.published(self.state, times_s)
        else:
            results, usual = history.results, fit.around(fit.means[:, : len(times_s)]).summary(*edges)
        if not side:
            return history, fit, results, Outlook(times_s, usual, None)
        build_up = failed_build_up(self.state, history, self.flagged[side], times_s) if side == self.low else 0.0
        line = untreated(fit, self.flagged[side], side, given_with_no_order(self.state, history), build_up)
        return history, fit, results, Outlook(times_s, line.summary(*edges), usual)


class FittedPotassium(PotassiumCase):
    """Until it is `fitted`, it is as if the fit had failed."""

    def __init__(self, forecasters: Forecasters, question: Question) -> None:
        super().__init__(forecasters, question)
        self.usual_hours = max(self.horizon_hours, SHORTEST_LOOK_HOURS)
        self.history: History | None = None
        self.fit: Fit | None = None
        self.outlook: Outlook | None = None
        self.withheld: str | None = FIT_FAILED
        self.surprises: dict[Result, str] = {}

    def fitted(self) -> Steps[Self]:
        state, look_s = self.state, self.settings.look_ahead_hours * HOUR
        yield
        self.rise = max(orders.upward_changes(state, state.as_of - look_s), key=lambda c: c.time, default=None)
        past_rise = 0 if self.rise is None or not look_s else math.ceil((self.rise.time + look_s - state.as_of) / HOUR)
        self.look_hours = max(self.usual_hours, past_rise)
        self.withheld = self._why_no_forecast()
        yield
        if not self.withheld:
            try:
                times = state.as_of + _seconds_ahead(self.usual_hours, self.look_hours)
                self.history, self.fit, self.results, self.outlook = yield from self._forecast_at(times)
            except SolverError:
                self.withheld = FIT_FAILED
        if self.withheld:
            with suppress(SolverError):
                self.history, self.fit = yield from self.forecasters.fit(state, self.usable, np.empty(0))
            self.results = self.history.results if self.history else []
        if self.history and self.fit:
            self.surprises = explanation.surprises(self.history, self.fit, self.settings.surprise_probability)
        return self

    def _why_no_forecast(self) -> str | None:
        state, stale_hours = self.state, self.settings.stale_hours
        last = next((result for result in reversed(self.usable) if result.is_plausible), None)
        if last is None:
            return "There is no usable potassium result. Take a sample."
        if state.as_of - last.time > stale_hours * HOUR:
            return (
                f"The last usable result, {reading(last)} at {when(state, last.time)}, is more than "
                f"{stale_hours:g} h old. Take a sample."
            )
        if any(span.start >= last.time or span.end > last.time for span in state.procedures("dialysis")):
            return (
                f"There has been dialysis since the last result, {reading(last)} at {when(state, last.time)}. "
                "Take a sample at least 4 h after it."
            )
        return None

    @lazy
    def outcome(self) -> Curve | Flag:
        if self.outlook:
            return self.outlook.curve(self.horizon_hours)
        message = f"Potassium cannot be forecast, which does not mean that it is normal. {self.withheld}"
        title = "No potassium forecast"
        return failure(title, message) if self.withheld == FIT_FAILED else CANNOT_ASSESS.flag("info", title, message)

    @lazy
    def effects(self) -> dict[str, Array]:
        return explanation.drug_effects(self.history, self.fit) if self.history and self.fit else {}

    @lazy
    def raising(self) -> list[Dose]:
        return orders.current_doses(self.state)

    def why_further(self, hours: int) -> str | None:
        """Why a flag that looks this far ahead looks past the horizon."""
        if self.rise is None or hours == self.usual_hours:
            return None
        return (
            f"A change of {self.rise.drug.label} takes days to act, so the high-potassium flag looks "
            f"{self.settings.look_ahead_hours} h past the change on {when(self.state, self.rise.time)}."
        )

    def surprise_at(self, result: Result) -> str | None:
        if result not in self.surprises:
            return None
        return f"{reading(result)} is surprising, being much {self.surprises[result]} than forecast: repeat it."

    def summary(self) -> Explanation:
        return self._summary

    @lazy
    def _summary(self) -> Explanation:
        history, fit, info = self.history, self.fit, self.forecasters.info["adaptive"]
        return Explanation(
            remarks={result: f"surprising: much {way} than forecast" for result, way in self.surprises.items()},
            details=self._details(),
            posterior=explanation.posterior(self.forecasters.adaptive, info, history, fit) if history and fit else None,
        )

    def explain(self) -> Explanation:
        doses = self._doses()
        return replace(
            self._summary,
            results=self.results,
            doses=doses,
            covariates=self._covariates(),
            left_out=list(explanation.left_out(self.state, self.results, self.model)),
            breakdowns=list(self._breakdowns()),
            notes=[*self._notes(), *explanation.assumption_notes(self.state, doses)],
            modelled_classes=None if self.model == "adaptive" else ["spironolactone"],
        )

    def _doses(self) -> list[Dose]:
        now = self.state.as_of
        if self.history and self.outlook:
            since = self.history.start + RUN_IN_S - LISTED_BEFORE_S
            doses = [dose for dose in self.history.doses if dose.time >= since]
        else:
            drugs = self.state.drugs(*MODELLED_CLASSES)
            doses = self.state.doses(drugs, now - orders.STILL_ACTING_S, now + self.horizon_hours * HOUR)
        doses = [dose for dose in doses if dose.time <= now + self.usual_hours * HOUR]
        return [dose for dose in doses if self.model == "adaptive" or "spironolactone" in dose.drug.classes]

    def _notes(self) -> Iterator[str]:
        if self.latest and (surprise := self.surprise_at(self.latest)):
            yield surprise
        if not self.outlook:
            return
        if self.untreated_side:
            yield (
                f"The forecast holds {reading(self.flagged[self.untreated_side])}, and adds only what recorded and "
                "planned drugs do. Such a level is usually treated, and the course with usual care is given beside it."
            )
        if orders.is_given_with_no_order(self.state):
            yield (
                "Spironolactone was charted with no repeating order on record. The forecast counts no further dose "
                "that is not ordered, so if the drug goes on, send its order."
            )
        if looks_ahead := self.why_further(self.look_hours):
            yield looks_ahead
        if self.model == "adaptive" and not self.state.kidney_function:
            yield f"With no creatinine or eGFR on record, eGFR is taken as {ASSUMED_EGFR:g}, and the interval is wider."

    def _breakdowns(self) -> Iterator[Breakdown]:
        if not (self.outlook and self.fit and self.model == "adaptive"):
            return
        level_parts = self.fit.level_parts()
        typical = math.exp(self.forecasters.adaptive.values.level.intercept)
        medians = (self.outlook.with_usual_care or self.outlook.prediction).median
        treated = ", with usual treatment" if self.untreated_side else ""
        for hour in sorted({0, self.horizon_hours}):
            named = {name: part for name, part in level_parts.items() if name == "kidneys" or part[hour] > 1e-4}
            parts = named | self.effects
            yield explanation.breakdown(
                f"Expected in {hour} h{treated}" if hour else f"Expected now{treated}",
                float(self.outlook.times_s[hour]),
                typical,
                float(medians[hour]),
                {name: float(effect[hour]) for name, effect in parts.items()},
            )

    def _covariates(self) -> dict[str, float | str | None]:
        kidney, sodium = self.state.kidney_function, self.history.analytes["sodium"] if self.history else []
        return {
            "egfr": round(kidney[-1].value, 1) if kidney else None,
            "egfr_source": ("CKD-EPI 2021" if kidney[-1].from_creatinine else "reported") if kidney else None,
            "egfr_at": to_datetime(kidney[-1].time).isoformat() if kidney else None,
            "sodium": sodium[-1][1] if sodium else None,
        }

    def _details(self) -> PotassiumDetails:
        details = PotassiumDetails(surprising=self.latest in self.surprises)
        if self.outlook and self.look_hours > self.usual_hours:
            worst = self.outlook.worst(self.high, self.look_hours)
            details["look_ahead"] = {"hours": self.look_hours, "hyperkalemia": worst.probability}
        return details
