"""Global sensitivity by the extended Fourier amplitude sensitivity test (Saltelli et al., Technometrics 1999;41:39)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardcast.analysis.sensitivity.model import Model, Output, check_count
from wardcast.errors import InputError
from wardcast.inference.residual import Array

INFLUENTIAL_ABOVE = 0.1
HARMONICS = 4
LEAST_SAMPLES, MOST_SAMPLES, MOST_REPLICATIONS = 4 * HARMONICS**2 + 1, 50_000, 50
MOST_RUNS = 500_000
_NO_VARIATION = 1e-9  # a relative spread this small leaves nothing to apportion


@dataclass(frozen=True)
class GlobalSensitivity:
    model: Model
    output: Output
    samples: int
    times: Sequence[float]
    indices: Array
    """By (order, replication, time, parameter): first order, then total order. They are 0 where nothing varies."""

    @property
    def first_order(self) -> dict[str, float]:
        """The share of the variance at the last time that each parameter explains by itself."""
        return self._by_name(self.indices[0, :, -1].mean(axis=0))

    @property
    def total_order(self) -> dict[str, float]:
        """The same, with its interactions."""
        return self._by_name(self.indices[1, :, -1].mean(axis=0))

    def spread(self, order: int) -> dict[str, tuple[float, float]]:
        """The lowest and highest of the replications, at the last time. `order` is 0 for first and 1 for total."""
        ends = zip(self.model.ranges, self.indices[order, :, -1].T.tolist(), strict=True)
        return {name: (min(values), max(values)) for name, values in ends}

    def as_json(self) -> dict[str, object]:
        return {
            "first_order": self.first_order,
            "total_order": self.total_order,
            "first_order_spread": self.spread(0),
            "total_order_spread": self.spread(1),
            "over_time": {
                order: dict(zip(self.model.ranges, indices.mean(axis=0).T.tolist(), strict=True))
                for order, indices in zip(("first_order", "total_order"), self.indices, strict=True)
            },
            "times": self.times,
            "output": self.output.name,
            "samples": self.samples,
            "replications": self.indices.shape[1],
            "ranges": self.model.ranges,
        }

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.model.ranges, values.tolist(), strict=True))


def efast_design(model: Model, samples: int = 1000, replications: int = 5, seed: int = 0) -> Array:
    """The values of the parameters that have a range, by (set, parameter), one replication after another."""
    from SALib.sample.fast_sampler import sample

    check_count(samples, "samples", LEAST_SAMPLES, MOST_SAMPLES)
    check_count(replications, "replications", 1, MOST_REPLICATIONS)
    if len(ranges := model.ranges) < 2:
        raise InputError("Global sensitivity needs at least two parameters with a range.")
    check_count(samples * replications * len(ranges), "runs (samples × replications × parameters)", 1, MOST_RUNS)
    problem = {"num_vars": len(ranges), "names": list(ranges), "bounds": [list(each) for each in ranges.values()]}
    seeds = np.random.default_rng(seed).integers(1, 2**31, replications).tolist()
    return np.vstack([sample(problem, samples, HARMONICS, seed=each) for each in seeds])


def global_sensitivity(
    model: Model,
    output: str | None = None,
    *,
    times: Sequence[float] | None = None,
    samples: int = 1000,
    replications: int = 5,
    seed: int = 0,
) -> GlobalSensitivity:
    """Vary every parameter that has a range, uniformly. By default for the first output at all the model's times."""
    times, index = sorted(times or model.times), model.output_index(output)
    if not all(model.times[0] <= time <= model.times[-1] for time in times):
        raise InputError(f"The time must be from {model.times[0]:g} to {model.times[-1]:g} {model.time_unit}.")
    design = efast_design(model, samples, replications, seed)
    values = model.for_survey().run(list(model.ranges), design, times)[index]
    indices = efast_indices(values, samples, replications)
    return GlobalSensitivity(model, model.outputs[index], samples, times, indices)


def efast_indices(values: Array, samples: int, replications: int) -> Array:
    """From an output by (set of `efast_design`, time), indices by (order, replication, time, parameter)."""
    # SALib's `analyze` wraps this in a bootstrap that it warns is unreliable. The replications give the spread instead.
    from SALib.analyze.fast import compute_orders

    curves = np.ascontiguousarray(values.reshape(replications, -1, samples, values.shape[-1]).transpose(0, 3, 1, 2))
    varies = np.ptp(curves, axis=-1) > _NO_VARIATION * np.abs(curves[..., 0])
    frequency = (samples - 1) // (2 * HARMONICS)
    indices = np.zeros((2, *varies.shape))
    indices[:, varies] = np.transpose(
        [compute_orders(curve, samples, HARMONICS, frequency) for curve in curves[varies]]
    )
    return indices
