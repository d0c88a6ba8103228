"""What every format's converter shares: where its faults and notes go, and how its events are written."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Row, RowError
from wardcast.ingest.tables.events_file import END_OF_TIME, RepeatedDoses
from wardcast.ingest.tables.events_writer import write_events
from wardcast.ingest.tables.faults import Fault, Faults
from wardcast.ingest.tables.sources import WORKBOOK_SUFFIXES
from wardcast.record.catalog import find_analyte
from wardcast.record.checks import check
from wardcast.record.events import Event, Lab

TABLE_SUFFIXES = (".csv", ".tsv", ".psv", ".txt", *WORKBOOK_SUFFIXES)


class Converted(NamedTuple):
    patient_id: str
    encounter_id: str
    event: Event


@dataclass
class Conversion:
    sources: Sequence[Path]
    """Files, or folders to search."""
    faults: Faults
    zone: tzinfo | None = None
    column_map: Path | None = None
    repeated: RepeatedDoses = "add"
    on_progress: Callable[[float], None] = lambda _: None
    outputs: Sequence[Path] = ()
    """What this run writes, which may lie in a source's folder."""
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """How often each thing happened that the user should know of."""

    def files(self) -> list[Path]:
        """In a folder, hidden files and the locks that a spreadsheet leaves beside an open workbook do not count."""
        found = (sorted(source.rglob("[!.~]*")) if source.is_dir() else [source] for source in self.sources)
        distinct = {file.resolve(): file for files in found for file in files if file.is_file()}
        written = [path.resolve() for path in self.outputs]
        return [file for real, file in distinct.items() if real not in written]

    def tables(self) -> list[Path]:
        return [file for file in self.files() if _unzipped(file).suffix in TABLE_SUFFIXES or file in self.sources]

    def events_of(self, file: Path, rows: Iterable[Row], read: Callable[[Row], Iterable[Event]]) -> Iterator[Event]:
        """The checked events that `read` finds in each row of a de-identified database. A bad row is a fault."""
        for row in rows:
            try:
                yield from [check(event, UTC, END_OF_TIME) for event in read(row)]
            except RowError as error:
                self.faults.add(Fault.of(file, error))
            except InputError as error:
                self.faults.add(Fault(str(file), row.line, None, str(error)))
            except ValidationError as error:
                fault = error.errors()[0]
                self.faults.add(Fault(str(file), row.line, None, f"{fault['loc'][0]}: {fault['msg']}."))

    def result(self, analyte: str, value: float, unit: str, time: datetime, **fields: Any) -> Lab:
        """Public databases keep their impossible values, which nobody can correct any more."""
        known = find_analyte(analyte)
        if known and (factor := known.factor(unit)) and not known.possible[0] <= value * factor <= known.possible[1]:
            self.counts["impossible results, kept as unreadable"] += 1
            fields["unreadable"] = f"{value:g} {unit}, which is not possible"
        else:
            fields |= {"value": value, "unit": unit or None}
        return Lab(analyte=analyte, collected_at=time, **fields)


def table_name(file: Path) -> str:
    """`labevents` for LabEvents.csv.gz."""
    return _unzipped(file).stem


def _unzipped(file: Path) -> Path:
    return Path(file.name.lower().removesuffix(".gz"))


def write_converted(out: Path, events: Iterable[Converted]) -> Counter[str]:
    """The events written, by kind. `out` is replaced only by a whole file that holds some."""
    kinds: Counter[str] = Counter()

    def counted() -> Iterator[Converted]:
        for converted in events:
            kinds[converted.event.kind] += 1
            yield converted

    unfinished = out.with_name(f".unfinished-{out.name}")
    try:
        write_events(unfinished, counted())
        if kinds:
            unfinished.replace(out)
    finally:
        unfinished.unlink(missing_ok=True)
    return kinds
