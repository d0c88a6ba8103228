"""What the flags need to know about a patient's orders."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from wardcast.monitors.engine.flags import Flag
from wardcast.monitors.potassium.flags import DUPLICATE
from wardcast.monitors.potassium.medication import MODELLED_CLASSES
from wardcast.record.courses import Course
from wardcast.record.medication import ONE_DAY_OF_DOSES, DoseChange, Use, may_be_one, spans_of
from wardcast.record.schedule import Dose
from wardcast.record.state import LOWERING, RAISING, ClinicalState
from wardcast.record.timeline import Span, Timeline
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import drug_names

STILL_ACTING_S = 48 * HOUR
PLANNED_WITHIN_S = 96 * HOUR


def current_doses(timeline: Timeline) -> list[Dose]:
    """Doses of potassium-raising drugs that still act, or are planned soon."""
    now = timeline.as_of
    return timeline.doses(timeline.drugs("potassium_raising"), now - STILL_ACTING_S, now + PLANNED_WITHIN_S)


def _spans(course: Course) -> Iterable[Span]:
    return () if course.as_needed else spans_of(course)


class OrderedDose:
    """The spironolactone that some orders add up to, in mg a day, at any time."""

    def __init__(self, courses: Iterable[Course]) -> None:
        steps = []
        for course in courses:
            daily_mg = (
                ((course.drug.assumed_dose or 0) if course.amount is None else course.amount) * DAY / course.interval
            )
            for start, end in _spans(course):
                steps += [(start, daily_mg), (end, -daily_mg)]
        steps.sort()
        self.changes = [time for time, _ in steps]
        self._daily_mg = [0.0, *accumulate(step_mg for _, step_mg in steps)]

    def at(self, time: float) -> float:
        return round(self._daily_mg[bisect_right(self.changes, time)], 6) + 0.0


def _ordered_since(timeline: Timeline, since: float) -> OrderedDose:
    return OrderedDose(course for course in timeline.courses(timeline.drugs("spironolactone")) if course.end > since)


def is_given_with_no_order(timeline: Timeline) -> bool:
    """Whether a dose of spironolactone that still acts was charted outside any repeating order, so more may follow."""
    now, drugs = timeline.as_of, timeline.drugs("spironolactone")
    charted = (dose for drug in drugs for dose in reversed(timeline.record.charted.get(drug, [])))
    last = next((dose.time for dose in charted if dose.amount != 0 and dose.time <= now), None)
    return (
        last is not None
        and now - last <= STILL_ACTING_S
        and not any(c.repeats and c.start <= last < c.end + c.interval for c in timeline.courses(drugs))
    )


def can_be_changed(use: Use) -> bool:
    """Potassium that has been given with no order cannot be taken back, unless it is still running in."""
    return bool(use.courses) or use.is_running or "potassium_salt" not in use.drug.classes


def upward_changes(state: ClinicalState, since: float) -> list[DoseChange]:
    """Starts and rises of raising drugs that go on, and cuts of lowering ones, from `since` to four days ahead."""
    going_on = {
        use.drug
        for use in state.taking(*RAISING)
        if use.scheduled or use.is_running or "potassium_salt" not in use.drug.classes
    }
    changes = [change for change in state.changes(*RAISING, since=since) if change.is_rise and change.drug in going_on]
    changes += [change for change in state.changes(*LOWERING, since=since) if not change.is_rise]
    return [change for change in changes if change.time <= state.as_of + PLANNED_WITHIN_S]


def highest_daily_mg(timeline: Timeline, doses: list[Dose]) -> float:
    """The most spironolactone in a day among these doses, by what is ordered or by what is given."""
    orders = _ordered_since(timeline, timeline.as_of - STILL_ACTING_S)
    ordered = [orders.at(dose.time) for dose in doses if not dose.charted]
    times, totals = [dose.time for dose in doses], [0.0, *accumulate(dose.amount or 0.0 for dose in doses)]
    given = [totals[bisect_left(times, time + ONE_DAY_OF_DOSES)] - totals[first] for first, time in enumerate(times)]
    return round(max([*ordered, *given], default=0.0), 6)


def duplicate_flags(timeline: Timeline) -> Iterator[Flag]:
    now = timeline.as_of
    doubled = [drug for drug in timeline.drugs(*MODELLED_CLASSES) if _overlap(timeline.courses([drug]), now)]
    if doubled:
        names = drug_names(doubled)
        yield DUPLICATE.flag(
            "info",
            f"Overlapping orders of {names}",
            f"Stop one order of {names}, if it was meant to be replaced. Two by the same route overlap, and the "
            "forecast adds their doses.",
        )


def _overlap(courses: list[Course], now: float) -> bool:
    """Whether two of them that may be one prescription are in force together, now or later."""
    if len(courses) < 2:
        return False
    spans = [(*span, c) for c in courses if c.end > now and c.amount != 0 for span in _spans(c) if span[1] > now]
    last_alike: dict[object, tuple[float, Course]] = {}
    for start, end, course in sorted(spans, key=lambda span: span[0]):
        if any(start < until and may_be_one(course, other) for until, other in last_alike.values()):
            return True
        last_alike[course.route, course.order.times_of_day, course.order.days_of_week] = end, course
    return False
