"""An events file, stored compactly in memory and read one stay at a time."""

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from wardcast.ingest.tables.delimited import RowError
from wardcast.ingest.tables.events_file import END_OF_TIME, Entry, EventsFile
from wardcast.ingest.tables.faults import Fault, Faults
from wardcast.record.events import EVENT_TYPES, Event, Lab
from wardcast.record.record import Record
from wardcast.record.versions import current_events

FAULTS_KEPT = 20
BATCH_BYTES = 100_000
BATCHES_WORTH_A_PROCESS = 8
MOST_BATCHES_A_PROCESS = 25
"""The work, which holds a monitor, is copied with each."""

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
    packed: dict[str, bytearray] = field(default_factory=dict, repr=False)
    """Each patient's events as lines of JSON, which take a tenth of the memory of the objects."""
    faults: list[str] = field(default_factory=list)
    """The first few."""
    fault_count: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, patient_id: str, encounter_id: str, event: Event) -> None:
        line = f"{encounter_id}\t{event.kind}\t{event.as_json()}\n"
        self.packed.setdefault(patient_id, bytearray()).extend(line.encode())

    def extend(self, other: "Cohort") -> None:
        """A patient id that is in both is one patient."""
        for patient_id, lines in other.packed.items():
            self.packed.setdefault(patient_id, bytearray()).extend(lines)
        self.fault_count += other.fault_count

    def stays(self) -> Iterator[CohortStay]:
        for patient_id in self.packed:
            yield from self.stays_of(patient_id)

    def stays_of(self, patient_id: str) -> list[CohortStay]:
        """Drugs, procedures and facts that name no encounter belong to each of the patient's stays."""
        rows = [line.split(b"\t") for line in self.packed[patient_id].splitlines()]
        events = [(name.decode(), EVENT_TYPES[kind.decode()].model_validate_json(text)) for name, kind, text in rows]
        standing = set(map(id, current_events(event for _, event in events if event.id)))
        by_encounter: dict[str, list[Event]] = defaultdict(list)
        for name, event in events:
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
        size = sum(map(len, self.packed.values()))
        workers = min(workers or cpu_count(), 1 + size // (BATCH_BYTES * BATCHES_WORTH_A_PROCESS))
        batches = list(self._batches(max(BATCH_BYTES, size // (workers * MOST_BATCHES_A_PROCESS))))
        parallel = Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
        apart = workers > 1
        for done, outputs in enumerate(parallel(delayed(_work_on)(batch, work, apart) for batch in batches), 1):
            yield from outputs
            if on_progress:
                on_progress(done / len(batches))

    def _batches(self, least_bytes: int) -> Iterator["Cohort"]:
        batch, size = Cohort(self.zone), 0
        for patient_id, lines in self.packed.items():
            if size >= least_bytes:
                yield batch
                batch, size = Cohort(self.zone), 0
            batch.packed[patient_id] = lines
            size += len(lines)
        yield batch


def _standing(events: list[Event]) -> list[Event]:
    """`current_events`, with no digest of a result that is the only one of its analyte and time, and so has no copy."""
    if not any(event.id for event in events):
        samples = [(event.analyte, event.collected_at) if type(event) is Lab else None for event in events]
        counts = Counter(samples)
        doubtful = [event for event, sample in zip(events, samples, strict=True) if not sample or counts[sample] > 1]
        if len(current_events(doubtful)) == len(doubtful):
            return events
    return current_events(events)


def _work_on(batch: Cohort, work: Callable[[CohortStay], _Output], apart: bool) -> list[_Output]:
    outputs = [work(stay) for stay in batch.stays()]
    if apart and not gc.get_freeze_count():
        # joblib has a worker collect its garbage every second. What the first batch imported need not be searched.
        gc.freeze()
        gc.set_threshold(50_000)
    return outputs


def read_cohort(
    path: Path, zone: tzinfo | None, on_progress: OnProgress | None = None, faults: Faults | None = None
) -> Cohort:
    """Rows may come in any order. Dates may lie in the future, as those of de-identified records often do."""
    file, cohort = EventsFile(path, zone, END_OF_TIME), Cohort(zone)
    for count, item in enumerate(file):
        match item:
            case Entry():
                cohort.add(item.patient_id, item.encounter_id, item.event)
            case RowError():
                cohort.fault_count += 1
                if faults:
                    faults.add(Fault.of(path, item))
                if cohort.fault_count <= FAULTS_KEPT:
                    cohort.faults.append(str(item))
        if on_progress and count % 1000 == 0:
            on_progress(file.share_read)
    cohort.notes = file.notes
    return cohort
