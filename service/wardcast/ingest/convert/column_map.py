"""The column map: a TOML file that says what a site's own tables hold."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from wardcast.errors import InputError
from wardcast.ingest.tables.events_writer import COLUMNS
from wardcast.record.events import Strict

FIELDS = (*COLUMNS, "frequency", "specimen")
"""The events file's columns, an order's frequency in words, and what a sample is of."""
TO_FILL_IN = "?"
IGNORE = "ignore"
LARGEST_FILE_BYTES = 2**20


def _field(name: str) -> str:
    if name not in FIELDS:
        raise ValueError(f"This is not a column of the events file. Use one of {', '.join(FIELDS)}")
    return name


def _filled(text: str) -> str:
    if text == TO_FILL_IN:
        raise ValueError(f'Replace the "{TO_FILL_IN}", which the draft could not fill in')
    return text


FieldName = Annotated[str, AfterValidator(_field)]
Filled = Annotated[str, AfterValidator(_filled)]


class TableMap(Strict):
    file: str
    """A file's name, or a pattern such as `labs-*.csv`."""
    sheet: str | None = None
    dates: Literal["day_first", "month_first"] | None = None
    thousands: Literal[",", "."] | None = None
    """The mark in a number such as 1,250."""
    columns: dict[FieldName, Filled | Annotated[list[Filled], Field(min_length=1)]]
    """The header of each field. Several, such as a date's and a time's, are joined with a space."""
    fixed: dict[FieldName, Filled] = Field({})
    """What a field is where it has no column, or its cell is empty."""
    wide: dict[str, dict[FieldName, Filled]] = Field({})
    """Columns whose every filled cell is one event's value, with that event's other fields."""
    words: dict[FieldName, dict[str, Filled]] = Field({})
    """By field, the site's words and what they stand for."""

    def headers(self, field: str) -> list[str]:
        written = self.columns.get(field, [])
        return [written] if isinstance(written, str) else written

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = self.columns.keys() | self.fixed.keys()
        if "patient_id" not in self.columns:
            raise ValueError("Name the column of the patient_id")
        if self.wide and "value" in self.columns:
            raise ValueError("A wide table's values are in its wide columns. Give the long part a [[table]] of its own")
        if "kind" not in given and not (self.wide and all("kind" in event for event in self.wide.values())):
            raise ValueError('Give the kind of event, such as kind = "lab" under [table.fixed]')
        return self


class ColumnMap(Strict):
    table: list[TableMap] = Field(min_length=1)


def read_column_map(path: Path) -> ColumnMap:
    if path.stat().st_size > LARGEST_FILE_BYTES:
        raise InputError(f"{path} is too large for a column map, which may have {LARGEST_FILE_BYTES:,} bytes.")
    try:
        return ColumnMap.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    except ValidationError as error:
        faults = {_place(fault["loc"]): fault["msg"].removeprefix("Value error, ") for fault in error.errors()[::-1]}
        raise InputError("\n".join(f"{path}, {place}: {cause}." for place, cause in reversed(faults.items()))) from None


def _place(location: tuple[int | str, ...]) -> str:
    """Such as `table 2, wide.Mg.unit`. Pydantic's names for the branches of a union have brackets."""
    if len(location) < 2 or not isinstance(location[1], int):
        return str(location[0])
    keys = ".".join(part for part in location[2:] if isinstance(part, str) and not part.endswith("]"))
    return f"table {location[1] + 1}{keys and f', {keys}'}"
