"""Whether a site's live scores show that a fit to its own records would forecast better."""

import math

import numpy as np
from pydantic import Field

from wardcast.inference.residual import Array
from wardcast.monitors.engine.answer import Answer

FEWEST_RESULTS, FEWEST_PATIENTS = 200, 30
TOLERATED_BIAS, TOLERATED_COVERAGE_GAP = 0.015, 0.03
STANDARD_ERRORS = 2.5


class Recalibration(Answer):
    advised: bool | None = Field(description="Null while there are too few results to say.")
    reason: str


def recalibration(patients: Array, observed: Array, median: Array, lower: Array, upper: Array) -> Recalibration:
    """It is advised for a gap that is both large enough to matter and beyond chance."""
    if len(observed) < FEWEST_RESULTS or len(set(patients)) < FEWEST_PATIENTS:
        needed = f"{FEWEST_RESULTS} results from {FEWEST_PATIENTS} patients"
        return Recalibration(advised=None, reason=f"It takes {needed} to say whether recalibrating would help.")
    errors: Array = np.log(median) - np.log(observed)
    inside = (lower <= observed) & (observed <= upper)
    faults = []
    if _is_off(errors, patients, TOLERATED_BIAS):
        faults.append(f"forecasts run {abs(math.expm1(errors.mean())):.1%} {'high' if errors.mean() > 0 else 'low'}")
    if _is_off(np.where(inside, 0.1, -0.9), patients, TOLERATED_COVERAGE_GAP):
        faults.append(f"the 90% interval holds {inside.mean():.0%} of results")
    if not faults:
        return Recalibration(
            advised=False, reason="Neither bias nor coverage is clearly off, so there is no need to recalibrate."
        )
    return Recalibration(
        advised=True,
        reason=f"Recalibrating would help: {', and '.join(faults)}. "
        "Run wardcast export, and wardcast calibrate on its file.",
    )


def _is_off(gaps: Array, patients: Array, tolerated: float) -> bool:
    """One patient's results go together, so the standard error is from the patients' sums."""
    sums = np.bincount(np.unique(patients, return_inverse=True)[1], gaps - gaps.mean())
    return bool(abs(gaps.mean()) > max(tolerated, STANDARD_ERRORS * np.linalg.norm(sums) / len(gaps)))
