"""Reading alerts, and answering them."""

from collections.abc import Sequence

from sqlalchemy import Connection

from wardcast.alerts.life import AlertRecord, Response, State, answered, dismissed
from wardcast.errors import NotFoundError
from wardcast.monitors.engine.actions import Done
from wardcast.services.access import limits
from wardcast.services.alerts.changes import Alert, announce, shown
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.forecasts.reassessment import reassess
from wardcast.services.pagination import Page
from wardcast.storage import alerts, patients


def with_histories(db: Connection, found: Sequence[AlertRecord]) -> list[Alert]:
    histories = alerts.histories(db, [alert.id for alert in found])
    return [shown(alert, histories[alert.id]) for alert in found]


def feed(
    app: App,
    caller: Principal,
    cursor: int = 0,
    limit: int = 100,
    patient_id: str | None = None,
    state: State | None = None,
    unsent: bool = False,
) -> Page[Alert]:
    """The alerts that changed after the cursor, in the order of their latest changes."""
    if patient_id is not None:
        limits.require_patient(app, caller, patient_id)
    with app.database.reading() as db:
        keys = None if patient_id is None else patients.keys_of(db, patients.get(db, patient_id).record_key)
        found = alerts.changed_after(db, cursor, limit, keys, state, unsent, caller.reach)
        items = with_histories(db, found)
    app.audit(caller, "alerts.read", [alert.patient_key for alert in found])
    return Page[Alert](items=items, next=str(found[-1].sequence) if found else None)


def read_alert(app: App, caller: Principal, alert_id: int) -> Alert:
    with app.database.reading() as db:
        alert = _get(db, alert_id)
        [item] = with_histories(db, [alert])
    app.audit(caller, "alerts.read", [alert.patient_key], f"alert {alert_id}")
    return item


def respond(
    app: App,
    caller: Principal,
    alert_id: int,
    response: Response,
    reason: str | None,
    seen: int | None = None,
    action: Done | None = None,
) -> Alert:
    with app.transaction(caller) as tx:
        return respond_in(tx, alert_id, response, reason, seen, action)


def respond_in(
    tx: Transaction,
    alert_id: int,
    response: Response,
    reason: str | None,
    seen: int | None = None,
    action: Done | None = None,
) -> Alert:
    patients.lock(tx.db, [_get(tx.db, alert_id).patient_key])
    alert, history = _get(tx.db, alert_id), alerts.histories(tx.db, [alert_id])[alert_id]
    if step := answered(alert, history, response, tx.caller.name, reason, seen, tx.now, action):
        alert = step.alert
        announce(tx, [step])
    tx.audit(
        f"alert.{'override' if response == 'overridden' else 'acknowledge'}", [alert.patient_key], f"alert {alert_id}"
    )
    return with_histories(tx.db, [alert])[0]


def close(
    app: App, caller: Principal, alert_id: int, reason: str, seen: int | None = None, action: Done | None = None
) -> Alert:
    """The patient is then reassessed, since at home this alert may be all that kept them on the worklist."""

    def dismiss(tx: Transaction) -> Alert:
        patient_id = _get(tx.db, alert_id).patient_id
        alias = tx.patient(patient_id)
        alert, history = _get(tx.db, alert_id), alerts.histories(tx.db, [alert_id])[alert_id]
        tx.audit("alert.close", [alert.patient_key], f"alert {alert_id}")
        step = dismissed(alert, history, caller.name, reason, seen)._replace(action=action)
        announce(tx, [step])
        reassess(tx, [alias])
        return with_histories(tx.db, [step.alert])[0]

    return app.write(caller, dismiss)


def _get(db: Connection, alert_id: int) -> AlertRecord:
    if (alert := alerts.by_id(db, alert_id)) is None:
        raise NotFoundError("There is no alert with this id. GET /v1/alerts lists them.")
    return alert
