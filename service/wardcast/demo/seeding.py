"""Filling a database with the simulated ward."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from wardcast.demo import hemoglobin, kidney, potassium, tacrolimus
from wardcast.errors import ConflictError, NotFoundError
from wardcast.record.events import Event, time_of
from wardcast.services.access import keys
from wardcast.services.context import App, Principal
from wardcast.services.operations import rounds
from wardcast.services.records import identities, recording
from wardcast.storage import patients

PREFIX = "sim-"
STORIES = (potassium, kidney, tacrolimus, hemoglobin)
REPLAYED = timedelta(days=6)
STEP = timedelta(hours=12)
KEY_DAYS = 7
DEMO = Principal("demo", "admin")


def seed(app: App) -> str:
    """Replays the last days in steps, so that past forecasts and their scores are real. Returns an API key."""
    _clear(app)
    now = app.clock()
    arrivals: dict[int, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for story in STORIES:
        for patient_id, events in story.patients(now).items():
            first = min(time for event in events if (time := time_of(event)))
            for event in recording.checked(app, events):
                steps_ago = max(0, min(now - (time_of(event) or first), REPLAYED) // STEP)
                arrivals[steps_ago][patient_id].append(event)
    for steps_ago in range(REPLAYED // STEP, -1, -1):
        then = _at(app, now - steps_ago * STEP)
        recording.record(then, DEMO, arrivals[steps_ago], "demo", create=True)
        rounds.run_round(then, then.clock())
    return keys.create_key(app, DEMO, "demo", "admin", KEY_DAYS).key


def welcome(address: str, key: str) -> str:
    return (
        f"\nA simulated ward is starting. No real patient is in it.\n\n"
        f"Open the ward, signed in:\n"
        f"{address}/sign-in#key={key}\n\n"
        f"Key: {key}\n\n"
        f"A forecast:\n"
        f'curl -H "Authorization: Bearer {key}" {address}/v1/patients/{potassium.RISING}/forecast\n\n'
        f"The API: {address}/docs\n"
    )


def _clear(app: App) -> None:
    with app.database.reading() as db:
        ids = patients.all_ids(db)
    if not all(patient_id.startswith(PREFIX) for patient_id in ids):
        raise ConflictError("This database holds other patients. For the demo, unset WARDCAST_DATABASE_URL.")
    for patient_id in ids:
        with suppress(NotFoundError):  # already erased with the id it was merged into
            identities.erase(app, DEMO, patient_id)


def _at(app: App, time: datetime) -> App:
    return replace(app, clock=lambda: time)
