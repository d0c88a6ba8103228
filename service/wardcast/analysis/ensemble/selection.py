"""Which features an ensemble keeps."""

from collections.abc import Sequence

import numpy as np

from wardcast.analysis.ensemble.folds import Folds, fit_preparation
from wardcast.analysis.ensemble.learners import Learner
from wardcast.analysis.ensemble.samples import Samples
from wardcast.monitors.tacrolimus.ensemble.features import CLEARANCE, DOSE, FEATURES

LARGEST_MISSING_SHARE = 0.2
LARGEST_INFLATION = 4.0  # the paper acted on 4.8
ALWAYS_KEPT = (DOSE, CLEARANCE)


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
