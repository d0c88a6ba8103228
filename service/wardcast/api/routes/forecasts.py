"""Forecasts, what-ifs and dose advice."""

from typing import Annotated

from fastapi import Body, Query, Response
from pydantic import Field

from wardcast.api import examples
from wardcast.api.access import Reader, ThisApp
from wardcast.api.bodies import InParts
from wardcast.api.parameters import AdviceQuery, ForecastQuery, Limit, MonitorQuery, PathText, PatientId
from wardcast.api.rest import rest_router
from wardcast.monitors.engine.assessment import Advice, Assessment, Posterior
from wardcast.record import events
from wardcast.record.events import Demographic, Moment, Patient, Strict, Text
from wardcast.record.regimens import Regimen
from wardcast.services.forecasts import forecasting
from wardcast.services.forecasts.forecasting import Comparison, Forecast, Question, ServedForecast
from wardcast.services.pagination import Page
from wardcast.services.records.recording import MAX_BATCH_EVENTS, checked

router = rest_router("/v1", "Forecasts")

MAX_REGIMENS = 12
EVENT_LISTS = ("labs", "orders", "administrations", "encounters", "procedures")


class Asking(MonitorQuery):
    as_of: Moment | None = None
    horizon_hours: int | None = Field(None, ge=1, strict=True)
    model: Text | None = None

    @property
    def question(self) -> Question:
        return Question(self.monitor, self.model, self.horizon_hours, self.as_of)


class Case(Asking):
    patient: Patient | None = None
    labs: Annotated[list[events.Lab], Field(max_length=MAX_BATCH_EVENTS), InParts] = Field([])
    orders: Annotated[list[events.Order], Field(max_length=MAX_BATCH_EVENTS), InParts] = Field([])
    administrations: Annotated[list[events.Administration], Field(max_length=MAX_BATCH_EVENTS), InParts] = Field([])
    encounters: Annotated[list[events.Encounter], Field(max_length=MAX_BATCH_EVENTS), InParts] = Field([])
    procedures: Annotated[list[events.Procedure], Field(max_length=MAX_BATCH_EVENTS), InParts] = Field([])


class WhatIf(Asking):
    regimens: list[Regimen] = Field(min_length=1, max_length=MAX_REGIMENS)


class ServedQuery(Strict):
    cursor: float | None = Field(None, description="The `next` of the page before.")
    limit: Limit = 100


@router.get("/patients/{id}/forecast", response_model=Forecast)
def get_forecast(app: ThisApp, caller: Reader, id: PatientId, query: Annotated[ForecastQuery, Query()]) -> Response:
    """The coming hours with a 90% interval, the risks and the flags. The answer is kept under its `id`."""
    return Response(forecasting.serve_forecast(app, caller, id, Question(**vars(query))), media_type="application/json")


@router.get("/patients/{id}/forecasts")
def list_served_forecasts(
    app: ThisApp, caller: Reader, id: PatientId, query: Annotated[ServedQuery, Query()]
) -> Page[ServedForecast]:
    """The newest first."""
    return forecasting.served_forecasts(app, caller, id, query.cursor, query.limit)


@router.get("/patients/{id}/forecasts/{forecast_id}", response_model=Forecast)
def get_served_forecast(app: ThisApp, caller: Reader, id: PatientId, forecast_id: PathText) -> Response:
    """A forecast exactly as it was served, with its model version and inputs."""
    return Response(forecasting.served_forecast(app, caller, id, forecast_id), media_type="application/json")


@router.get("/patients/{id}/posterior")
def get_posterior(app: ThisApp, caller: Reader, id: PatientId, query: Annotated[MonitorQuery, Query()]) -> Posterior:
    return forecasting.read_posterior(app, caller, id, query.monitor)


@router.post("/patients/{id}/what-if")
def compare_regimens(
    app: ThisApp, caller: Reader, id: PatientId, body: Annotated[WhatIf, Body(examples=[examples.WHAT_IF])]
) -> Comparison:
    """For each regimen, the forecast that ordering it would give. No order is stored."""
    return forecasting.what_if(app, caller, id, body.regimens, body.question)


@router.get("/patients/{id}/dose-advice")
def get_dose_advice(app: ThisApp, caller: Reader, id: PatientId, query: Annotated[AdviceQuery, Query()]) -> Advice:
    """The dose to give and when to sample next, or the reason that there is no advice."""
    return forecasting.dose_advice(app, caller, id, Question(**query.model_dump(exclude={"drug"})), query.drug)


@router.post("/forecast")
def forecast_case(app: ThisApp, _caller: Reader, case: Annotated[Case, Body(examples=[examples.CASE])]) -> Assessment:
    """A forecast from the events in the request. No patient data is stored."""
    sent = checked(app, [Demographic(facts=case.patient)] if case.patient else [], "patient.")
    for name in EVENT_LISTS:
        sent += checked(app, getattr(case, name), f"{name}.{{}}.")
    return forecasting.forecast_from(app, sent, case.question)
