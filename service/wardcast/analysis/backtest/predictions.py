"""One forecast of one result, and the file that holds them all."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from wardcast.ingest.tables.delimited import write_table

COLUMNS = (
    *("patient_id", "encounter_id", "time", "observed", "predicted", "lower", "upper"),
    *("p_hyperkalemia", "p_hypokalemia", "last_value", "cutoff"),
)


class Forecast(NamedTuple):
    """In mmol/L. `lower` to `upper` is the 90% interval."""

    predicted: float
    lower: float
    upper: float
    p_hyperkalemia: float
    p_hypokalemia: float


class BacktestPrediction(NamedTuple):
    patient_id: str
    encounter_id: str
    time: datetime
    observed: float
    forecast: Forecast
    last_value: float
    cutoff: datetime
    subgroups: tuple[str, ...] = ()


def write_predictions(path: Path, predictions: Iterable[BacktestPrediction]) -> None:
    write_table(
        path,
        COLUMNS,
        ((p.patient_id, p.encounter_id, p.time, p.observed, *p.forecast, p.last_value, p.cutoff) for p in predictions),
    )
