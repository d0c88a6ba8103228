"""The usual dose that is most likely to reach the target at steady state, among those that are safe to advise."""

import math
from collections.abc import Iterator

from typing_extensions import TypedDict

from wardcast.monitors.drug_level.covariates import RENAL_COVARIATES
from wardcast.monitors.drug_level.fitted import Estimate, FittedDrug
from wardcast.monitors.drug_level.history import CONTINUOUS_FROM
from wardcast.monitors.drug_level.individual import Regimen, steady_state
from wardcast.monitors.drug_level.rules import basis, described, figure, stated
from wardcast.monitors.engine.advice import Decision, best_allowed, dose_option, no_advice, why_unsure
from wardcast.monitors.engine.assessment import DoseOption
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import chance, reading, when

WORTH_A_CHANGE = 0.1  # in the chance of reaching the target
NEARLY_AS_GOOD = 0.02
SAME_DOSE_SHARE = 0.01
LARGEST_STEP = 2.0
HALF_LIVES_TO_NEXT_LEVEL = 3
OBESE_BMI, USUAL_HEIGHT_CM = 35, 175


class DrugAdviceDetails(TypedDict, total=False):
    planned_daily_dose: float
    levels_fitted: int


def advise(fit: FittedDrug) -> Decision:
    if fit.excluded:
        return no_advice(fit.excluded)
    model, high, next_trough = fit.model, fit.high_level, _trough_from(fit, fit.now)
    if high and high.is_critical and fit.now - high.result.time <= model.stale_after:
        then = f"It may mislead, because {high.unfitted_because}. If it is confirmed, restart"
        return Decision(
            f"Hold {model.drug.label} and repeat the level. {stated(fit, high)} "
            f"{then if high.unfitted_because and high.dose else 'Restart'} at a lower dose once it is "
            f"below {model.high_trough:g} {model.analyte.unit}.",
            DoseOption(label="Hold", drug=model.drug.name, dose=0, unit=model.drug.unit or "", every_hours=None),
            decided_by=f"a level of {high.critical:g} {model.analyte.unit} or more",
            next_sample_at=next_trough,
            changes_order=bool(fit.orders),
            spared_routes=model.about.drug.unabsorbed_routes,
        )
    if why := fit.refusal or fit.only_unabsorbed or _doubt(fit):
        return no_advice(why, next_sample_at=next_trough if fit.treated else None)

    options = list(_options(fit))
    best = _choice(fit, options)
    if best is None:
        lowest = min(options, key=_daily)
        why = f"Even the smallest dose on offer is ruled out by {lowest.ruled_out_by}. Dose by measured levels."
        return no_advice(why, options=options, next_sample_at=next_trough)
    likeliest, estimate = max(options, key=_in_range), _estimate_of(best)
    if estimate.median > model.target.high:
        why = f"Every dose that is allowed would pass the target: {best.label} gives {described(fit, estimate)}."
        return no_advice(f"{why} Dose by measured levels.", options=options, next_sample_at=next_trough)
    is_present = _is_present(fit, best)
    verb = "Continue" if is_present else "Change to" if fit.orders else "No regular dose is ordered. If one is wanted:"
    barred_by = likeliest.ruled_out_by if _in_range(likeliest) > _in_range(best) + NEARLY_AS_GOOD else None
    return Decision(
        f"{_warning(fit, best)}{verb} {best.label}: {chance(_in_range(best))} chance of a steady-state "
        f"{model.target_name} of {model.target.low:g} to {model.target.high:g}, "
        f"expected at {described(fit, estimate)}.",
        best,
        decided_by=barred_by or "the chance of reaching the target, and no change for a small gain",
        reasons=list(_reasons(fit, best, likeliest if barred_by else None)),
        next_sample_at=_next_level(fit, is_present),
        changes_order=(bool(fit.orders) and not is_present) or _may_resume(fit),
        caution=_wait(fit) if _must_wait(fit) else None,
        options=options,
        details=DrugAdviceDetails(
            planned_daily_dose=round(fit.planned_daily, 3), levels_fitted=len(fit.fitted) * fit.is_personal
        ),
    )


def _is_renal(fit: FittedDrug) -> bool:
    return any(name in RENAL_COVARIATES for name in fit.model.covariates)


def _is_unstable(fit: FittedDrug) -> bool:
    return fit.high_level is not None or _must_wait(fit) or (_is_renal(fit) and fit.state.kidney.is_injured)


def _must_wait(fit: FittedDrug) -> bool:
    """Whether the level is likely still high when the next dose is due."""
    due = next((at for at, time in enumerate(fit.ahead.times) if time in fit.trough_times), 0)
    was_just_high = fit.high_level is not None and fit.now - fit.high_level.result.time < DAY
    return was_just_high or bool(fit.ahead.levels[0, due] > fit.model.high_trough)


def _may_resume(fit: FittedDrug) -> bool:
    """A hold that has done its work must not be forgotten."""
    is_held = any(course.is_held(fit.now) for course in fit.state.running([fit.model.drug]))
    return is_held and not fit.orders and fit.treated and not _must_wait(fit)


