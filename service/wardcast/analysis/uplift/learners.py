"""The T-, X- and Z-learners, and the prognostic comparator. A positive score predicts that an alert helps.

T and X: Kunzel et al., PNAS 2019;116:4156. Z is the regression of a transformed outcome. Every stage is linear, so
each learner comes down to one weight per covariate, which is what a policy stores.
"""

from typing import Literal, NamedTuple

import numpy as np
from sklearn.linear_model import LinearRegression, RidgeCV

from wardcast.analysis.uplift.trial import TrialData
from wardcast.inference.residual import Array

Learner = Literal["t", "x", "z", "prognostic"]
TITLES: dict[Learner, str] = {"t": "T-learner", "x": "X-learner", "z": "Z-learner", "prognostic": "Prognostic"}
RIDGE_PENALTIES = np.logspace(-1, 4, 11)


class LinearScore(NamedTuple):
    """`intercept` is the score at the training means, which also fill any gap."""

    intercept: float
    weights: Array
    means: Array

    def __call__(self, x: Array) -> Array:
        return self.intercept + np.nan_to_num(x - self.means) @ self.weights


def fit_scores(train: TrialData, least_squares: bool) -> dict[Learner, LinearScore]:
    """Ridge regression on standardised covariates, its penalty chosen by leave-one-out error; or least squares."""
    means = np.nansum(train.x, axis=0) / np.maximum(1, np.isfinite(train.x).sum(axis=0))
    centred = np.nan_to_num(train.x - means)
    spread = centred.std(axis=0)
    scales = np.where(spread > 1e-12 * abs(means), spread, np.inf)
    design = np.column_stack([np.ones(len(train)), centred / scales])

    def regress(rows: Array, target: Array) -> Array:
        model = LinearRegression() if least_squares else RidgeCV(alphas=RIDGE_PENALTIES)
        model.fit(rows[:, 1:], target)
        return np.concatenate([[model.intercept_], model.coef_])

    y, w, p = train.y, train.alerted, train.chance_of_alert
    if_silent, if_alerted = regress(design[~w], y[~w]), regress(design[w], y[w])
    benefit_in_alerted = regress(design[w], design[w] @ if_silent - y[w])
    benefit_in_silent = regress(design[~w], y[~w] - design[~w] @ if_alerted)
    coefficients: dict[Learner, Array] = {
        "t": if_silent - if_alerted,
        "x": p.mean() * benefit_in_silent + (1 - p.mean()) * benefit_in_alerted,
        "z": regress(design, (y - y.mean()) * (p - w) / (p * (1 - p))),
        "prognostic": regress(design, y),
    }
    return {name: LinearScore(float(fit[0]), fit[1:] / scales, means) for name, fit in coefficients.items()}
