"""The lines of a table's file: text, gzipped text, or a workbook's sheet. The file's name says which."""

import csv
import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path

from wardcast.errors import InputError

MAX_LINE_CHARS = 100_000
MAX_WORKBOOK_BYTES = 50_000_000
"""A sheet is held in memory whole, unlike text."""
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SPREADSHEET_ROWS = 1_048_576
_LARGEST_EXACT = 1e15
"""Spreadsheets keep 15 digits of a number."""
_LINES_PER_REPORT = 500

Line = tuple[int, str]
Progress = Callable[[float], None]


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def refuse_workbook_name(output: Path) -> None:
    if is_workbook(output):
        raise InputError(f"{output} would hold CSV, and not a workbook. End its name in .csv.")


def text_lines(path: Path, on_progress: Progress = lambda _: None) -> Iterator[Line]:
    with path.open("rb") as raw:
        size = path.stat().st_size if raw.seekable() else 0
        binary = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        number = 0
        try:
            with io.TextIOWrapper(binary, encoding="utf-8-sig") as file:
                for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARS + 1), ""), 1):
                    if len(line) > MAX_LINE_CHARS:
                        limit = f"a line may have at most {MAX_LINE_CHARS:,} characters."
                        raise InputError(f"{path}, line {number}: {limit}")
                    if size and number % _LINES_PER_REPORT == 1:
                        on_progress(raw.tell() / size)
                    yield number, line
        except UnicodeDecodeError:
            raise InputError(
                f'{path} is not UTF-8 text. Save it again as "CSV UTF-8". '
                "The name of a gzipped file must end in .gz, and a workbook's in .xlsx, .xls or .ods."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} is not a whole gzip file ({error}). Copy or download it again.") from None
    if number == SPREADSHEET_ROWS:
        raise InputError(
            f"{path} has exactly {number:,} lines, where a spreadsheet cuts a file short. "
            "Use the original, or if this one is whole, add an empty line."
        )


def read_sheets(path: Path) -> dict[str, list[str]]:
    """Each visible sheet that holds anything, by name, as tab-separated lines: one for each row from the first."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(f'{path} is larger than {MAX_WORKBOOK_BYTES // 10**6} MB. Save it as "CSV UTF-8".')
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                sheet.name: _sheet_lines(
                    book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
                )
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise InputError(f"{path} cannot be opened as a workbook ({error}). Save it again, with no password.") from None
    return {name: lines for name, lines in sheets.items() if lines}


def _sheet_lines(rows: Sequence[Sequence[object]]) -> list[str]:
    # A workbook does not tell a date from its midnight, so the column's other cells decide.
    timed = {position for row in rows for position, cell in enumerate(row) if isinstance(cell, datetime)}
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [_cell_text(cell, position in timed) for position, cell in enumerate(row)] for row in rows
    )
    return text.getvalue().split("\n")[:-1]


def _cell_text(cell: object, timed: bool) -> str:
    match cell:
        case datetime():
            # Times are stored as fractions of a day, so 06:00 may come back as 05:59:59.999.
            return (cell + timedelta(milliseconds=500)).replace(microsecond=0).isoformat()
        case date():
            return datetime.combine(cell, time()).isoformat() if timed else cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(cell.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case float() | int() if abs(cell) >= _LARGEST_EXACT:
            return f"{cell:.14E}"
        case float():
            return f"{cell:.15g}"
        case _:
            return " ".join(str(cell).splitlines())
