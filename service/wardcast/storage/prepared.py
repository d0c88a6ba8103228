"""Running the statements that every request needs.

On SQLite they go straight to the driver, since SQLAlchemy's work around each costs three times SQLite's own.
"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Connection, Delete, Select, Update
from sqlalchemy.dialects import sqlite

from wardcast.storage.database import AnyRow

Statement = Select[*tuple[Any, ...]] | Update | Delete


@dataclass(frozen=True)
class _Slot:
    """Where a parameter's value goes."""

    name: str


class _Prepared(NamedTuple):
    text: str
    parameters: Sequence[Any]
    as_row: Callable[[Sequence[Any]], Any]


def run(db: Connection, statement: Statement, **values: Any) -> Sequence[AnyRow]:
    """`statement` must be a constant, since it is compiled only once. A list is the value of an `IN`."""
    lists = {name: value for name, value in values.items() if isinstance(value, list)}
    if db.dialect.name != "sqlite" or any(len(each) != 1 for each in lists.values()):
        result = db.execute(statement, values)
        return result.all() if result.returns_rows else []
    text, parameters, as_row = _prepared(statement, tuple(values), tuple(lists))
    values |= {name: only for name, [only] in lists.items()}
    filled = [values[each.name] if type(each) is _Slot else each for each in parameters]
    driver: Any = db.connection.driver_connection
    return list(map(as_row, driver.execute(text, filled)))


@lru_cache(maxsize=64)
def _prepared(statement: Statement, names: tuple[str, ...], lists: tuple[str, ...]) -> _Prepared:
    slots = {name: [_Slot(name)] if name in lists else _Slot(name) for name in names}
    compiled: Any = statement.compile(dialect=sqlite.dialect())
    expanded = compiled.construct_expanded_state(slots)
    columns = list(statement.selected_columns) if isinstance(statement, Select) else []
    row: Any = namedtuple("row", [str(column.key) for column in columns], rename=True)  # type: ignore[misc]
    flags = [place for place, column in enumerate(columns) if isinstance(column.type, Boolean)]

    def with_flags(stored: Sequence[Any]) -> Any:
        return row._make(bool(v) if at in flags and v is not None else v for at, v in enumerate(stored))

    return _Prepared(expanded.statement, expanded.positional_parameters, with_flags if flags else row._make)
