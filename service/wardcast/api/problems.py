"""Errors as RFC 9457 problem documents that name the field and say how to fix it."""

import difflib
import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from wardcast import errors
from wardcast.record.events import Strict

MEDIA_TYPE = "application/problem+json"
MOST_FAULTS = 20
UNION_TAGS = frozenset(["(one)", "(list)", "float", "constrained-float", "[key]"])

STATUSES: dict[type[Exception], int] = {
    errors.TooLargeError: 413,
    errors.InputError: 422,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.RateLimitError: 429,
    errors.UnavailableError: 503,
}
MEANINGS = {
    400: "The body is not JSON.",
    401: "The key is missing, unknown, revoked or expired.",
    403: "The caller's role is too low, or the patient is not on their wards.",
    404: "There is no such patient, or no such thing of theirs.",
    409: "The present state rules the request out.",
    413: "The request is past a limit of size.",
    415: "The body was not sent as application/json.",
    422: "A field or parameter is wrong, and nothing was stored.",
    429: "Too many requests. Wait for `Retry-After` seconds.",
    503: "The database is away, locked or full. Wait for `Retry-After` seconds, and send the request again.",
}


class Fault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and the cure.")
    errors: list[Fault] = Field([], description="Each wrong field. In a list, `2.unit` is the third item's unit.")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": MEANINGS[status], "content": content} for status in statuses}


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(faults))
    return Response(json.dumps(document.model_dump()), status, headers, MEDIA_TYPE)


def status_and_headers(error: Exception) -> tuple[int, dict[str, str]]:
    """The HTTP status and headers for one of `STATUSES`. FHIR and the pages put them in their own formats."""
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    if isinstance(error, errors.TryLaterError):
        return status, {"Retry-After": str(error.retry_after_seconds)}
    return status, {"WWW-Authenticate": "Bearer"} if status == 401 else {}


def install(api: FastAPI) -> None:
    for kind in STATUSES:
        api.add_exception_handler(kind, _own_error)
    api.exception_handler(RequestValidationError)(_invalid_request)
    api.exception_handler(HTTPException)(_http_error)


async def _own_error(_request: Request, error: Exception) -> Response:
    status, headers = status_and_headers(error)
    if isinstance(error, errors.UnavailableError):
        structlog.get_logger().warning("database_unavailable", cause=str(error))
    if isinstance(error, errors.InputError) and error.field:
        return problem(status, f"{error.field}: {error}", [Fault(field=error.field, message=str(error))])
    return problem(status, str(error), headers=headers)


async def _http_error(_request: Request, error: HTTPException) -> Response:
    cures = {
        400: "The body cannot be read. Send JSON in UTF-8, nested no deeper than /docs shows.",
        404: "There is no such route. /docs lists them.",
        405: "This route does not take that method. /docs lists those that it does.",
    }
    return problem(error.status_code, cures.get(error.status_code, error.detail), headers=error.headers)


async def _invalid_request(_request: Request, error: RequestValidationError) -> Response:
    found = error.errors()[:MOST_FAULTS]
    if isinstance(error.body, bytes):
        return problem(415, "Send the body as JSON, with the header Content-Type: application/json.")
    if found[0]["type"] == "json_invalid":
        return problem(400, f"The body is not JSON: {found[0]['ctx']['error']}, at character {found[0]['loc'][-1]}.")
    if found[0]["type"] == "too_long" and _field(found[0]["loc"]) == "body":
        return problem(413, f"One request may hold {found[0]['ctx']['max_length']} events. Send these in parts.")
    by_field = {_field(fault["loc"]): _message(fault) for fault in reversed(found)}
    faults = [Fault(field=field, message=message) for field, message in reversed(by_field.items())]
    return problem(422, " ".join(f"{fault.field}: {fault.message}" for fault in faults), faults)


def _field(location: Sequence[Any]) -> str:
    parts = [
        str(part)[:60] for part in location[1:] if part not in UNION_TAGS and not str(part).startswith("function-")
    ]
    return ".".join(parts) or str(location[0])


def _message(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return unknown_name(str(fault["loc"][-1])[:60], _field_names(Strict))
    if fault["type"] == "missing":
        return "This is required. Add it."
    return f"{fault['msg'].removeprefix('Value error, ').rstrip('.')}."


def unknown_name(name: str, known: set[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known - {name}), 1)
    return "This name is not known here. " + (f"Use '{close[0]}' if that is meant." if close else "Leave it out.")


def _field_names(model: type[BaseModel]) -> set[str]:
    return set(model.model_fields).union(*map(_field_names, model.__subclasses__()))
