"""An EHR often leaves a prescription active when it is renewed. Each ends where its renewal starts."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from wardcast.record.events import Order
from wardcast.record.likeness import is_same_drug, on_other_days, same_dosing
from wardcast.record.provenance import BY_MESSAGE
from wardcast.services.records.lookup import Lookup

RENEWED_AFTER = timedelta(days=7)
"""An order for the same dosing that starts this long after another renews it."""
RENEWED_WITH_ANOTHER_DOSE_AFTER = timedelta(days=180)


def renewals(record: Lookup, name: str) -> Iterator[Order]:
    """New versions that make this order replace the one that it renews, and its renewal replace it.

    A message must have brought one of the two, since other senders say themselves what an order replaces.
    """
    if record.history.interfaces.isdisjoint(BY_MESSAGE):
        return
    changes = record.changes_of(name)
    first, last = changes[0], _last(changes)
    if not first.repeats or first.status != "active":
        return
    group, by_message, earlier = record.origin("order", str(first.id)).group, _came_by_message(record, first), []
    for other_name, other in record.orders_like(first).items():
        if abs(other.start - first.start) < RENEWED_AFTER or other.status != "active":
            continue
        origin = record.origin("order", other_name)
        if origin.series or (group and origin.group == group) or not (by_message or _came_by_message(record, other)):
            continue
        if other.start < first.start:
            earlier.append(other)
        elif _is_next(record, other, first, last):
            yield other.changed(replaces=last.id)
    for other in sorted(earlier, key=lambda other: other.start, reverse=True):
        if _is_next(record, first, other, renewed := _last(record.changes_of(str(other.id)))):
            yield first.changed(replaces=renewed.id)
            return


def _is_next(record: Lookup, later: Order, first: Order, last: Order) -> bool:
    """Whether it renews the order with this first and last dosing, and replaces nothing that came after that."""
    name, seen = later.replaces, set()
    while name and name not in seen:
        seen.add(name)
        if (replaced := record.find("order", record.original("order", name))) is None:
            return False
        if replaced.status == "active":
            return _carries_on(first, replaced) and _renews(record, later, last)
        name = replaced.replaces
    return _renews(record, later, last)


def _last(changes: list[Order]) -> Order:
    return next((order for order in reversed(changes) if order.status == "active"), changes[0])


def _with_copies(record: Lookup, order: Order) -> list[str]:
    return [str(order.id), *record.history.ids_by("order", "duplicates", order.id)]


def _came_by_message(record: Lookup, order: Order) -> bool:
    return any(record.origin("order", name).interface in BY_MESSAGE for name in _with_copies(record, order))


def _renews(record: Lookup, later: Order, earlier: Order) -> bool:
    """It is judged as it was prescribed. To stop a renewal does not bring back what it renewed."""
    if not _carries_on(later.changed(end=None), earlier):
        return False
    for name in _with_copies(record, later):
        dosage = record.origin("order", name).dosage
        for version in record.versions("order", name):
            said = version.provenance.said
            forms: list[Any] = [version.event, *(said.parts[dosage - 1 : dosage] if said else ())]
            if any(_carries_on(later.changed(end=form.end), earlier) for form in forms):
                return True
    return False


def _carries_on(later: Order, earlier: Order) -> bool:
    """A short course on top of a lasting order does not, and nor does what a patient says of a prescription."""
    if not (later.repeats and earlier.repeats and is_same_drug(later, earlier)):
        return False
    if on_other_days(later, earlier) or (later.reported and not earlier.reported):
        return False
    if earlier.end and earlier.end <= later.start:
        return False
    outlasts = later.end is None or (earlier.end is not None and later.end >= earlier.end)
    if same_dosing(later, earlier, loosely=True):
        return outlasts and later.start - earlier.start >= RENEWED_AFTER
    is_same_clock = later.times_of_day == earlier.times_of_day
    return bool(outlasts and is_same_clock and later.start - earlier.start >= RENEWED_WITH_ANOTHER_DOSE_AFTER)
