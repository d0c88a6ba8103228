"""The forecaster of Meid et al. (Pharmaceuticals 2024;17:1041, section 4.5).

The first result is placed 3000 min after rest, and all five parameters are fitted. At each later round (00:00 and
11:00) its new results are fitted, with the last estimates as the typical values and the volume held. As in the
paper, the only inputs are spironolactone, eGFR and sodium.

A result belongs to the first round at or after its collection, so a late report gives the same answer as a timely
one. Results whose round has not yet come are fitted at once.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from wardcast.inference.map import Status, covariance_root
from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Censoring
from wardcast.monitors.potassium.qsp import INDIVIDUAL, OMEGA_VARIANCES, REST, plan_course, simulate
from wardcast.monitors.potassium.qsp.course import Floats
from wardcast.monitors.potassium.qsp.fit import PROPORTIONAL_SD, TYPICAL, fit_results
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, MINUTE

ROUNDS = (time(0), time(11))
RUN_IN_MIN = 3000.0
PAIRS = 32
LEAST_GFR = 1.0

# A long stay starts afresh every week from its last 14 to 21 days, which bounds the cost.
WINDOW_S, WINDOW_STRIDE_S = 14 * DAY, 7 * DAY
BEFORE_ADMISSION_S = 3 * DAY
DOSE_MEMORY_MIN = 4 * DAY / MINUTE  # over 20 half-lives of canrenone

# A sample's bias and its further SD, on the log scale. The blood-gas pair is from 76 paired samples of the cohort.
HEMOLYSIS, BLOOD_GAS = (0.054, 0.1), (-0.03, 0.08)

_VOLUME = INDIVIDUAL.index("v_ecf")

Series = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class PublishedForecast:
    """A new result's distribution at each time asked for, in mmol/L. Check `ok` first: otherwise it may hold NaN."""

    median: Floats
    """The model's curve at the MAP estimate, which is the paper's forecast."""
    eta: dict[str, float]
    """Relative to the population's typical values."""
    covariance: Floats
    status: Status
    """Of the latest round's fit."""
    results: list[Result]
    """Those fitted. With none, the forecast is the prior's."""
    distribution: Predictive
    """From the Laplace covariance and the residual error."""

    @property
    def ok(self) -> bool:
        return self.status.usable

    def prediction(self, low: float, high: float) -> Prediction:
        return self.distribution.summary(low, high, self.median)


class _Inputs(NamedTuple):
    """Rows of (minutes after rest, value)."""

    spironolactone: Series
    gfr: Series
    sodium: Series

    def between(self, start_min: float, end_min: float) -> "_Inputs":
        def part(rows: Series, since_min: float) -> Series:
            first = bisect_right(rows, (since_min, math.inf)) - 1
            return rows[max(0, first) : bisect_right(rows, (end_min,))]

        return _Inputs(*map(part, self, (start_min - DOSE_MEMORY_MIN, start_min, start_min)))

    def course(self, start_min: float, end_min: float) -> Floats:
        return plan_course(start_min, end_min, spironolactone=self.spironolactone, gfr=self.gfr, sodium=self.sodium)


class _Sample(NamedTuple):
    time_min: float
    mmol_l: float
    proportional_sd: float
    censoring: Censoring


class _Estimate(NamedTuple):
    """A round's fit, and the state from which it began."""

    start_min: float
    state: tuple[float, ...]
    parameters: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    status: Status


def forecast_published(
    timeline: Timeline, times_s: Sequence[float] | Floats, omega_variances: Sequence[float] | None = None
) -> PublishedForecast:
    """Forecast at times in any order, none before the latest result. `omega_variances` follows `qsp.INDIVIDUAL`."""
    omega = OMEGA_VARIANCES if omega_variances is None else tuple(map(float, omega_variances))
    times, results = np.asarray(times_s, dtype=np.float64), _fitted_results(timeline)
    first_s = results[0].time if results else times.min(initial=timeline.as_of)
    if results and times.min(initial=math.inf) < results[-1].time:
        raise ValueError("A forecast cannot be for a time before the latest result.")
    rest_s, until_s = first_s - RUN_IN_MIN * MINUTE, times.max(initial=timeline.as_of)
    inputs = _read_inputs(timeline, rest_s, until_s)

    estimate = _Estimate(0.0, tuple(REST), TYPICAL, tuple(map(tuple, np.diag(omega))), Status.CONVERGED)
    rounds = groupby(results, lambda result: _round_before(result.time, timeline.record.zone or UTC))
    for number, (round_s, new) in enumerate(rounds):
        samples = tuple(_sample(result, rest_s) for result in new)
        start_min = (round_s - rest_s) / MINUTE if number else 0.0
        needed = inputs.between(estimate.start_min, samples[-1].time_min)
        estimate = _update(estimate, needed, start_min, samples, omega)

    covariance = np.array(estimate.covariance)
    times_min, position = np.unique((times - rest_s) / MINUTE, return_inverse=True)
    end_min = (until_s - rest_s) / MINUTE
    course = inputs.between(estimate.start_min, end_min).course(estimate.start_min, end_min)
    etas = np.vstack([np.zeros(len(INDIVIDUAL)), spread_etas(covariance_root(covariance))])
    solution = simulate(course, estimate.parameters * np.exp(etas), times_min, np.array(estimate.state))
    curves = solution.potassium_mmol_l[:, position]
    return PublishedForecast(
        median=curves[0],
        eta=dict(zip(INDIVIDUAL, np.log(np.divide(estimate.parameters, TYPICAL)).tolist(), strict=True)),
        covariance=covariance,
        status=Status.UNSOLVABLE if solution.codes.any() else estimate.status,
        results=results,
        distribution=Predictive.around(curves[1:], np.full(2 * PAIRS, 0.5 / PAIRS), PROPORTIONAL_SD),
    )


