"""Merging two patient ids, undoing that, and erasing a patient."""

from dataclasses import replace

from wardcast.errors import ConflictError
from wardcast.services.alerts.dispatch import close_alerts
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.forecasts.reassessment import reassess
from wardcast.services.records.duplicates import match
from wardcast.services.records.history import EventHistory
from wardcast.services.records.lookup import Lookup
from wardcast.services.records.messages import erase_messages
from wardcast.services.records.recording import Change
from wardcast.storage import patients, worklist
from wardcast.storage.patients import Alias


def merge(app: App, caller: Principal, patient_id: str, into_id: str) -> None:

    def join(tx: Transaction) -> None:
        locked = patients.lock_by_id(tx.db, {patient_id, into_id})
        if merge_locked(tx, locked[patient_id], locked[into_id]):
            join_records(change := Change(tx, [locked[into_id]]), locked[into_id])
            change.finish()

    app.write(caller, join)


def merge_locked(tx: Transaction, alias: Alias, into: Alias) -> bool:
    """Both ids then lead to one record, for which `join_records` must follow. False if they did already."""
    if alias.key == into.key:
        raise ConflictError("A patient cannot be merged into themselves.")
    if alias.record_key == into.record_key:
        return False
    if alias.merged_into is not None:
        raise ConflictError("This id is already merged into another patient. Undo that merge first.")
    tx.audit("patient.merge", [alias.key, into.key], f"key {alias.key} into key {into.key}")
    close_alerts(tx, alias.key, "The patient was merged into another id, which takes over the alert.")
    worklist.drop(tx.db, alias.key)
    patients.revise(tx.db, [alias.key])
    patients.move(tx.db, alias, patients.keys_of(tx.db, alias.key), into)
    return True


def join_records(change: Change, survivor: Alias) -> None:
    """After a merge, an event that each id got through another interface counts once, until the merge is undone."""
    history = change.histories[survivor.record_key]
    change.reassess(survivor.record_key)
    if len(history.interfaces) > 1:
        _join_copies(change, survivor, history)
    staged = change.staged(survivor, "rest", "merge")
    for name in history.ids_by("order", "all"):
        staged.link_renewals(name)


def _join_copies(change: Change, survivor: Alias, history: EventHistory) -> None:
    joined = EventHistory(version for version in history.versions if version.patient_key == survivor.record_key)
    for version in history.standing():
        kind, name = version.event.kind, version.identity
        if joined.versions_of(kind, name, 0) or history.is_copy(version) or version.event.status == "withdrawn":
            continue
        origin = history.versions_of(kind, name, version.patient_key)[0].provenance
        original = match(
            Lookup(joined, survivor.record_key, origin.interface, change.tx.app.settings.timezone), version.event
        ).original
        if original is not None:
            copy = replace(origin, precedence="supersedes", duplicates=original)
            joined.receive(version.event, version.patient_key, provenance=copy)
            history.receive(version.event, version.patient_key, "merge", change.tx.now, copy)
            change.staged(survivor, origin.interface, "merge").add_from_copy(original, version.event)


def unmerge(app: App, caller: Principal, patient_id: str) -> None:
    """Undoes a merge. Each event returns to the patient id that it was sent for."""

    def part(tx: Transaction) -> None:
        alias = tx.patient(patient_id)
        if alias.merged_into is None:
            raise ConflictError("This id is not merged into another. Name the id that was merged, not the survivor.")
        record, leaving = patients.aliases_of(tx.db, [alias.record_key]), {alias.key}
        while more := {other.key for other in record if other.merged_into in leaving} - leaving:
            leaving |= more
        patients.move(tx.db, alias, leaving, None)
        tx.audit("patient.unmerge", [alias.key, alias.record_key], f"key {alias.key} from key {alias.record_key}")
        reassess(tx, [alias, patients.get(tx.db, patient_id)])

    app.write(caller, part)


def erase(app: App, caller: Principal, patient_id: str) -> None:
    """Delete the whole record, under all its ids. The audit trail keeps only their keys, which then mean nothing."""
    with app.transaction(caller) as tx:
        alias = patients.lock_by_id(tx.db, [patient_id])[patient_id]
        tx.audit("patient.erase", patients.keys_of(tx.db, alias.record_key))
        erase_messages(tx, alias.record_key)
        keys = patients.keys_of(tx.db, alias.record_key)
        patients.erase(tx.db, alias.record_key)
    app.records.forget(keys)
    app.database.scrub()
