"""One implicit stage of the fast path: the kidney's physiology, linearised, and Newton's method on it.

Fluid passes the segments in one direction. Newton's method therefore needs no matrix: each segment's correction is
linear in the plasma's, which leaves one rising equation in one unknown.
"""

import math
from typing import NamedTuple

from wardcast.inference.compiled import helper
from wardcast.monitors.potassium.qsp import constants as c
from wardcast.monitors.potassium.qsp.constants import Parameters

State = tuple[float, float, float, float, float]  # plasma, excess in body cells, three segments' cells; mEq/mL

LOWEST_K, HIGHEST_K = 1e-5, 0.05
LOWEST_CELL_K = -0.2  # a stage may undershoot zero, but must keep clear of the pump's pole
LARGEST_K_CORRECTION = 5e-4
K_TOLERANCE, CELL_TOLERANCE = 1e-8, 1e-5  # on the last correction; the error left is of the order of its square
PLAIN_ITERATIONS, MOST_ITERATIONS = 6, 600

_PUMP_OFFSET = 1 + c.PUMP_SODIUM_AFFINITY / c.CELL_SODIUM
_PUMP_SLOPE = c.PUMP_SODIUM_AFFINITY / c.CELL_SODIUM / c.PUMP_INHIBITING_K


class TubuleSegment(NamedTuple):
    """A secreting segment at one water flow. Its lumen holds `dilution * (inflow + secretion * cell)`."""

    depth_cm: float
    secretion: float
    dilution: float
    outflow: float


class Kidney(NamedTuple):
    """The terms that depend only on GFR and sodium."""

    nephrons: float
    water_flow: float
    aldosterone_offset: float
    duct_reabsorption: float
    distal: TubuleSegment
    connecting: TubuleSegment
    collecting: TubuleSegment


@helper
def _segment(area_cm2: float, depth_cm: float, outflow: float) -> TubuleSegment:
    return TubuleSegment(depth_cm, area_cm2 * c.CELL_TO_LUMEN, 1 / (outflow + area_cm2 * c.LUMEN_TO_CELL), outflow)


@helper
def kidney_at(person: Parameters, gfr: float, sodium: float) -> Kidney:
    nephrons = gfr / c.SINGLE_NEPHRON_GFR
    sodium_excreted = person.na_intake / nephrons
    sodium_past_loop = max(
        sodium_excreted / c.DISTAL_SODIUM_EXCRETED, c.LEAST_SODIUM_PAST_LOOP * c.SINGLE_NEPHRON_GFR * sodium
    )
    water_flow = sodium_past_loop / sodium
    sodium_shortfall = c.DUCT_SODIUM_REFERENCE / nephrons - max(0.0, sodium_past_loop / 2 - sodium_excreted)
    salt_hunger = math.exp(-c.ALDOSTERONE_SODIUM_SLOPE * (person.na_intake - c.REFERENCE_SODIUM_INTAKE)) - 1
    return Kidney(
        nephrons,
        water_flow,
        max(0.0, salt_hunger) + person.hyperaldo,
        person.duct_reabsorption + max(0.0, c.DUCT_SODIUM_COUPLING * sodium_shortfall),
        _segment(c.SECRETING_CM2[0], c.CELL_DEPTH_CM[0], c.WATER_LEFT[0] * water_flow),
        _segment(c.SECRETING_CM2[1], c.CELL_DEPTH_CM[1], c.WATER_LEFT[1] * water_flow),
        _segment(c.SECRETING_CM2[2], c.CELL_DEPTH_CM[2], c.WATER_LEFT[2] * water_flow),
    )


# Below, a pair is a quantity and its derivative by plasma potassium.
Pair = tuple[float, float]


@helper
def _aldosterone_from_potassium(person: Parameters, plasma_k: float, last_k: float, last_level: float) -> float:
    """Newton's later corrections are tiny. There a short series is exact to rounding, and quicker than `exp`."""
    x = person.aldosterone_k_slope * (plasma_k - last_k)
    if abs(x) < 0.01:
        return last_level * (1 + x + x**2 / 2 + x**3 / 6 + x**4 / 24 + x**5 / 120)
    return c.RESTING_ALDOSTERONE * math.exp(person.aldosterone_k_slope * (plasma_k - person.normal_k))


@helper
def _pump_drive(person: Parameters, kidney: Kidney, free: float, plasma_k: float, from_potassium: float) -> Pair:
    """The pump's rate before inhibition by each cell's own potassium."""
    aldosterone = max(0.0, from_potassium + kidney.aldosterone_offset)
    gain = 1 + person.secretion_slope * (aldosterone - c.RESTING_ALDOSTERONE)
    if gain <= 0:
        return 0.0, 0.0
    gain_slope = person.secretion_slope * person.aldosterone_k_slope * from_potassium if aldosterone > 0 else 0.0
    per_total = 1 / (plasma_k + c.PUMP_K_AFFINITY)
    bound = plasma_k * per_total
    capacity = c.PUMP_CAPACITY * free * person.mr * bound
    return capacity * bound * gain, capacity * (bound * gain_slope + 2 * gain * (1 - bound) * per_total)


