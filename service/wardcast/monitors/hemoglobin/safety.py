"""The order that advice would change, and the rules that limit the change.

The rules follow the US epoetin alfa label for dialysis. Its own text was not at hand: check them against it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from wardcast.monitors.engine.advice import Ceiling, why_unsure
from wardcast.monitors.hemoglobin.agents import ESA, WEEK
from wardcast.monitors.hemoglobin.history import WINDOW, CannotAssessError, Treatment
from wardcast.monitors.hemoglobin.iron import iron_deficiency
from wardcast.monitors.hemoglobin.rules import fast_rise
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.conditions import Condition
from wardcast.record.courses import Course
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import date_of

NEAR_LIMIT_G_DL = 0.2
LEAST_SHARE_GIVEN = 0.8
LONGEST_INTERVAL = 5 * WEEK
ESCALATION = 16 * WEEK
_JUST_UNDER = 0.999
_NOT_FOR_THEM = "The zone and the rules are for the anemia of dialysis, and do not apply"
_OUT_OF_SCOPE: dict[Condition, str] = {
    "epoetin_contraindication": "The agent is contraindicated with it: review the order now",
    "not_on_dialysis": _NOT_FOR_THEM,
    "marrow_disorder": _NOT_FOR_THEM,
}


@dataclass(frozen=True)
class Prescription:
    """The running order. Earlier orders' doses are restated at its interval, so that they can be compared."""

    course: Course
    courses: list[Course]
    now: float

    def dose_at(self, time: float) -> float:
        running = (c for c in self.courses if c.start <= time < c.end and not c.is_held(time))
        return round(sum((c.amount or 0.0) * self.course.interval / c.interval for c in running), 6)

    @property
    def present(self) -> float:
        return self.dose_at(self.now)

    def changes(self) -> list[tuple[float, float, float]]:
        """The last year's changes: when, from what, and to what."""
        edges = {edge for course in self.courses for edge in _edges(course) if self.now - WINDOW <= edge <= self.now}
        steps = [(edge, self.dose_at(edge - 1), self.dose_at(edge)) for edge in sorted(edges)]
        return [step for step in steps if step[1] != step[2]]

    @property
    def recent_increases(self) -> list[tuple[float, float]]:
        """From what and to what, leaving out a dose that resumes."""
        return [(old, new) for time, old, new in self.changes() if 0 < old < new and self.now - time <= ESCALATION]

    @property
    def reference(self) -> float:
        """The present dose, or during an interruption the one before it."""
        before = [old for _, old, _ in self.changes() if old > 0] if not self.present else []
        return self.present or (before[-1] if before else 0.0)


def _edges(course: Course) -> list[float]:
    holds = [time.timestamp() for hold in course.order.holds for time in (hold.start, hold.end) if time]
    return [course.start, course.end, *holds]


def check_scope(state: ClinicalState) -> None:
    for condition, verdict in _OUT_OF_SCOPE.items():
        if terms := state.terms(condition):
            raise CannotAssessError(f"The record mentions '{terms[0]}'. {verdict}.")


def read_prescription(state: ClinicalState, history: Treatment) -> Prescription:
    now, agent = state.as_of, history.drug.label
    courses = state.courses(state.drugs(ESA))
    if pending := [course.start for course in courses if course.start > now]:
        raise CannotAssessError(f"A new order starts on {date_of(state, min(pending))}. Ask again once it runs.")
    running = state.running(state.drugs(ESA))
    if len(running) > 1:
        raise CannotAssessError(f"{len(running)} orders run at once. End any duplicate, or write them as one order.")
    if not running or running[0].drug != history.drug:
        raise CannotAssessError(
            f"No repeating order of {agent} is running, and starting one is the prescriber's decision. "
            "Record an interruption as a hold on the order."
        )
    course = running[0]
    if course.interval > LONGEST_INTERVAL:
        raise CannotAssessError(f"The order repeats every {course.interval / HOUR:g} hours. Check its interval.")
    prescription = Prescription(course, [c for c in courses if c.repeats and c.drug == history.drug], now)
    if course.amount is None or not prescription.reference:
        raise CannotAssessError(f"The order of {agent} states no dose to start from. Send its dose.")
    given = state.doses([history.drug], max(course.start, now - 1.5 * course.interval), now)
    if differing := [dose for dose in given if dose.amount != course.amount or course.is_held(dose.time)]:
        raise CannotAssessError(
            f"The dose charted on {date_of(state, differing[-1].time)} is not what the order says. "
            "Bring the order up to date first."
        )
    return prescription


