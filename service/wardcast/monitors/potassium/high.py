"""A high or rising potassium: the emergency first, and then the cause that is cheapest to lose."""

from collections.abc import Iterator, Sequence

from wardcast.monitors.engine.actions import OWN, Removal, Step, Urgency, goes_on, removal, step, to_hospital
from wardcast.monitors.engine.plan import orders_of
from wardcast.monitors.potassium.basis import NO_RISE_ABOVE, Basis
from wardcast.monitors.potassium.flags import HIGH
from wardcast.monitors.potassium.orders import can_be_changed
from wardcast.monitors.potassium.safeguards import STEEP_RISE
from wardcast.record.medication import Use
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.wording import level

TREATMENT = (
    "From 6.5 mmol/L, or with ECG changes, give calcium, and insulin with glucose, and check glucose for 6 h after."
)
RENIN_SYSTEM = ("ace_inhibitor", "arb", "renin_inhibitor")
CHEAPER = ("potassium_salt", "nsaid", "trimethoprim", "potassium_sparing")
REPLETE = 4.5
SETTLED_HOURS = (72, 84, 96)


def is_high_or_rising(basis: Basis) -> bool:
    if basis.is_above(basis.settings.high) or (basis.is_above(NO_RISE_ABOVE) and basis.state.is_rising):
        return basis.is_above(basis.settings.high) or not basis.readings.in_doubt
    return bool(basis.sound) and basis.is_high_foreseen and not basis.readings.in_doubt


def emergency(basis: Basis, stated: str, is_sound: bool) -> Step:
    state, own = basis.state, basis.monitor.site.protocol.get(HIGH.code)
    call = " Call the renal team." if state.on_dialysis else ""
    then = "Treat by the site's protocol." if is_sound else "Give no drug that raises potassium until it is repeated."
    reason = f"{stated} Get an ECG now.{call} {own or TREATMENT}"
    text = f"Assess the patient now, with an ECG.{to_hospital(state)}{call} {then}"
    return step("escalate", text, reason, "the site's protocol" if own else OWN, state.as_of)


def renal_referral(basis: Basis, stated: str) -> Step:
    why = f"{stated} The patient is on dialysis."
    return step("escalate", "Tell the renal team today.", why, OWN, basis.state.as_of, urgency=Urgency.REFERRAL)


def running(state: ClinicalState, *classes: str) -> list[Use]:
    return [use for use in state.taking(*classes) if goes_on(state, use) and can_be_changed(use)]


def held_until_the_repeat(basis: Basis, stated: str) -> Iterator[Step]:
    for use in running(basis.state, *CHEAPER, *RENIN_SYSTEM):
        why = f"{stated} Every drug that raises it waits for the repeat."
        yield removal(basis.state, "hold", use, why, text=f"Hold {use.label} until the repeat.")


def cheap_causes(basis: Basis, stated: str) -> Iterator[Step]:
    """Below the emergency, a potassium-sparing diuretic that is no MRA goes only for a measured high."""
    state = basis.state
    causes: list[tuple[str, Removal, str]] = [
        ("potassium_salt", "stop", "Potassium in supplements and fluids is the first cause to remove."),
        ("nsaid", "stop", "An NSAID cuts its excretion, and other drugs can treat pain."),
        ("trimethoprim", "switch", "Trimethoprim blocks its excretion. The infection still needs treating."),
    ]
    if basis.is_above(basis.settings.high):
        causes.append(("potassium_sparing", "hold", "This diuretic keeps potassium in."))
    for kind, verb, why in causes:
        for use in running(state, kind):
            if "mra" not in use.drug.classes:
                text = f"Switch {use.label} to another antibiotic." if verb == "switch" else ""
                yield removal(state, verb, use, f"{stated} {why}", text=text)


def supplements_in_a_steep_rise(basis: Basis, stated: str) -> Iterator[Step]:
    """Before the level is high. An insulin infusion needs its potassium up to 5.0."""
    state = basis.state
    if basis.is_above(REPLETE) and not basis.why_no_result and not basis.is_on_insulin and state.rise() >= STEEP_RISE:
        for use in running(state, "potassium_salt"):
            if any(course.repeats for course in use.scheduled):
                yield removal(state, "stop", use, f"{stated} The supplement is no longer needed.")


def renin_system_held(basis: Basis, why: str) -> Iterator[Step]:
    return (removal(basis.state, "hold", use, why) for use in running(basis.state, *RENIN_SYSTEM))


def why_the_rest_is_not_enough(basis: Basis, result: Result, steps: Sequence[Step]) -> str | None:
    """A sentence, if the ACE inhibitor or ARB must go too. A cheaper change has until the retest to show its effect."""
    state, settings = basis.state, basis.settings
    if state.on_dialysis or not running(state, *RENIN_SYSTEM):
        return None
    is_high = basis.is_above(settings.high)
    changes = state.changes(*CHEAPER, since=result.time)
    is_cut = any(each.urgency == Urgency.REMOVAL for each in steps) or any(not each.is_rise for each in changes)
    if is_high and not is_cut:
        return "There is no cheaper cause to remove."
    ahead = basis.forecast(basis.under(orders_of(steps)), SETTLED_HOURS)
    limit = (settings.high + settings.critical_high) / 2 if is_high else settings.high
    if ahead is None or (settled := float(ahead.median.mean())) <= limit:
        return None
    return f"Even with the rest of the plan, {level(round(settled, 1))} mmol/L is expected on the fourth day."
