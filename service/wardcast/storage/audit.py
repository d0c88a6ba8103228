"""The append-only audit log."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from wardcast.storage.database import AnyRow
from wardcast.storage.tables import audit, patients


def newest(
    db: Connection, before: int | None, limit: int | None, patient_keys: Collection[int] | None, action: str | None
) -> list[AnyRow]:
    """Entries from the newest back, each with its patient's id while that patient exists."""
    query = select(audit, patients.c.id.label("patient_id")).outerjoin(patients, patients.c.key == audit.c.patient_key)
    if before is not None:
        query = query.where(audit.c.id < before)
    if patient_keys is not None:
        query = query.where(audit.c.patient_key.in_(patient_keys))
    if action is not None:
        query = query.where(audit.c.action == action)
    return list(db.execute(query.order_by(audit.c.id.desc()).limit(limit)))


def writers(db: Connection, patient_keys: Collection[int], times: Collection[float]) -> dict[float, str]:
    """Who stored this patient's events at these times. An event and its audit entry have their transaction's time."""
    query = select(audit.c.at, audit.c.actor).where(audit.c.patient_key.in_(patient_keys), audit.c.at.in_(times))
    return dict(db.execute(query.where(audit.c.action == "events.write").order_by(audit.c.id)).all())
