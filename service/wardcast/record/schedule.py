"""The doses of one drug: what was charted, and the scheduled doses that nothing charted took the place of."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from wardcast.record.catalog import Drug
from wardcast.record.courses import Course
from wardcast.record.routes import same_route
from wardcast.record.times import DAY


class Dose(NamedTuple):
    time: float
    drug: Drug
    amount: float | None
    """In `drug.unit`; None if unknown."""
    route: str | None
    end: float | None
    """Where an infusion's end was stated."""
    charted: bool
    """False for a scheduled dose, which is assumed if it lies before `as_of` and planned otherwise."""
    order_id: str | None

    @property
    def amount_taken(self) -> float:
        """What a model counts it as, though its size may be unknown."""
        return (self.drug.assumed_dose or 0.0) if self.amount is None else self.amount


dose_time = itemgetter(0)


def doses_between(courses: Sequence[Course], charted: Sequence[Dose], since: float, until: float) -> list[Dose]:
    """Doses from `since` to `until`, both included. `charted` is in time order, with amount 0 for a dose not given."""
    courses = [c for c in courses if c.start - c.interval <= until and since <= c.end + c.interval]
    reach = max((max(course.interval, DAY * course.is_continuous) for course in courses), default=0.0)
    first = bisect_left(charted, since - reach, key=dose_time)
    last = bisect_left(charted, until + reach + 1, key=dose_time)
    near = charted[first:last]
    span = [since, until, *(dose.time for dose in (*near[:1], *near[-1:]))]
    earliest, latest = min(span), max(span)
    slots = [course.scheduled(earliest - course.interval, latest + course.interval) for course in courses]

    doses, taken = [], set()
    for dose in near:
        if match := _nearest_slot(dose, courses, slots):
            taken.add(match)
            course = courses[match[0]]
            if course.is_continuous:
                taken.update((match[0], time) for time in _covered(dose, course, slots[match[0]], match[1]))
            amount = course.amount if dose.amount is None else dose.amount
            dose = Dose(dose.time, dose.drug, amount, dose.route or course.route, dose.end, dose.charted, course.id)
        doses.append(dose)
    for index, course in enumerate(courses):
        doses += [
            Dose(time, course.drug, course.amount, course.route, course.infused_until(time), False, course.id)
            for time in slots[index]
            if (index, time) not in taken
        ]
    return [dose for dose in doses if since <= dose.time <= until and dose.amount != 0]


def _covered(dose: Dose, course: Course, slots: list[float], first: float) -> list[float]:
    """The doses of a continuous infusion that a charted bag stands for: until its end, or until it is used up."""
    lasts = course.interval * dose.amount / course.amount if dose.amount and course.amount else 0.0
    until = (dose.end or dose.time + lasts) - course.interval / 2
    return slots[bisect_left(slots, first) : bisect_left(slots, until)]


def _of_order(order_id: str | None, courses: Sequence[Course]) -> list[int]:
    """The places of an order and of its successors. A dose may be charted against an order that has since changed."""
    names, places = {order_id}, []
    for place, course in enumerate(courses if order_id else ()):
        if course.id in names or course.order.replaces in names:
            names.add(course.id)
            places.append(place)
    return places


def _nearest_slot(dose: Dose, courses: Sequence[Course], slots: Sequence[list[float]]) -> tuple[int, float] | None:
    candidates = _of_order(dose.order_id, courses) or [
        index
        for index, course in enumerate(courses)
        if course.start - course.interval <= dose.time <= course.end + course.interval
        and same_route(course.route, dose.route)
    ]
    near = []
    for index in candidates:
        course, position = courses[index], bisect_left(slots[index], dose.time)
        for time in slots[index][max(0, position - 1) : position + 1]:
            if abs(time - dose.time) <= course.interval / 2:
                near.append((abs(time - dose.time), course.amount != dose.amount, time, index))
    if not near:
        return None
    _, _, time, index = min(near)
    return index, time


def dose_order(dose: Dose) -> tuple[float, str, float, str, float, bool]:
    """A sort key that leaves nothing to the order of arrival."""
    return dose.time, dose.drug.name, dose.amount or -1.0, dose.route or "", dose.end or 0.0, dose.charted
