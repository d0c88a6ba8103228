"""The terms of the adaptive model at each result and each time asked for. They hold none of its fitted values."""

import math
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.history import EGFR_RANGE, History
from wardcast.record.results import Result
from wardcast.record.times import HOUR

REFERENCE_EGFR = 70.0
ARRIVAL_FADES_H, UNSETTLED_FADES_H = 12.0, 48.0
UNSTABLE_MMOL_L = (4.5, 6.5)
"""The drift after a result quickens as that result rises through this range, unless it has begun to fall."""
SETTLING_FALL_LOG = 0.05

# Hyperglycemia and acidosis move potassium out of cells. Both are treated promptly, so each reading's effect fades.
SHIFTING_GLUCOSE_MG_DL, SHIFTING_BICARBONATE_MMOL_L = 175.0, 22.0
LARGEST_SHIFT_LOG = 1.2
SHIFT_FADES_H = 6.0

SPIKE_ABOVE_MMOL_L = 5.5
"""What a result has above both this and the result before is often treated at once, or spurious."""
SPIKE_FADES_H = 3.0

# A high level that has begun to fall is being treated, and goes on falling for some hours.
LARGEST_FALL_LOG, FALL_BUILDS_H = 0.2, 6.0

# After a fall in eGFR, potassium builds up over hours, and within days it is part of the patient's own level.
DECLINE_BUILDS_H, DECLINE_FADES_H = 12.0, 72.0


class Design(NamedTuple):
    """Each has an entry for each fitted result, and then one for each time asked for."""

    hours: Array
    side: Array
    log_egfr: Array
    egfr_decline: Array
    arrival: Array
    unsettled: Array
    after_high: Array
    hemolysed: Array
    blood_gas: Array
    hyperglycemia: Array
    acidosis: Array
    spike: Array
    falling: Array


def design_of(history: History, times_s: Array) -> Design:
    results, count = history.results, len(history.results)
    own = [
        (result.time, result.value, result.bound, result.hemolyzed, result.analyte != "potassium") for result in results
    ]
    table = np.zeros((5, count + len(times_s)))
    table[:, :count] = np.array(own).reshape(count, 5).T
    table[0, count:] = times_s
    times, values, side, hemolysed, blood_gas = table

    egfr = history.egfr_at(times)
    arrivals = np.array(history.arrivals)
    since_arrival_h = (times - arrivals[arrivals.searchsorted(times, side="right") - 1]) / HOUR
    earlier = np.minimum(np.arange(len(times)), count)

    def of_last_result(column: Array, otherwise: float = 0.0) -> Array:
        return np.concatenate([[otherwise], column[:count]])[earlier]

    high = np.log(np.maximum(values, UNSTABLE_MMOL_L[0]) / UNSTABLE_MMOL_L[0])
    exact = (1 - hemolysed) * (side == 0)
    fall = of_last_result((of_last_result(high * exact) - high).clip(0, LARGEST_FALL_LOG) * exact)
    unstable = np.minimum(of_last_result(high), math.log(UNSTABLE_MMOL_L[1] / UNSTABLE_MMOL_L[0]))
    ahead_h = np.maximum(times - of_last_result(times, np.inf), 0) / HOUR
    is_forecast = np.arange(len(times)) >= count
    spike = np.log(np.maximum(values / np.maximum(of_last_result(values), SPIKE_ABOVE_MMOL_L), 1.0))
    return Design(
        hours=times / HOUR,
        side=side,
        log_egfr=np.log(egfr / REFERENCE_EGFR),
        egfr_decline=_decline(history, times),
        arrival=np.exp(-since_arrival_h / ARRIVAL_FADES_H),
        unsettled=np.exp(-np.minimum(since_arrival_h, of_last_result(since_arrival_h, np.inf)) / UNSETTLED_FADES_H),
        after_high=unstable * np.maximum(1 - fall / SETTLING_FALL_LOG, 0),
        hemolysed=hemolysed,
        blood_gas=blood_gas,
        hyperglycemia=_shift(history.glucose, times, SHIFTING_GLUCOSE_MG_DL, 1),
        acidosis=_shift(history.bicarbonate, times, SHIFTING_BICARBONATE_MMOL_L, -1),
        spike=np.where(is_forecast, of_last_result(spike) * np.exp(-ahead_h / SPIKE_FADES_H), spike),
        falling=is_forecast * fall * -np.expm1(-ahead_h / FALL_BUILDS_H),
    )


def _decline(history: History, times_s: Array) -> Array:
    """The recent net fall in ln(eGFR), as far as it has had time to act."""
    if len(history.kidney) < 2:
        return np.zeros(len(times_s))
    taken, egfr = np.array([egfr[:2] for egfr in history.kidney]).T
    hours, falls = taken / HOUR, -np.diff(np.log(egfr.clip(*EGFR_RANGE)))
    newest = np.maximum(taken.searchsorted(times_s, side="right") - 1, 0)
    age_h = np.maximum(times_s / HOUR - hours[newest], 0)

    def fading(fades_h: float) -> Array:
        sums = [0.0]
        for gap_h, fall in zip(np.diff(hours).tolist(), falls.tolist(), strict=True):
            sums.append(sums[-1] * math.exp(-gap_h / fades_h) + fall)
        faded: Array = np.array(sums)[newest] * np.exp(-age_h / fades_h)
        return faded

    return np.maximum(fading(DECLINE_FADES_H) - fading(DECLINE_BUILDS_H), 0)


def _shift(readings: list[Result], times_s: Array, threshold: float, sign: int) -> Array:
    """How far the newest reading at each time was past the threshold, on the log scale, faded by its age."""
    if not readings:
        return np.zeros(len(times_s))
    taken, values = np.array([(-np.inf, threshold), *(reading[:2] for reading in readings)]).T
    excess = (sign * np.log(np.maximum(values, 0.1) / threshold)).clip(0, LARGEST_SHIFT_LOG)
    newest = taken.searchsorted(times_s, side="right") - 1
    shift: Array = excess[newest] * np.exp((taken[newest] - times_s) / (SHIFT_FADES_H * HOUR))
    return shift
