"""Parses numbers, times and booleans in the formats that people and spreadsheets use."""

import math
import re
from collections.abc import Callable, Set
from datetime import UTC, date, datetime, timedelta, timezone
from enum import Enum, auto
from functools import lru_cache

from wardcast.errors import InputError
from wardcast.record.times import with_fixed_offset


class Format(Enum):
    """A number or date format, inferred from a file's unambiguous cells and applied to its ambiguous ones."""

    DECIMAL_POINT = auto()
    DECIMAL_COMMA = auto()
    THOUSANDS_POINT = auto()
    THOUSANDS_COMMA = auto()
    """These two are never inferred, only stated."""
    CONTINENTAL = auto()
    """The file has the look of a country where a point may group thousands."""
    DAY_FIRST = auto()
    MONTH_FIRST = auto()


THOUSANDS = {".": Format.THOUSANDS_POINT, ",": Format.THOUSANDS_COMMA}
Formats = Callable[[], Set[Format]]

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_SHORT_NUMBER = re.compile(r"\d{1,9}(\.\d\d?)?", re.ASCII)
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?", re.ASCII)
_LONGEST_VALUE = 64

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:[0-5]\d)?", re.ASCII)
_DATE_AND_CLOCK = re.compile(
    r"(?P<date>.+?)(?:t|,? +|:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?)?",
    re.ASCII,
)
_COMPACT_TIME = re.compile(r"(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d)?(z|[+-]\d{4})?", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})", re.ASCII)
_SHORT_YEAR = re.compile(r"\d\d?[-/. ](\d\d?|[a-z]{3})[-/. ]\d\d", re.ASCII)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TIME_EXAMPLE = "Write it like 2026-03-02T06:10:00+01:00."

_ANSWERS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)


