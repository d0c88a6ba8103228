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

from wardcast.inference.residual import Array
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.history import ASSUMED_EGFR, History
from wardcast.monitors.potassium.kinetics import grid, lagged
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
_NARROWING = SPREAD_KEPT * np.eye(len(SENSITIVITIES)) + (1 - SPREAD_KEPT) * PRIOR_WEIGHTS
_TYPICAL = np.array(qsp.Parameters()[:5])


class Population:
    """The people on the grid, for given between-patient variances."""

    def __init__(self, omega_variances: Sequence[float]) -> None:
        self.omega = np.diag(omega_variances)
        self.eta_per_sd = self.omega @ MEAN_GRADIENT / np.sqrt(MEAN_GRADIENT @ self.omega @ MEAN_GRADIENT)
        self._along = np.outer(self.eta_per_sd, self.eta_per_sd)
        self.parameters = _TYPICAL * np.exp(np.outer(SENSITIVITIES, self.eta_per_sd))

    def laplace(self, weights: Array) -> tuple[Array, Array]:
        """The MAP estimate of eta and its covariance, from a parabola through the top of the log posterior."""
        sensitivity, variance = 0.0, 1.0
        if len(weights) > 1:
            top = min(max(int(weights.argmax()), 1), len(weights) - 2)
            before, at, after = map(math.log, weights[top - 1 : top + 2].tolist())
            variance = 1 / max((2 * at - before - after) / GRID_STEP**2, 0.25)
            offset = variance * (after - before) / (2 * GRID_STEP)
            sensitivity = float(SENSITIVITIES[top]) + min(max(offset, -GRID_STEP), GRID_STEP)
        return sensitivity * self.eta_per_sd, self.omega - (1 - variance) * self._along


def spironolactone_effect(history: History, doses: list[Dose], population: Population, hours: Array) -> Array:
    """On ln(potassium), by sensitivity and time."""
    grid_h = grid(doses[0].time / HOUR, hours.max(initial=0))
    response = qsp_response(history, doses, population, grid_h)
    return lagged(grid_h, _NARROWING @ response, hours, RISES_H, FALLS_H)


def qsp_response(history: History, doses: list[Dose], population: Population, hours: Array) -> Array:
    """ln(with the drug / without) in the QSP model itself, by sensitivity and time. `hours` must rise."""
    minutes = (hours * HOUR - history.start) / MINUTE
    kidney = [egfr[:2] for egfr in history.kidney] or [(0, ASSUMED_EGFR)]
    gfr, sodium = _held(history, kidney, *GFR_RANGE), _held(history, history.analytes["sodium"], *SODIUM_RANGE)

    def levels(tablets: Sequence[tuple[float, float]]) -> Array:
        course = qsp.plan_course(
            minutes[0], minutes[-1], spironolactone=tablets, gfr=gfr, sodium=sodium, step_scale=STEP_SCALE, slack=SLACK
        )
        return (
            qsp.simulate(course, population.parameters, minutes, "settled", plasma_only=True).checked().states[..., 0]
        )

    tablets = [((dose.time - history.start) / MINUTE, dose.amount_taken) for dose in doses]
    return np.log(np.maximum(levels(tablets) / levels([]), 1.0))


def _held(history: History, values: list[tuple[float, float]], low: float, high: float) -> list[tuple[float, float]]:
    """A covariate within the model's range, in the solver's minutes. Its first value holds from the start."""
    return [
        ((time - history.start) / MINUTE if index else -HOUR / MINUTE, min(max(value, low), high))
        for index, (time, value) in enumerate(values)
    ]
