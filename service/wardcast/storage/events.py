"""Every version of every event, in the order of arrival."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, select

from wardcast.record.events import Event, restore
from wardcast.storage.tables import event_versions, patients


class Version(NamedTuple):
    patient_key: int
    """The key of the patient id that the event was sent for."""
    identity: str
    event: Event
    source: str
    received_at: float


_c = event_versions.c
_OF_RECORDS = (
    select(patients.c.record_key, _c.patient_key, _c.identity, _c.kind, _c.body, _c.digest, _c.source, _c.received_at)
    .join_from(patients, event_versions)
    .where(patients.c.record_key.in_(bindparam("keys", expanding=True)))
    .order_by(_c.arrival)
)
_INSERT = insert(event_versions)


def load(db: Connection, record_keys: Collection[int]) -> dict[int, list[Version]]:
    found: dict[int, list[Version]] = {key: [] for key in record_keys}
    rows = db.execute(_OF_RECORDS, {"keys": list(record_keys)}).all()
    for record_key, key, identity, kind, body, digest, source, received_at in rows:
        found[record_key].append(Version(key, identity, restore(kind, body, digest), source, received_at))
    return found


def add(db: Connection, versions: Iterable[Version]) -> None:
    rows = [
        {
            "patient_key": version.patient_key,
            "kind": version.event.kind,
            "identity": version.identity,
            "digest": version.event.digest,
            "body": version.event.model_dump_json(exclude_unset=True),
            "source": version.source,
            "received_at": version.received_at,
        }
        for version in versions
    ]
    if rows:
        db.execute(_INSERT, rows)
