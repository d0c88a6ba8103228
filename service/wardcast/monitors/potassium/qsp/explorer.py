"""Every compartment and flow over a day, beside a typical person's (Meid et al., section 4.2.2).

    day = explore({"egfr": 30, "mr": 0.5, "dose_mg": 50})      # names and ranges are in `ADJUSTABLE`
    day.quantities["urine"].change_percent[6]                  # at day.hours[6], which is 12 h
    dataclasses.asdict(day)                                    # ready for JSON

Both people start from rest at 4.2 mmol/L. The paper starts from 63 mEq outside the cells whatever their volume, which
dilutes a large one below the model's range. The nephron's flows are for both kidneys.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from wardcast.errors import InputError
from wardcast.monitors.potassium.qsp import constants as c
from wardcast.monitors.potassium.qsp import physiology
from wardcast.monitors.potassium.qsp.adjustable import DOSE, GFR, PARAMETERS, SODIUM, Adjustable
from wardcast.monitors.potassium.qsp.course import Floats, plan_course
from wardcast.monitors.potassium.qsp.solver import REST, canrenone_ng_ml, simulate

__all__ = ["ADJUSTABLE", "MOST_PARAMETERS", "PARTS", "Adjustable", "Exploration", "Quantity", "explore"]

ADJUSTABLE = {each.name: each for each in (*PARAMETERS, GFR, SODIUM, DOSE)}
MOST_PARAMETERS = 2  # besides the dose

_CURVE_STEP_MIN, _FRAME_STEP_MIN = 10, 120
_TIMES_MIN = np.arange(0.0, 1441.0, _CURVE_STEP_MIN)
_FRAMES = slice(None, None, _FRAME_STEP_MIN // _CURVE_STEP_MIN)
_FINE_STEPS = 0.25
_RESTING_CELL_K = 0.15  # the model holds only the excess over it


class Part(NamedTuple):
    label: str
    unit: str
    kind: Literal["compartment", "flow", "signal"]
    region: Literal["body", "nephron"]
    source: str | None = None
    target: str | None = None
    """A flow's compartments; None is the outside of the body."""
    yardstick: float | None = None
    """Stands in for a baseline of zero when shading."""


_SEGMENTS = {
    "distal": "Distal convoluted tubule",
    "connecting": "Connecting tubule",
    "collecting": "Cortical collecting duct",
}


def _nephron_flow(label: str, source: str, target: str | None) -> Part:
    return Part(label, "mEq/min", "flow", "nephron", source, target)


def _segment_parts(name: str, label: str, onward: str) -> dict[str, Part]:
    lumen, cells = f"{name}_lumen", f"{name}_cells"
    return {
        lumen: Part(f"{label}: lumen", "mmol/L", "compartment", "nephron"),
        cells: Part(f"{label}: cells", "mmol/L", "compartment", "nephron"),
        f"{name}_pump": _nephron_flow(f"{label}: pumped into cells", "plasma", cells),
        f"{name}_leak": _nephron_flow(f"{label}: leak back to blood", cells, "plasma"),
        f"{name}_secretion": _nephron_flow(f"{label}: secretion", cells, lumen),
        f"{name}_outflow": _nephron_flow(f"{label}: outflow", lumen, onward),
    }


PARTS = {
    "intake": Part("Potassium intake", "mEq/min", "flow", "body", None, "plasma"),
    "plasma": Part("Plasma and extracellular fluid", "mmol/L", "compartment", "body"),
    "into_cells": Part("Net flow into cells", "mEq/min", "flow", "body", "plasma", "body_cells", yardstick=0.08),
    "body_cells": Part("Body cells", "mmol/L", "compartment", "body"),
    "aldosterone": Part("Aldosterone", "model units", "signal", "body"),
    "canrenone": Part("Canrenone", "ng/mL", "signal", "body", yardstick=100.0),
    "free_receptors": Part("Receptors left free", "× normal", "signal", "nephron"),
    "filtered": _nephron_flow("Filtered", "plasma", "proximal"),
    "proximal": Part("Proximal tubule and loop of Henle", "mmol/L", "compartment", "nephron"),
    "proximal_reabsorption": _nephron_flow("Proximal tubule and loop: reabsorption", "proximal", "plasma"),
    "proximal_outflow": _nephron_flow("Proximal tubule and loop: outflow", "proximal", "distal_lumen"),
    **_segment_parts("distal", _SEGMENTS["distal"], "connecting_lumen"),
    **_segment_parts("connecting", _SEGMENTS["connecting"], "collecting_lumen"),
    **_segment_parts("collecting", _SEGMENTS["collecting"], "medullary"),
    "medullary": Part("Medullary collecting duct, at its entry", "mmol/L", "compartment", "nephron"),
    "medullary_reabsorption": _nephron_flow("Medullary collecting duct: reabsorption", "medullary", "plasma"),
    "urine": _nephron_flow("Urinary excretion", "medullary", "excreted"),
    "excreted": Part("Excreted since 0 h", "mEq", "compartment", "body"),
}


@dataclass(frozen=True)
class Quantity:
    """One of `PARTS`. Each list has a value for each of `Exploration.hours`."""

    label: str
    unit: str
    kind: str
    region: str
    source: str | None
    target: str | None
    baseline: list[float]
    values: list[float]
    change_percent: list[float | None]
    """None where the baseline is zero."""
    shade: list[float]
    """From -1 (far below baseline) through 0 to 1 (far above). It is 0.5 at +10%, so that small changes show."""


