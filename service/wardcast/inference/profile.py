"""Profile likelihood intervals, for variances that the data say little about.

Near zero the objective is far from a parabola, so Wald's interval is too narrow, and at a bound there is none.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from wardcast.errors import InputError
from wardcast.inference.coordinates import usual_variance
from wardcast.inference.foce import NORMAL_97_5, PopulationFit, fit_population

_NEARLY_ZERO = 1e-6  # of the variance's usual size
_CLOSE_ENOUGH = 0.08  # in standard errors
_MOST_FITS = 8


def weak_variances(fit: PopulationFit) -> list[str]:
    """Those whose Wald interval reaches zero, or that have none."""
    kinds = {name: quantity.kind for name, quantity in fit.model.quantities.items()}
    return [n for n, each in fit.estimates.items() if kinds[n] == "variance" and not each.fixed and not each.lower > 0]


def with_profiled_intervals(
    fit: PopulationFit, *, workers: int = 1, on_interval: Callable[[], None] = lambda: None
) -> PopulationFit:
    """The fit, with a profile likelihood interval for each of its `weak_variances`."""
    estimates = dict(fit.estimates)
    for name in weak_variances(fit):
        lower, upper = profile_interval(fit, name, workers=workers)
        estimates[name] = estimates[name]._replace(lower=lower, upper=upper, profiled=True)
        on_interval()
    return replace(fit, estimates=estimates)


def profile_interval(fit: PopulationFit, name: str, *, workers: int = 1) -> tuple[float, float]:
    """The variances within the bounds that raise the objective by at most 3.84, once the rest is refitted."""
    _, start, path = fit.model.quantities[name]
    usual = usual_variance(fit.model, fit.subjects, path, start.value)

    def distance(sd: float) -> float:
        """From the estimate, in standard errors."""
        variance = min(max(sd**2, _NEARLY_ZERO * usual, start.lower), start.upper)
        model = fit.model.with_values({name: variance}, fixed=True)
        # If a bound is inside the interval, it does not matter by how much.
        low_enough = fit.ofv + NORMAL_97_5**2 if sd in (least, most) else -math.inf
        try:
            refit = fit_population(
                model, fit.structure, fit.subjects, workers=workers, standard_errors=False, low_enough=low_enough
            )
        except InputError:
            return math.inf
        return math.sqrt(max(0.0, refit.ofv - fit.ofv))

    best, least, most = (math.sqrt(max(0.0, each)) for each in (start.value, start.lower, start.upper))
    error = fit.estimates[name].standard_error
    guess = math.sqrt(start.value + (2 * error if error > 0 else 10 * usual))
    lower, upper = _crossing(distance, best, least, least), _crossing(distance, best, min(guess, most), most)
    return lower**2, upper**2


def _crossing(distance: Callable[[float], float], best: float, trial: float, bound: float) -> float:
    """Where the distance reaches 1.96 between `best` and `bound`, by false position, since it is about linear."""
    inside, outside = (best, 0.0), None
    for _ in range(_MOST_FITS):
        if inside[0] == bound or abs((found := distance(trial)) - NORMAL_97_5) < _CLOSE_ENOUGH:
            return trial
        if found < NORMAL_97_5:
            inside = trial, found
        else:
            outside = trial, found
        if outside is None:
            trial = min(bound, best + (trial - best) * 1.1 * NORMAL_97_5 / max(found, 0.5)) if bound > best else bound
        else:
            share = (NORMAL_97_5 - inside[1]) / (outside[1] - inside[1])
            trial = inside[0] + min(max(share, 0.15), 0.85) * (outside[0] - inside[0])
    return bound if outside is None else trial
