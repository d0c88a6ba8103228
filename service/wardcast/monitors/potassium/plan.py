"""Potassium's part of a plan."""

from collections.abc import Iterator
from dataclasses import replace

from wardcast.monitors.engine.actions import (
    OWN,
    Draft,
    Step,
    Urgency,
    drugs_cut,
    hazard_steps,
    removal,
    retest,
    sample,
    step,
    to_hospital,
)
from wardcast.monitors.engine.flags import RECORD_INCOMPLETE
from wardcast.monitors.engine.hazards import Match
from wardcast.monitors.engine.lockstep import Steps
from wardcast.monitors.engine.plan import IF_WANTED
from wardcast.monitors.potassium import high
from wardcast.monitors.potassium.basis import NO_RISE_ABOVE, Basis
from wardcast.monitors.potassium.flags import HIGH, LOW, PREDICTED_LOW, REBOUND
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.magnesium import replace_magnesium
from wardcast.monitors.potassium.mra import FIRST_CHECK_DAYS, MraDose, has_indication
from wardcast.monitors.potassium.present_dose import mra_of
from wardcast.monitors.potassium.replacement import (
    binders_held,
    insulin_held,
    low_result,
    replace_potassium,
    rest_of_a_course,
    retest_of,
    target_of,
)
from wardcast.record.catalog import DRUGS
from wardcast.record.kidney.dialysis import REBOUND as AFTER_DIALYSIS
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.state import LOW_MAGNESIUM, LOWERING, RAISING, RECENT_IN_HOSPITAL, RISING_BY, TOLERATED_AFTER
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import drug_names, level, when

EMERGENCY_RETEST_HOURS = 2
FALLING_ON_INSULIN_RETEST_HOURS = 4
TRIMETHOPRIM_RETEST_DAYS = 3
STEADY_UP_TO = 5.2
MOST_SINCE_A_HOLD = 12
"""Of the results that may lie between a low that held insulin and its resuming."""


def plan(basis: Basis) -> Steps[Draft]:
    state = basis.state
    if state.is_child:
        return _for_a_child(basis)
    low, result, unconfirmed = low_result(basis), basis.highest, basis.unconfirmed_emergency
    low = None if low and unconfirmed and unconfirmed.time > low.time else low
    if low and basis.is_stale(low):
        # At home a result stays recent for months, which is too long to dose potassium on.
        why = f"{basis.stated(low)} That is too long ago to dose on."
        stale, low = Draft([sample(state, "potassium", state.as_of, why, urgency=Urgency.AT_ONCE)], [why]), None
    else:
        stale = Draft()
    yield
    shifted = basis.shifted_emergency
    is_high = low is None and (high.is_high_or_rising(basis) or shifted is not None)
    steps = [*_escalations(basis, is_treated=low is not None), *stale.steps, *follow_up(basis), *_result_wanted(basis)]
    remarks = [*stale.remarks, *_remarks(basis, is_low=low is not None or bool(stale.steps))]
    yield
    stated = shifted or _stated(basis)
    if is_high:
        steps += high.cheap_causes(basis, stated)
    elif low is None:
        steps += high.supplements_in_a_steep_rise(basis, stated)
    steps += hazard_steps(
        state, _hazards(basis, is_low=low is not None or bool(stale.steps)), may_dose=not basis.why_no_result
    )
    if low is None:
        steps += rest_of_a_course(basis)
    mras = _mras(basis)
    for mra in mras:
        yield from mra.prepare()
        if mra.change in ("hold", "reduce") and (mra.change == "hold" or basis.sound):
            steps += [*filter(None, [mra.action()]), *mra.tests()]
    yield
    if injury := basis.kidney_injury_to_hold_for:
        steps += high.renin_system_held(basis, f"{injury} {stated}".strip())
    elif basis.is_emergency or shifted:
        steps += high.renin_system_held(basis, f"{stated} Every drug that raises it is held.")
    elif is_high and result and (lack := high.why_the_rest_is_not_enough(basis, result, steps)):
        steps += high.renin_system_held(basis, f"{stated} {lack}")
    if state.kidney.is_injured:
        why = "There is a kidney injury, which an NSAID makes worse."
        steps += [removal(state, "stop", use, why) for use in high.running(state, "nsaid")]
    if low is None and unconfirmed:
        steps += high.held_until_the_repeat(basis, basis.stated(unconfirmed))
    if is_high and basis.is_above(basis.settings.high):
        remarks += _causes_left(basis, steps)

    parts = [replace_potassium(basis, low, steps)] if low else []
    parts.append(replace_magnesium(basis, low is not None))
    steps += [each for part in parts for each in part.steps]
    remarks += [remark for part in parts for remark in part.remarks]
    if low and not any(each.action.action == "give" for each in parts[0].steps):
        steps += hazard_steps(state, filter(_asks_for_potassium, basis.hazards), may_dose=False)

    # One change at a time: an MRA on top of potassium, or beside a cut, would make the retest hard to read.
    is_busy = low is not None or bool(stale.steps) or any(each.urgency == Urgency.EMERGENCY for each in steps)
    is_in_question = is_high or basis.is_above(NO_RISE_ABOVE)
    remarks += _two_sparing_drugs(basis, steps)
    remarks += [] if is_busy or is_in_question else _still_held(basis)
    for mra in mras:
        yield
        remarks += _beside_an_mra(mra, is_busy)
        if mra.gives_more and is_busy:
            remarks.append(
                f"After the retest, {mra.drug.label} may be {'raised' if mra.change == 'raise' else 'started'}."
            )
        elif mra.gives_more or (mra.change == "continue" and is_in_question and not basis.why_no_result):
            steps += [*filter(None, [mra.action()]), *mra.tests()]
        elif (use := mra.present.use) and mra.change == "none" and use.may_not_be_taken:
            remarks.append(f"{use.doubt} Order it again, or end the old order.")
    yield
    opportunity = next(filter(None, (mra.opportunity() for mra in mras)), None)
    return Draft(steps, remarks, opportunity, [*parts[-1].asides, *_assumptions(basis, mras, steps)])


