"""The rules that an event must meet to enter a record. Every interface passes its events through `check`."""

import re
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import Any, TypeVar, get_args

from wardcast.errors import InputError
from wardcast.record.catalog import analyte_resembling, dose_matters, drug_resembling, find_analyte, find_drugs
from wardcast.record.courses import route_taken
from wardcast.record.events import EVENT_TYPES, Administration, Demographic, Event, Hold, Lab, Order, Procedure
from wardcast.record.products import is_counted, label_of
from wardcast.record.times import localize

CLOCK_SKEW = timedelta(hours=1)

_COMPARATORS = {
    "": None,
    "=": None,
    "≥": ">=",
    "≤": "<=",
    "=>": ">=",
    "=<": "<=",
    "greater than": ">",
    "more than": ">",
    "above": ">",
    "less than": "<",
    "below": "<",
    "greater than or equal to": ">=",
    "less than or equal to": "<=",
} | {sign: sign for sign in ("<", "<=", ">=", ">")}
_WRITTEN_VALUE = re.compile(r"([^\d+.,-]*?)\s*([+-]?(?:\d+\.?\d*|\.\d+|\d+,\d{1,2}))")

E = TypeVar("E", bound=Event)


def check(event: E, zone: tzinfo | None, now: datetime) -> E:
    """The event with an offset on every time and a written value read. Raises `InputError` if it breaks a rule."""
    checked: Any = event
    for name in _time_fields(event.kind):
        if (time := event.__dict__[name]) and (fixed := localize(time, zone, name)) is not time:
            checked = checked.changed(**{name: fixed})
    match checked:
        case Lab():
            checked = _check_lab(checked, now)
        case Order():
            checked = _check_order(checked, zone)
        case Administration():
            _check_drug(checked)
            _check_span(checked.given_at, checked.end)
            if checked.status == "given":
                _check_past(checked.given_at, now, "given_at", "A dose that is still to come belongs in an order.")
        case Procedure():
            _check_span(checked.start, checked.end)
        case Demographic():
            checked = _check_facts(checked, zone, now)
    result: E = checked
    return result


@cache
def _time_fields(kind: str) -> list[str]:
    return [name for name, field in EVENT_TYPES[kind].model_fields.items() if _holds_a_time(field.annotation)]


def _holds_a_time(annotation: object) -> bool:
    return annotation is datetime or any(map(_holds_a_time, get_args(annotation)))


def read_written_value(text: str) -> tuple[float, str | None] | None:
    """The number and the comparator in a result such as `>6.5` or `04,20`, if it can be read."""
    match = _WRITTEN_VALUE.fullmatch(" ".join(text.casefold().split()))
    if match is None or match[1] not in _COMPARATORS:
        return None
    return float(match[2].replace(",", ".")), _COMPARATORS[match[1]]


def _check_lab(lab: Lab, now: datetime) -> Lab:
    _check_past(lab.collected_at, now, "collected_at", "Check the date and its offset.")
    if lab.reported_at is not None:
        _check_past(lab.reported_at, now, "reported_at", "Check the date and its offset.")
        if lab.reported_at < lab.collected_at - CLOCK_SKEW:
            raise InputError("The result was reported before it was collected. Check both times.", "reported_at")
    analyte = find_analyte(lab.analyte)
    if analyte is None and (meant := analyte_resembling(lab.analyte)):
        raise InputError(f"'{lab.analyte}' is not known, but is close to '{meant}'. Use that name.", "analyte")
    if lab.status == "withdrawn":
        return lab
    if (lab.value is None) == (lab.unreadable is None):
        raise InputError("Send a value, or else the lab's words in `unreadable`.", "value")
    if analyte is None:
        return lab
    if isinstance(lab.value, str):
        lab = _read_lab_text(lab, lab.value)
    if isinstance(lab.value, float):
        factor = analyte.factor(lab.unit)
        if factor is None:
            fault = f"'{lab.unit}' is not a unit of {analyte.name}" if lab.unit else "The unit is missing"
            raise InputError(f"{fault}. Use {' or '.join(analyte.units)}.", "unit")
        low, high = analyte.possible
        if not low <= lab.value * factor <= high:
            raise InputError(
                f"{lab.value:g} {lab.unit} is outside what is possible for {analyte.name} "
                f"({low:g} to {high:g} {analyte.unit}). Check the value and its unit.",
                "value",
            )
    return lab


