"""API keys. Only their hashes are stored."""

from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from wardcast.storage.database import AnyRow
from wardcast.storage.prepared import run
from wardcast.storage.tables import api_keys

_BY_HASH = select(api_keys).where(api_keys.c.hash == bindparam("hash"))


def by_hash(db: Connection, digest: str) -> AnyRow | None:
    return next(iter(run(db, _BY_HASH, hash=digest)), None)


def change(db: Connection, key_id: int, **values: Any) -> AnyRow | None:
    return db.execute(update(api_keys).where(api_keys.c.id == key_id).values(values).returning(api_keys)).first()
