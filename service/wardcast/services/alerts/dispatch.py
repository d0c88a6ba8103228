"""Whether an alert is sent."""

import json
from functools import cached_property

from wardcast.alerts.covariates import covariates
from wardcast.alerts.life import AlertRecord, Delivery
from wardcast.alerts.policy import PolicyFile, TargetingPolicy
from wardcast.alerts.randomisation import arm_of
from wardcast.record.timeline import Timeline
from wardcast.services.context import Transaction
from wardcast.storage import patients, trials
from wardcast.storage.database import AnyRow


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
        return {(row.monitor, row.code): row for row in trials.running(self.tx.db, trials.trials)}

    @cached_property
    def _policies(self) -> dict[tuple[str, str], TargetingPolicy]:
        rows = trials.running(self.tx.db, trials.policies)
        return {(row.monitor, row.code): PolicyFile.model_validate_json(row.file).values for row in rows}

    def _arm(self, trial: AnyRow, alert: AlertRecord, timeline: Timeline) -> str:
        """A patient is assigned once, at their first alert of the trial, and keeps that arm through a merge."""
        db = self.tx.db
        for earlier in trials.of_patient(db, patients.keys_of(db, alert.patient_key)):
            if earlier.trial_id == trial.id:
                return str(earlier.arm)
        arm = arm_of(trial.seed, alert.patient_id, trial.probability)
        trials.assign(
            db,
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
