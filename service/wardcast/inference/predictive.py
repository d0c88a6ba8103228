"""The distribution of a new result at each of several times: a weighted mixture, from which every forecast is read."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array

QUANTILE_TOLERANCE = 1e-6
"""In probability, before Newton's last step, which leaves about its square."""
WIDEST_QUANTILE_SDS = 20.0


class Prediction(NamedTuple):
    """For a new result at each time: its median and 90% interval, and the chance that it is past each limit."""

    median: Array
    lower: Array
    upper: Array
    p_above: Array
    p_below: Array


@dataclass(frozen=True)
class Predictive:
    """`means` and `sds` are by component and time, and `weights` by component."""

    weights: Array
    means: Array
    sds: Array
    heavy_tailed: bool = False
    """Whether each component is Student's t with six degrees of freedom, instead of normal."""
    logarithmic: bool = False
    """Whether the components describe the result's logarithm."""
    within: tuple[float, float] = (0.0, math.inf)
    """No quantile is given outside this range."""

    @classmethod
    def around(cls, curves: Array, weights: Array, proportional_sd: float) -> "Predictive":
        """Possible true levels, each measured with proportional normal error."""
        levels = np.ascontiguousarray(np.maximum(curves, 1e-9))
        return cls(weights, levels, proportional_sd * levels)

    def cdf(self, value: float) -> Array:
        scaled = math.log(value) if self.logarithmic else float(value)
        return _cdf(self.weights, self.means, self.sds, self.heavy_tailed, scaled)

    def quantiles(self, *probabilities: float) -> Array:
        """A row for each."""
        values = np.array([_quantile(self.weights, self.means, self.sds, self.heavy_tailed, p) for p in probabilities])
        levels: Array = np.exp(values) if self.logarithmic else values
        return np.minimum(np.maximum(levels, self.within[0]), self.within[1])

    def summary(self, low: float, high: float, centre: Array | None = None) -> Prediction:
        """`centre` takes the median's place, for a method whose forecast is its curve at the MAP estimate."""
        if centre is None:
            lower, median, upper = self.quantiles(0.05, 0.5, 0.95)
        else:
            median, (lower, upper) = centre, self.quantiles(0.05, 0.95)
            lower, upper = np.minimum(lower, centre), np.maximum(upper, centre)
        return Prediction(median, lower, upper, 1 - self.cdf(high), self.cdf(low))


@compiled
def t_density(sds: float) -> float:
    return 60 / math.sqrt(4 + sds * sds) ** 7


@compiled
def t_cdf(sds: float) -> float:
    """Written for the nearer tail, which so keeps its precision however far out it is."""
    root = math.sqrt(4 + sds * sds)
    share = 2 / (root * (root + abs(sds)))
    tail = share**3 * (10 - 15 * share + 6 * share**2)
    return tail if sds < 0 else 1 - tail


@compiled
def _standard_cdf(sds: float, heavy_tailed: bool) -> float:
    return t_cdf(sds) if heavy_tailed else math.erfc(-sds / math.sqrt(2)) / 2


@compiled
def _standard_density(sds: float, heavy_tailed: bool) -> float:
    return t_density(sds) if heavy_tailed else math.exp(-sds * sds / 2) / math.sqrt(2 * math.pi)


@compiled
def _cdf(weights: Array, means: Array, sds: Array, heavy_tailed: bool, value: float) -> Array:
    """The probability of falling below `value`, for each column of `means` and `sds`."""
    below = np.zeros(means.shape[1])
    for column in range(len(below)):
        for row in range(len(weights)):
            below[column] += weights[row] * _standard_cdf((value - means[row, column]) / sds[row, column], heavy_tailed)
    return np.minimum(below, 1.0)


@compiled
def _quantile(weights: Array, means: Array, sds: Array, heavy_tailed: bool, probability: float) -> Array:
    """For each column, by Newton's method within a bracket."""
    quantiles = np.empty(means.shape[1])
    for column in range(len(quantiles)):
        low, high, value = math.inf, -math.inf, 0.0
        for row in range(len(weights)):
            low = min(low, means[row, column] - WIDEST_QUANTILE_SDS * sds[row, column])
            high = max(high, means[row, column] + WIDEST_QUANTILE_SDS * sds[row, column])
            value += weights[row] * (means[row, column] + 3.5 * (probability - 0.5) * sds[row, column])
        for _ in range(100):
            excess, density = -probability, 0.0
            for row in range(len(weights)):
                distance = (value - means[row, column]) / sds[row, column]
                excess += weights[row] * _standard_cdf(distance, heavy_tailed)
                density += weights[row] * _standard_density(distance, heavy_tailed) / sds[row, column]
            low, high = (low, value) if excess > 0 else (value, high)
            value -= excess / density
            if abs(excess) < QUANTILE_TOLERANCE and low <= value <= high:
                break
            if not low < value < high:
                value = (low + high) / 2
        quantiles[column] = value
    return quantiles
