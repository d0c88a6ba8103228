"""After a toxic level, and tacrolimus's part of a plan."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from wardcast.monitors.engine.actions import OWN, Draft, Situation, Step, Urgency, goes_on, removal, retest, step
from wardcast.monitors.engine.plan import default_draft
from wardcast.monitors.tacrolimus.doses import TACROLIMUS, WASHOUT
from wardcast.monitors.tacrolimus.fitted import TOXIC_NG_ML, FittedTacrolimus
from wardcast.monitors.tacrolimus.levels import Level
from wardcast.monitors.tacrolimus.rules import stated
from wardcast.monitors.tacrolimus.scope import exclusion
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY

TOXICITY_COUNTS_FOR = 60 * DAY


def uncleared_toxic_level(fit: FittedTacrolimus) -> Level | None:
    """The last toxic trough, until a sound level is at or below the top of the range."""
    readings, top = fit.state.readings("tacrolimus"), Limit("high", fit.settings.high)
    if not fit.levels or (fit.now - fit.levels[-1].result.time > WASHOUT and fit.continuing):
        return None  # the drug has gone on with no level, so the advice asks for one
    cleared_at = 0.0
    for level in reversed(fit.levels):
        result = level.result
        if result.time < max(cleared_at, fit.now - TOXICITY_COUNTS_FOR):
            break
        if result.value >= TOXIC_NG_ML and result.bound >= 0 and not level.too_soon:
            return level
        if readings.settles(result, top) and not top.is_passed_by(result):
            cleared_at = max(cleared_at, result.time)
    return None


def hold_reason(fit: FittedTacrolimus, toxic: Level) -> str:
    newest = "" if fit.levels[-1] == toxic else f" {stated(fit, fit.levels[-1])}"
    return f"{stated(fit, toxic)}{newest} Restart once a trough is {fit.settings.high:g} ng/mL or less."


def next_daily_trough(fit: FittedTacrolimus) -> float:
    return max(fit.now, fit.levels[-1].result.time + DAY)


def plan(fitted: Callable[[ClinicalState], FittedTacrolimus], situation: Situation) -> Draft:
    state, now = situation.state, situation.state.as_of
    if state.terms("transplant"):
        return Draft(list(_for_the_transplant_team(situation)))
    draft, lately = default_draft(situation), state.results("tacrolimus", since=now - TOXICITY_COUNTS_FOR)
    if all(result.value < TOXIC_NG_ML for result in lately) or exclusion(state):
        return draft
    if (toxic := uncleared_toxic_level(fit := fitted(state))) is None:
        return replace(draft, remarks=[*_may_restart(fit), *draft.remarks])
    why, use, remarks = hold_reason(fit, toxic), state.use(TACROLIMUS), draft.remarks
    steps = [
        *draft.steps,
        retest(state, fit.levels[-1].result, next_daily_trough(fit), f"Measure a trough daily. {why}"),
    ]
    if use and goes_on(state, use):
        return Draft([*steps, removal(state, "hold", use, why)], remarks)
    return Draft(steps, [f"Keep tacrolimus on hold until a trough is {fit.settings.high:g} ng/mL or less.", *remarks])


def _may_restart(fit: FittedTacrolimus) -> Iterator[str]:
    """A hold that has done its work must not be forgotten."""
    was_toxic = any(level.result.value >= TOXIC_NG_ML and not level.too_soon for level in fit.levels)
    if was_toxic and not fit.continuing and fit.now - fit.levels[-1].result.time <= WASHOUT:
        yield f"{stated(fit, fit.levels[-1])} If it is still wanted, it can restart: read its dose advice."


def _for_the_transplant_team(situation: Situation) -> Iterator[Step]:
    """To hold the drug could cost the graft, so nothing but the call is planned."""
    for flag in situation.assessment.flags:
        if not flag.caveat and flag.severity != "info":
            is_critical = flag.severity == "critical"
            text = f"{flag.title}: tell the transplant team {'now' if is_critical else 'today'}."
            urgency = Urgency.EMERGENCY if is_critical else Urgency.REFERRAL
            yield step("escalate", text, flag.message, OWN, situation.state.as_of, urgency=urgency)
