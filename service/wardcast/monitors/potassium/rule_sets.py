"""Published rules for each MRA, as the ceilings that they put on the daily dose.

A version changes whenever a rule does. docs/dose-advice.md says which rules were read in their source, and where a
source is silent.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wardcast.monitors.potassium.present_dose import Dosage
from wardcast.record.catalog import Drug
from wardcast.record.conditions import Condition

LOWEST_MG, STARTING_MG, TARGET_MG = 12.5, 25.0, 50.0
FINERENONE_LOWER_MG, FINERENONE_TARGET_MG = 10.0, 20.0


class RuleInputs(NamedTuple):
    """What the rules read. Doses are in mg a day, and a result that cannot be used is None."""

    potassium_mmol_l: float | None
    egfr: float | None
    creatinine_mg_dl: float | None
    dose_mg: float
    dose_at_potassium_mg: float
    """The dose when that sample was taken: one result halves the dose once, however often advice is asked."""
    dose_at_egfr_mg: float
    egfr_fall: float = 0.0
    """From the one before, as a share."""
    was_stopped_for_a_high: bool = False
    has_moderate_inhibitor: bool = False


class Rule(NamedTuple):
    """The most that a rule allows. Its words follow the name of the rule set, or of wardcast."""

    dose: float
    words: str
    is_own: bool = False
    """Whether the source is silent or gives no number, so that this is wardcast's reading of it."""


Rules = Callable[[float, RuleInputs], Iterator[Rule]]


@dataclass(frozen=True)
class RuleSet:
    name: str
    version: str
    title: str
    indication: Condition
    dosages: tuple[Dosage, ...]
    """From the lowest. Of two with one daily dose, the later is advised."""
    potassium_rules: Rules
    kidney_rules: Rules
    step_rules: Callable[[RuleInputs], Iterator[Rule]]
    recheck: str

    @property
    def source(self) -> str:
        return f"{self.title}, rule set version {self.version}"

    def safety_rules(self, case: RuleInputs) -> list[Rule]:
        potassium, egfr = case.potassium_mmol_l, case.egfr
        return [
            *(() if potassium is None else self.potassium_rules(potassium, case)),
            *(() if egfr is None else self.kidney_rules(egfr, case)),
        ]

    def ceiling(self, case: RuleInputs) -> Rule:
        """The strictest rule that applies."""
        return min([*self.safety_rules(case), *self.step_rules(case)], key=lambda rule: rule.dose)

    def sentence(self, rule: Rule) -> str:
        if rule.is_own:
            return f"By its own rule, where the {self.title} gives no figure, wardcast {rule.words}."
        return f"The {self.title} {rule.words}."


def _spironolactone_steps(case: RuleInputs) -> Iterator[Rule]:
    yield Rule(TARGET_MG, "goes up to 50 mg a day")
    if case.dose_mg < STARTING_MG:
        yield Rule(STARTING_MG, "gives 25 mg a day before any higher dose")
    if not case.dose_mg and case.was_stopped_for_a_high:
        yield Rule(LOWEST_MG, "restarts on the lowest dose after a high", is_own=True)


def _label_potassium(potassium: float, case: RuleInputs) -> Iterator[Rule]:
    if potassium > 5.0:
        yield Rule(case.dose_mg, "starts or raises the dose only at a potassium of 5.0 or less")
    if potassium >= 6.0 or (potassium > 5.5 and case.dose_at_potassium_mg <= LOWEST_MG):
        yield Rule(0, "stops it from a potassium of 6.0, or above 5.5 on the lowest dose", is_own=True)
    elif potassium > 5.5 and case.dose_at_potassium_mg > STARTING_MG:
        yield Rule(LOWEST_MG, "steps down to 25 mg every other day at a potassium above 5.5", is_own=True)
    elif potassium > 5.5:
        yield Rule(LOWEST_MG, "reduces the dose to 25 mg every other day for hyperkalemia")


