"""Stores inbound messages. Each item stands alone; a message's events and its kept copy are one transaction."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import ValidationError

from wardcast.errors import ConflictError, InputError, NotFoundError, UnavailableError
from wardcast.record.events import Administration, Event, Lab
from wardcast.record.gaps import Gap
from wardcast.record.times import to_datetime
from wardcast.record.versions import Outcome, standing
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.records import recording
from wardcast.services.records.identities import join_records, merge_locked
from wardcast.services.records.messages import InterfaceName, State, stored
from wardcast.services.records.patient_numbers import Numbers, PatientNumber, is_in_doubt
from wardcast.services.records.recording import Change
from wardcast.services.records.staging import SAME_STAMP, Arrival, StagedRecord
from wardcast.storage import events, fhir_references, messages, patients, tables
from wardcast.storage.database import row_by_id
from wardcast.storage.patients import Alias

LONGEST_CAUSE = 1000
ANOTHER_BIRTH_DATE = (
    "The patient with this number has another birth date. If this is somebody else, send the assigning authority in "
    "PID-3. If the date has been corrected, send an A08 or an A31, and then this message again."
)

Apply = Callable[[StagedRecord], None]


class Message(NamedTuple):
    interface: InterfaceName
    sender: str
    body: bytes
    arrival: Arrival

    @property
    def source(self) -> str:
        replay = "" if self.arrival.replay_of is None else f", replay of message {self.arrival.replay_of}"
        return f"{self.interface}:{self.sender}{replay}"


class UnreadableResultError(InputError):
    """A result's value or unit cannot be used. `keep` stores it as unreadable, if its message is stored."""

    def __init__(self, error: InputError, keep: Apply) -> None:
        super().__init__(str(error), error.field)
        self.keep = keep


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

    @property
    def may_be_modelled(self) -> bool:
        return self.kind in ("labs", "drugs") and bool(self.resembles or not self.display)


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
    is_item: bool = True
    """False for what a message only repeats, such as the patient's birth date beside their results."""


class Merge(NamedTuple):
    where: str
    merged: str
    survivor: str


class FhirReference(NamedTuple):
    reference: str
    patient_id: str | None
    body: str
    is_item: bool = True


@dataclass
class Reading:
    """A parsed message. `outcomes` and `kept_as` are filled in when it is stored or refused."""

    message: Message
    is_whole: bool = False
    """Whether it is stored whole or not at all, as a FHIR transaction is."""
    mentions: set[str] = field(default_factory=set)
    """Every id by which it names a patient, so that an erasure finds it."""
    numbers: dict[str, PatientNumber] = field(default_factory=dict)
    """By a patient id in the reading, what tells which stored patient it means. Other ids mean themselves."""
    statements: list[Statement] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    references: list[FhirReference] = field(default_factory=list)
    unmapped: list[Code] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    outcomes: dict[str, Counter[Outcome]] = field(default_factory=lambda: defaultdict(Counter))
    """By the part of the message."""
    locations: dict[str, str] = field(default_factory=dict)
    """By the part of a FHIR message: the `Type/id` under which its sender can update it."""
    faults: dict[str, InputError] = field(default_factory=dict)
    """By the part of the message: why it could not be taken in."""
    in_doubt: list[str] = field(default_factory=list)
    """The parts with an unmapped code that may be a modelled test or drug."""
    stakes: Callable[[str | None], Iterable[tuple[str, Gap]]] = lambda _: ()
    """By patient id, what their record lacks without this part of the message, or without all of it."""
    at_stake: dict[str | None, list[tuple[str, Gap]]] = field(default_factory=dict)
    """What `stakes` has given."""
    refusal: InputError | None = None
    """Why nothing of it is stored."""
    patient_ids: set[str] = field(default_factory=set)
    """Those for whom it was stored."""
    orders: set[str] = field(default_factory=set)
    """The names of the orders that it brings."""
    overtaken_by: set[int] = field(default_factory=set)
    """The kept messages that stop or hold one of these orders, and came before it."""
    kept_as: int | None = None
    _codes_placed: int = 0

    @contextmanager
    def part(self, where: str) -> Iterator[None]:
        """A fault in here costs only this part."""
        try:
            yield
        except (InputError, ValidationError) as error:
            self.faults.setdefault(where, fault_at(where, error))
        if any(code.may_be_modelled for code in self.unmapped[self._codes_placed :]):
            self.in_doubt.append(where)
        self._codes_placed = len(self.unmapped)

    def mark(self) -> Callable[[], None]:
        """Gives what undoes all that storing it fills in from now on."""
        faults, locations, refusal = dict(self.faults), dict(self.locations), self.refusal
        notes, unmapped, in_doubt, placed = len(self.notes), len(self.unmapped), len(self.in_doubt), self._codes_placed

        def rewind() -> None:
            self.faults, self.locations, self.refusal = dict(faults), dict(locations), refusal
            self._codes_placed, self.patient_ids = placed, set()
            del self.notes[notes:], self.unmapped[unmapped:], self.in_doubt[in_doubt:]
            self.outcomes.clear()

        return rewind

    @property
    def named(self) -> set[str]:
        about = {statement.patient_id for statement in self.statements} | {x for one in self.merges for x in one[1:]}
        return about | {reference.patient_id for reference in self.references if reference.patient_id}

    @property
    def errors(self) -> list[InputError]:
        return list(dict.fromkeys([*filter(None, [self.refusal]), *self.faults.values()]))

    @property
    def state(self) -> State | None:
        """Why it is kept, if it is."""
        return "refused" if self.refusal else "partial" if self.faults else "unmapped" if self.unmapped else None

    @property
    def not_mapped(self) -> str:
        listed = ", ".join(map(str, dict.fromkeys(self.unmapped)))
        return printable(f"Not mapped: {listed}.", LONGEST_CAUSE) if listed else ""

    @property
    def cause(self) -> str:
        return printable(" ".join(map(placed, self.errors[:20])), LONGEST_CAUSE) or self.not_mapped


