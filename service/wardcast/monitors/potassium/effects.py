"""Every drug's effect on ln(potassium), for one patient."""

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.balance import potassium_effect
from wardcast.monitors.potassium.history import History
from wardcast.monitors.potassium.medication import OTHER_SPARING, SPIRONOLACTONE, Kind, by_kind, effect_of
from wardcast.monitors.potassium.response import SENSITIVITIES, Population, spironolactone_effect
from wardcast.record.times import HOUR

# The other sparing drugs act where spironolactone does, so they share the patient's sensitivity to it.
SPARING_LOG_SD = 0.5
_SPARING_FACTORS = np.exp(SPARING_LOG_SD * SENSITIVITIES - SPARING_LOG_SD**2 / 2)


def drug_effects(history: History, population: Population, hours: Array) -> dict[Kind, Array]:
    """For each kind that the patient has: a column for each time, and a row for each sensitivity or one for all."""
    effects = {}
    for kind, doses in by_kind(history.doses).items():
        if kind.action:
            effect = effect_of(kind.action, doses, hours, history.egfr_at(hours * HOUR), history.weight_kg)
            effects[kind] = np.outer(_SPARING_FACTORS, effect) if kind is OTHER_SPARING else effect[None]
        elif kind is SPIRONOLACTONE:
            effects[kind] = spironolactone_effect(history, doses, population, hours)
        else:
            effects[kind] = potassium_effect(history, doses, hours)[None]
    return effects
