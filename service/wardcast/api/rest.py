"""What every REST route does before its own work."""

import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property, partial
from typing import Any, get_args

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from wardcast.api import problems
from wardcast.api.access import ROLE_OF, ThisApp, by_key
from wardcast.api.bodies import JsonRoute
from wardcast.api.threads import in_thread
from wardcast.errors import InputError
from wardcast.services.context import Principal

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
_REQUEST = inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Request)


def rest_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=RestRoute,
        responses=problems.documented(*problems.MEANINGS),
        generate_unique_id_function=lambda route: route.name,
    )


class RestRoute(APIRoute):
    """For a function that takes `ThisApp`, a `Reader`, `Writer` or `Admin`, and then what the request gives.

    FastAPI documents the function as it is written, but is given only the rest to solve, since each dependency costs
    as much as a query. The caller is admitted in the function's own thread. The route takes no other dependency.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        app, caller, *self._parameters = inspect.signature(endpoint).parameters.values()
        if app.annotation != ThisApp or caller.annotation not in ROLE_OF or options.get("dependencies"):
            raise TypeError(f"{endpoint.__name__} must take the app and then the caller, and no other dependency.")
        self._role = ROLE_OF[caller.annotation]
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Handler:
        return self._handle

    async def _handle(self, request: Request) -> Response:
        try:
            return await (self._with_query if request.scope["query_string"] else self._without_query)(request)
        except RequestValidationError as error:
            # Only a caller who is admitted is told of a wrong field.
            if error.errors()[0]["type"] != "json_invalid":
                await in_thread(partial(self._admit, request))
            raise

    def _admit(self, request: Request) -> Principal:
        # FastAPI would silently ignore a query on a route that takes none.
        if request.scope["query_string"] and request.query_params and not self.dependant.query_params:
            raise InputError("This route takes no query. Leave it out.", next(iter(request.query_params))[:60])
        return by_key(request, self._role)

    @cached_property
    def _with_query(self) -> Handler:
        return self._handler({})

    @cached_property
    def _without_query(self) -> Handler:
        """FastAPI would inspect each field of the `query` model again, only to find it missing."""
        for model in (get_args(each.annotation)[0] for each in self._parameters if each.name == "query"):
            if not any(field.is_required() for field in model.model_fields.values()):
                return self._handler({"query": model()})
        return self._with_query

    def _handler(self, fixed: dict[str, Any]) -> Handler:
        async def serve(request: Request, **values: Any) -> Any:
            app = request.app.state.wardcast
            return await in_thread(lambda: self.endpoint(app, self._admit(request), **fixed, **values))

        solved = [_REQUEST, *(each for each in self._parameters if each.name not in fixed)]
        serve.__signature__ = inspect.Signature(solved)  # type: ignore[attr-defined]
        answer = {name: getattr(self, name) for name in ("status_code", "response_class", "response_model")}
        return JsonRoute(self.path, serve, methods=self.methods, **answer).get_route_handler()
