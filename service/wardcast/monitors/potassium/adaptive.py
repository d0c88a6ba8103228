"""The default forecaster: ln(result) = the terms + drugs + the patient's own drift + noise.

A forecast is a mixture over hypotheses about the patient: each sensitivity to spironolactone, for a usual patient and
for a steady one, who stays at a level of their own. The results so far weigh the hypotheses.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardcast.inference.drift import Process, Series, run_filter, weigh
from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.design import Design, design_of
from wardcast.monitors.potassium.effects import drug_effects
from wardcast.monitors.potassium.history import History
from wardcast.monitors.potassium.medication import SALTS, Kind
from wardcast.monitors.potassium.response import LOG_PRIORS, Population
from wardcast.monitors.potassium.terms import LEVEL_PARTS, Columns
from wardcast.monitors.potassium.values import PotassiumValues, numbers
from wardcast.record.catalog import ANALYTES
from wardcast.record.times import HOUR


@dataclass(frozen=True)
class Fit:
    """`weights`, `states`, `means` and `sds` are by hypothesis. Effects are on ln(potassium), by time asked for."""

    sensitivity_weights: Array
    weights: Array
    states: Array
    means: Array
    sds: Array
    quantiles: Array
    """Where each fitted result fell in the forecast that stood before it, from 0 to 1."""
    values: PotassiumValues
    columns: Columns
    drugs: dict[Kind, Array]
    """The effect of each kind that the patient has, with a row for each sensitivity or one for all."""

    def level_parts(self) -> dict[str, Array]:
        count = len(self.quantiles)
        return {name: self.columns.total("level", self.values, terms)[count:] for name, terms in LEVEL_PARTS.items()}

    def mean_effect(self, kind: Kind) -> Array:
        effect = self.drugs[kind]
        return self.sensitivity_weights @ effect if len(effect) > 1 else effect[0]

    @property
    def steady_probability(self) -> float:
        return float(self.weights.reshape(2, -1)[1].sum())

    def prediction(self, low: float, high: float) -> Prediction:
        """With usual care."""
        return self.around(self.means).summary(low, high)

    def around(self, means: Array) -> Predictive:
        """The forecast's spread about other means, by hypothesis, for as many of its first times."""
        sds = np.ascontiguousarray(self.sds[:, : means.shape[1]])
        return Predictive(self.weights, means, sds, True, True, (0.0, ANALYTES["potassium"].possible[1]))


class Expectation(NamedTuple):
    """ln(potassium) at each entry of a design, but for the patient's own drift and the drugs' full effects."""

    level: Array
    course: Array
    """What a forecast adds. It is no part of the level that a result is fitted against."""
    series: Series


def expectation(values: PotassiumValues, design: Design, columns: Columns) -> Expectation:
    drift, noise = values.drift, values.noise
    noise_variance = noise.sd**2 * np.exp(2 * noise.log_egfr * design.log_egfr)
    noise_variance += design.hemolysed * noise.hemolysed_sd**2 + design.blood_gas * noise.blood_gas_sd**2
    series = Series(
        design.hours,
        design.side,
        design.is_forecast,
        np.sqrt(noise_variance),
        np.sqrt(np.exp(2 * drift.log_egfr * design.log_egfr) + drift.after_high * columns.high),
        np.exp(columns.total("reversion", values)),
        np.exp(columns.total("spread", values) + drift.unsettled * columns.unsettled),
    )
    # A result shows what the potassium given before it has done, net of losses that no record holds.
    return Expectation(columns.total("level", values) - design.salts_at_last, columns.total("course", values), series)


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
) -> tuple[Design, dict[Kind, Array]]:
    """The design and the drugs' effects, at the results and then at these times."""
    hours = np.concatenate([[result.time for result in history.results], times_s]) / HOUR
    drugs = drug_effects(history, population, hours)
    return design_of(history, times_s, drugs[SALTS][0] if SALTS in drugs else None, kidney_known), drugs


class AdaptiveForecaster:
    def __init__(self, values: PotassiumValues) -> None:
        self.values = values
        self.population = Population(numbers(values.omega_variances))
        self._hypotheses = {len(priors): hypotheses(values, priors) for priors in (np.zeros(1), LOG_PRIORS)}

    def fit(self, history: History, times_s: Array, kidney_known: bool) -> Fit:
        """With no times, it only fits. Raises `SolverError` if the doses are beyond what the QSP model can solve."""
        count, (design, drugs) = len(history.results), lay_out(history, self.population, times_s, kidney_known)
        columns = Columns(design, self.values.shapes)
        level, course, series = expectation(self.values, design, columns)
        by_drugs = sum(drugs.values(), np.zeros((1, len(design.hours))))
        process, log_priors = self._hypotheses[len(by_drugs)]
        expected = np.concatenate([level + by_drugs] * 2)
        residuals = design.own[:count] - expected[:, :count]
        filtered = run_filter(process, series, residuals, 1.0 * (np.arange(count) == 0))
        # The forecast that stood before a result held its course and the doses since the last, and not its spike.
        unforeseen = columns.total("level", self.values, ("spike",)) - course - design.salts_since_last
        weights, quantiles = weigh(log_priors, filtered, residuals + unforeseen[:count])
        return Fit(
            sensitivity_weights=weights.reshape(2, -1).sum(axis=0),
            weights=weights,
            states=filtered.states,
            means=expected[:, count:] + course[count:] + filtered.means[:, count:],
            sds=filtered.sds[:, count:],
            quantiles=quantiles,
            values=self.values,
            columns=columns,
            drugs={kind: effect[:, count:] for kind, effect in drugs.items()},
        )
