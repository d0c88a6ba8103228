"""A study as sections of a report."""

import math
from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go
from scipy import stats

from wardcast.analysis.population import figures
from wardcast.analysis.population.export import Choice
from wardcast.analysis.population.individuals import covariates_by_patient, individual_curves
from wardcast.analysis.population.study import PopulationStudy
from wardcast.analysis.report import Grid, Section
from wardcast.inference.diagnostics import PERCENTILES
from wardcast.inference.foce import Estimate, PopulationFit
from wardcast.inference.residual import Array
from wardcast.inference.stepwise import FALL_TO_ENTER, RISE_TO_STAY

HIGH_SHRINKAGE = 0.3
FEW_PATIENTS = 30
FEW_REPLICATES = 200

_STANDARD_ERRORS = {
    "sandwich": "Standard errors are from the sandwich estimator.",
    "scores": "The objective does not curve upward in every direction, so standard errors come from the patients' "
    "gradients alone, and are rough. The model may have more values than the data can support.",
    None: "There are no standard errors: the data cannot tell the estimated values apart. Hold some of them fixed.",
}


def study_sections(study: PopulationStudy) -> list[Section]:
    selection = [_selection_section(study)] if study.trials else []
    return [*selection, _estimates_section(study), _diagnostics_section(study), _individual_section(study)]


def model_file_section(choices: Mapping[str, Choice]) -> Section:
    rows = [
        [name, f"{before:.3g}", f"{written:.3g}", _cv(written), why] for name, (before, written, why) in choices.items()
    ]
    advice = (
        "Both forecasters use these between-patient variances. `--model-out FILE` writes them into a model file, which "
        "the service loads from WARDCAST_POTASSIUM_MODEL_FILE. First try it on other patients, with `wardcast backtest "
        "EVENTS.csv --model-file FILE`."
    )
    return Section("Variances for the service", [Grid(["Parameter", "Before", "New", "CV", "Why"], rows), advice])


def _cv(variance: float) -> str:
    return f"{math.sqrt(math.expm1(min(variance, 100))):.1%}"


def _spread(fit: PopulationFit, name: str) -> str | None:
    """A variance as people quote it: a CV, or for an additive term an SD."""
    kind, start, path = fit.model.quantities[name]
    if kind != "variance":
        return None
    form = path[1] if path[0] == "error" else fit.model.parameters[str(path[1])].variability
    sd = math.sqrt(start.value)
    return (
        _cv(start.value)
        if form in ("exponential", "log")
        else f"{sd:.1%}"
        if form == "proportional"
        else f"SD {sd:.3g}"
    )


def _range(lower: float, upper: float) -> str | None:
    return None if math.isnan(lower) else f"{lower:.3g} to {upper:.3g}"


def _standard_error(estimate: Estimate) -> str | None:
    if estimate.fixed or estimate.at_bound:
        return "fixed" if estimate.fixed else "at bound"
    return None if math.isnan(estimate.standard_error) else f"{estimate.standard_error:.3g}"


def _estimates_section(study: PopulationStudy) -> Section:
    fit, resampled, shrinkage = study.fit, study.bootstrap, study.fit.shrinkage
    columns = ["Quantity", "Estimate", "SE", "95% interval", "CV", "Shrinkage"] + ["Bootstrap 95%"] * bool(resampled)
    rows = [
        [
            name,
            f"{each.value:.5g}",
            _standard_error(each),
            f"{_range(each.lower, each.upper)} *" if each.profiled else _range(each.lower, each.upper),
            _spread(fit, name),
            f"{shrinkage[name]:.0%}" if name in shrinkage else None,
            _range(*resampled.interval(name)) if resampled and not each.fixed else None,
        ][: len(columns)]
        for name, each in fit.estimates.items()
    ]
    ending = "The model was evaluated at its given values."
    if fit.ending:
        ending = f"{fit.ending.message} {_STANDARD_ERRORS[fit.covariance_method]}"
    texts = [
        f"FOCE with interaction, on {len(study.diagnostics.times):,} results from {len(fit.subjects):,} patients. "
        f"The objective is {fit.ofv:.3f}. {ending}",
        *study.notes,
    ]
    key = "omega2, kappa2 and sigma2 are variances between patients, between occasions, and of the residual error."
    if any(each.profiled for each in fit.estimates.values()):
        key += " An interval with * is from the profile likelihood, within the bounds."
    if centres := [f"{e.name} at {e.reference:.4g}" for e in fit.model.effects if e.reference is not None]:
        key += f" Effects are centred: {', '.join(centres)}."
    title = f"Population estimates: {study.spec.registered.name}"
    return Section(title, [*texts, Grid(columns, rows), key, *_cautions(study)])


