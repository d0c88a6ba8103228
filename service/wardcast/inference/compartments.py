"""Compartmental kinetics in closed form, for serving and estimation: one or two compartments, dosed by any route.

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

# What an input does. Its row is (time, action, amount or rate, interval, whether by mouth, duration).
EMPTY, STEADY, BOLUS, INFUSE = range(4)
_NO_MORE = (math.inf, EMPTY, 0.0, 0.0, 0.0, 0.0)
_ROUNDING = 1e-12  # what is left of a sum of infusion rates once all have stopped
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

    def half_life(self, parameters: Array) -> Array:
        """The terminal one, from parameters along the last axis."""
        return math.log(2) * parameters[..., 1] / parameters[..., 0]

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
            if dose.duration > dose.steady_interval > 0:
                raise InputError(
                    f"Patient {subject.id} has a steady-state infusion that lasts longer than its interval."
                )
            if dose.reset or dose.steady_interval:
                rows.append((dose.time, EMPTY, 0.0, 0.0, 0.0, 0.0))
            if dose.steady_interval:
                rows.append((dose.time, STEADY, dose.amount, dose.steady_interval, by_mouth, dose.duration))
            if dose.duration:
                rate = dose.amount / dose.duration
                stop = min([dose.time + dose.duration, *(time for time in resets if time > dose.time)])
                rows += [(dose.time, INFUSE, rate, 0.0, 0.0, 0.0), (stop, INFUSE, -rate, 0.0, 0.0, 0.0)]
            else:
                rows.append((dose.time, BOLUS, dose.amount, 0.0, by_mouth, 0.0))
        if not any(dose.amount for dose in subject.doses) and subject.observed.any():
            raise InputError(f"Patient {subject.id} has levels and no dose. Add their doses, or leave them out.")
        return [*sorted(rows, key=lambda row: row[0]), _NO_MORE]


class TwoCompartments(OneCompartment):
    """Adds a tissue compartment of volume `v2`, which exchanges with the blood at the clearance `q`."""

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*super().parameters, "q", "v2")

    def half_life(self, parameters: Array) -> Array:
        cl, v, q, v2 = (parameters[..., column] for column in (0, 1, -2, -1))
        total = cl / v + q / v + q / v2
        fast: Array = (total + np.sqrt(total**2 - 4 * cl / v * q / v2)) / 2
        return math.log(2) * fast * v * v2 / (cl * q)


STRUCTURES = {
    "bolus": OneCompartment(oral=False),
    "oral": OneCompartment(oral=True),
    "bolus2": TwoCompartments(oral=False),
    "oral2": TwoCompartments(oral=True),
}
PLAIN_TABLET = {"lag": 0.0, "f": 1.0}
"""What an oral model holds these at, unless it says otherwise."""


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
    inputs = np.empty((len(dose_times) + 1, len(_NO_MORE)))
    inputs[:-1], inputs[-1] = (0.0, BOLUS, 0.0, 0.0, 1.0, 0.0), _NO_MORE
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
def _steady_trough(amount: float, interval: float, duration: float, by_mouth: bool, ka: float, k: float) -> float:
    """What is in the blood just before a dose at steady state, or by mouth just before its absorption starts."""
    if by_mouth:
        left = _transition(ka, k, interval)[1] / -math.expm1(-ka * interval)
    elif duration:
        left = -math.expm1(-k * duration) / (k * duration) * math.exp(-k * (interval - duration))
    else:
        left = math.exp(-k * interval)
    return amount * left / -math.expm1(-k * interval)


@helper
def _rates(k: float, outward: float, inward: float) -> tuple[float, float]:
    """The slow and the fast rate of two compartments, given those of elimination, and to and from the tissue."""
    fast = (k + outward + inward + math.sqrt((k + outward - inward) ** 2 + 4 * outward * inward)) / 2
    return k * inward / fast, fast


@helper
def _next_input(inputs: Array, index: int, lagged: bool) -> int:
    """Doses by mouth wait for their lag, so they queue apart from the other inputs, which may overtake them."""
    while inputs[index, 0] < math.inf and (inputs[index, 1] == BOLUS and inputs[index, 4] > 0) != lagged:
        index += 1
    return index


@kernel
def _levels(who: Rows, parameters: Array, inputs: Array, first_input: Rows, times: Array, ends: Array) -> Array:
    """Levels by (row, trial, time), from parameters by (row, trial, period, parameter). NaN if any is impossible.

    With two compartments, the amount in the blood is the sum of a slow and a fast part. Each takes a fixed share of
    what comes in, and then behaves as one compartment does.
    """
    levels = np.full((len(who), parameters.shape[1], times.shape[1]), math.nan)
    oral, two = parameters.shape[3] > 4, parameters.shape[3] in (4, 7)
    for row in range(len(who)):
        patient = who[row]
        for trial in range(parameters.shape[1]):
            first, sample = first_input[patient], 0
            prompt, lagged = _next_input(inputs, first, False), _next_input(inputs, first, True)
            now = inputs[first, 0]  # every compartment is empty until then
            gut = blood = tissue = infusion = 0.0
            for period in range(ends.shape[1]):
                own, end = parameters[row, trial, period], ends[patient, period]
                ka, lag, available = (own[2], own[3], own[4]) if oral else (1.0, 0.0, 1.0)
                q, v2 = (own[-2], own[-1]) if two else (1.0, 1.0)
                if not (own[0] > 0 and own[1] > 0 and ka > 0 and lag >= 0 and available >= 0 and q > 0 and v2 > 0):
                    break
                k, k_fast, fast_share, fast, inward = own[0] / own[1], 1.0, 0.0, 0.0, q / v2
                if two:
                    k, k_fast = _rates(k, q / own[1], inward)
                    fast_share = (k_fast - inward) / (k_fast - k)
                    fast = fast_share * blood - inward * tissue / (k_fast - k)
                slow, slow_share = blood - fast, 1 - fast_share
                step = 0.0  # its shares are reused while the steps are equal, as in a regular regimen
                shares = fast_shares = (1.0, 0.0, 1.0)
                while sample < times.shape[1] and times[patient, sample] < math.inf:
                    input_time, given = inputs[prompt, 0], prompt
                    if (inputs[lagged, 0] + lag, lagged) < (input_time, prompt):
                        input_time, given = inputs[lagged, 0] + lag, lagged
                    action, amount, by_mouth = inputs[given, 1], inputs[given, 2], inputs[given, 4] > 0
                    until = max(now, min(input_time, times[patient, sample], end))
                    if until > now:
                        if until - now != step:
                            step, shares = until - now, _transition(ka, k, until - now)
                            if two:
                                fast_shares = _transition(ka, k_fast, step)
                        slow = slow_share * gut * shares[1] + slow * shares[2]
                        fast = fast_share * gut * fast_shares[1] + fast * fast_shares[2]
                        gut *= shares[0]
                        if infusion:
                            slow -= slow_share * infusion * math.expm1(-k * step) / k
                            fast -= fast_share * infusion * math.expm1(-k_fast * step) / k_fast
                        now = until
                    if end <= min(input_time, times[patient, sample]):
                        break
                    if times[patient, sample] <= input_time:
                        levels[row, trial, sample] = (slow + fast) / own[1]
                        sample += 1
                        continue
                    if action == EMPTY:
                        gut = slow = fast = 0.0
                    elif action == STEADY:
                        interval, duration = inputs[given, 3], inputs[given, 5]
                        amount *= available if by_mouth else 1.0
                        slow = slow_share * _steady_trough(amount, interval, duration, by_mouth, ka, k)
                        fast = fast_share * _steady_trough(amount, interval, duration, by_mouth, ka, k_fast)
                        if by_mouth:  # from the start of the last absorption to this dose
                            gut, since = amount / -math.expm1(-ka * interval), interval - lag
                            kept, kept_fast = _transition(ka, k, since), _transition(ka, k_fast, since)
                            slow = slow_share * gut * kept[1] + slow * kept[2]
                            fast = fast_share * gut * kept_fast[1] + fast * kept_fast[2]
                            gut *= kept[0]
                    elif action == INFUSE:
                        infusion += amount
                        if abs(infusion) < _ROUNDING * abs(amount):
                            infusion = 0.0
                    elif by_mouth:
                        gut += available * amount
                    else:
                        slow, fast = slow + slow_share * amount, fast + fast_share * amount
                    if given == prompt:
                        prompt = _next_input(inputs, given + 1, False)
                    if given == lagged or action == EMPTY:
                        lagged = _next_input(inputs, given + 1, True)
                blood = slow + fast
                if two:
                    tissue = ((k_fast - inward) * slow + (k - inward) * fast) / inward
    return levels
