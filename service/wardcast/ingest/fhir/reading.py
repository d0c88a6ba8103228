"""From FHIR resources to statements about patients."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from typing import Any

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.code_map import CodeMap
from wardcast.ingest.fhir.conditions import read_condition, read_procedure, read_reasons
from wardcast.ingest.fhir.context import Context, Directory, first_identifier
from wardcast.ingest.fhir.documents import Entry, entries_of, objects_in, parse, patients_mentioned
from wardcast.ingest.fhir.medications import read_administration, read_request, read_statement
from wardcast.ingest.fhir.observations import note_hemolysis_index, read_observation
from wardcast.ingest.fhir.resources import Encounter, Medication, Patient, Place, Resource, Specimen
from wardcast.ingest.fhir.stakes import Stakes
from wardcast.ingest.reconcile.people import (
    ADMIT,
    DISCHARGE,
    EXPIRED,
    VisitUpdate,
    update_bed,
    update_death,
    update_facts,
)
from wardcast.record import events
from wardcast.services.context import App
from wardcast.services.records.intake import (
    FhirReference,
    Merge,
    Message,
    Note,
    Reading,
    Statement,
    fault_at,
    printable,
)

STAY_CLASSES = frozenset(["IMP", "ACUTE", "NONAC", "EMER", "OBSENC", "SS", "I", "E"])
_STAY_WORDS = re.compile(r"\b(inpatient|emergency)\b", re.IGNORECASE)
TEST_DATA = "A resource is labelled as test data (HTEST)."

Reader = Callable[[Context], None]


def _read_patient(context: Context) -> None:
    patient = Patient.model_validate(context.entry.resource)
    patient_id = context.directory.id_of(patient, context.entry.url)
    facts: dict[str, Any] = {"sex": patient.gender} if patient.gender else {}
    reading, where, stamp = context.reading, context.entry.where, context.stamp(patient)
    if patient.birth_date:
        facts["birth_date"] = _birth_date(patient.birth_date)
    changes = [partial(update_facts, facts, stamp)]
    if patient.deceased_date_time or patient.deceased_boolean is not None:
        has_day = len(patient.deceased_date_time) > len("2026-03")
        died = context.time(patient.deceased_date_time, "deceasedDateTime", "end") if has_day else None
        changes.append(partial(update_death, patient.deceased_boolean is not False, died, stamp))
    for link in patient.link:
        if link.type in ("replaced-by", "replaces"):
            other = context.directory.patient_id(link.other)
            reading.merges.append(
                Merge(where, *((other, patient_id) if link.type == "replaces" else (patient_id, other)))
            )
    reading.statements += [Statement(where, patient_id, apply) for apply in changes]
    system = context.directory.codes.patient_identifier_system
    named: dict[str, Any] = {"identifier": [{"system": system, "value": patient_id}]} if system else {"id": patient_id}
    if not (patient.id or system):
        reading.locations[where] = f"Patient/{patient_id}"
        named |= (
            {"identifier": [{"system": own.system, "value": own.value}]} if (own := first_identifier(patient)) else {}
        )
    _remember(context, patient_id, named)


def _birth_date(text: str) -> date:
    """A partial date is taken as the middle of its year or month."""
    if match := re.fullmatch(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:T.*)?)?)?", text):
        with suppress(ValueError):
            return date(int(match[1]), int(match[2] or 7), int(match[3] or (15 if match[2] else 1)))
    raise InputError(f"'{text[:40]}' is not a date. Write it like 1951-03-02.", "birthDate")


def _read_medication(context: Context) -> None:
    medication = Medication.model_validate(context.entry.resource)
    _remember(context, None, _content(medication, "code", "identifier", "form", "ingredient"))


def _read_specimen(context: Context) -> None:
    specimen = Specimen.model_validate(context.entry.resource)
    if specimen.subject.target or specimen.subject.identifier:
        patient_id = context.directory.patient_id(specimen.subject)
        _remember(context, patient_id, _content(specimen, "type", "condition", "collection", "note"))
    else:
        context.note("A Specimen with no subject is read only with the Observations beside it.", "information")


def _content(resource: Resource, *fields: str) -> dict[str, Any]:
    return resource.model_dump(by_alias=True, exclude_defaults=True, include=set(fields))


def _remember(context: Context, patient_id: str | None, content: dict[str, Any]) -> None:
    body = json.dumps({"resourceType": context.entry.type} | content)
    names = dict.fromkeys([*context.entry.names, context.reading.locations.get(context.entry.where, context.address)])
    context.reading.references += [FhirReference(printable(name), patient_id, body) for name in names]


def _read_encounter(context: Context) -> None:
    encounter = Encounter.model_validate(context.entry.resource)
    name, kind, moves = context.event_id(encounter), encounter.kind.code, []
    # A discharge ends the stay's orders, so a local class counts as a stay only if the code map says so.
    is_stay = kind.upper() in STAY_CLASSES or _STAY_WORDS.search(f"{kind} {encounter.kind.display}")
    if kind and not is_stay and kind not in context.directory.codes.stay_classes:
        context.note(f"An Encounter of class {kind[:40]} is not a stay, unless it is in the code map's stay_classes.")
    elif encounter.status not in ("planned", "cancelled", "entered-in-error"):
        moves = list(_moves(context, encounter, name))
    context.add_statement(encounter.subject, VisitUpdate(name, moves, context.stamp(encounter), is_whole=True).apply)
    left = [move.at for move in moves if move.type == "discharge"]
    disposition = encounter.hospitalization.discharge_disposition
    if left and any(one.code.upper() in EXPIRED for one in disposition.codings):
        context.add_statement(encounter.subject, partial(update_death, True, left[0], context.stamp(encounter)))
    beds = [place for place in encounter.location if _is_bed(place) and place.status not in ("planned", "reserved")]
    if moves and beds and (bed := _ward(beds[-1])):
        since = context.time(beds[-1].period.start, "location.period.start", "start")
        stamp = since or context.stamp(encounter) or context.received_at
        context.add_statement(encounter.subject, partial(update_bed, bed, stamp), is_item=False)


def _is_bed(place: Place) -> bool:
    return not {"bd", "ro"}.isdisjoint(place.physical_type.words)


def _moves(context: Context, encounter: Encounter, name: str) -> Iterator[events.Encounter]:
    start = context.time(encounter.period.start, "period.start", "start")
    if start is None:
        raise InputError("The Encounter does not say when it began. Send it.", "period.start")
    end = None
    # During a stay, `period.end` is only the expected discharge.
    if encounter.status in ("finished", "unknown"):
        end = context.time(encounter.period.end, "period.end", "end")
        if encounter.status == "finished":
            end = end or context.stamp(encounter) or context.received_at
    if end and end < start:
        raise InputError("The end is before the start. Check both times.", "period.end")
    places = [place for place in encounter.location if place.status not in ("planned", "reserved") and _ward(place)]
    places = [place for place in places if not _is_bed(place)] or places
    began = [context.time(place.period.start, "location.period.start", "start") for place in places]
    first = [place for place, time in zip(places, began, strict=True) if time is None or time <= start]
    ward = _ward(first[-1]) if first else None
    # A part of a stay, such as its time in intensive care, neither begins nor ends it.
    if encounter.part_of is None:
        yield events.Encounter(id=name + ADMIT, type="admit", at=start, ward=ward)
    elif ward:
        yield events.Encounter(id=f"{name}:0", type="transfer", at=start, ward=ward)
    for number, (place, time) in enumerate(zip(places, began, strict=True), 1):
        if time and time > start and (end is None or time < end):
            yield events.Encounter(id=f"{name}:{number}", type="transfer", at=time, ward=_ward(place))
    if end and encounter.part_of is None:
        yield events.Encounter(id=name + DISCHARGE, type="discharge", at=end)


def _ward(place: Place) -> str:
    return printable(place.location.display or place.location.target.removeprefix("Location/"))


def _read_report(context: Context) -> None:
    """Its contained Observations are entries of their own."""
    if not all(str(one.get("reference")).startswith("#") for one in objects_in(context.entry.resource.get("result"))):
        context.note("Results that a report only refers to are stored when they are sent themselves.", "information")


READERS: dict[str, Reader] = {
    "Patient": _read_patient,
    "Medication": _read_medication,
    "Specimen": _read_specimen,
    "Encounter": _read_encounter,
    "MedicationRequest": read_request,
    "MedicationStatement": read_statement,
    "Observation": read_observation,
    "MedicationAdministration": read_administration,
    "DiagnosticReport": _read_report,
    "Condition": read_condition,
    "Procedure": read_procedure,
}


def not_read(kind: str) -> str:
    return f"wardcast does not read a {kind[:40]}. It reads {', '.join(READERS)}."


@contextmanager
def located(entry: Entry) -> Iterator[None]:
    try:
        yield
    except (InputError, ValidationError) as error:
        raise fault_at(entry.where, error) from None


def in_order(entries: Sequence[Entry]) -> list[Entry]:
    """Processing order: orders before their doses, results before their withdrawals, otherwise as sent."""
    rank = {kind: place for place, kind in enumerate(READERS)}
    return sorted(entries, key=lambda entry: (rank.get(entry.type, len(rank)), _withdraws(entry)))


def _withdraws(entry: Entry) -> bool:
    return entry.type == "Observation" and entry.resource.get("status") in ("cancelled", "entered-in-error")


def look_ahead(directory: Directory, reading: Reading, entries: Sequence[Entry]) -> None:
    for entry in entries:
        # An invalid resource is refused later, in the main pass.
        with suppress(ValidationError):
            if entry.type == "Observation":
                note_hemolysis_index(Context(directory, reading, entry))


def read_entry(directory: Directory, reading: Reading, entry: Entry, readers: Mapping[str, Reader] = READERS) -> None:
    context = Context(directory, reading, entry)
    if entry.type not in readers:
        context.note(not_read(entry.type))
        return
    had = len(reading.statements)
    with located(entry):
        readers[entry.type](context)
        if entry.type in ("MedicationRequest", "MedicationStatement", "Encounter"):
            read_reasons(context)
    reading.locations.setdefault(entry.where, context.address)
    if context.made_id and len(reading.statements) > had:
        body = json.dumps({"eventId": context.made_id})
        reading.references.append(
            FhirReference(context.address, reading.statements[-1].patient_id, body, is_item=False)
        )


def read_message(
    app: App, codes: CodeMap, message: Message, takes_tests: bool, expected: str | None = None
) -> tuple[Reading, Any]:
    """A resource or a Bundle, and its JSON. `expected` is the `Type` or `Type/id` that it was sent to."""
    reading, entries, document = Reading(message), list[Entry](), None
    try:
        document = parse(message.body)
        entries = entries_of(document, reading.part)
        kind = document["resourceType"]
        is_misaddressed = expected not in (None, kind, f"{kind}/{document.get('id')}")
        reading.is_whole = is_misaddressed or (kind == "Bundle" and document.get("type") == "transaction")
        directory = Directory(app, codes, entries)
        if not takes_tests:
            reading.notes += [Note(entry.where, TEST_DATA + " It is not stored.") for entry in entries if entry.is_test]
            entries = [entry for entry in entries if not entry.is_test]
        reading.stakes = Stakes(directory, message, entries).of
        if is_misaddressed:
            raise InputError("The resource's type or id is not the one in the address. Check both.")
        if kind != "Bundle" and kind not in READERS:
            raise InputError(not_read(kind))
        look_ahead(directory, reading, entries)
        for entry in in_order(entries):
            with reading.part(entry.where):
                read_entry(directory, reading, entry)
    except InputError as error:
        reading.refusal = error
    reading.mentions = patients_mentioned(message.body, entries, codes.patient_identifier_system)
    return reading, document
