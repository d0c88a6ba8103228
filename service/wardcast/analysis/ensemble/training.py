"""One ensemble from training samples. Every choice is made here, by cross-validation, and sees no other sample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.impute import KNNImputer
from sklearn.model_selection import GroupKFold, ParameterGrid

from wardcast.analysis.ensemble.learners import Learner, Settings
from wardcast.analysis.ensemble.samples import Samples
from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus.ensemble.features import CLEARANCE, DOSE, FEATURES
from wardcast.monitors.tacrolimus.ensemble.vote import Member, Preparation, Vote

VOTERS = 3
BACKGROUND_ROWS = 64
WEIGHTS = np.array([tenths for tenths in product(range(1, 9), repeat=VOTERS) if sum(tenths) == 10]) / 10

Progress = Callable[[str], None]
LARGEST_MISSING_SHARE = 0.2
LARGEST_INFLATION = 4.0  # the paper acted on 4.8
ALWAYS_KEPT = (DOSE, CLEARANCE)
FOLDS = 5
NEIGHBOURS = 5
SHUFFLES = 3


def fit_preparation(samples: Samples, features: Sequence[str]) -> Preparation:
    rows = samples.columns(features)
    means, spreads = np.nan_to_num(np.nanmean(rows, axis=0)), np.nanstd(rows, axis=0)
    scales = np.where(spreads > 1e-9, spreads, 1.0)
    imputer = KNNImputer(n_neighbors=NEIGHBOURS, keep_empty_features=True).fit((rows - means) / scales)
    return Preparation(list(features), means, scales, imputer)


class Folds:
    """Cross-validation by patient, with gaps filled and scales set from each fold's own training rows."""

    def __init__(self, samples: Samples, features: Sequence[str], seed: int) -> None:
        self.features, self.troughs, self.seed = list(features), samples.troughs, seed
        splitter = GroupKFold(FOLDS, shuffle=True, random_state=seed)
        self.splits = list(splitter.split(samples.troughs, groups=samples.patients))
        rows = samples.columns(features)
        self._prepared = [fit_preparation(samples[training], features)(rows) for training, _ in self.splits]

    def rmse(self, predicted: Array) -> float:
        return float(np.sqrt(np.mean((predicted - self.troughs) ** 2)))

    def predict(self, learner: Learner, settings: Settings) -> Array:
        """Each trough's prediction by a model that never saw its patient."""
        predicted = np.empty_like(self.troughs)
        for held_out, rows, model in self._fits(learner, settings, self.features):
            predicted[held_out] = model.predict(rows)
        return predicted

    def search(self, learner: Learner) -> Iterator[tuple[Settings, Array]]:
        """`predict` for each point of the learner's grid."""
        grid = dict(learner.grid)
        if learner.first_trees is None:
            yield from ((settings, self.predict(learner, settings)) for settings in ParameterGrid(grid))
            return
        counts = grid.pop("n_estimators")
        for settings in ParameterGrid(grid):
            fits = self._fits(learner, settings | {"n_estimators": max(counts)}, self.features)
            for trees in counts:
                predicted = np.empty_like(self.troughs)
                for held_out, rows, model in fits:
                    predicted[held_out] = learner.first_trees(model, rows, trees)
                yield settings | {"n_estimators": trees}, predicted

    def importances(self, learner: Learner, features: Sequence[str]) -> tuple[float, dict[str, float]]:
        """The RMSE with these features, and how much shuffling each one raises it, which suits any learner."""
        rng, width = np.random.default_rng(self.seed), len(features)
        predicted = np.empty((width + 1, SHUFFLES, len(self.troughs)))
        for held_out, rows, model in self._fits(learner, learner.untuned, features):
            trials = np.tile(rows, (width + 1, SHUFFLES, 1, 1))
            for column in range(width):
                trials[column, :, :, column] = rng.permuted(trials[column, :, :, column], axis=1)
            predicted[:, :, held_out] = model.predict(trials.reshape(-1, width)).reshape(width + 1, SHUFFLES, -1)
        *shuffled, intact = map(self.rmse, predicted)
        return intact, {name: error - intact for name, error in zip(features, shuffled, strict=True)}

    def _fits(self, learner: Learner, settings: Settings, features: Sequence[str]) -> list[tuple[Any, Array, Any]]:
        columns = [self.features.index(name) for name in features]
        fits = []
        for (training, held_out), prepared in zip(self.splits, self._prepared, strict=True):
            model = learner.build(**settings).fit(prepared[training][:, columns], self.troughs[training])
            fits.append((held_out, prepared[held_out][:, columns], model))
        return fits


