"""Whom to alert: a linear benefit score, learnt from a randomised trial, with the test that it had to pass."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from wardcast.monitors.model_file import ModelFile

POLICY_KIND = "targeting"
SIGNIFICANCE = 0.05

Covariates = Mapping[str, float | str | None]
UpliftLearner = Literal["t", "x", "z"]


class _Values(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class HeldOutTest(_Values):
    """The score on the trial's last patients, whom the fit did not see. A lower outcome is better."""

    train_rows: int = Field(gt=0)
    test_rows: int = Field(gt=0)
    interaction: float | None = Field(description="Change in the alert's effect per SD of score; null if not testable.")
    p_value: float | None = Field(ge=0, le=1, description="Two-sided, from the HC3 standard error.")
    untargeted_effect_upper: float | None = Field(
        description="The upper 95% limit of the alert's effect on those whom the score would not alert."
    )

    @property
    def failure(self) -> str | None:
        """Why the test was not passed."""
        if self.interaction is None or self.p_value is None:
            return "the score or the outcome does not vary enough to be tested"
        if self.interaction >= 0:
            return f"alerts did no more good at higher scores (interaction {self.interaction:+.3g})"
        if self.p_value >= SIGNIFICANCE:
            return f"the gain from targeting may be chance (P = {self.p_value:.2g})"
        if self.untargeted_effect_upper is not None and self.untargeted_effect_upper < 0:
            return "alerts also helped the patients from whom they would be withheld"
        return None


class Term(_Values):
    """Adds `weight * (value - mean)`. With a `level`, the value is 1 if the covariate is that text, and else 0."""

    covariate: str
    level: str | None = None
    weight: float
    mean: float
    lowest: float
    highest: float
    may_be_missing: bool = Field(description="Whether the trial had gaps here. A gap counts as the mean.")


class TargetingPolicy(_Values):
    learner: UpliftLearner
    outcome: str
    alert_code: str | None = Field(None, description="The alert that the trial randomised, where its file says.")
    intercept: float
    terms: tuple[Term, ...] = Field(min_length=1, fail_fast=True)
    test: HeldOutTest
    passed: bool

    @model_validator(mode="after")
    def _passed_follows_from_the_test(self) -> Self:
        if self.passed != (self.test.failure is None):
            raise ValueError("`passed` contradicts the held-out test. Write the policy again with `wardcast uplift`")
        return self

    @property
    def covariates(self) -> frozenset[str]:
        return frozenset(term.covariate for term in self.terms)

    def score(self, covariates: Covariates) -> float | None:
        """The alert's predicted benefit, in the outcome's unit. None for a patient unlike those of the trial."""
        if not self.covariates <= covariates.keys():
            return None
        missing = sum(covariates[name] is None for name in self.covariates)
        if missing > len(self.covariates) / 2:
            return None
        total = self.intercept
        for term in self.terms:
            value = self._value(term, covariates[term.covariate])
            if value is None or not term.lowest <= value <= term.highest:
                return None
            total += term.weight * (value - term.mean)
        return total

    def should_alert(self, covariates: Covariates) -> bool:
        """False only if the policy passed its test, and predicts no benefit for this patient."""
        score = self.score(covariates)
        return not self.passed or score is None or not score <= 0

    def _value(self, term: Term, stated: float | str | None) -> float | None:
        if stated is None:
            return term.mean if term.may_be_missing else None
        if term.level is None:
            return None if isinstance(stated, str) else stated
        level = str(stated).casefold()
        is_known = any(other.covariate == term.covariate and other.level == level for other in self.terms)
        return float(level == term.level) if is_known else None


PolicyFile = ModelFile[TargetingPolicy]
"""Read one with `PolicyFile.read(path, POLICY_KIND).values`."""
