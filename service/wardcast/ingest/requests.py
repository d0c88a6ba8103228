"""What the routes of these doors take from a request."""

from typing import Annotated

from fastapi import Depends, Request

from wardcast.ingest.interfaces import Interfaces


async def _interfaces(request: Request) -> Interfaces:
    interfaces: Interfaces = request.app.state.interfaces
    return interfaces


async def _body(request: Request) -> bytes:
    return await request.body()


ThisInterfaces = Annotated[Interfaces, Depends(_interfaces)]
Body = Annotated[bytes, Depends(_body)]
"""As it was sent, since a message that is refused is kept. Name it after the caller, who is checked first."""


def base_url(request: Request) -> str:
    return str(request.app.state.wardcast.settings.public_url or request.base_url).rstrip("/")
