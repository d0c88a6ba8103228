"""Whether two events say the same of a result, a dose or an order."""

import math
from datetime import datetime

from wardcast.record.catalog import Analyte, Drug, find_analyte
from wardcast.record.courses import course_alone, ingredients
from wardcast.record.events import Administration, Event, Lab, Order
from wardcast.record.routes import find_route, same_route

ROUNDING = 0.012
"""Relative tolerance: two interfaces may report one result in different units, each rounded."""


def minute(moment: datetime) -> int:
    return int(moment.timestamp() // 60)


def tested(name: str) -> Analyte | str:
    return find_analyte(name) or name


def same_result(one: Lab, other: Lab) -> bool:
    if tested(one.analyte) != tested(other.analyte) or one.comparator != other.comparator:
        return False
    analyte = find_analyte(one.analyte)
    if analyte is None or not (isinstance(one.value, float) and isinstance(other.value, float)):
        return one.value == other.value
    factors = analyte.factor(one.unit) or 0, analyte.factor(other.unit) or 0
    tolerance = 1e-9 if factors[0] == factors[1] else ROUNDING
    return math.isclose(one.value * factors[0], other.value * factors[1], rel_tol=tolerance)


def drugs_in(event: Administration | Order) -> frozenset[Drug]:
    return frozenset(drug for drug, _ in ingredients(event))


def subjects_of(event: Event) -> list[str]:
    """What it is about: a test, the ingredients of a product, or else just its kind."""
    if isinstance(event, Lab):
        return [analyte.name if (analyte := find_analyte(event.analyte)) else event.analyte]
    return [drug.name for drug, _ in ingredients(event)] if isinstance(event, Administration | Order) else [event.kind]


def amount_of(event: Administration | Order) -> float | None:
    return next(ingredients(event))[1]


def is_same_drug(one: Administration | Order, other: Administration | Order) -> bool:
    return drugs_in(one) == drugs_in(other) and same_route(find_route(one.route), find_route(other.route))


def same_times(one: Order, other: Order) -> bool:
    fields = ("every_hours", "times_of_day", "days_of_week", "as_needed")
    return is_same_drug(one, other) and all(getattr(one, name) == getattr(other, name) for name in fields)


def on_other_days(one: Order, other: Order) -> bool:
    return bool(one.days_of_week and other.days_of_week and set(one.days_of_week).isdisjoint(other.days_of_week))


def same_frequency(one: Order, other: Order) -> bool:
    """Daily at 08:00 is every 24 h, but not daily at 20:00. Nor is Monday the same as Tuesday."""
    if on_other_days(one, other):
        return False
    if one.times_of_day and other.times_of_day and set(one.times_of_day) != set(other.times_of_day):
        return False
    intervals = (course_alone(order).interval for order in (one, other))
    return math.isclose(*intervals)


def same_dosing(one: Order, other: Order, loosely: bool = False) -> bool:
    """Loosely, only the frequency of a schedule counts, and an unknown dose agrees with any."""
    amounts = [dict(ingredients(order)) for order in (one, other)]
    if loosely:
        pairs = ((amount, amounts[1].get(drug)) for drug, amount in amounts[0].items())
        is_same_amount = all(None in pair or pair[0] == pair[1] for pair in pairs)
        return is_same_drug(one, other) and is_same_amount and same_frequency(one, other)
    is_same_amount = amounts[0] == amounts[1] and (amount_of(one) is not None or one.dose == other.dose)
    return same_times(one, other) and is_same_amount


def ended(order: Order, end: datetime) -> Order:
    """The order with no dose from this time on. One that ends before it starts never ran."""
    if end <= order.start and (order.repeats or end < order.start):
        return order.changed(status="withdrawn")
    is_given = not order.repeats and not order.as_needed and order.end is None
    return order if is_given else order.changed(end=min(end, order.end or end))
