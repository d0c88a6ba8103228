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
from wardcast.monitors.potassium.qsp import lanes
from wardcast.monitors.potassium.qsp.constants import Parameters
from wardcast.monitors.potassium.qsp.course import MIDDLE, Floats
from wardcast.monitors.potassium.qsp.lanes import LANES, Table, get, put
from wardcast.monitors.potassium.qsp.stage import NO_STATE, State, kidney_at, person_in, solve_stage

SOLVED, BAD_PARAMETERS, BAD_TIMES, NOT_CONVERGED = range(4)

TYPICAL = tuple(Parameters())
INSTANT_MIN, FOREVER_MIN = 1e-4, 1e12

_IMPLICIT_WEIGHT = MIDDLE / 2
_EXPLICIT_WEIGHT = (1 - _IMPLICIT_WEIGHT) / 2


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


@helper
def _rates(table: Table, lane: int, minutes: float) -> State:
    """Those of the stage that has just been solved."""
    return _blend(1 / minutes, get(table, lanes.STAGE, lane), -1 / minutes, get(table, lanes.BASE, lane))


@kernel
def _relax(table: Table, count: int, inputs: Floats, free: float, minutes: float) -> None:
    """Sets the kidneys for these inputs, and takes one implicit step from the state."""
    gfr, sodium = inputs[col.GFR], inputs[col.SODIUM]
    for lane in range(count):
        put(table, lanes.KIDNEY, lane, kidney_at(person_in(table, lane), gfr, sodium))
        put(table, lanes.BASE, lane, get(table, lanes.STATE, lane))
        put(table, lanes.STAGE, lane, get(table, lanes.STATE, lane))
    solve_stage(table, count, free, minutes, 1.0)
    for lane in range(count):
        put(table, lanes.RATES, lane, _rates(table, lane, minutes))


@helper
def _take_step(table: Table, count: int, inputs: Floats) -> None:
    """Leaves the step's two stages in `MIDDLE_STAGE` and `STAGE`."""
    implicit, explicit = _IMPLICIT_WEIGHT * inputs[col.LENGTH], _EXPLICIT_WEIGHT * inputs[col.LENGTH]
    # Potassium doses are added as amounts, so all of each arrives whatever the steps.
    by_middle, by_end = inputs[col.INPUT_MIDDLE], inputs[col.INPUT_END]
    for lane in range(count):
        state, rates = get(table, lanes.STATE, lane), get(table, lanes.RATES, lane)
        base = _with_input(_blend(1.0, state, implicit, rates), by_middle / person_in(table, lane).v_ecf)
        put(table, lanes.BASE, lane, base)
        put(table, lanes.STAGE, lane, _blend(1.0, base, implicit, rates))
    solve_stage(table, count, inputs[col.FREE_MIDDLE], implicit, inputs[col.SLACK])
    for lane in range(count):
        rates, middle_rates = get(table, lanes.RATES, lane), _rates(table, lane, implicit)
        base = _blend(1.0, get(table, lanes.STATE, lane), explicit, _blend(1.0, rates, 1.0, middle_rates))
        base = _with_input(base, by_end / person_in(table, lane).v_ecf)
        end_rates = _blend(1 / MIDDLE, middle_rates, 1 - 1 / MIDDLE, rates)
        put(table, lanes.MIDDLE_STAGE, lane, get(table, lanes.STAGE, lane))
        put(table, lanes.BASE, lane, base)
        put(table, lanes.STAGE, lane, _blend(1.0, base, implicit, end_rates))
    solve_stage(table, count, inputs[col.FREE_END], implicit, inputs[col.SLACK])
    for lane in range(count):
        put(table, lanes.RATES, lane, _rates(table, lane, implicit))


@helper
def _within_step(table: Table, lane: int, share: float) -> State:
    stages = get(table, lanes.STATE, lane), get(table, lanes.MIDDLE_STAGE, lane), get(table, lanes.STAGE, lane)
    return _interpolate(*stages, share)


@helper
def _follow(table: Table, course: Floats, times_min: Floats, out: Floats) -> None:
    count, row = lanes.filled_up(len(out)), 0
    for step in range(len(course)):
        if row == times_min.size:
            break
        inputs = course[step]
        began, length, stop = inputs[col.START], inputs[col.LENGTH], inputs[col.STOP]
        if inputs[col.AFTER_EVENT]:
            _relax(table, count, inputs, inputs[col.FREE_START], INSTANT_MIN)
        _take_step(table, count, inputs)
        while row < times_min.size and times_min[row] <= stop:
            share = (times_min[row] - began) / length
            if out.shape[2] == 1:
                for lane in range(len(out)):
                    out[lane, row, 0] = _within_step(table, lane, share)[0]
            else:
                for lane in range(len(out)):
                    for column, value in enumerate(_within_step(table, lane, share)):
                        out[lane, row, column] = value
            row += 1
        share = 1.0 if stop == began + length else (stop - began) / length
        for lane in range(count):
            put(table, lanes.STATE, lane, _within_step(table, lane, share))


@kernel
def integrate(
    course: Floats, parameters: Floats, starts: Floats, settle: bool, times_min: Floats, out: Floats
) -> NDArray[np.int64]:
    """Solve each row of `parameters`, and return the outcomes' codes.

    A row holds the first five of `Parameters`, or all ten. The course begins in the state `starts`, which has one row
    for all or one for each; or with `settle` in the drug-free steady state for its first GFR and sodium. `out` is by
    set and sorted time, and gets the first state or all five, in mEq/mL. What is not reached is NaN.
    """
    codes, earlier = np.full(len(parameters), SOLVED), course[0, col.START]
    for time_min in times_min:
        if not earlier <= time_min <= course[-1, col.STOP]:
            codes[:], out[:] = BAD_TIMES, math.nan
            return codes
        earlier = time_min
    table = np.empty(lanes.ROWS * LANES)
    for first in range(0, len(parameters), LANES):
        count, table[:] = min(LANES, len(parameters) - first), math.nan
        for lane in range(count):
            person, start = parameters[first + lane], starts[(first + lane) % len(starts)]
            for index, typical in enumerate(TYPICAL):
                table[(lanes.INDIVIDUAL + index) * LANES + lane] = person[index] if index < len(person) else typical
            put(table, lanes.STATE, lane, (start[0], start[1], start[2], start[3], start[4]))
            if not _acceptable(person):
                codes[first + lane] = BAD_PARAMETERS
                put(table, lanes.STATE, lane, NO_STATE)
        if settle:
            _relax(table, lanes.filled_up(count), course[0], 1.0, FOREVER_MIN)
            for lane in range(count):
                put(table, lanes.STATE, lane, get(table, lanes.STAGE, lane))
        _follow(table, course, times_min, out[first : first + count])
        for lane in range(count):
            if codes[first + lane] == SOLVED and math.isnan(table[lanes.STATE * LANES + lane]):
                codes[first + lane] = NOT_CONVERGED
    return codes
