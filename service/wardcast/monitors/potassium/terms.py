"""The adaptive forecaster as a list of terms. Each is a column of the design times one fitted value.

The values of a section add up:

    level       ln(potassium) in a typical patient with this record
    course      what a forecast adds to that, as the hours pass after the last result
    reversion   ln of the speed at which the patient's own passing drift fades
    spread      ln of a factor on the forecast's SD
"""

import math
from collections import namedtuple
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.design import Design
from wardcast.monitors.potassium.values import (
    Course,
    Drift,
    Level,
    Noise,
    PotassiumValues,
    Reversion,
    Section,
    Shapes,
    Spread,
    numbers,
)

LOW_MMOL_L = 3.5
# Each analyte's usual result, and the range beyond which a result counts for no more.
UREA_NITROGEN_MG_DL = 20.0, 4.0, 150.0
SODIUM_MMOL_L = 139.0, 120.0, 160.0
LACTATE_MMOL_L = 1.8, 0.6, 18.0
LARGEST_LOG_GAP = 0.5
LARGEST_LOG_SHIFT = 1.2


def _as_tuple(name: str, section: type[Section]) -> Any:
    """Compiled code reads named tuples. With a section's own fields, no value can lack its term."""
    return namedtuple(name, section.model_fields, module=__name__)


_Level = _as_tuple("_Level", Level)
_Course = _as_tuple("_Course", Course)
_Reversion = _as_tuple("_Reversion", Reversion)
_Spread = _as_tuple("_Spread", Spread)
TERMS = {"level": _Level._fields, "course": _Course._fields, "reversion": _Reversion._fields, "spread": _Spread._fields}
# The first row of each section among the columns, and the two that are no section's.
LEVEL, COURSE, REVERSION, SPREAD, HIGH = accumulate(map(len, TERMS.values()), initial=0)
UNSETTLED, SPIKE = HIGH + 1, LEVEL + TERMS["level"].index("spike")
LEVEL_PARTS = {
    "kidneys": ("log_egfr", "egfr_decline", "urea"),
    "hyperglycemia or acidosis": ("hyperglycemia", "acidosis"),
}
"""What an explanation names. The rest is the patient's own level."""
_ROWS_OF_PARTS = {name: np.array([*map(TERMS["level"].index, terms)]) for name, terms in LEVEL_PARTS.items()}

Packed = NDArray[Any]
"""The fitted values as one record, which compiled code takes in far less time than as many numbers."""
_BY_NAME: dict[str, type[Section]] = {"shapes": Shapes, "drift": Drift, "noise": Noise}
_RECORDS = [(name, [(field, float) for field in section.model_fields]) for name, section in _BY_NAME.items()]
_PACKED = np.dtype([("sizes", float, HIGH), *_RECORDS])


@compiled
def _positive(value: float) -> float:
    """0 for what is not on record."""
    return value if value > 0 else 0.0


@compiled
def _over(log_value: float, threshold: float, most: float) -> float:
    return min(_positive(log_value - math.log(threshold)), most)


@compiled
def _under(log_value: float, threshold: float, most: float) -> float:
    return min(_positive(math.log(threshold) - log_value), most)


@compiled
def _relative(log_value: float, usual: float, lowest: float, highest: float) -> float:
    return _over(log_value, usual, math.log(highest / usual)) - _under(log_value, usual, math.log(usual / lowest))


@compiled
def _fading(age_h: float, hours: float) -> float:
    return math.exp(-age_h / hours)


@compiled
def _put(columns: Array, first: int, at: int, terms: tuple[float, ...]) -> None:
    for row, term in enumerate(terms):
        columns[first + row, at] = term


@compiled
def columns_of(d: Design, values: Packed) -> Array:
    """Every term's column. Calibration keeps them while it varies the values that multiply them."""
    s, columns = values[0].shapes, np.empty((UNSETTLED + 1, len(d.hours)))
    for at in range(len(d.hours)):
        urea = _relative(d.urea_nitrogen[at], *UREA_NITROGEN_MG_DL)
        lactate = _relative(d.lactate[at], *LACTATE_MMOL_L) * _fading(d.lactate_age_h[at], s.lactate_hours)
        glucose_excess = _over(d.glucose[at], s.glucose_above, LARGEST_LOG_SHIFT)
        bicarbonate_deficit = _under(d.bicarbonate[at], s.bicarbonate_below, LARGEST_LOG_SHIFT)
        low = _under(d.last[at], s.low_below, LARGEST_LOG_GAP)
        # What a result has above both the threshold and the result before is often treated at once, or spurious.
        jump = _positive(d.own[at] - np.fmax(d.before_own[at], math.log(s.spike_above)))
        building = 1 - _fading(d.since_last_h[at], s.course_hours)
        # A patient is unsettled if the last result came early in the stay.
        last_into_stay_h = _positive(d.since_arrival_h[at] - d.since_last_h[at])

        of_level = _Level(
            intercept=1.0,
            log_egfr=d.log_egfr[at],
            egfr_decline=_positive(d.egfr_decline[at]) * _fading(d.egfr_age_h[at], s.decline_hours),
            urea=urea,
            sodium=_relative(d.sodium[at], *SODIUM_MMOL_L),
            hyperglycemia=glucose_excess * _fading(d.glucose_age_h[at], s.shift_hours),
            acidosis=bicarbonate_deficit * _fading(d.bicarbonate_age_h[at], s.shift_hours),
            arrival=_fading(d.since_arrival_h[at], s.arrival_hours),
            spike=jump * _fading(d.is_forecast[at] * d.since_last_h[at], s.spike_hours),
            hemolysed=d.hemolysed[at],
            blood_gas=d.blood_gas[at],
        )
        of_course = _Course(
            low=low * building,
            # The return from a low already holds the usual replacement, so recorded doses count only in part.
            replacement=d.salts_since_last[at] * (d.last[at] < math.log(LOW_MMOL_L)),
            urea=urea * building,
            lactate=lactate * building,
        )
        of_reversion = _Reversion(log_egfr=d.log_egfr[at], arrival=_fading(last_into_stay_h, s.arrival_hours))
        of_spread = _Spread(
            low=low,
            spike=d.is_forecast[at] * min(jump, LARGEST_LOG_GAP),
            hyperglycemia=glucose_excess,
            lactate=lactate,
            kidney_unknown=d.kidney_unknown[at],
        )
        _put(columns, LEVEL, at, of_level)
        _put(columns, COURSE, at, of_course)
        _put(columns, REVERSION, at, of_reversion)
        _put(columns, SPREAD, at, of_spread)
        columns[HIGH, at] = _over(d.last[at], s.high_above, LARGEST_LOG_GAP)
        columns[UNSETTLED, at] = _fading(last_into_stay_h, s.unsettled_hours)
    return columns


@compiled
def total(columns: Array, values: Packed, rows: NDArray[np.int64]) -> Array:
    """The sum of these rows' terms."""
    sizes, sums = values[0].sizes, np.zeros(columns.shape[1])
    for row in rows:
        for at in range(len(sums)):
            sums[at] += sizes[row] * columns[row, at]
    return sums


def level_parts(columns: Array, values: Packed) -> dict[str, Array]:
    return {name: total(columns, values, rows) for name, rows in _ROWS_OF_PARTS.items()}


def packed(values: PotassiumValues) -> Packed:
    sizes = [size for section in TERMS for size in numbers(getattr(values, section))]
    return np.array([(sizes, *(tuple(numbers(getattr(values, name))) for name in _BY_NAME))], dtype=_PACKED)
