"""Forecast accuracy, for the backtest and the live service alike. `weights` count how often each result is scored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.residual import Array


def mean_absolute_error(predicted: Array, observed: Array, weights: Array | None = None) -> float:
    return _mean(np.abs(predicted - observed), weights)


def coverage(lower: Array, upper: Array, observed: Array, weights: Array | None = None) -> float:
    """The share of results inside their interval, ends included."""
    return _mean((lower <= observed) & (observed <= upper), weights)


def _mean(values: NDArray[Any], weights: Array | None) -> float:
    """A bootstrap calls this thousands of times, and `np.average` is slow to call."""
    return float(values.mean() if weights is None else values @ weights / weights.sum())
