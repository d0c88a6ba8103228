"""The CDS Hooks cards that were shown, and the signed tokens that were spent."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select, update

from wardcast.storage.database import AnyRow, insert_for
from wardcast.storage.tables import cards, spent_tokens


def by_ids(db: Connection, card_ids: Collection[str]) -> dict[str, AnyRow]:
    return {row.id: row for row in db.execute(select(cards).where(cards.c.id.in_(card_ids)))}


def of_patient(db: Connection, patient_keys: Collection[int]) -> list[AnyRow]:
    return list(db.execute(select(cards).where(cards.c.patient_key.in_(patient_keys)).order_by(cards.c.shown_at)))


def answer(db: Connection, card_id: str, outcome: str, reason: str | None) -> None:
    db.execute(update(cards).where(cards.c.id == card_id).values(outcome=outcome, reason=reason))


def spend_token(db: Connection, digest: str, expires_at: float) -> bool:
    """False if it was spent already."""
    statement = insert_for(db.dialect.name, spent_tokens).values(digest=digest, expires_at=expires_at)
    return db.scalar(statement.on_conflict_do_nothing().returning(spent_tokens.c.digest)) is not None


def purge(db: Connection, unanswered_before: float, now: float) -> None:
    db.execute(delete(cards).where(cards.c.shown_at < unanswered_before, cards.c.outcome.is_(None)))
    db.execute(delete(spent_tokens).where(spent_tokens.c.expires_at < now))