def _beside_an_mra(mra: MraDose, is_busy: bool) -> Iterator[str]:
    """What a prescriber should weigh, though no rule changes an order for it."""
    basis, state, name = mra.basis, mra.state, mra.drug.label
    if mra.gives_more and not is_busy:
        for use in high.running(state, "potassium_salt"):
            if any(course.repeats for course in use.scheduled):
                yield f"Review {use.label}, which the new dose of {name} may make needless."
    result = _last_emergency(basis) if mra.change == "continue" else None
    if result and 0 < mra.present.taken_mg(result.time) <= mra.present.ordered_mg:
        yield f"{basis.stated(result)} Review {name}, which has not been cut since."


def _two_sparing_drugs(basis: Basis, steps: list[Step]) -> Iterator[str]:
    """A pair that has long been tolerated raises no flag."""
    cut = drugs_cut(steps)
    uses = [use for use in basis.state.taking("potassium_sparing") if use.scheduled and use.drug.name not in cut]
    if len(uses) > 1 and uses[0].overlaps(uses[1]):
        yield f"Review {drug_names(use.drug for use in uses)}: only one potassium-sparing drug is usually given."


def _still_held(basis: Basis) -> Iterator[str]:
    """A hold that has done its work must not be forgotten. An MRA's restart is for its own rules."""
    state, now = basis.state, basis.state.as_of
    drugs = [
        course.drug
        for course in state.running(state.drugs(*high.RENIN_SYSTEM))
        if basis.highest and course.is_held(now) and course.is_held(basis.highest.time)
        if not course.is_held(now - TOLERATED_AFTER) and state.use(course.drug) is None
    ]
    if drugs and not basis.why_no_result and not state.kidney.is_injured:
        yield f"Review {drug_names(drugs)}, which is still on hold."


def _last_emergency(basis: Basis) -> Result | None:
    """Of the last 72 h, though a later result may have replaced it."""
    lately = reversed(basis.readings.sound(basis.state.as_of - RECENT_IN_HOSPITAL))
    return next((result for result in lately if result.comparable >= basis.settings.critical_high), None)


