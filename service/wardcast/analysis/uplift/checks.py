"""Whether a finding could be an accident of the assignment, or of the split."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wardcast.alerts.policy import SIGNIFICANCE
from wardcast.analysis.uplift.evaluation import FEWEST_PER_ARM, Interaction, interaction
from wardcast.analysis.uplift.learners import TITLES, Learner, fit_scores
from wardcast.analysis.uplift.trial import TrialData


class Runs(NamedTuple):
    """One score's interaction in each repeat of the whole analysis."""

    results: list[Interaction]

    @property
    def significant(self) -> int:
        return sum(found.robust_p_value < SIGNIFICANCE for found in self.results)

    @property
    def passed(self) -> int:
        return sum(found.robust_p_value < SIGNIFICANCE and found.value < 0 for found in self.results)


def sham_assignments(trial: TrialData, least_squares: bool, runs: int, seed: int) -> dict[Learner, Runs]:
    """A placebo test: arms are randomised again after the trial, so the true effect is zero."""
    random = np.random.default_rng([seed, 1])
    shams = (replace(trial, alerted=random.random(len(trial)) < trial.chance_of_alert) for _ in range(runs))
    return repeated(shams, least_squares)


def random_splits(trial: TrialData, least_squares: bool, runs: int, seed: int) -> dict[Learner, Runs]:
    random = np.random.default_rng([seed, 2])
    return repeated((trial.take(random.permutation(len(trial))) for _ in range(runs)), least_squares)


def repeated(trials: Iterable[TrialData], least_squares: bool) -> dict[Learner, Runs]:
    """Split, fit and test each trial. One with too few patients to train on is skipped."""
    found = {learner: Runs([]) for learner in TITLES}
    for trial in trials:
        train, test = trial.split()
        if train.smaller_arm >= FEWEST_PER_ARM:
            for learner, score in fit_scores(train, least_squares).items():
                found[learner].results.append(interaction(test, score(test.x)))
    return found
