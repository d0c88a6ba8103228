"""Every version of a record's events. After a merge they belong to several patient ids."""

import math
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import islice
from typing import Any, Literal

from sqlalchemy import Connection

from wardcast.record.catalog import Drug
from wardcast.record.events import Event, Order, identity, time_of
from wardcast.record.gaps import Gap
from wardcast.record.likeness import drugs_in, minute, subjects_of
from wardcast.record.provenance import Interface, Provenance
from wardcast.record.record import Record
from wardcast.record.versions import Outcome, Version, outcome_of, standing
from wardcast.storage import events, messages

LONGEST_CHAIN_OF_COPIES = 8
BY_REST = Provenance()


class EventHistory:
    """Versions are grouped by patient id, since merged patients may have used one event id for different events."""

    def __init__(self, versions: Iterable[Version] = (), gaps: Sequence[Gap] = ()) -> None:
        self.gaps = gaps
        self._start(versions)

    def _start(self, versions: Iterable[Version]) -> None:
        self.versions: list[Version] = []
        self.interfaces: set[Interface] = set()
        self._by_id: dict[tuple[str, str], dict[int, list[Version]]] = {}
        self._index: dict[Hashable, dict[str, None]] = {}
        self._starts: dict[frozenset[Drug], list[tuple[float, str]]] = {}
        self._indexed = 0
        self._has_copies = False
        for version in versions:
            self._add(version)

    def _add(self, version: Version) -> None:
        self.versions.append(version)
        self.interfaces.add(version.provenance.interface)
        self._has_copies |= version.provenance.duplicates is not None
        by_patient = self._by_id.setdefault((version.event.kind, version.identity), {})
        by_patient.setdefault(version.patient_key, []).append(version)

    def roll_back(self, count: int) -> None:
        """Forgets all but the first `count` versions."""
        if count < len(self.versions):
            self._start(self.versions[:count])

    def standing(self) -> list[Version]:
        """The version that stands of each id. An event stored under both merged ids counts once."""
        found: list[Version] = []
        for by_patient in self._by_id.values():
            if len(by_patient) == 1:
                found += map(standing, by_patient.values())
            else:
                newest_last = sorted(map(standing, by_patient.values()), key=_stamp)
                found += {version.event.digest: version for version in newest_last}.values()
        return found

    def current(self) -> list[Event]:
        """The events as they stand, withdrawn ones included, and without the copies from other interfaces."""
        if not self._has_copies:
            return [version.event for version in self.standing()]
        return [self._counted(version) for version in self.standing() if not self.is_copy(version)]

    def active(self, kind: Literal["demographic", "encounter"]) -> list[Any]:
        """The events of this kind that count."""
        found = (standing(own) for name in self.ids_by(kind, "all") for own in self._by_id[kind, name].values())
        return [version.event for version in found if version.event.status != "withdrawn" and not self.is_copy(version)]

    def _counted(self, version: Version) -> Event:
        """An order that replaces a copy replaces its original."""
        order = version.event
        if not isinstance(order, Order) or order.replaces is None:
            return order
        replaced = self.original("order", order.replaces, version.patient_key)
        if replaced == order.replaces:
            return order
        return order.changed(id=version.identity, replaces=None if replaced == version.identity else replaced)

    def is_copy(self, version: Version) -> bool:
        """After an unmerge its original may be in another record, and it then counts again."""
        original = version.provenance.duplicates
        return original is not None and (version.event.kind, original) in self._by_id

    def original(self, kind: str, event_id: str, patient_key: int) -> str:
        """The id of the event that counts for this one: its own, unless it is a copy."""
        for _ in range(LONGEST_CHAIN_OF_COPIES):
            versions = self.versions_of(kind, event_id, patient_key)
            if not versions or not self.is_copy(versions[-1]):
                break
            event_id = str(versions[-1].provenance.duplicates)
        return event_id

    def record(self, zone: tzinfo | None) -> Record:
        return Record(self.current(), zone, self.gaps)

    def versions_of(self, kind: str, event_id: str, patient_key: int) -> list[Version]:
        """The versions stored under this patient id, or failing that under another id of the record."""
        by_patient = self._by_id.get((kind, event_id), {})
        return by_patient.get(patient_key) or next(iter(by_patient.values()), [])

    def ids_by(self, kind: str, index: str, value: Hashable = None, most: int | None = None) -> list[str]:
        """The ids that have a version with this value in one of the indexes of `_entries`, or the last `most`."""
        self._update_indexes()
        return list(islice(reversed(self._index.get((kind, index, value), {})), most))[::-1]

    def orders_around(self, order: Order, each_side: int) -> list[str]:
        """The ids of the orders for the same ingredients that start nearest to this one."""
        self._update_indexes()
        starts = self._starts.get(drugs_in(order), [])
        place = bisect_left(starts, (order.start.timestamp(),))
        return list(dict.fromkeys(name for _, name in starts[max(0, place - each_side) : place + each_side]))

    def _update_indexes(self) -> None:
        for version in self.versions[self._indexed :]:
            for entry in _entries(version):
                self._index.setdefault((version.event.kind, *entry), {})[version.identity] = None
            if isinstance(order := version.event, Order):
                starts, start = (
                    self._starts.setdefault(drugs_in(order), []),
                    (order.start.timestamp(), version.identity),
                )
                place = bisect_left(starts, start)
                if starts[place : place + 1] != [start]:
                    starts.insert(place, start)
        self._indexed = len(self.versions)

    def receive(
        self,
        event: Event,
        patient_key: int = 0,
        source: str = "",
        now: float = math.inf,
        provenance: Provenance = BY_REST,
    ) -> Outcome:
        """Stores a new version under the same patient id as the event it corrects, so that an unmerge keeps both."""
        new = Version(patient_key, identity(event), event, source, now, provenance)
        earlier = self.versions_of(event.kind, new.identity, patient_key)
        outcome, keep = outcome_of(new, earlier)
        if keep:
            by_patient = self._by_id.get((event.kind, new.identity), {})
            # After a merge, demographics without an id are versioned per alias.
            shared = earlier and (event.id or event.kind != "demographic")
            digest = earlier and standing(earlier).event.digest
            keys = [key for key, own in by_patient.items() if standing(own).event.digest == digest]
            for key in keys if shared else [patient_key]:
                self._add(new._replace(patient_key=key))
        return outcome


def load_histories(db: Connection, record_keys: Collection[int]) -> dict[int, EventHistory]:
    gaps = messages.gaps_of(db, record_keys)
    return {key: EventHistory(versions, gaps[key]) for key, versions in events.load(db, record_keys).items()}


def _entries(version: Version) -> Iterator[tuple[str, Hashable]]:
    event, provenance = version.event, version.provenance
    if event.kind in ("demographic", "encounter"):
        yield "all", None
    if isinstance(event, Order):
        yield from (("number", number.number) for number in provenance.numbers)
    elif time := time_of(event):
        yield from (("minute", (minute(time), subject)) for subject in subjects_of(event))
    if provenance.group:
        yield "group", provenance.group
    if provenance.series:
        yield "series", provenance.series
    if provenance.duplicates:
        yield "duplicates", provenance.duplicates


def _stamp(version: Version) -> float:
    return version.event.updated_at.timestamp() if version.event.updated_at else -math.inf
