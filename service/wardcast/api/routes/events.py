"""A patient's events. Each write takes one event or a list, and stores all of it or none."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Body, Query
from pydantic import Discriminator, Field, Tag

from wardcast.api import examples
from wardcast.api.access import Reader, ThisApp, Writer
from wardcast.api.parameters import Limit, PathText, PatientId, Position
from wardcast.record.events import Administration, Encounter, Event, Lab, Order, Procedure, Strict
from wardcast.services.context import App, Principal
from wardcast.services.pagination import Page
from wardcast.services.records import reading, recording
from wardcast.services.records.recording import MAX_BATCH_EVENTS, Receipt

router = APIRouter(prefix="/v1/patients/{id}", tags=["Events"])

E = TypeVar("E")
Kind = Literal["lab", "order", "administration", "encounter", "procedure", "demographic"]
OneOrList = Annotated[
    Annotated[E, Tag("(one)")] | Annotated[list[E], Field(max_length=MAX_BATCH_EVENTS), Tag("(list)")],
    Discriminator(lambda body: "(list)" if isinstance(body, list) else "(one)"),
]


class EventsQuery(Strict):
    kind: Kind | None = None
    all_versions: bool = False
    cursor: Position = 0
    limit: Limit = 1000


def _post(app: App, caller: Principal, patient_id: str, body: Event | Sequence[Event]) -> Receipt:
    events = recording.checked(app, body, "{}.") if isinstance(body, Sequence) else recording.checked(app, [body])
    return recording.record(app, caller, {patient_id: events}, f"rest:{caller.name}")[patient_id]


@router.post("/labs")
def post_labs(
    app: ThisApp, caller: Writer, id: PatientId, body: Annotated[OneOrList[Lab], Body(examples=[examples.LABS])]
) -> Receipt:
    return _post(app, caller, id, body)


@router.post("/orders")
def post_orders(
    app: ThisApp, caller: Writer, id: PatientId, body: Annotated[OneOrList[Order], Body(examples=[examples.ORDER])]
) -> Receipt:
    """To stop an order, send it again with its `end`. To change the dose, send a new one that `replaces` it."""
    return _post(app, caller, id, body)


@router.post("/administrations")
def post_administrations(
    app: ThisApp,
    caller: Writer,
    id: PatientId,
    body: Annotated[OneOrList[Administration], Body(examples=[examples.ADMINISTRATION])],
) -> Receipt:
    return _post(app, caller, id, body)


@router.post("/encounters")
def post_encounters(
    app: ThisApp,
    caller: Writer,
    id: PatientId,
    body: Annotated[OneOrList[Encounter], Body(examples=[examples.ENCOUNTER])],
) -> Receipt:
    return _post(app, caller, id, body)


@router.post("/procedures")
def post_procedures(
    app: ThisApp,
    caller: Writer,
    id: PatientId,
    body: Annotated[OneOrList[Procedure], Body(examples=[examples.PROCEDURE])],
) -> Receipt:
    return _post(app, caller, id, body)


@router.get("/events")
def get_events(
    app: ThisApp, caller: Reader, id: PatientId, query: Annotated[EventsQuery, Query()]
) -> Page[reading.EventView]:
    """In their order of arrival. By default, only the version of each that stands."""
    return reading.read_events(app, caller, id, query.kind, query.all_versions, query.cursor, query.limit)


@router.delete("/events/{kind}/{event_id}")
def withdraw_event(app: ThisApp, caller: Writer, id: PatientId, kind: Kind, event_id: PathText) -> Receipt:
    """The event no longer counts. Its versions stay on record."""
    return recording.withdraw(app, caller, id, kind, event_id, f"rest:{caller.name}")
