"""The order of a worklist."""

import math

from wardcast.alerts.levels import concerns
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import SEVERITY_RANK

NOT_ASSESSED = 5.0
"""Below any flag, and above every patient who was assessed and has none."""
LEAST_CRITICAL = 10.0 * SEVERITY_RANK["critical"]
# Where a flag without a probability stands among those of its severity that have one.
FIRST_STAGE, FURTHER_STAGE = 0.5, 0.2
UNKNOWN_RISK = 0.1


def urgency(assessment: Assessment) -> float:
    """Severity first; within it what was measured, the furthest out first; and then the risk.

    What unfolds over days or weeks, as the monitor's horizon shows, counts for less than what can happen today.
    """
    pace = math.sqrt(min(1.0, 24 / assessment.horizon_hours))
    risk = UNKNOWN_RISK if assessment.risk is None else min(max(assessment.risk.values(), default=0.0), 1.0)
    risk = max(risk, assessment.sound_risk)
    scores = [pace * risk if assessment.risk or assessment.sound_risk else 0.0]
    for flag in concerns(assessment).values():
        if flag.excess is not None:
            degree = 1 + min(flag.excess, 5.0)
        elif flag.stage is not None:
            degree = FIRST_STAGE + FURTHER_STAGE * flag.stage
        else:
            degree = risk if flag.kind == "predicted" else min(risk, UNKNOWN_RISK)
        scores.append(10 * SEVERITY_RANK[flag.severity] + pace * degree)
    return round(max(scores), 6)
