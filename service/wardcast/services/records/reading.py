"""Opening a patient's record to read it."""

from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from typing import Any

from pydantic import Field

from wardcast.monitors.engine.answer import Answer
from wardcast.record.provenance import Provenance
from wardcast.record.timeline import Timeline
from wardcast.record.times import localize, to_datetime
from wardcast.record.versions import Version
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.assessing import at_present
from wardcast.services.pagination import Page
from wardcast.services.records.history import EventHistory
from wardcast.storage import patients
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
    bed: str | None
    deceased_at: datetime | None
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
    provenance: Provenance
    received_at: datetime
    event: dict[str, Any]


@dataclass(frozen=True)
class OpenedRecord:
    alias: Alias
    history: EventHistory
    timeline: Timeline


def open_record(
    app: App, patient_id: str, as_of: datetime | None = None, known_at: datetime | None = None
) -> OpenedRecord:
    """Loads a patient's record. It writes no audit entry: the caller must, if it shows any of the data."""
    with app.database.reading() as db:
        alias = patients.get(db, patient_id)
        history = app.records.load(db, alias).history.fork()
    if as_of is None and known_at is None:
        record = history.record(app.settings.timezone)
        if state := app.records.recent_state(alias.record_key, record, app.clock().timestamp()):
            return OpenedRecord(alias, history, state)
    if known_at is not None:
        received_by = localize(known_at, app.settings.timezone, "known_at").timestamp()
        versions = [version for version in history.versions if version.received_at <= received_by]
        gaps = [gap for gap in history.gaps if gap.received_at <= received_by]
        if (len(versions), len(gaps)) != (len(history.versions), len(history.gaps)):
            history = EventHistory(versions, gaps)
    return OpenedRecord(alias, history, timeline_at(app, history, as_of))


def timeline_at(app: App, history: EventHistory, as_of: datetime | None) -> Timeline:
    record = history.record(app.settings.timezone)
    if as_of is None:
        return at_present(record, app.clock().timestamp())
    return Timeline(record, localize(as_of, app.settings.timezone, "as_of").timestamp())


def describe(app: App, opened: OpenedRecord) -> PatientView:
    alias, timeline = opened.alias, opened.timeline
    with app.database.reading() as db:
        others = [other.id for other in patients.aliases_of(db, [alias.record_key]) if other.key != alias.record_key]
    about = {"id": alias.record_id, "merged_ids": others, "admitted": timeline.stay is not None}
    return PatientView.model_validate(vars(timeline.patient) | about)


def read_patient(app: App, caller: Principal, patient_id: str) -> PatientView:
    opened = open_record(app, patient_id)
    app.audit(caller, "patient.read", [opened.alias.key])
    return describe(app, opened)


def event_views(history: EventHistory) -> list[EventView]:
    return [_view(history, version) for version in history.versions]


def _is_current(history: EventHistory, version: Version) -> bool:
    """A copy is not current, unless it is withdrawn, and so plainly counts for nothing."""
    return history.stands(version) and (version.event.status == "withdrawn" or not history.is_copy(version))


def _view(history: EventHistory, version: Version) -> EventView:
    return EventView(
        kind=version.event.kind,
        id=version.identity,
        current=_is_current(history, version),
        source=version.source,
        provenance=version.provenance,
        received_at=to_datetime(version.received_at),
        event=version.event.model_dump(mode="json", exclude_unset=True) | {"status": version.event.status},
    )


def read_events(
    app: App, caller: Principal, patient_id: str, kind: str | None, all_versions: bool, cursor: int, limit: int
) -> Page[EventView]:
    opened = open_record(app, patient_id)
    app.audit(caller, "events.read", [opened.alias.key])
    history, versions = opened.history, opened.history.versions
    matching = (
        place
        for place in range(cursor, len(versions))
        if kind in (None, versions[place].event.kind) and (all_versions or _is_current(history, versions[place]))
    )
    found = list(islice(matching, limit + 1))
    following = str(found[limit]) if len(found) > limit else None
    return Page[EventView](items=[_view(history, versions[place]) for place in found[:limit]], next=following)