def _cautions(study: PopulationStudy) -> list[str]:
    fit, cautions = study.fit, list(study.doubts)
    if resampled := study.bootstrap:
        count = len(next(iter(resampled.samples.values())))
        cautions.append(
            f"The bootstrap has {count:,} resamples of the patients, of which {resampled.converged:,} converged."
            + f" Another {resampled.failed:,} could not be fitted." * bool(resampled.failed)
            + f" With fewer than {FEW_REPLICATES}, its intervals are rough." * (count < FEW_REPLICATES)
        )
        if any(each.profiled for each in fit.estimates.values()):
            cautions.append(
                "For a variance marked *, trust the profile over the bootstrap: where the objective is flat, each "
                "resample's search stays near its start."
            )
    if fit.ending and len(fit.subjects) < FEW_PATIENTS:
        cautions.append(f"With only {len(fit.subjects)} patients, the variances and their intervals are rough.")
    if shrunk := [name for name, value in fit.shrinkage.items() if value > HIGH_SHRINKAGE]:
        cautions.append(
            f"Shrinkage is above {HIGH_SHRINKAGE:.0%} for {', '.join(shrunk)}, so one patient's results say little "
            "about them. Judge the model by CWRES and NPDE, and not by the individual predictions."
        )
    if lost := sum(not person.status.usable for person in fit.individuals):
        cautions.append(f"For {lost:,} patients, the search for their own values was still moving when it stopped.")
    return cautions


def _individual_section(study: PopulationStudy) -> Section:
    fit, unit = study.fit, study.spec.registered.unit
    blocks: list[str | go.Figure] = [
        f"The fits of {min(len(fit.subjects), figures.MOST_PATIENTS)} of the {len(fit.subjects):,} patients are drawn, "
        "evenly from the best to the worst by their weighted residuals.",
        figures.individual_fits(individual_curves(fit, figures.MOST_PATIENTS), unit),
    ]
    if fit.model.varying and (covariates := covariates_by_patient(fit.subjects)):
        blocks.append(
            "A trend in an eta against a covariate, taken as each patient's median, suggests an effect that the model "
            "lacks. High shrinkage can hide or make one."
        )
        blocks += [figures.etas_against(name, values, fit) for name, values in covariates.items()]
    return Section("Individuals", blocks)


def _selection_section(study: PopulationStudy) -> Section:
    rows = [
        [
            f"{trial.effect.name}, {trial.effect.form}",
            trial.step,
            trial.direction,
            f"{trial.gain:.2f}" + " (not converged)" * (not trial.converged),
            {"add": "added", "remove": "removed"}[trial.direction] if trial.chosen else None,
        ]
        for trial in study.trials
    ]
    text = (
        f"An effect's gain is how much it lowers the objective. The best candidate enters if it gains more than "
        f"{FALL_TO_ENTER}. Then the weakest leaves unless it gains more than {RISE_TO_STAY}. The final model's "
        "intervals do not allow for this search."
    )
    return Section("Covariate selection", [text, Grid(["Effect", "Step", "Trial", "Gain", "Outcome"], rows)])


def _residual_row(name: str, residuals: Array) -> list[object]:
    values = residuals[np.isfinite(residuals)]
    if len(values) < 3 or not values.std():
        return [name, None, None, None, None]
    tail = stats.chi2.cdf(values.var() * len(values), len(values) - 1)
    p_values = (stats.ttest_1samp(values, 0).pvalue, 2 * min(tail, 1 - tail))
    return [name, values.mean(), values.std(ddof=1), *("<0.001" if p < 0.001 else f"{p:.3f}" for p in p_values)]


def _diagnostics_section(study: PopulationStudy) -> Section:
    found, unit = study.diagnostics, study.spec.registered.unit
    check = found.predictive_check()
    rows = [_residual_row("CWRES", found.cwres), _residual_row("NPDE", found.npde)]
    return Section(
        "Diagnostics",
        [
            "Under a right model, conditional weighted residuals (CWRES) and normalised prediction distribution "
            "errors (NPDE) have a mean of 0, an SD of 1, and no trend. Censored results have neither.",
            Grid(["Residual", "Mean", "SD", "p, mean is 0", "p, SD is 1"], rows),
            figures.observed_against_predicted(found, unit),
            figures.residuals(found, "CWRES", found.cwres),
            figures.residuals(found, "NPDE", found.npde),
            figures.normal_quantiles(found),
            f"The visual predictive check sets percentiles {', '.join(map(str, PERCENTILES))} of the results against "
            f"{len(found.simulated):,} simulated cohorts, corrected for each result's population prediction. Of "
            f"{check.observed.size} observed percentiles, {check.outside} miss their 95% range; one in twenty should.",
            figures.predictive_check(check, unit),
        ],
    )
