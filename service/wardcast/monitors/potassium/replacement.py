"""Replacing a low potassium. The protocol sets the band, and the forecast picks within it."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wardcast.monitors.engine.actions import (
    Draft,
    Step,
    Urgency,
    drugs_cut,
    goes_on,
    removal,
    retest,
    sample,
    step,
    to_hospital,
)
from wardcast.monitors.engine.curve import MEDIAN
from wardcast.monitors.engine.hazards import matches
from wardcast.monitors.engine.plan import orders_of
from wardcast.monitors.potassium.basis import Basis
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.protocol import Band, Potassium, Route
from wardcast.monitors.potassium.supplements import NewDoses, all_since, doses_around, heaviest_day
from wardcast.record.catalog import DRUGS, Drug
from wardcast.record.courses import Course
from wardcast.record.events import Order
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.routes import same_route
from wardcast.record.schedule import dose_time
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR, MINUTE, to_datetime
from wardcast.record.wording import drug_names, how_often, level, listed, when

FORECAST_HOURS = tuple(range(2, 25, 2))
WAITS_FOR_AN_INFUSION = 12 * HOUR
"""One that runs for longer shares the rate with the new doses, which cannot wait for it."""


class Replacement(NamedTuple):
    """A course of equal doses, in mmol."""

    drug: Drug
    dose: float
    doses: int
    every_hours: float
    route: Route
    start: float
    over_hours: float | None = None
    follows_a_dose: bool = False
    """If so, even one dose is ordered with its interval: with none, the charted dose would be taken for it."""

    def after_the_last_dose(self, state: ClinicalState) -> "Replacement":
        """By mouth a whole interval later, and by vein just over half of one."""
        # As charted: one with no route could be taken for this course's, whichever order it is matched to now.
        charted = state.record.charted.get(self.drug, [])
        lately = charted[bisect_left(charted, state.as_of - DAY / 2, key=dose_time) :]
        given = (dose for dose in lately if dose.amount != 0 and dose.time <= state.as_of)
        if not (times := [dose.time for dose in given if same_route(dose.route, self.route)]):
            return self
        every = self.every_hours if self.doses > 1 else self.over_hours or self.every_hours
        wait = every * HOUR / 2 + MINUTE if self.over_hours else every * HOUR
        return self._replace(start=max(self.start, times[-1] + wait), every_hours=every, follows_a_dose=True)

    @property
    def repeats(self) -> bool:
        return self.doses > 1 or self.follows_a_dose

    @property
    def total(self) -> float:
        return self.dose * self.doses

    @property
    def times(self) -> list[float]:
        return [self.start + place * self.every_hours * HOUR for place in range(self.doses)]

    @property
    def dosage(self) -> dict[str, Any]:
        """The fields that its action and its order share."""
        every_hours = self.every_hours if self.repeats else None
        about = {"drug": self.drug.name, "dose": self.dose, "unit": "mmol", "route": self.route}
        return about | {"every_hours": every_hours, "over_hours": self.over_hours}

    @property
    def order(self) -> Order:
        """It ends before another dose would be due, and for an infusion, as the last one has run in."""
        last_hours = min(self.over_hours or math.inf, self.every_hours - 1 / 60)
        end = to_datetime(self.times[-1] + last_hours * HOUR) if self.repeats else None
        return Order.model_validate(self.dosage | {"start": to_datetime(self.start), "end": end})

    def given(self, state: ClinicalState, reason: str, source: str) -> Step:
        way = f"by vein over {self.over_hours:g} h" if self.over_hours else "by mouth"
        often = f" {how_often(self.every_hours)}, {self.doses} doses" if self.doses > 1 else ", once"
        later = f", from {when(state, self.start)}" if self.start > state.as_of else ""
        text = f"Give {self.drug.label} {self.dose:g} mmol {way}{often}{later}."
        return step("give", text, reason, source, self.start, orders=[self.order], doses=self.doses, **self.dosage)


def target_of(basis: Basis) -> float:
    rules = basis.protocol.potassium
    return rules.target_at_risk if basis.state.risks_from_a_low or basis.insulin_is_held else rules.target


def low_result(basis: Basis) -> Result | None:
    """The sound, recent result that is below this patient's target, if any is."""
    low = basis.lowest
    if low is None or low.comparable >= basis.protocol.potassium.target_at_risk or basis.is_above(basis.settings.high):
        return None
    return low if Limit("low", target_of(basis)).is_passed_by(low) else None


