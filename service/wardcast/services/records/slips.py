"""Entries that are possible but more often slips of the hand. Each gives a sentence for its writer to confirm."""

import math
from collections.abc import Iterator

from wardcast.record.catalog import Drug, find_analyte
from wardcast.record.courses import Course, course_alone, courses_from, ingredients, route_taken
from wardcast.record.events import Administration, Lab, Order, identity
from wardcast.record.results import Result, read_lab
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import date_of, listed, when, whole_days

Entry = Lab | Order | Administration

LONG_AGO = 3 * DAY
FAR_AHEAD = 14 * DAY
SAME_DOSE = HOUR
LARGE_JUMP = 4
"""A slipped point changes a result tenfold, and a dropped digit by less, as from 127 to 27."""
ROUTES = {"oral": "by mouth", "iv": "by vein", "subcutaneous": "under the skin", "intramuscular": "into a muscle"}


def doubts(timeline: Timeline, entry: Entry) -> list[str]:
    found = list(_odd_date(timeline, entry))
    found += _odd_result(timeline, entry) if isinstance(entry, Lab) else _odd_dose(entry)
    if isinstance(entry, Order):
        found += _odd_replacement(timeline, entry)
    if isinstance(entry, Administration):
        found += _charted_already(timeline, entry)
    return found


def _odd_date(timeline: Timeline, entry: Entry) -> Iterator[str]:
    match entry:
        case Lab():
            time, what = entry.collected_at, "This sample is dated {}. A result that old may raise no alert."
        case Order():
            time, what = entry.start, "This order starts on {}. Every dose since then will count as given."
        case Administration():
            time, what = entry.given_at, "This dose is dated {}."
    age, date = timeline.as_of - time.timestamp(), date_of(timeline, time.timestamp())
    if age > LONG_AGO:
        yield what.format(f"{date}, {whole_days(age)} ago")
    elif age < -FAR_AHEAD and not (isinstance(entry, Order) and entry.replaces and _was_due(timeline, entry)):
        yield f"This order starts on {date}, in {whole_days(-age)}."


def _was_due(timeline: Timeline, order: Order) -> bool:
    start = order.start.timestamp()
    return any(course.scheduled(start, start) for course in _replaced(timeline, order))


def _odd_result(timeline: Timeline, lab: Lab) -> Iterator[str]:
    if (analyte := find_analyte(lab.analyte)) is None or not isinstance(new := read_lab(lab, analyte), Result):
        return
    others = [result for result in timeline.results(analyte.name) if result.id != new.id]
    near = min(others, key=lambda result: abs(result.time - new.time), default=new)
    if max(new.value, near.value) > LARGE_JUMP * min(new.value, near.value):
        as_typed = _rounded(near.value / (analyte.factor(lab.unit) or 1))
        yield (
            f"{lab.value:g} {lab.unit} is far from the {near.comparator or ''}{as_typed} of "
            f"{when(timeline, near.time)}. Check its digits and its unit."
        )


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"


def _odd_dose(entry: Order | Administration) -> Iterator[str]:
    if entry.dose == 0:
        return
    is_repeated = isinstance(entry, Order) and entry.repeats
    interval = course_alone(entry).interval if isinstance(entry, Order) else DAY
    doses_a_day = DAY / interval
    if isinstance(entry, Order) and entry.end:
        doses_a_day = min(doses_a_day, math.ceil((entry.end.timestamp() - entry.start.timestamp()) / interval))
    for drug, amount in ingredients(entry):
        route = route_taken(entry)
        if drug.routes and route in ROUTES and route not in drug.routes:
            yield f"{drug.label.capitalize()} is not usually given {ROUTES[route]}."
        if is_repeated and (drug.usual_every_hours or 0) * HOUR >= 7 * DAY > 2 * interval:
            yield f"{drug.label.capitalize()} is usually given no more than once a week."
        if amount is None or (usual := _usual_dose(drug)) is None:
            continue
        converted = "" if amount == entry.dose else f", or {_rounded(amount)} {drug.unit},"
        typed = f"{entry.dose:,g} {entry.unit}{converted}"
        daily, most = amount * doses_a_day, drug.most_a_day or usual[1] * _usual_doses_a_day(drug)
        if not usual[0] <= amount <= usual[1]:
            yield f"{typed} is an unusual dose of {drug.label}. Most are {usual[0]:,g} to {usual[1]:,g} {drug.unit}."
        elif is_repeated and daily > most * 1.001:
            yield f"This comes to {daily:,.6g} {drug.unit} of {drug.label} a day, which is unusually much."


def _usual_dose(drug: Drug) -> tuple[float, float] | None:
    if drug.usual_dose:
        return drug.usual_dose[0], drug.usual_dose[1]
    return (drug.usual_daily_dose / 8, drug.usual_daily_dose * 4) if drug.usual_daily_dose else None


def _usual_doses_a_day(drug: Drug) -> float:
    if drug.usual_days:
        return len(drug.usual_days) / 7
    return 24 / drug.usual_every_hours if drug.usual_dose and drug.usual_every_hours else 1


def _replaced(timeline: Timeline, order: Order) -> list[Course]:
    return [course for course in timeline.courses(timeline.record.drugs) if course.id == order.replaces]


def _odd_replacement(timeline: Timeline, order: Order) -> Iterator[str]:
    replaced, start = _replaced(timeline, order), order.start.timestamp()
    if not replaced:
        return
    if ended := [course.drug.label for course in replaced if course.drug not in dict(ingredients(order))]:
        instead = f"{order.drug} is given in its place" if order.dose else "nothing is given in its place"
        yield f"This stops {listed(ended)} on {when(timeline, start)}, and {instead}."
    for course in courses_from([order], [], timeline.record.zone):
        was_held = any(old.drug == course.drug and old.is_held(start) for old in replaced)
        if was_held and order.dose and not course.is_held(start):
            yield f"This lifts the hold on {course.drug.label}. With no time, the new dose stays on hold."
        gap = min(course.interval, replaced[0].interval) / 2
        for first in course.scheduled(start, start + gap)[:1] if course.amount != 0 else ():
            before = timeline.doses([course.drug], first - gap, first)
            if times := [dose.time for dose in before if dose.time < start and dose.order_id != course.id]:
                yield (
                    f"The first dose would follow that of {when(timeline, max(times))}, so it is an extra one. "
                    "With no time, the order starts when the next dose is due."
                )


def _charted_already(timeline: Timeline, dose: Administration) -> Iterator[str]:
    time = dose.given_at.timestamp()
    if any(identity(event) == identity(dose) for event in timeline.record.events if event.kind == dose.kind):
        return
    for drug, _ in ingredients(dose):
        for other in timeline.record.charted.get(drug, []):
            if other.amount != 0 and abs(other.time - time) <= SAME_DOSE:
                yield f"A dose of {drug.label} is charted at {when(timeline, other.time)}. This counts as a second one."
