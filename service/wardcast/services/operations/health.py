"""Figures about the whole service, the same from every process."""

from typing import NamedTuple

from wardcast.services.context import App
from wardcast.storage import alerts, webhooks, worklist


class Health(NamedTuple):
    patients_watched: int
    oldest_assessment_seconds: float
    deliveries_waiting: int
    oldest_delivery_seconds: float
    live_alerts: dict[tuple[str, str, str], int]
    """By monitor, severity and state."""


def health(app: App) -> Health:
    now = app.clock().timestamp()
    with app.database.reading() as db:
        backlog, oldest = webhooks.backlog(db).values(), worklist.oldest_assessment(db)
        return Health(
            patients_watched=sum(count.patients for count in worklist.census(db)),
            oldest_assessment_seconds=0 if oldest is None else now - oldest,
            deliveries_waiting=sum(row.waiting for row in backlog),
            oldest_delivery_seconds=now - min((row.since for row in backlog), default=now),
            live_alerts={(monitor, severity, state): n for monitor, severity, state, n in alerts.count_live(db)},
        )
