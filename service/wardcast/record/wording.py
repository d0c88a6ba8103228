"""How every message, card and page writes results, times, chances and lists."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from wardcast.record.catalog import Drug
from wardcast.record.readings import Doubt
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, to_datetime

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def day(moment: datetime, with_year: bool = True) -> str:
    return f"{moment.day} {MONTHS[moment.month - 1]}" + (f" {moment.year}" if with_year else "")


def date_of(timeline: Timeline, time: float) -> str:
    return day(_on_site_clock(timeline.record.zone, time))


def when(timeline: Timeline, time: float) -> str:
    """A date and a time on the site's clock. It does not change as time passes, so an alert's text stays true."""
    return _written(time, timeline.record.zone, to_datetime(timeline.as_of).year)


@lru_cache(maxsize=64)
def _written(time: float, zone: tzinfo | None, this_year: int) -> str:
    moment = _on_site_clock(zone, time)
    date = day(moment, moment.year != this_year)
    return f"{date} {moment.hour:02}:{moment.minute:02} {moment.tzname()}"


def _on_site_clock(zone: tzinfo | None, time: float) -> datetime:
    return to_datetime(time).astimezone(zone or UTC)


def whole_days(seconds: float) -> str:
    days = int(seconds // DAY)
    return {0: "less than a day", 1: "1 day"}.get(days, f"{days} days")


def level(value: float) -> str:
    """One decimal, or two where the second matters."""
    return f"{value:.2f}".removesuffix("0")


def reading(result: Result) -> str:
    return f"{result.comparator or ''}{level(result.value)} {result.unit}"


def quoted(result: Result, doubt: Doubt | None) -> str:
    """Whatever quotes a doubtful result says why it is doubtful."""
    return f"{reading(result)} ({doubt.label})" if doubt else reading(result)


def chance(probability: float) -> str:
    """A forecast is never certain, so it is never written as 0% or 100%."""
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def how_often(every_hours: float) -> str:
    per_week = 7 * 24 / every_hours
    if usual := {12.0: "twice daily", 24.0: "daily", 48.0: "every other day", 168.0: "once a week"}.get(every_hours):
        return usual
    if every_hours < 48:
        return f"every {every_hours:.3g} h"
    is_weekly = per_week > 1 and math.isclose(per_week, round(per_week))
    return f"{per_week:.0f} times a week" if is_weekly else f"every {every_hours / 24:.3g} days"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def drug_names(drugs: Iterable[Drug]) -> str:
    return listed(sorted({drug.label for drug in drugs}))
