"""A second kind of simulated patient for `released`: about 110 events in ten days, and only one in three on an MRA.

Both versions run it, so it imports only what release 0.1.0 has too.
"""

import random
from datetime import datetime, timedelta
from typing import Any

from benchmarks.wards import stay as stay_on_spironolactone
from wardcast.record.events import Administration, Event, Lab, Order

PANEL = {
    "sodium": (138, 2, "mmol/L"),
    "glucose": (130, 20, "mg/dL"),
    "hemoglobin": (11.5, 0.4, "g/dL"),
    "magnesium": (0.85, 0.06, "mmol/L"),
    "bicarbonate": (24, 2, "mmol/L"),
    "chloride": (102, 2, "mmol/L"),
}
DAILY_MG = {
    "furosemide": 40,
    "lisinopril": 10,
    "metoprolol": 50,
    "atorvastatin": 40,
    "omeprazole": 20,
    "digoxin": 0.125,
}


def stay(number: int, days: int, now: datetime) -> list[Event]:
    chance, events = random.Random(number), stay_on_spironolactone(number, days, now)
    if number % 3:
        events = [event for event in events if not isinstance(event, Order | Administration)]
    for day in range(days):
        at = now - timedelta(days=day, hours=chance.uniform(1, 3))
        events += [
            Lab(id=f"{name}{day}", analyte=name, value=round(chance.gauss(mean, sd), 2), unit=unit, collected_at=at)
            for name, (mean, sd, unit) in PANEL.items()
        ]
    for name in chance.sample(list(DAILY_MG), 4):
        start = now - timedelta(days=chance.uniform(2, days))
        drug: dict[str, Any] = {"drug": name, "dose": DAILY_MG[name], "unit": "mg"}
        events.append(Order(id=name, start=start, every_hours=24, **drug))
        events += [
            Administration(id=f"{name}{day}", order_id=name, given_at=start + timedelta(days=day), **drug)
            for day in range((now - start).days)
        ]
    return events
