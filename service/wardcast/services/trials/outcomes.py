"""Outcomes of the patients in an alert trial."""

import csv
import io
import json
from datetime import datetime

from wardcast.alerts.covariates import ACTIONS, COVARIATES, OUTCOME_WINDOW, actions, outcome
from wardcast.alerts.randomisation import Arm
from wardcast.errors import NotFoundError
from wardcast.monitors.engine.answer import Answer
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY
from wardcast.services.context import SERVICE, App, Principal
from wardcast.services.records.history import EventHistory
from wardcast.storage import events, tables, trials
from wardcast.storage.database import AnyRow, row_by_id

SETTLED_AFTER = OUTCOME_WINDOW + 4 * DAY
"""Until then, a late or corrected result still changes the outcome."""


class Assignment(Answer):
    trial_id: int
    arm: Arm
    probability: float
    at: datetime
    covariates: dict[str, float | None]
    outcome: float | None
    actions: dict[str, float | None]


def assignment_from(row: AnyRow) -> Assignment:
    parsed = {"covariates": json.loads(row.covariates), "actions": json.loads(row.actions)}
    return Assignment.model_validate(row._asdict() | parsed)


def follow_up(app: App) -> None:
    """Store the outcomes that are known by now."""
    now = app.clock().timestamp()
    with app.database.reading() as db:
        found = []
        for row in trials.unsettled(db, now - OUTCOME_WINDOW):
            record = EventHistory(events.load(db, [row.record_key])[row.record_key]).record(app.settings.timezone)
            timeline = Timeline(record, now)
            found.append((row, outcome(timeline, row.at, row.monitor), json.dumps(actions(timeline, row.at))))
    if found:
        with app.transaction(SERVICE) as tx:
            for row, result, done in found:
                trials.follow_up(tx.db, row, outcome=result, actions=done, settled=now - row.at >= SETTLED_AFTER)


def trial_table(app: App, caller: Principal, trial_id: int) -> str:
    """CSV for `wardcast uplift`: a row for each patient in the order of assignment, with no id and no date."""
    follow_up(app)
    with app.transaction(caller) as tx:
        if (trial := row_by_id(tx.db, tables.trials, trial_id)) is None:
            raise NotFoundError("There is no trial with this id. GET /v1/trials lists them.")
        rows = trials.of_trial(tx.db, trial_id)
        tx.audit("trial.read", [row.patient_key for row in rows], f"trial {trial_id}")
    text = io.StringIO()
    table = csv.writer(text)
    named = [*(f"x_{name}" for name in COVARIATES), *(f"action_{name}" for name in ACTIONS)]
    table.writerow(["order", "arm", "probability", "outcome", *named, "alert_code"])
    for order, each in enumerate(map(assignment_from, rows), start=1):
        known = [*map(each.covariates.get, COVARIATES), *map(each.actions.get, ACTIONS)]
        table.writerow([order, each.arm, each.probability, each.outcome, *known, trial.code])
    return text.getvalue()
