"""From an HL7 v2 message to statements about patients."""

import re
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.code_map import CodeMap
from wardcast.ingest.hl7v2 import admissions
from wardcast.ingest.hl7v2.conditions import read_conditions
from wardcast.ingest.hl7v2.context import Context, own_id
from wardcast.ingest.hl7v2.pharmacy import read_administrations, read_general_orders, read_orders
from wardcast.ingest.hl7v2.results import read_measures, read_results
from wardcast.ingest.hl7v2.segments import Group, Segment, check_whole, parse
from wardcast.ingest.hl7v2.stakes import Stakes
from wardcast.ingest.reconcile.people import update_facts
from wardcast.services.context import App
from wardcast.services.records.intake import Message, Note, Reading

READERS = {
    "ORU": (("R01", "", "R30", "R31", "R32", "R40"), read_results),
    "OUL": (("R21", "R22", "R23", "R24"), read_results),
    "RDE": (("O11", "O01", "O25"), read_orders),
    "ORM": (("O01", ""), read_general_orders),
    "OMP": (("O09",), read_orders),
    "RAS": (("O17", "O01"), read_administrations),
}
SEXES = {"F": "female", "M": "male", "O": "other", "A": "other"}
_IDENTIFIER_FIELDS = {"PID": (3, 2, 4), "MRG": (1, 4)}
NOT_FOR_PRODUCTION = {"T": "training", "D": "debugging"}


class UnsupportedError(InputError):
    """A kind of message that wardcast does not take."""


def read_message(
    app: App, codes: CodeMap, message: Message, takes_training: bool = True
) -> tuple[Reading, Segment | None]:
    """The reading, and the message's header if it has one."""
    reading, header = Reading(message), None
    try:
        segments = parse(message.body)
        header = segments[0]
        if not takes_training and (use := NOT_FOR_PRODUCTION.get(header.get(11).upper())):
            reading.notes.append(Note(f"{header}-11", f"This is a {use} message, and is not stored."))
            return reading, header
        reading.mentions = {name for segment in segments for name in _mentioned(segment, codes)}
        context = Context(app, codes, reading, header)
        patients = list(segments.split("PID"))
        reading.stakes = Stakes(Context(app, codes, Reading(message), header), _identified(context, patients)).of
        check_whole(segments)
        _read(context, segments, patients)
    except InputError as error:
        reading.refusal = error
    return reading, header


def mentioned(body: bytes, codes: CodeMap) -> set[str]:
    with suppress(InputError):
        return {name for segment in parse(body) for name in _mentioned(segment, codes)}
    return set()


def _mentioned(segment: Segment, codes: CodeMap) -> list[str]:
    """The patient's id or, if it cannot be determined, every candidate."""
    if (fields := _IDENTIFIER_FIELDS.get(segment.name)) is None:
        return []
    if own := own_id(segment, fields[0], codes):
        return [own.number]
    return [parts[0] for field in fields for parts in segment.repetitions(field)[:20] if parts[0]]


def _identified(context: Context, patients: list[Group]) -> list[tuple[str, Group]]:
    found = []
    for patient in patients:
        with suppress(InputError):
            found.append((context.identifier(patient[0], 3), patient))
    return found


def _read(context: Context, segments: Group, patients: list[Group]) -> None:
    header, event = segments[0], segments.first("EVN")
    kind, trigger = header.get(9), header.get(9, 2) or event.get(1)
    if trigger not in (admissions.EVENTS if kind == "ADT" else READERS.get(kind, ((), None))[0]):
        known = ", ".join(f"{name}^{triggers[0]}" for name, (triggers, _) in READERS.items())
        known += f", and ADT {', '.join(sorted(admissions.EVENTS))}"
        raise UnsupportedError(f"wardcast does not take {kind[:10]}^{trigger[:10]}. It takes {known}.", f"{header}-9")
    if not patients or any(s.name in ("OBX", "RXE", "RXO", "RXA") for s in segments[: segments.index(patients[0][0])]):
        raise InputError("The PID segment is missing, or comes too late. Send it before what it is about.")
    for patient in patients:
        with context.part(person := patient[0]):
            facts, is_update = _facts(context, person), kind == "ADT" and trigger in admissions.UPDATES
            context.patient_id = context.identifier(person, 3, **facts, corrects_facts=is_update)
            context.add_statement(person, partial(update_facts, facts, context.sent_at), kind == "ADT" and bool(facts))
            admissions.read_death(context, patient, trigger if kind == "ADT" else "")
            read_conditions(context, patient)
            if kind == "ADT":
                read_measures(context, patient)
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
