"""A patient's doses and covariates, laid out as solver steps once for any number of parameter sets.

Steps are short after each event and lengthen as it fades. They do not depend on the parameters, so results vary
continuously with them. A step that would cross an event is taken as if the event never came, and is cut there: no
result depends on a later event, on the end of the course, or on which other times are asked for.
"""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.compiled import helper, kernel
from wardcast.monitors.potassium.qsp import constants as c
from wardcast.monitors.potassium.qsp import drug

Floats = NDArray[np.float64]
Rows = Sequence[Sequence[float]] | Floats

ORAL_TAU_MIN = 70.0
INTRAVENOUS_TAU_MIN = 45.0

OPENING_STEP_MIN = 1.0  # a start far from steady state relaxes within minutes
FIRST_STEP_MIN = 8.0
STEP_GROWTH = 0.25
LONGEST_STEP_MIN = 120.0
MIDDLE = 2 - math.sqrt(2)  # where in a step TR-BDF2 has its inner stage

# Columns of a course. A step runs for LENGTH from START, and holds until STOP. AFTER_EVENT marks a break in the inputs.
START, LENGTH, STOP, AFTER_EVENT, GFR, SODIUM, FREE_START, FREE_MIDDLE, FREE_END, INPUT_MIDDLE, INPUT_END = range(11)
SLACK, COLUMNS = 11, 12


class PotassiumDose(NamedTuple):
    """It enters evenly over `infused_min` if that is positive, else at a rate in proportion to `s exp(-s / tau)`."""

    time_min: float
    meq: float
    tau_min: float = ORAL_TAU_MIN
    infused_min: float = 0.0


def plan_course(
    start_min: float,
    end_min: float,
    *,
    spironolactone: Rows = (),
    potassium: Rows = (),
    gfr: float | Rows = c.REFERENCE_GFR,
    sodium: float | Rows = c.REFERENCE_SODIUM_MMOL_L,
    step_scale: float = 1.0,
    slack: float = 1.0,
) -> Floats:
    """The steps from `start_min` to `end_min`, for `simulate` or `integrate`.

    `spironolactone` has rows of (time in min, mg), and `potassium` rows of `PotassiumDose`. Doses before the start
    count for what is left of them. `gfr` (mL/min) and `sodium` (mmol/L) are constants, or rows of (time in min, value)
    that hold until the next; before the first they are 105 and 140. Rows may come in any order. Halving `step_scale`
    halves the steps and quarters the error. `slack` multiplies the tolerance of each
    stage: above 1 it is quicker, and the result is no longer smooth enough for a fit or a finite difference.
    """
    if not (-math.inf < start_min <= end_min < math.inf and step_scale > 0 and slack > 0):
        raise ValueError("A course needs a finite start, an end that is not before it, and positive scale and slack.")
    course = lay_out_steps(
        float(start_min),
        float(end_min),
        by_time(spironolactone, 2),
        by_time(potassium, 4),
        covariate_rows(gfr, start_min),
        covariate_rows(sodium, start_min),
        float(step_scale),
        float(slack),
    )
    if not len(course):
        raise ValueError("Times and doses must be finite, doses not negative, and tau, GFR and sodium positive.")
    return course


def by_time(rows: Rows, width: int) -> Floats:
    if not len(rows):
        return np.empty((0, width))
    return np.array(sorted(rows, key=itemgetter(0)), dtype=np.float64).reshape(len(rows), width)


def covariate_rows(covariate: float | Rows, start_min: float) -> Floats:
    if isinstance(covariate, int | float | np.number):
        return np.array([[start_min, covariate]], dtype=np.float64)
    return by_time(covariate, 2)


@helper
def _usable(rows: Floats, least: float) -> bool:
    usable = True
    for row in range(len(rows)):
        usable = usable and math.isfinite(rows[row, 0]) and least <= rows[row, 1] < math.inf
    return usable


@helper
def _entering_meq(doses: Floats, dose: int, now: float, minutes: float) -> float:
    """What enters in the next `minutes`, if an infusion that is running went on."""
    meq, tau, infused = doses[dose, 1], doses[dose, 2], doses[dose, 3]
    if infused > 0:
        return float(meq * minutes / infused)
    before = (now - doses[dose, 0]) / tau
    after = before + minutes / tau
    return float(meq * ((1 + before) * math.exp(-before) - (1 + after) * math.exp(-after)))


@helper
def _carry_forward(rows: Floats, seen: int, value: float, now: float) -> tuple[int, float, float]:
    """The rows used up by now, the value in force, and when it next changes."""
    while seen < len(rows) and (rows[seen, 0] <= now or rows[seen, 1] == value):
        value = rows[seen, 1]
        seen += 1
    return seen, value, rows[seen, 0] if seen < len(rows) else math.inf


