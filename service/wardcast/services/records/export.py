"""Everything that is stored about one patient."""

import json
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import Field

from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.assessment import Posterior
from wardcast.record.times import to_datetime
from wardcast.services.access.audit_log import AuditEntry
from wardcast.services.alerts.answers import with_histories
from wardcast.services.alerts.cards import ShownCard, cards_of
from wardcast.services.alerts.changes import Alert
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.performance import Score
from wardcast.services.forecasts.scoring import POINT_FIELDS, points_of
from wardcast.services.forecasts.summaries import SUMMARIES, Summary
from wardcast.services.records.messages import KeptWhole, of_record
from wardcast.services.records.reading import EventView, PatientView, describe, event_views, open_record
from wardcast.services.trials.outcomes import Assignment, assignment_from
from wardcast.storage import alerts, audit, fhir_references, forecasts, patients, scores, trials, webhooks, worklist
from wardcast.storage.database import AnyRow


class Prediction(Answer):
    monitor: str
    version: str
    as_of: datetime
    points: list[dict[str, datetime | float]]


class Export(Answer):
    patient: PatientView
    events: list[EventView] = Field(description="Every version.")
    posteriors: dict[str, Posterior]
    worklist: list[Summary]
    forecasts: list[dict[str, Any]] = Field(description="As they were served.")
    predictions: list[Prediction] = Field(description="Made at writes and rounds, and kept until they can be scored.")
    scores: list[Score]
    alerts: list[Alert]
    trial_assignments: list[Assignment]
    undelivered_webhooks: list[dict[str, Any]]
    messages: list[KeptWhole] = Field(description="Kept because they were refused, or hold an unmapped code.")
    fhir_references: dict[str, Any] = Field(description="What later FHIR resources may refer to.")
    cards: list[ShownCard]
    audit: list[AuditEntry] = Field(description="Empty unless an admin asks.")


def export(app: App, caller: Principal, patient_id: str) -> Export:
    opened = open_record(app, patient_id)
    patient, record_key = describe(app, opened), opened.alias.record_key
    app.audit(caller, "patient.export", [opened.alias.key])
    with app.database.reading() as db:
        keys = patients.keys_of(db, record_key)
        raised = with_histories(db, alerts.of_patient(db, keys))
        posteriors = worklist.posteriors_of(db, record_key)
        audit_rows = audit.newest(db, None, None, keys, None) if caller.may("admin") else []
        return Export(
            patient=patient,
            events=event_views(opened.history),
            posteriors={name: Posterior.model_validate_json(row.body) for name, row in posteriors.items()},
            worklist=SUMMARIES.validate_json(worklist.summary_of(db, record_key) or "[]"),
            forecasts=list(map(json.loads, forecasts.bodies(db, keys))),
            predictions=list(map(_prediction, scores.predictions_of(db, keys))),
            scores=[Score.model_validate(row, from_attributes=True) for row in scores.of_patient(db, keys)],
            alerts=raised,
            trial_assignments=list(map(assignment_from, trials.of_patient(db, keys))),
            undelivered_webhooks=list(map(json.loads, webhooks.waiting_for(db, [alert.id for alert in raised]))),
            messages=of_record(db, record_key),
            fhir_references={name: json.loads(body) for name, body in fhir_references.of_patient(db, keys).items()},
            cards=cards_of(db, keys),
            audit=[AuditEntry.model_validate(row, from_attributes=True) for row in audit_rows],
        )


def _prediction(row: AnyRow) -> Prediction:
    points = [
        {"time": to_datetime(time)}
        | {name: value for name, value in zip(POINT_FIELDS, values, strict=True) if not np.isnan(value)}
        for time, *values in points_of(row).tolist()
    ]
    return Prediction(monitor=row.monitor, version=row.version, as_of=to_datetime(row.as_of), points=points)
