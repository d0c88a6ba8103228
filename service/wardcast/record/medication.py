"""Which drugs a patient takes, how sure that is, and when their daily doses changed."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from wardcast.record.catalog import Drug
from wardcast.record.courses import WEEKDAYS, Course
from wardcast.record.routes import same_route
from wardcast.record.schedule import Dose, dose_time, may_be_its_dose
from wardcast.record.stays import stay_at
from wardcast.record.timeline import Span, Timeline
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import how_often

JUST_GIVEN = 6 * HOUR
GOES_ON_FOR = 30 * HOUR
"""A dose that was charted with no order counts for this long as a drug that is being taken."""
ONE_DAY_OF_DOSES = 20 * HOUR
"""Short of a day, so that a daily dose given a little early is not taken for a second one."""
LONGEST_BREAK = 2 * DAY
"""A drug that goes on within this time has not stopped, as when it is prescribed anew after a discharge."""
CONFIRMED_WITHIN = 48 * HOUR
FORGOTTEN_AFTER = 396 * DAY
"""13 months."""
INFUSION_REPEATS_WITHIN = 2 * HOUR


class Unsure(Enum):
    """Why it is not known what is taken. Each value follows the drug's name."""

    DUPLICATE = "has overlapping orders"
    NOT_ORDERED_IN_STAY = "is a home drug with no order and no charted dose in this stay"
    FORGOTTEN = "has an order with no end, and the record was silent for 13 months"
    DOSAGE = "has an order whose dosage is unsure"


class Use(NamedTuple):
    """A drug that is taken now, or is ordered to be. Flags assume the worse reading, and advice the lower."""

    drug: Drug
    courses: Sequence[Course]
    """The orders with a dose to come, those as needed included."""
    given: Sequence[Dose]
    """The doses charted lately, and those of single orders that were due in the last 6 h and are not charted."""
    spans: Sequence[Span]
    """When it is taken, from now on."""
    lower_daily: float
    higher_daily: float
    """In the drug's own unit, by the regular orders in force now, or else by the next ones."""
    unsure: Unsure | None
    is_running: bool
    """Whether a charted infusion is still running in. It can be stopped, though it may have no order."""

    @property
    def may_not_be_taken(self) -> bool:
        return self.unsure in (Unsure.NOT_ORDERED_IN_STAY, Unsure.FORGOTTEN)

    @property
    def scheduled(self) -> list[Course]:
        return [course for course in self.courses if not course.as_needed]

    @property
    def highest_dose(self) -> float:
        """A day of its orders, or its largest dose, or an hour of an infusion. A renewal does not raise it."""
        ordered = [max(_daily(course), course.amount or 0.0) for course in self.courses]
        given = [dose.amount_taken * HOUR / max(HOUR, (dose.end or 0.0) - dose.time) for dose in self.given]
        return max([self.lower_daily if self.courses else 0.0, *ordered, *given])

    @property
    def label(self) -> str:
        """With its dose, if it has one order: "potassium chloride 40 mmol twice daily"."""
        if len(self.courses) != 1 or not self.courses[0].amount:
            return self.drug.label
        course = self.courses[0]
        often = f" {how_often(course.interval / HOUR)}" if course.repeats else ""
        return f"{self.drug.label} {course.dose_words}{often}"

    @property
    def doubt(self) -> str | None:
        """A sentence that says what is unsure."""
        reasons = dict.fromkeys(course.unsure for course in self.courses if course.unsure)
        return self.unsure and " ".join([f"{self.drug.label.capitalize()} {self.unsure.value}.", *reasons])

    def overlaps(self, other: "Use") -> bool:
        return any(one.start < two.end and two.start < one.end for one in self.spans for two in other.spans)


class DoseChange(NamedTuple):
    """A change of a drug's daily dose, past or planned."""

    time: float
    drug: Drug
    before: float
    after: float

    @property
    def is_rise(self) -> bool:
        """A start is one too."""
        return self.after > self.before


def spans_of(course: Course) -> Iterator[Span]:
    """When the order is in force and not held. A single dose is in force while it runs in, or for an hour."""
    since, until = course.start, course.end
    if not (course.repeats or course.as_needed):
        until = min(until, course.infused_until(since) or since + HOUR)
    for hold in sorted(holds, key=lambda hold: hold.start) if (holds := course.order.holds) else ():
        if since < (end := min(hold.start.timestamp(), until)):
            yield Span(since, end)
        since = max(since, hold.end.timestamp() if hold.end else until)
    if since < until:
        yield Span(since, until)


