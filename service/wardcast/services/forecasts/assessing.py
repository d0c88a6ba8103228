"""Calling a monitor. A fault in one must neither lose a write nor read as calm."""

import structlog

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.monitor import Monitor
from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.services.context import App


def at_present(record: Record, now: float) -> ClinicalState:
    """A sender's clock may run ahead of ours. The present then starts at its newest result, which is never hidden."""
    return ClinicalState(record, max(now, record.last_reported))


def is_enrolled(monitor: Monitor, timeline: Timeline) -> bool:
    return not monitor.spec.needs_enrolment or monitor.spec.name in timeline.patient.monitors


def assess(monitor: Monitor, timeline: Timeline, hours: int | None = None, model: str | None = None) -> Assessment:
    try:
        return monitor.assess(timeline, hours, model)
    except Exception:
        structlog.get_logger().exception("assessment_failed", monitor=monitor.spec.name)
        return monitor.failure(timeline, hours, model)


def watching(app: App, timeline: Timeline) -> list[Monitor]:
    return [
        monitor for monitor in app.monitors.values() if is_enrolled(monitor, timeline) and monitor.watches(timeline)
    ]
