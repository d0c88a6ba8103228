"""A simulated heart-failure ward: six patients with something to show, and a quiet majority."""

import random
from collections.abc import Sequence
from datetime import datetime, timedelta

from wardcast.record.events import Administration, Demographic, Encounter, Event, Lab, Order, Patient

RISING = "sim-01"
QUIET_PATIENTS = 14


class _Stay:
    """One potassium and creatinine a day, the last of them `hours_ago`."""

    def __init__(self, now: datetime, ward: str, facts: Patient, potassium: Sequence[float], hours_ago: float = 3):
        self.now = now.replace(minute=0, second=0, microsecond=0)
        self.samples = [self.now - timedelta(days=n, hours=hours_ago) for n in reversed(range(len(potassium)))]
        self.events: list[Event] = [
            Demographic(facts=facts.model_copy(update={"indication": "heart_failure"})),
            Encounter(type="admit", at=self.samples[0] - timedelta(hours=2), ward=ward),
        ]
        self.measured("potassium", potassium, "mmol/L")

    def measured(self, analyte: str, values: Sequence[float], unit: str) -> "_Stay":
        for day, (time, value) in enumerate(zip(self.samples, values, strict=True), start=1):
            self.events.append(Lab(id=f"{analyte}-{day}", analyte=analyte, value=value, unit=unit, collected_at=time))
        return self

    def creatinine(self, *mg_dl: float) -> "_Stay":
        return self.measured("creatinine", mg_dl * (len(self.samples) // len(mg_dl)), "mg/dL")

    def discharged(self) -> "_Stay":
        """A few hours after the last sample, with a prescription for each drug of the stay."""
        left_at = self.samples[-1] + timedelta(hours=6)
        self.events = [each for each in self.events if not isinstance(each, Administration) or each.given_at < left_at]
        orders, start = [each for each in self.events if isinstance(each, Order)], left_at + timedelta(hours=23)
        self.events.append(Encounter(type="discharge", at=left_at))
        self.events += [order.changed(id=f"{order.id}-at-home", start=start) for order in orders]
        return self

    def taking(self, drug: str, mg: float, from_day: int = 1, every_hours: float = 24) -> "_Stay":
        given_at = start = self.samples[from_day - 1] + timedelta(hours=5)
        dose = {"drug": drug, "dose": mg, "unit": "mg", "route": "oral"}
        self.events.append(Order.model_validate(dose | {"id": drug, "start": start, "every_hours": every_hours}))
        # The last day's doses are not charted yet, and count as assumed.
        while given_at < self.now - timedelta(days=1):
            self.events.append(Administration.model_validate(dose | {"given_at": given_at, "order_id": drug}))
            given_at += timedelta(hours=every_hours)
        return self


def patients(now: datetime) -> dict[str, list[Event]]:
    rising = _Stay(now, "3B", Patient(age_years=79, sex="female", weight_kg=64), [4.2, 4.3, 4.4, 4.7, 5.1, 5.4])
    rising.creatinine(1.1, 1.12, 1.14, 1.18, 1.24, 1.3).taking("ramipril", 5).taking("spironolactone", 25, from_day=2)

    low = _Stay(now, "3B", Patient(age_years=68, sex="male", weight_kg=92), [4.1, 3.9, 3.6, 3.4, 3.1])
    low.creatinine(1.0).taking("furosemide", 80, every_hours=12)

    overdue = _Stay(now, "4A", Patient(age_years=74, sex="male", weight_kg=80), [4.4, 4.5, 4.6], hours_ago=62)
    overdue.creatinine(1.3).taking("spironolactone", 25)

    hemolysed = _Stay(now, "4A", Patient(age_years=61, sex="female", weight_kg=70), [4.2, 4.1, 4.3, 4.2], hours_ago=25)
    hemolysed.creatinine(0.8).taking("spironolactone", 25)
    spoilt_at = hemolysed.now - timedelta(hours=2)
    hemolysed.events.append(Lab(analyte="potassium", value=5.9, unit="mmol/L", collected_at=spoilt_at, hemolyzed=True))

    hazard = _Stay(now, "4A", Patient(age_years=83, sex="male", weight_kg=71), [4.5, 4.6, 4.5, 4.7], hours_ago=7)
    hazard.creatinine(1.5).taking("ramipril", 5).taking("spironolactone", 25)
    hazard.taking("co-trimoxazole", 960, from_day=4, every_hours=12)

    at_home = _Stay(now, "3B", Patient(age_years=72, sex="female", weight_kg=66), [4.4, 4.5, 4.7], hours_ago=14 * 24)
    at_home.creatinine(1.0).taking("ramipril", 5).taking("spironolactone", 25, from_day=2).discharged()

    quiet = [_quiet(now, random.Random(seed)) for seed in range(QUIET_PATIENTS)]
    stays = [rising, low, overdue, hemolysed, hazard, at_home, *quiet]
    for number, stay in enumerate(stays, start=1):
        stay.events.append(Demographic(facts=Patient(bed=str(number))))
    return {f"sim-{number:02}": stay.events for number, stay in enumerate(stays, start=1)}


def _quiet(now: datetime, chance: random.Random) -> _Stay:
    level = chance.uniform(4.1, 4.5)
    facts = Patient(age_years=chance.randint(52, 88), sex=chance.choice(["female", "male"]))
    potassium = [round(level + chance.gauss(0, 0.18), 1) for _ in range(chance.randint(3, 7))]
    stay = _Stay(now, chance.choice(["3B", "4A"]), facts, potassium, hours_ago=chance.randint(1, 9))
    stay.creatinine(round(chance.uniform(0.7, 1.1), 2))
    for drug, mg in chance.sample([("spironolactone", 25), ("ramipril", 2.5), ("furosemide", 20)], 2):
        stay.taking(drug, mg)
    return stay
