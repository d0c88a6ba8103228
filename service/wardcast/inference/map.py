"""One patient's maximum a posteriori (MAP) estimate, with its Laplace covariance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wardcast.inference.residual import Array, ErrorModel, Results
from wardcast.inference.search import Rows, SearchOptions, Status, find_modes

__all__ = ["MapFit", "Status", "covariance_root", "fit_map"]


@dataclass(frozen=True)
class MapFit:
    """Check `ok` first. An unsolvable fit holds the prior's covariance, and may have an infinite objective."""

    eta: Array
    covariance: Array
    objective: float  # sum of [ln v + (y - f)^2 / v], plus eta' inv(Omega) eta
    fitted: Array
    status: Status
    ofv: float  # objective + ln det Omega + ln det H: NONMEM's individual objective under FOCE with interaction

    @property
    def ok(self) -> bool:
        return self.status.usable


def covariance_root(omega: ArrayLike) -> Array:
    """L with L L' = Omega, given as a matrix or as its diagonal. An effect with no variance gets no column."""
    matrix = np.asarray(omega, dtype=float)
    if matrix.ndim < 2:
        matrix = np.diag(np.atleast_1d(matrix))
    varies = np.diag(matrix) != 0
    root = np.zeros((len(matrix), varies.sum()))
    root[varies] = np.linalg.cholesky(matrix[np.ix_(varies, varies)])
    return root


def fit_map(
    predict: Callable[[Array], ArrayLike],
    observed: ArrayLike,
    omega: ArrayLike,
    error: ErrorModel,
    *,
    censoring: ArrayLike | None = None,
    batched: bool = False,
    tolerance: float = 1e-4,
    max_iterations: int = 60,
) -> MapFit:
    """Find the eta that minimises sum of [ln v + (y - f)^2 / v] + eta' inv(Omega) eta.

    Args:
        predict: maps eta to one prediction for each result, or to NaN where the model cannot be solved.
        observed: the results; for a censored one, its limit. With none, the fit is the prior.
        omega: the prior covariance of eta, or its diagonal. An eta with no variance stays at zero.
        error: the residual error, whose SDs may differ from result to result.
        censoring: a `Censoring` value for each result.
        batched: `predict` takes etas by (trial, eta), and returns predictions by (trial, result).
        tolerance: stop this close to the mode, in posterior SDs.
        max_iterations: each costs about one solve more than there are etas.
    """
    values = np.asarray(observed, dtype=float).reshape(1, -1)
    if not np.isfinite(values).all():
        raise ValueError("every observed value must be a finite number")
    root = covariance_root(omega)
    results = Results.of(values, error, censoring)

    def predict_whitened(_: Rows, z: Array) -> Array:
        etas = z[0] @ root.T
        if not values.size or not len(etas):
            return np.empty((1, len(etas), values.size))
        predicted = predict(etas) if batched else [predict(eta) for eta in etas]
        return np.asarray(predicted, dtype=float).reshape(1, len(etas), values.size)

    options = SearchOptions(tolerance, max_iterations=max_iterations)
    modes = find_modes(predict_whitened, results, np.zeros((1, root.shape[1])), options)
    return MapFit(
        eta=root @ modes.z[0],
        covariance=root @ np.linalg.solve(modes.precision[0], root.T),
        objective=float(modes.objective[0]),
        fitted=modes.fitted[0],
        status=modes.status[0],
        ofv=float(modes.marginal_deviance[0]),
    )
