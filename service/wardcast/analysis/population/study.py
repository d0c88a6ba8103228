"""One population analysis from start to end: data, estimates, covariates, bootstrap and diagnostics."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wardcast.analysis.backtest.cohort import Cohort, OnProgress, read_cohort
from wardcast.analysis.population.nonmem import Data, read_nonmem
from wardcast.analysis.population.registry import find_model
from wardcast.analysis.population.spec import Spec, read_spec, with_guessed_starts
from wardcast.errors import InputError
from wardcast.inference.bootstrap import Bootstrap, bootstrap
from wardcast.inference.compartments import OneCompartment
from wardcast.inference.diagnostics import Diagnostics, diagnose
from wardcast.inference.foce import PopulationFit, fit_population
from wardcast.inference.profile import weak_variances, with_profiled_intervals
from wardcast.inference.simulation import typical_parameters
from wardcast.inference.stepwise import CovariateTest, select_covariates
from wardcast.inference.subjects import Subject
from wardcast.ingest.tables.delimited import Table

_SAME_TIME = 1e-6
FAR_FROM_START = 10

Step = Callable[[str], OnProgress]
"""Called with a step's name as it begins. Returns the callback for that step's progress."""


def silently(_: str) -> OnProgress:
    return lambda share: None


@dataclass(frozen=True)
class PopulationStudy:
    spec: Spec  # holding the estimates, and the effects that were selected
    fit: PopulationFit
    diagnostics: Diagnostics
    notes: list[str]
    trials: list[CovariateTest]
    bootstrap: Bootstrap | None
    doubts: list[str]
    """Why the typical values may be wrong though the fit converged."""


def read_source(path: Path, spec: Spec, zone: tzinfo | None = None, step: Step = silently) -> Cohort | Data:
    """Read an events file, which has `kind` or `patient_id` and no `DV`, or else a NONMEM-style file."""
    if _is_events_file(path):
        return read_cohort(path, zone, step("Reading the events"))
    return read_nonmem(path, spec.carry_covariates)


def _is_events_file(path: Path) -> bool:
    try:
        return "dv" not in Table(path, [], ["kind", "patient_id", "dv"], keep_others=True).columns
    except InputError:
        return False  # the NONMEM reader then names the fault


def default_spec(model: str, subjects: Sequence[Subject] = ()) -> Spec:
    """A registered model's template. Given the data, a generic model's starting values are guessed from them."""
    registered = find_model(model)
    spec = read_spec(registered.template)
    return with_guessed_starts(spec, subjects) if registered.generic and subjects else spec


def sample_of(data: Data, most: int, seed: int = 0) -> Data:
    """At most this many of the patients, chosen at random."""
    if len(data.subjects) <= most:
        return data
    chosen = np.sort(np.random.default_rng(seed).choice(len(data.subjects), most, replace=False))
    note = f"{most:,} of the {len(data.subjects):,} patients were chosen at random."
    return Data([data.subjects[index] for index in chosen], [*data.notes, note])


def run_study(
    spec: Spec,
    data: Data,
    *,
    replicates: int = 0,
    simulations: int = 1000,
    max_iterations: int = 100,
    profile: bool = True,
    workers: int = 1,
    seed: int = 0,
    step: Step = silently,
) -> PopulationStudy:
    """Fit the specification, choose among its candidates, bootstrap the final model, and diagnose it."""
    if max_iterations and (spec.error.proportional or spec.error.log):
        data = _without_zeros_before_dosing(data)
    if len(data.subjects) < (2 if max_iterations else 1):
        raise InputError(" ".join(["A population needs at least two patients with results.", *data.notes]))
    if replicates and not max_iterations:
        raise InputError("A bootstrap needs estimation. Leave out one of the two options.")
    subjects, trials, resampled = spec.with_occasions(data.subjects), list[CovariateTest](), None
    iterated = _counter(step("Estimating"), expected=20)
    fit = fit_population(
        spec.statistical,
        spec.registered.structure,
        subjects,
        workers=workers,
        max_iterations=max_iterations,
        on_iteration=lambda _: iterated(),
    )
    if spec.candidates and max_iterations:
        fitted = _counter(step("Selecting covariates"), expected=3 * len(spec.candidates))
        fit, trials = select_covariates(fit, spec.candidates, workers=workers, on_fit=fitted)
        spec = spec.model_copy(update={"candidates": ()})
    if profile and max_iterations and (weak := weak_variances(fit)):
        fit = with_profiled_intervals(
            fit, workers=workers, on_interval=_counter(step("Profiling variances"), len(weak))
        )
    if replicates and not all(estimate.fixed for estimate in fit.estimates.values()):
        replicated = _counter(step("Bootstrapping"), replicates)
        resampled = bootstrap(fit, replicates, seed=seed, workers=workers, on_replicate=replicated)
    step("Simulating for the diagnostics")
    simulations = max(simulations, 4 * max(len(subject.times) for subject in subjects))
    doubts = [doubt for doubt in (_flip_flop(fit), _far_from_start(spec, fit)) if doubt]
    return PopulationStudy(
        spec.with_model(fit.model), fit, diagnose(fit, simulations, seed=seed), data.notes, trials, resampled, doubts
    )


def _flip_flop(fit: PopulationFit) -> str | None:
    """Levels after doses by mouth alone are the same when the rates of absorption and elimination are swapped."""
    if not (isinstance(fit.structure, OneCompartment) and fit.structure.oral):
        return None
    parameters = typical_parameters(fit.model, fit.structure, fit.subjects)
    absorption, elimination = parameters[:, 2], math.log(2) / fit.structure.half_life(parameters)
    if np.mean(absorption < elimination) < 0.5:
        return None
    return (
        f"Absorption ({np.median(absorption):.3g}) is slower than elimination ({np.median(elimination):.3g}), so this "
        "may be a flip-flop: without doses by vein, the data fit about as well with the two rates swapped, and v and "
        "ka are then wrong. Unless the product is slow-release, fit again from a larger ka and v."
    )


def _far_from_start(spec: Spec, fit: PopulationFit) -> str | None:
    """Data in other units fit just as well, but a monitor would serve the estimates as if they were in its own."""
    starts, estimates = spec.statistical.values, fit.model.values
    moved = [
        f"{name} from {starts[name]:.3g} to {estimates[name]:.3g}"
        for name in ("cl", "v")
        if starts.get(name) and not 1 / FAR_FROM_START < estimates[name] / starts[name] < FAR_FROM_START
    ]
    if not (spec.monitor and moved):
        return None
    return (
        f"The fit moved {' and '.join(moved)}, which suggests data in other units. Check that TIME is in hours, AMT in "
        f"{spec.monitor.drug.unit} and DV in {spec.monitor.analyte.unit}."
    )


def _without_zeros_before_dosing(data: Data) -> Data:
    """Drop pre-dose zeros: every model fits them exactly, which would drive the additive error to zero.

    If any pre-dose result is above zero, that cannot happen, and all are kept.
    """
    early = [_before_dosing(subject) for subject in data.subjects]
    found = np.concatenate([[], *(each.observed[mask] for each, mask in zip(data.subjects, early, strict=True))])
    if not found.size or found.any():
        return data
    subjects = [
        replace(
            each,
            times=each.times[~mask],
            observed=each.observed[~mask],
            censoring=None if each.censoring is None else each.censoring[~mask],
        )
        for each, mask in zip(data.subjects, early, strict=True)
        if not mask.all()
    ]
    return Data(subjects, [*data.notes, f"Results left out for being zero before any dose: {found.size:,}."])


def _before_dosing(subject: Subject) -> NDArray[np.bool_]:
    """A zero at the very time of the first dose was sampled before it, whichever row comes first."""
    first = next((dose for dose in subject.doses if dose.amount), None)
    start = -math.inf if first is None or first.steady_interval else first.time
    return np.asarray((subject.times < start) | ((subject.times < start + _SAME_TIME) & (subject.observed == 0)))


def _counter(report: OnProgress, expected: int) -> Callable[[], None]:
    """A callback that advances the progress by one of about `expected` steps."""
    done = itertools.count(1)
    return lambda: report(min(next(done) / expected, 0.99))
