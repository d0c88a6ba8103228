"""MedicationRequests and MedicationAdministrations, and the products that they name."""

from datetime import timedelta

from wardcast.errors import InputError
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.dosages import Span, dose_in, orders_of
from wardcast.ingest.fhir.resources import (
    Medicated,
    Medication,
    MedicationAdministration,
    MedicationRequest,
    Quantity,
    Ratio,
    Reference,
    Resource,
)
from wardcast.ingest.frequencies import hours_in
from wardcast.ingest.products import Product, Strength
from wardcast.ingest.reconcile.doses import DoseUpdate
from wardcast.ingest.reconcile.identity import event_id
from wardcast.ingest.reconcile.orders import SAME_ORDER_WITHIN, OrderUpdate, Setting, State
from wardcast.ingest.vocabulary import Coding, Vocabulary, route_of
from wardcast.record.catalog import find_drugs
from wardcast.record.events import Administration
from wardcast.record.units import spelling
from wardcast.services.records.intake import Code

STATES: dict[str, State] = {
    "active": "active",
    "unknown": "active",
    "on-hold": "held",
    "completed": "ended",
    "stopped": "ended",
    "cancelled": "cancelled",
    "entered-in-error": "void",
}
NOT_ORDERED = ("proposal", "plan", "option")
DEEPEST_MIXTURE = 2


def read_request(context: Context, copies_within: timedelta = SAME_ORDER_WITHIN) -> None:
    request = MedicationRequest.model_validate(context.entry.resource)
    fills = any(order.target.startswith("MedicationRequest/") for order in request.based_on)
    if request.status == "draft" or request.intent in NOT_ORDERED:
        context.note("A draft, a proposal or a plan is not an active order, and is not stored.", "information")
        return
    if fills and request.intent in ("filler-order", "instance-order"):
        context.note("This fulfils another order, which already gives the doses, so it is not stored.", "information")
        return
    state = "cancelled" if request.do_not_perform else STATES[request.status]
    has_ended, valid = state in ("ended", "cancelled", "void"), request.dispense_request.validity_period
    start = context.time(valid.start or request.authored_on, "authoredOn", "start")
    # While an order is active, the end of its validity is only when it can last be dispensed.
    end = context.time(valid.end, "dispenseRequest.validityPeriod.end", "end") if has_ended else None
    product, name = product_of(context, request), context.event_id(request)
    is_bare = has_ended and not (start or request.dosage_instruction)
    parts = [] if is_bare else orders_of(context, request, product, Span(start, end, has_ended))
    prior = _order_id(request.prior_prescription)
    # A course that ended years ago is not the one that runs now, though both give the same dose.
    within = SAME_ORDER_WITHIN if has_ended else copies_within
    update = OrderUpdate(name, state, parts, product, context.stamp(request), None, prior, within, _setting(request))
    context.add_statement(request.subject, update.apply)


def read_draft(context: Context) -> OrderUpdate:
    """The order that this draft would become if it were signed now."""
    request = MedicationRequest.model_validate({"status": "draft"} | context.entry.resource)
    now, product = context.received_at, product_of(context, request)
    state = "cancelled" if request.do_not_perform else STATES.get(request.status, "active")
    parts = [
        part.changed(start=now) if part.start < now and (part.end is None or part.end > now) else part
        for part in orders_of(context, request, product, Span(now, None, False))
    ]
    name, prior = context.event_id(request), _order_id(request.prior_prescription)
    return OrderUpdate(name, state, parts, product, now, now, prior, copies_within=None)


def _setting(request: MedicationRequest) -> Setting:
    categories = request.category if isinstance(request.category, list) else [request.category]
    words = {word.lower() for category in categories for word in category.words}
    return "discharge" if "discharge" in words else "home" if words & {"community", "outpatient"} else "ward"


