"""Alerts, and each change to one."""

from collections.abc import Collection, Sequence
from dataclasses import fields

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from wardcast.alerts.life import AlertRecord, Delivery
from wardcast.storage import counters
from wardcast.storage.database import AnyRow
from wardcast.storage.prepared import run, run_many
from wardcast.storage.reach import Reach
from wardcast.storage.tables import alert_changes, alerts, patients

_COLUMNS = [field.name for field in fields(AlertRecord)[1:]]
_ALERTS = select(patients.c.id, *(alerts.c[name] for name in _COLUMNS)).join_from(alerts, patients)
_OF_PATIENTS = _ALERTS.where(alerts.c.patient_key.in_(bindparam("keys", expanding=True))).order_by(alerts.c.id)
_LIVE = _OF_PATIENTS.where(alerts.c.state != "closed")
_LAST_CLOSED = (
    _ALERTS.where(alerts.c.patient_key == bindparam("key"), alerts.c.state == "closed")
    .where(alerts.c.monitor == bindparam("name"), alerts.c.topic == bindparam("about"))
    .where(alerts.c.cause == bindparam("of"))
    .order_by(alerts.c.id.desc())
    .limit(1)
)
_HISTORIES = (
    select(alert_changes)
    .where(alert_changes.c.alert_id.in_(bindparam("ids", expanding=True)))
    .order_by(alert_changes.c.sequence)
)
_INSERT = insert(alerts).returning(alerts.c.id)
_UPDATE = update(alerts).where(alerts.c.id == bindparam("alert"))


def live(db: Connection, record_keys: Collection[int]) -> list[AlertRecord]:
    return [AlertRecord(*row) for row in run(db, _LIVE, keys=list(record_keys))]


def of_patient(db: Connection, patient_keys: Collection[int]) -> list[AlertRecord]:
    return [AlertRecord(*row) for row in db.execute(_OF_PATIENTS, {"keys": list(patient_keys)})]


def last_closed(db: Connection, record_key: int, monitor: str, topic: str, cause: str) -> AlertRecord | None:
    rows = run(db, _LAST_CLOSED, key=record_key, name=monitor, about=topic, of=cause)
    return next((AlertRecord(*row) for row in rows), None)


def dismissed(db: Connection, record_key: int) -> list[AlertRecord]:
    return [AlertRecord(*row) for row in db.execute(_OF_PATIENTS.where(alerts.c.is_dismissed), {"keys": [record_key]})]


def by_id(db: Connection, alert_id: int) -> AlertRecord | None:
    row = db.execute(_ALERTS.where(alerts.c.id == alert_id)).first()
    return AlertRecord(*row) if row else None


def changed_after(
    db: Connection,
    sequence: int,
    limit: int,
    keys: Collection[int] | None,
    state: str | None,
    unsent: bool,
    reach: Reach,
) -> list[AlertRecord]:
    conditions: list[ColumnElement[bool]] = [alerts.c.sequence > sequence, reach.covers(alerts.c.patient_key)]
    if keys is not None:
        conditions.append(alerts.c.patient_key.in_(keys))
    if state is not None:
        conditions.append(alerts.c.state == state)
    if not unsent:
        conditions.append(alerts.c.delivery == "sent")
    query = _ALERTS.where(*conditions).order_by(alerts.c.sequence).limit(limit)
    return [AlertRecord(*row) for row in db.execute(query)]


def patients_with_withheld(db: Connection, code: str, delivery: Delivery) -> list[str]:
    query = _ALERTS.where(alerts.c.state != "closed", alerts.c.code == code, alerts.c.delivery == delivery)
    return list(db.scalars(query))


def next_sequences(db: Connection, count: int) -> range:
    """Numbers for changes. Their counter stays locked, so they commit in order and the feed skips none."""
    last = counters.add(db, "alert_changes", count)
    return range(last - count + 1, last + 1)


def skip_sequences_to(db: Connection, sequence: int) -> None:
    next_sequences(db, max(0, sequence - next_sequences(db, 0).start))


def save(db: Connection, changed: Sequence[AlertRecord]) -> None:
    updates = []
    for alert in changed:
        row = {name: getattr(alert, name) for name in _COLUMNS if name != "id"}
        if alert.id:
            updates.append(row | {"alert": alert.id})
        else:
            [[alert.id]] = run(db, _INSERT, **row)
    run_many(db, _UPDATE, updates)


def histories(db: Connection, alert_ids: Collection[int]) -> dict[int, list[AnyRow]]:
    found: dict[int, list[AnyRow]] = {alert_id: [] for alert_id in alert_ids}
    if found:
        for row in run(db, _HISTORIES, ids=list(alert_ids)):
            found[row.alert_id].append(row)
    return found


def count_live(db: Connection) -> list[AnyRow]:
    groups = (alerts.c.monitor, alerts.c.severity, alerts.c.state)
    return list(db.execute(select(*groups, func.count()).where(alerts.c.state != "closed").group_by(*groups)))


def changes_of_opened(db: Connection, monitor: str, since: float, until: float, reach: Reach) -> list[AnyRow]:
    """Every change to the alerts that were opened in a period, alert by alert and in order."""
    query = select(alerts.c.id, alerts.c.topic, alerts.c.code, alerts.c.delivery, alert_changes.c.change)
    query = query.add_columns(alert_changes.c.code.label("code_then"), alert_changes.c.action)
    query = query.join_from(alerts, alert_changes)
    query = query.where(alerts.c.monitor == monitor, alerts.c.opened_at.between(since, until))
    query = query.where(reach.covers(alerts.c.patient_key))
    return list(db.execute(query.order_by(alerts.c.id, alert_changes.c.sequence)))
