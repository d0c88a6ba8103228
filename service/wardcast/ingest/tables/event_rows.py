"""Converts one row of the events file to an event, not yet validated."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import product
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Row, RowError
from wardcast.ingest.tables.values import parse_date, parse_number, parse_time, quoted
from wardcast.record.catalog import find_analyte, plain
from wardcast.record.checks import read_written_value
from wardcast.record.events import EVENT_TYPES, Event, Text
from wardcast.record.units import spelling

OPTIONAL_COLUMNS = (
    *("code", "value", "unit", "route", "reported_at", "end", "every_hours", "hemolyzed", "id", "status", "updated_at"),
    *("comparator", "unreadable", "times_of_day", "as_needed", "replaces", "order_id", "ward"),
    *("over_hours", "days_of_week", "holds", "unsure", "reported"),
)
COLUMN_OF_FIELD = dict.fromkeys(("collected_at", "start", "given_at", "at"), "time") | {
    "analyte": "code",
    "drug": "code",
    "dose": "value",
}
MOST_ROWS_KNOWN = 10_000
TEXT = TypeAdapter(Text)
_ReadCell = Callable[[Row, str], object]
_OWN_CELLS: dict[str, _ReadCell] = {
    **dict.fromkeys(("time", "reported_at", "end", "updated_at"), Row.time),
    **dict.fromkeys(("id", "order_id", "replaces"), lambda row, column: TEXT.validate_python(row.text(column))),
}
"""How to read the cells that fill one field each, and bear on no other."""

Fields = dict[str, Any]
_Choice = TypeVar("_Choice")

# How databases and data frames write an empty cell. In `code`, NA is sodium.
MISSING = frozenset(["na", "n/a", "nan", "nat", "null", "none", "\\n", "<na>", "-", "–", "."])
_MISSING_IN_ANY_CASE = frozenset(
    "".join(each) for word in MISSING for each in product(*zip(word, word.upper(), strict=True))
)
_NUMBER_AND_UNIT = re.compile(r"([^a-zμ]*\d) ?([a-zμ].*)", re.IGNORECASE)
_SEXES = {"f": "female", "m": "male", "u": "unknown", "o": "other", "woman": "female", "man": "male"} | {
    sex: sex for sex in ("female", "male", "other", "unknown")
}
MEASURES: dict[str, tuple[str, dict[str, float]]] = {
    "age": ("age_years", dict.fromkeys(("years", "year", "y", "yr", "yrs", "a", ""), 1.0) | {"months": 1 / 12}),
    "weight": ("weight_kg", {"kg": 1.0, "g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237}),
    "height": ("height_cm", {"cm": 1.0, "m": 100.0, "in": 2.54, "inches": 2.54}),
}


class EventReader:
    """Most rows differ from an earlier one only in their ids and times, and then only those are read."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], tuple[Event, list[tuple[str, str, _ReadCell]]]] = {}

    def event_in(self, row: Row) -> Event:
        """Raises `RowError`, or pydantic's `ValidationError`."""
        cells = row.cells
        if not _MISSING_IN_ANY_CASE.isdisjoint(cells.values()):
            for column in [name for name, text in cells.items() if text in _MISSING_IN_ANY_CASE and name != "code"]:
                del cells[column]
        if "kind" not in cells:
            return _event_in(row)
        layout, content = _layout(*cells)
        if known := self._known.get(key := (row.formats, layout, content(cells))):
            like, own = known
            fields = {}
            try:
                for field, column, read in own:
                    fields[field] = read(row, column)
                return like.changed(**fields)
            except (RowError, ValidationError):
                pass  # reading the whole row names its first fault
        event = _event_in(row)
        if len(self._known) >= MOST_ROWS_KNOWN:
            self._known.clear()
        columns = ((field, COLUMN_OF_FIELD.get(field, field)) for field in event.model_fields_set)
        self._known[key] = (
            event,
            [(field, column, _OWN_CELLS[column]) for field, column in columns if column in _OWN_CELLS],
        )
        return event


@lru_cache(maxsize=256)
def _layout(*filled: str) -> tuple[frozenset[str], Callable[[dict[str, str]], object]]:
    """The columns that a row fills, and what picks out its cells other than ids and times."""
    return frozenset(filled), itemgetter(*sorted({*filled} - {*_OWN_CELLS, "patient_id", "encounter_id"}))


