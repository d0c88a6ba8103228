"""The search for posterior modes, vectorised over patients.

It works on whitened random effects z, whose prior is standard normal. Steps are Gauss-Newton steps, with the
curvature of the model itself learnt by secant updates (Dennis, Gay and Welsch, ACM TOMS 1981;7:348), since a
patient whom the model fits badly makes plain Gauss-Newton crawl.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.residual import Array, Results

Rows = NDArray[np.intp]
Predictor = Callable[[Rows, Array], Array]
"""Maps patients' row numbers, and z by (patient, trial, effect), to predictions by (patient, trial, result)."""

_LONGEST_STEP_SD = 3.0
_LEAST_CURVATURE = 0.5  # the prior alone gives 1
_NEAR_ENOUGH_SD = 0.02  # a search that stalls this close to the mode is limited only by the solver's noise
_KINK_STEP_SD = 2e-3  # wide enough to straddle the kink that a line search stopped short of
_BACKTRACKS = 6


class Status(StrEnum):
    CONVERGED = "converged"
    STALLED = "stalled"
    ITERATION_LIMIT = "iteration_limit"
    UNSOLVABLE = "unsolvable"

    @property
    def message(self) -> str:
        return {
            Status.CONVERGED: "The search reached the posterior mode.",
            Status.STALLED: "No nearby point is better, but the model is not smooth here: the mode is approximate.",
            Status.ITERATION_LIMIT: "The search was still moving when it stopped. Check the results and the doses.",
            Status.UNSOLVABLE: "The model could not be solved at or around the start. Check the doses and covariates.",
        }[self]

    @property
    def usable(self) -> bool:
        return self in (Status.CONVERGED, Status.STALLED)


@dataclass(frozen=True)
class SearchOptions:
    tolerance: float = 1e-4  # the distance left to the mode, in posterior SDs
    step: float = 1e-4  # of the finite differences, in prior SDs
    central: bool = False  # central differences: twice the solves, for a Jacobian good to step squared
    max_iterations: int = 60


@dataclass
class Modes:
    """Every array has one row a patient."""

    z: Array
    objective: Array
    fitted: Array
    jacobian: Array  # by (patient, effect, result)
    precision: Array  # of z, by the expected information
    bend: Array  # the secant correction to the Hessian, which warm-starts a similar search
    status: NDArray[np.object_]

    @property
    def marginal_deviance(self) -> Array:
        """Minus twice the log marginal likelihood, without ln(2 pi): each patient's share of the FOCE objective."""
        deviance: Array = self.objective + np.linalg.slogdet(self.precision)[1]
        return deviance


def find_modes(
    predict: Predictor, results: Results, start: Array, options: SearchOptions, bend: Array | None = None
) -> Modes:
    """Minimise each patient's deviance plus z'z. A trial point with a NaN prediction is backed away from."""
    with np.errstate(all="ignore"):
        return _Search(predict, results, start, options, bend).run()


def apply(matrices: Array, vectors: Array) -> Array:
    """Each patient's matrix times that patient's vector."""
    return (matrices @ vectors[..., None])[..., 0]


