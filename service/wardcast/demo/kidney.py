"""Simulated patients whose creatinine has risen."""

from datetime import datetime, timedelta

from wardcast.record.events import Demographic, Encounter, Event, Lab, Order, Patient

CREATININE, POTASSIUM = ("creatinine", "mg/dL"), ("potassium", "mmol/L")


def patients(now: datetime) -> dict[str, list[Event]]:
    """Two patients: hospital-acquired AKI on drugs that need review, and AKI on admission with only old baselines."""
    return {
        "sim-aki-01": [
            *_admitted(
                now, 122, Patient(sex="female", age_years=81, weight_kg=63, bed="2", indication="heart_failure")
            ),
            _order(now, 120, "spironolactone", 25, every_hours=24),
            _order(now, 120, "ramipril", 5, every_hours=24),
            _order(now, 120, "furosemide", 40, every_hours=24),
            _order(now, 70, "ibuprofen", 400, every_hours=8),
            *_labs(now, CREATININE, {121: 0.98, 98: 0.94, 74: 1.01, 50: 1.18, 26: 1.52, 2: 2.04}),
            *_labs(now, POTASSIUM, {121: 4.2, 98: 4.3, 74: 4.4, 50: 4.6, 26: 4.9, 2: 5.2}),
        ],
        "sim-aki-02": [
            *_admitted(now, 6, Patient(sex="male", age_years=68, weight_kg=91, bed="5")),
            _order(now, 200 * 24, "metformin", 1000, every_hours=12),
            _order(now, 200 * 24, "empagliflozin", 10, every_hours=24),
            *_labs(now, CREATININE, {190 * 24: 1.02, 110 * 24: 1.10, 35 * 24: 1.06, 5: 1.78}),
            *_labs(now, POTASSIUM, {5: 4.5}),
        ],
    }


def _admitted(now: datetime, hours_ago: float, facts: Patient) -> list[Event]:
    return [Demographic(facts=facts), Encounter(type="admit", at=now - timedelta(hours=hours_ago), ward="Renal")]


def _order(now: datetime, hours_ago: float, drug: str, dose_mg: float, every_hours: float) -> Order:
    start = now - timedelta(hours=hours_ago)
    return Order(id=drug, drug=drug, dose=dose_mg, unit="mg", route="oral", start=start, every_hours=every_hours)


def _labs(now: datetime, test: tuple[str, str], by_hours_ago: dict[int, float]) -> list[Lab]:
    analyte, unit = test
    return [
        Lab(id=f"{analyte}-{hours}", analyte=analyte, value=value, unit=unit, collected_at=now - timedelta(hours=hours))
        for hours, value in by_hours_ago.items()
    ]
