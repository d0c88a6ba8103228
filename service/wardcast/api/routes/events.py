"""A patient's events. Each write takes one event or a list, and stores all of it or none."""

from typing import Annotated, Literal, TypeVar

from fastapi import Body, Query, Response
from pydantic import Discriminator, Field, Tag

from wardcast.api import examples
from wardcast.api.access import Reader, ThisApp, Writer
from wardcast.api.bodies import InParts
from wardcast.api.parameters import Limit, PathText, PatientId, Position
from wardcast.api.rest import rest_router
from wardcast.record.events import Administration, Encounter, Event, Lab, Order, Procedure, Strict
from wardcast.services.pagination import Page
from wardcast.services.records import reading, recording
from wardcast.services.records.recording import MAX_BATCH_EVENTS, Receipt

router = rest_router("/v1/patients/{id}", "Events")

CHANGING_AN_ORDER = (
    "To stop an order, send it again with its `end`. To change the dose, send a new one that `replaces` it."
)
E = TypeVar("E")
Kind = Literal["lab", "order", "administration", "encounter", "procedure", "demographic"]
OneOrList = Annotated[
    Annotated[E, Tag("(one)")] | Annotated[list[E], Field(max_length=MAX_BATCH_EVENTS), InParts, Tag("(list)")],
    Discriminator(lambda body: "(list)" if isinstance(body, list) else "(one)"),
]


class EventsQuery(Strict):
    kind: Kind | None = None
    all_versions: bool = False
    cursor: Position = 0
    limit: Limit = 1000


def _accept(name: str, model: type[Event], example: object, description: str | None = None) -> None:
    sent = Annotated[OneOrList[model], Body(examples=[example])]  # type: ignore[valid-type]

    @router.post(f"/{name}", name=f"post_{name}", description=description, response_model=Receipt)
    def post(app: ThisApp, caller: Writer, id: PatientId, body: sent) -> Response:
        events = recording.checked(app, body, "{}.") if isinstance(body, list) else recording.checked(app, [body])
        receipt = recording.record(app, caller, {id: events}, f"rest:{caller.name}")[id]
        return Response(receipt.model_dump_json(), media_type="application/json")


_accept("labs", Lab, examples.LABS)
_accept("orders", Order, examples.ORDER, CHANGING_AN_ORDER)
_accept("administrations", Administration, examples.ADMINISTRATION)
_accept("encounters", Encounter, examples.ENCOUNTER)
_accept("procedures", Procedure, examples.PROCEDURE)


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