@dataclass(frozen=True)
class Exploration:
    changed: dict[str, float]
    hours: list[float]
    quantities: dict[str, Quantity]
    curve_hours: list[float]
    baseline_mmol_l: list[float]
    potassium_mmol_l: list[float]


def explore(changes: Mapping[str, float]) -> Exploration:
    """Change up to two parameters, and the dose. A value that is the typical one counts as no change."""
    changed = _checked(changes)
    baseline, values = _day({}), _day(changed)
    return Exploration(
        changed=changed,
        hours=(_TIMES_MIN[_FRAMES] / 60).tolist(),
        quantities={name: _compare(part, baseline[name], values[name]) for name, part in PARTS.items()},
        curve_hours=(_TIMES_MIN / 60).tolist(),
        baseline_mmol_l=baseline["plasma"].round(4).tolist(),
        potassium_mmol_l=values["plasma"].round(4).tolist(),
    )


def _checked(changes: Mapping[str, float]) -> dict[str, float]:
    changed = {}
    for name, value in changes.items():
        if (known := ADJUSTABLE.get(name)) is None:
            raise InputError(f"That is not a parameter of the model. Choose from {', '.join(ADJUSTABLE)}.", name)
        slack = known.step / 1000  # a slider's value comes back rounded
        if not known.low - slack <= value <= known.high + slack:
            raise InputError(f"{known.label} must be from {known.low:g} to {known.high:g} {known.unit}".strip(), name)
        if abs(value - known.typical) > slack:
            changed[name] = float(value)
    if len(changed.keys() - {DOSE.name}) > MOST_PARAMETERS:
        raise InputError(f"Change at most {MOST_PARAMETERS} parameters at once, besides the dose.")
    return changed


def _day(changed: Mapping[str, float]) -> dict[str, Floats]:
    *own, gfr, sodium, dose_mg = (changed.get(name, each.typical) for name, each in ADJUSTABLE.items())
    person, doses = c.Parameters(*own), [(0.0, dose_mg)]
    course = plan_course(0, _TIMES_MIN[-1], spironolactone=doses, gfr=gfr, sodium=sodium, step_scale=_FINE_STEPS)
    states = simulate(course, person, _TIMES_MIN, REST).checked().states
    plasma_k, cell_excess, *cells_k = states.T

    canrenone = canrenone_ng_ml(doses, _TIMES_MIN)
    free = physiology.free_receptors(canrenone)
    drive = physiology.pump_drive(person, free, plasma_k)
    unit = physiology.nephron(person, gfr, sodium)
    flow = unit.water_flow * plasma_k
    parts = {
        "intake": np.full_like(plasma_k, person.k_intake),
        "plasma": plasma_k / c.MMOL_L,
        "into_cells": physiology.flow_into_cells(person, plasma_k, cell_excess),
        "body_cells": (_RESTING_CELL_K + cell_excess) / c.MMOL_L,
        "aldosterone": physiology.aldosterone_level(person, plasma_k),
        "canrenone": canrenone,
        "free_receptors": free * person.mr,
        "filtered": gfr * plasma_k,
        "proximal": plasma_k / c.MMOL_L,
        "proximal_reabsorption": gfr * plasma_k - unit.number * flow,
        "proximal_outflow": unit.number * flow,
    }
    for name, cell_k, area_cm2, water_left in zip(_SEGMENTS, cells_k, c.SECRETING_CM2, c.WATER_LEFT, strict=True):
        water = water_left * unit.water_flow
        lumen_k = (flow + area_cm2 * c.CELL_TO_LUMEN * cell_k) / (water + area_cm2 * c.LUMEN_TO_CELL)
        flow, total_cm2 = water * lumen_k, unit.number * area_cm2
        parts |= {
            f"{name}_lumen": lumen_k / c.MMOL_L,
            f"{name}_cells": cell_k / c.MMOL_L,
            f"{name}_pump": total_cm2 * physiology.pump_flux(drive, cell_k, plasma_k),
            f"{name}_leak": total_cm2 * physiology.flux_to_blood(cell_k, plasma_k),
            f"{name}_secretion": total_cm2 * physiology.flux_to_lumen(cell_k, lumen_k),
            f"{name}_outflow": unit.number * flow,
        }
    urine = physiology.urinary_excretion(person, unit, flow, plasma_k)
    return parts | {
        "medullary": parts["collecting_lumen"],
        "medullary_reabsorption": unit.number * flow - urine,
        "urine": urine,
        "excreted": physiology.urine_since_start(person, _TIMES_MIN, plasma_k - plasma_k[0], cell_excess),
    }


def _compare(part: Part, baseline: Floats, values: Floats) -> Quantity:
    baseline, values = baseline[_FRAMES], values[_FRAMES]
    sizes = np.abs(baseline) if part.yardstick is None else np.full_like(baseline, part.yardstick)
    shares = np.divide(values - baseline, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    defined = (sizes > 0) & (part.yardstick is None)
    return Quantity(
        part.label,
        part.unit,
        part.kind,
        part.region,
        part.source,
        part.target,
        baseline=baseline.round(5).tolist(),
        values=values.round(5).tolist(),
        change_percent=[round(100 * x, 2) if ok else None for x, ok in zip(shares.tolist(), defined, strict=True)],
        shade=(shares / (np.abs(shares) + 0.1)).round(3).tolist(),
    )
