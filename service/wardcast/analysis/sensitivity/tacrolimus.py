"""Tacrolimus troughs in the first week of a regimen."""

import math
from collections.abc import Sequence

import numpy as np

from wardcast.analysis.sensitivity.model import Model, Output, Parameter
from wardcast.inference.compartments import oral_levels
from wardcast.inference.residual import Array
from wardcast.monitors.tacrolimus import model as pk

DOSE_MG, EVERY_HOURS, DOSES = 1.5, 12.0, 14


def _simulate(sets: Array, hours: Array) -> Sequence[Array]:
    cl, v, ka = sets.T[:, :, None]
    return [
        pk.NG_ML_PER_MG_L * oral_levels(cl, v, ka, EVERY_HOURS * np.arange(DOSES, dtype=np.float64), DOSE_MG, hours)
    ]


def _scenario(kinetics: pk.Kinetics, name: str, whom: str, nonexpresser: bool) -> Model:
    clearance, spread = kinetics.typical_clearance(nonexpresser), math.exp(1.96 * kinetics.clearance_sd)
    # Clearance spans 95% of patients. Nothing is known of the others' spread, so they are halved and doubled.
    parameters = [
        Parameter("clearance", "Apparent clearance", "L/h", clearance, (clearance / spread, clearance * spread)),
        Parameter("volume", "Apparent volume", "L", kinetics.volume_l, _twofold(kinetics.volume_l)),
        Parameter(
            "absorption", "Absorption rate", "per h", kinetics.absorption_per_h, _twofold(kinetics.absorption_per_h)
        ),
    ]
    description = f"Troughs in the first week of {DOSE_MG:g} mg every {EVERY_HOURS:g} h, in {whom}."
    troughs = [EVERY_HOURS * (dose + 1) for dose in range(DOSES)]
    outputs = [Output("tacrolimus", "Tacrolimus trough", "ng/mL")]
    return Model("tacrolimus", name, description, parameters, outputs, troughs, "h", _simulate)


def _twofold(typical: float) -> tuple[float, float]:
    return typical / 2, typical * 2


def scenarios_of(kinetics: pk.Kinetics) -> list[Model]:
    return [
        _scenario(kinetics, "expresser", "a CYP3A5 expresser", nonexpresser=False),
        _scenario(kinetics, "nonexpresser", "a CYP3A5 non-expresser", nonexpresser=True),
    ]
