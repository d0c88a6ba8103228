"""Methoxy polyethylene glycol-epoetin beta in dialysis. Chanu et al., J Clin Pharmacol 2010;50:507.

The values are those of the nlmixr2lib transcription. They do not apply to any other agent.
"""

import math
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin.agents import Dosing

ABSORPTION_PER_DAY = 0.825
BIOAVAILABILITY = 0.394
_GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(3)
_LONGEST_STEP_DAYS = 2.0


class Responder(NamedTuple):
    """The defaults are the typical patient: 70 kg and 60 years old."""

    clearance_l_day: float = 0.749
    volume_l: float = 4.72
    max_stimulation: float = 0.425
    half_effective_ng_ml: float = 0.898
    life_span_days: float = 61.3
    untreated_g_dl: float = 9.30


def typical(weight_kg: float, age_years: float) -> Responder:
    usual = Responder()
    return Responder(
        clearance_l_day=usual.clearance_l_day * (weight_kg / 70) ** 0.571,
        volume_l=usual.volume_l * (weight_kg / 70) ** 0.443 * (age_years / 60) ** 0.267,
    )


@compiled
def _stimulated_days(days: Array, dosing: Dosing, patient: Responder) -> Array:
    """The integral of c / (SC50 + c) up to each of the ascending `days`."""
    elimination = patient.clearance_l_day / patient.volume_l
    transfer = ABSORPTION_PER_DAY / (ABSORPTION_PER_DAY - elimination)
    # The concentration is the difference of two exponentials: one eliminated, and one not yet absorbed.
    slow = fast = total = 0.0
    clock, next_dose = dosing.days[0] if len(dosing.days) else math.inf, 0
    totals = np.empty(len(days))
    for index, day in enumerate(days):
        while clock < day:
            while next_dose < len(dosing.days) and dosing.days[next_dose] <= clock:
                bolus = dosing.amounts[next_dose] / patient.volume_l
                depot = dosing.subcutaneous[next_dose] * bolus * BIOAVAILABILITY * transfer
                slow += depot + (1 - dosing.subcutaneous[next_dose]) * bolus
                fast += depot
                next_dose += 1
            until = min(
                day, clock + _LONGEST_STEP_DAYS, dosing.days[next_dose] if next_dose < len(dosing.days) else day
            )
            span = until - clock
            for point in range(len(_GAUSS_NODES)):
                lag = span * (1 + _GAUSS_NODES[point]) / 2
                level = slow * math.exp(-elimination * lag) - fast * math.exp(-ABSORPTION_PER_DAY * lag)
                total += span / 2 * _GAUSS_WEIGHTS[point] * level / (patient.half_effective_ng_ml + level)
            slow *= math.exp(-elimination * span)
            fast *= math.exp(-ABSORPTION_PER_DAY * span)
            clock = until
        totals[index] = total
    return totals


def hemoglobin(days: Array, dosing: Dosing, patient: Responder) -> Array:
    """Hemoglobin in g/dL on ascending `days`, for a patient untreated before the first dose."""
    born = _stimulated_days(days, dosing, patient)
    died = _stimulated_days(days - patient.life_span_days, dosing, patient)
    levels: Array = patient.untreated_g_dl * (1 + patient.max_stimulation * (born - died) / patient.life_span_days)
    return levels


def surviving(days: Array, life_span_days: float) -> Array:
    """The share of a steady population of red cells that is still alive, when every cell lives equally long."""
    return np.clip(1 - days / life_span_days, 0.0, 1.0)
