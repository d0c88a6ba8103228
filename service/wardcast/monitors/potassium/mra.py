"""The dose of an MRA. The rule set decides, with the safeguards; the forecast can hold back a rise."""

from collections.abc import Iterator
from typing import Any, Literal

from wardcast.inference.predictive import Prediction
from wardcast.lazy import lazy
from wardcast.monitors.engine.actions import OWN, Opportunity, Step, also_ended, goes_on, removal, sample, step
from wardcast.monitors.engine.advice import dosage_label
from wardcast.monitors.engine.lockstep import Steps
from wardcast.monitors.potassium.basis import Basis
from wardcast.monitors.potassium.present_dose import LOOKS_BACK, Dosage, PresentDose
from wardcast.monitors.potassium.rule_sets import Rule, RuleInputs, rule_set_of
from wardcast.monitors.potassium.safeguards import RISK_LIMIT, RULE_SET, SAFEGUARD, Objection, bars, holds
from wardcast.record.catalog import Drug
from wardcast.record.conditions import Condition, states
from wardcast.record.events import Order
from wardcast.record.medication import Unsure
from wardcast.record.readings import EXACT
from wardcast.record.regimens import next_due, stopped
from wardcast.record.state import MRA_CHECK_DAYS, RECENT_IN_HOSPITAL, TOLERATED_AFTER, ClinicalState
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.wording import chance, level, listed

HORIZON_HOURS, FULL_EFFECT_HOURS = 96, 14 * 24
FORECAST_HOURS = (*range(0, HORIZON_HOURS + 1, 6), FULL_EFFECT_HOURS)
FIRST_CHECK_DAYS = 7
BASELINE_LASTS = 30 * DAY
"""Before a start or a rise at home, an older result is repeated."""
NO_DOSE = Dosage(0)

Change = Literal["start", "restart", "raise", "continue", "reduce", "hold", "none"]
_INDICATIONS = {"heart_failure": "heart failure", "diabetic_kidney_disease": "kidney disease with type 2 diabetes"}


def has_indication(state: ClinicalState, condition: Condition) -> bool:
    """The stated indication decides. With none, the conditions do."""
    stated = state.patient.indication
    if condition == "diabetic_kidney_disease":
        both = state.terms("type_2_diabetes") and state.terms("chronic_kidney_disease")
        return not (stated and states(stated, "heart_failure")) and bool(both or state.terms(condition))
    return states(stated, condition) if stated else bool(state.terms(condition))


