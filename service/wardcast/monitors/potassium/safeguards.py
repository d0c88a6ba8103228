"""What forbids starting or raising spironolactone under any rule set, and when to sample next."""

from collections.abc import Iterator

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import CANNOT_ASSESS, RESULT_UNREADABLE
from wardcast.monitors.potassium.flags import HIGH, LOW, OUT_OF_SCOPE, OVERDUE, PREDICTED_HIGH, REBOUND
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.present_dose import PresentDose
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import drug_names

DAYS_TO_ACT = 3
KIDNEY_INJURY = "acute kidney injury"

_BLOCKING_FLAGS = {
    HIGH.code: "a high potassium result",
    CANNOT_ASSESS.code: "the lack of a forecast",
    OVERDUE.code: "an overdue potassium check",
    RESULT_UNREADABLE.code: "an unreadable potassium result",
    REBOUND.code: "a potassium that may rebound",
    OUT_OF_SCOPE.code: "a case outside the model's scope",
}
_SAMPLE_NOW = {HIGH.code, CANNOT_ASSESS.code, OVERDUE.code, RESULT_UNREADABLE.code}


def safeguards(
    state: ClinicalState, assessment: Assessment, dose: PresentDose, settings: PotassiumSettings
) -> Iterator[str]:
    """Each reason not to give more than the present dose.

    The flags for an overdue check and for unknown kidney function need a drug to be running, so for a patient about
    to start one their causes are checked here.
    """
    now, codes = state.as_of, {flag.code for flag in assessment.flags}
    sampled = assessment.latest.time.timestamp() if assessment.latest else None
    if sampled is not None and now - sampled >= settings.overdue_hours * HOUR:
        codes.add(OVERDUE.code)
    yield from (words for code, words in _BLOCKING_FLAGS.items() if code in codes)
    if not kidney_is_known(state, settings):
        yield "unknown kidney function"
    if state.unreadable_among("creatinine"):
        yield "an unreadable creatinine result"
    if state.kidney.is_injured:
        yield KIDNEY_INJURY
    raising = state.courses(state.drugs("potassium_raising"))
    if unsure := [course.drug for course in raising if course.unsure and course.end > now]:
        yield f"an unsure dosage ({drug_names(unsure)})"
    others = [drug for drug in state.drugs("potassium_sparing") if "spironolactone" not in drug.classes]
    if doses := state.doses(others, now - DAY, now + DAYS_TO_ACT * DAY):
        yield f"another potassium-sparing drug ({drug_names(dose.drug for dose in doses)})"
    if sampled is not None and dose.taken_mg(sampled - DAYS_TO_ACT * DAY) < dose.daily_mg:
        yield f"the lack of a potassium result after {DAYS_TO_ACT} days on this dose"


def next_sample(state: ClinicalState, assessment: Assessment, settings: PotassiumSettings, is_at_risk: bool) -> float:
    """Never in the past, and never later than the site's limit for an overdue check."""
    now, codes = state.as_of, {flag.code for flag in assessment.flags}
    is_critical = any(flag.severity == "critical" for flag in assessment.flags)
    if assessment.latest is None or is_critical or codes & _SAMPLE_NOW or not kidney_is_known(state, settings):
        return now
    hours = [settings.overdue_hours]
    if is_at_risk or codes & {PREDICTED_HIGH.code, LOW.code}:
        hours.append(24)
    if REBOUND.code in codes:
        hours.append(settings.rebound_hours)
    return max(now, assessment.latest.time.timestamp() + min(hours) * HOUR)
