"""One event through two interfaces. The first to arrive counts; the other is kept as its copy, and can change it."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from wardcast.record.catalog import find_analyte
from wardcast.record.courses import courses_from, first_due
from wardcast.record.events import Administration, Encounter, Event, Lab, Order, Procedure
from wardcast.record.likeness import (
    amount_of,
    ended,
    is_same_drug,
    minute,
    same_dosing,
    same_frequency,
    same_result,
)
from wardcast.record.provenance import BY_MESSAGE
from wardcast.services.records.lookup import ONE_MINUTE, Lookup

SAME_ORDER_WITHIN = timedelta(days=1)
SAME_SINGLE_DOSE_WITHIN = timedelta(hours=1)
SAME_TYPED_TIME_WITHIN = timedelta(minutes=15, seconds=1)
"""A time that a person typed is seldom the feed's to the minute."""
_FINALITY = {"preliminary": 0, "final": 1, "corrected": 2}
_NOT_DOSING = frozenset(["id", "updated_at", "start", "end", "holds", "replaces", "status"])


class Match(NamedTuple):
    original: str | None = None
    """The stored event of which the new one is a copy."""
    copies: tuple[str, ...] = ()
    """Or else the stored events that become copies of the new one, since it says more than they do."""


def match(record: Lookup, event: Event) -> Match:
    """What an event with a new id duplicates."""
    if record.history.interfaces <= {record.interface}:
        return Match()
    match event:
        case Lab():
            return _match_result(record, event)
        case Administration():
            return _match_dose(record, event)
        case Order():
            return Match(match_order(record, event))
        case Encounter():
            moves = _unsent(record, event).items()
            alike = (name for name, other in moves if other.type == event.type and _agree(other.ward, event.ward))
            return Match(next(alike, None))
        case Procedure():
            procedures = _unsent(record, event).items()
            return Match(next((name for name, other in procedures if other.code == event.code), None))
    return Match()


def combined(record: Lookup, name: str, copy: Event) -> list[Event]:
    """New versions of the stored event, with what its new copy adds. A copy never undoes a correction or a stop."""
    original = record.find(copy.kind, name)
    if original.status == "withdrawn":
        return []
    if copy.status == "withdrawn":
        return revised(record, name, copy.changed(status=original.status), copy)
    match copy:
        case Lab():
            is_later = _FINALITY[copy.status] > _FINALITY[original.status]
            if same_result(original, copy):
                status = copy.status if original.status == "preliminary" else original.status
                return [original.changed(status=status, hemolyzed=original.hemolyzed or copy.hemolyzed)]
            is_other_correction = copy.status == "corrected" and not _was_ever(record, name, copy)
            return [copy.changed(id=name)] if is_later or is_other_correction else []
        case Administration() if copy.status == "not_given" and original.status == "given":
            return revised(record, name, copy.changed(status="given"), copy)
        case Administration():
            return [_filled(original, copy, "route", "end")]
        case Order():
            if not _was_ever(record, name, copy) or (amount_of(original) is None and amount_of(copy) is not None):
                original = original.changed(**{field: value for field, value in copy if field not in _NOT_DOSING})
            holds = original.holds if not copy.holds else tuple(dict.fromkeys((*original.holds, *copy.holds)))
            order = _filled(original, copy, "route", "replaces", "over_hours").changed(holds=holds)
            if copy.end is None:
                return [order]
            return [
                order.changed(end=max(order.start, min(copy.end, order.end or copy.end))),
                *_ends(record, name, copy),
            ]
    return [_filled(original, copy, "ward" if isinstance(copy, Encounter) else "end")]


