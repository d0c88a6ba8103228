"""A MedicationRequest's dosage instructions, as orders."""

import math
import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import NamedTuple

from wardcast.errors import InputError
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.resources import Dosage, MedicationRequest, Quantity, Repeat
from wardcast.ingest.frequencies import DAILY_EVENTS, HOURS_IN, Schedule, frequency_in, hours_in, read_frequency
from wardcast.ingest.products import Product, ProductDose
from wardcast.ingest.reconcile.doses import unknown_dose_note
from wardcast.ingest.reconcile.schedules import LONGEST_COURSE_HOURS, end_after, on_the_clock
from wardcast.ingest.vocabulary import route_of
from wardcast.record.catalog import find_drugs
from wardcast.record.events import Order

_WRITTEN_DOSE = re.compile(
    r"(?:take |give )?(\d{1,6}(?:\.\d{1,4})?) ?(mg|mcg|g|meq|mmol|units?|tablets?|tabs?|capsules?|ml)\b(?!/)", re.I
)


class Span(NamedTuple):
    """The start and end stated on the request itself, outside its dosages."""

    start: datetime | None
    end: datetime | None
    has_ended: bool


def orders_of(context: Context, request: MedicationRequest, product: Product, span: Span) -> list[Order]:
    """Dosages with the same sequence number are concurrent, and the next number starts when they end."""
    orders: list[Order] = []
    dosages = request.dosage_instruction or [Dosage()]
    start = span.start
    for number in sorted({dosage.sequence or 0 for dosage in dosages}):
        step = [
            order
            for dosage in dosages
            if (dosage.sequence or 0) == number
            for order in _orders(context, dosage, product, span._replace(start=start))
        ]
        orders += step
        # Many systems number concurrent dosages too, so the step after an open-ended one is taken as concurrent.
        ends = [order.end or (None if order.repeats else order.start + timedelta(days=1)) for order in step]
        if all(ends) and not any(order.as_needed for order in step) and span.end not in ends:
            start = max(end for end in ends if end)
    return orders


def dose_in(context: Context, product: Product, *quantities: Quantity | None) -> ProductDose:
    """A dose may be stated per kilogram, in tablets and in milligrams. The most informative one is used."""
    stated = [
        (quantity.value, context.directory.codes.units.get(unit, unit))
        for quantity in quantities
        if quantity and quantity.value is not None
        for unit in (quantity.code, quantity.unit)
        if unit
    ]
    dose = product.best_dose(stated)
    context.note(unknown_dose_note(dose, stated[0][1] if stated else None))
    return dose


def _orders(context: Context, dosage: Dosage, product: Product, span: Span) -> Iterator[Order]:
    dose = dose_in(context, product, *_quantities(dosage))
    if span.has_ended and _is_impossible(dose):
        # Some exports give a bag's volume in the drug's unit. An ended order cannot be corrected, so accept it.
        context.note(f"{dose.dose:g} {dose.unit} is more than any dose of {dose.drug}, so it counts as unknown.")
        dose = product.dose(None, None)
    fields = dose._asdict() | {"route": route_of(dosage.route.codings)}
    repeat, events = dosage.timing.repeat, dosage.timing.event
    if events and not (repeat.period or repeat.time_of_day or repeat.when or dosage.timing.code):
        yield from (Order(**fields, start=context.time(event, "timing.event")) for event in events)
        return
    first = repeat.bounds_period.start or next(iter(events), "")
    start = context.time(first, "timing.repeat.boundsPeriod.start", "start") or span.start
    if start is None:
        raise InputError("The order does not say when it starts. Send timing.repeat.boundsPeriod, or authoredOn.")
    end = context.time(repeat.bounds_period.end, "timing.repeat.boundsPeriod.end", "end")
    if duration := repeat.bounds_duration:
        hours = (duration.value or 0) * (hours_in(duration.code or duration.unit) or 0)
        if not 0 < hours <= LONGEST_COURSE_HOURS:
            raise InputError("Give a length of time, such as 7 d.", "timing.repeat.boundsDuration")
        end = start + timedelta(hours=hours)
    if end is None and span.end:
        end = max(span.end, start)

    schedule = _schedule(context, dosage, product.name, start)
    if schedule is None:
        # With no doses scheduled, an active order would look harmless. An ended one relies on its charted doses.
        schedule = {"as_needed": True} if span.has_ended else {"every_hours": 24.0}
        if find_drugs(product.name):
            counted = "Only its charted doses count" if span.has_ended else "Once a day is assumed"
            context.note(
                f"The order of {product.name} does not say how often. {counted}.", is_assumption=not span.has_ended
            )
    is_placed = (repeat.period or repeat.day_of_week) and schedule.get("every_hours", 0) <= 24
    clocks = () if is_placed else _clocks(repeat)
    for fitted, begins in on_the_clock(schedule, clocks, start, context.zone):
        order = Order(**fields, **fitted, start=begins, end=end and max(end, begins) if begins > start else end)
        if repeat.count and repeat.count > 1 and order.repeats:
            last = end_after(order, repeat.count, context.zone)
            order = order.changed(end=min(last, end or last))
        yield order


