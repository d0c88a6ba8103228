"""What the report shows of single patients: their fitted curves, and their covariates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wardcast.inference.batch import Batch
from wardcast.inference.compartments import OneCompartment
from wardcast.inference.foce import PopulationFit
from wardcast.inference.residual import Array
from wardcast.inference.subjects import Subject

CURVE_POINTS = 200
MOST_COVARIATES = 12


class Curves(NamedTuple):
    subject: Subject
    times: Array
    population: Array
    individual: Array


def individual_curves(fit: PopulationFit, most: int) -> list[Curves]:
    """For patients spread evenly from the best fit to the worst."""
    pairs = list(zip(fit.subjects, fit.individuals, strict=True))
    misfit = [np.mean(fit.model.error.weighted(subject.observed, person.fitted) ** 2) for subject, person in pairs]
    ranks = np.unique(np.linspace(0, len(pairs) - 1, most).round().astype(int))
    curves = []
    for subject, person in (pairs[index] for index in np.argsort(misfit)[ranks]):
        times = subject.times
        if isinstance(fit.structure, OneCompartment) and subject.doses:  # a closed form can be drawn between results
            times = np.union1d(times, np.linspace(min(subject.doses[0].time, times[0]), times[-1], CURVE_POINTS))
        drawn = replace(
            subject, times=times, observed=np.interp(times, subject.times, subject.observed), censoring=None
        )
        batch = Batch(fit.model, fit.structure, [drawn])
        predict = batch.problem(np.array([list(fit.model.values.values())])).predict
        curves.append(Curves(subject, times, *predict(np.zeros(1, np.intp), np.array([[0 * person.z, person.z]]))[0]))
    return curves


def covariates_by_patient(subjects: Sequence[Subject]) -> dict[str, Array]:
    """Each patient's median at their results, or NaN, for the first few covariates that differ between patients."""
    found: dict[str, Array] = {}
    for name in dict.fromkeys(name for subject in subjects for name in subject.covariates):
        medians = [np.median(s.covariates[name].at(s.times)) if name in s.covariates else np.nan for s in subjects]
        if np.nanmin(medians) < np.nanmax(medians) and len(found) < MOST_COVARIATES:
            found[name] = np.array(medians)
    return found