def later_dosing(record: Lookup, name: str, copy: Order) -> Order | None:
    """If a new copy is an earlier state of a message's order: the stored dosing, from when it took the copy's place."""
    if copy.status == "withdrawn" or not copy.repeats:
        return None
    stored, versions = record.find("order", name), record.versions("order", name)
    stamps = [said.stamp for version in versions if (said := version.provenance.said) and said.parts and said.stamp]
    if not (stamps and copy.updated_at and copy.updated_at < min(stamps)) or _was_ever(record, name, copy):
        return None
    start = first_due(copy, min(stamps), record.zone)
    is_last = len(record.changes_of(name)) == 1 and (stored.end is None or start < stored.end)
    return stored.changed(id=record.next_change_id(name), start=start, replaces=name) if is_last else None


def typed_copy(record: Lookup, name: str) -> str | None:
    """What a person typed of this result as it now stands. The laboratory's own report takes its place."""
    lab = record.find("lab", name)
    if lab.status == "withdrawn" or record.origin("lab", name).interface == "page":
        return None
    typed = [
        (abs(other.collected_at - lab.collected_at), each)
        for each, other in _unsent(record, lab, SAME_TYPED_TIME_WITHIN).items()
        if record.origin("lab", each).interface == "page" and same_result(lab, other)
    ]
    return min(typed)[1] if typed else None


def match_change(record: Lookup, order: Order, first: str) -> str | None:
    """Another interface may have sent an order's new dosing already, as an order of its own."""
    found = match_order(record, order)
    is_other = found is not None and all(found != link.id for link in record.changes_of(first))
    return found if is_other and same_dosing(record.find("order", str(found)), order, True) else None


def revised(record: Lookup, name: str, before: Any, copy: Event) -> list[Event]:
    """New versions of the stored event, once the sender of its copy has changed that from `before`."""
    original = record.find(copy.kind, name)
    match copy:
        case Administration() if original.status == "given" and _amount(original) > _amount(before) > 0:
            # The copy is one of several tablets.
            rest = _amount(original) - _amount(before) + _amount(copy)
            return [original.changed(dose=round(original.dose * rest / _amount(original), 10))]
        case Order() if copy.status == "withdrawn":
            return [original.changed(status="withdrawn"), *followers(record, name, copy)]
        case Order():
            kept = {
                field: getattr(original, field)
                for field in _NOT_DOSING
                if getattr(copy, field) == getattr(before, field)
            }
            order = copy.changed(**kept | {"id": name, "updated_at": copy.updated_at})
            return [order.changed(end=order.end and max(order.end, order.start)), *_ends(record, name, copy)]
        case Lab() if copy.status != "withdrawn":
            is_ours = record.versions("lab", name)[-1].provenance.interface == record.interface
            is_outdated = copy.status == "final" and original.status in ("corrected", "withdrawn")
            if not is_ours and (is_outdated or (not same_result(original, copy) and _was_ever(record, name, copy))):
                return []
    return [original.changed(status="withdrawn") if copy.status == "withdrawn" else copy.changed(id=name)]


def followers(record: Lookup, name: str, order: Order) -> list[Event]:
    """What a new version of an order does to the later dosings that another interface has given it."""
    if record.history.interfaces <= {record.interface}:
        return []
    if order.status == "withdrawn":
        return [later.changed(status="withdrawn") for later in _later_changes(record, name)]
    return [*_ends(record, name, order)]


