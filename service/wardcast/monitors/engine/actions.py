"""A plan's actions, each with the orders that would carry it out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from pydantic import Field

from wardcast.monitors.engine.answer import Answer, empty
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.hazards import Match
from wardcast.record.catalog import ANALYTES, Drug
from wardcast.record.courses import ingredients
from wardcast.record.events import Order
from wardcast.record.medication import Use
from wardcast.record.regimens import held, next_due, stopped
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest, repeat_due
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.wording import drug_names, when

ActionKind = Literal["escalate", "stop", "hold", "switch", "reduce", "continue", "raise", "start", "give", "test"]
Done = Literal[ActionKind, "none"]
"""What an answer to an alert can say was done."""
Removal = Literal["stop", "hold", "switch"]
OWN = "wardcast"
"""The source of a rule that no label or guideline states."""


class Action(Answer):
    action: ActionKind
    text: str = Field(description="The instruction, as a sentence.")
    drug: str | None = None
    analyte: str | None = Field(None, description="For `test`. It is null for an ECG.")
    dose: float | None = None
    unit: str | None = None
    route: str | None = None
    every_hours: float | None = None
    doses: int | None = Field(None, description="For `give`: how many, so that a course always ends.")
    over_hours: float | None = Field(None, description="For an infusion: how long each dose takes.")
    due_at: datetime = Field(description="When to begin. For a test, the latest time for the sample.")
    not_before: datetime | None = Field(None, description="For a test: a sample taken earlier does not count.")
    order_ids: list[str] = empty(list, "The orders that it ends, holds or replaces.")
    reason: str
    source: str = Field(description='The rule set and its version, or "wardcast" for a rule of our own.')


class Urgency(IntEnum):
    """An action's place in a plan. Those of one place keep the order in which they were made."""

    EMERGENCY = 0
    AT_ONCE = 1
    REMOVAL = 2
    TREATMENT = 3
    REFERRAL = 4
    TITRATION = 5
    FOLLOW_UP = 6


_URGENCY: dict[ActionKind, Urgency] = {
    "escalate": Urgency.EMERGENCY,
    **dict.fromkeys(("stop", "hold", "switch", "reduce"), Urgency.REMOVAL),
    "give": Urgency.TREATMENT,
    **dict.fromkeys(("start", "raise", "continue"), Urgency.TITRATION),
    "test": Urgency.FOLLOW_UP,
}


class Step(NamedTuple):
    action: Action
    urgency: Urgency
    orders: Sequence[Order] = ()
    """New orders, and new versions of old ones."""
    deadline: str = ""
    """For a test: "now", "by 3 Mar 08:00 UTC" and the like."""
    due: DueTest | None = None
    """For a test that is due whether or not the rest of the plan is followed."""


class Opportunity(Answer):
    change: Literal["start", "restart", "raise"]
    present_daily_dose: float
    action: Action
    valid_until: datetime = Field(description="When the results behind it are no longer recent.")


@dataclass(slots=True)
class Draft:
    """One monitor's part of a plan."""

    steps: Sequence[Step] = ()
    remarks: Sequence[str] = ()
    """Sentences for the summary, such as why no dose is given."""
    opportunity: Opportunity | None = None
    asides: Sequence[str] = ()
    """Remarks that call for nothing, and so may stand beside "Nothing to change"."""


class Situation(NamedTuple):
    """What a monitor plans from. All of it has been worked out already."""

    state: ClinicalState
    assessment: Assessment
    hazards: Sequence[Match]


def step(
    kind: ActionKind,
    text: str,
    reason: str,
    source: str,
    due_at: float,
    *,
    orders: Sequence[Order] = (),
    urgency: Urgency | None = None,
    **fields: Any,
) -> Step:
    action = Action(action=kind, text=text, reason=reason, source=source, due_at=to_datetime(due_at), **fields)
    return Step(action, _URGENCY[kind] if urgency is None else urgency, orders)


def sample(
    state: ClinicalState,
    analyte: str,
    due_at: float,
    reason: str,
    source: str = OWN,
    *,
    not_before: float | None = None,
    deadline: str | None = None,
    urgency: Urgency = Urgency.FOLLOW_UP,
) -> Step:
    """A test. Its words do not change as time passes, until it is due."""
    due_at = max(due_at, state.as_of)
    if deadline is None:
        deadline = "now" if due_at == state.as_of else f"{'at' if due_at == not_before else 'by'} {when(state, due_at)}"
    earliest = to_datetime(not_before) if not_before and not_before > state.as_of else None
    text = f"Test {analyte.replace('_', ' ')} {deadline}."
    made = step("test", text, reason, source, due_at, urgency=urgency, analyte=analyte, not_before=earliest)
    return Step(made.action, urgency, deadline=deadline)


def retest(state: ClinicalState, result: Result, due_at: float, reason: str, source: str = OWN, of: str = "") -> Step:
    """A test that this result calls for, and so is also among the tests due. `of` names another analyte."""
    analyte = ANALYTES[result.analyte].measures
    due = repeat_due(state, analyte, result, due_at - result.time)
    if of:
        last = state.readings(of).last_sound
        due = due._replace(analyte=of, last_at=last and last.time)
    return sample(state, due.analyte, due_at, reason, source)._replace(due=due)


def scheduled(state: ClinicalState, test: DueTest) -> Step:
    return sample(state, test.analyte, test.due_at, f"It is due because of {test.reason}.", not_before=test.not_before)