def _assumptions(basis: Basis, mras: list[MraDose], steps: list[Step]) -> Iterator[str]:
    """What the record lacks, and what the plan made of that."""
    patient = basis.state.patient
    if (why := basis.why_no_result) and not _needs_a_result(basis):
        yield why
    if patient.age_years is None and any(each.action.dose for each in steps):
        yield "No age is on record, and these doses are for an adult."
    for mra in mras:
        if mra.lacks_indication and mra.is_taken and mra.change == "continue":
            yield f"No indication is on record, so only the safety rules apply to {mra.drug.label}."


def _mras(basis: Basis) -> list[MraDose]:
    """Those that the patient takes, or else the one that they might."""
    state = basis.state
    if taken := state.taking("mra"):
        return [MraDose(basis, use.drug) for use in taken]
    may_start = basis.sound and (state.drugs("finerenone") or has_indication(state, "heart_failure"))
    return [MraDose(basis, mra_of(state))] if may_start else []


def _stated(basis: Basis) -> str:
    if (result := basis.highest) is None:
        return ""
    rising = " It is rising." if basis.state.is_rising and not basis.readings.in_doubt else ""
    foreseen = basis.is_high_foreseen and not basis.is_above(basis.settings.high)
    return f"{basis.stated(result)}{rising}{' The forecast shows a risk of a high.' if foreseen else ''}"


def _asks_for_potassium(match: Match) -> bool:
    return (
        match.row.action == "give" and match.row.target in DRUGS and "potassium_salt" in DRUGS[match.row.target].classes
    )


def _hazards(basis: Basis, is_low: bool) -> Iterator[Match]:
    """The MRA's dose answers for the rows on an MRA, and the protocol for those that ask for potassium."""
    for match in basis.hazards:
        is_cut = match.row.action in ("stop", "hold", "switch")
        is_binder = match.row.action == "start" and any("potassium_binder" in drug.classes for drug in match.drugs)
        is_outweighed = match.row.side == "high" and match.result in basis.readings.in_doubt
        if is_low and (_asks_for_potassium(match) or is_binder or is_outweighed):
            continue
        # With no drug left, it still asks for the repeat of another analyte's result, such as a low sodium.
        drugs = [drug for drug in match.drugs if not (is_cut and "mra" in drug.classes)]
        is_partial = 0 < len(drugs) < len(match.drugs)
        lead = match.row.lead.replace("{drugs}", drug_names(drugs)) if is_partial else match.lead
        yield replace(match, drugs=drugs, lead=lead)


def _escalations(basis: Basis, is_treated: bool) -> Iterator[Step]:
    """A critical result is escalated, even if it is doubtful or old."""
    state, readings, settings = basis.state, basis.readings, basis.settings
    if basis.is_emergency:
        yield high.emergency(basis, _stated(basis), is_sound=True)
        return
    if worst := basis.unconfirmed_emergency:
        yield high.emergency(basis, basis.stated(worst), is_sound=False)
    elif state.on_dialysis and basis.is_above(settings.high):
        yield high.renal_referral(basis, _stated(basis))
    worst, flag = readings.past(Limit("low", settings.low)), basis.flag(LOW)
    if worst and flag and flag.severity == "critical" and not (is_treated and worst in basis.sound):
        if not basis.unconfirmed_emergency:
            text = f"Assess the patient now, with an ECG.{to_hospital(state)}"
            yield step("escalate", text, f"{basis.stated(worst)} Get an ECG now.", OWN, state.as_of)
        yield from insulin_held(basis, worst)
        yield from () if readings.past(basis.high) else binders_held(basis, worst)


