"""One patient's parameters: the MAP estimate with its Laplace covariance, and the levels that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from wardcast.inference.batch import Batch, ModeProblem
from wardcast.inference.predictive import Predictive
from wardcast.inference.residual import Array
from wardcast.inference.search import SearchOptions, find_modes
from wardcast.inference.subjects import DoseRecord, Subject
from wardcast.monitors.drug_level.model import DrugModel

DRAWS = 256
MIXED = 32  # components in the distribution of a new result
_ONE_PATIENT = np.zeros(1, np.intp)
_PEAK_SHARES = np.geomspace(0.005, 0.8, 24)  # of the interval, at which to look for an absorbed dose's peak


class Regimen(NamedTuple):
    amount: float
    every_hours: float
    over_hours: float


class Exposure(NamedTuple):
    """Each is by draw."""

    trough: Array
    peak: Array
    auc: Array


@dataclass(frozen=True)
class Individual:
    """`z` and its `covariance` are in the population's SDs. Every set of draws begins with the estimate itself."""

    model: DrugModel
    z: Array
    covariance: Array
    fitted: Array
    misfits: Array
    """For each fitted result, how many SDs of the error it lies from the fit."""

    @classmethod
    def typical(cls, model: DrugModel) -> Self:
        count = len(model.statistical.varying)
        return cls(model, np.zeros(count), np.eye(count), np.empty(0), np.empty(0))

    @classmethod
    def fit(cls, model: DrugModel, subject: Subject) -> Self | None:
        with np.errstate(all="ignore"):
            problem = _problem(model, subject)
            start = np.zeros((1, problem.root.shape[1]))
            modes = find_modes(problem.predict, problem.results, start, SearchOptions(1e-4))
        if not modes.status[0].usable:
            return None
        misfits = model.statistical.error.weighted(subject.observed, modes.fitted[0])
        misfits[problem.results.censoring[0] * misfits < 0] = 0.0
        return cls(model, modes.z[0], np.linalg.inv(modes.precision[0]), modes.fitted[0], misfits)

    @property
    def etas(self) -> tuple[Array, Array]:
        """With their covariance."""
        root = self.model.omega_root
        return root @ self.z, root @ self.covariance @ root.T

    def simulate(self, subject: Subject) -> tuple[Array, Array]:
        """True levels by (draw, time), and the parameters at the last of the times by (draw, parameter)."""
        draws = (self.z + _standard_draws(len(self.z)) @ np.linalg.cholesky(self.covariance).T)[None]
        with np.errstate(all="ignore"):
            problem = _problem(self.model, subject)
            return problem.predict(_ONE_PATIENT, draws)[0], problem.parameters(_ONE_PATIENT, draws)[0, :, -1]


def new_result(model: DrugModel, levels: Array) -> Predictive:
    """From the true levels by (draw, time). The draws are pooled, in order, into a few components."""
    pooled = np.sort(levels[1:], axis=0).reshape(MIXED, DRAWS // MIXED, -1).mean(axis=1)
    error, pooled = model.statistical.error, np.maximum(pooled, 1e-9)
    means, sds = error.on_its_scale(pooled), np.sqrt(error.variance_at(pooled))
    return Predictive(np.full(MIXED, 1 / MIXED), means, sds, logarithmic=error.log is not None)


def steady_state(model: DrugModel, parameters: Array, regimens: Sequence[Regimen]) -> list[Exposure]:
    structure, subjects = model.structure, []
    for amount, every, over in regimens:
        times = np.append(_PEAK_SHARES * every if structure.oral else min(max(over, 1e-9), every), every)
        subjects.append(Subject("", times, 0 * times, [DoseRecord(0.0, amount, 1, min(over, every), every)]))
    solve = structure.solver(subjects, [np.array([-np.inf])] * len(subjects))
    levels = solve(np.arange(len(subjects)), np.tile(parameters[None, :, None], (len(subjects), 1, 1, 1)))
    named = dict(zip(structure.parameters, parameters.T, strict=True))
    area = structure.scale * named.get("f", 1.0) / named["cl"]
    return [
        Exposure(own[:, -1], own.max(axis=1), area * each.amount * 24 / each.every_hours)
        for own, each in zip(levels, regimens, strict=True)
    ]


def _problem(model: DrugModel, subject: Subject) -> ModeProblem:
    return Batch(model.statistical, model.structure, [subject]).problem(model.values)


@cache
def _standard_draws(count: int) -> Array:
    """Zero, and then a fixed normal sample whose mean and covariance are exact."""
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, count))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([np.zeros(count), half, -half])
