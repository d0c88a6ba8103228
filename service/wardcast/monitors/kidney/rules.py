"""A kidney status, in the words that a prescriber reads."""

from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, FlagType, Severity
from wardcast.monitors.kidney.drugs import DrugConcern
from wardcast.record.kidney.criteria import STAGE_3_RATIO, UMOL_L_PER_MG_DL, Finding, exceeds, reaches
from wardcast.record.kidney.staging import Status
from wardcast.record.results import Result
from wardcast.record.times import DAY
from wardcast.record.wording import whole_days

_STAGE_1 = FlagType("aki_stage_1", "measured", "high", stage=0, withholdable=True)
STAGES = {
    1: _STAGE_1,
    2: FlagType("aki_stage_2", "measured", "high", stage=1, first_stage=_STAGE_1),
    3: FlagType("aki_stage_3", "measured", "high", stage=2, first_stage=_STAGE_1),
}
RISING = FlagType("creatinine_rising", "measured", "high", withholdable=True)
NOT_RECOVERED = FlagType("aki_not_recovered", "measured", "high")
HIGH_NO_BASELINE = FlagType("creatinine_high_no_baseline", "measured", "high")
NO_BASELINE = FlagType("no_baseline", "missing_data")
ON_DIALYSIS = FlagType("on_dialysis", "scope")
FLAGS = (*STAGES.values(), RISING, NOT_RECOVERED, HIGH_NO_BASELINE, NO_BASELINE, ON_DIALYSIS)

_NEXT_STEPS = {
    1: "Look for the cause, check fluid status and potassium, and repeat creatinine within 24 hours.",
    2: "Review today: look for the cause, obstruction included, check fluid status and potassium, and repeat "
    "creatinine within 24 hours.",
    3: "Review now: look for the cause, obstruction included, check fluid status, potassium and bicarbonate, and "
    "discuss with nephrology.",
}
_RECORD_IF_CHRONIC = "If this is maintenance dialysis, add `chronic_dialysis` to the patient's conditions."


def status_flag(status: Status, reviews: list[DrugConcern], as_of: float, upper_limit_mg_dl: float) -> Flag | None:
    """The one flag that a status calls for; None only if a recent result, against a baseline, shows no injury."""
    latest, finding, injury = status.latest, status.finding, status.injury
    if status.dialysis == "acute":
        message = f"Dialysis was started, which is stage 3 whatever the creatinine.{_review(reviews)}"
        return STAGES[3].flag("critical", "Kidney injury, stage 3: dialysis", f"{message} {_RECORD_IF_CHRONIC}")
    if status.dialysis:
        message = "Creatinine follows the dialysis sessions, so it is not staged."
        if status.dialysis == "unexplained":
            message += f" The record does not show whether the dialysis is new. {_RECORD_IF_CHRONIC}"
        return _caveat(ON_DIALYSIS, "On dialysis: not staged", message + _review(reviews))
    if latest is None or status.is_stale:
        reason = (
            f"The newest creatinine is {whole_days(as_of - latest.time)} old" if latest else "There is no creatinine"
        )
        message = f"{reason}, so a kidney injury can be neither found nor ruled out. Measure creatinine."
        return _caveat(CANNOT_ASSESS, "No recent creatinine", message)

    result = _result(latest, as_of)
    if finding and finding.stage:
        stage = finding.stage
        message = f"{result}, {_against(latest, finding)}. {_NEXT_STEPS[stage]}{_review(reviews)}"
        severity: Severity = "critical" if stage == 3 else "warning"
        return STAGES[stage].flag(severity, f"Kidney injury, stage {stage}", message)
    if injury:
        message = (
            f"{result}, and has not returned to the {_level(injury.finding.baseline)} of before the injury seen "
            f"{whole_days(as_of - injury.time)} ago. Keep following creatinine and potassium.{_review(reviews)}"
        )
        return _caveat(NOT_RECOVERED, "Kidney injury, not yet recovered", message)
    if finding is None:
        return _no_baseline(latest, result, reviews, upper_limit_mg_dl)
    if finding.repeat:
        message = f"{result}, {_against(latest, finding)}: too slow a rise to be staged. Repeat it within 48 hours."
        return RISING.flag("info", "Creatinine is rising", message)
    if status.is_high_without_baseline(upper_limit_mg_dl):
        message = (
            f"{result}, above the upper limit of {_level(upper_limit_mg_dl)}. It has not risen enough for a stage, but "
            "every result is from one week, so an injury that began before them is not ruled out. Find an earlier "
            f"result.{_review(reviews)}"
        )
        return _caveat(HIGH_NO_BASELINE, "High creatinine, no baseline", message)
    return None


def _no_baseline(latest: Result, result: str, reviews: list[DrugConcern], upper_limit_mg_dl: float) -> Flag:
    unknown = "There is no result from the year before, so a kidney injury can be neither staged nor ruled out."
    if latest.bound < 0 or not exceeds(latest.value, upper_limit_mg_dl):
        message = f"{result}. {unknown} Repeat it within 48 hours if the patient is unwell."
        return _caveat(NO_BASELINE, "No baseline creatinine", message)
    # At this level the result would be stage 3 against any normal baseline.
    is_far_above = reaches(latest.value / upper_limit_mg_dl, STAGE_3_RATIO)
    message = (
        f"{result}, above the upper limit of {_level(upper_limit_mg_dl)}. {unknown} It may be acute or chronic: "
        f"find an earlier result, or repeat it within 24 hours.{_review(reviews)}"
    )
    severity: Severity = "warning" if is_far_above else "info"
    return HIGH_NO_BASELINE.flag(severity, "High creatinine, no baseline", message, caveat=not is_far_above)


def _caveat(flag_type: FlagType, title: str, message: str) -> Flag:
    return flag_type.flag("info", title, message, caveat=True)


def _level(mg_dl: float) -> str:
    return f"{mg_dl:.2f} mg/dL ({mg_dl * UMOL_L_PER_MG_DL:.0f} μmol/L)"


def _result(latest: Result, as_of: float) -> str:
    level = f"{latest.comparator or ''}{_level(latest.value)}{', preliminary' if latest.preliminary else ''}"
    age = as_of - latest.time
    return f"Creatinine is {level}" if age < 2 * DAY else f"Creatinine was {level} {whole_days(age)} ago"


def _against(latest: Result, finding: Finding) -> str:
    rise, ratio = latest.value - finding.baseline, latest.value / finding.baseline
    return f"up {rise:.2f} mg/dL from {_level(finding.baseline)}, the {finding.basis}, or {ratio:.2f} times that"


def _review(reviews: list[DrugConcern]) -> str:
    if not reviews:
        return ""
    named = (f"{each['drug']} ({'' if each['is_ordered'] else 'given lately: '}{each['concern']})" for each in reviews)
    return f" Drugs to review: {', '.join(named)}."
