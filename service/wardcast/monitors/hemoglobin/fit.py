"""A physiological model fitted to one patient, with a slow drift for all that it leaves out.

Iron, inflammation and blood left in the dialyser move hemoglobin for weeks at a time. They are a Gaussian process
here, so results may come at any times, and a run of them is not mistaken for as many independent ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from wardcast.inference.map import fit_map
from wardcast.inference.residual import Array, additive
from wardcast.monitors.hemoglobin import delay, published
from wardcast.monitors.hemoglobin.agents import EPOETIN, Dosing
from wardcast.monitors.hemoglobin.history import FitError, Treatment
from wardcast.record.demographics import Facts

DRIFT_SD_G_DL, DRIFT_DAYS = 0.6, 45.0
FIRST_LEVEL_G_DL, FIRST_LEVEL_SD_G_DL = 10.5, 1.5
LARGEST_SURPRISE_SD = 3.5
USUAL_WEEKLY_IU = 6000.0
SUBCUTANEOUS_EPOETIN_GAIN = 0.3
_STEP = 1e-4


class Fit(Protocol):
    """What a forecast and a dose plan need of a fitted model. `days` ascend, and follow the newest result."""

    eta: dict[str, float]
    eta_covariance: Array
    noise_sd: float

    def mean(self, days: Array, dosing: Dosing) -> Array: ...

    def covariance(self, days: Array, dosing: Dosing) -> Array:
        """Of the true level, without the noise of a result."""


class Physiology(NamedTuple):
    prior_sd: dict[str, float]
    """Of each parameter's logarithm."""
    respond: Callable[[Array, Array, Dosing], tuple[Array, Array]]
    """From eta, days and doses: the levels if untreated before, and the old cells' survival."""


def delay_physiology(history: Treatment) -> Physiology:
    usual = delay.Marrow()
    iu_per_unit = history.drug.epoetin_iu
    skin_gain = SUBCUTANEOUS_EPOETIN_GAIN if history.drug.name == EPOETIN else 0.0
    # Whoever has been titrated to a large dose gets less from each unit. Without this, the drug would never clear
    # between large doses, and the model would hold that their size makes no difference.
    need = min(10.0, max(0.3, history.weekly_iu / USUAL_WEEKLY_IU))

    def respond(eta: Array, days: Array, dosing: Dosing) -> tuple[Array, Array]:
        scale = np.exp(eta).tolist()
        untreated, life_span = usual.untreated_g_dl * scale[0], usual.life_span_days * scale[2]
        ceiling = untreated + (usual.ceiling_g_dl - usual.untreated_g_dl) * scale[1]
        marrow = delay.Marrow(untreated, ceiling, life_span, usual.max_elimination_iu_day * need * scale[3])
        doses_iu = dosing.amounts * iu_per_unit * (1 + skin_gain * dosing.subcutaneous)
        return delay.hemoglobin(days, dosing.days, doses_iu, marrow), delay.surviving(days, life_span)

    return Physiology({"untreated_level": 0.15, "marrow_reserve": 0.35, "life_span": 0.25, "elimination": 0.3}, respond)


def published_physiology(patient: Facts) -> Physiology:
    usual = published.typical(min(200.0, max(30.0, patient.weight_kg or 70)), max(18.0, patient.age_years or 60))

    def respond(eta: Array, days: Array, dosing: Dosing) -> tuple[Array, Array]:
        fitted = published.Responder(*usual[:2], *(np.array(usual[2:]) * np.exp(eta)).tolist())
        survival = published.surviving(days, fitted.life_span_days)
        return published.hemoglobin(days, dosing, fitted), survival

    variation = {"max_stimulation": 1.42, "half_effective_level": 5.59, "life_span": 0.32, "untreated_level": 0.25}
    return Physiology({name: math.sqrt(math.log1p(cv**2)) for name, cv in variation.items()}, respond)


def _drift(days: Array, other_days: Array) -> Array:
    """A Matérn covariance of order 3/2: smooth, as a change in production takes weeks to show."""
    apart = math.sqrt(3) * np.abs(days[:, None] - other_days) / DRIFT_DAYS
    covariance: Array = DRIFT_SD_G_DL**2 * (1 + apart) * np.exp(-apart)
    return covariance


class PhysiologicalFit:
    """The MAP estimate under correlated residuals, and its Laplace approximation."""

    def __init__(self, physiology: Physiology, history: Treatment) -> None:
        self._respond, self._days = physiology.respond, history.days
        self.noise_sd = history.noise_sd
        spread = _drift(history.days, history.days) + self.noise_sd**2 * np.eye(len(history.days))
        self._whiten = np.linalg.inv(np.linalg.cholesky(spread))
        prior_sd = physiology.prior_sd | {"first_level": FIRST_LEVEL_SD_G_DL}
        fit = fit_map(
            lambda eta: self._whiten @ self._curve(eta, history.days, history.dosing),
            self._whiten @ history.levels,
            np.square(list(prior_sd.values())),
            additive(1.0),
            tolerance=0.02,
        )
        if not fit.ok:
            raise FitError(f"The model could not be fitted. {fit.status.message}")
        self._eta, self.eta_covariance = fit.eta, fit.covariance
        self.eta = dict(zip(prior_sd, fit.eta.tolist(), strict=True))
        self._innovations = self._whiten @ history.levels - fit.fitted
        self._whitened_slopes = self._whiten @ self._slopes(history.days, history.dosing)

        leverage = self._whitened_slopes[-1] @ fit.covariance @ self._whitened_slopes[-1]
        if self._innovations[-1] ** 2 > LARGEST_SURPRISE_SD**2 * max(0.05, 1 - leverage):
            raise FitError(
                f"The newest result, {history.levels[-1]:.1f} g/dL, is far from what the earlier results and doses "
                "predict. Repeat it, and look for bleeding, infection, a transfusion or doses that are not on record."
            )

    def _curve(self, eta: Array, days: Array, dosing: Dosing) -> Array:
        """Whatever the known doses do not explain of the first level is cells made earlier, which die off."""
        levels, survival = self._respond(eta[:-1], np.concatenate([[0.0], days]), dosing)
        curve: Array = levels[1:] + (FIRST_LEVEL_G_DL + eta[-1] - levels[0]) * survival[1:]
        return curve

    def _slopes(self, days: Array, dosing: Dosing) -> Array:
        shifted = [self._curve(eta, days, dosing) for eta in self._eta + _STEP * np.eye(len(self._eta))]
        return (np.array(shifted) - self._curve(self._eta, days, dosing)).T / _STEP

    def _gain(self, days: Array) -> Array:
        return _drift(days, self._days) @ self._whiten.T

    def mean(self, days: Array, dosing: Dosing) -> Array:
        return self._curve(self._eta, days, dosing) + self._gain(days) @ self._innovations

    def covariance(self, days: Array, dosing: Dosing) -> Array:
        gain = self._gain(days)
        slopes = self._slopes(days, dosing) - gain @ self._whitened_slopes
        return _drift(days, days) - gain @ gain.T + slopes @ self.eta_covariance @ slopes.T
