"""Calling a monitor. A fault in one must neither lose a write nor read as calm."""

from contextlib import suppress

import structlog

from wardcast.errors import TooLargeError
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import failure
from wardcast.monitors.engine.lockstep import Steps
from wardcast.monitors.engine.monitor import Monitor
from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import TOO_MANY_DOSES, Timeline
from wardcast.services.context import App

OVERLOADED = failure("Too many orders to assess", TOO_MANY_DOSES)


def at_present(record: Record, now: float) -> ClinicalState:
    """A sender's clock may run ahead of ours. The present then starts at its newest result, which is never hidden."""
    return ClinicalState(record, max(now, record.last_reported))


def assess(
    monitor: Monitor, timeline: Timeline, hours: int | None = None, model: str | None = None, explained: bool = True
) -> Assessment:
    try:
        return monitor.assess(timeline, hours, model, explained)
    except TooLargeError:
        return monitor.failure(timeline, hours, model, OVERLOADED)
    except Exception:
        structlog.get_logger().exception("assessment_failed", monitor=monitor.spec.name)
        return monitor.failure(timeline, hours, model)


def assess_in_steps(monitor: Monitor, state: ClinicalState) -> Steps[Assessment]:
    """For what is stored, and so with no explanation."""
    with suppress(Exception):  # `assess` meets the fault again, and handles it
        yield from monitor.prepare(state)
    return assess(monitor, state, explained=False)


def watching(app: App, timeline: Timeline) -> list[Monitor]:
    return [monitor for monitor in app.monitors.values() if monitor.runs_for(timeline) and monitor.watches(timeline)]
