"""Forecasts every target of a cohort."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice

from wardcast.analysis.backtest.cohort import Cohort, CohortStay, OnProgress
from wardcast.analysis.backtest.predictions import BacktestPrediction, Forecast
from wardcast.analysis.backtest.targets import Round, rounds_of, timeline_at, without_later_results
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.qsp import SolverError
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR

Forecaster = Callable[[Timeline, Sequence[float]], Sequence[Forecast]]
"""A forecast for each of the times, which are in seconds since the epoch and in order."""

ROUNDS_AT_A_TIME = 50
"""With later doses hidden it is one, since each round then has a whole record of its own."""
EXPOSED_FOR = 48 * HOUR
DRUG_SUBGROUPS = {
    "ace_inhibitor": "ACE inhibitor",
    "potassium_salt": "Potassium supplement",
    "loop_diuretic": "Loop diuretic",
    "spironolactone": "Spironolactone",
}
EGFR_BANDS_BELOW = {30.0: "eGFR below 30", 60.0: "eGFR 30 to 59", math.inf: "eGFR 60 or more"}
EGFR_UNKNOWN = "eGFR unknown"
NO_TARGETS = (
    "There is no target to score. A target is a potassium result with an earlier one in the same stay, at most 72 h "
    "older and reported by the last round (00:00 or 11:00) before it."
)
FIT_FAILED = "Fit failed"
SUBGROUPS = (*DRUG_SUBGROUPS.values(), *EGFR_BANDS_BELOW.values(), EGFR_UNKNOWN, FIT_FAILED)


@dataclass(frozen=True)
class ServiceForecaster:
    """The service's own forecast."""

    monitor: PotassiumMonitor
    model: str = "adaptive"

    def __call__(self, timeline: Timeline, times_s: Sequence[float]) -> list[Forecast]:
        made = self.monitor.predict(timeline, times_s, self.model)
        columns = made.median, made.lower, made.upper, made.p_above, made.p_below
        return [Forecast(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def replay(
    cohort: Cohort,
    forecaster: Forecaster,
    *,
    hide_later_doses: bool = False,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> list[BacktestPrediction]:
    work = partial(_replay_stays, forecaster=forecaster, hide_later_doses=hide_later_doses)
    return list(cohort.map_together(work, workers, on_progress))


def replay_stay(stay: CohortStay, forecaster: Forecaster, hide_later_doses: bool = False) -> list[BacktestPrediction]:
    return _replay_stays([stay], forecaster, hide_later_doses)


def _replay_stays(stays: list[CohortStay], forecaster: Forecaster, hide_later_doses: bool) -> list[BacktestPrediction]:
    """Each step is taken for several rounds at a time, so that its code stays in the processor's caches."""
    scored = [(without_later_results(stay, rounds), rounds) for stay in stays if (rounds := rounds_of(stay))]
    waiting = (
        (stay, each, timeline_at(stay, each.cutoff, hide_later_doses)) for stay, rounds in scored for each in rounds
    )
    predictions = []
    while cases := list(islice(waiting, 1 if hide_later_doses else ROUNDS_AT_A_TIME)):
        forecasts = [_forecasts(forecaster, ward_round, timeline) for _, ward_round, timeline in cases]
        for case, made in zip(cases, forecasts, strict=True):
            predictions += _predictions(*case, made)
    return predictions


def _forecasts(forecaster: Forecaster, ward_round: Round, timeline: Timeline) -> Sequence[Forecast] | None:
    try:
        return forecaster(timeline, [target.time for target in ward_round.targets])
    except SolverError:
        return None


def _predictions(
    stay: CohortStay, ward_round: Round, seen: Timeline, forecasts: Sequence[Forecast] | None
) -> list[BacktestPrediction]:
    """Where the fit failed, the last value is scored in its place, with an empty interval and no flag."""
    timeline, subgroups = Timeline(stay.record, ward_round.cutoff), [_egfr_band(seen)]
    if forecasts is None:
        last = ward_round.targets[0].last_value
        forecasts = [Forecast(last, last, last, 0.0, 0.0)] * len(ward_round.targets)
        subgroups.append(FIT_FAILED)
    return [
        BacktestPrediction(
            stay.patient_id,
            stay.encounter_id,
            target.collected_at,
            target.observed,
            forecast,
            target.last_value,
            datetime.fromtimestamp(ward_round.cutoff, stay.zone or target.collected_at.tzinfo),
            (*(_drugs_before(timeline, target.time) if stay.record.drugs else ()), *subgroups),
        )
        for target, forecast in zip(ward_round.targets, forecasts, strict=True)
    ]


def _drugs_before(timeline: Timeline, sampled: float) -> list[str]:
    """Those given in the two days before the sample."""
    return [
        name
        for drug_class, name in DRUG_SUBGROUPS.items()
        if (drugs := timeline.drugs(drug_class))
        and any(dose.time < sampled for dose in timeline.doses(drugs, sampled - EXPOSED_FOR, sampled))
    ]


def _egfr_band(timeline: Timeline) -> str:
    if not timeline.kidney_function:
        return EGFR_UNKNOWN
    return next(name for below, name in EGFR_BANDS_BELOW.items() if timeline.kidney_function[-1].value < below)
