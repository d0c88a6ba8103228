"""Reassessing patients, and keeping what follows: posteriors, the worklist, predictions and alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wardcast.alerts.life import Subject
from wardcast.monitors.engine.assessment import Assessment
from wardcast.record.timeline import Timeline
from wardcast.services.alerts.dispatch import follow_alerts
from wardcast.services.context import App, Transaction
from wardcast.services.forecasts.assessing import assess, at_present, is_enrolled
from wardcast.services.forecasts.scoring import prediction_row
from wardcast.services.forecasts.summaries import SUMMARIES, person_in, summarise, urgency_of, ward_of
from wardcast.services.records.history import EventHistory, load_histories
from wardcast.storage import patients, tables, worklist
from wardcast.storage.database import add_rows
from wardcast.storage.patients import Alias


@dataclass(frozen=True)
class Reassessment:
    key: int
    patient_id: str
    timeline: Timeline
    assessments: dict[str, Assessment]
    """Only of the monitors that watch the patient now."""
    worklist_row: dict[str, Any]
    posteriors: list[dict[str, Any]]


def compute_reassessment(app: App, key: int, patient_id: str, history: EventHistory, now: float) -> Reassessment:
    """Uses no database. A discharged patient keeps a posterior, but stays on the worklist only if enrolled."""
    timeline = at_present(history.record(app.settings.timezone), now)
    in_care = timeline.as_of < timeline.record.watched_until
    watched, assessments, summaries, posteriors = in_care, {}, [], []
    for name, monitor in app.monitors.items():
        if not is_enrolled(monitor, timeline):
            continue
        watched |= monitor.spec.needs_enrolment
        if not monitor.watches(timeline):
            continue
        assessment = assess(monitor, timeline)
        if assessment.posterior is not None:
            body = assessment.posterior.model_dump_json()
            posteriors.append({"patient_key": key, "monitor": name, "version": monitor.version, "body": body})
        if in_care or monitor.spec.needs_enrolment:
            assessments[name] = assessment
            summaries.append(summarise(assessment, monitor.spec, timeline))
    summaries.sort(key=lambda summary: -summary.urgency)
    worklist_row = {
        "patient_key": key,
        "watched": watched,
        "ward": ward_of(timeline),
        "person": person_in(timeline).model_dump_json(),
        "urgency": urgency_of(summaries),
        "assessed_at": now,
        "basis": app.basis,
        "summary": SUMMARIES.dump_json(summaries).decode(),
    }
    return Reassessment(key, patient_id, timeline, assessments, worklist_row, posteriors)


def save_reassessments(tx: Transaction, batch: Sequence[Reassessment]) -> None:
    """The transaction must have locked these patients."""
    worklist.save(tx.db, [done.worklist_row for done in batch], [row for done in batch for row in done.posteriors])
    made = [(done.key, assessment) for done in batch for assessment in done.assessments.values()]
    add_rows(tx.db, tables.predictions, [prediction_row(*pair) for pair in made if pair[1].trajectory])
    follow_alerts(tx, [Subject(done.key, done.patient_id, done.timeline, done.assessments) for done in batch])


def reassess(tx: Transaction, locked: Sequence[Alias]) -> None:
    """Rebuilds all derived data for these locked records from their events."""
    record_ids = {alias.record_key: alias.record_id for alias in locked}
    patients.revise(tx.db, record_ids)
    loaded = load_histories(tx.db, record_ids)
    batch = [compute_reassessment(tx.app, key, record_ids[key], loaded[key], tx.now) for key in loaded]
    save_reassessments(tx, batch)
