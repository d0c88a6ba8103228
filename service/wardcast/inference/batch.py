"""A batch of patients as padded arrays, to predict them all under many sets of population values in one call."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.covariates import regressor
from wardcast.inference.model import PopulationModel
from wardcast.inference.residual import Array, ErrorModel, Results
from wardcast.inference.search import Predictor, Rows
from wardcast.inference.subjects import Structure, Subject

MOST_OCCASIONS = 60


class ModeProblem(NamedTuple):
    """One row for each set of population values and each patient, patients running fastest."""

    predict: Predictor
    results: Results
    root: Array  # by set: L with L L' = Omega
    parameters: Callable[[Rows, Array], Array]  # as `predict`, by (row, trial, period, parameter)


def padded(rows: Sequence[Array], fill: float) -> Array:
    table = np.full((len(rows), max(map(len, rows))), fill)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def period_starts(model: PopulationModel, subject: Subject) -> Array:
    """The times from which the patient's parameters may differ."""
    histories = [subject.covariates[effect.covariate] for effect in model.effects]
    if model.varying_by_occasion:
        if subject.occasions is None:
            raise InputError(f"Variability between occasions needs occasions, and patient {subject.id} has none.")
        histories.append(subject.occasions)
    return np.unique([-np.inf, *(time for history in histories for time in history.changes(subject.times[-1]))])


def omega_root(model: PopulationModel, values: Array) -> Array:
    """By set of values: L with L L' = Omega. NaN for a set whose correlations contradict each other."""
    varying, column = model.varying, dict(zip(model.quantities, values.T, strict=True))
    root = np.tile(np.eye(len(varying)), (len(values), 1, 1))
    for pair in model.correlations:
        first, second = map(varying.index, pair.between)
        root[:, first, second] = root[:, second, first] = column[pair.name]
    if model.correlations:
        possible = np.linalg.eigvalsh(root)[:, 0] > 1e-9
        root[possible], root[~possible] = np.linalg.cholesky(root[possible]), np.nan
    for row, name in enumerate(varying):
        root[:, row] *= np.sqrt(column[f"omega2({name})"])[:, None]
    return root


class Batch:
    """A patient's whitened effects z are the etas, then the kappas of each occasion in turn."""

    def __init__(self, model: PopulationModel, structure: Structure, subjects: Sequence[Subject]) -> None:
        self.model, self.subjects, self.names = model, subjects, list(structure.parameters)
        self.position = {name: index for index, name in enumerate(model.quantities)}
        periods = [period_starts(model, subject) for subject in subjects]
        self.solve = structure.solver(subjects, periods)
        starts = list(zip(subjects, periods, strict=True))
        self.periods = max(map(len, periods))
        self.regressors = [padded([regressor(effect, *each) for each in starts], 0.0) for effect in model.effects]
        self.occasion = padded([self._number_occasions(*each) for each in starts], 0).astype(np.intp)
        self.observed = padded([subject.observed for subject in subjects], np.nan)
        self.censoring = padded([0 * s.times if s.censoring is None else s.censoring for s in subjects], 0.0)
        self.etas = len(model.varying)
        self.effects = self.etas + len(model.varying_by_occasion) * (int(self.occasion.max()) + 1)
        forms = np.array([model.parameters[name].variability for name in self.names])
        self.exponential, self.additive = forms == "exponential", forms == "additive"

    @property
    def cells(self) -> int:
        """How many numbers the largest array holds for one trial of each patient."""
        return len(self.subjects) * max(self.periods * len(self.names), self.observed.shape[1])

    def problem(self, values: Array) -> ModeProblem:
        """`values` has a row for each set, in the order of `PopulationModel.quantities`."""
        sets, patients = len(values), len(self.subjects)
        who = np.tile(np.arange(patients), sets)
        root = omega_root(self.model, values)
        typical = self._typical(values).reshape(sets * patients, 1, self.periods, len(self.names))
        loadings = self._loadings(values, root).reshape(sets * patients, self.effects, typical[0].size)

        def parameters_at(rows: Rows, z: Array) -> Array:
            random = (z @ loadings[rows]).reshape(*z.shape[:2], *typical.shape[2:])
            centre = typical[rows]
            parameters = centre * np.exp(random)
            if not self.exponential.all():
                linear = centre + random * np.where(self.additive, 1.0, centre)
                parameters = np.where(self.exponential, parameters, linear)
            return np.asarray(parameters)

        def predict(rows: Rows, z: Array) -> Array:
            return self.solve(who[rows], parameters_at(rows, z))

        logarithmic = self.model.error.log is not None
        kinds = ("log" if logarithmic else "additive", "proportional")
        additive, proportional = (self._sd(values, f"sigma2({kind})").repeat(patients)[:, None] for kind in kinds)
        results = Results.of(self.observed[who], ErrorModel(additive, proportional, logarithmic), self.censoring[who])
        return ModeProblem(predict, results, root, parameters_at)

    def _number_occasions(self, subject: Subject, starts: Array) -> Array:
        if subject.occasions is None or not self.model.varying_by_occasion:
            return np.zeros(len(starts))
        labels, numbers = np.unique(subject.occasions.at(starts), return_inverse=True)
        if len(labels) > MOST_OCCASIONS:
            raise InputError(f"Patient {subject.id} has more than {MOST_OCCASIONS} occasions. Make them longer.")
        return numbers.astype(float)

    def _sd(self, values: Array, variance: str) -> Array:
        return np.sqrt(values[:, self.position[variance]]) if variance in self.position else np.zeros(len(values))

    def _typical(self, values: Array) -> Array:
        """By (set, patient, period, parameter). Additive effects come first, and the others scale the sum."""
        typical = np.empty((len(values), len(self.subjects), self.periods, len(self.names)))
        typical[:] = values[:, None, None, [self.position[name] for name in self.names]]
        factor = np.ones_like(typical)
        for effect, regressors in zip(self.model.effects, self.regressors, strict=True):
            change = values[:, self.position[effect.name], None, None] * regressors
            column = self.names.index(effect.parameter)
            if effect.form == "additive":
                typical[..., column] += change
            else:
                factor[..., column] *= 1 + change if effect.form == "linear" else np.exp(change)
        return typical * factor

    def _loadings(self, values: Array, root: Array) -> Array:
        """How each whitened effect moves each parameter, by (set, patient, effect, period, parameter)."""
        loadings = np.zeros((len(values), len(self.subjects), self.effects, self.periods, len(self.names)))
        for row, name in enumerate(self.model.varying):
            loadings[:, :, : self.etas, :, self.names.index(name)] = root[:, None, row, :, None]
        by_occasion = self.model.varying_by_occasion
        during = self.occasion[:, None, :] == np.arange(self.occasion.max() + 1)[:, None]
        for offset, name in enumerate(by_occasion, self.etas):
            sd = self._sd(values, f"kappa2({name})")[:, None, None, None]
            loadings[:, :, offset :: len(by_occasion), :, self.names.index(name)] = sd * during
        return loadings
