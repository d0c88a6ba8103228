"""The adaptive forecaster as a list of terms. Each is a column of the design times one fitted value.

The values of a section add up:

    level       ln(potassium) in a typical patient with this record
    course      what a forecast adds to that, as the hours pass after the last result
    reversion   ln of the speed at which the patient's own passing drift fades
    spread      ln of a factor on the forecast's SD
"""

import math
from collections import namedtuple
from functools import lru_cache
from typing import Any

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.monitors.potassium.design import Design
from wardcast.monitors.potassium.values import (
    Course,
    Level,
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


_Shapes = _as_tuple("_Shapes", Shapes)
_Level = _as_tuple("_Level", Level)
_Course = _as_tuple("_Course", Course)
_Reversion = _as_tuple("_Reversion", Reversion)
_Spread = _as_tuple("_Spread", Spread)
TERMS = {"level": _Level._fields, "course": _Course._fields, "reversion": _Reversion._fields, "spread": _Spread._fields}
LEVEL_PARTS = {
    "kidneys": ("log_egfr", "egfr_decline", "urea"),
    "hyperglycemia or acidosis": ("hyperglycemia", "acidosis"),
}
"""What an explanation names. The rest is the patient's own level."""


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
def _put(columns: Array, at: int, terms: tuple[float, ...]) -> None:
    for row, term in enumerate(terms):
        columns[row, at] = term


@compiled
def _fill(
    d: Design, s: Shapes, level: Array, course: Array, reversion: Array, spread: Array, high: Array, unsettled: Array
) -> None:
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
        _put(level, at, of_level)
        _put(course, at, of_course)
        _put(reversion, at, of_reversion)
        _put(spread, at, of_spread)
        high[at] = _over(d.last[at], s.high_above, LARGEST_LOG_GAP)
        unsettled[at] = _fading(last_into_stay_h, s.unsettled_hours)


class Columns:
    """Every term's column. Calibration keeps them while it varies the values that multiply them."""

    def __init__(self, design: Design, shapes: Shapes) -> None:
        count = len(design.hours)
        self.of = {section: np.empty((len(terms), count)) for section, terms in TERMS.items()}
        self.high, self.unsettled = np.empty(count), np.empty(count)
        _fill(design, _shapes(shapes), high=self.high, unsettled=self.unsettled, **self.of)

    def total(self, section: str, values: PotassiumValues, only: tuple[str, ...] | None = None) -> Array:
        total: Array = _sizes(getattr(values, section), only).dot(self.of[section])
        return total


@lru_cache(maxsize=8)
def _shapes(shapes: Shapes) -> Any:
    return _Shapes(*map(float, numbers(shapes)))


@lru_cache(maxsize=32)
def _sizes(section: Section, only: tuple[str, ...] | None) -> Array:
    return np.array([value if only is None or name in only else 0.0 for name, value in section])
