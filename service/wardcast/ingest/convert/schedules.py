"""A table's frequency, such as `BID`, as an order's fields."""

from dataclasses import replace
from functools import lru_cache

from wardcast.ingest.dosage.instructions import read_frequency
from wardcast.ingest.dosage.model import Dosage


@lru_cache(maxsize=1024)
def schedule_of(words: str) -> dict[str, object] | None:
    """Empty for a single dose. None if the words say more than when, or cannot be read."""
    if (dosage := read_frequency(words)) is None:
        return None
    if dosage.as_needed:
        return {"as_needed": True}
    if dosage.is_continuous or replace(dosage.without_timing(), over_hours=None) != Dosage():
        return None
    if dosage.days_of_week and not dosage.times_of_day:
        return None
    names = ("times_of_day", "days_of_week") if dosage.times_of_day else ("every_hours",)
    return {name: value for name in (*names, "over_hours") if (value := getattr(dosage, name))}
