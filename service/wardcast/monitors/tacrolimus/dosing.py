"""The twice-daily dose most likely to give a steady-state trough in range."""

import math
from collections.abc import Iterator

import numpy as np
from typing_extensions import TypedDict

from wardcast.monitors.engine.advice import Decision, best_allowed, dose_option, no_advice, why_unsure
from wardcast.monitors.engine.assessment import DoseOption
from wardcast.monitors.tacrolimus.cautions import OVERDUE_AFTER, cautions, is_once_daily, names
from wardcast.monitors.tacrolimus.doses import RUN_IN, TACROLIMUS, USUAL_INTERVAL, WASHOUT
from wardcast.monitors.tacrolimus.fitted import TOXIC_NG_ML, FittedTacrolimus
from wardcast.monitors.tacrolimus.levels import Level
from wardcast.monitors.tacrolimus.model import STUDIED_DAILY_MG
from wardcast.monitors.tacrolimus.plan import hold_reason, next_daily_trough, uncleared_toxic_level
from wardcast.monitors.tacrolimus.rules import (
    SAME_DOSE_MG,
    dose_change_since,
    stated,
)
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import chance, reading

STARTING_MG_PER_KG_DAY = (0.05, 0.1)
HALF_LIVES_TO_STEADY_STATE = 4
POOR_CHANCE = 0.4
SCALED_TOO_HIGH = "the newest trough, which scaled to this dose is above the range"


class TacrolimusAdviceDetails(TypedDict, total=False):
    planned_daily_mg: float
    troughs_fitted: int


def advise(fit: FittedTacrolimus, high_potassium: Limit) -> Decision:
    if fit.excluded:
        is_toxic = fit.high_level is not None and fit.high_level.result.value >= TOXIC_NG_ML
        whom = "the transplant team" if fit.state.terms("transplant") else "whoever prescribes it"
        return no_advice(f"The level may be toxic: tell {whom} now. " * is_toxic + fit.excluded)
    next_trough, high = _trough_from(fit, fit.now), fit.high_level
    if toxic := uncleared_toxic_level(fit):
        return Decision(
            f"Hold tacrolimus and repeat the trough daily. {hold_reason(fit, toxic)}",
            DoseOption(label="Hold", drug="tacrolimus", dose=0, unit="mg", every_hours=None),
            decided_by=f"a level of {TOXIC_NG_ML:g} ng/mL or more",
            next_sample_at=min(next_daily_trough(fit), next_trough if fit.planned_daily_mg else math.inf),
        )
    if why := fit.refusal or _doubt(fit):
        return no_advice(why, next_sample_at=next_trough)

    harm = _sign_of_harm(fit.state, high_potassium)
    options = list(_options(fit, harm))
    best, likeliest = best_allowed(options, _merit), max(options, key=_merit)
    if best is None:
        why = f"Even the smallest dose on offer is ruled out by {options[0].ruled_out_by}. Review the treatment."
        return no_advice(why, options=options, next_sample_at=next_trough)
    low = _low_that_bars_a_cut(fit, harm)
    if low and 2 * best.dose < fit.dosing.daily_mg(low.result.time) - SAME_DOSE_MG:
        why = "It is low, but the earlier troughs call for a lower dose. Ask about missed doses, and repeat it."
        return no_advice(f"{stated(fit, low)} {why}", next_sample_at=next_trough)
    unchanged = abs(2 * best.dose - fit.planned_daily_mg) <= SAME_DOSE_MG
    verb = (
        "Continue"
        if unchanged
        else "Change to"
        if fit.planned_daily_mg
        else "No dose is planned. If one is wanted, give"
    )
    settling = max(
        RUN_IN, HALF_LIVES_TO_STEADY_STATE * fit.kinetics.half_life_hours(fit.clearance_at(fit.flags_until)) * HOUR
    )
    stays_on_high = high is not None and unchanged and not dose_change_since(fit, high)
    is_unsure = fit.surprise or not fit.fitted or stays_on_high or harm
    sample_now = is_unsure and fit.dosing.established(fit.now) and fit.continuing
    figures = best.figures
    caveat = f"The record shows {harm}, which tacrolimus can cause: review whether to give it at all. " if harm else ""
    if fit.surprise is not None:
        caveat += "The newest trough is far above the model's, so the figures here may be too low. Repeat it. "
    elif high and stays_on_high:
        caveat += (
            f"The newest trough, {high.result.value:.3g} ng/mL, is high. Repeat it, and cut the dose if it stays so. "
        )
    elif sample_now and not fit.fitted:
        caveat += "Measure a trough first: this rests on the population alone. "
    return Decision(
        f"{caveat}{verb} {best.label} (immediate-release): {chance(figures['p_in_range'])} chance of a steady-state "
        f"trough of {fit.settings.low:g} to {fit.settings.high:g} ng/mL, expected at {figures['trough']:.1f} "
        f"(90% interval {figures['lower']:.1f} to {figures['upper']:.1f}).",
        best,
        decided_by=likeliest.ruled_out_by or "the highest probability of a trough in range",
        reasons=list(_reasons(fit, best, likeliest)),
        next_sample_at=next_trough if sample_now else _trough_from(fit, fit.now + min(settling, WASHOUT)),
        options=options,
        changes_order=bool(fit.planned_daily_mg) and not unchanged,
        details=TacrolimusAdviceDetails(planned_daily_mg=fit.planned_daily_mg, troughs_fitted=len(fit.fitted)),
    )


