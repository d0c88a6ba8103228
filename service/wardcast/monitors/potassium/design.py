"""What the record says at each result and each time asked for. It holds none of the model's fitted values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.history import History
from wardcast.record.times import HOUR

REFERENCE_EGFR = 70.0
DECLINE_WITHIN_S = 48 * HOUR
"""The window in which KDIGO looks for a rise in creatinine."""


class Design(NamedTuple):
    """Each has an entry for each fitted result, and then one for each time asked for. What is not on record is NaN."""

    hours: Array
    is_forecast: Array
    side: Array
    hemolysed: Array
    blood_gas: Array
    own: Array
    """ln of the entry's own result, and for a forecast of the last one."""
    before_own: Array
    """ln of the result before `own`."""
    last: Array
    """ln of the last result before the entry."""
    since_last_h: Array
    since_arrival_h: Array
    log_egfr: Array
    egfr_decline: Array
    """How far ln(eGFR) was below its highest of the two days before, when it was last measured."""
    egfr_age_h: Array
    kidney_unknown: Array
    glucose: Array
    """This and the other analytes are the logarithm of the newest result."""
    glucose_age_h: Array
    bicarbonate: Array
    bicarbonate_age_h: Array
    lactate: Array
    lactate_age_h: Array
    urea_nitrogen: Array
    sodium: Array
    salts_at_last: Array
    """The effect of potassium doses at the entry's own result, and for a forecast at the last one."""
    salts_since_last: Array


def design_of(history: History, times_s: Array, salts: Array | None = None, kidney_known: bool = True) -> Design:
    """`salts` is the effect of potassium doses at each entry."""
    results, count = history.results, len(history.results)
    own = [
        (each.time, math.log(each.value), each.bound, each.hemolyzed, each.analyte != "potassium") for each in results
    ]
    table = np.zeros((5, count + len(times_s)))
    table[:, :count] = np.array(own).reshape(count, 5).T
    table[0, count:] = times_s
    times, levels, side, hemolysed, blood_gas = table
    entries = np.arange(len(times))
    is_forecast, earlier = entries >= count, np.minimum(entries, count)

    def of_last_result(column: Array, otherwise: float = math.nan) -> Array:
        return np.concatenate([[otherwise], column[:count]])[earlier]

    def of_own_result(column: Array, otherwise: float = math.nan) -> Array:
        return np.where(is_forecast, of_last_result(column, otherwise), column)

    def analyte(name: str) -> tuple[Array, Array]:
        return _newest([(time, math.log(max(value, 0.1))) for time, value in history.analytes[name]], times)

    def lasting(name: str) -> Array:
        """The first result also stands for earlier times, so that its arrival is not read as a change."""
        values, age_h = analyte(name)
        first = history.analytes[name][0][1] if history.analytes[name] else math.nan
        return np.where(age_h < math.inf, values, math.log(max(first, 0.1)))

    arrivals, last = np.array(history.arrivals), of_last_result(levels)
    salts = np.zeros(len(times)) if salts is None else salts
    return Design(
        times / HOUR,
        is_forecast.astype(np.float64),
        side,
        hemolysed,
        blood_gas,
        of_own_result(levels),
        of_own_result(last),
        last,
        np.maximum(times - of_last_result(times, np.inf), 0) / HOUR,
        (times - arrivals[arrivals.searchsorted(times, side="right") - 1]) / HOUR,
        np.log(history.egfr_at(times) / REFERENCE_EGFR),
        *_newest(_declines(history), times),
        1.0 * is_forecast * (not kidney_known),
        *analyte("glucose"),
        *analyte("bicarbonate"),
        *analyte("lactate"),
        lasting("urea_nitrogen"),
        lasting("sodium"),
        of_own_result(salts, 0.0),
        salts - of_last_result(salts, 0.0),
    )


def _declines(history: History) -> list[tuple[float, float]]:
    taken = np.array([egfr.time for egfr in history.kidney])
    levels, firsts = np.log(history.egfr_at(taken)).tolist(), taken.searchsorted(taken - DECLINE_WITHIN_S).tolist()
    return [(taken[index], max(levels[first : index + 1]) - levels[index]) for index, first in enumerate(firsts)]


def _newest(readings: Sequence[tuple[float, float]], times_s: Array) -> tuple[Array, Array]:
    """The newest value at each time, and its age in hours."""
    taken, values = np.array([(-math.inf, math.nan), *readings]).T
    newest = taken.searchsorted(times_s, side="right") - 1
    return values[newest], (times_s - taken[newest]) / HOUR
