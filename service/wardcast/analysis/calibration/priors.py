"""The prior of each population value: normal, truncated to the model file's range.

A site is expected to be like the hospitals behind the shipped model. So each prior is centred on that model's value,
and its SD says how far a site may differ.
"""

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.values import PotassiumValues

SITE_SDS = {
    "level": {"intercept": 0.1, "spike": 0.15, "sodium": 0.15, "urea": 0.015}
    | dict.fromkeys(
        ("log_egfr", "egfr_decline", "arrival", "hemolysed", "blood_gas", "hyperglycemia", "acidosis"), 0.03
    ),
    "course": {"low": 0.1, "replacement": 0.2, "urea": 0.005, "lactate": 0.01},
    "reversion": {"log_egfr": 0.15, "arrival": 0.4},
    "spread": {"low": 0.4, "spike": 0.5, "hyperglycemia": 0.1, "lactate": 0.05, "kidney_unknown": 0.05},
    "shapes": {"arrival_hours": 8.0, "unsettled_hours": 15.0, "decline_hours": 20.0, "lactate_hours": 15.0}
    | {"shift_hours": 1.5, "spike_hours": 1.0, "course_hours": 1.5, "spike_above": 0.1, "high_above": 0.15}
    | {"low_below": 0.1, "glucose_above": 15.0, "bicarbonate_below": 1.5},
    "drift": {"lasting_sd": 0.01, "passing_sd": 0.03, "passing_hours": 60.0, "hours_per_result": 12.0}
    | {"scale_prior_results": 4.0, "log_egfr": 0.1, "after_high": 2.0, "unsettled": 0.15, "fresh_hours": 1.0}
    | {"scale_memory": 0.08},
    "steady": {"share": 0.004, "lasting_sd": 0.005, "passing_sd": 0.005},
    "noise": {"sd": 0.015, "log_egfr": 0.15, "hemolysed_sd": 0.03, "blood_gas_sd": 0.03},
}
ASSUMED = {"steady": {"share": 0.05, "lasting_sd": 0.15, "passing_sd": 0.05}}
"""Short stays say little about these, and they keep a patient who is steadily high from being forecast as normal."""

NAMES = [(section, name) for section, sds in SITE_SDS.items() for name in sds]
SDS = np.array([SITE_SDS[section][name] for section, name in NAMES])


def _ranges() -> Array:
    schema = PotassiumValues.model_json_schema()["$defs"]
    fields = [schema[section.capitalize()]["properties"][name] for section, name in NAMES]
    return np.array([(field["minimum"], field["maximum"]) for field in fields], dtype=float)


LOWEST, HIGHEST = _ranges().T
# Intensive care shows twice this fall over a stay's first days. Allowing it gains next to nothing, and would talk
# down a high first result in any patient, on a ward or at home.
HIGHEST[NAMES.index(("level", "arrival"))] = 0.06


def prior_means(centre: PotassiumValues) -> Array:
    sections = centre.model_dump() | ASSUMED
    return np.array([sections[section][name] for section, name in NAMES])


def values_from(numbers: Array, centre: PotassiumValues) -> PotassiumValues:
    """`numbers` follow `NAMES`. The between-patient variances are those of `centre`."""
    sections: dict[str, dict[str, float]] = {section: {} for section in SITE_SDS}
    for (section, name), number in zip(NAMES, numbers.tolist(), strict=True):
        sections[section][name] = number
    return PotassiumValues.model_validate(sections | {"omega_variances": centre.omega_variances})
