"""The default forecaster: ln(result) = the terms + drugs + the patient's own drift + noise.

A forecast is a mixture over hypotheses about the patient: each sensitivity to spironolactone, for a usual patient and
for a steady one, who stays at a level of their own. The results so far weigh the hypotheses.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.drift import Process, Series, run_filter, weigh
from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Array
from wardcast.monitors.engine.lockstep import Steps
from wardcast.monitors.potassium import terms
from wardcast.monitors.potassium.design import Design, Tables, design_of, tables_of
from wardcast.monitors.potassium.effects import drug_effects
from wardcast.monitors.potassium.history import History
from wardcast.monitors.potassium.medication import SALTS, Kind
from wardcast.monitors.potassium.response import LOG_PRIORS, Population
from wardcast.monitors.potassium.terms import Packed, total
from wardcast.monitors.potassium.values import PotassiumValues, numbers
from wardcast.record.catalog import ANALYTES
from wardcast.record.times import HOUR

NO_SALTS = np.empty(0)


class Fit(NamedTuple):
    """`weights`, `states`, `means` and `sds` are by hypothesis. Effects are on ln(potassium), by time asked for."""

    sensitivity_weights: Array
    weights: Array
    states: Array
    means: Array
    sds: Array
    quantiles: Array
    """Where each fitted result fell in the forecast that stood before it, from 0 to 1."""
    columns: Array
    values: Packed
    drugs: dict[Kind, Array]
    """The effect of each kind that the patient has, with a row for each sensitivity or one for all."""

    def level_parts(self) -> dict[str, Array]:
        parts = terms.level_parts(self.columns, self.values)
        return {name: part[len(self.quantiles) :] for name, part in parts.items()}

    def mean_effect(self, kind: Kind) -> Array:
        effect = self.drugs[kind]
        return self.sensitivity_weights @ effect if len(effect) > 1 else effect[0]

    @property
    def steady_probability(self) -> float:
        return math.fsum(self.weights.tolist()[len(self.sensitivity_weights) :])

    def prediction(self, low: float, high: float) -> Prediction:
        """With usual care."""
        return self.around(self.means).summary(low, high)

    def around(self, means: Array) -> Predictive:
        """The forecast's spread about other means, by hypothesis, for as many of its first times."""
        means, sds = np.ascontiguousarray(means), np.ascontiguousarray(self.sds[:, : means.shape[1]])
        return Predictive(self.weights, means, sds, True, True, (0.0, ANALYTES["potassium"].possible[1]))


class Expectation(NamedTuple):
    """ln(potassium) at each entry of a design, but for the patient's own drift and the drugs' full effects."""

    level: Array
    course: Array
    """What a forecast adds. It is no part of the level that a result is fitted against."""
    series: Series


@compiled
def expectation(values: Packed, design: Design, columns: Array) -> Expectation:
    drift, noise = values[0].drift, values[0].noise
    level = total(columns, values, np.arange(terms.LEVEL, terms.COURSE))
    reversion = total(columns, values, np.arange(terms.REVERSION, terms.SPREAD))
    spread = total(columns, values, np.arange(terms.SPREAD, terms.HIGH))
    noise_sd, volatility = np.empty(len(level)), np.empty(len(level))
    for at, log_egfr in enumerate(design.log_egfr):
        variance = noise.sd**2 * math.exp(2 * noise.log_egfr * log_egfr)
        variance += design.hemolysed[at] * noise.hemolysed_sd**2 + design.blood_gas[at] * noise.blood_gas_sd**2
        noise_sd[at] = math.sqrt(variance)
        volatility[at] = math.sqrt(math.exp(2 * drift.log_egfr * log_egfr) + drift.after_high * columns[terms.HIGH, at])
        reversion[at] = math.exp(reversion[at])
        spread[at] = math.exp(spread[at] + drift.unsettled * columns[terms.UNSETTLED, at])
        # A result shows what the potassium given before it has done, net of losses that no record holds.
        level[at] -= design.salts_at_last[at]
    series = Series(design.hours, design.side, design.is_forecast, noise_sd, volatility, reversion, spread)
    return Expectation(level, total(columns, values, np.arange(terms.COURSE, terms.REVERSION)), series)


