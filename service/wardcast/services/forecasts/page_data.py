"""All that one patient's page and chart show, from one reading of their record."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import structlog

from wardcast.errors import InputError
from wardcast.monitors.engine.assessment import Advice, Assessment
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.events import Event, Order, identity
from wardcast.record.regimens import Regimen, under
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.services.alerts.answers import with_histories
from wardcast.services.alerts.changes import Alert
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.assessing import assess, watching
from wardcast.services.forecasts.forecasting import Question, answer
from wardcast.services.forecasts.performance import Score, scores_of
from wardcast.services.forecasts.plans import Plan, plan_for
from wardcast.services.forecasts.summaries import SUMMARIES
from wardcast.services.records.entries import BY_HAND
from wardcast.services.records.reading import OpenedRecord, PatientView, describe, open_record
from wardcast.storage import alerts, audit, patients, worklist


@dataclass(frozen=True)
class ChartData:
    """What a chart draws."""

    patient_id: str
    about: MonitorSpec[Any]
    timeline: Timeline
    assessment: Assessment
    scores: list[Score]


class HandEntry(NamedTuple):
    id: str
    event: Event
    entered_at: float
    entered_by: str | None
    replaced: Order | None


@dataclass(frozen=True)
class PageData:
    patient: PatientView
    chart_data: ChartData
    assessments: Mapping[str, Assessment]
    """Of each monitor that watches the patient, and of the one asked for."""
    plan: Plan
    as_ordered: Assessment | None
    """What the plan's forecast compares with."""
    advice: Advice | None
    """None if working it out failed."""
    alerts: list[Alert]
    """Those not closed, of every monitor, withheld ones included."""
    by_hand: list[HandEntry]
    """Manual entries that are still current, the newest last."""

    @property
    def is_planned_for(self) -> bool:
        """Whether the plan decides this monitor's doses. It then outranks the advice, which weighs one drug."""
        return self.chart_data.about.name == DEFAULT_MONITOR


def read_chart_data(app: App, caller: Principal, patient_id: str, question: Question) -> ChartData:
    opened = open_record(app, patient_id, question.as_of, question.known_at)
    chart_data = _chart_data(app, opened, question)
    app.audit(caller, "chart.read", [opened.alias.key], question.monitor)
    return chart_data


def read_page_data(app: App, caller: Principal, patient_id: str, question: Question) -> PageData:
    # Read alerts before results, so that a user cannot acknowledge an escalation whose result is not shown.
    with app.database.reading() as db:
        live = with_histories(db, alerts.live(db, [patients.get(db, patient_id).record_key]))
    opened = open_record(app, patient_id)
    chart_data, timeline = _chart_data(app, opened, question), opened.timeline
    watchers = watching(app, timeline)
    assessments = {
        name: chart_data.assessment if name == question.monitor else _as_shown(assess(monitor, timeline), timeline)
        for name, monitor in app.monitors.items()
        if name == question.monitor or monitor in watchers
    }
    usual = {
        name: each
        for name, each in assessments.items()
        if each.horizon_hours == app.monitors[name].spec.default_horizon_hours
    }
    plan = plan_for(app, timeline, usual)
    as_ordered = plan.forecast and (usual.get(DEFAULT_MONITOR) or assess(app.monitor(DEFAULT_MONITOR), timeline))
    advice = _advice(app.monitor(question.monitor), timeline)
    app.audit(caller, "page.read", [opened.alias.key], question.monitor)
    return PageData(
        describe(app, opened), chart_data, assessments, plan, as_ordered, advice, live, _by_hand(app, opened)
    )


def most_urgent_monitor(app: App, patient_id: str) -> str:
    with app.database.reading() as db:
        stored = worklist.summary_of(db, patients.get(db, patient_id).record_key)
    names = (summary.monitor for summary in SUMMARIES.validate_json(stored or "[]"))
    return next((name for name in names if name in app.monitors), DEFAULT_MONITOR)


def try_regimen(app: App, chart_data: ChartData, regimen: Regimen) -> Assessment | str:
    """The forecast under a regimen, or the reason that it cannot be tried."""
    if ClinicalState.of(chart_data.timeline).has_died:
        return "The patient has died."
    try:
        timeline = under(chart_data.timeline, regimen)
    except InputError as error:
        return str(error)
    monitor = app.monitor(chart_data.about.name)
    return monitor.as_what_if(assess(monitor, timeline, chart_data.assessment.horizon_hours))


def _chart_data(app: App, opened: OpenedRecord, question: Question) -> ChartData:
    assessment = _as_shown(answer(app, opened.timeline, question), opened.timeline)
    scores, timeline = scores_of(app, opened.alias, question.monitor), opened.timeline
    since = min((score.collected_at.timestamp() for score in scores), default=math.inf) - 1
    visible = {result.id for analyte in timeline.record.results for result in timeline.results(analyte, since=since)}
    scores = [score for score in scores if score.result_id in visible]
    scores.sort(key=lambda score: score.collected_at)
    return ChartData(opened.alias.record_id, app.monitor(question.monitor).spec, opened.timeline, assessment, scores)


def _as_shown(assessment: Assessment, timeline: Timeline) -> Assessment:
    """After a death, the record stays, and there is nothing to flag or to forecast."""
    if not ClinicalState.of(timeline).has_died:
        return assessment
    return assessment.model_copy(update={"flags": [], "trajectory": [], "risk": {}, "breakdowns": [], "notes": []})


def _by_hand(app: App, opened: OpenedRecord) -> list[HandEntry]:
    history = opened.history
    typed = (
        (one for one in history.versions if one.provenance.interface == BY_HAND)
        if BY_HAND in history.interfaces
        else ()
    )
    entered = [
        one for one in typed if history.stands(one) and one.event.status != "withdrawn" and not history.is_copy(one)
    ]
    if not entered:
        return []
    with app.database.reading() as db:
        keys = patients.keys_of(db, opened.alias.record_key)
        writers = audit.writers(db, keys, {version.received_at for version in entered})
    orders: dict[str | None, Order] = {identity(order): order for order in opened.timeline.record.orders}
    return [
        HandEntry(
            version.identity,
            version.event,
            version.received_at,
            writers.get(version.received_at),
            orders.get(getattr(version.event, "replaces", None)),
        )
        for version in entered
    ]


def _advice(monitor: Monitor, timeline: Timeline) -> Advice | None:
    """A fault in the advice must not hide the results and the flags."""
    try:
        return monitor.advise(timeline)
    except Exception:
        structlog.get_logger().exception("advice_failed", monitor=monitor.spec.name)
        return None