def match_order(
    record: Lookup, order: Order, within: timedelta = SAME_ORDER_WITHIN, stopped_at: datetime | None = None
) -> str | None:
    """The order of the same drug from the same minute, or of the same dosing from `within` while both run."""
    if record.history.interfaces <= {record.interface}:
        return None
    found, alike = [], record.orders_like(order)
    for name, other in alike.items():
        if abs(other.start - order.start) > within and not record.origin("order", name).series:
            continue
        if (other.repeats, other.as_needed) != (order.repeats, order.as_needed) or not is_same_drug(other, order):
            continue
        # A report and a prescription stay apart, since the one ends where the other takes over.
        if other.reported != order.reported or record.has_sent("order", name) or _is_taken_back(record, other):
            continue
        is_same, is_in_step = _was_ever(record, name, order), minute(other.start) == minute(order.start)
        apart = min(abs(order.start - each.start) for each in (other, record.changes_of(name)[0]))
        if is_in_step:
            is_live = other.status == "active" and (other.end is None or _was_stopped_later(record, other))
            is_duplicate = is_same or (order.repeats and is_live and _may_be_changed(record, other, order))
        elif (
            not is_same
            or other.status == "withdrawn"
            or (order.replaces and record.original("order", order.replaces) == name)
        ):
            continue
        elif order.repeats:
            since = max(other.start, order.start)
            is_running = all(end is None or end > since for end in (order.end, stopped_at))
            is_duplicate = apart <= within and is_running and _end_of(record, name, alike) > since.timestamp()
        else:
            is_duplicate = apart < SAME_SINGLE_DOSE_WITHIN
        if is_duplicate:
            found.append((not (is_same and is_in_step), not is_same, apart, name))
    return min(found)[-1] if found else None


def twin_of(record: Lookup, name: str, parted_at: datetime) -> str | None:
    """What a stored order duplicates on its own side of this time, if it says nothing that the other does not."""
    order, interface = record.find("order", name), record.origin("order", name).interface
    if order.holds or record.copies_of("order", name) or len(record.changes_of(name)) > 1:
        return None
    if (found := match_order(Lookup(record.history, record.key, interface, record.zone), order)) is None:
        return None
    twin = record.find("order", found)
    return found if (twin.start < parted_at) == (order.start < parted_at) and order.end in (None, twin.end) else None


def _was_stopped_later(record: Lookup, order: Order) -> bool:
    """Not a course with a planned end, nor a mistake that was stopped at once and ordered again."""
    stamp = record.stamp("order", str(order.id))
    return bool(order.end and stamp and order.start + SAME_ORDER_WITHIN < order.end <= stamp)


def _may_be_changed(record: Lookup, stored: Order, order: Order) -> bool:
    """A message gives an order's present dosing with its first start, so one of the two may be a later state."""
    by_message = not {record.interface, record.origin("order", str(stored.id)).interface}.isdisjoint(BY_MESSAGE)
    has_other_clock = bool(stored.times_of_day and order.times_of_day) and not same_frequency(stored, order)
    return by_message and not has_other_clock


def _end_of(record: Lookup, name: str, alike: dict[str, Order]) -> float:
    """The order's effective end, allowing for a discharge or a replacement."""
    courses = courses_from([order for order in alike.values() if order.status == "active"], record.stays(), record.zone)
    return max((course.end for course in courses if course.id == name), default=-math.inf)


def _later_changes(record: Lookup, name: str) -> list[Order]:
    """The later dosings of an order, but for those that this interface has sent as orders of their own."""
    changes = record.changes_of(name)
    later = changes[[order.id for order in changes].index(name) + 1 :]
    return [order for order in later if not record.has_sent("order", str(order.id))]


def _ends(record: Lookup, name: str, stopped: Order) -> Iterator[Order]:
    """A stop also ends the later dosings that had begun by then."""
    for order in _later_changes(record, name):
        if stopped.end and order.start < stopped.end:
            yield ended(order, stopped.end)


def _match_result(record: Lookup, lab: Lab) -> Match:
    near = _unsent(record, lab, _window(record))
    agreeing, revisions = [], []
    for name, other in near.items():
        apart, was_typed = abs(other.collected_at - lab.collected_at), record.origin("lab", name).interface == "page"
        if was_typed and lab.status != "withdrawn":
            continue
        if _was_ever(record, name, lab) and (apart < ONE_MINUTE or was_typed or record.interface == "page"):
            agreeing.append((apart, other.status == "withdrawn", was_typed, name))
        elif apart < ONE_MINUTE and _is_revision(other, lab) and not was_typed and record.interface != "page":
            revisions.append(name)
    if agreeing:
        return Match(min(agreeing)[-1])
    return Match(revisions[0] if len(revisions) == 1 else None)


