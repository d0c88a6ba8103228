"""How good predictions are, on patients that training never saw."""

import math
from typing import NamedTuple

import numpy as np

from wardcast.analysis.ensemble.samples import Samples
from wardcast.inference.accuracy import mean_absolute_error
from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus.ensemble.features import CLEARANCE, DOSE
from wardcast.monitors.tacrolimus.model import SHIPPED

COVERAGE = 0.9
RESAMPLES = 2000


class Scores(NamedTuple):
    troughs: int
    r2: float
    mae: float
    rmse: float
    bias: float
    within_2_ng_ml: float
    within_20_percent: float


def score(observed: Array, predicted: Array) -> Scores:
    errors = predicted - observed
    squared = float(np.mean(errors**2))
    return Scores(
        len(observed),
        1 - squared / float(observed.var()) if np.ptp(observed) else math.nan,
        mean_absolute_error(predicted, observed),
        math.sqrt(squared),
        float(errors.mean()),
        float(np.mean(np.abs(errors) <= 2)),
        float(np.mean(np.abs(errors) <= 0.2 * predicted)),
    )


def population_prediction(samples: Samples) -> Array:
    """The population model's steady-state trough, with the daily dose in two halves."""
    dose, clearance = samples.columns([DOSE, CLEARANCE]).T
    return SHIPPED.steady_trough(clearance, dose / 2)


def miss_factors(observed: Array, predicted: Array) -> Array:
    """By what factor each prediction missed. Errors grow with the level, so intervals are multiplicative."""
    factors: Array = np.maximum(observed / predicted, predicted / observed)
    return factors


def conformal_factor(observed: Array, predicted: Array) -> float:
    """Split conformal prediction (Lei et al., J Am Stat Assoc 2018;113:1094). It needs at least nine troughs."""
    return float(np.sort(miss_factors(observed, predicted))[math.ceil(COVERAGE * (len(observed) + 1)) - 1])


def gain(samples: Samples, predicted: Array, rival: Array, seed: int) -> tuple[float, float, float]:
    """The share of a rival's squared error that is removed, and its 95% interval from resampling patients."""
    members = np.unique(samples.patients, return_inverse=True)[1]
    ours, theirs = (np.bincount(members, (each - samples.troughs) ** 2) for each in (predicted, rival))
    draws = np.random.default_rng(seed).integers(len(ours), size=(RESAMPLES, len(ours)))
    low, high = np.quantile(1 - ours[draws].sum(axis=1) / theirs[draws].sum(axis=1), [0.025, 0.975])
    return float(1 - ours.sum() / theirs.sum()), float(low), float(high)
