"""The context for reading a resource: the site's codes and time zone, and the resources that it refers to."""

import json
import re
from calendar import monthrange
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, time
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from wardcast.errors import InputError
from wardcast.ingest.code_map import CodeMap
from wardcast.ingest.fhir.documents import Entry, Json, objects_in
from wardcast.ingest.fhir.resources import Identifier, Patient, Reference, Resource
from wardcast.ingest.reconcile.identity import GENERATED_PREFIX, event_id, fingerprint, midday, on_day
from wardcast.ingest.vocabulary import Vocabulary
from wardcast.record.checks import CLOCK_SKEW
from wardcast.record.times import localize
from wardcast.services.context import App
from wardcast.services.records import intake
from wardcast.services.records.intake import Note, Reading, Statement, printable

REFERRED_TO = ("Patient", "Medication", "Specimen", "Condition")
ASSIGNED_PREFIX = "wardcast-"
R = TypeVar("R", bound=Resource)


class Directory:
    """Resolves references: first in this message, then among resources stored earlier."""

    def __init__(self, app: App, codes: CodeMap, entries: Iterable[Entry] = ()) -> None:
        self.app, self.codes = app, codes
        self.alike: Counter[str] = Counter()
        self.hemolysed: set[str] = set()
        self._systems: dict[str, list[Any]] = {}
        self._found: dict[str, Json | None] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        if entry.type in REFERRED_TO:
            self._found |= dict.fromkeys(entry.names, entry.resource)

    def find(self, target: str) -> Json | None:
        if target and target not in self._found:
            body = intake.stored_reference(self.app, printable(target))
            self._found[target] = json.loads(body) if body else None
        return self._found.get(target)

    def id_of(self, patient: Patient, url: str = "") -> str:
        """The id under which wardcast keeps a patient."""
        if system := self.codes.patient_identifier_system:
            identifiers = sorted(patient.identifier, key=lambda identifier: identifier.use == "old")
            found = next((one.value for one in identifiers if one.system == system and one.value), None)
            if found is None:
                raise InputError(f"The Patient has no identifier of {system}, which the code map names. Add it.")
            return _checked_id(found)
        if not patient.id and (first := first_identifier(patient)):
            return self._id_by(first)
        return _checked_id(patient.id or url.removeprefix("urn:uuid:").rpartition("/")[2])

    def _id_by(self, identifier: Identifier) -> str:
        """The first system to use a number takes it as the id. Another system's number is another patient's."""
        number, system = _checked_id(identifier.value), identifier.system
        qualified = f"{number[:190]}-{fingerprint(system)[:8]}"
        if self.find(f"Patient/{qualified}"):
            return qualified
        holders = objects_in((self.find(f"Patient/{number}") or {}).get("identifier"))
        systems = [one.get("system") for one in holders if one.get("value") == number and one.get("system")]
        taken_by = self._systems.setdefault(number, systems or [system] * bool(system))
        return qualified if system and taken_by and system not in taken_by else number

    def patient_id(self, subject: Reference) -> str:
        system, target, identifier = self.codes.patient_identifier_system, subject.target, subject.identifier
        if match := re.fullmatch(r"Patient\?identifier=([^|&]*)\|([^&]+)", unquote(target)):
            target, identifier = "", Identifier(system=match[1], value=match[2])
        if system is None and target.startswith("Patient/"):
            return _checked_id(target.removeprefix("Patient/"))
        if system and identifier and identifier.system == system:
            return _checked_id(identifier.value)
        if (found := self.find(target)) and found.get("resourceType") == "Patient":
            return self.id_of(Patient.model_validate(found), target)
        if target.startswith(("Patient/", "urn:")):
            raise InputError("This Patient has not been received yet. Send it, and then replay this.", "subject")
        cure = "Refer to Patient/ID, or give an identifier of the code map's patient_identifier_system."
        raise InputError(f"This names no patient. {cure}", "subject")


def first_identifier(resource: Resource) -> Identifier | None:
    return next((one for one in resource.identifier if one.value), None)


def _checked_id(patient_id: str) -> str:
    if not patient_id or patient_id != printable(patient_id):
        raise InputError("The patient's id is missing, too long, or holds control characters.", "subject")
    return patient_id


