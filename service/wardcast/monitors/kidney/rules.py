"""A kidney status, in the words that a prescriber reads."""

from itertools import pairwise
from operator import attrgetter

from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, FlagType, Severity
from wardcast.monitors.kidney.drugs import INJURES_OR_ACCUMULATES, WORSENS_AN_INJURY, DrugConcern, drugs_to_review
from wardcast.record.kidney.criteria import (
    INJURY_RATIO,
    INJURY_RISE_MG_DL,
    NHS_YEAR_WINDOW,
    RATIO_WINDOW,
    STAGE_3_RATIO,
    UMOL_L_PER_MG_DL,
    Finding,
    exceeds,
    reaches,
)
from wardcast.record.kidney.staging import REASSURING_FOR
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import date_of, listed, quoted, whole_days

_STAGE_1 = FlagType("aki_stage_1", "measured", "high", stage=0, withholdable=True, ends_with_stay=True)
STAGES = {
    1: _STAGE_1,
    2: FlagType("aki_stage_2", "measured", "high", stage=1, first_stage=_STAGE_1),
    3: FlagType("aki_stage_3", "measured", "high", stage=2, first_stage=_STAGE_1),
}
RISING = FlagType("creatinine_rising", "measured", "high", withholdable=True, ends_with_stay=True)
NOT_RECOVERED = FlagType("aki_not_recovered", "measured", "high", ends_with_stay=True)
HIGH_NO_BASELINE = FlagType("creatinine_high_no_baseline", "measured", "high", ends_with_stay=True)
NO_BASELINE = FlagType("no_baseline", "missing_data")
ON_DIALYSIS = FlagType("on_dialysis", "scope")
FLAGS = (*STAGES.values(), RISING, NOT_RECOVERED, HIGH_NO_BASELINE, NO_BASELINE, ON_DIALYSIS)

_NEXT_STEPS = {
    1: "Look for the cause, check fluid status and potassium, and repeat creatinine within 24 to 48 hours.",
    2: "Today, look for the cause, obstruction included, check fluid status and potassium, and repeat "
    "creatinine within 24 to 48 hours.",
    3: "Assess the patient now: look for the cause, obstruction included, check fluid status, potassium and "
    "bicarbonate, and discuss with nephrology.",
}
_RECORD_IF_CHRONIC = "If this is maintenance dialysis, add `chronic_dialysis` to the patient's conditions."


SLOW_RISE_WINDOW = 90 * DAY
STEADY_AFTER = 6 * HOUR
"""A repeat that comes sooner cannot show that creatinine is steady."""
FAILING_EGFR = 30
FAST_RISE_MG_DL = 1.0
ASSAY_NOISE_MG_DL = 0.2
"""From 0.2 to 0.3 mg/dL meets the ratio, but in an adult it is one step of the assay."""
_VALUE = attrgetter("value")
FAILURE_RATIO = 6.0
"""At this many times the upper limit the kidneys have failed, which is urgent unless potassium is known to be safe."""


def status_flag(state: ClinicalState, reviews: list[DrugConcern], upper_limit: float, high: Limit) -> Flag | None:
    """The one flag that the kidneys call for; None only if a recent result, against a baseline, shows no injury.

    `high` is potassium's limit.
    """
    status, flag = state.kidney, _status_flag(state, reviews, upper_limit, high)
    if flag and flag.kind == "measured":
        flag = flag.naming(state.taking(*WORSENS_AN_INJURY))
    if flag and status.dialysis == "acute":
        return flag.changed(at=state.sessions[-1].start, cause="dialysis")
    if flag and status.latest and flag.kind == "measured" and flag.result is None:
        return flag.resting_on(status.latest, state.readings("creatinine").doubt(status.latest) is not None)
    return flag


def slow_rise_from(state: ClinicalState) -> Result | None:
    """The lowest sound result of the last 90 days, if the newest is 1.5 times it and 0.3 mg/dL above it."""
    latest = state.kidney.latest
    if latest is None or latest.bound < 0 or state.kidney.is_stale or state.on_dialysis:
        return None
    earlier = state.readings("creatinine").sound(latest.time - SLOW_RISE_WINDOW, latest.time)
    lowest = min([each for each in earlier if not each.comparator or each.bound < 0], key=_VALUE, default=None)
    if lowest is None or not reaches(latest.value - lowest.value, INJURY_RISE_MG_DL):
        return None
    return lowest if reaches(latest.value / lowest.value, INJURY_RATIO) else None


