"""wardcast's own rules for an MRA, under every rule set: what holds one, and what forbids a start or a rise."""

from collections.abc import Iterator
from typing import NamedTuple

from wardcast.monitors.engine.actions import OWN
from wardcast.monitors.engine.flags import RECORD_INCOMPLETE
from wardcast.monitors.potassium.basis import NO_RISE_ABOVE, Basis
from wardcast.monitors.potassium.flags import HIGH, REBOUND
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.present_dose import PresentDose
from wardcast.record.catalog import Drug, find_drugs
from wardcast.record.medication import LONGEST_BREAK
from wardcast.record.readings import Limit
from wardcast.record.state import RAISING, TOLERATED_AFTER
from wardcast.record.times import DAY
from wardcast.record.wording import drug_names, level, quoted

RULE_SET, SAFEGUARD, RISK_LIMIT = "rule set", "safeguard", "risk limit"
STEEP_RISE = 0.5
LOW_SODIUM = Limit("low", 130)
BETWEEN_STEPS = 28 * DAY
DAYS_TO_ACT = 3


class Objection(NamedTuple):
    """To any dose above `most_mg` a day."""

    most_mg: float
    by: str
    why: str
    source: str = OWN


def holds(basis: Basis, dose: PresentDose) -> Iterator[Objection]:
    """What takes a dose away, whatever the rule set allows."""
    if basis.is_emergency:
        why = f"From a potassium of {level(basis.settings.critical_high)}, wardcast holds every drug that raises it."
        yield Objection(0, SAFEGUARD, why)
    for why in filter(None, [basis.kidney_injury_to_hold_for, basis.shifted_emergency]):
        yield Objection(0, SAFEGUARD, why)
    for match in basis.hazards:
        if dose.drug in match.drugs and match.row.action in ("stop", "hold", "switch"):
            # Where only a rise is at fault, the dose before it can go on.
            rises = [change for change in dose.changes if change.is_rise]
            before = rises[-1].before if rises and (match.row.started or match.row.check) else 0
            yield Objection(before, SAFEGUARD, match.reason, match.source)


def bars(basis: Basis, dose: PresentDose) -> Iterator[str]:
    """Each reason not to give more than the present dose. It completes "... is ruled out by"."""
    state, now, readings = basis.state, basis.state.as_of, basis.readings
    if basis.why_no_result or not all(map(Limit("high", NO_RISE_ABOVE).is_decided_by, basis.sound)):
        yield "the lack of a sound, recent potassium"
    if basis.is_above(NO_RISE_ABOVE):
        yield f"a potassium above {NO_RISE_ABOVE}"
    elif (
        (basis.flag(HIGH) and not readings.in_doubt)
        or basis.flag(REBOUND)
        or any(map(basis.high.is_passed_by, readings.sound(now - TOLERATED_AFTER)))
    ):
        yield "a high potassium within 14 days"
    if not basis.why_no_result and state.rise() >= STEEP_RISE:
        yield f"a rise in potassium of {level(state.rise())} in 48 h"
    if not has_recent_egfr(basis) or state.unreadable_among("creatinine"):
        yield "unknown kidney function"
    if state.kidney.is_injured:
        yield "a kidney injury"
    sodium = state.readings("sodium")
    if (low := sodium.headline(LOW_SODIUM)) and (state.is_recent(low.time) or now - low.time <= TOLERATED_AFTER):
        yield f"a sodium of {quoted(low, sodium.doubt(low))}"
    # One that ends before this one's first dose is being replaced by it.
    beside = (use for use in state.taking("potassium_sparing") if dose.use is None or use.overlaps(dose.use))
    if others := [use.drug for use in beside if use.drug != dose.drug]:
        yield f"another potassium-sparing drug ({drug_names(others)})"
    unsure = [use.drug for use in state.taking("potassium_raising") if any(each.unsure for each in use.courses)]
    if unsure:
        yield f"an unsure dosage ({drug_names(unsure)})"
    elif dose.use and dose.use.unsure:
        yield "doubt about what is taken"
    elif dose.daily_mg and len(dose.missed) > 1:
        yield "doses that were not given"
    elif dose.use is None and dose.changes and dose.changes[-1].after:
        yield "doses that were charted with no order"
    if disorders := state.terms("potassium_disorder"):
        yield f"a condition outside the model's scope ({disorders[0]})"
    if state.terms("pregnancy"):
        yield "pregnancy"
    for term in state.terms("mra_intolerance"):
        if dose.drug in ([drug for drug in find_drugs(term) if "mra" in drug.classes] or [dose.drug]):
            yield f"the record's '{term}'"
    if basis.flag(RECORD_INCOMPLETE):
        yield "an incomplete record"
    binders = (course for use in state.taking("potassium_binder") for course in use.scheduled)
    if basis.highest and any(course.start > basis.highest.time for course in binders):
        yield "a binder that was ordered since the last result"
    yield from _too_soon(basis, dose)
    if dose.ordered_mg <= dose.daily_mg and (cut := _just_cut(basis)):
        yield f"a stop or a hold of {drug_names(cut)} since the last result"


def _just_cut(basis: Basis) -> list[Drug]:
    """The raising drugs whose orders were ended or held in the last two days, and after the last result."""
    state, last = basis.state, basis.readings.last_sound
    since = max(state.as_of - LONGEST_BREAK, last.time if last else state.as_of)
    gone = [drug for drug in state.drugs(*RAISING) if (use := state.use(drug)) is None or not use.courses]
    return [
        course.drug
        for course in state.courses(gone)
        if (course.order.end and course.repeats and since < course.order.end.timestamp() <= state.as_of)
        or any(hold.end is None and since < hold.start.timestamp() < course.end for hold in course.order.holds)
    ]


def has_recent_egfr(basis: Basis) -> bool:
    state, kidney = basis.state, basis.state.kidney_function
    at_home = bool(kidney) and not state.in_hospital and state.is_recent(kidney[-1].time, basis.recent_for)
    return at_home or kidney_is_known(state, basis.settings)


def _too_soon(basis: Basis, dose: PresentDose) -> Iterator[str]:
    """An order whose first dose is still to come is the change that is being judged."""
    now, last = basis.state.as_of, basis.readings.last_sound
    changes = [change for change in dose.changes if change.time < now or (change.after and not change.is_rise)]
    changes += [change for change in dose.changes if change.time == now and not change.after]
    if not changes:
        return
    changed = changes[-1].time
    if dose.daily_mg and now - changed < BETWEEN_STEPS:
        yield "a change of dose within 4 weeks"
    elif dose.daily_mg and last and last.time < changed + DAYS_TO_ACT * DAY:
        yield f"the lack of a potassium result after {DAYS_TO_ACT} days on this dose"
