"""How the forecasts that were really made compare with the results that followed."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from wardcast.errors import InputError
from wardcast.inference.accuracy import coverage, mean_absolute_error
from wardcast.monitors.engine.answer import Answer
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.services.context import App
from wardcast.services.forecasts.burden import Burden, burdens
from wardcast.services.forecasts.recalibration import Recalibration, recalibration
from wardcast.storage import alerts, events, patients, scores
from wardcast.storage.patients import Alias
from wardcast.storage.reach import EVERYONE, Reach

COLUMNS = ("patient_key", "collected_at", "as_of", "observed", "last_value", "median", "lower", "upper")
RISK_COLUMNS = ("p_above", "high", "p_below", "low")
_JUDGED = ("patient_key", "observed", "median", "lower", "upper")
RISK_BANDS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)
WEEK = 7 * DAY
FIRST_MONDAY = 4 * DAY

Array = NDArray[np.float64]


class Period(NamedTuple):
    """From `since` to `until`, which are whole days on the site's clock. With no `since`, it lasts `days`."""

    days: int
    since: date | None = None
    until: date | None = None

    def bounds(self, now: float, zone: tzinfo | None) -> tuple[float, float]:
        def midnight(day: date) -> float:
            return datetime.combine(day, time(), zone or UTC).timestamp()

        end = now if self.until is None else min(now, midnight(self.until + timedelta(days=1)) - 0.001)
        start = end - self.days * DAY if self.since is None else midnight(self.since)
        if start > end:
            raise InputError("The period starts after it ends, or in the future. Check the dates.", "since")
        return start, end


class Score(Answer):
    monitor: str
    result_id: str
    collected_at: datetime
    observed: float
    as_of: datetime = Field(description="When the forecast was made.")
    version: str
    last_value: float | None
    median: float
    lower: float
    upper: float


class Accuracy(Answer):
    """With no results, the figures are null."""

    results: int
    mae: float | None = None
    last_value_mae: float | None = None
    mae_ratio: float | None = Field(None, description="Below 1, the forecast beats repeating the last result.")
    bias: float | None = Field(None, description="Mean forecast less result.")
    coverage_90: float | None = None
    median_lead_hours: float | None = None


class Week(Accuracy):
    starts: date


class RiskBand(Answer):
    """Results whose predicted probability lay in one range, and the share of them that did cross the limit."""

    lowest: float
    highest: float
    results: int
    predicted: float
    observed: float


class Performance(Accuracy):
    monitor: str
    since: datetime
    until: datetime
    days_live: float = Field(description="Of the period, those since the first event came. Rates divide by at least 1.")
    patients: int
    weeks: list[Week]
    calibration_high: list[RiskBand]
    calibration_low: list[RiskBand]
    recalibration: Recalibration | None = Field(
        description="Null for a monitor that `wardcast calibrate` does not fit."
    )
    alerts: list[Burden]


def performance(app: App, monitor: str, period: Period, reach: Reach = EVERYONE) -> Performance:
    about, names, now = app.monitor(monitor).spec, COLUMNS + RISK_COLUMNS, app.clock().timestamp()
    since, until = period.bounds(now, app.settings.timezone)
    with app.database.reading() as db:
        rows = scores.between(db, monitor, since, until + HOUR * (until == now), names, reach)
        changes = alerts.changes_of_opened(db, monitor, since, until, reach)
        days_live = max(0.0, until - max(since, events.first_received_at(db) or until)) / DAY
    table = np.array([tuple(row) for row in rows if row.last_value is not None], dtype=float).reshape(-1, len(names))
    scored = dict(zip(names, table.T, strict=True))
    mondays = (scored["collected_at"] - FIRST_MONDAY) // WEEK * WEEK + FIRST_MONDAY

    return Performance(
        **vars(_accuracy(scored)),
        monitor=monitor,
        since=to_datetime(since),
        until=to_datetime(until),
        days_live=round(days_live, 2),
        patients=len(set(scored["patient_key"])),
        weeks=[
            Week(
                starts=to_datetime(monday).date(),
                **vars(_accuracy({k: v[mondays == monday] for k, v in scored.items()})),
            )
            for monday in np.unique(mondays)
        ],
        calibration_high=_bands(scored["p_above"], scored["observed"] > scored["high"]),
        calibration_low=_bands(scored["p_below"], scored["observed"] < scored["low"]),
        recalibration=recalibration(*(scored[name] for name in _JUDGED)) if about.can_be_calibrated else None,
        alerts=burdens(changes, about, max(1.0, days_live)),
    )


def scores_of(app: App, alias: Alias, monitor: str) -> list[Score]:
    """One patient's earlier forecasts, each beside the result that followed."""
    with app.database.reading() as db:
        rows = scores.of_patient(db, patients.keys_of(db, alias.record_key))
    return [Score.model_validate(row, from_attributes=True) for row in rows if row.monitor == monitor]


def _accuracy(scored: dict[str, Array]) -> Accuracy:
    observed = scored["observed"]
    if not len(observed):
        return Accuracy(results=0)
    error, last_error = (mean_absolute_error(scored[name], observed) for name in ("median", "last_value"))
    return Accuracy(
        results=len(observed),
        mae=round(error, 4),
        last_value_mae=round(last_error, 4),
        mae_ratio=round(error / last_error, 4) if last_error else None,
        bias=round((scored["median"] - observed).mean(), 4),
        coverage_90=round(coverage(scored["lower"], scored["upper"], observed), 4),
        median_lead_hours=round(float(np.median(scored["collected_at"] - scored["as_of"])) / HOUR, 1),
    )


def _bands(predicted: Array, happened: NDArray[np.bool_]) -> list[RiskBand]:
    return [
        RiskBand(
            lowest=lowest,
            highest=highest,
            results=int(inside.sum()),
            predicted=round(predicted[inside].mean(), 4),
            observed=round(happened[inside].mean(), 4),
        )
        for lowest, highest in pairwise(RISK_BANDS)
        if (inside := (lowest <= predicted) & ((predicted < highest) | (highest == 1))).any()
    ]
