"""The prior of each population value: normal, truncated to the model file's range.

A drug's effect is the change in ln(potassium) on its usual daily dose, so 0.05 is about 0.2 mmol/L. Its range fixes
its sign, since a drug given because of a result can seem to do the opposite of what it does.
"""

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
    "drugs": {
        # The share of the QSP model's response to a dose, which overshoots in full.
        "potassium_at_once": Prior(0.2, 0.1),
        # By mass balance. These priors are narrow, as such doses are given only to patients who are losing potassium.
        "potassium_in_kidney_failure": Prior(0.13, 0.008),
        "potassium_overload": Prior(0.06, 0.005),
        # About 0.1 mmol/L per 10 mEq, and less with ongoing losses (Am Fam Physician, January 2023).
        "potassium_retained": Prior(0.06, 0.02),
        # As 25 mg of spironolactone: 0.26 mmol/L (Vardeny et al., Circ Heart Fail 2014;7:573).
        "other_sparing": Prior(0.06, 0.02),
        # 0.1 to 0.3 mmol/L (Weir and Rolfe, PMID 20150448).
        "ace_inhibitor_or_arb": Prior(0.045, 0.015),
        # 1.2 mmol/L in a study that was not randomised (Alappan et al., PMID 8554227).
        "trimethoprim": Prior(0.2, 0.05),
        # For these two the direction is known, and the size is assumed.
        "calcineurin_inhibitor": Prior(0.04, 0.02),
        "nsaid": Prior(0.02, 0.015),
        # About 0.3 and 0.6 mmol/L, on the doses of the time (Morgan and Davidson, BMJ 1980;280:905).
        "loop_diuretic": Prior(-0.07, 0.025),
        "thiazide": Prior(-0.12, 0.04),
        # 1.1 mmol/L in 48 h on three times the usual dose (HARMONIZE, PMID 25402495).
        "binder": Prior(-0.16, 0.04),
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
