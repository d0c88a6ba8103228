"""Who is calling, and what they may do."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import TypeAdapter, ValidationError

from wardcast.api.parameters import PatientId, RowId
from wardcast.services.access import keys, limits, sign_on
from wardcast.services.context import App, Principal, Role

bearer = HTTPBearer(
    auto_error=False, scheme_name="key", description="From `wardcast keys create`, or the hospital's provider."
)
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]
_PATIENT_ID, _ROW_ID = TypeAdapter(PatientId), TypeAdapter(RowId)


async def _app(request: Request) -> App:
    app: App = request.app.state.wardcast
    return app


ThisApp = Annotated[App, Depends(_app)]


def authenticate(request: Request, credentials: Credentials) -> Principal:
    secret = credentials.credentials.strip() if credentials else None
    app, request_id = request.app.state.wardcast, request.state.request_id
    if secret and secret.count(".") == 2 and app.oidc.api_audience:
        return sign_on.bearer_of(app, secret, app.oidc.api_audience, request_id)
    return keys.authenticate(app, secret, request_id)


def by_key(request: Request, credentials: Credentials, role: Role) -> Principal:
    """A route with a JSON body has authenticated its caller already, before it read that."""
    found: Principal = getattr(request.state, "principal", None) or authenticate(request, credentials)
    found.require(role)
    return admitted(request, found)


def admitted(request: Request, caller: Principal) -> Principal:
    """Refuses any address that names a patient or an alert out of the caller's reach, whatever its route does."""
    if caller.reach.is_limited:
        app, route, named = request.app.state.wardcast, request.scope["route"].path, request.path_params
        with suppress(ValidationError):  # the route itself refuses what is no id
            if "/patients/{id}" in route:
                creates = request.method == "PUT" and route.endswith("{id}")
                limits.require_patient(app, caller, _PATIENT_ID.validate_python(named["id"]), creates)
            if "alert_id" in named:
                limits.require_alert(app, caller, _ROW_ID.validate_python(named["alert_id"]))
    return caller


def _with_role(role: Role) -> Callable[..., Awaitable[Principal]]:
    async def caller(request: Request, credentials: Credentials) -> Principal:
        known: Principal | None = getattr(request.state, "principal", None)
        if known and not known.reach.is_limited:  # nothing is left to look up, so it needs no thread
            return by_key(request, credentials, role)
        return await run_in_threadpool(by_key, request, credentials, role)

    return caller


Reader = Annotated[Principal, Depends(_with_role("read"))]
Writer = Annotated[Principal, Depends(_with_role("write"))]
Admin = Annotated[Principal, Depends(_with_role("admin"))]
