"""A randomised trial, as arrays in the order of enrolment."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.residual import Array

Mask = NDArray[np.bool_]
TRAIN_PERCENT = 70


class TrialFeature(NamedTuple):
    """A numeric covariate, or one level of a categorical one."""

    covariate: str
    level: str | None = None

    @property
    def label(self) -> str:
        return self.covariate if self.level is None else f"{self.covariate} = {self.level}"


@dataclass(frozen=True)
class TrialData:
    ids: NDArray[np.str_]
    features: tuple[TrialFeature, ...]
    x: Array
    """A row per patient and a column per feature, with NaN for a gap."""
    alerted: Mask
    y: Array
    """Lower is better."""
    carried_forward: Mask
    """Patients with no later result, whose outcome was taken as no change."""
    probability: Array | None = None
    """Each patient's chance of an alert, where the file gives it."""
    actions: Mapping[str, Array] = field(default_factory=dict)
    outcome: str = "outcome"
    alert_code: str | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def chance_of_alert(self) -> Array:
        return np.full(len(self), self.alerted.mean()) if self.probability is None else self.probability

    @property
    def weights(self) -> Array:
        """Inverse probability weights with a mean of 1 in each arm, so all 1 if the probability never changed."""
        if self.probability is None:
            return np.ones(len(self))
        weights = 1 / np.where(self.alerted, self.probability, 1 - self.probability)
        for arm in (self.alerted, ~self.alerted):
            weights[arm] *= arm.sum() / (weights[arm].sum() or 1)
        return weights

    @property
    def smaller_arm(self) -> int:
        return int(min(self.alerted.sum(), (~self.alerted).sum()))

    def take(self, rows: Mask | NDArray[np.intp] | slice) -> "TrialData":
        return replace(
            self,
            ids=self.ids[rows],
            x=self.x[rows],
            alerted=self.alerted[rows],
            y=self.y[rows],
            carried_forward=self.carried_forward[rows],
            probability=None if self.probability is None else self.probability[rows],
            actions={name: done[rows] for name, done in self.actions.items()},
        )

    def split(self) -> tuple["TrialData", "TrialData"]:
        """The earlier patients to train on, and the later ones to test on."""
        cut = len(self) * TRAIN_PERCENT // 100
        return self.take(slice(cut)), self.take(slice(cut, None))
