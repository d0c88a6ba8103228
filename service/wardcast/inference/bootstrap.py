"""The bootstrap over patients (Efron, Ann Stat 1979;7:1)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.foce import PopulationFit, fit_population
from wardcast.inference.minimise import Ending
from wardcast.inference.residual import Array


@dataclass(frozen=True)
class Bootstrap:
    """Replicates that did not converge are kept, since leaving them out biases the intervals."""

    samples: dict[str, Array]  # for each estimated value, one number a replicate
    converged: int
    failed: int  # resamples that could not be fitted at all, as when none of their patients has a covariate

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% percentile interval."""
        lower, upper = np.percentile(self.samples[name], [2.5, 97.5], method="median_unbiased")
        return float(lower), float(upper)


def bootstrap(
    fit: PopulationFit,
    replicates: int = 200,
    *,
    seed: int = 0,
    workers: int = 1,
    on_replicate: Callable[[], None] = lambda: None,
) -> Bootstrap:
    """Refit the model, from its estimates, to resamples of the patients."""
    patients = len(fit.subjects)
    fitted, converged = [], 0
    for counts in np.random.default_rng(seed).multinomial(patients, np.full(patients, 1 / patients), replicates):
        drawn = [fit.subjects[index] for index in np.flatnonzero(counts).tolist()]
        try:
            refit = fit_population(fit.model, fit.structure, drawn, workers=workers, counts=counts[counts > 0])
        except InputError:
            continue
        finally:
            on_replicate()
        fitted.append(refit.model.values)
        converged += refit.ending is Ending.CONVERGED
    if not fitted:
        raise InputError("No resample of the patients could be fitted. Ask for more, or simplify the model.")
    estimated = [name for name, estimate in fit.estimates.items() if not estimate.fixed]
    samples = {name: np.array([values[name] for values in fitted]) for name in estimated}
    return Bootstrap(samples, converged, replicates - len(fitted))
