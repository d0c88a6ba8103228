"""Evaluates a score on held-out patients. An effect is alert minus silent: below zero is good."""

import math
from typing import NamedTuple

import numpy as np
from statsmodels.regression.linear_model import WLS

from wardcast.alerts.policy import HeldOutTest
from wardcast.analysis.uplift.trial import Mask, TrialData
from wardcast.inference.residual import Array

Z_95 = 1.959964
FEWEST_PER_ARM = 10
CURVE_SHARES = np.linspace(1, 0.2, 17)


class EffectEstimate(NamedTuple):
    """NaN where there are too few patients."""

    value: float = math.nan
    standard_error: float = math.nan

    @property
    def lower(self) -> float:
        return self.value - Z_95 * self.standard_error

    @property
    def upper(self) -> float:
        return self.value + Z_95 * self.standard_error


class Interaction(NamedTuple):
    """The change in the alert's effect per SD of score. NaN if it cannot be tested."""

    value: float = math.nan
    standard_error: float = math.nan
    p_value: float = math.nan
    robust_standard_error: float = math.nan
    robust_p_value: float = math.nan


def interaction(test: TrialData, score: Array) -> Interaction:
    """Fit y = b0 + b1 w + b2 s + b3 w s. The robust figures are HC3: MacKinnon and White, J Econom 1985;29:305."""
    arms = (test.alerted, ~test.alerted)
    if test.smaller_arm < FEWEST_PER_ARM or np.ptp(test.y) == 0 or not all(_varies(score[arm]) for arm in arms):
        return Interaction()
    s, w = (score - score.mean()) / score.std(ddof=1), test.alerted
    fit = WLS(test.y, np.column_stack([np.ones(len(s)), w, s, w * s]), test.weights).fit()
    robust = fit.get_robustcov_results("HC3", use_t=False)
    return Interaction(*map(float, [fit.params[3], fit.bse[3], fit.pvalues[3], robust.bse[3], robust.pvalues[3]]))


def _varies(score: Array) -> bool:
    """Whether a slope could still be fitted with any one patient left out, as HC3 needs."""
    ranked = np.sort(score)
    return bool(min(ranked[-2] - ranked[0], ranked[-1] - ranked[1]) > 1e-9 * abs(ranked).max())


def held_out_test(train: TrialData, test: TrialData, score: Array) -> HeldOutTest:
    found = interaction(test, score)
    value, p_value, upper = (
        figure if math.isfinite(figure) else None
        for figure in (found.value, found.robust_p_value, effect(test, score <= 0).upper)
    )
    return HeldOutTest(
        train_rows=len(train), test_rows=len(test), interaction=value, p_value=p_value, untargeted_effect_upper=upper
    )


def effect(test: TrialData, group: Mask) -> EffectEstimate:
    weights = test.weights
    alerted, silent = (_mean(test.y[group & arm], weights[group & arm]) for arm in (test.alerted, ~test.alerted))
    return EffectEstimate(alerted.value - silent.value, math.hypot(alerted.standard_error, silent.standard_error))


def targeting_curve(test: TrialData, score: Array) -> list[EffectEstimate]:
    """The effect among those with the highest scores, at each of `CURVE_SHARES`."""
    return [effect(test, score >= np.quantile(score, 1 - share)) for share in CURVE_SHARES]


def outcome_under(test: TrialData, would_alert: Mask) -> EffectEstimate:
    """The mean outcome under a policy, from the patients who were randomised to what it would have done."""
    agrees, p = test.alerted == would_alert, test.chance_of_alert
    return _mean(test.y[agrees], 1 / np.where(test.alerted, p, 1 - p)[agrees])


def _mean(y: Array, weights: Array) -> EffectEstimate:
    if len(y) < FEWEST_PER_ARM:
        return EffectEstimate()
    shares = weights / weights.sum()
    mean = float(shares @ y)
    return EffectEstimate(mean, math.sqrt(np.sum((shares * (y - mean)) ** 2) * len(y) / (len(y) - 1)))