def _label_kidney(egfr: float, case: RuleInputs) -> Iterator[Rule]:
    if egfr < 30:
        yield Rule(0, "gives no dose at an eGFR below 30", is_own=True)
    elif egfr <= 50 and case.dose_mg:
        yield Rule(max(LOWEST_MG, case.dose_mg), "advises no rise at an eGFR of 30 to 50", is_own=True)
    elif egfr <= 50:
        yield Rule(LOWEST_MG, "says to consider starting at 25 mg every other day at an eGFR of 30 to 50")


def _acc_aha_potassium(potassium: float, case: RuleInputs) -> Iterator[Rule]:
    if potassium >= 5.0:
        yield Rule(case.dose_mg, "starts or raises the dose only at a potassium below 5.0")
    if potassium >= 5.5:
        yield Rule(0, "stops it unless potassium stays below 5.5")


def _acc_aha_kidney(egfr: float, case: RuleInputs) -> Iterator[Rule]:
    if egfr <= 30 and case.dose_mg:
        yield Rule(0, "stops it at an eGFR of 30 or less", is_own=True)
    elif egfr <= 30:
        yield Rule(0, "starts it only at an eGFR above 30")
    elif egfr < 50:
        yield Rule((TARGET_MG if case.dose_mg else STARTING_MG) / 2, "halves the usual doses at an eGFR of 31 to 49")


def _esc_potassium(potassium: float, case: RuleInputs) -> Iterator[Rule]:
    if potassium > 5.0:
        yield Rule(case.dose_mg, "calls for caution at a potassium above 5.0")
    if potassium > 6.0:
        yield Rule(0, "stops it at a potassium above 6.0")
    elif potassium > 5.5:
        yield Rule(case.dose_at_potassium_mg / 2, "halves the dose at a potassium above 5.5")


def _esc_kidney(egfr: float, case: RuleInputs) -> Iterator[Rule]:
    creatinine = case.creatinine_mg_dl or 0.0
    if egfr < 20 or creatinine > 3.5:
        yield Rule(0, "gives none at an eGFR below 20 or a creatinine above 3.5 mg/dL")
    elif egfr < 30 or creatinine > 2.5:
        yield Rule(case.dose_mg, "calls for caution at an eGFR below 30 or a creatinine above 2.5 mg/dL")
        halved_mg = max(LOWEST_MG, case.dose_at_egfr_mg / 2)
        yield Rule(halved_mg, "halves the dose at an eGFR below 30 or a creatinine above 2.5 mg/dL")


def _eplerenone_potassium(potassium: float, case: RuleInputs) -> Iterator[Rule]:
    if potassium >= 6.0:
        yield Rule(0, "withholds it from a potassium of 6.0")
    elif potassium >= 5.5:
        lower = [mg for mg in (LOWEST_MG, STARTING_MG, TARGET_MG) if mg < case.dose_at_potassium_mg]
        yield Rule(min(case.dose_mg, max(lower, default=0)), "goes down a step at a potassium of 5.5 to 5.9")
    elif potassium >= 5.0 and case.dose_mg:
        yield Rule(case.dose_mg, "keeps the dose at a potassium of 5.0 to 5.4")


def _eplerenone_kidney(egfr: float, _case: RuleInputs) -> Iterator[Rule]:
    if egfr <= 30:
        yield Rule(0, "rules it out at a clearance of 30 or less, for which wardcast reads the eGFR")


def _eplerenone_steps(case: RuleInputs) -> Iterator[Rule]:
    yield Rule(TARGET_MG, "goes up to 50 mg a day, at a potassium below 5.0")
    if case.has_moderate_inhibitor:
        yield Rule(STARTING_MG, "allows at most 25 mg a day with a moderate CYP3A inhibitor")
    if case.dose_mg < STARTING_MG:
        yield Rule(STARTING_MG, "gives 25 mg a day before any higher dose")
    if not case.dose_mg and case.was_stopped_for_a_high:
        yield Rule(LOWEST_MG, "restarts at 25 mg every other day after a high")