def retest_of(basis: Basis, low: Result) -> Step:
    rules = basis.protocol.potassium
    hours = rules.band_of(low.comparable).retest_hours
    hours = min(hours, rules.insulin_retest_hours) if basis.is_on_insulin else hours
    why = f"{basis.stated(low)} Retest within {hours:g} h."
    return retest(basis.state, low, low.reported + hours * HOUR, why, basis.protocol.source)


def _retest_at(basis: Basis, low: Result) -> float:
    return retest_of(basis, low).action.due_at.timestamp()


def replace_potassium(basis: Basis, low: Result, earlier: Sequence[Step]) -> Draft:
    """`earlier` are the plan's steps so far, which the forecast counts."""
    state, rules, source = basis.state, basis.protocol.potassium, basis.protocol.source
    band, retest_at = rules.band_of(low.comparable), _retest_at(basis, low)
    steps = [*_precautions(basis, low, band), *insulin_held(basis, low), *binders_held(basis, low)]
    if not state.on_dialysis and not kidney_is_known(state, basis.settings):
        steps.append(sample(state, "creatinine", state.as_of, "Kidney function sets how much is safe.", source))
    cut = drugs_cut(earlier)
    diuretics = state.taking("loop_diuretic", "thiazide")
    causes = [use for use in diuretics if goes_on(state, use) and use.drug.name not in cut]
    remarks = [f"Review {listed(use.label for use in causes)}, as a cause of the low."] if causes else []
    if state.on_dialysis and state.kidney.dialysis != "acute":
        why = f"{basis.stated(low)} On long-term dialysis, the renal team decides on potassium."
        refer = "Give no potassium, and ask the renal team."
        steps += _excess_cut(basis, low) if low.comparable >= rules.cautious_below else ()
        return Draft([*steps, step("escalate", refer, why, source, state.as_of, urgency=Urgency.REFERRAL)], remarks)
    course, why = _course(basis, low, band, [*earlier, *steps])
    if course is None:
        steps += _excess_cut(basis, low)
        if basis.is_on_insulin and low.comparable < basis.settings.low and (caution := _why_cautious(basis)):
            ask = "Ask the renal team now about potassium, since insulin waits for it."
            reason = f"{basis.stated(low)} The protocol gives little or none, because of {caution}."
            steps.append(step("escalate", ask, reason, source, state.as_of, urgency=Urgency.REFERRAL))
        return Draft(steps, [why, *remarks])
    sentences = [basis.stated(low), _target_words(basis), why, *remarks]
    if course.route == "iv":
        if (rate := _fastest(basis)) < rules.most_an_hour_by_vein:
            sentences.append(f"The site's hazardous orders allow no more than {rate:g} mmol an hour.")
        litres = math.ceil(course.dose / rules.most_a_litre * 20) / 20
        sentences.append(f"Give each dose in at least {litres * 1000:.0f} mL, by pump and on a cardiac monitor.")
    if course.times[-1] >= min(
        [retest_at, *(t.due_at for t in basis.assessment.tests_due if t.analyte == "potassium")]
    ):
        remarks.insert(0, "The doses after the retest depend on its result.")
        sentences.append(remarks[0])
    return Draft([*steps, course.given(state, " ".join(sentences), source)], remarks)


def rest_of_a_course(basis: Basis) -> Iterator[Step]:
    """The doses after the retest depend on it. An insulin infusion needs its potassium up to 5.0."""
    state, result, source = basis.state, basis.lowest, basis.protocol.source
    if result is None or basis.why_no_result or basis.is_on_insulin:
        return
    for use in state.taking("potassium_salt"):
        if rest := [course for course in use.scheduled if course.start < result.time and _replaces(basis, course)]:
            why = f"{basis.stated(result)} That was during a course of potassium."
            yield retest(state, result, result.time + DAY, why, source)
            if result.comparable >= basis.protocol.potassium.target_at_risk:
                use = use._replace(courses=rest)
                text = f"Stop the rest of the course of {use.label}."
                yield removal(state, "stop", use, f"{why} The target is reached.", source, text)


def _replaces(basis: Basis, course: Course) -> bool:
    """Whether it lasts a day at most, and was begun for a low."""
    before = basis.readings.sound_before(course.start + 1)
    return course.end <= course.start + DAY and before is not None and before.comparable < target_of(basis)


