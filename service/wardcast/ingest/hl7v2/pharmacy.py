"""Medication orders (RDE, OMP and ORM), and the doses given (RAS)."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, timedelta
from itertools import takewhile
from typing import NamedTuple

from wardcast.errors import InputError
from wardcast.ingest.dosage.frequencies import hours_in
from wardcast.ingest.dosage.instructions import with_remarks
from wardcast.ingest.dosage.model import Amount, Dosage
from wardcast.ingest.dosage.orders import Prescription
from wardcast.ingest.hl7v2.context import Context, order_name, order_names, order_numbers
from wardcast.ingest.hl7v2.segments import Group, Segment, nth
from wardcast.ingest.hl7v2.timing import dosages_of, per_hours
from wardcast.ingest.products import Product
from wardcast.ingest.reconcile.doses import DoseUpdate
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.orders import MOST_DOSAGES, OrderUpdate
from wardcast.ingest.vocabulary import route_of
from wardcast.record.events import Administration, Order
from wardcast.record.products import MILLILITRES, Strength, is_counted, is_local_form, read_strength
from wardcast.record.provenance import OrderState
from wardcast.record.units import spelling

# HL7 tables 0119, 0038 and 0322.
CONTROLS: dict[str, OrderState] = {
    **dict.fromkeys(["NW", "OK", "RO"], "new"),
    **dict.fromkeys(["XO", "XX", "XR", "SC", "RE", "RF", "RL", "OR", "OE"], "active"),
    **dict.fromkeys(["HD", "HR", "OH"], "held"),
    **dict.fromkeys(["DC", "DR", "OD", "RP", "RU"], "ended"),
    **dict.fromkeys(["CA", "CR", "OC"], "cancelled"),
}
ORDER_STATUSES: dict[str, OrderState] = {"CA": "cancelled", "DC": "ended", "CM": "ended", "RP": "ended", "HD": "held"}
RELEASES = ("RL", "OR", "OE")
RUNNING_STATUSES = ("IP", "SC", "A")
COMPLETIONS = {"": "given", "CP": "given", "PA": "given", "NA": "not_given", "RE": "not_given"}
UNKNOWN_AMOUNT = 999


class Fields(NamedTuple):
    """Where a segment has each part of a dose. The unit of a strength or a rate is in the field after it."""

    drug: int
    amounts: tuple[int, ...]
    """The largest first."""
    unit: int
    form: int
    strength: int
    per: int
    rate: int | None = None
    instructions: int | None = None


FIELDS = {
    "RXE": Fields(drug=2, amounts=(4, 3), unit=5, form=6, strength=25, per=22, rate=23, instructions=7),
    "RXO": Fields(drug=1, amounts=(3, 2), unit=4, form=5, strength=18, per=17, rate=21, instructions=7),
    "RXA": Fields(drug=5, amounts=(6,), unit=7, form=8, strength=13, per=12),
}


def read_orders(context: Context, patient: Group) -> None:
    for order in _orders_in(patient):
        with context.part(order[0]):
            _read_order(context, order)


def read_general_orders(context: Context, patient: Group) -> None:
    """ORM orders tests and diets too. Only its drug orders are read."""
    for order in _orders_in(patient):
        if any(segment.name in ("OBR", "ODS", "ODT", "RQD") for segment in order) and not order.all("RXO"):
            context.note(order[0], "This is not an order for a drug, and is not stored.")
            continue
        with context.part(order[0]):
            _read_order(context, order)


def _orders_in(patient: Group) -> list[Group]:
    orders = list(patient.split("ORC"))
    if not orders or any(segment.name in FIELDS for segment in patient[: patient.index(orders[0][0])]):
        raise InputError("Each order needs its ORC segment first. Send it.")
    return orders


def _read_order(context: Context, segments: Group) -> None:
    control, encoded = segments[0], list(segments.split("RXE")) or list(segments.split("RXO"))
    if (state := CONTROLS.get(control.get(1))) is None:
        raise InputError("This order control is not known. Use NW, XO, HD, RL, DC or CA.", f"{control}-1")
    if (name := order_name(control)) is None:
        raise InputError("The order number is missing. Send it, so that changes can be matched.", f"{control}-2")
    if state in ("new", "active") and control.get(1) != "RL":
        state = ORDER_STATUSES.get(control.get(5), state)
    if len(encoded) > 1 or (not encoded and control.get(1) in ("NW", "XO")):
        raise InputError("A new or changed order needs one RXE or RXO segment. Send it.")
    effective_at = context.time(control, 15, date_is="start") or context.time(control, 9, date_is="start")
    product, parts = None, list[Order]()
    if encoded:
        context.reading.orders.update(order_names(control))
        route = route_of((encoded[0].first("RXR") if encoded[0].all("RXR") else segments.first("RXR")).codings(1))
        start = effective_at or context.sent_at or context.reading.message.arrival.at
        field = FIELDS[encoded[0][0].name].instructions
        text = " ".join(nth(parts, 2) or parts[0] for parts in encoded[0][0].repetitions(field)) if field else ""
        remarks = Group(takewhile(lambda segment: segment.name != "OBX", segments)).notes()
        for each, dose in _doses(context, encoded[0]):
            product = product or each
            prescription = Prescription(
                each,
                start,
                context.zone,
                lambda remark, _: context.note(encoded[0][0], remark),
                is_single_by_default=True,
            )
            dosages = dosages_of(context, encoded[0], segments, replace(dose, route=route), text, each.name)
            parts += prescription.orders(with_remarks(dosages, remarks, each.name))
    resumes = state != "active" or control.get(1) in RELEASES or control.get(5) in RUNNING_STATUSES
    update = OrderUpdate(
        name, state, parts, product, context.sent_at, effective_at, numbers=order_numbers(control), resumes=resumes
    )
    if len(control.get(9)) > 8:
        with suppress(InputError):
            update = replace(update, entered_at=context.stamp(control, 9))
    context.add_statement(control, update.apply)


def _doses(context: Context, segments: Group) -> list[tuple[Product, Dosage]]:
    """The product of an RXE, an RXO or an RXA, and how much of it. For an IV bag, each of its additives."""
    segment, fields = segments[0], FIELDS[segments[0].name]
    components = segments.all("RXC")[:MOST_DOSAGES]
    additives = [(context.vocabulary.product(part.codings(2)), part) for part in components]
    additives = [(product, part) for product, part in additives if product.label.drugs]
    product = additives[0][0] if additives else context.vocabulary.product(segment.codings(fields.drug))
    if any(map(is_local_form, segment.words(fields.form))):
        product = product.applied_locally()
    if not any(product.label.strengths):
        product = product.with_strength(_strength(context, segment, fields.strength))
    dose = _dose(context, segment, fields)
    if not additives or (
        len(additives) == 1 and any(not is_counted(a.unit) and product.size(*a) for a in dose.amounts)
    ):
        return [(product, dose)]
    volumes = [[a for a in _amounts(context, part, 3, 4) if spelling(a.unit) in MILLILITRES] for part in components]
    bag = next((amount for amount in dose.amounts if spelling(amount.unit) in MILLILITRES), None)
    if bag is None and any(volumes):
        bag = Amount(sum(each[0].value * MILLILITRES[spelling(each[0].unit)] for each in volumes if each), "mL")
    doses = []
    for additive, part in additives:
        additive = additive if any(additive.label.strengths) else additive.with_strength(_strength(context, part, 5))
        added = additive.best_dose(_amounts(context, part, 3, 4))
        amounts = (Amount(added.dose, added.unit),) if added.dose is not None and added.unit else ()
        # With the bag's volume beside it, the amount gives the strength at which the additive runs in.
        is_diluted = bag and added.is_known and not is_counted(added.unit)
        rates = dose.hourly if is_diluted or not dose.hourly else ()
        doses.append(
            (additive, replace(dose, amounts=(*amounts, bag) if bag and is_diluted else amounts, hourly=rates))
        )
    return doses


def _dose(context: Context, segment: Segment, fields: Fields) -> Dosage:
    stated = [found for field in fields.amounts if (found := _amounts(context, segment, field, fields.unit))]
    if not stated or (segment.name == "RXA" and stated[0][0].value == UNKNOWN_AMOUNT):
        stated = [()]
    per, rates = per_hours(segment.get(fields.per)), []
    for value, unit in _amounts(context, segment, fields.rate, fields.rate + 1) if fields.rate else ():
        amount_unit, _, time_unit = unit.rpartition("/")
        if value and (hours := hours_in(time_unit) if amount_unit else per):
            rates.append(Amount(value / hours, amount_unit or unit))
    # The amount may itself be a rate, as in 10 mEq/h.
    units = [(value, *unit.rpartition("/")[::2]) for value, unit in stated[0]]
    own = [Amount(value / hours, unit) for value, unit, time in units if value and unit and (hours := hours_in(time))]
    return Dosage(
        amounts=() if own else stated[0],
        hourly=(*own, *rates),
        over_hours=None if rates or own else per,
        is_range=len(set(stated)) > 1,
    )


def _amounts(context: Context, segment: Segment, field: int, unit: int) -> tuple[Amount, ...]:
    value, units = context.number(segment, field), [word for word in segment.words(unit) if not word.isdigit()]
    return () if value is None else tuple(Amount(value, context.codes.units.get(unit, unit)) for unit in units)


def _strength(context: Context, segment: Segment, field: int) -> Strength | None:
    read = (read_strength(f"{value:.10g} {unit[:40]}") for value, unit in _amounts(context, segment, field, field + 1))
    return next(filter(None, read), None)


def read_administrations(context: Context, patient: Group) -> None:
    if not patient.all("RXA"):
        raise InputError("There is no RXA segment. Send one for each dose.")
    seen: Counter[str] = Counter()
    for order in _orders_in(patient):
        for segments in order.split("RXA"):
            with context.part(segments[0]):
                route = route_of((segments if segments.all("RXR") else order).first("RXR").codings(1))
                _read_administration(context, order[0], segments, route, seen)


def _read_administration(
    context: Context, control: Segment, segments: Group, route: str | None, seen: Counter[str]
) -> None:
    given, action = segments[0], segments[0].get(21)
    if (status := COMPLETIONS.get(given.get(20))) is None:
        raise InputError("This completion status is not known. Use CP, PA, NA or RE.", f"{given}-20")
    if action not in ("", "A", "U", "X", "D"):
        raise InputError("This action is not known. Use A, U or D.", f"{given}-21")
    if (start := context.time(given, 3)) is None:
        raise InputError("The time is missing. Send it.", f"{given}-3")
    end = context.time(given, 4) if given.get(4) != given.get(3) else None
    if given.get(18) and not given.get(20):
        status = "not_given"
    if CONTROLS.get(control.get(1)) == "cancelled" and action != "D" and status == "given":
        context.note(given, "ORC-1 cancels the order, and this dose counts as given. To withdraw it, set RXA-21 to D.")
    about = {"given_at": start, "end": end, "route": route, "order_id": order_name(control)}
    about |= {
        "status": "withdrawn" if action == "D" else status,
        "updated_at": context.stamp(given, 22) or context.sent_at,
    }
    for product, stated in _doses(context, segments):
        hours = (end - start) / timedelta(hours=1) if end and end > start else None
        amounts = stated.amounts or tuple(
            Amount(round(value * hours, 6), unit) for value, unit in stated.hourly if hours
        )
        dose = product.best_dose(amounts)
        context.note(given, dose.why_unknown(amounts))
        order, code = control.get(2) or control.get(3), nth(given.words(5), 1)
        time_text = f"{start.astimezone(UTC):%Y%m%dT%H%M%S}"
        seen[key := f"{order}|{code}|{given.get(1)}|{given.get(2)}|{time_text}|{action}"] += 1
        series = event_id(HL7_PREFIX, order, code, f"{given.get(1)}.{given.get(2)}.{seen[key]}", "")
        charted = Administration.model_validate(dose._asdict() | about | {"id": series + time_text})
        update = DoseUpdate(charted, series, action in ("", "A"), numbers=order_numbers(control))
        context.add_statement(given, update.apply)
