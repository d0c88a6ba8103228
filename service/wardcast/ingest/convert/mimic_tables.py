"""MIMIC-IV's tables, read once each and regrouped on disk by patient."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from wardcast.errors import InputError
from wardcast.ingest.convert.conversion import Conversion, table_name
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.events_file import identifier
from wardcast.ingest.tables.faults import Fault
from wardcast.ingest.tables.scratch import Scratch
from wardcast.ingest.tables.values import quoted

_IDS = ("subject_id", "hadm_id", "itemid", "pharmacy_id")
_MISSING = frozenset(["NULL", "NA", "NaN", "nan", "\\N"])


class Layout(NamedTuple):
    columns: str
    """Those that are read, beside subject_id."""
    wanted: Callable[[Row], object] = lambda _: True
    without: str | None = None
    """What is lost without this table. None if it is required."""


@dataclass
class MimicTables:
    conversion: Conversion
    files: dict[str, Path]

    @classmethod
    def find(cls, conversion: Conversion, layouts: dict[str, Layout]) -> "MimicTables":
        files: dict[str, Path] = {}
        for file in conversion.tables():
            if (name := table_name(file)) in (*layouts, "d_items") and files.setdefault(name, file) != file:
                raise InputError(f"{files[name]} and {file} are the same table. Keep one.")
        absent = {name: layout.without for name, layout in layouts.items() if name not in files}
        required = [name for name, loss in absent.items() if loss is None]
        if required := required + ["d_items"] * ("inputevents" in files and "d_items" not in files):
            raise InputError(
                f"These tables are missing: {', '.join(required)}. Name the folder that holds hosp and icu."
            )
        conversion.notes += [f"There is no table {name}, so there are no {loss}." for name, loss in absent.items()]
        return cls(conversion, files)

    def item_labels(self) -> dict[str, str]:
        rows = Table(self.files["d_items"], ["itemid", "label"]) if "d_items" in self.files else ()
        try:
            return {_tidy(row).text("itemid"): row.text("label") for row in rows}
        except RowError as error:
            raise InputError(f"{self.files['d_items']}, {error}") from None

    def by_patient(self, layouts: dict[str, Layout]) -> Iterator[tuple[str, dict[str, list[Row]]]]:
        """Each patient's wanted rows, by table. Reading counts for half of the progress."""
        tables = {
            name: Table(self.files[name], ["subject_id", *layout.columns.split()])
            for name, layout in layouts.items()
            if name in self.files
        }
        sizes = {table: table.path.stat().st_size for table in tables.values()}

        def report() -> None:
            read = sum(table.share_read * size for table, size in sizes.items())
            self.conversion.on_progress(read / sum(sizes.values()) / 2)

        with closing(Scratch()) as scratch:
            for name, table in tables.items():
                rows = self._wanted(table, layouts[name], report)
                scratch.add((row.text("subject_id"), (name, row.line, row.cells)) for row in rows)
            for patient_id, items, share in scratch.groups():
                found: dict[str, list[Row]] = defaultdict(list)
                for name, line, cells in items:
                    found[name].append(Row(tables[name].formats, line, cells))
                yield patient_id, found
                self.conversion.on_progress((1 + share) / 2)

    def _wanted(self, table: Table, layout: Layout, report: Callable[[], None]) -> Iterator[Row]:
        row = None
        for row in table:
            if row.line % 5000 == 0:
                report()
            try:
                if layout.wanted(_tidy(row)):
                    row.need("subject_id", row.text)
                    yield row
            except RowError as error:
                self.conversion.faults.add(Fault.of(table.path, error))
        if row is None:
            self.conversion.notes.append(f"{table.path} has no rows, so all that it should hold is missing.")


def _tidy(row: Row) -> Row:
    """Undoes what a data frame does to empty cells and to whole numbers."""
    cells = row.cells
    for column in [column for column, text in cells.items() if text in _MISSING]:
        del cells[column]
    for column in _IDS:
        if not cells.get(column, "0").isdigit():
            cells[column] = identifier(row, column).removesuffix(".0")
            if not cells[column].isdigit():
                raise RowError(row.line, f"{quoted(cells[column])} is not an id. Write its digits alone.", column)
    return row


def time_in(row: Row, column: str) -> datetime:
    """Times are on the hospital's clock in shifted years, where no clock change is known. They are written as UTC."""
    return row.need(column, row.time).replace(tzinfo=UTC)


def optional_time_in(row: Row, column: str) -> datetime | None:
    return time_in(row, column) if row.text(column) else None