def _merit(option: DoseOption) -> tuple[float, float]:
    """Where the allowed doses all stand no chance, a tie must not pick the furthest below the range."""
    in_range = option.figures["p_in_range"]
    return in_range, option.dose if not in_range and option.figures["p_below"] > 0.5 else -option.dose


def _doubt(fit: FittedTacrolimus) -> str | None:
    """Why a forecast that can be made is still no ground for a dose."""
    if fit.unshown_exposures:
        return (
            f"The interaction with {names(fit.unshown_exposures)} is not modelled, and no trough shows its full "
            "effect yet. Dose by troughs measured every 2 to 3 days."
        )
    if is_once_daily(fit):
        return "The order is once a day or less, so it may be a prolonged-release product, which is not modelled."
    if fit.fitted_until is not None and fit.now - fit.fitted_until > OVERDUE_AFTER and fit.treated:
        return f"The newest usable trough is {(fit.now - fit.fitted_until) / DAY:.0f} days old. Measure one first."
    if fit.surprise is not None and (fit.surprise < 1 or fit.levels[-1].unfitted_because):
        return (
            f"{stated(fit, fit.levels[-1])} The recorded doses do not explain it. Find out what was taken, and "
            "repeat the trough before changing the dose."
        )
    high = fit.high_level
    if high and high.result.value >= TOXIC_NG_ML:
        return f"{stated(fit, high)} That may be toxic. Repeat the trough now, and review before the next dose."
    if high and high.unfitted_because:
        return f"{stated(fit, high)} It is high, but could not be fitted: {high.unfitted_because}. Repeat the trough."
    return why_unsure(fit.state, "tacrolimus", TACROLIMUS)


def _sign_of_harm(state: ClinicalState, high_potassium: Limit) -> str | None:
    """Tacrolimus injures the kidney and raises potassium, even at troughs in range."""
    signs = ["a kidney injury"] if state.kidney.is_injured else []
    recent = state.readings("potassium").only(lambda result: state.as_of - result.time <= WASHOUT)
    if high := recent.past(high_potassium):
        signs.append(f"a potassium of {reading(high)}")
    return " and ".join(signs) or None


def _low_that_bars_a_cut(fit: FittedTacrolimus, harm: str | None) -> Level | None:
    """A high trough or a sign of harm outweighs a low trough."""
    return None if harm or fit.high_level else fit.low_level


def _options(fit: FittedTacrolimus, harm: str | None) -> Iterator[DoseOption]:
    clearances = fit.clearances * fit.clearance_at(fit.flags_until) / fit.clearance
    doses = fit.kinetics.doses_mg
    made = fit.predictive(fit.kinetics.steady_trough(clearances[:, None], doses))
    for dose, trough, lower, upper, above, below in np.array([doses, *made]).T.tolist():
        figures = {"p_in_range": max(0.0, 1 - below - above), "p_below": below, "p_above": above}
        figures |= {"trough": trough, "lower": lower, "upper": upper}
        rounded = {name: round(value, 4) for name, value in figures.items()}
        yield dose_option(TACROLIMUS, dose, USUAL_INTERVAL / HOUR, rounded, _objection(fit, 2 * dose, trough, harm))


