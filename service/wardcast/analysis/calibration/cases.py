"""The backtest's rounds, each with the results known at its cutoff, concatenated for the Kalman filter."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from wardcast.analysis.backtest.cohort import CohortStay
from wardcast.analysis.backtest.targets import rounds_of, timeline_at
from wardcast.inference.drift import run_filter
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.adaptive import expectation, hypotheses, lay_out
from wardcast.monitors.potassium.design import Design, design_of
from wardcast.monitors.potassium.forecasters import kidney_is_known, usable_results
from wardcast.monitors.potassium.history import read_history
from wardcast.monitors.potassium.qsp import SolverError
from wardcast.monitors.potassium.response import PRIOR_WEIGHTS, Population
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.monitors.potassium.terms import columns_of, packed
from wardcast.monitors.potassium.values import PotassiumValues, Shapes
from wardcast.record.state import ClinicalState


class CalibrationCase(NamedTuple):
    """One round: its results, and then its targets."""

    patient_id: str
    targets: int
    table: Array
    """A row for each field of the `Design`, and one of ln(result) less the population's mean response to drugs."""


def cases_of(stay: CohortStay, population: Population, settings: PotassiumSettings) -> list[CalibrationCase]:
    """A round is left out if its doses are beyond what the QSP model can solve."""
    cases = []
    for ward_round in rounds_of(stay):
        timeline = ClinicalState.of(timeline_at(stay, ward_round.cutoff))
        times = np.array([target.time for target in ward_round.targets])
        history = read_history(timeline, usable_results(timeline), times)
        with suppress(SolverError):
            tables, drugs, salts = lay_out(history, population, times, kidney_is_known(timeline, settings))
            design = design_of(tables, times, salts)
            by_drugs = sum(PRIOR_WEIGHTS @ effect if len(effect) > 1 else effect[0] for effect in drugs.values())
            levels = [*(result.value for result in history.results), *(each.observed for each in ward_round.targets)]
            cases.append(CalibrationCase(stay.patient_id, len(times), np.array([*design, np.log(levels) - by_drugs])))
    return cases


class CalibrationSet:
    def __init__(self, cases: Sequence[CalibrationCase]) -> None:
        *fields, self._log_results = np.concatenate([case.table for case in cases], axis=1)
        self._design = Design(*fields)
        self._columns: dict[Shapes, Array] = {}
        self._targets = np.flatnonzero(self._design.is_forecast)
        self._case_of_target = np.repeat(np.arange(len(cases)), [case.targets for case in cases])
        self._firsts = np.cumsum([0, *(case.table.shape[1] for case in cases[:-1])])
        self._begins = np.zeros(len(self._log_results))
        self._begins[self._firsts] = 1

    def log_densities(self, values: PotassiumValues) -> Array:
        """Of each target's logarithm, under the forecast made at its cutoff."""
        design, record = self._design, packed(values)
        if values.shapes not in self._columns:
            self._columns = {values.shapes: columns_of(design, record)}
        level, course, series = expectation(record, design, self._columns[values.shapes])
        process, log_priors = hypotheses(values, np.zeros(1))
        residuals = np.tile(self._log_results - level - design.is_forecast * course, (len(log_priors), 1))
        each = run_filter(process, series, residuals, self._begins).log_likelihoods
        of_targets = each[:, self._targets]
        each[:, self._targets] = 0
        usual, steady = log_priors[:, None] + np.add.reduceat(each, self._firsts, axis=1)
        share = 1 / (1 + np.exp(np.minimum(usual - steady, 500)))[self._case_of_target]
        densities: Array = np.log((1 - share) * np.exp(of_targets[0]) + share * np.exp(of_targets[1]))
        return densities
