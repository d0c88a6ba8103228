"""The list of patients who could start, restart or raise an MRA."""

from typing import Annotated

from fastapi import Query, Request, Response

from wardcast.api.access import ThisApp
from wardcast.api.parameters import Position
from wardcast.services.forecasts.opportunities import read_opportunities
from wardcast.web.access import Viewer
from wardcast.web.rendering import page_router
from wardcast.web.routes.ward_list import PATIENTS_PER_PAGE, ListQuery, list_page

router = page_router()


class OpportunitiesQuery(ListQuery):
    cursor: Position = 0  # type: ignore[assignment]


@router.get("/opportunities")
def opportunities_page(
    request: Request, app: ThisApp, caller: Viewer, asked: Annotated[OpportunitiesQuery, Query()]
) -> Response:
    listed = read_opportunities(app, caller, asked.ward, asked.cursor, PATIENTS_PER_PAGE)
    shown = {"items": listed.items, "following": listed.next, "list_path": "/opportunities"}
    return list_page(request, app, caller, "opportunities", asked, **shown)
