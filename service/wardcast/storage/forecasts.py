"""Forecasts as they were served."""

import zlib
from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from wardcast.storage.database import AnyRow, add_rows
from wardcast.storage.tables import forecasts


def add(db: Connection, forecast_id: str, patient_key: int, monitor: str, served_at: float, body: str) -> None:
    row = {"id": forecast_id, "patient_key": patient_key, "monitor": monitor, "served_at": served_at}
    packer = zlib.compressobj(level=1, wbits=13, memLevel=5)  # the default tables take longer to clear than to use
    add_rows(db, forecasts, [row | {"body": packer.compress(body.encode()) + packer.flush()}])


def bodies(db: Connection, patient_keys: Collection[int], forecast_id: str | None = None) -> list[str]:
    query = select(forecasts.c.body).where(forecasts.c.patient_key.in_(patient_keys))
    if forecast_id is not None:
        query = query.where(forecasts.c.id == forecast_id)
    return [zlib.decompress(body).decode() for body in db.scalars(query.order_by(forecasts.c.served_at))]


def newest(db: Connection, patient_keys: Collection[int], before: float | None, limit: int) -> list[AnyRow]:
    query = select(forecasts.c.id, forecasts.c.monitor, forecasts.c.served_at)
    if before is not None:
        query = query.where(forecasts.c.served_at < before)
    query = query.where(forecasts.c.patient_key.in_(patient_keys)).order_by(forecasts.c.served_at.desc())
    return list(db.execute(query.limit(limit)))


def purge(db: Connection, before: float) -> None:
    db.execute(delete(forecasts).where(forecasts.c.served_at < before))
