"""Every version of a record's events. After a merge they belong to several patient ids."""

import math
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from copy import copy
from datetime import tzinfo
from itertools import islice
from typing import Any, Literal, NamedTuple, Self

from sqlalchemy import Connection

from wardcast.record.catalog import Drug
from wardcast.record.events import Event, Order, identity, time_of
from wardcast.record.gaps import Gap
from wardcast.record.likeness import drugs_in, minute, subjects_of
from wardcast.record.provenance import Interface, Provenance
from wardcast.record.record import BULK_KINDS, Record
from wardcast.record.versions import Outcome, Version, outcome_of, standing, with_version
from wardcast.services.records.layers import Layers
from wardcast.storage import events, messages

LONGEST_CHAIN_OF_COPIES = 8
BY_REST = Provenance()


class _Built(NamedTuple):
    record: Record
    versions: int
    """How many it was built from."""


class EventHistory:
    """Versions are grouped by patient id, since merged patients may have used one event id for different events."""

    def __init__(self, versions: Iterable[Version] = (), gaps: Sequence[Gap] = ()) -> None:
        self.gaps = gaps
        self._start(versions)

    def _start(self, versions: Iterable[Version]) -> None:
        self.versions: list[Version] = []
        self.interfaces: set[Interface] = set()
        self._by_id = Layers[tuple[str, str], dict[int, list[Version]]]()
        self._index = Layers[Hashable, dict[str, None]]()
        self._starts: dict[frozenset[Drug], list[tuple[float, str]]] = {}
        self._frame_ids: list[tuple[str, str]] = []
        self._indexed = 0
        self._has_copies = False
        self._built: _Built | None = None
        self._is_sharing = False
        self._owner = object()
        self.extend(versions)

    def fork(self) -> Self:
        """A copy that can take more versions. It shares all that it can, so this one must take no more."""
        other = copy(self)
        other._by_id, other._index, other._is_sharing = self._by_id.fork(), self._index.fork(), True
        other._owner = object()
        return other

    def settle(self, zone: tzinfo | None) -> None:
        """Readies it to be forked many times, from any thread."""
        self.record(zone)
        if self._indexed or len(self.interfaces) > 1:
            self._update_indexes()
        self._by_id.settle()
        self._index.settle()

    def _stop_sharing(self) -> None:
        if self._is_sharing:
            self.versions, self._frame_ids = self.versions.copy(), self._frame_ids.copy()
            self._starts = {drugs: starts.copy() for drugs, starts in self._starts.items()}
            self.interfaces, self._is_sharing = self.interfaces.copy(), False

    def extend(self, versions: Iterable[Version]) -> None:
        """Adds versions as they were stored."""
        self._stop_sharing()
        by_id = self._by_id
        for version in versions:
            key, event_id, event, _, _, provenance = version
            self.versions.append(version)
            self.interfaces.add(provenance.interface)
            self._has_copies |= provenance.duplicates is not None
            first, name = {key: [version]}, (type(event).kind, event_id)
            if (by_patient := by_id.setdefault(name, first)) is not first:
                by_id[name] = by_patient | {key: with_version(by_patient.get(key, ()), version, self._owner)}
            elif name[0] not in BULK_KINDS:
                self._frame_ids.append(name)

    def roll_back(self, count: int) -> None:
        """Forgets all but the first `count` versions."""
        if count < len(self.versions):
            self._start(self.versions[:count])

    def standing(self) -> list[Version]:
        """The version that stands of each id. An event stored under both merged ids counts once."""
        if len(by_id := self._by_id.values()) == len(self.versions):
            return self.versions.copy()
        return [version for by_patient in by_id for version in _standing_of(by_patient)]

    def stands(self, version: Version) -> bool:
        return any(one is version for one in _standing_of(self._versions((version.event.kind, version.identity))))

    def current(self) -> list[Event]:
        """The events as they stand, withdrawn ones included, and without the copies from other interfaces."""
        return self._counting(self.standing())

    def current_of(self, names: Iterable[tuple[str, str]]) -> list[Event]:
        """Those of `current` that have these kinds and ids."""
        return self._counting([version for name in names for version in _standing_of(self._versions(name))])

    def _counting(self, versions: list[Version]) -> list[Event]:
        if not self._has_copies:
            return [version.event for version in versions]
        return [self._counted(version) for version in versions if not self.is_copy(version)]

    def active(self, kind: Literal["demographic", "encounter"]) -> list[Any]:
        """The events of this kind that count."""
        found = (standing(own) for name in self._frame_ids if name[0] == kind for own in self._versions(name).values())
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
        return original is not None and self._by_id.get((version.event.kind, original)) is not None

    def original(self, kind: str, event_id: str, patient_key: int) -> str:
        """The id of the event that counts for this one: its own, unless it is a copy."""
        for _ in range(LONGEST_CHAIN_OF_COPIES):
            versions = self.versions_of(kind, event_id, patient_key)
            if not versions or not self.is_copy(versions[-1]):
                break
            event_id = str(versions[-1].provenance.duplicates)
        return event_id

    def record(self, zone: tzinfo | None) -> Record:
        """The same object for as long as nothing is added. After that, the last one is revised."""
        built, count = self._built, len(self.versions)
        if built is None or built.record.zone != zone or not built.versions:
            record = Record(self.current(), zone, self.gaps)
        elif built.versions == count and list(built.record.gaps) == list(self.gaps):
            return built.record
        else:
            record = self._revised(built)
        self._built = _Built(record, count)
        return record

    def _revised(self, built: "_Built") -> Record:
        added = self.versions[built.versions :]
        names = {(version.event.kind, version.identity): None for version in added}
        if self._has_copies:
            # A copy that counted for want of its original no longer does.
            names |= {(kind, each): None for kind, name in names for each in self.ids_by(kind, "duplicates", name)}
        bulk, is_new = [name for name in names if name[0] in BULK_KINDS], set(map(id, added))

        def before(name: tuple[str, str]) -> dict[int, list[Version]]:
            by_patient = self._versions(name).items()
            return {key: old for key, own in by_patient if (old := [one for one in own if id(one) not in is_new])}

        gone = [
            version.event
            for name in bulk
            for version in _standing_of(before(name))
            if not (version.provenance.duplicates and before((name[0], version.provenance.duplicates)))
        ]
        frame = self.current_of(self._frame_ids) if len(bulk) < len(names) else None
        return built.record.revised(gone, self.current_of(bulk), frame, self.gaps)

    def _versions(self, name: tuple[str, str]) -> dict[int, list[Version]]:
        return self._by_id.get(name) or {}

    def versions_of(self, kind: str, event_id: str, patient_key: int) -> list[Version]:
        """The versions stored under this patient id, or failing that under another id of the record."""
        by_patient = self._by_id.get((kind, event_id)) or {}
        return by_patient.get(patient_key) or next(iter(by_patient.values()), [])

    def ids_by(self, kind: str, index: str, value: Hashable = None, most: int | None = None) -> list[str]:
        """The ids that have a version with this value in one of the indexes of `_entries`, or the last `most`."""
        if index == "all":
            return [name for own, name in self._frame_ids if own == kind]
        self._update_indexes()
        return list(islice(reversed(self._index.get((kind, index, value)) or {}), most))[::-1]

    def orders_around(self, order: Order, each_side: int) -> list[str]:
        """The ids of the orders for the same ingredients that start nearest to this one."""
        self._update_indexes()
        starts = self._starts.get(drugs_in(order), [])
        place = bisect_left(starts, (order.start.timestamp(),))
        return list(dict.fromkeys(name for _, name in starts[max(0, place - each_side) : place + each_side]))

    def _update_indexes(self) -> None:
        if self._indexed == len(self.versions):
            return
        self._stop_sharing()
        for version in self.versions[self._indexed :]:
            for entry in _entries(version):
                names = self._index.get(key := (version.event.kind, *entry)) or {}
                self._index[key] = names | {version.identity: None}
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
        if keep and not earlier:
            self.extend([new])
        elif keep:
            by_patient = self._versions((event.kind, new.identity))
            # After a merge, demographics without an id are versioned per alias.
            shared = event.id or event.kind != "demographic"
            digest = standing(earlier).event.digest
            keys = [key for key, own in by_patient.items() if standing(own).event.digest == digest]
            self.extend([new._replace(patient_key=key) for key in (keys if shared else [patient_key])])
        return outcome


def load_records(db: Connection, record_keys: Collection[int], zone: tzinfo | None) -> dict[int, Record]:
    """To be read once. It is quicker than keeping the histories."""
    gaps, loaded = messages.gaps_of(db, record_keys), events.load_apart(db, record_keys).items()
    return {key: Record(EventHistory(linked).current(), zone, gaps[key], plain) for key, (linked, plain) in loaded}


def _entries(version: Version) -> Iterator[tuple[str, Hashable]]:
    event, provenance = version.event, version.provenance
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


def _standing_of(by_patient: dict[int, list[Version]]) -> Iterable[Version]:
    if len(by_patient) == 1:
        return map(standing, by_patient.values())
    newest_last = sorted(map(standing, by_patient.values()), key=_stamp)
    return {version.event.digest: version for version in newest_last}.values()


def _stamp(version: Version) -> float:
    return version.event.updated_at.timestamp() if version.event.updated_at else -math.inf