def is_rising(state: ClinicalState) -> bool:
    """Whether the newest creatinine is above the sound one before it."""
    latest = state.kidney.latest
    earlier = latest and state.readings("creatinine").sound_before(latest.time)
    return bool(latest and earlier and exceeds(latest.value, earlier.value))


def _status_flag(
    state: ClinicalState, reviews: list[DrugConcern], upper_limit_mg_dl: float, high: Limit
) -> Flag | None:
    status, as_of = state.kidney, state.as_of
    latest, finding, injury = status.latest, status.finding, status.injury
    if status.dialysis == "acute":
        message = _led(reviews, "", "Dialysis was started, which is stage 3 whatever the creatinine.")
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
        return _by_reported_egfr(state) or _caveat(CANNOT_ASSESS, "No recent creatinine", message)

    lowest = None if finding and finding.stage else slow_rise_from(state)
    if finding and not (finding.stage or finding.repeat or injury or status.lacks_history or lowest):
        return None
    result = _result(state, latest)
    if finding and finding.stage:
        stage = finding.stage
        is_critical = stage == 3 and not _is_by_level_alone(state, latest, finding, high)
        steps = _NEXT_STEPS[stage if is_critical else min(stage, 2)]
        message = _led(reviews, steps, f"{result}, {_against(latest, finding)}.")
        is_slight = stage == 1 and not exceeds(latest.value - finding.baseline, ASSAY_NOISE_MG_DL)
        is_noise = is_slight and not state.is_child and not _takes_a_harmful_drug(state)
        severity: Severity = "critical" if is_critical else "info" if is_noise else "warning"
        return STAGES[stage].flag(severity, f"Kidney injury, stage {stage}", message)
    if lowest and is_rising(state):
        facts = (
            f"{result} and still rising, at {latest.value / lowest.value:.2f} times the {_level(lowest.value)} of "
            f"{date_of(state, lowest.time)}: too slow a rise to be staged."
        )
        steps = "Look for the cause, and repeat creatinine within 48 hours."
        return RISING.flag("warning", "Creatinine is rising", _led(reviews, steps, facts))
    lacks_baseline = (finding is None or status.lacks_history) and latest.bound >= 0
    stated = f"{result}, an eGFR of {int(state.egfr or 0)}"
    if lacks_baseline and (poor := _poor_with_no_baseline(state, latest, stated)):
        return poor
    if injury:
        message = (
            f"{result}, and has not returned to the {_level(injury.finding.baseline)} of before the injury seen "
            f"{whole_days(as_of - injury.time)} ago. Keep following creatinine and potassium.{_review(reviews)}"
        )
        return _caveat(NOT_RECOVERED, "Kidney injury, not yet recovered", message)
    if finding is None:
        potassium = state.readings("potassium")
        is_safe = bool(potassium.sound(latest.time - DAY)) and potassium.past(high) is None
        return _no_baseline(latest, result, reviews, upper_limit_mg_dl, is_safe)
    if finding.repeat:
        message = f"Repeat creatinine within 48 hours. {result}, {_against(latest, finding)}: too slow to be staged."
        return RISING.flag("info", "Creatinine is rising", message)
    if status.is_high_without_baseline(upper_limit_mg_dl):
        message = (
            f"{result}, above the upper limit of {_level(upper_limit_mg_dl)}. It has not risen enough for a stage, but "
            "every result is from one week, so an injury that began before them is not ruled out. Find an earlier "
            f"result.{_review(reviews)}"
        )
        return _caveat(HIGH_NO_BASELINE, "High creatinine, no baseline", message)
    return None


def _is_by_level_alone(state: ClinicalState, latest: Result, finding: Finding, high: Limit) -> bool:
    """Stage 3 from a small rise past 4.0 mg/dL, as in chronic disease, with nothing that makes it urgent."""
    if reaches(latest.value / finding.baseline, INJURY_RATIO) or reaches(state.rise("creatinine"), FAST_RISE_MG_DL):
        return False
    return state.readings("potassium").past(high) is None


def _poor_with_no_baseline(state: ClinicalState, latest: Result, stated: str) -> Flag | None:
    """An eGFR under 30 that no repeat has shown to be steady, on a drug that injures the kidney or accumulates.

    `latest` is a creatinine, or a reported eGFR.
    """
    if state.on_dialysis or not state.egfr_is_below(FAILING_EGFR) or not _takes_a_harmful_drug(state):
        return None
    week = state.readings(latest.analyte).sound(latest.time - RATIO_WINDOW)
    if any(later.time - week[0].time >= STEADY_AFTER and _is_steady(first, later) for first, later in pairwise(week)):
        return None
    steps = "Find an earlier creatinine, or repeat it within 24 hours."
    message = _led(drugs_to_review(state), steps, f"{stated}, and no other result shows that it is steady.")
    return HIGH_NO_BASELINE.flag("warning", "Poor kidney function, no baseline", message)


