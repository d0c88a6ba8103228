"""What-ifs: changes to a patient's orders, expressed as the very orders that would make them."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from wardcast.errors import InputError
from wardcast.record.catalog import Drug, find_drugs
from wardcast.record.checks import check
from wardcast.record.courses import Course
from wardcast.record.events import Hold, Number, Order, Strict, Text, identity
from wardcast.record.products import label_of
from wardcast.record.schedule import dose_time, doses_between
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, to_datetime

LONGEST_INTERVAL = 367 * DAY
MAX_ORDERS = 20
SOON = 4 * DAY
_TAKEN_BY = {"dose": ("set", "start"), "route": ("set", "start"), "hours": ("hold",)}


class Change(Strict):
    """`start` adds an order. `set` gives the drug this dose in place of its orders, from the next dose due."""

    action: Literal["start", "set", "stop", "hold", "halve", "alternate_days"]
    drug: Text = "spironolactone"
    dose: Annotated[Number, Field(gt=0, le=1e9)] | None = Field(None, description="For `start` and `set`.")
    unit: Text | None = None
    every_hours: Annotated[Number, Field(ge=0.25, le=24 * 366)] | None = Field(
        24.0, description="For `start` and `set`; null is a single dose. Left out, `set` keeps the order's schedule."
    )
    route: Text | None = None
    hours: Annotated[Number, Field(gt=0, le=24 * 366)] | None = Field(
        None, description="For `hold`; without it, until further notice."
    )


class Regimen(Strict):
    name: Text | None = None
    changes: Annotated[tuple[Change, ...], Field(max_length=10, fail_fast=True)] = ()
    orders: tuple[Order, ...] = Field((), max_length=MAX_ORDERS, fail_fast=True, description="As they would be posted.")


def under(timeline: Timeline, regimen: Regimen) -> Timeline:
    """The timeline as it would be with the regimen ordered."""
    now = to_datetime(timeline.as_of)
    timeline = with_orders(timeline, [check(order, timeline.record.zone, now) for order in regimen.orders])
    for change in regimen.changes:
        orders = [check(order, timeline.record.zone, now) for order in orders_for(timeline, change)]
        timeline = with_orders(timeline, orders)
    return timeline


def with_orders(timeline: Timeline, orders: list[Order]) -> Timeline:
    """The timeline with these checked orders added, each as the newest version of its id."""
    if not orders:
        return timeline
    new = {identity(order): order for order in orders}
    kept = [event for event in timeline.record.frame if event.kind != "order" or identity(event) not in new]
    return Timeline(timeline.record.revised(frame=[*kept, *new.values()]), timeline.as_of)


def orders_for(timeline: Timeline, change: Change) -> list[Order]:
    """The new orders, and the new versions of old ones, that make a change at `as_of`."""
    now = timeline.as_of
    for name, actions in _TAKEN_BY.items():
        if getattr(change, name) is not None and change.action not in actions:
            raise InputError(f"'{change.action}' takes no `{name}`. Leave it out, or use '{actions[0]}'.", name)
    drugs = find_drugs(change.drug)[:1]
    ahead = [pair for drug in drugs for pair in next_due(timeline, drug)]
    if change.action in ("start", "set"):
        if change.dose is None:
            raise InputError(f"To {change.action} a drug, give its `dose` and `unit`.", "dose")
        replaced = ahead if change.action == "set" else []
        start = min((due for _, due in replaced), default=now)
        route = change.route or next((course.order.route for course, _ in replaced), None)
        fields = {"drug": change.drug, "dose": change.dose, "unit": change.unit} | _schedule(change, replaced)
        # With no site zone, times of day follow the offset of `start`.
        begins = to_datetime(start).astimezone(replaced[0][0].order.start.tzinfo if replaced else UTC)
        return [
            *(stopped(course, now) for course, _ in replaced),
            Order.model_validate(fields | {"route": route, "start": begins}),
        ]
    if not ahead:
        action = change.action.replace("_", " ")
        raise InputError(f"No dose of {change.drug} is planned, so '{action}' would change nothing.", "drug")
    return [order for course, due in ahead for order in _altered(course, due, change, now)]


def _schedule(change: Change, replaced: list[tuple[Course, float]]) -> dict[str, object]:
    """The one that the change states, or else that of the order which it replaces."""
    repeating = [course.order for course, _ in replaced if course.repeats]
    if "every_hours" in change.model_fields_set or not repeating:
        return {"every_hours": change.every_hours}
    if len(repeating) > 1:
        raise InputError(f"{change.drug} has several orders. Say how often the new dose is given.", "every_hours")
    return {name: getattr(repeating[0], name) for name in ("every_hours", "times_of_day", "days_of_week")}


def _altered(course: Course, due: float, change: Change, now: float) -> list[Order]:
    order = course.order
    if change.action == "stop":
        return [stopped(course, now)]
    if change.action == "hold":
        return [held(course, now, now + change.hours * HOUR if change.hours else None)]
    if change.action == "halve":
        if order.dose is None:
            raise InputError(f"The dose of {change.drug} is unknown, so it cannot be halved. Use `set`.", "action")
        return _succeeded(course, now, due, **label_of(order.drug).halved(order.dose, order.unit))
    # Days alternate from the last dose, so the next one due is skipped if it follows that dose within two days.
    last = course.scheduled(now - 2 * DAY, due - 1)
    start = max(due, last[-1] + 2 * DAY) if last else due
    return _succeeded(course, now, start, every_hours=48.0, times_of_day=None, days_of_week=None)


def _succeeded(course: Course, now: float, start: float, **fields: object) -> list[Order]:
    if start >= course.end:
        return [stopped(course, now)]
    end: datetime | None = to_datetime(course.end) if course.end < start + LONGEST_INTERVAL else None
    begins = to_datetime(start).astimezone(course.order.start.tzinfo)
    successor = course.order.changed(id=None, updated_at=None, replaces=None, start=begins, end=end, **fields)
    return [stopped(course, now), successor]


def held(course: Course, now: float, until: float | None = None) -> Order:
    hold = Hold(start=to_datetime(now), end=None if until is None else to_datetime(until))
    return course.order.changed(id=course.id, holds=(*course.order.holds, hold))


def stopped(course: Course, now: float) -> Order:
    """The order with no dose from `now` on. One that has not begun is held, so that what it replaces still ends."""
    order = course.order
    if course.start >= now:
        return order.changed(id=course.id, holds=(Hold(start=order.start - timedelta(seconds=1)),))
    return order.changed(id=course.id, end=to_datetime(now))


def next_due(timeline: Timeline, drug: Drug) -> Iterator[tuple[Course, float]]:
    """Each course that has a dose to come, and when the next that has not been charted is due."""
    now = timeline.as_of
    soon = {dose.order_id: dose.time for dose in reversed(timeline.doses([drug], now, now + SOON)) if not dose.charted}
    charted = timeline.record.charted.get(drug, [])
    for course in timeline.courses([drug]):
        since = max(now + SOON, course.start)
        if course.id in soon:
            yield course, soon[course.id]
        elif since < course.end:
            first = bisect_left(charted, since - course.interval, key=dose_time)
            own = [dose for dose in charted[first:] if dose.order_id in (None, course.id)]
            later = doses_between([course], own, since, since + max(14 * DAY, 2 * course.interval))
            yield from [(course, dose.time) for dose in later if not dose.charted][:1]
