"""Flags on what was measured, and on what is forecast."""

from collections.abc import Iterator

from wardcast.monitors.engine.curve import Point
from wardcast.monitors.engine.flags import Flag, Lingering, Severity
from wardcast.monitors.engine.measured import TOXIC_RUN, OutOfRange, repeats_of, untimed_level
from wardcast.monitors.tacrolimus.estimate import FRESH_FOR
from wardcast.monitors.tacrolimus.fitted import TOXIC_NG_ML, FittedTacrolimus
from wardcast.monitors.tacrolimus.flags import HIGH, LOW, PREDICTED
from wardcast.monitors.tacrolimus.levels import Level
from wardcast.monitors.tacrolimus.settings import TacrolimusSettings
from wardcast.record.readings import Limit
from wardcast.record.results import BEYOND_A_BOUND
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest
from wardcast.record.times import DAY
from wardcast.record.wording import chance, reading, when

LINGERS_AT_SHARE = 0.7
SAME_DOSE_MG = 0.2
ABOVE_ANY_RANGE = Limit("high", 15.0)
SAME_LEVEL_SHARE = 0.1


def timing(level: Level) -> str:
    if level.hours_after_dose is None:
        return "with no dose on record before it"
    return f"{level.hours_after_dose:.1f} h after a {'charted' if level.dose_charted else 'scheduled'} dose"


def stated(fit: FittedTacrolimus, level: Level) -> str:
    return f"Tacrolimus was {reading(level.result)} at {when(fit.state, level.result.time)}, {timing(level)}."


def dose_change_since(fit: FittedTacrolimus, level: Level) -> float:
    """In mg a day; zero where a dose is unknown, or none is planned."""
    if not (level.hours_after_dose and fit.planned_daily_mg) or fit.dosing.obstacle(level.result.time, fit.until):
        return 0.0
    change = fit.planned_daily_mg - fit.dosing.daily_mg(level.result.time)
    return change if abs(change) > SAME_DOSE_MG else 0.0


def measured(fit: FittedTacrolimus) -> Iterator[Flag | Lingering]:
    """Outside the model's scope the range does not apply, and only a dangerous level is flagged."""
    high, low, settings = fit.high_level, fit.low_level, fit.settings
    if high and (high.result.value >= TOXIC_NG_ML or not fit.excluded or _is_still_high(fit.state)):
        action = "The dose has been lowered since" if dose_change_since(fit, high) < 0 else "Review the tacrolimus dose"
        doubt = " It is a trough only if the dose was taken after the sample." if high.too_soon else ""
        actions: dict[Severity, str] = {
            "critical": "Review tacrolimus before the next dose, as the level may be toxic: confirm the sample's "
            "timing, check creatinine, potassium and for tremor, look for an interacting drug, and repeat the "
            "trough.",
            "warning": f"{action}; check creatinine and potassium, and repeat the trough.{doubt}",
        }
        limit = ABOVE_ANY_RANGE if fit.excluded else Limit("high", settings.high)
        rule = OutOfRange(HIGH, "tacrolimus", limit, actions, critical=TOXIC_NG_ML)
        flag = rule.flag(fit.state, high.result, f"It was drawn {timing(high)}.")
        yield flag.naming(fit.state.taking("calcineurin_inhibitor"))
    if low and not fit.excluded:
        raised = dose_change_since(fit, low) > 0
        action = "The dose has been raised since" if raised else "Ask about missed doses, then review tacrolimus"
        rule = OutOfRange(LOW, "tacrolimus", Limit("low", settings.low), {"warning": f"{action}; repeat the trough."})
        yield rule.flag(fit.state, low.result, f"It was drawn {timing(low)}.")
    is_taken = fit.continuing or not fit.state.drugs("tacrolimus")
    if is_taken and fit.state.terms("transplant"):
        action = "Tell the transplant team today, as the graft is at risk. Ask about missed doses of tacrolimus."
        rule = OutOfRange(LOW, "tacrolimus", Limit("low", settings.transplant_low), {"warning": action})
        yield from rule(fit)


