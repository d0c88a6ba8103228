"""Beside the plan, a card offers a test, and for a draft that pushes the wrong way, half its dose or its removal."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from wardcast.cds.case import Draft, HookCase
from wardcast.cds.protocol import Action
from wardcast.ingest.vocabulary import LOINC
from wardcast.monitors.engine.actions import ActionKind
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import CANNOT_ASSESS
from wardcast.monitors.engine.monitor import Monitor
from wardcast.record.catalog import ANALYTES
from wardcast.services.forecasts.assessing import assess

NO_EFFECT = 1e-3


class Offer(NamedTuple):
    """A suggestion that has no id yet."""

    kind: ActionKind
    label: str
    actions: list[Action]


def request_for(case: HookCase, code: dict[str, Any]) -> dict[str, Any]:
    subject = {"reference": f"Patient/{case.call.context.patient_id}"}
    return {"resourceType": "ServiceRequest", "status": "draft", "intent": "proposal", "code": code, "subject": subject}


def order_a_test(case: HookCase, analyte_name: str, words: str | None = None, by: str | None = None) -> Offer:
    analyte = ANALYTES[analyte_name]
    name = analyte.name.replace("_", " ")
    codings = [{"system": "http://loinc.org", "code": code} for code in analyte.names if LOINC.fullmatch(code)][:1]
    request = request_for(case, {"text": name.capitalize()} | ({"coding": codings} if codings else {}))
    request |= {"occurrenceDateTime": by} if by else {}
    action = Action(type="create", description=words or f"Measure {name}", resource=request)
    return Offer("test", f"Order a {name} test", [action])


def change_a_draft(case: HookCase, monitor: Monitor, draft: Draft, signed: Assessment) -> Iterator[Offer]:
    """Half the dose is offered only if it clears every warning, and removal only if the draft adds to the risk."""
    name = draft.drugs[0].label
    if not signed.trajectory or not draft.entry.resource.get("id"):
        return
    halved = _halved(draft.entry.resource)
    parts = [part.changed(dose=part.dose / 2) for part in draft.order.parts if part.dose]
    can_halve = halved is not None and len(parts) == len(draft.order.parts)
    orders = [other.order for other in case.drafts if other is not draft]
    lower = assess(monitor, case.timeline([*orders, replace(draft.order, parts=parts)] if can_halve else orders))
    if len(lower.trajectory) != len(signed.trajectory):
        return
    side = 1 if sum((point.p_above or 0) - (point.p_below or 0) for point in signed.trajectory) > 0 else -1
    pairs = zip(signed.trajectory, lower.trajectory, strict=True)
    if max(side * (full.median - less.median) for full, less in pairs) < NO_EFFECT:
        return
    raised = {flag.code for flag in signed.flags if flag.severity != "info" or flag.kind == "predicted"}
    is_clear = not any(flag.severity != "info" or flag.code in {*raised, CANNOT_ASSESS.code} for flag in lower.flags)
    label, target = f"Remove the order for {name}", f"MedicationRequest/{draft.entry.resource['id']}"
    removal = Action(type="delete", description=label, resource_id=target)
    if can_halve and raised and is_clear:
        label = f"Halve the dose of {name}, to {' and '.join(f'{part.dose:g} {part.unit}' for part in parts)}"
        # Epic takes no update of a MedicationRequest.
        yield Offer("reduce", label, [removal, Action(type="create", description=label, resource=halved)])
    yield Offer("stop", removal.description, [removal])


def _halved(resource: dict[str, Any]) -> dict[str, Any] | None:
    """A new draft, without the words that state the old dose."""
    halved = copy.deepcopy(resource)
    for name in ("id", "identifier", "meta", "text"):
        halved.pop(name, None)
    for dosage in halved.get("dosageInstruction") or [{}]:
        doses = [one["doseQuantity"] for one in (*(dosage.get("doseAndRate") or ()), dosage) if one.get("doseQuantity")]
        if (
            not doses
            or not dosage.get("timing")
            or not all(isinstance(dose.get("value"), int | float) for dose in doses)
        ):
            return None
        for dose in doses:
            dose["value"] /= 2
        dosage.pop("text", None)
        dosage.pop("patientInstruction", None)
    return halved
