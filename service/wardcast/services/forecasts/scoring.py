"""Scores each new result against the last forecast made before its sample was taken."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.curve import TIME
from wardcast.record.events import time_of
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR
from wardcast.record.versions import Version
from wardcast.services.context import Transaction
from wardcast.services.records.history import EventHistory
from wardcast.storage import scores, tables
from wardcast.storage.database import AnyRow, upsert

POINT_FIELDS = ("median", "lower", "upper", "p_above", "p_below")
# A trough may be drawn this long before the first one that was forecast.
EARLY_SAMPLE = 2 * HOUR


def prediction_row(key: int, assessment: Assessment) -> dict[str, Any]:
    points = assessment.curve.scored
    return {
        "patient_key": key,
        "monitor": assessment.monitor,
        "version": assessment.model.version,
        "as_of": assessment.as_of.timestamp(),
        "until": float(points[-1, TIME]),
        "last_value": assessment.latest and assessment.latest.value,
        "low": assessment.limits.low,
        "high": assessment.limits.high,
        "points": points.astype("<f8").tobytes(),
    }


def points_of(prediction: AnyRow) -> NDArray[np.float64]:
    """A row for each point: its time, then `POINT_FIELDS`, with NaN for one that the monitor does not give."""
    return np.frombuffer(prediction.points, dtype="<f8").reshape(-1, 1 + len(POINT_FIELDS))


def rescore(tx: Transaction, key: int, timeline: Timeline, history: EventHistory, added: Sequence[Version]) -> None:
    """Score the results that these new versions bring, and take back the scores of those that they correct."""
    labs = {version.identity: version.patient_key for version in added if version.event.kind == "lab"}
    if not labs:
        return
    for lab_id, own_key in labs.items():
        if len(history.versions_of("lab", lab_id, own_key)) > 1:
            scores.drop(tx.db, {key, own_key}, lab_id)
    taken = (time_of(lab) for lab in history.current_of(("lab", lab_id) for lab_id in labs))
    rows, since = [], min((time.timestamp() for time in taken if time), default=math.inf)
    for name, monitor in tx.app.monitors.items():
        for result in timeline.results(monitor.spec.analytes[0], since=since):
            if result.id in labs and not (result.hemolyzed or result.comparator or result.preliminary):
                prediction = scores.prediction_before(tx.db, key, name, result.time)
                if prediction is not None and (score := _score(prediction, result)):
                    rows.append(score)
    upsert(tx.db, tables.scores, list({(row["monitor"], row["result_id"]): row for row in rows}.values()))


def _score(prediction: AnyRow, result: Result) -> dict[str, Any] | None:
    times, *columns = points_of(prediction).T
    if not times[0] - EARLY_SAMPLE <= result.time <= times[-1]:
        return None
    expected = (float(np.interp(result.time, times, column)) for column in columns)
    kept = ("patient_key", "monitor", "version", "as_of", "last_value", "low", "high")
    return (
        {name: getattr(prediction, name) for name in kept}
        | {name: None if math.isnan(value) else value for name, value in zip(POINT_FIELDS, expected, strict=True)}
        | {"result_id": result.id, "collected_at": result.time, "observed": result.value}
    )
