"""HL7 v2 over HTTP, and the messages and codes that wait for an admin."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from wardcast.api import problems
from wardcast.api.access import Admin, ThisApp, Writer
from wardcast.api.parameters import Limit, Position, RowId
from wardcast.ingest import examples
from wardcast.ingest.hl7v2.segments import has_batch_header
from wardcast.ingest.interfaces import Replayed
from wardcast.ingest.requests import Body, ThisInterfaces
from wardcast.record.events import Strict, Text
from wardcast.services.pagination import Page
from wardcast.services.records import messages

HL7_MEDIA_TYPE = "x-application/hl7-v2+er7"

hl7_router = APIRouter(tags=["HL7 v2"], responses=problems.documented(401, 403, 409, 413, 429, 503))
admin_router = APIRouter(prefix="/v1", tags=["Messages"], responses=problems.documented(*problems.MEANINGS))

_TEXT = {"schema": {"type": "string"}}
_SENT = _TEXT | {"example": examples.RESULT_MESSAGE}


class Acknowledgement(Response):
    media_type = HL7_MEDIA_TYPE


class ReplayQuery(Strict):
    cursor: Position = 0
    limit: Limit = 100


class MessagesQuery(ReplayQuery):
    state: messages.State | None = Field(None, description="`refused` includes those that are `partial`.")
    patient_id: Text | None = Field(None, description="As the message gives it.")


@hl7_router.post(
    "/hl7v2",
    response_class=Acknowledgement,
    responses={
        200: {"description": "The ACK. MSA-1 says whether the message was stored.", "content": {HL7_MEDIA_TYPE: _TEXT}},
        400: {"description": "The body has no MSH segment. A rejecting ACK.", "content": {HL7_MEDIA_TYPE: _TEXT}},
    },
    openapi_extra={"requestBody": {"required": True, "content": {"text/plain": _SENT}}},
)
def post_hl7_message(interfaces: ThisInterfaces, caller: Writer, body: Body) -> Response:
    """One message or a batch, under any content type. It is acknowledged only after the commit."""
    _, answer = interfaces.receive_hl7(caller, body)
    is_hl7 = has_batch_header(body) or b"MSH" in body.lstrip()[:16]
    return Acknowledgement(answer, 200 if is_hl7 else 400)


@admin_router.get("/messages")
def list_messages(app: ThisApp, caller: Admin, query: Annotated[MessagesQuery, Query()]) -> Page[messages.Kept]:
    """The FHIR and HL7 v2 messages that were refused or hold an unmapped code, the oldest first."""
    return messages.list_messages(app, caller, query.cursor, query.limit, query.state, query.patient_id)


@admin_router.get("/messages/{message_id}")
def get_message(app: ThisApp, caller: Admin, message_id: RowId) -> messages.KeptWhole:
    return messages.read_message(app, caller, message_id)


@admin_router.delete("/messages/{message_id}", status_code=204)
def discard_message(app: ThisApp, caller: Admin, message_id: RowId) -> None:
    """The events that it gave stay."""
    messages.discard(app, caller, message_id)


@admin_router.post("/messages/{message_id}/replay")
def replay_message(interfaces: ThisInterfaces, caller: Admin, message_id: RowId) -> Replayed:
    return interfaces.replay(caller, message_id)


@admin_router.post("/replays")
def replay_messages(
    interfaces: ThisInterfaces, caller: Admin, query: Annotated[ReplayQuery, Query()]
) -> Page[Replayed]:
    """Read a page of the kept messages again, in their order of arrival."""
    page = messages.list_messages(interfaces.app, caller, query.cursor, query.limit)
    return Page[Replayed](items=list(interfaces.replay_each(caller, [kept.id for kept in page.items])), next=page.next)


@admin_router.get("/unmapped-codes")
def list_unmapped_codes(app: ThisApp, _caller: Admin) -> Page[messages.UnmappedCode]:
    """Those that resemble a modelled analyte or drug come first."""
    return Page[messages.UnmappedCode](items=messages.unmapped_codes(app))
