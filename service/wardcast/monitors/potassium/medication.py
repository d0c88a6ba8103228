"""The drugs beside spironolactone that move potassium, and a patient's exposure to each kind.

Exposure is 1 on the usual daily dose at steady state, so an effect is the change in ln(potassium) on that dose. Each
dose adds to it, and it never falls as a dose grows: with the effect's sign fixed, forecasts are monotone in dose.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.record.catalog import Drug
from wardcast.record.schedule import Dose
from wardcast.record.times import HOUR

ONSET_H = 3.0
IMPAIRED_BELOW_EGFR = 60.0


class Kind(NamedTuple):
    name: str
    classes: tuple[str, ...]
    fades_h: float
    saturates: bool = True
    """If so, no dose does more than twice what the usual one does. If not, the effect grows as its logarithm."""
    renal: bool = False
    """If so, the effect grows as kidney function falls."""


_OTHER_SPARING = ("eplerenone", "finerenone", "canrenone", "amiloride", "triamterene")
KINDS = (
    Kind("potassium_retained", ("potassium_salt",), 24, saturates=False),
    Kind("other_sparing", _OTHER_SPARING, 24, saturates=False, renal=True),
    Kind("ace_inhibitor_or_arb", ("ace_inhibitor", "arb", "renin_inhibitor"), 24, renal=True),
    Kind("trimethoprim", ("trimethoprim",), 48),
    Kind("calcineurin_inhibitor", ("calcineurin_inhibitor",), 48),
    Kind("nsaid", ("nsaid",), 24, renal=True),
    Kind("loop_diuretic", ("loop_diuretic",), 24),
    Kind("thiazide", ("thiazide",), 48),
    Kind("binder", ("potassium_binder",), 48),
)
MODELLED_CLASSES = ("spironolactone", *(name for kind in KINDS for name in kind.classes))

_FADES_H = np.array([kind.fades_h for kind in KINDS], dtype=float)
_SATURATES = np.array([kind.saturates for kind in KINDS])
_RENAL = np.array([kind.renal for kind in KINDS])


@cache
def kind_index(drug: Drug) -> int | None:
    return next((index for index, kind in enumerate(KINDS) if not drug.classes.isdisjoint(kind.classes)), None)


def _usual_days(dose: Dose) -> float:
    """Of a drug with no usual dose, such as one dosed to a level, each dose counts as half a day's."""
    usual = dose.drug.usual_daily_dose
    return 0.5 if usual is None else dose.amount_taken / usual


def exposures(doses: list[Dose], times_s: Array, egfr: Array) -> Array:
    """A row for each time, and a column for each of `KINDS`."""
    rows = [
        (kind, dose.time / HOUR, ((dose.end or dose.time) - dose.time) / HOUR, _usual_days(dose))
        for dose in doses
        if (kind := kind_index(dose.drug)) is not None
    ]
    return _exposures(np.array(rows, dtype=float).reshape(-1, 4), times_s / HOUR, egfr, _FADES_H, _SATURATES, _RENAL)


@compiled
def _left(since_h: float, infused_h: float, fades_h: float) -> float:
    """The share left of a dose that fades exponentially, given at once or evenly."""
    if infused_h == 0:
        return math.exp(-since_h / fades_h)
    running_h = min(since_h, infused_h)
    return -math.expm1(-running_h / fades_h) * fades_h / infused_h * math.exp((running_h - since_h) / fades_h)


@compiled
def _exposures(doses: Array, hours: Array, egfr: Array, fades_h: Array, saturates: Array, renal: Array) -> Array:
    table = np.zeros((len(hours), len(fades_h)))
    for row in range(len(hours)):
        for dose in range(len(doses)):
            kind, since_h, infused_h = int(doses[dose, 0]), hours[row] - doses[dose, 1], doses[dose, 2]
            if since_h > 0:
                acting = _left(since_h, infused_h, fades_h[kind]) - _left(since_h, infused_h, ONSET_H)
                table[row, kind] += doses[dose, 3] * acting * 24 / (fades_h[kind] - ONSET_H)
        impairment = math.sqrt(IMPAIRED_BELOW_EGFR / min(egfr[row], IMPAIRED_BELOW_EGFR))
        for kind in range(len(fades_h)):
            load = table[row, kind]
            response = 2 * load / (1 + load) if saturates[kind] else math.log1p(load) / math.log(2)
            table[row, kind] = response * (impairment if renal[kind] else 1.0)
    return table