def _event_in(row: Row) -> Event:
    cells = row.cells
    name = _choose(row, "kind", _KIND_NAMES)
    kind = _KINDS[name]
    for column in _BINDING_COLUMNS.intersection(cells) - kind.columns:
        if column not in ("hemolyzed", "as_needed", "reported") or row.boolean(column):
            raise RowError(row.line, f"a row of kind {name} cannot have this. Empty it, or check the kind.", column)
    fields = kind.read(row)
    fields["id"], fields["updated_at"] = cells.get("id"), row.time("updated_at")
    if status := cells.get("status"):
        fields["status"] = _word(status) or status
    filled = {field: value for field, value in fields.items() if value is not None and value != ""}
    return EVENT_TYPES[kind.event].model_validate(filled)


def _lab(row: Row) -> Fields:
    code = row.need("code", row.text)
    try:
        value: float | str | None
        value, unit = _quantity(row)
    except RowError:
        value, unit = row.parse("value", str) or "", row.text("unit")
        has_comparator = re.match(r"[<>=]", value) or (read_written_value(value) and not value[0].isdigit())
        if find_analyte(code) and not has_comparator:
            raise
    unreadable, comparator = row.text("unreadable"), row.text("comparator")
    if value is None and not unreadable and _word(row.text("status")) != "withdrawn":
        raise RowError(row.line, "the result is missing. Fill it in, or remove the row.", "value")
    if isinstance(value, float) and _is_set_aside(code, value, unit):
        value, unreadable = None, f"{value:g} {unit}, which is not possible"
    return {
        "analyte": code,
        "value": value,
        "unit": unit,
        "collected_at": row.need("time", row.time),
        "reported_at": row.time("reported_at"),
        "hemolyzed": row.boolean("hemolyzed"),
        "comparator": None if comparator == "=" else comparator,
        "unreadable": unreadable,
    }


def _is_set_aside(code: str, value: float, unit: str) -> bool:
    """Whether an impossible value, such as a creatinine of 0, is stored as unreadable. For potassium it is refused."""
    analyte = find_analyte(code)
    if analyte is None or analyte.name.startswith("potassium") or (factor := analyte.factor(unit)) is None:
        return False
    return not analyte.possible[0] <= value * factor <= analyte.possible[1]


def _medication(row: Row) -> Fields:
    dose, unit = _quantity(row)
    drug = row.need("code", row.text)
    return {"drug": drug, "dose": dose, "unit": unit, "route": row.text("route"), "end": row.time("end")}


def _order(row: Row) -> Fields:
    return _medication(row) | {
        "start": row.need("time", row.time),
        "every_hours": row.number("every_hours"),
        "times_of_day": row.parse("times_of_day", _clock_times),
        "days_of_week": row.parse("days_of_week", lambda text: re.split(r"[\s;,|]+", text.lower())),
        "over_hours": row.number("over_hours"),
        "holds": row.parse("holds", _holds),
        "as_needed": row.boolean("as_needed"),
        "unsure": row.text("unsure"),
        "reported": row.boolean("reported"),
        "reported_at": row.time("reported_at"),
        "replaces": row.text("replaces"),
    }


def _administration(row: Row) -> Fields:
    return _medication(row) | {"given_at": row.need("time", row.time), "order_id": row.text("order_id")}


def _encounter(row: Row) -> Fields:
    return {"type": _word(row.text("kind")), "at": row.need("time", row.time), "ward": row.text("ward")}


def _procedure(row: Row) -> Fields:
    code = _word(row.need("code", row.text))
    return {"code": code, "start": row.need("time", row.time), "end": row.time("end")}


