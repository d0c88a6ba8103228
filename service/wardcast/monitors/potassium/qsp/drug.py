"""Canrenone after oral spironolactone, in closed form, and the receptors that it blocks.

The kinetics are linear and the same for everyone. A dose passes three equal transit steps, so its canrenone is
`(a + b t + c t^2) exp(-ka t)` plus one exponential for each of canrenone's two compartments. Five running sums over
the doses therefore give the level at any later time. Spironolactone's own term is left out: it lasts a minute, and
is below 0.0002 ng/mL for 25 mg.
"""

import math

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.compiled import helper, kernel
from wardcast.monitors.potassium.qsp import constants as c

Burden = tuple[float, float, float, float, float]
NO_DRUG: Burden = (0.0, 0.0, 0.0, 0.0, 0.0)


def _partial_fractions() -> tuple[float, float, Burden]:
    """Canrenone's two decay rates, and the ng/mL that each running sum stands for."""
    ka = c.ABSORPTION_PER_MIN
    conversion = c.SPIRONOLACTONE_CLEARANCE_L_MIN / c.SPIRONOLACTONE_VOLUME_L
    out = c.CANRENONE_CLEARANCE_L_MIN / c.CANRENONE_CENTRAL_L
    back = c.CANRENONE_EXCHANGE_L_MIN / c.CANRENONE_PERIPHERAL_L
    total = out + back + c.CANRENONE_EXCHANGE_L_MIN / c.CANRENONE_CENTRAL_L
    spread = math.sqrt(total**2 - 4 * out * back)
    slow, fast = (total - spread) / 2, (total + spread) / 2
    gain = 1000 * ka**3 * conversion * c.SHARE_TO_CANRENONE / c.CANRENONE_CENTRAL_L

    def simple(rate: float, other: float) -> float:
        return gain * (back - rate) / ((ka - rate) ** 3 * (conversion - rate) * (other - rate))

    gaps = [rate - ka for rate in (conversion, slow, fast)]
    triple = gain * (back - ka) / math.prod(gaps)
    slope = 1 / (back - ka) - sum(1 / gap for gap in gaps)
    bend = sum(1 / gap**2 for gap in gaps) - 1 / (back - ka) ** 2
    weights = (triple * (slope**2 + bend) / 2, triple * slope, triple / 2, simple(slow, fast), simple(fast, slow))
    return slow, fast, weights


SLOW_PER_MIN, FAST_PER_MIN, WEIGHTS = _partial_fractions()


@helper
def after_dose(burden: Burden, mg: float) -> Burden:
    return burden[0] + mg, burden[1], burden[2], burden[3] + mg, burden[4] + mg


@helper
def after_minutes(burden: Burden, minutes: float) -> Burden:
    if burden[3] < 1e-12:
        return NO_DRUG
    transit = math.exp(-c.ABSORPTION_PER_MIN * minutes)
    return (
        transit * burden[0],
        transit * (burden[1] + minutes * burden[0]),
        transit * (burden[2] + minutes * (2 * burden[1] + minutes * burden[0])),
        burden[3] * math.exp(-SLOW_PER_MIN * minutes),
        burden[4] * math.exp(-FAST_PER_MIN * minutes),
    )


@helper
def canrenone_ng_ml(burden: Burden) -> float:
    transit = WEIGHTS[0] * burden[0] + WEIGHTS[1] * burden[1] + WEIGHTS[2] * burden[2]
    return max(0.0, transit + WEIGHTS[3] * burden[3] + WEIGHTS[4] * burden[4])


@helper
def free_receptors(burden: Burden) -> float:
    canrenone = canrenone_ng_ml(burden)
    return 1 - c.MAX_BLOCKADE * canrenone / (canrenone + c.HALF_BLOCKADE_NG_ML)


@kernel
def canrenone_curve(doses: NDArray[np.float64], times_min: NDArray[np.float64]) -> NDArray[np.float64]:
    """Canrenone in ng/mL at sorted times, from sorted rows of (time in min, mg)."""
    levels = np.empty(times_min.size)
    burden, last_dose_min, given = NO_DRUG, 0.0, 0
    for index in range(times_min.size):
        while given < len(doses) and doses[given, 0] < times_min[index]:
            burden = after_dose(after_minutes(burden, doses[given, 0] - last_dose_min), doses[given, 1])
            last_dose_min = doses[given, 0]
            given += 1
        levels[index] = canrenone_ng_ml(after_minutes(burden, times_min[index] - last_dose_min))
    return levels