def use_of(timeline: Timeline, drug: Drug) -> Use | None:
    now, courses = timeline.as_of, timeline.record.courses.get(drug, [])
    ahead = [
        (course, Span(max(now, span.start), span.end))
        for course in courses
        if course.end > now and course.amount != 0
        for span in spans_of(course)
        if span.end > now
    ]
    charted = _charted(timeline, drug, now - GOES_ON_FOR, now)
    ahead = [(course, span) for course, span in ahead if not _is_done(timeline, course)]
    spans = [span for _, span in ahead]
    assumed = _assumed(timeline, courses, {course.id for course, _ in ahead})
    for last in [*charted[-1:], *assumed[-1:]]:
        goes_on = last.charted and _outside_orders([last], courses)
        until = (last.end or last.time) + (GOES_ON_FOR if goes_on else JUST_GIVEN)
        spans += [Span(now, until)] if until > now else []
    given = sorted([*charted, *assumed], key=dose_time) if assumed else charted
    if not spans:
        return None
    regular = [(course, span) for course, span in ahead if course.repeats]
    first = min((span.start for _, span in regular), default=now)
    in_force = [course for course, span in regular if span.start <= first < span.end]
    groups = _duplicates(in_force)
    lower, higher = sum(min(map(_daily, group)) for group in groups), sum(map(_daily, in_force))
    if not ahead:
        lower = higher = sum(dose.amount_taken for dose in given if given[-1].time - dose.time < ONE_DAY_OF_DOSES)
    to_come = list({id(course): course for course, _ in ahead}.values())
    unsure = None if charted or not to_come else _why_unconfirmed(timeline, to_come)
    if unsure:
        lower = 0.0
    elif len(groups) < len(in_force):
        unsure = Unsure.DUPLICATE
    elif any(course.unsure for course in to_come):
        unsure = Unsure.DOSAGE
    is_running = any((dose.end or now) > now for dose in charted)
    return Use(drug, to_come, given, spans, round(lower, 6), round(higher, 6), unsure, is_running)


def _is_done(timeline: Timeline, course: Course) -> bool:
    """Whether it is a single order, and no infusion, whose dose has been charted as given or as not given."""
    if course.repeats or course.as_needed or course.infused_until(course.start):
        return False
    doses = timeline.doses([course.drug], course.start - DAY, course.start + DAY)
    return not any(dose.order_id == course.id and (not dose.charted or dose.time > timeline.as_of) for dose in doses)


def _assumed(timeline: Timeline, courses: Sequence[Course], in_force: set[str]) -> list[Dose]:
    """The uncharted doses of single orders that are just over. One that was cut short has no known length."""
    now, assumed = timeline.as_of, []
    for course in courses:
        if course.repeats or course.id in in_force:
            continue
        end = course.start + (course.order.over_hours or 0) * HOUR
        if course.start <= now and now - JUST_GIVEN < end:
            assumed += [
                dose._replace(end=end if course.start < end <= min(now, course.end) else None)
                for dose in timeline.doses([course.drug], course.start, course.start)
                if dose.order_id == course.id and not dose.charted
            ]
    return assumed


def is_infused(use: Use, now: float) -> bool:
    """Whether it runs into a vein, is ordered to, or is given by vein at least every 2 h."""
    for course in use.scheduled:
        is_frequent = course.repeats and course.interval <= INFUSION_REPEATS_WITHIN
        if course.route == "iv" and (is_frequent or course.infused_until(course.start)):
            return True
    by_vein = [dose for dose in use.given if dose.route == "iv"]
    if any((dose.end or dose.time) > now for dose in by_vein):
        return True
    # Doses charted against an order say nothing once that order is stopped or held.
    times = [dose.time for dose in by_vein[-2:] if not dose.order_id]
    return len(times) == 2 and max(now - times[1], times[1] - times[0]) <= INFUSION_REPEATS_WITHIN


def changes_of(timeline: Timeline, drug: Drug, since: float) -> list[DoseChange]:
    """From `since` on, by time. To order the same daily dose again, even after a short break, is no change."""
    first = since - 2 * LONGEST_BREAK
    courses = [course for course in timeline.record.courses.get(drug, []) if course.end > first and course.amount != 0]
    days = tuple(_days_with_no_order(timeline, drug, courses, first))
    # An earlier `since` only adds courses, so their number tells them apart.
    if (changes := timeline.dose_changes.get(key := (drug.name, len(courses), days))) is None:
        changes = timeline.dose_changes[key] = _changes(timeline, drug, courses, days)
    return [change for change in changes if change.time >= since]


def _changes(
    timeline: Timeline, drug: Drug, courses: Sequence[Course], days: Sequence[tuple[Span, float]]
) -> list[DoseChange]:
    edges: dict[float, list[tuple[Course | float, bool]]] = {}
    for course in courses:
        for span in spans_of(course) if course.repeats else ():
            edges.setdefault(span.start, []).append((course, True))
            edges.setdefault(span.end, []).append((course, False))
    for span, amount in days:
        edges.setdefault(span.start, []).append((amount, True))
        edges.setdefault(span.end if span.end <= timeline.as_of else math.inf, []).append((amount, False))
    edges.pop(math.inf, None)

    levels: list[tuple[float, float]] = []
    in_force: dict[int, Course] = {}
    extra = 0.0
    for time in sorted(edges):
        for what, begins in edges[time]:
            if not isinstance(what, Course):
                extra += what if begins else -what
            elif begins:
                in_force[id(what)] = what
            else:
                in_force.pop(id(what), None)
        levels.append((time, round(extra + _likely_daily(timeline, list(in_force.values())), 6)))

    changes, level = [], 0.0
    for (time, daily), (until, following) in pairwise([*levels, (math.inf, math.nan)]):
        is_break = daily == 0 and until - time <= LONGEST_BREAK
        is_handover = following == level and until - time <= HOUR
        if daily != level and not is_break and not is_handover:
            changes.append(DoseChange(time, drug, level, daily))
            level = daily
    return changes


