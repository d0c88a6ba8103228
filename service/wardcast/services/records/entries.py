"""What a person enters on a patient's page. It is checked against the record under the patient's lock."""

import hashlib
from collections.abc import Sequence
from typing import cast

from sqlalchemy import Connection

from wardcast.alerts.life import Response
from wardcast.errors import InputError, NotFoundError
from wardcast.monitors.engine.actions import Done
from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.courses import Course, ingredients
from wardcast.record.events import Administration, Lab, Order, identity
from wardcast.record.provenance import Interface
from wardcast.record.record import Record
from wardcast.record.results import Result, read_lab
from wardcast.record.timeline import Timeline
from wardcast.record.times import MINUTE
from wardcast.record.wording import listed
from wardcast.services.alerts import answers
from wardcast.services.context import App, Principal, Transaction
from wardcast.services.records import recording
from wardcast.services.records.slips import SAME_DOSE, Entry, doubts
from wardcast.storage import alerts, patients

BY_HAND: Interface = "page"
"""The interface and source of an event that was entered on a page."""
CLOCK_TOLERANCE = 5 * MINUTE
SAME_SAMPLE = 15 * MINUTE


class UnconfirmedError(InputError):
    """An entry that may be a slip. It is taken when it comes again with `confirmation`, which fits no other entry."""

    def __init__(self, doubts: list[str], entry: Entry) -> None:
        super().__init__(" ".join(doubts))
        what = [getattr(entry, name, None) for name in ("analyte", "value", "drug", "dose", "unit", "replaces")]
        self.confirmation = hashlib.sha256(f"{self} {what}".encode()).hexdigest()[:16]


def enter(app: App, caller: Principal, patient_id: str, typed: Entry, adds: bool = False, confirmed: str = "") -> None:
    """`adds` says that an order is meant on top of those of its drug. The very same entry again changes nothing."""
    now = app.clock()
    # A feed's clock may run ahead, but a typed future time is a typo, and would mask the results that follow.
    happened = (
        typed.collected_at if isinstance(typed, Lab) else typed.given_at if isinstance(typed, Administration) else now
    )
    if (happened - now).total_seconds() > CLOCK_TOLERANCE:
        raise InputError("That time is in the future. Check the date, and the time of day.")
    # Setting `updated_at` lets a withdrawn entry be entered again.
    event = cast(Entry, recording.checked(app, [typed.changed(updated_at=now)])[0])
    is_stop = isinstance(event, Order) and event.dose == 0

    def store(tx: Transaction) -> None:
        alias = tx.patient(patient_id)
        change = recording.Change(tx, [alias])
        staged = change.staged(alias, BY_HAND, BY_HAND)
        record = staged.history.record(app.settings.timezone)
        timeline, events, doubted = Timeline(record, now.timestamp()), [event], list[str]()
        if isinstance(event, Lab):
            _refuse_copy(record, event)
        elif isinstance(event, Order) and is_stop:
            stops, doubted = _stops(timeline, event)
            events = [*stops]
        elif isinstance(event, Order):
            _refuse_stale_replacement(record, event)
            if not adds:
                _refuse_overlap(record, event)
        doubted += dict.fromkeys(doubt for each in events for doubt in doubts(timeline, each))
        if doubted and (question := UnconfirmedError(doubted, event)).confirmation != confirmed:
            raise question
        # A stop, or what a person has confirmed or has said to be on top of the rest, is no copy.
        is_own = adds or doubted or is_stop
        outcomes = [staged.store(each, staged.provenance()) if is_own else staged.receive(each) for each in events]
        change.audit(alias, outcomes)
        change.finish()

    app.write(caller, store)


def answer(
    app: App,
    caller: Principal,
    patient_id: str,
    alert_id: int,
    response: Response,
    reason: str | None,
    seen: int,
    action: Done | None,
) -> None:
    """Answer an alert, if it is this patient's."""
    with app.transaction(caller) as tx:
        key = patients.lock_by_id(tx.db, [patient_id])[patient_id].record_key
        _require_own(tx.db, key, alert_id)
        answers.respond_in(tx, alert_id, response, reason, seen, action)


