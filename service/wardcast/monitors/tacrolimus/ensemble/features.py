"""What an ensemble may learn from: the columns of a site's table that a patient's record can also supply."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from wardcast.monitors.tacrolimus.model import SHIPPED

DOSE, CLEARANCE = "daily_dose_mg", "clearance_l_h"
CREATININE_UMOL_PER_MG_DL = 88.4
ASSUMED_NONEXPRESSER_SHARE = 0.6


class Feature(NamedTuple):
    """One with no unit is yes or no."""

    label: str
    unit: str = ""
    possible: tuple[float, float] = (0, 1)
    usual_median: tuple[float, float] = (0, 1)
    """A cohort whose median lies outside this was recorded in another unit."""

    def describe(self, value: float) -> str:
        return f"{self.label} {value:.3g} {self.unit}" if self.unit else f"{self.label}: {'yes' if value else 'no'}"


TROUGH = Feature("Trough", "ng/mL", (0.1, 100), (2, 16))

# Of two collinear features, the earlier is kept.
FEATURES = {
    DOSE: Feature("Daily dose", "mg", (0.1, 40), (0.9, 12)),
    CLEARANCE: Feature("Typical clearance", "L/h", (15, 28), (15, 28)),
    "cyp3a5": Feature("CYP3A5 non-expresser"),
    "wuzhi": Feature("Wuzhi"),
    "days_on_treatment": Feature("Time on treatment", "days", (0, 15000), (3, 4000)),
    "albumin_g_l": Feature("Albumin", "g/L", (6, 70), (12, 55)),
    "bmi": Feature("BMI", "kg/m²", (10, 90), (16, 42)),
    "creatinine_clearance_ml_min": Feature("Creatinine clearance", "mL/min", (2, 600), (15, 250)),
    "neutrophils_10e9_l": Feature("Neutrophils", "×10⁹/L", (0, 100), (1, 20)),
    "urea_mmol_l": Feature("Urea", "mmol/L", (0.3, 120), (2, 14)),
    "indirect_bilirubin_umol_l": Feature("Indirect bilirubin", "µmol/L", (0, 600), (1, 30)),
    "total_bilirubin_umol_l": Feature("Total bilirubin", "µmol/L", (0, 1000), (2.5, 50)),
    "hemoglobin_g_l": Feature("Haemoglobin", "g/L", (25, 250), (70, 180)),
    "age_years": Feature("Age", "years", (18, 120), (18, 100)),
    "sex": Feature("Male"),
    "creatinine_umol_l": Feature("Creatinine", "µmol/L", (10, 3000), (30, 600)),
    "weight_kg": Feature("Weight", "kg", (25, 350), (40, 115)),
    "height_cm": Feature("Height", "cm", (100, 240), (140, 200)),
}


def completed(known: Mapping[str, float | None]) -> dict[str, float]:
    """Every feature, with those that follow from others worked out, and NaN for the unknown.

    Clearance is the population model's for the genotype and Wuzhi, as in the paper. It uses none of the patient's
    levels, so no outcome can leak through it.
    """
    row = {name: math.nan if (value := known.get(name)) is None else value for name in FEATURES}
    nonexpresser = ASSUMED_NONEXPRESSER_SHARE if math.isnan(row["cyp3a5"]) else row["cyp3a5"]
    row[CLEARANCE] = SHIPPED.typical_clearance(False, row["wuzhi"] == 1) * SHIPPED.nonexpresser_factor**nonexpresser
    if math.isnan(row["bmi"]):
        row["bmi"] = row["weight_kg"] / (row["height_cm"] / 100) ** 2
    if math.isnan(row["creatinine_clearance_ml_min"]):  # Cockcroft and Gault, Nephron 1976;16:31
        creatinine_mg_dl = row["creatinine_umol_l"] / CREATININE_UMOL_PER_MG_DL
        for_a_man = (140 - row["age_years"]) * row["weight_kg"] / (72 * creatinine_mg_dl)
        row["creatinine_clearance_ml_min"] = for_a_man * (0.85 + 0.15 * row["sex"])
    return row
