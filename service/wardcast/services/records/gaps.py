"""Closes a gap in a record once its item has come again in a form that can be read."""

from itertools import takewhile

from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.events import Lab, Medication, Order
from wardcast.record.gaps import Gap
from wardcast.record.likeness import minute
from wardcast.record.versions import Version
from wardcast.services.context import Transaction
from wardcast.services.records.history import EventHistory
from wardcast.storage import messages, patients

_EVENT_KINDS = {"result": ("lab",), "drug": ("order", "administration")}


def close_mended(tx: Transaction, record_key: int, history: EventHistory) -> None:
    """The message itself stays on the list of those kept."""
    if mended := {gap for gap in history.gaps if _is_mended(gap, history)}:
        tx.when_locked(
            lambda: messages.close_gaps(tx.db, [one.id for one in patients.aliases_of(tx.db, [record_key])], mended)
        )
        history.gaps = [gap for gap in history.gaps if gap not in mended]


def _is_mended(gap: Gap, history: EventHistory) -> bool:
    """By a later message about the same item, or by the same test or drug at the same time through any interface."""
    for kind in _EVENT_KINDS[gap.kind]:
        names = [gap.sent_as] if gap.sent_as else []
        if gap.sent_as and (gap.name or kind == "order"):
            names += history.ids_by(kind, "group", gap.sent_as)
        if gap.name and gap.time is not None:
            names += history.ids_by(kind, "minute", (int(gap.time // 60), gap.name))
        if gap.name and gap.time is not None and kind == "order":
            later = takewhile(lambda version: version.received_at > gap.received_at, reversed(history.versions))
            names += [
                v.identity for v in later if isinstance(v.event, Order) and minute(v.event.start) == gap.time // 60
            ]
        if any(_mends(version, gap) for name in names for version in history.versions_of(kind, name, 0)):
            return True
    return False


def _mends(version: Version, gap: Gap) -> bool:
    event = version.event
    if version.received_at <= gap.received_at or version.provenance.replay_of == gap.message_id:
        return False
    if gap.stamp and event.updated_at and event.updated_at.timestamp() < gap.stamp:
        return False
    if isinstance(event, Lab):
        analyte = find_analyte(event.analyte)
        is_read = event.status == "withdrawn" or isinstance(event.value, float)
        is_same_sample = (
            gap.time is None or version.identity == gap.sent_as or abs(event.collected_at.timestamp() - gap.time) < 60
        )
        return is_read and is_same_sample and analyte is not None and gap.name in (None, analyte.name)
    drugs = [drug.name for drug in find_drugs(event.drug)] if isinstance(event, Medication) else []
    return bool(drugs) and gap.name in (None, *drugs)
