"""A simulated table, for trying the trainer. Its spreads resemble those of the paper's cohort.

Troughs come from the population model, times a planted U-shaped effect of albumin that no straight line can follow.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np

from wardcast.analysis.ensemble.samples import SIMULATED_ID
from wardcast.inference.residual import Array
from wardcast.ingest.tables.delimited import write_table
from wardcast.monitors.tacrolimus.model import SHIPPED

FIRST_DAY = date(2022, 1, 1)
RECRUITING_DAYS = 1200
TROUGHS_EACH = 3
MISSING_SHARE = 0.05


def planted_effect(albumin_g_l: Array | float) -> Array:
    factor: Array = 0.7 + 0.9 * ((np.asarray(albumin_g_l) - 32) / 16) ** 2
    return factor


def simulated_rows(patients: int, seed: int) -> list[dict[str, object]]:
    rng = np.random.default_rng(seed)
    rows: list[dict[str, object]] = []
    for patient in range(patients):
        nonexpresser, wuzhi, male = (rng.random(3) < [0.6, 0.15, 0.55]).tolist()
        clearance = SHIPPED.typical_clearance(nonexpresser, wuzhi) * rng.lognormal(0, SHIPPED.clearance_sd)
        start, age = FIRST_DAY + timedelta(days=int(rng.integers(RECRUITING_DAYS))), int(rng.integers(18, 76))
        height_cm, bmi = rng.normal(172 if male else 160, 6), rng.lognormal(np.log(24.5), 0.14)
        for days in np.cumsum(rng.integers(7, 40, TROUGHS_EACH)).tolist():
            dose, albumin = float(rng.choice([2, 3, 3, 4, 4, 5, 6])), rng.uniform(16, 48)
            trough = (
                SHIPPED.steady_trough(clearance, dose / 2)
                * planted_effect(albumin)
                * rng.normal(1, SHIPPED.residual_sd)
            )
            medians = {
                "neutrophils_10e9_l": 6.4,
                "urea_mmol_l": 6.3,
                "creatinine_umol_l": 75,
                "total_bilirubin_umol_l": 10,
            }
            labs = {name: rng.lognormal(np.log(median), 0.35) for name, median in medians.items()}
            rows.append(
                {
                    "patient_id": f"{SIMULATED_ID}{patient:04}",
                    "date": start + timedelta(days=days),
                    "trough_ng_ml": round(max(0.5, float(trough)), 1),
                    "daily_dose_mg": dose,
                    "cyp3a5": "*3/*3" if nonexpresser else "*1/*3",
                    "wuzhi": "yes" if wuzhi else "no",
                    "days_on_treatment": days,
                    "age_years": age,
                    "sex": "male" if male else "female",
                    "weight_kg": round(bmi * (height_cm / 100) ** 2, 1),
                    "height_cm": round(height_cm),
                }
                | {
                    name: None if rng.random() < MISSING_SHARE else round(value, 1)
                    for name, value in ({"albumin_g_l": albumin} | labs).items()
                }
            )
    return rows


def write_rows(path: Path, rows: list[dict[str, object]]) -> None:
    write_table(path, list(rows[0]), (row.values() for row in rows))
