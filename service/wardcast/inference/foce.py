"""Population estimation by first-order conditional estimation (FOCE) with interaction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wardcast.errors import InputError
from wardcast.inference.coordinates import Coordinates, is_positive
from wardcast.inference.minimise import Ending, Minimiser, Minimum
from wardcast.inference.model import Kind, PopulationModel
from wardcast.inference.objective import Evaluation, Objective
from wardcast.inference.residual import Array
from wardcast.inference.search import Status
from wardcast.inference.subjects import Structure, Subject

NORMAL_97_5 = 1.959964
Method = Literal["sandwich", "scores"]
_WIDEST_STEP = 0.5
_WIDEST_LOG_MARGIN = 50.0
_LEAST_EIGENVALUE = 1e-6  # of a matrix with a unit diagonal


class Estimate(NamedTuple):
    """The standard error and the 95% interval are NaN where there is none."""

    value: float
    standard_error: float
    lower: float
    upper: float
    fixed: bool
    at_bound: bool
    profiled: bool = False  # the interval is from the profile likelihood, and not Wald's


class Individual(NamedTuple):
    """One patient's conditional estimates. `eta` follows `model.varying`, and `kappa` is by (occasion, parameter)."""

    eta: Array
    covariance: Array  # of eta
    kappa: Array
    fitted: Array
    ofv: float
    status: Status
    z: Array  # all the effects, whitened
    jacobian: Array  # of `fitted`, by (whitened effect, result)


@dataclass(frozen=True)
class PopulationFit:
    model: PopulationModel  # holding the estimates
    structure: Structure
    subjects: Sequence[Subject]
    ofv: float
    individuals: list[Individual]
    estimates: dict[str, Estimate]
    covariance: Array  # of the values that are not fixed, in the order of `estimates`
    covariance_method: Method | None
    ending: Ending | None  # None if the model was only evaluated
    iterations: int

    @property
    def shrinkage(self) -> dict[str, float]:
        """One minus the SD of the conditional estimates over the SD that the model gives them, by variance.

        Above about 0.3, plots of individual estimates mislead (Savic and Karlsson, AAPS J 2009;11:558).
        """
        values, people = self.model.values, self.individuals
        columns = dict(zip(self.model.varying, np.array([each.eta for each in people]).T, strict=True))
        effects = {f"omega2({name})": column for name, column in columns.items()}
        kappas = np.concatenate([each.kappa for each in people]).T
        effects |= {f"kappa2({name})": kappas[index] for index, name in enumerate(self.model.varying_by_occasion)}
        scaled = {name: column / math.sqrt(values[name]) for name, column in effects.items() if values[name]}
        residuals = [
            self.model.error.weighted(subject.observed, each.fitted)[measured(subject)]
            for subject, each in zip(self.subjects, people, strict=True)
        ]
        scaled |= {name: np.concatenate(residuals) for name in values if name.startswith("sigma2(")}
        return {name: 1 - float(np.std(column, ddof=1)) for name, column in scaled.items() if len(column) > 1}


def measured(subject: Subject) -> NDArray[np.bool_]:
    """Which of the results are not censored."""
    return np.asarray(np.ones(len(subject.times), dtype=bool) if subject.censoring is None else subject.censoring == 0)


def fit_population(
    model: PopulationModel,
    structure: Structure,
    subjects: Sequence[Subject],
    *,
    workers: int = 1,
    standard_errors: bool = True,
    max_iterations: int = 100,
    counts: ArrayLike | None = None,
    low_enough: float = -math.inf,
    on_iteration: Callable[[float], None] = lambda ofv: None,
) -> PopulationFit:
    """Estimate every value of `model` that is not fixed. Check the fit's `ending`.

    Args:
        workers: threads over which the patients are spread.
        max_iterations: with 0, the model is only evaluated at its values, like NONMEM's MAXEVAL=0.
        counts: how many times each patient counts, in a resample. Such a fit has no standard errors.
        low_enough: an objective below which the search may stop short of the minimum.
        on_iteration: is given the objective after each step.
    """
    objective = Objective(model, structure, subjects, workers)
    weights = np.ones(len(subjects)) if counts is None else np.asarray(counts, dtype=float)
    values, point = objective.values, objective.at(objective.values)
    _check_start(objective, point)
    free = [name for name, quantity in model.quantities.items() if not quantity.start.fixed]
    covariance, method, ending, iterations, bounded = np.full((len(free), len(free)), np.nan), None, None, 0, set()
    if max_iterations and free and point.shares @ weights >= low_enough:
        coordinates = Coordinates(objective.model, subjects)
        minimum = Minimiser(objective, coordinates, weights).run(point, max_iterations, on_iteration, low_enough)
        x, point, _, ending, iterations = minimum
        values = coordinates.values(x)
        bounded = {free[index] for index in np.flatnonzero((x <= coordinates.lower) | (x >= coordinates.upper))}
        if standard_errors and counts is None:
            covariance, method = covariance_of(objective, coordinates, minimum)

    fitted = objective.model.with_values(dict(zip(model.quantities, values, strict=True)))
    errors = dict(zip(free, np.sqrt(np.diag(covariance)).tolist(), strict=True))
    estimates = {}
    for name, (kind, start, _) in fitted.quantities.items():
        error = errors.get(name, math.nan)
        interval = _interval(start.value, error, kind, is_positive(start))
        lower, upper = np.clip(interval, start.lower, start.upper).tolist()
        estimates[name] = Estimate(start.value, error, lower, upper, start.fixed, name in bounded)
    ofv, people = float(point.shares @ weights), _individuals(objective, values, point)
    return PopulationFit(fitted, structure, subjects, ofv, people, estimates, covariance, method, ending, iterations)


