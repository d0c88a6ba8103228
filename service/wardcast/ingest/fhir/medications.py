"""MedicationRequests, MedicationStatements and MedicationAdministrations."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from wardcast.errors import InputError
from wardcast.ingest.dosage.instructions import read_instruction
from wardcast.ingest.dosage.model import Amount
from wardcast.ingest.dosage.orders import Prescription
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.dosages import amounts_in, dosages_of, hourly_in, length_of
from wardcast.ingest.fhir.products import product_of
from wardcast.ingest.fhir.resources import (
    DispenseRequest,
    Dosage,
    MedicationAdministration,
    MedicationRequest,
    MedicationStatement,
    Reference,
)
from wardcast.ingest.products import Product
from wardcast.ingest.reconcile.doses import DoseUpdate
from wardcast.ingest.reconcile.orders import OrderUpdate, Setting
from wardcast.ingest.vocabulary import route_of
from wardcast.record.courses import courses_from
from wardcast.record.events import Administration, Order
from wardcast.record.provenance import OrderState
from wardcast.record.times import HOUR
from wardcast.services.records.duplicates import SAME_ORDER_WITHIN

STATES: dict[str, OrderState] = {
    "active": "active",
    "unknown": "active",
    "on-hold": "held",
    "completed": "ended",
    "stopped": "ended",
    "cancelled": "cancelled",
    "entered-in-error": "void",
    "not-taken": "cancelled",
}
NOT_ORDERED = ("proposal", "option")
SHORT_COURSE = timedelta(days=28)
LAPSED_FOR = (timedelta(days=30), timedelta(days=180))
"""An order still called active has ended after three times its supply without a renewal, within these bounds."""
TAKEN_BEFORE_REPORT = timedelta(days=14)
"""A reported medicine with no start is one that the patient is settled on, not one begun today."""


def read_request(context: Context, copies_within: timedelta = SAME_ORDER_WITHIN) -> None:
    request = MedicationRequest.model_validate(context.entry.resource)
    fills = any(order.target.startswith("MedicationRequest/") for order in request.based_on)
    if request.status == "draft" or request.intent in NOT_ORDERED:
        context.note("A draft or a proposal is not an active order, and is not stored.", "information")
        return
    if fills and request.intent in ("filler-order", "instance-order"):
        context.note("This fulfils another order, which already gives the doses, so it is not stored.", "information")
        return
    state = "cancelled" if request.do_not_perform else STATES[request.status]
    has_ended, valid = state in ("ended", "cancelled", "void"), request.dispense_request.validity_period
    start = context.bound(valid.start or request.authored_on, "authoredOn", "start")
    # While an order is active, the end of its validity is only when it can last be dispensed.
    end = context.bound(valid.end, "dispenseRequest.validityPeriod.end", "end") if has_ended else None
    product, name = product_of(context, request), context.event_id(request)
    is_bare = has_ended and not (start or request.dosage_instruction)
    prescription = replace(_prescription(context, product, start), end=end, has_ended=has_ended)
    # In US Core, a plan is what the patient reports taking.
    is_reported = request.reported_boolean or request.reported_reference is not None
    if request.intent == "plan" or (is_reported and _setting(request) == "home"):
        told_at = context.bound(request.authored_on, "authoredOn", "start")
        prescription = replace(prescription, start=start if valid.start else None)
        parts = [] if is_bare else _reported(context, request.dosage_instruction, prescription, told_at)
    else:
        parts = [] if is_bare else _orders(context, request, prescription)
    if start and not has_ended:
        parts = _within_supply(context, request, start, parts)
    prior = _order_id(context, request.prior_prescription)
    # A course that ended years ago is not the one that runs now, though both give the same dose.
    within = SAME_ORDER_WITHIN if has_ended else copies_within
    setting = "ward" if any(part.reported for part in parts) else _setting(request)
    update = OrderUpdate(name, state, parts, product, context.stamp(request), None, prior, within, setting)
    context.add_statement(request.subject, update.apply)


def read_draft(context: Context) -> OrderUpdate:
    """The order that this draft would become if it were signed now."""
    request = MedicationRequest.model_validate({"status": "draft"} | context.entry.resource)
    now, product = context.received_at, product_of(context, request)
    state = "cancelled" if request.do_not_perform else STATES.get(request.status, "active")
    parts = [
        part.changed(start=now) if part.start < now and (part.end is None or part.end > now) else part
        for part in _orders(context, request, _prescription(context, product, now))
    ]
    name, prior = context.event_id(request), _order_id(context, request.prior_prescription)
    return OrderUpdate(name, state, parts, product, now, now, prior, copies_within=None)


def read_statement(context: Context) -> None:
    """What a patient reports taking is home medication."""
    statement = MedicationStatement.model_validate(context.entry.resource)
    if statement.status == "intended":
        context.note("A medicine that is only intended is not taken yet, and is not stored.", "information")
        return
    state = "cancelled" if statement.taken == "n" else STATES[statement.status]
    product, period = product_of(context, statement), statement.effective_period
    asserted = context.time(statement.date_asserted, "dateAsserted", "start") or context.stamp(statement)
    end = context.bound(period.end, "effectivePeriod.end", "end")
    start = context.bound(period.start or statement.effective_date_time, "effective[x]", "start")
    prescription = replace(_prescription(context, product, start), end=end, has_ended=state not in ("active", "held"))
    parts = _reported(context, statement.dosage, prescription, asserted)
    update = OrderUpdate(context.event_id(statement), state, parts, product, context.stamp(statement) or asserted)
    context.add_statement(statement.subject, update.apply)


def _reported(
    context: Context, instructions: Sequence[Dosage], prescription: Prescription, told_at: datetime | None
) -> list[Order]:
    """With no start, a lasting medicine is one that the patient is settled on, and a course has yet to run."""
    dosages = dosages_of(context, instructions, prescription.product.name)
    if prescription.start is None:
        is_dated = all(each.start for each in dosages)
        told_at = told_at or (None if is_dated else context.received_at)
        is_course = any(each.doses or each.lasts_hours or each.is_single for each in dosages)
        start = min(told_at or context.received_at, prescription.end or datetime.max.replace(tzinfo=UTC))
        is_under_way = is_course and not prescription.has_ended
        prescription = replace(prescription, start=start if is_under_way else start - TAKEN_BEFORE_REPORT)
    return [part.changed(reported=True, reported_at=told_at) for part in prescription.orders(dosages)]


def _prescription(context: Context, product: Product, start: datetime | None) -> Prescription:
    def note(text: str, is_assumption: bool) -> None:
        context.note(text, is_assumption=is_assumption)

    return Prescription(product, start, context.zone, note, numbers_concurrent_dosages=True)


def _orders(context: Context, request: MedicationRequest, prescription: Prescription) -> list[Order]:
    return prescription.orders(dosages_of(context, request.dosage_instruction, prescription.product.name))


def _within_supply(context: Context, request: MedicationRequest, start: datetime, parts: list[Order]) -> list[Order]:
    """Many systems never close an order. One that lapsed long ago has ended, and one that lapsed lately is unsure."""
    dispense = request.dispense_request
    repeats, hours = dispense.number_of_repeats_allowed, length_of(dispense.expected_supply_duration)
    # A ward is sent a few doses at a time.
    if not hours and not (request.category and _setting(request) == "ward"):
        hours = _hours_supplied(context, dispense, parts)
    supply = timedelta(hours=min(hours * (1 + (repeats or 0)), 1e5)) if hours else None
    last = context.bound(dispense.validity_period.end, "dispenseRequest.validityPeriod.end", "end")
    if supply and (last is None or repeats is not None or supply < SHORT_COURSE):
        last = max([start, *(part.start for part in parts[:1])]) + supply
    running = [part for part in parts if part.end is None and part.repeats]
    if last is None or last >= context.received_at or not running:
        return parts
    shortest, longest = LAPSED_FOR
    lapsed = f"Its supply or validity ended on {last:%Y-%m-%d}."
    if context.received_at - last <= min(max(3 * (supply or longest), shortest), longest):
        return [part.changed(unsure=part.unsure or lapsed) if part in running else part for part in parts]
    context.note(f"The order of {running[0].drug} is called active, but is taken as ended. {lapsed}", "information")
    return [part.changed(end=max(last, part.start)) if part in running else part for part in parts]


def _hours_supplied(context: Context, dispense: DispenseRequest, parts: Sequence[Order]) -> float | None:
    """How long the quantity lasts. With the repeats unstated, it says nothing of when the order ends."""
    if dispense.number_of_repeats_allowed is None or not parts or not all(part.repeats for part in parts):
        return None
    product = Product.named(parts[0].drug)
    supplied = next(filter(None, (product.size(*each) for each in amounts_in(context, [dispense.quantity]))), None)
    courses = [course for course in courses_from(parts, [], context.zone) if course.drug in product.label.drugs[:1]]
    hourly = sum((course.amount or 0) * HOUR / course.interval for course in courses)
    return supplied / hourly if supplied and supplied > 0 and hourly else None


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
    product, amounts = product_of(context, given), amounts_in(context, [dosage.dose])
    if not amounts and end:
        hours, rates = (end - start) / timedelta(hours=1), hourly_in(context, dosage.rate_quantity, dosage.rate_ratio)
        amounts = tuple(Amount(round(value * hours, 6), unit) for value, unit in rates)
    if not amounts and len(written := read_instruction(dosage.text, product.name)) == 1:
        amounts = () if written[0].not_understood or written[0].strength else written[0].amounts
    size = product.best_dose(amounts)
    context.note(size.why_unknown(amounts))
    dose = Administration.model_validate(
        size._asdict()
        | {"id": context.event_id(given), "updated_at": context.stamp(given), "given_at": start, "end": end}
        | {"route": route_of(dosage.route.codings), "order_id": _order_id(context, given.request)}
        | {"status": "withdrawn" if given.status == "entered-in-error" else status}
    )
    context.add_statement(given.subject, DoseUpdate(dose, has_sender_id=bool(given.id)).apply)


def _order_id(context: Context, reference: Reference) -> str | None:
    kind, _, name = reference.target.partition("/")
    return context.event_at(kind, name) if kind == "MedicationRequest" and name else None
