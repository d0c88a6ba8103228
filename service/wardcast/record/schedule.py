"""The doses of one drug: what was charted, and the scheduled doses that nothing charted took the place of."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from wardcast.record.catalog import Drug
from wardcast.record.courses import Course
from wardcast.record.routes import same_route
from wardcast.record.times import DAY, HOUR

GIVEN_EARLY_BY = HOUR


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


T = TypeVar("T")
dose_time: Callable[[Any], float] = itemgetter(0)


def doses_between(courses: Sequence[Course], charted: Sequence[Dose], since: float, until: float) -> list[Dose]:
    """Doses from `since` to `until`, both included. `charted` is in time order, with amount 0 for a dose not given."""
    courses = [c for c in courses if c.start - c.interval <= until and since <= c.end + c.interval]
    reach = max([0.0, *[max(course.interval, DAY * course.is_continuous) for course in courses]])
    first = bisect_left(charted, since - reach, key=dose_time)
    near = charted[first : bisect_left(charted, until + reach + 1, key=dose_time)]
    earliest, latest = (min(since, until, near[0].time), max(since, until, near[-1].time)) if near else (since, until)
    slots = [course.scheduled(earliest - course.interval, latest + course.interval) for course in courses]

    doses, taken, of_order = [], set(), {name: _of_order(name, courses) for name in {dose.order_id for dose in near}}
    for dose in near:
        if match := _nearest_slot(dose, of_order[dose.order_id] or _fitting(dose, courses), courses, slots):
            taken.add(match)
            course = courses[match[0]]
            if course.is_continuous:
                taken.update((match[0], time) for time in _covered(dose, course, slots[match[0]], match[1]))
            if dose.amount is None or dose.order_id != course.id or (course.route and not dose.route):
                amount = course.amount if dose.amount is None else dose.amount
                dose = Dose(dose.time, dose.drug, amount, dose.route or course.route, dose.end, dose.charted, course.id)
        if since <= dose.time <= until and dose.amount != 0:
            doses.append(dose)
    for index, course in enumerate(courses):
        doses += [
            Dose(time, course.drug, course.amount, course.route, course.infused_until(time), False, course.id)
            for time in slots[index]
            if (index, time) not in taken and since <= time <= until and course.amount != 0
        ]
    return doses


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


def _fitting(dose: Dose, courses: Sequence[Course]) -> list[int]:
    return [
        index
        for index, course in enumerate(courses)
        if course.start - course.interval <= dose.time <= course.end + course.interval
        and same_route(course.route, dose.route)
        and (course.repeats or may_be_its_dose(dose, course))
    ]


def may_be_its_dose(dose: Dose, single: Course) -> bool:
    """A dose from before a single order's start is another dose, unless it is that amount given a little early."""
    is_alike = not (dose.amount and single.amount) or math.isclose(dose.amount, single.amount, rel_tol=0.05)
    return -GIVEN_EARLY_BY * is_alike <= dose.time - single.start <= single.interval / 2


def _nearest_slot(
    dose: Dose, candidates: Sequence[int], courses: Sequence[Course], slots: Sequence[list[float]]
) -> tuple[int, float] | None:
    best, given_at = None, dose.time
    for index in candidates:
        course, after = courses[index], bisect_left(slots[index], given_at)
        for time in slots[index][after and after - 1 : after + 1]:
            if (gap := abs(time - given_at)) <= course.interval / 2:
                rank = gap, course.amount != dose.amount, time, index
                best = rank if best is None or rank < best else best
    return best and (best[3], best[2])


def by_time(items: list[T], order: Callable[[T], Any]) -> list[T]:
    """Sorts results or doses in place. `order` begins with the time, and is asked only if two share one."""
    items.sort(key=dose_time if len(set(map(dose_time, items))) == len(items) else order)
    return items


def dose_order(dose: Dose) -> tuple[float, str, float, str, float, bool]:
    """A sort key that leaves nothing to the order of arrival."""
    return dose.time, dose.drug.name, dose.amount or -1.0, dose.route or "", dose.end or 0.0, dose.charted