class MraDose:
    """One drug, for one adult. Each answer is worked out when first asked for, so a settled patient costs little."""

    def __init__(self, basis: Basis, drug: Drug) -> None:
        self.basis, self.state, self.drug = basis, basis.state, drug
        self.present, self.rules = PresentDose(basis.state, drug), rule_set_of(drug, basis.settings.rule_set)
        self._trials: dict[Dosage, ClinicalState] = {}
        self._forecasts: dict[Dosage, Prediction | None] = {}

    def prepare(self) -> Steps[None]:
        """Works out, in steps, what every choice of a dose needs."""
        for name in ("inputs", "ceilings", "dosages", "change"):
            yield
            getattr(self, name)

    @lazy
    def why_no_titration(self) -> str | None:
        state, meant = self.state, _INDICATIONS[self.rules.indication]
        if "canrenone" in self.drug.classes:
            return f"wardcast has no dose table for {self.drug.label}."
        if state.terms("cirrhosis"):
            return "In cirrhosis the dose follows the ascites, which wardcast cannot see."
        if state.terms("aldosteronism"):
            return "In aldosteronism the dose follows blood pressure and renin, which wardcast cannot see."
        if has_indication(state, self.rules.indication):
            return None
        if stated := state.patient.indication:
            return f"The rules are for {meant}, and the stated indication is {stated.replace('_', ' ')}."
        return f"The rules are for {meant}, and the record states no indication. Send one to get dose advice."

    @property
    def lacks_indication(self) -> bool:
        """Whether only that keeps the dose from being titrated."""
        state = self.state
        is_other = state.patient.indication or state.terms("cirrhosis") or state.terms("aldosteronism")
        return bool(self.why_no_titration) and not is_other and "canrenone" not in self.drug.classes

    @lazy
    def is_taken(self) -> bool:
        """Or may be, or is ordered."""
        return (use := self.present.use) is not None and goes_on(self.state, use)

    @lazy
    def inputs(self) -> RuleInputs:
        state, dose, potassium = self.state, self.present, self.basis.highest
        kidney, creatinine = state.kidney_function, state.readings("creatinine").worst(EXACT)
        is_current = creatinine is not None and bool(kidney) and creatinine.time >= kidney[-1].time - DAY
        changes = () if dose.daily_mg else state.changes("mra", since=state.as_of - LOOKS_BACK)
        stops = [change.time for change in changes if not change.after and change.time <= state.as_of]
        around = self.basis.readings.sound(stops[-1] - TOLERATED_AFTER, stops[-1] + 3 * DAY) if stops else []
        # Results come daily in hospital, so a fall is measured from the best of the last 4 weeks, or the one before.
        earlier = [
            each.value for each in kidney[-30:-1] if each.time >= kidney[-1].time - 28 * DAY or each is kidney[-2]
        ]
        # A rule that protects must assume the worse: that a dose which may not be taken is.
        daily_mg = dose.use.higher_daily if dose.use and dose.use.may_not_be_taken else dose.daily_mg
        return RuleInputs(
            potassium_mmol_l=potassium.comparable if potassium and potassium.bound >= 0 else None,
            egfr=0.0 if state.on_dialysis else state.egfr,
            creatinine_mg_dl=creatinine.value if creatinine and is_current else None,
            dose_mg=daily_mg,
            dose_at_potassium_mg=(potassium and dose.taken_mg(potassium.time)) or daily_mg,
            dose_at_egfr_mg=dose.taken_mg(kidney[-1].time if kidney else state.as_of) or daily_mg,
            egfr_fall=1 - kidney[-1].value / max(earlier) if any(earlier) else 0.0,
            was_stopped_for_a_high=any(map(self.basis.high.is_passed_by, around)),
            has_moderate_inhibitor=bool(state.taking("moderate_cyp3a_inhibitor")),
        )

    @lazy
    def ceilings(self) -> list[Objection]:
        """Those of the rule set and of the rules that hold a dose, the rule set's first."""
        rules, case = self.rules, self.inputs
        if not self.why_no_titration:
            return [self._objection(rules.ceiling(case)), *holds(self.basis, self.present)]
        # The table's doses are for another use, so only its limits on potassium and the kidneys apply.
        case = case._replace(dose_mg=max(case.dose_mg, self.present.ordered_mg))
        cuts = [rule for rule in rules.safety_rules(case) if rule.dose < case.dose_mg]
        found = [self._objection(rule)._replace(source=OWN) for rule in cuts if not rule.dose]
        if case.has_moderate_inhibitor and "eplerenone" in self.drug.classes:
            found.append(self._objection(min(rules.step_rules(case._replace(was_stopped_for_a_high=False)))))
        if case.potassium_mmol_l and any(
            r.dose < case.dose_mg for r in rules.potassium_rules(case.potassium_mmol_l, case)
        ):
            why = f"By its own rule, wardcast halves the dose at this potassium. {self.why_no_titration}"
            found.append(Objection(case.dose_at_potassium_mg / 2, SAFEGUARD, why))
        return [*found, *holds(self.basis, self.present)]

    def _objection(self, rule: Rule) -> Objection:
        return Objection(rule.dose, RULE_SET, self.rules.sentence(rule), OWN if rule.is_own else self.rules.source)

    @lazy
    def barred(self) -> Objection | None:
        if not (reasons := list(bars(self.basis, self.present))):
            return None
        why = f"By wardcast's own safeguards, a start or a rise is ruled out by {listed(reasons)}."
        return Objection(self.present.daily_mg, SAFEGUARD, why)

    @lazy
    def dosages(self) -> list[Dosage]:
        """From the lowest. The ordered one comes last of those with its daily dose."""
        present, usual = self.present, self.rules.dosages
        own = [present.dosage] if present.ordered_mg else []
        if self.why_no_titration:
            usual = tuple(Dosage(each.most_mg) for each in self.ceilings if 0 < each.most_mg < present.ordered_mg)
            usual = tuple(each for each in usual if each.daily_mg >= self.rules.dosages[0].daily_mg)
        elif all(each.daily_mg != present.daily_mg for each in (NO_DOSE, *usual, *own)):
            own.append(Dosage(present.daily_mg))
        return sorted([NO_DOSE, *(each for each in usual if each not in own), *own], key=lambda each: each.daily_mg)

    def objection(self, dosage: Dosage) -> Objection | None:
        """The first to this dosage, the cheapest to find first."""
        present, daily_mg = self.present, dosage.daily_mg
        if over := [each for each in self.ceilings if daily_mg > each.most_mg]:
            return min(over, key=lambda each: each.most_mg)
        if daily_mg <= present.daily_mg or self.why_no_titration:
            return None
        if self.barred:
            return self.barred
        if present.daily_mg < present.ordered_mg < daily_mg:
            return Objection(present.ordered_mg, SAFEGUARD, "A new dose has just been ordered.")
        for match in self.basis.monitor.hazards(self.on(dosage)):
            if self.drug in match.involves:
                why = f"It would make a hazardous order. {match.title}. {match.row.reason}"
                return Objection(present.daily_mg, SAFEGUARD, why, match.source)
        if present.daily_mg and (ahead := self.forecast(dosage)) and (risk := ahead.p_above.max()) >= self.risk_limit:
            why = (
                f"The forecast holds back a rise: on {self.label(dosage)}, the chance of a potassium above "
                f"{level(self.basis.settings.high)} reaches {chance(risk)}, and the limit is {self.risk_limit:.0%}."
            )
            return Objection(present.daily_mg, RISK_LIMIT, why)
        return None

    @property
    def risk_limit(self) -> float:
        return self.basis.settings.advice_risk or self.basis.settings.start_risk

    @lazy
    def _choice(self) -> tuple[Dosage, Objection | None]:
        """The highest dosage that nothing objects to, and the objection to the next one up."""
        objection = None
        for dosage in reversed(self.dosages):
            if (found := self.objection(dosage)) is None:
                return dosage, objection
            objection = found
        return NO_DOSE, objection

    @property
    def chosen(self) -> Dosage:
        return self._choice[0]

    @property
    def decided_by(self) -> Objection:
        strictest = min(self.ceilings, key=lambda each: each.most_mg, default=None)
        if self.change == "hold" and strictest and strictest.most_mg < self.inputs.dose_mg:
            return strictest
        if objection := self._choice[1]:
            return objection
        return Objection(0, SAFEGUARD, self.why_no_titration) if self.why_no_titration else self.ceilings[0]

    @lazy
    def change(self) -> Change:
        """To the orders."""
        present, use, daily_mg = self.present, self.present.use, self.chosen.daily_mg
        most_mg = min((each.most_mg for each in self.ceilings), default=float("inf"))
        if use and self.is_taken and (use.may_not_be_taken or not present.is_known):
            return "hold" if most_mg < self.inputs.dose_mg or not most_mg else "none"
        if not daily_mg:
            return "hold" if self.is_taken and (present.ordered_mg or not most_mg) else "none"
        if daily_mg > present.ordered_mg:
            return "raise" if present.ordered_mg else "restart" if present.changes else "start"
        is_doubled = use is not None and use.unsure is Unsure.DUPLICATE and not self.why_no_titration
        return "reduce" if daily_mg < present.ordered_mg or is_doubled else "continue"

    @property
    def gives_more(self) -> bool:
        return self.change in ("start", "restart", "raise")

    def label(self, dosage: Dosage) -> str:
        return dosage_label(self.drug, *dosage).lower()

    # What follows from a dosage

    @lazy
    def first_dose_at(self) -> float:
        """A new dose takes the place of the next one due. One that the orders put off is judged as if given now."""
        now, use = self.state.as_of, self.present.use
        due = min((time for _, time in next_due(self.state, self.drug)), default=None)
        if due is not None and (self.present.daily_mg or due <= now + DAY):
            return due
        return max(now, use.given[-1].time + DAY) if use and use.given else now

    def orders(self, dosage: Dosage) -> list[Order]:
        use, now = self.present.use, self.state.as_of
        orders = [stopped(course, now) for course in (use.courses if use else ())]
        if not dosage.dose_mg:
            return orders
        return [*orders, Order.model_validate(self._dosage_fields(dosage) | {"start": to_datetime(self.first_dose_at)})]

    def _dosage_fields(self, dosage: Dosage) -> dict[str, Any]:
        routes = [course.route for course in self.state.courses([self.drug])[-1:] if course.route]
        about = {"drug": self.drug.name, "unit": "mg", "route": routes[0] if routes else self.drug.routes[0]}
        return about | {"dose": dosage.dose_mg, "every_hours": dosage.every_hours}

    def on(self, dosage: Dosage) -> ClinicalState:
        if dosage not in self._trials:
            use = self.present.use
            is_ordered = dosage == self.present.dosage and (use is None or not use.unsure)
            is_current = is_ordered and self.present.daily_mg == dosage.daily_mg
            self._trials[dosage] = self.state if is_current else self.basis.under(self.orders(dosage))
        return self._trials[dosage]

    def forecast(self, dosage: Dosage) -> Prediction | None:
        """At `FORECAST_HOURS`."""
        if dosage not in self._forecasts:
            has_forecast = self.basis.has_forecast
            self._forecasts[dosage] = self.basis.forecast(self.on(dosage), FORECAST_HOURS) if has_forecast else None
        return self._forecasts[dosage]

    # Its part of a plan

    @property
    def instruction(self) -> str:
        name, dosage = self.drug.label, self.label(self.chosen)
        return {
            "start": f"Start {name} at {dosage}.",
            "restart": f"Restart {name} at {dosage}.",
            "raise": f"Raise {name} to {dosage}.",
            "continue": f"Continue {name} at {dosage}.",
            "reduce": f"Reduce {name} to {dosage}.",
            "hold": f"Hold {name}.",
            "none": f"Do not start or restart {name} now.",
        }[self.change]

    @property
    def why(self) -> str:
        use, why = self.present.use, self.decided_by.why
        return f"{why} {use.doubt}" if use and use.doubt and self.is_taken and use.doubt not in why else why

    def action(self) -> Step | None:
        state, use, change, source = self.state, self.present.use, self.change, self.decided_by.source
        stated = self.basis.stated(self.basis.highest) if self.basis.highest else ""
        reason = " ".join(filter(None, [stated, self._egfr_words(), self.why]))
        if change == "none":
            return None
        if change == "hold":
            return removal(state, "hold", use, reason, source) if use else None
        fields = self._dosage_fields(self.chosen)
        if change == "continue":
            return step("continue", self.instruction, reason, source, self.first_dose_at, **fields)
        if use and (others := also_ended(use)):
            reason += f" {others}"
        if self.gives_more:
            reason += " wardcast does not know the blood pressure, fluid status or allergies"
            reason += ", nor why it was stopped." if change == "restart" else "."
        fields |= {"orders": self.orders(self.chosen), "order_ids": [each.id for each in use.courses] if use else []}
        kind = "start" if change == "restart" else change
        return step(kind, self.instruction, reason, source, self.first_dose_at, **fields)

    def _egfr_words(self) -> str:
        return "" if self.state.egfr is None or self.state.on_dialysis else f"eGFR is {int(self.state.egfr)}."

    def tests(self) -> Iterator[Step]:
        """Those that a change needs. For a start or a rise, the forecast can bring them forward."""
        state, last, settings = self.state, self.basis.readings.last_sound, self.basis.settings
        if self.change in ("hold", "reduce") and not state.in_hospital:
            why, due = f"It is due because of the cut in {self.drug.label}.", state.as_of + FIRST_CHECK_DAYS * DAY
            for analyte in ("potassium", "creatinine"):
                yield sample(state, analyte, due, why, deadline=f"within {FIRST_CHECK_DAYS} days")
        if not self.gives_more or last is None:
            return
        why, first = f"It is due because of a new dose of {self.drug.label}.", self.first_dose_at
        kidney_at = state.kidney_function[-1].time if state.kidney_function else last.time
        for analyte, measured_at in (("potassium", last.time), ("creatinine", kidney_at)):
            if state.in_hospital:
                yield sample(state, analyte, last.time + settings.overdue_hours * HOUR, why)
            elif state.as_of - measured_at > BASELINE_LASTS:
                yield sample(
                    state, analyte, first, "The last result is over 30 days old.", deadline="before the new dose"
                )
            else:
                words = f"{MRA_CHECK_DAYS[0][0]} to {FIRST_CHECK_DAYS} days after the first new dose"
                due, earliest = first + FIRST_CHECK_DAYS * DAY, first + MRA_CHECK_DAYS[0][0] * DAY
                yield sample(state, analyte, due, why, self.rules.source, not_before=earliest, deadline=words)
        ahead = self.forecast(self.chosen)
        risks = zip(FORECAST_HOURS, ahead.p_above if ahead else (), strict=False)
        if (hour := next((hour for hour, risk in risks if risk >= settings.high_risk), None)) is not None:
            # Whole days from the last sample keep the time steady from one request to the next.
            days = max(1, (state.as_of + hour * HOUR - last.time) // DAY)
            why = f"On the new dose, the forecast's chance of a high reaches {settings.high_risk:.0%} by about then."
            yield sample(state, "potassium", last.time + days * DAY, why)

    def opportunity(self) -> Opportunity | None:
        last, change = self.basis.readings.last_sound, self.change
        if change not in ("start", "restart", "raise") or self.rules.indication != "heart_failure":
            return None
        if last is None or (made := self.action()) is None:
            return None
        lasts = RECENT_IN_HOSPITAL if self.state.in_hospital else self.basis.recent_for
        fields = {"change": change, "present_daily_dose": self.present.daily_mg, "action": made.action}
        return Opportunity.model_validate(fields | {"valid_until": to_datetime(last.time + lasts)})
