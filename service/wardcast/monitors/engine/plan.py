"""One plan for a patient, from the drafts of every monitor that watches them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from wardcast.monitors.engine.actions import (
    OWN,
    Action,
    Draft,
    Opportunity,
    Situation,
    Step,
    Urgency,
    drugs_cut,
    goes_on,
    hazard_steps,
    removal,
    retest,
    sample,
    scheduled,
    step,
)
from wardcast.monitors.engine.advice import Decision
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import Flag
from wardcast.monitors.engine.lockstep import Steps, stepwise
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.events import Order, identity
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest
from wardcast.record.wording import listed

NOTHING_TO_CHANGE = "Nothing to change."
IF_WANTED = "before any change of dose"


class PlanBrief(Answer):
    """What the worklist and a webhook say of a plan."""

    summary: str
    first_action: Action | None


@dataclass(slots=True)
class Planned:
    summary: str
    steps: Sequence[Step] = ()
    """The most urgent first."""
    opportunity: Opportunity | None = None
    remarks: Sequence[str] = ()
    """What the summary says besides the steps."""
    retests: Sequence[DueTest] = ()
    """What its results call for, beside the monitors' schedules."""

    @property
    def brief(self) -> PlanBrief:
        return PlanBrief(summary=self.summary, first_action=self.steps[0].action if self.steps else None)

    @property
    def orders(self) -> list[Order]:
        return orders_of(self.steps)


def orders_of(steps: Iterable[Step]) -> list[Order]:
    """Two drugs of one combination tablet share an order, and the more urgent step decides what becomes of it."""
    first: dict[str, Order] = {}
    for order in (order for each in steps for order in each.orders):
        first.setdefault(identity(order), order)
    return list(first.values())


def plan_in_steps(
    monitors: Mapping[str, Monitor], state: ClinicalState, assessments: Mapping[str, Assessment]
) -> Steps[Planned]:
    """`assessments` are each monitor's of this state, at its default horizon."""
    if state.has_died:
        return Planned("The patient has died.")
    if not assessments:
        wanted = sample(state, "potassium", state.as_of, "A plan needs a sound, recent result.", deadline=IF_WANTED)
        return Planned(f"There is no result to plan from. {wanted.action.text}", [wanted])
    drafts = []
    for name, assessment in assessments.items():
        drafts.append((yield from _draft(monitors[name], state, assessment)))
        yield
    due = [scheduled(state, test) for assessment in assessments.values() for test in assessment.tests_due]
    yield
    steps = _merged([*(each for draft in drafts for each in draft.steps), *due])
    remarks = list(dict.fromkeys(remark for draft in drafts for remark in draft.remarks))
    opportunity = next((draft.opportunity for draft in drafts if draft.opportunity), None)
    if not remarks and all(_can_wait(each, state.as_of) for each in steps):
        flags = (flag for assessment in assessments.values() for flag in assessment.flags)
        remarks = [_named(flag) for flag in flags if flag.severity != "info"] or [NOTHING_TO_CHANGE]
    remarks += [aside for draft in drafts for aside in draft.asides]
    retests = [each.due for draft in drafts for each in draft.steps if each.due]
    return Planned(_summary(steps, remarks), steps, opportunity, remarks, retests)


def failed_plan(as_of: float) -> Planned:
    """What stands in for a plan that could not be made. It must not read as calm."""
    text = "No plan could be made: review the results and orders yourself."
    return Planned(text, [step("escalate", text, "The assessment or the plan failed.", OWN, as_of)])


def _draft(monitor: Monitor, state: ClinicalState, assessment: Assessment) -> Steps[Draft]:
    if assessment.has_failed:
        return Draft([*_flag_draft(state, assessment).steps, *failed_plan(state.as_of).steps])
    hazards = monitor.hazards(state)
    draft: Draft = yield from stepwise((monitor.spec.planning or default_draft)(Situation(state, assessment, hazards)))
    spec = monitor.spec
    if spec.dosing and spec.needs_enrolment and monitor.is_enrolled(state):
        return _with_advice(draft, spec, state, spec.dosing(state))
    return draft


