"""The distribution of a new result at each of several times: a weighted mixture, from which every forecast is read."""

import math
from collections.abc import Sequence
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


class Predictive(NamedTuple):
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
        below: Array = self.read((), (value,))[0]
        return below

    def summary(self, low: float, high: float, centre: Array | None = None) -> Prediction:
        """`centre` takes the median's place, for a method whose forecast is its curve at the MAP estimate."""
        median, lower, upper, up_to_high, below = self.read((0.5, 0.05, 0.95), (high, low))
        if centre is not None:
            median, lower, upper = centre, np.minimum(lower, centre), np.maximum(upper, centre)
        return Prediction(median, lower, upper, 1 - up_to_high, below)

    def read(self, probabilities: Sequence[float], levels: Sequence[float]) -> Array:
        """A row for the quantile at each probability, and then one for the chance of falling below each level."""
        asked = np.array([*probabilities, *levels], dtype=float)
        return _read(*self[:-1], *self.within, asked, len(probabilities))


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
def _read(
    weights: Array,
    means: Array,
    sds: Array,
    heavy_tailed: bool,
    logarithmic: bool,
    lowest: float,
    highest: float,
    asked: Array,
    quantiles: int,
) -> Array:
    count = means.shape[1]
    table, densities = np.empty((len(asked), count)), np.empty(count)
    for row, number in enumerate(asked):
        if row < quantiles:
            for column, value in enumerate(_quantile(weights, means, sds, heavy_tailed, number)):
                level = math.exp(value) if logarithmic else value
                table[row, column] = lowest if level < lowest else highest if level > highest else level
        else:
            values = np.full(count, math.log(number) if logarithmic else number)
            _mix(weights, means, sds, heavy_tailed, values, table[row], densities)
    return table


@compiled
def _mix(
    weights: Array, means: Array, sds: Array, heavy_tailed: bool, values: Array, below: Array, densities: Array
) -> None:
    """For each column, the probability of falling below its value, and the density there."""
    below[:], densities[:] = 0.0, 0.0
    for row, weight in enumerate(weights):
        mean, sd = means[row], sds[row]
        if heavy_tailed:  # the processor's vector units take several columns at once
            for at in range(len(values)):
                per_sd = 1 / sd[at]
                below[at] += weight * t_cdf((values[at] - mean[at]) * per_sd)
                densities[at] += weight * per_sd * t_density((values[at] - mean[at]) * per_sd)
        else:
            for at in range(len(values)):
                distance = (values[at] - mean[at]) / sd[at]
                below[at] += weight * math.erfc(-distance / math.sqrt(2)) / 2
                densities[at] += weight * math.exp(-distance * distance / 2) / (math.sqrt(2 * math.pi) * sd[at])
    for at in range(len(values)):
        below[at] = 1.0 if below[at] > 1 else below[at]


@compiled
def _quantile(weights: Array, means: Array, sds: Array, heavy_tailed: bool, probability: float) -> Array:
    """For each column, by Newton's method within a bracket."""
    count = means.shape[1]
    low, high, values = np.full(count, math.inf), np.full(count, -math.inf), np.zeros(count)
    for row, weight in enumerate(weights):
        for at in range(count):
            low[at] = min(low[at], means[row, at] - WIDEST_QUANTILE_SDS * sds[row, at])
            high[at] = max(high[at], means[row, at] + WIDEST_QUANTILE_SDS * sds[row, at])
            values[at] += weight * (means[row, at] + 3.5 * (probability - 0.5) * sds[row, at])
    below, densities, is_found, left = np.empty(count), np.empty(count), np.zeros(count), count
    for _ in range(100):
        if not left:
            break
        _mix(weights, means, sds, heavy_tailed, values, below, densities)
        for at in range(count):
            if is_found[at]:
                continue
            excess = below[at] - probability
            low[at], high[at] = (low[at], values[at]) if excess > 0 else (values[at], high[at])
            values[at] -= excess / densities[at]
            if abs(excess) < QUANTILE_TOLERANCE and low[at] <= values[at] <= high[at]:
                is_found[at], left = 1, left - 1
            elif not low[at] < values[at] < high[at]:
                values[at] = (low[at] + high[at]) / 2
    return values
