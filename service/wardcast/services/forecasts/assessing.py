"""Calling a monitor. A fault in one must neither lose a write nor read as calm."""

import structlog

from wardcast.monitors.assessment import CANNOT_ASSESS, Assessment, Flag, Limits, ModelInfo
from wardcast.monitors.protocol import Monitor
from wardcast.record.record import Record
from wardcast.record.timeline import Timeline
from wardcast.record.times import to_datetime

FAILED = Flag(
    code=CANNOT_ASSESS,
    severity="warning",
    title="Assessment failed",
    message="The assessment failed, so nothing can be said. Read the results themselves, and tell your IT department.",
)


def at_present(record: Record, now: float) -> Timeline:
    """A sender's clock may run ahead of ours. The present then starts at its newest result, which is never hidden."""
    return Timeline(record, max(now, record.last_reported))


def is_enrolled(monitor: Monitor, timeline: Timeline) -> bool:
    return not monitor.description.needs_enrolment or monitor.description.name in timeline.patient.monitors


def assess(monitor: Monitor, timeline: Timeline, hours: int | None = None, model: str | None = None) -> Assessment:
    about = monitor.description
    hours, model = hours or about.default_horizon_hours, model or about.models[0]
    try:
        return monitor.assess(timeline, hours, model)
    except Exception:
        structlog.get_logger().exception("assessment_failed", monitor=about.name)
    return Assessment(
        monitor=about.name,
        as_of=to_datetime(timeline.as_of),
        horizon_hours=hours,
        model=ModelInfo(name=model, version=monitor.version, evidence="The model did not run."),
        unit="",
        limits=Limits(),
        latest=None,
        trajectory=[],
        risk=None,
        flags=[FAILED],
    )


def has_failed(assessment: Assessment) -> bool:
    return FAILED in assessment.flags
