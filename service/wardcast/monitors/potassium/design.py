"""What the record says at each result and each time asked for. It holds none of the model's fitted values."""

import math
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.history import History, egfr_at, newest_at, table_of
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


class Tables(NamedTuple):
    """A history as compiled code reads it. Those of an analyte have rows of (time, value), by time."""

    results: Array
    """Rows of (time, value, bound, hemolysed, blood gas)."""
    arrivals: Array
    kidney_known: bool
    egfr: Array
    sodium: Array
    glucose: Array
    bicarbonate: Array
    lactate: Array
    urea_nitrogen: Array


def tables_of(history: History, kidney_known: bool = True) -> Tables:
    rows = [
        (each.time, each.value, each.bound, each.hemolyzed, each.analyte != "potassium") for each in history.results
    ]
    covariates = map(history.covariate, _ANALYTE_TABLES)
    return Tables(table_of(rows, 5), np.array(history.arrivals), kidney_known, history.egfrs, *covariates)


_ANALYTE_TABLES = Tables._fields[4:]


@compiled
def design_of(tables: Tables, times_s: Array, salts: Array) -> Design:
    """`salts` is the effect of potassium doses at each entry, or empty for none."""
    times = np.concatenate((tables.results[:, 0], times_s))
    design = _blank(len(times))
    _fill_results(design, times, tables.results, salts if len(salts) else np.zeros(len(times)), tables.arrivals)
    _fill_kidneys(design, times, tables.egfr, tables.kidney_known)
    _fill_analytes(design, times, tables)
    return design


@compiled
def _blank(entries: int) -> Design:
    """Compiled code cannot spread an array's rows over a call."""
    t = np.zeros((24, entries))
    first = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9], t[10], t[11]
    rest = t[12], t[13], t[14], t[15], t[16], t[17], t[18], t[19], t[20], t[21], t[22], t[23]
    return Design(*(first + rest))


@compiled
def _fill_results(design: Design, times: Array, results: Array, salts: Array, arrivals: Array) -> None:
    last, before_last, last_time, last_salts = math.nan, math.nan, math.inf, 0.0
    for at, time in enumerate(times):
        design.hours[at] = time / HOUR
        design.last[at] = last
        design.since_last_h[at] = max(time - last_time, 0.0) / HOUR
        design.since_arrival_h[at] = (time - arrivals[newest_at(arrivals, time)]) / HOUR
        design.salts_since_last[at] = salts[at] - last_salts
        if at < len(results):
            _, value, design.side[at], design.hemolysed[at], design.blood_gas[at] = results[at]
            last, before_last, last_time, last_salts = math.log(value), last, time, salts[at]
        else:
            design.is_forecast[at] = 1
        design.own[at], design.before_own[at], design.salts_at_last[at] = last, before_last, last_salts


@compiled
def _fill_kidneys(design: Design, times: Array, rows: Array, known: bool) -> None:
    measured = rows[:, 0].copy()
    egfrs, as_measured = egfr_at(rows, times), egfr_at(rows, measured)
    for at, time in enumerate(times):
        design.log_egfr[at] = math.log(egfrs[at] / REFERENCE_EGFR)
        design.kidney_unknown[at] = 0 if known else design.is_forecast[at]
        design.egfr_decline[at], design.egfr_age_h[at] = math.nan, math.inf
        newest = newest_at(measured, time)
        if newest >= 0:
            first = np.searchsorted(measured, measured[newest] - DECLINE_WITHIN_S)
            design.egfr_decline[at] = math.log(as_measured[first : newest + 1].max() / as_measured[newest])
            design.egfr_age_h[at] = (time - measured[newest]) / HOUR


@compiled
def _fill_analytes(design: Design, times: Array, readings: Tables) -> None:
    for at, time in enumerate(times):
        design.glucose[at], design.glucose_age_h[at] = _level(readings.glucose, time)
        design.bicarbonate[at], design.bicarbonate_age_h[at] = _level(readings.bicarbonate, time)
        design.lactate[at], design.lactate_age_h[at] = _level(readings.lactate, time)
        design.urea_nitrogen[at] = _lasting_level(readings.urea_nitrogen, time)
        design.sodium[at] = _lasting_level(readings.sodium, time)


@compiled
def _level(readings: Array, time: float) -> tuple[float, float]:
    """ln of the newest value, and its age in hours."""
    newest = newest_at(readings[:, 0], time)
    if newest < 0:
        return math.nan, math.inf
    return math.log(max(readings[newest, 1], 0.1)), (time - readings[newest, 0]) / HOUR


@compiled
def _lasting_level(readings: Array, time: float) -> float:
    """The first result also stands for earlier times, so that its arrival is not read as a change."""
    return _level(readings, max(time, readings[0, 0]))[0] if len(readings) else math.nan
