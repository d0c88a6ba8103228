"""The backtest's targets, each with the results known at its cutoff, concatenated for the Kalman filter."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardcast.analysis.backtest.cohort import CohortStay
from wardcast.analysis.backtest.targets import rounds_of, timeline_at
from wardcast.inference.drift import run_filter
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.adaptive import AdaptiveForecaster
from wardcast.monitors.potassium.design import Design, design_of
from wardcast.monitors.potassium.effects import drug_effects
from wardcast.monitors.potassium.history import ANALYTES, read_history
from wardcast.monitors.potassium.qsp import SolverError
from wardcast.monitors.potassium.response import PRIOR_WEIGHTS, Population
from wardcast.monitors.potassium.values import PotassiumValues


class CalibrationCase(NamedTuple):
    """The last entry of the design, and of `log_results`, is the target."""

    patient_id: str
    design: Design
    log_results: Array
    """Minus the population's mean response to spironolactone, whose size is never fitted to routine records."""


def cases_of(stay: CohortStay, population: Population) -> list[CalibrationCase]:
    """A target is left out if its doses are beyond what the QSP model can solve."""
    cases = []
    for ward_round in rounds_of(stay):
        timeline = timeline_at(stay, ward_round.cutoff)
        results = timeline.results(*ANALYTES)
        for target in ward_round.targets:
            times = np.array([target.time])
            history = read_history(timeline, results, times)
            with suppress(SolverError):
                design = design_of(history, times)
                effects = drug_effects(history, population, design.hours).values()
                mean_response = sum(PRIOR_WEIGHTS @ effect if len(effect) > 1 else effect[0] for effect in effects)
                levels = [*(result.value for result in history.results), target.observed]
                cases.append(CalibrationCase(stay.patient_id, design, np.log(levels) - mean_response))
    return cases


class CalibrationSet:
    def __init__(self, cases: Sequence[CalibrationCase]) -> None:
        self.patient_ids = [case.patient_id for case in cases]
        self.design = Design(*map(np.concatenate, zip(*(case.design for case in cases), strict=True)))
        self._log_results = np.concatenate([case.log_results for case in cases])
        self.targets: NDArray[np.int64] = np.cumsum([len(case.log_results) for case in cases]) - 1
        self._firsts = np.concatenate([[0], self.targets[:-1] + 1])
        self._begins = np.zeros(len(self._log_results))
        self._begins[self._firsts] = 1

    def log_densities(self, values: PotassiumValues) -> Array:
        """Of each target's logarithm, under the forecast made at its cutoff."""
        forecaster = AdaptiveForecaster(values)
        process, log_priors = forecaster.hypotheses(np.zeros(1))
        residuals = np.tile(self._log_results - forecaster.expected(self.design), (len(log_priors), 1))
        each = run_filter(process, forecaster.series(self.design), residuals, self._begins).log_likelihoods
        with_target = log_priors[:, None] + np.add.reduceat(each, self._firsts, axis=1)
        densities: Array = np.logaddexp(*with_target) - np.logaddexp(*(with_target - each[:, self.targets]))
        return densities