def _by_reported_egfr(state: ClinicalState) -> Flag | None:
    """The no-baseline rule, for a laboratory that has sent no creatinine."""
    readings = state.readings("egfr")
    latest = readings.past(Limit("low", FAILING_EGFR))
    if latest is None or state.as_of - latest.time > REASSURING_FOR:
        return None
    # An earlier eGFR is a baseline that reassures only if it was as low.
    usual, doubt = readings.sound_before(latest.time - RATIO_WINDOW), readings.doubt(latest)
    if usual and latest.time - usual.time < NHS_YEAR_WINDOW and _is_steady(usual, latest):
        return None
    stated = f"The reported eGFR is {quoted(latest, doubt)}, with no recent creatinine"
    flag = _poor_with_no_baseline(state, latest, stated)
    return flag and flag.resting_on(latest, doubt is not None)


def _is_steady(earlier: Result, later: Result) -> bool:
    if later.analyte == "egfr":
        return later.value >= earlier.value or later.agrees_with(earlier)
    return not reaches(abs(later.value - earlier.value), INJURY_RISE_MG_DL)


def _takes_a_harmful_drug(state: ClinicalState) -> bool:
    return any(use.courses or use.given for use in state.taking(*INJURES_OR_ACCUMULATES))


def _led(reviews: list[DrugConcern], steps: str, facts: str) -> str:
    """The action first, with the drugs by name."""
    names = [each["drug"] for each in reviews if each["is_ordered"]] or [each["drug"] for each in reviews]
    lead = f"Review {listed(names)}." if names else ""
    return " ".join(filter(None, [lead, steps, facts])) + _review(reviews)


def _no_baseline(
    latest: Result, result: str, reviews: list[DrugConcern], upper_limit_mg_dl: float, potassium_is_safe: bool
) -> Flag:
    unknown = "There is no result from the year before, so a kidney injury can be neither staged nor ruled out."
    if latest.bound < 0 or not exceeds(latest.value, upper_limit_mg_dl):
        message = f"{result}. {unknown} Repeat it within 48 hours if the patient is unwell."
        return _caveat(NO_BASELINE, "No baseline creatinine", message)
    is_far_above = reaches(latest.value / upper_limit_mg_dl, STAGE_3_RATIO)
    is_failing = reaches(latest.value / upper_limit_mg_dl, FAILURE_RATIO)
    facts = f"{result}, above the upper limit of {_level(upper_limit_mg_dl)}. {unknown} It may be acute or chronic."
    message = _led(reviews, "Find an earlier creatinine, or repeat it within 24 hours.", facts)
    severity: Severity = "warning" if is_failing and not potassium_is_safe else "info"
    return HIGH_NO_BASELINE.flag(severity, "High creatinine, no baseline", message, caveat=not is_far_above)


def _caveat(flag_type: FlagType, title: str, message: str) -> Flag:
    return flag_type.flag("info", title, message, caveat=True)


def _level(mg_dl: float) -> str:
    return f"{mg_dl:.2f} mg/dL ({mg_dl * UMOL_L_PER_MG_DL:.0f} μmol/L)"


def _result(state: ClinicalState, latest: Result) -> str:
    doubt = state.readings("creatinine").doubt(latest)
    level = f"{latest.comparator or ''}{_level(latest.value)}{f', {doubt.label} and to be repeated' if doubt else ''}"
    age = state.as_of - latest.time
    return f"Creatinine is {level}" if age < 2 * DAY else f"Creatinine was {level} {whole_days(age)} ago"


def _against(latest: Result, finding: Finding) -> str:
    rise, ratio = latest.value - finding.baseline, latest.value / finding.baseline
    return f"up {rise:.2f} mg/dL from {_level(finding.baseline)}, the {finding.basis}, or {ratio:.2f} times that"


def _review(reviews: list[DrugConcern]) -> str:
    if not reviews:
        return ""
    named = (f"{each['drug']} ({'' if each['is_ordered'] else 'given lately: '}{each['concern']})" for each in reviews)
    return f" Drugs to review: {', '.join(named)}."
