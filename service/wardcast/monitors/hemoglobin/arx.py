"""The constrained ARX model, reconstructed after McAllister et al., Processes 2018;6:60.

In weekly steps, y[t+1] = a y[t] + c + sum over k of b[k] u[t-k+1], with u in thousands of IU. It is fitted on its
simulated output: regressing each noisy level on the one before would understate both a and the dose's effect.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import nnls

from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin.agents import Dosing
from wardcast.monitors.hemoglobin.history import CannotAssessError, Treatment

LAGS = 8
PEAK_LAGS = (2, 3, 4)
PERSISTENCES = (0.8, 0.85, 0.88, 0.9, 0.92, 0.95)
# Assumed, each a mean and an SD. Doses are raised when the level falls, so a record alone understates their effect.
USUAL_PERSISTENCE = (0.9, 0.02)
USUAL_EFFECT_G_DL = (2.0, 0.7)
"""What the patient's mean dose adds at steady state."""
DISTURBANCE_SD_G_DL = 0.6
LEAST_PEAK_G_DL_PER_KIU = 0.005
MIN_RESULTS = 12
LEAST_DOSE_RANGE = 0.1
LEAST_WEEKLY_SD_G_DL = 0.15
# Residuals omit the coefficients' uncertainty, which grows with the horizon. Set in simulation.
MISFIT_SD_G_DL_WEEK = 0.03
_CHECKED_WEEKS = 12
_FREE_PARAMETERS = 5  # about as many as the constraints leave free


class Coefficients(NamedTuple):
    persistence: float
    intercept: float
    response: Array
    """By lag, from 1."""
    first_level: float


def fit_coefficients(weeks: Array, levels: Array, lagged_doses: Array, noise_sd: float) -> Coefficients:
    """The likeliest fit of the model, run from week 0, to the results. Its response is positive and has one peak.

    Row t of the doses leads to week t + 1. For one persistence and one peak, the run is linear in the rest.
    """
    lags, steps = np.arange(1, LAGS + 1), np.arange(len(lagged_doses) + 1)
    interpolate = np.maximum(0, 1 - np.abs(weeks[:, None] - steps))
    since = steps[:, None] - steps[1:]
    candidates = []
    for a, peak in product(PERSISTENCES, PEAK_LAGS):
        carried = interpolate @ np.tril(a ** np.abs(since), -1)
        # Every single-peaked response is a sum of plateaus that contain the peak.
        plateaus = np.array([(first <= lags) & (lags <= last) for first in lags[:peak] for last in lags[peak - 1 :]]).T
        floor = LEAST_PEAK_G_DL_PER_KIU * (lags == peak)
        design = np.column_stack([interpolate @ a**steps, carried.sum(axis=1), carried @ lagged_doses @ plateaus])
        spread = np.linalg.cholesky(_disturbance(a, weeks) + noise_sd**2 * np.eye(len(weeks)))
        whitened = np.linalg.solve(spread, np.column_stack([design, levels - carried @ lagged_doses @ floor]))
        per_response = lagged_doses[:, 0].mean() / (1 - a)
        effect = [0, 0, *(per_response * plateaus.sum(axis=0)), USUAL_EFFECT_G_DL[0] - per_response * floor.sum()]
        rows = np.vstack([whitened, np.array(effect) / USUAL_EFFECT_G_DL[1]])
        best, misfit = nnls(rows[:, :-1], rows[:, -1], maxiter=1000)
        unusual = (a - USUAL_PERSISTENCE[0]) / USUAL_PERSISTENCE[1]
        deviance = misfit**2 + 2 * np.log(np.diag(spread)).sum() + unusual**2
        candidates.append((deviance, Coefficients(a, best[1], floor + plateaus @ best[2:], best[0])))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _disturbance(persistence: float, weeks: Array) -> Array:
    """The covariance of what the doses do not explain, which fades as their effect does."""
    covariance: Array = DISTURBANCE_SD_G_DL**2 * persistence ** np.abs(weeks[:, None] - weeks)
    return covariance


class ArxFit:
    """Weeks count from the newest result. The model is interpolated between them."""

    def __init__(self, history: Treatment) -> None:
        if len(history.days) < MIN_RESULTS:
            raise CannotAssessError(
                f"Too little history: the ARX model needs results on {MIN_RESULTS} days, and has {len(history.days)}."
            )
        self._newest_day = history.days[-1]
        self._kiu_per_unit = history.drug.epoetin_iu / 1000
        self.noise_sd = history.noise_sd
        weeks = np.arange(math.floor(self._weeks(history.days)[0]), 1)
        lagged = self._lagged(history.dosing, weeks[0], 0)
        monthly = lagged[:, :4].sum(axis=1)
        if np.ptp(monthly) <= LEAST_DOSE_RANGE * monthly.mean():
            raise CannotAssessError("The dose has not changed, so the ARX model cannot learn what it does.")
        at = self._weeks(history.days)
        self._model = model = fit_coefficients(at - weeks[0], history.levels, lagged, self.noise_sd)
        free_run = self._run(model.first_level, lagged)
        misses, disturbance = history.levels - np.interp(at, weeks, free_run), _disturbance(model.persistence, at)
        weights = np.linalg.solve(disturbance + self.noise_sd**2 * np.eye(len(at)), disturbance[-1])
        self._level = free_run[-1] + weights @ misses
        self._level_variance = DISTURBANCE_SD_G_DL**2 - weights @ disturbance[-1]
        self._weekly_variance = self._variance_from_results(at, misses)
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

    def _variance_from_results(self, at: Array, misses: Array) -> float:
        """The weekly disturbance that explains the errors of forecasts from each result to the later ones."""
        a = self._model.persistence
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
        levels = self._run(self._level, self._lagged(dosing, 0, math.floor(weeks[-1]) + 1))
        return np.asarray(np.interp(weeks, np.arange(len(levels)), levels))

    def covariance(self, days: Array, dosing: Dosing) -> Array:
        weeks, a = self._weeks(days), self._model.persistence
        from_start = a ** (weeks[:, None] + weeks)
        disturbed = (a ** np.abs(weeks[:, None] - weeks) - from_start) / (1 - a**2)
        covariance: Array = self._weekly_variance * disturbed + self._level_variance * from_start
        return covariance + MISFIT_SD_G_DL_WEEK**2 * np.outer(weeks, weeks)