def _doubt(fit: FittedDrug) -> str | None:
    """Why a forecast that can be made is still no ground for a dose."""
    state, model = fit.state, fit.model
    recent = [level for level in fit.levels if fit.now - level.result.time <= model.stale_after]
    if state.on_dialysis:
        return "The patient is on dialysis, and the model does not follow what each session removes. Dose by levels."
    if state.unreadable_among(model.analyte.name):
        return "The newest level could not be read. Look it up, or repeat it."
    if recent and (newest := recent[-1]).unfitted_because and newest.dose:
        return f"{stated(fit, newest)} It is not fitted, because {newest.unfitted_because}. Repeat it first."
    if recent and recent[-1].result.bound > 0:
        return f"{stated(fit, recent[-1])} That is not an exact value. Repeat it first."
    if (high := fit.high_level) and high.unfitted_because:
        return f"{stated(fit, high)} It is high, and is not fitted, because {high.unfitted_because}. Repeat it first."
    for dose in fit.history.doses:
        if dose.time >= fit.now - model.stale_after and (dose.amount or 0) > LARGEST_STEP * max(
            model.about.doses.amounts
        ):
            amount = f"{dose.amount:,g} {model.drug.unit}"
            return f"The dose of {when(state, dose.time)} is {amount}, far above any usual one. Check it and its unit."
    if fit.surprise:
        return f"{stated(fit, fit.levels[-1])} The recorded doses do not explain it. Check them, and repeat it first."
    if fit.now > fit.level_due_at:
        return f"A level has been due since {when(state, fit.level_due_at)}. Measure a trough first."
    if _is_renal(fit) and fit.now - state.kidney_function[-1].time > model.stale_after:
        return f"Kidney function was last measured at {when(state, state.kidney_function[-1].time)}. Measure it first."
    if any(fit.regimen_of(course).over_hours * HOUR >= CONTINUOUS_FROM for course in fit.orders):
        return "The order is a continuous infusion, and the doses on offer are intermittent. Go by the forecast."
    return why_unsure(state, model.analyte.name, model.drug)


def _options(fit: FittedDrug) -> Iterator[DoseOption]:
    """The usual doses, and the patient's own if it is no larger than they go."""
    model = fit.model
    regimens = [Regimen(amount, hours, model.infusion_hours(amount)) for amount, hours in model.regimens]
    if len(fit.orders) == 1 and (own := fit.regimen_of(fit.orders[0])).amount <= max(model.about.doses.amounts):
        is_within = fit.planned_daily <= max(amount * 24 / hours for amount, hours in model.regimens)
        regimens = [each for each in regimens if each[:2] != own[:2]] + [own] * is_within
    regimens.sort(key=lambda each: (each.amount / each.every_hours, each.every_hours))
    for regimen, exposure in zip(regimens, steady_state(model, fit.ahead.parameters, regimens), strict=True):
        estimate = fit.estimate(exposure)
        figures = {"p_in_range": max(0.0, 1 - estimate.p_above - estimate.p_below)}
        figures |= {"p_below": estimate.p_below, "p_above": estimate.p_above, "expected": estimate.median}
        figures |= {"lower": estimate.lower, "upper": estimate.upper, "trough": exposure.trough[0]}
        figures |= {"peak": exposure.peak[0]}
        objection = _objection(fit, regimen.amount * 24 / regimen.every_hours, figures)
        rounded = {name: round(float(value), 4) for name, value in figures.items()}
        yield dose_option(model.drug, regimen.amount, regimen.every_hours, rounded, objection)


def _objection(fit: FittedDrug, daily: float, figures: dict[str, float]) -> str | None:
    """The fit leans towards the population, but advice must never run against what was measured."""
    model, high, low = fit.model, fit.high_level, fit.low_level
    if figures["trough"] > model.high_trough:
        return f"an expected trough above {model.high_trough:g} {model.analyte.unit}"
    if figures["peak"] >= model.critical_peak:
        return f"an expected peak of {model.critical_peak:g} {model.analyte.unit} or more"
    if high and daily >= (1 - SAME_DOSE_SHARE) * fit.past.daily_amount(high.result.time) > 0:
        return "a high level on this dose or a lower one"
    is_short = low and not _is_unstable(fit) and model.target.measure == "trough"
    if low and is_short and daily < (1 - SAME_DOSE_SHARE) * fit.past.daily_amount(low.result.time):
        return "a low trough on a higher dose"
    present = fit.planned_daily or (fit.history.daily_amount(fit.now) if fit.treated else 0.0)
    if not present or daily <= (1 + SAME_DOSE_SHARE) * present:
        return None
    if _is_renal(fit) and fit.state.kidney.is_injured:
        return "a kidney injury"
    if _is_renal(fit) and fit.state.unreadable_among("creatinine"):
        return "an unreadable creatinine result"
    if figures["expected"] * fit.newest_over_fit > model.target.high:
        return "the newest level, which scaled to this dose is above the target"
    smallest = min(amount * 24 / hours for amount, hours in model.regimens)
    return "the limit of twice the dose in one step" if daily > max(LARGEST_STEP * present, smallest) else None


