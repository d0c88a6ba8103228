"""Compartmental kinetics in closed form, for serving and estimation: one compartment, dosed directly or by mouth.

Amounts are carried from one event to the next, so parameters may change with covariates and occasions. Any one
unit of time will do.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wardcast.errors import InputError
from wardcast.inference.batch import padded
from wardcast.inference.compiled import helper, kernel
from wardcast.inference.residual import Array
from wardcast.inference.search import Rows
from wardcast.inference.subjects import Solver, Subject

# What an input does. Its row is (time, action, amount or rate, interval, whether it is given by mouth).
EMPTY, STEADY, BOLUS, INFUSE = range(4)
_NO_MORE = (math.inf, EMPTY, 0.0, 0.0, 0.0)
_Transition = tuple[float, float, float]


@dataclass(frozen=True)
class OneCompartment:
    """With `oral`, compartment 1 is the gut and 2 the blood. A level is `scale` times amount over volume."""

    oral: bool
    scale: float = 1.0
    smooth: bool = True

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("cl", "v", "ka", "lag", "f") if self.oral else ("cl", "v")

    def solver(self, subjects: Sequence[Subject], periods: Sequence[Array]) -> Solver:
        by_subject = [self._inputs(subject) for subject in subjects]
        inputs = np.array([row for rows in by_subject for row in rows], dtype=float)
        first_input = np.cumsum([0, *map(len, by_subject)])
        times = padded([subject.times for subject in subjects], math.inf)
        ends = padded([np.append(starts[1:], math.inf) for starts in periods], math.inf)

        def solve(who: Rows, parameters: Array) -> Array:
            return self.scale * _levels(who, np.ascontiguousarray(parameters), inputs, first_input, times, ends)

        return solve

    def _inputs(self, subject: Subject) -> list[tuple[float, ...]]:
        rows: list[tuple[float, ...]] = []
        resets = [dose.time for dose in subject.doses if dose.reset or dose.steady_interval]
        for dose in subject.doses:
            by_mouth = self.oral and dose.compartment == 1
            if dose.amount and not 1 <= dose.compartment <= 1 + self.oral:
                known = "1 is the gut and 2 the blood" if self.oral else "its only one is 1"
                raise InputError(
                    f"Patient {subject.id} has a dose in compartment {dose.compartment}. In this model {known}."
                )
            if dose.duration and by_mouth:
                raise InputError(f"Patient {subject.id} has an infusion into the gut. Give it compartment 2.")
            if dose.reset or dose.steady_interval:
                rows.append((dose.time, EMPTY, 0.0, 0.0, 0.0))
            if dose.steady_interval:
                rows.append((dose.time, STEADY, dose.amount, dose.steady_interval, by_mouth))
            if dose.duration:
                rate = dose.amount / dose.duration
                stop = min([dose.time + dose.duration, *(time for time in resets if time > dose.time)])
                rows += [(dose.time, INFUSE, rate, 0.0, 0.0), (stop, INFUSE, -rate, 0.0, 0.0)]
            else:
                rows.append((dose.time, BOLUS, dose.amount, 0.0, by_mouth))
        if not any(dose.amount for dose in subject.doses) and subject.observed.any():
            raise InputError(f"Patient {subject.id} has levels and no dose. Add their doses, or leave them out.")
        return [*sorted(rows, key=lambda row: row[0]), _NO_MORE]


def oral_levels(
    cl: ArrayLike,
    v: ArrayLike,
    ka: ArrayLike,
    dose_times: Array,
    amounts: ArrayLike,
    times: Array,
    changes: ArrayLike = (),
) -> Array:
    """One patient's levels by (set, time) after oral doses. Times ascend, and a sample precedes a dose at its time.

    `cl` is by (set, period), and `v` and `ka` broadcast to it. A new period starts at each of the `changes`.
    """
    parameters = np.empty((1, *np.shape(cl), 5))
    for column, values in enumerate((cl, v, ka, 0.0, 1.0)):
        parameters[..., column] = values
    inputs = np.empty((len(dose_times) + 1, 5))
    inputs[:-1], inputs[-1] = (0.0, BOLUS, 0.0, 0.0, 1.0), _NO_MORE
    inputs[:-1, 0], inputs[:-1, 2] = dose_times, amounts
    first, ends = np.zeros(1, np.intp), np.concatenate([np.asarray(changes), [math.inf]])
    levels: Array = _levels(first, parameters, inputs, first, np.array([times], float), ends[None])[0]
    return levels


def oral_steady_trough(dose: ArrayLike, interval: float, clearance: ArrayLike, volume: float, ka: float) -> Array:
    """The level just before an oral dose at steady state. `ka` must differ from the elimination rate."""
    k = np.divide(clearance, volume)
    left = 1 / np.expm1(k * interval) - 1 / math.expm1(ka * interval)
    trough: Array = np.multiply(dose, ka / (ka - k) * left / volume)
    return trough


@helper
def _transition(ka: float, k: float, elapsed: float) -> _Transition:
    """The shares that stay in the gut, pass from gut to blood, and stay in the blood. Exact when ka nears k, too."""
    in_gut, in_blood, gap = math.exp(-ka * elapsed), math.exp(-k * elapsed), abs(ka - k) * elapsed
    return in_gut, ka * elapsed * max(in_gut, in_blood) * (-math.expm1(-gap) / gap if gap > 0 else 1.0), in_blood


@helper
def _advance(gut: float, blood: float, shares: _Transition) -> tuple[float, float]:
    return gut * shares[0], gut * shares[1] + blood * shares[2]


@helper
def _steady_peak(amount: float, by_mouth: bool, ka: float, k: float, interval: float) -> tuple[float, float]:
    """The amounts in gut and blood just after a dose at steady state."""
    if not by_mouth:
        return 0.0, amount / -math.expm1(-k * interval)
    gut = amount / -math.expm1(-ka * interval)
    return gut, gut * _transition(ka, k, interval)[1] / -math.expm1(-k * interval)


@helper
def _next_input(inputs: Array, index: int, lagged: bool) -> int:
    """Doses by mouth wait for their lag, so they queue apart from the other inputs, which may overtake them."""
    while inputs[index, 0] < math.inf and (inputs[index, 1] == BOLUS and inputs[index, 4] > 0) != lagged:
        index += 1
    return index


@kernel
def _levels(who: Rows, parameters: Array, inputs: Array, first_input: Rows, times: Array, ends: Array) -> Array:
    """Levels by (row, trial, time), from parameters by (row, trial, period, parameter). NaN if any is impossible."""
    levels = np.full((len(who), parameters.shape[1], times.shape[1]), math.nan)
    oral = parameters.shape[3] > 2
    for row in range(len(who)):
        patient = who[row]
        for trial in range(parameters.shape[1]):
            first, sample = first_input[patient], 0
            prompt, lagged = _next_input(inputs, first, False), _next_input(inputs, first, True)
            now = inputs[first, 0]  # every compartment is empty until then
            gut = blood = infusion = 0.0
            for period in range(ends.shape[1]):
                own, end = parameters[row, trial, period], ends[patient, period]
                ka, lag, available = (own[2], own[3], own[4]) if oral else (1.0, 0.0, 1.0)
                if not (own[0] > 0 and own[1] > 0 and ka > 0 and lag >= 0 and available >= 0):
                    break
                k = own[0] / own[1]
                step, shares = 0.0, (1.0, 0.0, 1.0)  # reused while the steps are equal, as in a regular regimen
                while sample < times.shape[1] and times[patient, sample] < math.inf:
                    input_time, given = inputs[prompt, 0], prompt
                    if (inputs[lagged, 0] + lag, lagged) < (input_time, prompt):
                        input_time, given = inputs[lagged, 0] + lag, lagged
                    action, amount, by_mouth = inputs[given, 1], inputs[given, 2], inputs[given, 4] > 0
                    until = max(now, min(input_time, times[patient, sample], end))
                    if until > now:
                        if until - now != step:
                            step, shares = until - now, _transition(ka, k, until - now)
                        gut, blood = _advance(gut, blood, shares)
                        if infusion:
                            blood -= infusion * math.expm1(-k * step) / k
                        now = until
                    if end <= min(input_time, times[patient, sample]):
                        break
                    if times[patient, sample] <= input_time:
                        levels[row, trial, sample] = blood / own[1]
                        sample += 1
                        continue
                    if action == EMPTY:
                        gut = blood = 0.0
                    elif action == STEADY:
                        interval = inputs[given, 3]
                        gut, blood = _steady_peak(amount * (available if by_mouth else 1.0), by_mouth, ka, k, interval)
                        gut, blood = _advance(gut, blood, _transition(ka, k, interval - (lag if by_mouth else 0.0)))
                    elif action == INFUSE:
                        infusion += amount
                    elif by_mouth:
                        gut += available * amount
                    else:
                        blood += amount
                    if given == prompt:
                        prompt = _next_input(inputs, given + 1, False)
                    if given == lagged or action == EMPTY:
                        lagged = _next_input(inputs, given + 1, True)
    return levels
