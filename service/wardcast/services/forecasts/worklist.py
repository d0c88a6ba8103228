"""Patients by urgency, from their stored assessments."""

from datetime import datetime

from pydantic import Field

from wardcast.errors import InputError
from wardcast.monitors.engine.flags import SEVERITY_RANK, Flag, Severity
from wardcast.monitors.engine.plan import PlanBrief
from wardcast.record.times import to_datetime
from wardcast.record.wards import natural_order
from wardcast.services.alerts.answers import with_histories
from wardcast.services.alerts.changes import Alert
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.summaries import SUMMARIES, Person, Summary
from wardcast.services.pagination import Page
from wardcast.storage import alerts, worklist
from wardcast.storage.database import AnyRow
from wardcast.storage.worklist import Filter as Filter
from wardcast.storage.worklist import WardCount

EVERY_PATIENT = Filter()


class WorklistItem(Person):
    patient_id: str
    ward: str | None
    urgency: float = Field(description="For ordering only: severity first, then what was measured, then the risk.")
    severity: Severity | None
    reason: str
    flags: list[Flag]
    monitors: list[Summary] = Field(description="The most urgent first. Empty when there is nothing to assess.")
    alerts: list[Alert] = Field(description="Those not closed, withheld ones included.")
    plan: PlanBrief | None = Field(description="Null until the first reassessment after an upgrade.")
    assessed_at: datetime


def read_worklist(
    app: App, caller: Principal, chosen: Filter = EVERY_PATIENT, cursor: str | None = None, limit: int = 50
) -> Page[WorklistItem]:
    with app.database.reading() as db:
        rows = worklist.most_urgent(db, caller.reach, chosen, _place(cursor) if cursor else None, limit + 1)
        keys = [row.patient_key for row in rows[:limit]]
        live: dict[str, list[Alert]] = {}
        for alert in with_histories(db, alerts.live(db, keys)):
            live.setdefault(alert.patient_id, []).append(alert)
    app.audit(caller, "worklist.read", keys)
    following = f"{rows[limit - 1].urgency!r}_{keys[-1]}" if len(rows) > limit else None
    return Page[WorklistItem](items=[_item(row, live.get(row.patient_id, [])) for row in rows[:limit]], next=following)


def census(app: App, caller: Principal) -> list[WardCount]:
    with app.database.reading() as db:
        return sorted(worklist.census(db, caller.reach), key=lambda count: natural_order(count.ward or ""))


def _item(row: AnyRow, live: list[Alert]) -> WorklistItem:
    summaries = SUMMARIES.validate_json(row.summary)
    flags = sorted((flag for summary in summaries for flag in summary.flags), key=lambda flag: flag.caveat)
    lead = next((flag for flag in flags if not flag.caveat), None)
    assessed = any(summary.risk is not None or not summary.flags for summary in summaries)
    quiet = "No flag" if assessed else flags[0].title if flags else "No result to assess"
    return WorklistItem(
        **vars(Person.model_validate_json(row.person or "{}")),
        patient_id=row.patient_id,
        ward=row.ward,
        urgency=row.urgency,
        severity=lead.severity if lead else None,
        reason=lead.title if lead else quiet,
        flags=flags,
        monitors=summaries,
        alerts=sorted(live, key=lambda alert: -SEVERITY_RANK[alert.severity]),
        plan=PlanBrief.model_validate_json(row.plan) if row.plan else None,
        assessed_at=to_datetime(row.assessed_at),
    )


def _place(cursor: str) -> tuple[float, int]:
    try:
        urgency, key = cursor.split("_")
        return float(urgency), int(key) % 2**63
    except ValueError:
        raise InputError("This is not a worklist's cursor. Send the `next` of the page before.", "cursor") from None
