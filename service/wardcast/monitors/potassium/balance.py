"""What doses of potassium do to the level, by one mass balance.

    retained' = absorbed - excretion(level, eGFR) * retained
    effect on ln(potassium) = retained / capacity(eGFR) + not yet in cells / EXTRACELLULAR_MEQ

A depleted patient keeps most of a dose, and one who is replete passes it within hours if the kidneys can.
"""

import math

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.history import History
from wardcast.monitors.potassium.kinetics import GRID_H, grid, inflow, remaining
from wardcast.monitors.potassium.medication import impairment, length_h
from wardcast.record.schedule import Dose
from wardcast.record.times import HOUR

CAPACITY_MEQ = 500.0
"""What the body retains for each unit of ln(potassium): 10 mEq for 0.065 mmol/L, at 3.2."""
UREMIC_UPTAKE_POWER = 0.35
ABSORBED_H, ENTERS_CELLS_H = 1.5, 1.0
EXTRACELLULAR_MEQ = 400.0
UNSTATED_MEQ_PER_H = 20.0
"""The rate of a dose by vein that states no length."""
CONSERVING_MMOL_L, EXCRETING_MMOL_L = 3.7, 4.6
CONSERVING_PER_H, EXCRETING_PER_H = 1 / 60, 1 / 10
FULL_EGFR, GUT_SHARE = 90.0, 0.1
MOST_EXCRETED_FROM_MEQ = 500.0
"""The kidneys' answer to a replete level grows no further with a greater store. So a step stays monotone."""
ASSUMED_MMOL_L = 4.2


def potassium_effect(history: History, doses: list[Dose], hours: Array) -> Array:
    """On ln(potassium), at each time."""
    by_vein = inflow(
        (dose.time / HOUR, length_h(dose) or dose.amount_taken / UNSTATED_MEQ_PER_H, dose.amount_taken)
        for dose in doses
        if dose.route == "iv"
    )
    by_mouth = inflow((dose.time / HOUR, length_h(dose), dose.amount_taken) for dose in doses if dose.route != "iv")
    grid_h = grid(doses[0].time / HOUR, hours.max(initial=0))
    every_h = np.concatenate([grid_h, hours])
    absorbed = remaining(by_vein, every_h, math.inf) + remaining(by_mouth, every_h, math.inf)
    absorbed -= remaining(by_mouth, every_h, ABSORBED_H)

    egfr = history.egfr_at(every_h * HOUR)
    capacity = CAPACITY_MEQ / impairment(egfr) ** UREMIC_UPTAKE_POWER
    clearance = GUT_SHARE + (1 - GUT_SHARE) * np.minimum(egfr / FULL_EGFR, 1)
    sound = next((result for result in reversed(history.results) if not result.hemolyzed), None)
    measured_h, measured = (sound.time / HOUR, sound.value) if sound else (math.inf, ASSUMED_MMOL_L)
    retained = _retained(grid_h, hours, absorbed, capacity, clearance, measured_h, float(measured))
    effect: Array = retained / capacity[len(grid_h) :] + remaining(by_vein, hours, ENTERS_CELLS_H) / EXTRACELLULAR_MEQ
    return effect


@compiled
def _stepped(retained: float, added: float, rate: float, elapsed_h: float) -> float:
    half = math.exp(-rate * elapsed_h / 2)
    return (retained * half + added) * half


@compiled
def _retained(
    grid_h: Array, hours: Array, absorbed: Array, capacity: Array, clearance: Array, measured_h: float, measured: float
) -> Array:
    """In mEq at `hours`. The three inputs by time follow the grid and then `hours`.

    The kidneys answer to the newest result, moved by what has been retained since. That result stands for earlier times
    too: a change of excretion at each result would make an unchanged supplement seem to cure a high or a low.
    """
    count = len(grid_h)
    stores, rates = np.zeros(count), np.zeros(count)
    stored_then = 0.0
    for step in range(count):
        if step:
            stores[step] = _stepped(stores[step - 1], absorbed[step] - absorbed[step - 1], rates[step - 1], GRID_H)
        if grid_h[step] < measured_h + GRID_H:
            stored_then = stores[step]
        level = measured * math.exp((stores[step] - stored_then) / capacity[step])
        replete = min(max((level - CONSERVING_MMOL_L) / (EXCRETING_MMOL_L - CONSERVING_MMOL_L), 0.0), 1.0)
        replete *= MOST_EXCRETED_FROM_MEQ / max(stores[step], MOST_EXCRETED_FROM_MEQ)
        rates[step] = clearance[step] * (CONSERVING_PER_H + replete * (EXCRETING_PER_H - CONSERVING_PER_H))
    retained = np.zeros(len(hours))
    for index, step in enumerate(np.searchsorted(grid_h, hours, side="right") - 1):
        if step >= 0:
            added = absorbed[count + index] - absorbed[step]
            retained[index] = _stepped(stores[step], added, rates[step], hours[index] - grid_h[step])
    return retained
