"""The constrained ARX model, reconstructed after McAllister et al., Processes 2018;6:60.

In weekly steps, y[t+1] = a y[t] + c + sum over k of b[k] u[t-k+1], with u in thousands of IU.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import lsq_linear

from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin.agents import Dosing
from wardcast.monitors.hemoglobin.history import CannotAssessError, Treatment

LAGS = 8
PEAK_LAGS = (2, 3, 4)
PERSISTENCE = (0.7, 0.99)
LEAST_PEAK_G_DL_PER_KIU = 0.005
MIN_RESULTS = 12
LEAST_DOSE_RANGE = 0.1
LEAST_WEEKLY_SD_G_DL = 0.15
# Residuals omit the coefficients' uncertainty, which grows with the horizon. Set in simulation.
MISFIT_SD_G_DL_WEEK = 0.08
_CHECKED_WEEKS = 12
_FREE_PARAMETERS = 5  # about as many as the constraints leave free


class Coefficients(NamedTuple):
    persistence: float
    intercept: float
    response: Array
    """By lag, from 1."""


def fit_coefficients(levels: Array, lagged_doses: Array) -> Coefficients:
    """Least squares, with a response that is positive and has one peak. Row t of the doses leads to level t + 1."""
    lags = np.arange(1, LAGS + 1)
    candidates = []
    for peak in PEAK_LAGS:
        # Every single-peaked response is a sum of plateaus that contain the peak.
        plateaus = np.array([(first <= lags) & (lags <= last) for first in lags[:peak] for last in lags[peak - 1 :]]).T
        floor = LEAST_PEAK_G_DL_PER_KIU * (lags == peak)
        design = np.column_stack([levels[:-1], np.ones(len(lagged_doses)), lagged_doses @ plateaus])
        lower, upper = np.zeros(design.shape[1]), np.full(design.shape[1], np.inf)
        lower[0], upper[0] = PERSISTENCE
        best = lsq_linear(design, levels[1:] - lagged_doses @ floor, (lower, upper), method="bvls", max_iter=200)
        candidates.append((best.cost, Coefficients(best.x[0], best.x[1], floor + plateaus @ best.x[2:])))
    return min(candidates, key=lambda candidate: candidate[0])[1]


class ArxFit:
    """Weeks count from the newest result. Results are interpolated to weeks, and errors taken from real ones."""

    def __init__(self, history: Treatment) -> None:
        if len(history.days) < MIN_RESULTS:
            raise CannotAssessError(
                f"Too little history: the ARX model needs results on {MIN_RESULTS} days, and has {len(history.days)}."
            )
        self._newest_day, self._newest = history.days[-1], history.levels[-1]
        self._kiu_per_unit = history.drug.epoetin_iu / 1000
        self.noise_sd = history.noise_sd
        weeks = np.arange(-int((self._newest_day - history.days[0]) // 7), 1)
        lagged = self._lagged(history.dosing, weeks[0], 0)
        monthly = lagged[:, :4].sum(axis=1)
        if np.ptp(monthly) <= LEAST_DOSE_RANGE * monthly.mean():
            raise CannotAssessError("The dose has not changed, so the ARX model cannot learn what it does.")
        levels = np.interp(weeks, self._weeks(history.days), history.levels)
        self._model = model = fit_coefficients(levels, lagged)
        self._weekly_variance = self._variance_from_results(history, weeks.astype(float), self._run(levels[0], lagged))
        self.eta = {"a": float(model.persistence), "c": float(model.intercept)} | {
            f"b{lag}": float(value) for lag, value in enumerate(model.response, 1)
        }
        self.eta_covariance = np.empty((0, 0))

    def _weeks(self, days: Array) -> Array:
        weeks: Array = (days - self._newest_day) / 7
        return weeks

    def _lagged(self, dosing: Dosing, first_week: int, end_week: int) -> Array:
        """The doses of each week and those before it. Before the record, the first four weeks' mean is assumed."""
        # A dose follows that day's sample, so it belongs to the week that starts then, whatever the hour.
        dose_weeks = np.floor(self._weeks(dosing.days + 0.5))
        weeks = np.arange(first_week - LAGS + 1, end_week)
        totals = (dose_weeks == weeks[:, None]) @ dosing.amounts
        totals[weeks < dose_weeks[0]] = dosing.amounts[dosing.days < dosing.days[0] + 27.5].sum() / 4
        return sliding_window_view(totals * self._kiu_per_unit, LAGS)[:, ::-1]

    def _run(self, level: float, lagged: Array) -> Array:
        levels = [level]
        for drive in self._model.intercept + lagged @ self._model.response:
            levels.append(self._model.persistence * levels[-1] + drive)
        return np.array(levels)

    def _variance_from_results(self, history: Treatment, weeks: Array, free_run: Array) -> float:
        """The weekly disturbance that explains the errors of forecasts from each result to the later ones."""
        at, a = self._weeks(history.days), self._model.persistence
        misses = history.levels - np.interp(at, weeks, free_run)
        ahead = at[:, None] - at
        later, earlier = np.nonzero((ahead > 0) & (ahead <= _CHECKED_WEEKS))
        kept = a ** ahead[later, earlier]
        squares = (
            (misses[later] - kept * misses[earlier]) ** 2 * (len(at) + _FREE_PARAMETERS) / (len(at) - _FREE_PARAMETERS)
        )
        excess = (squares - self.noise_sd**2 * (1 + kept**2)).sum()
        return float(max(LEAST_WEEKLY_SD_G_DL**2, excess / max(1.0, ((1 - kept**2) / (1 - a**2)).sum())))

    def mean(self, days: Array, dosing: Dosing) -> Array:
        weeks = self._weeks(days)
        levels = self._run(self._newest, self._lagged(dosing, 0, math.floor(weeks[-1]) + 1))
        return np.asarray(np.interp(weeks, np.arange(len(levels)), levels))

    def covariance(self, days: Array, dosing: Dosing) -> Array:
        weeks, a = self._weeks(days), self._model.persistence
        from_start = a ** (weeks[:, None] + weeks)
        disturbed = (a ** np.abs(weeks[:, None] - weeks) - from_start) / (1 - a**2)
        covariance: Array = self._weekly_variance * disturbed + self.noise_sd**2 * from_start
        return covariance + MISFIT_SD_G_DL_WEEK**2 * np.outer(weeks, weeks)