def _interval(value: float, error: float, kind: Kind, positive: bool) -> tuple[float, float]:
    """Wald's interval, on a scale that keeps it among the values that are possible.

    That is the log scale for a positive typical value, and for a variance unless it cannot be told from zero.
    """
    margin = NORMAL_97_5 * error
    if (kind == "typical" and positive) or (kind == "variance" and margin < value):
        factor = math.exp(min(margin / value, _WIDEST_LOG_MARGIN))
        return value / factor, value * factor
    if kind == "correlation":
        centre, margin = math.atanh(value), margin / (1 - value**2)
        return math.tanh(centre - margin), math.tanh(centre + margin)
    return 0.0 if kind == "variance" and value < margin else value - margin, value + margin


def _check_start(objective: Objective, point: Evaluation) -> None:
    additive = objective.model.error.additive
    if objective.model.error.log and (zero := next((s for s in objective.subjects if s.observed.min() <= 0), None)):
        raise InputError(
            f"Patient {zero.id} has a result of zero or less, which has no logarithm. Give it as censored at the "
            "assay's limit, or use another error."
        )
    for batch, modes in zip(objective.batches, point.modes, strict=True):
        empty = (modes.fitted == 0) & ~np.isnan(batch.observed)
        if empty.any() and not (additive and additive.value):
            patient, result = np.argwhere(empty)[0]
            subject = batch.subjects[patient]
            raise InputError(
                f"The model predicts zero for patient {subject.id} at time {subject.times[result]:g}, which "
                "this error cannot explain. Add the doses before it, leave it out, or add additive error."
            )
    if (unsolved := np.flatnonzero(np.isinf(point.shares))).size:
        raise InputError(
            f"The model cannot be solved at its starting values for {unsolved.size} of the patients, such as "
            f"{objective.subjects[unsolved[0]].id}. Check the starting values, and the units of doses and covariates."
        )


def _individuals(objective: Objective, values: Array, point: Evaluation) -> list[Individual]:
    by_occasion = objective.model.varying_by_occasion
    found: dict[int, Individual] = {}
    for members, batch, modes in zip(objective.members, objective.batches, point.modes, strict=True):
        root, etas = batch.problem(values[None]).root[0], batch.etas
        kappa_sd = np.sqrt([values[batch.position[f"kappa2({name})"]] for name in by_occasion])
        covariances = root @ np.linalg.inv(modes.precision)[:, :etas, :etas] @ root.T
        for row, member in enumerate(members.tolist()):
            results, occasions = len(batch.subjects[row].times), batch.occasion[row].max() + 1
            z = modes.z[row, : etas + occasions * len(by_occasion)]
            found[member] = Individual(
                eta=root @ z[:etas],
                covariance=covariances[row],
                kappa=z[etas:].reshape(occasions, len(by_occasion)) * kappa_sd,
                fitted=modes.fitted[row, :results],
                ofv=float(point.shares[member]),
                status=modes.status[row],
                z=z,
                jacobian=modes.jacobian[row, : len(z), :results],
            )
    return [found[member] for member in range(len(found))]


def covariance_of(objective: Objective, coordinates: Coordinates, minimum: Minimum) -> tuple[Array, Method | None]:
    """The covariance of the free values; NaN for one at a bound, or one that the objective does not depend on.

    It is the sandwich inv(R) S inv(R), NONMEM's default, with R from the Hessian and S from the patients' gradients.
    If R is not positive definite it is inv(S), NONMEM's MATRIX=S. The method is None if S is singular too.
    """
    x = minimum.x
    room = np.minimum(x - coordinates.lower, coordinates.upper - x)
    kept = np.flatnonzero((room > 1e-6) & (np.abs(minimum.scores).max(axis=1) > 1e-6))
    covariance = np.full((len(x), len(x)), np.nan)
    scores = minimum.scores[kept] / 2
    outer = scores @ scores.T
    if not kept.size or not _positive_definite(outer):
        return covariance, None
    steps = np.minimum(np.sqrt(objective.accuracy.hessian_rise / np.diag(outer)), np.minimum(room[kept], _WIDEST_STEP))
    curvature = _hessian(objective, coordinates, minimum, np.eye(len(x))[kept] * steps[:, None]) / np.outer(
        steps, steps
    )
    method: Method = "sandwich" if _positive_definite(curvature) else "scores"
    bread = np.linalg.inv(curvature / 2 if method == "sandwich" else outer)
    slopes = coordinates.slopes(x)[kept]
    covariance[np.ix_(kept, kept)] = bread @ outer @ bread * np.outer(slopes, slopes)
    return covariance, method


def _hessian(objective: Objective, coordinates: Coordinates, minimum: Minimum, shifts: Array) -> Array:
    """In units of the shifts, from the second differences along each shift and along the sum of each pair."""
    count = len(shifts)
    first, second = np.triu_indices(count, 1)
    directions = np.concatenate([shifts, shifts[first] + shifts[second]])
    trials = coordinates.values(minimum.x + np.concatenate([directions, -directions]))
    rises = (objective.around(trials, minimum.point) - minimum.point.shares).sum(axis=1).reshape(2, -1).sum(axis=0)
    hessian = np.diag(rises[:count])
    with np.errstate(invalid="ignore"):
        hessian[first, second] = hessian[second, first] = (rises[count:] - rises[first] - rises[second]) / 2
    return hessian


def _positive_definite(matrix: Array) -> bool:
    if not np.isfinite(matrix).all() or np.diag(matrix).min() <= 0:
        return False
    size = np.sqrt(np.diag(matrix))
    return bool(np.linalg.eigvalsh(matrix / np.outer(size, size))[0] > _LEAST_EIGENVALUE)
