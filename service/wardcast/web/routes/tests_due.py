"""The list of tests that are due."""

from typing import Annotated

from fastapi import Query, Request, Response

from wardcast.api.access import ThisApp
from wardcast.services.forecasts.tests_due import read_tests_due
from wardcast.web.access import Viewer
from wardcast.web.rendering import page_router
from wardcast.web.routes.ward_list import PATIENTS_PER_PAGE, ListQuery, list_page

router = page_router()


@router.get("/tests-due")
def tests_due_page(request: Request, app: ThisApp, caller: Viewer, asked: Annotated[ListQuery, Query()]) -> Response:
    listed = read_tests_due(app, caller, asked.ward, None, asked.cursor, PATIENTS_PER_PAGE)
    shown = {"items": listed.items, "following": listed.next, "list_path": "/tests-due"}
    return list_page(request, app, caller, "tests_due", asked, **shown)
