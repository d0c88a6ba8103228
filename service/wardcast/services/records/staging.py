"""Stages a sender's changes to a record. Every interface's events pass through `receive`, which reconciles them."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypedDict, Unpack, cast

from wardcast.record.checks import check
from wardcast.record.events import Event, Order, identity
from wardcast.record.provenance import Interface, OrderNumber, Provenance, Said
from wardcast.record.versions import Outcome
from wardcast.services.context import App
from wardcast.services.records import duplicates
from wardcast.services.records.history import EventHistory
from wardcast.services.records.lookup import Lookup
from wardcast.services.records.renewals import renewals

SAME_STAMP = timedelta(milliseconds=1)
"""Timestamps closer than this count as equal."""


class Arrival(NamedTuple):
    """When a message first came, and its id if it is being replayed."""

    at: datetime
    replay_of: int | None = None


class Place(TypedDict, total=False):
    """The fields of `Provenance` that a reader knows."""

    group: str | None
    dosage: int
    series: str | None
    move: Any
    numbers: tuple[OrderNumber, ...]
    is_blood: bool | None
    has_sender_id: bool
    said: Said | None


class StagedRecord(Lookup):
    """Adds versions to the in-memory `history` and lists them in `received`. It writes nothing to the database."""

    def __init__(
        self,
        app: App,
        history: EventHistory,
        key: int,
        arrival: Arrival,
        interface: Interface = "fhir",
        source: str = "",
        now: float | None = None,
    ) -> None:
        super().__init__(history, key, interface, app.settings.timezone)
        self.app, self.arrival, self.source = app, arrival, source
        self.now = arrival.at.timestamp() if now is None else now
        self.received: list[tuple[Event, Outcome]] = []
        self.notes: list[str] = []
        self._sender = Provenance(interface, arrival.replay_of)

    def checked(self, event: Event) -> Any:
        return check(event, self.zone, self.app.clock())

    def provenance(
        self, precedence: Any = "by_time", original: str | None = None, **place: Unpack[Place]
    ) -> Provenance:
        return replace(self._sender, precedence=precedence, duplicates=original, **place)

    def add(self, event: Event, **place: Unpack[Place]) -> None:
        """Adds a message's version. Of two with the same timestamp, the later arrival wins."""
        event = self.checked(event)
        name, is_tie = identity(event), False
        versions = self.versions(event.kind, name)
        if versions and all(version.event.digest != event.digest for version in versions):
            newest = self.stamp(event.kind, name)
            ahead = event.updated_at - newest if event.updated_at and newest else None
            is_tie = ahead is not None and abs(ahead) < SAME_STAMP
            if (ahead is None or is_tie) and self.is_overtaken(event.kind, name):
                self.notes.append("Ignored: a later message has updated this event.")
                return
        self.receive(event, self.provenance("supersedes" if is_tie else "by_time", **place))

    def supersede(self, event: Event, **place: Unpack[Place]) -> None:
        """Makes this the event's current version, whatever the timestamps of earlier ones."""
        self.receive(self.checked(event), self.provenance("supersedes", **place))

    def receive(self, event: Event, provenance: Provenance | None = None) -> Outcome:
        """Adds a checked version. If it copies another interface's event, what it changes is passed on to that."""
        outcome = self._reconcile(event, provenance or self._sender)
        if event.kind == "order":
            self.link_renewals(identity(event))
        elif event.kind == "lab" and self.interface != "page" and "page" in self.history.interfaces:
            original = self.original("lab", identity(event))
            if name := duplicates.typed_copy(self, original):
                self._write(self.find("lab", name), self.provenance("supersedes", original))
        return outcome

    def link_renewals(self, name: str) -> None:
        for order in list(renewals(self, name)):
            self.amend(order)

    def amend(self, order: Order) -> None:
        """Adds what we have inferred of an order, which must not pass for another interface's word on it."""
        interface = self.versions("order", str(order.id))[-1].provenance.interface
        self._write(order, replace(self.provenance("supersedes"), interface=interface))

    def part_at(self, name: str, end: datetime) -> None:
        """An order that stops before its supposed copy starts is another order. Each is then matched anew."""
        original = self.original("order", name)
        names = [original, *self.copies_of("order", original)]
        starts = {each: self._start_as_sent(each) for each in names}
        is_later = {each: start >= end for each, start in starts.items()}
        parted = [each for each in names if is_later[each] != is_later[original]]
        if not parted or is_later[name] or any(self.origin("order", each).series for each in names):
            return
        order = self.find("order", original)
        if order.start < end <= starts[original] <= (order.end or starts[original]):
            self.amend(order.changed(start=starts[original]))
        for each in parted:
            self._link(each, None)
        for each in (*parted, original):
            if twin := duplicates.twin_of(self, each, end):
                self._link(each, twin)

    def _start_as_sent(self, name: str) -> datetime:
        """An earlier copy may have moved the order's start to its own."""
        versions = self.versions("order", name)
        own = [one.event for one in versions if one.provenance.interface == versions[0].provenance.interface]
        return cast(Order, own[-1]).start

    def _link(self, name: str, original: str | None) -> None:
        last = self.versions("order", name)[-1].provenance
        self._write(self.find("order", name), replace(last, precedence="supersedes", duplicates=original))

    def _reconcile(self, event: Event, provenance: Provenance) -> Outcome:
        kind, name = event.kind, identity(event)
        before = self.find(kind, name)
        if before is None:
            original, copies = duplicates.match(self, event)
            if original is not None:
                self._write(event, replace(provenance, duplicates=original))
                return self.add_from_copy(original, event)
            outcome = self.store(event, provenance)
            for copy in (self.find(kind, each) for each in copies):
                self._write(copy, self.provenance("supersedes", name))
            return outcome
        if isinstance(event, Order) and event.end:
            self.part_at(name, event.end)
        if (original := self.original(kind, name)) == name:
            outcome = self.store(event, provenance)
            if isinstance(event, Order) and self.find(kind, name).digest == event.digest != before.digest:
                self._write_all(duplicates.followers(self, name, event))
            return outcome
        outcome = self._write(event, replace(provenance, duplicates=original))
        if (after := self.find(kind, name)).digest != before.digest:
            return self._pass_on(event, duplicates.revised(self, original, before, after))
        self.received.append((event, outcome))
        return outcome

    def store(self, event: Event, provenance: Provenance) -> Outcome:
        """Adds a checked version that is reconciled already."""
        outcome = self._write(event, provenance)
        self.received.append((event, "unchanged" if provenance.duplicates else outcome))
        return outcome

    def add_from_copy(self, original: str, copy: Event) -> Outcome:
        if isinstance(copy, Order) and (later := duplicates.later_dosing(self, original, copy)):
            origin = self.origin("order", original)
            twin = duplicates.match_change(Lookup(self.history, self.key, origin.interface, self.zone), later, original)
            self._write(later, replace(origin, series=original, duplicates=twin, said=None))
        return self._pass_on(copy, duplicates.combined(self, original, copy))

    def is_overtaken(self, kind: str, event_id: str) -> bool:
        """Whether this is a replay, and a later message has already updated this event."""
        if (replaying := self.arrival.replay_of) is None:
            return False
        came = (self.arrival.at + timedelta(microseconds=1)).timestamp()
        return any(
            version.received_at > came
            if version.provenance.replay_of is None
            else version.provenance.replay_of > replaying
            for version in self.versions(kind, event_id)
        )

    def _pass_on(self, copy: Event, changes: list[Event]) -> Outcome:
        outcome = self._write_all(changes)
        self.received.append((copy, outcome))
        return outcome

    def _write_all(self, changes: list[Event]) -> Outcome:
        outcomes = [self._write(event, self.provenance("supersedes")) for event in changes]
        return "stored" if "stored" in outcomes else "unchanged"

    def _write(self, event: Event, provenance: Provenance) -> Outcome:
        return self.history.receive(event, self.key, self.source, self.now, provenance)
