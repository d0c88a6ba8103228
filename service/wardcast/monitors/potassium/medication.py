"""The drugs that move potassium, and the effect of each kind that has no model of its own.

Each effect is set from trials, and never fitted to records: there, a drug given because of a result can seem to do the
opposite of what it does. `wardcast validate` holds them against those trials. None falls as a dose grows.
"""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.kinetics import inflow, remaining
from wardcast.record.catalog import Drug
from wardcast.record.schedule import Dose
from wardcast.record.times import HOUR

IMPAIRED_BELOW_EGFR = 60.0
NO_DIURESIS_EGFR, FULL_DIURESIS_EGFR = 8.0, 30.0
USUAL_WEIGHT_KG, WEIGHT_RANGE_KG = 70.0, (40.0, 150.0)
INSULIN_IU_PER_KG_DAY = 0.05 * 24
"""The rate by vein that has half of insulin's greatest effect."""


def saturating(load: Array) -> Array:
    return 2 * load / (1 + load)


def logarithmic(load: Array) -> Array:
    return np.log2(1 + load)


def sigmoid(load: Array) -> Array:
    return saturating(load**2)


def impairment(egfr: Array) -> Array:
    """1 with good kidneys, and 2 at an eGFR of 30."""
    return IMPAIRED_BELOW_EGFR / np.minimum(egfr, IMPAIRED_BELOW_EGFR)


def retention(egfr: Array) -> Array:
    return np.sqrt(impairment(egfr))


def diuresis(egfr: Array) -> Array:
    """Kidneys that have failed pass no more potassium for a diuretic."""
    return ((egfr - NO_DIURESIS_EGFR) / (FULL_DIURESIS_EGFR - NO_DIURESIS_EGFR)).clip(0, 1)


class Action(NamedTuple):
    effect: float
    """The change in ln(potassium) once a usual daily dose has settled. 0.05 is about 0.2 mmol/L."""
    onset_h: float
    fades_h: float
    curve: Callable[[Array], Array] = saturating
    """From the load, in usual daily doses, to multiples of `effect`."""
    renal: Callable[[Array], Array] | None = None
    """From the eGFR to a factor on the effect."""


class Kind(NamedTuple):
    classes: tuple[str, ...]
    sign: int
    action: Action | None = None


def _kind(action: Action, *classes: str) -> Kind:
    return Kind(classes, 1 if action.effect > 0 else -1, action)


SPIRONOLACTONE = Kind(("spironolactone",), 1)
SALTS = Kind(("potassium_salt",), 1)
OTHER_SPARING = _kind(
    Action(0.05, 24, 48, logarithmic, retention), "eplerenone", "finerenone", "canrenone", "amiloride", "triamterene"
)
INSULIN = _kind(Action(-0.135, 0.4, 3.0, sigmoid), "insulin")
KINDS = (
    SPIRONOLACTONE,
    SALTS,
    OTHER_SPARING,
    _kind(Action(0.04, 8, 36, renal=retention), "ace_inhibitor", "arb", "renin_inhibitor"),
    _kind(Action(0.12, 12, 48, renal=retention), "trimethoprim"),
    _kind(Action(0.03, 8, 48), "calcineurin_inhibitor"),
    _kind(Action(0.02, 3, 24, renal=retention), "nsaid"),
    _kind(Action(-0.05, 4, 36, renal=diuresis), "loop_diuretic"),
    _kind(Action(-0.09, 6, 48, renal=diuresis), "thiazide"),
    _kind(Action(-0.135, 20, 48), "binder_resin"),
    _kind(Action(-0.15, 3, 48), "potassium_binder"),
    INSULIN,
)
MODELLED_CLASSES = tuple(name for kind in KINDS if kind is not INSULIN for name in kind.classes)
"""Those that count by any route."""
READ_CLASSES = (*MODELLED_CLASSES, *INSULIN.classes)


@cache
def kind_of(drug: Drug) -> Kind | None:
    """The first that fits: a resin acts in the colon, and so later than other binders."""
    return next((kind for kind in KINDS if not drug.classes.isdisjoint(kind.classes)), None)


def acts(dose: Dose) -> bool:
    """Insulin counts only by vein, and only with a stated amount."""
    return "insulin" not in dose.drug.classes or (dose.route == "iv" and dose.amount is not None)


def by_kind(doses: Iterable[Dose]) -> dict[Kind, list[Dose]]:
    grouped: dict[Kind, list[Dose]] = {}
    for drug, run in groupby(doses, attrgetter("drug")):
        if kind := kind_of(drug):
            grouped.setdefault(kind, []).extend(run)
    return grouped


def length_h(dose: Dose) -> float:
    return ((dose.end or dose.time) - dose.time) / HOUR


def effect_of(action: Action, doses: list[Dose], hours: Array, egfr: Array, weight_kg: float | None) -> Array:
    """On ln(potassium), at each time."""
    weight_kg = min(max(weight_kg or USUAL_WEIGHT_KG, WEIGHT_RANGE_KG[0]), WEIGHT_RANGE_KG[1])
    flow = inflow((dose.time / HOUR, length_h(dose), _usual_days(dose, weight_kg)) for dose in doses)
    acting = np.maximum(
        remaining(flow, hours, float(action.fades_h)) - remaining(flow, hours, float(action.onset_h)), 0
    )
    effect = action.effect * action.curve(acting * 24 / (action.fades_h - action.onset_h))
    return effect * action.renal(egfr) if action.renal else effect


def _usual_days(dose: Dose, weight_kg: float) -> float:
    """Of a drug with no usual dose, such as one dosed to a level, each dose counts as half a day's."""
    usual = INSULIN_IU_PER_KG_DAY * weight_kg if kind_of(dose.drug) is INSULIN else dose.drug.usual_daily_dose
    return 0.5 if usual is None else dose.amount_taken / usual
