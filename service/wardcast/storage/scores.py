"""The predictions that were made, and how each result then compared."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, delete, select

from wardcast.storage.database import AnyRow
from wardcast.storage.prepared import run
from wardcast.storage.reach import Reach
from wardcast.storage.tables import predictions, scores

_LATEST_BEFORE = (
    select(predictions)
    .where(
        predictions.c.patient_key == bindparam("key"),
        predictions.c.monitor == bindparam("monitor"),
        predictions.c.as_of < bindparam("time"),
    )
    .order_by(predictions.c.as_of.desc(), predictions.c.id.desc())
    .limit(1)
)
_DROP = delete(scores).where(
    scores.c.patient_key.in_(bindparam("keys", expanding=True)), scores.c.result_id == bindparam("result")
)


def prediction_before(db: Connection, record_key: int, monitor: str, time: float) -> AnyRow | None:
    return next(iter(run(db, _LATEST_BEFORE, key=record_key, monitor=monitor, time=time)), None)


def predictions_of(db: Connection, patient_keys: Collection[int]) -> list[AnyRow]:
    query = select(predictions).where(predictions.c.patient_key.in_(patient_keys))
    return list(db.execute(query.order_by(predictions.c.id)))


def purge_predictions(db: Connection, ended_before: float) -> None:
    db.execute(delete(predictions).where(predictions.c.until < ended_before))


def drop(db: Connection, patient_keys: Collection[int], result_id: str) -> None:
    db.execute(_DROP, {"keys": list(patient_keys), "result": result_id})


def of_patient(db: Connection, patient_keys: Collection[int]) -> list[AnyRow]:
    query = select(scores).where(scores.c.patient_key.in_(patient_keys))
    return list(db.execute(query.order_by(scores.c.collected_at)))


def between(
    db: Connection, monitor: str, since: float, until: float, columns: Collection[str], reach: Reach
) -> list[AnyRow]:
    query = select(*(scores.c[name] for name in columns)).where(reach.covers(scores.c.patient_key))
    return list(db.execute(query.where(scores.c.monitor == monitor, scores.c.collected_at.between(since, until))))
