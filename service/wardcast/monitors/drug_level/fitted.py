"""One patient's record under a drug's model: assessments and advice both start from it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array, safe_log
from wardcast.lazy import lazy
from wardcast.monitors.drug_level.covariates import needed_for
from wardcast.monitors.drug_level.history import CONTINUOUS_FROM, History, Level
from wardcast.monitors.drug_level.individual import Exposure, Individual, Regimen, new_result, steady_state
from wardcast.monitors.drug_level.model import DrugModel
from wardcast.monitors.engine.curve import P_ABOVE, Curve
from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, failure
from wardcast.monitors.engine.spec import Question
from wardcast.record.courses import Course
from wardcast.record.readings import Limit
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import listed, reading, when

FLAG_HORIZON_HOURS = 72
MOST_STEPS = 168
MOST_LEVELS = 12
FITTED_STALE_SPANS = 2
TRACE_SHARE = 0.1  # of the high trough
SETTLED_SHARE = 0.45  # of the time within which the first level is due
SURPRISE_SD = 3.0
SURPRISING_ETA_SD = 3.5
FIT_FAILED = "The model cannot be fitted to this record. Check its doses, levels and weight, and repeat the level."


class Estimate(NamedTuple):
    """Of the target's measure: its median and 90% interval, and the chance that it misses each end."""

    median: float
    lower: float
    upper: float
    p_above: float
    p_below: float


class Curves(NamedTuple):
    times: Array
    levels: Array
    parameters: Array


