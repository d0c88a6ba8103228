"""When an order's doses are due, in a stay or at home after it, and whether two orders have the same dosing."""

import math
from datetime import datetime, tzinfo

from wardcast.ingest.reconcile.doses import amount_of, is_same_drug
from wardcast.record.courses import Course, courses_from
from wardcast.record.events import Order
from wardcast.record.stays import Stay, stay_at, stays_from
from wardcast.record.times import DAY, to_datetime
from wardcast.services.records.staging import StagedRecord


def _course(order: Order, zone: tzinfo | None) -> Course:
    return courses_from([order.changed(replaces=None, holds=())], [], zone)[0]


def first_due(order: Order, now: datetime, zone: tzinfo | None) -> datetime:
    """The order's next scheduled dose, at or after `now`."""
    course = _course(order.changed(end=None), zone)
    since = max(now.timestamp(), course.start)
    due = course.scheduled(since, since + course.interval + 7 * DAY)
    return (to_datetime(due[0]) if due else max(now, order.start)).astimezone(order.start.tzinfo)


def ended(order: Order, end: datetime) -> Order:
    if end <= order.start and (order.repeats or end < order.start):
        return order.changed(status="withdrawn")
    is_given = not order.repeats and not order.as_needed and order.end is None
    return order if is_given else order.changed(end=min(end, order.end or end))


def same_times(one: Order, other: Order) -> bool:
    fields = ("every_hours", "times_of_day", "days_of_week", "as_needed")
    return is_same_drug(one, other) and all(getattr(one, name) == getattr(other, name) for name in fields)


def same_dosing(one: Order, other: Order, loosely: bool = False) -> bool:
    """Loosely, daily at 08:00 is every 24 h, and an unknown dose agrees with any."""
    amounts = amount_of(one), amount_of(other)
    if loosely:
        intervals = [_course(order, None).interval for order in (one, other)]
        is_same_amount = None in amounts or amounts[0] == amounts[1]
        return is_same_drug(one, other) and is_same_amount and math.isclose(*intervals)
    is_same_amount = amounts[0] == amounts[1] and (amounts[0] is not None or one.dose == other.dose)
    return same_times(one, other) and is_same_amount


def stays_of(staged: StagedRecord) -> list[Stay]:
    return stays_from(move for move in staged.current("encounter").values() if move.status == "active")


def discharge_after(order: Order, staged: StagedRecord) -> float | None:
    """The end of the stay in which the order starts, if there is one. It is infinite while the stay goes on."""
    stay = stay_at(stays_of(staged), order.start.timestamp())
    return stay.end if stay else None


def for_home(order: Order, is_for_discharge: bool, staged: StagedRecord) -> Order:
    """Moves the order's start to its first dose after discharge. A discharge prescription is inactive until then."""
    if (discharge := discharge_after(order, staged)) is None or not order.repeats:
        return order
    if discharge == math.inf:
        staged.notes.append("The discharge will end this prescription for home. Send it again after the discharge.")
        return order.changed(as_needed=is_for_discharge)
    start = first_due(order, to_datetime(discharge), staged.app.settings.timezone)
    return order.changed(start=start) if order.end is None or start < order.end else order
