"""RDE^O11, pharmacy orders, and RAS^O17, the doses given."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from wardcast.errors import InputError
from wardcast.ingest.frequencies import Schedule, frequency_in, hours_in
from wardcast.ingest.hl7v2.context import Context
from wardcast.ingest.hl7v2.segments import Group, Segment, nth
from wardcast.ingest.products import Product, ProductDose, Strength
from wardcast.ingest.reconcile.doses import DoseUpdate, unknown_dose_note
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.orders import MOST_DOSAGES, OrderUpdate, State
from wardcast.ingest.reconcile.schedules import LONGEST_COURSE_HOURS, end_after, on_the_clock
from wardcast.ingest.vocabulary import Coding, route_of
from wardcast.record.catalog import find_drugs
from wardcast.record.events import Administration, Order

# HL7 tables 0119, 0038 and 0322.
CONTROLS: dict[str, State] = {
    **dict.fromkeys(["NW", "OK", "RO"], "new"),
    **dict.fromkeys(["XO", "XX", "XR", "SC", "RE", "RF", "RL", "OR", "OE"], "active"),
    **dict.fromkeys(["HD", "HR", "OH"], "held"),
    **dict.fromkeys(["DC", "DR", "OD", "RP", "RU"], "ended"),
    **dict.fromkeys(["CA", "CR", "OC"], "cancelled"),
}
ORDER_STATUSES: dict[str, State] = {"CA": "cancelled", "DC": "ended", "CM": "ended", "RP": "ended", "HD": "held"}
COMPLETIONS = {"": "given", "CP": "given", "PA": "given", "NA": "not_given", "RE": "not_given"}
UNKNOWN_AMOUNT = 999


class Timing(NamedTuple):
    """From a TQ1 segment, or before version 2.5 from a TQ field."""

    pattern: list[Coding]
    clocks: list[str]
    hours: float | None
    start: datetime | None
    end: datetime | None
    is_as_needed: bool
    doses: float | None = None
    follows: bool = False
    """Whether the next timing starts when this one ends."""
    text: str = ""


def read_orders(context: Context, patient: Group) -> None:
    for order in _orders_in(patient):
        with context.part(order[0]):
            _read_order(context, order)


def _orders_in(patient: Group) -> list[Group]:
    orders = list(patient.split("ORC"))
    if not orders or any(segment.name in ("RXE", "RXA") for segment in patient[: patient.index(orders[0][0])]):
        raise InputError("Each order needs its ORC segment first. Send it.")
    return orders


def _order_id(control: Segment) -> str | None:
    number = control.get(2) or control.get(3)
    return event_id(HL7_PREFIX, number) if number else None


def _read_order(context: Context, segments: Group) -> None:
    control, encoded = segments[0], list(segments.split("RXE"))
    if (state := CONTROLS.get(control.get(1))) is None:
        raise InputError("This order control is not known. Use NW, XO, HD, RL, DC or CA.", f"{control}-1")
    if (name := _order_id(control)) is None:
        raise InputError("The order number is missing. Send it, so that changes can be matched.", f"{control}-2")
    if state in ("new", "active") and control.get(1) != "RL":
        state = ORDER_STATUSES.get(control.get(5), state)
    if len(encoded) > 1 or (not encoded and control.get(1) in ("NW", "XO")):
        raise InputError("A new or changed order needs one RXE segment. Send it.")
    effective_at = context.time(control, 15, date_is="start") or context.time(control, 9, date_is="start")
    product, parts = None, list[Order]()
    if encoded:
        product, doses = _doses(context, encoded[0], drug=2, amounts=(4, 3), unit=5, strength=25)
        route = route_of((encoded[0].first("RXR") if encoded[0].all("RXR") else segments.first("RXR")).codings(1))
        start = effective_at or context.sent_at or context.reading.message.arrival.at
        for timing in _timings(context, encoded[0], segments):
            step = [order for dose in doses for order in _scheduled(context, encoded[0][0], timing, dose, route, start)]
            parts += step
            if timing.follows and step[0].repeats and step[0].end is None:
                raise InputError("A timing that another follows needs its end, or its duration.")
            start = step[0].end or step[0].start + timedelta(days=1) if timing.follows else start
    context.add_statement(control, OrderUpdate(name, state, parts, product, context.sent_at, effective_at).apply)


def _doses(
    context: Context, segments: Group, drug: int, amounts: tuple[int, ...], unit: int, strength: int
) -> tuple[Product, list[ProductDose]]:
    """The dose of an RXE or an RXA. For an IV bag, the doses of its additives."""
    segment = segments[0]
    additives = [(context.vocabulary.product(part.codings(2)), part) for part in segments.all("RXC")[:MOST_DOSAGES]]
    additives = [(product, part) for product, part in additives if find_drugs(product.name)]
    product = additives[0][0] if additives else context.vocabulary.product(segment.codings(drug))
    amount = next((found for field in amounts if (found := context.number(segment, field)) is not None), None)
    if segment.name == "RXA" and amount == UNKNOWN_AMOUNT:
        amount = None
    if product.strength is None and len(find_drugs(product.name)) == 1 and (size := context.number(segment, strength)):
        mass, _, volume = next(iter(segment.words(strength + 1)), "").partition("/")
        if volume.lower() in ("", "ml"):
            product = product._replace(strength=Strength(size, mass, bool(volume)))
    dose = _dose(context, product, amount, segment.words(unit))
    is_own = len(additives) == 1 and dose.dose is not None and not dose.is_counted
    doses = [_dose(context, one, context.number(part, 3), part.words(4)) for one, part in additives if not is_own]
    for each in doses or [dose]:
        context.note(segment, unknown_dose_note(each, segment.get(unit) if amount is not None else None))
    return product, doses or [dose]


def _dose(context: Context, product: Product, amount: float | None, units: list[str]) -> ProductDose:
    return product.best_dose([(amount, context.codes.units.get(unit, unit)) for unit in units if not unit.isdigit()])


def _timings(context: Context, encoded: Group, order: Group) -> Iterator[Timing]:
    """The pharmacy's timing, or failing that the prescriber's."""
    segments = (encoded.all("TQ1") or order.all("TQ1"))[: MOST_DOSAGES + 1]
    for segment in segments:
        pattern = [Coding(code=segment.get(3, 1, 1), display=segment.get(3, 1, 2))]
        if len(segment.repetitions(3)) > 1:
            raise InputError("Send one repeat pattern in each TQ1.", f"{segment}-3")
        if not segment.get(3) and (hours := _hours(context, segment, 5)):
            pattern = [Coding(code=f"Q{round(hours)}H" if hours >= 1 and hours % 1 == 0 else f"Q{round(hours * 60)}M")]
        start, end = context.time(segment, 7, date_is="start"), context.time(segment, 8, date_is="end")
        clocks = [parts[0] for parts in segment.repetitions(4)]
        count, follows = context.number(segment, 14), segment.get(12) == "S" and segment is not segments[-1]
        hours, is_as_needed = _hours(context, segment, 6), "PRN" in segment.words(9)
        yield Timing(pattern, clocks, hours, start, end, is_as_needed, count, follows, segment.get(11))
    if not segments:
        segment, field = (encoded[0], 1) if encoded[0].raw(1).strip("^") else (order[0], 7)
        if len(segment.repetitions(field)) > 1:
            raise InputError("Send several timings as TQ1 segments, or as several orders.", f"{segment}-{field}")
        length = re.fullmatch(r"([SMHDWLX])(\d{1,5})", segment.get(field, 3))
        yield Timing(
            [Coding(code=segment.get(field, 2, 1))],
            segment.get(field, 2, 2).split(","),
            int(length[2]) * (hours_in(length[1]) or 0) if length else None,
            context.time(segment, field, 4, "start"),
            context.time(segment, field, 5, "end"),
            segment.get(field, 6) == "PRN",
            int(length[2]) if length and length[1] == "X" else None,
        )


def _hours(context: Context, segment: Segment, field: int) -> float | None:
    if (amount := context.number(segment, field)) is None:
        return None
    unit = hours_in(segment.get(field, 2, 1)) or hours_in(segment.get(field, 2, 2))
    if unit is None or amount * unit > LONGEST_COURSE_HOURS:
        raise InputError("Give a length of time with its unit, such as 7^d.", f"{segment}-{field}")
    return amount * unit


def _scheduled(
    context: Context, encoded: Segment, timing: Timing, dose: ProductDose, route: str | None, start: datetime
) -> Iterator[Order]:
    clocks = tuple(sorted({_clock(text) for text in timing.clocks if text}))
    schedule: Schedule | None
    written = " ".join([timing.text, *encoded.words(7)])
    if timing.is_as_needed:
        schedule = {"as_needed": True}
    elif timing.pattern[0].code or timing.pattern[0].display:
        schedule = context.vocabulary.frequency(timing.pattern, dose.drug)
    elif (schedule := {"every_hours": 24.0} if clocks else frequency_in(written)) is None:
        schedule = {}
        if find_drugs(dose.drug):
            context.note(encoded, "The order has no repeat pattern, so it is for one dose.")
    start = timing.start or start
    end = timing.end or (start + timedelta(hours=timing.hours) if timing.hours else None)
    if end and end < start and timing.start is None:
        start = end
    for fitted, begins in on_the_clock(schedule, clocks, start, context.zone):
        ends = max(end, begins) if end and end >= start else end
        order = Order(**dose._asdict(), **fitted, route=route, start=begins, end=ends)
        if timing.doses and order.repeats:
            last = end_after(order, int(min(timing.doses, 5000)) or 1, context.zone)
            order = order.changed(end=min(last, end or last))
        yield order


def _clock(text: str) -> time:
    if not (match := re.fullmatch(r"([01]\d|2[0-4]):?([0-5]\d)?(:?[0-5]\d)?", text.strip())):
        raise InputError(f"'{text[:20]}' is not a time of day. Write it like 0800, on the site's clock.")
    return time(int(match[1]) % 24, int(match[2] or 0))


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
    about = {"given_at": start, "end": end, "route": route, "order_id": _order_id(control)}
    about |= {
        "status": "withdrawn" if action == "D" else status,
        "updated_at": context.time(given, 22) or context.sent_at,
    }
    for dose in _doses(context, segments, drug=5, amounts=(6,), unit=7, strength=13)[1]:
        order, code = control.get(2) or control.get(3), nth(given.words(5), 1)
        time_text = f"{start.astimezone(UTC):%Y%m%dT%H%M%S}"
        seen[key := f"{order}|{code}|{given.get(1)}|{given.get(2)}|{time_text}|{action}"] += 1
        name = event_id(HL7_PREFIX, order, code, f"{given.get(1)}.{given.get(2)}.{seen[key]}", time_text)
        series = name.rpartition(":")[0] + ":" if action in ("U", "D") else None
        charted = Administration.model_validate(dose._asdict() | about | {"id": name})
        context.add_statement(given, DoseUpdate(charted, series, is_first_version=action in ("", "A")).apply)
