"""The events file: one event a row.

    file = EventsFile(path, zone, now)
    for item in file:
        if isinstance(item, RowError): ...  # names the line and the cause; the rest is still read
        else: line, patient_id, encounter_id, event = item
    file.notes  # what the user should know about rows that were read

A fault of the whole file raises `InputError`, from the constructor or from the loop.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.event_rows import COLUMN_OF_FIELD, MISSING, OPTIONAL_COLUMNS, TEXT, EventReader
from wardcast.ingest.tables.scratch import Scratch
from wardcast.ingest.tables.values import quoted
from wardcast.record.checks import check
from wardcast.record.events import Administration, Event, Lab, Order

REQUIRED_COLUMNS = ("patient_id", "time", "kind")
END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)
"""Pass as `now` to accept the future dates that de-identified records often have."""

RepeatedDoses = Literal["ask", "add", "once"]
"""What to do with a dose that has no id and equals an earlier row: it may be a second tablet, or a second copy."""

ALIASES = {"haemolysed": "hemolyzed", "hemolysed": "hemolyzed", "haemolyzed": "hemolyzed", "units": "unit"}
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_LINES_NAMED = 5
_ASK = (
    "this dose repeats an earlier row exactly. If both were given, as with two tablets, run again with "
    "--repeated-doses add. If it is a copy, use --repeated-doses once."
)
_REPEATED = {
    "add": "A dose that repeats an earlier row exactly is added to it, like a second tablet ({}). Remove any copies.",
    "once": "A dose that repeats an earlier row exactly counts once ({}).",
}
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

    def __init__(
        self,
        path: Path,
        zone: tzinfo | None,
        now: datetime,
        repeated: RepeatedDoses = "add",
        on_unread: Callable[[Row, RowError], None] = lambda *_: None,
    ) -> None:
        self._on_unread = on_unread
        self.table = Table(path, REQUIRED_COLUMNS, ("encounter_id", *OPTIONAL_COLUMNS), aliases=ALIASES)
        self._reader = RowReader(zone, now, repeated)

    def __iter__(self) -> Iterator[Entry | RowError]:
        with closing(self._reader):
            for row in self.table:
                try:
                    if entry := self._reader.read(row):
                        yield entry
                except RowError as fault:
                    if fault.cause != _ASK:
                        self._on_unread(row, fault)
                    yield RowError(fault.line, fault.cause, fault.field)  # without the traceback, which holds the row

    @property
    def share_read(self) -> float:
        """From 0 to 1, for a progress bar."""
        return self.table.share_read

    @property
    def notes(self) -> list[str]:
        """Complete once the file has been read."""
        return self._reader.notes(self.table)


class RowReader:
    """Makes checked events of one table's rows, which have the events file's columns. Close it after the last."""

    def __init__(self, zone: tzinfo | None, now: datetime, repeated: RepeatedDoses) -> None:
        self._zone, self._now, self._repeated = zone, now, repeated
        self._events = EventReader()
        self._doses: Scratch | None = None
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = defaultdict(list)

    def close(self) -> None:
        if self._doses:
            self._doses.close()

    def notes(self, table: Table) -> list[str]:
        notes = [note.format(_lines(self._first_lines[note], count)) for note, count in self._counts.items()]
        if table.ignored:
            notes.append(f"Columns that were not read: {', '.join(map(quoted, table.ignored))}.")
        return notes

    def read(self, row: Row) -> Entry | None:
        """None for a copy that is left out. Raises `RowError`."""
        patient_id = identifier(row, "patient_id") or row.need("patient_id", row.text)
        try:
            event = check(self._events.event_in(row), self._zone, self._now)
        except RowError:
            raise
        except InputError as error:
            raise RowError(row.line, str(error), _column(error.field or "")) from None
        except ValidationError as error:
            fault = error.errors()[0]
            column = _column(str(fault["loc"][0]))
            cause = f"{quoted(row.text(column))} cannot be used. {fault['msg'].removeprefix('Value error, ')}."
            raise RowError(row.line, cause, column) from None
        entry = Entry(row.line, patient_id, identifier(row, "encounter_id"), event)
        if type(event) is Lab:
            if event.unreadable:
                self._note(_UNREADABLE, row.line)
        elif type(event) is Order and _lacks_interval(event):
            self._note(_NO_INTERVAL, row.line)
        elif type(event) is Administration and event.status == "given" and event.id is None:
            return self._tell_apart(entry)
        return entry

    def _tell_apart(self, entry: Entry) -> Entry | None:
        """Without an id, content is identity. A further tablet gets an id that is the same on every run."""
        self._doses = self._doses or Scratch()
        if (times := self._doses.tally(f"{entry.patient_id} {entry.event.digest}")) == 1:
            return entry
        if self._repeated == "ask":
            raise RowError(entry.line, _ASK)
        self._note(_REPEATED[self._repeated], entry.line)
        if self._repeated == "once":
            return None
        return entry._replace(event=entry.event.changed(id=f"{entry.event.digest} {times}"))

    def _note(self, note: str, line: int) -> None:
        self._counts[note] += 1
        if self._counts[note] <= _LINES_NAMED:
            self._first_lines[note].append(line)


def _lacks_interval(order: Order) -> bool:
    lasts_days = order.end is not None and order.end - order.start > timedelta(days=1)
    return lasts_days and not (order.every_hours or order.times_of_day or order.as_needed)


def identifier(row: Row, column: str) -> str:
    try:
        return _checked_id(row.text(column))
    except RowError:
        raise
    except InputError as error:
        raise RowError(row.line, str(error), column) from None


@lru_cache(maxsize=256)
def _checked_id(text: str) -> str:
    if _ROUNDED_ID.fullmatch(text):
        raise InputError(f"a spreadsheet has rounded this id to {text}. Export the column as text.")
    if text.lower() in MISSING or _ERROR_CELL.fullmatch(text):
        raise InputError(f"{quoted(text)} is not an id. Fill it in.")
    try:
        return text and TEXT.validate_python(text)
    except ValidationError:
        raise InputError("an id has at most 200 characters, and no control characters.") from None


def _column(field: str) -> str:
    return COLUMN_OF_FIELD.get(field, field if field in OPTIONAL_COLUMNS else "value")


def _lines(lines: list[int], count: int) -> str:
    more = f" and {count - len(lines):,} more" if count > len(lines) else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}{more}"
