"""One implicit stage of the fast path: the kidney's physiology, linearised, and Newton's method on it.

Fluid passes the segments in one direction. Newton's method therefore needs no matrix: each segment's correction is
linear in the plasma's, which leaves one rising equation in one unknown.
"""

import math
from typing import NamedTuple

from wardcast.inference.compiled import helper, kernel
from wardcast.monitors.potassium.qsp import constants as c
from wardcast.monitors.potassium.qsp import lanes
from wardcast.monitors.potassium.qsp.constants import Parameters
from wardcast.monitors.potassium.qsp.lanes import LANES, Table, get, put

State = tuple[float, float, float, float, float]  # plasma, excess in body cells, three segments' cells; mEq/mL
NO_STATE = (math.nan, math.nan, math.nan, math.nan, math.nan)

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
    duct_sparing: float


@helper
def person_in(table: Table, lane: int) -> Parameters:
    return Parameters(*get(table, lanes.INDIVIDUAL, lane), *get(table, lanes.SHARED, lane))


@helper
def _exp(power: float) -> float:
    """A series for a 256th of the power, which vector units can sum. From -8 to 8 it is good to 13 digits."""
    x = max(power, -40.0) / 256
    square = x * x
    value = 1 + x + square * (1 / 2 + x / 6) + square * square * (1 / 24 + x / 120 + square * (1 / 720 + x / 5040))
    for _ in range(8):
        value *= value
    return value


@helper
def _segment(kidney: Kidney, place: int) -> TubuleSegment:
    area_cm2, outflow = c.SECRETING_CM2[place], c.WATER_LEFT[place] * kidney.water_flow
    dilution = 1 / (outflow + area_cm2 * c.LUMEN_TO_CELL)
    return TubuleSegment(c.CELL_DEPTH_CM[place], area_cm2 * c.CELL_TO_LUMEN, dilution, outflow)


@helper
def kidney_at(person: Parameters, gfr: float, sodium: float) -> Kidney:
    nephrons = gfr / c.SINGLE_NEPHRON_GFR
    sodium_excreted = person.na_intake / nephrons
    sodium_past_loop = max(
        sodium_excreted / c.DISTAL_SODIUM_EXCRETED, c.LEAST_SODIUM_PAST_LOOP * c.SINGLE_NEPHRON_GFR * sodium
    )
    water_flow = sodium_past_loop / sodium
    sodium_shortfall = c.DUCT_SODIUM_REFERENCE / nephrons - max(0.0, sodium_past_loop / 2 - sodium_excreted)
    salt_hunger = _exp(-c.ALDOSTERONE_SODIUM_SLOPE * (person.na_intake - c.REFERENCE_SODIUM_INTAKE)) - 1
    return Kidney(
        nephrons,
        water_flow,
        max(0.0, salt_hunger) + person.hyperaldo,
        person.duct_reabsorption + max(0.0, c.DUCT_SODIUM_COUPLING * sodium_shortfall),
        person.duct_k_slope / person.normal_k,
    )


# Below, a pair is a quantity and its derivative by plasma potassium.
Pair = tuple[float, float]


@helper
def _pump_drive(person: Parameters, kidney: Kidney, free: float, plasma_k: float) -> Pair:
    """The pump's rate before inhibition by each cell's own potassium."""
    from_potassium = c.RESTING_ALDOSTERONE * _exp(person.aldosterone_k_slope * (plasma_k - person.normal_k))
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
    sparing = kidney.duct_sparing if plasma_k < person.normal_k else 0.0
    left = delivered[0] - kidney.duct_reabsorption - sparing * (person.normal_k - plasma_k)
    if left <= 0:
        return 0.0, 0.0
    return kidney.nephrons * left, kidney.nephrons * (delivered[1] + sparing)


