"""The whole study: split, train with and without clearance, choose, calibrate and judge."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from wardcast.analysis.ensemble.learners import LEARNERS, Learner
from wardcast.analysis.ensemble.samples import OUTCOME, Samples
from wardcast.analysis.ensemble.scores import conformal_factor, gain, miss_factors, population_prediction, score
from wardcast.analysis.ensemble.training import Progress, Trained, train, unusable
from wardcast.errors import InputError
from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus.ensemble.features import CLEARANCE, DOSE, FEATURES
from wardcast.monitors.tacrolimus.ensemble.file import write_ensemble

WITH, WITHOUT = "with clearance", "without clearance"
MOST_EXPLAINED = 150
FEWEST_PATIENTS = 50
FEWEST_SAMPLES = 100
FEWEST_LATER_PATIENTS = 5
FEWEST_EARLIER_PATIENTS = 40
LATER_SHARE = 0.15
TEST_SHARE = 0.3


class Split(NamedTuple):
    """Three sets of patients, no patient in two: for training, for testing, and from a later period."""

    training: Samples
    test: Samples
    later: Samples
    later_from: date
    dropped: int
    """Earlier patients' samples from the later period, which would let training see that period."""


def split(samples: Samples, later_from: date | None, seed: int) -> Split:
    count = samples.patient_count
    if count < FEWEST_PATIENTS or len(samples) < FEWEST_SAMPLES:
        raise InputError(
            f"Too few patients or troughs: the table has {len(samples)} troughs from {count} patients, and training "
            f"needs at least {FEWEST_SAMPLES} from {FEWEST_PATIENTS}. Until then, use the population model."
        )
    ids, members = np.unique(samples.patients, return_inverse=True)
    first_dates = np.full(len(ids), samples.dates.max())
    np.minimum.at(first_dates, members, samples.dates)
    cut = np.datetime64(later_from) if later_from else np.sort(first_dates)[int(count * (1 - LATER_SHARE))]
    earlier = ids[first_dates < cut]
    if len(earlier) < FEWEST_EARLIER_PATIENTS or count - len(earlier) < FEWEST_LATER_PATIENTS:
        raise InputError(
            f"{len(earlier)} patients have their first trough before {cut}, and {count - len(earlier)} from then on. "
            f"Validation on a later period needs at least {FEWEST_EARLIER_PATIENTS} and {FEWEST_LATER_PATIENTS}. "
            "Check the dates, or choose the day with --later-from."
        )
    tested = np.isin(
        samples.patients, np.random.default_rng(seed).permutation(earlier)[: round(TEST_SHARE * len(earlier))]
    )
    later, before = ~np.isin(samples.patients, earlier), samples.dates < cut
    dropped = int((~later & ~before).sum())
    return Split(samples[before & ~tested], samples[before & tested], samples[later], cut.item(), dropped)


@dataclass(frozen=True)
class EnsembleStudy:
    sets: Split
    unusable: dict[str, str]
    variants: dict[str, Trained]
    seed: int

    @property
    def chosen(self) -> str:
        """By cross-validation within the training patients, so the test stays untouched."""
        return min(self.variants, key=lambda name: self.variants[name].rmse)

    @property
    def best(self) -> Trained:
        return self.variants[self.chosen]

    @cached_property
    def interval_factor(self) -> float:
        return conformal_factor(self.sets.test.troughs, self.best.predict(self.sets.test))

    @cached_property
    def later_coverage(self) -> float:
        later = self.sets.later
        return float(np.mean(miss_factors(later.troughs, self.best.predict(later)) <= self.interval_factor))

    @cached_property
    def gain_over_mean(self) -> tuple[float, float, float]:
        test = self.sets.test
        return gain(test, self.best.predict(test), np.full(len(test), self.sets.training.troughs.mean()), self.seed)

    @cached_property
    def gain_over_population(self) -> tuple[float, float, float]:
        test = self.sets.test
        return gain(test, self.best.predict(test), population_prediction(test), self.seed)

    @property
    def found_signal(self) -> bool:
        return self.gain_over_mean[1] > 0

    @property
    def is_worth_using(self) -> bool:
        """It would stand in for the population model, so on the test patients it must not be the worse of the two."""
        return self.found_signal and self.gain_over_population[0] > 0

    @cached_property
    def explanations(self) -> tuple[Array, Array]:
        """Test rows, and their SHAP values, both by (sample, feature)."""
        rows = np.random.default_rng(self.seed).permutation(self.sets.test.columns(self.best.features))[:MOST_EXPLAINED]
        return rows, np.array([self.best.vote.explain(row)[1] for row in rows])

    @property
    def verdict(self) -> str:
        if not self.found_signal:
            return "No signal found: on unseen patients, the ensemble is not clearly better than the mean trough."
        if not self.is_worth_using:
            return "On unseen patients, the ensemble is worse than the population model. Do not use it."
        against = "better than" if self.gain_over_population[1] > 0 else "not clearly different from"
        return f"On unseen patients, the ensemble is better than the mean trough, and {against} the population model."

    @property
    def evidence(self) -> str:
        training, test, later = self.sets[:3]
        errors = [score(each.troughs, self.best.predict(each)).mae for each in (test, later)]
        warning = (
            "The ensemble learnt from simulated data, and is not for real patients. " if training.simulated else ""
        )
        return warning + (
            f"It was trained {self.chosen} on {len(training)} troughs from {training.patient_count} patients, drawn "
            f"before {self.sets.later_from}. Its mean error was {errors[0]:.2f} ng/mL on {test.patient_count} other "
            f"patients and {errors[1]:.2f} on {later.patient_count} later ones, where its 90% interval held "
            f"{self.later_coverage:.0%} of {len(later)} troughs. {self.verdict}"
        )

    def write_model(self, path: Path) -> None:
        columns = zip(self.best.features, self.sets.training.columns(self.best.features).T, strict=True)
        ranges = {name: (float(np.nanmin(column)), float(np.nanmax(column))) for name, column in columns}
        write_ensemble(path, self.best.vote, ranges, self.interval_factor, self.evidence)


def run_study(
    samples: Samples,
    later_from: date | None = None,
    seed: int = 0,
    progress: Progress = lambda _: None,
    learners: Mapping[str, Learner] = LEARNERS,
) -> EnsembleStudy:
    sets = split(samples, later_from, seed)
    faults = unusable(sets.training)
    if DOSE in faults or not np.ptp(sets.training.troughs):
        column = DOSE if DOSE in faults else OUTCOME
        raise InputError(f"Column {column} is the same in every training row, so there is nothing to learn.", column)
    usable = [name for name in FEATURES if name not in faults]
    candidates = {WITH: usable} if CLEARANCE in usable else {}
    candidates[WITHOUT] = [name for name in usable if name != CLEARANCE]
    variants = {}
    # Threads only slow down fits this small. The perceptron's limit on iterations is part of its regularisation.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        for variant, features in candidates.items():
            variants[variant] = train(sets.training, features, learners, seed, _prefixed(progress, variant))
    return EnsembleStudy(sets, faults, variants, seed)


def _prefixed(progress: Progress, variant: str) -> Progress:
    return lambda step: progress(f"{variant.capitalize()}: {step}")
