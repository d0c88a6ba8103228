"""The context for reading an HL7 v2 segment: the header, the patient, and the site's codes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, tzinfo
from typing import Literal

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.code_map import CodeMap
from wardcast.ingest.hl7v2.segments import Segment, nth, read_time
from wardcast.ingest.reconcile.identity import midday, on_day
from wardcast.ingest.vocabulary import Vocabulary
from wardcast.record.times import localize
from wardcast.services.context import App
from wardcast.services.records.intake import Apply, Note, Reading, Statement, fault_at, printable


def own_id(segment: Segment, field: int, codes: CodeMap) -> str | None:
    """The patient id from the assigning authority that the code map names or, if it names none, the first."""
    authority = codes.patient_assigning_authority
    listed = (parts for parts in segment.repetitions(field) if parts[0])
    return next((parts[0] for parts in listed if authority in (None, nth(parts, 4), nth(parts, 5))), None)


class Context:
    def __init__(self, app: App, codes: CodeMap, reading: Reading, header: Segment) -> None:
        self.codes, self.reading = codes, reading
        self.vocabulary = Vocabulary(app, codes, reading.unmapped)
        self.zone = app.settings.timezone
        self._offset: tzinfo | None = None
        self.sent_at: datetime | None = None
        if re.match(r"\d{10}", header.get(7)):
            self.sent_at = self.time(header, 7)
            self._offset = read_time(header.get(7))[0].tzinfo
        self.patient_id = ""

    def add_statement(self, segment: Segment, apply: Apply) -> None:
        self.reading.statements.append(Statement(str(segment), self.patient_id, apply))

    def note(self, segment: Segment, text: str | None) -> None:
        if text:
            self.reading.notes.append(Note(str(segment), text))

    @contextmanager
    def part(self, segment: Segment) -> Iterator[None]:
        """A fault refuses the message. The rest is read all the same, so that every unmapped code is listed."""
        try:
            yield
        except (InputError, ValidationError) as error:
            is_placed = isinstance(error, InputError) and "[" in (error.field or "")
            self.reading.refusal = self.reading.refusal or fault_at("" if is_placed else str(segment), error)

    def identifier(self, segment: Segment, field: int) -> str:
        if (found := own_id(segment, field, self.codes)) is None:
            authority = self.codes.patient_assigning_authority
            whose = f" from {authority}, which the code map names" if authority else ""
            raise InputError(f"There is no patient id{whose}. Send it.", f"{segment}-{field}")
        if found != printable(found) or "\ufffd" in found:
            raise InputError("The patient's id is too long, or not readable text.", f"{segment}-{field}")
        return found

    def time(
        self, segment: Segment, field: int, component: int = 1, date_is: Literal["start", "midday", "end"] = "midday"
    ) -> datetime | None:
        """A time with no UTC offset takes that of MSH-7, or else the site's time zone."""
        if not (text := segment.get(field, component)):
            return None
        try:
            written, has_clock = read_time(text)
            zone = written.tzinfo or self._offset
            if has_clock:
                return localize(written.replace(tzinfo=zone), self.zone, "")
            if date_is == "midday":
                taken = midday(written.date(), zone or self.zone, self.sent_at or self.reading.message.arrival.at)
                self.note(segment, f"Field {field} has no time of day, so {taken.isoformat()} is taken.")
            else:
                taken = on_day(written.date(), time(0) if date_is == "start" else time(23, 59, 59), zone or self.zone)
            return localize(taken, self.zone, "")
        except InputError as error:
            raise InputError(str(error), f"{segment}-{field}") from None

    def number(self, segment: Segment, field: int) -> float | None:
        if not (text := segment.get(field)):
            return None
        if not re.fullmatch(r"\+?(\d{1,12}\.?\d{0,12}|\.\d{1,12}|\d{1,12},\d{1,2})", text):
            raise InputError(f"'{text[:40]}' is not a number. Write it like 12.5.", f"{segment}-{field}")
        return float(text.replace(",", "."))
