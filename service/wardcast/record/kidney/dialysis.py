"""Whether a patient is on dialysis, and whether that is new."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from wardcast.record.conditions import terms_for
from wardcast.record.kidney.criteria import NHS_YEAR_WINDOW, STAGE_3_LEVEL_MG_DL, reaches
from wardcast.record.timeline import Span, Timeline
from wardcast.record.times import DAY, HOUR

Dialysis = Literal["acute", "chronic", "unexplained"]

ONGOING_FOR = 7 * DAY
LONGEST_GAP_IN_A_COURSE = 14 * DAY
CHRONIC_AFTER = 90 * DAY
USUAL_SESSION = 4 * HOUR
CONTINUOUS_FROM = 12 * HOUR
REBOUND = 4 * HOUR


def sessions_of(timeline: Timeline) -> list[Span]:
    """By time. One with no stated end is taken to last as long as most do."""
    return [
        Span(start, end if end > start else start + USUAL_SESSION) for start, end in timeline.procedures("dialysis")
    ]


def rebound_ends(sessions: Sequence[Span], time: float) -> float | None:
    """For a sample taken during a session or soon after it, when potassium will have rebounded.

    During continuous dialysis the level is steady, and a sample shows it.
    """
    last = bisect_left(sessions, (time,))
    near = sessions[max(0, last - 4) : last]
    if any(end - start >= CONTINUOUS_FROM and time < end for start, end in near):
        return None
    return max((end + REBOUND for _, end in near if time < end + REBOUND), default=None)


def dialysis_state(timeline: Timeline) -> Dialysis | None:
    """`acute` needs a sign that the kidneys worked before the course began; with none, it is `unexplained`."""
    patient = timeline.patient
    # End-stage disease stays on the problem list after a transplant, when a rise in creatinine matters most.
    is_off_dialysis = terms_for(patient, "working_transplant") or terms_for(patient, "not_on_dialysis")
    if terms_for(patient, "chronic_dialysis") or (
        terms_for(patient, "end_stage_kidney_disease") and not is_off_dialysis
    ):
        return "chronic"
    sessions = timeline.procedures("dialysis")
    if not sessions or max(session.end for session in sessions) < timeline.as_of - ONGOING_FOR:
        return None
    began, off_dialysis_since, last_end = sessions[0].start, -math.inf, sessions[0].end
    for session in sessions:
        if session.start - last_end > LONGEST_GAP_IN_A_COURSE:
            began, off_dialysis_since = session.start, last_end + LONGEST_GAP_IN_A_COURSE
        last_end = max(last_end, session.end)
    if timeline.as_of - began >= CHRONIC_AFTER:
        return "chronic"
    before = timeline.results("creatinine", since=max(off_dialysis_since, began - NHS_YEAR_WINDOW))
    worked = any(result.time <= began and not reaches(result.value, STAGE_3_LEVEL_MG_DL) for result in before)
    return "acute" if worked else "unexplained"
