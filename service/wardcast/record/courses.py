"""Orders as they really run: cut short by a replacement, a discharge, or a stay's order taking over."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from itertools import accumulate, filterfalse

from wardcast.record.catalog import Drug, plain, remembered
from wardcast.record.events import Administration, Order, identity
from wardcast.record.products import label_of
from wardcast.record.routes import SYSTEMIC_ROUTES, find_route, same_route
from wardcast.record.stays import Stay, stay_at
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.units import spelling

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(slots=True, unsafe_hash=True)
class Course:
    """One ingredient of one order. It schedules doses from `start` up to, but not at, `end`."""

    order: Order
    id: str
    drug: Drug
    amount: float | None
    """In the drug's own unit; None if unknown."""
    route: str | None
    start: float
    end: float
    zone: tzinfo | None
    repeats: bool = field(init=False)
    as_needed: bool = field(init=False)
    interval: float = field(init=False)
    """The mean time between doses; a day for a single dose."""
    is_continuous: bool = field(init=False)
    """An infusion in which each dose begins as the last one ends."""

    def __post_init__(self) -> None:
        order, interval = self.order, (self.order.every_hours or 24) * HOUR
        if order.times_of_day:
            interval = 7 * DAY / (len(set(order.times_of_day)) * len(set(order.days_of_week or WEEKDAYS)))
        self.repeats, self.as_needed, self.interval = order.repeats, order.as_needed, interval
        self.is_continuous = self.repeats and order.over_hours is not None and order.over_hours == order.every_hours

    @property
    def unsure(self) -> str | None:
        """Why its doses may not be those that were meant, as a sentence."""
        return self.order.unsure

    @property
    def is_as_ordered(self) -> bool:
        """Whether the order's dose is this drug's, and does not count tablets or other ingredients too."""
        dose, factor = self.order.dose or 0, self.drug.factor(self.order.unit) or 0
        return math.isclose(dose * factor, self.amount or 0, rel_tol=1e-6)

    @property
    def dose_words(self) -> str:
        """In the order's unit, if the dose `is_as_ordered`. The amount must be known."""
        if self.is_as_ordered and spelling(self.order.unit or "") != spelling(self.drug.unit or ""):
            return f"{self.order.dose or 0:g} {self.order.unit}"
        return f"{self.amount:g} {self.drug.unit}"

    @property
    def daily_amount(self) -> float | None:
        return None if self.amount is None else self.amount * DAY / self.interval

    def infused_until(self, start: float) -> float | None:
        """When the dose that starts then has run in, if its order says. One alone by vein runs to the order's end."""
        if self.order.over_hours:
            return start + self.order.over_hours * HOUR
        return self.end if self.route == "iv" and self.order.end and not self.repeats else None

    def could_dose_from(self, time: float) -> bool:
        """Whether the order could give a dose from that time on. One that is held or as needed could."""
        is_open = self.end > max(time, self.start) and self.amount != 0
        return is_open and (self.repeats or self.as_needed or self.start >= time)

    def is_held(self, time: float) -> bool:
        return bool(self.order.holds) and any(
            hold.start.timestamp() <= time and (hold.end is None or time < hold.end.timestamp())
            for hold in self.order.holds
        )

    def scheduled(self, since: float, until: float) -> list[float]:
        """The times of its doses from `since` to `until`, both included."""
        since, until = max(since, self.start), min(until, self.end)
        if self.as_needed or since > until:
            return []
        times = self._times(since, until) if self.repeats else [self.start]
        times = [time for time in times if since <= time <= until and time < self.end]
        return [time for time in times if not self.is_held(time)] if self.order.holds else times

    def _times(self, since: float, until: float) -> list[float]:
        if not self.order.times_of_day:
            steps = range(int((since - self.start) // self.interval), int((until - self.start) // self.interval) + 2)
            return [self.start + step * self.interval for step in steps]
        zone = self.zone or self.order.start.tzinfo
        first = datetime.fromtimestamp(since, zone).date()
        days = (first + timedelta(days=n) for n in range(-1, int((until - since) // DAY) + 3))
        return sorted(
            datetime.combine(day, clock, zone).timestamp()
            for day in days
            if WEEKDAYS[day.weekday()] in (self.order.days_of_week or WEEKDAYS)
            for clock in set(self.order.times_of_day)
        )


def ingredients(event: Order | Administration) -> Iterator[tuple[Drug, float | None]]:
    """Each drug in a product, with its amount in the drug's own unit if that is known."""
    return iter(_ingredients(event.drug, event.dose, event.unit))


@remembered
def _ingredients(product: str, dose: float | None, unit: str | None) -> tuple[tuple[Drug, float | None], ...]:
    label = label_of(product)
    if not label.drugs:
        return ((Drug(plain(product) or product), None),)
    return tuple(zip(label.drugs, label.amounts(dose, unit), strict=True))


def route_taken(event: Order | Administration) -> str | None:
    return contents(event.drug, event.dose, event.unit, event.route)[0]


@remembered
def contents(
    product: str, dose: float | None, unit: str | None, route: str | None
) -> tuple[str | None, tuple[tuple[Drug, float | None], ...]]:
    """Its route and its `ingredients`. Eye drops and creams are `local` by name, unless a systemic route is stated."""
    route = find_route(route)
    is_local = route not in SYSTEMIC_ROUTES and label_of(product).is_local
    return "local" if is_local else route, _ingredients(product, dose, unit)


def courses_from(orders: Sequence[Order], stays: Sequence[Stay], zone: tzinfo | None) -> list[Course]:
    replaced_at = _replaced_at(orders)
    inpatient_starts: dict[Drug, list[float]] = {}
    for order in sorted(orders, key=lambda order: order.start):
        # A single dose adds to home medication. If it took over, a further dose would lower the forecast.
        if _stay_of(order, stays) and order.repeats and route_taken(order) != "local":
            for drug, _ in ingredients(order):
                inpatient_starts.setdefault(drug, []).append(order.start.timestamp())

    courses = []
    for place, order in enumerate(orders):
        start, name = order.start.timestamp(), identity(order)
        stay = _stay_of(order, stays)
        end = min(_stated_end(order), replaced_at.get(place, math.inf), stay.end if stay else math.inf)
        for drug, amount in ingredients(order):
            later = [] if stay else inpatient_starts.get(drug, [])
            position = bisect_left(later, _told_at(order))
            taken_over = later[position] if position < len(later) else math.inf
            courses.append(Course(order, name, drug, amount, route_taken(order), start, min(end, taken_over), zone))
    courses = _with_stops_applied(courses)
    for drug in {course.drug for course in courses if course.order.reported}:
        own = sorted((course for course in courses if course.drug == drug), key=lambda course: course.start)
        courses = [*(course for course in courses if course.drug != drug), *_with_reports_ended(own, stays)]
    return sorted(courses, key=lambda course: (course.start, course.id, course.drug.name))


def course_alone(order: Order, zone: tzinfo | None = None) -> Course:
    """For its schedule, as if there were no other order or stay."""
    (drug, amount), start = next(ingredients(order)), order.start.timestamp()
    return Course(order, identity(order), drug, amount, route_taken(order), start, _stated_end(order), zone)


def first_due(order: Order, now: datetime, zone: tzinfo | None) -> datetime:
    """The order's next scheduled dose, at or after `now`."""
    course = course_alone(order.changed(end=None, holds=()), zone)
    since = max(now.timestamp(), course.start)
    due = course.scheduled(since, since + course.interval + 7 * DAY)
    return (to_datetime(due[0]) if due else max(now, order.start)).astimezone(order.start.tzinfo)


def _replaced_at(orders: Sequence[Order]) -> dict[int, float]:
    """By an order's place. Merged patients may have used one id for two drugs, and the same drug is then meant."""
    replacing = sorted((order for order in orders if order.replaces), key=lambda order: order.start, reverse=True)
    places: dict[str | None, list[int]] = {}
    for place, order in enumerate(orders if replacing else ()):
        places.setdefault(identity(order), []).append(place)
    ends: dict[int, float] = {}
    for order in replacing:
        named, drugs = places.get(order.replaces, []), dict(ingredients(order)).keys()
        same = [place for place in named if drugs & dict(ingredients(orders[place])).keys()]
        ends |= dict.fromkeys(same or named, order.start.timestamp())
    return ends


def _with_stops_applied(courses: list[Course]) -> list[Course]:
    """An order for a dose of 0 ends the drug's earlier orders, and schedules nothing."""
    stops: dict[Drug, dict[str | None, list[float]]] = {}
    for course in filter(_is_a_stop, courses):
        route = None if "esa" in course.drug.classes else course.route
        insort(stops.setdefault(course.drug, {}).setdefault(route, []), course.start)
    if not stops:
        return courses
    kept = []
    for course in filterfalse(_is_a_stop, courses):
        # Within a day or an interval of the order's start, a 0 is a step of its pattern, as in 25-0-0.
        pattern = 0 if "esa" in course.drug.classes else max(DAY, course.interval) - HOUR
        ends = [course.end]
        for route, times in stops.get(course.drug, {}).items():
            place = bisect_right(times, course.start + pattern)
            ends += times[place : place + 1] if same_route(route, course.route) else []
        kept.append(replace(course, end=min(ends)))
    return kept


def _is_a_stop(course: Course) -> bool:
    """Dialysis units stop an anemia drug so, on any schedule. Elsewhere a 0 may be one step of a scale or a pattern."""
    if course.amount != 0 or "esa" in course.drug.classes:
        return course.amount == 0
    order = course.order
    is_partial = order.end or order.times_of_day or order.as_needed or course.route == "local"
    return course.repeats and not is_partial and "insulin" not in course.drug.classes


def _stay_of(order: Order, stays: Sequence[Stay]) -> Stay | None:
    """What a patient reports is home medication, though it is written down on the ward."""
    return None if order.reported else stay_at(stays, order.start.timestamp())


def _told_at(order: Order) -> float:
    """When it was last known to be taken: at its start, or when the patient reported it."""
    return max(order.start, order.reported_at or order.start).timestamp()


def _with_reports_ended(courses: Sequence[Course], stays: Sequence[Stay]) -> Iterator[Course]:
    """One drug's courses, by start. A report gives way to a later one, and to a prescription from then or that stay."""
    regular = [course for course in courses if course.repeats and course.route != "local"]
    reports = [*(course.start for course in regular if course.order.reported), math.inf]
    prescribed = [course for course in regular if not course.order.reported]
    starts = [*(course.start for course in prescribed), math.inf]
    run_until = list(accumulate((course.end for course in prescribed), max))
    for course in courses:
        if not course.order.reported:
            yield course
            continue
        told_at = _told_at(course.order)
        stay = stay_at(stays, told_at)
        first = min(bisect_right(run_until, told_at), bisect_left(starts, stay.start if stay else told_at))
        start = max([course.start, *run_until[first - 1 : first]])
        end = min(course.end, reports[bisect_right(reports, course.start)], starts[first])
        yield replace(course, start=start, end=max(start, end))


def _stated_end(order: Order) -> float:
    if order.end is None:
        return math.inf
    # Pharmacy systems write a one-off dose as an order that ends as it starts.
    is_one_off = order.end == order.start and not (order.every_hours or order.times_of_day)
    return order.end.timestamp() + is_one_off
