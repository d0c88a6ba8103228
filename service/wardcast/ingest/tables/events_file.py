"""The events file: one event a row.

    file = EventsFile(path, zone, now)
    for item in file:
        if isinstance(item, RowError): ...  # names the line and the cause; the rest is still read
        else: line, patient_id, encounter_id, event = item
    file.notes  # what the user should know about rows that were read

A fault of the whole file raises `InputError`, from the constructor or from the loop.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.event_rows import COLUMN_OF_FIELD, OPTIONAL_COLUMNS, event_in
from wardcast.ingest.tables.values import quoted
from wardcast.record.checks import check
from wardcast.record.events import Event, Lab, Medication, Order, Text

REQUIRED_COLUMNS = ("patient_id", "time", "kind")
END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)
"""Pass as `now` to accept the future dates that de-identified records often have."""

_ALIASES = {"haemolysed": "hemolyzed", "hemolysed": "hemolyzed", "haemolyzed": "hemolyzed", "units": "unit"}
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d", re.IGNORECASE)
_TEXT = TypeAdapter(Text)
_LINES_NAMED = 5
_REPEATED = "A dose that repeats an earlier row exactly counts once ({}). If both were given, add an id to each."
_UNREADABLE = "A result that is impossible or cannot be read is kept, and not used ({}). Check its value and unit."
_NO_INTERVAL = "An order that lasts days but has no every_hours counts as a single dose ({}). Add it if doses repeat."


class Entry(NamedTuple):
    line: int
    patient_id: str
    encounter_id: str
    """Empty if the file gives none."""
    event: Event


class EventsFile:
    """Read once, a row at a time. `zone` is for times with no offset, and a lab or dose after `now` is a fault."""

    def __init__(self, path: Path, zone: tzinfo | None, now: datetime) -> None:
        self.table = Table(path, REQUIRED_COLUMNS, ("encounter_id", *OPTIONAL_COLUMNS), aliases=_ALIASES)
        self._zone, self._now = zone, now
        self._doses_seen: set[int] = set()
        self._noted: dict[str, list[int]] = defaultdict(list)

    def __iter__(self) -> Iterator[Entry | RowError]:
        for row in self.table:
            try:
                entry = self._read(row)
            except RowError as fault:
                yield RowError(fault.line, fault.cause, fault.field)  # without the traceback, which holds the row
            else:
                self._take_note(entry)
                yield entry

    @property
    def share_read(self) -> float:
        """From 0 to 1, for a progress bar."""
        return self.table.share_read

    @property
    def notes(self) -> list[str]:
        """Complete once the file has been read."""
        notes = [note.format(_lines(lines)) for note, lines in self._noted.items()]
        if self.table.ignored:
            notes.append(f"Columns that were not read: {', '.join(map(quoted, self.table.ignored))}.")
        return notes

    def _read(self, row: Row) -> Entry:
        patient_id = row.need("patient_id", lambda column: _identifier(row, column))
        try:
            event = check(event_in(row), self._zone, self._now)
        except RowError:
            raise
        except InputError as error:
            raise RowError(row.line, str(error), _column(error.field or "")) from None
        except ValidationError as error:
            fault = error.errors()[0]
            column = _column(str(fault["loc"][0]))
            cause = f"{quoted(row.text(column))} cannot be used. {fault['msg'].removeprefix('Value error, ')}."
            raise RowError(row.line, cause, column) from None
        return Entry(row.line, patient_id, _identifier(row, "encounter_id"), event)

    def _take_note(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Lab) and event.unreadable:
            self._noted[_UNREADABLE].append(entry.line)
        if isinstance(event, Order) and _lacks_interval(event):
            self._noted[_NO_INTERVAL].append(entry.line)
        if isinstance(event, Medication) and event.id is None:
            if (key := hash((entry.patient_id, event.digest))) in self._doses_seen:
                self._noted[_REPEATED].append(entry.line)
            self._doses_seen.add(key)


def _lacks_interval(order: Order) -> bool:
    lasts_days = order.end is not None and order.end - order.start > timedelta(days=1)
    return lasts_days and not (order.every_hours or order.times_of_day or order.as_needed)


def _identifier(row: Row, column: str) -> str:
    text = row.text(column)
    if _ROUNDED_ID.fullmatch(text):
        raise RowError(row.line, f"a spreadsheet has rounded this id to {text}. Export the column as text.", column)
    try:
        return text and _TEXT.validate_python(text)
    except ValidationError:
        raise RowError(row.line, "an id has at most 200 characters, and no control characters.", column) from None


def _column(field: str) -> str:
    return COLUMN_OF_FIELD.get(field, field if field in OPTIONAL_COLUMNS else "value")


def _lines(lines: list[int]) -> str:
    more = f" and {len(lines) - _LINES_NAMED:,} more" if len(lines) > _LINES_NAMED else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_LINES_NAMED]))}{more}"
