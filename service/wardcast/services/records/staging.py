"""Stages an inbound message's changes before they are stored."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from wardcast.record.checks import check
from wardcast.record.events import Event, identity, time_of
from wardcast.record.times import MINUTE
from wardcast.record.versions import Outcome, standing
from wardcast.services.context import App
from wardcast.services.records.history import EventHistory

TICK = timedelta(microseconds=1)
SAME_STAMP = timedelta(milliseconds=1)
"""Timestamps this close count as equal: they differ only by the ticks added to order their versions."""
REPLAY_MARK = ", replay of message "


class Arrival(NamedTuple):
    """When a message first came, and its id if it is being replayed."""

    at: datetime
    replay_of: int | None = None


class StagedRecord:
    """Adds events to the in-memory `history` and lists them in `received`. It writes nothing to the database."""

    def __init__(self, app: App, history: EventHistory, key: int, arrival: Arrival) -> None:
        self.app, self.history, self.key, self.arrival = app, history, key, arrival
        self.received: list[tuple[Event, Outcome]] = []
        self.notes: list[str] = []
        self.claimed: set[str] = set()
        """Ids of events from other interfaces that are already matched to a duplicate in this message."""
        self._earlier = list(history.versions)
        self._current: dict[str, dict[str, Any]] = defaultdict(dict)
        self._by_minute: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
        for event in history.current():
            self._index(identity(event), event)

    def current(self, kind: str) -> dict[str, Any]:
        """By id, the withdrawn ones included."""
        return self._current[kind]

    def at(self, kind: str, time: datetime) -> dict[str, Any]:
        """The current events less than a minute from this time."""
        minute, current = int(time.timestamp() // MINUTE), self._current[kind]
        names = (name for step in (-1, 0, 1) for name in self._by_minute.get((kind, minute + step), ()))
        near = {name: (time_of(current[name]) or time) - time for name in names}
        return {name: current[name] for name, apart in near.items() if abs(apart.total_seconds()) < MINUTE}

    def versions(self, kind: str, event_id: str) -> Sequence[Any]:
        return self.history.versions_of(kind, event_id, self.key)

    def checked(self, event: Event) -> Any:
        return check(event, self.app.settings.timezone, self.app.clock())

    def add(self, event: Event) -> None:
        """Adds a version under the usual ordering rules. Of two with the same timestamp, the later arrival wins."""
        event = self.checked(event)
        versions = self.versions(event.kind, identity(event))
        if versions and all(version.digest != event.digest for version in versions):
            current = standing(versions)
            ahead = event.updated_at - current.updated_at if event.updated_at and current.updated_at else None
            is_tie = ahead is not None and abs(ahead) < SAME_STAMP
            if (ahead is None or is_tie) and self.is_overtaken(event.kind, identity(event)):
                self.notes.append("Ignored: a later message has updated this event.")
                return
            if is_tie:
                self.supersede(event)
                return
        self._receive(event)

    def supersede(self, event: Event) -> None:
        """Makes this the event's current version, whatever the timestamps of earlier ones."""
        event = self.checked(event)
        versions = self.versions(event.kind, identity(event))
        if versions and standing(versions).digest != event.digest:
            stamps = [version.updated_at + TICK for version in versions if version.updated_at]
            if stamps or any(version.digest == event.digest for version in versions):
                stamps += [event.updated_at] if event.updated_at else []
                event = event.changed(updated_at=max(stamps, default=self.arrival.at))
        self._receive(event)

    def is_overtaken(self, kind: str, event_id: str) -> bool:
        """Whether this is a replay, and a later message has already updated this event."""
        if self.arrival.replay_of is None:
            return False
        for version in self._earlier:
            if (version.event.kind, version.identity) == (kind, event_id):
                _, mark, replayed = version.source.rpartition(REPLAY_MARK)
                if mark and replayed.isdecimal():
                    if int(replayed) > self.arrival.replay_of:
                        return True
                elif version.received_at > (self.arrival.at + TICK).timestamp():
                    return True
        return False

    def _receive(self, event: Event) -> None:
        self.received.append((event, self.history.receive(event, self.key, "", 0)))
        self._index(identity(event), standing(self.versions(event.kind, identity(event))))

    def _index(self, event_id: str, event: Event) -> None:
        self._current[event.kind][event_id] = event
        if time := time_of(event):
            self._by_minute[event.kind, int(time.timestamp() // MINUTE)][event_id] = None
