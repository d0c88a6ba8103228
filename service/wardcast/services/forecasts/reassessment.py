"""Reassessing patients, and keeping what follows: posteriors, the worklist, predictions and alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wardcast.alerts.levels import concerns
from wardcast.alerts.life import Subject
from wardcast.alerts.urgency import LEAST_CRITICAL
from wardcast.alerts.watch import Watch, watch
from wardcast.services.alerts.dispatch import follow_alerts
from wardcast.services.context import App, Transaction
from wardcast.services.forecasts.assessing import assess, at_present
from wardcast.services.forecasts.opportunities import stored_opportunity
from wardcast.services.forecasts.plans import planned
from wardcast.services.forecasts.scoring import prediction_row
from wardcast.services.forecasts.summaries import SUMMARIES, person_in, summarise, urgency_of, ward_of
from wardcast.services.forecasts.tests_due import stored_tests
from wardcast.services.records.history import EventHistory, load_histories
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


def compute_reassessment(app: App, key: int, patient_id: str, history: EventHistory, now: float) -> Reassessment:
    """Uses no database. A patient who is not followed keeps a posterior, and is listed only while an alert is live."""
    timeline = at_present(history.record(app.settings.timezone), now)
    seen = watch(app.monitors, timeline, lambda monitor: assess(monitor, timeline))
    summaries, posteriors = [], []
    for name, assessment in seen.assessments.items():
        monitor = app.monitors[name]
        if assessment.posterior is not None and monitor.is_enrolled(timeline):
            body = assessment.posterior.model_dump_json()
            posteriors.append({"patient_key": key, "monitor": name, "version": monitor.version, "body": body})
        if (name in seen.followed and monitor.is_enrolled(timeline)) or concerns(assessment):
            summaries.append(summarise(assessment, monitor.spec, timeline))
    summaries.sort(key=lambda summary: -summary.urgency)
    plan = planned(app, seen)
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
    } | stored_tests(test for assessment in seen.assessments.values() for test in assessment.tests_due)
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
    add_rows(tx.db, tables.predictions, [prediction_row(*pair) for pair in made if pair[1].trajectory])


def reassess(tx: Transaction, locked: Sequence[Alias]) -> None:
    """Rebuilds all derived data for these locked records from their events."""
    record_ids = {alias.record_key: alias.record_id for alias in locked}
    patients.revise(tx.db, record_ids)
    loaded = load_histories(tx.db, record_ids)
    batch = [compute_reassessment(tx.app, key, record_ids[key], loaded[key], tx.now) for key in loaded]
    save_reassessments(tx, batch)
