"""Dose advice in a prescriber's words, or the reason that there is none."""

from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from wardcast.inference.residual import Array
from wardcast.monitors.engine.advice import Ceiling, Decision, dose_option, no_advice
from wardcast.monitors.engine.assessment import DoseOption
from wardcast.monitors.hemoglobin.agents import ESA, WEEK
from wardcast.monitors.hemoglobin.fitted import HORIZON_DAYS, predictive
from wardcast.monitors.hemoglobin.history import STALE_AFTER, CannotAssessError, Treatment, doses_after, read_history
from wardcast.monitors.hemoglobin.iron import iron_first
from wardcast.monitors.hemoglobin.models import SIMULATION_ONLY, describe, fit_model
from wardcast.monitors.hemoglobin.planning import Choice, Outlook, decide, with_leap_undone
from wardcast.monitors.hemoglobin.rules import implausible_order, measured_flags
from wardcast.monitors.hemoglobin.safety import (
    Prescription,
    broken_rule,
    ceilings,
    check_scope,
    read_prescription,
)
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.wording import date_of, drug_names, reading

FRESH_FOR = 3 * WEEK
FUTILE_INCREASES = 3
SHOWN_SHARES = (0.0, 0.5, 0.75, 1.0, 1.25, 1.5)
METHODS = {"cvar": "CVaR control", "zone": "zone control"}


class HemoglobinAdviceDetails(TypedDict, total=False):
    controller: str
    present_dose: float
    next_dose_at: str
    unrounded_plan_by_four_weeks: list[float]


def advise(settings: HemoglobinSettings, state: ClinicalState) -> Decision:
    decision, iron = _decide(settings, state), iron_first(state, settings)
    return replace(decision, summary=f"{decision.summary} {iron}") if iron else decision


def _decide(settings: HemoglobinSettings, state: ClinicalState) -> Decision:
    try:
        check_scope(state)
        if slip := implausible_order(state):
            raise CannotAssessError(slip)
        history = read_history(state, settings)
        if state.as_of - history.end > FRESH_FOR:
            date = date_of(state, history.end)
            raise CannotAssessError(f"The newest result, of {date}, is too old to dose on. Repeat it.")
        return _advise(state, history, settings)
    except CannotAssessError as reason:
        reasons = [*(flag.message for flag in measured_flags(state, settings)), SIMULATION_ONLY]
        none = no_advice(str(reason), reasons=reasons, model=describe(settings.advice_model))
        return _with_interruption(settings, state, none)


def _with_interruption(settings: HemoglobinSettings, state: ClinicalState, none: Decision) -> Decision:
    """To interrupt needs no model."""
    high = state.readings("hemoglobin").past(Limit("high", settings.interrupt_above))
    running = [use.drug for use in state.taking(ESA) if use.scheduled]
    if not (high and running) or state.as_of - high.time > STALE_AFTER:
        return none
    rule = f"Hemoglobin was {reading(high)} on {date_of(state, high.time)}, above {settings.interrupt_above:g}."
    return replace(
        none,
        summary=f"Interrupt {drug_names(running)}. {rule}",
        advised=dose_option(running[0], 0, 0, {}),
        decided_by="a safety rule",
        reasons=[none.summary, *none.reasons],
        next_sample_at=max(state.as_of, high.time + WEEK),
        changes_order=True,
    )


