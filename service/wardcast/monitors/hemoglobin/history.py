"""The stretch of a record that a model may learn from: one agent, known doses, and no blood lost or given."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin.agents import ESA, WEEK, Dosing, doubt_about
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.catalog import Drug
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY
from wardcast.record.wording import date_of, reading

ANALYTE = "hemoglobin"
WINDOW = 52 * WEEK
DOSES_BEFORE_WINDOW = 12 * WEEK
STALE_AFTER = 5 * WEEK
SETTLING_AFTER_BLOOD = 2 * DAY
SETTLING_AFTER_OTHER_DRUG = 2 * WEEK
FITTED_RANGE_G_DL = (4.0, 18.0)
# The marrow and the assay together cannot move hemoglobin further than this between two results.
LARGEST_STEP_G_DL, LARGEST_TREND_G_DL_WEEK = 1.7, 0.25
USUAL_NOISE_SD_G_DL, NOISE_PRIOR_RESULTS = 0.4, 8


class CannotAssessError(Exception):
    """The message says why, and what would mend it."""


class FitError(CannotAssessError):
    """The model failed on a record that it should have fitted."""


class Break(NamedTuple):
    """Something that no model here describes. Results from before `settled` say little about those after."""

    settled: float
    what: str


@dataclass(frozen=True)
class Treatment:
    """It ends at the newest result, so it does not depend on the time of asking."""

    drug: Drug
    results: list[Result]
    doses: list[Dose]
    days: Array
    """With `levels`, one entry for each day that has a result, counted from `start`."""
    levels: Array
    dosing: Dosing
    begins_after: str | None

    @property
    def start(self) -> float:
        return self.results[0].time

    @property
    def end(self) -> float:
        return self.results[-1].time

    def day_of(self, time: float) -> float:
        return (time - self.start) / DAY

    @property
    def weekly_iu(self) -> float:
        """The mean dose, as epoetin."""
        weeks = (self.end - self.doses[0].time) / WEEK
        return float(self.dosing.amounts.sum()) * self.drug.epoetin_iu / weeks

    @property
    def noise_sd(self) -> float:
        """How far each result lies from the line through its neighbours (Gasser et al., Biometrika 1986;73:625)."""
        gaps = np.diff(self.days)
        share = gaps[1:] / (gaps[1:] + gaps[:-1])
        misses = self.levels[1:-1] - share * self.levels[:-2] - (1 - share) * self.levels[2:]
        squares = (misses**2 / (1 + share**2 + (1 - share) ** 2)).sum()
        prior = NOISE_PRIOR_RESULTS * USUAL_NOISE_SD_G_DL**2
        return float(np.sqrt((prior + squares) / (NOISE_PRIOR_RESULTS + len(misses))))


def transfusions(timeline: Timeline, since: float) -> list[float]:
    """When each ended, whether it was recorded as a procedure or charted like a drug."""
    charted = timeline.doses(timeline.drugs("red_cells"), since, timeline.as_of)
    ends = [span.end for span in timeline.procedures("transfusion")] + [dose.end or dose.time for dose in charted]
    return [end for end in ends if end >= since]


def read_history(timeline: Timeline, settings: HemoglobinSettings) -> Treatment:
    known = timeline.results(ANALYTE)
    if not known:
        raise CannotAssessError("There is no hemoglobin result. Measure it.")
    newest = known[-1]
    if not _is_exact(newest):
        raise CannotAssessError(f"The newest result, {reading(newest)}, cannot be fitted. Repeat it.")
    since = newest.time - WINDOW
    results = _without_spikes([result for result in known if result.time >= since and _is_exact(result)])
    given = timeline.doses(timeline.drugs(ESA), since - DOSES_BEFORE_WINDOW, newest.time - 1)
    if not given:
        raise CannotAssessError(
            "No erythropoiesis-stimulating agent is on record in the year before the newest result. "
            "Send its orders, past ones included."
        )
    drug = given[-1].drug
    unusable = [(dose, what) for dose in given if (what := _fault(timeline, dose, drug))]
    doses = [dose for dose in given if not unusable or dose.time > unusable[-1][0].time]

    recorded = _blood_and_other_drugs(timeline, since)
    recorded += [Break(dose.time, what) for dose, what in unusable[-1:]]
    last = max(recorded + _steps(timeline, results, recorded), default=None)
    # Results from well before the first dose may have been under doses that nobody sent.
    first = max(doses[0].time - WEEK if doses else np.inf, last.settled if last else since)
    results = [result for result in results if result.time >= first]
    by_day = [list(day) for _, day in groupby(results, key=lambda result: result.time // DAY)]
    begins_after = last.what if last and last.settled >= since else None
    span_days = round((results[-1].time - results[0].time) / DAY) if results else 0
    if len(by_day) < settings.min_results or span_days < settings.min_history_days:
        opening = f"The record shows {begins_after}. Since then" if begins_after else "Too little history: on treatment"
        _check_fresh(timeline, newest.time)
        raise CannotAssessError(
            f"{opening} there are results on {len(by_day)} of the {settings.min_results} days needed, "
            f"spanning {span_days} of the {settings.min_history_days:g} days needed. "
            "Dose by clinical judgement, and measure hemoglobin every one to two weeks."
        )
    start = results[0].time
    days = np.array([(day[-1].time - start) / DAY for day in by_day])
    levels = np.array([sum(result.value for result in day) / len(day) for day in by_day])
    return Treatment(drug, results, doses, days, levels, Dosing.of(doses, start), begins_after)


def doses_after(timeline: Timeline, history: Treatment, until: float) -> list[Dose]:
    """The doses from the newest result on, if a forecast from that result can still be trusted."""
    _check_fresh(timeline, history.end)
    doses = timeline.doses(timeline.drugs(ESA), history.end, until)
    faults = [what for dose in doses if (what := _fault(timeline, dose, history.drug))]
    faults += [other.what for other in _other_drugs(timeline, history.end, until)]
    if faults:
        raise CannotAssessError(f"The record shows {faults[0]}, so its effect cannot be forecast. Check the orders.")
    return doses


def _check_fresh(timeline: Timeline, newest: float) -> None:
    if timeline.as_of - newest > STALE_AFTER:
        raise CannotAssessError(f"The newest result, of {date_of(timeline, newest)}, is too old. Repeat it.")


def _is_exact(result: Result) -> bool:
    return result.comparator is None and FITTED_RANGE_G_DL[0] <= result.value <= FITTED_RANGE_G_DL[1]


def _fault(timeline: Timeline, dose: Dose, drug: Drug) -> str | None:
    doubt = doubt_about(dose) if dose.drug == drug else f"is of another agent than {drug.label}"
    return doubt and f"a dose of {dose.drug.label} on {date_of(timeline, dose.time)} that {doubt}"


def _other_drugs(timeline: Timeline, since: float, until: float) -> list[Break]:
    return [
        Break(
            dose.time + SETTLING_AFTER_OTHER_DRUG, f"{dose.drug.name} (not modelled) on {date_of(timeline, dose.time)}"
        )
        for dose in timeline.doses(timeline.drugs("other_erythropoietic"), since, until)
    ]


def _blood_and_other_drugs(timeline: Timeline, since: float) -> list[Break]:
    blood = [("a transfusion", end) for end in transfusions(timeline, since)]
    blood += [("bleeding", span.end) for span in timeline.procedures("bleeding")]
    breaks = [Break(end + SETTLING_AFTER_BLOOD, f"{what} on {date_of(timeline, end)}") for what, end in blood]
    return breaks + _other_drugs(timeline, since, timeline.as_of)


def _is_step(before: Result, after: Result) -> bool:
    weeks = (after.time - before.time) / WEEK
    return abs(after.value - before.value) > LARGEST_STEP_G_DL + LARGEST_TREND_G_DL_WEEK * weeks


def _without_spikes(results: list[Result]) -> list[Result]:
    """Drop each lone result that is a step away from one neighbour and far from the other, while those two agree."""
    spikes = {
        middle
        for before, middle, after in zip(results, results[1:], results[2:], strict=False)
        if (_is_step(before, middle) or _is_step(middle, after))
        and abs(after.value - before.value) < min(abs(middle.value - end.value) for end in (before, after)) / 2
    }
    return [result for result in results if result not in spikes]


def _steps(timeline: Timeline, results: list[Result], explained: list[Break]) -> list[Break]:
    return [
        Break(
            after.time,
            f"a jump from {before.value:.1f} to {after.value:.1f} g/dL on {date_of(timeline, after.time)}, "
            "which suggests bleeding, a transfusion or a faulty sample",
        )
        for before, after in pairwise(results)
        if _is_step(before, after)
        and not any(before.time < cause.settled <= after.time + SETTLING_AFTER_BLOOD for cause in explained)
    ]
