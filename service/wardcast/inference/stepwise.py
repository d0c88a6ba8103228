"""Stepwise selection of covariate effects (Jonsson and Karlsson, Pharm Res 1998;15:1463)."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from wardcast.errors import InputError
from wardcast.inference.covariates import centred
from wardcast.inference.foce import PopulationFit, fit_population
from wardcast.inference.minimise import Ending
from wardcast.inference.model import Effect, PopulationModel

# Chi-squared with one degree of freedom, at p = 0.05 and p = 0.01.
FALL_TO_ENTER = 3.84
RISE_TO_STAY = 6.63


class CovariateTest(NamedTuple):
    step: int
    direction: Literal["add", "remove"]
    effect: Effect
    gain: float  # the objective without the effect, minus that with it
    converged: bool
    chosen: bool


class Selection(NamedTuple):
    fit: PopulationFit
    trials: list[CovariateTest]


def select_covariates(
    base: PopulationFit,
    candidates: Sequence[Effect],
    *,
    workers: int = 1,
    on_fit: Callable[[], None] = lambda: None,
) -> Selection:
    """Add the best candidate while one gains enough, then remove the weakest while one gains too little.

    The base model's own effects always stay. Of several forms for one parameter and covariate, at most one enters.
    """
    own = {effect.name for effect in base.model.effects}
    for candidate in candidates:
        if candidate.name in own or candidate.parameter not in base.model.parameters:
            raise InputError(f"The candidate {candidate.name} must name a parameter, and not be an effect already.")
    candidates = [centred(candidate, base.subjects) for candidate in candidates]
    current, trials = base, list[CovariateTest]()

    def refit(model: PopulationModel, standard_errors: bool = False) -> PopulationFit:
        fit = fit_population(model, base.structure, base.subjects, workers=workers, standard_errors=standard_errors)
        on_fit()
        return fit

    def take_step(direction: Literal["add", "remove"], effects: Sequence[Effect]) -> bool:
        nonlocal current
        if not effects:
            return False
        model, adding = current.model, direction == "add"
        changed = [
            [*model.effects, effect] if adding else [other for other in model.effects if other is not effect]
            for effect in effects
        ]
        fits = [refit(model.with_effects(*each)) for each in changed]
        gains = [current.ofv - fit.ofv if adding else fit.ofv - current.ofv for fit in fits]
        best = min(range(len(fits)), key=lambda index: fits[index].ofv)
        taken = gains[best] > FALL_TO_ENTER if adding else gains[best] <= RISE_TO_STAY
        step = trials[-1].step + 1 if trials else 1
        for index, (effect, gain, fit) in enumerate(zip(effects, gains, fits, strict=True)):
            trials.append(
                CovariateTest(step, direction, effect, gain, fit.ending is Ending.CONVERGED, taken and index == best)
            )
        if taken:
            current = fits[best]
        return taken

    while take_step("add", [each for each in candidates if each.name not in current.model.quantities]):
        pass
    while take_step("remove", [each for each in current.model.effects if each.name not in own]):
        pass
    return Selection(base if len(current.model.effects) == len(own) else refit(current.model, True), trials)
