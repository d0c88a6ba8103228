"""Committing changes to alerts: their history, their place in the feed, and their webhook deliveries."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import Field

from wardcast.alerts.life import AlertRecord, Change, Delivery, State, Step
from wardcast.monitors.engine.actions import Done
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.flags import SEVERITY_RANK, Severity
from wardcast.monitors.engine.plan import PlanBrief
from wardcast.record.times import to_datetime
from wardcast.services.context import Transaction
from wardcast.storage import alerts, tables, webhooks, worklist
from wardcast.storage.database import add_rows


class AlertChange(Answer):
    at: datetime
    change: Change
    code: str
    severity: Severity
    actor: str | None
    reason: str | None
    action: Done | None = Field(None, description="What was done, if the answer said so.")


class Alert(Answer):
    id: int
    patient_id: str
    monitor: str
    code: str
    severity: Severity
    title: str
    message: str
    state: State
    delivery: Delivery = Field(description="`sent`, or else what withheld it.")
    easing: bool = Field(description="The flag is down, but too near its threshold for the alert to close.")
    answered_for: str | None = Field(None, description="Its title, with the value, when it was last answered.")
    opened_at: datetime
    changed_at: datetime
    sequence: int = Field(description="Rises with every change to any alert.")
    history: list[AlertChange] = Field(description="The oldest first. A webhook carries only the change that sent it.")


class Notice(Answer):
    """The body of a webhook."""

    type: str
    timestamp: datetime
    data: Alert
    plan: PlanBrief | None = Field(None, description="The patient's, as it stood after this change.")


def shown(alert: AlertRecord, history: Sequence[object]) -> Alert:
    changes = [AlertChange.model_validate(row, from_attributes=True) for row in history]
    return Alert.model_validate(vars(alert) | {"history": changes})


def announce(tx: Transaction, steps: Sequence[Step], plans: Mapping[int, str] | None = None) -> None:
    """`plans` are the patients' new ones, as JSON. Without them, the stored ones stand."""
    if not steps:
        return
    for step, sequence in zip(steps, alerts.next_sequences(tx.db, len(steps)), strict=True):
        step.alert.sequence, step.alert.changed_at = sequence, tx.now
    alerts.save(tx.db, [step.alert for step in steps])
    changes = [
        {"sequence": alert.sequence, "alert_id": alert.id, "at": tx.now, "change": change}
        | {"code": alert.code, "severity": alert.severity, "actor": actor, "reason": reason, "action": action}
        | {"result_key": alert.result_key, "result_at": alert.result_at}
        for alert, change, actor, reason, _, action in steps
    ]
    add_rows(tx.db, tables.alert_changes, changes)
    # In silent mode these are alerts that were sent before it began. Their changes wait in the outbox for its end.
    _post(tx, [step for step in steps if step.alert.delivery == "sent"], plans)


def _post(tx: Transaction, steps: Sequence[Step], plans: Mapping[int, str | None] | None) -> None:
    receivers = webhooks.lock_all(tx.db)
    histories = alerts.histories(tx.db, [step.alert.id for step in steps if receivers])
    if receivers and plans is None:
        plans = worklist.plans_of(tx.db, {step.alert.patient_key for step in steps})
    rows = []
    for alert, change, *_ in steps if receivers else ():
        history = histories[alert.id]
        # Filter on the highest severity so far, so that a receiver also gets the closing of an alert that has eased.
        worst = max(SEVERITY_RANK[row.severity] for row in history)
        stored = plans.get(alert.patient_key) if plans else None
        plan, data = PlanBrief.model_validate_json(stored) if stored else None, shown(alert, history[-1:])
        notice = Notice(type=f"alert.{change}", timestamp=to_datetime(tx.now), data=data, plan=plan)
        row = {"alert_id": alert.id, "sequence": alert.sequence, "body": notice.model_dump_json(), "attempts": 0}
        rows += [
            row | {"id": uuid.uuid4().hex, "webhook_id": receiver.id, "created_at": tx.now, "due_at": tx.now}
            for receiver in receivers
            if worst >= SEVERITY_RANK[receiver.min_severity]
        ]
    if rows:
        add_rows(tx.db, tables.deliveries, rows)
        tx.has_deliveries = True