def close(app: App, caller: Principal, patient_id: str, alert_id: int, reason: str, seen: int) -> None:
    with app.database.reading() as db:
        _require_own(db, patients.get(db, patient_id).record_key, alert_id)
    answers.close(app, caller, alert_id, reason, seen)


def _require_own(db: Connection, record_key: int, alert_id: int) -> None:
    alert = alerts.by_id(db, alert_id)
    if alert is None or alert.patient_key not in patients.keys_of(db, record_key):
        raise NotFoundError("This patient has no such alert.")


def _refuse_copy(record: Record, lab: Lab) -> None:
    """Refuses a duplicate result, which would otherwise look like a confirming repeat."""
    if (analyte := find_analyte(lab.analyte)) is None or not isinstance(new := read_lab(lab, analyte), Result):
        return
    for stored in record.results.get(analyte.name, []):
        is_alike = (stored.value, stored.comparator, stored.hemolyzed) == (new.value, new.comparator, new.hemolyzed)
        if is_alike and stored.id != new.id and abs(stored.time - new.time) <= SAME_SAMPLE:
            raise InputError(f"This result is on record already, within {SAME_SAMPLE / MINUTE:g} minutes of that time.")


def _stops(timeline: Timeline, stop: Order) -> tuple[list[Order], list[str]]:
    """A dose of 0 in place of the chosen order and its changes, or else of each of the drug's; and a question."""
    courses = timeline.courses(drug for drug, _ in ingredients(stop))
    if stop.replaces and all(course.id != stop.replaces for course in courses):
        raise InputError(f"The order that you chose is not for {stop.drug}. Name the drug that is to stop.")
    first = _first_orders(courses)
    meant = (course for course in courses if first[course.id] == first.get(stop.replaces or course.id))
    going = {course.id: course.order for course in meant if course.could_dose_from(stop.start.timestamp())}
    stored = [each for each in timeline.record.orders if each.digest == stop.changed(replaces=each.replaces).digest]
    if not going and not stored:
        raise InputError(f"No order of {stop.drug} has a dose to come after that time, so there is nothing to stop.")
    names = {first[name]: " ".join(filter(None, [order.drug, order.route])) for name, order in going.items()}
    stops = [stop.changed(replaces=name) for name in going] or stored[:1]
    if len(names) < 2:
        return stops, []
    return stops, [f"This stops {len(names)} orders: {listed(names.values())}. To stop one alone, choose it."]


def _first_orders(courses: Sequence[Course]) -> dict[str, str]:
    """For each order, the one that its changes began from."""
    first: dict[str, str] = {}
    for course in sorted(courses, key=lambda course: course.start):
        first[course.id] = first.get(course.order.replaces or "", course.id)
    return first


def _refuse_stale_replacement(record: Record, order: Order) -> None:
    """The form may have been drawn before someone else changed the order, and then both new ones would run."""
    if order.replaces is None:
        return
    if all(identity(other) != order.replaces for other in record.orders):
        raise InputError("The order that this replaces is no longer on record. Choose from the running orders again.")
    successors = [other for other in record.orders if other.replaces == order.replaces]
    if any(identity(other) != identity(order) for other in successors):
        raise InputError("That order has been replaced already. Choose from the running orders again.")


def _refuse_overlap(record: Record, order: Order) -> None:
    start = order.start.timestamp()
    overlapping = {
        course.id: drug.name
        for drug in find_drugs(order.drug)
        for course in record.courses.get(drug, [])
        if course.id != identity(order)
        and course.end > start
        and course.amount != 0
        and (course.repeats or course.id == order.replaces or abs(course.start - start) <= SAME_DOSE)
    }
    if overlapping and order.replaces not in overlapping:
        name = min(overlapping.values()).replace("_", " ")
        raise InputError(f"There is an order for {name} already. Say whether this one replaces it or adds to it.")
