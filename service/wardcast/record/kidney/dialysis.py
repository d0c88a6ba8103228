"""Whether a patient is on dialysis, and whether that is new."""

import math
from typing import Literal

from wardcast.record.conditions import terms_for
from wardcast.record.kidney.criteria import NHS_YEAR_WINDOW, STAGE_3_LEVEL_MG_DL, reaches
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

Dialysis = Literal["acute", "chronic", "unexplained"]

ONGOING_FOR = 7 * DAY
LONGEST_GAP_IN_A_COURSE = 14 * DAY
CHRONIC_AFTER = 90 * DAY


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
