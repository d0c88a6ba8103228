"""The web application: REST, FHIR, HL7 v2, CDS Hooks and the pages, on one port."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import reduce
from importlib.metadata import version
from operator import or_
from typing import Any

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from wardcast import logs
from wardcast.api import examples, problems
from wardcast.api.middleware import RequestMiddleware
from wardcast.api.routes import admin, alerts, events, forecasts, patients, plans, service, trials
from wardcast.cds import routes as cds_routes
from wardcast.ingest import routes as ingest_routes
from wardcast.ingest.fhir import routes as fhir_routes
from wardcast.ingest.service import listening, open_interfaces
from wardcast.jobs import engine
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.services.context import App
from wardcast.settings import Settings
from wardcast.storage.database import Database
from wardcast.web import app as web

ABOUT = (
    "Labs and orders in; a forecast and flags out. Decision support that a site must validate on its own patients, "
    "and not an approved medical device. A `read` key reads, `write` also posts, and `admin` does all. "
    "To try it, choose Authorize, and run the first route as it is filled in."
)
SWITCH_SECONDS = 0.0002
DATED_SPEC = "/docs/openapi.json"
QUICKEST_ROUTE = "/v1/forecast"


def create_app(app: App) -> FastAPI:
    api: FastAPI = FastAPIOffline(
        title="wardcast",
        version=version("wardcast"),
        description=ABOUT,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "url": DATED_SPEC},
        lifespan=_lifespan,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.wardcast = app
    api.add_middleware(RequestMiddleware, max_body_bytes=app.settings.max_body_bytes, refusal=fhir_routes.refusal)
    problems.install(api)
    for routes in (patients, events, forecasts, plans, alerts, trials, admin):
        api.router.routes += routes.router.routes  # an included router is slower to match
    _install_interfaces(api)
    web.install(api)
    api.include_router(service.router)
    _complete_spec(api)
    api.add_api_route(
        DATED_SPEC, lambda: JSONResponse(examples.dated(api.openapi(), app.clock())), include_in_schema=False
    )
    return api


def create_worker() -> FastAPI:
    """One process of `wardcast serve`, which has migrated the database already."""
    settings = Settings()
    logs.configure(settings.log_level)
    api = create_app(App(settings, Database(settings.database_url)))
    # Otherwise every full garbage collection scans all imported objects, and stalls requests in flight.
    gc.collect()
    gc.freeze()
    # A short request gives up the interpreter at each query, and by default waits 5 ms for it behind a long one.
    sys.setswitchinterval(SWITCH_SECONDS)
    return api


def _install_interfaces(api: FastAPI) -> None:
    api.state.interfaces = interfaces = open_interfaces(api.state.wardcast)
    for router in (cds_routes.router, fhir_routes.router, ingest_routes.hl7_router, ingest_routes.admin_router):
        api.include_router(router)
    fhir_routes.handle_unknown_routes(api)
    if interfaces.settings.cds_origins:
        api.add_middleware(_CdsCors, origins=interfaces.settings.cds_origins)


class _CdsCors:
    def __init__(self, app: ASGIApp, origins: tuple[str, ...]) -> None:
        self.app = app
        self.with_cors = CORSMiddleware(app, origins, ("GET", "POST"), ("Authorization", "Content-Type"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_hook = scope.get("path", "").startswith(cds_routes.router.prefix)
        await (self.with_cors if is_hook else self.app)(scope, receive, send)


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    app: App = api.state.wardcast
    app.warm()
    app.database.scrub()  # in case a stop cut an erasure short
    running = ExitStack()
    running.callback(app.database.close)
    if app.settings.background:
        # Outside the event loop, where DBOS refuses its blocking calls.
        await run_in_threadpool(running.enter_context, engine.running(app))
    async with listening(api.state.interfaces):
        yield
    await run_in_threadpool(running.close)


def _complete_spec(api: FastAPI) -> None:
    generate = api.openapi

    def completed() -> dict[str, Any]:
        spec, schema = generate(), problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        spec["components"]["schemas"] |= {**schema.pop("$defs"), "Problem": schema}
        _type_details(spec["components"]["schemas"], [one.spec for one in api.state.wardcast.monitors.values()])
        for operation in (operation for path in spec["paths"].values() for operation in path.values()):
            for parameter in operation.get("parameters", ()):
                _drop_null(parameter["schema"])
        spec["paths"][QUICKEST_ROUTE]["post"]["tags"] = ["Start here"]
        spec["paths"] = {QUICKEST_ROUTE: spec["paths"][QUICKEST_ROUTE]} | spec["paths"]
        return spec

    api.openapi = completed  # type: ignore[method-assign]


def _type_details(schemas: dict[str, Any], specs: list[MonitorSpec[Any]]) -> None:
    """Each monitor declares the shape of its own `details`."""
    forecasts, advice = [spec.details for spec in specs], [spec.advice_details for spec in specs]
    for name, shapes in [("Assessment", forecasts), ("Forecast", forecasts), ("Advice", advice)]:
        union = TypeAdapter(reduce(or_, shapes)).json_schema(ref_template="#/components/schemas/{model}")
        schemas |= union.pop("$defs")
        schemas[name]["properties"]["details"] = union | {"description": "What is particular to the monitor."}


def _drop_null(schema: dict[str, Any]) -> None:
    """An optional parameter can be left out, but a query has no way to write null."""
    match schema.get("anyOf"):
        case [only, {"type": "null"}]:
            del schema["anyOf"]
            schema.update(only)
