"""Flags on potassium results: how severe each is for this patient, and what to do about which drug."""

from collections.abc import Iterator
from functools import partial

from wardcast.monitors.engine.flags import Flag, Lingering, Severity
from wardcast.monitors.engine.measured import OutOfRange
from wardcast.monitors.potassium import flags
from wardcast.monitors.potassium.fitted import FittedPotassium
from wardcast.monitors.potassium.orders import can_be_changed
from wardcast.record.medication import Use
from wardcast.record.readings import Doubt, Side
from wardcast.record.results import Result
from wardcast.record.state import ARRHYTHMIC, LOWERING, RAISING, TOLERATED_AFTER, ClinicalState
from wardcast.record.times import DAY, HOUR, MINUTE
from wardcast.record.wording import drug_names, level, listed, reading, when

GOOD_EGFR, FAILING_EGFR = 60, 15
HEMOLYSIS_EXPLAINS_BELOW = 6.5
UNLIKELY_FALL, FALL_WITHIN = 1.5, 6 * HOUR


def measured(fitted: FittedPotassium) -> Iterator[Flag | Lingering]:
    state = fitted.state
    for end in fitted.ranges:
        if result := fitted.readings.past(end.limit):
            grade = partial(_severity, fitted, end)
            action = (_for_a_high if end.limit == fitted.high else _for_a_low)(fitted, result, grade(result))
            is_rising = end.limit == fitted.high and state.is_rising and not fitted.readings.in_doubt
            remarks = ["It is rising." if is_rising else None]
            remarks.append(fitted.surprise_at(result))
            if fitted.outlook and end.limit == fitted.untreated_side and not fitted.readings.in_doubt:
                remarks.append(fitted.outlook.untreated_sentence(end.limit, fitted.usual_hours))
            flag = end.flag(state, result, " ".join(filter(None, remarks)), action, grade)
            flag = flag.naming(making_worse(state, end.limit.side))
            is_chased = flag.severity == "critical" and state.in_hospital
            yield flag.changed(repeat_within=fitted.settings.critical_repeat_hours * HOUR) if is_chased else flag
        yield from end.lingering(state)


def making_worse(state: ClinicalState, side: Side) -> list[Use]:
    """The drugs that move potassium this way, or make that dangerous."""
    if side == "high":
        return state.taking(*RAISING)
    return [*state.taking(*LOWERING, *ARRHYTHMIC), *filter(None, [state.insulin_infusion])]


def _severity(fitted: FittedPotassium, end: OutOfRange, result: Result) -> Severity:
    state, severity = fitted.state, end.severity(result)
    if end.limit == fitted.high:
        return "warning" if _is_likely_hemolysis(fitted, result) else severity
    if state.insulin_infusion:
        return "critical"
    return "warning" if severity == "info" and state.risks_from_a_low else severity


def _is_likely_hemolysis(fitted: FittedPotassium, result: Result) -> bool:
    state, readings, since = fitted.state, fitted.readings, result.time - 48 * HOUR
    if readings.doubt(result) is not Doubt.HEMOLYSED or result.comparable >= HEMOLYSIS_EXPLAINS_BELOW or result.bound:
        return False
    last = readings.last_sound
    is_normal = last and last.time >= since and not any(e.limit.is_passed_by(last) for e in fitted.ranges)
    is_tested = any(state.readings(name).sound(since) for name in ("creatinine", "egfr"))
    has_good_kidneys = is_tested and not _has_poor_kidneys(state)
    return bool(is_normal) and has_good_kidneys and not _was_on_a_raising_drug(state, result)


def _has_poor_kidneys(state: ClinicalState) -> bool:
    return state.egfr_is_below(GOOD_EGFR) or state.kidney.is_injured or state.on_dialysis


def _was_on_a_raising_drug(state: ClinicalState, result: Result) -> bool:
    """To stop the drug does not undo what it did to the sample."""
    return bool(state.taking(*RAISING) or state.doses(state.drugs(*RAISING), result.time - 2 * DAY, result.time))


def changeable(state: ClinicalState) -> list[Use]:
    """The raising drugs that a prescriber could stop."""
    return [use for use in state.taking(*RAISING) if can_be_changed(use)]


def remove_causes(state: ClinicalState, is_critical: bool = False) -> str:
    """What to do about each raising drug, the cheapest to lose first."""
    verbs: dict[str, list[Use]] = {"Stop": [], "Hold": [], "Switch": [], "Review": []}
    for use in changeable(state):
        classes = use.drug.classes
        if not classes.isdisjoint(("potassium_salt", "nsaid")):
            verbs["Stop"].append(use)
        elif "trimethoprim" in classes:
            verbs["Switch"].append(use)
        else:
            verbs["Hold" if is_critical and "calcineurin_inhibitor" not in classes else "Review"].append(use)
    sentences = [
        f"{verb} {listed(use.label for use in uses)}{' to another antibiotic' if verb == 'Switch' else ''}."
        for verb, uses in verbs.items()
        if uses
    ]
    return " ".join([*sentences, *(use.doubt for uses in verbs.values() for use in uses if use.doubt)])


def _for_a_high(fitted: FittedPotassium, result: Result, severity: Severity) -> str:
    state = fitted.state
    if severity == "critical":
        call = " Call the renal team." if state.on_dialysis else ""
        return f"Assess the patient now, with an ECG.{call} {remove_causes(state, True)}".strip()
    if _is_likely_hemolysis(fitted, result):
        return "Repeat potassium before changing anything: hemolysis is the likely cause."
    if fitted.readings.doubt(fitted.flagged[fitted.high]):
        return f"Repeat potassium. {remove_causes(state)}".strip()
    if state.on_dialysis and not changeable(state):
        return "Tell the renal team, and recheck before the next session."
    return f"{remove_causes(state) or 'Look for a cause.'} Recheck within 24 h."