def follow_up(basis: Basis) -> Iterator[Step]:
    """The tests that a result or the forecast calls for, beside those of the schedule."""
    state, readings, now = basis.state, basis.readings, basis.state.as_of
    last, flag = readings.last_sound, basis.flag(HIGH)
    if (why := basis.why_no_result) and _needs_a_result(basis):
        rebounded = max((end + AFTER_DIALYSIS for _, end in state.sessions[-1:]), default=0.0)
        waits = now < rebounded <= now + 2 * AFTER_DIALYSIS
        due, urgency = (rebounded, Urgency.FOLLOW_UP) if waits else (now, Urgency.AT_ONCE)
        yield sample(state, "potassium", due, why, not_before=due if waits else None, urgency=urgency)
    if last and not state.in_hospital and not state.on_dialysis:
        for deadline, reason in _early_tests_at_home(basis, last):
            yield from (retest(state, last, deadline, reason, of=analyte) for analyte in ("potassium", "creatinine"))
    if (result := basis.highest) is None or last is None:
        return
    if basis.is_emergency:
        why = f"{basis.stated(result)} Retest within {EMERGENCY_RETEST_HOURS} h."
        yield retest(state, result, result.reported + EMERGENCY_RETEST_HOURS * HOUR, why)
    elif flag and not readings.past(basis.high):
        yield retest(state, last, last.time, flag.message)._replace(urgency=Urgency.AT_ONCE)
    elif rebound := basis.flag(REBOUND):
        yield retest(state, rebound.result or last, last.time + basis.settings.rebound_hours * HOUR, rebound.message)
    if high.is_high_or_rising(basis):
        yield retest(state, result, result.time + DAY, f"{_stated(basis)} Retest within 24 h.")
    elif (falling := basis.flag(PREDICTED_LOW)) and falling.severity != "info":
        yield retest(state, result, result.time + DAY, falling.message)
    if basis.kidney_injury_to_hold_for:
        yield retest(state, result, result.time + DAY, "It is due because of a kidney injury.")
    if (low := low_result(basis)) and (state.is_child or not basis.is_stale(low)):
        yield retest_of(basis, low)
    if basis.is_on_insulin:
        before = readings.sound_before(result.time)
        is_falling = before is not None and round(before.value - result.value, 6) >= RISING_BY
        why = f"{basis.stated(result)} An insulin infusion drives it into the cells."
        yield retest(state, result, result.time + (FALLING_ON_INSULIN_RETEST_HOURS * HOUR if is_falling else DAY), why)
    if state.in_hospital and not state.on_dialysis and (emergency := _last_emergency(basis)):
        yield retest(state, emergency, result.time + DAY, f"{basis.stated(emergency)} Test it daily after that.")
    if basis.is_above(basis.settings.high) and not state.on_dialysis:
        due = result.time + DAY if kidney_is_known(state, basis.settings) else result.reported
        yield retest(state, result, due, "Failing kidneys are a common cause of a high.", of="creatinine")


def _early_tests_at_home(basis: Basis, last: Result) -> Iterator[tuple[float, str]]:
    """When and why, where the months of a steady dose would be too long to wait."""
    state, week = basis.state, FIRST_CHECK_DAYS * DAY
    changes = [change for change in state.changes(*RAISING, since=last.time) if change.time <= state.as_of + 2 * DAY]
    if basis.is_above(NO_RISE_ABOVE):
        cuts = [change for change in changes if "mra" in change.drug.classes and not change.is_rise]
        for cut in cuts:
            yield cut.time + week, f"{basis.stated(last)} The dose of {cut.drug.label} has been cut since."
        before = basis.readings.sound_before(last.time)
        is_new = before is not None and abs(round(last.value - before.value, 6)) >= RISING_BY
        if not cuts and (is_new or basis.is_above(STEADY_UP_TO)) and (uses := state.taking(*RAISING)):
            yield last.time + week, f"{basis.stated(last)} That is on {drug_names(use.drug for use in uses)}."
    sparing = [use.drug for use in state.taking("potassium_sparing") if use.scheduled]
    hazardous = {drug for match in basis.hazards if match.row.side == "high" for drug in match.drugs}
    for change in changes:
        drug = change.drug
        is_added = change.is_rise and "mra" not in drug.classes and state.use(drug) is not None
        if is_added and (drug in hazardous or any(other != drug for other in sparing)):
            wait = TRIMETHOPRIM_RETEST_DAYS * DAY if "trimethoprim" in drug.classes else week
            yield change.time + wait, f"Since the last result, {drug.label} adds to other drugs that raise potassium."