def _with_advice(draft: Draft, spec: MonitorSpec[Any], state: ClinicalState, decision: Decision) -> Draft:
    """A plan is never calmer than the dose advice: it takes its hold and its next test, and points to any new dose."""
    steps, remarks, advised = list(draft.steps), list(draft.remarks), decision.advised
    uses = state.taking(spec.drug_classes[0])
    remarks += filter(None, [decision.caution, *(use.doubt and f"{use.doubt} Find out what is taken." for use in uses)])
    if (due := decision.next_sample_at) is not None:
        waits = decision.caution or (advised and not advised.dose)
        if waits and (newest := state.readings(spec.analyte).latest()):
            steps.append(retest(state, newest, due, decision.summary))
        elif uses or state.running(state.drugs(spec.drug_classes[0])):
            steps.append(sample(state, spec.analyte, due, decision.summary))
    if advised and advised.drug not in drugs_cut(draft.steps):
        if not advised.dose:
            for use in uses:
                meant = use._replace(courses=[each for each in use.courses if each.route not in decision.spared_routes])
                if meant.courses or (not use.courses and goes_on(state, use)):
                    steps.append(removal(state, "hold", meant, decision.summary))
        elif decision.changes_order:
            remarks.append(f"{spec.title}: a change of dose is advised, so read its dose advice.")
    return replace(draft, steps=steps, remarks=remarks)


def _named(flag: Flag) -> str:
    return f"{flag.title}: see its alert."


def default_draft(situation: Situation) -> Draft:
    state, assessment, hazards = situation
    flagged = _flag_draft(state, assessment)
    return Draft([*flagged.steps, *hazard_steps(state, hazards, not state.is_child)], flagged.remarks)


def _flag_draft(state: ClinicalState, assessment: Assessment) -> Draft:
    """What a monitor with no rule for its flags adds: a critical one is escalated, and a warning is named."""
    flags = [flag for flag in assessment.flags if not flag.caveat and flag.kind != "test_due"]
    return Draft(
        [
            step("escalate", f"{flag.title}: tell the prescriber now.", flag.message, OWN, state.as_of)
            for flag in flags
            if flag.severity == "critical"
        ],
        [_named(flag) for flag in flags if flag.severity == "warning"],
    )


def _merged(steps: Sequence[Step]) -> list[Step]:
    """One step for each drug that is cut, the first, with every reason; and for each analyte, the earliest test."""
    kept: dict[tuple[str, str], Step] = {}
    for each in steps:
        action = each.action
        if action.action == "test" and action.analyte:
            key = "test", action.analyte
        elif action.drug and each.urgency == Urgency.REMOVAL:
            key = "removal", action.drug
        else:
            key = action.action, action.text
        first = kept.setdefault(key, each)
        if key[0] == "test" and action.due_at < first.action.due_at:
            kept[key] = each._replace(urgency=min(each.urgency, first.urgency))
        elif key[0] != "test" and action.reason not in first.action.reason:
            reason = f"{first.action.reason} {action.reason}"
            kept[key] = first._replace(action=first.action.model_copy(update={"reason": reason}))
    return sorted(
        kept.values(), key=lambda each: (each.urgency, each.action.due_at.timestamp() if each.deadline else -math.inf)
    )


def _can_wait(each: Step, now: float) -> bool:
    return each.urgency == Urgency.FOLLOW_UP and each.action.due_at.timestamp() > now + 1


def _summary(steps: Sequence[Step], remarks: Sequence[str]) -> str:
    lead = [each for each in steps if each.urgency < Urgency.FOLLOW_UP]
    tests = [each for each in steps if each.urgency == Urgency.FOLLOW_UP]
    return " ".join([*(each.action.text for each in lead), *remarks, *_test_words(tests)])


def _test_words(tests: Sequence[Step]) -> Iterator[str]:
    for deadline, group in groupby(tests, key=lambda each: each.deadline):
        actions = [each.action for each in group]
        if deadline:
            yield f"Test {listed((action.analyte or '').replace('_', ' ') for action in actions)} {deadline}."
        else:
            yield from (action.text for action in actions)
