"""The potassium monitor's own rules. Each reads the fitted patient."""

from collections.abc import Iterator

from wardcast.monitors.engine.flags import Flag, FlagType, Lingering
from wardcast.monitors.potassium import flags
from wardcast.monitors.potassium.explanation import notable_drugs
from wardcast.monitors.potassium.fitted import FittedPotassium
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.orders import duplicate_flags, highest_daily_mg
from wardcast.monitors.potassium.outlook import Worst
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.times import DAY, HOUR, MINUTE
from wardcast.record.wording import chance, drug_names, level, listed, reading, when


def measured(fitted: FittedPotassium) -> Iterator[Flag | Lingering]:
    for end in fitted.ranges:
        if result := fitted.flagged.get(end.limit):
            remarks = [fitted.surprise_at(result)]
            if fitted.outlook and end.limit == fitted.untreated_side:
                remarks.append(fitted.outlook.untreated_sentence(end.limit, fitted.usual_hours))
            yield end.flag(fitted.state, result, " ".join(filter(None, remarks)))
        yield from end.lingering(fitted.state)


def predicted(fitted: FittedPotassium) -> Iterator[Flag | Lingering]:
    """A risk that has only just eased, or can no longer be judged, has not gone."""
    settings = fitted.settings
    for flag_type, limit, risk_limit, hours in [
        (flags.PREDICTED_HIGH, fitted.high, settings.high_risk, fitted.look_hours),
        (flags.PREDICTED_LOW, fitted.low, settings.low_risk, fitted.usual_hours),
    ]:
        worst = fitted.outlook.worst(limit, hours) if fitted.outlook else None
        if worst is None or worst.probability >= risk_limit * settings.linger_risk_share:
            yield Lingering(flag_type)
        if worst and fitted.latest and worst.probability >= risk_limit:
            yield _predicted_flag(fitted, flag_type, limit, worst, fitted.latest, hours)


def _predicted_flag(
    fitted: FittedPotassium, flag_type: FlagType, limit: Limit, worst: Worst, last: Result, hours: int
) -> Flag:
    state, causes = fitted.state, notable_drugs(fitted.effects, worst.hour, limit.sign)
    expected = f"{worst.median:.1f} mmol/L is expected"
    if worst.with_usual_care is not None:
        expected = f"{worst.median:.1f} mmol/L if untreated, and {worst.with_usual_care:.1f} with usual treatment"
    moment = f"at {when(state, state.as_of + worst.hour * HOUR)}" if worst.hour else "now"
    egfr = f", and eGFR {int(state.kidney_function[-1].value)}" if state.kidney_function else ""
    review = f"Review {causes}" if causes else "Look for a cause"
    past, is_measured = f"{limit.word} {level(limit.level)}", limit.is_passed_by(last)
    sentences = [
        f"The chance of potassium {past} {moment} is {chance(worst.probability)} ({expected}).",
        f"The last result was {reading(last)}{egfr}.",
        fitted.why_further(hours),
        f"{review}." if is_measured else f"{review}, and recheck within 24 h.",
    ]
    return flag_type.flag(
        "warning" if limit.side == "high" else "info",
        f"{chance(worst.probability).capitalize()} risk of potassium {past}",
        " ".join(filter(None, sentences)),
        caveat=is_measured,  # the measured flag has the alert then
    )


def rebound(fitted: FittedPotassium) -> Iterator[Flag]:
    """A high that only results taken just after treatment have cleared.

    It ends with a sound result taken clear of treatment, or one taken a day after the flag was cleared.
    """
    state, high, within_h = fitted.state, fitted.high, fitted.settings.rebound_hours
    if high in fitted.flagged:
        return
    sound: list[Result] = []
    for result in reversed(fitted.readings.results):
        if high.is_passed_by(result):
            sound = [later for later in sound if later.time - result.time >= MINUTE]
            break
        if fitted.readings.settles(result, high):
            sound.append(result)
            if sound[0].time - result.time >= DAY:
                return
    else:
        return
    insulin = state.doses(state.drugs("insulin"), sound[-1].time - 7 * DAY, sound[0].time)
    treatments = [
        *(("intravenous insulin", dose.time, dose.end or dose.time) for dose in insulin if dose.route == "iv"),
        *(("dialysis", *span) for span in state.procedures("dialysis")),
    ]
    causes = [
        next((name for name, start, end in treatments if start < later.time <= end + within_h * HOUR), None)
        for later in sound
    ]
    if all(causes):
        yield flags.REBOUND.flag(
            "warning",
            f"Recheck after {causes[0]}",
            f"Potassium fell from {reading(result)} to {reading(sound[0])} at {when(state, sound[0].time)}, "
            f"within {within_h:g} h of {causes[0]}. It can rebound as that wears off: recheck it more than "
            f"{within_h:g} h after the treatment.",
        )


def overdue(fitted: FittedPotassium) -> Iterator[Flag]:
    state, settings, standing = fitted.state, fitted.settings, fitted.readings.standing(fitted.high)
    if standing and state.as_of - standing[-1].time < settings.overdue_hours * HOUR:
        return
    reasons = []
    if fitted.raising:
        reasons.append(f"the patient is on {drug_names(dose.drug for dose in fitted.raising)}")
    if (highest := fitted.readings.worst(fitted.high)) and highest.value >= settings.overdue_level:
        reasons.append(f"potassium was {reading(highest)}")
    if state.egfr_is_below(settings.overdue_egfr):
        reasons.append(f"eGFR is below {settings.overdue_egfr:g}")
    if reasons:
        since = f"since {when(state, standing[-1].time)}" if standing else "on record"
        message = f"There is no potassium result {since}, though {listed(reasons)}. Take a sample today."
        yield flags.OVERDUE.flag("warning", "Potassium check overdue", message)


def kidney_unknown(fitted: FittedPotassium) -> Iterator[Flag]:
    state = fitted.state
    if fitted.raising and not kidney_is_known(state, fitted.settings):
        since = f"since {when(state, state.kidney_function[-1].time)}" if state.kidney_function else "on record"
        yield flags.KIDNEY_UNKNOWN.flag(
            "warning",
            "Kidney function unknown",
            f"The patient is on {drug_names(dose.drug for dose in fitted.raising)}, with no creatinine or eGFR "
            f"{since}. The forecast's interval is wider, and the risk may be understated. Check creatinine.",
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


RULES = (measured, predicted, rebound, overdue, kidney_unknown, duplicates, out_of_scope)
