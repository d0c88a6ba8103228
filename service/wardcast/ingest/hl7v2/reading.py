"""From an HL7 v2 message to statements about patients."""

import re
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.code_map import CodeMap
from wardcast.ingest.hl7v2 import admissions
from wardcast.ingest.hl7v2.context import Context, own_id
from wardcast.ingest.hl7v2.pharmacy import read_administrations, read_orders
from wardcast.ingest.hl7v2.results import read_results
from wardcast.ingest.hl7v2.segments import Group, Segment, check_whole, parse
from wardcast.ingest.reconcile.people import update_facts
from wardcast.services.context import App
from wardcast.services.records.intake import Message, Reading

READERS = {
    "ORU": (("R01", ""), read_results),
    "RDE": (("O11", "O01", "O25"), read_orders),
    "RAS": (("O17", "O01"), read_administrations),
}
SEXES = {"F": "female", "M": "male", "O": "other", "A": "other"}
_IDENTIFIER_FIELDS = {"PID": (3, 2, 4), "MRG": (1,)}


class UnsupportedError(InputError):
    """A kind of message that wardcast does not take."""


def read_message(app: App, codes: CodeMap, message: Message) -> tuple[Reading, Segment | None]:
    """The reading, and the message's header if it has one."""
    reading, header = Reading(message), None
    try:
        segments = parse(message.body)
        header = segments[0]
        reading.mentions = {name for segment in segments for name in _mentioned(segment, codes)}
        check_whole(segments)
        _read(Context(app, codes, reading, header), segments)
    except InputError as error:
        reading.refusal = reading.refusal or error
    return reading, header


def _mentioned(segment: Segment, codes: CodeMap) -> list[str]:
    """The patient's id or, if it cannot be determined, every candidate."""
    if (fields := _IDENTIFIER_FIELDS.get(segment.name)) is None:
        return []
    if own := own_id(segment, fields[0], codes):
        return [own]
    return [parts[0] for field in fields for parts in segment.repetitions(field)[:20] if parts[0]]


def _read(context: Context, segments: Group) -> None:
    header, event = segments[0], segments.first("EVN")
    kind, trigger = header.get(9), header.get(9, 2) or event.get(1)
    if trigger not in (admissions.EVENTS if kind == "ADT" else READERS.get(kind, ((), None))[0]):
        known = f"ORU^R01, RDE^O11, RAS^O17, and ADT {', '.join(sorted(admissions.EVENTS))}"
        raise UnsupportedError(f"wardcast does not take {kind[:10]}^{trigger[:10]}. It takes {known}.", f"{header}-9")
    patients = list(segments.split("PID"))
    if not patients or any(s.name in ("OBX", "RXE", "RXA") for s in segments[: segments.index(patients[0][0])]):
        raise InputError("The PID segment is missing, or comes too late. Send it before what it is about.")
    for patient in patients:
        with context.part(patient[0]):
            context.patient_id = context.identifier(patient[0], 3)
            context.add_statement(patient[0], partial(update_facts, _facts(context, patient[0]), context.sent_at))
            if kind == "ADT":
                admissions.read_movement(context, patient, trigger, event)
            else:
                READERS[kind][1](context, patient)


def _facts(context: Context, patient: Segment) -> dict[str, Any]:
    """An unreadable birth date is skipped with a warning, so that the message's results are still stored."""
    facts: dict[str, Any] = {"sex": SEXES[sex]} if (sex := patient.get(8).upper()) in SEXES else {}
    if match := re.match(r"(\d{4})(\d\d)?(\d\d)?(?![-/.]\d\d[-/.])", patient.get(7)):
        with suppress(ValueError):
            born = date(int(match[1]), int(match[2] or 7), int(match[3] or (15 if match[2] else 1)))
            if date(1850, 1, 1) <= born <= context.reading.message.arrival.at.date():
                facts["birth_date"] = born
    if patient.get(7) and "birth_date" not in facts:
        context.note(patient, "The birth date cannot be read, and is ignored. Write it like 19510302.")
    return facts
