"""One ensemble from training samples. Every choice is made here, by cross-validation, and sees no other sample."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from wardcast.analysis.ensemble.folds import Folds, fit_preparation
from wardcast.analysis.ensemble.learners import Learner, Settings
from wardcast.analysis.ensemble.samples import Samples
from wardcast.analysis.ensemble.selection import collinear, eliminate, inflation
from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus.ensemble.vote import Member, Vote

VOTERS = 3
BACKGROUND_ROWS = 64
WEIGHTS = np.array([tenths for tenths in product(range(1, 9), repeat=VOTERS) if sum(tenths) == 10]) / 10

Progress = Callable[[str], None]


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
    trials = ((settings, folds.predict(learner, settings)) for settings in ParameterGrid(dict(learner.grid)))
    return min((Tuned(folds.rmse(got), name, settings, got) for settings, got in trials), key=lambda each: each.rmse)
