"""One patient's record as the model reads it: assessments and advice both start from it."""

import numpy as np

from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Array
from wardcast.lazy import lazy
from wardcast.monitors.engine.curve import Curve, Point
from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, failure
from wardcast.monitors.engine.spec import Question
from wardcast.monitors.tacrolimus.doses import LONGEST_INTERVAL, MEMORY, WASHOUT, Dosing, Trough
from wardcast.monitors.tacrolimus.estimate import Estimate, aged, fit, median_clearance, prior, quadrature
from wardcast.monitors.tacrolimus.genotype import is_nonexpresser, written_genotype
from wardcast.monitors.tacrolimus.interactions import Exposure, exposures
from wardcast.monitors.tacrolimus.levels import (
    EARLIEST_TROUGH_HOURS,
    LOWEST_FITTED_NG_ML,
    Level,
    read_levels,
    recent_results,
)
from wardcast.monitors.tacrolimus.model import Kinetics
from wardcast.monitors.tacrolimus.scope import exclusion
from wardcast.monitors.tacrolimus.settings import TacrolimusSettings
from wardcast.record.readings import Limit
from wardcast.record.times import DAY, HOUR, YEAR
from wardcast.record.wording import when

FLAG_HORIZON_HOURS = 96
SURPRISE_SD = 2.5
UNFITTED_SURPRISE_RATIO = 2.5
NEGLIGIBLE_NG_ML = 0.01
TOXIC_NG_ML = 20.0
TOO_CLOSE = "The doses are too close together to leave a trough. Check the orders' frequency, and for duplicates."
NOT_TAKEN = "No tacrolimus dose is on record in the last week or planned. If the patient takes it, send the order."


