"""The collinearity index of Brun, Reichert and Künsch (Water Resour Res 2001;37:1015).

An index of 15 means that the other parameters of a subset can make up for all but 1/15 of a change in one of them.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wardcast.analysis.sensitivity.local import one_at_a_time, relative_coefficients
from wardcast.analysis.sensitivity.model import Model, check_count
from wardcast.inference.residual import Array

COLLINEARITY_LIMIT = 15.0
MOST_PARAMETERS = 12
NEARBY_POINTS, NEARBY_CV = 40, 0.05

_CHANGE = 0.01
_NO_EFFECT = 1e-5  # a coefficient this small is the solver's noise, whose direction would look like information
_LARGEST_INDEX = 1e6  # beyond it, rounding decides the value


class Subset(NamedTuple):
    names: tuple[str, ...]
    gamma: float
    """The index at the typical values. It is infinite if a parameter does nothing, or others exactly mimic it."""
    share_above_nearby: float
    """How often the index is above the limit at points scattered by 5% around the typical values."""

    @property
    def identifiable(self) -> bool:
        return self.gamma <= COLLINEARITY_LIMIT

    def as_json(self) -> dict[str, object]:
        return {
            "parameters": self.names,
            "index": self.gamma if math.isfinite(self.gamma) else None,
            "above_limit": not self.identifiable,
            "share_above_nearby": self.share_above_nearby,
        }


def collinearity(
    model: Model, names: Sequence[str] | None = None, output: str | None = None, seed: int = 0
) -> list[Subset]:
    """Every subset of two or more, smallest first. By default of the parameters with a range, on the first output."""
    names = list(dict.fromkeys(names or model.ranges))
    check_count(len(names), "parameters", 2, MOST_PARAMETERS)
    scatter = NEARBY_CV * np.random.default_rng(seed).standard_normal((NEARBY_POINTS, len(names)))
    centres = model.typical(names) * (1 + np.vstack([np.zeros(len(names)), scatter]))
    curves = model.run(names, np.vstack([one_at_a_time(centre, _CHANGE) for centre in centres]))
    by_centre = curves[model.output_index(output)].reshape(len(centres), -1, len(model.times))
    overlaps = _overlaps(relative_coefficients(by_centre, _CHANGE).mean(axis=1))

    subsets = []
    for size in range(2, len(names) + 1):
        for chosen in map(list, combinations(range(len(names)), size)):
            least = np.linalg.eigvalsh(overlaps[:, chosen][:, :, chosen])[:, 0]
            index = 1 / math.sqrt(least[0]) if least[0] > _LARGEST_INDEX**-2 else math.inf
            share = float((least[1:] < COLLINEARITY_LIMIT**-2).mean())
            subsets.append(Subset(tuple(names[column] for column in chosen), index, share))
    return subsets


def _overlaps(coefficients: Array) -> Array:
    """The cosines between the parameters' curves, from coefficients by (point, parameter, time)."""
    lengths = np.linalg.norm(coefficients, axis=-1, keepdims=True)
    has_effect = lengths > _NO_EFFECT * math.sqrt(coefficients.shape[-1])
    directions = np.divide(coefficients, lengths, out=np.zeros_like(coefficients), where=has_effect)
    cosines: Array = directions @ directions.mT
    return cosines
