"""Running the statements that every request needs.

On SQLite they go straight to the driver, since SQLAlchemy's work around each costs three times SQLite's own.
"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Boolean, CompoundSelect, Connection, Delete, Insert, Select, Update
from sqlalchemy.dialects import sqlite

from wardcast.storage.database import AnyRow, driver_of

Statement = Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]] | Insert | Update | Delete


@dataclass(frozen=True)
class _Slot:
    """Where a parameter's value goes."""

    name: str


class _Prepared(NamedTuple):
    text: str
    parameters: list[Any]
    slots: list[tuple[int, str]]
    """From the last, so that a list which fills one moves none that is still to be filled."""
    as_row: Callable[[Sequence[Any]], Any]


def run(db: Connection, statement: Statement, **values: Any) -> Sequence[AnyRow]:
    """`statement` must be a constant, since it is compiled only once. A list is the value of an `IN`."""
    if db.dialect.name != "sqlite":
        result = db.execute(statement, values)
        return result.all() if result.returns_rows else []
    text, fixed, slots, as_row = _prepared(statement, *values)
    filled = fixed.copy()
    for place, name in slots:
        if not isinstance(value := values[name], list):
            filled[place] = value
            continue
        filled[place : place + 1] = value
        if len(value) != 1:
            *before, after = text.split("?", place + 1)
            text = "?".join(before) + ",".join("?" * len(value)) + after
    return list(map(as_row, driver_of(db).execute(text, filled)))


def run_many(db: Connection, statement: Statement, rows: Sequence[dict[str, Any]]) -> None:
    if len(rows) == 1:
        run(db, statement, **rows[0])
    elif rows:
        db.execute(statement, rows)


@lru_cache(maxsize=64)
def _prepared(statement: Statement, *names: str) -> _Prepared:
    compiled: Any = statement.compile(dialect=sqlite.dialect(), column_keys=list(names))
    slots = {name: [_Slot(name)] if compiled.binds[name].expanding else _Slot(name) for name in names}
    expanded = compiled.construct_expanded_state(slots)
    parameters = list(expanded.positional_parameters)
    places = [(place, each.name) for place, each in enumerate(parameters) if isinstance(each, _Slot)]
    columns = list(statement.exported_columns)
    row: Any = namedtuple("row", [str(column.key) for column in columns], rename=True)  # type: ignore[misc]
    flags = [place for place, column in enumerate(columns) if isinstance(column.type, Boolean)]

    def with_flags(stored: Sequence[Any]) -> Any:
        return row._make(bool(v) if at in flags and v is not None else v for at, v in enumerate(stored))

    return _Prepared(expanded.statement, parameters, places[::-1], with_flags if flags else row._make)
