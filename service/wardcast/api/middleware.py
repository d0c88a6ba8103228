"""What happens around every request: its id, the limit on its size, its log line and its metrics."""

import re
import secrets
import time
from collections.abc import Callable
from urllib.parse import unquote

import structlog
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wardcast.api import metrics
from wardcast.storage.database import request_arrived

METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
HEADERS = {b"cache-control": b"no-store", b"x-content-type-options": b"nosniff", b"referrer-policy": b"same-origin"}
SLASH_OR_PERCENT = re.compile(rb"%(2[5fF])")


class RequestMiddleware:
    def __init__(self, app: ASGIApp, max_body_bytes: int, refusal: Callable[[str, int, str], Response]) -> None:
        """`refusal` builds the error from a path, a status and a cause, since FHIR has its own error format."""
        self.app, self.limit, self.refusal = app, max_body_bytes, refusal
        self.too_large = f"A body may have {max_body_bytes} bytes. Send this in parts."
        self.log = structlog.get_logger().bind()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, request_id, status, received = time.perf_counter(), secrets.token_hex(16), 0, 0
        request_arrived.set(time.monotonic())
        scope.setdefault("state", {})["request_id"] = request_id
        if SLASH_OR_PERCENT.search(raw := scope.get("raw_path") or b""):
            scope["path"] = unquote(SLASH_OR_PERCENT.sub(rb"%25\1", raw))

        async def counting() -> Message:
            nonlocal received
            asked = time.monotonic()
            message = await receive()
            # A slow upload uses up none of the time that the request may wait for the database.
            request_arrived.set((request_arrived.get() or asked) + time.monotonic() - asked)
            received += len(message.get("body", b""))
            if received > self.limit:
                raise HTTPException(413, self.too_large)
            return message

        async def marking(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, own = message["status"], message.get("headers", ())
                named, usual = dict(own), HEADERS | {b"x-request-id": request_id.encode()}
                message["headers"] = [*own, *[header for header in usual.items() if header[0] not in named]]
            await send(message)

        bound = structlog.contextvars.bind_contextvars(request_id=request_id)
        try:
            try:
                declared = int(dict(scope["headers"]).get(b"content-length", 0))
                handle = self.app if declared <= self.limit else self.refusal(scope["path"], 413, self.too_large)
                await handle(scope, counting, marking)
            except Exception:
                self.log.exception("request_failed")
                if not status:
                    detail = f"The service failed. Its log has the cause, under request {request_id}."
                    await self.refusal(scope["path"], 500, detail)(scope, receive, marking)
            # Log the route's pattern: the actual path contains a patient id.
            route = getattr(scope.get("route"), "path", "other")
            method, seconds = scope["method"] if scope["method"] in METHODS else "other", time.perf_counter() - started
            metrics.observe(method, route, status, seconds)
            self.log.info("request", method=method, route=route, status=status, ms=round(seconds * 1000, 1))
        finally:
            structlog.contextvars.reset_contextvars(**bound)
        return None
