"""The scores of a set of predictions, beside the last value's, with intervals from a bootstrap over patients.

Every score is a function of weights on the patients. A bootstrap sample is the weights that count how often each was
drawn, so nothing is sorted or added up twice. A score that is undefined, for want of events, is NaN.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.inference.accuracy import are_covered
from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.settings import PotassiumSettings

BOOTSTRAP_SAMPLES = 1000
BOOTSTRAP_SEED = 0
FEWEST_PATIENTS_FOR_INTERVAL = 5
LEAST_DEFINED_SHARE = 0.9
USUAL_HIGH_RULE_MMOL_L = 5.0

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Scores = dict[str, float]


@dataclass(frozen=True)
class Thresholds:
    """What counts as a high or a low result, and the probabilities from which the predicted flags are raised."""

    high_mmol_l: float = 5.5
    low_mmol_l: float = 3.5
    high_probability: float = 0.10
    low_probability: float = 0.30

    @classmethod
    def of_site(cls, settings: PotassiumSettings) -> Self:
        return cls(settings.high, settings.low, settings.high_risk, settings.low_risk)


class ScoreEstimate(NamedTuple):
    """A score and its 95% interval."""

    value: float
    lower: float = math.nan
    upper: float = math.nan


class Totals:
    """Named quantities of each target, added up for each patient."""

    def __init__(self, patient: Numbers, quantities: Mapping[str, Array | Mask]) -> None:
        self._names = list(quantities)
        self._by_patient = np.array([np.bincount(patient, column) for column in quantities.values()])

    def under(self, weights: Array) -> dict[str, float]:
        return dict(zip(self._names, (self._by_patient @ weights).tolist(), strict=True))


class Reached(NamedTuple):
    """The targets flagged and the events caught, from none, as a threshold falls."""

    flagged: Array
    caught: Array

    @property
    def auroc(self) -> float:
        return _share(_area(*self), self.caught[-1] * (self.flagged[-1] - self.caught[-1]))

    def sensitivity_when_flagging(self, count: float) -> float:
        """Ties are broken at random, so a rule on results rounded to 0.1 can flag any number of targets."""
        return _share(np.interp(count, *self), self.caught[-1])


class Ranking:
    """Targets ordered by a score that should be higher where there is an event."""

    def __init__(self, scores: Array, events: Mask, patient: Numbers) -> None:
        rank = np.unique(-scores, return_inverse=True)[1]
        has_event = np.bincount(rank, events) > 0
        # A run of scores with no event is a straight line on every curve, so it is one step.
        last_of_steps = np.flatnonzero(has_event | np.append(has_event[1:], True))
        self._steps = [
            (patient[among][np.argsort(rank[among])], np.searchsorted(np.sort(rank[among]), last_of_steps, "right"))
            for among in (np.ones_like(events), events)
        ]

    def reached(self, weights: Array) -> Reached:
        return Reached(*(_running_totals(weights, *steps) for steps in self._steps))


@compiled
def _running_totals(weights: Array, patients: Numbers, ends: Numbers) -> Array:
    """0, and then the weight of the patients before each end."""
    totals, total, start = np.zeros(len(ends) + 1), 0.0, 0
    for step, end in enumerate(ends):
        for patient in patients[start:end]:
            total += weights[patient]
        totals[step + 1], start = total, end
    return totals


@compiled
def _area(flagged: Array, caught: Array) -> float:
    """Under the events caught against the false alarms, by trapezoids."""
    area = 0.0
    for level in range(1, len(flagged)):
        false_alarms = flagged[level] - caught[level] - (flagged[level - 1] - caught[level - 1])
        area += false_alarms * (caught[level] + caught[level - 1]) / 2
    return area


class ScoredSide(NamedTuple):
    """High results, or low ones."""

    events: Mask
    probability: Array
    flagged: Mask
    flagged_by_rule: Mask
    """By the last value: at least 5.0, or below the low limit."""
    by_model: Ranking
    by_last_value: Ranking


class Scorer:
    """Scores are named as in `score`. Those of the last value begin with `last_`. There must be a prediction."""

    def __init__(self, predictions: Sequence[BacktestPrediction], thresholds: Thresholds | None = None) -> None:
        self.thresholds = limits = thresholds or Thresholds()
        columns = np.array([(p.observed, p.last_value, *p.forecast) for p in predictions]).T.copy()
        observed, last, predicted, lower, upper, p_high, p_low = columns
        self.observed, self.predicted, self.last_value = observed, predicted, last
        self.patient = _numbered(p.patient_id for p in predictions)
        self.day = _numbered((p.patient_id, p.encounter_id, p.cutoff.date()) for p in predictions)
        self.patients = int(self.patient.max()) + 1
        self._is_first_of_day = np.diff(np.maximum.accumulate(self.day), prepend=-1) > 0
        errors = _errors("", predicted, observed) | _errors("last_", last, observed)
        self._distances = Totals(self.patient, {name: errors[name] for name in ("mae", "last_mae")})
        covered = are_covered(lower, upper, observed)
        self._errors = Totals(self.patient, errors | {"coverage_90": covered, "targets": np.ones(len(observed))})
        high, low = observed > limits.high_mmol_l, observed < limits.low_mmol_l
        self.sides = {
            "hyperkalemia": ScoredSide(
                high,
                p_high,
                p_high >= limits.high_probability,
                last >= USUAL_HIGH_RULE_MMOL_L,
                Ranking(p_high, high, self.patient),
                Ranking(last, high, self.patient),
            ),
            "hypokalemia": ScoredSide(
                low,
                p_low,
                p_low >= limits.low_probability,
                last < limits.low_mmol_l,
                Ranking(p_low, low, self.patient),
                Ranking(-last, low, self.patient),
            ),
        }
        self._counts = {name: self._counts_of(side) for name, side in self.sides.items()}

    def score(self, weights: Array | None = None) -> Scores:
        weights = np.ones(self.patients) if weights is None else weights
        scores = self.score_errors(weights)
        for name in self.sides:
            scores |= {f"{score}_{name}": value for score, value in self._score_side(name, weights).items()}
        return scores

    def score_errors(self, weights: Array) -> Scores:
        """The quick part of `score`."""
        totals = self._errors.under(weights)
        targets = totals.pop("targets")
        scores = {name: _share(total, targets) for name, total in totals.items()}
        scores |= {name: math.exp(scores[name]) for name in ("afe", "aafe", "last_afe", "last_aafe")}
        return scores | self.score_mae_ratio(weights)

    def score_mae_ratio(self, weights: Array) -> Scores:
        """The one score that needs an interval in every subgroup."""
        return {"mae_ratio": _share(*self._distances.under(weights).values())}

    def with_intervals(
        self, score: Callable[[Array], Scores] | None = None, samples: int = BOOTSTRAP_SAMPLES
    ) -> dict[str, ScoreEstimate]:
        """Percentile intervals of `score`, by default of all the scores. The same predictions give the same ones."""
        score, patients = score or self.score, self.patients
        scores = score(np.ones(patients))
        if patients < FEWEST_PATIENTS_FOR_INTERVAL:
            return {name: ScoreEstimate(value) for name, value in scores.items()}
        random = np.random.default_rng(BOOTSTRAP_SEED)
        draws = (np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(samples))
        resampled = np.array([list(score(counts.astype(np.float64)).values()) for counts in draws])
        return {
            name: ScoreEstimate(value, *_percentiles(column))
            for (name, value), column in zip(scores.items(), resampled.T, strict=True)
        }

    def alerts_per_100_days(self, flagged: Mask) -> float:
        return 100 * _share(self._alerts(flagged).sum(), self._is_first_of_day.sum())

    def _alerts(self, flagged: Mask) -> Mask:
        """A patient-day counts if it has a target. It has one alert, at its first target, if any is flagged."""
        alerts: Mask = self._is_first_of_day & np.isin(self.day, self.day[flagged])
        return alerts

    def _counts_of(self, side: ScoredSide) -> Totals:
        counts: dict[str, Array | Mask] = {
            "targets": np.ones(len(side.events)),
            "days": self._is_first_of_day,
            "events": side.events,
            "brier": (side.probability - side.events) ** 2,
        }
        for prefix, flagged in (("", side.flagged), ("last_", side.flagged_by_rule)):
            hits, alerts = flagged & side.events, self._alerts(flagged)
            counts |= {f"{prefix}flags": flagged, f"{prefix}hits": hits, f"{prefix}alerts": alerts}
        return Totals(self.patient, counts)

    def _score_side(self, name: str, weights: Array) -> Scores:
        side, counts = self.sides[name], self._counts[name].under(weights)
        total, events, by_last_value = counts["targets"], counts["events"], side.by_last_value.reached(weights)
        scores = {
            "auroc": side.by_model.reached(weights).auroc,
            "last_auroc": by_last_value.auroc,
            "brier_skill": 1 - _share(counts["brier"], events * (1 - _share(events, total))),
            "matched_caught": by_last_value.sensitivity_when_flagging(counts["flags"]),
        }
        for prefix in ("", "last_"):
            flags, hits = counts[f"{prefix}flags"], counts[f"{prefix}hits"]
            scores |= {
                f"{prefix}flagged": _share(flags, total),
                f"{prefix}caught": _share(hits, events),
                f"{prefix}right": _share(hits, flags),
                f"{prefix}alerts": 100 * _share(counts[f"{prefix}alerts"], counts["days"]),
            }
        return scores | {
            "auroc_gain": scores["auroc"] - scores["last_auroc"],
            "caught_ratio": _share(scores["caught"], scores["matched_caught"]),
        }


def _errors(prefix: str, predicted: Array, observed: Array) -> dict[str, Array | Mask]:
    """Each target's part in a score. The fold errors are logarithms."""
    distance, log_ratio = np.abs(predicted - observed), np.log(predicted / observed)
    errors = {"mae": distance, "afe": log_ratio, "aafe": np.abs(log_ratio), "ppe": 100 * distance / observed}
    return {prefix + name: error for name, error in errors.items()}


def _numbered(keys: Iterable[Hashable]) -> Numbers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _percentiles(values: Array) -> list[float]:
    defined = values[~np.isnan(values)]
    if len(defined) < LEAST_DEFINED_SHARE * len(values):
        return []
    return list(map(float, np.percentile(defined, [2.5, 97.5])))


def _share(part: float | Array | np.floating, whole: float | Array | np.floating) -> float:
    return float(part) / float(whole) if whole > 0 else math.nan
