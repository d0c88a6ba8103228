"""The fast path: five states, by TR-BDF2 (Bank et al., IEEE Trans Comput Aided Des 1985;4:436).

The receptors and the three lumens settle within a minute or so, and are algebraic here. That leaves plasma potassium,
the excess in the body's cells, and the cells of the three secreting segments. The method is L-stable and of second
order. Its stages are solved to convergence, so a result stays continuous in the parameters across the model's kinks.
"""

import math

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.compiled import helper, kernel
from wardcast.monitors.potassium.qsp import course as col
from wardcast.monitors.potassium.qsp.constants import Parameters
from wardcast.monitors.potassium.qsp.course import MIDDLE, Floats
from wardcast.monitors.potassium.qsp.stage import State, kidney_at, solve_stage

SOLVED, BAD_PARAMETERS, BAD_TIMES, NOT_CONVERGED = range(4)

TYPICAL = tuple(Parameters())
INSTANT_MIN, FOREVER_MIN = 1e-4, 1e12

_IMPLICIT_WEIGHT = MIDDLE / 2
_EXPLICIT_WEIGHT = (1 - _IMPLICIT_WEIGHT) / 2


@helper
def _read_parameters(row: Floats) -> Parameters:
    if row.size == len(TYPICAL):
        return Parameters(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9])
    return Parameters(
        row[0], row[1], row[2], row[3], row[4], TYPICAL[5], TYPICAL[6], TYPICAL[7], TYPICAL[8], TYPICAL[9]
    )


@helper
def _acceptable(row: Floats) -> bool:
    if row.size != 5 and row.size != len(TYPICAL):
        return False
    for index in range(row.size):
        if not math.isfinite(row[index]) or (row[index] < 0 and index != 4):
            return False
    return bool(row[2] > 0)


@helper
def _blend(a: float, x: State, b: float, y: State) -> State:
    return a * x[0] + b * y[0], a * x[1] + b * y[1], a * x[2] + b * y[2], a * x[3] + b * y[3], a * x[4] + b * y[4]


@helper
def _with_input(state: State, rise: float) -> State:
    return state[0] + rise, state[1], state[2], state[3], state[4]


@helper
def _interpolate(start: State, middle: State, end: State, share: float) -> State:
    at_middle = share * (share - 1) / (MIDDLE * (MIDDLE - 1))
    at_end = share * (share - MIDDLE) / (1 - MIDDLE)
    return _blend(1.0, _blend(1 - at_middle - at_end, start, at_middle, middle), at_end, end)


@kernel
def integrate(course: Floats, parameters: Floats, start: Floats, settle: bool, times_min: Floats, out: Floats) -> int:
    """Solve one parameter set, and return the outcome's code. Other kernels may call this.

    `parameters` holds the first five of `Parameters`, or all ten. The course begins in the state `start`, or with
    `settle` in the drug-free steady state for its first GFR and sodium. `out` has a row for each of the sorted
    `times_min`, and gets as many of the five states as it has columns, in mEq/mL. Rows not reached are NaN.
    """
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = math.nan
    if not _acceptable(parameters):
        return BAD_PARAMETERS
    earlier = course[0, col.START]
    for time_min in times_min:
        if not earlier <= time_min <= course[-1, col.STOP]:
            return BAD_TIMES
        earlier = time_min

    person = _read_parameters(parameters)
    kidney = kidney_at(person, course[0, col.GFR], course[0, col.SODIUM])
    state = (start[0], start[1], start[2], start[3], start[4])
    if settle:
        state = solve_stage(person, kidney, 1.0, state, FOREVER_MIN, state, 1.0)
    rates = (0.0, 0.0, 0.0, 0.0, 0.0)
    row = 0
    for step in range(len(course)):
        if row == times_min.size:
            break
        began, length, stop = course[step, col.START], course[step, col.LENGTH], course[step, col.STOP]
        if course[step, col.AFTER_EVENT]:
            kidney = kidney_at(person, course[step, col.GFR], course[step, col.SODIUM])
            nudged = solve_stage(person, kidney, course[step, col.FREE_START], state, INSTANT_MIN, state, 1.0)
            rates = _blend(1 / INSTANT_MIN, nudged, -1 / INSTANT_MIN, state)

        slack = course[step, col.SLACK]
        # Potassium doses are added as amounts, so all of each arrives whatever the steps.
        implicit, explicit = _IMPLICIT_WEIGHT * length, _EXPLICIT_WEIGHT * length
        base = _with_input(_blend(1.0, state, implicit, rates), course[step, col.INPUT_MIDDLE] / person.v_ecf)
        guess = _blend(1.0, base, implicit, rates)
        middle = solve_stage(person, kidney, course[step, col.FREE_MIDDLE], base, implicit, guess, slack)
        middle_rates = _blend(1 / implicit, middle, -1 / implicit, base)

        base = _blend(1.0, state, explicit, _blend(1.0, rates, 1.0, middle_rates))
        base = _with_input(base, course[step, col.INPUT_END] / person.v_ecf)
        guess = _blend(1.0, base, implicit, _blend(1 / MIDDLE, middle_rates, 1 - 1 / MIDDLE, rates))
        end = solve_stage(person, kidney, course[step, col.FREE_END], base, implicit, guess, slack)
        rates = _blend(1 / implicit, end, -1 / implicit, base)
        if math.isnan(end[0]):
            return NOT_CONVERGED

        while row < times_min.size and times_min[row] <= stop:
            sample = _interpolate(state, middle, end, (times_min[row] - began) / length)
            for column in range(out.shape[1]):
                out[row, column] = sample[column]
            row += 1
        state = end if stop == began + length else _interpolate(state, middle, end, (stop - began) / length)
    return SOLVED


@kernel
def integrate_many(
    course: Floats, parameters: Floats, starts: Floats, settle: bool, times_min: Floats, out: Floats
) -> NDArray[np.int64]:
    """`integrate` for each row of `parameters`. `starts` has one row for all, or one for each."""
    codes = np.empty(len(parameters), dtype=np.int64)
    for index in range(len(parameters)):
        start = starts[index % len(starts)]
        codes[index] = integrate(course, parameters[index], start, settle, times_min, out[index])
    return codes
