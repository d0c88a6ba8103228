"""Event ids from what a sender calls an item, and default times for date-only values."""

import hashlib
from datetime import UTC, date, datetime, time, tzinfo
from urllib.parse import quote

LONGEST_PART = 64
HL7_PREFIX = "hl7:"
GENERATED_PREFIX = "fhir:"


def event_id(prefix: str, *parts: str) -> str:
    """The prefix, then the escaped parts joined by colons."""
    escaped = (quote(part.encode(errors="replace"), safe="").replace("~", "%7E") for part in parts)
    longest = min(LONGEST_PART, 160 // len(parts) - 1)
    return prefix + ":".join(part if len(part) <= longest else fingerprint(part) for part in escaped)


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def on_day(day: date, clock: time, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, clock, zone or UTC)


def midday(day: date, zone: tzinfo | None, received_at: datetime) -> datetime:
    """The time assumed for a date-only event: noon, or the start of the day if it was received before noon."""
    noon = on_day(day, time(12), zone)
    return noon if noon <= received_at else on_day(day, time(0), zone)