def _finerenone_potassium(potassium: float, case: RuleInputs) -> Iterator[Rule]:
    if potassium > 5.5:
        yield Rule(0, "withholds it at a potassium above 5.5")
    elif potassium > 4.8 and case.dose_mg:
        yield Rule(case.dose_mg, "keeps the dose at a potassium above 4.8, up to 5.5")
    elif potassium > 5.0:
        yield Rule(0, "starts it only at a potassium of 5.0 or less")


def _finerenone_kidney(egfr: float, case: RuleInputs) -> Iterator[Rule]:
    if egfr < 25 and not case.dose_mg:
        yield Rule(0, "starts it only at an eGFR of 25 or more")
    elif egfr < 15:
        yield Rule(0, "stops it at an eGFR below 15", is_own=True)
    elif egfr < 25:
        yield Rule(case.dose_mg, "advises no rise at an eGFR below 25", is_own=True)
    elif egfr < 60 and not case.dose_mg:
        yield Rule(FINERENONE_LOWER_MG, "starts at 10 mg a day at an eGFR of 25 to 59")
    elif case.egfr_fall > 0.3 and case.dose_mg:
        yield Rule(case.dose_mg, "keeps the dose if the eGFR has fallen by more than 30%")


def _finerenone_steps(case: RuleInputs) -> Iterator[Rule]:
    yield Rule(FINERENONE_TARGET_MG, "goes up to 20 mg a day")
    if not case.dose_mg and case.was_stopped_for_a_high:
        yield Rule(FINERENONE_LOWER_MG, "restarts at 10 mg a day after a high")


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


def _for_spironolactone(name: str, version: str, title: str, potassium: Rules, kidney: Rules, recheck: str) -> RuleSet:
    dosages = (Dosage(12.5), Dosage(25, 48), Dosage(25), Dosage(50))
    return RuleSet(name, version, title, "heart_failure", dosages, potassium, kidney, _spironolactone_steps, recheck)


RULE_SETS = {
    rules.name: rules
    for rules in (
        _for_spironolactone(
            "us_label", "2", "US label", _label_potassium, _label_kidney, "within a week of a start or a change of dose"
        ),
        _for_spironolactone(
            "acc_aha",
            "2022.2",
            "ACC/AHA 2022 guideline",
            _acc_aha_potassium,
            _acc_aha_kidney,
            "1 and 4 weeks after a start or a rise, then every 6 months",
        ),
        _for_spironolactone(
            "esc",
            "2021.2",
            "ESC 2021 guideline",
            _esc_potassium,
            _esc_kidney,
            "1, 4, 8 and 12 weeks after a start or a rise",
        ),
    )
}
_LABELS = {
    "eplerenone": RuleSet(
        name="eplerenone_us_label",
        version="1",
        title="US label of eplerenone",
        indication="heart_failure",
        dosages=(Dosage(25, 48), Dosage(25), Dosage(50)),
        potassium_rules=_eplerenone_potassium,
        kidney_rules=_eplerenone_kidney,
        step_rules=_eplerenone_steps,
        recheck="within a week of a start or a change of dose, and at a month",
    ),
    "finerenone": RuleSet(
        name="finerenone_us_label",
        version="1",
        title="US label of finerenone",
        indication="diabetic_kidney_disease",
        dosages=(Dosage(10), Dosage(20)),
        potassium_rules=_finerenone_potassium,
        kidney_rules=_finerenone_kidney,
        step_rules=_finerenone_steps,
        recheck="4 weeks after a start or a change of dose",
    ),
}


def rule_set_of(drug: Drug, rule_set: str) -> RuleSet:
    """The site chooses among spironolactone's. The other drugs each have their label."""
    return _LABELS.get(drug.name) or RULE_SETS[rule_set]
