"""Stores inbound messages. A message's events and its kept copy are written in one transaction."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import ValidationError

from wardcast.errors import ConflictError, InputError, NotFoundError, UnavailableError
from wardcast.record.events import Administration, Event, Lab
from wardcast.record.times import to_datetime
from wardcast.record.versions import Outcome, standing
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.records import recording
from wardcast.services.records.history import EventHistory
from wardcast.services.records.identities import merge_locked
from wardcast.services.records.messages import InterfaceName, State, stored
from wardcast.services.records.staging import REPLAY_MARK, SAME_STAMP, TICK, Arrival, StagedRecord
from wardcast.storage import events, fhir_references, messages, patients, tables
from wardcast.storage.database import row_by_id
from wardcast.storage.patients import Alias

LONGEST_CAUSE = 1000
MOVABLE_RESOURCES = ("Observation/", "MedicationAdministration/")
"""A result or a dose whose FHIR resource has a new subject no longer belongs to the first patient."""

Apply = Callable[[StagedRecord], None]


class Message(NamedTuple):
    interface: InterfaceName
    sender: str
    body: bytes
    arrival: Arrival


class Code(NamedTuple):
    """A code that is not mapped. `kind` is its table in the code map."""

    kind: str
    system: str
    code: str
    display: str = ""
    resembles: str = ""

    def __str__(self) -> str:
        named = f" ({self.display})" if self.display else ""
        return f"'{self.code}'{named}" + (f" of {self.system}" if self.system else "")


class Note(NamedTuple):
    where: str
    text: str
    severity: Literal["warning", "information"] = "warning"
    is_assumption: bool = False
    """True if it reports an assumed dosing schedule, which a CDS Hooks card must disclose."""


class Statement(NamedTuple):
    """One part of a message, about one patient. `apply` turns it into events, given their stored record."""

    where: str
    patient_id: str
    apply: Apply


class FhirReference(NamedTuple):
    reference: str
    patient_id: str | None
    body: str


@dataclass
class Reading:
    """A parsed message. `outcomes` and `kept_as` are filled in when it is stored or refused."""

    message: Message
    mentions: set[str] = field(default_factory=set)
    """Every id by which it names a patient, so that an erasure finds it."""
    statements: list[Statement] = field(default_factory=list)
    merges: list[tuple[str, str]] = field(default_factory=list)
    references: list[FhirReference] = field(default_factory=list)
    unmapped: list[Code] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    outcomes: dict[str, Counter[Outcome]] = field(default_factory=lambda: defaultdict(Counter))
    """By the part of the message."""
    refusal: InputError | None = None
    kept_as: int | None = None

    @property
    def patient_ids(self) -> set[str]:
        about = {statement.patient_id for statement in self.statements} | {x for pair in self.merges for x in pair}
        return about | {reference.patient_id for reference in self.references if reference.patient_id}

    @property
    def cause(self) -> str:
        if self.refusal is None:
            text = f"Not mapped: {', '.join(map(str, dict.fromkeys(self.unmapped)))}." if self.unmapped else ""
        else:
            text = f"{self.refusal.field}: {self.refusal}" if self.refusal.field else str(self.refusal)
        return printable(text, LONGEST_CAUSE)


def printable(text: str, longest: int = 200) -> str:
    """A sender's text, cleaned of control characters and truncated, so that it can be stored."""
    return re.sub(r"[\s\x00-\x1f\x7f\ud800-\udfff]+", " ", text[: 4 * longest]).strip()[:longest].strip()


def fault_at(where: str, error: InputError | ValidationError) -> InputError:
    """The error, with its location in the message."""
    if isinstance(error, InputError):
        return type(error)(str(error), ", ".join(filter(None, (where, error.field))))
    first = error.errors()[0]
    path = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
    cure = "This is required" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    return InputError(f"{cure.rstrip('.')}.", ", ".join(filter(None, (where, path))))


def apply(statement: Statement, staged: StagedRecord) -> None:
    try:
        statement.apply(staged)
    except (InputError, ValidationError) as error:
        raise fault_at(statement.where, error) from None


def store(app: App, caller: Principal, reading: Reading) -> None:
    """Stores the whole message, or else refuses all of it and keeps it for replay."""
    if reading.refusal is None:
        try:
            with app.transaction(caller) as tx:
                _store(tx, [reading], each_alone=False)
                return
        except InputError as error:
            reading.refusal = error
            reading.outcomes.clear()
    with app.transaction(caller) as tx:
        _keep(tx, reading, "refused")


def store_batch(app: App, caller: Principal, readings: Sequence[Reading]) -> None:
    """Messages that arrived as one file, with one statement each. A bad one is kept, and the rest are stored."""
    with app.transaction(caller) as tx:
        _store(tx, readings, each_alone=True)


def kept_message(app: App, message_id: int) -> Message:
    with app.database.reading() as db:
        row = stored(db, message_id)
    return Message(row.door, row.sender, row.body, Arrival(to_datetime(row.received_at), row.id))


def stored_reference(app: App, reference: str) -> str | None:
    with app.database.reading() as db:
        return fhir_references.body_of(db, reference)