def ceilings(state: ClinicalState, prescription: Prescription, settings: HemoglobinSettings) -> list[Ceiling]:
    """Each rule that applies, with the largest dose that it allows. The strictest comes first."""
    found = [*_from_results(state, prescription, settings), *_from_doses(state, prescription, settings)]
    return sorted(found, key=lambda ceiling: ceiling.dose)


def broken_rule(dose: float, rules: list[Ceiling]) -> str | None:
    return rules[0].rule if dose > rules[0].dose + 1e-6 else None


def _from_results(state: ClinicalState, prescription: Prescription, settings: HemoglobinSettings) -> Iterator[Ceiling]:
    if prescription.present and (lack := iron_deficiency(state, settings)):
        yield Ceiling(prescription.present, lack)
    if doubt := why_unsure(state, "hemoglobin", prescription.course.drug):
        yield Ceiling(prescription.present, f"The dose is not raised. {doubt}")
    if (newest := state.readings("hemoglobin").worst(Limit("high", settings.target_high))) is None:
        return
    # A cut counts from the dose that led to the result, so that one result never asks for it twice.
    sampled_on = prescription.dose_at(newest.time - 1)
    level = f"Hemoglobin is {round(newest.value, 2):g} g/dL"
    if prescription.present != sampled_on:
        yield Ceiling(prescription.present, "The dose was changed after the newest result, so it is not raised on it.")
    if newest.value > settings.interrupt_above:
        yield Ceiling(0.0, f"{level}: above {settings.interrupt_above:g}, the agent is interrupted.")
    if rise := fast_rise(state, settings):
        rule = f"{rise.describe(state)}: after so fast a rise, the dose falls by at least {settings.reduction:.0%}."
        yield Ceiling(min(prescription.present, sampled_on * (1 - settings.reduction)), rule)
    if newest.value > settings.target_high:
        rule = f"{level}: above {settings.target_high:g}, the dose is reduced or interrupted."
        yield Ceiling(min(prescription.present, sampled_on * _JUST_UNDER), rule)
    elif newest.value > settings.target_high - NEAR_LIMIT_G_DL:
        yield Ceiling(prescription.present, f"{level}: so near {settings.target_high:g}, the dose is not raised.")


def _from_doses(state: ClinicalState, prescription: Prescription, settings: HemoglobinSettings) -> Iterator[Ceiling]:
    course, present, now = prescription.course, prescription.present, state.as_of
    largest = settings.max_weekly_iu / course.drug.epoetin_iu * course.interval / WEEK
    yield Ceiling(
        max(largest, present), f"No dose is raised past the equivalent of {settings.max_weekly_iu:,g} IU a week."
    )
    if not present:
        smallest = min(prescription.reference, *settings.doses_of(course.drug.name))
        rule = (
            f"After an interruption, the dose resumes at least {settings.reduction:.0%} lower, or at the smallest size."
        )
        yield Ceiling(max(smallest, prescription.reference * (1 - settings.reduction)), rule)
        return
    yield Ceiling(present * (1 + settings.largest_increase), f"An increase is at most {settings.largest_increase:.0%}.")
    raised = max((time for time, old, new in prescription.changes() if new > old), default=-math.inf)
    if now - raised < settings.days_between_increases * DAY - HOUR:  # the hour is for a clock change
        yield Ceiling(
            present,
            f"The dose was raised on {date_of(state, raised)}, and rises at most once in "
            f"{settings.days_between_increases:g} days.",
        )
    since = now - max(4 * WEEK, course.interval)
    ordered = sum((c.amount or 0.0) * len(c.scheduled(since, now)) for c in prescription.courses)
    given = sum(dose.amount or 0.0 for dose in state.doses([course.drug], since - course.interval / 2, now))
    if given < LEAST_SHARE_GIVEN * ordered:
        yield Ceiling(present, "Ordered doses were missed lately. They are to be given before the dose is raised.")
