"""The workflow of Meid et al. (Pharmaceuticals 2024;17:1041, Table A1), on a site's own records."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wardcast.analysis.backtest.cohort import Cohort
from wardcast.analysis.backtest.metrics import Thresholds
from wardcast.analysis.backtest.replay import NO_TARGETS, ServiceForecaster, replay
from wardcast.analysis.backtest.summary import BacktestSummary
from wardcast.analysis.population.export import choose_variances
from wardcast.analysis.population.nonmem import Data
from wardcast.analysis.population.registry import Registered
from wardcast.analysis.population.sections import model_file_section, study_sections
from wardcast.analysis.population.spec import Spec
from wardcast.analysis.population.stays import subjects_from_cohort
from wardcast.analysis.population.study import PopulationStudy, Step, run_study, sample_of, silently
from wardcast.analysis.report import Grid, Section
from wardcast.analysis.robustness import robustness_sections
from wardcast.analysis.sensitivity import model_names
from wardcast.analysis.sensitivity.registry import scenarios_from
from wardcast.analysis.sensitivity.report import sensitivity_sections
from wardcast.monitors.potassium.monitor import PotassiumMonitor

LEAST_TREATED_STAYS = 10


class Workflow(NamedTuple):
    sections: list[Section]
    study: PopulationStudy | None
    """None if too few stays suit the model."""


def run_workflow(
    source: Cohort | Data,
    spec: Spec,
    *,
    patients: int = 60,
    replicates: int = 20,
    cap: bool = True,
    workers: int = 1,
    seed: int = 0,
    step: Step = silently,
) -> Workflow:
    """Every step that the model and the data allow. `patients` bounds the estimation and the robustness experiments.

    The forecasts are those of the model file that the site uses now, so they have not seen this run's estimates.
    """
    name = spec.registered.name
    data = sample_of(_choose(source, spec.registered, step) if isinstance(source, Cohort) else source, patients, seed)
    sections, study = [_data_section(data, spec.registered.unit)], None
    if spec.monitor or name in model_names():
        step("Sensitivity, identifiability and uncertainty")
        sections += sensitivity_sections(scenarios_from(spec) if spec.monitor else name, seed)
    if len(data.subjects) < 2:
        sections.append(Section("Population estimates", ["Not run: fewer than two patients suit the model."]))
    else:
        study = run_study(spec, data._replace(notes=[]), replicates=replicates, workers=workers, seed=seed, step=step)
        sections += study_sections(study)
    if name != "potassium":
        return Workflow(sections, study)

    monitor = PotassiumMonitor()
    if study:
        sections.append(model_file_section(choose_variances(study.fit, monitor.model_file, cap=cap)))
    if isinstance(source, Cohort):
        sections.append(_forecast_section(source, monitor, workers, step))
    cohort, report = source if isinstance(source, Cohort) else None, step("Robustness")
    sections += robustness_sections(cohort, monitor, patients=patients, seed=seed, workers=workers, on_progress=report)
    return Workflow(sections, study)


def _choose(cohort: Cohort, model: Registered, step: Step) -> Data:
    data = subjects_from_cohort(cohort, model, on_progress=step("Choosing the stays"))
    if model.name != "potassium" or len(data.subjects) >= LEAST_TREATED_STAYS:
        return data
    wider = subjects_from_cohort(cohort, model, untreated_too=True, on_progress=step("Choosing more stays"))
    why = f"Only {len(data.subjects)} stays have results after spironolactone, so stays without it are used too."
    return Data(wider.subjects, [why, *wider.notes])


def _data_section(data: Data, unit: str) -> Section:
    subjects = data.subjects
    blocks: list[str | Grid] = [f"{len(subjects):,} patients or stays are used for estimation.", *data.notes]
    if subjects:
        columns: dict[str, list[float]] = {
            "Results": [len(each.times) for each in subjects],
            "Time from first to last result": [np.ptp(each.times) for each in subjects],
            "Doses": [len(each.doses) for each in subjects],
            f"Median result{', ' * bool(unit)}{unit}": [np.median(each.observed) for each in subjects],
        }
        for name in dict.fromkeys(name for each in subjects for name in each.covariates):
            having = [each for each in subjects if name in each.covariates]
            columns[f"Mean {name} at the results"] = [each.covariates[name].at(each.times).mean() for each in having]
        rows = [
            [name, len(values), *(f"{each:.3g}" for each in np.percentile(values, [0, 25, 50, 75, 100]))]
            for name, values in columns.items()
        ]
        blocks.append(Grid(["For each patient", "Known for", "Lowest", "25%", "Median", "75%", "Highest"], rows))
    return Section("Data", blocks)


def _forecast_section(cohort: Cohort, monitor: PotassiumMonitor, workers: int, step: Step) -> Section:
    blocks: list[str | Grid] = [
        "Every stay in the file is replayed round by round, and each result is forecast from earlier ones. This uses "
        f"the model file now in service (version {monitor.model_file.version}), not the variances above."
    ]
    for model in monitor.spec.model_names:
        report = step(f"Forecasting with the {model} model")
        if not (made := replay(cohort, ServiceForecaster(monitor, model), workers=workers, on_progress=report)):
            return Section("Forecasts", [NO_TARGETS])
        summary = BacktestSummary(made, model, Thresholds.of_site(monitor.settings), False)
        blocks.append(replace(summary.errors(), caption=f"Accuracy of the {model} forecaster"))
    return Section("Forecasts", [*blocks, summary.headline])
