"""The prior of each population value: normal, truncated to the model file's range."""

from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.values import BetweenPatient, PotassiumValues


class Prior(NamedTuple):
    mean: float
    sd: float


PRIORS = {
    "level": {
        "intercept": Prior(1.39, 0.1),
        "log_egfr": Prior(-0.02, 0.05),
        "egfr_decline": Prior(0.08, 0.03),
        "arrival": Prior(0.0, 0.05),
        "spike": Prior(0.3, 0.2),
        "falling": Prior(-0.1, 0.2),
        "hemolysed": Prior(0.06, 0.03),
        "blood_gas": Prior(0.0, 0.05),
        "hyperglycemia": Prior(0.05, 0.1),
        "acidosis": Prior(0.05, 0.1),
    },
    "drift": {
        "lasting_sd": Prior(0.06, 0.008),
        "passing_sd": Prior(0.1, 0.04),
        "passing_hours": Prior(100.0, 50.0),
        "hours_per_result": Prior(12.0, 15.0),
        "scale_prior_results": Prior(10.0, 5.0),
        "log_egfr": Prior(0.0, 0.2),
        "after_high": Prior(3.0, 3.0),
        "unsettled": Prior(0.1, 0.3),
    },
    # Short stays say little about these, and they keep a patient who is steadily high from being forecast as normal.
    "steady": {"share": Prior(0.05, 0.01), "lasting_sd": Prior(0.15, 0.01), "passing_sd": Prior(0.05, 0.01)},
    "noise": {
        "sd": Prior(0.05, 0.02),
        "log_egfr": Prior(0.0, 0.3),
        "hemolysed_sd": Prior(0.1, 0.03),
        "blood_gas_sd": Prior(0.05, 0.03),
        "doubt": Prior(0.5, 1.0),
    },
}

NAMES = [(section, name) for section, priors in PRIORS.items() for name in priors]
MEANS, SDS = np.array([PRIORS[section][name] for section, name in NAMES]).T


def _ranges() -> Array:
    schema = PotassiumValues.model_json_schema()["$defs"]
    fields = [schema[section.capitalize()]["properties"][name] for section, name in NAMES]
    return np.array([(field["minimum"], field["maximum"]) for field in fields], dtype=float)


LOWEST, HIGHEST = _ranges().T


def values_from(numbers: Array, omega_variances: BetweenPatient) -> PotassiumValues:
    """`numbers` follow `NAMES`."""
    sections: dict[str, dict[str, float]] = {section: {} for section in PRIORS}
    for (section, name), number in zip(NAMES, numbers.tolist(), strict=True):
        sections[section][name] = number
    return PotassiumValues.model_validate(sections | {"omega_variances": omega_variances})
