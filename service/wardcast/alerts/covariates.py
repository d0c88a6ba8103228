"""What an alert trial stores: the patient at randomisation, and later the outcome and what clinicians did.

After Biswas et al., Clin J Am Soc Nephrol 2018;13(6).
"""

from wardcast.monitors.kidney.drugs import CONCERNS, drugs_to_review, is_ordered
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

OUTCOME_WINDOW = 3 * DAY
ACTION_WINDOW = DAY
OLDEST_COVARIATE = 7 * DAY
NORMAL_POTASSIUM_MMOL_L = (3.5, 5.0)

_ANALYTES = ("creatinine", "urea_nitrogen", "potassium", "sodium", "bicarbonate", "hemoglobin")
COVARIATES = ("age", "female", *_ANALYTES, "baseline_creatinine", "drugs_to_review")
ACTIONS = ("creatinine_repeated", "potassium_measured", "drug_stopped", "dialysis_started")


def covariates(timeline: Timeline) -> dict[str, float | None]:
    """Each of `COVARIATES` as known at `as_of`, in the catalogue's units; None where it is unknown."""
    finding = ClinicalState.of(timeline).kidney.finding
    newest = {analyte: _recent(timeline, analyte) for analyte in _ANALYTES}
    return {
        "age": timeline.patient.age_years,
        "female": {"female": 1.0, "male": 0.0}.get(timeline.patient.sex or ""),
        **{analyte: result.value if result else None for analyte, result in newest.items()},
        "baseline_creatinine": finding.baseline if finding else None,
        "drugs_to_review": float(len(drugs_to_review(timeline))),
    }


def outcome(timeline: Timeline, randomised_at: float, monitor: str = "kidney") -> float | None:
    """The outcome over three days, for an alert of this monitor. Lower is better, and None is not yet known.

    For potassium alerts it is the furthest that a result lay outside the normal range, in mmol/L. For others it is the
    largest rise in creatinine, in percent, and stays None if there was no creatinine to rise from. With no later
    result the last one is carried forward, so that measuring less often drops nobody from an arm.
    """
    until = randomised_at + OUTCOME_WINDOW
    analyte = "potassium" if monitor == "potassium" else "creatinine"
    start = _recent(Timeline(timeline.record, randomised_at), analyte)
    if timeline.as_of < until or start is None:
        return None
    later = _collected(timeline, analyte, start.time, until)
    if analyte == "potassium":
        low, high = NORMAL_POTASSIUM_MMOL_L
        values = [result.value for result in later if not result.hemolyzed] or [start.value]
        return max(0.0, low - min(values), max(values) - high)
    return 100 * (max(result.value for result in [start, *later]) / start.value - 1)


def actions(timeline: Timeline, randomised_at: float) -> dict[str, float | None]:
    """Each of `ACTIONS` in the first day, as 1 or 0; all None until that day has passed.

    `drug_stopped` is None too if no drug deserved review, or if a discharge ended the orders.
    """
    until = randomised_at + ACTION_WINDOW
    if timeline.as_of < until:
        return dict.fromkeys(ACTIONS)
    before, after = Timeline(timeline.record, randomised_at), Timeline(timeline.record, until)
    ordered = {course.drug for course in before.running(before.drugs(*CONCERNS)) if is_ordered(before, course.drug)}
    could_stop = ordered and not (before.stay and before.stay.end <= until)
    return {
        "creatinine_repeated": float(bool(_collected(timeline, "creatinine", randomised_at, until))),
        "potassium_measured": float(bool(_collected(timeline, "potassium", randomised_at, until))),
        "drug_stopped": float(any(not is_ordered(after, drug) for drug in ordered)) if could_stop else None,
        "dialysis_started": float(any(session.start > randomised_at for session in after.procedures("dialysis"))),
    }


def _recent(timeline: Timeline, analyte: str) -> Result | None:
    return next(reversed(timeline.results(analyte, since=timeline.as_of - OLDEST_COVARIATE)), None)


def _collected(timeline: Timeline, analyte: str, after: float, until: float) -> list[Result]:
    return [result for result in timeline.results(analyte, since=after) if after < result.time <= until]
