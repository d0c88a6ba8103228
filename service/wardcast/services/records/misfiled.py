"""A result or a dose whose FHIR resource has a new subject, and so no longer belongs to the first patient."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from wardcast.record.events import Administration, Event, Lab
from wardcast.record.versions import standing
from wardcast.services.context import Transaction
from wardcast.services.records.staging import SAME_STAMP, TICK
from wardcast.storage import events_by_id
from wardcast.storage.patients import Alias

RESOURCES = ("Observation/", "MedicationAdministration/")


def withdrawals(
    tx: Transaction, aliases: Mapping[str, Alias], taken: Mapping[str, Sequence[Event]]
) -> dict[str, list[Event]]:
    """By patient id, the withdrawals of the outdated versions, whichever order the two arrived in."""
    found: dict[str, list[Event]] = defaultdict(list)
    for patient_id, events in taken.items():
        own = {event.id: event for event in events if event.id and event.id.startswith(RESOURCES)}
        elsewhere = events_by_id.outside(tx.db, aliases[patient_id].record_key, list(own))
        for (other_id, event_id), versions in elsewhere.items():
            mine, other = own[event_id], standing(versions)
            if "withdrawn" in (mine.status, other.status) or _content(mine) != _content(other):
                continue
            for holder, earlier, later in ((other_id, other, mine), (patient_id, mine, other)):
                if _follows(later, earlier):
                    stamp = earlier.updated_at and earlier.updated_at + TICK
                    found[holder].append(earlier.changed(status="withdrawn", updated_at=stamp))
    return found


def _content(event: Event) -> object:
    """What must match besides the id, since two systems may use one id for different events."""
    match event:
        case Lab():
            return event.analyte, event.collected_at, event.value
        case Administration():
            return event.drug, event.given_at, event.dose
    return None


def _follows(later: Event, earlier: Event) -> bool:
    if later.updated_at and earlier.updated_at and abs(later.updated_at - earlier.updated_at) >= SAME_STAMP:
        return later.updated_at > earlier.updated_at
    return later.status == "corrected" != earlier.status
