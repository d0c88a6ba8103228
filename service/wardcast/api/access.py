"""Who is calling, and what they may do."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from wardcast.services.access import keys
from wardcast.services.context import App, Principal, Role

bearer = HTTPBearer(auto_error=False, scheme_name="key", description="From `wardcast keys create`.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]


async def _app(request: Request) -> App:
    app: App = request.app.state.wardcast
    return app


ThisApp = Annotated[App, Depends(_app)]


def by_key(request: Request, credentials: Credentials, role: Role) -> Principal:
    secret = credentials.credentials.strip() if credentials else None
    found = keys.authenticate(request.app.state.wardcast, secret, request.state.request_id)
    found.require(role)
    return found


def _with_role(role: Role) -> Callable[..., Principal]:
    def caller(request: Request, credentials: Credentials) -> Principal:
        return by_key(request, credentials, role)

    return caller


Reader = Annotated[Principal, Depends(_with_role("read"))]
Writer = Annotated[Principal, Depends(_with_role("write"))]
Admin = Annotated[Principal, Depends(_with_role("admin"))]
