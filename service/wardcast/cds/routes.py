"""The CDS Hooks routes. One service id serves all three hooks, so that an EHR replaces its stale cards."""

import json
from typing import Annotated, get_args

from fastapi import APIRouter, Body, Path, Request, Response

from wardcast.api import problems
from wardcast.api.access import Reader, Writer
from wardcast.cds import cards, protocol
from wardcast.cds.case import PreconditionError
from wardcast.cds.plan_suggestions import kind_accepted
from wardcast.cds.prefetch import templates
from wardcast.cds.tokens import HookRoute
from wardcast.errors import NotFoundError
from wardcast.ingest import examples
from wardcast.ingest.requests import ThisInterfaces, base_url
from wardcast.monitors.engine.actions import Done
from wardcast.services.alerts.cards import Reply, take_replies
from wardcast.services.records.intake import printable

SERVICE_ID = "wardcast"
USAGE = (
    "For a patient with no result on record, the prefetch key `observations` is required, or else a "
    "fhirServer on the site's allow-list. Decision support that a site must validate; not an approved medical device."
)

router = APIRouter(prefix="/cds-services", tags=["CDS Hooks"], route_class=HookRoute)

REFUSALS = problems.documented(*problems.MEANINGS)
NO_DATA = REFUSALS[422] | {"description": "The patient has no result on record, and their data cannot be had."}
ServiceId = Annotated[str, Path(json_schema_extra={"enum": [SERVICE_ID]})]


@router.get("", responses=problems.documented(503))
def discover_services(interfaces: ThisInterfaces) -> protocol.Services:
    description = "Forecasts potassium, kidney injury, tacrolimus and hemoglobin, and warns of what an order would do."
    about = {"id": SERVICE_ID, "title": "wardcast", "description": description, "usage_requirements": USAGE}
    services = [about | {"hook": hook, "prefetch": templates(interfaces.codes)} for hook in get_args(protocol.Hook)]
    return protocol.Services.model_validate({"services": services})


@router.post("/{id}", responses={**REFUSALS, 412: NO_DATA}, response_model=protocol.Cards)
def call_service(
    request: Request,
    interfaces: ThisInterfaces,
    caller: Reader,
    id: ServiceId,
    call: Annotated[protocol.Call, Body(examples=[examples.HOOK_CALL])],
) -> Response:
    """Draft orders are what-ifs, and nothing in the call is stored. A signed JWT may stand in for the key."""
    _check(id)
    try:
        made = protocol.Cards(cards=cards.answer(interfaces, caller, call, base_url(request)))
    except PreconditionError as error:
        return problems.problem(412, str(error))
    return Response(json.dumps(made.model_dump(by_alias=True, exclude_none=True)), media_type="application/json")


@router.post("/{id}/feedback", responses=REFUSALS)
def send_feedback(
    interfaces: ThisInterfaces, caller: Writer, id: ServiceId, batch: protocol.FeedbackBatch
) -> protocol.FeedbackResults:
    """Accepting a card acknowledges the alerts that it showed, and overriding it overrides them."""
    _check(id)
    replies = [Reply(one.card, one.outcome, _reason(one.reasons), _done(one)) for one in batch.feedback]
    results = zip(replies, take_replies(interfaces.app, caller, replies), strict=True)
    return protocol.FeedbackResults(
        results=[protocol.FeedbackResult(card=one.card, result=text) for one, text in results]
    )


def _done(one: protocol.Feedback) -> Done | None:
    if one.outcome == "overridden":
        return None
    return kind_accepted(one.card, [each.id for each in one.accepted_suggestions or () if each.id])


def _reason(reasons: list[protocol.OverrideReason]) -> str | None:
    words = []
    for given in reasons:
        reason = given.reason or protocol.Coding()
        words += [reason.display or cards.OVERRIDE_REASONS.get(reason.code or "", reason.code), given.user_comment]
    return printable(": ".join(filter(None, words)), 1000) or None


def _check(service_id: str) -> None:
    if service_id != SERVICE_ID:
        raise NotFoundError("There is no such service. GET /cds-services lists them.")
