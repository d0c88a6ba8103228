"""Reads delimited text and workbooks as people save them, and writes CSV safe from formula injection.

    table = Table(path, required=["id", "value"], optional=["time"])
    for row in table:
        value = row.number("value")  # None if the cell is empty; raises RowError, which names the line

A fault of the whole file raises `InputError` from `Table(...)` or from the loop. A fault of one row raises `RowError`
from that row's methods, so the caller may report it and read on.
"""

import csv
import gzip
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from datetime import datetime
from difflib import SequenceMatcher
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from wardcast.errors import InputError
from wardcast.ingest.tables.sources import Line, is_workbook, read_sheets, refuse_workbook_name, text_lines
from wardcast.ingest.tables.values import Format, cell_format, iso_time, parse_boolean, parse_number, parse_time, quoted

MAX_COLUMNS = 1_000
MAX_LINES_ABOVE_HEADER = 50
MAX_LINES_PER_ROW = 20
SEPARATORS = ",;\t|"

_Value = TypeVar("_Value")
_COMMON_WORDS = frozenset(["days", "over"])
"""Too common in other columns' names to suggest the column that they begin."""
_SPLIT_DECIMAL = re.compile(r"(^|,)\d+,\d+(,|$)")
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d{4}")
_FORMULA = re.compile(r"'*([\t\r\n]|\s*[=@]|\s*[+-](?![\d.]*$))")
"""Text that a spreadsheet would run, after any apostrophes. Writing adds one, and reading takes one off."""


class RowError(InputError):
    """A fault in one row. `field` is its column, where the fault lies in one cell."""

    def __init__(self, line: int, cause: str, field: str | None = None) -> None:
        super().__init__(f"line {line}{f', column {field}' if field else ''}: {cause}", field)
        self.line = line
        self.cause = cause


class Row:
    """One row. A column that the file lacks reads like an empty cell."""

    __slots__ = ("_cells", "_fault", "formats", "line")

    def __init__(
        self, formats: Callable[[str], Set[Format]], line: int, cells: dict[str, str], fault: str | None = None
    ) -> None:
        self.line = line
        self.formats = formats
        self._cells = cells
        self._fault = fault

    @property
    def cells(self) -> dict[str, str]:
        """The cells that are not empty, by column."""
        if self._fault:
            raise RowError(self.line, self._fault)
        return self._cells

    def as_written(self) -> tuple[dict[str, str], str | None]:
        """The cells, and any fault of the whole row."""
        return self._cells, self._fault

    def text(self, column: str) -> str:
        return (self.cells if self._fault else self._cells).get(column, "")

    def number(self, column: str) -> float | None:
        if column not in self._cells and not self._fault:
            return None
        return self.parse(column, lambda text: parse_number(text, lambda: self.formats(column)))

    def time(self, column: str) -> datetime | None:
        """The cell's time, which is naive if it has no offset."""
        if not (text := self.text(column)):
            return None
        return iso_time(text) or self.parse(column, partial(parse_time, formats=partial(self.formats, column)))

    def boolean(self, column: str) -> bool | None:
        return self.parse(column, parse_boolean)

    def parse(self, column: str, parser: Callable[[str], _Value]) -> _Value | None:
        """Apply `parser` to the cell unless it is empty, and give its `InputError` this line and column."""
        if not (text := self.text(column)):
            return None
        try:
            return parser(text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_KEEP_POWERS)))
        except InputError as error:
            raise RowError(self.line, str(error), column) from None

    def need(self, column: str, read: Callable[[str], _Value | None]) -> _Value:
        """A cell that must be filled, as in `row.need("value", row.number)`."""
        if (value := read(column)) is None or value == "":
            raise RowError(self.line, "the cell is empty. Fill it in.", column)
        return value


# NFKC turns full-width digits into plain ones, but it would also turn 10³ into 103.
_KEEP_POWERS = str.maketrans({power: f"^{power}" for power in "⁰¹²³⁴⁵⁶⁷⁸⁹"})


