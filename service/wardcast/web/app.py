"""The pages, and the files that they load."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from wardcast.api import problems
from wardcast.errors import InputError
from wardcast.web.rendering import PLOTLY_SCRIPT, PLOTLY_URL
from wardcast.web.routes import (
    chart,
    entries,
    explorer,
    opportunities,
    patient,
    performance,
    sign_in,
    tests_due,
    ward_list,
)


class RevalidatedFiles(StaticFiles):
    """A browser keeps these, but asks each time whether they have changed."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"
        return response


def install(api: FastAPI) -> None:
    app = api.state.wardcast
    if (app.oidc.issuer or app.smart.client_id) and not app.settings.public_url:
        raise InputError("A provider sends the browser back to wardcast's own address, so set WARDCAST_PUBLIC_URL too.")
    api.include_router(chart.router, responses=problems.documented(*problems.MEANINGS))
    for routes in (sign_in, ward_list, tests_due, opportunities, patient, entries, explorer, performance):
        api.include_router(routes.router)
    api.add_api_route(PLOTLY_URL, plotly_script, include_in_schema=False)
    api.mount("/static", RevalidatedFiles(directory=Path(__file__).with_name("static")))


def plotly_script() -> Response:
    """Its address holds its version, so a browser may keep it."""
    return FileResponse(PLOTLY_SCRIPT, headers={"cache-control": "public, max-age=31536000, immutable"})
