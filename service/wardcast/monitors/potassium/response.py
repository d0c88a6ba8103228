"""What the QSP model says that spironolactone, and a dose of potassium, do to ln(potassium).

The response to spironolactone depends on the five etas almost wholly through one combination of them, which is
called the patient's sensitivity here (an active subspace: Constantine et al., SIAM J Sci Comput 2014;36:A1500). It is
standard normal in the population, and is integrated on a fixed grid. The other combinations keep their prior.
"""

from collections.abc import Sequence

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.history import ASSUMED_EGFR, History
from wardcast.record.times import MINUTE

GRID_STEP = 0.7
SENSITIVITIES = GRID_STEP * np.arange(-4.0, 5.0)
LOG_PRIORS = -(SENSITIVITIES**2) / 2
MEAN_GRADIENT = np.array([1.0, -3.9, 0.0, -0.2, 0.0])
"""Of the response by each eta, over the population, on 25 to 100 mg at a GFR of 30 to 105. Only ratios matter."""
GFR_RANGE = (15.0, 120.0)
SODIUM_RANGE = (110.0, 170.0)
STEP_SCALE = 4.0
_TYPICAL = np.array(qsp.Parameters()[:5])


class Population:
    """The people on the grid, for given between-patient variances."""

    def __init__(self, omega_variances: Sequence[float]) -> None:
        self.omega = np.diag(omega_variances)
        self.eta_per_sd = self.omega @ MEAN_GRADIENT / np.sqrt(MEAN_GRADIENT @ self.omega @ MEAN_GRADIENT)
        self.parameters = _TYPICAL * np.exp(np.outer(SENSITIVITIES, self.eta_per_sd))

    def laplace(self, weights: Array) -> tuple[Array, Array]:
        """The MAP estimate of eta and its covariance, from a parabola through the top of the log posterior."""
        sensitivity, variance = 0.0, 1.0
        if len(weights) > 1:
            log_weights = np.log(weights)
            top = min(max(int(log_weights.argmax()), 1), len(log_weights) - 2)
            before, at, after = log_weights[top - 1 : top + 2]
            variance = 1 / max((2 * at - before - after) / GRID_STEP**2, 0.25)
            offset = variance * (after - before) / (2 * GRID_STEP)
            sensitivity = SENSITIVITIES[top] + min(max(offset, -GRID_STEP), GRID_STEP)
        return sensitivity * self.eta_per_sd, self.omega - (1 - variance) * np.outer(self.eta_per_sd, self.eta_per_sd)


def spironolactone_response(history: History, population: Population, times_s: Array) -> Array:
    """ln(with the drug / without), by sensitivity and time. With no dose there is one row, of zeros."""
    doses = [
        ((dose.time - history.start) / MINUTE, dose.amount_taken)
        for dose in history.doses
        if "spironolactone" in dose.drug.classes
    ]
    if not doses:
        return np.zeros((1, len(times_s)))
    return _log_ratio(history, population.parameters, times_s, doses, [])


def potassium_response(history: History, times_s: Array) -> Array:
    """ln(with the potassium doses / without) in a typical person, by time."""
    doses = [
        qsp.PotassiumDose(
            (dose.time - history.start) / MINUTE,
            dose.amount_taken,
            qsp.INTRAVENOUS_TAU_MIN if dose.route == "iv" else qsp.ORAL_TAU_MIN,
            ((dose.end or dose.time) - dose.time) / MINUTE,
        )
        for dose in history.doses
        if "potassium_salt" in dose.drug.classes
    ]
    if not doses:
        return np.zeros(len(times_s))
    response: Array = _log_ratio(history, _TYPICAL[None], times_s, [], doses)[0]
    return response


def _log_ratio(
    history: History,
    people: Array,
    times_s: Array,
    spironolactone: Sequence[tuple[float, float]],
    potassium: Sequence[qsp.PotassiumDose],
) -> Array:
    if not len(times_s):
        return np.zeros((len(people), 0))
    first_min = (spironolactone or potassium)[0][0]
    minutes = np.maximum((times_s - history.start) / MINUTE, first_min)
    order = minutes.argsort(kind="stable")
    minutes = minutes[order]
    gfr = _held(history, [(egfr.time, egfr.value) for egfr in history.kidney] or [(0, ASSUMED_EGFR)], *GFR_RANGE)
    sodium = _held(history, [(result.time, result.value) for result in history.sodium], *SODIUM_RANGE)
    # What-ifs differ after the last result. Long steps there would let a further dose lower a forecast a little.
    last_min = (history.results[-1].time - history.start) / MINUTE if history.results else first_min

    def levels(tablets: Sequence[tuple[float, float]], salts: Sequence[qsp.PotassiumDose]) -> Array:
        course = qsp.plan_course(
            first_min,
            minutes[-1],
            spironolactone=tablets,
            potassium=salts,
            gfr=gfr,
            sodium=sodium,
            step_scale=STEP_SCALE,
            fine_from_min=max(last_min, first_min) if tablets or salts else np.inf,
        )
        return qsp.simulate(course, people, minutes, start="settled").checked().potassium_mmol_l

    response = np.empty((len(people), len(minutes)))
    response[:, order] = np.log(np.maximum(levels(spironolactone, potassium) / levels([], []), 1.0))
    return response


def _held(history: History, values: list[tuple[float, float]], low: float, high: float) -> list[tuple[float, float]]:
    """A covariate within the model's range, in the solver's minutes. Its first value holds from the start."""
    return [
        ((time - history.start) / MINUTE if index else 0.0, min(max(value, low), high))
        for index, (time, value) in enumerate(values)
    ]