def _objection(fit: FittedTacrolimus, daily_mg: float, trough: float, harm: str | None) -> str | None:
    """The fit leans towards the population, but advice must never run against what was measured."""
    high, low = fit.high_level, _low_that_bars_a_cut(fit, harm)
    if high and daily_mg > fit.dosing.daily_mg(high.result.time) > 0:
        return "a high trough on a lower dose"
    lately = (each.result for each in fit.levels if fit.now - each.result.time <= WASHOUT and not each.too_soon)
    toxic_on = [fit.dosing.daily_mg(result.time) for result in lately if result.value >= TOXIC_NG_ML]
    if not fit.planned_daily_mg and any(0 < each <= daily_mg for each in toxic_on):
        return "a toxic trough on no more than this dose"
    if fit.surprise is not None and trough * fit.surprise > fit.settings.high:
        return SCALED_TOO_HIGH
    was_low_on = fit.dosing.daily_mg(low.result.time) if low else 0.0
    if daily_mg < was_low_on and trough * was_low_on / daily_mg <= fit.settings.high:
        return "a low trough on a higher dose"
    return _objection_to_more(fit, daily_mg, trough, harm)


def _objection_to_more(fit: FittedTacrolimus, daily_mg: float, trough: float, harm: str | None) -> str | None:
    planned, weight = fit.planned_daily_mg, fit.state.patient.weight_kg
    if daily_mg <= planned + SAME_DOSE_MG:
        return None
    if harm:
        return harm
    if unreadable := fit.state.unreadable_among("potassium", "creatinine"):
        return f"an unreadable {unreadable[0]} result"
    if trough * (fit.newest_over_fit or 0.0) > fit.settings.high:
        return SCALED_TOO_HIGH
    if planned and daily_mg > max(2 * planned + SAME_DOSE_MG, 2 * fit.kinetics.doses_mg[0]):
        return "the limit of twice the dose in one step"
    if weight and not fit.fitted and daily_mg > STARTING_MG_PER_KG_DAY[1] * weight + SAME_DOSE_MG:
        return f"the largest starting dose, {STARTING_MG_PER_KG_DAY[1]:g} mg/kg a day"
    return None


def _reasons(fit: FittedTacrolimus, best: DoseOption, likeliest: DoseOption) -> Iterator[str]:
    daily, weight = 2 * best.dose, fit.state.patient.weight_kg
    if likeliest.ruled_out_by:
        yield f"The model favours {likeliest.label}, but that is ruled out by {likeliest.ruled_out_by}."
    yield (
        f"Clearance is estimated at {fit.clearance_at(fit.flags_until):.1f} L/h, "
        + (f"from {len(fit.fitted)} of the patient's troughs." if fit.fitted else "from the population alone.")
    )
    if fit.nonexpresser is None:
        yield "The CYP3A5 genotype is unknown, so both kinds are allowed for."
    if fit.dosing.on_wuzhi(fit.flags_until):
        yield "This dose is for use with Wuzhi. Troughs fall by about a third if that is stopped."
    if weight and not fit.fitted:
        low, high = (share * weight for share in STARTING_MG_PER_KG_DAY)
        yield f"The model ignores weight. The usual starting dose at {weight:g} kg is {low:.1f} to {high:.1f} mg a day."
    if daily > fit.planned_daily_mg > 0:
        yield "Ask about missed doses before raising the dose."
    if (orders := len(fit.state.running([TACROLIMUS]))) > 1:
        yield f"{orders} orders run at once, {fit.planned_daily_mg:g} mg a day in all. This dose replaces them."
    if daily > STUDIED_DAILY_MG[1]:
        yield f"This is above the largest dose behind the model, {STUDIED_DAILY_MG[1]:g} mg a day."
    if best.figures["p_in_range"] < POOR_CHANCE:
        yield "This dose is not likely to reach the range."
    yield from (f"{flag.title}. {flag.message}" for flag in cautions(fit))


def _trough_from(fit: FittedTacrolimus, time: float) -> float:
    """The first moment from `time` on that keeps the rhythm of the doses."""
    planned = [trough.time for trough in fit.dosing.troughs(fit.now, fit.until) if trough.before_a_dose]
    anchor = next((due for due in planned if due >= time), planned[-1] if planned else fit.now)
    return anchor if anchor >= time else time + (anchor - time) % USUAL_INTERVAL
