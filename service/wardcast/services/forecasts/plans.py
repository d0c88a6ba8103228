"""A patient's plan: in full when it is asked for, and in brief as each reassessment stores it."""

from collections.abc import Mapping
from datetime import datetime

import structlog
from pydantic import Field

from wardcast.alerts.watch import Watch, watch
from wardcast.monitors.engine.actions import Action
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.lockstep import Steps, finished
from wardcast.monitors.engine.plan import Planned, failed_plan, plan_in_steps
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.regimens import MAX_ORDERS, Regimen, under
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import to_datetime
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.assessing import assess
from wardcast.services.records.reading import open_record


class Plan(Answer):
    as_of: datetime
    summary: str
    actions: list[Action] = Field(description="The most urgent first.")
    remarks: list[str] = Field(description="What `summary` says besides the actions, such as why no dose is given.")
    regimen: Regimen | None = Field(description="The plan's orders, as a what-if. Null if it changes none.")
    forecast: Assessment | None = Field(description="Of potassium: what posting `regimen` to `/what-if` gives.")


def planning(app: App, seen: Watch) -> Steps[Planned]:
    """A fault in planning must neither lose a write nor read as calm."""
    try:
        return (yield from plan_in_steps(app.monitors, seen.state, seen.assessments))
    except Exception:
        structlog.get_logger().exception("plan_failed")
        return failed_plan(seen.state.as_of)


def plan_for(app: App, timeline: Timeline, known: Mapping[str, Assessment] | None = None) -> Plan:
    """`known` holds any assessments of this timeline that are made already, at their default horizons."""
    state, known = ClinicalState.of(timeline), known or {}
    seen = watch(app.monitors, state, lambda one: known.get(one.spec.name) or assess(one, state))
    made = finished(planning(app, seen))
    orders = made.orders
    regimen = Regimen(name="The plan", orders=tuple(orders)) if 0 < len(orders) <= MAX_ORDERS else None
    return Plan(
        as_of=to_datetime(state.as_of),
        summary=made.summary,
        actions=[step.action for step in made.steps],
        remarks=list(made.remarks),
        regimen=regimen,
        forecast=assess(app.monitor(DEFAULT_MONITOR), under(state, regimen)) if regimen else None,
    )


def read_plan(
    app: App, caller: Principal, patient_id: str, as_of: datetime | None = None, known_at: datetime | None = None
) -> Plan:
    opened = open_record(app, patient_id, as_of, known_at)
    plan = plan_for(app, opened.timeline)
    app.audit(caller, "plan.read", [opened.alias.key])
    return plan