def quoted(text: str) -> str:
    """A cell as a message shows it: short, and with control characters spelled out."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def cell_format(text: str) -> Format | None:
    """The format that this cell unambiguously uses, if any."""
    if date := _YEAR_LAST.match(text):
        first, second = int(date[1]), int(date[3])
        return Format.DAY_FIRST if first > 12 >= second else Format.MONTH_FIRST if second > 12 >= first else None
    if len(text) <= _LONGEST_VALUE and _PLAIN_NUMBER.fullmatch(text) and not _DECIMAL_OR_THOUSANDS.fullmatch(text):
        return Format.DECIMAL_COMMA if "," in text else Format.DECIMAL_POINT if "." in text else None
    return None


def parse_number(text: str, formats: Formats = frozenset) -> float:
    """Read a finite number. `formats` is asked only about one like 1,250, which may be a decimal or thousands."""
    if _SHORT_NUMBER.fullmatch(text):
        return float(text)  # the usual case, and much the faster
    digits = text.replace("−", "-") if len(text) <= _LONGEST_VALUE else ""
    if doubtful := _DECIMAL_OR_THOUSANDS.fullmatch(digits):
        for mark, stated in THOUSANDS.items():
            if stated in formats():
                return float(digits.replace(mark, "").replace(",", "."))
        marks = formats() & {Format.DECIMAL_POINT, Format.DECIMAL_COMMA}
        if not marks and Format.CONTINENTAL not in formats():
            marks = {Format.DECIMAL_POINT}
        if marks != {Format.DECIMAL_POINT if doubtful[1] == "." else Format.DECIMAL_COMMA}:
            whole, decimal = digits.replace(doubtful[1], ""), digits.replace(",", ".")
            raise InputError(
                f"{quoted(text)} could be {whole} or {float(decimal):g}. "
                f"Write {whole}, or add a zero ({digits}0) if it is a decimal."
            )
    elif grouped := _GROUPED_NUMBER.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    if not _PLAIN_NUMBER.fullmatch(digits) or not math.isfinite(number := float(digits.replace(",", "."))):
        raise InputError(f"{quoted(text)} is not a number. Write digits alone, like 4.2.")
    return number


def parse_boolean(text: str) -> bool:
    if (answer := _ANSWERS.get(text.lower())) is None:
        raise InputError(f"{quoted(text)} is neither true nor false. Write true or false.")
    return answer


@lru_cache(maxsize=256)
def iso_time(text: str) -> datetime | None:
    """The usual case, and much the faster. The results of one sample share their times."""
    try:
        return with_fixed_offset(datetime.fromisoformat(text)) if _ISO_TIME.fullmatch(text) else None
    except ValueError:
        return None


def parse_time(text: str, formats: Formats = frozenset) -> datetime:
    """Read a date with its time of day. The result is naive if the text has no offset.

    `formats` is asked only about a date like 03/02/2026, whose day and month could be either way round.
    """
    try:
        return iso_time(text) or _spelled_time(text, formats)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{quoted(text)} is not a real time: {error}.") from None


def parse_date(text: str, formats: Formats = frozenset) -> date:
    """Read a date. An export often adds a time of day, which is dropped."""
    lowered = text.lower() if len(text) <= _LONGEST_VALUE else ""
    parts = _DATE_AND_CLOCK.fullmatch(lowered)
    try:
        return date(*_date(parts["date"] if parts else lowered, text, formats, "Write it like 1951-03-02."))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{quoted(text)} is not a real date: {error}.") from None


def _spelled_time(text: str, formats: Formats) -> datetime:
    lowered = text.lower() if len(text) <= _LONGEST_VALUE else ""
    if compact := _COMPACT_TIME.fullmatch(lowered):
        lowered = "{}-{}-{} {}:{}:{}{}".format(*compact.groups("00")[:6], compact[7] or "")
    if not (parts := _DATE_AND_CLOCK.fullmatch(lowered)):
        if _YEAR_FIRST.fullmatch(lowered) or _YEAR_LAST.fullmatch(lowered):
            cause = "has no time of day"
        elif _PLAIN_NUMBER.fullmatch(lowered):
            cause = "is a number, such as a spreadsheet's count of days, and not a date and time"
        elif re.search(r":\d\d (?![ap]m$)[a-z]{2,5}$", lowered):
            cause = "names its zone by letters, which several zones may share"
        else:
            cause = "is not a date and time"
        raise InputError(f"{quoted(text)} {cause}. {_TIME_EXAMPLE}")
    hour = int(parts["hour"])
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with AM or PM the hour must be in 1..12")
        hour = hour % 12 + (12 if parts["half"].startswith("p") else 0)
    zone = UTC if parts["utc"] else None
    if parts["sign"]:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        zone = timezone(offset if parts["sign"] == "+" else -offset)
    year, month, day = _date(parts["date"], text, formats, _TIME_EXAMPLE)
    microsecond = int((parts["fraction"] or "").ljust(6, "0")[:6])
    return datetime(year, month, day, hour, int(parts["minute"]), int(parts["second"] or 0), microsecond, zone)


def _date(day: str, text: str, formats: Formats, cure: str) -> tuple[int, int, int]:
    day = _WEEKDAY.sub("", day)
    if parts := _YEAR_FIRST.fullmatch(day):
        return int(parts[1]), int(parts[2]), int(parts[3])
    if parts := _YEAR_LAST.fullmatch(day):
        first, second, year = int(parts[1]), int(parts[3]), int(parts[4])
        if first == second or max(first, second) > 12:
            return year, min(first, second), max(first, second)
        orders = formats() & {Format.DAY_FIRST, Format.MONTH_FIRST}
        if orders == {Format.DAY_FIRST} or (parts[2] == "." and not orders):
            return year, second, first
        if orders == {Format.MONTH_FIRST}:
            return year, first, second
        raise InputError(f"{quoted(text)} could be day first or month first. {cure}")
    if _SHORT_YEAR.fullmatch(day):
        raise InputError(f"{quoted(text)} has a two-digit year, so its order is unclear. {cure}")
    words = re.findall(r"[a-z]{3,}|\d+", day)
    months = [number for word in words for number, name in enumerate(_MONTHS, 1) if name.startswith(word)]
    numbers = sorted((word for word in words if word.isdigit()), key=len)
    if len(words) == 3 and len(months) == 1 and [len(number) for number in numbers] in ([1, 4], [2, 4]):
        return int(numbers[1]), months[0], int(numbers[0])
    raise InputError(f"{quoted(text)} is not a date. {cure}")
