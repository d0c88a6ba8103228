"""Forecast accuracy, for the backtest and the live service alike. `weights` count how often each result is scored."""

import numpy as np

from wardcast.inference.residual import Array


def mean_absolute_error(predicted: Array, observed: Array, weights: Array | None = None) -> float:
    return float(np.average(np.abs(predicted - observed), weights=weights))


def coverage(lower: Array, upper: Array, observed: Array, weights: Array | None = None) -> float:
    """The share of results inside their interval, ends included."""
    return float(np.average((lower <= observed) & (observed <= upper), weights=weights))
