"""The performance page."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query, Request, Response
from markupsafe import Markup

from wardcast.api.access import ThisApp
from wardcast.api.parameters import Day
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.catalog import ANALYTES
from wardcast.record.events import Text
from wardcast.services.forecasts.performance import Period, RiskBand, performance
from wardcast.web.access import Viewer
from wardcast.web.drawing.plot import BLUE, GREY, Panel, Plot, Series, round_ticks
from wardcast.web.drawing.svg import as_svg
from wardcast.web.rendering import own_address, page, page_router

router = page_router()

PERIODS_DAYS = (7, 30, 90, 365)
FEW_RESULTS = 200


@router.get("/performance")
def performance_page(
    request: Request,
    app: ThisApp,
    caller: Viewer,
    monitor: Annotated[Text, Query()] = DEFAULT_MONITOR,
    days: Annotated[int, Query(ge=1, le=730)] = 30,
    since: Day | None = None,
    until: Day | None = None,
) -> Response:
    scores = performance(app, monitor, Period(days, since, until), caller.reach)
    return page(
        request,
        "performance",
        scores=scores,
        period={"days": days}
        if not (since or until)
        else {name: day for name, day in [("since", since), ("until", until)] if day},
        unit=ANALYTES[app.monitor(monitor).spec.analytes[0]].unit,
        periods=PERIODS_DAYS,
        few=scores.results < FEW_RESULTS,
        calibration=_calibration,
        live_url=own_address(request),
    )


def _calibration(bands: Sequence[RiskBand]) -> Markup:
    predicted, observed = [100 * band.predicted for band in bands], [100 * band.observed for band in bands]
    top = min(100.0, max(10.0, 1.15 * max(*predicted, *observed)))
    series = [
        Series("Perfect calibration", "line", [0, top], [0, top], GREY, dash=(5, 4)),
        Series("A band of forecasts", "marks", predicted, observed, BLUE),
    ]
    plot = Plot(
        description="The share of results that crossed the limit, against the forecast chance",
        span=(0, top),
        ticks=[(tick, f"{tick:g}%") for tick in round_ticks(0, top)],
        panels=[Panel("Crossed the limit (%), by forecast chance", 190, series, floor=0)],
    )
    return as_svg(plot, width=480)
