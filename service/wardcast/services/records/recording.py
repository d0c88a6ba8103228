"""Storing events. A write and all that follows from it are one transaction."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import cast

from pydantic import Field

from wardcast.errors import InputError, NotFoundError, TooLargeError
from wardcast.monitors.engine.answer import Answer
from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.checks import check
from wardcast.record.demographics import as_term, facts_at
from wardcast.record.events import Demographic, Encounter, Event, Lab, Medication, Patient, identity
from wardcast.record.times import CLOCKS_AGREE_WITHIN, to_datetime
from wardcast.record.versions import Outcome, outcome_of, standing
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.forecasts.reassessment import compute_reassessment, save_reassessments
from wardcast.services.forecasts.scoring import rescore
from wardcast.services.records.history import EventHistory
from wardcast.services.records.staging import TICK
from wardcast.storage import events as stored_events
from wardcast.storage import patients
from wardcast.storage.patients import Alias

MAX_BATCH_EVENTS = 10_000


class Received(Answer):
    kind: str
    id: str = Field(description="The sender's id, or with none one made from the content.")
    outcome: Outcome
    note: str | None = None


class Receipt(Answer):
    patient_id: str
    items: list[Received]


def checked(app: App, events: Sequence[Event], path: str = "") -> list[Event]:
    """The events as they would be stored. A fault's field starts with `path`, in which `{}` is the event's place."""
    if len(events) > MAX_BATCH_EVENTS:
        raise TooLargeError(f"One request may hold {MAX_BATCH_EVENTS} events. Send these in parts.")
    now, done = app.clock(), []
    for index, event in enumerate(events):
        try:
            done.append(check(event, app.settings.timezone, now))
            for name in (event.facts.monitors or ()) if isinstance(event, Demographic) else ():
                app.monitor(as_term(name), "monitors")
        except InputError as error:
            raise InputError(str(error), path.format(index) + (error.field or "")) from None
    return done


def record(
    app: App, caller: Principal, events: Mapping[str, Sequence[Event]], source: str, create: bool = False
) -> dict[str, Receipt]:
    """Store checked events, given by patient id: all of them or none."""
    with app.transaction(caller) as tx:
        return store(tx, patients.lock_by_id(tx.db, events, create), events, source)


def store(
    tx: Transaction, aliases: Mapping[str, Alias], events: Mapping[str, Sequence[Event]], source: str
) -> dict[str, Receipt]:
    """Like `record`, in a transaction that has already locked these patients."""
    change = _Change(tx, aliases, source)
    receipts = {patient_id: change.receive(aliases[patient_id], own) for patient_id, own in events.items()}
    change.finish()
    return receipts


def update_patient(app: App, caller: Principal, patient_id: str, facts: Patient, source: str) -> None:
    """Creates the patient if needed. Unchanged demographics add no version."""
    facts = cast(Demographic, checked(app, [Demographic(facts=facts)])[0]).facts
    with app.transaction(caller) as tx:
        aliases = patients.lock_by_id(tx.db, [patient_id], create=True)
        alias, change = aliases[patient_id], _Change(tx, aliases, source)
        current = [event for event in change.histories[alias.record_key].current() if event.status != "withdrawn"]
        update = Demographic(facts=facts, updated_at=_stamp_for_facts(change.histories[alias.record_key], tx.now))
        is_first = not any(isinstance(event, Demographic) for event in current)
        change.receive(alias, [update] if is_first or changes_facts(update, current, tx.now) else [])
        change.finish()


def _stamp_for_facts(history: EventHistory, now: float) -> datetime:
    """Now, or just after the facts that were stamped while our clock was ahead, which must not outrank new ones."""
    facts = [version for version in history.versions if version.event.kind == "demographic"]
    if all(version.received_at <= now + CLOCKS_AGREE_WITHIN for version in facts):
        return to_datetime(now)
    return max([to_datetime(now), *(v.event.updated_at + TICK for v in facts if v.event.updated_at)])


def changes_facts(update: Demographic, current: Sequence[Event], now: float) -> bool:
    known = [event for event in current if isinstance(event, Demographic) and event.status != "withdrawn"]
    moves = [event for event in current if isinstance(event, Encounter) and event.status != "withdrawn"]
    return facts_at([*known, update], moves, now) != facts_at(known, moves, now)


def withdraw(app: App, caller: Principal, patient_id: str, kind: str, event_id: str, source: str) -> Receipt:
    """Add a version that withdraws the event. The earlier ones stay on record."""
    with app.transaction(caller) as tx:
        aliases = patients.lock_by_id(tx.db, [patient_id])
        alias, change = aliases[patient_id], _Change(tx, aliases, source)
        versions = change.histories[alias.record_key].versions_of(kind, event_id, alias.key)
        if not versions:
            raise NotFoundError(f"This patient has no {kind} with that id. GET /v1/patients/{{id}}/events lists them.")
        event = standing(versions).changed(id=event_id, status="withdrawn", updated_at=None)
        if outcome_of(event, versions)[0] == "ignored_replay":
            stamps = [version.updated_at + TICK for version in versions if version.updated_at]
            event = event.changed(updated_at=max([to_datetime(tx.now), *stamps]))
        receipt = change.receive(alias, [event])
        change.finish()
        return receipt


class _Change:
    """New event versions for locked records, and the reassessment of the records that change."""

    def __init__(self, tx: Transaction, aliases: Mapping[str, Alias], source: str) -> None:
        self.tx, self.source = tx, source
        self.record_ids = {alias.record_key: alias.record_id for alias in aliases.values()}
        loaded = stored_events.load(tx.db, self.record_ids)
        self.histories = {key: EventHistory(versions) for key, versions in loaded.items()}
        self.had = {key: len(versions) for key, versions in loaded.items()}

    def receive(self, alias: Alias, events: Sequence[Event]) -> Receipt:
        history, items = self.histories[alias.record_key], []
        for event in events:
            outcome = history.receive(event, alias.key, self.source, self.tx.now)
            current = standing(history.versions_of(event.kind, identity(event), alias.key))
            items.append(Received(kind=event.kind, id=identity(event), outcome=outcome, note=_note(event, current)))
        limit = self.tx.app.settings.max_patient_events
        if len(history.versions) > max(limit, self.had[alias.record_key]):
            raise TooLargeError(f"A patient may have {limit} event versions. Raise WARDCAST_MAX_PATIENT_EVENTS.")
        stored = sum(item.outcome == "stored" for item in items)
        self.tx.audit("events.write", [alias.key], f"{stored} of {len(items)} stored")
        return Receipt(patient_id=alias.id, items=items)

    def finish(self) -> None:
        tx = self.tx
        added = {key: new for key, history in self.histories.items() if (new := history.versions[self.had[key] :])}
        if not added:
            return
        stored_events.add(tx.db, (version for new in added.values() for version in new))
        patients.revise(tx.db, added)
        batch = [compute_reassessment(tx.app, key, self.record_ids[key], self.histories[key], tx.now) for key in added]
        for done in batch:
            if self.had[done.key]:
                rescore(tx, done.key, done.timeline, self.histories[done.key], added[done.key])
        save_reassessments(tx, batch)


def _note(event: Event, current: Event) -> str | None:
    if current.digest != event.digest:
        if event.status == "preliminary" and current.status != "preliminary":
            return "A preliminary result never supersedes a final one. To make this one current, send it as corrected."
        return "Another version is current. To replace it, send an `updated_at` later than any sent before."
    if isinstance(event, Lab) and find_analyte(event.analyte) is None:
        return f"'{event.analyte}' is not modelled."
    if isinstance(event, Lab) and event.unreadable:
        return "The result could not be read, and counts as unreadable."
    if isinstance(event, Medication) and not find_drugs(event.drug):
        return f"'{event.drug}' is not modelled."
    return None
