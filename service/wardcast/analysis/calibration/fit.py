"""The population values that forecast a set of cases best, given their priors.

The objective is the log score of the very forecasts that the backtest makes. It is maximised by scoring steps whose
curvature is the outer product of the targets' gradients (Berndt, Hall, Hall and Hausman, 1974), within bounds.
"""

import numpy as np

from wardcast.analysis.calibration.cases import CalibrationSet
from wardcast.analysis.calibration.priors import HIGHEST, LOWEST, SDS, prior_means, values_from
from wardcast.errors import InputError
from wardcast.inference.minimise import bounded_step
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.values import PotassiumValues

MOST_STEPS = 100
SMALLEST_GAIN = 0.2
DIFFERENCE_SDS = 1e-5
DECIMALS = 4


def fit_population(cases: CalibrationSet, centre: PotassiumValues) -> PotassiumValues:
    """The priors and the search start from `centre`, and never from a fit that saw held-out patients."""
    means = prior_means(centre)

    def scores(numbers: Array) -> Array:
        return cases.log_densities(values_from(numbers, centre))

    def objective(numbers: Array) -> float:
        return float(scores(numbers).sum() - (((numbers - means) / SDS) ** 2).sum() / 2)

    numbers, identity = means, np.eye(len(means))
    for _ in range(MOST_STEPS):
        here, nudges = scores(numbers), np.where(numbers + DIFFERENCE_SDS * SDS < HIGHEST, 1, -1) * DIFFERENCE_SDS
        gradients = np.array([scores(numbers + nudge * SDS) - here for nudge in np.diag(nudges)]).T / nudges
        precision = gradients.T @ gradients + identity
        gradient = (numbers - means) / SDS - gradients.sum(axis=0)
        step = bounded_step(gradient, precision, (LOWEST - numbers) / SDS, (HIGHEST - numbers) / SDS) * SDS

        reached = objective(numbers)
        trials = ((numbers + step / 2**halvings).clip(LOWEST, HIGHEST) for halvings in range(8))
        better = next((trial for trial in trials if objective(trial) > reached + SMALLEST_GAIN), None)
        if better is None:
            return values_from(numbers.round(DECIMALS) + 0.0, centre)
        numbers = better
    raise InputError("The fit did not converge. Check that the file holds real results, in the units that it states.")