@helper
def _corrected(
    table: Table, lane: int, free: float, per_minute: float, uptake: float, slack: float, is_slow: bool
) -> bool:
    """Makes one of Newton's corrections to a lane that is not yet solved, and says whether it needs another."""
    person, kidney = person_in(table, lane), Kidney(*get(table, lanes.KIDNEY, lane))
    base, (plasma_k, excess, distal, connecting, collecting) = (
        get(table, lanes.BASE, lane),
        get(table, lanes.STAGE, lane),
    )
    drive = _pump_drive(person, kidney, free, plasma_k)
    flow = (kidney.water_flow * plasma_k, kidney.water_flow)
    first, flow = _correct_segment(_segment(kidney, 0), distal, base[2], per_minute, plasma_k, drive, flow)
    second, flow = _correct_segment(_segment(kidney, 1), connecting, base[3], per_minute, plasma_k, drive, flow)
    third, flow = _correct_segment(_segment(kidney, 2), collecting, base[4], per_minute, plasma_k, drive, flow)
    urine = _excretion(person, kidney, plasma_k, flow)
    storage, into_cells = person.v_ecf * per_minute, uptake * (plasma_k - person.normal_k - base[1])
    surplus = person.k_intake - urine[0] - into_cells - storage * (plasma_k - base[0])
    change = surplus / (storage + uptake + urine[1])
    change = min(max(change, -LARGEST_K_CORRECTION), LARGEST_K_CORRECTION)
    cell_error = abs(first[0]) + abs(second[0]) + abs(third[0])
    converged = abs(change) < slack * K_TOLERANCE and cell_error < slack * CELL_TOLERANCE

    # Newton's method can circle a kink. If it is slow, settle the cells first, so that the sign of the
    # surplus can be trusted, and bracket the root.
    if is_slow and not converged:
        if cell_error > 1e-9:
            change = 0.0
        else:
            low, high = table[lanes.LOW * LANES + lane], table[lanes.HIGH * LANES + lane]
            low, high = (plasma_k, high) if surplus > 0 else (low, plasma_k)
            table[lanes.LOW * LANES + lane], table[lanes.HIGH * LANES + lane] = low, high
            if not low < plasma_k + 1.001 * change < high:
                change = (low + high) / 2 - plasma_k

    is_unsolved = table[lanes.UNSOLVED * LANES + lane] > 0
    if is_unsolved:
        plasma_k = max(plasma_k + change, LOWEST_K)
        excess = base[1] + uptake / (per_minute * c.INTRACELLULAR_ML) * (plasma_k - person.normal_k - base[1])
        distal = max(distal + first[0] + first[1] * change, LOWEST_CELL_K)
        connecting = max(connecting + second[0] + second[1] * change, LOWEST_CELL_K)
        collecting = max(collecting + third[0] + third[1] * change, LOWEST_CELL_K)
    put(table, lanes.STAGE, lane, (plasma_k, excess, distal, connecting, collecting))
    table[lanes.UNSOLVED * LANES + lane] = is_unsolved and not converged
    return is_unsolved and not converged


@kernel
def solve_stage(table: Table, count: int, free: float, minutes: float, slack: float) -> None:
    """In each lane, turns the guess in `STAGE` into the state that equals `BASE + minutes * rates(state)`.

    Where there is none, or the guess is NaN, it is NaN.
    """
    per_minute = 1 / minutes
    uptake = c.CELL_EXCHANGE_ML_MIN / (1 + minutes * (c.CELL_EXCHANGE_ML_MIN / c.INTRACELLULAR_ML))
    for lane in range(count):
        guess = get(table, lanes.STAGE, lane)
        is_number = not math.isnan(guess[0])
        plasma_k, cells = (
            min(max(guess[0], LOWEST_K), HIGHEST_K),
            (max(guess[2], 0.0), max(guess[3], 0.0), max(guess[4], 0.0)),
        )
        put(table, lanes.STAGE, lane, (plasma_k, guess[1], *cells) if is_number else NO_STATE)
        table[lanes.LOW * LANES + lane], table[lanes.HIGH * LANES + lane] = LOWEST_K, HIGHEST_K
        table[lanes.UNSOLVED * LANES + lane] = is_number
    for iteration in range(MOST_ITERATIONS):
        unsolved = 0
        for lane in range(count):
            unsolved += _corrected(table, lane, free, per_minute, uptake, slack, iteration >= PLAIN_ITERATIONS)
        if not unsolved:
            return
    for lane in range(count):
        if table[lanes.UNSOLVED * LANES + lane]:
            put(table, lanes.STAGE, lane, NO_STATE)