@helper
def _correct_segment(
    segment: TubuleSegment, cell_k: float, base: float, per_minute: float, plasma_k: float, drive: Pair, inflow: Pair
) -> tuple[Pair, Pair]:
    """Newton's correction to a segment's cells, and the potassium that then flows on."""
    sodium_bound = 1 / (_PUMP_OFFSET + _PUMP_SLOPE * cell_k)
    brake = sodium_bound * sodium_bound * sodium_bound
    from_lumen = c.LUMEN_TO_CELL * segment.dilution
    leak = c.CELL_TO_BLOOD + c.CELL_TO_LUMEN - from_lumen * segment.secretion
    storage = per_minute * segment.depth_cm
    imbalance = drive[0] * brake + c.BLOOD_TO_CELL * plasma_k - leak * cell_k - storage * (cell_k - base)
    compliance = 1 / (storage + leak + 3 * _PUMP_SLOPE * sodium_bound * brake * drive[0])
    correction = (imbalance + from_lumen * inflow[0]) * compliance
    slope = (drive[1] * brake + c.BLOOD_TO_CELL + from_lumen * inflow[1]) * compliance
    passed = segment.outflow * segment.dilution
    return (correction, slope), (
        passed * (inflow[0] + segment.secretion * (cell_k + correction)),
        passed * (inflow[1] + segment.secretion * slope),
    )


@helper
def _excretion(person: Parameters, kidney: Kidney, plasma_k: float, delivered: Pair) -> Pair:
    # The published exp(y) - 1 is y here, as y stays below 1e-6.
    sparing = person.duct_k_slope / person.normal_k if plasma_k < person.normal_k else 0.0
    left = delivered[0] - kidney.duct_reabsorption - sparing * (person.normal_k - plasma_k)
    if left <= 0:
        return 0.0, 0.0
    return kidney.nephrons * left, kidney.nephrons * (delivered[1] + sparing)


@helper
def solve_stage(
    person: Parameters, kidney: Kidney, free: float, base: State, minutes: float, guess: State, slack: float
) -> State:
    """The state that equals `base + minutes * rates(state)`. Its plasma potassium is NaN if none is found."""
    per_minute = 1 / minutes
    uptake = c.CELL_EXCHANGE_ML_MIN / (1 + minutes * (c.CELL_EXCHANGE_ML_MIN / c.INTRACELLULAR_ML))
    storage = person.v_ecf * per_minute
    low, high = LOWEST_K, HIGHEST_K
    plasma_k = min(max(guess[0], low), high)
    distal, connecting, collecting = max(guess[2], 0.0), max(guess[3], 0.0), max(guess[4], 0.0)
    last_k, from_potassium = person.normal_k, c.RESTING_ALDOSTERONE

    for iteration in range(MOST_ITERATIONS):
        last_k, from_potassium = plasma_k, _aldosterone_from_potassium(person, plasma_k, last_k, from_potassium)
        drive = _pump_drive(person, kidney, free, plasma_k, from_potassium)
        flow = (kidney.water_flow * plasma_k, kidney.water_flow)
        first, flow = _correct_segment(kidney.distal, distal, base[2], per_minute, plasma_k, drive, flow)
        second, flow = _correct_segment(kidney.connecting, connecting, base[3], per_minute, plasma_k, drive, flow)
        third, flow = _correct_segment(kidney.collecting, collecting, base[4], per_minute, plasma_k, drive, flow)
        urine = _excretion(person, kidney, plasma_k, flow)
        into_cells = uptake * (plasma_k - person.normal_k - base[1])
        surplus = person.k_intake - urine[0] - into_cells - storage * (plasma_k - base[0])
        change = surplus / (storage + uptake + urine[1])
        change = min(max(change, -LARGEST_K_CORRECTION), LARGEST_K_CORRECTION)
        cell_error = abs(first[0]) + abs(second[0]) + abs(third[0])
        converged = abs(change) < slack * K_TOLERANCE and cell_error < slack * CELL_TOLERANCE

        # Newton's method can circle a kink. If it is slow, settle the cells first, so that the sign of the
        # surplus can be trusted, and bracket the root.
        if iteration >= PLAIN_ITERATIONS and not converged:
            if cell_error > 1e-9:
                change = 0.0
            else:
                low, high = (plasma_k, high) if surplus > 0 else (low, plasma_k)
                if not low < plasma_k + 1.001 * change < high:
                    change = (low + high) / 2 - plasma_k

        plasma_k = max(plasma_k + change, LOWEST_K)
        distal = max(distal + first[0] + first[1] * change, LOWEST_CELL_K)
        connecting = max(connecting + second[0] + second[1] * change, LOWEST_CELL_K)
        collecting = max(collecting + third[0] + third[1] * change, LOWEST_CELL_K)
        if converged:
            excess = base[1] + uptake * minutes / c.INTRACELLULAR_ML * (plasma_k - person.normal_k - base[1])
            return plasma_k, excess, distal, connecting, collecting
    return math.nan, math.nan, math.nan, math.nan, math.nan