def placed(error: InputError) -> str:
    return f"{error.field}: {error}" if error.field else str(error)


def printable(text: str, longest: int = 200) -> str:
    """A sender's text, cleaned of control characters and truncated, so that it can be stored."""
    return re.sub(r"[\s\x00-\x1f\x7f\ud800-\udfff]+", " ", text[: 4 * longest]).strip()[:longest].strip()


def fault_at(where: str, error: InputError | ValidationError) -> InputError:
    """The error, with its location in the message."""
    if isinstance(error, InputError):
        if not (error.field and (error.field.startswith(where) or re.match(r"[A-Z0-9]{3}\[", error.field))):
            error.field = ", ".join(filter(None, (where, error.field)))
        return error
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
    """Stores what is sound in the message. If anything is not, the message is kept for replay."""
    store_batch(app, caller, [reading])


def store_batch(app: App, caller: Principal, readings: Sequence[Reading]) -> None:
    """Stores messages that arrived together, in their order, and then assesses each of their patients once."""
    try:
        _write(app, caller, readings)
    except InputError as error:
        for reading in readings:
            reading.refusal = reading.refusal or error
            reading.outcomes.clear()
        _write(app, caller, readings)


def _write(app: App, caller: Principal, readings: Sequence[Reading]) -> None:
    rewinds = [reading.mark() for reading in readings]

    def store_anew(tx: Transaction) -> None:
        for rewind in rewinds:
            rewind()
        _store(tx, readings)

    app.write(caller, store_anew)


def kept_message(app: App, message_id: int) -> Message:
    with app.database.reading() as db:
        row = stored(db, message_id)
    return Message(row.door, row.sender, row.body, Arrival(to_datetime(row.received_at), row.id))


def stored_reference(app: App, reference: str) -> str | None:
    with app.database.reading() as db:
        return fhir_references.body_of(db, reference)


