"""What the record says at each result and each time asked for. It holds none of the model's fitted values."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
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


class _Readings(NamedTuple):
    """Each has rows of (time, value), by time."""

    glucose: Array
    bicarbonate: Array
    lactate: Array
    urea_nitrogen: Array
    sodium: Array


def design_of(history: History, times_s: Array, salts: Array | None = None, kidney_known: bool = True) -> Design:
    """`salts` is the effect of potassium doses at each entry."""
    results = _table(
        [(each.time, each.value, each.bound, each.hemolyzed, each.analyte != "potassium") for each in history.results],
        5,
    )
    times = np.concatenate([results[:, 0], times_s])
    measured = np.array([egfr.time for egfr in history.kidney], dtype=float)
    egfrs = history.egfr_at(np.concatenate([times, measured]))
    readings = _Readings(*[_table(history.analytes[name], 2) for name in _Readings._fields])
    design = Design(*np.zeros((len(Design._fields), len(times))))
    salts = np.zeros(len(times)) if salts is None else salts
    _fill(design, times, results, salts, np.array(history.arrivals), measured, egfrs, kidney_known, readings)
    return design


def _table(rows: Sequence[tuple[float, ...]], width: int) -> Array:
    return np.fromiter(chain.from_iterable(rows), float).reshape(-1, width) if rows else np.empty((0, width))


@compiled
def _fill(
    design: Design,
    times: Array,
    results: Array,
    salts: Array,
    arrivals: Array,
    measured: Array,
    egfrs: Array,
    kidney_known: bool,
    readings: _Readings,
) -> None:
    """One call from Python, since handing over the design takes longer than filling it."""
    _fill_results(design, times, results, salts, arrivals)
    _fill_kidneys(design, times, measured, egfrs, kidney_known)
    _fill_analytes(design, times, readings)


@compiled
def _fill_results(design: Design, times: Array, results: Array, salts: Array, arrivals: Array) -> None:
    last, before_last, last_time, last_salts = math.nan, math.nan, math.inf, 0.0
    for at, time in enumerate(times):
        design.hours[at] = time / HOUR
        design.last[at] = last
        design.since_last_h[at] = max(time - last_time, 0.0) / HOUR
        design.since_arrival_h[at] = (time - arrivals[_newest(arrivals, time)]) / HOUR
        design.salts_since_last[at] = salts[at] - last_salts
        if at < len(results):
            _, value, design.side[at], design.hemolysed[at], design.blood_gas[at] = results[at]
            last, before_last, last_time, last_salts = math.log(value), last, time, salts[at]
        else:
            design.is_forecast[at] = 1
        design.own[at], design.before_own[at], design.salts_at_last[at] = last, before_last, last_salts


@compiled
def _fill_kidneys(design: Design, times: Array, measured: Array, egfrs: Array, known: bool) -> None:
    """`egfrs` are those at the entries' times, and then at the times when one was measured."""
    as_measured = egfrs[len(times) :]
    for at, time in enumerate(times):
        design.log_egfr[at] = math.log(egfrs[at] / REFERENCE_EGFR)
        design.kidney_unknown[at] = 0 if known else design.is_forecast[at]
        design.egfr_decline[at], design.egfr_age_h[at] = math.nan, math.inf
        newest = _newest(measured, time)
        if newest >= 0:
            first = np.searchsorted(measured, measured[newest] - DECLINE_WITHIN_S)
            design.egfr_decline[at] = math.log(as_measured[first : newest + 1].max() / as_measured[newest])
            design.egfr_age_h[at] = (time - measured[newest]) / HOUR


@compiled
def _fill_analytes(design: Design, times: Array, readings: _Readings) -> None:
    for at, time in enumerate(times):
        design.glucose[at], design.glucose_age_h[at] = _level(readings.glucose, time)
        design.bicarbonate[at], design.bicarbonate_age_h[at] = _level(readings.bicarbonate, time)
        design.lactate[at], design.lactate_age_h[at] = _level(readings.lactate, time)
        design.urea_nitrogen[at] = _lasting_level(readings.urea_nitrogen, time)
        design.sodium[at] = _lasting_level(readings.sodium, time)


@compiled
def _level(readings: Array, time: float) -> tuple[float, float]:
    """ln of the newest value, and its age in hours."""
    newest = _newest(readings[:, 0], time)
    if newest < 0:
        return math.nan, math.inf
    return math.log(max(readings[newest, 1], 0.1)), (time - readings[newest, 0]) / HOUR


@compiled
def _lasting_level(readings: Array, time: float) -> float:
    """The first result also stands for earlier times, so that its arrival is not read as a change."""
    return _level(readings, max(time, readings[0, 0]))[0] if len(readings) else math.nan


@compiled
def _newest(taken: Array, time: float) -> int:
    """The place of the last at or before the time, or -1."""
    return int(np.searchsorted(taken, time, side="right")) - 1
