"""Event ids, which say which door an event came by, and the times that senders give only a date."""

import hashlib
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from urllib.parse import quote

LONGEST_PART = 64
HL7_PREFIX = "hl7:"
GENERATED_PREFIX = "fhir:"
_PREFIXES = (
    HL7_PREFIX,
    GENERATED_PREFIX,
    "Encounter/",
    "Observation/",
    "MedicationRequest/",
    "MedicationAdministration/",
)


def event_id(prefix: str, *parts: str) -> str:
    """The parts, joined by colons, which none of them then holds."""
    escaped = (quote(part.encode(errors="replace"), safe="").replace("~", "%7E") for part in parts)
    longest = min(LONGEST_PART, 160 // len(parts) - 1)
    return prefix + ":".join(part if len(part) <= longest else fingerprint(part) for part in escaped)


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def is_from_other_interface(one_id: str, other_id: str) -> bool:
    """Whether the other id is from another door than ours, so that they may be two names of one event."""
    return not other_id.startswith(_prefix_of(one_id))


@lru_cache(maxsize=16)
def _prefix_of(own_id: str) -> str:
    return next(prefix for prefix in _PREFIXES if own_id.startswith(prefix))


def minute(moment: datetime) -> int:
    return int(moment.timestamp() // 60)


def on_day(day: date, clock: time, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, clock, zone or UTC)


def midday(day: date, zone: tzinfo | None, received_at: datetime) -> datetime:
    """For what happened at some time on a day: its noon, or its start while that noon is still to come."""
    noon = on_day(day, time(12), zone)
    return noon if noon <= received_at else on_day(day, time(0), zone)
