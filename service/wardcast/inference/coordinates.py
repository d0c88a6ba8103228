"""The scale on which the optimiser moves, where a step of 1 is a large change in any estimate."""

import math
from collections.abc import Sequence

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.covariates import spread
from wardcast.inference.model import PopulationModel, Value
from wardcast.inference.residual import Array
from wardcast.inference.subjects import Subject

_LARGEST_CORRELATION = 0.99
_LINEAR_SHARE = 0.1  # of a variance's usual size; below it the scale turns linear, so the variance can reach zero
_SMALL_VARIANCE = 0.01  # a CV of 10%


class Coordinates:
    """x = ln(value + offset) for variances and positive typical values, unless their lower bound is negative.

    For the rest, x = value / unit.
    """

    def __init__(self, model: PopulationModel, subjects: Sequence[Subject]) -> None:
        quantities = model.quantities
        self.all_values = np.array([each.start.value for each in quantities.values()])
        self.free = np.flatnonzero([not each.start.fixed for each in quantities.values()])
        self.names = [name for name, each in quantities.items() if not each.start.fixed]
        count = len(self.names)
        self.logged, self.offset, self.unit = np.zeros(count, dtype=bool), np.zeros(count), np.ones(count)
        self.least, self.most = np.empty(count), np.empty(count)
        for index, name in enumerate(self.names):
            kind, start, path = quantities[name]
            least, most = start.lower, start.upper
            if kind == "variance":
                self.logged[index], least = True, max(least, 0.0)
                self.offset[index] = _LINEAR_SHARE * usual_variance(model, subjects, path, start.value)
            elif kind == "correlation":
                least, most = max(least, -_LARGEST_CORRELATION), min(most, _LARGEST_CORRELATION)
            elif kind == "effect":
                self.unit[index] = _usual_coefficient(model, subjects, int(path[1]))
            elif is_positive(start):
                self.logged[index], least = True, max(least, 0.0)
            else:
                self.unit[index] = abs(start.value) or 1.0
            self.least[index], self.most[index] = least, most
        self.lower, self.upper = self._encode(self.least), self._encode(self.most)
        self.start = np.clip(self._encode(self.all_values[self.free]), self.lower, self.upper)

    def _encode(self, free_values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self.logged, np.log(free_values + self.offset), free_values / self.unit)

    def values(self, x: Array) -> Array:
        """All the model's values, fixed ones included, for one point or a table of them."""
        free = np.where(self.logged, np.exp(np.where(self.logged, x, 0.0)) - self.offset, x * self.unit)
        values = np.tile(self.all_values, (*x.shape[:-1], 1))
        values[..., self.free] = np.where(x <= self.lower, self.least, np.clip(free, self.least, self.most))
        return values

    def slopes(self, x: Array) -> Array:
        """Of each free value with respect to its coordinate."""
        return np.where(self.logged, self.values(x)[self.free] + self.offset, self.unit)


def is_positive(typical: Value) -> bool:
    """Whether a typical value stays above zero."""
    return typical.value > 0 and not -math.inf < typical.lower < 0


def usual_variance(
    model: PopulationModel, subjects: Sequence[Subject], path: tuple[str | int, ...], start: float
) -> float:
    """A size against which the variance at `path` can be called small."""
    size = 1.0
    if path == ("error", "additive"):
        size = float(np.median(np.abs(np.concatenate([subject.observed for subject in subjects]))))
    elif path[0] == "parameters" and (parameter := model.parameters[str(path[1])]).variability == "additive":
        size = parameter.typical.value
    small = _SMALL_VARIANCE * (size**2 or 1.0)
    return (start or small) if path[0] == "error" else max(start, small)


def _usual_coefficient(model: PopulationModel, subjects: Sequence[Subject], index: int) -> float:
    effect = model.effects[index]
    if not (size := spread(effect, subjects)):
        raise InputError(f"The effect {effect.name} cannot be estimated: its covariate never leaves the reference.")
    typical = abs(model.parameters[effect.parameter].typical.value) or 1.0
    return (typical if effect.form == "additive" else 1.0) / size / 2
