"""Plans, and the patients who could take more of an MRA."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from wardcast.api.access import Reader, ThisApp
from wardcast.api.parameters import AsOfQuery, Limit, PatientId, Position
from wardcast.api.rest import rest_router
from wardcast.record.events import Strict, Text
from wardcast.services.forecasts import opportunities, plans
from wardcast.services.pagination import Page

router = rest_router("/v1", "Plans")


class OpportunitiesQuery(Strict):
    ward: list[Text] = Field([], max_length=500, description="Any of these wards, in any letter case.")
    cursor: Position = 0
    limit: Limit = 50


@router.get("/patients/{id}/plan")
def get_plan(app: ThisApp, caller: Reader, id: PatientId, query: Annotated[AsOfQuery, Query()]) -> plans.Plan:
    """The orders and tests to sign, the most urgent first, and the forecast if they are followed."""
    return plans.read_plan(app, caller, id, query.as_of, query.known_at)


@router.get("/opportunities")
def get_opportunities(
    app: ThisApp, caller: Reader, query: Annotated[OpportunitiesQuery, Query()]
) -> Page[opportunities.OpportunityItem]:
    """Heart failure patients whose rule set would start, restart or raise an MRA, as of their latest event or round."""
    return opportunities.read_opportunities(app, caller, query.ward, query.cursor, query.limit)
