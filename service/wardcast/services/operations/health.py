"""Figures about the whole service, the same from every process."""

from typing import NamedTuple

from wardcast.errors import CannotWriteError, UnavailableError
from wardcast.services.context import App
from wardcast.storage import alerts, counters, messages, webhooks, worklist
from wardcast.storage.database import BRIEF_WAIT_SECONDS


class Health(NamedTuple):
    patients_watched: int
    oldest_assessment_seconds: float
    deliveries_waiting: int
    oldest_delivery_seconds: float
    records_incomplete: int
    live_alerts: dict[tuple[str, str, str], int]
    """By monitor, severity and state."""


def check_ready(app: App) -> None:
    """Every write and every audited read needs a commit, so a database that can only be read is not ready."""
    app.database.ping()
    app.database.check_room()
    try:
        with app.database.writing(BRIEF_WAIT_SECONDS) as db:
            counters.add(db, "readiness probes", 1)
    except CannotWriteError:
        raise
    except UnavailableError:
        return  # It answered the ping, so it is only busy with another write.


def health(app: App) -> Health:
    """A stamp in the future, left by a clock that was ahead, counts as being as old as it is far off."""
    now = app.clock().timestamp()
    with app.database.reading() as db:
        backlog, assessed = webhooks.backlog(db).values(), worklist.assessed_between(db)
        return Health(
            patients_watched=sum(count.patients for count in worklist.census(db)),
            oldest_assessment_seconds=max((abs(now - stamp) for stamp in assessed), default=0),
            deliveries_waiting=sum(row.waiting for row in backlog),
            oldest_delivery_seconds=max((abs(now - row.since) for row in backlog), default=0),
            records_incomplete=messages.count_incomplete(db),
            live_alerts={(monitor, severity, state): n for monitor, severity, state, n in alerts.count_live(db)},
        )
