"""Every version of every event, in the order of arrival."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from operator import not_
from sys import intern
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Text, bindparam, cast, func, select

from wardcast.record.provenance import Provenance
from wardcast.record.record import BULK_KINDS
from wardcast.record.stored import Stored
from wardcast.record.versions import Version
from wardcast.storage.database import AnyRow, add_rows
from wardcast.storage.prepared import run
from wardcast.storage.tables import event_versions, patients

_PROVENANCE = TypeAdapter(Provenance)
_c = event_versions.c
_VERSION = (_c.patient_key, _c.identity, _c.kind, _c.body, _c.digest, _c.source, _c.received_at, _c.provenance)
_OF_RECORDS = (
    select(patients.c.record_key, *_VERSION)
    .join_from(patients, event_versions)
    .where(patients.c.record_key.in_(bindparam("keys", expanding=True)))
    .order_by(_c.arrival)
)
# A driver takes longer over each cell than the database takes to join them. None of these holds a line break.
_LINES = (_c.kind, _c.identity, _c.body, _c.digest, _c.provenance, cast(_c.arrival, Text))
_COLUMNS_AS_LINES = (
    select(patients.c.record_key, *(func.aggregate_strings(column, "\n") for column in _LINES))
    .join_from(patients, event_versions)
    .where(patients.c.record_key.in_(bindparam("keys", expanding=True)))
    .group_by(patients.c.record_key)
)
_BY_ARRIVAL = (
    select(_c.arrival, *_VERSION).where(_c.arrival.in_(bindparam("arrivals", expanding=True))).order_by(_c.arrival)
)
_SINCE = (
    select(patients.c.key, _c.arrival, *_VERSION)
    .outerjoin(event_versions, (_c.patient_key == patients.c.key) & (_c.arrival >= bindparam("arrival")))
    .where(patients.c.record_key == bindparam("key"))
    .order_by(_c.arrival)
)
IDS_PER_QUERY, ROWS_AT_ONCE = 5000, 200
_ELSEWHERE = (
    select(patients.c.id, *_VERSION)
    .join_from(patients, event_versions)
    .where(_c.identity.in_(bindparam("ids", expanding=True)), patients.c.record_key != bindparam("record"))
    .order_by(_c.arrival)
)


def load(db: Connection, record_keys: Collection[int]) -> dict[int, list[Version]]:
    found: dict[int, list[Version]] = {key: [] for key in record_keys}
    for key, version in _by_first_column(db.execute(_OF_RECORDS, {"keys": list(record_keys)}).all()):
        found[key].append(version)
    return found


def load_apart(db: Connection, record_keys: Collection[int]) -> dict[int, tuple[list[Version], Stored]]:
    """As `load`, but most results and doses stay as they are stored: those with one version and no copy."""
    columns: dict[int, list[list[str]]] = {}
    for key, *texts in run(db, _COLUMNS_AS_LINES, keys=list(record_keys)):
        columns[key] = [text.split("\n") for text in texts]
    plain, others = dict.fromkeys(record_keys, Stored()), []
    for key, (kinds, names, bodies, digests, origins, arrivals) in columns.items():
        linked = _linked(names, origins)
        is_plain = [kind in BULK_KINDS and name not in linked for kind, name in zip(kinds, names, strict=True)]
        plain[key] = Stored(*[list(compress(column, is_plain)) for column in (kinds, names, bodies, digests)])
        others += [(int(arrival), key) for arrival in compress(arrivals, map(not_, is_plain))]
    found: dict[int, list[Version]] = {key: [] for key in record_keys}
    record_of = dict(sorted(others))
    for start in range(0, len(arrived := list(record_of)), IDS_PER_QUERY):
        for arrival, version in _by_first_column(run(db, _BY_ARRIVAL, arrivals=arrived[start : start + IDS_PER_QUERY])):
            found[record_of[arrival]].append(version)
    return {key: (found[key], plain[key]) for key in record_keys}


def _linked(names: Sequence[str], origins: Sequence[str]) -> set[str]:
    """The ids that have several versions, are copies, or have one."""
    linked = {name for name, count in Counter(names).items() if count > 1} if len(set(names)) < len(names) else set()
    if '"duplicates"' in "".join(origins):
        for name, origin in zip(names, origins, strict=True):
            if (original := _provenance(origin).duplicates) is not None:
                linked |= {name, original}
    return linked


def since(db: Connection, record_key: int, arrival: int) -> tuple[frozenset[int], list[AnyRow]]:
    """The keys of a record's patient ids, and the rows of its versions from this arrival on."""
    rows = run(db, _SINCE, key=record_key, arrival=arrival)
    return frozenset(row[0] for row in rows), [row for row in rows if row[1] is not None]


def versions_in(rows: list[AnyRow]) -> Iterator[Version]:
    """From rows that end with a version's columns. It empties the list as it goes, to free their memory."""
    while part := rows[:ROWS_AT_ONCE]:
        del rows[:ROWS_AT_ONCE]
        *_, keys, names, kinds, bodies, digests, sources, times, origins = zip(*part, strict=True)
        events = Stored(kinds, names, bodies, digests).events()
        yield from map(Version, keys, names, events, map(intern, sources), times, map(_provenance, origins))


def _by_first_column(rows: Sequence[AnyRow]) -> Iterator[tuple[Any, Version]]:
    return zip([row[0] for row in rows], versions_in(list(rows)), strict=True)


def begin_with(rows: Sequence[AnyRow], versions: Sequence[Version]) -> bool:
    return len(rows) >= len(versions) and all(
        (row.patient_key, row.identity, row.digest, row.received_at)
        == (version.patient_key, version.identity, version.event.digest, version.received_at)
        for row, version in zip(rows, versions, strict=False)
    )


@lru_cache(maxsize=4096)
def _provenance(text: str) -> Provenance:
    return _PROVENANCE.validate_json(text)


@lru_cache(maxsize=64)
def _provenance_text(provenance: Provenance) -> str:
    return _PROVENANCE.dump_json(provenance, exclude_defaults=True).decode()


def add(db: Connection, versions: Iterable[Version]) -> None:
    add_rows(db, event_versions, rows_for(versions))


def rows_for(versions: Iterable[Version]) -> list[dict[str, Any]]:
    return [
        {
            "patient_key": version.patient_key,
            "kind": version.event.kind,
            "identity": version.identity,
            "digest": version.event.digest,
            "body": version.event.as_json(),
            "source": version.source,
            "received_at": version.received_at,
            "provenance": _provenance_text(version.provenance),
        }
        for version in versions
    ]


def outside(db: Connection, record_key: int, event_ids: Sequence[str]) -> dict[tuple[str, str], list[Version]]:
    """Their versions in other records than this one, by patient id and event id."""
    found = defaultdict(list)
    for start in range(0, len(event_ids), IDS_PER_QUERY):
        asked = {"ids": event_ids[start : start + IDS_PER_QUERY], "record": record_key}
        for patient_id, version in _by_first_column(db.execute(_ELSEWHERE, asked).all()):
            found[patient_id, version.identity].append(version)
    return found


def first_received_at(db: Connection) -> float | None:
    first: float | None = db.scalar(select(_c.received_at).order_by(_c.arrival).limit(1))
    return first
