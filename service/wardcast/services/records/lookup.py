"""Finds the stored events near an inbound one: by id, group, time or drug, and never by a scan of the record."""

from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import count
from typing import Any

from wardcast.record.demographics import Facts, facts_at
from wardcast.record.events import Demographic, Event, Order, time_of
from wardcast.record.likeness import minute, subjects_of
from wardcast.record.provenance import Interface, Provenance
from wardcast.record.stays import Stay, stays_from
from wardcast.record.versions import Version, standing
from wardcast.services.records.history import EventHistory

ONE_MINUTE = timedelta(minutes=1)
MOST_NEAR = 24
"""How many events of one minute, or orders on each side, an inbound one is compared with."""


class Lookup:
    """A record as one interface sees it. Events are given as they stand, with their id set, and copies among them."""

    def __init__(self, history: EventHistory, key: int, interface: Interface, zone: tzinfo | None) -> None:
        self.history, self.key, self.interface, self.zone = history, key, interface, zone

    def versions(self, kind: str, event_id: str) -> Sequence[Version]:
        return self.history.versions_of(kind, event_id, self.key)

    def find(self, kind: str, event_id: str) -> Any:
        if not (versions := self.versions(kind, event_id)):
            return None
        event = standing(versions).event
        return event if event.id else event.changed(id=event_id)

    def origin(self, kind: str, event_id: str) -> Provenance:
        """That of a stored event's first version, which gives its interface and its place in a group or a series."""
        return self.versions(kind, event_id)[0].provenance

    def stamp(self, kind: str, event_id: str, interface: Interface | None = None) -> datetime | None:
        """The event's newest `updated_at`, through this interface or any, that was not in the future."""
        versions = (v for v in self.versions(kind, event_id) if interface in (None, v.provenance.interface))
        return max((v.event.updated_at for v in versions if v.event.updated_at and not v.is_postdated), default=None)

    def by(self, kind: str, index: str, value: Hashable = None) -> dict[str, Any]:
        return {name: self.find(kind, name) for name in self.history.ids_by(kind, index, value)}

    def near(self, event: Event, within: timedelta = ONE_MINUTE) -> dict[str, Any]:
        """The events of its kind, about the same test or drug, that lie less than `within` from this one."""
        if (time := time_of(event)) is None:
            return {}
        subject, minutes = subjects_of(event)[0], range(minute(time - within), minute(time + within) + 1)
        names = (
            name for each in minutes for name in self.history.ids_by(event.kind, "minute", (each, subject), MOST_NEAR)
        )
        found = {name: self.find(event.kind, name) for name in names}
        return {name: other for name, other in found.items() if abs((time_of(other) or time) - time) < within}

    def original(self, kind: str, event_id: str) -> str:
        return self.history.original(kind, event_id, self.key)

    def counted(self, events: dict[str, Any]) -> dict[str, Any]:
        """Those that are not copies."""
        return {name: event for name, event in events.items() if self.original(event.kind, name) == name}

    def copies_of(self, kind: str, event_id: str) -> list[str]:
        names = self.history.ids_by(kind, "duplicates", event_id)
        return [name for name in names if self.original(kind, name) == self.original(kind, event_id) != name]

    def has_sent(self, kind: str, event_id: str) -> bool:
        """Whether this interface has sent the event or a copy of it. Its next event is then another one."""
        copies = self.copies_of(kind, event_id)
        return any(self.origin(kind, name).interface == self.interface for name in (event_id, *copies))

    def orders_like(self, order: Order) -> dict[str, Order]:
        """The orders for the same ingredients that start nearest to this one, without the copies."""
        return self.counted({name: self.find("order", name) for name in self.history.orders_around(order, MOST_NEAR)})

    def changes_of(self, order_id: str) -> list[Order]:
        """An order, and those that followed it as a message changed its dose, from the first to the last."""
        name = self.original("order", order_id)
        first = self.origin("order", name).series or name
        names = (self.original("order", each) for each in (first, *self.history.ids_by("order", "series", first)))
        return [order for each in dict.fromkeys(names) if (order := self.find("order", each))]

    def next_change_id(self, first: str) -> str:
        """An unused id for an order's next dosing. Its spelling is only for a reader."""
        numbers = count(len(self.history.ids_by("order", "series", first)) + 2)
        return next(name for number in numbers if not self.versions("order", name := f"{first[:190]}~{number}"))

    def sharing_id(self, kind: str, event_id: str) -> tuple[list[str], str]:
        """The stored events that their messages gave this one id, and an unused id for a further one."""
        names = [event_id]
        while self.versions(kind, names[-1]):
            names.append(f"{event_id[:190]}~{len(names) + 1}")
        return names[:-1], names[-1]

    def facts(self, as_of: float, *more: Demographic) -> Facts:
        """The patient's facts, with these further statements."""
        return facts_at([*self.history.active("demographic"), *more], self.history.active("encounter"), as_of)

    def stays(self) -> list[Stay]:
        return stays_from(self.history.active("encounter"))
