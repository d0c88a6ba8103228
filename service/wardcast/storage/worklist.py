"""Data derived from each patient's events: the posteriors and the worklist row."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, or_, select, true, tuple_

from wardcast.record.times import CLOCKS_AGREE_WITHIN
from wardcast.record.wards import ward_key
from wardcast.storage.database import AnyRow, upsert
from wardcast.storage.prepared import run
from wardcast.storage.reach import EVERYONE, Reach
from wardcast.storage.tables import alerts, patients, posteriors, worklist

_WATCHED = worklist.c.watched == true()
_UNANSWERED = (
    select(alerts.c.id)
    .where(alerts.c.patient_key == worklist.c.patient_key, alerts.c.state == "open")
    .where(alerts.c.severity.in_(["warning", "critical"]), alerts.c.delivery == "sent")
    .exists()
)
_DROP_POSTERIORS = delete(posteriors).where(posteriors.c.patient_key.in_(bindparam("keys", expanding=True)))
_STALE = select(worklist.c.patient_key).where(
    (_WATCHED & or_(worklist.c.assessed_at < bindparam("since"), worklist.c.basis != bindparam("basis")))
    | (worklist.c.assessed_at > bindparam("ahead"))
    | (worklist.c.basis == "")
)
_LAPSED = select(alerts.c.patient_key).where(alerts.c.repeat_by <= bindparam("now"), alerts.c.state != "open")
_AMONG = bindparam("keys", type_=worklist.c.patient_key.type, expanding=True)
_DUE = _STALE.union_all(_LAPSED)
_DUE_AMONG = _STALE.where(worklist.c.patient_key.in_(_AMONG)).union_all(_LAPSED.where(alerts.c.patient_key.in_(_AMONG)))


class Filter(NamedTuple):
    wards: tuple[str, ...] = ()
    """None named is every ward."""
    unanswered: bool = False
    id_part: str | None = None


def save(db: Connection, worklist_rows: list[dict[str, Any]], posterior_rows: list[dict[str, Any]]) -> None:
    upsert(db, worklist, [row | {"ward_key": row["ward"] and ward_key(row["ward"])} for row in worklist_rows])
    run(db, _DROP_POSTERIORS, keys=[row["patient_key"] for row in worklist_rows])
    upsert(db, posteriors, posterior_rows)


def drop(db: Connection, record_key: int) -> None:
    db.execute(delete(worklist).where(worklist.c.patient_key == record_key))
    db.execute(_DROP_POSTERIORS, {"keys": [record_key]})


def posteriors_of(db: Connection, record_key: int) -> dict[str, AnyRow]:
    return {row.monitor: row for row in db.execute(select(posteriors).where(posteriors.c.patient_key == record_key))}


def summary_of(db: Connection, record_key: int) -> str | None:
    summary: str | None = db.scalar(select(worklist.c.summary).where(worklist.c.patient_key == record_key))
    return summary


def is_assessed_between(db: Connection, record_key: int, since: float, until: float, basis: str) -> bool:
    query = select(worklist.c.assessed_at, worklist.c.basis).where(worklist.c.patient_key == record_key)
    return any(since <= row.assessed_at <= until and row.basis == basis for row in db.execute(query))


def due(db: Connection, since: float, now: float, basis: str, among: Collection[int] | None = None) -> list[int]:
    """The watched patients who were last assessed before `since`, or with other models.

    So is anyone assessed in the future, watched or not: a clock that was ahead may have ended their watch. So is a
    patient whose basis an upgrade has cleared, and one with an answer that has lapsed for want of a repeat.
    """
    times = {"since": since, "now": now, "ahead": now + CLOCKS_AGREE_WITHIN, "basis": basis}
    rows = run(db, _DUE, **times) if among is None else run(db, _DUE_AMONG, keys=list(among), **times)
    return sorted({row[0] for row in rows})


def tests_due(
    db: Connection, reach: Reach, wards: Sequence[str], until: float | None, after: tuple[float, int] | None, limit: int
) -> list[AnyRow]:
    place = (worklist.c.test_due_at, worklist.c.patient_key)
    query = select(*place, worklist.c.tests, worklist.c.ward, worklist.c.person, patients.c.id.label("patient_id"))
    query = query.join_from(worklist, patients).where(_WATCHED, reach.covers(worklist.c.patient_key))
    query = query.where(worklist.c.test_due_at.is_not(None) if until is None else worklist.c.test_due_at <= until)
    if wards:
        query = query.where(worklist.c.ward_key.in_([ward_key(ward) for ward in wards]))
    if after is not None:
        query = query.where(tuple_(*place) > after)
    return list(db.execute(query.order_by(*place).limit(limit)))


def plans_of(db: Connection, record_keys: Collection[int]) -> dict[int, str | None]:
    query = select(worklist.c.patient_key, worklist.c.plan).where(worklist.c.patient_key.in_(record_keys))
    return {row.patient_key: row.plan for row in db.execute(query)}


def opportunities(
    db: Connection, reach: Reach, wards: Sequence[str], now: float, after: int, limit: int
) -> list[AnyRow]:
    """A patient at home on no MRA is not watched, and is listed all the same while their results are recent."""
    shown = (worklist.c[name] for name in ("patient_key", "opportunity", "ward", "person", "assessed_at"))
    query = select(*shown, patients.c.id.label("patient_id")).join_from(worklist, patients)
    query = query.where(worklist.c.opportunity_until >= now, reach.covers(worklist.c.patient_key))
    if wards:
        query = query.where(worklist.c.ward_key.in_([ward_key(ward) for ward in wards]))
    return list(db.execute(query.where(worklist.c.patient_key > after).order_by(worklist.c.patient_key).limit(limit)))


def most_urgent(
    db: Connection, reach: Reach, chosen: Filter, after: tuple[float, int] | None, limit: int
) -> list[AnyRow]:
    query = select(worklist, patients.c.id.label("patient_id")).join(patients)
    query = query.where(_WATCHED, reach.covers(worklist.c.patient_key))
    if chosen.wards:
        query = query.where(worklist.c.ward_key.in_([ward_key(ward) for ward in chosen.wards]))
    if chosen.unanswered:
        query = query.where(_UNANSWERED)
    if chosen.id_part:
        query = query.where(_has_id_with(chosen.id_part))
    if after is not None:
        query = query.where(tuple_(worklist.c.urgency, worklist.c.patient_key) < after)
    return list(db.execute(query.order_by(worklist.c.urgency.desc(), worklist.c.patient_key.desc()).limit(limit)))


def _has_id_with(part: str) -> ColumnElement[bool]:
    """Merged ids count too. SQLite folds the case of ASCII only, so the part is tried in each case."""
    alias = patients.alias()
    holds = (alias.c.id.icontains(spelt, autoescape=True) for spelt in {part, part.lower(), part.upper(), part.title()})
    return select(alias.c.key).where(alias.c.record_key == worklist.c.patient_key, or_(*holds)).exists()


class WardCount(NamedTuple):
    ward: str | None
    patients: int
    unanswered: int


def census(db: Connection, reach: Reach = EVERYONE) -> list[WardCount]:
    """The watched patients of each ward, and how many of them have an alert that needs an answer."""
    query = select(func.min(worklist.c.ward), func.count(), func.count().filter(_UNANSWERED))
    query = query.where(_WATCHED, reach.covers(worklist.c.patient_key)).group_by(worklist.c.ward_key)
    return [WardCount(*row) for row in db.execute(query)]


def assessed_between(db: Connection) -> list[float]:
    """The earliest and the latest stamp among the watched patients, if there are any."""
    query = select(func.min(worklist.c.assessed_at), func.max(worklist.c.assessed_at)).where(_WATCHED)
    return [stamp for stamp in db.execute(query).one() if stamp is not None]
