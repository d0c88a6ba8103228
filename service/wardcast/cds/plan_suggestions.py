"""A plan's actions as a card's suggestions, and which kind of action an accepted suggestion was."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import product, starmap
from typing import Any, cast, get_args

from wardcast.cds.case import Draft, HookCase
from wardcast.cds.protocol import Action, Suggestion
from wardcast.cds.suggestions import Offer, order_a_test, request_for
from wardcast.monitors.engine.actions import Action as PlannedAction
from wardcast.monitors.engine.actions import ActionKind, Step, Urgency
from wardcast.record.catalog import DRUGS
from wardcast.record.courses import route_taken
from wardcast.record.routes import same_route

MOST_SUGGESTIONS = 20
ROUTES = {"oral": ("26643006", "Oral route"), "iv": ("47625008", "Intravenous route")}


def offers(case: HookCase, steps: Iterable[Step]) -> Iterator[Offer]:
    """To escalate or to continue is no order, so the card's text alone says it."""
    for step in steps:
        action = step.action
        if action.action == "test" and action.analyte and not action.every_hours:
            yield order_a_test(case, action.analyte, action.text, action.due_at.isoformat())
        elif action.action not in ("escalate", "continue"):
            yield Offer(action.action, action.text.removesuffix("."), list(_actions(case, step)))


def _actions(case: HookCase, step: Step) -> Iterator[Action]:
    """An EHR lets a card remove only a draft. A change to a signed order is offered as a written instruction."""
    action = step.action
    drafts = [each for each in case.drafts if action.order_ids and _is_of(each, step)]
    for draft in drafts:
        target = f"MedicationRequest/{draft.entry.resource['id']}"
        yield Action(type="delete", description=f"Remove the order for {draft.drugs[0].label}", resource_id=target)
    has_signed = len(action.order_ids) > sum(len(draft.order.parts) for draft in drafts)
    if action.dose and not has_signed:
        yield Action(type="create", description=action.text, resource=_medication_request(case, step))
    elif has_signed or not drafts or step.urgency != Urgency.REMOVAL:
        yield Action(type="create", description=action.text, resource=request_for(case, {"text": action.text}))


def _is_of(draft: Draft, step: Step) -> bool:
    """A step may spare the drug's orders by another route."""
    routes = product(map(route_taken, draft.order.parts), map(route_taken, step.orders))
    is_its_drug = any(each.name == step.action.drug for each in draft.drugs)
    return (
        bool(draft.entry.resource.get("id")) and is_its_drug and (not step.orders or any(starmap(same_route, routes)))
    )


def _medication_request(case: HookCase, step: Step) -> dict[str, Any]:
    action, order = step.action, step.orders[-1]
    bounds = {"start": order.start.isoformat()} | ({"end": order.end.isoformat()} if order.end else {})
    dosage: dict[str, Any] = {
        "text": action.text,
        "timing": {"repeat": {"boundsPeriod": bounds, **_repeat(action)}},
        "doseAndRate": [{"doseQuantity": {"value": action.dose, "unit": action.unit}}],
    }
    if action.route in ROUTES:
        code, display = ROUTES[action.route]
        dosage["route"] = {"coding": [{"system": "http://snomed.info/sct", "code": code, "display": display}]}
    return {
        "resourceType": "MedicationRequest",
        "status": "draft",
        "intent": "proposal",
        "medicationCodeableConcept": {"text": DRUGS[order.drug].label},
        "subject": {"reference": f"Patient/{case.call.context.patient_id}"},
        "dosageInstruction": [dosage],
        "note": [{"text": f"{action.reason} Source: {action.source}."}],
    }


def _repeat(action: PlannedAction) -> dict[str, Any]:
    repeat: dict[str, Any] = {"count": action.doses} if action.doses else {}
    if action.every_hours:
        repeat |= {"frequency": 1, "period": action.every_hours, "periodUnit": "h"}
    return repeat | ({"duration": action.over_hours, "durationUnit": "h"} if action.over_hours else {})


def as_suggestions(card: str, made: Iterable[Offer]) -> list[Suggestion]:
    """Of two that would do the same, the first."""
    first: dict[object, Offer] = {}
    for offer in made:
        effect = tuple(
            each.resource_id or str((each.resource or {}).get("code", each.resource)) for each in offer.actions
        )
        first.setdefault(effect, offer)
    return [
        Suggestion(label=offer.label, uuid=_id_of(card, offer.kind, place), actions=offer.actions)
        for place, offer in enumerate(list(first.values())[:MOST_SUGGESTIONS])
    ]


def kind_accepted(card: str, accepted: Sequence[str]) -> ActionKind | None:
    """That of the card's first suggestion among these ids. An id is derived from its kind, so none is stored."""
    ids = set(accepted)
    kinds = (k for place in range(MOST_SUGGESTIONS) for k in get_args(ActionKind) if _id_of(card, k, place) in ids)
    return cast(ActionKind | None, next(kinds, None)) if ids else None


def _id_of(card: str, kind: str, place: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"urn:wardcast:card:{card}:{kind}:{place}"))
