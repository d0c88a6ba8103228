"""A site's own tables, long or wide, read through a column map."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import closing
from functools import partial
from pathlib import Path

from wardcast.errors import InputError
from wardcast.ingest.convert.column_map import IGNORE, TableMap, read_column_map
from wardcast.ingest.convert.conversion import Conversion, Converted
from wardcast.ingest.convert.schedules import schedule_of
from wardcast.ingest.specimens import is_not_blood
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.event_rows import MISSING, own_columns
from wardcast.ingest.tables.events_file import END_OF_TIME, RowReader
from wardcast.ingest.tables.events_writer import cell_of
from wardcast.ingest.tables.faults import Fault
from wardcast.ingest.tables.scratch import Scratch
from wardcast.ingest.tables.values import THOUSANDS, Format, quoted
from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.events import Lab, Medication

_DATE_ORDERS = {"day_first": Format.DAY_FIRST, "month_first": Format.MONTH_FIRST}
_FLOAT_ID = re.compile(r"^(\d+)[.,]0$")
"""A data frame writes whole numbers so, once their column has an empty cell."""
_TIMES = frozenset(["admit", "transfer", "discharge"])
"""Kinds that have no value, so that a wide column holds their time."""
_TIME_FIELDS = frozenset(["time", "end", "reported_at", "updated_at"])
_COMPACT_CLOCK = re.compile(r"^([01]?\d|2[0-3])([0-5]\d)$")
_OF_EVERY_KIND = frozenset(["patient_id", "encounter_id", "time", "updated_at", "id"])
_NEVER_MISSING = frozenset(["patient_id", "code"])
"""NULL is refused as an id, and NA is sodium."""
_NO_FREQUENCY = "orders with no frequency, each written as a single dose. If they repeat, fill it in"
MOST_NAMES_LISTED = 20


def convert_tables(conversion: Conversion) -> Iterator[Converted]:
    if conversion.column_map is None:
        raise InputError(
            "A table needs a column map. Draft one by running this with --draft-map columns.toml in place of --out. "
            "Check it, and then run this with --map columns.toml."
        )
    files = conversion.tables()
    jobs: list[tuple[Path, TableMap]] = []
    for mapping in read_column_map(conversion.column_map).table:
        named = [file for file in files if file.name == mapping.file or file.absolute().match(mapping.file or "?")]
        if not named:
            raise InputError(f"The map names {quoted(mapping.file)}, which is not among the sources.")
        jobs += [(file, mapping) for file in named]
    mapped = {file for file, _ in jobs}
    conversion.notes += [f"{file} is not in the map, and was not read." for file in files if file not in mapped]
    unknown: dict[str, Counter[str]] = {"Tests": Counter(), "Drugs": Counter()}
    with closing(Scratch()) as seen:
        for done, (file, mapping) in enumerate(jobs):
            table, patients, shared = _MappedTable(conversion, file, mapping), 0, 0
            for count, converted in enumerate(table):
                if count % 1000 == 0:
                    conversion.on_progress((done + table.source.share_read) / len(jobs))
                if seen.tally(f"{done}\t{converted.patient_id}") == 1:
                    patients += 1
                    shared += seen.tally(converted.patient_id) > 1
                if isinstance(event := converted.event, Lab) and not find_analyte(event.analyte):
                    unknown["Tests"][event.analyte] += 1
                elif isinstance(event, Medication) and not find_drugs(event.drug):
                    unknown["Drugs"][event.drug] += 1
                yield converted
            if done and shared < patients / 2:
                conversion.notes.append(
                    f"{file}: only {shared:,} of its {patients:,} patients are in the files before it. "
                    "Check that the ids are the same, with any leading zeros."
                )
    conversion.notes += [_unknown_names(what, names) for what, names in unknown.items() if names]


def _unknown_names(what: str, names: Counter[str]) -> str:
    commonest = ", ".join(f"{quoted(name)} ({count:,})" for name, count in names.most_common(MOST_NAMES_LISTED))
    rest = f", and {len(names) - MOST_NAMES_LISTED:,} more" if len(names) > MOST_NAMES_LISTED else ""
    return (
        f"{what} that wardcast does not know, which no model will read: {commonest}{rest}. "
        "If one is your name for a modelled one, say which under [table.words.code]."
    )


class _MappedTable:
    def __init__(self, conversion: Conversion, file: Path, mapping: TableMap) -> None:
        self._conversion, self._file, self._map = conversion, file, mapping
        self._headers = {field: mapping.headers(field) for field in mapping.columns}
        wanted = [*(header for headers in self._headers.values() for header in headers), *mapping.wide]
        self.source = Table(file, list(dict.fromkeys(wanted)), sheet=mapping.sheet)
        self._formats_of = {wide: partial(self._formats, wide) for wide in mapping.wide or [""]}
        kinds = {wide: event.get("kind", mapping.fixed.get("kind", "")) for wide, event in mapping.wide.items()}
        claimed = {column for kind in kinds.values() for column in _columns_of(kind)}
        self._of_others = {wide: claimed - _columns_of(kind) - {*mapping.wide[wide]} for wide, kind in kinds.items()}
        """By wide column, the fields that are about the row's other events, as hemolysis is not about the age."""
        self._words = {
            field: {word.casefold(): meaning for word, meaning in words.items()}
            for field, words in mapping.words.items()
        }

    def __iter__(self) -> Iterator[Converted]:
        with closing(RowReader(self._conversion.zone, END_OF_TIME, self._conversion.repeated)) as reader:
            for row in self.source:
                for wide in self._map.wide or [""]:
                    try:
                        if (mapped := self._event_row(row, wide)) and (entry := reader.read(mapped)):
                            yield Converted(*entry[1:])
                    except RowError as error:
                        column = self._source_column(wide, error.field or "")
                        self._conversion.faults.add(Fault(str(self._file), row.line, column, error.cause))
                        if error.field is None or (error.field in _OF_EVERY_KIND and column != wide):
                            break  # the same for the rest of the row
            self._conversion.notes += [f"{self._file}: {note}" for note in reader.notes(self.source)]

    def _event_row(self, row: Row, wide: str) -> Row | None:
        """The row in the events file's columns, unless it is to be left out. `wide` is the value's column, if any."""
        cells = {field: _joined(field, list(map(row.text, headers))) for field, headers in self._headers.items()}
        for field in cells.keys() & {"patient_id", "encounter_id"}:
            cells[field] = _FLOAT_ID.sub(r"\1", cells[field])
        if wide:
            if (value := row.text(wide)).lower() in ("", *MISSING):
                return None
            event = self._map.wide[wide]
            cells |= {"time" if event.get("kind") in _TIMES else "value": value} | event
            if cells.get("id"):
                cells["id"] += f" {wide}"
        for field, words in self._words.items():
            if (meaning := words.get(cells.get(field, "").casefold())) == IGNORE:
                self._conversion.counts[f"rows left out, since the map ignores their {field}"] += 1
                return None
            if meaning is not None:
                cells[field] = meaning
        cells = self._map.fixed | {
            field: text
            for field, text in cells.items()
            if text and (field in _NEVER_MISSING or text.lower() not in MISSING)
        }
        for field in self._of_others.get(wide, ()):
            cells.pop(field, None)
        if is_not_blood([cells.pop("specimen", "")]) and cells.get("kind") == "lab":
            self._conversion.counts["results left out, since their specimen is not blood"] += 1
            return None
        if words_of_frequency := cells.pop("frequency", ""):
            cells |= _schedule(row.line, words_of_frequency)
        elif cells.get("kind") == "order" and cells.keys().isdisjoint(["every_hours", "times_of_day"]):
            is_as_needed = Row(row.formats, row.line, cells).boolean("as_needed")
            self._conversion.counts.update([] if is_as_needed else [_NO_FREQUENCY])
        return Row(self._formats_of[wide], row.line, cells)

    def _source_column(self, wide: str, field: str) -> str | None:
        if wide:
            event = self._map.wide[wide]
            if field in event or field == ("time" if event.get("kind") in _TIMES else "value"):
                return wide
        return next(iter(self._headers.get(field, [])), field or None)

    def _formats(self, wide: str, field: str) -> Set[Format]:
        stated = _DATE_ORDERS.get(self._map.dates or ""), THOUSANDS.get(self._map.thousands or "")
        return {*self.source.formats(self._source_column(wide, field) or ""), *filter(None, stated)}


def _joined(field: str, parts: list[str]) -> str:
    """A date's cell and its time's, say. Such a time may be written as 0800."""
    if len(parts) < 2:
        return parts[0]
    if field in _TIME_FIELDS and len(parts) == 2:
        parts = [parts[0], _COMPACT_CLOCK.sub(r"\1:\2", parts[1])]
    return " ".join(part for part in parts if part and (field in _NEVER_MISSING or part.lower() not in MISSING))


def _columns_of(kind: str) -> frozenset[str]:
    more = {"lab": ["status"], "administration": ["status"], "order": ["status", "frequency"]}
    return own_columns(kind).union(more.get(kind, ()))


def _schedule(line: int, frequency: str) -> dict[str, str]:
    if (schedule := schedule_of(frequency)) is None:
        cure = "Under [table.words.frequency], say what it is: such as once, daily, BID, Q8H or PRN."
        raise RowError(line, f"{quoted(frequency)} is not a known frequency. {cure}", "frequency")
    return {field: str(cell_of(value)) for field, value in schedule.items()}
