"""The objective of first-order conditional estimation (FOCE) with interaction, patient by patient.

Each patient adds O(eta_hat) + ln det Omega + ln det H, with H the expected information at the mode (Wang,
J Pharmacokinet Pharmacodyn 2007;34:575). As in NONMEM, the constant n ln(2 pi) is left out.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.batch import Batch, ModeProblem
from wardcast.inference.covariates import centred
from wardcast.inference.model import PopulationModel
from wardcast.inference.residual import Array
from wardcast.inference.search import Modes, SearchOptions, Status, find_modes
from wardcast.inference.subjects import Structure, Subject

MOST_CELLS = 1_000_000  # in one array, which bounds the memory that a fit needs
_BATCH_PATIENTS = 100
_Result = TypeVar("_Result")


class Tolerances(NamedTuple):
    search: SearchOptions
    secant_sd: float | None  # H comes from secants to this far on each side, so that a kink makes no jump in it
    gradient_step: float  # in the optimiser's coordinates, which are about logarithmic
    hessian_rise: float  # how far the objective should rise over a step of the Hessian's differences
    tolerance: float  # stop when the objective would decrease by less than this


SMOOTH = Tolerances(SearchOptions(1e-6, 1e-4, central=True), None, 1e-3, 0.01, 1e-5)
ROUGH = Tolerances(SearchOptions(2e-3, 1e-3, max_iterations=25), 0.4, 0.08, 2.0, 0.01)


class Evaluation(NamedTuple):
    """Each patient's share of the objective under one set of values, and each batch's modes."""

    shares: Array
    modes: list[Modes]


class Objective:
    """Patients are searched on `workers` threads, in batches of those with similar numbers of results."""

    def __init__(
        self, model: PopulationModel, structure: Structure, subjects: Sequence[Subject], workers: int = 1
    ) -> None:
        if set(model.parameters) != set(structure.parameters):
            raise InputError(
                f"This model's parameters are {', '.join(structure.parameters)}, not {', '.join(model.parameters)}."
            )
        if not subjects:
            raise InputError("There is no patient with a result to fit.")
        self.model = model.with_effects(*(centred(effect, subjects) for effect in model.effects))
        self.subjects, self.workers = subjects, workers
        self.accuracy = SMOOTH if structure.smooth else ROUGH
        by_size = np.argsort([len(subject.times) for subject in subjects], kind="stable")
        # A closed form is solved so quickly that threads gain nothing on small batches.
        count = max(math.ceil(len(subjects) / _BATCH_PATIENTS), 1 if structure.smooth else workers)
        results_so_far = np.cumsum([len(subjects[each].times) for each in by_size])
        cuts = np.searchsorted(results_so_far, results_so_far[-1] * np.arange(1, count) / count, side="right")
        self.members = [group for group in np.split(by_size, cuts) if group.size]
        self.batches = [Batch(self.model, structure, [subjects[each] for each in group]) for group in self.members]
        self.values = np.array(list(self.model.values.values()))

    def each_batch(self, work: Callable[[int], _Result]) -> list[_Result]:
        def quietly(index: int) -> _Result:
            with np.errstate(all="ignore"):
                return work(index)

        if min(self.workers, len(self.batches)) == 1:
            return [quietly(index) for index in range(len(self.batches))]
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(quietly, range(len(self.batches))))

    def at(self, values: Array, near: Evaluation | None = None) -> Evaluation:
        """The search for each mode starts from the one `near`, or from zero."""
        modes = self.each_batch(lambda index: self._search(index, values[None], near))
        return Evaluation(self._in_order([_shares(each) for each in modes]), modes)

    def around(self, values: Array, near: Evaluation) -> Array:
        """Shares by (set, patient), for a table with a set of values in each row."""

        def work(index: int) -> Array:
            batch = self.batches[index]
            size = max(1, MOST_CELLS // (batch.cells * max(1, batch.effects)))
            parts = [self._search(index, values[first : first + size], near) for first in range(0, len(values), size)]
            return np.concatenate([_shares(part) for part in parts]).reshape(len(values), -1)

        return self._in_order(self.each_batch(work))

    def with_better_modes(self, values: Array, point: Evaluation) -> Evaluation | None:
        """Warm-started searches can stay in a local mode, so search again from zero."""
        fresh = self.at(values)
        better = [new.objective < old.objective - 0.01 for new, old in zip(fresh.modes, point.modes, strict=True)]
        if not any(each.any() for each in better):
            return None
        for new, old, improved in zip(fresh.modes, point.modes, better, strict=True):
            new.z[~improved] = old.z[~improved]
        return self.at(values, fresh)

    def _in_order(self, by_batch: list[Array]) -> Array:
        return np.concatenate(by_batch, axis=-1)[..., np.argsort(np.concatenate(self.members))]

    def _search(self, index: int, values: Array, near: Evaluation | None) -> Modes:
        batch, sets = self.batches[index], len(values)
        problem = batch.problem(values)
        start, bend = np.zeros((sets * len(batch.subjects), batch.effects)), None
        if near is not None:
            start, bend = np.tile(near.modes[index].z, (sets, 1)), np.tile(near.modes[index].bend, (sets, 1, 1))
        modes = find_modes(problem.predict, problem.results, start, self.accuracy.search, bend)
        if self.accuracy.secant_sd:
            _use_secants(problem, modes, self.accuracy.secant_sd)
        return modes


def _shares(modes: Modes) -> Array:
    with np.errstate(invalid="ignore"):
        shares = modes.marginal_deviance
    return np.where(np.isfinite(shares) & (modes.status != Status.UNSOLVABLE), shares, np.inf)


def _use_secants(problem: ModeProblem, modes: Modes, width_sd: float) -> None:
    rows, identity = np.arange(len(modes.z)), np.eye(modes.z.shape[1])
    ahead, behind = (problem.predict(rows, modes.z[:, None, :] + side * width_sd * identity) for side in (1, -1))
    secants = (ahead - behind) / (2 * width_sd)
    modes.jacobian = np.where(np.isfinite(secants) & problem.results.present[:, None, :], secants, modes.jacobian)
    information = problem.results.derivatives(modes.fitted).information
    modes.precision = identity + (modes.jacobian * information[:, None, :]) @ modes.jacobian.mT
