"""The context for reading an HL7 v2 segment: the header, the patient, and the site's codes."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from datetime import datetime, time, tzinfo
from typing import Any, Literal

from wardcast.errors import InputError
from wardcast.ingest.code_map import CodeMap
from wardcast.ingest.hl7v2.segments import Segment, read_time
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id, midday, on_day
from wardcast.ingest.vocabulary import Vocabulary
from wardcast.record.checks import CLOCK_SKEW
from wardcast.record.provenance import OrderNumber
from wardcast.record.times import localize
from wardcast.services.context import App
from wardcast.services.records.intake import Apply, Note, Reading, Statement, printable
from wardcast.services.records.patient_numbers import PatientNumber

MOST_IDENTIFIERS = 20
# HL7 table 0203: the numbers of a person, and not of an account, a visit or a family's insurance.
PERSON_NUMBERS = ("", "MR", "MRN", "PI", "PT", "PN", "NH", "NI")


def own_id(segment: Segment, field: int, codes: CodeMap, but: Collection[str] = ()) -> PatientNumber | None:
    """The first id that the code map allows, with other authorities' ids. It is none of `but`, if possible."""
    wanted, listed = codes.patient_assigning_authority, []
    for each in segment.repeated(field):
        authority, kind = each.get(field, 4) or each.get(field, 4, 2), each.get(field, 5)
        if each.get(field) and wanted in (None, authority, kind):
            listed.append((PatientNumber(each.get(field), printable(authority, 40).upper()), kind.upper()))
    if not listed:
        return None
    (first, _), *rest = [one for one in listed if one[0].qualified not in but] or listed
    others = [one for one, kind in rest if kind in PERSON_NUMBERS and one.authority not in ("", first.authority)]
    return first._replace(others=tuple(one for one in others[:MOST_IDENTIFIERS] if one.number == printable(one.number)))


class Context:
    def __init__(self, app: App, codes: CodeMap, reading: Reading, header: Segment) -> None:
        self.codes, self.reading = codes, reading
        self.vocabulary = Vocabulary(app, codes, reading.unmapped)
        self.zone = app.settings.timezone
        self._offset: tzinfo | None = None
        self.sent_at: datetime | None = None
        if re.match(r"\d{10}", header.get(7)):
            try:
                self._offset = read_time(header.get(7))[0].tzinfo
                self.sent_at = self.stamp(header, 7)
            except InputError as error:
                self.note(header, f"The time of the message is ignored. {error}")
        self.patient_id = ""
        self.sender = printable(f"{header.get(3)}^{header.get(4)}").upper()

    def stamp(self, segment: Segment, field: int) -> datetime | None:
        """When something was last changed. A time in the future would outrank every real change, and is ignored."""
        if (stamp := self.time(segment, field)) and stamp - CLOCK_SKEW > self.reading.message.arrival.at:
            self.note(segment, f"Field {field} is in the future, and is ignored. Check the sender's clock.")
            return None
        return stamp

    def add_statement(self, segment: Segment, apply: Apply, is_item: bool = True) -> None:
        self.reading.statements.append(Statement(str(segment), self.patient_id, apply, is_item))

    def note(self, segment: Segment, text: str | None) -> None:
        if text:
            self.reading.notes.append(Note(str(segment), text))

    def part(self, segment: Segment) -> AbstractContextManager[None]:
        return self.reading.part(str(segment))

    def identifier(self, segment: Segment, field: int, but: Collection[str] = (), **facts: Any) -> str:
        """The id by which the reading names this patient. `facts` are further fields of a `PatientNumber`."""
        if (found := own_id(segment, field, self.codes, but)) is None:
            authority = self.codes.patient_assigning_authority
            whose = f" from {authority}, which the code map names" if authority else ""
            raise InputError(f"There is no patient id{whose}. Send it.", f"{segment}-{field}")
        if found.number != printable(found.number) or "\ufffd" in found.number:
            raise InputError("The patient's id is too long, or not readable text.", f"{segment}-{field}")
        numbers = self.reading.numbers
        name = found.number if numbers.get(found.number, found).authority == found.authority else found.qualified
        numbers[name] = numbers.get(name, found)._replace(**facts)
        return name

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


def order_numbers(segment: Segment) -> tuple[OrderNumber, ...]:
    """Fields 2 and 3 of an ORC or an OBR."""
    placer, filler = (
        (printable(segment.get(field)), printable(segment.get(field, 2) or segment.get(field, 3)).upper())
        for field in (2, 3)
    )
    return tuple(one for one in (OrderNumber("placer", *placer), OrderNumber("filler", *filler)) if one.number)


def order_names(control: Segment) -> list[str]:
    """The id that each of an ORC's numbers would give its order."""
    return [event_id(HL7_PREFIX, number) for number in (control.get(2), control.get(3)) if number]


def order_name(control: Segment) -> str | None:
    return next(iter(order_names(control)), None)
