"""Webhooks, and the outbox of what is still to be delivered to them."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, delete, func, select, update

from wardcast.storage.database import AnyRow
from wardcast.storage.tables import deliveries, webhooks

_LOCK_ALL = select(webhooks).order_by(webhooks.c.id).with_for_update(read=True, key_share=True)


def lock_all(db: Connection) -> list[AnyRow]:
    """Every webhook. None can be removed until the transaction ends, so deliveries to them can be stored."""
    return list(db.execute(_LOCK_ALL))


def remove(db: Connection, webhook_id: int) -> bool:
    return db.execute(delete(webhooks).where(webhooks.c.id == webhook_id)).rowcount > 0


def backlog(db: Connection) -> dict[int, AnyRow]:
    """For each webhook with deliveries waiting: how many, since when, the soonest due, and a failure."""
    query = select(
        deliveries.c.webhook_id,
        func.count().label("waiting"),
        func.min(deliveries.c.created_at).label("since"),
        func.min(deliveries.c.due_at).label("due_at"),
        func.max(deliveries.c.failure).label("failure"),
    )
    return {row.webhook_id: row for row in db.execute(query.group_by(deliveries.c.webhook_id))}


def waiting_for(db: Connection, alert_ids: Collection[int]) -> list[str]:
    return list(db.scalars(select(deliveries.c.body).where(deliveries.c.alert_id.in_(alert_ids))))


def lock_next_due(db: Connection, webhook_id: int, now: float) -> AnyRow | None:
    query = select(deliveries).where(deliveries.c.webhook_id == webhook_id, deliveries.c.due_at <= now)
    return db.execute(query.order_by(deliveries.c.sequence).limit(1).with_for_update(skip_locked=True)).first()


def change_delivery(db: Connection, delivery_id: str, **values: Any) -> None:
    db.execute(update(deliveries).where(deliveries.c.id == delivery_id).values(values))


def finish_delivery(db: Connection, delivery_id: str) -> None:
    db.execute(delete(deliveries).where(deliveries.c.id == delivery_id))