def removal(state: ClinicalState, kind: Removal, use: Use, reason: str, source: str = OWN, text: str = "") -> Step:
    """What a switch puts in the drug's place is the prescriber's choice, so its orders only stop it."""
    orders = [(held if kind == "hold" else stopped)(course, state.as_of) for course in use.courses]
    return step(
        kind,
        text or f"{kind.capitalize()} {use.label}.",
        " ".join(filter(None, [reason, None if (use.doubt or "") in reason else use.doubt, also_ended(use)])),
        source,
        state.as_of,
        orders=orders,
        drug=use.drug.name,
        order_ids=[course.id for course in use.courses],
    )


def also_ended(use: Use) -> str | None:
    """A sentence, if its orders are for a combination, whose other drugs would go with it."""
    others = {drug for course in use.courses for drug, _ in ingredients(course.order)} - {use.drug}
    return f"The same order holds {drug_names(others)}: order that apart, if it is to go on." if others else None


def drugs_cut(steps: Iterable[Step]) -> set[str | None]:
    """The names of the drugs that these steps stop, hold, switch or reduce."""
    return {each.action.drug for each in steps if each.urgency == Urgency.REMOVAL}


def goes_on(state: ClinicalState, use: Use) -> bool:
    """Whether there is something to stop: an order, or doses that are charted with none."""
    if use.courses or not use.given:
        return bool(use.courses)
    last = use.given[-1]
    was_ordered = any(c.start - HOUR <= last.time <= c.end + HOUR for c in state.courses([use.drug]))
    return not was_ordered


def to_hospital(state: ClinicalState) -> str:
    """A sentence to follow an emergency's action. A site that sends no encounters may have the patient on a ward."""
    return "" if state.in_hospital else " If they are at home, send them to hospital."


def hazard_steps(state: ClinicalState, matches: Iterable[Match], may_dose: bool) -> Iterator[Step]:
    """An action for each drug of each hazardous order."""
    for match in matches:
        row, now = match.row, state.as_of
        if row.severity == "critical":
            yield step("escalate", "Assess the patient now.", match.reason, match.source, now)
            if row.monitor in ANALYTES and any(use.given for use in filter(None, map(state.use, match.drugs))):
                yield sample(state, row.monitor, now, match.reason, match.source, urgency=Urgency.AT_ONCE)
        if match.result and ANALYTES[match.result.analyte].measures != row.monitor:
            yield sample(state, match.result.analyte, match.result.time + DAY, match.reason, match.source)
        for drug in match.drugs:
            use = state.use(drug)
            text = match.lead if len(match.drugs) == 1 else row.lead.replace("{drugs}", (use or drug).label)
            if row.action == "start" and may_dose and (again := _ordered_again(state, match, drug, text)):
                yield again
            elif row.action == "test":
                yield step("test", text, match.reason, match.source, now, urgency=Urgency.AT_ONCE)
            elif row.action == "start" or row.action == "give":
                # A row states no dose, and a plan gives none that its protocol does not.
                ask = f"Ask the prescriber to review {drug.label}."
                yield step("escalate", ask, match.reason, match.source, now, urgency=Urgency.REFERRAL)
            elif use is None or not goes_on(state, use):
                yield sample(state, row.monitor if row.monitor in ANALYTES else "creatinine", now, match.message)
            elif row.action == "reduce":
                yield _slowed(state, match, use, text)
            elif row.action == "stop" and _rests_on_doubt(state, match):
                yield removal(state, "hold", use, match.reason, match.source, f"Hold {use.label} until the repeat.")
            else:
                yield removal(state, row.action, use, match.reason, match.source, text)


def _rests_on_doubt(state: ClinicalState, match: Match) -> bool:
    result = match.result
    return result is not None and state.readings(ANALYTES[result.analyte].measures).doubt(result) is not None


def _ordered_again(state: ClinicalState, match: Match, drug: Drug, text: str) -> Step | None:
    """At the dose of its last regular order."""
    regular = [course for course in state.courses([drug]) if course.repeats and course.amount]
    if match.row.target or not regular:
        return None
    last, use = regular[-1], state.use(drug)
    dosage = {"dose": last.amount, "unit": drug.unit, "route": last.route, "every_hours": last.interval / HOUR}
    order = Order.model_validate({"drug": drug.name, "start": to_datetime(state.as_of), **dosage})
    old = use.courses if use else []
    orders = [*(stopped(course, state.as_of) for course in old), order]
    fields = {"drug": drug.name, "order_ids": [course.id for course in old], **dosage}
    return step("start", text, match.reason, match.source, state.as_of, orders=orders, urgency=None, **fields)


def _slowed(state: ClinicalState, match: Match, use: Use, text: str) -> Step:
    """Each infusion that is too fast goes on at the row's rate, which is an adult's."""
    rate, orders, ids = match.row.slow_to or match.row.faster_than, [], []
    fields: dict[str, Any] = {}
    for course, due in next_due(state, use.drug) if rate and not state.is_child else ():
        ends = course.infused_until(due)
        if not (rate and course.amount and ends) or course.amount * HOUR / (ends - due) <= rate:
            continue
        hours = course.amount / rate
        every = max(hours, course.interval / HOUR) if course.repeats else None
        fields = {
            "dose": course.amount,
            "unit": use.drug.unit,
            "route": "iv",
            "every_hours": every,
            "over_hours": hours,
        }
        end = course.order.end if course.repeats else None
        slower = Order.model_validate({"drug": use.drug.name, "start": to_datetime(due), "end": end, **fields})
        orders += [stopped(course, state.as_of), slower]
        ids.append(course.id)
    about = {"drug": use.drug.name, "order_ids": ids, **(fields if len(ids) == 1 else {})}
    return step("reduce", text, match.reason, match.source, state.as_of, orders=orders, **about)
