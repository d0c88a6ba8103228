"""JSON bodies: read only for a known caller, and refused before their faults can fill the memory."""

import json
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidatorFunctionWrapHandler, WrapValidator
from starlette.exceptions import HTTPException

from wardcast.api.access import authenticate, authenticate_at_once
from wardcast.api.threads import in_thread
from wardcast.services.context import Principal
from wardcast.services.records.json_size import TOO_MANY_CONTAINERS, has_too_many_containers
from wardcast.services.records.recording import MAX_BATCH_EVENTS

MAX_FIELDS = 100
ITEMS_AT_ONCE = 100


class JsonRoute(APIRoute):
    """FastAPI parses a body before it runs any dependency, so the caller is identified here first."""

    def identify(self, request: Request) -> Principal:
        return authenticate(request)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.principal = authenticate_at_once(request) or await in_thread(partial(self.identify, request))
            return await handle(_LimitedRequest(request.scope, request.receive))

        return handle if self.body_field is None else guarded


class _LimitedRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        if has_too_many_containers(body):
            raise HTTPException(413, TOO_MANY_CONTAINERS)
        return json.loads(body, object_hook=_with_few_fields)


def _with_few_fields(fields: dict[str, Any]) -> dict[str, Any]:
    if len(fields) > MAX_FIELDS:
        raise HTTPException(413, f"An object may have {MAX_FIELDS} fields. Send only those that /docs shows.")
    return fields


def _in_parts(items: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(items, list) or len(items) > MAX_BATCH_EVENTS:
        return validate(items)
    valid: list[Any] = []
    for start in range(0, len(items), ITEMS_AT_ONCE):
        # What is already valid passes at once, and keeps each fault's place in the list right.
        valid = validate(valid + items[start : start + ITEMS_AT_ONCE])
    return valid


InParts = WrapValidator(_in_parts)
"""Stops at the first part of a long list that has faults. Each fault that pydantic reports costs kilobytes."""