def _store(tx: Transaction, readings: Sequence[Reading]) -> None:
    for reading in readings:
        if reading.faults and (reading.is_whole or not _has_items(reading)):
            reading.refusal = reading.refusal or reading.errors[0]
    ids, aliases = _find_patients(tx, readings)
    if (replay_of := readings[0].message.arrival.replay_of) is not None:
        tx.when_locked(lambda: _require_kept(tx, replay_of))
    good = [(reading, own) for reading, own in zip(readings, ids, strict=True) if reading.refusal is None]
    survivors = []
    for reading, own in good:
        for where, merged, survivor in reading.merges:
            with reading.part(where):
                survivors += _merge(tx, aliases[own[merged]], aliases[own[survivor]])
                aliases = patients.find(tx.db, aliases)

    change = Change(tx, aliases.values())
    for survivor in survivors:
        join_records(change, aliases[survivor])
    received: dict[Alias, list[tuple[Event, Outcome]]] = defaultdict(list)
    for reading, own in good:
        for alias, taken in _stage(change, reading, {name: aliases[own[name]] for name in reading.named}).items():
            received[alias] += taken
        if reading.refusal and len(readings) == 1:
            raise reading.refusal
    gaps = [gap for history in change.histories.values() for gap in history.gaps]
    for alias, taken in received.items():
        change.audit(alias, [outcome for _, outcome in taken])
    if not tx.is_locked:
        change.prepare()
    _withdraw_misfiled(change, received, readings[0].message)
    rows = {
        reference: {"reference": reference, "patient_key": patient_id and aliases[patient_id].key, "body": body}
        for reading, _ in good
        for reference, patient_id, body, _ in reading.references
    }
    fhir_references.save(tx.db, list(rows.values()))
    _keep(tx, list(zip(readings, ids, strict=True)))
    messages.forget(tx.db, [reading.message.body for reading in readings if reading.kept_as is None])
    if any(reading.kept_as for reading in readings) or any(history.gaps for history in change.histories.values()):
        change.reread_gaps()
        gaps += [gap for history in change.histories.values() for gap in history.gaps]
    for reading, _ in good:
        early = {gap.message_id for gap in gaps if gap.name is None and gap.sent_as in reading.orders}
        reading.overtaken_by = early - {reading.kept_as}
    change.finish()


def _require_kept(tx: Transaction, message_id: int) -> None:
    if row_by_id(tx.db, tables.messages, message_id) is None:
        raise ConflictError("The message was erased or replayed in the meantime.")


def _has_items(reading: Reading) -> bool:
    """Whether anything in it is sound, so far."""
    parts = [*(one.where for one in reading.statements if one.is_item), *(one.where for one in reading.merges)]
    return any(where not in reading.faults or where in reading.outcomes for where in parts) or any(
        one.is_item for one in reading.references
    )


def _find_patients(tx: Transaction, readings: Sequence[Reading]) -> tuple[list[dict[str, str]], dict[str, Alias]]:
    """For each reading, the stored id of each patient that it names; and by those ids, the patients.

    A refused message creates a patient only if their result or drug is at stake, and a transaction never does.
    """
    ids, wanted, affected, numbers = [], set[str](), set[str](), Numbers(tx)
    for reading in readings:
        lacking = {name for name, _ in _gaps(reading)}
        created = (
            set[str]()
            if reading.refusal and reading.is_whole
            else lacking | (set() if reading.refusal else reading.named)
        )
        own = {name: name for name in reading.named | reading.mentions | lacking}
        own |= {name: numbers.stored_id(number, name in created) for name, number in reading.numbers.items()}
        ids.append(own)
        wanted |= {own[name] for name in created}
        affected |= {own[name] for name in lacking | (reading.mentions if reading.message.arrival.replay_of else set())}
    if len(wanted) > recording.MAX_BATCH_EVENTS and not all(reading.refusal for reading in readings):
        raise InputError(f"One message may cover at most {recording.MAX_BATCH_EVENTS} patients. Send this in parts.")
    known = (
        patients.find(tx.reader, sorted(map(printable, affected - wanted))[: recording.MAX_BATCH_EVENTS])
        if affected - wanted
        else {}
    )
    return ids, tx.patients([*sorted(wanted)[: recording.MAX_BATCH_EVENTS], *known], create=True)


def _merge(tx: Transaction, merged: Alias, survivor: Alias) -> list[str]:
    try:
        return [survivor.id] if merged.key != survivor.key and merge_locked(tx, merged, survivor) else []
    except ConflictError as error:
        raise InputError(str(error)) from None


def _stage(change: Change, reading: Reading, aliases: Mapping[str, Alias]) -> dict[Alias, list[tuple[Event, Outcome]]]:
    """Applies a message's statements. If none of its items is sound, it is refused and leaves nothing behind."""
    message = reading.message
    records = {
        name: change.staged(one, message.interface, message.source, message.arrival) for name, one in aliases.items()
    }
    before = [(staged.history, len(staged.history.versions)) for staged in records.values()]
    unreadable, now = [], change.tx.now
    strangers = {
        name for name, sent in reading.numbers.items() if name in records and is_in_doubt(sent, records[name], now)
    }
    doubt = InputError(ANOTHER_BIRTH_DATE, "PID-7")
    for statement in reading.statements:
        if statement.patient_id in strangers:
            reading.faults.setdefault(statement.where, doubt)
        elif isinstance(error := _attempt(statement, records[statement.patient_id], reading), UnreadableResultError):
            unreadable.append(statement._replace(apply=error.keep))
    if reading.faults and (reading.is_whole or not _has_items(reading)):
        reading.refusal = reading.errors[0]
        reading.outcomes.clear()
        for history, count in before:
            history.roll_back(count)
        return {}
    for statement in unreadable:
        _attempt(statement, records[statement.patient_id], reading)
    reading.patient_ids = {alias.id for alias in aliases.values()}
    reading.notes += [
        Note("PID", f"Another patient has this number, so this one's id is {aliases[name].id}.")
        for name, sent in reading.numbers.items()
        if name in aliases and aliases[name].id not in [each.number for each in (sent, *sent.others)]
    ]
    return {aliases[name]: staged.received for name, staged in records.items()}