class Tuned(NamedTuple):
    rmse: float
    learner: str
    settings: Settings
    out_of_fold: Array


@dataclass(frozen=True)
class Trained:
    vote: Vote
    rmse: float
    """Cross-validated, and slightly optimistic, since tuning used the same folds."""
    tuned: list[Tuned]
    inflation: dict[str, float]
    removed: dict[str, str]

    @property
    def features(self) -> Sequence[str]:
        return self.vote.prepare.features

    def predict(self, samples: Samples) -> Array:
        return self.vote.predict(samples.columns(self.features))


def train(
    samples: Samples, candidates: Sequence[str], learners: Mapping[str, Learner], seed: int, progress: Progress
) -> Trained:
    progress("ranking the learners")
    folds = Folds(samples, candidates, seed)
    ranked = sorted(learners.values(), key=lambda learner: folds.rmse(folds.predict(learner, learner.untuned)))
    progress(f"eliminating features with {', '.join(learner.title for learner in ranked[:VOTERS])}")
    wanted = {name for learner in ranked[:VOTERS] for name in eliminate(folds, learner)}
    removed = {name: "eliminated" for name in candidates if name not in wanted}
    for name, factor in collinear(samples, [name for name in candidates if name in wanted]).items():
        removed[name] = f"collinear (inflation factor {f'{factor:.1f}' if factor < 100 else 'over 100'})"
    features = [name for name in candidates if name not in removed]

    progress(f"tuning {len(learners)} learners on {len(features)} features")
    folds = Folds(samples, features, seed)
    tuned = sorted((_tune(folds, name, learner) for name, learner in learners.items()), key=lambda each: each.rmse)
    errors = [folds.rmse(votes) for votes in WEIGHTS @ np.array([each.out_of_fold for each in tuned[:VOTERS]])]
    prepare = fit_preparation(samples, features)
    rows = prepare(samples.columns(features))
    members = [
        Member(each.learner, weight, learners[each.learner].build(**each.settings).fit(rows, samples.troughs))
        for each, weight in zip(tuned, WEIGHTS[np.argmin(errors)].tolist(), strict=False)
    ]
    background = np.random.default_rng(seed).permutation(rows)[:BACKGROUND_ROWS]
    return Trained(Vote(prepare, members, background), min(errors), tuned, inflation(samples, features), removed)


def _tune(folds: Folds, name: str, learner: Learner) -> Tuned:
    tried = (Tuned(folds.rmse(got), name, settings, got) for settings, got in folds.search(learner))
    return min(tried, key=lambda each: each.rmse)


def unusable(samples: Samples) -> dict[str, str]:
    """The features with too many gaps or only one value, each with its fault."""
    faults = {}
    for name, column in zip(FEATURES, samples.values.T, strict=True):
        gaps = np.isnan(column)
        if gaps.mean() > LARGEST_MISSING_SHARE:
            faults[name] = "not in the table" if gaps.all() else f"{gaps.mean():.0%} missing"
        elif np.ptp(column[~gaps]) == 0:
            faults[name] = "the same in every row"
    return faults


def eliminate(folds: Folds, learner: Learner) -> list[str]:
    """Recursive elimination: drop the least useful fifth, again and again, and keep the set that validated best."""
    features, tried = folds.features, []
    while features:
        error, importance = folds.importances(learner, features)
        tried.append((error, len(features), features))
        weakest = sorted((name for name in features if name not in ALWAYS_KEPT), key=importance.__getitem__)
        dropped = weakest[: max(1, len(features) // 5)]
        features = [name for name in features if name not in dropped] if dropped else []
    return min(tried)[2]


def inflation(samples: Samples, features: Sequence[str]) -> dict[str, float]:
    """Each feature's variance inflation factor."""
    rows = fit_preparation(samples, features)(samples.columns(features))
    ridge = 1e-6 * np.eye(len(features))  # keeps an exact dependence finite
    factors = np.diag(np.linalg.inv(np.atleast_2d(np.corrcoef(rows, rowvar=False)) + ridge))
    return dict(zip(features, factors.tolist(), strict=True))


def collinear(samples: Samples, features: Sequence[str]) -> dict[str, float]:
    """The features to remove, the least preferred first, each with its inflation factor at removal."""
    removed: dict[str, float] = {}
    while True:
        factors = inflation(samples, [name for name in features if name not in removed])
        inflated = [name for name in factors if factors[name] > LARGEST_INFLATION and name not in ALWAYS_KEPT]
        if not inflated:
            return removed
        removed[inflated[-1]] = factors[inflated[-1]]
