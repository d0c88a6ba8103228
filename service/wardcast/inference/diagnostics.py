"""How well a population model describes its data: residuals and a visual predictive check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from wardcast.errors import InputError
from wardcast.inference.foce import Individual, PopulationFit, measured
from wardcast.inference.residual import Array, Censoring
from wardcast.inference.simulation import population_predictions, simulate_results
from wardcast.inference.subjects import Subject

PERCENTILES = (5, 50, 95)
_LEAST_RESULTS_IN_BIN = 15


class PredictiveCheck(NamedTuple):
    """The `PERCENTILES` of the results in each bin of time, and the 95% range of each over simulated cohorts."""

    times: Array  # each bin's median
    observed: Array  # by (percentile, bin), as are the rest
    lower: Array
    median: Array
    upper: Array

    @property
    def outside(self) -> int:
        """How many observed percentiles miss their range. About one in twenty should."""
        return int(((self.observed < self.lower) | (self.observed > self.upper)).sum())


@dataclass(frozen=True)
class Diagnostics:
    """One entry for each result, patient after patient. A censored result is given as its limit, with NaN residuals."""

    ids: list[str]
    times: Array
    observed: Array
    pred: Array
    ipred: Array
    iwres: Array
    cwres: Array
    npde: Array
    simulated: Array  # by (simulation, result)
    measurable: tuple[float, float]  # between the limits of the censored results

    def predictive_check(self, bins: int = 8) -> PredictiveCheck:
        """Bins hold about equally many results.

        Each result is scaled by its bin's median population prediction over its own, which takes out the
        differences in dose and covariates (Bergstrand et al., AAPS J 2011;13:143). Simulated results are censored as
        the observed ones were, or the limit alone would look like a misfit.
        """
        bins = max(1, min(bins, len(self.times) // _LEAST_RESULTS_IN_BIN))
        edges = np.quantile(self.times, np.linspace(0, 1, bins + 1)[1:-1])
        number = np.searchsorted(edges, self.times)
        columns = []
        for inside in (number == each for each in np.unique(number)):
            pred = self.pred[inside]
            scale = np.divide(np.median(pred), pred, out=np.ones_like(pred), where=pred > 0)
            simulated = self.simulated[:, inside].clip(*self.measurable) * scale
            percentile = np.nanpercentile if np.isnan(simulated).any() else np.percentile
            bands = np.nanpercentile(percentile(simulated, PERCENTILES, axis=1), [2.5, 50, 97.5], axis=1)
            observed = np.percentile(self.observed[inside].clip(*self.measurable) * scale, PERCENTILES)
            columns.append((np.median(self.times[inside]), observed, *bands))
        return PredictiveCheck(*(np.array(column).T for column in zip(*columns, strict=True)))


def diagnose(fit: PopulationFit, simulations: int = 1000, *, seed: int = 0) -> Diagnostics:
    subjects = fit.subjects
    preds = population_predictions(fit.model, fit.structure, subjects)
    simulated = simulate_results(fit.model, fit.structure, subjects, simulations, seed=seed)
    residuals = []
    for subject, person, pred, draws in zip(subjects, fit.individuals, preds, simulated, strict=True):
        columns, kept = np.full((3, len(pred)), np.nan), measured(subject)
        if kept.any():
            observed, fitted = subject.observed[kept], person.fitted[kept]
            jacobian = person.jacobian[:, kept] / (fitted if fit.model.error.log else 1.0)
            person = person._replace(fitted=fit.model.error.on_its_scale(fitted), jacobian=jacobian)
            columns[0, kept] = fit.model.error.weighted(observed, fitted)
            observed = fit.model.error.on_its_scale(observed)
            columns[1, kept] = _conditional_weighted(observed, person, fit.model.error.variance_at(fitted))
            columns[2, kept] = _normalised_errors(observed, fit.model.error.on_its_scale(draws[:, kept]))
        residuals.append(columns)
    iwres, cwres, npde = np.concatenate(residuals, axis=1)
    return Diagnostics(
        ids=[subject.id for subject in subjects for _ in subject.times],
        times=np.concatenate([subject.times for subject in subjects]),
        observed=np.concatenate([subject.observed for subject in subjects]),
        pred=np.concatenate(preds),
        ipred=np.concatenate([person.fitted for person in fit.individuals]),
        iwres=iwres,
        cwres=cwres,
        npde=npde,
        simulated=np.concatenate(simulated, axis=1),
        measurable=(
            max(_limits(subjects, Censoring.BELOW), default=-np.inf),
            min(_limits(subjects, Censoring.ABOVE), default=np.inf),
        ),
    )


def _limits(subjects: Sequence[Subject], side: Censoring) -> list[float]:
    return [limit for each in subjects if each.censoring is not None for limit in each.observed[each.censoring == side]]


def _conditional_weighted(observed: Array, person: Individual, residual_variance: Array) -> Array:
    """CWRES, from the model made linear at the mode (Hooker, Staatz and Karlsson, Pharm Res 2007;24:2187)."""
    expected = person.fitted - person.z @ person.jacobian
    variances, axes = np.linalg.eigh(person.jacobian.T @ person.jacobian + np.diag(residual_variance))
    return np.asarray(axes @ (axes.T @ (observed - expected) / np.sqrt(variances)))


def _normalised_errors(observed: Array, simulated: Array) -> Array:
    """NPDE: each result's rank among its simulations, all decorrelated (Brendel et al., Pharm Res 2006;23:2036)."""
    simulated = simulated[np.isfinite(simulated).all(axis=1)]
    count = len(simulated)
    if count < 2 * len(observed):
        raise InputError(f"A patient has {len(observed)} results. NPDE need at least twice as many simulations.")
    mean = simulated.mean(axis=0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(simulated, rowvar=False)))
    decorrelated = solve_triangular(root, (np.vstack([observed, simulated]) - mean).T, lower=True)
    below = (decorrelated[:, 1:] < decorrelated[:, :1]).mean(axis=1)
    return np.asarray(ndtri(np.clip(below, 0.5 / count, 1 - 0.5 / count)))