def _is_still_high(state: ClinicalState) -> bool:
    """Whether a level was toxic, and none since has come down into a range that any patient might have."""
    run = state.readings("tacrolimus").run_past(ABOVE_ANY_RANGE, TOXIC_RUN)
    return any(result.value >= TOXIC_NG_ML for result in run)


def untimed(settings: TacrolimusSettings, state: ClinicalState) -> Iterator[Flag]:
    """The range applies only to a patient who is enrolled."""
    is_enrolled = "tacrolimus" in state.patient.monitors
    unenrolled = ABOVE_ANY_RANGE.level if _is_still_high(state) else TOXIC_NG_ML - BEYOND_A_BOUND
    high = settings.high if is_enrolled else unenrolled
    low = settings.low if is_enrolled else settings.transplant_low if state.terms("transplant") else None
    return untimed_level(state, "tacrolimus", (HIGH, high), (LOW, low), TOXIC_NG_ML)


def daily_troughs(settings: TacrolimusSettings, state: ClinicalState) -> list[DueTest]:
    """While a level is toxic, or still high after that."""
    highs = (flag for flag in untimed(settings, state) if flag.code == HIGH.code)
    return repeats_of(state, (flag for flag in highs if flag.severity == "critical" or _is_still_high(state)))


def predicted(fit: FittedTacrolimus) -> Iterator[Flag | Lingering]:
    """High: any coming trough, unless levels are falling and end in range.

    Low: the last trough before a dose, since levels that are still building up need no action.
    """
    if not fit.troughs:
        return
    ahead = [pair for pair in zip(fit.troughs, fit.points, strict=True) if pair[0].time <= fit.flags_until]
    dosed = [(trough, point) for trough, point in ahead if trough.before_a_dose]
    candidates: list[tuple[str, Point, float]] = []
    if dosed:
        peak, (trough, last) = max((point for _, point in dosed), key=lambda point: point.median), dosed[-1]
        worst = last if peak is dosed[0][1] and peak.median < TOXIC_NG_ML else peak
        candidates.append(("high", worst, worst.p_above or 0.0))
        if fit.dosing.established(trough.time):
            candidates.append(("low", last, last.p_below or 0.0))
    elif ahead and fit.continuing:  # doses charted without an order, so only the next trough is known
        candidates.append(("high", ahead[0][1], ahead[0][1].p_above or 0.0))
    for side, point, probability in candidates:
        if probability >= fit.settings.flag_probability:
            yield _predicted(fit, side, point, probability)
        if probability >= LINGERS_AT_SHARE * fit.settings.flag_probability:
            yield Lingering(PREDICTED[side])


def _predicted(fit: FittedTacrolimus, side: str, point: Point, probability: float) -> Flag:
    beyond = f"above {fit.settings.high:g}" if side == "high" else f"below {fit.settings.low:g}"
    severity: Severity = "critical" if point.median >= TOXIC_NG_ML else "warning"
    count = len(fit.fitted)
    basis = f"{count} of the patient's troughs" if count else "the population alone"
    days = (point.time.timestamp() - fit.now) / DAY
    return PREDICTED[side].flag(
        severity,
        f"Tacrolimus trough forecast {beyond} ng/mL",
        "Measure a trough and review the tacrolimus dose. "
        f"On the planned doses, the trough in {days:.1f} days is forecast at {point.median:.1f} ng/mL "
        f"(90% interval {point.lower:.1f} to {point.upper:.1f}), and a result {beyond} is "
        f"{chance(probability)} likely. This rests on {basis}.",
        caveat=severity != "critical" and _is_no_news(fit, side, point),
    )


def _is_no_news(fit: FittedTacrolimus, side: str, point: Point) -> bool:
    """Whether a measured flag says as much already, or only the pull of the population makes the forecast low."""
    if side == "high":
        high = fit.high_level
        return high is not None and point.median <= high.result.value * (1 + SAME_LEVEL_SHARE)
    if low := fit.low_level:
        return point.median >= low.result.value * (1 - SAME_LEVEL_SHARE)
    is_fresh = fit.fitted_until is not None and fit.now - fit.fitted_until <= FRESH_FOR
    return is_fresh and point.median * (fit.newest_over_fit or 0.0) >= fit.settings.low
