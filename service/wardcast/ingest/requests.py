"""Request dependencies of the FHIR, HL7 v2 and CDS Hooks routes."""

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
"""The raw body, since refused messages are kept. Declare it after the caller, so that authentication runs first."""


def base_url(request: Request) -> str:
    return str(request.app.state.wardcast.settings.public_url or request.base_url).rstrip("/")
