"""The potassium monitor's own rules. Each reads the fitted patient."""

import math
from collections.abc import Iterator

from wardcast.monitors.engine.flags import ANY_ON_ITS_SIDE, Flag, Lingering, Severity
from wardcast.monitors.engine.hazards import is_surely_given
from wardcast.monitors.potassium import flags
from wardcast.monitors.potassium.explanation import notable_drugs
from wardcast.monitors.potassium.fitted import FittedPotassium
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.measured import after_a_high, changeable, losses, making_worse, measured, remove_causes
from wardcast.monitors.potassium.orders import duplicate_flags, highest_daily_mg, upward_changes
from wardcast.monitors.potassium.outlook import Worst
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.state import ARRHYTHMIC, LOWERING, RAISING, TOLERATED_AFTER
from wardcast.record.times import HOUR
from wardcast.record.wording import chance, drug_names, level, listed, quoted, when

CLEARLY_LOW_MAGNESIUM = Limit("low", 0.6)


def predicted(fitted: FittedPotassium) -> Iterator[Flag | Lingering]:
    """A risk that has only just eased, or can no longer be judged, has not gone."""
    settings = fitted.settings
    for flag_type, limit, risk_limit, hours, graded in [
        (flags.PREDICTED_HIGH, fitted.high, settings.high_risk, fitted.look_hours, _for_a_high),
        (flags.PREDICTED_LOW, fitted.low, settings.low_risk, fitted.usual_hours, _for_a_low),
    ]:
        worst = fitted.outlook.worst(limit, hours) if fitted.outlook else None
        if worst is None or worst.probability >= risk_limit * settings.linger_risk_share:
            yield Lingering(flag_type)
        if worst and fitted.latest and worst.probability >= risk_limit:
            severity, action = graded(fitted, worst.probability)
            title = f"{chance(worst.probability).capitalize()} risk of potassium {limit.word} {level(limit.level)}"
            message = _forecast(fitted, limit, worst, fitted.latest, hours)
            if limit not in fitted.flagged and worst.hour > 24:
                title += f" within {math.ceil(worst.hour / 24)} days"
            # A measured flag has the alert, and a hazardous order's says more exactly what to do.
            flag = flag_type.flag(severity, title, message).naming(making_worse(fitted.state, limit.side))
            yield flag.changed(lead=action, risk=worst.probability, covered_by=(ANY_ON_ITS_SIDE,))


def _for_a_high(fitted: FittedPotassium, risk: float) -> tuple[Severity, str]:
    """A warning needs a drug that can be changed, and a risk that is new."""
    state = fitted.state
    if not changeable(state):
        return "info", "Look for a cause, and recheck within 24 h."
    changes = upward_changes(state, state.as_of - TOLERATED_AFTER)
    # A start that the rule set forbids has a flag of its own.
    is_allowed_start = any("mra" in change.drug.classes for change in changes)
    is_changed = bool(changes) and (risk >= fitted.settings.start_risk or not is_allowed_start)
    if is_changed or state.is_rising or state.kidney.is_injured:
        return "warning", f"{remove_causes(state)} Recheck within 24 h."
    return "info", f"Keep testing potassium on {drug_names(use.drug for use in changeable(state))}."


def _for_a_low(fitted: FittedPotassium, risk: float) -> tuple[Severity, str]:
    state = fitted.state
    # A mildly low magnesium is common, so on its own it warns only of a low that is more likely than not.
    has_drug = bool(state.taking(*ARRHYTHMIC) or state.insulin_infusion)
    is_mild = not has_drug and state.readings("magnesium").past(CLEARLY_LOW_MAGNESIUM) is None
    is_at_risk = bool(state.risks_from_a_low) and (risk >= 0.5 or not is_mild)
    if is_at_risk and not any(is_surely_given(state, drug) for drug in state.drugs("potassium_salt")):
        return "warning", f"Order potassium, and recheck within 24 h. {losses(state)}"
    return "info", f"Recheck within 24 h. {losses(state)}".strip()


