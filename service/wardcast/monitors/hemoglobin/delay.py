"""The physiological delay model of epoetin, reconstructed after Chait et al., IEEE Trans Biomed Eng 2014;61:658.

Nothing feeds back into the drug, so the delay only shifts the output, and no differential equation need be stepped:
the red cells that each dose makes have a closed form, and they die off with gamma-distributed life spans.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from wardcast.inference.residual import Array

HEMOGLOBIN_PG_PER_CELL = 29.5
HALF_SATURATING_IU = 50.0
LINEAR_ELIMINATION_PER_DAY = 0.25
HALF_EFFECTIVE_IU = 25.0
PRODUCTION_DELAY_DAYS = 6.0
_CLEARED_IU = 1e-4


class Marrow(NamedTuple):
    """The defaults are illustrative, not published estimates."""

    untreated_g_dl: float = 8.0
    ceiling_g_dl: float = 90 * HEMOGLOBIN_PG_PER_CELL * 0.007
    """Life span times the most that can be produced: the highest hemoglobin that any dose could reach."""
    life_span_days: float = 90.0
    max_elimination_iu_day: float = 2800.0


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _remaining(amount: float, days: float, max_elimination: float) -> float:
    """The drug left after saturable and linear elimination, by Newton's method on the time that it takes."""
    if amount < _CLEARED_IU:
        return 0.0
    linear = LINEAR_ELIMINATION_PER_DAY
    capacity = max_elimination + linear * HALF_SATURATING_IU
    left = amount
    for _ in range(100):
        taken = (
            HALF_SATURATING_IU * math.log(amount / left)
            + max_elimination / linear * math.log((capacity + linear * amount) / (capacity + linear * left))
        ) / capacity
        step = (days - taken) * (capacity + linear * left) / (HALF_SATURATING_IU + left)
        left *= math.exp(-step)
        if left < _CLEARED_IU:
            return 0.0
        if step < 1e-10:
            break
    return left


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _days_at_full_drive(amount: float, left: float, half_effective: float, max_elimination: float) -> float:
    """The integral over time of E / (E + half_effective), while the drug E falls from `amount` to `left`."""
    linear = LINEAR_ELIMINATION_PER_DAY
    capacity = max_elimination + linear * HALF_SATURATING_IU
    receptors = (HALF_SATURATING_IU - half_effective) * math.log((amount + half_effective) / (left + half_effective))
    clearance = max_elimination / linear * math.log((capacity + linear * amount) / (capacity + linear * left))
    return (receptors + clearance) / (capacity - linear * half_effective)


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def hemoglobin(days: Array, dose_days: Array, doses_iu: Array, marrow: Marrow) -> Array:
    """Hemoglobin in g/dL on ascending `days`, for a patient untreated before the first dose."""
    reserve = marrow.ceiling_g_dl - marrow.untreated_g_dl
    endogenous_iu = HALF_EFFECTIVE_IU * marrow.untreated_g_dl / reserve
    half_effective, elimination = HALF_EFFECTIVE_IU + endogenous_iu, marrow.max_elimination_iu_day
    ageing = 2 / marrow.life_span_days

    # A gamma life span of shape 2 is two stages in a row. Cells count in days of full production.
    young = old = drug = 0.0
    clock, next_dose = -math.inf, 0
    levels = np.empty(len(days))
    for index, day in enumerate(days - PRODUCTION_DELAY_DAYS):
        while clock < day:
            dose_is_due = next_dose < len(dose_days) and dose_days[next_dose] < day
            until = dose_days[next_dose] if dose_is_due else day
            if next_dose:
                span = until - clock
                left = _remaining(drug, span, elimination)
                made = _days_at_full_drive(drug, left, half_effective, elimination)
                age = span - made / 2
                survivors, newborn = math.exp(-ageing * span), made * math.exp(-ageing * age)
                old = (old + young * ageing * span) * survivors + newborn * ageing * age
                young = young * survivors + newborn
                drug = left
            clock = until
            if dose_is_due:
                drug += doses_iu[next_dose]
                next_dose += 1
        levels[index] = marrow.untreated_g_dl + reserve * (young + old) / marrow.life_span_days
    return levels


def surviving(days: Array, life_span_days: float) -> Array:
    """The share of a steady population of red cells that is still alive, this long after its stimulus ended."""
    lives = np.maximum(0.0, days - PRODUCTION_DELAY_DAYS) / life_span_days
    return (1 + lives) * np.exp(-2 * lives)