def _choice(fit: FittedDrug, options: list[DoseOption]) -> DoseOption | None:
    """The present dose if it is on target and nearly the best; else, of the best, that at the most usual interval."""
    target, allowed = fit.model.target, [option for option in options if not option.ruled_out_by]
    on_target = [option for option in allowed if target.low <= option.figures["expected"] <= target.high]
    if not on_target:
        return best_allowed(
            allowed, lambda each: (each.figures["expected"] < target.low, -_miss(fit, each), -_awkwardness(fit, each))
        )
    most = max(map(_in_range, on_target))
    if kept := [each for each in on_target if _is_present(fit, each) and _in_range(each) >= most - WORTH_A_CHANGE]:
        return kept[0]
    good = [option for option in on_target if _in_range(option) >= most - NEARLY_AS_GOOD]
    return min(good, key=lambda option: (_awkwardness(fit, option), -_in_range(option)))


def _awkwardness(fit: FittedDrug, option: DoseOption) -> float:
    """How far its interval is from the usual one. Less of a drug is given more often only if nothing else will do."""
    usual = (fit.orders[0].interval if fit.orders else fit.model.usual_interval) / HOUR
    step = math.log((option.every_hours or 1) / usual)
    return math.inf if step < 0 and 24 * _daily(option) < fit.planned_daily else abs(step)


def _miss(fit: FittedDrug, option: DoseOption) -> float:
    return abs(math.log(max(option.figures["expected"], 1e-9) / fit.model.target.low))


def _in_range(option: DoseOption) -> float:
    return option.figures["p_in_range"]


def _daily(option: DoseOption) -> float:
    return option.dose / (option.every_hours or 1)


def _estimate_of(option: DoseOption) -> Estimate:
    return Estimate(*(option.figures[name] for name in ("expected", "lower", "upper", "p_above", "p_below")))


def _is_present(fit: FittedDrug, option: DoseOption) -> bool:
    return [fit.regimen_of(course)[:2] for course in fit.orders] == [(option.dose, option.every_hours)]


def _warning(fit: FittedDrug, best: DoseOption) -> str:
    """What must be read before the dose."""
    model, said = fit.model, ""
    if _is_renal(fit) and fit.state.kidney.is_injured:
        said += (
            "The record shows a kidney injury, so clearance may be lower than creatinine shows: check levels daily. "
        )
    if "creatinine_clearance" in model.covariates and not fit.is_personal and _is_obese(fit):
        said += "Creatinine clearance is by actual weight, which overstates it in obesity: measure a level early. "
    if (low := fit.low_level) and _is_present(fit, best):
        said += f"The trough of {reading(low.result)} is low, though the fit is on target: repeat it. "
    if _must_wait(fit):
        said += f"{_wait(fit)} "
    if best.figures["expected"] < model.target.low:
        said += "No dose that is allowed is expected to reach the target, so review the treatment. "
    return said


def _wait(fit: FittedDrug) -> str:
    limit = f"{fit.model.high_trough:g} {fit.model.analyte.unit}"
    return f"Give the next dose of {fit.model.drug.label} only once the level is below {limit}."


def _is_obese(fit: FittedDrug) -> bool:
    patient = fit.state.patient
    return (patient.weight_kg or 0) / ((patient.height_cm or USUAL_HEIGHT_CM) / 100) ** 2 >= OBESE_BMI


def _reasons(fit: FittedDrug, best: DoseOption, barred: DoseOption | None) -> Iterator[str]:
    model = fit.model
    if barred:
        yield f"The model favours {barred.label}, but that is ruled out by {barred.ruled_out_by}."
    yield f"Clearance is estimated at {figure(fit.ahead.parameters[0, 0])} L/h, from {basis(fit)}."
    levels = f"{figure(best.figures['trough'])} and {figure(best.figures['peak'])} {model.analyte.unit}"
    yield f"The trough and the peak are expected at {levels}."
    if hours := model.infusion_hours(best.dose):
        yield f"Infuse each dose over at least {hours * 60:.0f} minutes."
    if fit.history.began(fit.now) > fit.now:
        yield "This is a maintenance dose. Decide on a loading dose by your own protocol."
    elif not _is_present(fit, best):
        yield f"Give the first of these doses no sooner than {best.every_hours:g} h after the last."
    if len(fit.orders) > 1:
        total = f"{fit.planned_daily:g} {model.drug.unit}"
        yield f"{len(fit.orders)} orders run at once, {total} a day in all. This dose replaces them."


def _next_level(fit: FittedDrug, is_unchanged: bool) -> float:
    if _is_unstable(fit) or (is_unchanged and fit.low_level):
        daily = max([fit.now, *(level.result.time + DAY for level in fit.levels[-1:])])
        return _trough_from(fit, fit.now) if fit.trough_times else daily
    settled = fit.now + HALF_LIVES_TO_NEXT_LEVEL * fit.half_life_hours * HOUR
    return max(fit.now, min(math.inf if is_unchanged else settled, fit.level_due_at) // HOUR * HOUR)


def _trough_from(fit: FittedDrug, time: float) -> float:
    return next((due for due in fit.trough_times if time <= due <= time + DAY), time)