class FittedTacrolimus:
    def __init__(self, settings: TacrolimusSettings, kinetics: Kinetics, question: Question) -> None:
        self.kinetics = kinetics
        state, self.settings, adaptive = question.state, settings, question.model == "adaptive"
        self.state, self.now, self.model = state, state.as_of, question.model
        self.flags_until = self.now + FLAG_HORIZON_HOURS * HOUR
        self.horizon = self.now + question.horizon_hours * HOUR
        self.until = max(self.flags_until, self.horizon)
        self.excluded = exclusion(state)
        self.genotype = written_genotype(state.patient.genotypes)
        self.nonexpresser = is_nonexpresser(self.genotype)
        self.population = prior(kinetics, self.nonexpresser, settings.nonexpresser_share)

        results = recent_results(state)
        first, last = (results[0].time, results[-1].time) if results else (self.now, self.now)
        long_ago = self.now - last > YEAR  # then the years between need not be spelt out dose by dose
        self.dosing, self.exposures = self._history(self.now if long_ago else min(first, self.now), self.until)
        self._past, past_exposures = self._history(first, last) if long_ago else (self.dosing, self.exposures)
        self.levels = read_levels(results, self._past, past_exposures)
        usable = [level.result for level in self.levels if not level.unfitted_because and not self.excluded]
        self.fitted = usable if adaptive else []
        self.posterior = fit(kinetics, self.population, self._past, self.fitted)
        self.estimate: Estimate = aged(
            kinetics, self.posterior or self.population, self.now - (self.fitted_until or self.now)
        )
        self.clearance = median_clearance(self.estimate)
        """Without Wuzhi."""

    def _history(self, since: float, until: float) -> tuple[Dosing, list[Exposure]]:
        # A day more than is forecast, to see the dose that follows the last trough.
        return Dosing(self.state, since - MEMORY, until + DAY), exposures(self.state, since - MEMORY, until)

    @property
    def fitted_until(self) -> float | None:
        return self.fitted[-1].time if self.fitted else None

    @property
    def treated(self) -> bool:
        return self.dosing.any_between(self.now - WASHOUT, self.until)

    @property
    def continuing(self) -> bool:
        """Whether doses are planned, or are being charted without an order."""
        return self.dosing.any_between(self.now - LONGEST_INTERVAL, self.until)

    @lazy
    def planned_daily_mg(self) -> float:
        """As ordered for the last planned dose within the flags' horizon."""
        return self.dosing.daily_mg(self.flags_until) if self.dosing.any_between(self.now, self.flags_until) else 0.0

    @lazy
    def unshown_exposures(self) -> list[Exposure]:
        """Interacting drugs whose effect on the coming days no fitted trough shows."""
        return [e for e in self.exposures if not e.shown_by(self.fitted_until, self.now, self.until)]

    @lazy
    def refusal(self) -> str | None:
        """Why the model cannot follow this patient, whatever is prescribed next."""
        if self.excluded:
            return self.excluded
        if obstacle := self.dosing.obstacle(self.now, self.until):
            return (
                f"The tacrolimus dose of {when(self.state, obstacle.time)} {obstacle.why}. "
                "Go by measured troughs until a week after the last such dose."
            )
        if self.posterior is None:
            return "The model cannot be fitted to these levels and doses. Check both, and repeat the trough."
        return None

    @lazy
    def newest_over_fit(self) -> float | None:
        """The newest fitted trough over the fit. Times a forecast, it gives what that trough alone would predict."""
        if not self.fitted or self.posterior is None:
            return None
        return self.fitted[-1].value / self._expected(self.posterior, self.fitted[-1].time)

    def _expected(self, posterior: Estimate, time: float) -> float:
        level: float = self._past.predict(
            self.kinetics, np.array([median_clearance(posterior)]), np.array([time])
        ).item()
        return max(level, NEGLIGIBLE_NG_ML)

    @lazy
    def surprise(self) -> float | None:
        """The newest level over what the model makes of it, where the two are too far apart for chance."""
        if not self.levels or self.excluded or self.posterior is None:
            return None
        level = self.levels[-1]
        result = level.result
        if level.too_soon or self._past.obstacle(result.time, result.time):
            return None
        expected = self._expected(self.posterior, result.time)
        if result in self.fitted:
            margin = SURPRISE_SD * self.kinetics.residual_sd
            lowest, highest = expected * (1 - margin), expected * (1 + margin)
        else:
            lowest = expected / UNFITTED_SURPRISE_RATIO if expected > 2 * LOWEST_FITTED_NG_ML else 0.0
            highest = max(expected * UNFITTED_SURPRISE_RATIO, 2 * LOWEST_FITTED_NG_ML)
        return result.value / expected if level.above(highest) or level.below(lowest) else None

    def clearance_at(self, time: float) -> float:
        return self.clearance * self.kinetics.wuzhi_factor ** self.dosing.on_wuzhi(time)

    def predictive(self, levels: Array) -> Prediction:
        """From the true levels by (clearance, case), for `self.clearances`."""
        spread = Predictive.around(levels[:-1], quadrature(self.estimate)[1], self.kinetics.residual_sd)
        return spread.summary(self.settings.low, self.settings.high, centre=levels[-1])

    def predict(self, times: Array) -> Prediction | None:
        """For results at any rising times up to the horizon, if each is a trough."""
        is_peak = any(self.dosing.any_between(time - EARLIEST_TROUGH_HOURS * HOUR + 1, time - 1) for time in times)
        if self.refusal or not self.treated or is_peak:
            return None
        return self.predictive(self.dosing.predict(self.kinetics, self.clearances, times))

    @lazy
    def clearances(self) -> Array:
        """Those that stand for the estimate, and last its median."""
        return np.append(quadrature(self.estimate)[0], self.clearance)

    @lazy
    def troughs(self) -> list[Trough]:
        return self.dosing.troughs(self.now, self.until) if self.treated and not self.refusal else []

    @lazy
    def curve(self) -> Curve:
        """A point for each of `troughs`, which may go past the horizon."""
        times = np.array([trough.time for trough in self.troughs])
        return Curve.of(times, self.predictive(self.dosing.predict(self.kinetics, self.clearances, times)), (4, 4))

    @lazy
    def points(self) -> list[Point]:
        return self.curve.points()

    @property
    def outcome(self) -> Curve | Flag:
        if self.troughs:
            # However short the horizon, the next trough is given.
            return self.curve[: max(1, sum(trough.time <= self.horizon for trough in self.troughs))]
        obstacle = None if self.excluded else self.dosing.obstacle(self.now, self.until)
        title, why = "No tacrolimus forecast", self.refusal or (TOO_CLOSE if self.treated else NOT_TAKEN)
        if obstacle and obstacle.dangerous:
            return failure(title, why, "critical")
        has_failed = self.treated and not self.excluded and not obstacle
        return failure(title, why) if has_failed else CANNOT_ASSESS.flag("info", title, why)

    @lazy
    def high_level(self) -> Level | None:
        """The high trough that stands.

        A level drawn soon after a dose may be a peak. But where that dose is only scheduled, the sample may well have
        been drawn before it, so the level counts.
        """
        high = self.settings.high
        peaks = [each for each in self.levels if each.too_soon and each.dose_charted and each.above(high)]
        level = self._standing_past(Limit("high", high), [each for each in peaks if each.result.value < TOXIC_NG_ML])
        return level if level and (self.treated or self.now - level.result.time <= WASHOUT) else None

    @lazy
    def low_level(self) -> Level | None:
        """Likewise for a low trough. One is expected while treatment is starting, and after it has stopped."""
        low = self.settings.low
        peaks = [each for each in self.levels if each.too_soon and not each.below(low)]
        level = self._standing_past(Limit("low", low), peaks)
        return level if level and level.established and self.continuing else None

    def _standing_past(self, limit: Limit, peaks: list[Level]) -> Level | None:
        troughs = {level.result: level for level in self.levels if level not in peaks}
        result = self.state.readings("tacrolimus").only(troughs.__contains__).past(limit)
        return result and troughs[result]