def _read_lab_text(lab: Lab, text: str) -> Lab:
    read = read_written_value(text)
    if read is None and not re.search(r"\d", text):
        raise InputError(f"'{text}' is not a number. If the lab gave none, send its words in `unreadable`.", "value")
    if read is not None and read[1] and lab.comparator not in (None, read[1]):
        raise InputError(f"'{text}' disagrees with the comparator {lab.comparator}. Send one of them.", "comparator")
    fields = (
        {"value": read[0], "comparator": read[1] or lab.comparator} if read else {"value": None, "unreadable": text}
    )
    return lab.changed(**fields)


def _check_order(order: Order, zone: tzinfo | None) -> Order:
    _check_drug(order)
    _check_span(order.start, order.end)
    if order.every_hours and order.times_of_day:
        raise InputError("Send either `every_hours` or `times_of_day`.", "times_of_day")
    if order.days_of_week and not order.times_of_day:
        raise InputError("`days_of_week` needs `times_of_day`.", "days_of_week")
    if any(time.tzinfo for time in order.times_of_day or ()):
        raise InputError("A time of day is on the site's clock. Leave out its offset.", "times_of_day")
    if order.replaces is not None and order.replaces == order.id:
        raise InputError("An order cannot replace itself. Give the new order its own id.", "replaces")
    holds = tuple(
        Hold(start=localize(hold.start, zone, "holds"), end=hold.end and localize(hold.end, zone, "holds"))
        for hold in order.holds
    )
    for hold in holds:
        _check_span(hold.start, hold.end, "holds")
    return order.changed(holds=holds)


def _check_drug(event: Order | Administration) -> None:
    drugs = find_drugs(event.drug)
    if not drugs and (meant := drug_resembling(event.drug)):
        raise InputError(f"'{event.drug}' is not known, but is close to '{meant}'. Use that name.", "drug")
    if event.dose is None or event.status == "withdrawn":
        return
    if event.unit is None:
        raise InputError("A dose needs its unit, such as mg.", "unit")
    if not drugs or not dose_matters(first := drugs[0]) or route_taken(event) == "local":
        return
    if first.factor(event.unit) is None and not is_counted(event.unit):
        raise InputError(
            f"'{event.unit}' is not a unit of {first.name}. Use {first.unit}, or leave out a dose that is unknown.",
            "unit",
        )
    if drug := label_of(event.drug).exceeded_by(event.dose, event.unit):
        raise InputError(
            f"{event.dose:g} {event.unit} is more than any dose of {drug.name} "
            f"({drug.largest_dose:g} {drug.unit}). Check the dose and its unit.",
            "dose",
        )


def _check_facts(event: Demographic, zone: tzinfo | None, now: datetime) -> Demographic:
    born = event.facts.birth_date
    if born is not None and event.facts.age_years is not None:
        raise InputError("Send either `birth_date` or `age_years`.", "age_years")
    if born is not None and not (born.year >= 1850 and born <= now.date() + timedelta(days=1)):
        raise InputError(f"{born} cannot be a birth date. Check the year.", "birth_date")
    if event.facts.deceased_at is None:
        return event
    died = localize(event.facts.deceased_at, zone, "deceased_at")
    _check_past(died, now, "deceased_at", "Check the date and its offset.")
    return event.changed(facts=event.facts.model_copy(update={"deceased_at": died}))


def _check_past(time: datetime, now: datetime, field: str, cure: str) -> None:
    if time > now + CLOCK_SKEW:
        raise InputError(f"{time.isoformat()} is more than an hour in the future. {cure}", field)


def _check_span(start: datetime, end: datetime | None, field: str = "end") -> None:
    if end is not None and end < start:
        raise InputError("The end is before the start. Check both times.", field)
