"""Residual error: additive, proportional, combined or log-scale, and the likelihood of exact and censored results."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr

Array = NDArray[np.float64]

LOG_TWO_PI = float(np.log(2 * np.pi))
_SMALLEST_VARIANCE = 1e-60  # keeps a prediction of zero finite under proportional error
_SMALLEST_LEVEL = 1e-30  # and its logarithm


def safe_log(levels: Array) -> Array:
    return np.log(np.maximum(levels, _SMALLEST_LEVEL))


class Censoring(IntEnum):
    """Where the true value lies, relative to the number that was reported."""

    BELOW = -1  # "<2.0"
    NONE = 0
    ABOVE = 1  # ">6.5"


@dataclass(frozen=True)
class ErrorModel:
    """y = f (1 + e1) + e2, with independent normal e1 and e2. Each SD is one number, or one for each result."""

    additive_sd: ArrayLike = 0.0
    proportional_sd: ArrayLike = 0.0
    logarithmic: bool = False
    """Whether that holds for ln y and ln f instead."""


def additive(sd: ArrayLike) -> ErrorModel:
    return ErrorModel(additive_sd=sd)


def proportional(sd: ArrayLike) -> ErrorModel:
    return ErrorModel(proportional_sd=sd)


class Derivatives(NamedTuple):
    """Derivatives of each result's negative log likelihood with respect to its prediction."""

    slope: Array
    curvature: Array
    information: Array  # the curvature's expectation, on which FOCE builds its covariance


@dataclass(frozen=True)
class Results:
    """The results of several patients with their error sizes: one row a patient, padded to one width."""

    observed: Array
    present: NDArray[np.bool_]
    censoring: Array
    additive_variance: Array
    proportional_variance: Array
    logarithmic: bool = False

    @classmethod
    def of(cls, observed: Array, error: ErrorModel, censoring: ArrayLike | None = None) -> Self:
        """NaN in `observed` marks padding."""
        zeros = np.zeros_like(observed)
        return cls(
            observed,
            ~np.isnan(observed),
            zeros if censoring is None else zeros + np.asarray(censoring),
            zeros + np.square(error.additive_sd) + _SMALLEST_VARIANCE,
            zeros + np.square(error.proportional_sd),
            error.logarithmic,
        )

    def take(self, rows: NDArray[np.intp]) -> Self:
        """The given patients, whose row numbers must ascend."""
        if len(rows) == len(self.observed):
            return self
        *columns, _ = vars(self).values()
        observed, present, censoring, additive, proportional = (column[rows] for column in columns)
        return type(self)(observed, present, censoring, additive, proportional, self.logarithmic)

    def _logged(self) -> Self:
        return replace(self, observed=safe_log(self.observed), logarithmic=False)

    def deviance(self, predicted: Array) -> Array:
        """Minus twice each patient's log likelihood, without ln(2 pi); infinite where a prediction is not finite.

        A censored result counts by the probability of lying beyond its limit (Beal's M3 method,
        J Pharmacokinet Pharmacodyn 2001;28:481).
        """
        if self.logarithmic:
            return self._logged().deviance(safe_log(predicted))
        variance = self.additive_variance + self.proportional_variance * predicted**2
        excess = predicted - self.observed
        terms = np.log(variance) + excess**2 / variance
        if self.censoring.any():
            terms = np.where(self.censoring != 0, -2 * log_ndtr(self.censoring * excess / np.sqrt(variance)), terms)
        total = terms.sum(axis=-1, where=self.present)
        return np.where(np.isfinite(total), total, np.inf)

    def derivatives(self, predicted: Array) -> Derivatives:
        if self.logarithmic:
            slope, curvature, information = self._logged().derivatives(safe_log(predicted))
            level = np.where(self.present, np.maximum(predicted, _SMALLEST_LEVEL), 1.0)
            return Derivatives(slope / level, (curvature - slope) / level**2, information / level**2)
        precision = 1 / (self.additive_variance + self.proportional_variance * predicted**2)
        growth = self.proportional_variance * predicted * precision  # of ln SD
        excess = predicted - self.observed
        pull = excess * precision
        misfit = excess * pull
        slope = pull + growth * (1 - misfit)
        information = precision + 2 * growth**2
        curvature = (
            precision * (1 + self.proportional_variance * (1 - misfit))
            - 4 * pull * growth
            + growth**2 * (4 * misfit - 2)
        )
        if self.censoring.any():
            censored = self.censoring != 0
            margin = self.censoring * excess * np.sqrt(precision)
            margin_slope = self.censoring * np.sqrt(precision) * (1 - excess * growth)
            hazard = np.exp(-(margin**2 + LOG_TWO_PI) / 2 - log_ndtr(margin))
            bend = np.clip(hazard * (margin + hazard), 0, 1) * margin_slope**2
            slope = np.where(censored, -hazard * margin_slope, slope)
            information = np.where(censored, bend, information)
            curvature = np.where(censored, bend, curvature)
        return Derivatives(*(np.where(self.present, each, 0.0) for each in (slope, curvature, information)))
