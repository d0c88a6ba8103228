"""Monte Carlo uncertainty: the curves that the parameters' ranges allow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.analysis.sensitivity.model import Model, check_count
from wardcast.errors import InputError
from wardcast.inference.residual import Array

MOST_SAMPLES = 100_000


class Band(NamedTuple):
    """Each has a value for each of the model's times."""

    lowest: Array
    p05: Array
    p25: Array
    median: Array
    p75: Array
    p95: Array
    highest: Array


@dataclass(frozen=True)
class Uncertainty:
    model: Model
    values: Array
    """By (sample, parameter), in the order of `model.ranges`."""
    curves: Array
    """By (output, sample, time)."""

    @property
    def bands(self) -> dict[str, Band]:
        return {
            output.name: Band(*np.quantile(curves, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], axis=0))
            for output, curves in zip(self.model.outputs, self.curves, strict=True)
        }

    def as_json(self) -> dict[str, object]:
        bands = {name: {key: row.tolist() for key, row in band._asdict().items()} for name, band in self.bands.items()}
        return {"samples": len(self.values), "ranges": self.model.ranges, "times": self.model.times, "outputs": bands}


def uncertainty(model: Model, samples: int = 1000, seed: int = 0) -> Uncertainty:
    """Draw every parameter that has a range from it, uniformly and independently."""
    check_count(samples, "samples", 2, MOST_SAMPLES)
    if not (ranges := model.ranges):
        raise InputError("Uncertainty analysis needs a parameter with a range.")
    low, high = np.array(list(ranges.values())).T
    values = np.random.default_rng(seed).uniform(low, high, (samples, len(ranges)))
    return Uncertainty(model, values, model.run(list(ranges), values))
