"""Every version of every event, in the order of arrival."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from wardcast.record.events import Event, restore
from wardcast.storage.database import add_rows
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
IDS_PER_QUERY = 5000
_ELSEWHERE = (
    select(patients.c.id, _c.identity, _c.kind, _c.body, _c.digest)
    .join_from(patients, event_versions)
    .where(_c.identity.in_(bindparam("ids", expanding=True)), patients.c.record_key != bindparam("record"))
    .order_by(_c.arrival)
)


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
    add_rows(db, event_versions, rows)


def outside(db: Connection, record_key: int, event_ids: Sequence[str]) -> dict[tuple[str, str], list[Event]]:
    """Their versions in other records than this one, by patient id and event id."""
    found = defaultdict(list)
    for start in range(0, len(event_ids), IDS_PER_QUERY):
        asked = {"ids": event_ids[start : start + IDS_PER_QUERY], "record": record_key}
        for patient_id, event_id, kind, body, digest in db.execute(_ELSEWHERE, asked):
            found[patient_id, event_id].append(restore(kind, body, digest))
    return found