class Context:
    """One entry, as it is being read."""

    def __init__(self, directory: Directory, reading: Reading, entry: Entry) -> None:
        self.directory, self.reading, self.entry = directory, reading, entry
        self.vocabulary = Vocabulary(directory.app, directory.codes, reading.unmapped)
        self.zone = directory.app.settings.timezone
        self.received_at = reading.message.arrival.at
        self.made_id: str | None = None
        """The event id that was made for a resource with no id."""

    def note(
        self, text: str | None, severity: Literal["warning", "information"] = "warning", is_assumption: bool = False
    ) -> None:
        if text:
            self.reading.notes.append(Note(self.entry.where, text, severity, is_assumption))

    def add_statement(self, subject: Reference, apply: intake.Apply, is_item: bool = True) -> None:
        self.reading.statements.append(Statement(self.entry.where, self.directory.patient_id(subject), apply, is_item))

    def event_id(self, resource: Resource) -> str:
        """The event id: from the resource's id, else its identifier, else a hash of its content."""
        if resource.id:
            return self.event_at(self.entry.type, resource.id)
        self.made_id = self.made_id or self._make_id(resource)
        return self.made_id

    def event_at(self, kind: str, fhir_id: str) -> str:
        """The event id of the resource with this id, which its sender or else wardcast gave it."""
        assigned = self.directory.find(f"{kind}/{fhir_id}") if fhir_id.startswith(ASSIGNED_PREFIX) else None
        return str((assigned or {}).get("eventId") or event_id(f"{kind}/", fhir_id))

    @property
    def address(self) -> str:
        """`Type/id`, with an id of our own for a resource that has none."""
        resource = self.entry.resource
        name = resource.get("id") or ASSIGNED_PREFIX + fingerprint(self.made_id or json.dumps(resource, sort_keys=True))
        return f"{self.entry.type}/{name}"

    def _make_id(self, resource: Resource) -> str:
        kind = self.entry.type
        if named := first_identifier(resource):
            return event_id(GENERATED_PREFIX, fingerprint(named.system), named.value)
        content = fingerprint(json.dumps(self.entry.resource, sort_keys=True))
        # Two administrations in one Bundle may be identical, such as one for each tablet.
        self.directory.alike[content] += kind == "MedicationAdministration"
        return event_id(GENERATED_PREFIX, content, str(self.directory.alike[content]))

    def referred(self, reference: Reference, kind: type[R], holder: Resource) -> R | None:
        if reference.reference.startswith("#"):
            found = next((one for one in holder.contained if f"#{one.get('id')}" == reference.reference), None)
        else:
            found = self.directory.find(reference.target)
        return kind.model_validate(found) if found and found.get("resourceType") == kind.__name__ else None

    def stamp(self, resource: Resource) -> datetime | None:
        """A time in the future would outrank every real change, and is ignored."""
        stamp = self.time(resource.meta.last_updated, "meta.lastUpdated", "start")
        if stamp and stamp - CLOCK_SKEW > self.received_at:
            self.note("meta.lastUpdated is in the future, and is ignored. Check the sender's clock.")
            return None
        return stamp

    def time(self, text: str, field: str, date_is: Literal["start", "midday", "end"] = "midday") -> datetime | None:
        if not text:
            return None
        try:
            if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
                return localize(self._on(date.fromisoformat(text), field, date_is), self.zone, field)
            if not re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text):
                raise ValueError
            return localize(datetime.fromisoformat(text), self.zone, field)
        except InputError:
            raise
        except (ValueError, OverflowError):
            raise InputError(f"'{text[:40]}' is not a time. Write it like 2026-03-02T06:10:00+01:00.", field) from None

    def bound(self, text: str, field: str, side: Literal["start", "end"]) -> datetime | None:
        """A time that may be just a year or a month, as the bounds of a medicine often are."""
        if (part := re.fullmatch(r"([12]\d{3})(?:-(0[1-9]|1[0-2]))?", text)) is not None:
            year, month = int(part[1]), int(part[2] or (1 if side == "start" else 12))
            text = date(year, month, 1 if side == "start" else monthrange(year, month)[1]).isoformat()
        return self.time(text, field, side)

    def _on(self, day: date, field: str, date_is: str) -> datetime:
        if date_is != "midday":
            return on_day(day, time(0) if date_is == "start" else time(23, 59, 59), self.zone)
        taken = midday(day, self.zone, self.received_at)
        self.note(f"{field} has no time of day, so {taken.isoformat()} is taken.")
        return taken