def _store(tx: Transaction, readings: Sequence[Reading], each_alone: bool) -> None:
    good, message = [reading for reading in readings if reading.refusal is None], readings[0].message
    patient_ids = {patient_id for reading in good for patient_id in reading.patient_ids}
    if len(patient_ids) > recording.MAX_BATCH_EVENTS:
        raise InputError(f"One message may cover at most {recording.MAX_BATCH_EVENTS} patients. Send this in parts.")
    aliases = patients.lock_by_id(tx.db, patient_ids, create=True)
    if message.arrival.replay_of is not None and row_by_id(tx.db, tables.messages, message.arrival.replay_of) is None:
        raise ConflictError("The message was erased or replayed in the meantime.")
    for merged, survivor in (pair for reading in good for pair in reading.merges):
        try:
            merge_locked(tx, aliases[merged], aliases[survivor])
        except ConflictError as error:
            raise InputError(str(error)) from None
        aliases = patients.find(tx.db, patient_ids)

    loaded = events.load(tx.db, {alias.record_key for alias in aliases.values()})
    histories = {key: EventHistory(versions) for key, versions in loaded.items()}
    records: dict[str, StagedRecord] = {}
    received: dict[str, list[Event]] = defaultdict(list)
    for reading in good:
        for statement in reading.statements:
            alias = aliases[statement.patient_id]
            if alias.id not in records:
                records[alias.id] = StagedRecord(tx.app, histories[alias.record_key], alias.key, message.arrival)
            try:
                received[alias.id] += _apply_statement(statement, records[alias.id], reading)
            except InputError as error:
                if not each_alone:
                    raise
                reading.refusal = error

    replay = "" if message.arrival.replay_of is None else f"{REPLAY_MARK}{message.arrival.replay_of}"
    source = f"{message.interface}:{message.sender}{replay}"
    recording.store(tx, aliases, received, source)
    if withdrawn := _misfiled(tx, aliases, received):
        try:
            holders = patients.lock_by_id(tx.db, withdrawn)
        except NotFoundError:
            raise UnavailableError("A patient was erased at the same moment. Send the message again.", 1) from None
        recording.store(tx, holders, withdrawn, source)
    rows = {
        reference: {"reference": reference, "patient_key": patient_id and aliases[patient_id].key, "body": body}
        for reading in good
        for reference, patient_id, body in reading.references
    }
    fhir_references.save(tx.db, list(rows.values()))
    for reading in readings:
        if reading.refusal or reading.unmapped:
            _keep(tx, reading, "refused" if reading.refusal else "unmapped")
    messages.forget(tx.db, [reading.message.body for reading in readings if reading.kept_as is None])


def _apply_statement(statement: Statement, staged: StagedRecord, reading: Reading) -> list[Event]:
    staged.received.clear()
    staged.notes.clear()
    apply(statement, staged)
    reading.notes += [Note(statement.where, text) for text in staged.notes]
    reading.outcomes[statement.where].update(outcome for _, outcome in staged.received)
    return [event for event, _ in staged.received]


def _keep(tx: Transaction, reading: Reading, state: State) -> None:
    message = reading.message
    # Use the same time as its events, so that a replay does not mistake them for a later message's.
    replay_of = message.arrival.replay_of
    received_at = tx.now if replay_of is None else stored(tx.db, replay_of).received_at
    row = {"door": message.interface, "sender": message.sender, "received_at": received_at}
    row |= {"state": state, "cause": reading.cause, "body": message.body}
    names = {printable(name) for name in reading.mentions | reading.patient_ids} - {""}
    codes = {code[:3]: code._asdict() for code in (Code(*map(printable, code)) for code in reading.unmapped)}
    reading.kept_as = messages.keep(tx.db, row, names, codes.values())
    if state == "refused":
        found = patients.find(tx.db, sorted(names)[: recording.MAX_BATCH_EVENTS])
        tx.audit("message.refuse", [alias.key for alias in found.values()] or [None], f"message {reading.kept_as}")


def _misfiled(
    tx: Transaction, aliases: Mapping[str, Alias], taken: Mapping[str, Sequence[Event]]
) -> dict[str, list[Event]]:
    """By patient id, the withdrawals of the outdated versions, whichever order the two arrived in."""
    found: dict[str, list[Event]] = defaultdict(list)
    for patient_id, sent in taken.items():
        own = {event.id: event for event in sent if event.id and event.id.startswith(MOVABLE_RESOURCES)}
        elsewhere = events.outside(tx.db, aliases[patient_id].record_key, list(own))
        for (other_id, event_id), versions in elsewhere.items():
            mine, other = own[event_id], standing(versions)
            if "withdrawn" in (mine.status, other.status) or _content(mine) != _content(other):
                continue
            for holder, earlier, later in ((other_id, other, mine), (patient_id, mine, other)):
                if _follows(later, earlier):
                    stamp = earlier.updated_at and earlier.updated_at + TICK
                    found[holder].append(earlier.changed(status="withdrawn", updated_at=stamp))
    return found


def _content(event: Event) -> object:
    """What must match besides the id, since two systems may use one id for different events."""
    match event:
        case Lab():
            return event.analyte, event.collected_at, event.value
        case Administration():
            return event.drug, event.given_at, event.dose
    return None


def _follows(later: Event, earlier: Event) -> bool:
    if later.updated_at and earlier.updated_at and abs(later.updated_at - earlier.updated_at) >= SAME_STAMP:
        return later.updated_at > earlier.updated_at
    return later.status == "corrected" != earlier.status
