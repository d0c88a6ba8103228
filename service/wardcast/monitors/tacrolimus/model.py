"""The population model: one compartment, with first-order absorption and elimination.

Zhou et al., Drug Des Devel Ther 2026;20:576598. Doses are in mg, clearance is CL/F in L/h, and levels are whole-blood
ng/mL. The volume only calibrates troughs, so the model says nothing about peaks.
"""

import math

from numpy.typing import ArrayLike

from wardcast.inference.compartments import oral_levels, oral_steady_trough
from wardcast.inference.residual import Array
from wardcast.record.times import HOUR

TYPICAL_CLEARANCE_L_H = 27.79
WUZHI_FACTOR = 0.731
NONEXPRESSER_FACTOR = 0.768
ABSORPTION_PER_H = 4.5
VOLUME_L = 600.0
CLEARANCE_VARIANCE = 0.044
RESIDUAL_VARIANCE = 0.052

CLEARANCE_SD = math.sqrt(CLEARANCE_VARIANCE)
RESIDUAL_SD = math.sqrt(RESIDUAL_VARIANCE)
NG_ML_PER_MG_L = 1000.0
STUDIED_DAILY_MG = (1.0, 7.5)

EVIDENCE = (
    "Weak: not validated on real patients outside its source. From one hospital's 141 adults with nephrotic syndrome "
    "on immediate-release capsules, none with a transplant (Zhou et al. 2026). The CYP3A5 and Wuzhi factors and the "
    "absorption rate are published, and the typical clearance was read from the authors' data. The volume and both "
    "variances are not the paper's: they were refitted to 287 of its troughs under assumed dosing times. The dosing "
    "rule is a design choice. Intervals were checked on simulated patients only. Confirm with measured troughs."
)


def typical_clearance(nonexpresser: bool, wuzhi: bool = False) -> float:
    return TYPICAL_CLEARANCE_L_H * NONEXPRESSER_FACTOR**nonexpresser * WUZHI_FACTOR**wuzhi


def half_life_hours(clearance: float) -> float:
    return math.log(2) * VOLUME_L / clearance


def steady_trough(clearance: ArrayLike, dose_mg: ArrayLike, every_hours: float = 12.0) -> Array:
    """The level just before a dose, after many equal ones."""
    return NG_ML_PER_MG_L * oral_steady_trough(dose_mg, every_hours, clearance, VOLUME_L, ABSORPTION_PER_H)


def levels_at(clearances: Array, dose_times: Array, doses_mg: Array, wuzhi_switches: Array, times: Array) -> Array:
    """Levels by (clearance, time).

    Times are in seconds and ascend. Clearances are those without Wuzhi, which the switches turn on and off in turn.
    """
    factors = [WUZHI_FACTOR ** (period % 2) / HOUR for period in range(len(wuzhi_switches) + 1)]
    cl, ka = clearances[:, None] * factors, ABSORPTION_PER_H / HOUR
    return NG_ML_PER_MG_L * oral_levels(cl, VOLUME_L, ka, dose_times, doses_mg, times, wuzhi_switches)
