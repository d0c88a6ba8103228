"""Storing events. A write and all that follows from it are one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, cast

from pydantic import Field

from wardcast.errors import InputError, NotFoundError, TooLargeError
from wardcast.monitors.engine.answer import Answer
from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.checks import check
from wardcast.record.demographics import as_term
from wardcast.record.events import Demographic, Event, Lab, Medication, Order, Patient, identity, time_of
from wardcast.record.provenance import Interface
from wardcast.record.times import CLOCKS_AGREE_WITHIN, DAY, MINUTE, to_datetime
from wardcast.record.versions import Outcome, Version, standing
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.forecasts.reassessment import Assessor, Reassessment, save_reassessments
from wardcast.services.forecasts.scoring import rescore
from wardcast.services.records.cache import Loaded
from wardcast.services.records.drug_codes import namer
from wardcast.services.records.gaps import close_mended
from wardcast.services.records.history import EventHistory
from wardcast.services.records.lookup import Lookup
from wardcast.services.records.staging import SAME_STAMP, Arrival, StagedRecord
from wardcast.storage import events as stored_events
from wardcast.storage import messages, patients, tables, worklist
from wardcast.storage.database import add_rows
from wardcast.storage.patients import Alias

MAX_BATCH_EVENTS = 10_000
JUST_ASSESSED = 10 * MINUTE


class Received(Answer):
    kind: str
    id: str = Field(description="The sender's id, or with none one made from the content.")
    outcome: Outcome
    note: str | None = None
    duplicates: str | None = Field(None, description="The id under which another interface has sent this event.")


class Receipt(Answer):
    patient_id: str
    items: list[Received]


def checked(app: App, events: Sequence[Event], path: str = "") -> list[Event]:
    """The events as they would be stored. A fault's field starts with `path`, in which `{}` is the event's place."""
    if len(events) > MAX_BATCH_EVENTS:
        raise TooLargeError(f"One request may hold {MAX_BATCH_EVENTS} events. Send these in parts.")
    now, done, named = app.clock(), [], namer(app)
    for index, event in enumerate(events):
        try:
            done.append(check(named(event), app.settings.timezone, now))
            for name in (event.facts.monitors or ()) if isinstance(event, Demographic) else ():
                app.monitor(as_term(name), "monitors")
        except InputError as error:
            raise InputError(str(error), path.format(index) + (error.field or "")) from None
    return done


def record(
    app: App,
    caller: Principal,
    events: Mapping[str, Sequence[Event]],
    source: str,
    create: bool = False,
    interface: Interface = "rest",
) -> dict[str, Receipt]:
    """Store checked events, given by patient id: all of them or none."""

    def store(tx: Transaction) -> dict[str, Receipt]:
        aliases = tx.patients(events, create)
        change = Change(tx, aliases.values())
        receipts = {name: change.receive(aliases[name], own, interface, source) for name, own in events.items()}
        change.finish()
        return receipts

    return app.write(caller, store)


def record_quietly(
    app: App, caller: Principal, events: Mapping[str, Sequence[Event]], source: str, interface: Interface
) -> list[Outcome]:
    """As `record` with `create`, for a sender who reads no receipts."""

    def store(tx: Transaction) -> list[Outcome]:
        aliases, outcomes = tx.patients(events, create=True), []
        change = Change(tx, aliases.values())
        for name, own in events.items():
            taken = list(map(change.staged(aliases[name], interface, source).receive, own))
            change.audit(aliases[name], taken)
            outcomes += taken
        change.finish()
        return outcomes

    return app.write(caller, store)


def update_patient(app: App, caller: Principal, patient_id: str, facts: Patient, source: str) -> None:
    """Creates the patient if needed. Unchanged demographics add no version."""
    facts = cast(Demographic, checked(app, [Demographic(facts=facts)])[0]).facts

    def store(tx: Transaction) -> None:
        alias = tx.patient(patient_id, create=True)
        change = Change(tx, [alias])
        staged = change.staged(alias, "rest", source)
        update = Demographic(facts=facts, updated_at=_stamp_for_facts(staged.history, tx.now))
        is_first = all(event.status == "withdrawn" for event in staged.by("demographic", "all").values())
        change.receive(alias, [update] if is_first or changes_facts(update, staged, tx.now) else [], "rest", source)
        change.finish()

    app.write(caller, store)


def _stamp_for_facts(history: EventHistory, now: float) -> datetime:
    """Now, or just after the facts that were stamped while our clock was ahead, which must not outrank new ones."""
    facts = [
        version
        for name in history.ids_by("demographic", "all")
        for version in history.versions_of("demographic", name, 0)
    ]
    if all(version.received_at <= now + CLOCKS_AGREE_WITHIN for version in facts):
        return to_datetime(now)
    return max([to_datetime(now), *(v.event.updated_at + SAME_STAMP for v in facts if v.event.updated_at)])


def changes_facts(update: Demographic, record: Lookup, now: float) -> bool:
    return record.facts(now, update) != record.facts(now)


def withdraw(
    app: App, caller: Principal, patient_id: str, kind: str, event_id: str, source: str, interface: Interface = "rest"
) -> Receipt:
    """Add a version that withdraws the event. The earlier ones stay on record."""

    def store(tx: Transaction) -> Receipt:
        alias = tx.patient(patient_id)
        change = Change(tx, [alias])
        staged = change.staged(alias, interface, source)
        if (event := staged.find(kind, event_id)) is None:
            raise NotFoundError(f"This patient has no {kind} with that id. GET /v1/patients/{{id}}/events lists them.")
        outcome = staged.receive(event.changed(status="withdrawn", updated_at=None), staged.provenance("supersedes"))
        change.audit(alias, [outcome])
        change.finish()
        return Receipt(patient_id=alias.id, items=[Received(kind=kind, id=event_id, outcome=outcome)])

    return app.write(caller, store)


class Change:
    """New event versions for the records that a transaction has found, and the reassessment of those that change."""

    def __init__(self, tx: Transaction, aliases: Iterable[Alias]) -> None:
        self.tx = tx
        self.record_ids: dict[int, str] = {}
        self.histories: dict[int, EventHistory] = {}
        self.had: dict[int, int] = {}
        self._loaded: dict[int, Loaded] = {}
        self._to_assess: set[int] = set()
        self._rows: tuple[int, list[dict[str, Any]]] = (0, [])
        self._assessor = Assessor(tx)
        self.include(aliases)

    def include(self, aliases: Iterable[Alias]) -> None:
        tx, aliases = self.tx, list(aliases)
        new = {alias.id for alias in aliases if tx.is_creating(alias.id)}
        blank = new - messages.with_gaps(tx.reader, new) if new else new
        for alias in aliases:
            if (key := alias.record_key) not in self.histories:
                loaded = Loaded(EventHistory()) if alias.id in blank else tx.app.records.load(tx.reader, alias)
                self._loaded[key] = loaded
                self.record_ids[key], self.histories[key] = alias.record_id, loaded.history.fork()
                self.had[key] = loaded.confirmed

    def staged(self, alias: Alias, interface: Interface, source: str, arrival: Arrival | None = None) -> StagedRecord:
        history, arrival = self.histories[alias.record_key], arrival or Arrival(to_datetime(self.tx.now))
        return StagedRecord(self.tx.app, history, alias.key, arrival, interface, source, self.tx.now)

    def receive(self, alias: Alias, events: Sequence[Event], interface: Interface, source: str) -> Receipt:
        staged, items = self.staged(alias, interface, source), []
        for event in events:
            name, outcome = identity(event), staged.receive(event)
            original = staged.original(event.kind, name)
            note = _note(event, standing(staged.versions(event.kind, name)).event)
            copied = None if original == name else original
            items.append(Received(kind=event.kind, id=name, outcome=outcome, note=note, duplicates=copied))
        self.audit(alias, [item.outcome for item in items])
        return Receipt(patient_id=alias.id, items=items)

    def audit(self, alias: Alias, outcomes: Sequence[Outcome]) -> None:
        self.tx.audit("events.write", [alias.key], f"{outcomes.count('stored')} of {len(outcomes)} stored")

    def reread_gaps(self) -> None:
        """Call it once kept messages have changed."""
        for key, gaps in messages.gaps_of(self.tx.db, self.record_ids).items():
            if gaps != list(self.histories[key].gaps):
                self.histories[key].gaps = gaps
                self._to_assess.add(key)

    def reassess(self, record_key: int) -> None:
        """Has this record reassessed, even if it gets no new version."""
        self._to_assess.add(record_key)

    def prepare(self) -> list[Reassessment]:
        """Does the slow part of `finish`. Call it before a step that takes the lock, if no event will follow."""
        tx, limit, changed = self.tx, self.tx.app.settings.max_patient_events, self._changed()
        for key, added in changed.items():
            if added and len(self.histories[key].versions) > limit:
                raise TooLargeError(f"A patient may have {limit} event versions. Raise WARDCAST_MAX_PATIENT_EVENTS.")
            close_mended(tx, key, self.histories[key])
        if self._rows[0] != (count := sum(map(len, changed.values()))):
            self._rows = count, stored_events.rows_for(version for added in changed.values() for version in added)
        due = [key for key, added in changed.items() if not self._changes_no_answer(key, added)]
        return self._assessor.assess({key: (self.record_ids[key], self.histories[key]) for key in due})

    def _changes_no_answer(self, key: int, added: Sequence[Version]) -> bool:
        """New results that no monitor reads, for a patient who has just been assessed, as in the rest of a panel.

        Any event shows that a patient is still in care, so these must not be the first in a day, nor be older.
        """
        tx, history, before = self.tx, self.histories[key], self._loaded[key].history
        if key in self._to_assess or history.gaps or before.gaps or not all(map(_is_unmodelled, added)):
            return False
        times = before.record(tx.app.settings.timezone).event_times if self.had[key] else []
        if not times or times[-1] < tx.now - DAY:
            return False
        since = to_datetime(max(times[0], tx.now - DAY))
        return all(
            (time_of(one.event) or since) > since and not before.versions_of("lab", one.identity, one.patient_key)
            for one in added
        ) and worklist.is_assessed_between(tx.reader, key, tx.now - JUST_ASSESSED, tx.now, tx.app.basis)

    def _changed(self) -> dict[int, list[Version]]:
        added = {key: history.versions[self.had[key] :] for key, history in self.histories.items()}
        return {key: new for key, new in added.items() if new or key in self._to_assess}

    def finish(self) -> None:
        tx, batch = self.tx, self.prepare()
        if not (changed := self._changed()):
            return
        add_rows(tx.db, tables.event_versions, self._rows[1])
        patients.revise(tx.db, changed)
        for done in batch:
            if self.had[done.key]:
                rescore(tx, done.key, done.watch.state, self.histories[done.key], changed[done.key])
                tx.on_commit.append(partial(self._remember, done))
        if batch:
            save_reassessments(tx, batch)

    def _remember(self, done: Reassessment) -> None:
        records = self.tx.app.records
        records.keep(done.key, self._loaded[done.key]._replace(history=self.histories[done.key]))
        records.keep_state(done.key, done.watch.state, self.tx.now)


def _is_unmodelled(version: Version) -> bool:
    return isinstance(version.event, Lab) and find_analyte(version.event.analyte) is None


def _note(event: Event, current: Event) -> str | None:
    if isinstance(event, Order) and isinstance(current, Order) and event.replaces is None:
        current = current.changed(replaces=None)  # it may have been found to be a renewal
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
