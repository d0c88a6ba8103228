"""What a person enters on a patient's page. It is checked against the record under the patient's lock."""

from wardcast.alerts.life import Response
from wardcast.errors import InputError, NotFoundError
from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.events import Lab, Order, identity
from wardcast.record.provenance import Interface
from wardcast.record.record import Record
from wardcast.record.results import Result, read_lab
from wardcast.record.times import HOUR, MINUTE
from wardcast.services.alerts.answers import respond_in
from wardcast.services.context import App, Principal
from wardcast.services.records import recording
from wardcast.storage import alerts, patients

BY_HAND: Interface = "page"
"""The interface and source of an event that was entered on a page."""
CLOCK_TOLERANCE = 5 * MINUTE
SAME_SAMPLE = 15 * MINUTE
SAME_DOSE = HOUR


def enter(app: App, caller: Principal, patient_id: str, typed: Lab | Order, adds: bool = False) -> None:
    """`adds` says that an order is meant on top of those of its drug. The very same entry again changes nothing."""
    now = app.clock()
    # A feed's clock may run ahead, but a typed future time is a typo, and would mask the results that follow.
    if isinstance(typed, Lab) and (typed.collected_at - now).total_seconds() > CLOCK_TOLERANCE:
        raise InputError("That time is in the future. Check the date, and the time of day.", "collected_at")
    # Setting `updated_at` lets a withdrawn entry be entered again.
    [event] = recording.checked(app, [typed.changed(updated_at=now)])
    with app.transaction(caller) as tx:
        alias = patients.lock_by_id(tx.db, [patient_id])[patient_id]
        change = recording.Change(tx, [alias])
        staged = change.staged(alias, BY_HAND, BY_HAND)
        record = staged.history.record(app.settings.timezone)
        if isinstance(event, Lab):
            _refuse_copy(record, event)
        elif isinstance(event, Order) and not adds:
            _refuse_overlap(record, event)
        # The checks above have asked the person about every copy, so what is left is meant as a further event.
        change.audit(alias, [staged.store(event, staged.provenance())])
        change.finish()


def answer(
    app: App, caller: Principal, patient_id: str, alert_id: int, response: Response, reason: str | None, seen: int
) -> None:
    """Answer an alert, if it is this patient's."""
    with app.transaction(caller) as tx:
        key = patients.lock_by_id(tx.db, [patient_id])[patient_id].record_key
        alert = alerts.by_id(tx.db, alert_id)
        if alert is None or alert.patient_key not in patients.keys_of(tx.db, key):
            raise NotFoundError("This patient has no such alert.")
        respond_in(tx, alert_id, response, reason, seen)


def _refuse_copy(record: Record, lab: Lab) -> None:
    """Refuses a duplicate result, which would otherwise look like a confirming repeat."""
    if (analyte := find_analyte(lab.analyte)) is None or not isinstance(new := read_lab(lab, analyte), Result):
        return
    for stored in record.results.get(analyte.name, []):
        is_alike = (stored.value, stored.comparator, stored.hemolyzed) == (new.value, new.comparator, new.hemolyzed)
        if is_alike and stored.id != new.id and abs(stored.time - new.time) <= SAME_SAMPLE:
            raise InputError(f"This result is on record already, within {SAME_SAMPLE / MINUTE:g} minutes of that time.")


def _refuse_overlap(record: Record, order: Order) -> None:
    start = order.start.timestamp()
    overlapping = {
        course.id: drug.name
        for drug in find_drugs(order.drug)
        for course in record.courses.get(drug, [])
        if course.id != identity(order)
        and course.end > start
        and (course.repeats or abs(course.start - start) <= SAME_DOSE)
    }
    if overlapping and order.replaces not in overlapping:
        name = min(overlapping.values()).replace("_", " ")
        raise InputError(f"There is an order for {name} already. Say whether this one replaces it or adds to it.")
