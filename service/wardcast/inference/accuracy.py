"""Forecast accuracy, for the backtest and the live service alike."""

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.residual import Array


def mean_absolute_error(predicted: Array, observed: Array) -> float:
    return float(np.abs(predicted - observed).mean())


def are_covered(lower: Array, upper: Array, observed: Array) -> NDArray[np.bool_]:
    """Whether each result is inside its interval, ends included."""
    return (lower <= observed) & (observed <= upper)


def coverage(lower: Array, upper: Array, observed: Array) -> float:
    return float(are_covered(lower, upper, observed).mean())
