"""Rounds: reassessing every watched patient at set times, since time alone raises flags."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import structlog

from wardcast.errors import UnavailableError
from wardcast.record.times import DAY
from wardcast.services.context import SERVICE, App
from wardcast.services.forecasts.reassessment import compute_reassessments, save_reassessments
from wardcast.services.records import messages
from wardcast.services.records.history import load_records
from wardcast.storage import forecasts, patients, scores, worklist

BATCH_PATIENTS = 50
LATEST_RESULT = 14 * DAY
"""A result that comes longer than this after the end of a forecast is not scored."""


def latest_round(app: App) -> datetime:
    """When the newest round was due. One in an hour that the clock repeats is due the first time only."""
    now, zone = app.clock(), app.settings.timezone or UTC
    days = [now.astimezone(zone).date() - timedelta(days=back) for back in range(3)]
    due = (datetime.combine(day, clock, zone).astimezone(UTC) for day in days for clock in app.settings.rounds)
    return max(time for time in due if time <= now)


def is_anyone_due(app: App) -> bool:
    with app.database.reading() as db:
        return bool(worklist.due(db, latest_round(app).timestamp(), app.clock().timestamp(), app.basis))


def run_round(app: App, since: datetime) -> int:
    """Reassesses the watched patients not assessed since this time, and returns their number. It is idempotent."""
    return sum(round_in_batches(app, since))


def round_in_batches(app: App, since: datetime) -> Iterator[int]:
    """The number reassessed in each batch, once it is committed."""
    with app.database.reading() as db:
        due = worklist.due(db, since.timestamp(), app.clock().timestamp(), app.basis)
    for start in range(0, len(due), BATCH_PATIENTS):
        yield _reassess_batch(app, due[start : start + BATCH_PATIENTS], since.timestamp())


def _reassess_batch(app: App, keys: Sequence[int], since: float) -> int:
    """A record that fails stays due, and does not block the rest of its batch."""
    try:
        return _reassess(app, keys, since)
    except UnavailableError:
        raise
    except Exception:
        if len(keys) == 1:
            structlog.get_logger().exception("reassessment_failed", patient_key=keys[0])
            return 0
    return sum(_reassess_batch(app, [key], since) for key in keys)


def _reassess(app: App, keys: Sequence[int], since: float) -> int:
    """The models run with no lock held. A patient who changed meanwhile was reassessed by that change."""
    with app.database.reading() as db:
        seen = patients.revisions(db, keys)
        ids = {alias.key: alias.id for alias in patients.aliases_of(db, keys)}
        stale = worklist.due(db, since, app.clock().timestamp(), app.basis, among=keys)
        due = [key for key in stale if key in ids and key in seen]
        loaded = load_records(db, due, app.settings.timezone)
    now = app.clock().timestamp()
    batch = compute_reassessments(app, {key: (ids[key], record) for key, record in loaded.items()}, now)
    with app.transaction(SERVICE) as tx:
        revisions = patients.lock(tx.db, due)
        batch = [done for done in batch if revisions.get(done.key) == seen[done.key]]
        patients.revise(tx.db, [done.key for done in batch])
        save_reassessments(tx, batch)
    return len(batch)


def tidy(app: App) -> None:
    """Deletes data that is past its retention period."""
    with app.transaction(SERVICE) as tx:
        scores.purge_predictions(tx.db, tx.now - LATEST_RESULT)
        messages.purge(tx)
        if (days := app.settings.keep_forecasts_days) is not None:
            forecasts.purge(tx.db, tx.now - days * DAY)
    app.database.scrub()
