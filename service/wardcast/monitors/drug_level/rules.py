"""A drug monitor's flags, on what was measured and on what is forecast, and when its next level is due."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from wardcast.monitors.drug_level.fitted import Estimate, FittedDrug
from wardcast.monitors.drug_level.history import Level
from wardcast.monitors.engine.flags import Flag, FlagType, Lingering, Severity
from wardcast.monitors.engine.measured import TOXIC_RUN, OutOfRange
from wardcast.record.readings import Limit
from wardcast.record.testing import DueTest, repeat_due
from wardcast.record.times import DAY
from wardcast.record.wording import chance, reading, when

FLAG_PROBABILITY, LINGERS_FROM = 0.7, 0.5
REPEAT_SHARE = 1 / 7  # of the usual time between levels, after a high one
MILDLY_LOW_SHARE = 0.7
"""Where the target is not a trough, one above this share of the low limit may well be on target."""


class FlagTypes(NamedTuple):
    measured_high: FlagType
    measured_low: FlagType
    predicted_high: FlagType
    predicted_low: FlagType
    not_fitted: FlagType
    unexpected: FlagType

    @classmethod
    def of(cls, monitor: str) -> Self:
        return cls(
            FlagType(f"{monitor}_measured_high", "measured", "high"),
            FlagType(f"{monitor}_measured_low", "measured", "low"),
            FlagType(f"{monitor}_predicted_high", "predicted", "high"),
            FlagType(f"{monitor}_predicted_low", "predicted", "low"),
            FlagType(f"{monitor}_level_not_fitted", "measured"),
            FlagType(f"{monitor}_unexpected_level", "measured"),
        )


def stated(fit: FittedDrug, level: Level) -> str:
    name = fit.model.drug.label.capitalize()
    return f"{name} was {reading(level.result)} at {when(fit.state, level.result.time)}, {level.timing}."


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 3):.3g}"


def described(fit: FittedDrug, estimate: Estimate) -> str:
    interval = f"90% interval {figure(estimate.lower)} to {figure(estimate.upper)}"
    return f"{figure(estimate.median)} {fit.model.target_unit} ({interval})"


def basis(fit: FittedDrug) -> str:
    return f"{len(fit.fitted)} of the patient's levels" if fit.is_personal else "the population alone"


def measured(types: FlagTypes, fit: FittedDrug) -> Iterator[Flag]:
    """Outside the model's scope the range may not apply, but a high level is still worth a look.

    The range is only for a patient who is enrolled, or whose level is or has just been toxic.
    """
    model, high, low = fit.model, fit.high_level, fit.low_level
    if high and (model.name in fit.state.patient.monitors or _is_or_was_toxic(fit, high)):
        actions: dict[Severity, str] = {
            "critical": "That may be toxic. Review before the next dose: confirm the sample's timing, and repeat it.",
            "warning": "Review the dose, and repeat the level.",
        }
        limit, whose = Limit("high", model.high_trough), " The range is for adults." * fit.state.is_child
        rule = OutOfRange(types.measured_high, model.analyte.name, limit, actions, critical=high.critical)
        yield rule.flag(fit.state, high.result, f"It was drawn {high.timing}.{whose}")
    if low and model.low_trough and not fit.excluded:
        actions = {
            "warning": "Look for missed doses, review the dose, and repeat the level.",
            "info": f"The target is the {model.target_name}, so go by its forecast.",
        }
        is_mild = model.target.measure != "trough" and not fit.refusal and not low.unfitted_because
        warning = MILDLY_LOW_SHARE * model.low_trough if is_mild else None
        limit = Limit("low", model.low_trough)
        rule = OutOfRange(types.measured_low, model.analyte.name, limit, actions, warning=warning, mild_is_caveat=True)
        yield rule.flag(fit.state, low.result, f"It was drawn {low.timing}.")


def _is_or_was_toxic(fit: FittedDrug, high: Level) -> bool:
    run = fit.state.readings(fit.model.analyte.name).run_past(Limit("high", fit.model.high_trough), TOXIC_RUN)
    return high.is_critical or any(level.is_critical and level.result in run for level in fit.levels)


def unexplained(types: FlagTypes, fit: FittedDrug) -> Iterator[Flag]:
    """A newest level that the forecast does not follow."""
    if fit.excluded or not fit.levels or fit.now - (level := fit.levels[-1]).result.time > fit.model.stale_after:
        return
    name = fit.model.drug.label.capitalize()
    if fit.surprise:
        message = "The recorded doses do not explain it. Check what was given, and when and where it was drawn."
        yield types.unexpected.flag("warning", f"{name} level unexpected", f"{stated(fit, level)} {message}")
    elif level is not fit.high_level and (level.unfitted_because or (fit.refusal and not level.is_trough)):
        is_high = level.result.value >= fit.model.levels.critical_trough and fit.model.target.measure != "peak"
        why = level.unfitted_because or "it is not a trough, and there is no forecast"
        message = f"{stated(fit, level)} It is not fitted, because {why}. Measure a trough."
        yield types.not_fitted.flag(
            "warning" if is_high else "info", f"{name} level not fitted", message, caveat=not is_high
        )


def predicted(types: FlagTypes, fit: FittedDrug) -> Iterator[Flag | Lingering]:
    """By the steady state of the orders, and by the coming levels, which also shows single and unordered doses."""
    if fit.refusal or not fit.treated:
        return
    model, steady = fit.model, fit.steady and fit.estimate(fit.steady)
    name, target = model.drug.label.capitalize(), model.target
    rests_on = f"This rests on {basis(fit)}. Measure a level and review the dose."
    high = _high_ahead(fit)
    if high:
        severity, message = high
        is_said = fit.high_level is not None and (severity != "critical" or fit.high_level.is_critical)
        is_no_news = is_said and not (steady and _is_raised(fit))
        yield types.predicted_high.flag(severity, f"{name} forecast high", f"{message} {rests_on}", caveat=is_no_news)
    if steady is None:
        return
    sides = [
        (types.predicted_high, steady.p_above, f"above {target.high:g}", fit.high_level and not _is_raised(fit)),
        (types.predicted_low, steady.p_below, f"below {target.low:g}", False),
    ]
    for flag_type, probability, beyond, is_known in sides[bool(high) :]:
        if probability >= FLAG_PROBABILITY and not fit.state.on_dialysis:
            message = (
                f"On the orders as they stand, the steady-state {model.target_name} is forecast at "
                f"{described(fit, steady)}, and is {chance(probability)} likely to be {beyond}. {rests_on}"
            )
            title = f"{name} {model.target_name} forecast {beyond} {model.target_unit}"
            yield flag_type.flag("warning", title, message, caveat=bool(is_known)).changed(
                risk=probability, covered_by=(types.measured_low.code,) * (flag_type.side == "low")
            )
        if probability >= LINGERS_FROM:
            yield Lingering(flag_type)


def _is_raised(fit: FittedDrug) -> bool:
    return fit.high_level is not None and fit.planned_daily > fit.past.daily_amount(fit.high_level.result.time)


def _high_ahead(fit: FittedDrug) -> tuple[Severity, str] | None:
    """A critical level at any time; or a last trough that is likely high, unless the steady state says so already."""
    model, (times, levels, _) = fit.model, fit.ahead
    troughs, top = np.flatnonzero(np.isin(times, fit.trough_times)), int(levels[0].argmax())

    def forecast(what: str, at: int) -> str:
        days = (times[at] - fit.now) / DAY
        return f"On the planned doses, the {what} in {days:.1f} days is forecast at {figure(levels[0, at])} {unit}."

    unit = model.analyte.unit
    if troughs.size and levels[0, worst := troughs[levels[0, troughs].argmax()]] >= model.levels.critical_trough:
        return "critical", f"{forecast('trough', worst)} That may be toxic."
    if levels[0, top] >= model.critical_peak:
        return "critical", f"{forecast('level', top)} That may be toxic."
    is_said = fit.steady and not fit.state.on_dialysis and fit.estimate(fit.steady).p_above >= FLAG_PROBABILITY
    if troughs.size and not is_said and np.mean(levels[1:, troughs[-1]] > model.high_trough) >= FLAG_PROBABILITY:
        return "warning", f"{forecast('trough', troughs[-1])} That is above {model.high_trough:g}."
    return None


def schedule(fit: FittedDrug) -> list[DueTest]:
    if not fit.continuing or fit.state.has_died:
        return []
    if fit.excluded:
        toxic = [high.result] if (high := fit.high_level) and _is_or_was_toxic(fit, high) else []
        return [repeat_due(fit.state, fit.model.analyte.name, result, DAY) for result in toxic]
    last = fit.fitted[-1].time if fit.fitted else None
    due, why = fit.level_due_at, f"the doses of {fit.model.drug.label}"
    if high := fit.high_level:
        wait = DAY if high.is_critical else max(DAY, REPEAT_SHARE * fit.model.stale_after)
        due, why = min(due, fit.levels[-1].result.time + wait), f"a level of {reading(high.result)}"
    return [DueTest(due, fit.model.analyte.name, why, last)]