def _advise(state: ClinicalState, history: Treatment, settings: HemoglobinSettings) -> Decision:
    if state.readings("hemoglobin").past(Limit("low", settings.critical_low)):
        raise CannotAssessError("Hemoglobin is too low to be managed by the dose alone. Assess the patient now.")
    fit = fit_model(settings.advice_model, history, state)
    ahead = doses_after(state, history, state.as_of + HORIZON_DAYS * DAY)
    prescription = read_prescription(state, history)
    outlook = Outlook(history, [dose for dose in ahead if dose.time < state.as_of or dose.charted], fit, prescription)
    rules = with_leap_undone(outlook, prescription, ceilings(state, prescription, settings), settings)
    choice = decide(outlook, prescription, rules, settings)

    dose, present = choice.dose, prescription.present
    sizes = sorted({0.0, present, *settings.doses_of(history.drug.name)})
    shown = {min(sizes, key=lambda size: abs(size - share * prescription.reference)) for share in SHOWN_SHARES}
    options = {
        size: _option(size, outlook, choice.result_sd, prescription, rules, settings)
        for size in sorted(shown | {dose, present})
    }
    warnings = [
        flag.message for flag in measured_flags(state, settings) if flag.side == "low" and flag.severity != "info"
    ]
    if (
        dose > present > 0
        and history.levels[-1] < settings.target_low
        and len(prescription.recent_increases) >= FUTILE_INCREASES
    ):
        warnings.append(
            f"{len(prescription.recent_increases)} recent increases have not reached the target. Another is unlikely "
            "to help, and adds to the risk of thrombosis: look for the cause of the poor response first."
        )
    needs_watching = not dose or broken_rule(present, rules) or warnings
    wait = 0 if state.readings("hemoglobin").in_doubt else WEEK if needs_watching else 2 * WEEK
    return Decision(
        model=describe(settings.advice_model, history),
        summary=_summary(options[dose], prescription),
        advised=options[dose],
        decided_by="a safety rule" if choice.is_limited else METHODS[settings.controller],
        reasons=[*warnings, *_reasons(choice, present, options, rules[0], settings)],
        next_sample_at=max(state.as_of, history.end + wait),
        changes_order=dose != present,
        options=list(options.values()),
        details=HemoglobinAdviceDetails(
            controller=settings.controller,
            present_dose=present,
            next_dose_at=to_datetime(outlook.next_dose_at).isoformat(),
            unrounded_plan_by_four_weeks=choice.plan.round(1).tolist(),
        ),
    )


def _reasons(
    choice: Choice, present: float, options: dict[float, DoseOption], limit: Ceiling, settings: HemoglobinSettings
) -> Iterator[str]:
    dose = choice.dose
    unchanged, advised = (options[size].figures["hemoglobin_at_12_weeks"] for size in (present, dose))
    as_advised = f", and {advised:.1f} as advised" if dose != present else ""
    yield (
        f"Twelve weeks on, hemoglobin is forecast at {unchanged:.1f} g/dL with no change{as_advised}. "
        f"The target is {settings.target_low:g} to {settings.target_high:g}."
    )
    if choice.is_limited:
        yield limit.rule
        if dose == present < limit.dose:
            yield "A higher dose would help, but no available size lies within that limit. Review the order."
    if dose > present > 0:
        yield "First check iron stores and blood pressure, and look for infection and blood loss."
    elif dose > present:
        yield "First check that nothing but a high hemoglobin was the reason for the interruption."
    yield f"{SIMULATION_ONLY} It is meant for adults on dialysis, and needs a prescriber's approval."


def _option(
    dose: float,
    outlook: Outlook,
    sd: Array,
    prescription: Prescription,
    rules: list[Ceiling],
    settings: HemoglobinSettings,
) -> DoseOption:
    course, levels = prescription.course, outlook.mean(dose)
    result = predictive(levels, sd)
    figures = {
        "hemoglobin_at_4_weeks": levels[1],
        "hemoglobin_at_12_weeks": levels[-1],
        "p_above_target": 1 - result.cdf(settings.target_high).min(),
        "p_below_target": result.cdf(settings.target_low).max(),
    }
    rounded = {name: round(float(value), 2) for name, value in figures.items()}
    option = dose_option(course.drug, dose, course.interval / HOUR, rounded, broken_rule(dose, rules))
    # An interruption keeps the order's interval, at which the dose will resume.
    return option.model_copy(update={"every_hours": course.interval / HOUR})


def _summary(advised: DoseOption, prescription: Prescription) -> str:
    agent, present = prescription.course.drug.label, prescription.present
    if not advised.dose:
        return f"Interrupt {agent}." if present else f"Keep {agent} on hold."
    if advised.dose == present:
        return f"Continue {agent} at {advised.label}."
    if not present:
        return f"Resume {agent} at {advised.label}."
    verb = "Raise" if advised.dose > present else "Reduce"
    return f"{verb} {agent} from {present:,g} to {advised.label}."
