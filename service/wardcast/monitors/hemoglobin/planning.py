"""From a fitted patient to a dose: the controller's first step, as a size that can be given within the rules."""

import math
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.engine.advice import Ceiling
from wardcast.monitors.hemoglobin.agents import Dosing
from wardcast.monitors.hemoglobin.control import ControlProblem, plan_by_cvar, plan_by_zone
from wardcast.monitors.hemoglobin.fit import Fit
from wardcast.monitors.hemoglobin.fitted import HORIZON_DAYS
from wardcast.monitors.hemoglobin.history import Treatment
from wardcast.monitors.hemoglobin.safety import Prescription, broken_rule
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.schedule import Dose
from wardcast.record.times import DAY, HOUR

PERIOD_DAYS = 28
PERIODS = HORIZON_DAYS // PERIOD_DAYS
CHECKED_DAYS = np.arange(14.0, HORIZON_DAYS + 1, 14)
LEAST_CHANGE = 0.08
"""A smaller change is not worth a new order, unless a rule asks for it."""
LEAST_SECOND_CHANGE = 0.25
"""The same, for an order that was already changed on the newest result."""
DEEPEST_SECANT = 0.05
CONTROLLERS = {"cvar": plan_by_cvar, "zone": plan_by_zone}


class Choice(NamedTuple):
    dose: float
    plan: Array
    """For each period, before rounding."""
    is_limited: bool
    """Whether the strictest rule held the dose down."""
    result_sd: Array


class Outlook:
    """The fitted patient's hemoglobin on other doses, given at the running order's times."""

    def __init__(self, history: Treatment, recent: list[Dose], fit: Fit, prescription: Prescription) -> None:
        now, course = prescription.now, prescription.course
        end = now + HORIZON_DAYS * DAY
        self.fit, self.sampled_at = fit, history.end
        self.days = history.day_of(now) + CHECKED_DAYS
        self._past = history.dosing.then(Dosing.of(recent, history.start))
        # A dose that was charted early has taken its slot.
        last = (history.doses + recent)[-1].time
        unheld = replace(course, order=course.order.changed(holds=()), end=math.inf)
        times = np.array(unheld.scheduled(max(now, last + course.interval / 2 - HOUR), end - 1))
        self.next_dose_at = float(times[0])
        self._dose_days = (times - history.start) / DAY
        self._period = ((times - times[0]) // (PERIOD_DAYS * DAY)).astype(int)
        self._subcutaneous = np.full(len(times), float(course.route == "subcutaneous"))

    def dosing(self, doses: Array | float) -> Dosing:
        """With one dose for each period, or the same for all."""
        amounts = np.broadcast_to(doses, PERIODS)[self._period]
        return self._past.then(Dosing(self._dose_days, amounts, self._subcutaneous))

    def mean(self, doses: Array | float) -> Array:
        return self.fit.mean(self.days, self.dosing(doses))


def with_leap_undone(
    outlook: Outlook, prescription: Prescription, rules: list[Ceiling], settings: HemoglobinSettings
) -> list[Ceiling]:
    """The controller pays for each change, so it would take back a slip such as a tenfold dose only by degrees."""
    largest_step = 1 + settings.largest_increase + 1e-6
    before = min((old for old, new in prescription.recent_increases if new > old * largest_step), default=math.inf)
    if before >= prescription.present or outlook.mean(prescription.present)[-1] <= settings.interrupt_above:
        return rules
    sizes = sorted(size for size in settings.doses_of(prescription.course.drug.name) if size > before)
    safe = takewhile(lambda size: outlook.mean(size)[-1] <= settings.target_high, sizes)
    rule = (
        f"The dose was raised sharply from {before:,g}, and is forecast to overshoot. Check that this was meant: "
        "it goes back to a size that does not."
    )
    return sorted([*rules, Ceiling(max(safe, default=before), rule)], key=lambda ceiling: ceiling.dose)


def decide(outlook: Outlook, prescription: Prescription, rules: list[Ceiling], settings: HemoglobinSettings) -> Choice:
    present, reference = prescription.present, prescription.reference
    problem = _linearised(outlook, prescription, rules, settings)
    plan = CONTROLLERS[settings.controller](problem) * reference
    result_sd = np.sqrt(problem.covariance.diagonal() + outlook.fit.noise_sd**2)

    sizes = sorted({0.0, present, reference, *settings.doses_of(prescription.course.drug.name)})
    allowed = [size for size in sizes if broken_rule(size, rules) is None]
    least_change = LEAST_CHANGE if present == prescription.dose_at(outlook.sampled_at - 1) else LEAST_SECOND_CHANGE
    low, high = problem.zone
    stays_in_the_middle = np.abs(outlook.mean(present) - (low + high) / 2).max() <= (high - low) / 4
    if present in allowed and stays_in_the_middle:
        return Choice(present, plan, False, result_sd)
    is_limited = bool(plan[0] >= 0.99 * rules[0].dose) or present not in allowed
    if present in allowed and abs(plan[0] - present) < least_change * reference:
        return Choice(present, plan, is_limited, result_sd)
    return Choice(min(allowed, key=lambda size: abs(size - plan[0])), plan, is_limited, result_sd)


def _linearised(
    outlook: Outlook, prescription: Prescription, rules: list[Ceiling], settings: HemoglobinSettings
) -> ControlProblem:
    """The response to each period's dose is a secant: over a usual cut, or as deep a cut as an overshoot needs.

    A very large dose saturates the marrow, so the slope near it would say that cutting it is of no use.
    """
    reference, kept = prescription.reference, 0.75
    while kept > DEEPEST_SECANT and outlook.mean(kept * reference)[-1] > settings.target_high:
        kept /= 1.5
    steady = outlook.mean(reference)
    after_cuts = np.array([outlook.mean(reference * (1 - cut)) for cut in (1 - kept) * np.eye(PERIODS)])
    response = (steady - after_cuts).T / (1 - kept)
    return ControlProblem(
        free=steady - response.sum(axis=1),
        response=response,
        covariance=outlook.fit.covariance(outlook.days, outlook.dosing(reference)),
        zone=(settings.target_low, settings.target_high),
        present=prescription.present / reference,
        first_limit=rules[0].dose / reference,
        largest=rules[-1].dose / reference if prescription.present else 1.0,
        largest_growth=1 + settings.largest_increase,
    )