def _window(record: Lookup) -> timedelta:
    return SAME_TYPED_TIME_WITHIN if "page" in record.history.interfaces | {record.interface} else ONE_MINUTE


def _is_revision(stored: Lab, lab: Lab) -> bool:
    """Whether two results of one analyte and time, with different values, are an earlier and a later report."""
    if find_analyte(lab.analyte) is None or "withdrawn" in (stored.status, lab.status):
        return find_analyte(lab.analyte) is not None and any(
            one.status == "withdrawn" and one.value is None for one in (stored, lab)
        )
    return stored.status != lab.status or lab.status == "corrected"


def _match_dose(record: Lookup, dose: Administration) -> Match:
    """One occasion may be charted as one dose or as a row for each tablet. The largest total of an interface counts."""
    for name, other in _unsent(record, dose, _window(record)).items():
        was_typed = record.origin("administration", name).interface == "page"
        is_alike = other.status == dose.status and is_same_drug(other, dose) and amount_of(other) == amount_of(dose)
        if is_alike and (was_typed or record.interface == "page"):
            return Match(copies=(name,)) if was_typed else Match(name)
    near = {name: other for name, other in record.near(dose).items() if is_same_drug(other, dose)}
    ours = {name for name in near if record.origin("administration", name).interface == record.interface}
    shared = {record.original("administration", name) for name in near.keys() - ours}
    counted = {name: other for name, other in record.counted(near).items() if name in shared}
    unsent = {name: other for name, other in counted.items() if not record.has_sent("administration", name)}
    same = [name for name, other in unsent.items() if _agree(amount_of(other), amount_of(dose))]
    given = {name: other for name, other in counted.items() if other.status == "given"}
    total, amount = round(sum(map(_amount, given.values())), 10), amount_of(dose)
    is_unknown = any(amount_of(other) is None for other in given.values())
    if given and given.keys() <= unsent.keys():
        is_whole = dose.status == "given" and amount is not None and amount >= total
        if (is_whole and (is_unknown or not same)) or (
            dose.status != "given" and len(given) > 1 and amount in (None, 0, total)
        ):
            return Match(copies=tuple(given))
    if same:
        return Match(min(same, key=lambda name: unsent[name].status != "given"))
    if dose.status == "not_given" and not amount:
        return Match(next(iter(unsent), None))
    if omitted := [name for name, other in unsent.items() if other.status == "not_given" and not amount_of(other)]:
        return Match(omitted[0])
    sent = sum(_amount(near[name]) for name in ours)
    if given and round(sent + (amount or 0), 10) <= total:
        return Match(max(given, key=lambda name: _amount(given[name])))
    return Match()


def _amount(dose: Administration) -> float:
    return (amount_of(dose) or 0.0) if dose.status == "given" else 0.0


def _unsent(record: Lookup, event: Event, within: timedelta = ONE_MINUTE) -> dict[str, Any]:
    """The events near this one that only other interfaces have sent."""
    near = record.counted(record.near(event, within))
    return {
        name: one
        for name, one in near.items()
        if not (record.has_sent(event.kind, name) or _is_taken_back(record, one))
    }


def _is_taken_back(record: Lookup, event: Event) -> bool:
    """A withdrawn entry on a page says nothing against what a feed brings."""
    return event.status == "withdrawn" and record.origin(event.kind, str(event.id)).interface == "page"


def _was_ever(record: Lookup, name: str, event: Lab | Order) -> bool:
    """Whether any version of the stored event had this value or dosing. It may have been corrected since."""
    stored: Any = (version.event for version in record.versions(event.kind, name))
    return any(same_result(one, event) if isinstance(event, Lab) else same_dosing(one, event, True) for one in stored)


def _agree(one: object, other: object) -> bool:
    return one is None or other is None or one == other


def _filled(original: Any, copy: Event, *fields: str) -> Any:
    return original.changed(**{field: getattr(copy, field) for field in fields if getattr(original, field) is None})
