"""First-order kinetics of a list of doses, in time that grows with the doses plus the times asked for."""

import math
from collections.abc import Iterable

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array

GRID_H = 1.0


def inflow(doses: Iterable[tuple[float, float, float]]) -> Array:
    """From each dose's (start in h, length in h, amount): rows of (hour, amount at once, change in rate), by time."""
    rows = []
    for start, length, amount in doses:
        if length > 0:
            rows += [(start, 0.0, amount / length), (start + length, 0.0, -amount / length)]
        else:
            rows.append((start, amount, 0.0))
    return np.array(sorted(rows), dtype=float).reshape(-1, 3)


@compiled
def grid(first_h: float, last_h: float) -> Array:
    """Whole hours that span the two. They do not move with either end, so no result depends on a later dose."""
    return GRID_H * np.arange(math.floor(first_h / GRID_H), math.floor(max(first_h, last_h) / GRID_H) + 1.0)


@compiled
def _after(amount: float, rate: float, elapsed_h: float, fades_h: float) -> float:
    if fades_h == math.inf:
        return amount + rate * elapsed_h
    return amount + (amount - rate * fades_h) * math.expm1(-elapsed_h / fades_h)


@compiled
def remaining(flow: Array, hours: Array, fades_h: float) -> Array:
    """What is left at each time, in any order, of an `inflow` that fades with this time constant, or never."""
    amounts, rates = np.zeros(len(flow)), np.zeros(len(flow))
    for row in range(len(flow)):
        if row:
            amounts[row] = _after(amounts[row - 1], rates[row - 1], flow[row, 0] - flow[row - 1, 0], fades_h)
            rates[row] = rates[row - 1]
        amounts[row] += flow[row, 1]
        rates[row] += flow[row, 2]
    left = np.zeros(len(hours))
    for index, row in enumerate(np.searchsorted(flow[:, 0], hours) - 1):
        if row >= 0:
            left[index] = max(_after(amounts[row], rates[row], hours[index] - flow[row, 0], fades_h), 0.0)
    return left


@compiled
def lagged(grid_h: Array, signals: Array, hours: Array, rises_h: float, falls_h: float) -> Array:
    """Each row of `signals`, given on the `grid`, after two first-order delays in series, at `hours`."""
    delayed = np.zeros((len(signals), len(hours)))
    first, second = np.zeros((len(grid_h), len(signals))), np.zeros((len(grid_h), len(signals)))
    steps = np.searchsorted(grid_h, hours, side="right") - 1
    up, down = GRID_H / rises_h, GRID_H / falls_h
    for step in range(len(grid_h) - 1):
        for row in range(len(signals)):
            first[step + 1, row] = _towards(first[step, row], signals[row, step], up, down)
            second[step + 1, row] = _towards(second[step, row], first[step, row], up, down)
    for index, step in enumerate(steps):
        if step >= 0:
            part = (hours[index] - grid_h[step]) / GRID_H
            for row in range(len(signals)):
                delayed[row, index] = _towards(second[step, row], first[step, row], part * up, part * down)
    return delayed


@compiled
def _towards(value: float, goal: float, up: float, down: float) -> float:
    return value + (goal - value) * (up if goal > value else down)
