"""Who is calling, and what they may do."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import TypeAdapter, ValidationError

from wardcast.api.parameters import PatientId, RowId
from wardcast.api.threads import in_thread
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


def secret_of(request: Request) -> str:
    """From the header that `bearer` documents. Empty if there is none."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def authenticate(request: Request) -> Principal:
    app, secret, request_id = request.app.state.wardcast, secret_of(request), request.state.request_id
    if is_token(secret) and app.oidc.api_audience:
        return sign_on.bearer_of(app, secret, app.oidc.api_audience, request_id)
    return keys.authenticate(app, secret, request_id)


def authenticate_at_once(request: Request) -> Principal | None:
    """The holder of a key, if that takes no wait and so no thread."""
    if (secret := secret_of(request)) and not is_token(secret):
        return keys.authenticate_at_once(request.app.state.wardcast, secret, request.state.request_id)
    return None


def is_token(secret: str) -> bool:
    return secret.count(".") == 2


def by_key(request: Request, role: Role) -> Principal:
    """A route with a JSON body has authenticated its caller already, before it read that."""
    found: Principal = getattr(request.state, "principal", None) or authenticate(request)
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
    async def caller(request: Request, _documented: Credentials) -> Principal:
        known = request.state.principal = getattr(request.state, "principal", None) or authenticate_at_once(request)
        if known and not known.reach.is_limited:  # nothing is left to look up, so it needs no thread
            return by_key(request, role)
        return await in_thread(partial(by_key, request, role))

    return caller


Reader = Annotated[Principal, Depends(_with_role("read"))]
Writer = Annotated[Principal, Depends(_with_role("write"))]
Admin = Annotated[Principal, Depends(_with_role("admin"))]
ROLE_OF: dict[object, Role] = {Reader: "read", Writer: "write", Admin: "admin"}