def _result_wanted(basis: Basis) -> Iterator[Step]:
    """No test is overdue, but no dose could be advised without one."""
    if (why := basis.why_no_result) and not _needs_a_result(basis):
        state = basis.state
        due = [test.due_at for test in basis.assessment.tests_due if test.analyte == "potassium"]
        if all(time > state.as_of for time in due):
            deadline = f"{IF_WANTED}, and by {when(state, min(due))} in any case" if due else IF_WANTED
            yield sample(state, "potassium", state.as_of, why, deadline=deadline)


def _needs_a_result(basis: Basis) -> bool:
    """A normal result that has only grown old is the schedule's to repeat, unless a decision waits for it."""
    readings, state = basis.readings, basis.state
    if readings.in_doubt or readings.unrepeated or readings.past(basis.high):
        return True
    if readings.past(Limit("low", target_of(basis))) or any(match.row.side for match in basis.hazards):
        return True
    magnesium = state.readings("magnesium").past(LOW_MAGNESIUM)
    if basis.is_on_insulin or (magnesium and not basis.is_stale(magnesium)):
        return True
    is_on_one = bool(state.taking("mra"))
    return (is_on_one and not readings.results) or (
        not is_on_one and state.in_hospital and has_indication(state, "heart_failure")
    )


def _remarks(basis: Basis, is_low: bool) -> Iterator[str]:
    if why := basis.why_no_result:
        may_give_magnesium = basis.state.readings("magnesium").past(LOW_MAGNESIUM) is not None
        if _needs_a_result(basis):
            gives_none = not basis.sound and not may_give_magnesium
            yield f"{why} No dose is advised without a sound, recent result." if gives_none else why
    elif (falling := basis.flag(PREDICTED_LOW)) and falling.severity != "info" and not is_low:
        yield f"{falling.title}: the protocol gives potassium once it is below {level(target_of(basis))}."
    if basis.insulin_is_held and (lowest := basis.lowest) and not basis.why_no_result:
        target = basis.settings.low
        if lowest.comparable < target:
            yield f"Keep insulin held until potassium is {level(target)}."
        elif any(each.comparable < target for each in basis.readings.results[-MOST_SINCE_A_HOLD:]):
            yield "If it was held for potassium alone, the insulin infusion can resume."
    if (gap := basis.flag(RECORD_INCOMPLETE)) and not gap.caveat:
        yield "The record is incomplete: read its alert before signing."


def _causes_left(basis: Basis, steps: list[Step]) -> Iterator[str]:
    state = basis.state
    if kept := [use.drug for use in high.running(state, "calcineurin_inhibitor")]:
        yield f"Ask the specialist about {drug_names(kept)}, which raises potassium, and do not stop it."
    elif basis.highest and not any(each.urgency <= Urgency.REFERRAL for each in steps):
        is_cut = any(not change.is_rise for change in state.changes(*RAISING, since=basis.highest.time))
        then = "The orders have been changed since: wait for the retest." if is_cut else "Look for another cause."
        yield f"{_stated(basis)} {then}"


def _for_a_child(basis: Basis) -> Draft:
    state = basis.state
    flags = [flag for flag in map(basis.flag, (HIGH, LOW)) if flag]
    steps = [
        step(
            "escalate",
            "Ask a pediatric prescriber now, and get an ECG." if is_critical else "Ask a pediatric prescriber today.",
            f"{flag.title}. The protocol and the rule sets are for adults.",
            OWN,
            state.as_of,
            urgency=Urgency.EMERGENCY if is_critical else Urgency.REFERRAL,
        )
        for flag in flags
        for is_critical in [flag.severity == "critical"]
    ]
    steps += [*hazard_steps(state, basis.hazards, may_dose=False), *follow_up(basis)]
    remarks = ["No dose is advised for a child: plans are for adults."]
    if worst := basis.highest if basis.is_emergency else basis.unconfirmed_emergency:
        steps += high.held_until_the_repeat(basis, basis.stated(worst))
    elif basis.flag(HIGH) and (causes := high.running(state, *RAISING)):
        remarks.append(f"Review {drug_names(use.drug for use in causes)}, as a cause of the high.")
    if basis.flag(LOW) and (causes := [*filter(None, [state.insulin_infusion]), *high.running(state, *LOWERING)]):
        remarks.append(f"Review {drug_names(use.drug for use in causes)}, as a cause of the low.")
    return Draft(steps, remarks)
