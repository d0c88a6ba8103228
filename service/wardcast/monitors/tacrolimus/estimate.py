"""A patient's clearance: the MAP estimate under each possible genotype, weighted by its marginal likelihood."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array, Results, proportional
from wardcast.monitors.tacrolimus.doses import Dosing
from wardcast.monitors.tacrolimus.model import Kinetics
from wardcast.record.results import Result
from wardcast.record.times import DAY

FRESH_FOR = 30 * DAY
FADES_OVER = 180 * DAY

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
_MEDIAN_STEPS = 4
_SCAN_STEP = math.sqrt(0.011)
# From a twelfth of the typical clearance to twelve times it.
_SCAN: Array = _SCAN_STEP * np.arange(-24, 25, dtype=np.float64)
_MOST_NEWTON_STEPS = 8
_NUDGE = 1e-3
_STENCIL = np.array([-_NUDGE, 0.0, _NUDGE])


class Component(NamedTuple):
    nonexpresser: bool
    weight: float
    eta: float
    variance: float
    typical_clearance: float

    @property
    def log_clearance(self) -> float:
        return math.log(self.typical_clearance) + self.eta


Estimate = tuple[Component, ...]


def prior(kinetics: Kinetics, nonexpresser: bool | None, nonexpresser_share: float) -> Estimate:
    weights = {False: 1 - nonexpresser_share, True: nonexpresser_share} if nonexpresser is None else {nonexpresser: 1.0}
    return tuple(
        Component(kind, weight, 0.0, kinetics.clearance_variance, kinetics.typical_clearance(kind))
        for kind, weight in weights.items()
    )


def fit(kinetics: Kinetics, population: Estimate, dosing: Dosing, troughs: Sequence[Result]) -> Estimate | None:
    """The same mode and Laplace variance as `fit_map` gives, or None if no plausible clearance fits.

    With one unknown, a scan and a few Newton steps replace its general search, over ten times faster.
    """
    if not troughs:
        return population
    times = np.array([trough.time for trough in troughs])
    typical = np.array([[component.typical_clearance] for component in population])
    censoring = [trough.bound for trough in troughs]
    results = Results.of(
        np.array([[trough.value for trough in troughs]]), proportional(kinetics.residual_sd), censoring
    )

    def evaluate(etas: Array) -> tuple[Array, Array]:
        """Predictions and objectives, by (genotype, trial)."""
        clearances = typical * np.exp(etas)
        predicted = dosing.predict(kinetics, clearances.ravel(), times).reshape(*clearances.shape, len(times))
        return predicted, results.deviance(predicted) + etas**2 / kinetics.clearance_variance

    modes = []
    for scanned in evaluate(_SCAN)[1]:
        best = int(scanned.argmin())
        if not 0 < best < len(_SCAN) - 1:
            return None
        modes.append(_SCAN[best] + _to_vertex(scanned[best - 1 : best + 2].tolist(), _SCAN_STEP))
    for _ in range(_MOST_NEWTON_STEPS):
        predicted, objectives = evaluate(np.add.outer(modes, _STENCIL))
        steps = [_to_vertex(three, _NUDGE) for three in objectives.tolist()]
        modes = [mode + step for mode, step in zip(modes, steps, strict=True)]
        if max(map(abs, steps)) < _NUDGE:
            break
    else:
        return None

    slopes = (predicted[:, 2] - predicted[:, 0]) / (2 * _NUDGE)
    precisions = 1 / kinetics.clearance_variance + (results.derivatives(predicted[:, 1]).information * slopes**2).sum(
        axis=1
    )
    deviances = objectives[:, 1] + np.log(precisions)
    weights = np.exp((deviances.min() - deviances) / 2) * [component.weight for component in population]
    return tuple(
        component._replace(weight=float(weight), eta=float(mode), variance=float(1 / precision))
        for component, weight, mode, precision in zip(
            population, weights / weights.sum(), modes, precisions, strict=True
        )
    )


def _to_vertex(objectives: list[float], spacing: float) -> float:
    """From the middle of three points to the lowest point of the parabola through them."""
    left, middle, right = objectives
    return spacing * (left - right) / (2 * (left - 2 * middle + right))


def aged(kinetics: Kinetics, estimate: Estimate, age: float) -> Estimate:
    """The estimate when its troughs are this old. After a month, it decays towards the population prior."""
    kept = math.exp(-max(0.0, age - FRESH_FOR) / FADES_OVER)
    widest = kinetics.clearance_variance
    return tuple(c._replace(eta=c.eta * kept, variance=widest + kept**2 * (c.variance - widest)) for c in estimate)


def median_clearance(estimate: Estimate) -> float:
    """By Newton's method. The components always overlap, so it starts close."""
    if len(estimate) == 1:
        return math.exp(estimate[0].log_clearance)
    median = sum(component.weight * component.log_clearance for component in estimate)
    normals = [(c.weight, c.log_clearance, math.sqrt(2 * c.variance)) for c in estimate]
    for _ in range(_MEDIAN_STEPS):
        excess = sum(weight * math.erf((median - mean) / width) / 2 for weight, mean, width in normals)
        density = sum(weight * math.exp(-(((median - mean) / width) ** 2)) / width for weight, mean, width in normals)
        median -= excess * math.sqrt(math.pi) / density
    return math.exp(median)


def quadrature(estimate: Estimate) -> tuple[Array, Array]:
    """Clearances without Wuzhi, and their weights, that approximate the posterior (Gauss-Hermite)."""
    logs = np.concatenate([c.log_clearance + math.sqrt(c.variance) * _NODES for c in estimate])
    return np.exp(logs), np.concatenate([component.weight * _NODE_WEIGHTS for component in estimate])
