"""Kept messages (refused in whole or in part, or with unmapped codes): listing, export, erasure and purging."""

import re
from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection

from wardcast.errors import NotFoundError
from wardcast.monitors.engine.answer import Answer
from wardcast.record.times import DAY
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.pagination import Page
from wardcast.services.records.recording import Change
from wardcast.storage import cards, fhir_references, messages, patients, tables
from wardcast.storage.database import AnyRow, row_by_id

InterfaceName = Literal["fhir", "hl7v2", "csv"]
State = Literal["refused", "partial", "unmapped"]

KEPT_DAYS = 90
"""Retention of unanswered cards, and of stored messages whose unmapped codes resemble nothing modelled."""


class Kept(Answer):
    id: int
    door: InterfaceName
    sender: str
    received_at: datetime
    state: State = Field(
        description="What is stored of it: nothing if `refused`, its sound items if `partial`, all if `unmapped`."
    )
    cause: str
    patient_ids: list[str]


class KeptWhole(Kept):
    body: str | None = Field(description="In an export, null if it names another patient too.")


class UnmappedCode(Answer):
    kind: str = Field(description="The table of the code map that it belongs in.")
    system: str
    code: str
    display: str
    resembles: str = Field(description="The modelled analyte or drug that its name is close to, if any.")
    messages: int
    last_seen_at: datetime


def list_messages(
    app: App, caller: Principal, cursor: int, limit: int, state: State | None = None, patient_id: str | None = None
) -> Page[Kept]:
    with app.transaction(caller) as tx:
        rows = messages.after(tx.db, cursor, limit + 1, state, patient_id)
        named = messages.patients_in(tx.db, [row.id for row in rows[:limit]])
        items = [Kept(**row._asdict(), patient_ids=named[row.id]) for row in rows[:limit]]
        _audit(tx, "messages.list", {name for item in items for name in item.patient_ids})
    return Page[Kept](items=items, next=str(items[-1].id) if len(rows) > limit else None)


def read_message(app: App, caller: Principal, message_id: int) -> KeptWhole:
    with app.transaction(caller) as tx:
        whole = _whole(tx.db, message_id)
        _audit(tx, "message.read", set(whole.patient_ids), f"message {message_id}")
    return whole


def discard(app: App, caller: Principal, message_id: int) -> None:

    def remove(tx: Transaction) -> None:
        named = set(_whole(tx.db, message_id).patient_ids)
        _audit(tx, "message.discard", named, f"message {message_id}")
        change = Change(tx, patients.lock_by_id(tx.db, patients.find(tx.db, named)).values())
        messages.remove(tx.db, [message_id])
        change.reread_gaps()
        change.finish()

    app.write(caller, remove)
    app.database.scrub()


def unmapped_codes(app: App) -> list[UnmappedCode]:
    with app.database.reading() as db:
        return [UnmappedCode(**row._asdict()) for row in messages.codes(db)]


def waiting(app: App, codes: list[UnmappedCode] | None = None) -> list[int]:
    """The ids of the kept messages, or of those with any of these codes, in their order of arrival."""
    with app.database.reading() as db:
        if codes is None:
            return [row.id for row in messages.after(db, 0, None, None, None)]
        return sorted({found for code in codes for found in messages.with_code(db, code.kind, code.system, code.code)})


def stored(db: Connection, message_id: int) -> AnyRow:
    if (row := row_by_id(db, tables.messages, message_id)) is None:
        raise NotFoundError("No message with this id is kept. GET /v1/messages lists them.")
    return row


def of_record(db: Connection, record_key: int) -> list[KeptWhole]:
    names = _names(db, record_key)
    found = [_whole(db, message_id) for message_id in messages.naming(db, names)]
    hidden: dict[str, object] = {"body": None, "cause": "It names another patient too.", "patient_ids": []}
    return [kept if names.issuperset(kept.patient_ids) else kept.model_copy(update=hidden) for kept in found]


def erase_messages(tx: Transaction, record_key: int) -> None:
    """Deletes every message that names the patient. Those with no parsed patient id are searched as text."""
    names = _names(tx.db, record_key)
    mention = re.compile(rb"(?<![0-9A-Za-z])(%s)(?![0-9A-Za-z])" % b"|".join(re.escape(x.encode()) for x in names))
    broken = [row.id for row in messages.anonymous(tx.db) if mention.search(row.body.replace(b"\0", b""))]
    message_ids = [*messages.naming(tx.db, names), *broken]
    messages.remove(tx.db, message_ids)
    if message_ids:
        tx.audit("message.erase", [record_key], f"{len(message_ids)} messages")


def purge(tx: Transaction) -> None:
    before = tx.now - KEPT_DAYS * DAY
    cards.purge(tx.db, before, tx.now)
    if count := messages.purge_unmapped(tx.db, before):
        tx.audit("message.purge", detail=f"{count} messages with unmapped codes")


def _names(db: Connection, record_key: int) -> set[str]:
    aliases = patients.aliases_of(db, [record_key])
    references = fhir_references.of_patient(db, [alias.key for alias in aliases])
    fhir_ids = {name.removeprefix("Patient/") for name in references if name.startswith("Patient/")}
    return {alias.id for alias in aliases} | fhir_ids


def _whole(db: Connection, message_id: int) -> KeptWhole:
    row = stored(db, message_id)
    about = {"body": row.body.decode(errors="replace"), "patient_ids": messages.patients_in(db, [row.id])[row.id]}
    return KeptWhole.model_validate(row._asdict() | about)


def _audit(tx: Transaction, action: str, patient_ids: set[str], detail: str | None = None) -> None:
    tx.audit(action, [alias.key for alias in patients.find(tx.db, patient_ids).values()] or [None], detail)
