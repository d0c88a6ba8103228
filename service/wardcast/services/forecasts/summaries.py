"""An assessment in brief, as the worklist keeps it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import Field, TypeAdapter

from wardcast.alerts.urgency import NOT_ASSESSED, urgency
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.assessment import Assessment, Limits, UsedResult
from wardcast.monitors.engine.curve import Point
from wardcast.monitors.engine.flags import Flag
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.demographics import facts_at
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR, to_datetime

TREND_RESULTS = 8
TREND_STEPS = 4


class Summary(Answer):
    monitor: str
    urgency: float
    unit: str
    limits: Limits
    latest: UsedResult | None
    risk: dict[str, float] | None
    flags: list[Flag]
    results: list[tuple[datetime, float]] = Field(description="The last few, for a small trend.")
    forecast: list[Point] = Field(description="A few points of the trajectory, both ends included.")


SUMMARIES = TypeAdapter(list[Summary])


def summarise(assessment: Assessment, about: MonitorSpec[Any], timeline: Timeline) -> Summary:
    analytes = {about.analytes[0], assessment.latest.analyte} if assessment.latest else {about.analytes[0]}
    results = timeline.results(*analytes, since=timeline.as_of - about.chart_history_hours * HOUR)
    curve = assessment.curve
    places = sorted({(len(curve) - 1) * step // TREND_STEPS for step in range(TREND_STEPS + 1)}) if curve else []
    return Summary(
        monitor=about.name,
        urgency=urgency(assessment),
        unit=assessment.unit,
        limits=assessment.limits,
        latest=assessment.latest,
        risk=assessment.risk,
        flags=assessment.flags,
        results=[(to_datetime(result.time), result.value) for result in results[-TREND_RESULTS:]],
        forecast=curve.points(places),
    )


def is_assessed(summaries: Sequence[Summary]) -> bool:
    """Whether any monitor made a forecast, or had nothing to qualify."""
    return any(summary.forecast or not summary.flags for summary in summaries)


def urgency_of(summaries: Sequence[Summary]) -> float:
    return max([0.0 if is_assessed(summaries) else NOT_ASSESSED, *(summary.urgency for summary in summaries)])


class Person(Answer):
    """What a list says of a patient, so that the reader finds the right one."""

    bed: str | None = None
    age_years: float | None = None
    sex: str | None = None
    discharged_at: datetime | None = Field(None, description="Set while they are at home after a stay.")
    deceased_at: datetime | None = None


def person_in(timeline: Timeline) -> Person:
    facts = timeline.patient
    left = [stay.end for stay in timeline.record.stays if stay.end <= timeline.as_of and timeline.stay is None]
    return Person(
        bed=None if left else facts.bed,
        age_years=facts.age_years,
        sex=facts.sex,
        discharged_at=to_datetime(left[-1]) if left else None,
        deceased_at=facts.deceased_at,
    )


def ward_of(timeline: Timeline) -> str | None:
    """A patient at home belongs to their last ward, even if the discharge cleared it."""
    if timeline.patient.ward or timeline.stay:
        return timeline.patient.ward
    placed = [event for event in timeline.record.demographics if event.facts.ward]
    return facts_at(placed, timeline.record.encounters, timeline.as_of).ward