def _for_a_low(fitted: FittedPotassium, result: Result, severity: Severity) -> str:
    state = fitted.state
    if state.insulin_infusion:
        until = level(fitted.settings.low)
        return f"Hold the insulin infusion until potassium is {until}, replace it by vein, and test again within 2 h."
    if state.on_dialysis:
        treat = "Ask the renal team before giving potassium."
    elif (doubt := fitted.readings.doubt(fitted.flagged[fitted.low])) is Doubt.HEMOLYSED:
        treat = "Repeat potassium now, and check magnesium. Hemolysis raises it, so the true value is lower still."
    elif doubt:
        treat = "Repeat potassium before replacing it, and check magnesium."
    elif state.egfr_is_below(FAILING_EGFR):
        treat = "Check magnesium, and replace potassium only as the plan says: the kidneys are failing."
    elif any(map(fitted.high.is_passed_by, fitted.readings.sound(state.as_of - DAY))):
        treat = "Check magnesium, and replace potassium only as the plan says: it was high within a day."
    else:
        treat = f"{'Consider replacing' if severity == 'info' else 'Replace'} potassium, and check magnesium."
    return " ".join(
        filter(None, ["Assess the patient now, with an ECG." * (severity == "critical"), treat, losses(state)])
    )


def losses(state: ClinicalState) -> str:
    """The drugs that cause a low, and what makes one dangerous."""
    causes = [
        use for use in state.taking("loop_diuretic", "thiazide", "potassium_binder") if use.scheduled or use.given
    ]
    sentences = [f"Review {listed(use.label for use in causes)}."] if causes else []
    sentences += [f"A low is dangerous with {listed(risks)}."] if (risks := state.risks_from_a_low) else []
    return " ".join([*sentences, *(use.doubt for use in causes if use.doubt)])


def after_a_high(fitted: FittedPotassium) -> Iterator[Flag]:
    """A high that has been cleared, but by results that may not last or may not be true."""
    state, readings, high = fitted.state, fitted.readings, fitted.high
    if high in fitted.flagged or (last := readings.last_sound) is None:
        return
    sound: list[Result] = []
    for result in reversed(readings.results):
        if high.is_passed_by(result):
            sound = [later for later in sound if later.time - result.time >= MINUTE]
            break
        if readings.settles(result, high):
            sound.append(result)
            if last.time - result.time >= DAY:
                return
    else:
        return
    if sound:
        yield from _rebound(fitted, result, sound)
        highs = readings.up_to(result.time).run_past(high, FALL_WITHIN) if last.time - sound[-1].time < MINUTE else []
        if peak := next((each for each in highs if _is_unexplained_fall(fitted, each, sound[0])), None):
            flag = flags.HIGH.flag(
                "warning",
                f"Potassium {reading(peak)}, then {reading(sound[0])} with no treatment",
                f"Test potassium again now. It fell from {reading(peak)} at {when(state, peak.time)} to "
                f"{reading(sound[0])} at {when(state, sound[0].time)}, with no treatment on record. The high was "
                f"likely in this patient, so either result may be the wrong one. {remove_causes(state)}".strip(),
                excess=0.0,
            )
            yield flag.resting_on(peak).naming(making_worse(state, "high"))


def _is_unexplained_fall(fitted: FittedPotassium, high: Result, repeat: Result) -> bool:
    state, readings = fitted.state, fitted.readings
    is_steep = round(high.value - repeat.value, 6) >= UNLIKELY_FALL and repeat.time - high.time <= FALL_WITHIN
    if not is_steep or readings.doubt(high) or fitted.ranges[0].severity(high) != "critical":
        return False
    doses = state.doses(state.drugs("insulin", "potassium_binder"), high.time - DAY, repeat.time)
    is_treated = any(
        (dose.end or dose.time) >= high.time and (dose.route == "iv" or "insulin" not in dose.drug.classes)
        for dose in doses
        if dose.charted or "insulin" in dose.drug.classes
    ) or any(start < repeat.time and end > high.time for start, end in state.sessions)
    had_highs = any(map(fitted.high.is_passed_by, readings.sound(high.time - TOLERATED_AFTER, high.time)))
    return not is_treated and (had_highs or _has_poor_kidneys(state) or _was_on_a_raising_drug(state, high))


def _rebound(fitted: FittedPotassium, high: Result, sound: list[Result]) -> Iterator[Flag]:
    """It ends with a sound result taken clear of insulin. After dialysis, the high itself still stands."""
    state, within_h = fitted.state, fitted.settings.rebound_hours
    doses = [d for d in state.doses(state.drugs("insulin"), sound[-1].time - 7 * DAY, sound[0].time) if d.route == "iv"]
    if all(any(d.time < later.time <= (d.end or d.time) + within_h * HOUR for d in doses) for later in sound):
        names = drug_names(dose.drug for dose in doses)
        yield flags.REBOUND.flag(
            "info" if state.insulin_infusion else "warning",
            f"Recheck after intravenous {names}",
            f"Recheck potassium more than {within_h:g} h after the {names}. It fell from {reading(high)} to "
            f"{reading(sound[0])} at {when(state, sound[0].time)}, within {within_h:g} h of intravenous {names}, and "
            "can rebound as that wears off.",
        ).resting_on(high)