class _Search:
    def __init__(
        self, predict: Predictor, results: Results, start: Array, options: SearchOptions, bend: Array | None
    ) -> None:
        self.predict, self.results, self.options = predict, results, options
        patients, effects = start.shape
        self.identity = np.eye(effects)
        self.z = start.copy()
        self.fitted, self.objective = self._evaluate(np.arange(patients), self.z)
        self.jacobian = np.zeros((patients, effects, results.observed.shape[1]))
        self.bend = np.zeros((patients, effects, effects)) if bend is None else bend.copy()
        self.last_step = np.zeros_like(start)
        self.careful = np.zeros(patients, dtype=bool)  # after a failed step, use two-sided differences to detect kinks
        self.status = np.array([Status.ITERATION_LIMIT] * patients, dtype=object)

    def run(self) -> Modes:
        lost = np.flatnonzero(np.isinf(self.objective) & self.z.any(axis=1))
        if lost.size:
            self.z[lost] = 0.0
            self.fitted[lost], self.objective[lost] = self._evaluate(lost, self.z[lost])
        self.status[np.isinf(self.objective)] = Status.UNSOLVABLE
        rows = np.flatnonzero(np.isfinite(self.objective))
        for _ in range(self.options.max_iterations):
            if not rows.size:
                break
            rows = self._iterate(rows)
        information = np.nan_to_num(self.results.derivatives(self.fitted).information, posinf=0.0)
        precision = self._curvature(self.jacobian, information)
        return Modes(self.z, self.objective, self.fitted, self.jacobian, precision, self.bend, self.status)

    def _evaluate(self, rows: Rows, z: Array) -> tuple[Array, Array]:
        results = self.results.take(rows)
        fitted = np.where(results.present, self.predict(rows, z[:, None, :])[:, 0], 0.0)
        return fitted, results.deviance(fitted) + (z * z).sum(axis=1)

    def _curvature(self, jacobian: Array, weights: Array) -> Array:
        return self.identity + (jacobian * weights[:, None, :]) @ jacobian.mT

    def _iterate(self, rows: Rows) -> Rows:
        """Take one step for each of the patients, and return those who need another."""
        slope, curvature, information = self.results.take(rows).derivatives(self.fitted[rows])
        jacobian, free = self._differentiate(rows, slope)
        gradient = (apply(jacobian, slope) + self.z[rows]) * free
        hessian = self._curvature(jacobian, np.maximum(curvature, information / 4))
        broken = ~np.isfinite(hessian.sum(axis=(1, 2)) + gradient.sum(axis=1))
        if broken.any():
            jacobian[broken], gradient[broken], hessian[broken] = 0.0, 0.0, self.identity
        self._learn_bend(rows, np.nan_to_num(apply(jacobian - self.jacobian[rows], slope)))
        self.jacobian[rows] = jacobian

        hessian = np.where(free[:, :, None] & free[:, None, :], hessian + self.bend[rows], self.identity)
        values, vectors = np.linalg.eigh(hessian)
        step = -apply(vectors, apply(vectors.mT, gradient) / np.maximum(np.abs(values), _LEAST_CURVATURE))
        distance = np.sqrt(np.abs((gradient * step).sum(axis=1)))
        moving = distance > self.options.tolerance
        self.status[rows[~moving]] = Status.CONVERGED
        self.status[rows[broken]] = Status.UNSOLVABLE
        if not moving.any():
            return rows[:0]

        rows, step, gradient, distance = rows[moving], step[moving], gradient[moving], distance[moving]
        step /= np.maximum(1.0, np.abs(step).max(axis=1) / _LONGEST_STEP_SD)[:, None]
        before = self.objective[rows]
        shares = self._line_search(rows, step, 2 * (gradient * step).sum(axis=1))
        stuck = (shares == 0) | ((shares < 1) & (before - self.objective[rows] < self.options.tolerance**2))
        near = distance < _NEAR_ENOUGH_SD
        finished = stuck & (self.careful[rows] | (distance < 10 * self.options.tolerance))
        self.status[rows[finished]] = Status.STALLED
        self.status[rows[finished & near]] = Status.CONVERGED
        troubled = rows[stuck | (shares < 0.05)]
        self.careful[troubled], self.bend[troubled], self.last_step[troubled] = True, 0.0, 0.0
        return np.compress(~finished, rows)

    def _quotients(self, rows: Rows, side: int) -> Array:
        step = side * np.maximum(self.options.step, self.careful[rows] * _KINK_STEP_SD)[:, None, None]
        shifted = self.predict(rows, self.z[rows][:, None, :] + step * self.identity)
        return np.where(self.results.present[rows][:, None, :], (shifted - self.fitted[rows][:, None, :]) / step, 0.0)

    def _differentiate(self, rows: Rows, slope: Array) -> tuple[Array, NDArray[np.bool_]]:
        """The Jacobian, and which effects are free to move: one is fixed if the objective rises on both sides."""
        ahead = self._quotients(rows, +1)
        free = np.ones(ahead.shape[:2], dtype=bool)
        wary = self.careful[rows] | ~np.isfinite(ahead.sum(axis=(1, 2)))
        both_sides = wary | self.options.central
        if not both_sides.any():
            return ahead, free
        behind = ahead.copy()
        behind[both_sides] = self._quotients(rows[both_sides], -1)
        if wary.any():
            walled_ahead, walled_behind = (~np.isfinite(side.sum(axis=2)) for side in (ahead, behind))
            ahead[walled_ahead] = behind[walled_ahead]
            behind[walled_behind] = ahead[walled_behind]
            rises_ahead = walled_ahead | (apply(ahead, slope) + self.z[rows] > 0)
            rises_behind = walled_behind | (apply(behind, slope) + self.z[rows] < 0)
            free = ~(rises_ahead & rises_behind & wary[:, None])
        return (ahead + behind) / 2, free

    def _learn_bend(self, rows: Rows, change: Array) -> None:
        """Powell's symmetric update, after shrinking what was learnt where the misfit was larger."""
        step, bend = self.last_step[rows], self.bend[rows]
        length = (step * step).sum(axis=1)
        if not (informative := length > (10 * self.options.step) ** 2).any():
            return
        direction = step / length[:, None]
        size = np.abs((step * change).sum(axis=1) / (step * apply(bend, step)).sum(axis=1))
        bend = bend * np.fmin(1.0, size)[:, None, None]
        miss = change - apply(bend, step)
        half = (miss - direction * (miss * step).sum(axis=1, keepdims=True) / 2)[:, :, None] * direction[:, None, :]
        self.bend[rows[informative]] = (bend + half + half.mT)[informative]

    def _line_search(self, rows: Rows, step: Array, descent: Array) -> Array:
        """Move each patient along their step, backtracking by parabolas. Returns the share taken, 0 on failure."""
        shares = np.ones(len(rows))
        waiting = np.arange(len(rows))
        for _ in range(_BACKTRACKS):
            who, share = rows[waiting], shares[waiting]
            move = share[:, None] * step[waiting]
            fitted, objective = self._evaluate(who, self.z[who] + move)
            change, promised = objective - self.objective[who], share * descent[waiting]
            good = change <= 0.05 * promised
            moved = who[good]
            self.z[moved] += move[good]
            self.fitted[moved], self.objective[moved], self.last_step[moved] = fitted[good], objective[good], move[good]
            waiting = waiting[~good]
            if not waiting.size:
                break
            shares[waiting] *= np.clip(promised / (2 * (promised - change)), 0.2, 0.5)[~good]
        shares[waiting] = 0.0
        return shares
