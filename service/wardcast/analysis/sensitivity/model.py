"""The model interface of the sensitivity analyses."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.residual import Array
from wardcast.ingest.tables.values import quoted

_SETS_AT_ONCE = 2000


class Parameter(NamedTuple):
    name: str
    label: str
    unit: str
    typical: float
    bounds: tuple[float, float] | None = None
    """Its plausible range. One with none stays typical in the global and the uncertainty analysis."""


class Output(NamedTuple):
    name: str
    label: str
    unit: str


@dataclass(frozen=True)
class Model:
    """A model in one scenario: its start, doses and covariates are fixed inside `simulate`."""

    name: str
    scenario: str
    description: str
    parameters: Sequence[Parameter]
    outputs: Sequence[Output]
    """The one that is measured comes first."""
    times: Sequence[float]
    time_unit: str
    simulate: Callable[[Array, Array], Iterable[Array]]
    """From parameters by (set, parameter) and rising times, each output by (set, time); NaN where it fails."""
    survey: Callable[[Array, Array], Iterable[Array]] | None = None
    """A quicker `simulate` for the global analysis, which takes no differences and so needs no smooth result."""

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {parameter.name: parameter.bounds for parameter in self.parameters if parameter.bounds}

    def columns(self, names: Sequence[str]) -> list[int]:
        known = [parameter.name for parameter in self.parameters]
        return [position_of(name, known, f"parameter of the {self.name} model") for name in names]

    def output_index(self, name: str | None) -> int:
        known = [output.name for output in self.outputs]
        return 0 if name is None else position_of(name, known, f"output of the {self.name} model")

    def typical(self, names: Sequence[str]) -> Array:
        return np.array([self.parameters[column].typical for column in self.columns(names)], dtype=np.float64)

    def with_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> Self:
        """Replace some ranges, or give one to a parameter that had none."""
        parameters = list(self.parameters)
        for column, (name, (low, high)) in zip(self.columns(list(ranges)), ranges.items(), strict=True):
            if not -math.inf < low < high < math.inf:
                raise InputError(f"The range of {name} must be finite, with its low end below its high end.")
            parameters[column] = parameters[column]._replace(bounds=(low, high))
        return replace(self, parameters=parameters)

    def for_survey(self) -> Self:
        return replace(self, simulate=self.survey or self.simulate)

    def run(self, names: Sequence[str], values: Array, times: Sequence[float] | None = None) -> Array:
        """By (output, set, time), with `values` by (set, name) and every other parameter typical."""
        sets = np.tile(np.array([each.typical for each in self.parameters], dtype=np.float64), (len(values), 1))
        sets[:, self.columns(names)] = values
        at = np.array(self.times if times is None else times, dtype=np.float64)
        curves = np.full((len(self.outputs), len(sets), len(at)), np.nan)
        with np.errstate(all="ignore"):
            for first in range(0, len(sets), _SETS_AT_ONCE):
                batch = slice(first, first + _SETS_AT_ONCE)
                for output, curve in enumerate(self.simulate(sets[batch], at)):
                    curves[output, batch] = curve
        failed = np.flatnonzero(~np.isfinite(curves).all(axis=(0, 2)))
        if failed.size:
            example = ", ".join(f"{name} {value:.4g}" for name, value in zip(names, values[failed[0]], strict=True))
            raise InputError(
                f"The {self.name} model has no solution for {failed.size:,} of {len(values):,} parameter sets, "
                f"such as {example}. Narrow the ranges."
            )
        return curves


def position_of(name: str, known: Sequence[str], what: str) -> int:
    if name not in known:
        raise InputError(f"{quoted(name)} is no {what}. Choose from {', '.join(known)}.")
    return known.index(name)


def check_count(count: int, what: str, least: int, most: int) -> None:
    if not least <= count <= most:
        raise InputError(f"The number of {what} must be from {least:,} to {most:,}, and is {count:,}.")
