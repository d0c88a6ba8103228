"""Simulated adults with nephrotic syndrome on tacrolimus. The troughs are fixed, to show one scenario each."""

from datetime import datetime, timedelta

from wardcast.record.events import Demographic, Encounter, Event, Lab, Order, Patient

TREATED_DAYS = 12


def patients(now: datetime) -> dict[str, list[Event]]:
    last_dose = now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=4)

    def days_ago(days: float) -> datetime:
        return last_dose - timedelta(days=days)

    def order(drug: str, dose_mg: float, days: float) -> Order:
        return Order(id=drug, drug=drug, dose=dose_mg, unit="mg", route="oral", start=days_ago(days), every_hours=12)

    def lab(analyte: str, value: float, unit: str, days: float) -> Lab:
        return Lab(id=f"{analyte}-{days:g}", analyte=analyte, value=value, unit=unit, collected_at=days_ago(days))

    def patient(facts: Patient, dose_mg: float, troughs: dict[float, float], *others: Order) -> list[Event]:
        enrolment = {"ward": "Renal", "indication": "nephrotic_syndrome", "monitors": ("tacrolimus",)}
        return [
            Demographic(facts=facts.model_copy(update=enrolment)),
            Encounter(type="admit", at=days_ago(TREATED_DAYS + 1), ward="Renal"),
            order("tacrolimus", dose_mg, TREATED_DAYS),
            *others,
            *(lab("tacrolimus", value, "ng/mL", days) for days, value in troughs.items()),
            *(lab("potassium", value, "mmol/L", days) for days, value in [(4, 4.3), (2, 4.4), (0, 4.3)]),
            *(lab("creatinine", value, "mg/dL", days) for days, value in [(4, 0.9), (2, 0.92), (0, 0.91)]),
            lab("albumin", 27, "g/L", 2),
        ]

    nonexpresser, expresser = {"CYP3A5": "*3/*3"}, {"CYP3A5": "*1/*3"}
    return {
        # Wuzhi was added after the last trough, and the coming ones rise above the range.
        "sim-tac-01": patient(
            Patient(age_years=46, sex="female", weight_kg=63, height_cm=162, genotypes=nonexpresser),
            2.0,
            {8: 8.4, 4: 9.3},
            order("wuzhi", 22.5, 1),
        ),
        # An expresser, whom the starting dose leaves below the range.
        "sim-tac-02": patient(
            Patient(age_years=34, sex="male", weight_kg=74, height_cm=176, genotypes=expresser), 1.5, {7: 3.1, 1: 3.5}
        ),
        # In range, with the genotype unknown.
        "sim-tac-03": patient(Patient(age_years=58, sex="male", weight_kg=81, height_cm=171), 2.5, {6: 6.8, 1: 7.3}),
    }