@kernel
def lay_out_steps(
    start_min: float,
    end_min: float,
    spironolactone: Floats,
    potassium: Floats,
    gfr: Floats,
    sodium: Floats,
    scale: float,
    slack: float,
) -> Floats:
    """`plan_course` for compiled code. Every table is sorted by time. No steps come back if one is unusable."""
    usable = _usable(spironolactone, 0.0) and _usable(potassium, 0.0) and _usable(gfr, 1e-3) and _usable(sodium, 1e-3)
    for dose in range(len(potassium)):
        usable = usable and (potassium[dose, 2] > 0 or potassium[dose, 3] > 0)
    if not usable:
        return np.empty((0, COLUMNS))

    events = 3 + len(spironolactone) + 2 * len(potassium) + len(gfr) + len(sodium)
    short_steps = 2 + math.log(LONGEST_STEP_MIN / FIRST_STEP_MIN) / math.log1p(scale * STEP_GROWTH)
    long_steps = (end_min - start_min) / LONGEST_STEP_MIN
    steps = np.empty((int(events * short_steps + long_steps / scale) + 1, COLUMNS))
    entering = np.empty(len(potassium), dtype=np.int64)
    count = tablets = supplements = still_entering = gfr_seen = sodium_seen = int(
        np.int64(0)
    )  # numba would compile a second version for a literal
    gfr_now, sodium_now = c.REFERENCE_GFR, c.REFERENCE_SODIUM_MMOL_L
    burden, last_tablet_min = drug.NO_DRUG, 0.0
    now = start_min

    while now < end_min or count == 0:
        while tablets < len(spironolactone) and (spironolactone[tablets, 0] <= now or spironolactone[tablets, 1] == 0):
            if spironolactone[tablets, 1] > 0:
                burden = drug.after_minutes(burden, spironolactone[tablets, 0] - last_tablet_min)
                burden = drug.after_dose(burden, spironolactone[tablets, 1])
                last_tablet_min = spironolactone[tablets, 0]
            tablets += 1
        while supplements < len(potassium) and potassium[supplements, 0] <= now:
            entering[still_entering] = supplements
            still_entering += 1
            supplements += 1
        gfr_seen, gfr_now, next_gfr = _carry_forward(gfr, gfr_seen, gfr_now, now)
        sodium_seen, sodium_now, next_sodium = _carry_forward(sodium, sodium_seen, sodium_now, now)

        next_event = min(next_gfr, next_sodium)
        if tablets < len(spironolactone):
            next_event = min(next_event, spironolactone[tablets, 0])
        if supplements < len(potassium):
            next_event = min(next_event, potassium[supplements, 0])
        candidates, still_entering = still_entering, 0
        for slot in range(candidates):
            dose = entering[slot]
            infused = potassium[dose, 3]
            over_min = potassium[dose, 0] + (infused if infused > 0 else 30 * potassium[dose, 2])
            if over_min > now:
                entering[still_entering] = dose
                still_entering += 1
                if infused > 0:
                    next_event = min(next_event, over_min)

        event_min, stop_min = now, min(next_event, end_min)
        free = drug.free_receptors(drug.after_minutes(burden, now - last_tablet_min))
        while now < stop_min or count == 0:
            opening = OPENING_STEP_MIN + STEP_GROWTH * (now - start_min)
            length = scale * min(opening, FIRST_STEP_MIN + STEP_GROWTH * (now - event_min), LONGEST_STEP_MIN)
            by_middle = by_end = 0.0
            for slot in range(still_entering):
                by_middle += _entering_meq(potassium, entering[slot], now, MIDDLE * length)
                by_end += _entering_meq(potassium, entering[slot], now, length)
            since_tablet = now - last_tablet_min
            steps[count, START], steps[count, LENGTH] = now, length
            steps[count, AFTER_EVENT] = 1.0 if now == event_min else 0.0
            steps[count, GFR], steps[count, SODIUM] = gfr_now, sodium_now * c.MMOL_L
            steps[count, INPUT_MIDDLE], steps[count, INPUT_END] = by_middle, by_end
            steps[count, FREE_START], steps[count, SLACK] = free, slack
            steps[count, FREE_MIDDLE] = drug.free_receptors(drug.after_minutes(burden, since_tablet + MIDDLE * length))
            free = drug.free_receptors(drug.after_minutes(burden, since_tablet + length))
            steps[count, FREE_END] = free
            now = min(now + length, stop_min)
            steps[count, STOP] = now
            count += 1
            if count == len(steps):  # times so large that a step does not advance them
                return np.empty((0, COLUMNS))
    return steps[:count]