def hypotheses(values: PotassiumValues, sensitivity_log_priors: Array) -> tuple[Process, Array]:
    """Every sensitivity in a usual patient and then in a steady one: their drift, and their log priors."""
    drift, steady, count = values.drift, values.steady, len(sensitivity_log_priors)
    process = Process(
        np.repeat([drift.lasting_sd, steady.lasting_sd], count),
        np.repeat([drift.passing_sd, steady.passing_sd], count),
        drift.passing_hours,
        drift.hours_per_result,
        drift.fresh_hours,
        drift.scale_prior_results,
        drift.scale_memory,
    )
    return process, np.add.outer(np.log([1 - steady.share, steady.share]), sensitivity_log_priors).ravel()


def lay_out(
    history: History, population: Population, times_s: Array, kidney_known: bool
) -> tuple[Tables, dict[Kind, Array], Array]:
    """A design's tables; and the effects of drugs and of potassium alone, at the results and then at these times."""
    tables = tables_of(history, kidney_known)
    hours = np.concatenate((tables.results[:, 0], times_s)) / HOUR
    drugs = drug_effects(history, population, hours)
    return tables, drugs, drugs[SALTS][0] if SALTS in drugs else NO_SALTS


class AdaptiveForecaster:
    def __init__(self, values: PotassiumValues) -> None:
        self.values, self._packed = values, terms.packed(values)
        self.population = Population(numbers(values.omega_variances))
        self._hypotheses = {len(priors): hypotheses(values, priors) for priors in (np.zeros(1), LOG_PRIORS)}

    def fit(self, history: History, times_s: Array, kidney_known: bool) -> Steps[Fit]:
        """With no times, it only fits. Raises `SolverError` if the doses are beyond what the QSP model can solve."""
        count, (tables, drugs, salts) = len(history.results), lay_out(history, self.population, times_s, kidney_known)
        yield
        by_drugs = reduce(np.add, drugs.values()) if drugs else np.zeros((1, count + len(times_s)))
        fitted = _fit(tables, times_s, salts, by_drugs, self._packed, *self._hypotheses[len(by_drugs)])
        return Fit(*fitted, self._packed, {kind: effect[:, count:] for kind, effect in drugs.items()})


@compiled
def _fit(
    tables: Tables, times_s: Array, salts: Array, by_drugs: Array, values: Packed, process: Process, log_priors: Array
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """The arrays of a `Fit`. It is one call, since handing each step's arrays over takes longer than the step."""
    design, count, sensitivities = design_of(tables, times_s, salts), len(tables.results), len(by_drugs)
    columns = terms.columns_of(design, values)
    level, course, series = expectation(values, design, columns)
    spike = total(columns, values, np.full(1, terms.SPIKE))
    residuals, begins = np.empty((len(log_priors), count)), np.zeros(count)
    begins[:1] = 1
    for row, at in np.ndindex(residuals.shape):
        residuals[row, at] = design.own[at] - (level[at] + by_drugs[row % sensitivities, at])
    filtered = run_filter(process, series, residuals, begins)
    # The forecast that stood before a result held its course and the doses since the last, and not its spike.
    for row, at in np.ndindex(residuals.shape):
        residuals[row, at] += spike[at] - course[at] - design.salts_since_last[at]
    weights, quantiles = weigh(log_priors, filtered, residuals)
    means, sds = np.empty((len(weights), len(times_s))), np.empty((len(weights), len(times_s)))
    by_sensitivity = np.zeros(sensitivities)
    for row, weight in enumerate(weights):
        by_sensitivity[row % sensitivities] += weight
        expected = by_drugs[row % sensitivities]
        for at in range(count, len(level)):
            means[row, at - count] = level[at] + expected[at] + course[at] + filtered.means[row, at]
            sds[row, at - count] = filtered.sds[row, at]
    return by_sensitivity, weights, filtered.states, means, sds, quantiles, columns