def _target_words(basis: Basis) -> str:
    risks = [*basis.state.risks_from_a_low, *["insulin that is to resume"] * basis.insulin_is_held]
    return f"The target is {level(target_of(basis))}{f', because of {listed(risks)}' if risks else ''}."


def _precautions(basis: Basis, low: Result, band: Band) -> Iterator[Step]:
    now, source, stated = basis.state.as_of, basis.protocol.source, basis.stated(low)
    if band.escalate:
        text = f"Assess the patient now, with an ECG and a cardiac monitor.{to_hospital(basis.state)}"
        yield step("escalate", text, f"{stated} That can cause an arrhythmia, so get an ECG.", source, now)
    elif band.ecg:
        yield step("test", "Get an ECG now.", f"{stated} That needs an ECG.", source, now, urgency=Urgency.AT_ONCE)


def insulin_held(basis: Basis, low: Result) -> Iterator[Step]:
    """Insulin waits only for a low, however high the protocol's target: ketoacidosis needs it."""
    state, source, target = basis.state, basis.protocol.source, basis.settings.low
    if (insulin := state.insulin_infusion) and low.comparable < target:
        text = f"Hold the insulin infusion until potassium is {level(target)}."
        infusion = [course for course in insulin.courses if course.route == "iv"]
        why = f"{basis.stated(low)} Insulin drives it into the cells."
        yield removal(state, "hold", insulin._replace(courses=infusion), why, source, text)
    if basis.is_on_insulin and low.comparable < target:
        words = "Test glucose every hour while insulin is held."
        yield step("test", words, "Glucose will rise.", source, state.as_of + HOUR, analyte="glucose", every_hours=1)


def binders_held(basis: Basis, low: Result) -> Iterator[Step]:
    for use in basis.state.taking("potassium_binder"):
        if goes_on(basis.state, use):
            yield removal(basis.state, "hold", use, f"{basis.stated(low)} A binder takes it lower.")


def _excess_cut(basis: Basis, low: Result) -> Iterator[Step]:
    """Where the protocol gives little or none before a retest, so should the orders that were placed for this low."""
    state, most, source = basis.state, basis.protocol.potassium.cautious_amount, basis.protocol.source
    if not (caution := _why_cautious(basis)):
        return
    new = NewDoses(state, "potassium_salt", basis.readings, low)
    if new.amount(_retest_at(basis, low)) <= most:
        return
    coming = {dose.order_id for dose in new.doses if not dose.charted and dose.time >= state.as_of}
    is_spent = sum(dose.amount_taken for dose in new.doses if low.time <= dose.time < state.as_of) >= most
    gives_none = low.comparable >= basis.protocol.potassium.cautious_below
    allowed = "none" if gives_none else f"only {most:g} mmol"
    why = f"{basis.stated(low)} The protocol gives {allowed} before a retest, because of {caution}."
    for use in state.taking("potassium_salt"):
        if not (use := use._replace(courses=[course for course in use.scheduled if course.id in coming])).courses:
            continue
        if gives_none or is_spent:
            yield removal(state, "hold", use, why, source, f"Hold {use.label} until the retest.")
        else:
            text = f"Ask the prescriber now to cut {use.label} to {most:g} mmol in all before the retest."
            yield step("escalate", text, why, source, state.as_of, urgency=Urgency.AT_ONCE)