def _demographic(row: Row) -> Fields:
    names = (*MEASURES, "sex", "birth_date", "indication", "conditions", "monitors")
    names += ("ward", "bed", "deceased_at", "genotypes", "diagnosis")
    code = _choose(row, "code", {name: name for name in names} | {"gender": "sex"})
    text = row.need("value", row.text)
    if code == "diagnosis":
        return {"facts": {}, "diagnosis": text, "at": row.time("time")}
    facts: Fields = {code: text}
    if code in MEASURES:
        facts = _measure(row, code)
    elif code == "sex":
        facts[code] = _choose(row, "value", _SEXES)
    elif code in ("conditions", "monitors"):
        facts[code] = re.split(r"\s*[;,|]\s*", text)
    elif code == "genotypes":
        facts[code] = {gene: kind for gene, _, kind in (part.partition("=") for part in text.split(";"))}
    elif code == "deceased_at":
        facts[code] = row.time("value")
    elif code == "birth_date":
        facts[code] = row.parse("value", lambda cell: parse_date(cell, lambda: row.formats("value")))
    return {"facts": facts, "at": row.time("time")}


def _measure(row: Row, code: str) -> Fields:
    field, factors = MEASURES[code]
    # De-identified records write every age from 90 up in this way.
    is_masked_age = code == "age" and row.text("value").replace(" ", "") in (">89", ">=90", "90+")
    amount, unit = (90.0, "") if is_masked_age else _quantity(row)
    if amount is None or (factor := factors.get(unit.lower())) is None:
        fault = f"{quoted(unit)} is not a unit of {code}" if unit else "the unit is missing"
        raise RowError(row.line, f"{fault}. Use {next(iter(factors))}.", "unit")
    return {field: round(amount * factor, 10)}


def _quantity(row: Row) -> tuple[float | None, str]:
    """The number and its unit, which may stand in the number's cell, as in `25 mg`."""
    unit = row.text("unit")
    try:
        return row.number("value"), unit
    except RowError:
        both = row.parse("value", _NUMBER_AND_UNIT.fullmatch)
        if not both or (unit and spelling(unit) != spelling(both[2])):
            raise
    return row.parse("value", lambda _: parse_number(both[1], lambda: row.formats("value"))), unit or both[2]


def _clock_times(text: str) -> list[str]:
    times = re.split(r"[\s;,|]+", text)
    if not all(re.fullmatch(r"\d\d?:\d\d(:00)?", time) for time in times):
        raise InputError(f"{quoted(text)} is not a list of times of day. Write it like 08:00 20:00.")
    return [time if time[2] == ":" else f"0{time}" for time in times]


def _holds(text: str) -> list[Fields]:
    """Spans written as start/end, with semicolons between them. One that goes on has no end."""
    spans = [[time.strip() for time in span.partition("/")] for span in text.split(";")]
    return [{"start": parse_time(start), "end": parse_time(end) if end else None} for start, _, end in spans]


def _choose(row: Row, column: str, choices: Mapping[str, _Choice]) -> _Choice:
    text = row.need(column, row.text)
    if (choice := choices.get(text) or choices.get(_word(text))) is None:
        known = ", ".join(map(str, dict.fromkeys(choices.values())))
        raise RowError(row.line, f"{quoted(text)} is not known. Use one of {known}.", column)
    return choice


def _word(text: str) -> str:
    return plain(text).replace(" ", "_")


def own_columns(kind: str) -> frozenset[str]:
    """Those that a row of this kind may fill, and some other kind may not."""
    return _KINDS[kind].columns if kind in _KINDS else frozenset()


class _Kind(NamedTuple):
    event: str
    read: Callable[[Row], Fields]
    columns: frozenset[str] = frozenset()
    """Of the columns that change an event's meaning, those that this kind reads."""


_SCHEDULE_COLUMNS = ("every_hours", "times_of_day", "days_of_week", "over_hours", "holds", "as_needed", "replaces")
_KINDS = {
    "lab": _Kind("lab", _lab, frozenset(["hemolyzed", "comparator", "unreadable"])),
    "order": _Kind("order", _order, frozenset(["end", "unsure", "reported", *_SCHEDULE_COLUMNS])),
    "administration": _Kind("administration", _administration, frozenset(["end"])),
    "admit": _Kind("encounter", _encounter),
    "transfer": _Kind("encounter", _encounter),
    "discharge": _Kind("encounter", _encounter),
    "demographic": _Kind("demographic", _demographic),
    "procedure": _Kind("procedure", _procedure, frozenset(["end"])),
}
_KIND_NAMES = {name: name for name in _KINDS}
_BINDING_COLUMNS = frozenset[str]().union(*(kind.columns for kind in _KINDS.values()))
