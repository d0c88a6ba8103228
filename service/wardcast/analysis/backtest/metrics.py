"""The scores of a set of predictions, beside the last value's, with intervals from a bootstrap over patients.

Every score is a function of weights on the targets. A bootstrap sample is the weights that count how often each
target's patient was drawn, so nothing is sorted twice. A score that is undefined, for want of events, is NaN.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.inference.accuracy import coverage, mean_absolute_error
from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.settings import PotassiumSettings

BOOTSTRAP_SAMPLES = 1000
BOOTSTRAP_SEED = 0
FEWEST_PATIENTS_FOR_INTERVAL = 5
LEAST_DEFINED_SHARE = 0.9
USUAL_HIGH_RULE_MMOL_L = 5.0

Mask = NDArray[np.bool_]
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


class Ranking:
    """Targets ordered by a score that should be higher where there is an event."""

    def __init__(self, scores: Array, events: Mask) -> None:
        negated, self._rank = np.unique(-scores, return_inverse=True)
        self.levels = -negated
        self._events = events

    def reached(self, weights: Array) -> tuple[Array, Array]:
        """The targets flagged and the events caught, from none, as the threshold falls through `levels`."""
        return _reached(self._rank, self._events, weights, len(self.levels))

    def auroc(self, weights: Array) -> float:
        flagged, caught = self.reached(weights)
        return _share(_area(flagged, caught), caught[-1] * (flagged[-1] - caught[-1]))

    def sensitivity_when_flagging(self, count: float, weights: Array) -> float:
        """Ties are broken at random, so a rule on results rounded to 0.1 can flag any number of targets."""
        flagged, caught = self.reached(weights)
        return _share(np.interp(count, flagged, caught), caught[-1])


@compiled
def _reached(rank: NDArray[np.intp], events: Mask, weights: Array, levels: int) -> tuple[Array, Array]:
    flagged, caught = np.zeros(levels + 1), np.zeros(levels + 1)
    for target in range(len(rank)):
        flagged[rank[target] + 1] += weights[target]
        caught[rank[target] + 1] += weights[target] * events[target]
    for level in range(levels):
        flagged[level + 1] += flagged[level]
        caught[level + 1] += caught[level]
    return flagged, caught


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
        self._first_of_day = np.unique(self.day, return_index=True)[1]
        self._interval = lower, upper
        self._distances = np.abs([predicted - observed, last - observed])
        self._relative = {"": _relative_errors(predicted, observed), "last_": _relative_errors(last, observed)}
        high, low = observed > limits.high_mmol_l, observed < limits.low_mmol_l
        self.sides = {
            "hyperkalemia": ScoredSide(
                high,
                p_high,
                p_high >= limits.high_probability,
                last >= USUAL_HIGH_RULE_MMOL_L,
                Ranking(p_high, high),
                Ranking(last, high),
            ),
            "hypokalemia": ScoredSide(
                low,
                p_low,
                p_low >= limits.low_probability,
                last < limits.low_mmol_l,
                Ranking(p_low, low),
                Ranking(-last, low),
            ),
        }

    def score(self, weights: Array | None = None) -> Scores:
        weights = np.ones(len(self.observed)) if weights is None else weights
        scores = self.score_errors(weights)
        for name, side in self.sides.items():
            scores |= {f"{score}_{name}": value for score, value in self._score_side(side, weights).items()}
        return scores

    def score_errors(self, weights: Array) -> Scores:
        """The quick part of `score`."""
        total = float(weights.sum())
        scores: Scores = {}
        for prefix, predicted in (("", self.predicted), ("last_", self.last_value)):
            mae = mean_absolute_error(predicted, self.observed, weights)
            log_ratio, log_distance, relative = (self._relative[prefix] @ weights / total).tolist()
            named = {"mae": mae, "afe": math.exp(log_ratio), "aafe": math.exp(log_distance), "ppe": 100 * relative}
            scores |= {prefix + name: value for name, value in named.items()}
        return (
            scores | self.score_mae_ratio(weights) | {"coverage_90": coverage(*self._interval, self.observed, weights)}
        )

    def score_mae_ratio(self, weights: Array) -> Scores:
        """The one score that needs an interval in every subgroup."""
        own, last = self._distances @ weights
        return {"mae_ratio": _share(own, last)}

    def with_intervals(
        self, score: Callable[[Array], Scores] | None = None, samples: int = BOOTSTRAP_SAMPLES
    ) -> dict[str, ScoreEstimate]:
        """Percentile intervals of `score`, by default of all the scores. The same predictions give the same ones."""
        score, patients = score or self.score, int(self.patient.max()) + 1
        scores = score(np.ones(len(self.observed)))
        if patients < FEWEST_PATIENTS_FOR_INTERVAL:
            return {name: ScoreEstimate(value) for name, value in scores.items()}
        random = np.random.default_rng(BOOTSTRAP_SEED)
        draws = (np.bincount(random.integers(patients, size=patients), minlength=patients) for _ in range(samples))
        resampled = np.array([list(score(counts.astype(np.float64)[self.patient]).values()) for counts in draws])
        return {
            name: ScoreEstimate(value, *_percentiles(column))
            for (name, value), column in zip(scores.items(), resampled.T, strict=True)
        }

    def alerts_per_100_days(self, flagged: Mask, weights: Array) -> float:
        """A patient-day counts if it has a target, and has one alert if any of its targets is flagged."""
        day_weights = weights[self._first_of_day]
        alerted = np.bincount(self.day[flagged], minlength=len(day_weights)) > 0
        return 100 * _share(day_weights @ alerted, day_weights.sum())

    def _score_side(self, side: ScoredSide, weights: Array) -> Scores:
        total, events = weights.sum(), weights @ side.events
        brier = weights @ (side.probability - side.events) ** 2
        scores = {
            "auroc": side.by_model.auroc(weights),
            "last_auroc": side.by_last_value.auroc(weights),
            "brier_skill": 1 - _share(brier, events * (1 - events / total)),
            "matched_caught": side.by_last_value.sensitivity_when_flagging(float(weights @ side.flagged), weights),
        }
        for prefix, flagged in (("", side.flagged), ("last_", side.flagged_by_rule)):
            flags, hits = weights @ flagged, weights @ (flagged & side.events)
            scores |= {
                f"{prefix}flagged": _share(flags, total),
                f"{prefix}caught": _share(hits, events),
                f"{prefix}right": _share(hits, flags),
                f"{prefix}alerts": self.alerts_per_100_days(flagged, weights),
            }
        return scores | {
            "auroc_gain": scores["auroc"] - scores["last_auroc"],
            "caught_ratio": _share(scores["caught"], scores["matched_caught"]),
        }


def _relative_errors(predicted: Array, observed: Array) -> Array:
    distance, log_ratio = np.abs(predicted - observed), np.log(predicted / observed)
    return np.array([log_ratio, np.abs(log_ratio), distance / observed])


def _numbered(keys: Iterable[Hashable]) -> NDArray[np.int64]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _percentiles(values: Array) -> list[float]:
    defined = values[~np.isnan(values)]
    if len(defined) < LEAST_DEFINED_SHARE * len(values):
        return []
    return list(map(float, np.percentile(defined, [2.5, 97.5])))


def _share(part: float | Array | np.floating, whole: float | Array | np.floating) -> float:
    return float(part) / float(whole) if whole > 0 else math.nan
