"""Forecasts, what-ifs and dose advice. All of them go through a monitor's one `assess`."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field

from wardcast.errors import ConflictError, InputError, NotFoundError, TooLargeError
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.assessment import Advice, Assessment, Posterior
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.events import Event
from wardcast.record.regimens import Regimen, under
from wardcast.record.timeline import Timeline
from wardcast.record.times import to_datetime
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.forecasts.assessing import OVERLOADED, assess, watching
from wardcast.services.forecasts.reassessment import reassess
from wardcast.services.pagination import Page
from wardcast.services.records.history import EventHistory
from wardcast.services.records.reading import open_record, timeline_at
from wardcast.storage import forecasts, patients, worklist
from wardcast.storage.database import AnyRow


@dataclass(frozen=True)
class Question:
    """The parameters of a forecast request. None means the monitor's default, or now."""

    monitor: str = DEFAULT_MONITOR
    model: str | None = None
    horizon_hours: int | None = None
    as_of: datetime | None = None
    known_at: datetime | None = None


class Forecast(Assessment):
    id: str = Field(description="Finds this forecast again, as it was served.")
    patient_id: str
    known_at: datetime


class ServedForecast(Answer):
    id: str
    monitor: str
    served_at: datetime


class Alternative(Answer):
    name: str
    forecast: Assessment


class Comparison(Answer):
    patient_id: str
    current: Assessment = Field(description="With the orders as they stand.")
    regimens: list[Alternative]


def answer(app: App, timeline: Timeline, question: Question) -> Assessment:
    monitor = enrolled_monitor(app, timeline, question.monitor)
    about = monitor.spec
    if question.model not in (None, *about.model_names):
        raise InputError(f"The {about.name} monitor has these models: {', '.join(about.model_names)}.", "model")
    if (question.horizon_hours or 0) > about.max_horizon_hours:
        raise InputError(f"The {about.name} monitor looks at most {about.max_horizon_hours} h ahead.", "horizon_hours")
    return assess(monitor, timeline, question.horizon_hours, question.model)


def supposed(app: App, timeline: Timeline, question: Question) -> Assessment:
    """The answer for a timeline that a regimen has changed."""
    return app.monitor(question.monitor).as_what_if(answer(app, timeline, question))


def enrolled_monitor(app: App, timeline: Timeline, name: str) -> Monitor:
    monitor = app.monitor(name)
    if not monitor.is_enrolled(timeline):
        raise ConflictError(
            f"This patient is not enrolled in the {name} monitor. "
            f'If its model applies to them, set "monitors": ["{name}"] on the patient.'
        )
    return monitor


def serve_forecast(app: App, caller: Principal, patient_id: str, question: Question) -> str:
    """A `Forecast` as JSON, exactly as it is stored."""
    opened = open_record(app, patient_id, question.as_of, question.known_at)
    assessment = answer(app, opened.timeline, question)
    with app.transaction(caller) as tx:
        about: dict[str, Any] = {
            "id": secrets.token_hex(16),
            "patient_id": patient_id,
            "known_at": question.known_at or to_datetime(tx.now),
        }
        forecast = Forecast.model_construct(**vars(assessment), **about)
        body = forecast.model_dump_json()
        forecasts.add(tx.db, forecast.id, opened.alias.key, question.monitor, tx.now, body)
        tx.audit("forecast.read", [opened.alias.key], f"forecast {forecast.id}")
    return body


def served_forecast(app: App, caller: Principal, patient_id: str, forecast_id: str) -> str:
    with app.database.reading() as db:
        alias = patients.get(db, patient_id)
        found = forecasts.bodies(db, patients.keys_of(db, alias.record_key), forecast_id)
    if not found:
        raise NotFoundError("No such forecast was served for this patient. GET /v1/patients/{id}/forecasts lists them.")
    app.audit(caller, "forecast.read", [alias.key], f"forecast {forecast_id}")
    return found[0]


def served_forecasts(
    app: App, caller: Principal, patient_id: str, before: float | None, limit: int
) -> Page[ServedForecast]:
    with app.database.reading() as db:
        alias = patients.get(db, patient_id)
        rows = forecasts.newest(db, patients.keys_of(db, alias.record_key), before, limit + 1)
    app.audit(caller, "forecasts.list", [alias.key])
    items = [ServedForecast.model_validate(row, from_attributes=True) for row in rows[:limit]]
    return Page[ServedForecast](items=items, next=repr(rows[limit - 1].served_at) if len(rows) > limit else None)


def forecast_from(app: App, events: Sequence[Event], question: Question) -> Assessment:
    """From checked events alone. Nothing is stored."""
    history = EventHistory()
    for event in events:
        history.receive(event)
    assessment = answer(app, timeline_at(app, history, question.as_of), question)
    if OVERLOADED in assessment.flags:
        raise TooLargeError(OVERLOADED.message, "orders")
    return assessment


def what_if(
    app: App, caller: Principal, patient_id: str, regimens: Sequence[Regimen], question: Question
) -> Comparison:
    opened = open_record(app, patient_id, question.as_of, question.known_at)
    current, alternatives = answer(app, opened.timeline, question), []
    for index, regimen in enumerate(regimens):
        try:
            timeline = under(opened.timeline, regimen)
        except InputError as error:
            raise InputError(str(error), f"regimens.{index}.{error.field}") from None
        name = regimen.name or f"Regimen {index + 1}"
        alternatives.append(Alternative(name=name, forecast=supposed(app, timeline, question)))
    app.audit(caller, "what_if.read", [opened.alias.key])
    return Comparison(patient_id=patient_id, current=current, regimens=alternatives)


def dose_advice(app: App, caller: Principal, patient_id: str, question: Question, drug: str | None = None) -> Advice:
    opened = open_record(app, patient_id, question.as_of, question.known_at)
    advice = enrolled_monitor(app, opened.timeline, question.monitor).advise(opened.timeline, drug)
    app.audit(caller, "advice.read", [opened.alias.key])
    return advice


def read_posterior(app: App, caller: Principal, patient_id: str, name: str) -> Posterior:
    """The stored posterior, rebuilt first if the model has changed. With nothing stored, it is the prior."""
    monitor = app.monitor(name)

    def read(tx: Transaction) -> AnyRow | None:
        alias = tx.patient(patient_id)
        stored = worklist.posteriors_of(tx.db, alias.record_key).get(name)
        if stored is not None and stored.version != monitor.version:
            reassess(tx, [alias])
            stored = worklist.posteriors_of(tx.db, alias.record_key).get(name)
        tx.audit("posterior.read", [alias.key])
        return stored

    if (stored := app.write(caller, read)) is not None:
        return Posterior.model_validate_json(stored.body)
    if (prior := answer(app, open_record(app, patient_id).timeline, Question(name)).posterior) is None:
        raise NotFoundError(f"The {name} monitor has no fitted state for this patient. Read their forecast instead.")
    return prior


def assess_patient(
    app: App, caller: Principal, patient_id: str, name: str | None
) -> list[tuple[MonitorSpec[Any], Assessment]]:
    """If no monitor watches the patient, the default one says that it cannot assess them."""
    opened = open_record(app, patient_id)
    monitors = [app.monitor(name)] if name else watching(app, opened.timeline) or [app.monitor(DEFAULT_MONITOR)]
    found = [
        (one.spec, answer(app, opened.timeline, Question(name)) if name else assess(one, opened.timeline))
        for one in monitors
    ]
    app.audit(caller, "risks.read", [opened.alias.key])
    return found