def _attempt(statement: Statement, staged: StagedRecord, reading: Reading) -> InputError | None:
    had, taken = len(staged.history.versions), len(staged.received)
    staged.notes.clear()
    try:
        apply(statement, staged)
    except InputError as error:
        staged.history.roll_back(had)
        del staged.received[taken:]
        reading.faults.setdefault(statement.where, error)
        return error
    reading.notes += [Note(statement.where, text) for text in staged.notes]
    reading.outcomes[statement.where].update(outcome for _, outcome in staged.received[taken:])
    return None


def _gaps(reading: Reading) -> list[tuple[str, Gap]]:
    parts = [None] if reading.refusal else dict.fromkeys([*reading.faults, *reading.in_doubt])
    reading.at_stake |= {where: list(reading.stakes(where)) for where in parts if where not in reading.at_stake}
    return list(dict.fromkeys(found for where in parts for found in reading.at_stake[where]))


def _keep(tx: Transaction, readings: Sequence[tuple[Reading, Mapping[str, str]]]) -> None:
    """Those that were not wholly taken in."""
    for reading, _ in readings:
        reading.kept_as = None
    kept = [(reading, _as_kept(tx, reading, ids)) for reading, ids in readings if reading.state]
    for (reading, one), message_id in zip(kept, messages.keep(tx.db, [one for _, one in kept]), strict=True):
        reading.kept_as = message_id
        if reading.errors:
            found = patients.find(tx.db, sorted(one.patient_ids)[: recording.MAX_BATCH_EVENTS])
            tx.audit("message.refuse", [alias.key for alias in found.values()] or [None], f"message {message_id}")


def _as_kept(tx: Transaction, reading: Reading, ids: Mapping[str, str]) -> messages.Kept:
    message = reading.message
    # Use the same time as its events, so that a replay does not mistake them for a later message's.
    replay_of = message.arrival.replay_of
    received_at = tx.now if replay_of is None else stored(tx.db, replay_of).received_at
    row = {"door": message.interface, "sender": message.sender, "received_at": received_at}
    row |= {"state": reading.state, "cause": reading.cause, "body": message.body}
    names = {printable(name) for name in ids.values()} - {""}
    codes = {code[:3]: code._asdict() for code in (Code(*map(printable, code)) for code in reading.unmapped)}
    gaps = [(ids.get(name, name), gap) for name, gap in _gaps(reading)]
    return messages.Kept(row, names, codes.values(), gaps)


def _withdraw_misfiled(
    change: Change, taken: Mapping[Alias, Sequence[tuple[Event, Outcome]]], message: Message
) -> None:
    """A FHIR result or dose with a new subject leaves the first patient, whichever order the two arrived in."""
    if message.interface != "fhir":
        return
    tx, outdated = change.tx, defaultdict[str, list[Event]](list)
    for alias, received in taken.items():
        own = {event.id: event for event, _ in received if event.id and _content(event)}
        for (other_id, event_id), versions in events.outside(tx.db, alias.record_key, list(own)).items():
            mine, other, origin = own[event_id], standing(versions).event, versions[0].provenance
            if origin.interface != "fhir" or not origin.has_sender_id:
                continue
            if "withdrawn" in (mine.status, other.status) or _content(mine) != _content(other):
                continue
            for holder, earlier, later in ((other_id, other, mine), (alias.id, mine, other)):
                if _follows(later, earlier):
                    outdated[holder].append(earlier.changed(status="withdrawn"))
    try:
        holders = patients.lock_by_id(tx.db, outdated) if outdated else {}
    except NotFoundError:
        raise UnavailableError("A patient was erased at the same moment. Send the message again.", 1) from None
    change.include(holders.values())
    for name, alias in holders.items():
        staged = change.staged(alias, "fhir", message.source, message.arrival)
        change.audit(alias, [staged.receive(event, staged.provenance("supersedes")) for event in outdated[name]])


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
