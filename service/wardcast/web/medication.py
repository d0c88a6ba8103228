"""The forms for an order and for a dose given. What is left blank is the replaced order's, or the drug's usual."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from wardcast.errors import InputError
from wardcast.record.catalog import Drug, find_drugs, plain
from wardcast.record.courses import WEEKDAYS, Course, first_due
from wardcast.record.events import Administration, Hold, Order
from wardcast.record.regimens import next_due
from wardcast.record.timeline import Timeline
from wardcast.record.wording import how_often, listed
from wardcast.web.typed import read_amount
from wardcast.web.wording import amount

ON_TOP = "+"
"""Sent instead of the id of an order to replace: the new order is in addition to the active ones."""
USUAL, ON_WEEKDAYS = "usual", "weekdays"
INTERVALS_HOURS = (24, 12, 8, 6, 4, 2, 1, 18, 36, 48, 72, 168, 336, 504, 672)
SCHEDULES = {
    USUAL: "As before, or as usual",
    "": "One dose only",
    **{str(hours): how_often(hours).capitalize() for hours in INTERVALS_HOURS},
    ON_WEEKDAYS: "On chosen weekdays",
}
ROUTES = {"oral": "Oral", "iv": "Intravenous", "subcutaneous": "Subcutaneous"}
ROUTES |= {"intramuscular": "Intramuscular", "rectal": "Rectal"}
MOST_DOSES = 365
THE_PRESENT = timedelta(minutes=5)


def usual_fields(drug: Drug) -> dict[str, Any]:
    """What choosing a drug fills in."""
    every = USUAL if drug.usual_every_hours is None else f"{drug.usual_every_hours:g}" if drug.usual_every_hours else ""
    return {
        "unit": drug.unit,
        "route": next(iter(drug.routes), ""),
        "every_hours": ON_WEEKDAYS if drug.usual_days else every,
        **{day: day in drug.usual_days for day in WEEKDAYS},
    }


def open_courses(timeline: Timeline) -> list[Course]:
    """The regular and as-needed orders that run or are yet to start, and that no other order replaces."""
    replaced = {order.replaces for order in timeline.record.orders}
    return [each for each in current_courses(timeline) if (each.repeats or each.as_needed) and each.id not in replaced]


def current_courses(timeline: Timeline) -> list[Course]:
    return [course for course in timeline.courses(timeline.record.drugs) if course.could_dose_from(timeline.as_of)]


def dosage(order: Order, of: Course | None = None) -> str:
    """Such as `25 mg oral daily`. Beside one ingredient's name, give its course, so that the dose is its own."""
    if order.as_needed:
        often = "as needed"
    elif order.times_of_day:
        days = listed(map(str.capitalize, order.days_of_week)) if order.days_of_week else "daily"
        often = f"{days} at {listed(f'{clock:%H:%M}' for clock in sorted(set(order.times_of_day)))}"
    else:
        often = how_often(order.every_hours) if order.every_hours else "once"
    size = "unknown dose" if order.dose is None else f"{amount(order.dose)} {order.unit}"
    if of and of.amount and not of.is_as_ordered:
        size = f"{of.dose_words} (ordered as {size})" if order.dose else of.dose_words
    return " ".join(
        filter(None, (size, order.route, f"over {order.over_hours:.3g} h" if order.over_hours else "", often))
    )


def order_from(typed: Mapping[str, str], timeline: Timeline, start: datetime | None, now: datetime) -> Order:
    """`start` is None if no time was typed, and `now` is on the site's clock."""
    name, choice = typed.get("drug", ""), typed.get("replaces") or None
    drug = next(iter(find_drugs(name)), None)
    replaced = [course for course in timeline.courses(timeline.record.drugs) if course.id == choice]
    before = next((course.order for course in replaced if course.drug == (drug or Drug(plain(name)))), None)
    fields = _product(typed, drug, before.route if before else None)
    is_timed = start is not None and not (replaced and abs(start - now) <= THE_PRESENT)
    if start is None or not is_timed:
        due = _next_dose(timeline, replaced[0], now) if replaced and fields["dose"] else None
        start = (
            (start or now.replace(second=0, microsecond=0)) if due is None else datetime.fromtimestamp(due, now.tzinfo)
        )
    if fields["dose"]:
        fields |= _schedule(typed, drug, before, start)
        fields |= _length(typed, before, fields["route"], start, fields.get("every_hours"))
        if before and (holds := _holds_kept(before, start, is_timed)):
            fields["holds"] = holds
    return Order.model_validate(fields | {"start": start, "replaces": None if choice == ON_TOP else choice})


