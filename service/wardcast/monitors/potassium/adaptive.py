"""The default forecaster: ln(result) = population level + drugs + the patient's own drift + noise.

A forecast is a mixture over hypotheses about the patient: each sensitivity to spironolactone, for a usual patient and
for a steady one, who stays at a level of their own. The results so far weigh the hypotheses.
"""

from dataclasses import dataclass

import numpy as np

from wardcast.inference.drift import Process, Series, run_filter, weigh
from wardcast.inference.predictive import Prediction, Predictive
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.design import Design, design_of
from wardcast.monitors.potassium.effects import drug_effects
from wardcast.monitors.potassium.history import History
from wardcast.monitors.potassium.medication import Kind
from wardcast.monitors.potassium.response import LOG_PRIORS, Population
from wardcast.monitors.potassium.values import PotassiumValues, numbers
from wardcast.record.catalog import ANALYTES

UNKNOWN_KIDNEY_WIDENING = 1.2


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
    kidneys: Array
    shifts: Array
    drugs: dict[Kind, Array]
    """The effect of each kind that the patient has, with a row for each sensitivity or one for all."""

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


class AdaptiveForecaster:
    def __init__(self, values: PotassiumValues) -> None:
        self.values = values
        self.population = Population(numbers(values.omega_variances))
        self._hypotheses = {len(priors): self.hypotheses(priors) for priors in (np.zeros(1), LOG_PRIORS)}

    def hypotheses(self, sensitivity_log_priors: Array) -> tuple[Process, Array]:
        """Every sensitivity in a usual patient and then in a steady one: their drift, and their log priors."""
        drift, steady, count = self.values.drift, self.values.steady, len(sensitivity_log_priors)
        process = Process(
            np.repeat([drift.lasting_sd, steady.lasting_sd], count),
            np.repeat([drift.passing_sd, steady.passing_sd], count),
            drift.passing_hours,
            drift.hours_per_result,
            self.values.noise.doubt,
            drift.scale_prior_results,
        )
        return process, np.add.outer(np.log([1 - steady.share, steady.share]), sensitivity_log_priors).ravel()

    def expected(self, design: Design) -> Array:
        """ln(potassium) but for drugs and the patient's own drift."""
        level = self.values.level
        sample = level.hemolysed * design.hemolysed + level.blood_gas * design.blood_gas
        own = level.arrival * design.arrival + level.spike * design.spike + level.falling * design.falling
        return level.intercept + own + sample + self._kidneys(design) + self._shifts(design)

    def series(self, design: Design) -> Series:
        drift, noise = self.values.drift, self.values.noise
        noise_variance = (noise.sd * np.exp(noise.log_egfr * design.log_egfr)) ** 2
        noise_variance += design.hemolysed * noise.hemolysed_sd**2 + design.blood_gas * noise.blood_gas_sd**2
        volatility = np.sqrt(np.exp(2 * drift.log_egfr * design.log_egfr) + drift.after_high * design.after_high)
        return Series(
            design.hours, design.side, np.sqrt(noise_variance), volatility, np.exp(drift.unsettled * design.unsettled)
        )

    def fit(self, history: History, times_s: Array, kidney_known: bool) -> Fit:
        """Raises `SolverError` if the doses are beyond what the QSP model can solve."""
        count, design = len(history.results), design_of(history, times_s)
        drugs = drug_effects(history, self.population, design.hours)
        by_drugs = sum(drugs.values(), np.zeros((1, len(design.hours))))
        process, log_priors = self._hypotheses[len(by_drugs)]
        expected = np.tile(self.expected(design) + by_drugs, (2, 1))
        residuals = np.log([result.value for result in history.results]) - expected[:, :count]
        filtered = run_filter(process, self.series(design), residuals, 1.0 * (np.arange(count) == 0))
        # A spike was not part of the forecast that stood before its own result.
        weights, quantiles = weigh(log_priors, filtered, residuals + self.values.level.spike * design.spike[:count])
        by_sensitivity = weights.reshape(2, -1).sum(axis=0)
        return Fit(
            sensitivity_weights=by_sensitivity,
            weights=weights,
            states=filtered.states,
            means=expected[:, count:] + filtered.means[:, count:],
            sds=filtered.sds[:, count:] * (1 if kidney_known else UNKNOWN_KIDNEY_WIDENING),
            quantiles=quantiles,
            kidneys=self._kidneys(design)[count:],
            shifts=self._shifts(design)[count:],
            drugs={kind: effect[:, count:] for kind, effect in drugs.items()},
        )

    def _kidneys(self, design: Design) -> Array:
        return self.values.level.log_egfr * design.log_egfr + self.values.level.egfr_decline * design.egfr_decline

    def _shifts(self, design: Design) -> Array:
        return self.values.level.hyperglycemia * design.hyperglycemia + self.values.level.acidosis * design.acidosis
