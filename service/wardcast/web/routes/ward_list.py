"""The ward list."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple

from fastapi import Query, Request, Response

from wardcast.api.access import ThisApp
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.events import Text
from wardcast.services.access import limits
from wardcast.services.context import App
from wardcast.services.forecasts import worklist
from wardcast.services.forecasts.page_data import most_urgent_monitor
from wardcast.services.forecasts.summaries import Summary
from wardcast.services.operations.rounds import latest_round
from wardcast.web.access import Viewer
from wardcast.web.concerns import Concern, Tone, concerns_of, tone_of
from wardcast.web.drawing.trend import trend
from wardcast.web.rendering import go_to, own_address, page, page_router
from wardcast.web.wording import patient_url

router = page_router()

PATIENTS_PER_PAGE = 200
ROUND_TAKES = timedelta(minutes=15)


class Row(NamedTuple):
    item: worklist.WorklistItem
    lead: Summary | None
    """The monitor whose result, trend and risk the row shows."""
    concerns: list[Concern]
    tone: Tone
    missed_round: bool

    @property
    def url(self) -> str:
        return patient_url(self.item.patient_id, self.lead.monitor if self.lead else DEFAULT_MONITOR)


@router.get("/")
def ward_list(
    request: Request,
    app: ThisApp,
    caller: Viewer,
    ward: Annotated[Text | None, Query()] = None,
    cursor: Annotated[Text | None, Query()] = None,
) -> Response:
    if launched := limits.launched_patient(app, caller):
        return go_to(patient_url(launched))
    listed = worklist.read_worklist(app, caller, worklist.Filter((ward,) if ward else ()), cursor, PATIENTS_PER_PAGE)
    census, due = {each.ward: each.patients for each in worklist.census(app, caller)}, _round_that_should_be_done(app)
    results = [summary.latest.time for item in listed.items for summary in item.monitors if summary.latest]
    return page(
        request,
        "ward_list",
        rows=[_row(app, item, due) for item in listed.items],
        ward=ward,
        wards=sorted((name, count) for name, count in census.items() if name is not None),
        everyone=sum(census.values()),
        unplaced=census.get(None, 0),
        newest_result=max(results, default=None),
        oldest_assessment=min((item.assessed_at for item in listed.items), default=None),
        cursor=cursor,
        following=listed.next,
        round_due=due,
        trend=trend,
        live_url=own_address(request),
    )


@router.get("/patients")
def find_patient(app: ThisApp, caller: Viewer, id: Annotated[Text, Query()]) -> Response:
    limits.require_patient(app, caller, id)
    return go_to(patient_url(id, most_urgent_monitor(app, id)))


def _round_that_should_be_done(app: App) -> datetime:
    return latest_round(replace(app, clock=lambda: app.clock() - ROUND_TAKES))


def _row(app: App, item: worklist.WorklistItem, round_due: datetime) -> Row:
    concerns = concerns_of({summary.monitor: summary.flags for summary in item.monitors}, item.alerts)
    tone = _priority(item, concerns)
    flagged = next(
        (concern.monitor for concern in concerns if concern.raised and concern.tone == tone != "quiet"), None
    )

    def interest(summary: Summary) -> tuple[bool, ...]:
        enrolled = summary.monitor in app.monitors and app.monitors[summary.monitor].spec.needs_enrolment
        return summary.monitor == flagged, enrolled, bool(summary.forecast)

    return Row(item, max(item.monitors, key=interest, default=None), concerns, tone, item.assessed_at < round_due)


def _priority(item: worklist.WorklistItem, concerns: list[Concern]) -> Tone:
    """Caveats do not set the priority of a row with a forecast. A row with only caveats must not look normal."""
    if not item.monitors:
        return "unknown"
    if any(summary.forecast or not summary.flags for summary in item.monitors):
        return tone_of([concern for concern in concerns if not concern.flag.caveat])
    return "info" if (tone := tone_of(concerns)) == "quiet" else tone