def _course(basis: Basis, low: Result, band: Band, earlier: Sequence[Step]) -> tuple[Replacement | None, str]:
    """The doses to give, and why these or why none."""
    state, rules = basis.state, basis.protocol.potassium
    cut = (each.action for each in earlier if each.urgency == Urgency.REMOVAL and each.action.drug in DRUGS)
    route: Route = "iv" if basis.is_on_insulin else band.route
    cuts = {action.action for action in cut if "potassium_salt" in DRUGS[action.drug or ""].classes}
    if cuts - {"reduce"}:
        return None, "Give no further potassium until the present orders are put right."
    if (may_overload := state.egfr_is_below(basis.settings.load_egfr)) and _is_held_since(state, low):
        return None, "Give no potassium before the retest: the kidneys are poor, and an order for it is newly on hold."
    least, most, why = band.least, band.most, f"The protocol gives {band.least:g} to {band.most:g} mmol in 24 h"
    if caution := _why_cautious(basis):
        if low.comparable >= rules.cautious_below:
            return None, f"Give no potassium at {level(rules.cautious_below)} or more, because of {caution}."
        least = most = rules.cautious_amount
        why = f"The protocol gives only {most:g} mmol before a retest, because of {caution}"
    elif halved := list(_why_halved(basis)):
        least, most, why = least / 2, most / 2, f"{why}, halved because of {listed(halved)}"
    slowed = basis.under(orders_of(earlier)) if cuts else state
    new, in_time = _counted(basis, low, slowed, route, orders_of(earlier))
    enough = f"Give no more potassium before the retest: {new:.0f} mmol has been given or ordered since the sample."
    if in_time and least - in_time < rules.dose_step:
        return None, enough
    if most < rules.dose_step:
        return None, f"{why}, which is less than its smallest dose: ask the prescriber."
    why += f", less the {new:.0f} mmol given or ordered since the sample." if new else "."
    possible = _possible_courses(rules, slowed, route, _fastest(basis))
    room = max(most - new, min(most, rules.cautious_amount) - in_time)
    within = [course for course in possible if course.total <= room]
    while may_overload and within and _overloads(basis, [*orders_of(earlier), within[-1].order.changed(id="tried")]):
        within.pop()
    if not within:
        return None, "Give no more potassium: the present orders leave no room within the protocol's limits."
    if not (courses := [course for course in within if course.total >= min(room, least - in_time)]):
        courses, why = within[-1:], f"{why} Its limits on a dose, a day and the rate allow no more than this."
    chosen, words = _picked(basis, courses, orders_of(earlier))
    if chosen is None and (low.comparable < rules.cautious_below or basis.is_on_insulin):
        # To give nothing here is the greater danger.
        chosen = next((course for course in within[::-1] if course.total <= rules.cautious_amount - in_time), None)
        words = f"The forecast shows a risk of a high, so give only {rules.cautious_amount:g} mmol before a retest."
        return (chosen, f"{why} {words}") if chosen else (None, enough)
    return chosen, f"{why} {words}" if chosen else words


def _counted(basis: Basis, low: Result, state: ClinicalState, route: Route, orders: list[Order]) -> tuple[float, float]:
    """The potassium that is subtracted, and how much of it comes in time.

    Where the protocol goes by vein, tablets that are due after the retest come too late to take its place.
    """
    doses = NewDoses(state, "potassium_salt", basis.readings, low)
    new = doses.amount()
    # A standing supplement on which the level is on its way to the target has not failed, so it counts too.
    whole = all_since(state, "potassium_salt", low) if basis.state.is_rising else new
    if whole > new and _level_without(basis, orders) >= target_of(basis):
        return whole, whole
    return new, doses.amount(_retest_at(basis, low)) if route == "iv" else new


def _is_held_since(state: ClinicalState, low: Result) -> bool:
    salts = (course for course in state.courses(state.drugs("potassium_salt")) if course.end > state.as_of)
    return any(course.is_held(state.as_of) and not course.is_held(low.time) for course in salts)


def _overloads(basis: Basis, orders: Sequence[Order]) -> bool:
    """A plan orders nothing that the load rule would then hold."""
    rows = [row for row in basis.monitor.rows if row.check == "potassium_load"]
    return bool(matches(basis.under(orders), rows, basis.monitor.spec.checks))


def _why_cautious(basis: Basis) -> str | None:
    state, rules, readings = basis.state, basis.protocol.potassium, basis.readings
    if state.on_dialysis:
        return "dialysis"
    if state.terms("periodic_paralysis"):
        return "periodic paralysis, in which potassium rebounds"
    if state.egfr_is_below(rules.cautious_below_egfr):
        return f"an eGFR under {rules.cautious_below_egfr:g}"
    lately = [*readings.sound(state.as_of - rules.cautious_after_high_hours * HOUR), *readings.in_doubt]
    if not basis.is_on_insulin and any(map(basis.high.is_passed_by, lately)):
        return f"a high result within {rules.cautious_after_high_hours:g} h"
    return None


