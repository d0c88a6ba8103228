"""Renders pages and error pages from templates, under a strict content security policy."""

import base64
import hashlib
import re
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import cache
from http import HTTPStatus
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import structlog
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException

from wardcast.api import problems
from wardcast.errors import UnauthorizedError
from wardcast.record.wording import chance, level
from wardcast.services.context import App, Principal
from wardcast.web import medication
from wardcast.web.concerns import is_routine
from wardcast.web.wording import Clock, amount, duration, heading, patient_url, signed, words

_PLOTLY = distribution("plotly")
PLOTLY_SCRIPT = Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))
PLOTLY_URL = f"/plotly-{_PLOTLY.version}.min.js"
TITLES = {
    403: "Not allowed",
    404: "Not found",
    429: "Too many requests",
    500: "wardcast failed",
    503: "wardcast is unavailable",
}
CURES = {
    404: "Check the id, or find the patient on the ward list.",
    422: "Check the address, or start again from the ward list.",
    429: "Then try again.",
    500: "Read the results in the patient's record, check whether any entry was stored, and tell your IT department.",
    503: "Until it is back, read the results in the patient's record, and tell your IT department.",
}

TEMPLATES = Environment(
    loader=PackageLoader("wardcast.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {each.__name__: each for each in (amount, duration, heading, chance, level, signed, words)}
TEMPLATES.filters["instant"] = datetime.fromisoformat
TEMPLATES.globals |= {
    "patient_url": patient_url,
    "plotly_url": PLOTLY_URL,
    "medication": medication,
    "is_routine": is_routine,
}


def clock_of(app: App) -> Clock:
    return Clock(app.clock(), app.settings.timezone)


def page(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    app: App = request.app.state.wardcast
    caller: Principal | None = getattr(request.state, "caller", None)
    text = TEMPLATES.get_template(f"{template}.html").render(
        clock=clock_of(app),
        monitors={name: monitor.spec for name, monitor in app.monitors.items()},
        silent=app.settings.silent,
        caller=caller,
        has_provider=bool(app.oidc.issuer),
        token=getattr(request.state, "form_token", None),
        **context,
    )
    # Only a launch's pages, and errors that show nothing of anyone, may be put in the EHR's frame.
    may_be_framed = caller.reach.patient_key is not None if caller else template == "fault"
    ancestors = " ".join(app.smart.frame_origins if may_be_framed else ()) or "'none'"
    policy = f"{content_security_policy()}; frame-ancestors {ancestors}"
    return HTMLResponse(text, status, {"content-security-policy": policy})


def go_to(url: str) -> Response:
    return RedirectResponse(url, HTTPStatus.SEE_OTHER)


def own_address(request: Request) -> str:
    """The path as it was sent, since a patient's id may hold an escaped slash."""
    path: str = request.scope["raw_path"].decode("latin-1")
    return f"{path}?{query}" if (query := request.scope["query_string"].decode("latin-1")) else path


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def with_fault_pages(request: Request) -> Response:
            try:
                return await handle(request)
            except UnauthorizedError:
                then = {"next": own_address(request)} if request.method == "GET" else {"unsaved": "true"}
                return go_to(f"/sign-in?{urlencode(then)}")
            except RequestValidationError as error:
                first = error.errors()[0]
                return _fault_page(request, 422, f"{str(first['loc'][-1])[:60]}: {first['msg']}.")
            except tuple(problems.STATUSES) as error:
                status, headers = problems.status_and_headers(error)
                # The API's 404 messages name REST routes, which mean nothing to a user of the pages.
                response = _fault_page(request, status, "There is no such record." if status == 404 else str(error))
                response.headers.update(headers)
                return response
            except HTTPException:
                raise
            except Exception:
                structlog.get_logger().exception("request_failed")
                return _fault_page(request, 500, f"Its log has the cause, under request {request.state.request_id}.")

        return with_fault_pages


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def _fault_page(request: Request, status: int, cause: str) -> Response:
    was_form = request.method == "POST" and not request.url.path.startswith("/sign-")
    title = "Not saved" if was_form and status != 500 else TITLES.get(status, "This cannot be shown")
    return page(request, "fault", status, title=title, cause=cause, cure=CURES.get(status, ""), way_out=True)


@cache
def content_security_policy() -> str:
    """Plotly adds an empty style element and one for its maps. They are hashed from the script that is installed."""
    styles = [b"", *re.findall(rb"textContent=`(\.maplibregl[^`]*)`", PLOTLY_SCRIPT.read_bytes())]
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(style).digest()).decode()}'" for style in styles)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'"
    )
