"""Who could start, restart or step up an MRA, from the rows that each reassessment stores."""

from collections.abc import Sequence
from datetime import datetime

from wardcast.monitors.engine.actions import Opportunity
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.summaries import Person
from wardcast.services.pagination import Page
from wardcast.storage import worklist
from wardcast.storage.database import AnyRow


class OpportunityItem(Opportunity, Person):
    patient_id: str
    ward: str | None
    assessed_at: datetime


def stored_opportunity(found: Opportunity | None) -> dict[str, float | str | None]:
    """The columns of a worklist row."""
    if found is None:
        return {"opportunity": None, "opportunity_until": None}
    return {"opportunity": found.model_dump_json(), "opportunity_until": found.valid_until.timestamp()}


def read_opportunities(
    app: App, caller: Principal, wards: Sequence[str] = (), cursor: int = 0, limit: int = 50
) -> Page[OpportunityItem]:
    """In the order in which the patients were first stored, so that a write moves nobody between pages."""
    with app.database.reading() as db:
        rows = worklist.opportunities(db, caller.reach, wards, app.clock().timestamp(), cursor, limit + 1)
    page = rows[:limit]
    app.audit(caller, "opportunities.read", [row.patient_key for row in page])
    following = str(page[-1].patient_key) if len(rows) > limit else None
    return Page[OpportunityItem](items=[_item(row) for row in page], next=following)


def _item(row: AnyRow) -> OpportunityItem:
    return OpportunityItem(
        **vars(Person.model_validate_json(row.person or "{}")),
        **vars(Opportunity.model_validate_json(row.opportunity)),
        patient_id=row.patient_id,
        ward=row.ward,
        assessed_at=row.assessed_at,
    )
