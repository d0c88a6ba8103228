"""Published rules for spironolactone in heart failure, each as the ceilings that it puts on the daily dose.

A version changes whenever a rule does. docs/dose-advice.md says which rules were read in their source, and where a
source is silent.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wardcast.monitors.engine.advice import Ceiling
from wardcast.record.catalog import Drug

LOWEST_MG, STARTING_MG, TARGET_MG = 12.5, 25.0, 50.0


class RuleInputs(NamedTuple):
    """What the rules read. Doses are in mg a day, and a result that is not on record is None."""

    potassium_mmol_l: float | None
    egfr: float | None
    creatinine_mg_dl: float | None
    dose_mg: float
    dose_at_potassium_mg: float
    """The dose when that sample was taken: one result halves the dose once, however often advice is asked."""
    dose_at_egfr_mg: float
    days_on_dose: int


@dataclass(frozen=True)
class RuleSet:
    name: str
    version: str
    title: str
    potassium_rules: Callable[[float, RuleInputs], Iterator[Ceiling]]
    kidney_rules: Callable[[float, RuleInputs], Iterator[Ceiling]]
    days_between_steps: int
    recheck: str

    def ceiling(self, case: RuleInputs) -> Ceiling:
        """The strictest rule that applies."""
        ceilings: list[Ceiling] = []
        if case.potassium_mmol_l is not None:
            ceilings += self.potassium_rules(case.potassium_mmol_l, case)
        if case.egfr is not None:
            ceilings += self.kidney_rules(case.egfr, case)
        ceilings.append(Ceiling(TARGET_MG, "goes no higher than 50 mg a day"))
        if case.dose_mg < STARTING_MG:
            ceilings.append(Ceiling(STARTING_MG, "gives 25 mg a day before any higher dose"))
        if case.dose_mg and case.days_on_dose < self.days_between_steps:
            ceilings.append(Ceiling(case.dose_mg, f"waits {self.days_between_steps} days before raising a dose"))
        return min(ceilings, key=lambda ceiling: ceiling.dose)


def _label_potassium(potassium: float, case: RuleInputs) -> Iterator[Ceiling]:
    if potassium > 5.0:
        yield Ceiling(case.dose_mg, "starts or raises the dose only at a potassium of 5.0 or less")
    if potassium >= 6.0 or (potassium > 5.5 and case.dose_at_potassium_mg <= LOWEST_MG):
        yield Ceiling(0, "stops it for hyperkalemia that is severe, or arose on the lowest dose")
    elif potassium > 5.5:
        yield Ceiling(LOWEST_MG, "reduces the dose to 25 mg every other day for hyperkalemia")


def _label_kidney(egfr: float, case: RuleInputs) -> Iterator[Ceiling]:
    if egfr < 30:
        yield Ceiling(0, "gives no dose for an eGFR below 30")
    elif egfr <= 50:
        why = "starts at 25 mg every other day at an eGFR of 30 to 50, and provides for no rise"
        yield Ceiling(max(LOWEST_MG, case.dose_mg), why)


def _acc_aha_potassium(potassium: float, case: RuleInputs) -> Iterator[Ceiling]:
    if potassium >= 5.0:
        yield Ceiling(case.dose_mg, "starts or raises the dose only at a potassium below 5.0")
    if potassium >= 5.5:
        yield Ceiling(0, "stops it unless potassium stays below 5.5")


def _acc_aha_kidney(egfr: float, case: RuleInputs) -> Iterator[Ceiling]:
    if egfr <= 30:
        yield Ceiling(0, "gives it only at an eGFR above 30")
    elif egfr < 50:
        usual_mg = TARGET_MG if case.dose_mg else STARTING_MG
        yield Ceiling(usual_mg / 2, "halves the usual doses at an eGFR of 31 to 49")


def _esc_potassium(potassium: float, case: RuleInputs) -> Iterator[Ceiling]:
    if potassium > 5.0:
        yield Ceiling(case.dose_mg, "calls for caution at a potassium above 5.0")
    if potassium > 6.0:
        yield Ceiling(0, "stops it at a potassium above 6.0")
    elif potassium > 5.5:
        yield Ceiling(case.dose_at_potassium_mg / 2, "halves the dose at a potassium above 5.5")


def _esc_kidney(egfr: float, case: RuleInputs) -> Iterator[Ceiling]:
    creatinine = case.creatinine_mg_dl or 0.0
    if egfr < 20 or creatinine > 3.5:
        yield Ceiling(0, "gives none at an eGFR below 20 or a creatinine above 3.5 mg/dL")
    elif egfr < 30 or creatinine > 2.5:
        yield Ceiling(case.dose_mg, "calls for caution at an eGFR below 30 or a creatinine above 2.5 mg/dL")
        halved_mg = max(LOWEST_MG, case.dose_at_egfr_mg / 2)
        yield Ceiling(halved_mg, "halves the dose at an eGFR below 30 or a creatinine above 2.5 mg/dL")


class StartLimits(NamedTuple):
    """Where a rule set allows an MRA to be started or raised, ends included, and how often it tests a steady dose."""

    source: str
    highest_potassium: float
    lowest_egfr: float
    highest_creatinine_mg_dl: float = math.inf
    steady_test_days: int = 183


_SPIRONOLACTONE_LIMITS = {
    "us_label": StartLimits("US label", 5.0, 30),
    "acc_aha": StartLimits("ACC/AHA 2022 guideline", math.nextafter(5.0, 0), math.nextafter(30, math.inf)),
    "esc": StartLimits("ESC 2021 guideline", 5.0, 30, 2.5, steady_test_days=122),
}
_OWN_LIMITS = {
    # The US label allows a start up to 5.5, but a rise only below 5.0.
    "eplerenone": StartLimits("UK label of eplerenone", 5.0, math.nextafter(30, math.inf)),
    "finerenone": StartLimits("US label of finerenone", 5.0, 25, steady_test_days=122),
}


def start_limits(drug: Drug, rule_set: str) -> StartLimits:
    """Canrenone is spironolactone's active metabolite, and has its limits."""
    return _OWN_LIMITS.get(drug.name) or _SPIRONOLACTONE_LIMITS[rule_set]


RULE_SETS = {
    rules.name: rules
    for rules in (
        RuleSet(
            name="us_label",
            version="1",
            title="US label",
            potassium_rules=_label_potassium,
            kidney_rules=_label_kidney,
            days_between_steps=0,
            recheck="within a week of a start or a change of dose",
        ),
        RuleSet(
            name="acc_aha",
            version="2022.1",
            title="ACC/AHA 2022 guideline",
            potassium_rules=_acc_aha_potassium,
            kidney_rules=_acc_aha_kidney,
            days_between_steps=28,
            recheck="1 and 4 weeks after a start or a rise, then every 6 months",
        ),
        RuleSet(
            name="esc",
            version="2021.1",
            title="ESC 2021 guideline",
            potassium_rules=_esc_potassium,
            kidney_rules=_esc_kidney,
            days_between_steps=28,
            recheck="1, 4, 8 and 12 weeks after a start or a rise",
        ),
    )
}
