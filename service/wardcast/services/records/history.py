"""Every version of a record's events. After a merge they belong to several patient ids."""

import math
from collections.abc import Iterable
from datetime import tzinfo

from wardcast.record.catalog import find_analyte
from wardcast.record.events import Encounter, Event, Lab, identity
from wardcast.record.record import WATCHED_AFTER_LAST_EVENT, Record
from wardcast.record.versions import Outcome, outcome_of, standing
from wardcast.storage.events import Version


class EventHistory:
    """Versions are grouped by patient id, since merged patients may have used one event id for different events."""

    def __init__(self, versions: Iterable[Version] = ()) -> None:
        self.versions: list[Version] = []
        self._by_id: dict[tuple[str, str], dict[int, list[Event]]] = {}
        for version in versions:
            self._add(version)

    def _add(self, version: Version) -> None:
        self.versions.append(version)
        by_patient = self._by_id.setdefault((version.event.kind, version.identity), {})
        by_patient.setdefault(version.patient_key, []).append(version.event)

    def current(self) -> list[Event]:
        """The current versions, withdrawn ones included. An event stored under both merged ids counts once."""
        events: list[Event] = []
        for by_patient in self._by_id.values():
            if len(by_patient) == 1:
                events += map(standing, by_patient.values())
            else:
                newest_last = sorted(map(standing, by_patient.values()), key=_stamp)
                events += {event.digest: event for event in newest_last}.values()
        return events

    def record(self, zone: tzinfo | None) -> Record:
        return Record(self.current(), zone, self._late_result_at())

    def _late_result_at(self) -> float:
        """When a result with no report time last arrived in the week after discharge. Other arrivals are backfill."""
        discharges = [
            (event.at.timestamp(), received_at)
            for _, _, event, _, received_at in self.versions
            if type(event) is Encounter and event.type == "discharge" and event.status != "withdrawn"
        ]
        if not discharges:
            return -math.inf
        left_at, _ = max(discharges)
        known_at = min(received_at for at, received_at in discharges if at == left_at)
        arrivals = (
            received_at
            for _, _, event, _, received_at in self.versions
            if known_at < received_at <= left_at + WATCHED_AFTER_LAST_EVENT and _has_no_report_time(event)
        )
        return max(arrivals, default=-math.inf)

    def versions_of(self, kind: str, event_id: str, patient_key: int) -> list[Event]:
        """The versions stored under this patient id, or failing that under another id of the record."""
        by_patient = self._by_id.get((kind, event_id), {})
        return by_patient.get(patient_key) or next(iter(by_patient.values()), [])

    def receive(self, event: Event, patient_key: int, source: str, now: float) -> Outcome:
        """Stores a new version under the same patient id as the event it corrects, so that an unmerge keeps both."""
        event_id = identity(event)
        earlier = self.versions_of(event.kind, event_id, patient_key)
        outcome, keep = outcome_of(event, earlier)
        if keep:
            by_patient = self._by_id.get((event.kind, event_id), {})
            # After a merge, demographics without an id are versioned per alias.
            shared = earlier and (event.id or event.kind != "demographic")
            keys = [key for key, own in by_patient.items() if standing(own).digest == standing(earlier).digest]
            for key in keys if shared else [patient_key]:
                self._add(Version(key, event_id, event, source, now))
        return outcome


def _has_no_report_time(event: Event) -> bool:
    if not isinstance(event, Lab) or event.status == "withdrawn":
        return False
    return event.reported_at is None and find_analyte(event.analyte) is not None


def _stamp(event: Event) -> float:
    return event.updated_at.timestamp() if event.updated_at else float("-inf")
