"""Refusing a request for a patient who is out of the caller's reach, before any work is done on it.

`Transaction.audit` is what enforces the limits. Asking first keeps even an error from telling of such a patient.
"""

from wardcast.services.context import App, Principal
from wardcast.storage import alerts, patients
from wardcast.storage.reach import beyond


def require_patient(app: App, caller: Principal, patient_id: str, may_be_new: bool = False) -> None:
    """An id that is not on record gets the same refusal as another ward's."""
    if caller.reach.is_limited:
        with app.database.reading() as db:
            alias = patients.find(db, [patient_id]).get(patient_id)
            if beyond(db, caller.reach, [alias.key]) if alias else not may_be_new:
                raise caller.out_of_reach()


def require_alert(app: App, caller: Principal, alert_id: int) -> None:
    if caller.reach.is_limited:
        with app.database.reading() as db:
            alert = alerts.by_id(db, alert_id)
            if alert is None or beyond(db, caller.reach, [alert.patient_key]):
                raise caller.out_of_reach()


def launched_patient(app: App, caller: Principal) -> str | None:
    """The id of the one patient whom the EHR opened the pages for, if it did."""
    if caller.reach.patient_key is None:
        return None
    with app.database.reading() as db:
        if (patient_id := patients.id_of(db, caller.reach.patient_key)) is None:
            raise caller.out_of_reach()
    return patient_id
