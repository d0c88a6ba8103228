"""A patient's chart as an image, for other dashboards."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from wardcast.api.access import Credentials, ThisApp, by_key
from wardcast.api.parameters import ForecastQuery, PatientId
from wardcast.services.context import Principal
from wardcast.services.forecasts.forecasting import Question
from wardcast.services.forecasts.page_data import read_chart_data
from wardcast.web.access import session_secret, viewer
from wardcast.web.drawing.patient import caption, patient_plot
from wardcast.web.drawing.svg import as_svg
from wardcast.web.wording import Clock

router = APIRouter(prefix="/v1", tags=["Forecasts"])


class Image(Response):
    media_type = "image/svg+xml"


def _by_key_or_session(request: Request, app: ThisApp, credentials: Credentials) -> Principal:
    if credentials is None and session_secret(request):
        return viewer(request, app)
    return by_key(request, "read")


@router.get("/patients/{id}/chart.svg", response_class=Image)
def get_chart(
    app: ThisApp,
    caller: Annotated[Principal, Depends(_by_key_or_session)],
    id: PatientId,
    query: Annotated[ForecastQuery, Query()],
) -> Response:
    """Results, doses and the forecast, headed by the time and the flags. It holds no script and loads nothing."""
    chart_data = read_chart_data(app, caller, id, Question(**dict(query)))
    clock = Clock(chart_data.assessment.as_of, app.settings.timezone)
    image = as_svg(patient_plot(chart_data, {}, clock), caption=caption(chart_data, clock))
    return Image(str(image), headers={"content-security-policy": "default-src 'none'"})
