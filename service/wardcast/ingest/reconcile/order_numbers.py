"""Which stored order an HL7 v2 message means. The placer and the filler each number it, in a namespace of their own."""

from collections.abc import Sequence
from itertools import product

from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.record.events import Order
from wardcast.record.likeness import drugs_in
from wardcast.record.provenance import OrderNumber
from wardcast.services.records.staging import Place, StagedRecord


def order_id(record: StagedRecord, numbers: Sequence[OrderNumber], parts: Sequence[Order]) -> str:
    """The id of the stored order with one of these numbers, or else one that no other order has."""
    for number in numbers:
        known = _numbered(record, number.number)
        fitting = [name for name, own in known.items() if _is_meant(number, numbers, own)]
        exact = [name for name in fitting if number in known[name]]
        # With no namespace on one side, a number alone does not make another drug the same order.
        if found := exact or [name for name in fitting if _has_drug(record, name, parts)]:
            return found[0]
    first = numbers[0]
    name = event_id(HL7_PREFIX, first.number)
    if not record.history.ids_by("order", "group", name):
        return name
    own = _numbered(record, first.number).get(name, set())
    namespaces = {number.namespace for number in own if number.number == first.number}
    # A sender may put its one number in either field, and an order that 0.1 stored has no numbers.
    is_unstated = not first.namespace or namespaces <= {"", first.namespace}
    if (is_unstated and _has_drug(record, name, parts)) or not (own or first.namespace):
        return name
    return event_id(HL7_PREFIX, first.number, first.namespace or first.role)


def is_of(record: StagedRecord, kind: str, name: str, order: Place) -> bool:
    """Whether a stored result or dose may be this order's. A namespace or a sample that is not stated fits any."""
    if {record.origin(kind, name).is_blood, order.get("is_blood")} >= {True, False}:
        return False
    own = dict.fromkeys(one for version in record.versions(kind, name) for one in version.provenance.numbers)
    pairs = list(product(own, order.get("numbers", ())))
    # The filler's numbers decide if both have one, and then the placer's.
    pairs.sort(key=lambda pair: (pair[0].role != pair[1].role, pair[0].role != "filler"))
    return all(a.number == b.number and len({a.namespace, b.namespace} - {""}) < 2 for a, b in pairs[:1])


def _numbered(record: StagedRecord, number: str) -> dict[str, set[OrderNumber]]:
    """By the sender's order, all that it has been called."""
    found: dict[str, set[OrderNumber]] = {}
    for name in record.history.ids_by("order", "number", number):
        for version in record.versions("order", name):
            if version.provenance.numbers:
                found.setdefault(str(version.provenance.group), set()).update(version.provenance.numbers)
    return found


def _is_meant(number: OrderNumber, sent: Sequence[OrderNumber], own: set[OrderNumber]) -> bool:
    """A filler's number does not join the orders of two placer numbers."""
    placers = [{one.number for one in side if one.role == "placer"} for side in (sent, own)]
    if all(placers) and placers[0].isdisjoint(placers[1]):
        return False
    namespaces = {one.namespace for one in own if one[:2] == number[:2]}
    return bool(namespaces) and (not number.namespace or number.namespace in namespaces or namespaces == {""})


def _has_drug(record: StagedRecord, name: str, parts: Sequence[Order]) -> bool:
    stored = {drugs_in(order) for order in record.by("order", "group", name).values()}
    is_unmapped = not any(drug.classes for drugs in stored for drug in drugs) and record.arrival.replay_of is not None
    return not parts or is_unmapped or any(drugs_in(part) in stored for part in parts)