class FittedDrug:
    def __init__(self, model: DrugModel, question: Question) -> None:
        self.model, self.state, self.model_name = model, question.state, question.model
        state, self.now = self.state, question.state.as_of
        self.horizon = self.now + question.horizon_hours * HOUR
        self.flags_until = self.now + FLAG_HORIZON_HOURS * HOUR
        self.history = History(model, state, self.now, max(self.horizon, self.flags_until))

        results, span = state.results(model.analyte.name)[-MOST_LEVELS:], FITTED_STALE_SPANS * model.stale_after
        results = [result for result in results if result.time >= results[-1].time - span]
        self.past = History(model, state, results[0].time, results[-1].time) if results else self.history
        self.levels = [self.past.level(result) for result in results]
        is_fitting = question.model == "adaptive" and not self.excluded and not self._missing(self.past)
        self.fitted = [level.result for level in self.levels if is_fitting and not level.unfitted_because]
        self.is_personal = bool(self.fitted) and self.now - self.fitted[-1].time <= span

    @lazy
    def posterior(self) -> Individual | None:
        if not self.fitted:
            return Individual.typical(self.model)
        times = np.array([result.time for result in self.fitted])
        return Individual.fit(self.model, self.past.subject(times, self.fitted))

    @lazy
    def individual(self) -> Individual:
        return self.posterior if self.is_personal and self.posterior else Individual.typical(self.model)

    @lazy
    def excluded(self) -> str | None:
        """Why neither the model nor its range may be used for this patient."""
        if self.model.name not in self.state.patient.monitors:
            return f'The patient is not enrolled. To enrol an adult, add "{self.model.name}" to their `monitors`.'
        if self.state.is_child:
            return "The patient is under 18, and the model is for adults. Follow a paediatric protocol."
        return None

    def _missing(self, history: History) -> list[str]:
        return [name for name in self.model.covariates if name not in history.covariates]

    @lazy
    def refusal(self) -> str | None:
        """Why the model cannot follow this patient, whatever is prescribed next."""
        if self.excluded:
            return self.excluded
        if missing := self._missing(self.history):
            needs = dict.fromkeys(need for name in missing for need in needed_for(self.state, name))
            return f"The model needs {listed(needs)}, which the record lacks."
        if self.state.on_dialysis and "dialysis" not in self.model.covariates:
            return "The patient is on dialysis, which the model does not cover. Go by measured levels."
        if obstacle := self.history.obstacle(self.now, self.history.until):
            dose, why = obstacle
            return f"The {self.model.drug.label} dose of {when(self.state, dose.time)} {why}. Go by measured levels."
        if level := self.unaccounted:
            return (
                f"{self.model.drug.label.capitalize()} was {reading(level.result)} at "
                f"{when(self.state, level.result.time)}, {level.timing}, so a forecast would be too low. Send the "
                "earlier doses, or measure a level after the next."
            )
        if (self.is_personal and self.posterior is None) or not np.isfinite(self.ahead.levels).all():
            return FIT_FAILED
        if (self.ahead.parameters < 0).any():
            return "The model's effects give this patient a parameter below zero, so it does not apply to them."
        return None

    @property
    def unaccounted(self) -> Level | None:
        """A recent level that shows doses to be missing from the record, with none since that can be fitted."""
        for level in reversed(self.levels):
            result = level.result
            if not level.unfitted_because or self.now - result.time > self.model.stale_after:
                break
            if level.dose is None and result.bound >= 0 and result.value >= TRACE_SHARE * self.model.high_trough:
                return level
        return None

    @lazy
    def newest_over_fit(self) -> float:
        """Times a forecast, it gives what the newest fitted level alone would predict."""
        if not self.is_personal or self.posterior is None or self.fitted[-1].bound:
            return 1.0
        return self.fitted[-1].value / max(float(self.posterior.fitted[-1]), 1e-9)

    @property
    def treated(self) -> bool:
        return bool(self.history.times) and self.history.times[-1] >= self.now - self.model.stale_after

    @property
    def only_unabsorbed(self) -> str | None:
        """In words, that the drug is given only by a route that makes no level."""
        doses = self.history.unabsorbed
        if self.treated or not doses or doses[-1].time < self.now - self.model.stale_after:
            return None
        return (
            f"{self.model.drug.label.capitalize()} is given only by the {doses[-1].route} route, by which it is not "
            f"absorbed. The model is for the {self.model.about.drug.route} route."
        )

    @lazy
    def orders(self) -> list[Course]:
        """The repeating orders that the flags' horizon ends on, unless they stop within a day."""
        ordered = self.history.ordered_at
        planned = [time for time in self.history.times if self.now + DAY <= time <= self.flags_until]
        return ordered(self.flags_until) or (ordered(planned[-1]) if planned else [])

    @property
    def planned_daily(self) -> float:
        return sum(course.daily_amount or 0.0 for course in self.orders)

    @property
    def continuing(self) -> bool:
        """Whether doses are planned, or are being charted without an order."""
        last = self.history.doses[-1] if self.history.doses else None
        if self.orders or last is None:
            return bool(self.orders)
        return last.time >= self.now or (last.order_id is None and self.now - last.time <= self.history.interval(last))

    @lazy
    def trough_times(self) -> list[float]:
        """Just before each planned dose that follows another; with none planned, when the next would be due."""
        history, found = self.history, []
        for last, following in zip(history.doses, [*history.times[1:], None], strict=False):
            due = last.time + history.interval(last) if following is None else following
            is_spaced = 0.5 * history.interval(last) <= due - last.time <= 2 * history.interval(last)
            if self.now <= due <= history.until and is_spaced and history.duration(last) < CONTINUOUS_FROM:
                found.append(due)
        return found

    def _grid(self, since: float, until: float) -> Array:
        """Even steps of about an hour, of which the nearest are moved onto each trough and each infusion's end."""
        times = np.linspace(since, until, 1 + min(math.ceil((until - since) / HOUR), MOST_STEPS))
        step, history = times[1] - times[0], self.history
        ends = [dose.time + max(history.duration(dose), 1.0) for dose in history.doses]
        for moments, towards in (
            (() if self.model.structure.oral else ends, math.ceil),
            (self.trough_times, math.floor),
        ):
            for moment in moments:
                if since < moment < until and len(times) > 2:
                    times[min(max(towards((moment - since) / step), 1), len(times) - 2)] = moment
        return np.sort(times)

    def _simulate(self, times: Array) -> Curves:
        return Curves(times, *self.individual.simulate(self.history.subject(times)))

    @lazy
    def ahead(self) -> Curves:
        """To the flags' horizon."""
        return self._simulate(self._grid(self.now, self.flags_until))

    @lazy
    def shown(self) -> Curves:
        return self.ahead if self.horizon == self.flags_until else self._simulate(self._grid(self.now, self.horizon))

    def new_results(self, levels: Array) -> Prediction:
        low = self.model.low_trough or 1e-12
        return new_result(self.model, levels).summary(low, self.model.high_trough, centre=levels[0])

    def predict(self, times: Array) -> Prediction | None:
        """For results at any rising times up to the horizon."""
        return None if self.refusal or not self.treated else self.new_results(self._simulate(times).levels)

    @lazy
    def outcome(self) -> Curve | Flag:
        label = self.model.drug.label
        if self.refusal or not self.treated:
            none = f"No recent or planned dose of {label} is on record. If it is given, send the order."
            why = self.refusal or self.only_unabsorbed or none
            title = f"No {label} forecast"
            return failure(title, why) if why == FIT_FAILED else CANNOT_ASSESS.flag("info", title, why)
        curve = Curve.of(self.shown.times, self.new_results(self.shown.levels), (3, 4))
        curve.rows[~np.isin(self.shown.times, self.trough_times), P_ABOVE:] = math.nan  # the limits are for troughs
        return curve

    def estimate(self, exposure: Exposure) -> Estimate:
        """The draws are smoothed by a log-normal distribution, which for an AUC is exact."""
        target = self.model.target
        logs = safe_log(getattr(exposure, target.measure))
        centre, sd = float(logs[0]), max(float(logs[1:].std()), 1e-9)
        lower, upper = (math.exp(each) for each in np.quantile(logs[1:], [0.05, 0.95]))
        above, below = ndtr([(centre - math.log(target.high)) / sd, (math.log(target.low) - centre) / sd]).tolist()
        return Estimate(math.exp(centre), lower, upper, above, below)

    @lazy
    def steady(self) -> Exposure | None:
        """What the orders lead to, if they go on."""
        if not self.orders:
            return None
        each = steady_state(self.model, self.ahead.parameters, [self.regimen_of(course) for course in self.orders])
        return Exposure(*np.sum(each, axis=0))

    def regimen_of(self, course: Course) -> Regimen:
        amount, by_vein = course.amount or 0.0, self.model.about.drug.route == "iv"
        over = (course.order.over_hours or self.model.infusion_hours(amount)) if by_vein else 0.0
        return Regimen(amount, course.interval / HOUR, over)

    @lazy
    def last_day(self) -> Exposure:
        """On the planned doses, over the whole intervals that cover the horizon's last 24 hours."""
        interval = max((course.interval for course in self.history.ordered_at(self.horizon)), default=DAY)
        span = interval * math.ceil(DAY / interval - 1e-9)
        times, levels, _ = self._simulate(self._grid(self.horizon - span, self.horizon))
        troughs = np.flatnonzero(np.isin(times, self.trough_times))
        area = np.asarray(np.trapezoid(levels, times)) / HOUR * DAY / span
        return Exposure(levels[:, troughs[-1] if troughs.size else -1], levels.max(axis=1), area)

    @property
    def half_life_hours(self) -> float:
        return float(self.model.structure.half_life(self.ahead.parameters[0]))

    @lazy
    def surprise(self) -> bool:
        """Whether the newest level is too far from the fit for chance, or fits only an unheard-of patient."""
        if not self.is_personal or self.posterior is None or self.fitted[-1] != self.levels[-1].result:
            return False
        return bool(abs(self.posterior.misfits[-1]) > SURPRISE_SD or np.abs(self.posterior.z).max() > SURPRISING_ETA_SD)

    @lazy
    def high_level(self) -> Level | None:
        """A level that is not a trough counts only if it is high for its time, or low enough for a trough."""
        limit = Limit("high", self.model.high_trough)
        peaks = [each for each in self.levels if not each.is_trough and limit.is_passed_by(each.result)]
        usual = [each for each in peaks if each.unfitted_because or each.result.value < self.model.high_peak]
        level = self._standing(limit, [each for each in usual if not each.is_critical])
        if level is None or self.now - level.result.time <= self.model.stale_after:
            return level
        is_same_course = self.history.began(self.now) <= max(
            level.result.time, self.history.since + self.model.stale_after
        )
        return level if self.continuing and is_same_course else None

    @lazy
    def low_level(self) -> Level | None:
        """A low one is expected while treatment is starting, and after it has stopped."""
        if self.model.low_trough is None:
            return None
        limit = Limit("low", self.model.low_trough)
        level = self._standing(limit, [e for e in self.levels if not e.is_trough and not limit.is_passed_by(e.result)])
        if level is None or not self.continuing or self.now - level.result.time > self.model.stale_after:
            return None
        dosed_for = level.result.time - self.past.began(level.result.time)
        return level if dosed_for >= SETTLED_SHARE * self.model.levels.first_within_hours * HOUR else None

    def _standing(self, limit: Limit, passed_over: list[Level]) -> Level | None:
        counted = {level.result: level for level in self.levels if level not in passed_over}
        result = self.state.readings(self.model.analyte.name).only(counted.__contains__).past(limit)
        return result and counted[result]

    @lazy
    def level_due_at(self) -> float:
        """After a run of doses has begun, or else once the newest level that can be fitted is stale."""
        began = min(self.history.began(self.now), self.now)
        usable = [each.result.time for each in self.levels if not each.unfitted_because and each.result.time > began]
        return usable[-1] + self.model.stale_after if usable else began + self.model.levels.first_within_hours * HOUR
