"""Patients: their external ids, internal keys and row locks."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, Insert, bindparam, delete, insert, select, update

from wardcast.errors import NotFoundError
from wardcast.storage.database import insert_for
from wardcast.storage.prepared import run
from wardcast.storage.tables import patient_numbers, patients


class Alias(NamedTuple):
    """An external patient id and its key, with the key and id of its record. The two differ after a merge."""

    id: str
    key: int
    record_key: int
    record_id: str
    merged_into: int | None


UNKNOWN = "There is no patient with this id. Create one with PUT /v1/patients/{id}."
_survivor = patients.alias("survivor")
_ALIASES = select(patients.c.id, patients.c.key, patients.c.record_key, _survivor.c.id, patients.c.merged_into).join(
    _survivor, _survivor.c.key == patients.c.record_key
)
_BY_ID = _ALIASES.where(patients.c.id.in_(bindparam("ids", expanding=True)))
_WITH_REVISION = _BY_ID.add_columns(_survivor.c.revision)
_BY_RECORD = _ALIASES.where(patients.c.record_key.in_(bindparam("keys", expanding=True))).order_by(patients.c.key)
_KEYS = patients.c.key.in_(bindparam("keys", expanding=True))
_REVISIONS = select(patients.c.key, patients.c.revision).where(_KEYS).order_by(patients.c.key)
_LOCK = _REVISIONS.with_for_update(key_share=True)
_REVISE = update(patients).where(_KEYS).values(revision=patients.c.revision + 1)


def find(db: Connection, ids: Collection[str]) -> dict[str, Alias]:
    return {row[0]: Alias(*row) for row in run(db, _BY_ID, ids=list(ids))}


def find_with_revisions(db: Connection, ids: Collection[str]) -> list[tuple[Alias, int]]:
    return [(Alias(*row[:-1]), row[-1]) for row in run(db, _WITH_REVISION, ids=list(ids))]


def reserve_keys(db: Connection, count: int) -> list[int]:
    """Keys that the database will never give out again, for patients who are assessed before they are stored."""
    rows = [{"id": uuid.uuid4().hex, "revision": 0} for _ in range(count)]
    keys = sorted(db.scalars(insert(patients).returning(patients.c.key), rows))
    db.execute(delete(patients).where(_KEYS), {"keys": keys})
    return keys


def create(db: Connection, keys: Mapping[str, int]) -> None:
    """With reserved keys, by id. An id that has come into use meanwhile is left as it is."""
    rows = [{"id": name, "key": key, "record_key": key, "revision": 0} for name, key in sorted(keys.items())]
    db.execute(_creating(db.dialect.name), rows)


@cache
def _creating(dialect: str) -> Insert:
    return insert_for(dialect, patients).on_conflict_do_nothing()


def get(db: Connection, patient_id: str) -> Alias:
    if (alias := find(db, [patient_id]).get(patient_id)) is None:
        raise NotFoundError(UNKNOWN)
    return alias


def aliases_of(db: Connection, record_keys: Collection[int]) -> list[Alias]:
    return [Alias(*row) for row in run(db, _BY_RECORD, keys=list(record_keys))]


def keys_of(db: Connection, record_key: int) -> list[int]:
    return [alias.key for alias in aliases_of(db, [record_key])]


def id_of(db: Connection, key: int) -> str | None:
    found: str | None = db.scalar(select(patients.c.id).where(patients.c.key == key))
    return found


def all_ids(db: Connection) -> Sequence[str]:
    return db.scalars(select(patients.c.id)).all()


def lock_by_id(db: Connection, ids: Collection[str], create: bool = False) -> dict[str, Alias]:
    """Lock the records of these ids until the transaction ends. Call it once, with every id, to avoid a deadlock."""
    found = find(db, ids)
    if create and (missing := sorted(set(ids) - found.keys())):
        insert = insert_for(db.dialect.name, patients).on_conflict_do_nothing().returning(patients.c.key)
        keys = db.scalars(insert, [{"id": patient_id, "revision": 0} for patient_id in missing]).all()
        db.execute(update(patients).where(_KEYS).values(record_key=patients.c.key), {"keys": keys})
        found = find(db, ids)
    if db.dialect.name != "sqlite":  # SQLite's single write lock is already held
        found = _lock_records(db, ids, found)
    if len(found) == len(set(ids)):
        return found
    if not create:
        raise NotFoundError(UNKNOWN)
    return lock_by_id(db, ids, create)  # an erasure committed while we waited, so the id starts a new record


def _lock_records(db: Connection, ids: Collection[str], found: dict[str, Alias]) -> dict[str, Alias]:
    """If a merge commits while we wait, release the locks and retry, since locking out of order can deadlock."""
    db.exec_driver_sql("SAVEPOINT holding")
    while True:
        keys = {alias.record_key for alias in found.values()}
        lock(db, keys)
        found = find(db, ids)
        if keys == {alias.record_key for alias in found.values()}:
            return found
        db.exec_driver_sql("ROLLBACK TO SAVEPOINT holding")


def lock(db: Connection, record_keys: Collection[int]) -> dict[int, int]:
    """Lock these records, in the order of their keys, and give their revisions."""
    return {row.key: row.revision for row in run(db, _LOCK, keys=list(record_keys))}


def revisions(db: Connection, record_keys: Collection[int]) -> dict[int, int]:
    return {row.key: row.revision for row in run(db, _REVISIONS, keys=list(record_keys))}


def revise(db: Connection, record_keys: Collection[int]) -> None:
    """Mark these records as changed, so that a round which read them earlier does not write over the change."""
    run(db, _REVISE, keys=list(record_keys))


def move(db: Connection, alias: Alias, with_keys: Collection[int], into: Alias | None) -> None:
    """Put an id, and those merged into it, in another patient's record, or back in its own."""
    record_key = into.record_key if into else alias.key
    db.execute(update(patients).where(_KEYS).values(record_key=record_key), {"keys": list(with_keys)})
    db.execute(update(patients).where(patients.c.key == alias.key).values(merged_into=into and into.key))


def authorities_of(db: Connection, number: str) -> dict[str, str]:
    """By assigning authority, the id of the patient whom it means by this number."""
    query = select(patient_numbers.c.authority, patients.c.id).join_from(patient_numbers, patients)
    return dict(db.execute(query.where(patient_numbers.c.number == number)).all())


def assign(db: Connection, number: str, authority: str, key: int) -> None:
    insert = insert_for(db.dialect.name, patient_numbers).on_conflict_do_nothing()
    db.execute(insert, {"number": number, "authority": authority, "patient_key": key})


def erase(db: Connection, record_key: int) -> None:
    db.execute(delete(patients).where(patients.c.record_key == record_key))


def all_records(db: Connection) -> list[tuple[int, str]]:
    """The key and id of each record, which after a merge are the surviving patient's."""
    records = select(patients.c.key, patients.c.id).where(patients.c.key == patients.c.record_key)
    return [(key, patient_id) for key, patient_id in db.execute(records.order_by(patients.c.key))]
