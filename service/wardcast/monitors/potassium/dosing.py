"""Spironolactone dose advice in heart failure: the highest usual dose that the rule set and the risk limit allow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from wardcast.monitors.engine.advice import Decision, dose_option, no_advice
from wardcast.monitors.engine.assessment import Assessment, DoseOption
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.potassium.dosages import Dosage, dosages_beside
from wardcast.monitors.potassium.present_dose import PresentDose
from wardcast.monitors.potassium.rule_sets import RULE_SETS, RuleInputs
from wardcast.monitors.potassium.safeguards import DAYS_TO_ACT, KIDNEY_INJURY, next_sample, safeguards
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.catalog import DRUGS
from wardcast.record.conditions import states
from wardcast.record.readings import EXACT, Limit
from wardcast.record.regimens import Change, Regimen, under
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY
from wardcast.record.wording import chance, drug_names, level, listed, reading, when

DRUG = "spironolactone"
HORIZON_HOURS = 96
RULE_SET, SAFEGUARD, RISK_LIMIT = "rule set", "safeguard", "risk limit"


class _Judged(NamedTuple):
    dosage: Dosage
    figures: dict[str, float]
    objections: dict[str, str]
    """By what objects: the rule set first."""

    @property
    def option(self) -> DoseOption:
        dosage, objection = self.dosage, next(iter(self.objections), None)
        return dose_option(DRUGS[DRUG], dosage.dose_mg, dosage.every_hours, self.figures, objection)


class RuleSetName(TypedDict):
    name: str
    version: str
    title: str


class SpironolactoneAdviceDetails(TypedDict):
    rule_set: RuleSetName
    risk_limit: float
    keep_risk_limit: float
    horizon_hours: int
    present_daily_mg: float | None
    flags: list[str]


def advise(monitor: Monitor, settings: PotassiumSettings, state: ClinicalState) -> Decision:
    adviser = _Adviser(monitor, settings, state)
    decision = adviser.decision()
    summary = " ".join([*adviser.untreated_lead(), decision.summary])
    return replace(decision, summary=summary, details=adviser.details())


class _Adviser:
    def __init__(self, monitor: Monitor, settings: PotassiumSettings, state: ClinicalState) -> None:
        self.monitor, self.state, self.settings = monitor, state, settings
        self.rules = RULE_SETS[settings.rule_set]
        self.assessment = monitor.assess(state, HORIZON_HOURS)
        self.dose = PresentDose(state)
        readings, high = state.readings("potassium"), Limit("high", settings.high)
        self.flagged, self.potassium = readings.past(high), readings.worst(high)
        self.ceiling = self.rules.ceiling(self._inputs())
        self.safeguards = list(safeguards(state, self.assessment, self.dose, settings))
        self.risk_limit = settings.advice_risk or settings.high_risk
        self.keep_limit = self._keep_limit()

    def decision(self) -> Decision:
        if refusal := self._refusal():
            return no_advice(refusal)
        judged = [self._judge(dosage) for dosage in dosages_beside(self.dose)]
        chosen = [option for option in judged if not option.objections][-1]
        daily_mg = chosen.dosage.daily_mg
        above = next((option for option in judged if option.dosage.daily_mg > daily_mg), None)
        objections = above.objections if above else {RULE_SET: self._rule()}
        is_at_risk = KIDNEY_INJURY in self.safeguards or daily_mg < self.dose.daily_mg or self._is_kept_at_risk(chosen)
        sample_at = next_sample(self.state, self.assessment, self.settings, is_at_risk)
        is_due = sample_at == self.state.as_of
        sample = "now" if is_due else f"by {when(self.state, sample_at)}"
        withheld = self._why_withheld(daily_mg)
        action = self._action(chosen.dosage, is_in_doubt=is_due or KIDNEY_INJURY in self.safeguards)
        sentences = [withheld] if withheld else [action, next(iter(objections.values()))]
        return Decision(
            " ".join([*sentences, *self._warnings(chosen), f"Check potassium and creatinine {sample}."]),
            advised=None if withheld else chosen.option,
            decided_by=SAFEGUARD if withheld else next(iter(objections)),
            reasons=list(dict.fromkeys([*objections.values(), *self._reasons(chosen)])),
            next_sample_at=sample_at,
            options=[option.option for option in judged],
        )

    def details(self) -> SpironolactoneAdviceDetails:
        return {
            "rule_set": {"name": self.rules.name, "version": self.rules.version, "title": self.rules.title},
            "risk_limit": self.risk_limit,
            "keep_risk_limit": self.keep_limit,
            "horizon_hours": HORIZON_HOURS,
            "present_daily_mg": self.dose.daily_mg if self.dose.is_known else None,
            "flags": [flag.code for flag in self.assessment.flags],
        }

    def _refusal(self) -> str | None:
        patient = self.state.patient
        if patient.indication is None and not self.state.terms("heart_failure"):
            return "The rules are for heart failure, and the record states no indication."
        if patient.indication is not None and not states(patient.indication, "heart_failure"):
            stated = patient.indication.replace("_", " ")
            return f"The rules are for heart failure, and the stated indication is {stated}."
        if self.state.is_child:
            return "The rules are for adults."
        return None

    def _inputs(self) -> RuleInputs:
        now, dose, potassium = self.state.as_of, self.dose, self.potassium
        egfr = self.state.kidney_function[-1] if self.state.kidney_function else None
        creatinine = self.state.readings("creatinine").worst(EXACT)
        return RuleInputs(
            potassium_mmol_l=max(potassium.value, potassium.comparable) if potassium else None,
            egfr=self.state.egfr,
            creatinine_mg_dl=creatinine.value if creatinine and egfr and creatinine.time >= egfr.time - DAY else None,
            dose_mg=dose.daily_mg,
            dose_at_potassium_mg=dose.taken_mg(potassium.time if potassium else now),
            dose_at_egfr_mg=dose.taken_mg(egfr.time if egfr else now),
            days_on_dose=dose.days_taken(self.rules.days_between_steps),
        )

    def _keep_limit(self) -> float:
        """The risk limit for the present dose and lower ones, which is higher if the patient tolerates that dose."""
        settings = self.settings
        if self.safeguards or any(result.value > settings.high for result in self.assessment.inputs.results):
            return self.risk_limit
        return max(self.risk_limit, settings.keep_risk or settings.advice_risk or 2 * settings.high_risk)

    def _judge(self, dosage: Dosage) -> _Judged:
        figures, objections = _figures(self._assess(dosage)), {}
        if dosage.daily_mg > self.ceiling.dose:
            objections[RULE_SET] = self._rule()
        if dosage.daily_mg > self.dose.daily_mg and self.safeguards:
            objections[SAFEGUARD] = self._safeguard()
        if dosage.dose_mg and figures and (risk := self._risk_objection(dosage, figures)):
            objections[RISK_LIMIT] = risk
        if dosage.daily_mg > self.dose.daily_mg and not figures:
            objections.setdefault(SAFEGUARD, f"There is no forecast for {dosage.label}.")
        return _Judged(dosage, figures, objections)

    def _assess(self, dosage: Dosage) -> Assessment:
        """A start that the orders put off is judged as if made now, or its doses would fall beyond the horizon."""
        stop = (Change(action="stop", drug=DRUG),) * self.dose.is_scheduled
        change: dict[str, Any] = {"drug": DRUG, "dose": dosage.dose_mg, "unit": "mg", "every_hours": dosage.every_hours}
        if not dosage.dose_mg:
            changes = stop
        elif self.dose.daily_mg or self.dose.is_due_within_a_day:
            changes = (Change(action="set", **change),)
        else:
            changes = (*stop, Change(action="start", **change))
        if not changes:
            return self.assessment
        return self.monitor.assess(under(self.state, Regimen(changes=changes)), HORIZON_HOURS)

    def _risk_objection(self, dosage: Dosage, figures: dict[str, float]) -> str | None:
        high = self.settings.high
        if self.flagged and figures.get("if_untreated", 0) > high:
            return f"On {dosage.label}, potassium would still pass {level(high)} after two days, if untreated."
        limit = self.risk_limit if dosage.daily_mg > self.dose.daily_mg else self.keep_limit
        if figures["hyperkalemia"] >= limit:
            return f"{self._risk(dosage, figures)}, which is not under the site's limit of {limit * 100:g}%."
        return None

    def _risk(self, dosage: Dosage, figures: dict[str, float]) -> str:
        treated = ", if untreated" if "if_untreated" in figures else ""
        risk = chance(figures["hyperkalemia"])
        return (
            f"On {dosage.label.lower()}, the chance of a potassium above {level(self.settings.high)} is {risk}{treated}"
        )

    def _rule(self) -> str:
        return f"The {self.rules.title} {self.ceiling.rule}."

    def _safeguard(self) -> str:
        return f"A start or a rise is ruled out by {listed(self.safeguards)}."

    def _why_withheld(self, daily_mg: float) -> str | None:
        """To carry on is advice too, and needs a forecast and a known dose."""
        if daily_mg and not self.dose.is_known:
            return f"No dose advice. The size of the present {DRUG} dose is not on record. Do not raise it."
        if daily_mg and daily_mg == self.dose.daily_mg and self.assessment.risk is None:
            return f"No dose advice. Potassium cannot be forecast, and may be abnormal. Do not raise {DRUG}."
        return None

    def _action(self, dosage: Dosage, is_in_doubt: bool) -> str:
        present_mg = self.dose.daily_mg
        if not dosage.dose_mg:
            return f"Hold {DRUG}." if present_mg else f"Do not start or restart {DRUG} now."
        if dosage.daily_mg == present_mg:
            return f"Give no more {DRUG} than {dosage.label}." if is_in_doubt else f"Continue {DRUG} at {dosage.label}."
        if not present_mg:
            return f"{DRUG.capitalize()} can be started at {dosage.label}."
        if dosage.daily_mg > present_mg:
            return f"{DRUG.capitalize()} can be raised to {dosage.label}."
        return f"Reduce {DRUG} to {dosage.label}."

    def _warnings(self, chosen: _Judged) -> Iterator[str]:
        daily_mg = chosen.dosage.daily_mg
        if self._is_kept_at_risk(chosen):
            yield (
                f"{self._risk(chosen.dosage, chosen.figures)}: too high for a start, but under the site's limit of "
                f"{self.keep_limit * 100:g}% for a dose that the patient has tolerated."
            )
        if daily_mg < self.dose.daily_mg <= self.ceiling.dose and not self.flagged:
            yield f"This rests on the forecast: the {self.rules.title} alone would allow the present dose."
        if self.dose.planned_mg > max(daily_mg, self.dose.daily_mg):
            yield f"The orders plan {self.dose.planned_mg:.4g} mg a day: change them."
        if KIDNEY_INJURY in self.safeguards and daily_mg:
            yield f"Consider holding {DRUG} until the acute kidney injury resolves."

    def _is_kept_at_risk(self, chosen: _Judged) -> bool:
        return bool(chosen.dosage.dose_mg) and chosen.figures.get("hyperkalemia", 0) >= self.risk_limit

    def untreated_lead(self) -> Iterator[str]:
        points = self.assessment.trajectory
        line = [point.if_untreated for point in points if point.if_untreated is not None]
        yield from (f"{flag.title} needs action now." for flag in self.assessment.flags if flag.severity == "critical")
        if line:
            first, last = f"{line[0]:.1f}", f"{line[-1]:.1f}"
            course = f"is still {last}" if first == last else f"goes from {first} now to {last}"
            yield (
                f"If untreated, on the planned drugs, potassium {course} mmol/L in {HORIZON_HOURS} h; "
                f"{points[-1].usual.median:.1f} is expected with usual treatment."
            )

    def _reasons(self, chosen: _Judged) -> Iterator[str]:
        timeline, now = self.state, self.state.as_of
        if self.safeguards:
            yield self._safeguard()
        if chosen.figures:
            yield f"{self._risk(chosen.dosage, chosen.figures)}, at the worst hour of the next {HORIZON_HOURS}."
        if self.potassium:
            yield f"Potassium was {reading(self.potassium)} at {when(timeline, self.potassium.time)}."
        if kidney := timeline.kidney_function:
            yield f"eGFR was {round(kidney[-1].value, 1):g} at {when(timeline, kidney[-1].time)}."
        if salts := timeline.doses(timeline.drugs("potassium_salt"), now, now + DAYS_TO_ACT * DAY):
            yield f"The forecast counts the planned {drug_names(dose.drug for dose in salts)}: review the need for it."
        if chosen.dosage.daily_mg > self.dose.daily_mg:
            yield f"It takes days to act, so check again {DAYS_TO_ACT} days after the first new dose."
        if chosen.dosage.dose_mg:
            yield f"The {self.rules.title} asks for a check {self.rules.recheck}."


def _figures(assessment: Assessment) -> dict[str, float]:
    """`if_untreated` leads. It is the line's highest in the last two days, which span a cycle of any usual dosage."""
    if assessment.risk is None:
        return {}
    line = [point.if_untreated for point in assessment.trajectory[-48:] if point.if_untreated is not None]
    peak = max(point.median for point in assessment.trajectory)
    return ({"if_untreated": max(line)} if line else {}) | assessment.risk | {"peak_median": peak}
