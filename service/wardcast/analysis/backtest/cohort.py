"""An events file, stored compactly in memory and read one stay at a time."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from joblib import cpu_count

from wardcast.analysis.backtest.workers import spread
from wardcast.ingest.tables.events_file import END_OF_TIME, Entry, EventsFile
from wardcast.ingest.tables.faults import Fault, Faults
from wardcast.record.events import Demographic, Event, Lab, Medication, time_of
from wardcast.record.record import Record
from wardcast.record.stored import pack, unpack
from wardcast.record.versions import current_events

FAULTS_KEPT = 20
BATCH_FIELDS = 8_000
"""Of packed events: about a thousand results."""
BATCHES_WORTH_A_PROCESS = 8
MOST_BATCHES_A_PROCESS = 25
"""The work, which holds a monitor, may be copied with each."""

OnProgress = Callable[[float], None]
"""A callback that takes the share of the work done, from 0 to 1."""

_Output = TypeVar("_Output")


@dataclass(frozen=True)
class CohortStay:
    """The current version of each event of one encounter, in the file's order."""

    patient_id: str
    encounter_id: str
    events: list[Event]
    zone: tzinfo | None = None

    @cached_property
    def record(self) -> Record:
        return Record(self.events, self.zone)


@dataclass
class Cohort:
    zone: tzinfo | None = None
    packed: dict[str, list[Any]] = field(default_factory=dict, repr=False)
    """Each patient's events, packed with their encounters' ids."""
    faults: list[str] = field(default_factory=list)
    """The first few."""
    fault_count: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, patient_id: str, encounter_id: str, event: Event) -> None:
        pack(self.packed.setdefault(patient_id, []), event, sys.intern(encounter_id))

    def extend(self, other: "Cohort") -> None:
        """A patient id that is in both is one patient."""
        for patient_id, fields in other.packed.items():
            self.packed[patient_id] = self.packed.get(patient_id, []) + fields
        self.fault_count += other.fault_count

    def stays(self) -> Iterator[CohortStay]:
        for patient_id in self.packed:
            yield from self.stays_of(patient_id)

    def stays_of(self, patient_id: str) -> list[CohortStay]:
        """Drugs, procedures and facts that name no encounter belong to each of the patient's stays."""
        events = unpack(self.packed[patient_id])
        standing = set(map(id, current_events(event for event, _ in events if event.id)))
        by_encounter: dict[str, list[Event]] = defaultdict(list)
        for event, name in events:
            if event.id is None or id(event) in standing:
                by_encounter[name].append(event)
        common = [event for event in by_encounter.get("", []) if event.kind not in ("lab", "encounter")]
        return [
            CohortStay(patient_id, name, _standing(own + common), self.zone)
            for name, own in by_encounter.items()
            if name or len(own) > len(common)
        ]

    def map(
        self, work: Callable[[CohortStay], _Output], workers: int | None = None, on_progress: OnProgress | None = None
    ) -> Iterator[_Output]:
        """`work(stay)` for each stay in order, by default on every core. `work` must be picklable."""
        return self.map_together(partial(_each, work), workers, on_progress)

    def map_together(
        self, work: Callable[[list[CohortStay]], list[_Output]], workers: int | None, on_progress: OnProgress | None
    ) -> Iterator[_Output]:
        """`map`, for work that takes some dozens of stays at a time."""
        size = sum(map(len, self.packed.values()))
        workers = min(workers or cpu_count(), 1 + size // (BATCH_FIELDS * BATCHES_WORTH_A_PROCESS))
        batches = list(self._batches(max(BATCH_FIELDS, size // (workers * MOST_BATCHES_A_PROCESS))))
        for done, outputs in enumerate(spread(partial(_work_on, work), batches, workers), 1):
            yield from outputs
            if on_progress:
                on_progress(done / len(batches))

    def _batches(self, least_fields: int) -> Iterator["Cohort"]:
        """The first is small, since the workers may wait for it."""
        batch, room = Cohort(self.zone), BATCH_FIELDS
        for patient_id, fields in self.packed.items():
            if room <= 0:
                yield batch
                batch, room = Cohort(self.zone), least_fields
            batch.packed[patient_id] = fields
            room -= len(fields)
        yield batch


def _standing(events: list[Event]) -> list[Event]:
    """`current_events`, with no digest of an event that is the only one of its subject and time, and so has no copy."""
    subjects = list(map(_subject, events))
    if None not in subjects:
        if len(set(subjects)) == len(events):
            return events
        counts = Counter(subjects)
        doubtful = [event for event, subject in zip(events, subjects, strict=True) if counts[subject] > 1]
        if len(current_events(doubtful)) == len(doubtful):
            return events
    return current_events(events)


def _subject(event: Event) -> Hashable | None:
    """What any copy of it shares. An event with an id has none, since its versions may differ in anything."""
    if event.id:
        return None
    if type(event) is Lab:
        return event.analyte, event.collected_at
    if type(event) is Demographic:
        return frozenset(event.facts.model_fields_set), event.at
    return event.drug if isinstance(event, Medication) else event.kind, time_of(event)


def _each(work: Callable[[CohortStay], _Output], stays: list[CohortStay]) -> list[_Output]:
    return list(map(work, stays))


def _work_on(work: Callable[[list[CohortStay]], list[_Output]], batch: Cohort) -> list[_Output]:
    return [output for part in batch._batches(BATCH_FIELDS) for output in work(list(part.stays()))]


def read_cohort(
    path: Path, zone: tzinfo | None, on_progress: OnProgress | None = None, faults: Faults | None = None
) -> Cohort:
    """Rows may come in any order. Dates may lie in the future, as those of de-identified records often do."""
    file, cohort = EventsFile(path, zone, END_OF_TIME), Cohort(zone)
    for count, item in enumerate(file):
        if isinstance(item, Entry):
            cohort.add(item.patient_id, item.encounter_id, item.event)
        else:
            cohort.fault_count += 1
            if faults:
                faults.add(Fault.of(path, item))
            if cohort.fault_count <= FAULTS_KEPT:
                cohort.faults.append(str(item))
        if on_progress and count % 1000 == 0:
            on_progress(file.share_read)
    cohort.notes = file.notes
    return cohort