def _why_halved(basis: Basis) -> Iterator[str]:
    state, below = basis.state, basis.protocol.potassium.halve_below_egfr
    if state.egfr_is_below(below):
        yield f"an eGFR under {below:g}"
    elif not kidney_is_known(state, basis.settings):
        yield "unknown kidney function"
    if state.kidney.is_injured:
        yield "a kidney injury"
    # One that was held or stopped within a day still counts, since it acts for days yet.
    since, drugs = state.as_of - DAY, state.drugs("potassium_sparing")
    sparing = {c.drug for c in state.courses(drugs) if c.repeats and c.end > since and not c.is_held(since)}
    sparing |= {dose.drug for dose in state.doses(drugs, since, state.as_of)}
    if sparing := sparing | {use.drug for use in state.taking("potassium_sparing")}:
        yield drug_names(sparing)


def _fastest(basis: Basis) -> float:
    """In mmol an hour. A plan orders no rate that would then be flagged as hazardous."""
    rules = basis.protocol.potassium
    limits = [row.faster_than for row in basis.monitor.rows if row.faster_than and row.concerns(DRUGS[rules.drug])]
    return min([rules.most_an_hour_by_vein, *limits])


def _possible_courses(rules: Potassium, state: ClinicalState, route: Route, rate: float) -> list[Replacement]:
    """From the least up: for each amount that the limits allow in 24 h, the course whose dose is nearest the usual."""
    now = state.as_of
    others = doses_around(state, "potassium_salt", now)
    start = now
    infusions = [(d.time, d.end, d.amount_taken) for d in others if d.route != "oral" and d.end and d.end > now]
    if route == "iv" and infusions:
        if (free := max(end for _, end, _ in infusions)) <= now + WAITS_FOR_AN_INFUSION:
            start = free
        else:
            rate -= max(
                sum(amount * HOUR / (end - begins) for begins, end, amount in infusions if begins <= time < end)
                for time, _, _ in infusions
            )
        if rate < 1:
            return []
    planned = [(dose.time, dose.amount_taken) for dose in others]
    sizes = [rules.dose_step * count for count in range(1, int(rules.largest_dose // rules.dose_step) + 1)]
    found: dict[float, Replacement] = {}
    for dose in sorted(sizes, key=lambda dose: abs(dose - rules.usual_dose)):
        over = math.ceil(round(2 * dose / rate, 6)) / 2 if route == "iv" else None
        every = over or rules.every_hours_by_mouth
        first = Replacement(DRUGS[rules.drug], dose, 1, every, route, start, over).after_the_last_dose(state)
        for count in range(1, int(round(now + DAY - first.start) // (every * HOUR)) + 1):
            if dose * count not in found and dose * count <= rules.band_most:
                course = first._replace(doses=count)
                if heaviest_day([*planned, *((time, dose) for time in course.times)], first.start) <= rules.most_a_day:
                    found[course.total] = course
    return [found[total] for total in sorted(found)]


def _picked(basis: Basis, courses: Sequence[Replacement], orders: list[Order]) -> tuple[Replacement | None, str]:
    """The least that should reach the target in 24 h, or else the most that risks no high.

    The level rises almost in proportion to the amount, so one forecast usually serves for all of them.
    """
    usual, target = basis.protocol.potassium.usual_dose, target_of(basis)
    courses = [each for each in courses if each.dose >= usual or each in (courses[0], courses[-1])]
    for place, most in reversed(list(enumerate(courses))):
        if (ahead := basis.forecast(basis.under([*orders, most.order]), FORECAST_HOURS)) is None:
            return courses[0], "With no forecast, this is the least of that."
        if ahead.p_above.max() >= basis.settings.high_risk:
            continue
        reached = float(ahead.median[-1])
        if reached < target:
            return most, "The forecast picks the most, since even that may not reach the target in 24 h."
        untreated = _level_without(basis, orders) if place else reached
        for course in courses[:place]:
            if untreated + (reached - untreated) * course.total / most.total >= target:
                most = course
                break
        return most, "The forecast picks the least that should reach the target in 24 h."
    return None, "Give no potassium for now: the forecast shows that even the protocol's least would risk a high."


def _level_without(basis: Basis, orders: list[Order]) -> float:
    """In 24 h, on the rest of the plan. If that changes no order, the assessment has it already."""
    if not orders and len(curve := basis.assessment.curve) > FORECAST_HOURS[-1]:
        return float(curve.rows[FORECAST_HOURS[-1], MEDIAN])
    ahead = basis.forecast(basis.under(orders), FORECAST_HOURS[-1:])
    return float(ahead.median[-1]) if ahead else 0.0
