"""Robustness of the potassium forecasters to faulty records, after Meid et al., Pharmaceuticals 2024;17:1041.

Each stay is replayed as recorded, and again with an error of each size. Only what the forecaster sees is perturbed:
it is always scored against the results as recorded.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from wardcast.analysis.backtest.cohort import Cohort, CohortStay, OnProgress
from wardcast.analysis.backtest.metrics import ScoreEstimate, Scorer, Scores, Thresholds
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import DRUG_SUBGROUPS, NO_TARGETS, ServiceForecaster, replay_stay
from wardcast.analysis.backtest.summary import shown
from wardcast.analysis.backtest.targets import rounds_of
from wardcast.analysis.perturbations import simulated_cohort, with_noisier_results, with_shifted_doses
from wardcast.analysis.report import Grid, Section
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.monitor import PotassiumMonitor


class Experiment(NamedTuple):
    title: str
    method: str
    size_name: str
    size_format: str
    sizes: tuple[float, ...]
    """The first is 0, the record as it stands."""
    perturb: Callable[[CohortStay, float, int], CohortStay]
    subgroup: str | None = None
    """The targets that are scored, if not all."""


NOISE = Experiment(
    "Noisier results",
    "Each potassium result that the forecaster sees has a further log-normal error. So has the last value.",
    "Added SD",
    "{:.0%}",
    (0.0, 0.05, 0.1, 0.2),
    with_noisier_results,
)
TIMING = Experiment(
    "Doses at other times than charted",
    "Each dose is moved by its own normal error. The targets within 48 h after a dose of spironolactone are scored.",
    "Timing SD",
    "{:g} h",
    (0.0, 1.0, 3.0, 6.0),
    with_shifted_doses,
    DRUG_SUBGROUPS["spironolactone"],
)
EXPERIMENTS = (NOISE, TIMING)


class ExperimentResult(NamedTuple):
    """Errors and shifts are in mmol/L. Changes are from the same model on the record as it stands."""

    experiment: Experiment
    model: str
    size: float
    targets: int
    scores: Scores
    mae_change: ScoreEstimate
    mean_shift: float
    largest_shift: float
    flags_changed: float
    """The share of targets whose high flag came or went."""


_Runs = dict[tuple[str, str, float], list[BacktestPrediction]]


def run_experiments(
    cohort: Cohort,
    monitor: PotassiumMonitor,
    *,
    seed: int = 0,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> list[ExperimentResult]:
    """An experiment with no target to score has no outcome."""
    runs: _Runs = defaultdict(list)
    for stay_runs in cohort.map(partial(_replay_all, monitor=monitor, seed=seed), workers, on_progress):
        for key, predictions in stay_runs.items():
            runs[key] += predictions
    limits = Thresholds.of_site(monitor.settings)
    return [
        _compare(experiment, model, size, Scorer(runs[experiment.title, model, size], limits), Scorer(plain, limits))
        for experiment in EXPERIMENTS
        for model in monitor.spec.model_names
        if (plain := runs[experiment.title, model, 0.0])
        for size in experiment.sizes
    ]


def _replay_all(stay: CohortStay, monitor: PotassiumMonitor, seed: int) -> _Runs:
    runs: _Runs = {}
    for model in monitor.spec.model_names:
        forecaster = ServiceForecaster(monitor, model)
        plain = replay_stay(stay, forecaster)
        for experiment in EXPERIMENTS:
            scored = [i for i, made in enumerate(plain) if experiment.subgroup in (None, *made.subgroups)]
            for size in experiment.sizes if scored else ():
                made = replay_stay(experiment.perturb(stay, size, seed), forecaster) if size else plain
                runs[experiment.title, model, size] = [made[i]._replace(observed=plain[i].observed) for i in scored]
    return runs


def _compare(experiment: Experiment, model: str, size: float, perturbed: Scorer, plain: Scorer) -> ExperimentResult:
    def mae_change(weights: Array) -> Scores:
        return {"change": perturbed.score_errors(weights)["mae"] - plain.score_errors(weights)["mae"]}

    shifts = np.abs(perturbed.predicted - plain.predicted)
    return ExperimentResult(
        experiment,
        model,
        size,
        len(shifts),
        perturbed.score(),
        plain.with_intervals(mae_change)["change"] if size else ScoreEstimate(math.nan),
        float(shifts.mean()),
        float(shifts.max()),
        float(np.mean(perturbed.sides["hyperkalemia"].flagged != plain.sides["hyperkalemia"].flagged)),
    )


def robustness_sections(
    cohort: Cohort | None,
    monitor: PotassiumMonitor | None = None,
    *,
    patients: int = 100,
    seed: int = 0,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> list[Section]:
    """Both experiments on at most so many patients of a cohort, or with none, on simulated patients."""
    if cohort is None:
        sample = simulated_cohort(patients, seed)
        source = f"{patients:,} simulated patients of the QSP model, which is the published forecaster's own model"
    else:
        sample = _sample(cohort, patients, seed)
        source = f"{len(sample.packed):,} of the file's {len(cohort.packed):,}, those on spironolactone first"
    monitor = monitor or PotassiumMonitor()
    outcomes = run_experiments(sample, monitor, seed=seed, workers=workers, on_progress=on_progress)
    return [
        Section(
            experiment.title, list(_blocks(experiment, [o for o in outcomes if o.experiment is experiment], source))
        )
        for experiment in EXPERIMENTS
    ]


def _sample(cohort: Cohort, patients: int, seed: int) -> Cohort:
    ranked = []
    for patient_id in cohort.packed:
        if stays := [stay for stay in cohort.stays_of(patient_id) if rounds_of(stay)]:
            is_exposed = any("spironolactone" in drug.classes for stay in stays for drug in stay.record.drugs)
            ranked.append((not is_exposed, zlib.crc32(f"{seed} {patient_id}".encode()), patient_id))
    return Cohort(cohort.zone, {key: cohort.packed[key] for *_, key in sorted(ranked)[:patients]})


def _blocks(
    experiment: Experiment, outcomes: Sequence[ExperimentResult], source: str
) -> Iterator[str | Grid | go.Figure]:
    if not outcomes:
        why = "No target follows a dose of spironolactone." if experiment.subgroup else NO_TARGETS
        yield f"{experiment.title}: not run. {why}"
        return
    yield (
        f"{experiment.method} Patients: {source}. Targets: {outcomes[0].targets:,}. Errors and shifts of the forecast "
        "are in mmol/L, and brackets hold 95% intervals from a bootstrap over patients."
    )
    errors, shifts = [], []
    for o in outcomes:
        names = [o.model, experiment.size_format.format(o.size)]
        errors.append([*names, o.scores["mae"], shown(o.mae_change, "+.3f"), o.scores["last_mae"]])
        moved = [o.mean_shift, o.largest_shift, f"{o.flags_changed:.1%}"]
        shifts.append([*names, o.scores["afe"], o.scores["coverage_90"], *moved])
    heads = ["Model", experiment.size_name]
    yield Grid([*heads, "MAE", "Change in MAE", "Last value's MAE"], errors, f"{experiment.title}: errors")
    columns = [*heads, "AFE", "Coverage", "Mean shift", "Largest shift", "High flags changed"]
    yield Grid(columns, shifts, f"{experiment.title}: how far the forecasts move")
    figure, labels = go.Figure(), [experiment.size_format.format(size) for size in experiment.sizes]
    for model in dict.fromkeys(o.model for o in outcomes):
        figure.add_scatter(x=labels, y=[o.scores["mae"] for o in outcomes if o.model == model], name=model)
    last_value = [o.scores["last_mae"] for o in outcomes[: len(labels)]]
    figure.add_scatter(x=labels, y=last_value, name="Last value", line={"dash": "dot"})
    yield figure.update_layout(
        xaxis={"title": experiment.size_name, "type": "category"},
        yaxis={"title": "Mean absolute error, mmol/L", "rangemode": "tozero"},
    )