class Table:
    """A UTF-8 file of delimited text, gzipped or not, or a workbook's sheet, read once, a row at a time.

    Header names match whatever their letter case, spaces and punctuation; `aliases` maps further names to columns.
    With `keep_others`, columns that were not asked for are read too, under their names as written. Otherwise they are
    listed in `ignored`, and one that resembles an optional column which the file lacks is refused as a likely typo.
    Of a workbook, the one sheet that has the columns is read, unless `sheet` names it.
    """

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        aliases: Mapping[str, str] | None = None,
        keep_others: bool = False,
        separators: str = SEPARATORS,
        sheet: str | None = None,
    ) -> None:
        self.path = path
        self.share_read = 0.0
        """From 0 to 1, for a progress bar."""
        self._known = {_squash(name): name for name in (*required, *optional)}
        self._known |= {_squash(alias): name for alias, name in (aliases or {}).items()}
        self._sheet: list[str] | None = None
        if is_workbook(path):
            self._sheet, separators = self._choose_sheet(required, sheet), "\t"
        self._lines = self._open(self._note_progress)
        self._header_line, self._separator, self.header = self._find_header(self._lines, required, separators)
        if len(self.header) > MAX_COLUMNS:
            raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Remove those that are not needed.")
        self._names = [self._known.get(_squash(name), name) for name in self.header]
        if repeated := [name for name in self._known.values() if self._names.count(name) > 1] + [
            name for name in self._names if keep_others and name and self._names.count(name) > 1
        ]:
            raise InputError(
                f"{path}, line {self._header_line}: column {quoted(repeated[0])} is there twice. Keep one."
            )
        others = [name for name in self._names if name and _squash(name) not in self._known]
        self.ignored = [] if keep_others else others
        self.columns = [name for name in self._names if name and name not in self.ignored]
        self._refuse_typos([name for name in optional if name not in self.columns])

    def __iter__(self) -> Iterator[Row]:
        names, width, ignored, formats = self._names, len(self._names), self.ignored, self.formats
        for line, cells in _records(self._lines, self._separator):
            if cells is None:
                yield Row(formats, line, {}, 'a quotation mark is not closed. Close it, or write "" for one in a text.')
            elif any(cells) and cells != self.header:
                filled = {}
                for name, cell in zip(names, cells):  # noqa: B905 (a row may be short, and the keyword is slow)
                    if cell:
                        filled[name] = cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell
                for name in ignored:
                    filled.pop(name, None)
                yield Row(
                    formats, line, filled, self._misalignment(cells) if len(cells) > width or "" in filled else None
                )

    def formats(self, column: str) -> Set[Format]:
        """The decimal marks used in this column, and what the file as a whole shows."""
        return self._formats[column] | self._formats[None]

    @cached_property
    def _formats(self) -> dict[str | None, set[Format]]:
        found: dict[str | None, set[Format]] = defaultdict(set)
        format_of = lru_cache(maxsize=1024)(cell_format)
        # Between commas, and in a workbook's numbers, the decimal mark is a point in any country.
        may_be_continental, is_continental = self._separator != "," and self._sheet is None, self._separator == ";"
        if self.path.is_file():  # a pipe cannot be read twice
            for _, cells in _records(islice(self._open(lambda _: None), self._header_line, None), self._separator):
                for name, cell in zip(self._names, cells or (), strict=False):
                    if (used := format_of(cell) if cell else None) and name not in self.ignored:
                        found[None if used in (Format.DAY_FIRST, Format.MONTH_FIRST) else name].add(used)
                    if may_be_continental and not is_continental:
                        is_continental = used is Format.DECIMAL_COMMA or bool(_DOTTED_DATE.match(cell))
        if may_be_continental and is_continental:
            found[None].add(Format.CONTINENTAL)
        return found

    def _note_progress(self, share: float) -> None:
        self.share_read = share

    def _open(self, on_progress: Callable[[float], None]) -> Iterator[Line]:
        return text_lines(self.path, on_progress) if self._sheet is None else _sheet_lines(self._sheet, on_progress)

    def _choose_sheet(self, required: Sequence[str], name: str | None) -> list[str]:
        sheets = read_sheets(self.path)
        if name is not None:
            if name not in sheets:
                raise InputError(f"{self.path} has no sheet {quoted(name)}. It has {', '.join(map(quoted, sheets))}.")
            return sheets[name]
        fitting = []
        for title, lines in sheets.items():
            with suppress(InputError):
                self._find_header(enumerate(lines, 1), required, "\t")
                fitting.append(title)
        if len(fitting) > 1:
            raise InputError(
                f"{self.path}: sheets {' and '.join(map(quoted, fitting))} could each be the table. "
                "Keep one, or save each as a file of its own."
            )
        return sheets[fitting[0]] if fitting else max(sheets.values(), key=len, default=[])

    def _find_header(
        self, lines: Iterator[Line], required: Sequence[str], separators: str
    ) -> tuple[int, str, list[str]]:
        above: list[Line] = []
        nearest: tuple[int, set[str]] = (0, set())
        for number, line in islice(lines, MAX_LINES_ABOVE_HEADER + 1):
            splits = {separator: _split(line, separator) or [] for separator in separators}
            found = {
                separator: {self._known[key] for key in map(_squash, cells) if key in self._known}
                for separator, cells in splits.items()
            }
            separator = max(separators, key=lambda separator: (len(found[separator]), len(splits[separator])))
            if found[separator].issuperset(required) and (found[separator] or not self._known) and line.strip():
                self._refuse_data_above(above, separator, len(splits[separator]))
                return number, separator, splits[separator]
            if len(found[separator]) > len(nearest[1]):
                nearest = number, found[separator]
            above.append((number, line))
        wanted = ", ".join(required or self._known.values())
        if not any(line.strip() for _, line in above):
            raise InputError(f"{self.path} is empty. It needs a header with the columns {wanted}.")
        if not nearest[1]:
            raise InputError(f"{self.path} has no header near its top. Add a line that names the columns {wanted}.")
        missing = ", ".join(name for name in required if name not in nearest[1])
        raise InputError(f"{self.path}, line {nearest[0]}: the header lacks {missing}. It needs the columns {wanted}.")

    def _refuse_data_above(self, above: list[Line], separator: str, width: int) -> None:
        for number, line in above:
            cells = [cell for cell in _split(line, separator) or [] if cell]
            if len(cells) > max(2, width / 4) and any(cell[0].isdigit() for cell in cells):
                raise InputError(
                    f"{self.path}, line {number}: this looks like data above the header. Move or delete it."
                )

    def _refuse_typos(self, absent: list[str]) -> None:
        for name in self.ignored:
            for column in absent:
                if _resembles(name, column):
                    raise InputError(
                        f"{self.path}, line {self._header_line}: column {quoted(name)} is not known. "
                        f"Rename it to {column} if that is what it holds, or else remove it.",
                        column,
                    )

    def _misalignment(self, cells: list[str]) -> str | None:
        """Why a row's cells do not line up with the header. Spare empty cells at its end are harmless."""
        width = len(self._names)
        if any(cells[width:]) or (
            len(cells) > width and self._separator == "," and _SPLIT_DECIMAL.search(",".join(cells))
        ):
            return (
                f"the row has {len(cells)} cells and the header {width}. "
                f"Put quotation marks around any value that holds {self._separator!r}."
            )
        # Data frames write their row numbers in a first column with no name.
        for position, (name, cell) in enumerate(zip(self._names, cells, strict=False), 1):
            if cell and not name and not (position == 1 and cell.isdigit()):
                return f"cell {position} holds {quoted(cell)}, but its column has no name. Name it in the header."
        return None


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with table_writer(path, columns) as write:
        write(rows)


