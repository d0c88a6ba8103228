"""A patient's own drift from a predicted level, by Kalman filter: a lasting part, and a passing one that reverts.

Both are Ornstein-Uhlenbeck processes. The filter runs for several hypotheses, each with its own predictions and SDs,
and gives each one's likelihood, with the tails of Student's t. It departs from the textbook filter in three ways:

- Each result moves the passing part on by some hours, since samples are taken when something is changing.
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


class Process(NamedTuple):
    """The SDs are stationary ones, and have an entry for each hypothesis."""

    lasting_sd: Array
    passing_sd: Array
    passing_hours: float
    hours_per_result: float
    fresh_hours: float
    """A result taken sooner than this after the last moves the passing part on by less."""
    scale_prior_results: float
    scale_memory: float
    """The share of the evidence on a patient's scale that is kept from one result to the next."""


class Series(NamedTuple):
    """Results in time order, and then any times to be forecast."""

    hours: Array
    side: Array
    """1 for "above this value", -1 for "below", and 0 for an exact result."""
    is_forecast: Array
    """1 for an entry that the state does not learn from."""
    noise_sd: Array
    volatility: Array
    """Multiplies the process's SDs, from the result before up to this time."""
    reversion: Array
    """Multiplies the speed at which the passing part fades, over the same time."""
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
def _kept(process: Process, elapsed_h: float, reversion: float) -> tuple[float, float]:
    """The shares of the lasting and the passing part that are left."""
    moved_on_h = elapsed_h + (1 - math.exp(-elapsed_h / process.fresh_hours)) * process.hours_per_result
    return math.exp(-elapsed_h / LASTING_HOURS), math.exp(-reversion * moved_on_h / process.passing_hours)


@compiled
def _advanced(state: State, lasts: float, stays: float, lasting_sd: float, passing_sd: float) -> State:
    return State(
        lasts * state.lasting,
        stays * state.passing,
        lasts**2 * state.lasting_variance + (1 - lasts**2) * lasting_sd**2,
        lasts * stays * state.covariance,
        stays**2 * state.passing_variance + (1 - stays**2) * passing_sd**2,
        state.surprise_sum,
        state.surprise_count,
    )


@compiled
def _updated(state: State, variance: float, surprise: float, side: float, memory: float, rescales: bool) -> State:
    """`surprise` is the standardised innovation: the result's distance from its forecast, in SDs."""
    step, learnt = surprise, 1.0
    if side != 0:
        beyond = min(side * surprise, 25.0)
        hazard = math.sqrt(2 / math.pi) * math.exp(-(beyond**2) / 2) / math.erfc(beyond / math.sqrt(2))
        step, learnt = side * hazard, hazard * (hazard - beyond)
    step_per_shared, learnt = step / math.sqrt(variance), learnt / variance
    with_lasting, with_passing = state.lasting_variance + state.covariance, state.passing_variance + state.covariance
    # A squared surprise, bounded so that its mean under Student's t with six degrees of freedom is 1.
    bounded = 7 * step**2 / (4 + step**2)
    return State(
        state.lasting + with_lasting * step_per_shared,
        state.passing + with_passing * step_per_shared,
        state.lasting_variance - learnt * with_lasting**2,
        state.covariance - learnt * with_lasting * with_passing,
        state.passing_variance - learnt * with_passing**2,
        memory * state.surprise_sum + bounded if rescales else state.surprise_sum,
        memory * state.surprise_count + 1 if rescales else state.surprise_count,
    )


@compiled
def run_filter(process: Process, series: Series, residuals: Array, begins: Array) -> Filtered:
    """`residuals` holds each result less its prediction, in a row for each hypothesis.

    Every entry is forecast, and those with a residual are scored.
    `begins` is 1 for each result that starts a new patient.
    """
    hypotheses, count = residuals.shape
    means, sds = np.empty((hypotheses, len(series.hours))), np.empty((hypotheses, len(series.hours)))
    log_likelihoods = np.empty((hypotheses, count))
    unknown = State(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    known, last_hour, prior = [unknown] * hypotheses, -math.inf, process.scale_prior_results
    for index in range(len(series.hours)):
        is_first = index < count and begins[index] > 0
        elapsed_h = math.inf if is_first else max(series.hours[index] - last_hour, 0.0)
        lasts, stays = _kept(process, elapsed_h, series.reversion[index])
        volatility, side = series.volatility[index], series.side[index]
        for row in range(hypotheses):
            lasting_sd, passing_sd = volatility * process.lasting_sd[row], volatility * process.passing_sd[row]
            ahead = _advanced(unknown if is_first else known[row], lasts, stays, lasting_sd, passing_sd)
            variance = ahead.lasting_variance + 2 * ahead.covariance + ahead.passing_variance
            variance += series.noise_sd[index] ** 2
            scale = (prior + ahead.surprise_sum) / (prior + ahead.surprise_count)
            mean, sd = ahead.lasting + ahead.passing, series.spread[index] * math.sqrt(scale * variance)
            means[row, index], sds[row, index] = mean, sd
            if index < count:
                error = residuals[row, index] - mean
                likelihood = t_density(error / sd) / sd if side == 0 else t_cdf(-side * error / sd)
                log_likelihoods[row, index] = math.log(likelihood)
                if not series.is_forecast[index]:
                    surprise, rescales = error / math.sqrt(variance), side == 0 and not is_first
                    known[row] = _updated(ahead, variance, surprise, side, process.scale_memory, rescales)
                    last_hour = series.hours[index]
    states = np.empty((hypotheses, len(unknown)))
    for row in range(hypotheses):
        for part, value in enumerate(known[row]):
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


@compiled
def mixed(weights: Array, states: Array) -> tuple[Array, Array]:
    """The mean and the covariance of the lasting and the passing part, over the hypotheses."""
    mean, covariance = np.zeros(2), np.zeros((2, 2))
    for row, weight in enumerate(weights):
        mean[0] += weight * states[row, 0]
        mean[1] += weight * states[row, 1]
    for row, weight in enumerate(weights):
        for one in range(2):
            for other in range(2):
                between = (states[row, one] - mean[one]) * (states[row, other] - mean[other])
                covariance[one, other] += weight * (states[row, 2 + one + other] + between)
    return mean, covariance
