"""A site's model file, with the out-of-fold predictions that say how good it is."""

import random
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from wardcast.analysis.backtest.cohort import Cohort, CohortStay, OnProgress
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import NO_TARGETS, ServiceForecaster, replay_stay
from wardcast.analysis.calibration.cases import CalibrationSet, cases_of
from wardcast.analysis.calibration.fit import fit_population
from wardcast.errors import InputError
from wardcast.monitors.model_file import ModelFile
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.response import Population
from wardcast.monitors.potassium.values import KIND, PotassiumModelFile, PotassiumValues, numbers, read_model

FOLDS = 5
FEWEST_PATIENTS = FOLDS
FEWEST_TARGETS = 20
MOST_PATIENTS = 50_000
"""A larger file is sampled, which bounds time and memory. Each of its patients is still scored."""
SEED = 0


class Calibration(NamedTuple):
    model_file: ModelFile[PotassiumValues]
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
    centre = read_model().values.model_copy(update={"omega_variances": omega})
    patients = sorted(cohort.packed)
    random.Random(SEED).shuffle(patients)
    sample = Cohort(cohort.zone, {patient: cohort.packed[patient] for patient in sorted(patients[:MOST_PATIENTS])})
    per_stay = sample.map(partial(cases_of, population=Population(numbers(omega)), settings=base.settings), workers)
    cases = [case for stay in per_stay for case in stay]
    fitted, targets = {case.patient_id for case in cases}, sum(case.targets for case in cases)
    if not cases:
        raise InputError(NO_TARGETS)
    if len(fitted) < FEWEST_PATIENTS or targets < FEWEST_TARGETS:
        raise InputError(
            f"Calibration needs at least {FEWEST_TARGETS} targets from {FEWEST_PATIENTS} patients, and this file has "
            f"{targets} from {len(fitted)}. Export more stays, or keep the shipped model."
        )

    # Patients with targets are assigned first, so that every fold gets its share of them.
    dealt = sorted(patients, key=lambda patient: patient not in fitted)
    forecasters: dict[str, ServiceForecaster] = {}
    for fold in range(FOLDS):
        held_out = set(dealt[fold::FOLDS])
        values = fit_population(CalibrationSet([case for case in cases if case.patient_id not in held_out]), centre)
        file = PotassiumModelFile(kind=KIND, source=f"Fold {fold + 1}", values=values)
        forecasters |= dict.fromkeys(held_out, ServiceForecaster(PotassiumMonitor(base.settings, file)))
        if on_progress:
            on_progress((fold + 1) / (FOLDS + 1))
    values = fit_population(CalibrationSet(cases), centre)
    account = f"Fitted by wardcast calibrate to {targets:,} results of {len(fitted):,} patients. Data: {source}"
    return Calibration(PotassiumModelFile(kind=KIND, source=account, values=values), forecasters)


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
