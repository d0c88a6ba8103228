"""The worklist, alerts, and how the service performs."""

from typing import Annotated

from fastapi import Query
from pydantic import AfterValidator, Field, StringConstraints

from wardcast.alerts.life import State
from wardcast.api.access import Reader, ThisApp, Writer
from wardcast.api.parameters import LARGEST_ID, Day, Limit, MonitorQuery, Position, RowId
from wardcast.api.rest import rest_router
from wardcast.monitors.engine.actions import Done
from wardcast.record.events import Strict, Text, is_printable
from wardcast.services.alerts import answers
from wardcast.services.alerts.changes import Alert
from wardcast.services.forecasts import performance, tests_due, worklist
from wardcast.services.pagination import Page

router = rest_router("/v1", "Alerts")

Reason = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=2000),
    AfterValidator(lambda text: is_printable(" ".join(text.split()))),
]


class WorklistQuery(Strict):
    ward: list[Text] = Field([], max_length=500, description="Any of these wards, in any letter case.")
    unanswered: bool = Field(False, description="Only patients with an open warning or critical alert.")
    q: Text | None = Field(None, description="Only ids that hold this, in any letter case.")
    cursor: Text | None = Field(None, description="The `next` of the page before.")
    limit: Limit = 50


class TestsDueQuery(Strict):
    ward: list[Text] = Field([], max_length=500, description="Any of these wards, in any letter case.")
    within_hours: float | None = Field(None, ge=0, le=24 * 366, description="Only tests due by then: 0 is overdue.")
    cursor: Text | None = Field(None, description="The `next` of the page before.")
    limit: Limit = 50


class FeedQuery(Strict):
    cursor: Position = 0
    limit: Limit = 100
    patient_id: Text | None = None
    state: State | None = None
    unsent: bool = Field(False, description="Also list alerts that silent mode, a trial or a policy withheld.")


class PerformanceQuery(MonitorQuery):
    days: int = Field(90, ge=1, le=730, description="The period's length, if there is no `since`.")
    since: Day | None = Field(None, description="Its first day, on the site's clock.")
    until: Day | None = Field(None, description="Its last day. By default, it ends now.")


class Acknowledgement(Strict):
    reason: Reason | None = None
    action: Done | None = Field(None, description="What was done: one of a plan's actions, or `none`.")
    sequence: int | None = Field(
        None, ge=0, le=LARGEST_ID, strict=True, description="As you read it. If the alert has escalated since: 409."
    )


class Override(Acknowledgement):
    reason: Reason


@router.get("/worklist")
def get_worklist(app: ThisApp, caller: Reader, query: Annotated[WorklistQuery, Query()]) -> Page[worklist.WorklistItem]:
    """A ward's or the hospital's patients, the most urgent first, as of their latest event or round."""
    chosen = worklist.Filter(tuple(query.ward), query.unanswered, query.q)
    return worklist.read_worklist(app, caller, chosen, query.cursor, query.limit)


@router.get("/tests-due")
def get_tests_due(app: ThisApp, caller: Reader, query: Annotated[TestsDueQuery, Query()]) -> Page[tests_due.DueItem]:
    """Who needs which test by when, in hospital and at home, the earliest first."""
    return tests_due.read_tests_due(app, caller, query.ward, query.within_hours, query.cursor, query.limit)


@router.get("/alerts")
def get_alerts(app: ThisApp, caller: Reader, query: Annotated[FeedQuery, Query()]) -> Page[Alert]:
    """A feed: an alert comes again each time that it changes. When `next` is null, keep your cursor and ask later."""
    return answers.feed(app, caller, **dict(query))


@router.get("/alerts/{alert_id}")
def get_alert(app: ThisApp, caller: Reader, alert_id: RowId) -> Alert:
    return answers.read_alert(app, caller, alert_id)


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(app: ThisApp, caller: Writer, alert_id: RowId, body: Acknowledgement | None = None) -> Alert:
    """It stays quiet unless it worsens."""
    body = body or Acknowledgement()
    return answers.respond(app, caller, alert_id, "acknowledged", body.reason, body.sequence, body.action)


@router.post("/alerts/{alert_id}/override")
def override_alert(app: ThisApp, caller: Writer, alert_id: RowId, body: Override) -> Alert:
    """Say why it will not be acted on. It stays quiet unless it worsens."""
    return answers.respond(app, caller, alert_id, "overridden", body.reason, body.sequence, body.action)


@router.post("/alerts/{alert_id}/close")
def close_alert(app: ThisApp, caller: Writer, alert_id: RowId, body: Override) -> Alert:
    """For an alert that its record cannot close, as after a repeat elsewhere. A new result or order opens another."""
    return answers.close(app, caller, alert_id, body.reason, body.sequence, body.action)


@router.get("/performance")
def get_performance(
    app: ThisApp, caller: Reader, query: Annotated[PerformanceQuery, Query()]
) -> performance.Performance:
    """Each result against the last forecast made before its sample was taken, beside the last value."""
    return performance.performance(
        app, query.monitor, performance.Period(query.days, query.since, query.until), caller.reach
    )
