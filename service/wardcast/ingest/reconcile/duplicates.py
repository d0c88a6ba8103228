"""Finds the stored order that an inbound one duplicates, having arrived through another interface."""

import math
import re
from datetime import datetime, timedelta

from wardcast.ingest.reconcile.doses import is_same_drug
from wardcast.ingest.reconcile.identity import interfaces_differ, minute
from wardcast.ingest.reconcile.schedules import same_dosing, stays_of
from wardcast.record.courses import courses_from
from wardcast.record.events import Order
from wardcast.services.records.staging import StagedRecord

COPY = "=copy"
SAME_SINGLE_DOSE_WITHIN = timedelta(hours=1)


def find_duplicate(
    own_id: str, part: Order, stopped_at: datetime | None, within: timedelta, staged: StagedRecord
) -> str | None:
    """The duplicate's original id. The match may be with one of its later dose changes."""
    orders, near = staged.current("order"), []
    for link, other in orders.items():
        name = re.sub(r"~\d+$", "", link)
        if name in staged.claimed or name not in orders or name.endswith(COPY) or not interfaces_differ(own_id, name):
            continue
        if other.repeats != part.repeats or other.as_needed != part.as_needed or not is_same_drug(other, part):
            continue
        apart = min(abs(order.start - part.start) for order in (other, orders[name]))
        if minute(other.start) == minute(part.start):
            is_duplicate = part.repeats or same_dosing(other, part, loosely=True)
        elif not same_dosing(other, part, loosely=True):
            continue
        elif part.repeats:
            since = max(other.start, part.start)
            is_running = all(end is None or end > since for end in (part.end, stopped_at))
            is_duplicate = apart <= within and is_running and _end_of(link, staged) > since.timestamp()
        else:
            is_duplicate = apart <= SAME_SINGLE_DOSE_WITHIN
        if is_duplicate:
            near.append((apart, name))
    return min(near)[1] if near else None


def _end_of(name: str, staged: StagedRecord) -> float:
    """The order's effective end, allowing for a discharge or a replacement."""
    orders = [order for order in staged.current("order").values() if order.status == "active"]
    courses = courses_from(orders, stays_of(staged), staged.app.settings.timezone)
    return max((course.end for course in courses if course.id == name), default=-math.inf)