def _forecast(fitted: FittedPotassium, limit: Limit, worst: Worst, last: Result, hours: int) -> str:
    state, causes = fitted.state, notable_drugs(fitted.effects, worst.place, limit.sign)
    expected = f"{worst.median:.1f} mmol/L is expected"
    if worst.with_usual_care is not None:
        expected = f"{worst.median:.1f} mmol/L if untreated, and {worst.with_usual_care:.1f} with usual treatment"
    moment = f"at {when(state, state.as_of + worst.hour * HOUR)}" if worst.hour else "now"
    trend = " and rising" if limit.side == "high" and state.is_rising else ""
    egfr = "" if state.egfr is None else f", with eGFR {int(state.egfr)}"
    sentences = [
        f"Potassium was {quoted(last, fitted.readings.doubt(last))}{trend}{egfr}.",
        f"The chance of one {limit.word} {level(limit.level)} {moment} is {chance(worst.probability)} ({expected}).",
        causes and f"The forecast counts {causes}.",
        fitted.why_further(hours),
    ]
    return " ".join(filter(None, sentences))


def unconfirmed(fitted: FittedPotassium) -> Iterator[Flag]:
    if uses := [use for use in fitted.state.taking(*RAISING, *LOWERING) if use.may_not_be_taken]:
        names, why = drug_names(use.drug for use in uses), " ".join(use.doubt or "" for use in uses)
        message = f"Order {names} again, or end the old order. {why} Flags assume the worse, and advice the lower dose."
        yield flags.UNCONFIRMED.flag("info", f"Unsure whether {names} is taken", message, caveat=True)


def kidney_unknown(fitted: FittedPotassium) -> Iterator[Flag]:
    state = fitted.state
    if fitted.raising and not kidney_is_known(state, fitted.settings):
        since = f"since {when(state, state.kidney_function[-1].time)}" if state.kidney_function else "on record"
        yield flags.KIDNEY_UNKNOWN.flag(
            "info",
            "Kidney function unknown",
            f"The patient is on {drug_names(dose.drug for dose in fitted.raising)}, with no creatinine or eGFR "
            f"{since}. The forecast's interval is wider, and the risk may be understated. Check creatinine.",
            caveat=True,
        )


def out_of_scope(fitted: FittedPotassium) -> Iterator[Flag]:
    """Only with a potassium-sparing drug is there an order to review. Otherwise the flag is a caveat."""
    state, settings, age = fitted.state, fitted.settings, fitted.state.patient.age_years
    tablets = [dose for dose in fitted.raising if "spironolactone" in dose.drug.classes]
    reasons = state.terms("potassium_disorder")
    if age is not None and age < settings.scope_age_years:
        reasons.append(f"age under {settings.scope_age_years:g}")
    if state.egfr_is_below(settings.scope_egfr):
        reasons.append(f"eGFR below {settings.scope_egfr:g}")
    if state.on_dialysis:
        reasons.append("dialysis")
    if highest_daily_mg(state, tablets) > settings.scope_daily_mg:
        reasons.append(f"spironolactone above {settings.scope_daily_mg:g} mg a day")
    if any(dose.amount is None for dose in tablets):
        reasons.append("spironolactone of unknown dose")
    if reasons:
        yield flags.OUT_OF_SCOPE.flag(
            "info",
            "Outside the model's scope",
            f"The model was not built for this case: {listed(dict.fromkeys(reasons))}. "
            "Rely on measured results more than on the forecast.",
            caveat=not any("potassium_sparing" in dose.drug.classes for dose in fitted.raising),
        )


def duplicates(fitted: FittedPotassium) -> Iterator[Flag]:
    return duplicate_flags(fitted.state)


def still_untested(fitted: FittedPotassium) -> Iterator[Lingering]:
    """One gap in testing is one alert, though the reason for the test may come and go."""
    state, last = fitted.state, fitted.readings.last_sound
    if state.stay and (last is None or state.as_of - last.time >= fitted.settings.overdue_hours * HOUR):
        yield Lingering(flags.OVERDUE)


RULES = (measured, after_a_high, predicted, still_untested, kidney_unknown, duplicates, unconfirmed, out_of_scope)
