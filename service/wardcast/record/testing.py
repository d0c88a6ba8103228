"""When potassium and creatinine are next due, in hospital and at home."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from wardcast.record.catalog import Drug
from wardcast.record.medication import GOES_ON_FOR, LONGEST_BREAK, ONE_DAY_OF_DOSES
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.state import LOWERING, RAISING, STEADY_AT_HOME, ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import drug_names, listed, quoted, reading

CHANGE_COUNTS_FOR = 7 * DAY
LONGEST_GAP_BETWEEN_SESSIONS = 3 * DAY
FIRST_RESULT_ON_INSULIN = 2 * HOUR


class Intervals(NamedTuple):
    """What a site sets. Times are in seconds."""

    unsettled: float = 48 * HOUR
    steady_in_hospital: float = 7 * DAY
    steady_at_home: float = STEADY_AT_HOME
    low: float = 3.5
    high: float = 5.0
    """A last potassium from this level, or under `low`, is unsettled."""
    egfr: float = 30


class DueTest(NamedTuple):
    due_at: float
    analyte: str
    reason: str
    """It completes "It is due because of ..."."""
    last_at: float | None
    """When the last sound result was taken."""
    not_before: float | None = None
    """A sample taken earlier does not count."""
    is_repeat: bool = False
    """It repeats a result that has a flag of its own, so that being late raises no second one."""


def tests_due(state: ClinicalState, intervals: Intervals) -> list[DueTest]:
    """The next potassium and creatinine, the earlier first. A doubtful result is no test done."""
    if state.has_died:
        return []
    last = {"potassium": _last_sound(state, "potassium"), "creatinine": _last_sound(state, "creatinine", "egfr")}
    if state.kidney.dialysis == "chronic":
        del last["creatinine"]
    due = list((_in_hospital if state.in_hospital else _at_home)(state, intervals, last))
    if (untested := [analyte for analyte, time in last.items() if time is None]) and (mras := state.taking("mra")):
        changes = state.changes("mra", since=state.as_of - CHANGE_COUNTS_FOR)
        reason = f"a new dose of {drug_names(use.drug for use in mras)}, which needs a result first"
        for change in [change for change in changes if change.is_rise][:1]:
            due += [DueTest(min(change.time, state.as_of), analyte, reason, None) for analyte in untested]
    if insulin := state.insulin_infusion:
        starts = [course.start for course in insulin.scheduled if course.route == "iv"]
        starts += [dose.time for dose in insulin.given if dose.route == "iv"]
        time, began = last["potassium"], min(starts)
        due_at = max(began + FIRST_RESULT_ON_INSULIN, -math.inf if time is None else time + intervals.unsettled)
        due.append(DueTest(due_at, "potassium", "an insulin infusion", time))
    return soonest(due)


def repeat_due(state: ClinicalState, analyte: str, result: Result, within: float) -> DueTest:
    """The repeat of an abnormal result, which for a doubtful one is due at once."""
    readings = state.readings(analyte)
    doubt, last = readings.doubt(result), readings.last_sound
    reason = f"a {analyte} of {quoted(result, doubt)}"
    return DueTest(result.time + (0.0 if doubt else within), analyte, reason, last and last.time, is_repeat=True)


def soonest(due: list[DueTest]) -> list[DueTest]:
    """The first of each analyte."""
    first: dict[str, DueTest] = {}
    for test in sorted(due, key=lambda test: test.due_at):
        first.setdefault(test.analyte, test)
    return list(first.values())


def _last_sound(state: ClinicalState, *analytes: str) -> float | None:
    found = (state.readings(analyte).last_sound for analyte in analytes)
    return max((result.time for result in found if result), default=None)


def _in_hospital(state: ClinicalState, intervals: Intervals, last: dict[str, float | None]) -> Iterator[DueTest]:
    # A doubtful result asks for its own repeat, so it makes no test late before its own interval has passed.
    for result in state.readings("potassium").in_doubt:
        if _is_outside(result, intervals) and not state.on_dialysis:
            reason = f"a potassium of {quoted(result, state.readings('potassium').doubt(result))}"
            yield from (DueTest(result.time + intervals.unsettled, name, reason, time) for name, time in last.items())
    if reasons := list(_unsettled_by(state, intervals)):
        interval, reason = intervals.unsettled, listed(reasons)
    elif steady := [use for use in state.taking(*RAISING, *LOWERING) if use.scheduled or use.given]:
        interval, reason = intervals.steady_in_hospital, drug_names(use.drug for use in steady)
    else:
        return
    began = state.stay.start if state.stay else -math.inf
    arrived = began if math.isfinite(began) else min(state.record.event_times[:1], default=state.as_of)
    for analyte, time in last.items():
        # A result from long before the stay is no reason to warn on the doorstep.
        due = (time if time is not None and time + interval > arrived else arrived) + interval
        if state.kidney.dialysis == "chronic":
            due = next((start for start, _ in state.sessions if start >= due), due + LONGEST_GAP_BETWEEN_SESSIONS)
        yield DueTest(due, analyte, reason, time)


def _unsettled_by(state: ClinicalState, intervals: Intervals) -> Iterator[str]:
    now, potassium = state.as_of, state.readings("potassium")
    loops = [use for use in state.taking("loop_diuretic") if use.spans[0].start <= now + GOES_ON_FOR]
    if by_vein := [
        use.drug for use in loops if "iv" in (*(c.route for c in use.scheduled), *(d.route for d in use.given[-1:]))
    ]:
        yield f"intravenous {drug_names(by_vein)}"
    changes = state.changes(*RAISING, *LOWERING, since=now - CHANGE_COUNTS_FOR)
    changed = {change.drug for change in changes if change.time <= now + DAY} - set(by_vein)
    if changed := {drug for drug in changed if _is_regular(state, drug)}:
        yield f"a change of {drug_names(changed)}"
    standing = [*potassium.standing(Limit("high", intervals.high)), *potassium.standing(Limit("low", intervals.low))]
    if outside := [result for result in standing if not potassium.doubt(result) and _is_outside(result, intervals)]:
        yield f"a potassium of {reading(max(outside, key=lambda result: result.value))}"
    if state.on_dialysis:
        yield "dialysis"
    elif state.kidney.is_injured:
        yield "a kidney injury"
    elif state.egfr_is_below(intervals.egfr):
        yield f"an eGFR under {intervals.egfr:g}"


def _is_outside(potassium: Result, intervals: Intervals) -> bool:
    return Limit("high", intervals.high).is_reached_by(potassium) or Limit("low", intervals.low).is_passed_by(potassium)


def _is_regular(state: ClinicalState, drug: Drug) -> bool:
    """A single day's doses with no regular order change no daily dose."""
    since = state.as_of - CHANGE_COUNTS_FOR - LONGEST_BREAK
    if any(course.repeats and course.end > since for course in state.courses([drug])):
        return True
    doses = state.doses([drug], since, state.as_of + DAY)
    return bool(doses) and doses[-1].time - doses[0].time >= ONE_DAY_OF_DOSES


def _at_home(state: ClinicalState, intervals: Intervals, last: dict[str, float | None]) -> Iterator[DueTest]:
    if not (mras := [use for use in state.taking("mra") if use.scheduled]):
        return
    names = drug_names(use.drug for use in mras)
    began = min(course.start for use in mras for course in use.scheduled)
    for analyte, time in last.items():
        for check in state.mra_checks:
            if time is None or time < check.start:
                yield DueTest(check.end, analyte, f"a new dose of {names}", time, check.start)
        if time is not None or not state.mra_checks:
            yield DueTest(max(began, (time or began) + intervals.steady_at_home), analyte, names, time)