def spread_etas(root: Floats) -> Floats:
    """Fixed etas, one a row, whose mean is exactly 0 and whose covariance is exactly `root @ root.T`."""
    return _standard_points()[:, : root.shape[1]] @ root.T


@cache
def _standard_points() -> Floats:
    """Richtmyer's sequence in mirrored pairs, made standard normal and then whitened."""
    half = ndtri(np.outer(np.arange(1, PAIRS + 1), np.sqrt([2, 3, 5, 7, 11])) % 1)
    points = np.vstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(points.T @ points / len(points)), points.T).T


def _fitted_results(timeline: Timeline) -> list[Result]:
    since = timeline.stay.start - BEFORE_ADMISSION_S if timeline.stay else -math.inf
    results = [
        result for result in timeline.results("potassium", "potassium_blood_gas", since=since) if result.is_plausible
    ]
    if not results or results[-1].time < timeline.as_of - WINDOW_S:
        return []
    strides = max(0, (results[-1].time - results[0].time - WINDOW_S) // WINDOW_STRIDE_S)
    return [result for result in results if result.time >= results[0].time + strides * WINDOW_STRIDE_S]


def _read_inputs(timeline: Timeline, rest_s: float, until_s: float) -> _Inputs:
    def carried_forward(values: list[tuple[float, float]]) -> Series:
        """The run-in has the value that is in force at its end."""
        rows = [((time_s - rest_s) / MINUTE, value) for time_s, value in values]
        earlier = bisect_right(rows, (RUN_IN_MIN, math.inf))
        return (*((-1.0, value) for _, value in rows[:earlier][-1:]), *rows[earlier:])

    doses = timeline.doses(timeline.drugs("spironolactone"), rest_s - DOSE_MEMORY_MIN * MINUTE, until_s)
    return _Inputs(
        tuple(((dose.time - rest_s) / MINUTE, dose.amount_taken) for dose in doses),
        carried_forward([(egfr.time, max(egfr.value, LEAST_GFR)) for egfr in timeline.kidney_function_since()]),
        carried_forward([(result.time, result.value) for result in timeline.results("sodium")]),
    )


def _round_before(time_s: float, zone: tzinfo) -> float:
    today = datetime.fromtimestamp(time_s, zone).date()
    rounds = (datetime.combine(day, at, zone).timestamp() for day in (today - timedelta(1), today) for at in ROUNDS)
    return max(round_s for round_s in rounds if round_s < time_s)


def _sample(result: Result, rest_s: float) -> _Sample:
    doubts = [HEMOLYSIS] * result.hemolyzed + [BLOOD_GAS] * (result.analyte == "potassium_blood_gas")
    return _Sample(
        (result.time - rest_s) / MINUTE,
        result.value * math.exp(-sum(bias for bias, _ in doubts)),
        math.hypot(PROPORTIONAL_SD, *(sd for _, sd in doubts)),
        Censoring(result.bound),
    )


# A patient's next forecast repeats all but the newest of these calls. They hold no identifier and no date.
@lru_cache(maxsize=8192)
def _update(
    last: _Estimate, inputs: _Inputs, start_min: float, samples: tuple[_Sample, ...], omega: tuple[float, ...]
) -> _Estimate:
    """Run the last estimate on to this round's start, and fit the round's samples from there."""
    state, variances = np.array(last.state), np.array(omega)
    is_first = start_min == 0
    if not is_first:
        state = simulate(inputs.course(last.start_min, start_min), last.parameters, [start_min], state).states[0]
        variances[_VOLUME] = 0.0
    times_min, values, sds, censoring = zip(*samples, strict=True)
    fit = fit_results(
        inputs.course(start_min, times_min[-1]),
        times_min,
        values,
        typical=last.parameters,
        omega_variances=variances,
        proportional_sd=sds,
        censoring=censoring,
        start=state,
    )
    covariance = fit.covariance.copy()
    if not is_first:
        covariance[_VOLUME, _VOLUME] = last.covariance[_VOLUME][_VOLUME]
    parameters = last.parameters * np.exp(fit.eta)
    return _Estimate(start_min, tuple(state), tuple(parameters), tuple(map(tuple, covariance)), fit.status)
