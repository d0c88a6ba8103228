"""The CDS Hooks cards that were shown, and users' feedback on them."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from wardcast.alerts.life import AlertRecord
from wardcast.errors import ConflictError, UnauthorizedError
from wardcast.monitors.engine.actions import Done
from wardcast.monitors.engine.answer import Answer
from wardcast.services.alerts.answers import respond_in
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.records.history import EventHistory
from wardcast.storage import alerts, cards, patients, tables
from wardcast.storage.database import add_rows
from wardcast.storage.patients import Alias

Outcome = Literal["accepted", "overridden"]


class StoredPatient(NamedTuple):
    """What is on record of a patient, which may be nothing."""

    alias: Alias | None
    history: EventHistory
    alerts: list[AlertRecord]
    dismissed: Sequence[AlertRecord] = ()


class Shown(NamedTuple):
    id: str
    code: str
    alerts: Sequence[AlertRecord]


class Reply(NamedTuple):
    card: str
    outcome: Outcome
    reason: str | None
    action: Done | None = None


class ShownCard(Answer):
    id: str
    shown_at: datetime
    hook: str
    code: str
    outcome: Outcome | None
    reason: str | None


def stored_patient(app: App, patient_id: str) -> StoredPatient:
    with app.database.reading() as db:
        if (alias := patients.find(db, [patient_id]).get(patient_id)) is None:
            return StoredPatient(None, EventHistory(), [])
        key = alias.record_key
        history = app.records.load(db, alias).history.fork()
        return StoredPatient(alias, history, alerts.live(db, [key]), alerts.dismissed(db, key))


def note_call(app: App, caller: Principal, hook: str, alias: Alias | None, shown: Sequence[Shown]) -> None:
    """Records the cards shown; call it before responding. No patient data is kept for an unknown patient."""
    key = alias.key if alias else None
    with app.transaction(caller) as tx:
        about = {"patient_key": key, "shown_at": tx.now, "hook": hook}
        rows = [
            about | {"id": card.id, "code": card.code, "alerts": json.dumps([(a.id, a.sequence) for a in card.alerts])}
            for card in shown
        ]
        add_rows(tx.db, tables.cards, rows)
        tx.audit("cards.read", [key], hook)


def take_replies(app: App, caller: Principal, replies: Sequence[Reply]) -> list[str]:
    """Acknowledges or overrides the alerts behind each card, and returns a result for each reply."""
    with app.transaction(caller) as tx:
        found = cards.by_ids(tx.db, [reply.card for reply in replies])
        patients.lock(tx.db, [card.patient_key for card in found.values() if card.patient_key])
        results = []
        for reply in replies:
            if (card := found.get(reply.card)) is None:
                results.append("No card with this id was shown.")
                continue
            # A comment may be about the patient, and is kept only where an erasure can reach it.
            cards.answer(tx.db, card.id, reply.outcome, reply.reason if card.patient_key else None)
            tx.audit("card.answer", [card.patient_key], f"{card.code} {reply.outcome}")
            moves = [_move(tx, alert_id, seen, reply) for alert_id, seen in json.loads(card.alerts)]
            results.append(" ".join(moves) or "Recorded. The card showed no stored alert.")
    return results


def _move(tx: Transaction, alert_id: int, seen: int, reply: Reply) -> str:
    try:
        if reply.outcome == "accepted":
            alert = respond_in(tx, alert_id, "acknowledged", reply.reason, seen, reply.action)
        else:
            alert = respond_in(tx, alert_id, "overridden", reply.reason or "No reason was given.", seen)
    except ConflictError as error:
        return f"Alert {alert_id} is left as it is. {error}"
    return f"Alert {alert_id} is {alert.state}."


def cards_of(db: Connection, patient_keys: Sequence[int]) -> list[ShownCard]:
    return [ShownCard.model_validate(row, from_attributes=True) for row in cards.of_patient(db, patient_keys)]


def spend_token(app: App, issuer: str, token_id: str, expires_at: float) -> None:
    digest = hashlib.sha256(json.dumps([issuer, token_id]).encode()).hexdigest()
    with app.database.writing() as db:
        if not cards.spend_token(db, digest, expires_at):
            raise UnauthorizedError("This token was used before. Sign a new one, with a new `jti`, for each call.")