def dose_from(typed: Mapping[str, str], timeline: Timeline, given_at: datetime) -> Administration:
    drug = next(iter(find_drugs(typed.get("drug", ""))), None)
    routes = {course.route for course in timeline.running([drug] if drug else [])}
    fields = _product(typed, drug, routes.pop() if len(routes) == 1 else None)
    return Administration.model_validate(fields | {"given_at": given_at})


def _product(typed: Mapping[str, str], drug: Drug | None, ordered_route: str | None) -> dict[str, Any]:
    return {
        "drug": typed.get("drug", ""),
        "dose": read_amount(typed.get("dose", "")),
        "unit": typed.get("unit") or (drug and drug.unit),
        "route": typed.get("route") or ordered_route or next(iter(drug.routes if drug else ()), None),
    }


def _next_dose(timeline: Timeline, replaced: Course, now: datetime) -> float | None:
    """For an order that is replaced already, its successor's start, so that a form sent twice is one order."""
    if successors := [order.start.timestamp() for order in timeline.record.orders if order.replaces == replaced.id]:
        return min(successors)
    due = next((due for course, due in next_due(timeline, replaced.drug) if course.id == replaced.id), None)
    if due is None and replaced.order.holds:
        due = first_due(replaced.order, now, replaced.zone).timestamp()
    return due if due is not None and due < replaced.end else None


def _holds_kept(before: Order, start: datetime, is_timed: bool) -> tuple[Hold, ...]:
    """A change of dose lifts no hold. A first dose at a stated time lifts the one that it falls in."""
    unfinished = (hold for hold in before.holds if hold.end is None or hold.end > start)
    return tuple(hold for hold in unfinished if not is_timed or hold.start > start)


def _schedule(typed: Mapping[str, str], drug: Drug | None, before: Order | None, start: datetime) -> dict[str, Any]:
    every, days = typed.get("every_hours", USUAL), [day for day in WEEKDAYS if day in typed]
    if every == USUAL:
        name = typed.get("drug", "")
        has_no_forms = drug is not None and drug.usual_every_hours == 0
        if before is not None and (has_no_forms or _is_usual_form(name, drug) or plain(name) in plain(before.drug)):
            return {key: getattr(before, key) for key in ("every_hours", "times_of_day", "days_of_week", "as_needed")}
        if drug is None or not _is_usual_form(name, drug) or (every := usual_fields(drug)["every_hours"]) == USUAL:
            raise InputError("Say how often it is given.")
        days = list(drug.usual_days)
    if every != ON_WEEKDAYS:
        return {"every_hours": read_amount(every, "hours between doses") if every else None}
    if not days:
        raise InputError("Tick the weekdays on which it is given.")
    return {"times_of_day": (start.time().replace(fold=0),), "days_of_week": tuple(days)}


def _length(
    typed: Mapping[str, str], before: Order | None, route: str | None, start: datetime, every_hours: float | None
) -> dict[str, Any]:
    """How long an infusion takes, and when the course ends. A change of dose must not make a short course endless."""
    over_hours = before.over_hours if before and before.route == route else None
    end = before.end if before and before.end and before.end > start else None
    if typed.get("over_hours"):
        if route != "iv":
            raise InputError("Only a dose by vein is infused. Choose that route, or leave its hours blank.")
        over_hours = read_amount(typed["over_hours"], "hours of the infusion")
    if typed.get("doses"):
        doses = read_amount(typed["doses"], "number of doses")
        if not doses.is_integer() or not 1 <= doses <= MOST_DOSES:
            raise InputError(f"Write the number of doses as a whole number from 1 to {MOST_DOSES}.")
        if every_hours is None or every_hours > max(INTERVALS_HOURS):
            raise InputError("A number of doses needs the hours between them. Choose those, or leave it blank.")
        hours = (doses - 1) * every_hours + min(over_hours or every_hours / 2, every_hours - 1 / 60)
        end = start.astimezone(UTC) + timedelta(hours=hours)
    return {"over_hours": over_hours, "end": end}


def _is_usual_form(name: str, drug: Drug | None) -> bool:
    """A brand may be a form with another schedule, as once-daily tacrolimus is."""
    return drug is not None and (plain(name) in (plain(drug.name), plain(drug.label)) or drug.usual_every_hours == 24)
