"""The bounded optimiser of the population parameters.

The objective is a sum over patients, so the spread of their gradients estimates its Hessian (Berndt, Hall, Hall and
Hausman, Ann Econ Soc Meas 1974;3:653). That needs no scaling by the user. Near the minimum, BFGS updates refine it.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from wardcast.inference.coordinates import Coordinates
from wardcast.inference.objective import Evaluation, Objective
from wardcast.inference.residual import Array

_LONGEST_STEP = 1.0
_NEAR_FALL = 5.0  # once a step gains less than this, the objective is close enough to a parabola for BFGS
_NEGLIGIBLE_FALL = 0.1  # far below the 3.84 that a likelihood ratio test needs
_BACKTRACKS = 4
_RESTARTS = 3


class Ending(StrEnum):
    CONVERGED = "converged"
    STALLED = "stalled"
    ITERATION_LIMIT = "iteration_limit"

    @property
    def message(self) -> str:
        return {
            Ending.CONVERGED: "The search converged.",
            Ending.STALLED: "The search found no better values, but the slope there is not zero. Try other starts.",
            Ending.ITERATION_LIMIT: "The search was still moving when it stopped. Start again from these estimates.",
        }[self]


class Minimum(NamedTuple):
    x: Array
    point: Evaluation
    scores: Array  # each patient's gradient, by (coordinate, patient)
    ending: Ending
    iterations: int


def bounded_step(gradient: Array, hessian: Array, lower: Array, upper: Array) -> Array:
    """The step from `lower` to `upper` that minimises the quadratic with this gradient and Hessian."""
    root = np.linalg.cholesky(hessian)
    step: Array = lsq_linear(root.T, -solve_triangular(root, gradient, lower=True), (lower, upper), method="bvls").x
    return step


class Minimiser:
    def __init__(self, objective: Objective, coordinates: Coordinates, weights: Array) -> None:
        self.objective, self.coordinates, self.weights = objective, coordinates, weights

    def run(
        self, point: Evaluation, max_iterations: int, on_iteration: Callable[[float], None], low_enough: float = -np.inf
    ) -> Minimum:
        x, tolerance = self.coordinates.start, self.objective.accuracy.tolerance
        scores = self._scores(x, point)
        hessian, fresh, restarts = self._outer_product(scores), True, 0
        for iteration in range(max_iterations):
            if self._total(point) < low_enough:
                return Minimum(x, point, scores, Ending.ITERATION_LIMIT, iteration)
            gradient = scores @ self.weights
            step, promised = self._step(x, gradient, hessian)
            moved = self._line_search(x, point, step, float(gradient @ step)) if promised > tolerance else None
            if moved is None:
                outer = self._outer_product(scores)
                left = self._step(x, gradient, outer)[1]
                if not fresh and left > 10 * tolerance:
                    hessian, fresh = outer, True
                    continue
                better = self.objective.with_better_modes(self.coordinates.values(x), point)
                if better is None or (restarts := restarts + 1) > _RESTARTS:
                    ending = Ending.CONVERGED if left < max(_NEGLIGIBLE_FALL, 50 * tolerance) else Ending.STALLED
                    return Minimum(x, point, scores, ending, iteration)
                moved = x, better
            step, fall = moved[0] - x, self._total(point) - self._total(moved[1])
            x, point = moved
            on_iteration(self._total(point))
            scores = self._scores(x, point)
            if fresh := fall > _NEAR_FALL or not step.any():
                hessian = self._outer_product(scores)
            else:
                hessian = _damped_bfgs(hessian, step, scores @ self.weights - gradient)
        return Minimum(x, point, scores, Ending.ITERATION_LIMIT, max_iterations)

    def _total(self, point: Evaluation) -> float:
        return float(point.shares @ self.weights)

    def _scores(self, x: Array, point: Evaluation) -> Array:
        """Central differences, or one-sided ones beside a bound or values at which the model cannot be solved."""
        shift = self.objective.accuracy.gradient_step * np.eye(len(x))
        trials = np.clip(np.stack([x + shift, x - shift]), self.coordinates.lower, self.coordinates.upper)
        shares = self.objective.around(self.coordinates.values(np.concatenate(trials)), point).reshape(2, len(x), -1)
        solved = np.isfinite(shares)
        rise = np.where(solved, shares - point.shares, 0.0)
        run = (solved * np.abs(trials - x).sum(axis=2, keepdims=True)).sum(axis=0)
        scores: Array = np.divide(rise[0] - rise[1], run, out=np.zeros_like(run), where=run > 0)
        return scores

    def _outer_product(self, scores: Array) -> Array:
        spread = scores - np.average(scores, axis=1, weights=self.weights)[:, None]
        product = (spread * self.weights) @ spread.T / 2
        return product + np.diag(1e-3 * np.diag(product) + 1e-4)

    def _step(self, x: Array, gradient: Array, hessian: Array) -> tuple[Array, float]:
        """The bounded Newton step, and the decrease that the quadratic model predicts."""
        box = np.clip([self.coordinates.lower - x, self.coordinates.upper - x], -_LONGEST_STEP, _LONGEST_STEP)
        step = bounded_step(gradient, hessian, *box)
        return step, -float(step @ (gradient + hessian @ step / 2))

    def _line_search(self, x: Array, point: Evaluation, step: Array, slope: float) -> tuple[Array, Evaluation] | None:
        def attempt(share: float) -> tuple[tuple[Array, Evaluation], float]:
            lower, upper = self.coordinates.lower, self.coordinates.upper
            trial = np.clip(x + share * step, lower, upper)
            trial = np.where(trial - lower < 1e-9, lower, np.where(upper - trial < 1e-9, upper, trial))
            found = self.objective.at(self.coordinates.values(trial), point)
            return (trial, found), self._total(found) - self._total(point)

        share = 1.0
        best, change = attempt(share)
        while change < 0.7 * share * slope and 2 * share * np.abs(step).max() <= 2 * _LONGEST_STEP:
            further, further_change = attempt(2 * share)
            if further_change >= change:
                return best
            share, best, change = 2 * share, further, further_change
        for _ in range(_BACKTRACKS):
            if change < 0.05 * share * slope:
                return best
            share *= float(np.clip(share * slope / (2 * (share * slope - change)), 0.15, 0.5))
            best, change = attempt(share)
        return best if change < -self.objective.accuracy.tolerance else None


def _damped_bfgs(hessian: Array, step: Array, change: Array) -> Array:
    """Powell's damping keeps the Hessian positive definite (Nocedal and Wright, Numerical Optimization, 18.3)."""
    expected = hessian @ step
    curvature, measured = step @ expected, step @ change
    if measured < 0.2 * curvature:
        change = expected + 0.8 * curvature / (curvature - measured) * (change - expected)
    updated: Array = hessian - np.outer(expected, expected) / curvature + np.outer(change, change) / (step @ change)
    return updated + 1e-9 * np.diag(np.diag(updated))
