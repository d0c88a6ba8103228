"""What the QSP model says that spironolactone does to ln(potassium).

The model answers within hours, and patients differ in it widely. Trials show a rise over days, and little added
spread. So its response is delayed, and only a share of its differences between patients is kept.

The response to spironolactone depends on the five etas almost wholly through one combination of them, which is
called the patient's sensitivity here (an active subspace: Constantine et al., SIAM J Sci Comput 2014;36:A1500). It is
standard normal in the population, and is integrated on a fixed grid. The other combinations keep their prior.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.history import ASSUMED_EGFR, History, table_of
from wardcast.monitors.potassium.kinetics import grid, lagged
from wardcast.monitors.potassium.qsp.course import lay_out_steps
from wardcast.monitors.potassium.qsp.kernel import BAD_TIMES, SOLVED, integrate
from wardcast.record.schedule import Dose
from wardcast.record.times import HOUR, MINUTE

GRID_STEP = 0.7
SENSITIVITIES = GRID_STEP * np.arange(-4.0, 5.0)
LOG_PRIORS = -(SENSITIVITIES**2) / 2
MEAN_GRADIENT = np.array([1.0, -3.9, 0.0, -0.2, 0.0])
"""Of the response by each eta, over the population, on 25 to 100 mg at a GFR of 30 to 105. Only ratios matter."""
GFR_RANGE = (15.0, 120.0)
SODIUM_RANGE = (110.0, 170.0)
STEP_SCALE, SLACK = 4.0, 1000.0
"""Once delayed, the response is within 0.005 mmol/L of that from the solver's finest steps."""
RISES_H, FALLS_H = 44.0, 18.0
"""Each of two delays in series. Half of the effect has come by the fourth day, as in ATHENA-HF. It wears
off sooner: the label gives two to three days."""
SPREAD_KEPT = 0.45
PRIOR_WEIGHTS: Array = softmax(LOG_PRIORS)
_TYPICAL, _REST = np.array(qsp.Parameters()[:5]), qsp.REST[None]


class Population:
    """The people on the grid, for given between-patient variances."""

    def __init__(self, omega_variances: Sequence[float]) -> None:
        self.omega = np.diag(omega_variances)
        self.eta_per_sd = self.omega @ MEAN_GRADIENT / np.sqrt(MEAN_GRADIENT @ self.omega @ MEAN_GRADIENT)
        self.parameters = _TYPICAL * np.exp(np.outer(SENSITIVITIES, self.eta_per_sd))

    def laplace(self, weights: Array) -> tuple[Array, Array]:
        """The MAP estimate of eta and its covariance, from a parabola through the top of the log posterior."""
        return _laplace(weights, self.eta_per_sd, self.omega)


@compiled
def _laplace(weights: Array, eta_per_sd: Array, omega: Array) -> tuple[Array, Array]:
    sensitivity, variance = 0.0, 1.0
    if len(weights) > 1:
        top = min(max(int(weights.argmax()), 1), len(weights) - 2)
        before, at, after = math.log(weights[top - 1]), math.log(weights[top]), math.log(weights[top + 1])
        variance = 1 / max((2 * at - before - after) / GRID_STEP**2, 0.25)
        offset = variance * (after - before) / (2 * GRID_STEP)
        sensitivity = SENSITIVITIES[top] + min(max(offset, -GRID_STEP), GRID_STEP)
    eta, covariance = np.empty_like(eta_per_sd), omega.copy()
    for row, one in enumerate(eta_per_sd):
        eta[row] = sensitivity * one
        for column, other in enumerate(eta_per_sd):
            covariance[row, column] -= (1 - variance) * (one * other)
    return eta, covariance


def spironolactone_effect(history: History, doses: list[Dose], population: Population, hours: Array) -> Array:
    """On ln(potassium), by sensitivity and time."""
    grid_h = grid(doses[0].time / HOUR, max(hours.tolist(), default=0.0))
    response = qsp_response(history, doses, population, grid_h)
    return _tempered(grid_h, response, hours)


@compiled
def _tempered(grid_h: Array, response: Array, hours: Array) -> Array:
    """Drawn towards the population's mean response, and delayed."""
    mean, narrowed = np.zeros(len(grid_h)), np.empty_like(response)
    for row, weight in enumerate(PRIOR_WEIGHTS):
        for at in range(len(mean)):
            mean[at] += weight * response[row, at]
    for row in range(len(response)):
        for at in range(len(mean)):
            narrowed[row, at] = SPREAD_KEPT * response[row, at] + (1 - SPREAD_KEPT) * mean[at]
    return lagged(grid_h, narrowed, hours, RISES_H, FALLS_H)


def qsp_response(history: History, doses: list[Dose], population: Population, hours: Array) -> Array:
    """ln(with the drug / without) in the QSP model itself, by sensitivity and time. `hours` must rise."""
    tablets = table_of([(dose.time, dose.amount_taken) for dose in doses], 2)
    covariates = history.egfrs, history.covariate("sodium")
    ratios, outcome = _ratios(tablets, *covariates, history.start, population.parameters, hours)
    if outcome != qsp.Outcome.SOLVED:
        raise qsp.SolverError(qsp.Outcome(outcome))
    return np.log(ratios)


@compiled
def _ratios(
    tablets: Array, egfrs: Array, sodium: Array, start: float, parameters: Array, hours: Array
) -> tuple[Array, int]:
    """With the drug over without, and at least 1; and the solver's outcome. The tables have rows of (time, value)."""
    minutes, doses = (hours * HOUR - start) / MINUTE, tablets.copy()
    for dose in doses:
        dose[0] = (dose[0] - start) / MINUTE
    gfr = _held(egfrs if len(egfrs) else np.full((1, 2), ASSUMED_EGFR), start, *GFR_RANGE)
    sodium = _held(sodium, start, *SODIUM_RANGE)
    levels, outcome = np.empty((2, len(parameters), len(hours), 1)), SOLVED
    settle = len(levels) > 0  # true, but numba would compile the solver again for a literal
    for arm, taken in enumerate((doses, doses[:0])):
        course = lay_out_steps(minutes[0], minutes[-1], taken, np.empty((0, 4)), gfr, sodium, STEP_SCALE, SLACK)
        if not len(course):
            return np.empty((0, 0)), BAD_TIMES
        for code in integrate(course, parameters, _REST.copy(), settle, minutes, levels[arm]):
            outcome = max(outcome, code)
    ratios = np.empty((len(parameters), len(hours)))
    for row in range(len(parameters)):
        for at in range(len(hours)):
            ratios[row, at] = max(levels[0, row, at, 0] / levels[1, row, at, 0], 1.0)
    return ratios, outcome


@compiled
def _held(values: Array, start: float, low: float, high: float) -> Array:
    """A covariate within the model's range, in the solver's minutes. Its first value holds from the start."""
    rows = np.empty_like(values)
    for at, (time, value) in enumerate(values):
        minute = (time - start) / MINUTE if at else -HOUR / MINUTE
        rows[at, 0], rows[at, 1] = minute, min(max(value, low), high)
    return rows
