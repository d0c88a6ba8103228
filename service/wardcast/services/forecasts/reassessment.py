"""Reassessing patients, and keeping what follows: posteriors, the worklist, predictions and alerts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from wardcast.alerts.levels import concerns
from wardcast.alerts.life import Subject
from wardcast.alerts.urgency import LEAST_CRITICAL
from wardcast.alerts.watch import Watch, is_long_past, watch_in_steps
from wardcast.monitors.engine.lockstep import Steps, finished, in_lockstep
from wardcast.record.record import Record
from wardcast.services.alerts.dispatch import follow_alerts
from wardcast.services.context import App, NotUnderLockError, Transaction
from wardcast.services.forecasts.assessing import assess_in_steps, at_present
from wardcast.services.forecasts.opportunities import stored_opportunity
from wardcast.services.forecasts.plans import planning
from wardcast.services.forecasts.scoring import prediction_row
from wardcast.services.forecasts.summaries import SUMMARIES, person_in, summarise, urgency_of, ward_of
from wardcast.services.forecasts.tests_due import stored_tests
from wardcast.services.records.history import EventHistory
from wardcast.storage import patients, tables, worklist
from wardcast.storage.database import add_rows
from wardcast.storage.patients import Alias


@dataclass(frozen=True)
class Reassessment:
    key: int
    patient_id: str
    watch: Watch
    worklist_row: dict[str, Any]
    posteriors: list[dict[str, Any]]


def compute_reassessment(
    app: App, key: int, patient_id: str, history: EventHistory, now: float, is_new: bool = False
) -> Reassessment:
    """Uses no database. A patient who is not followed keeps a posterior, and is listed only while an alert is live."""
    return finished(_reassessing(app, key, patient_id, history.record(app.settings.timezone), now, is_new))


def compute_reassessments(app: App, records: Mapping[int, tuple[str, Record]], now: float) -> list[Reassessment]:
    batch = in_lockstep(_reassessing(app, key, *each, now, False) for key, each in records.items())
    for done in batch:
        done.watch.state.forget_answers()
    return batch


def _reassessing(app: App, key: int, patient_id: str, record: Record, now: float, is_new: bool) -> Steps[Reassessment]:
    state = at_present(record, now)
    if is_new and is_long_past(state):
        seen = Watch(state, {}, frozenset())
    else:
        seen = yield from watch_in_steps(app.monitors, state, partial(assess_in_steps, state=state))
    yield
    plan = yield from planning(app, seen)
    yield
    timeline, summaries, posteriors = seen.state, [], []
    for name, assessment in seen.assessments.items():
        monitor = app.monitors[name]
        if assessment.posterior is not None and monitor.is_enrolled(timeline):
            body = assessment.posterior.model_dump_json()
            posteriors.append({"patient_key": key, "monitor": name, "version": monitor.version, "body": body})
        if (name in seen.followed and monitor.is_enrolled(timeline)) or concerns(assessment):
            summaries.append(summarise(assessment, monitor.spec, timeline))
    summaries.sort(key=lambda summary: -summary.urgency)
    yield
    worklist_row = {
        "patient_key": key,
        "watched": bool(seen.followed),
        "ward": ward_of(timeline),
        "person": person_in(timeline).model_dump_json(),
        "urgency": urgency_of(summaries),
        "assessed_at": now,
        "basis": app.basis,
        "summary": SUMMARIES.dump_json(summaries).decode(),
        "plan": plan.brief.model_dump_json(),
        **stored_opportunity(plan.opportunity),
    } | stored_tests([*(test for each in seen.assessments.values() for test in each.tests_due), *plan.retests])
    return Reassessment(key, patient_id, seen, worklist_row, posteriors)


def save_reassessments(tx: Transaction, batch: Sequence[Reassessment]) -> None:
    """The transaction must have locked these patients."""
    rows = {done.key: dict(done.worklist_row) for done in batch}
    plans = {key: row["plan"] for key, row in rows.items()}
    for alert in follow_alerts(tx, [Subject(done.key, done.patient_id, done.watch) for done in batch], plans):
        row = rows[alert.patient_key]
        row["watched"] = True
        if alert.severity == "critical":
            row["urgency"] = max(row["urgency"], LEAST_CRITICAL)
    worklist.save(tx.db, list(rows.values()), [row for done in batch for row in done.posteriors])
    made = [(done.key, assessment) for done in batch for assessment in done.watch.assessments.values()]
    add_rows(tx.db, tables.predictions, [prediction_row(*pair) for pair in made if pair[1].curve])


class Assessor:
    """Runs the models for one transaction: once for each state of a record, and not under SQLite's lock."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._done: dict[Hashable, Any] = {} if tx.earlier is None else tx.earlier

    def assess(self, records: Mapping[int, tuple[str, EventHistory]]) -> list[Reassessment]:
        """`records` gives each one's id and history, by its key."""
        tx = self._tx
        if lacking := {key: pair for key, pair in records.items() if not self._is_done(key, *pair)}:
            # PostgreSQL locks only these patients, so nobody else would gain from a second run.
            if tx.is_locked and tx.earlier is not None and tx.app.database.file:
                raise NotUnderLockError(partial(self._compute, lacking))
            tx.stop_reading()
            self._compute(lacking)
        return [self._done["assessed", key][-1] for key in records]

    def _compute(self, records: Mapping[int, tuple[str, EventHistory]]) -> None:
        for key, (patient_id, history) in records.items():
            done = compute_reassessment(
                self._tx.app, key, patient_id, history, self._tx.now, self._tx.is_creating(patient_id)
            )
            self._done["assessed", key] = self._inputs(patient_id, history), history.versions, done

    def _is_done(self, key: int, patient_id: str, history: EventHistory) -> bool:
        inputs, versions, _ = self._done.get(("assessed", key)) or (None, None, None)
        return inputs == self._inputs(patient_id, history) and (
            versions is history.versions or versions == history.versions
        )

    def _inputs(self, patient_id: str, history: EventHistory) -> object:
        return self._tx.now, patient_id, len(history.versions), list(history.gaps)


def reassess(tx: Transaction, aliases: Sequence[Alias]) -> None:
    """Rebuilds all derived data from their events, for these records that the transaction has found."""
    load = tx.app.records.load
    batch = Assessor(tx).assess(
        {one.record_key: (one.record_id, load(tx.reader, one).history.fork()) for one in aliases}
    )
    patients.revise(tx.db, [done.key for done in batch])
    save_reassessments(tx, batch)
