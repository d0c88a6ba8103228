"""Storing a whole file of events."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from wardcast.errors import InputError
from wardcast.record.events import Event
from wardcast.record.stored import pack, unpack
from wardcast.record.versions import Outcome
from wardcast.services.context import App, Principal
from wardcast.services.records.recording import record_quietly

BATCH_EVENTS, BATCH_PATIENTS = 2000, 50


class Import:
    """Each patient's events are stored together, wherever they lie in the file, so that half a stay opens no alert."""

    def __init__(self, app: App, caller: Principal, source: str) -> None:
        self._app, self._caller, self._source = app, caller, source
        self._waiting: dict[str, list[Any]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self.outcomes: Counter[Outcome] = Counter()

    def add(self, patient_id: str, checked: Event) -> None:
        pack(self._waiting[patient_id], checked)
        self._sizes[patient_id] += 1

    @property
    def patient_ids(self) -> list[str]:
        return list(self._waiting)

    def batches(self) -> list[list[str]]:
        """The patients' ids, in groups that are few enough for one short transaction."""
        batches, size = list[list[str]](), math.inf
        for patient_id, events in self._sizes.items():
            if (size := size + events) > BATCH_EVENTS or len(batches[-1]) == BATCH_PATIENTS:
                batches.append([])
                size = events
            batches[-1].append(patient_id)
        return batches

    def store(self, patient_ids: Sequence[str]) -> list[str]:
        """Gives a fault for each patient who could not be stored. That costs the others nothing."""
        events = {name: [event for event, _ in unpack(self._waiting[name])] for name in patient_ids}
        try:
            self.outcomes.update(record_quietly(self._app, self._caller, events, self._source, "csv"))
        except InputError as error:
            if len(patient_ids) == 1:
                return [f"Patient {patient_ids[0]} was not stored: {error}"]
            return [fault for name in patient_ids for fault in self.store([name])]
        return []
