"""Storing the steps that alerts take as patients are reassessed."""

from collections.abc import Sequence

from wardcast.alerts import life
from wardcast.alerts.life import AlertRecord, Subject
from wardcast.services.alerts.changes import announce
from wardcast.services.alerts.dispatch import Dispatcher
from wardcast.services.context import Transaction
from wardcast.storage import alerts


def follow_alerts(tx: Transaction, subjects: Sequence[Subject]) -> None:
    live: dict[int, list[AlertRecord]] = {subject.key: [] for subject in subjects}
    for alert in alerts.live(tx.db, live):
        live[alert.patient_key].append(alert)
    specs, deliver = {name: monitor.spec for name, monitor in tx.app.monitors.items()}, Dispatcher(tx).choose
    steps = [step for one in subjects for step in life.reassessed(one, live[one.key], specs, tx.now, deliver)]
    alerts.save(tx.db, [step.alert for step in steps if step.change is None])
    announce(tx, [step for step in steps if step.change])
    for alert in (step.alert for step in steps if step.is_withheld):
        tx.audit("alert.withhold", [alert.patient_key], f"alert {alert.id}, by {alert.delivery}")


def close_alerts(tx: Transaction, key: int, reason: str) -> None:
    announce(tx, [life.closed(alert, reason) for alert in alerts.live(tx.db, [key])])
