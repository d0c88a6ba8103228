"""Looks events up by id, across patients."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from wardcast.record.events import Event, restore
from wardcast.storage.tables import event_versions, patients

IDS_PER_QUERY = 5000

_c = event_versions.c
_ELSEWHERE = (
    select(patients.c.id, _c.identity, _c.kind, _c.body, _c.digest)
    .join_from(patients, event_versions)
    .where(_c.identity.in_(bindparam("ids", expanding=True)), patients.c.record_key != bindparam("record"))
    .order_by(_c.arrival)
)


def outside(db: Connection, record_key: int, event_ids: Sequence[str]) -> dict[tuple[str, str], list[Event]]:
    """Their versions in other records than this one, by patient id and event id."""
    found = defaultdict(list)
    for start in range(0, len(event_ids), IDS_PER_QUERY):
        asked = {"ids": event_ids[start : start + IDS_PER_QUERY], "record": record_key}
        for patient_id, event_id, kind, body, digest in db.execute(_ELSEWHERE, asked):
            found[patient_id, event_id].append(restore(kind, body, digest))
    return found
