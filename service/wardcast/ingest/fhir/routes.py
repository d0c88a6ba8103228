"""The FHIR routes. Every error here is an OperationOutcome."""

import json
from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import AfterValidator, Field
from starlette.exceptions import HTTPException

from wardcast.api import problems
from wardcast.api.access import Reader, Writer
from wardcast.api.parameters import PathText
from wardcast.errors import InputError, TooLargeError
from wardcast.ingest import examples
from wardcast.ingest.fhir import answers
from wardcast.ingest.fhir.context import Directory
from wardcast.ingest.fhir.documents import Json
from wardcast.ingest.fhir.reading import READERS, not_read
from wardcast.ingest.fhir.resources import Reference
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.requests import Body, ThisInterfaces, base_url
from wardcast.record.events import Strict, Text
from wardcast.services.access import limits
from wardcast.services.context import Principal
from wardcast.services.forecasts import forecasting


def _resource(kind: str) -> dict[str, Any]:
    schema = {"type": "object", "required": ["resourceType"], "properties": {"resourceType": {"const": kind}}}
    return {answers.MEDIA_TYPE: {"schema": schema}}


def _sent(example: Json) -> dict[str, Any]:
    schema = {"type": "object", "required": ["resourceType"], "properties": {"resourceType": {"type": "string"}}}
    content = {"schema": schema, "example": example}
    return {"requestBody": {"required": True, "content": {answers.MEDIA_TYPE: content, "application/json": content}}}


class FhirResponse(Response):
    media_type = answers.MEDIA_TYPE

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class FhirRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_outcomes(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                fault = error.errors()[0]
                return _failure(422, f"{fault['loc'][-1]}: {fault['msg']}.")
            except HTTPException as error:
                return _failure(error.status_code, error.detail, error.headers)
            except tuple(problems.STATUSES) as error:
                status, headers = problems.status_and_headers(error)
                return _failure(status, str(error), headers)

        return with_outcomes


def handle_unknown_routes(api: FastAPI) -> None:
    """Answers unknown routes under /fhir with an OperationOutcome too."""
    elsewhere: Any = api.exception_handlers[HTTPException]

    async def handle(request: Request, error: HTTPException) -> Response:
        if not _is_fhir(request.scope["path"]):
            response: Response = await elsewhere(request, error)
            return response
        return _failure(
            error.status_code, "wardcast does not do this. GET /fhir/metadata says what it does.", error.headers
        )

    api.exception_handler(HTTPException)(handle)


def refusal(path: str, status: int, text: str) -> Response:
    """The error for a request that is rejected or fails outside any route, in the format that its path calls for."""
    return _failure(status, text) if _is_fhir(path) else problems.problem(status, text)


def _is_fhir(path: str) -> bool:
    return path.split("/")[1:2] == ["fhir"]


def _failure(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return FhirResponse(answers.failure(status, text), status, headers)


router = APIRouter(prefix="/fhir", tags=["FHIR"], route_class=FhirRoute, default_response_class=FhirResponse)

_MEANINGS = problems.MEANINGS | {405: "wardcast does not take this type of resource."}
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": _MEANINGS[status], "content": _resource("OperationOutcome")}
    for status in answers.ISSUE_CODES
}
TAKEN: dict[int | str, dict[str, Any]] = {
    200: {"description": "Nothing new was stored.", "content": _resource("OperationOutcome")},
    201: {"description": "Stored.", "content": _resource("OperationOutcome")},
}
ResourceType = Annotated[PathText, Path(json_schema_extra={"enum": [*READERS]})]


class RiskQuery(Strict):
    patient: Annotated[Text, Field(examples=["p1"]), AfterValidator(lambda name: name.removeprefix("Patient/"))]
    monitor: Text | None = Field(None, description="By default, each that watches the patient.")
    format: Literal["json", "application/json", "application/fhir+json"] = Field("json", alias="_format")


@router.get("/metadata", responses={200: {"content": _resource("CapabilityStatement")}})
def fhir_capabilities(request: Request, interfaces: ThisInterfaces) -> Response:
    return FhirResponse(answers.capabilities(f"{base_url(request)}/fhir", interfaces.app.clock()))


@router.get("/RiskAssessment", responses={200: {"content": _resource("Bundle")}, **REFUSALS})
def search_risk_assessments(
    request: Request, interfaces: ThisInterfaces, caller: Reader, query: Annotated[RiskQuery, Query()]
) -> Response:
    """The patient's risks now. `probabilityDecimal` is a percentage."""
    try:
        patient_id = Directory(interfaces.app, interfaces.codes).patient_id(
            Reference(reference=f"Patient/{query.patient}")
        )
    except InputError:
        patient_id = query.patient
    limits.require_patient(interfaces.app, caller, patient_id)
    found = forecasting.assess_patient(interfaces.app, caller, patient_id, query.monitor)
    address = f"{base_url(request)}/fhir/RiskAssessment?{request.url.query}"
    return FhirResponse(answers.risk_assessments(query.patient, found, address))


@router.post("/", include_in_schema=False)
@router.post("", responses={200: {"content": _resource("Bundle")}, **REFUSALS}, openapi_extra=_sent(examples.BUNDLE))
def post_bundle(request: Request, interfaces: ThisInterfaces, caller: Writer, body: Body) -> Response:
    """A transaction is stored whole or not at all. In any other Bundle, each entry stands alone."""
    return _receive(request, interfaces, caller, body, "Bundle")


@router.post("/{type}", responses=TAKEN | REFUSALS, openapi_extra=_sent(examples.OBSERVATION))
def post_resource(
    request: Request, interfaces: ThisInterfaces, caller: Writer, type: ResourceType, body: Body
) -> Response:
    """The resource's own id is kept, so that a later version reaches it."""
    if type in ("metadata", "RiskAssessment"):
        raise HTTPException(405, not_read(type), {"Allow": "GET"})
    return _receive(request, interfaces, caller, body, type)


@router.put("/{type}/{id}", responses=TAKEN | REFUSALS, openapi_extra=_sent(examples.OBSERVATION))
def put_resource(
    request: Request, interfaces: ThisInterfaces, caller: Writer, type: ResourceType, id: PathText, body: Body
) -> Response:
    return _receive(request, interfaces, caller, body, f"{type}/{id}")


def _receive(request: Request, interfaces: Interfaces, caller: Principal, body: bytes, expected: str) -> Response:
    reading, document = interfaces.receive_fhir(caller, body, expected)
    is_batch = isinstance(document, dict) and document.get("type") == "batch"
    # A batch is answered entry by entry, even if each has failed.
    if (error := reading.refusal) and not (is_batch and error in reading.faults.values()):
        status = 413 if isinstance(error, TooLargeError) else 400 if document is None else 422
        text = f"{reading.cause} Nothing was stored. Kept as message {reading.kept_as}."
        return FhirResponse(answers.failure(status, text, error.field), status)
    is_new = document["resourceType"] != "Bundle" and any(counts["stored"] for counts in reading.outcomes.values())
    address = answers.location(reading, document["resourceType"])
    headers = {"Location": f"{base_url(request)}/fhir/{address}"} if address else None
    return FhirResponse(answers.receipt(reading, document), 201 if is_new else 200, headers)