def _is_impossible(dose: ProductDose) -> bool:
    return any(
        (dose.dose or 0) * (drug.factor(dose.unit) or 0) > (drug.largest_dose or math.inf)
        for drug in find_drugs(dose.drug)[:1]
    )


def _quantities(dosage: Dosage) -> list[Quantity]:
    """The stated doses, taking the top of a range. A free-text dose counts only if it is first and the only one."""
    stated = [one.dose_quantity or one.dose_range.high or one.dose_range.low for one in (*dosage.dose_and_rate, dosage)]
    if found := [quantity for quantity in stated if quantity and quantity.value is not None]:
        return found
    written = _WRITTEN_DOSE.match(dosage.text)
    if written and len(_WRITTEN_DOSE.findall(dosage.text)) == 1:
        return [Quantity(value=float(written[1]), unit=written[2])]
    return []


def _schedule(context: Context, dosage: Dosage, drug: str, start: datetime) -> Schedule | None:
    repeat, code = dosage.timing.repeat, dosage.timing.code
    if dosage.as_needed_boolean or dosage.as_needed_codeable_concept:
        return {"as_needed": True}
    mapped = context.directory.codes.frequencies
    meanings = (read_frequency(mapped.get(word, word)) for word in (code.words if code else ()))
    named = next((meaning for meaning in meanings if meaning is not None), None)
    if repeat.count == 1:
        # Some EHRs count the doses of one day, and leave it to the code to say that they repeat.
        if repeat.period or not named:
            return {}
        context.note("timing.code says that the dose repeats, so that is assumed despite count 1.", is_assumption=True)
    if repeat.period and not repeat.period_unit:
        raise InputError("A period needs its unit.", "timing.repeat.periodUnit")
    period_hours = repeat.period * HOURS_IN[repeat.period_unit] if repeat.period and repeat.period_unit else None
    times = repeat.frequency_max or repeat.frequency or 1
    clocks = _clocks(repeat)
    if named is not None and not (period_hours or repeat.day_of_week):
        return named
    if repeat.day_of_week and (period_hours or 0) <= HOURS_IN["wk"]:
        daily = min(24, max(1, round(24 * times / period_hours))) if period_hours and period_hours <= 24 else 1
        local = start.astimezone(context.zone or start.tzinfo)
        clocks = clocks or tuple(sorted((local + timedelta(hours=24 / daily * n)).time() for n in range(daily)))
        return {"times_of_day": clocks, "days_of_week": tuple(dict.fromkeys(repeat.day_of_week))}
    period_hours = period_hours or (24 if clocks else None)
    if period_hours and period_hours > 24 and clocks:
        return {"every_hours": period_hours * len(clocks) / max(times, len(clocks))}
    if period_hours:
        # `With meals, twice a day` names three times for two doses, and `every 8 h from 06:00` one for three.
        fits = len(clocks) == round(24 * times / period_hours) or (
            clocks and not repeat.frequency and period_hours == 24
        )
        is_listed = len(repeat.time_of_day) > 1
        return {"times_of_day": clocks} if clocks and (fits or is_listed) else {"every_hours": period_hours / times}
    return context.vocabulary.frequency(code.codings, drug) if code and code.codings else frequency_in(dosage.text)


def _clocks(repeat: Repeat) -> tuple[time, ...]:
    if unknown := [code for code in repeat.when if code.partition(".")[0] not in DAILY_EVENTS]:
        raise InputError(f"'{unknown[0][:20]}' is not an event of the day.", "timing.repeat.when")
    named = (clock for code in repeat.when for clock in DAILY_EVENTS[code.partition(".")[0]])
    if any(clock.tzinfo for clock in repeat.time_of_day):
        raise InputError("A time of day is on the site's clock. Leave out its offset.", "timing.repeat.timeOfDay")
    return tuple(sorted({*repeat.time_of_day, *named}))
