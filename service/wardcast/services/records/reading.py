"""Opening a patient's record to read it."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from pydantic import Field

from wardcast.monitors.assessment import Answer
from wardcast.record.timeline import Timeline
from wardcast.record.times import localize, to_datetime
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.assessing import at_present
from wardcast.services.pagination import Page
from wardcast.services.records.history import History
from wardcast.storage import events, patients
from wardcast.storage.patients import Alias


class PatientView(Answer):
    id: str = Field(description="After a merge, the surviving id.")
    merged_ids: list[str] = Field(description="The other ids that lead to this record.")
    birth_date: date | None
    age_years: float | None
    sex: str | None
    weight_kg: float | None
    height_cm: float | None
    ward: str | None
    indication: str | None
    conditions: list[str]
    monitors: list[str]
    genotypes: dict[str, str]
    admitted: bool


class EventView(Answer):
    kind: str
    id: str
    current: bool = Field(description="Whether this is the version that stands.")
    source: str
    received_at: datetime
    event: dict[str, Any]


@dataclass(frozen=True)
class Chart:
    alias: Alias
    history: History
    timeline: Timeline


def open_chart(app: App, patient_id: str, as_of: datetime | None = None, known_at: datetime | None = None) -> Chart:
    """Leaves the audit to the use case that shows something of it."""
    with app.database.reading() as db:
        alias = patients.get(db, patient_id)
        versions = events.load(db, [alias.record_key])[alias.record_key]
    if known_at is not None:
        received_by = localize(known_at, app.settings.timezone, "known_at").timestamp()
        versions = [version for version in versions if version.received_at <= received_by]
    history = History(versions)
    return Chart(alias, history, timeline_at(app, history, as_of))


def timeline_at(app: App, history: History, as_of: datetime | None) -> Timeline:
    record = history.record(app.settings.timezone)
    if as_of is None:
        return at_present(record, app.clock().timestamp())
    return Timeline(record, localize(as_of, app.settings.timezone, "as_of").timestamp())


def describe(app: App, chart: Chart) -> PatientView:
    alias, timeline = chart.alias, chart.timeline
    with app.database.reading() as db:
        others = [other.id for other in patients.aliases_of(db, [alias.record_key]) if other.key != alias.record_key]
    about = {"id": alias.record_id, "merged_ids": others, "admitted": timeline.stay is not None}
    return PatientView.model_validate(vars(timeline.patient) | about)


def read_patient(app: App, caller: Principal, patient_id: str) -> PatientView:
    chart = open_chart(app, patient_id)
    app.audit(caller, "patient.read", [chart.alias.key])
    return describe(app, chart)


def event_views(history: History) -> list[EventView]:
    current = set(map(id, history.current()))
    return [
        EventView(
            kind=version.event.kind,
            id=version.identity,
            current=id(version.event) in current,
            source=version.source,
            received_at=to_datetime(version.received_at),
            event=version.event.model_dump(mode="json", exclude_unset=True) | {"status": version.event.status},
        )
        for version in history.versions
    ]


def read_events(
    app: App, caller: Principal, patient_id: str, kind: str | None, all_versions: bool, cursor: int, limit: int
) -> Page[EventView]:
    chart = open_chart(app, patient_id)
    app.audit(caller, "events.read", [chart.alias.key])
    found = [
        (place, view)
        for place, view in enumerate(event_views(chart.history))
        if place >= cursor and kind in (None, view.kind) and (all_versions or view.current)
    ]
    following = str(found[limit][0]) if len(found) > limit else None
    return Page[EventView](items=[view for _, view in found[:limit]], next=following)