@contextmanager
def table_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """Write CSV. Times become ISO 8601, and text that a spreadsheet would run gets an apostrophe before it.

    A name that ends in .gz is gzipped.
    """
    refuse_workbook_name(path)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, columns))
        yield lambda rows: writer.writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: object) -> object:
    if isinstance(cell, datetime):
        return cell.isoformat()
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _sheet_lines(sheet: list[str], on_progress: Callable[[float], None]) -> Iterator[Line]:
    for line in enumerate(sheet, 1):
        on_progress(line[0] / len(sheet))
        yield line


def _records(lines: Iterator[Line], separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's first line and its cells, or None if its quotes do not close: a stray quote spoils one line only."""
    ahead: deque[Line] = deque()
    while line := ahead.popleft() if ahead else next(lines, None):
        number, text = line
        if (cells := _split(text, separator)) is None:
            ahead.extend(islice(lines, MAX_LINES_PER_ROW - 1 - len(ahead)))
            closing = next((index for index, (_, more) in enumerate(ahead, 1) if more.count('"') % 2), 0)
            rest = [more for _, more in islice(ahead, closing)]
            if rest and (cells := _split(text + "".join(rest), separator)) is not None:
                ahead = deque(islice(ahead, closing, None))
        yield number, cells


def _split(text: str, separator: str) -> list[str] | None:
    if separator != " " and '"' not in text:
        cells = text.split(separator)  # the usual case, and much the faster
    else:
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return None
    if text.isascii():
        return list(map(str.strip, cells))
    return [unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b") for cell in cells]


def _squash(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _resembles(name: str, column: str) -> bool:
    """Whether `name` is `column` misspelled, cut short, or with another word added."""
    written, meant = _squash(name), _squash(column)
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    if written in _COMMON_WORDS:
        return False
    return (
        sorted(written) == sorted(meant)
        or column.split("_")[0].casefold() in set(map(str.casefold, words)) - _COMMON_WORDS
        or (len(written) >= 4 and meant.startswith(written))
        or (len(written) <= 2 * len(meant) and SequenceMatcher(None, written, meant).ratio() >= 0.75)
    )
