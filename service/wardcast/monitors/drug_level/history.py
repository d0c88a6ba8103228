"""A stretch of a record as a drug's model reads it: its doses, its levels, and which of those may be fitted."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.inference.subjects import DoseRecord, Steps, Subject
from wardcast.lazy import lazy
from wardcast.monitors.drug_level.covariates import read_covariate
from wardcast.monitors.drug_level.model import DrugModel
from wardcast.record.courses import Course
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.times import HOUR, MINUTE

CONTINUOUS_FROM = 8 * HOUR
LATE_DOSE = 0.5 * HOUR
REMEMBERED_STALE_SPANS = 4  # doses before this add nothing to a level


class Level(NamedTuple):
    result: Result
    dose: Dose | None
    """The last one before it, if that is recent enough to matter."""
    is_trough: bool
    """Or may be one, where the dose just before it was only scheduled."""
    unfitted_because: str | None
    critical: float
    """The limit for a level drawn at this time after a dose."""

    @property
    def is_critical(self) -> bool:
        return self.result.value >= self.critical

    @property
    def timing(self) -> str:
        if self.dose is None:
            return "with no dose on record before it"
        hours = (self.result.time - self.dose.time) / HOUR
        return f"{hours:.1f} h after a {'charted' if self.dose.charted else 'scheduled'} dose"


class History:
    """All that bears on levels from `first` to `until`. A subject's times are hours from `first`."""

    def __init__(self, model: DrugModel, state: ClinicalState, first: float, until: float) -> None:
        self.model, self.state, self.origin, self.until = model, state, first, until
        self.since = first - REMEMBERED_STALE_SPANS * model.stale_after
        every = state.doses([model.drug], self.since, until)
        self.doses = [dose for dose in every if self.is_absorbed(dose.route)]
        self.unabsorbed = [dose for dose in every if not self.is_absorbed(dose.route)]
        self.times = [dose.time for dose in self.doses]
        self.courses = {course.id: course for course in state.courses([model.drug]) if self.is_absorbed(course.route)}

    def is_absorbed(self, route: str | None) -> bool:
        return route not in self.model.about.drug.unabsorbed_routes

    def covariate(self, name: str) -> Steps | None:
        rule = self.model.about.creatinine_clearance
        return read_covariate(self.state, name, rule, self.since, self.until, self.origin)

    @lazy
    def covariates(self) -> dict[str, Steps]:
        """Those of the model's that the record has."""
        return {name: steps for name in self.model.covariates if (steps := self.covariate(name))}

    def subject(self, times: Array, results: Sequence[Result] = ()) -> Subject:
        """With results, `times` are theirs."""
        doses = [
            DoseRecord((dose.time - self.origin) / HOUR, dose.amount or 0.0, 1, self.duration(dose) / HOUR)
            for dose in self.doses
        ]
        observed = np.array([result.value for result in results]) if results else np.zeros(len(times))
        censoring = np.array([result.bound for result in results], dtype=float) if results else None
        return Subject("", (times - self.origin) / HOUR, observed, doses, self.covariates, None, censoring)

    def duration(self, dose: Dose) -> float:
        """As charted, or as ordered, or else at the model's usual rate."""
        if self.model.about.drug.route != "iv":
            return 0.0
        course = self.courses.get(dose.order_id or "")
        ordered = course and course.order.over_hours
        if dose.end and dose.end - dose.time >= MINUTE:
            return dose.end - dose.time
        return (ordered or self.model.infusion_hours(dose.amount or 0.0)) * HOUR

    def interval(self, dose: Dose) -> float:
        course = self.courses.get(dose.order_id or "")
        return course.interval if course and course.repeats else self.model.usual_interval

    def ordered_at(self, time: float) -> list[Course]:
        running = (course for course in self.courses.values() if course.repeats and course.start <= time < course.end)
        return [course for course in running if not course.is_held(time)]

    def daily_amount(self, time: float) -> float:
        """As of the last dose before `time`: as ordered, or with no order at the pace of the last two doses."""
        if not (before := self.doses[: bisect_left(self.times, time)][-2:]):
            return 0.0
        if courses := self.ordered_at(before[-1].time):
            return sum(course.daily_amount or 0.0 for course in courses)
        gap = max(before[-1].time - before[0].time, min(self.model.about.doses.every_hours) * HOUR)
        return (before[-1].amount or 0.0) * 24 * HOUR / (gap if len(before) > 1 else self.model.usual_interval)

    def began(self, time: float) -> float:
        """When the run of doses that precedes `time` began; infinite with none."""
        began, longest_gap = math.inf, 2 * max(self.model.about.doses.every_hours) * HOUR
        for dose in reversed(self.doses[: bisect_left(self.times, time)]):
            if min(began, time) - dose.time > max(longest_gap, 2 * self.interval(dose)):
                break
            began = dose.time
        return began

    def obstacle(self, since: float, until: float) -> tuple[Dose, str] | None:
        """The last dose that makes levels between these times unpredictable, and why."""
        drug = self.model.about.drug
        for dose in reversed(self.doses[bisect_left(self.times, since - self.model.stale_after) :]):
            if dose.time < until and dose.route not in (None, drug.route):
                return dose, f"is by a route ({dose.route}) that the model does not cover"
            if dose.time < until and dose.amount is None:
                return dose, f"is of unknown size (send it in {drug.unit})"
        return None

    def level(self, result: Result) -> Level:
        before, limits = bisect_left(self.times, result.time), self.model.levels
        dose = self.doses[before - 1] if before else None
        if dose is None or result.time - dose.time > 2 * max(self.model.stale_after, self.interval(dose)):
            return Level(result, None, True, "no dose is on record before it", limits.critical_trough)
        elapsed, duration = result.time - dose.time, self.duration(dose)
        settled = max(duration + limits.distribution_hours * HOUR, 0 if dose.charted else LATE_DOSE)
        trough_from = max(limits.trough_from_share * self.interval(dose), duration)
        is_trough, why = elapsed >= trough_from, None
        if duration >= CONTINUOUS_FROM:
            is_trough |= result.value >= limits.critical_trough
        elif elapsed < settled and dose.charted:
            why = "it was drawn during a dose, or before that had spread"
        elif elapsed < settled:
            is_trough, why = True, "it was drawn just after a scheduled dose, which may have been given later"
        if doubt := self.state.readings(result.analyte).doubt(result):
            why = f"it {doubt.value}"
        elif obstacle := self.obstacle(result.time, result.time):
            why = f"an earlier dose {obstacle[1]}"
        elif result.value <= 0:
            why = "it is zero after a dose"
        # From the peak's limit to the trough's, it falls as a level does.
        fallen = 1.0 if is_trough else (elapsed - settled) / (trough_from - settled) if elapsed > settled else 0.0
        critical = limits.critical_trough**fallen * self.model.critical_peak ** (1 - fallen)
        return Level(result, dose, is_trough, why, float(f"{critical:.4g}"))