def _days_with_no_order(
    timeline: Timeline, drug: Drug, courses: Sequence[Course], since: float
) -> Iterator[tuple[Span, float]]:
    """Single doses and those charted outside a regular order, as the amount of each day."""
    if len(courses) == 1 and courses[0].repeats and _is_all_within(timeline.record.charted.get(drug), courses[0]):
        return
    charted = _charted(timeline, drug, since, timeline.as_of)
    doses = [(dose.time, dose.amount_taken or 1.0) for dose in _outside_orders(charted, courses)]
    doses += [
        (course.start, _daily(course))
        for course in courses
        if not (course.repeats or course.as_needed or course.is_held(course.start))
        and since <= course.start < course.end
        and not any(dose.order_id == course.id or may_be_its_dose(dose, course) for dose in charted)
    ]
    if not doses:
        return
    days: list[list[float]] = []
    for time, amount in sorted(doses):
        if days and time - days[-1][0] < ONE_DAY_OF_DOSES:
            days[-1][1] += amount
        else:
            days.append([time, amount])
    if len(days) > 1 and timeline.as_of - days[-1][0] < ONE_DAY_OF_DOSES:
        days[-1][1] = max(days[-1][1], days[-2][1])  # the day is not over
    for (start, amount), (following, _) in pairwise([*days, [math.inf, 0.0]]):
        yield Span(start, min(following, start + LONGEST_BREAK)), amount


def _is_all_within(doses: Sequence[Dose] | None, course: Course) -> bool:
    return not doses or (course.start <= doses[0].time and doses[-1].time <= course.end)


def _charted(timeline: Timeline, drug: Drug, since: float, until: float) -> list[Dose]:
    """Those given, or still running in, from `since`. No infusion is taken to run for more than a week."""
    doses = timeline.record.charted.get(drug, [])
    first = bisect_left(doses, since - 7 * DAY, key=dose_time)
    last = bisect_right(doses, until, key=dose_time)
    return [dose for dose in doses[first:last] if dose.amount != 0 and (dose.end or dose.time) >= since]


def _outside_orders(doses: list[Dose], courses: Sequence[Course]) -> list[Dose]:
    for course in courses:
        if course.repeats and doses:
            since, until = course.start - HOUR, course.end + HOUR
            doses = [dose for dose in doses if not since <= dose.time <= until]
    return doses


def _daily(course: Course) -> float:
    amount = (course.drug.assumed_dose or 1.0) if course.amount is None else course.amount
    return amount * DAY / course.interval


def _likely_daily(timeline: Timeline, courses: Sequence[Course]) -> float:
    """A ward gives both of two orders. At home, the second is more likely a renewal."""
    if len(courses) < 2:
        return sum(map(_daily, courses))
    return sum(
        sum(map(_daily, group)) if stay_at(timeline.record.stays, group[-1].start) else max(map(_daily, group))
        for group in _duplicates(courses)
    )


def _duplicates(courses: Sequence[Course]) -> list[list[Course]]:
    """Orders that are in force together, in groups that may each be one prescription."""
    groups: list[list[Course]] = []
    for course in courses:
        if group := next((group for group in groups if may_be_one(group[0], course)), None):
            group.append(course)
        else:
            groups.append([course])
    return groups


def may_be_one(one: Course, other: Course) -> bool:
    """A morning dose and an evening dose are two prescriptions."""
    slots = [
        {(day, clock) for day in order.days_of_week or WEEKDAYS for clock in order.times_of_day or ()}
        for order in (one.order, other.order)
    ]
    return same_route(one.route, other.route) and not (all(slots) and slots[0].isdisjoint(slots[1]))


def _why_unconfirmed(timeline: Timeline, courses: Sequence[Course]) -> Unsure | None:
    now, stay, record = timeline.as_of, timeline.stay, timeline.record
    newest = max(course.start for course in courses)
    charted = [dose.time for dose in _charted(timeline, courses[0].drug, newest, now)[-1:]]
    confirmed = max([newest, *charted])
    is_home_drug = stay is not None and confirmed < stay.start <= now - CONFIRMED_WITHIN
    if stay and is_home_drug and any(order.start.timestamp() >= stay.start for order in record.orders):
        return Unsure.NOT_ORDERED_IN_STAY
    if now - confirmed > FORGOTTEN_AFTER and all(course.order.end is None for course in courses):
        times = record.event_times
        since = [confirmed, *times[bisect_left(times, confirmed) : bisect_right(times, now)], now]
        if any(later - earlier > FORGOTTEN_AFTER for earlier, later in pairwise(since)):
            return Unsure.FORGOTTEN
    return None
