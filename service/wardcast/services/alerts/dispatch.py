"""Storing the steps that alerts take as patients are reassessed, and whether each alert is sent."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain

from wardcast.alerts import life
from wardcast.alerts.covariates import covariates
from wardcast.alerts.life import AlertRecord, Delivery, PastChange, Subject
from wardcast.alerts.policy import PolicyFile, TargetingPolicy
from wardcast.alerts.randomisation import arm_of
from wardcast.record.timeline import Timeline
from wardcast.services.alerts.changes import announce
from wardcast.services.context import Transaction
from wardcast.storage import alerts, patients, tables, trials
from wardcast.storage.database import AnyRow, add_row


class Dispatcher:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx

    def choose(self, alert: AlertRecord, timeline: Timeline) -> Delivery:
        if self.tx.app.settings.silent:
            return "silent_mode"
        flag_type = self.tx.app.monitors[alert.monitor].spec.flag_types[alert.code]
        if alert.severity == "critical" or not flag_type.withholdable:
            return "sent"
        if trial := self._trials.get((alert.monitor, alert.code)):
            return "sent" if self._arm(trial, alert, timeline) == "sent" else "trial"
        policy = self._policies.get((alert.monitor, alert.code))
        return "sent" if policy is None or policy.should_alert(covariates(timeline)) else "policy"

    @cached_property
    def _trials(self) -> dict[tuple[str, str], AnyRow]:
        return {(row.monitor, row.code): row for row in trials.running(self.tx.db, tables.trials)}

    @cached_property
    def _policies(self) -> dict[tuple[str, str], TargetingPolicy]:
        rows = trials.running(self.tx.db, tables.policies)
        return {(row.monitor, row.code): PolicyFile.model_validate_json(row.file).values for row in rows}

    def _arm(self, trial: AnyRow, alert: AlertRecord, timeline: Timeline) -> str:
        """A patient is assigned once, at their first alert of the trial, and keeps that arm through a merge."""
        db = self.tx.db
        for earlier in trials.of_patient(db, patients.keys_of(db, alert.patient_key)):
            if earlier.trial_id == trial.id:
                return str(earlier.arm)
        arm = arm_of(trial.seed, alert.patient_id, trial.probability)
        add_row(
            db,
            tables.assignments,
            trial_id=trial.id,
            patient_key=alert.patient_key,
            arm=arm,
            probability=trial.probability,
            at=timeline.as_of,
            covariates=json.dumps(covariates(timeline)),
            actions="{}",
            settled=False,
        )
        return arm


class StoredPast:
    def __init__(self, tx: Transaction) -> None:
        self.db = tx.db

    def last_closed(self, patient_key: int, monitor: str, topic: str, cause: str) -> AlertRecord | None:
        return alerts.last_closed(self.db, patient_key, monitor, topic, cause)

    def history(self, alert: AlertRecord) -> Sequence[PastChange]:
        return alerts.histories(self.db, [alert.id])[alert.id]


def follow_alerts(tx: Transaction, subjects: Sequence[Subject], plans: Mapping[int, str]) -> list[AlertRecord]:
    """Returns the patients' alerts that are not closed afterwards."""
    live: dict[int, list[AlertRecord]] = {subject.key: [] for subject in subjects}
    for alert in alerts.live(tx.db, live):
        live[alert.patient_key].append(alert)
    specs, deliver = {name: monitor.spec for name, monitor in tx.app.monitors.items()}, Dispatcher(tx).choose
    past = StoredPast(tx)
    steps = [step for one in subjects for step in life.reassessed(one, live[one.key], specs, tx.now, deliver, past)]
    alerts.save(tx.db, [step.alert for step in steps if step.change is None])
    announce(tx, [step for step in steps if step.change], plans)
    for alert in (step.alert for step in steps if step.is_withheld):
        tx.audit("alert.withhold", [alert.patient_key], f"alert {alert.id}, by {alert.delivery}")
    after = {alert.id: alert for alert in (*chain(*live.values()), *(step.alert for step in steps))}
    return [alert for alert in after.values() if alert.state != "closed"]


def close_alerts(tx: Transaction, key: int, reason: str) -> None:
    announce(tx, [life.closed(alert, reason) for alert in alerts.live(tx.db, [key])])
