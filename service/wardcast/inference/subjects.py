"""What a population analysis is given: each patient's data, and the equations that predict their results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from wardcast.inference.residual import Array
from wardcast.inference.search import Rows


class DoseRecord(NamedTuple):
    time: float
    amount: float
    compartment: int = 1
    duration: float = 0.0  # of an infusion
    steady_interval: float = 0.0  # if positive, the same dose has been given at this interval for ever
    reset: bool = False  # all compartments are emptied first


class Steps(NamedTuple):
    """A value that holds from each of the rising `times` until the next. The first also holds before its time."""

    times: Sequence[float]
    values: Sequence[float]

    def at(self, times: ArrayLike) -> Array:
        latest = np.searchsorted(self.times, times, side="right") - 1
        return np.asarray(self.values, dtype=float)[np.maximum(latest, 0)]

    def changes(self, until: float) -> list[float]:
        later = zip(self.times[1:], self.values[1:], self.values, strict=False)
        return [time for time, value, before in later if value != before and time <= until]


def constant(value: float) -> Steps:
    return Steps([0.0], [value])


@dataclass(frozen=True)
class Subject:
    """One patient, with at least one result. Results and doses are in order of time."""

    id: str
    times: Array
    observed: Array
    doses: Sequence[DoseRecord] = ()
    covariates: Mapping[str, Steps] = field(default_factory=dict)
    occasions: Steps | None = None
    censoring: Array | None = None  # a `Censoring` value for each result


Solver = Callable[[Rows, Array], Array]
"""Maps patients' positions, and parameters by (row, trial, period, parameter), to predictions by (row, trial, result).

A prediction is NaN where the model cannot be solved. Results are padded to the most that any of the patients has.
"""


class Structure(Protocol):
    """A structural model. A patient's parameters are constant within a period, and may differ between periods."""

    @property
    def parameters(self) -> Sequence[str]: ...

    @property
    def smooth(self) -> bool:
        """False for a model with kinks or a numerical solver, which needs wider finite differences."""

    def solver(self, subjects: Sequence[Subject], periods: Sequence[Array]) -> Solver:
        """`periods` has the times at which each patient's periods start; the first is minus infinity."""
