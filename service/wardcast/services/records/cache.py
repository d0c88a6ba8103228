"""The records that this process has used lately. Each is checked against the database whenever it is used."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

from sqlalchemy import Connection

from wardcast.record.record import Record
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY
from wardcast.services.records.history import EventHistory
from wardcast.storage import events, messages, patients
from wardcast.storage.patients import Alias

EVENTS_PER_RECORD = 10
"""A record's own memory, counted as so many events."""
UNUSED_FOR = DAY
MOST_STATES = 32
STILL_PRESENT_SECONDS = 2.0


class Loaded(NamedTuple):
    """A history, and how far it is known to agree with the database. It is shared, so fork it to use it."""

    history: EventHistory
    patient_keys: frozenset[int] = frozenset()
    confirmed: int = 0
    """So many of its versions have been read back, and the last of those has this `arrival`."""
    arrival: int = 0


class RecordCache:
    """Events are only ever added, in order of `arrival`, so a record is brought up to date by reading its end."""

    def __init__(self, zone: tzinfo | None, most_events: int) -> None:
        self._zone, self._most_events, self._events = zone, most_events, 0
        self._records: OrderedDict[int, tuple[Loaded, float]] = OrderedDict()
        self._states: OrderedDict[int, tuple[ClinicalState, float]] = OrderedDict()
        self._lock = threading.Lock()

    def load(self, db: Connection, alias: Alias) -> Loaded:
        key = alias.record_key
        held, _ = self._records.get(key) or (Loaded(EventHistory()), 0)
        keys, rows = events.since(db, key, held.arrival)
        expected = held.history.versions[max(held.confirmed - 1, 0) :]
        if held.history.versions and not (keys == held.patient_keys and events.begin_with(rows, expected)):
            # A merge, an unmerge, or a database that has lost its last commits.
            held, expected, (keys, rows) = Loaded(EventHistory()), [], events.since(db, key, 0)
        ids = [each.id for each in patients.aliases_of(db, [key])] if len(keys) > 1 else [alias.record_id]
        history, gaps = held.history, messages.gaps_in(db, ids)
        arrival = rows[-1].arrival if rows else 0
        del rows[: len(expected)]
        if rows or gaps != list(history.gaps):
            history = history.fork()
            history.extend(events.versions_in(rows))
            history.gaps = gaps
        loaded = Loaded(history, keys, len(history.versions), arrival)
        if history.versions:
            self.keep(key, loaded)
        return loaded

    def keep(self, key: int, loaded: Loaded) -> None:
        """Its history must be committed, and must not change again."""
        loaded.history.settle(self._zone)
        now = time.monotonic()
        with self._lock:
            self._drop(key)
            self._records[key] = loaded, now
            self._events += _size(loaded)
            while self._records:
                oldest, (_, used_at) = next(iter(self._records.items()))
                is_full = self._events > self._most_events and (oldest != key or not self._most_events)
                if not is_full and now - used_at < UNUSED_FOR:
                    break
                self._drop(oldest)
                self._drop_state(oldest)

    def forget(self, keys: Sequence[int]) -> None:
        with self._lock:
            for key in keys:
                self._drop(key)
                self._drop_state(key)

    def _drop(self, key: int) -> None:
        if held := self._records.pop(key, None):
            self._events -= _size(held[0])

    def _drop_state(self, key: int) -> None:
        if held := self._states.pop(key, None):
            held[0].forget_answers()

    def keep_state(self, key: int, state: ClinicalState, now: float) -> None:
        with self._lock:
            self._drop_state(key)
            if key in self._records:
                self._states[key] = state, now
            if len(self._states) > MOST_STATES:
                self._drop_state(next(iter(self._states)))

    def recent_state(self, key: int, record: Record, now: float) -> ClinicalState | None:
        """What a write has just assessed, if nothing has come since. Its answers carry the write's `as_of`."""
        state, made_at = self._states.get(key) or (None, 0.0)
        return state if state and state.record is record and 0 <= now - made_at <= STILL_PRESENT_SECONDS else None


def _size(loaded: Loaded) -> int:
    return EVENTS_PER_RECORD + len(loaded.history.versions)
