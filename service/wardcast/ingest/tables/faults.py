"""Bad rows, summed up for a person: the first few, a count by cause, and every one in a file."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from wardcast.ingest.tables.delimited import RowError, table_writer

MOST_LISTED = 20
MOST_CAUSES = 200
_PARTICULARS = re.compile(r"""(?<!\w)('.*?'|".*?")(?!\w)|\d[\d.,:T+-]*""")


class Fault(NamedTuple):
    file: str
    line: int | None
    column: str | None
    cause: str

    @classmethod
    def of(cls, file: Path, error: RowError) -> "Fault":
        return cls(str(file), error.line, error.field, error.cause)

    def __str__(self) -> str:
        place = f"line {self.line}{f', column {self.column}' if self.column else ''}: " if self.line else ""
        return f"{self.file}: {place}{self.cause}" if self.file else self.cause


class Faults(ExitStack):
    """Use it in a `with` block. With no `path`, a private temporary file is written once there are too many to list."""

    def __init__(self, path: Path | None = None) -> None:
        super().__init__()
        self.count = 0
        self._path = path
        self._write = self.enter_context(table_writer(path, Fault._fields)) if path else None
        self._first: list[Fault] = []
        self._counts: Counter[tuple[str | None, str]] = Counter()
        self._examples: dict[tuple[str | None, str], Fault] = {}

    def add(self, fault: Fault) -> None:
        self.count += 1
        if self.count <= MOST_LISTED:
            self._first.append(fault)
        elif self._write is None:
            handle, name = tempfile.mkstemp(".csv", "wardcast-faults-")
            os.close(handle)
            self._path = Path(name)
            self._write = self.enter_context(table_writer(self._path, Fault._fields))
            self._write(self._first)
        if self._write:
            self._write([fault])
        kind = fault.column, _PARTICULARS.sub("", fault.cause)
        if kind in self._examples or len(self._examples) < MOST_CAUSES:
            self._examples.setdefault(kind, fault)
            self._counts[kind] += 1

    def summary(self) -> Iterable[str]:
        if self.count <= MOST_LISTED:
            return map(str, self._first)
        commonest = self._counts.most_common(MOST_LISTED)
        rest = self.count - sum(count for _, count in commonest)
        return [
            f"{self.count:,} rows could not be read. By cause, with the first of each:",
            *(f"{count:>9,} × {self._examples[kind]}" for kind, count in commonest),
            *([f"{rest:>9,} with rarer causes"] if rest else []),
            f"Every one is in {self._path}, which may hold patient data.",
        ]
