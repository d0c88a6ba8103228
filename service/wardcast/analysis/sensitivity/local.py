"""Local sensitivity: one parameter at a time, moved up and down by a share of its typical value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.analysis.sensitivity.model import Model
from wardcast.errors import InputError
from wardcast.inference.residual import Array

SENSITIVE_ABOVE = 0.01


class LocalEffect(NamedTuple):
    """A parameter's coefficients on one output. Each is the output's relative change over the parameter's."""

    size: float
    """The root mean square, over time and both directions."""
    end_up: float
    end_down: float
    """At the last time, when the parameter is raised and lowered. They differ where the model is nonlinear."""
    peak_up: float
    peak_down: float
    """On the output's maximum over time."""

    @property
    def sensitive(self) -> bool:
        return self.size > SENSITIVE_ABOVE


@dataclass(frozen=True)
class LocalSensitivity:
    model: Model
    names: list[str]
    change: float
    coefficients: Array
    """By (output, direction, parameter, time), up before down."""
    peak_coefficients: Array
    """By (output, direction, parameter)."""

    def ranking(self, output: str | None = None) -> dict[str, LocalEffect]:
        """The most influential parameter first."""
        index = self.model.output_index(output)
        curves, peaks = self.coefficients[index], self.peak_coefficients[index]
        table = np.column_stack([np.sqrt((curves**2).mean(axis=(0, 2))), *curves[:, :, -1], *peaks])
        effects = zip(self.names, (LocalEffect(*row) for row in table.tolist()), strict=True)
        return dict(sorted(effects, key=lambda pair: -pair[1].size))

    def as_json(self) -> dict[str, object]:
        return {
            output.name: {
                name: effect._asdict()
                | {"sensitive": effect.sensitive}
                | dict(zip(("up", "down"), curves[:, self.names.index(name)].tolist(), strict=True))
                for name, effect in self.ranking(output.name).items()
            }
            for output, curves in zip(self.model.outputs, self.coefficients, strict=True)
        }


def local_sensitivity(model: Model, names: Sequence[str] | None = None, change: float = 0.1) -> LocalSensitivity:
    """By default for every parameter. One whose typical value is 0 does not move, so its coefficients are 0."""
    if not 1e-4 <= change < 1:
        raise InputError("The change is a share of the typical value, from 0.0001 to below 1: for 10%, give 0.1.")
    names = list(dict.fromkeys(names or (parameter.name for parameter in model.parameters)))
    curves = model.run(names, one_at_a_time(model.typical(names), change))
    peaks = relative_coefficients(curves.max(axis=-1, keepdims=True), change)[..., 0]
    return LocalSensitivity(model, names, change, relative_coefficients(curves, change), peaks)


def one_at_a_time(centre: Array, change: float) -> Array:
    """The centre, then each parameter raised, then each lowered."""
    moves = change * np.eye(len(centre))
    sets: Array = centre * (1 + np.vstack([np.zeros(len(centre)), moves, -moves]))
    return sets


def relative_coefficients(curves: Array, change: float) -> Array:
    """From runs of `one_at_a_time` by (..., set, time), coefficients by (..., direction, parameter, time)."""
    centre, moved = curves[..., :1, :], curves[..., 1:, :]
    shares = np.divide(moved - centre, centre, out=np.zeros_like(moved), where=centre != 0)
    by_direction = shares.reshape(*moved.shape[:-2], 2, -1, moved.shape[-1])
    coefficients: Array = by_direction / np.array([change, -change])[:, None, None]
    return coefficients
