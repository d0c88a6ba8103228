"""Every patient's standing events, by stay, for analysis outside the service."""

from bisect import bisect_right
from collections.abc import Iterator

from wardcast.record.events import Encounter, Event, Lab
from wardcast.record.stays import stays_from
from wardcast.record.times import DAY
from wardcast.services.context import App, Principal
from wardcast.services.records.history import EventHistory
from wardcast.storage import events, patients

RECORDS_AT_ONCE = 5
BEFORE_ADMISSION_S = DAY
"""A sample from the emergency department belongs to the stay that follows it."""


def standing_events(app: App, caller: Principal) -> Iterator[tuple[str, str, Event]]:
    """Each patient's id, the stay or "", and the event. Each patient is audited before their events are given."""
    with app.database.reading() as db:
        records = patients.all_records(db)
    for start in range(0, len(records), RECORDS_AT_ONCE):
        ids = dict(records[start : start + RECORDS_AT_ONCE])
        with app.database.reading() as db:
            found = {key: versions for key, versions in events.load(db, ids).items() if versions}
        app.audit(caller, "events.export", found)
        for key, versions in found.items():
            standing = [event for event in EventHistory(versions).current() if event.status != "withdrawn"]
            yield from ((ids[key], stay, event) for stay, event in _by_stay(ids[key], standing))


def _by_stay(patient_id: str, standing: list[Event]) -> Iterator[tuple[str, Event]]:
    """Results and moves are named by their stay, and results between stays by that gap.

    Drugs, procedures and facts name none, so that they count in each: a drug from home still acts in hospital.
    """
    stays = stays_from(event for event in standing if isinstance(event, Encounter))
    starts = [stay.start for stay in stays]

    def name(time: float, is_discharge: bool) -> str:
        begun = bisect_right(starts, time)
        if is_discharge and begun > 1 and stays[begun - 2].end == time:  # the next stay begins as this one ends
            begun -= 1
        if not (begun and time <= stays[begun - 1].end):
            if begun == len(stays) or starts[begun] - time > BEFORE_ADMISSION_S:
                return f"{patient_id[:170]} outside {begun}"
            begun += 1
        return f"{patient_id[:170]} stay {begun}"

    for event in standing:
        time = event.collected_at if isinstance(event, Lab) else event.at if isinstance(event, Encounter) else None
        is_discharge = isinstance(event, Encounter) and event.type == "discharge"
        yield name(time.timestamp(), is_discharge) if time else "", event
