"""Sign-ins to the pages. Only the hash of each cookie is stored."""

from sqlalchemy import Connection, delete, insert, select, update

from wardcast.storage.database import AnyRow
from wardcast.storage.tables import sessions


def add(db: Connection, digest: str, key_id: int | None, person: str | None, now: float) -> None:
    db.execute(insert(sessions).values(hash=digest, key_id=key_id, person=person, started_at=now, seen_at=now))


def by_hash(db: Connection, digest: str) -> AnyRow | None:
    return db.execute(select(sessions).where(sessions.c.hash == digest)).first()


def touch(db: Connection, digest: str, now: float) -> None:
    db.execute(update(sessions).where(sessions.c.hash == digest).values(seen_at=now))


def drop(db: Connection, digest: str) -> None:
    db.execute(delete(sessions).where(sessions.c.hash == digest))


def purge(db: Connection, seen_before: float) -> None:
    db.execute(delete(sessions).where(sessions.c.seen_at < seen_before))
