"""A patient's page."""

import math
from collections.abc import Mapping
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

from fastapi import Query, Request, Response

from wardcast.api.access import ThisApp
from wardcast.api.parameters import PatientId
from wardcast.monitors.kidney.drugs import is_in_use
from wardcast.record.catalog import ANALYTES, DRUGS
from wardcast.record.courses import WEEKDAYS
from wardcast.record.state import ClinicalState
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.forecasting import Question
from wardcast.services.forecasts.page_data import most_urgent_monitor, read_page_data
from wardcast.services.forecasts.summaries import person_in
from wardcast.web import medication, what_if
from wardcast.web.access import Viewer
from wardcast.web.concerns import concerns_of, tone_of
from wardcast.web.drawing.figure import as_figure
from wardcast.web.drawing.patient import patient_plot
from wardcast.web.drawing.svg import as_svg, legend_key
from wardcast.web.drawing.waterfall import waterfall
from wardcast.web.rendering import clock_of, page, page_router
from wardcast.web.what_if import PageQuery
from wardcast.web.wording import patient_url

router = page_router()

DONE = {
    "acknowledged": "The alert is acknowledged. It stays quiet unless it worsens.",
    "overridden": "The alert is overridden. It stays quiet unless it worsens.",
    "closed": "The alert is closed. A new result or order, or a worse flag, opens another.",
    "result": "The result is stored.",
    "order": "The order is stored in wardcast only. Prescribe it in the hospital's own system too.",
    "stop": "The stop is stored in wardcast only. Stop it in the hospital's own system too.",
    "not_modelled": "The entry is stored, but wardcast does not model that drug, so no forecast changes.",
    "dose": "The dose is charted in wardcast only. Chart it in the hospital's own system too.",
    "withdrawn": "The entry is withdrawn.",
}


class Refusal(NamedTuple):
    """A form that was not accepted, to be shown again as it was typed."""

    form: str
    message: str
    typed: Mapping[str, str]
    status: int
    confirmation: str = ""
    """If set, the entry is only doubted, and is taken when it comes again with this."""


@router.get("/patients/{id}")
def patient(
    request: Request, app: ThisApp, caller: Viewer, id: PatientId, asked: Annotated[PageQuery, Query()]
) -> Response:
    return patient_page(request, app, caller, id, asked)


def patient_page(
    request: Request, app: App, caller: Principal, patient_id: str, asked: PageQuery, refusal: Refusal | None = None
) -> Response:
    monitor = asked.monitor or most_urgent_monitor(app, patient_id)
    page_data = read_page_data(app, caller, patient_id, Question(monitor, horizon_hours=asked.hours))
    chart_data, compared = page_data.chart_data, what_if.compare(app, page_data, asked)
    about, timeline = chart_data.about, chart_data.timeline
    # A monitor that only screens the patient has no tab, and shows only what alerts.
    shown = {
        name: [flag for flag in each.flags if not flag.caveat or app.monitors[name].is_enrolled(timeline)]
        for name, each in page_data.assessments.items()
    }
    concerns = concerns_of(shown, page_data.alerts)
    plot = patient_plot(chart_data, compared.forecasts, clock_of(app))
    usual, longest = about.default_horizon_hours, about.max_horizon_hours
    kept = urlencode(asked.model_dump(exclude={"monitor", "done"}, exclude_defaults=True), doseq=True)
    return page(
        request,
        "patient/page",
        refusal.status if refusal else 200,
        **vars(page_data),
        about=about,
        assessment=chart_data.assessment,
        concerns=concerns,
        has_died=ClinicalState.of(timeline).has_died,
        watched=about.needs_enrolment or ClinicalState.of(timeline).is_in_care or bool(page_data.alerts),
        tones={
            name: tone_of([each for each in concerns if each.monitor == name])
            for name in page_data.assessments
            if app.monitors[name].is_enrolled(timeline)
        },
        figure=as_figure(plot),
        drawing=as_svg(plot),
        legend=[(legend_key(series), series.name) for series in plot.legend],
        waterfall=waterfall,
        asked=asked,
        is_planned_for=page_data.is_planned_for,
        offers=what_if.offers(page_data),
        compared=compared,
        horizons=sorted({usual, min(2 * usual, longest), longest, chart_data.assessment.horizon_hours}),
        person=person_in(timeline),
        courses=medication.current_courses(timeline),
        replaceable=medication.open_courses(timeline),
        drugs_in_use=[drug for drug in timeline.record.drugs if is_in_use(timeline, drug)],
        judged_drugs=[drug.name for drug in timeline.drugs(*about.drug_classes)],
        weekdays=WEEKDAYS,
        forever=math.inf,
        analytes=sorted(ANALYTES.values(), key=lambda analyte: (analyte.name not in about.analytes, analyte.name)),
        drugs=sorted(DRUGS.values(), key=lambda drug: drug.name),
        own_drugs=[drug for _, drug in sorted(DRUGS.items()) if not drug.classes.isdisjoint(about.drug_classes)],
        done=DONE.get(asked.done),
        refusal=refusal,
        # Refresh by the id that the forms post to, so that undoing a merge cannot swap the patient under them.
        live_url="&".join(filter(None, [patient_url(page_data.patient.id, about.name), kept])),
    )
