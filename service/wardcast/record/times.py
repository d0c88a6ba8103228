"""Instants, and the site's clock. Inside a timeline, a time is seconds since the Unix epoch."""

from datetime import UTC, datetime, timezone, tzinfo
from functools import lru_cache

from wardcast.errors import InputError

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0
CLOCKS_AGREE_WITHIN = MINUTE
"""Among the service's machines. A stamp of ours that is further ahead came from a wrong clock, and is stale."""
YEAR = 365.25 * DAY

EARLIEST_YEAR, LATEST_YEAR = 1900, 2300


@lru_cache(maxsize=512)
def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def localize(time: datetime, zone: tzinfo | None, field: str) -> datetime:
    """Give a time its fixed offset: its own, or else the site's where that is beyond doubt."""
    if not EARLIEST_YEAR <= time.year <= LATEST_YEAR:
        raise InputError(f"The year {time.year} is outside {EARLIEST_YEAR} to {LATEST_YEAR}. Check the date.", field)
    if type(time.tzinfo) is timezone:
        return time
    return _on_the_clock(time, zone, field) if time.tzinfo is None else with_fixed_offset(time)


@lru_cache(maxsize=256)
def _on_the_clock(time: datetime, zone: tzinfo | None, field: str) -> datetime:
    if zone is None:
        raise InputError(
            f"{time.isoformat()} has no offset. Add one, such as +01:00 or Z, or set WARDCAST_TIMEZONE.", field
        )
    first, second = time.replace(tzinfo=zone, fold=0), time.replace(tzinfo=zone, fold=1)
    if first.utcoffset() != second.utcoffset():
        happens = "happens twice" if first.timestamp() < second.timestamp() else "does not exist"
        raise InputError(f"{time.isoformat()} {happens} in {zone}, because of the clock change. Add its offset.", field)
    return with_fixed_offset(first)


def with_fixed_offset(time: datetime) -> datetime:
    """Times with the same offset share its zone, which would otherwise be most of their memory."""
    offset = time.utcoffset()
    return time if offset is None or time.tzinfo is UTC else time.replace(tzinfo=_zone_of(offset), fold=0)


_zone_of = lru_cache(maxsize=64)(timezone)