def read_administration(context: Context) -> None:
    given = MedicationAdministration.model_validate(context.entry.resource)
    period, dosage = given.effective_period, given.dosage
    start = context.time(given.effective_date_time or period.start or period.end, "effective[x]")
    end = context.time(period.end, "effectivePeriod.end") if period.start else None
    if start is None:
        raise InputError("The time is missing. Send effectiveDateTime or effectivePeriod.")
    words = [word for concept in (dosage.method, *given.status_reason) for word in concept.words]
    is_omitted = given.status == "not-done" or (given.status == "on-hold" and end is None) or given.not_given
    status = "not_given" if is_omitted or context.vocabulary.says_not_given(words) else "given"
    quantity = dosage.dose if dosage.dose and dosage.dose.value is not None else None
    if quantity is None and dosage.rate_quantity and end:
        quantity = _infused(dosage.rate_quantity, end - start)
    dose = Administration.model_validate(
        dose_in(context, product_of(context, given), quantity)._asdict()
        | {"id": context.event_id(given), "updated_at": context.stamp(given), "given_at": start, "end": end}
        | {"route": route_of(dosage.route.codings), "order_id": _order_id(given.request)}
        | {"status": "withdrawn" if given.status == "entered-in-error" else status}
    )
    context.add_statement(given.subject, DoseUpdate(dose).apply)


def product_of(context: Context, resource: Medicated) -> Product:
    if resource.medication_codeable_concept:
        return context.vocabulary.product(resource.medication_codeable_concept.codings)
    if resource.medication_reference is None:
        raise InputError("The drug is missing. Send medicationCodeableConcept or medicationReference.")
    return _referred(context, context.vocabulary, resource.medication_reference, resource, 0)


def _referred(context: Context, vocabulary: Vocabulary, reference: Reference, holder: Resource, depth: int) -> Product:
    medication = context.referred(reference, Medication, holder)
    named = [Coding(display=reference.display)] if reference.display else []
    if medication is None and not named:
        raise InputError(f"{reference.target[:80] or 'The Medication'} is missing. Send it, and then replay this.")
    if medication is None:
        return vocabulary.product(named)
    codings = [*medication.code.codings, *(Coding(one.system, one.value) for one in medication.identifier), *named]

    # A mixture's own code matters only if none of its ingredients is known.
    quiet, found = Vocabulary(vocabulary.codes, list[Code]()), []
    for part in medication.ingredient if depth < DEEPEST_MIXTURE else ():
        try:
            if part.item_reference:
                product = _referred(context, quiet, part.item_reference, holder, depth + 1)
            else:
                product = quiet.product(part.item_codeable_concept.codings if part.item_codeable_concept else [])
        except InputError:
            continue
        if part.is_active and find_drugs(product.name):
            found.append(product._replace(strength=_strength(part.strength)))
    whole = None if found and not medication.code.codings else _known(vocabulary, codings, bool(found))
    if whole and (whole.strength or not found or len(find_drugs(whole.name)) > len(found)):
        return whole
    lead = min(found, key=lambda one: "potassium_raising" not in find_drugs(one.name)[0].classes)
    if len(found) == 1:
        return lead._replace(name=whole.name) if whole else lead
    return Product(" / ".join(one.name for one in found)[:150], lead.strength, find_drugs(lead.name)[0].name)


def _known(vocabulary: Vocabulary, codings: list[Coding], has_ingredients: bool) -> Product | None:
    if not has_ingredients:
        return vocabulary.product(codings)
    try:
        product = Vocabulary(vocabulary.codes, []).product(codings)
    except InputError:
        return None
    return product if find_drugs(product.name) else None


def _strength(ratio: Ratio | None) -> Strength | None:
    if ratio is None or not ratio.numerator.value or not (unit := ratio.numerator.code or ratio.numerator.unit):
        return None
    per = spelling(ratio.denominator.code or ratio.denominator.unit)
    if per in ("g", "mg", "h"):
        return None
    size = (ratio.denominator.value or 1) * (1000 if per == "l" else 1)
    return Strength(ratio.numerator.value / size, unit, per in ("ml", "l"))


def _infused(rate: Quantity, duration: timedelta) -> Quantity | None:
    unit, _, per = (rate.code or rate.unit).rpartition("/")
    if rate.value is None or not (hours := hours_in(per)):
        return None
    return Quantity(value=round(rate.value * (duration / timedelta(hours=hours)), 6), unit=unit)


def _order_id(reference: Reference) -> str | None:
    kind, _, name = reference.target.partition("/")
    return event_id("MedicationRequest/", name) if kind == "MedicationRequest" and name else None
