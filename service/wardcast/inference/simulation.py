"""New results for the same patients' doses and sampling times, drawn from a population model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wardcast.inference.batch import Batch
from wardcast.inference.model import PopulationModel
from wardcast.inference.objective import MOST_CELLS, Objective
from wardcast.inference.residual import Array
from wardcast.inference.subjects import Structure, Subject


def population_predictions(model: PopulationModel, structure: Structure, subjects: Sequence[Subject]) -> list[Array]:
    """Each patient's predictions with every random effect at zero."""
    objective = Objective(model, structure, subjects)
    found: dict[int, Array] = {}
    for members, batch in zip(objective.members, objective.batches, strict=True):
        predict = batch.problem(objective.values[None]).predict
        predicted = predict(np.arange(len(members)), np.zeros((len(members), 1, batch.effects)))[:, 0]
        found |= dict(zip(members.tolist(), predicted, strict=True))
    return [found[index][: len(subject.times)] for index, subject in enumerate(subjects)]


def typical_parameters(model: PopulationModel, structure: Structure, subjects: Sequence[Subject]) -> Array:
    """By (patient, parameter): with their first covariates, and every random effect at zero."""
    batch = Batch(model, structure, subjects)
    problem = batch.problem(np.array([list(model.values.values())]))
    return problem.parameters(np.arange(len(subjects)), np.zeros((len(subjects), 1, batch.effects)))[:, 0, 0]


def simulate_results(
    model: PopulationModel, structure: Structure, subjects: Sequence[Subject], count: int, *, seed: int = 0
) -> list[Array]:
    """For each patient, results by (simulation, result). A draw for which the model has no solution is NaN."""
    objective = Objective(model, structure, subjects)
    random = np.random.default_rng(seed)
    found: dict[int, Array] = {}
    for members, batch in zip(objective.members, objective.batches, strict=True):
        predict, results, *_ = batch.problem(objective.values[None])
        z = random.standard_normal((len(members), count, batch.effects))
        parts = np.array_split(z, min(count, 1 + count * batch.cells // MOST_CELLS), axis=1)
        predicted = np.concatenate([predict(np.arange(len(members)), part) for part in parts], axis=1)
        variance = results.additive_variance[:, None] + results.proportional_variance[:, None] * predicted**2
        errors = np.sqrt(variance) * random.standard_normal(predicted.shape)
        simulated = predicted * np.exp(errors) if results.logarithmic else predicted + errors
        found |= dict(zip(members.tolist(), simulated, strict=True))
    return [found[index][:, : len(subject.times)] for index, subject in enumerate(subjects)]


def simulate_cohort(
    model: PopulationModel, structure: Structure, subjects: Sequence[Subject], *, seed: int = 0
) -> list[Subject]:
    """The patients with simulated results in place of their own."""
    simulated = simulate_results(model, structure, subjects, 1, seed=seed)
    return [replace(each, observed=new[0], censoring=None) for each, new in zip(subjects, simulated, strict=True)]
