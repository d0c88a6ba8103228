"""The backtest of any monitor that forecasts: each result that follows another, from what was known before it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from wardcast.analysis.backtest.cohort import CohortStay
from wardcast.analysis.backtest.metrics import BOOTSTRAP_SAMPLES, BOOTSTRAP_SEED, FEWEST_PATIENTS_FOR_INTERVAL
from wardcast.analysis.backtest.targets import timeline_at
from wardcast.analysis.report import COLOURS, Grid, Section, plot_text
from wardcast.errors import InputError
from wardcast.inference.accuracy import coverage, mean_absolute_error
from wardcast.inference.residual import Array
from wardcast.ingest.tables.delimited import write_table
from wardcast.monitors.engine.lockstep import finished
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import Question
from wardcast.monitors.registry import load_monitors, monitor_from_file
from wardcast.record.events import Demographic, Event, Patient
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.times import HOUR, MINUTE, to_datetime

BASELINE_MODEL = "population"
FIRST = "with no earlier result known"
NOT_EXACT = "doubtful or not exact"
NO_FORECAST = "for which the monitor gives no forecast"
MOST_DRAWN = 4000


class LevelPrediction(NamedTuple):
    """The fields are the columns of the predictions file."""

    patient_id: str
    encounter_id: str
    time: datetime
    observed: float
    predicted: float
    lower: float
    upper: float
    p_above: float
    p_below: float
    last_value: float
    population: float | None
    cutoff: datetime


@cache
def _monitor(name: str | None, file: Path | None) -> Monitor:
    if file:
        monitor = monitor_from_file(file)
        if name not in (None, monitor.spec.name):
            raise InputError(f"{file} is for the {monitor.spec.name} monitor. Leave out --monitor.")
        return monitor
    monitors = load_monitors()
    if name is None or name not in monitors or not monitors[name].spec.predict:
        known = ", ".join(["potassium", *(key for key, each in monitors.items() if each.spec.predict)])
        raise InputError(f"'{name}' is not a monitor that forecasts. Use one of {known}.")
    return monitors[name]


@dataclass(frozen=True)
class LevelReplay:
    """Holds names alone, so that each worker process loads the monitor for itself."""

    name: str | None
    file: Path | None = None
    model: str | None = None
    ahead_hours: float = 0.0
    hide_later_doses: bool = False

    @property
    def monitor(self) -> Monitor:
        return _monitor(self.name, self.file)

    def check(self) -> None:
        self.monitor.model_info(self.model)
        if self.ahead_hours > (most := self.monitor.spec.max_horizon_hours):
            raise InputError(f"This monitor forecasts at most {most} h ahead. Lower --ahead-hours.")

    def __call__(self, stay: CohortStay) -> list[LevelPrediction | str]:
        """For each result, its prediction or why it has none. Every patient counts as enrolled."""
        spec = self.monitor.spec
        events = map(_without_enrolment, stay.events)
        enrolment = Demographic(facts=Patient(monitors=(spec.name,)))
        stay = CohortStay(stay.patient_id, stay.encounter_id, [*events, enrolment], stay.zone)
        readings = ClinicalState(stay.record, stay.record.last_reported).readings(spec.analyte)
        return [
            NOT_EXACT if readings.doubt(result) or result.bound else self._predict(stay, result)
            for result in readings.results
        ]

    def _predict(self, stay: CohortStay, result: Result) -> LevelPrediction | str:
        spec, cutoff = self.monitor.spec, result.time - max(self.ahead_hours * HOUR, MINUTE)
        state = ClinicalState.of(timeline_at(stay, cutoff, self.hide_later_doses))
        readings = state.readings(spec.analyte)
        last = next((each for each in reversed(readings.results) if not readings.doubt(each)), None)
        if last is None:
            return FIRST

        def forecast(model: str) -> list[float]:
            fitted = finished(spec.fitting(Question(state, 1 + int(self.ahead_hours), model)))
            made = spec.predict and spec.predict(fitted, np.array([result.time]))
            return [column.item() for column in made or ()]

        model = self.monitor.model_info(self.model).name
        if not (made := forecast(model)):
            return NO_FORECAST
        has_baseline = BASELINE_MODEL in spec.model_names and model != BASELINE_MODEL
        population = next(iter(forecast(BASELINE_MODEL)), None) if has_baseline else None
        target = stay.patient_id, stay.encounter_id, to_datetime(result.time), result.value
        return LevelPrediction._make([*target, *made, last.value, population, to_datetime(cutoff)])


def _without_enrolment(event: Event) -> Event:
    if isinstance(event, Demographic) and "monitors" in event.facts.model_fields_set:
        return event.changed(facts=Patient(**event.facts.model_dump(exclude_unset=True, exclude={"monitors"})))
    return event


def write_level_predictions(path: Path, outcomes: Iterable[LevelPrediction | str]) -> None:
    write_table(path, LevelPrediction._fields, (each for each in outcomes if not isinstance(each, str)))


def level_section(replay: LevelReplay, outcomes: Sequence[LevelPrediction | str]) -> Section:
    spec, info = replay.monitor.spec, replay.monitor.model_info(replay.model)
    made = [each for each in outcomes if not isinstance(each, str)]
    reasons = Counter(each for each in outcomes if isinstance(each, str))
    patients = len({each.patient_id for each in made})
    lead = f"{replay.ahead_hours:g} h" if replay.ahead_hours else "just"
    blocks: list[str | Grid | go.Figure] = [
        f"Monitor: {spec.name}. Model: {info.name}, version {info.version}. Results scored: {len(made):,}, of "
        f"{patients:,} patients, each forecast from what was known {lead} before its sample."
    ]
    if reasons:
        blocks.append(f"Not scored: {'; '.join(f'{count:,} {why}' for why, count in reasons.most_common())}.")
    if made:
        observed, lower, upper = (_column(made, name) for name in ("observed", "lower", "upper"))
        covered = f"The 90% interval held {coverage(lower, upper, observed):.0%} of the results."
        blocks += [_errors(made, info.name, spec.unit), covered, _figure(made, spec.unit)]
    return Section("Errors", blocks)


def _column(made: Sequence[LevelPrediction], name: str) -> Array:
    return np.array([getattr(each, name) for each in made], dtype=float)


def _errors(made: Sequence[LevelPrediction], model: str, unit: str) -> Grid:
    observed, own = _column(made, "observed"), _column(made, "predicted")
    patient = np.unique([each.patient_id for each in made], return_inverse=True)[1]
    count, rows = patient.max() + 1, []
    for title, name in [(model, "predicted"), ("last value", "last_value"), (BASELINE_MODEL, "population")]:
        if np.isnan(predicted := _column(made, name)).any():
            continue
        gain, errors, interval = np.abs(predicted - observed) - np.abs(own - observed), predicted - observed, None
        if name != "predicted" and count >= FEWEST_PATIENTS_FOR_INTERVAL:
            random, totals, sizes = (
                np.random.default_rng(BOOTSTRAP_SEED),
                np.bincount(patient, gain),
                np.bincount(patient),
            )
            draws = (random.integers(count, size=count) for _ in range(BOOTSTRAP_SAMPLES))
            ends = np.percentile([totals[drawn].sum() / sizes[drawn].sum() for drawn in draws], [2.5, 97.5])
            interval = "{:.2f} to {:.2f}".format(*ends)
        scores = mean_absolute_error(predicted, observed), np.sqrt(np.mean(errors**2)), errors.mean()
        rows.append([title, *scores, None if name == "predicted" else gain.mean(), interval])
    columns = ["Forecast", "MAE", "RMSE", "Bias", f"MAE above {model}'s", "95% interval"]
    return Grid(columns, rows, f"Errors, in {unit}. Intervals are from a bootstrap over patients.")


def _figure(made: Sequence[LevelPrediction], unit: str) -> go.Figure:
    observed, predicted = (_column(made[:: 1 + len(made) // MOST_DRAWN], name) for name in ("observed", "predicted"))
    ends = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    figure = go.Figure(go.Scatter(x=predicted, y=observed, mode="markers", opacity=0.6))
    figure.add_scatter(x=ends, y=ends, mode="lines", line={"color": COLOURS[-1], "dash": "dash", "width": 1})
    titles = {"xaxis_title": plot_text(f"Forecast, {unit}"), "yaxis_title": plot_text(f"Observed, {unit}")}
    return figure.update_layout(title="Observed against forecast", showlegend=False, **titles)
