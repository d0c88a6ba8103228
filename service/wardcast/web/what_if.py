"""The regimens that a patient's page offers, and their forecasts."""

from typing import NamedTuple

from pydantic import BaseModel, Field

from wardcast.errors import InputError
from wardcast.monitors.engine.assessment import Assessment
from wardcast.record.catalog import drug_resembling, find_drugs
from wardcast.record.regimens import Change, Regimen, next_due
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, MINUTE
from wardcast.record.wording import how_often
from wardcast.services.context import App
from wardcast.services.forecasts.page_data import PageData, try_regimen
from wardcast.web.typed import read_amount
from wardcast.web.wording import amount, words

MOST_REGIMENS = 4
WITH_THE_PLAN = "With the plan"
ACTIONS = {
    "hold": "Hold the next dose of {}",
    "halve": "Halve {}",
    "alternate_days": "Give {} on alternate days",
    "stop": "Stop {}",
}


class PageQuery(BaseModel):
    """The patient page's query parameters. Unknown ones are ignored, since a linking site may add its own."""

    monitor: str = Field("", max_length=200)
    hours: int | None = Field(None, ge=1)
    compare: list[str] = Field([], max_length=100)
    drug: str = Field("", max_length=200)
    dose: str = Field("", max_length=20)
    every_hours: str = Field("", max_length=20)
    done: str = ""


class Offer(NamedTuple):
    drug: str | None
    action: str
    label: str
    change: Change


class Compared(NamedTuple):
    forecasts: dict[str, Assessment]
    refusals: list[str]


def offers(page_data: PageData) -> dict[str, Offer]:
    """The advised dose and the usual steps for each running drug, by the names that a query gives them."""
    timeline, found = page_data.chart_data.timeline, {}
    running = [
        each for each in timeline.running(timeline.drugs(*page_data.chart_data.about.drug_classes)) if each.amount != 0
    ]
    if not page_data.is_planned_for and (advised := page_data.advice and page_data.advice.advised):
        dose = advised.model_dump(include={"drug", "dose", "unit", "every_hours"})
        if advised.dose:
            label = f"As advised: {words(advised.drug)} {advised.label}"
            found["advised"] = Offer(None, label, label, Change(action="set", **dose))
        elif any(course.drug in find_drugs(advised.drug) for course in running):
            label = f"As advised: no {words(advised.drug)}"
            found["advised"] = Offer(None, label, label, Change(action="stop", drug=advised.drug))
    for course in running:
        drug = course.drug.name
        for action, label in ACTIONS.items():
            if action != "alternate_days" or course.interval == DAY:
                change = Change.model_validate({"action": action, "drug": drug})
                if action == "hold":
                    if not (ahead := [due for _, due in next_due(timeline, course.drug)]):
                        continue
                    change = Change(action="hold", drug=drug, hours=(min(ahead) + MINUTE - timeline.as_of) / HOUR)
                found[f"{action}:{drug}"] = Offer(drug, action, label.format(words(drug)), change)
    return found


def compare(app: App, page_data: PageData, asked: PageQuery) -> Compared:
    offered, refusals = offers(page_data), []
    changes = {offered[name].label: offered[name].change for name in asked.compare if name in offered}
    if not offered.keys() >= set(asked.compare):
        refusals.append("A regimen that you chose no longer applies, since the orders or the advice have changed.")
    if asked.dose:
        own = _own_dose(page_data.chart_data.timeline, asked)
        if isinstance(own, str):
            refusals.append(own)
        else:
            often = "on its present schedule"
            if "every_hours" in own.model_fields_set:
                often = how_often(own.every_hours) if own.every_hours else "once"
            changes[f"{words(own.drug).capitalize()} {amount(own.dose)} {own.unit} {often}"] = own
    if len(changes) > MOST_REGIMENS:
        refusals.append(f"The chart holds {MOST_REGIMENS} regimens at once. Untick one to see another.")
    forecasts = _with_the_plan(app, page_data)
    for label, change in list(changes.items())[:MOST_REGIMENS]:
        outcome = try_regimen(app, page_data.chart_data, Regimen(changes=(change,)))
        if isinstance(outcome, str):
            refusals.append(f"{label}: {outcome}")
        else:
            forecasts[label] = outcome
    return Compared(forecasts, refusals)


def _with_the_plan(app: App, page_data: PageData) -> dict[str, Assessment]:
    """The plan is always drawn on the chart of what it forecasts."""
    plan, chart_data = page_data.plan, page_data.chart_data
    if plan.regimen is None or plan.forecast is None or not page_data.is_planned_for:
        return {}
    is_made = plan.forecast.horizon_hours == chart_data.assessment.horizon_hours
    outcome = plan.forecast if is_made else try_regimen(app, chart_data, plan.regimen)
    return {} if isinstance(outcome, str) or not outcome.trajectory else {WITH_THE_PLAN: outcome}


def _own_dose(timeline: Timeline, asked: PageQuery) -> Change | str:
    drugs = find_drugs(asked.drug)
    if not drugs:
        meant = drug_resembling(asked.drug)
        return f"'{asked.drug}' is not modelled. " + (
            f"Try {words(meant)}." if meant else "Choose a drug from the list."
        )
    drug = drugs[0]
    fields: dict[str, object] = {"action": "set", "drug": drug.name, "unit": drug.unit}
    if not any(next_due(timeline, drug)):
        usual = 7 * 24 / len(drug.usual_days) if drug.usual_days else drug.usual_every_hours
        fields |= {"route": next(iter(drug.routes), None), "every_hours": 24 if usual is None else usual or None}
    try:
        if asked.every_hours.strip():
            fields["every_hours"] = read_amount(asked.every_hours, "hours between doses")
        return Change.model_validate(fields | {"dose": read_amount(asked.dose)})
    except InputError as error:
        return str(error)
    except ValueError:
        return "Give the dose as a number above 0, and the hours between doses as one from 0.25 up."
