"""The potassium QSP model as a population model, started as the published forecaster starts it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.residual import Array
from wardcast.inference.search import Rows
from wardcast.inference.subjects import Solver, Subject
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.published import LEAST_GFR, RUN_IN_MIN
from wardcast.monitors.potassium.qsp.constants import REFERENCE_GFR, REFERENCE_SODIUM_MMOL_L
from wardcast.record.catalog import ANALYTES

SPIRONOLACTONE, POTASSIUM = 1, 2
LONGEST_STAY_HOURS = 366 * 24
POSSIBLE_MMOL_L = ANALYTES["potassium"].possible
_STEP_SCALE = 2.0


class _CoursePeriod(NamedTuple):
    course: Array
    results: slice
    times_min: Array  # of its results, and then of its end


@dataclass(frozen=True)
class PotassiumStructure:
    """Times are in hours and results in mmol/L. Compartment 1 takes mg of spironolactone, and 2 mEq of potassium.

    The covariates `egfr` and `sodium` drive the model itself.
    """

    parameters: tuple[str, ...] = qsp.INDIVIDUAL
    smooth: bool = False

    def solver(self, subjects: Sequence[Subject], periods: Sequence[Array]) -> Solver:
        plans = [_plan(subject, starts) for subject, starts in zip(subjects, periods, strict=True)]
        width = max(len(subject.times) for subject in subjects)

        def solve(who: Rows, parameters: Array) -> Array:
            predicted = np.full((*parameters.shape[:2], width), np.nan)
            for patient in np.unique(who):
                rows = np.flatnonzero(who == patient)
                sets, state = parameters[rows].reshape(-1, *parameters.shape[2:]), qsp.REST
                for number, (course, results, times_min) in enumerate(plans[patient]):
                    solution = qsp.simulate(course, sets[:, number], times_min, state)
                    levels = solution.potassium_mmol_l[:, :-1]
                    predicted[rows, :, results] = levels.reshape(len(rows), parameters.shape[1], len(times_min) - 1)
                    state = solution.states[:, -1]
            return predicted

        return solve


def _plan(subject: Subject, starts_h: Array) -> list[_CoursePeriod]:
    if subject.times[-1] - subject.times[0] > LONGEST_STAY_HOURS:
        raise InputError(f"Patient {subject.id}'s results span more than a year. Check that times are in hours.")
    if subject.observed.min() < POSSIBLE_MMOL_L[0] or subject.observed.max() > POSSIBLE_MMOL_L[1]:
        raise InputError(f"Patient {subject.id} has an impossible potassium result. Give DV in mmol/L, or MDV 1.")
    if any(d.compartment not in (SPIRONOLACTONE, POTASSIUM) or d.steady_interval or d.reset for d in subject.doses):
        raise InputError(
            f"Patient {subject.id} has a dose that the potassium model cannot take. Use compartment 1 for "
            "spironolactone and 2 for potassium, and list each dose in place of SS or a reset."
        )
    times_min = subject.times * 60
    rest_min = times_min[0] - RUN_IN_MIN
    edges = np.append(np.maximum(starts_h * 60, rest_min), times_min[-1])
    first_result = np.append(np.searchsorted(subject.times, starts_h), len(times_min))

    def covariate(name: str, usual: float, least: float) -> float | Array:
        if (history := subject.covariates.get(name)) is None:
            return usual
        times = np.array([-np.inf, *history.changes(subject.times[-1])])
        return np.column_stack([np.maximum(times * 60, rest_min - 1), np.maximum(history.at(times), least)])

    tablets = [(dose.time * 60, dose.amount) for dose in subject.doses if dose.compartment == SPIRONOLACTONE]
    supplements = [
        qsp.PotassiumDose(dose.time * 60, dose.amount, infused_min=dose.duration * 60)
        for dose in subject.doses
        if dose.compartment == POTASSIUM
    ]
    gfr, sodium = covariate("egfr", REFERENCE_GFR, LEAST_GFR), covariate("sodium", REFERENCE_SODIUM_MMOL_L, 1.0)
    plan = []
    for number, (start, end) in enumerate(pairwise(edges)):
        course = qsp.plan_course(
            start, end, spironolactone=tablets, potassium=supplements, gfr=gfr, sodium=sodium, step_scale=_STEP_SCALE
        )
        results = slice(first_result[number], first_result[number + 1])
        plan.append(_CoursePeriod(course, results, np.append(times_min[results], end)))
    return plan
