"""The ward list."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from wardcast.api.access import ThisApp
from wardcast.errors import ForbiddenError, NotFoundError
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.events import Text
from wardcast.record.wards import ward_key
from wardcast.services.access import limits
from wardcast.services.context import App, Principal
from wardcast.services.forecasts import worklist
from wardcast.services.forecasts.page_data import most_urgent_monitor
from wardcast.services.forecasts.summaries import Summary, is_assessed
from wardcast.services.operations.rounds import latest_round
from wardcast.web.access import Viewer
from wardcast.web.concerns import Concern, Tone, concerns_of, tone_of
from wardcast.web.drawing.trend import trend
from wardcast.web.rendering import go_to, own_address, page, page_router
from wardcast.web.wording import patient_url

router = page_router()

PATIENTS_PER_PAGE = 200
ROUND_TAKES = timedelta(minutes=15)


class ListQuery(BaseModel):
    """What the reader has chosen. The lists share it, so the wards stay chosen from one to the next."""

    ward: list[Text] = Field([], max_length=500)
    unanswered: bool = False
    q: Text | None = None
    cursor: Text | None = None

    def url(self, path: str = "/", **changes: Any) -> str:
        """The first page, with these choices changed."""
        chosen = {name: value for name, value in (dict(self) | {"cursor": None} | changes).items() if value}
        chosen |= {"unanswered": "true"} if "unanswered" in chosen else {}
        return f"{path}?{urlencode(chosen, doseq=True)}" if chosen else path

    def has(self, ward: str | None) -> bool:
        return ward is not None and ward_key(ward) in map(ward_key, self.ward)

    def toggled(self, ward: str) -> list[str]:
        others = [name for name in self.ward if ward_key(name) != ward_key(ward)]
        return others if self.has(ward) else [*others, ward]


class Row(NamedTuple):
    item: worklist.WorklistItem
    shown: list[Summary]
    """The monitors whose result, trend and risk the row shows. The first is the one that its link opens."""
    concerns: list[Concern]
    tone: Tone
    missed_round: bool
    has_dose_advice: bool
    """It is led by a warning of a monitor whose doses are in its own advice, and not in the plan."""

    @property
    def url(self) -> str:
        return patient_url(self.item.patient_id, self.shown[0].monitor if self.shown else DEFAULT_MONITOR)


def list_page(
    request: Request, app: App, caller: Principal, template: str, asked: ListQuery, **context: Any
) -> Response:
    """A page that extends `list.html`."""
    census = worklist.census(app, caller)
    return page(
        request,
        template,
        asked=asked,
        wards=[count for count in census if count.ward is not None],
        everyone=sum(count.patients for count in census),
        unanswered=sum(count.unanswered for count in census if not asked.ward or asked.has(count.ward)),
        unplaced=sum(count.patients for count in census if count.ward is None),
        live_url=own_address(request),
        **context,
    )


@router.get("/")
def ward_list(request: Request, app: ThisApp, caller: Viewer, asked: Annotated[ListQuery, Query()]) -> Response:
    if launched := limits.launched_patient(app, caller):
        return go_to(patient_url(launched))
    chosen, due = worklist.Filter(tuple(asked.ward), asked.unanswered, asked.q), _round_that_should_be_done(app)
    listed = worklist.read_worklist(app, caller, chosen, asked.cursor, PATIENTS_PER_PAGE)
    results = [summary.latest.time for item in listed.items for summary in item.monitors if summary.latest]
    return list_page(
        request,
        app,
        caller,
        "ward_list",
        asked,
        rows=[_row(app, item, due) for item in listed.items],
        newest_result=max(results, default=None),
        oldest_assessment=min((item.assessed_at for item in listed.items), default=None),
        following=listed.next,
        round_due=due,
        trend=trend,
    )


@router.get("/patients")
def find_patient(app: ThisApp, caller: Viewer, id: Annotated[Text, Query()]) -> Response:
    """A whole id opens its patient, watched or not. Anything else lists the watched patients whose ids hold it."""
    with suppress(NotFoundError, ForbiddenError):
        limits.require_patient(app, caller, id)
        return go_to(patient_url(id, most_urgent_monitor(app, id)))
    return go_to(ListQuery(q=id).url())


def _round_that_should_be_done(app: App) -> datetime:
    return latest_round(replace(app, clock=lambda: app.clock() - ROUND_TAKES))


def _row(app: App, item: worklist.WorklistItem, round_due: datetime) -> Row:
    concerns = concerns_of({summary.monitor: summary.flags for summary in item.monitors}, item.alerts)
    tone = _priority(item, concerns)
    flagged = next(
        (concern.monitor for concern in concerns if concern.raised and concern.tone == tone != "quiet"), None
    )
    concerned = {concern.monitor for concern in concerns if not concern.flag.caveat}
    by_enrolment = {name for name, monitor in app.monitors.items() if monitor.spec.needs_enrolment}

    def interest(summary: Summary) -> tuple[bool, ...]:
        return summary.monitor == flagged, summary.monitor in by_enrolment, bool(summary.forecast)

    ranked = sorted(item.monitors, key=interest, reverse=True)
    others = [each for each in ranked[1:] if each.latest and (each.forecast or each.monitor in concerned)]
    has_dose_advice = flagged in by_enrolment and tone in ("warning", "critical")
    return Row(item, [*ranked[:1], *others], concerns, tone, item.assessed_at < round_due, has_dose_advice)


def _priority(item: worklist.WorklistItem, concerns: list[Concern]) -> Tone:
    """Caveats do not set the priority of a row with a forecast. A row with only caveats must not look normal."""
    if not item.monitors:
        return "unknown"
    if is_assessed(item.monitors):
        return tone_of([concern for concern in concerns if not concern.flag.caveat])
    return "info" if (tone := tone_of(concerns)) == "quiet" else tone
