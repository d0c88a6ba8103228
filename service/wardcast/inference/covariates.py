"""Covariates as a model's effects use them."""

from collections.abc import Sequence

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.model import Effect
from wardcast.inference.residual import Array
from wardcast.inference.subjects import Subject


def centred(effect: Effect, subjects: Sequence[Subject]) -> Effect:
    """Check the effect against the data, and give it the median over patients as its reference if it has none."""
    lacking = [subject.id for subject in subjects if effect.covariate not in subject.covariates]
    if len(lacking) == len(subjects):
        known = ", ".join(sorted({name for subject in subjects for name in subject.covariates})) or "none"
        raise InputError(f"The data have no covariate {effect.covariate}. They have: {known}.")
    if lacking:
        raise InputError(
            f"{len(lacking)} patients, such as {lacking[0]}, have no {effect.covariate}. "
            f"Fill it in, or leave out the effect {effect.name}."
        )
    histories = [subject.covariates[effect.covariate] for subject in subjects]
    if effect.form == "power" and min(min(history.values) for history in histories) <= 0:
        raise InputError(f"The power effect {effect.name} needs {effect.covariate} above zero. Use another form.")
    if effect.is_switch or effect.reference is not None:
        return effect
    medians = [np.median(history.at(subject.times)) for history, subject in zip(histories, subjects, strict=True)]
    return effect.model_copy(update={"reference": float(np.median(medians))})


def regressor(effect: Effect, subject: Subject, times: Array) -> Array:
    """What the coefficient of a centred effect multiplies."""
    values = subject.covariates[effect.covariate].at(times)
    if effect.reference is None:
        return np.asarray(values == effect.equals if effect.below is None else values < effect.below, dtype=float)
    return np.log(values / effect.reference) if effect.form == "power" else values - effect.reference


def spread(effect: Effect, subjects: Sequence[Subject]) -> float:
    """The regressor's root mean square, whose inverse is a natural size for the coefficient."""
    return float(np.sqrt(np.mean([np.mean(regressor(effect, each, each.times) ** 2) for each in subjects])))
