"""The scores as tables, which the terminal and the HTML report share."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from wardcast.analysis.backtest.metrics import ScoreEstimate, Scorer, Thresholds
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import SUBGROUPS
from wardcast.analysis.report import Grid

SIDE_TITLES = {"hyperkalemia": "High", "hypokalemia": "Low"}


def shown(estimate: ScoreEstimate, style: str = ".3f") -> str:
    if math.isnan(estimate.value):
        return "–"
    if math.isnan(estimate.lower):
        return f"{estimate.value:{style}}"
    return f"{estimate.value:{style}} ({estimate.lower:{style}} to {estimate.upper:{style}})"


class BacktestSummary:
    """Brackets hold 95% intervals from a bootstrap over patients."""

    def __init__(
        self,
        predictions: Sequence[BacktestPrediction],
        model: str,
        thresholds: Thresholds | None = None,
        by_source: bool = False,
    ) -> None:
        self.predictions, self.model, self._by_source = predictions, model, by_source
        self.scorer = Scorer(predictions, thresholds)
        self.scores = self.scorer.with_intervals()

    @property
    def headline(self) -> str:
        stays = {(p.patient_id, p.encounter_id) for p in self.predictions}
        limits, (high, low) = self.scorer.thresholds, (side.events.sum() for side in self.scorer.sides.values())
        return (
            f"Targets: {len(self.predictions):,}, of which {high:,} above {limits.high_mmol_l:g} mmol/L and {low:,} "
            f"below {limits.low_mmol_l:g}. Stays: {len(stays):,}. Patients: {self.scorer.patients:,}. "
            "Brackets hold 95% intervals, from a bootstrap over patients. A matched rule is the threshold on the "
            "last result that flags as many targets as the model."
        )

    def errors(self) -> Grid:
        rows = [
            self._beside("Mean absolute error, mmol/L", "mae"),
            self._beside("MAE over the last value's", "mae_ratio"),
            self._beside("AFE", "afe"),
            self._beside("AAFE", "aafe"),
            self._beside("PPE, %", "ppe", ".2f"),
            self._beside("Coverage of the 90% interval", "coverage_90"),
        ]
        for side, title in SIDE_TITLES.items():
            rows += [
                self._beside(f"{title} results: AUROC", f"auroc_{side}"),
                self._beside(f"{title} results: gain in AUROC", f"auroc_gain_{side}"),
                self._beside(f"{title} results: Brier skill", f"brier_skill_{side}"),
            ]
        return Grid(["Score", self.model, "Last value"], rows, "Accuracy")

    def flags(self, side: str) -> Grid:
        limits = self.scorer.thresholds
        risk, rule = {
            "hyperkalemia": (limits.high_probability, "Last result 5.0 or more"),
            "hypokalemia": (limits.low_probability, f"Last result below {limits.low_mmol_l:g}"),
        }[side]
        rows = [
            self._beside("Targets flagged", f"flagged_{side}", ".1%"),
            self._beside("Alerts per 100 patient-days", f"alerts_{side}", ".1f"),
            self._beside("Flags that were right", f"right_{side}", ".0%"),
            self._beside("Events caught", f"caught_{side}", ".0%"),
            ["Caught by a matched rule", "", shown(self.scores[f"matched_caught_{side}"], ".0%")],
            self._beside("Caught, over that rule's", f"caught_ratio_{side}", ".2f"),
        ]
        return Grid(["Score", f"Risk {risk:.0%} or more", rule], rows, f"Flag for {SIDE_TITLES[side].lower()} results")

    @cached_property
    def subgroups(self) -> list[Grid]:
        """A patient's source is the part of their id before its first hyphen."""
        groups = {name: [p for p in self.predictions if name in p.subgroups] for name in SUBGROUPS}
        for prediction in self.predictions if self._by_source else ():
            groups.setdefault(f"Source {prediction.patient_id.partition('-')[0]}", []).append(prediction)
        errors, folds, flags = [], [], []
        for name, members in {"All": self.predictions, **groups}.items():
            if members:
                scorer = Scorer(members, self.scorer.thresholds)
                scores, ratio = scorer.score(), scorer.with_intervals(scorer.score_mae_ratio)["mae_ratio"]
                errors.append([name, len(members), _pair(scores, "mae"), shown(ratio, ".2f"), scores["coverage_90"]])
                folds.append([name, _pair(scores, "afe"), _pair(scores, "aafe"), _pair(scores, "ppe", ".1f")])
                flags.append([name])
                for side, ranked in scorer.sides.items():
                    flags[-1] += [f"{ranked.events.sum():,}", _pair(scores, f"caught_{side}", ".0%")]
                    flags[-1].append(_pair(scores, f"right_{side}", ".0%"))
        beside = f"by subgroup ({self.model} / last value)"
        return [
            Grid(["Subgroup", "Targets", "MAE", "MAE ratio", "Coverage"], errors, f"Errors {beside}"),
            Grid(["Subgroup", "AFE", "AAFE", "PPE, %"], folds, f"The paper's scores {beside}"),
            Grid(
                ["Subgroup", "High", "Caught", "Right", "Low", "Caught", "Right"],
                flags,
                f"Flags by subgroup ({self.model} / the last-result rules above)",
            ),
        ]

    def _beside(self, title: str, name: str, style: str = ".3f") -> list[str]:
        last = self.scores.get(f"last_{name}")
        return [title, shown(self.scores[name], style), shown(last, style) if last else ""]


def _pair(scores: Mapping[str, float], name: str, style: str = ".3f") -> str:
    return "/".join(shown(ScoreEstimate(scores[key]), style) for key in (name, f"last_{name}"))
