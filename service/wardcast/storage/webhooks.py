"""Webhooks, and the outbox of what is still to be delivered to them."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, or_, select, update

from wardcast.record.times import CLOCKS_AGREE_WITHIN, HOUR, MINUTE
from wardcast.storage.database import AnyRow
from wardcast.storage.prepared import run
from wardcast.storage.tables import deliveries, webhooks

LONGEST_RETRY = 5 * MINUTE
LONGEST_PAUSE = HOUR

_ENABLED = webhooks.c.disabled_at.is_(None)
_LOCK_ALL = select(webhooks).where(_ENABLED).order_by(webhooks.c.id).with_for_update(read=True, key_share=True)


def lock_all(db: Connection) -> list[AnyRow]:
    """Every enabled webhook. None can be removed until the transaction ends, so deliveries to them can be stored."""
    return list(run(db, _LOCK_ALL))


def remove(db: Connection, webhook_id: int) -> bool:
    return db.execute(delete(webhooks).where(webhooks.c.id == webhook_id)).rowcount > 0


def change(db: Connection, webhook_id: int, **values: Any) -> None:
    db.execute(update(webhooks).where(webhooks.c.id == webhook_id).values(values))


def backlog(db: Connection) -> dict[int, AnyRow]:
    """For each webhook with deliveries waiting: how many, since when, and a failure."""
    query = select(
        deliveries.c.webhook_id,
        func.count().label("waiting"),
        func.min(deliveries.c.created_at).label("since"),
        func.max(deliveries.c.failure).label("failure"),
    )
    return {row.webhook_id: row for row in db.execute(query.group_by(deliveries.c.webhook_id))}


def waiting_for(db: Connection, alert_ids: Collection[int]) -> list[str]:
    return list(db.scalars(select(deliveries.c.body).where(deliveries.c.alert_id.in_(alert_ids))))


def with_due(db: Connection, now: float) -> list[int]:
    return list(db.scalars(select(deliveries.c.webhook_id).where(_is_due(now)).distinct()))


def _is_due(now: float) -> ColumnElement[bool]:
    """A time further ahead than any that we set came from a clock that was ahead, and holds nothing up."""
    ahead, pause = now + CLOCKS_AGREE_WITHIN, webhooks.c.paused_until
    listening = select(webhooks.c.id).where(_ENABLED, or_(pause.is_(None), pause <= now, pause > ahead + LONGEST_PAUSE))
    is_time = or_(deliveries.c.due_at <= now, deliveries.c.due_at > ahead + LONGEST_RETRY)
    return is_time & deliveries.c.webhook_id.in_(listening)


def lock_next_due(db: Connection, webhook_id: int, now: float) -> AnyRow | None:
    query = select(deliveries).where(deliveries.c.webhook_id == webhook_id, _is_due(now))
    return db.execute(query.order_by(deliveries.c.sequence).limit(1).with_for_update(skip_locked=True)).first()


def change_delivery(db: Connection, delivery_id: str, **values: Any) -> None:
    db.execute(update(deliveries).where(deliveries.c.id == delivery_id).values(values))


def finish_delivery(db: Connection, delivery_id: str) -> None:
    db.execute(delete(deliveries).where(deliveries.c.id == delivery_id))
