"""Alert trials with their assignments, and targeting policies."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Table, select, update

from wardcast.storage.database import AnyRow
from wardcast.storage.prepared import run
from wardcast.storage.tables import assignments, patients, policies, trials

_RUNNING = {table: select(table).where(table.c.ended_at.is_(None)) for table in (trials, policies)}


def running(db: Connection, table: Table) -> list[AnyRow]:
    return list(run(db, _RUNNING[table]))


def end(db: Connection, table: Table, row_id: int, now: float) -> None:
    db.execute(update(table).where(table.c.id == row_id, table.c.ended_at.is_(None)).values(ended_at=now))


def of_patient(db: Connection, patient_keys: Collection[int]) -> list[AnyRow]:
    return _assignments(db, assignments.c.patient_key.in_(patient_keys))


def of_trial(db: Connection, trial_id: int) -> list[AnyRow]:
    return _assignments(db, assignments.c.trial_id == trial_id)


def unsettled(db: Connection, before: float) -> list[AnyRow]:
    return _assignments(db, ~assignments.c.settled & (assignments.c.at <= before))


def follow_up(db: Connection, assignment: AnyRow, **values: Any) -> None:
    same = (assignments.c.trial_id == assignment.trial_id) & (assignments.c.patient_key == assignment.patient_key)
    db.execute(update(assignments).where(same).values(values))


def _assignments(db: Connection, condition: Any) -> list[AnyRow]:
    query = select(assignments, trials.c.monitor, patients.c.record_key).join_from(assignments, trials).join(patients)
    return list(db.execute(query.where(condition).order_by(assignments.c.at, assignments.c.patient_key)))
