"""The fast path, as Python calls it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardcast.monitors.potassium.qsp import constants as c
from wardcast.monitors.potassium.qsp import drug, kernel
from wardcast.monitors.potassium.qsp.course import Floats, Rows, by_time

Numbers = Sequence[float] | Floats
Start = Literal["rest", "settled"] | Floats

REST = np.array([c.RESTING_K, 0.0, *c.RESTING_CELL_K])


class Outcome(IntEnum):
    SOLVED = kernel.SOLVED
    BAD_PARAMETERS = kernel.BAD_PARAMETERS
    BAD_TIMES = kernel.BAD_TIMES
    NOT_CONVERGED = kernel.NOT_CONVERGED

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    Outcome.SOLVED: "The model was solved.",
    Outcome.BAD_PARAMETERS: "Give five or ten finite parameters. Only hyperaldo may be negative, and v_ecf not 0.",
    Outcome.BAD_TIMES: "Give the times in rising order, between the start and the end of the course.",
    Outcome.NOT_CONVERGED: "The model has no solution below 50 mmol/L. Check the units of doses and parameters.",
}


class SolverError(ArithmeticError):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


class Solution(NamedTuple):
    """`states` is indexed by parameter set (if several were given), time and state. What was not solved is NaN."""

    states: Floats
    codes: NDArray[np.int64]

    @property
    def potassium_mmol_l(self) -> Floats:
        return self.states[..., 0] / c.MMOL_L

    @property
    def outcome(self) -> Outcome:
        """`SOLVED` only if every parameter set was."""
        return Outcome(max(self.codes.tolist(), default=0))

    def checked(self) -> "Solution":
        if self.outcome is not Outcome.SOLVED:
            raise SolverError(self.outcome)
        return self


def simulate(course: Floats, parameters: Numbers | Rows, times_min: Numbers, start: Start = "rest") -> Solution:
    """Solve a course from `plan_course`, for one set of parameters or for a table with a set in each row.

    A set is the first five of `Parameters`, or all ten. `start` is "rest" (4.2 mmol/L), "settled" (each set's own
    drug-free steady state), or a state kept from an earlier `Solution.states`: one for all sets, or one for each.
    """
    given = np.ascontiguousarray(parameters, dtype=np.float64)
    sets = given.reshape(-1, given.shape[-1])
    times = np.ascontiguousarray(times_min, dtype=np.float64)
    settle = isinstance(start, str) and {"rest": False, "settled": True}[start]
    starts = (REST if isinstance(start, str) else np.ascontiguousarray(start, dtype=np.float64)).reshape(-1, REST.size)
    if len(starts) not in (1, len(sets)):
        raise ValueError("Give one starting state, or one for each set of parameters.")
    states = np.empty((len(sets), times.size, REST.size))
    codes = kernel.integrate(course, sets, starts, settle, times, states)
    return Solution(states[0] if given.ndim == 1 else states, codes)


def canrenone_ng_ml(spironolactone: Rows, times_min: Numbers) -> Floats:
    """Canrenone at sorted times, after doses given as rows of (time in min, mg)."""
    return drug.canrenone_curve(by_time(spironolactone, 2), np.ascontiguousarray(times_min, dtype=np.float64))


def rest_with_fixed_amount(v_ecf_ml: float | Floats) -> Floats:
    """Starting states that hold a typical person's 63 mEq outside the cells, in whatever volume, as the paper's do."""
    starts = np.tile(REST, (np.size(v_ecf_ml), 1))
    starts[:, 0] *= c.Parameters().v_ecf / v_ecf_ml
    return starts
