"""Messages that were refused, or that hold a code which is not mapped yet."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Insert, Table, bindparam, case, delete, func, select

from wardcast.record.gaps import Gap
from wardcast.storage.database import AnyRow, add_rows, insert_for
from wardcast.storage.prepared import run
from wardcast.storage.tables import message_codes, message_gaps, message_patients, messages, patients

_HEAD = [column for column in messages.c if column.name not in ("digest", "body")]
_CODE = (message_codes.c.kind, message_codes.c.system, message_codes.c.code)
_FORGET = delete(messages).where(messages.c.digest == bindparam("content"))
_GAP_FIELDS = ("kind", "name", "time", "sent_as", "stamp")
_GAPS = (
    select(patients.c.record_key, *message_gaps.c[_GAP_FIELDS], messages.c.id, messages.c.received_at)
    .join_from(patients, message_gaps, message_gaps.c.patient_id == patients.c.id)
    .join(messages)
    .where(patients.c.record_key.in_(bindparam("keys", expanding=True)))
    .order_by(messages.c.id, message_gaps.c.place)
)
_WITH_GAPS = select(message_gaps.c.patient_id).where(message_gaps.c.patient_id.in_(bindparam("ids", expanding=True)))
_GAPS_IN = (
    select(*message_gaps.c[_GAP_FIELDS], messages.c.id, messages.c.received_at)
    .join_from(message_gaps, messages)
    .where(message_gaps.c.patient_id.in_(bindparam("ids", expanding=True)))
    .order_by(messages.c.id, message_gaps.c.place)
)


class Kept(NamedTuple):
    row: dict[str, Any]
    patient_ids: Collection[str]
    codes: Iterable[Mapping[str, str]]
    gaps: Iterable[tuple[str, Gap]]


def keep(db: Connection, kept: Sequence[Kept]) -> list[int]:
    """Gives their ids. A resent message keeps its id, and the time it was first stored (or else first refused)."""
    if not kept:
        return []
    digested = (one.row | {"digest": _digest(one.row["body"])} for one in kept)
    ids: list[int] = [db.execute(_keeping(db.dialect.name), row).scalar_one() for row in digested]
    parts: dict[Table, list[dict[str, Any]]] = {message_patients: [], message_codes: [], message_gaps: []}
    for message_id, one in dict(zip(ids, kept, strict=True)).items():
        own = {"message_id": message_id}
        parts[message_patients] += [own | {"patient_id": name} for name in one.patient_ids]
        parts[message_codes] += [{**own, **code} for code in one.codes]
        parts[message_gaps] += [
            own | {"place": place, "patient_id": name} | {field: getattr(gap, field) for field in _GAP_FIELDS}
            for place, (name, gap) in enumerate(one.gaps)
        ]
    for table, rows in parts.items():
        db.execute(delete(table).where(table.c.message_id == bindparam("message")), [{"message": each} for each in ids])
        add_rows(db, table, rows)
    return ids


@cache
def _keeping(dialect: str) -> Insert:
    statement = insert_for(dialect, messages)
    new = statement.excluded
    is_first_stored = (messages.c.state == "refused") & (new.state != "refused")
    received_at = case((is_first_stored, new.received_at), else_=messages.c.received_at)
    anew = {"state": new.state, "cause": new.cause, "received_at": received_at}
    return statement.on_conflict_do_update(index_elements=["digest"], set_=anew).returning(messages.c.id)


def gaps_of(db: Connection, record_keys: Collection[int]) -> dict[int, list[Gap]]:
    found: dict[int, list[Gap]] = {key: [] for key in record_keys}
    for record_key, *columns in run(db, _GAPS, keys=list(record_keys)):
        found[record_key].append(Gap(*columns))
    return found


def gaps_in(db: Connection, patient_ids: list[str]) -> list[Gap]:
    """Of one record, which may be about to be created."""
    return [Gap(*list(row)) for row in run(db, _GAPS_IN, ids=patient_ids)]


def with_gaps(db: Connection, patient_ids: Collection[str]) -> set[str]:
    return set(db.scalars(_WITH_GAPS, {"ids": list(patient_ids)}))


def close_gaps(db: Connection, patient_ids: Collection[str], gaps: Iterable[Gap]) -> None:
    for gap in gaps:
        same = [message_gaps.c[field].is_not_distinct_from(getattr(gap, field)) for field in _GAP_FIELDS]
        own = message_gaps.c.message_id == gap.message_id, message_gaps.c.patient_id.in_(patient_ids)
        db.execute(delete(message_gaps).where(*own, *same))


def count_incomplete(db: Connection) -> int:
    """The records that have a gap."""
    query = select(func.count(patients.c.record_key.distinct()))
    return db.scalar(query.join_from(patients, message_gaps, message_gaps.c.patient_id == patients.c.id)) or 0


def forget(db: Connection, bodies: Iterable[bytes]) -> None:
    if contents := [{"content": _digest(body)} for body in bodies]:
        db.execute(_FORGET, contents)


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def after(
    db: Connection, message_id: int, limit: int | None, state: str | None, patient_id: str | None
) -> list[AnyRow]:
    query = select(*_HEAD).where(messages.c.id > message_id)
    if state is not None:
        query = query.where(messages.c.state.in_([state, "partial"] if state == "refused" else [state]))
    if patient_id is not None:
        query = query.join(message_patients).where(message_patients.c.patient_id == patient_id)
    return list(db.execute(query.order_by(messages.c.id).limit(limit)))


def patients_in(db: Connection, message_ids: Collection[int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {message_id: [] for message_id in message_ids}
    query = select(message_patients).where(message_patients.c.message_id.in_(message_ids))
    for message_id, patient_id in db.execute(query.order_by(message_patients.c.patient_id)):
        found[message_id].append(patient_id)
    return found


def naming(db: Connection, patient_ids: Collection[str]) -> list[int]:
    query = select(message_patients.c.message_id).where(message_patients.c.patient_id.in_(patient_ids)).distinct()
    return sorted(db.scalars(query))


def anonymous(db: Connection) -> Iterable[AnyRow]:
    """The ids and bodies of the messages that were too broken to name a patient."""
    query = select(messages.c.id, messages.c.body).outerjoin(message_patients)
    return db.execute(query.where(message_patients.c.patient_id.is_(None)))


def with_code(db: Connection, kind: str, system: str, code: str) -> list[int]:
    matches = [column == value for column, value in zip(_CODE, (kind, system, code), strict=True)]
    return list(db.scalars(select(message_codes.c.message_id).where(*matches)))


def codes(db: Connection) -> list[AnyRow]:
    """Those that resemble something modelled come first, and then the commonest."""
    resembles, count = func.max(message_codes.c.resembles), func.count()
    query = select(
        *_CODE,
        func.max(message_codes.c.display).label("display"),
        resembles.label("resembles"),
        count.label("messages"),
        func.max(messages.c.received_at).label("last_seen_at"),
    )
    query = query.join_from(message_codes, messages).group_by(*_CODE)
    return list(db.execute(query.order_by(resembles == "", count.desc(), *_CODE)))


def remove(db: Connection, message_ids: Iterable[int]) -> None:
    if rows := [{"message": message_id} for message_id in message_ids]:
        db.execute(delete(messages).where(messages.c.id == bindparam("message")), rows)


def purge_unmapped(db: Connection, before: float) -> int:
    """Spares messages that may matter: those with a code resembling a modelled one, or a nameless test or drug."""
    is_nameless = message_codes.c.kind.in_(["labs", "drugs"]) & (message_codes.c.display == "")
    in_doubt = select(message_codes.c.message_id).where((message_codes.c.resembles != "") | is_nameless)
    is_old = (messages.c.state == "unmapped") & (messages.c.received_at < before)
    return db.execute(delete(messages).where(is_old, messages.c.id.not_in(in_doubt))).rowcount
