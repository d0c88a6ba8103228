"""A patient's own drift from a predicted level, by Kalman filter: a lasting part, and a passing one that reverts.

Both are Ornstein-Uhlenbeck processes. The filter runs for several hypotheses, each with its own predictions and SDs,
and gives each one's likelihood, with the tails of Student's t. It departs from the textbook filter in four ways:

- Each result moves the passing part on by some hours, since samples are taken when something is changing.
- A steep fall to below the predicted level gets full weight only for a few hours. A rise always does.
- The patient's own innovations rescale the variance (West and Harrison, Bayesian Forecasting and Dynamic Models, 4.5).
- A censored result updates the state by the moments of a truncated normal.
"""

import math
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.predictive import t_cdf, t_density
from wardcast.inference.residual import Array

LASTING_HOURS = 60 * 24.0
SCALE_MEMORY = 0.9
"""The share of the evidence on a patient's scale that is kept from one result to the next."""
HALF_DOUBTED_SDS = 4.0
FRESH_HOURS = 3.0
"""A result taken sooner than this after the last moves the passing part on by less."""


class Process(NamedTuple):
    """The SDs are stationary ones, and have an entry for each hypothesis."""

    lasting_sd: Array
    passing_sd: Array
    passing_hours: float
    hours_per_result: float
    doubt: float
    """The steepest fall moves the state 1 / (1 + doubt) as far as it otherwise would."""
    scale_prior_results: float


class Series(NamedTuple):
    """Results in time order, and then any times to be forecast."""

    hours: Array
    side: Array
    """1 for "above this value", -1 for "below", and 0 for an exact result."""
    noise_sd: Array
    volatility: Array
    """Multiplies the process's SDs, from the result before up to this time."""
    spread: Array
    """Multiplies the SD of the forecast."""


class State(NamedTuple):
    lasting: float
    passing: float
    lasting_variance: float
    covariance: float
    passing_variance: float
    surprise_sum: float
    surprise_count: float
    doubted: float
    """What a steep fall would have added to the two parts, at full weight. It fades within hours."""


class Filtered(NamedTuple):
    """Each has a row for each hypothesis."""

    states: Array
    """The `State` after the last result."""
    means: Array
    sds: Array
    """With `means`, the forecast of each entry of the series from the results before it."""
    log_likelihoods: Array
    """Of each result."""


@compiled
def _advanced(process: Process, row: int, state: State, elapsed_h: float, volatility: float) -> State:
    lasts = math.exp(-elapsed_h / LASTING_HOURS)
    fresh = math.exp(-elapsed_h / FRESH_HOURS)
    stays = math.exp(-(elapsed_h + (1 - fresh) * process.hours_per_result) / process.passing_hours)
    return State(
        lasts * state.lasting,
        stays * state.passing,
        lasts**2 * state.lasting_variance + (1 - lasts**2) * (volatility * process.lasting_sd[row]) ** 2,
        lasts * stays * state.covariance,
        stays**2 * state.passing_variance + (1 - stays**2) * (volatility * process.passing_sd[row]) ** 2,
        state.surprise_sum,
        state.surprise_count,
        fresh * state.doubted,
    )


@compiled
def _updated(state: State, variance: float, surprise: float, side: float, doubt: float, rescales: bool) -> State:
    """`surprise` is the standardised innovation: the result's distance from its forecast, in SDs."""
    step, learnt = surprise, 1.0
    if side != 0:
        beyond = min(side * surprise, 25.0)
        hazard = math.sqrt(2 / math.pi) * math.exp(-(beyond**2) / 2) / math.erfc(beyond / math.sqrt(2))
        step, learnt = side * hazard, hazard * (hazard - beyond)
    belief = 1 / (1 + doubt * step**2 / (step**2 + HALF_DOUBTED_SDS**2))
    step_per_shared, learnt = belief * step / math.sqrt(variance), belief * learnt / variance
    with_lasting, with_passing = state.lasting_variance + state.covariance, state.passing_variance + state.covariance
    # A squared surprise, bounded so that its mean under Student's t with six degrees of freedom is 1.
    bounded = 7 * step**2 / (4 + step**2)
    return State(
        state.lasting + with_lasting * step_per_shared,
        state.passing + with_passing * step_per_shared,
        state.lasting_variance - learnt * with_lasting**2,
        state.covariance - learnt * with_lasting * with_passing,
        state.passing_variance - learnt * with_passing**2,
        SCALE_MEMORY * state.surprise_sum + bounded if rescales else state.surprise_sum,
        SCALE_MEMORY * state.surprise_count + 1 if rescales else state.surprise_count,
        state.doubted + (with_lasting + with_passing) * step_per_shared * (1 / belief - 1),
    )


@compiled
def run_filter(process: Process, series: Series, residuals: Array, begins: Array) -> Filtered:
    """`residuals` holds each result less its prediction, in a row for each hypothesis.

    Entries of the series past the residuals are forecast. `begins` is 1 for each result that starts a new patient.
    """
    hypotheses, count = residuals.shape
    states = np.empty((hypotheses, 8))
    means, sds = np.empty((hypotheses, len(series.hours))), np.empty((hypotheses, len(series.hours)))
    log_likelihoods = np.empty((hypotheses, count))
    unknown = State(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for row in range(hypotheses):
        state, last_hour = unknown, -math.inf
        for index in range(len(series.hours)):
            if index < count and begins[index]:
                state, last_hour = unknown, -math.inf
            ahead = _advanced(process, row, state, max(series.hours[index] - last_hour, 0.0), series.volatility[index])
            variance = ahead.lasting_variance + 2 * ahead.covariance + ahead.passing_variance
            variance += series.noise_sd[index] ** 2
            prior = process.scale_prior_results
            scale = (prior + ahead.surprise_sum) / (prior + ahead.surprise_count)
            mean, sd = ahead.lasting + ahead.passing + ahead.doubted, series.spread[index] * math.sqrt(scale * variance)
            means[row, index], sds[row, index] = mean, sd
            if index < count:
                error, side = residuals[row, index] - mean, series.side[index]
                likelihood = t_density(error / sd) / sd if side == 0 else t_cdf(-side * error / sd)
                log_likelihoods[row, index] = math.log(likelihood)
                rescales = side == 0 and not begins[index]
                doubted = min(max(residuals[row, index] / error, 0.0), 1.0) if error < 0 and side == 0 else 0.0
                state = _updated(ahead, variance, error / math.sqrt(variance), side, doubted * process.doubt, rescales)
                last_hour = series.hours[index]
        for part, value in enumerate(state):
            states[row, part] = value
    return Filtered(states, means, sds, log_likelihoods)


@compiled
def weigh(log_priors: Array, filtered: Filtered, residuals: Array) -> tuple[Array, Array]:
    """One patient's posterior over the hypotheses, and each result's quantile in the forecast that stood before it."""
    weights = np.exp(log_priors - log_priors.max())
    weights /= weights.sum()
    quantiles = np.zeros(residuals.shape[1])
    for index in range(len(quantiles)):
        for row in range(len(weights)):
            distance = (residuals[row, index] - filtered.means[row, index]) / filtered.sds[row, index]
            quantiles[index] += weights[row] * t_cdf(distance)
            weights[row] = max(weights[row] * math.exp(filtered.log_likelihoods[row, index]), 1e-200)
        weights /= weights.sum()
    return weights, quantiles
