"""When an order's doses are due, in a stay or at home after it."""

import math

from wardcast.record.courses import first_due
from wardcast.record.events import Order
from wardcast.record.stays import stay_at
from wardcast.record.times import to_datetime
from wardcast.services.records.staging import StagedRecord


def discharge_after(order: Order, staged: StagedRecord) -> float | None:
    """The end of the stay in which the order starts, if there is one. It is infinite while the stay goes on."""
    stay = stay_at(staged.stays(), order.start.timestamp())
    return stay.end if stay else None


def for_home(order: Order, is_for_discharge: bool, staged: StagedRecord) -> Order:
    """Moves the order's start to its first dose after discharge. A discharge prescription is inactive until then."""
    if (discharge := discharge_after(order, staged)) is None or not order.repeats:
        return order
    if discharge == math.inf:
        staged.notes.append("The discharge will end this prescription for home. Send it again after the discharge.")
        return order.changed(as_needed=is_for_discharge)
    start = first_due(order, to_datetime(discharge), staged.app.settings.timezone)
    return order.changed(start=start) if order.end is None or start < order.end else order
