"""Starting and ending alert trials and targeting policies."""

import secrets
from datetime import datetime

from pydantic import Field
from sqlalchemy import Table

from wardcast.alerts.covariates import COVARIATES
from wardcast.alerts.life import Delivery
from wardcast.alerts.policy import POLICY_KIND, PolicyFile
from wardcast.errors import ConflictError, InputError, NotFoundError
from wardcast.monitors.engine.answer import Answer
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.forecasts.reassessment import reassess
from wardcast.storage import alerts, counters, tables, trials
from wardcast.storage.database import AnyRow, add_row, all_rows, row_by_id


class _Period(Answer):
    id: int
    monitor: str
    code: str
    started_at: datetime
    ended_at: datetime | None


class Trial(_Period):
    probability: float = Field(description="Each patient's chance that the alert is sent.")
    seed: str


class Policy(_Period):
    version: str


def start_trial(app: App, caller: Principal, code: str, probability: float, seed: str | None) -> Trial:
    with app.transaction(caller) as tx:
        about = _claim(tx, code)
        if trials.running(tx.db, tables.trials):
            raise ConflictError("One alert type is randomised at a time. End the running trial first.")
        row = add_row(tx.db, tables.trials, **about, probability=probability, seed=seed or secrets.token_hex(16))
        tx.audit("trial.start", detail=f"trial {row.id}, {code}")
    return Trial.model_validate(row, from_attributes=True)


def start_policy(app: App, caller: Principal, code: str, file: PolicyFile) -> Policy:
    if file.kind != POLICY_KIND:
        raise InputError("This is not a targeting policy. `wardcast uplift --policy` writes one.", "policy.kind")
    if (failure := file.values.test.failure) is not None:
        raise InputError(f"This policy failed its held-out test, so it cannot be switched on: {failure}.", "policy")
    if (tested := file.values.alert_code) not in (None, code):
        raise InputError(f"This policy was tested on {tested}, so it says nothing about another alert.", "code")
    if unknown := sorted(file.values.covariates - set(COVARIATES)):
        raise InputError(f"The service does not record {', '.join(unknown)}. Train on its own trial.", "policy")
    with app.transaction(caller) as tx:
        about = _claim(tx, code)
        row = add_row(tx.db, tables.policies, **about, version=file.version, file=file.model_dump_json())
        tx.audit("policy.start", detail=f"policy {row.id}, {code}, version {file.version}")
    return Policy.model_validate(row, from_attributes=True)


def list_trials(app: App) -> list[Trial]:
    with app.database.reading() as db:
        return [Trial.model_validate(row, from_attributes=True) for row in all_rows(db, tables.trials)]


def list_policies(app: App) -> list[Policy]:
    with app.database.reading() as db:
        return [Policy.model_validate(row, from_attributes=True) for row in all_rows(db, tables.policies)]


def end_trial(app: App, caller: Principal, trial_id: int) -> Trial:
    return Trial.model_validate(_end(app, caller, tables.trials, trial_id, "trial"), from_attributes=True)


def end_policy(app: App, caller: Principal, policy_id: int) -> Policy:
    return Policy.model_validate(_end(app, caller, tables.policies, policy_id, "policy"), from_attributes=True)


def _claim(tx: Transaction, code: str) -> dict[str, object]:
    """The columns that start a trial or a policy for this alert type, if one may start."""
    owners = {each.code: name for name, one in tx.app.monitors.items() for each in one.spec.flags if each.withholdable}
    if code not in owners:
        raise InputError(f"This alert is never withheld, or is not known. Use one of {', '.join(owners)}.", "code")
    counters.add(tx.db, "trials and policies", 1)  # locks the counter, to serialise concurrent starts
    for table, name in [(tables.trials, "trial"), (tables.policies, "policy")]:
        if any(row.code == code for row in trials.running(tx.db, table)):
            raise ConflictError(f"A {name} is running for this alert. End it first.")
    return {"monitor": owners[code], "code": code, "started_at": tx.now}


def _end(app: App, caller: Principal, table: Table, row_id: int, name: Delivery) -> AnyRow:
    """Ends a trial or a policy, and sends the open alerts that it withheld."""
    with app.transaction(caller) as tx:
        trials.end(tx.db, table, row_id, tx.now)
        if (row := row_by_id(tx.db, table, row_id)) is None:
            raise NotFoundError(f"There is no {name} with this id. GET /v1/{table.name} lists them.")
        tx.audit(f"{name}.end", detail=f"{name} {row_id}")

    def release(tx: Transaction) -> None:
        if waiting := alerts.patients_with_withheld(tx.db, row.code, name):
            reassess(tx, list(tx.patients(waiting).values()))

    app.write(caller, release)
    return row
