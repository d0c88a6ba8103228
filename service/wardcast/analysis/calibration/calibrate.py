"""A site's model file, with the out-of-fold predictions that say how good it is."""

import math
import random
from collections.abc import Mapping
from functools import partial
from itertools import compress
from typing import NamedTuple

from wardcast.analysis.backtest.cohort import Cohort, CohortStay, OnProgress
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import NO_TARGETS, ServiceForecaster, replay_stay
from wardcast.analysis.calibration.cases import CalibrationSet, cases_of
from wardcast.analysis.calibration.fit import CalibrationFit, fit_population
from wardcast.analysis.calibration.priors import NAMES, PRIORS, Prior
from wardcast.analysis.report import Grid
from wardcast.errors import InputError
from wardcast.monitors.model_file import ModelFile
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.response import Population
from wardcast.monitors.potassium.values import KIND, Drugs, PotassiumModelFile, PotassiumValues, numbers

FOLDS = 5
FEWEST_PATIENTS = FOLDS
FEWEST_TARGETS = 20
MOST_PATIENTS = 5000
"""A larger file is sampled, which bounds time and memory. Each of its patients is still scored."""
SEED = 0
EXPOSED_FROM = 0.05
INFORMED_FROM = 0.1
"""The share of the posterior's precision that the records must give, for their own estimate to be shown."""


class Calibration(NamedTuple):
    model_file: ModelFile[PotassiumValues]
    fit: CalibrationFit
    cases: CalibrationSet
    forecasters: Mapping[str, ServiceForecaster]
    """For each patient, one whose fit did not see them."""


def calibrate(
    cohort: Cohort,
    base: PotassiumMonitor,
    source: str,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> Calibration:
    """`base` gives the site's settings, and the between-patient variances, which are kept as they are."""
    omega = base.model_file.values.omega_variances
    patients = sorted(cohort.packed)
    random.Random(SEED).shuffle(patients)
    sample = Cohort(cohort.zone, {patient: cohort.packed[patient] for patient in sorted(patients[:MOST_PATIENTS])})
    per_stay = sample.map(partial(cases_of, population=Population(numbers(omega))), workers)
    cases = [case for stay in per_stay for case in stay]
    fitted = {case.patient_id for case in cases}
    if not cases:
        raise InputError(NO_TARGETS)
    if len(fitted) < FEWEST_PATIENTS or len(cases) < FEWEST_TARGETS:
        raise InputError(
            f"Calibration needs at least {FEWEST_TARGETS} targets from {FEWEST_PATIENTS} patients, and this file has "
            f"{len(cases)} from {len(fitted)}. Export more stays, or keep the shipped model."
        )

    # Patients with targets are assigned first, so that every fold gets its share of them.
    dealt = sorted(patients, key=lambda patient: patient not in fitted)
    forecasters: dict[str, ServiceForecaster] = {}
    for fold in range(FOLDS):
        held_out = set(dealt[fold::FOLDS])
        fit = fit_population(CalibrationSet([case for case in cases if case.patient_id not in held_out]), omega)
        file = PotassiumModelFile(kind=KIND, source=f"Fold {fold + 1}", values=fit.values)
        forecasters |= dict.fromkeys(held_out, ServiceForecaster(PotassiumMonitor(base.settings, file)))
        if on_progress:
            on_progress((fold + 1) / (FOLDS + 1))
    everyone = CalibrationSet(cases)
    fit = fit_population(everyone, omega)
    account = f"Fitted by wardcast calibrate to {len(cases):,} results of {len(fitted):,} patients. Data: {source}"
    return Calibration(PotassiumModelFile(kind=KIND, source=account, values=fit.values), fit, everyone, forecasters)


def out_of_fold(
    cohort: Cohort,
    calibration: Calibration,
    hide_later_doses: bool = False,
    workers: int | None = None,
    on_progress: OnProgress | None = None,
) -> list[BacktestPrediction]:
    work = partial(_replay_unseen, forecasters=calibration.forecasters, hide_later_doses=hide_later_doses)
    return [prediction for stay in cohort.map(work, workers, on_progress) for prediction in stay]


def _replay_unseen(
    stay: CohortStay, forecasters: Mapping[str, ServiceForecaster], hide_later_doses: bool
) -> list[BacktestPrediction]:
    return replay_stay(stay, forecasters[stay.patient_id], hide_later_doses)


def drug_evidence(calibration: Calibration) -> Grid:
    """Which drug effects the records support, and which rest on their priors."""
    cases, fit, rows = calibration.cases, calibration.fit, []
    for name, exposure in zip(Drugs.model_fields, cases.design.drugs[cases.targets].T, strict=True):
        index, prior = NAMES.index(("drugs", name)), PRIORS["drugs"][name]
        fitted = Prior(float(fit.numbers[index]), float(fit.sds[index]))
        patients = len(set(compress(cases.patient_ids, exposure >= EXPOSED_FROM)))
        alone = records_alone(prior, fitted)
        shown = [f"{value.mean:.3f} ± {value.sd:.3f}" if value else "–" for value in (prior, alone, fitted)]
        rows.append([name.replace("_", " "), f"{patients:,}", *shown, verdict(prior, alone)])
    columns = ["Effect", "Patients", "Prior", "Records alone", "Fitted", "Rests on"]
    return Grid(columns, rows, "Change in ln(potassium) on a usual daily dose, ± one SD")


def records_alone(prior: Prior, fitted: Prior) -> Prior | None:
    """The normal likelihood that turns the prior into the posterior."""
    precision = fitted.sd**-2 - prior.sd**-2
    if precision * fitted.sd**2 < INFORMED_FROM:
        return None
    return Prior((fitted.mean / fitted.sd**2 - prior.mean / prior.sd**2) / precision, precision**-0.5)


def verdict(prior: Prior, alone: Prior | None) -> str:
    if alone is None:
        return "the prior"
    if math.copysign(1, prior.mean) * alone.mean > 2 * alone.sd:
        return "the records"
    conflicts = abs(alone.mean - prior.mean) > 2 * math.hypot(alone.sd, prior.sd)
    return "the prior, against the records" if conflicts else "the prior"
