"""The adaptive forecaster as a list of terms. Each is a column of the design times one fitted value.

The values of a section add up:

    level       ln(potassium) in a typical patient with this record
    course      what a forecast adds to that, as the hours pass after the last result
    reversion   ln of the speed at which the patient's own passing drift fades
    spread      ln of a factor on the forecast's SD
"""

import math
from collections.abc import Callable

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.design import Design
from wardcast.monitors.potassium.values import PotassiumValues, Shapes

Column = Callable[[Design, Shapes], Array]

LOW_MMOL_L = 3.5
# Each analyte's usual result, and the range beyond which a result counts for no more.
UREA_NITROGEN_MG_DL = 20.0, 4.0, 150.0
SODIUM_MMOL_L = 139.0, 120.0, 160.0
LACTATE_MMOL_L = 1.8, 0.6, 18.0
LARGEST_LOG_GAP = 0.5
LARGEST_LOG_SHIFT = 1.2


def _over(log_value: Array, threshold: float, most: float = LARGEST_LOG_GAP) -> Array:
    return np.minimum(np.fmax(log_value - math.log(threshold), 0), most)


def _under(log_value: Array, threshold: float, most: float = LARGEST_LOG_GAP) -> Array:
    return np.minimum(np.fmax(math.log(threshold) - log_value, 0), most)


def _relative(log_value: Array, usual: float, lowest: float, highest: float) -> Array:
    return _over(log_value, usual, math.log(highest / usual)) - _under(log_value, usual, math.log(usual / lowest))


def _fading(age_h: Array, hours: float) -> Array:
    return np.exp(age_h / -hours)


def _building(design: Design, shapes: Shapes) -> Array:
    return 1 - _fading(design.since_last_h, shapes.course_hours)


def _jump(design: Design, shapes: Shapes) -> Array:
    """What a result has above both the threshold and the result before is often treated at once, or spurious."""
    return np.fmax(design.own - np.fmax(design.before_own, math.log(shapes.spike_above)), 0)


def _spike(design: Design, shapes: Shapes) -> Array:
    return _jump(design, shapes) * _fading(design.is_forecast * design.since_last_h, shapes.spike_hours)


def _hyperglycemia(design: Design, shapes: Shapes) -> Array:
    excess = _over(design.glucose, shapes.glucose_above, LARGEST_LOG_SHIFT)
    return excess * _fading(design.glucose_age_h, shapes.shift_hours)


def _acidosis(design: Design, shapes: Shapes) -> Array:
    deficit = _under(design.bicarbonate, shapes.bicarbonate_below, LARGEST_LOG_SHIFT)
    return deficit * _fading(design.bicarbonate_age_h, shapes.shift_hours)


def _lactate(design: Design, shapes: Shapes) -> Array:
    return _relative(design.lactate, *LACTATE_MMOL_L) * _fading(design.lactate_age_h, shapes.lactate_hours)


def _unsettled(design: Design, hours: float) -> Array:
    """1 if the last result was the first of its stay, and less the later in the stay it came."""
    return _fading(np.maximum(design.since_arrival_h - design.since_last_h, 0), hours)


TERMS: dict[str, dict[str, Column]] = {
    "level": {
        "intercept": lambda design, _: np.ones(len(design.hours)),
        "log_egfr": lambda design, _: design.log_egfr,
        "egfr_decline": lambda design, s: np.fmax(design.egfr_decline, 0) * _fading(design.egfr_age_h, s.decline_hours),
        "urea": lambda design, _: _relative(design.urea_nitrogen, *UREA_NITROGEN_MG_DL),
        "sodium": lambda design, _: _relative(design.sodium, *SODIUM_MMOL_L),
        "hyperglycemia": _hyperglycemia,
        "acidosis": _acidosis,
        "arrival": lambda design, s: _fading(design.since_arrival_h, s.arrival_hours),
        "spike": _spike,
        "hemolysed": lambda design, _: design.hemolysed,
        "blood_gas": lambda design, _: design.blood_gas,
    },
    "course": {
        "low": lambda design, s: _under(design.last, s.low_below) * _building(design, s),
        # The return from a low already holds the usual replacement, so recorded doses count only in part.
        "replacement": lambda design, _: design.salts_since_last * (design.last < math.log(LOW_MMOL_L)),
        "urea": lambda design, s: _relative(design.urea_nitrogen, *UREA_NITROGEN_MG_DL) * _building(design, s),
        "lactate": lambda design, s: _lactate(design, s) * _building(design, s),
    },
    "reversion": {
        "log_egfr": lambda design, _: design.log_egfr,
        "arrival": lambda design, s: _unsettled(design, s.arrival_hours),
    },
    "spread": {
        "low": lambda design, s: _under(design.last, s.low_below),
        "spike": lambda design, s: design.is_forecast * np.minimum(_jump(design, s), LARGEST_LOG_GAP),
        "hyperglycemia": lambda design, s: _over(design.glucose, s.glucose_above, LARGEST_LOG_SHIFT),
        "lactate": _lactate,
        "kidney_unknown": lambda design, _: design.kidney_unknown,
    },
}
LEVEL_PARTS = {
    "kidneys": ("log_egfr", "egfr_decline", "urea"),
    "hyperglycemia or acidosis": ("hyperglycemia", "acidosis"),
}
"""What an explanation names. The rest is the patient's own level."""


class Columns:
    """Every term's column. Calibration keeps them while it varies the values that multiply them."""

    def __init__(self, design: Design, shapes: Shapes) -> None:
        self.of = {
            section: np.array([column(design, shapes) for column in terms.values()]) for section, terms in TERMS.items()
        }
        self.high = _over(design.last, shapes.high_above)
        self.unsettled = _unsettled(design, shapes.unsettled_hours)

    def total(self, section: str, values: PotassiumValues, only: tuple[str, ...] | None = None) -> Array:
        own = getattr(values, section)
        sizes = [getattr(own, name) if only is None or name in only else 0.0 for name in TERMS[section]]
        total: Array = np.array(sizes) @ self.of[section]
        return total
