"""Data derived from each patient's events: the posteriors and the worklist row."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, or_, select, true, tuple_

from wardcast.storage.database import AnyRow, upsert
from wardcast.storage.tables import patients, posteriors, worklist

_WATCHED = worklist.c.watched == true()
_DROP_POSTERIORS = delete(posteriors).where(posteriors.c.patient_key.in_(bindparam("keys", expanding=True)))


def save(db: Connection, worklist_rows: list[dict[str, Any]], posterior_rows: list[dict[str, Any]]) -> None:
    upsert(db, worklist, worklist_rows)
    db.execute(_DROP_POSTERIORS, {"keys": [row["patient_key"] for row in worklist_rows]})
    upsert(db, posteriors, posterior_rows)


def drop(db: Connection, record_key: int) -> None:
    db.execute(delete(worklist).where(worklist.c.patient_key == record_key))
    db.execute(_DROP_POSTERIORS, {"keys": [record_key]})


def posteriors_of(db: Connection, record_key: int) -> dict[str, AnyRow]:
    return {row.monitor: row for row in db.execute(select(posteriors).where(posteriors.c.patient_key == record_key))}


def summary_of(db: Connection, record_key: int) -> str | None:
    summary: str | None = db.scalar(select(worklist.c.summary).where(worklist.c.patient_key == record_key))
    return summary


def due(db: Connection, since: float, basis: str, among: Collection[int] | None = None) -> list[int]:
    """The watched patients who were last assessed before this time, or with other models."""
    query = select(worklist.c.patient_key, worklist.c.watched).where(
        or_(worklist.c.assessed_at < since, worklist.c.basis != basis),
        # One condition or the other, so that the planner cannot scan every watched patient to find a few.
        _WATCHED if among is None else worklist.c.patient_key.in_(among),
    )
    return sorted(key for key, watched in db.execute(query) if watched)


def most_urgent(db: Connection, ward: str | None, after: tuple[float, int] | None, limit: int) -> list[AnyRow]:
    query = select(worklist, patients.c.id.label("patient_id")).join(patients).where(_WATCHED)
    if ward is not None:
        query = query.where(worklist.c.ward == ward)
    if after is not None:
        query = query.where(tuple_(worklist.c.urgency, worklist.c.patient_key) < after)
    return list(db.execute(query.order_by(worklist.c.urgency.desc(), worklist.c.patient_key.desc()).limit(limit)))


def census(db: Connection) -> dict[str | None, int]:
    """The number of watched patients on each ward."""
    query = select(worklist.c.ward, func.count()).where(_WATCHED).group_by(worklist.c.ward)
    return dict(db.execute(query).all())


def oldest_assessment(db: Connection) -> float | None:
    oldest: float | None = db.scalar(select(func.min(worklist.c.assessed_at)).where(_WATCHED))
    return oldest
