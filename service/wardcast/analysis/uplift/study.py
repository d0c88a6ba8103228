"""One analysis of a trial: fit on its earlier patients, test on the later ones, and decide.

Sham assignments and random splits check whether a finding could be an accident of the assignment, or of the split.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wardcast.alerts.policy import POLICY_KIND, SIGNIFICANCE, PolicyFile, TargetingPolicy, Term, UpliftLearner
from wardcast.analysis.uplift.evaluation import FEWEST_PER_ARM, Interaction, held_out_test, interaction
from wardcast.analysis.uplift.learners import TITLES, Learner, fit_scores
from wardcast.analysis.uplift.trial import TrialData
from wardcast.errors import InputError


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


def repeated(trials: Iterable[TrialData], least_squares: bool) -> dict[Learner, Runs]:
    """Split, fit and test each trial. One with too few patients to train on is skipped."""
    found = {learner: Runs([]) for learner in TITLES}
    for trial in trials:
        train, test = trial.split()
        if train.smaller_arm >= FEWEST_PER_ARM:
            for learner, score in fit_scores(train, least_squares).items():
                found[learner].results.append(interaction(test, score(test.x)))
    return found


class UpliftStudy:
    """Only `learner` decides the verdict. Choosing it after seeing the results would spoil the test."""

    def __init__(
        self,
        trial: TrialData,
        learner: UpliftLearner = "z",
        least_squares: bool = False,
        runs: int = 100,
        seed: int = 0,
    ) -> None:
        self.trial, self.learner, self.least_squares, self.runs, self.seed = trial, learner, least_squares, runs, seed
        self.train, self.test = trial.split()
        if (fewest := min(self.train.smaller_arm, self.test.smaller_arm)) < FEWEST_PER_ARM:
            raise InputError(
                f"Too few patients: of {len(trial):,} with an outcome, one arm has {fewest} in the earlier or the "
                f"later part, and each needs {FEWEST_PER_ARM}. Let the trial run longer."
            )
        if np.isnan(self.train.x).all():
            raise InputError("Every covariate is blank for the earlier patients, so there is nothing to learn from.")
        self.models = fit_scores(self.train, least_squares)
        self.scores = {name: model(self.test.x) for name, model in self.models.items()}
        self.interactions = {name: interaction(self.test, score) for name, score in self.scores.items()}
        self.held_out = held_out_test(self.train, self.test, self.scores[learner])

    @property
    def verdict(self) -> str:
        return "do not target" if self.held_out.failure else "target"

    @property
    def regressor(self) -> str:
        return "least squares" if self.least_squares else "ridge regression"

    @cached_property
    def shams(self) -> dict[Learner, Runs]:
        return sham_assignments(self.trial, self.least_squares, self.runs, self.seed)

    @cached_property
    def splits(self) -> dict[Learner, Runs]:
        random = np.random.default_rng([self.seed, 2])
        shuffled = (self.trial.take(random.permutation(len(self.trial))) for _ in range(self.runs))
        return repeated(shuffled, self.least_squares)

    @cached_property
    def measured_only(self) -> dict[Learner, Runs]:
        return repeated([self.trial.take(~self.trial.carried_forward)], self.least_squares)

    def policy(self) -> TargetingPolicy:
        """The score as tested: it is not refitted on the later patients."""
        model = self.models[self.learner]
        terms = [
            Term(
                covariate=feature.covariate,
                level=feature.level,
                weight=weight,
                mean=float(np.clip(mean, np.nanmin(values), np.nanmax(values))),
                lowest=np.nanmin(values),
                highest=np.nanmax(values),
                may_be_missing=bool(np.isnan(values).any()),
            )
            for feature, weight, mean, values in zip(
                self.trial.features, model.weights, model.means, self.train.x.T, strict=True
            )
            if not np.isnan(values).all()
        ]
        return TargetingPolicy(
            learner=self.learner,
            outcome=self.trial.outcome,
            alert_code=self.trial.alert_code,
            intercept=model.intercept,
            terms=tuple(terms),
            test=self.held_out,
            passed=self.held_out.failure is None,
        )

    def policy_file(self, data: str) -> PolicyFile:
        source = f"{TITLES[self.learner]} by {self.regressor}, on {data}"
        return PolicyFile(kind=POLICY_KIND, source=source, values=self.policy())

    def as_json(self) -> dict[str, Any]:
        scores = {
            name: {
                "interaction": {key: None if np.isnan(value) else value for key, value in found._asdict().items()},
                "above_zero": int((self.scores[name] > 0).sum()),
                "sham_assignments": _counts(self.shams[name]),
                "random_splits": _counts(self.splits[name]),
            }
            for name, found in self.interactions.items()
        }
        return {
            "verdict": self.verdict,
            "reason": self.held_out.failure,
            "learner": self.learner,
            "regressor": self.regressor,
            "train_rows": len(self.train),
            "test_rows": len(self.test),
            "scores": scores,
        }


def _counts(runs: Runs) -> dict[str, int]:
    return {"runs": len(runs.results), "significant": runs.significant, "passed": runs.passed}
