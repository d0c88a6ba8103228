"""Alert trials and targeting policies."""

from typing import Annotated

from fastapi import Response
from pydantic import Field

from wardcast.alerts.policy import PolicyFile
from wardcast.api.access import Admin, ThisApp
from wardcast.api.parameters import RowId
from wardcast.api.rest import rest_router
from wardcast.record.events import Number, Strict, Text
from wardcast.services.pagination import Page
from wardcast.services.trials import outcomes, trials
from wardcast.services.trials.trials import Policy, Trial

router = rest_router("/v1", "Alert trials")


class Csv(Response):
    media_type = "text/csv"


class TrialRequest(Strict):
    code: Text = Field(examples=["aki_stage_1"])
    probability: Annotated[Number, Field(ge=0.1, le=0.9, description="That a patient's alert is sent.")] = 0.5
    seed: Text | None = Field(None, description="By default a random one.")


class PolicyRequest(Strict):
    code: Text = Field(examples=["aki_stage_1"])
    policy: PolicyFile = Field(description="The file that `wardcast uplift --policy` wrote.")


@router.get("/trials")
def list_trials(app: ThisApp, _caller: Admin) -> Page[Trial]:
    return Page[Trial](items=trials.list_trials(app))


@router.post("/trials", status_code=201)
def start_trial(app: ThisApp, caller: Admin, body: TrialRequest) -> Trial:
    """Randomise one alert type, by patient, between sent and silent. A critical alert is always sent."""
    return trials.start_trial(app, caller, body.code, body.probability, body.seed)


@router.delete("/trials/{trial_id}")
def end_trial(app: ThisApp, caller: Admin, trial_id: RowId) -> Trial:
    """Its data are kept, and the alerts that it still withholds are sent."""
    return trials.end_trial(app, caller, trial_id)


@router.get("/trials/{trial_id}/data.csv", response_class=Csv)
def get_trial_data(app: ThisApp, caller: Admin, trial_id: RowId) -> Response:
    """For `wardcast uplift`. An outcome is blank for the first three days."""
    return Csv(outcomes.trial_table(app, caller, trial_id))


@router.get("/policies")
def list_policies(app: ThisApp, _caller: Admin) -> Page[Policy]:
    return Page[Policy](items=trials.list_policies(app))


@router.post("/policies", status_code=201)
def start_policy(app: ThisApp, caller: Admin, body: PolicyRequest) -> Policy:
    """Withhold an alert type from the patients whom it is predicted not to help. The policy must have passed."""
    return trials.start_policy(app, caller, body.code, body.policy)


@router.delete("/policies/{policy_id}")
def end_policy(app: ThisApp, caller: Admin, policy_id: RowId) -> Policy:
    """The alerts that it still withholds are sent."""
    return trials.end_policy(app, caller, policy_id)
