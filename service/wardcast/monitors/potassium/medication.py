"""The drugs that move potassium, and the effect of each kind that has no model of its own.

Each effect is set from trials, and never fitted to records: there, a drug given because of a result can seem to do the
opposite of what it does. `wardcast validate` holds them against those trials. None falls as a dose grows.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.kinetics import inflow, remaining
from wardcast.record.catalog import Drug
from wardcast.record.schedule import Dose
from wardcast.record.times import HOUR

IMPAIRED_BELOW_EGFR = 60.0
USUAL_WEIGHT_KG, WEIGHT_RANGE_KG = 70.0, (40.0, 150.0)
INSULIN_IU_PER_KG_DAY = 0.05 * 24
"""The rate by vein that has half of insulin's greatest effect."""


def saturating(load: Array) -> Array:
    return 2 * load / (1 + load)


def logarithmic(load: Array) -> Array:
    return np.log2(1 + load)


def sigmoid(load: Array) -> Array:
    return saturating(load**2)


class Action(NamedTuple):
    effect: float
    """The change in ln(potassium) once a usual daily dose has settled. 0.05 is about 0.2 mmol/L."""
    onset_h: float
    fades_h: float
    curve: Callable[[Array], Array] = saturating
    """From the load, in usual daily doses, to multiples of `effect`."""
    renal: bool = False
    """If so, the effect grows as kidney function falls."""


class Kind(NamedTuple):
    classes: tuple[str, ...]
    sign: int
    action: Action | None = None


def _kind(action: Action, *classes: str) -> Kind:
    return Kind(classes, 1 if action.effect > 0 else -1, action)


SPIRONOLACTONE = Kind(("spironolactone",), 1)
SALTS = Kind(("potassium_salt",), 1)
OTHER_SPARING = _kind(
    Action(0.05, 24, 48, logarithmic, renal=True), "eplerenone", "finerenone", "canrenone", "amiloride", "triamterene"
)
INSULIN = _kind(Action(-0.135, 0.4, 3.0, sigmoid), "insulin")
KINDS = (
    SPIRONOLACTONE,
    SALTS,
    OTHER_SPARING,
    _kind(Action(0.04, 8, 36, renal=True), "ace_inhibitor", "arb", "renin_inhibitor"),
    _kind(Action(0.12, 12, 48, renal=True), "trimethoprim"),
    _kind(Action(0.03, 8, 48), "calcineurin_inhibitor"),
    _kind(Action(0.02, 3, 24, renal=True), "nsaid"),
    _kind(Action(-0.05, 4, 36), "loop_diuretic"),
    _kind(Action(-0.09, 6, 48), "thiazide"),
    _kind(Action(-0.15, 3, 48), "potassium_binder"),
    INSULIN,
)
MODELLED_CLASSES = tuple(name for kind in KINDS if kind is not INSULIN for name in kind.classes)
"""Those that count by any route."""
READ_CLASSES = (*MODELLED_CLASSES, *INSULIN.classes)


@cache
def kind_of(drug: Drug) -> Kind | None:
    return next((kind for kind in KINDS if not drug.classes.isdisjoint(kind.classes)), None)


def acts(dose: Dose) -> bool:
    """Insulin counts only by vein, and only with a stated amount."""
    return kind_of(dose.drug) is not INSULIN or (dose.route == "iv" and dose.amount is not None)


def by_kind(doses: Iterable[Dose]) -> dict[Kind, list[Dose]]:
    grouped: dict[Kind, list[Dose]] = {}
    for dose in doses:
        if kind := kind_of(dose.drug):
            grouped.setdefault(kind, []).append(dose)
    return grouped


def length_h(dose: Dose) -> float:
    return ((dose.end or dose.time) - dose.time) / HOUR


def impairment(egfr: Array) -> Array:
    """1 with good kidneys, and 2 at an eGFR of 30."""
    return IMPAIRED_BELOW_EGFR / np.minimum(egfr, IMPAIRED_BELOW_EGFR)


def effect_of(action: Action, doses: list[Dose], hours: Array, egfr: Array, weight_kg: float | None) -> Array:
    """On ln(potassium), at each time."""
    weight_kg = min(max(weight_kg or USUAL_WEIGHT_KG, WEIGHT_RANGE_KG[0]), WEIGHT_RANGE_KG[1])
    flow = inflow((dose.time / HOUR, length_h(dose), _usual_days(dose, weight_kg)) for dose in doses)
    acting = np.maximum(
        remaining(flow, hours, float(action.fades_h)) - remaining(flow, hours, float(action.onset_h)), 0
    )
    effect = action.effect * action.curve(acting * 24 / (action.fades_h - action.onset_h))
    return effect * np.sqrt(impairment(egfr)) if action.renal else effect


def _usual_days(dose: Dose, weight_kg: float) -> float:
    """Of a drug with no usual dose, such as one dosed to a level, each dose counts as half a day's."""
    usual = INSULIN_IU_PER_KG_DAY * weight_kg if kind_of(dose.drug) is INSULIN else dose.drug.usual_daily_dose
    return 0.5 if usual is None else dose.amount_taken / usual
