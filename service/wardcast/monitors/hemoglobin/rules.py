"""Flags from the results themselves, which need no model, and from the forecast."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from wardcast.monitors.engine.curve import Point
from wardcast.monitors.engine.flags import SEVERITY_RANK, Flag, FlagType, Severity
from wardcast.monitors.engine.measured import OutOfRange
from wardcast.monitors.hemoglobin.agents import ESA, WEEK
from wardcast.monitors.hemoglobin.history import ANALYTE, SETTLING_AFTER_BLOOD, STALE_AFTER, transfusions
from wardcast.monitors.hemoglobin.settings import HemoglobinSettings
from wardcast.record.readings import EXACT, Limit
from wardcast.record.results import BEYOND_A_BOUND, Result
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.record.wording import date_of

# Well-dosed patients are often just outside so narrow a zone. Only beyond this margin is that worth a warning.
MARGIN_G_DL = 0.5
LINGER_G_DL = 0.15
FASTEST_FALL_G_DL = 1.5
TREND_DAYS = 14
LONGEST_TRANSFUSION = 6 * HOUR
IMPLAUSIBLE_WEEKLY_IU = 100_000
_SHORT_OF_IRON = "Look for blood loss, iron deficiency, infection and missed doses"

HIGH = FlagType("measured_above_target", "measured", "high")
LOW = FlagType("measured_below_target", "measured", "low")
RISING = FlagType("rising_fast", "measured", "high")
FALLING = FlagType("falling_fast", "measured", "low")
PREDICTED_HIGH = FlagType("predicted_above_target", "predicted", "high")
PREDICTED_LOW = FlagType("predicted_below_target", "predicted", "low")
PREDICTED_RISING = FlagType("predicted_rising_fast", "predicted", "high")
IMPLAUSIBLE_ORDER = FlagType("implausible_order", "order")
UNREADABLE = FlagType("unreadable_result", "missing_data")
PREDICTED = (PREDICTED_HIGH, PREDICTED_LOW, PREDICTED_RISING)
FLAGS = (HIGH, LOW, RISING, FALLING, *PREDICTED, IMPLAUSIBLE_ORDER)


class Change(NamedTuple):
    before: Result
    after: Result

    @property
    def per_two_weeks(self) -> float:
        """A change over less than two weeks counts in full, and is not extrapolated."""
        direction = 1 if self.after.value > self.before.value else -1
        if self.after.bound == -direction or self.before.bound == direction:
            return 0.0  # `<12` after 6 proves no rise
        fortnights = round((self.after.time - self.before.time) / DAY) / TREND_DAYS
        return round((self.after.value - self.before.value) / max(1.0, fortnights), 6)

    def describe(self, state: ClinicalState) -> str:
        return (
            f"Hemoglobin went from {self.before.value:.1f} g/dL on {date_of(state, self.before.time)} "
            f"to {self.after.value:.1f} on {date_of(state, self.after.time)}"
        )


def _changes(state: ClinicalState) -> Iterator[Change]:
    """To each standing result: from each in the two weeks before it, and from the last one before those."""
    for after in state.readings(ANALYTE).standing(EXACT):
        if state.as_of - after.time <= STALE_AFTER:
            earlier = state.readings(ANALYTE).sound(after.time - 8 * WEEK, after.time)
            older = sum(result.time < after.time - (TREND_DAYS + 0.5) * DAY for result in earlier)
            yield from (Change(before, after) for before in earlier[max(0, older - 1) :])


def fast_rise(state: ClinicalState, settings: HemoglobinSettings) -> Change | None:
    """The steepest rise past the limit that no transfusion explains."""
    rises = [
        change
        for change in _changes(state)
        if change.per_two_weeks > settings.fastest_rise
        and not any(end <= change.after.time + SETTLING_AFTER_BLOOD for end in transfusions(state, change.before.time))
    ]
    return max(rises, key=lambda change: change.per_two_weeks, default=None)


def measured_flags(state: ClinicalState, settings: HemoglobinSettings) -> Iterator[Flag]:
    high, low = Limit("high", settings.target_high), Limit("low", settings.target_low)
    if result := state.readings(ANALYTE).past(high):
        interrupts = Limit("high", settings.interrupt_above).is_passed_by(result)
        action = f"{'Interrupt the agent' if interrupts else 'Reduce or interrupt the dose'}, and check blood pressure."
        if blood := [
            end for end in transfusions(state, result.time - WEEK) if end <= result.time + LONGEST_TRANSFUSION
        ]:
            action = (
                f"It follows the transfusion of {date_of(state, max(blood))}, so it does not show what the dose does. "
                f"{'Hold the agent, check' if interrupts else 'Check'} blood pressure, and repeat it within a week."
            )
        warning = settings.target_high + MARGIN_G_DL + BEYOND_A_BOUND
        rule = OutOfRange(
            HIGH, ANALYTE, high, dict.fromkeys(get_args(Severity), action), settings.critical_high, warning
        )
        yield rule.flag(state, result)
    if result := state.readings(ANALYTE).past(low):
        actions: dict[Severity, str] = {
            "critical": "Assess the patient now for bleeding and the need for transfusion.",
            "warning": f"{_SHORT_OF_IRON}.",
            "info": f"{_SHORT_OF_IRON}.",
        }
        rule = OutOfRange(LOW, ANALYTE, low, actions, settings.critical_low, settings.target_low - MARGIN_G_DL)
        yield rule.flag(state, result)
    if rise := fast_rise(state, settings):
        yield RISING.flag(
            "warning",
            "Hemoglobin is rising too fast",
            f"Reduce the dose by at least {settings.reduction:.0%}, and check blood pressure. "
            f"{rise.describe(state)}, faster than {settings.fastest_rise:g} g/dL in two weeks.",
        )
    fall = min(_changes(state), key=lambda change: change.per_two_weeks, default=None)
    if fall and fall.per_two_weeks <= -FASTEST_FALL_G_DL:
        yield FALLING.flag(
            "warning",
            "Hemoglobin is falling fast",
            f"Repeat hemoglobin, and look for bleeding, hemolysis and fluid overload. {fall.describe(state)}.",
        )


def implausible_order(state: ClinicalState) -> str | None:
    """The models saturate, so their forecast understates a gross overdose. This check needs no model or history."""
    for course in state.courses(state.drugs(ESA)):
        if not course.repeats or course.end <= state.as_of:
            continue
        weekly = (course.amount or 0.0) * WEEK / course.interval
        if course.interval < course.drug.shortest_interval_hours * HOUR:
            fault = f"repeats every {course.interval / HOUR:g} hours, far sooner than this agent is given"
        elif weekly * course.drug.epoetin_iu > IMPLAUSIBLE_WEEKLY_IU:
            fault = f"comes to {weekly:,.0f} {course.drug.unit} a week, far above any usual dose"
        else:
            continue
        return f"Check the dose and interval of {course.drug.label} before the next dose. The order {fault}."
    return None


def predicted_flags(
    state: ClinicalState,
    daily: Sequence[Point],
    settings: HemoglobinSettings,
    measured: Sequence[Flag],
    slack_g_dl: float = 0.0,
) -> Iterator[Flag]:
    """With some slack, these are the flags that are nearly raised."""
    said = {flag.code: SEVERITY_RANK[flag.severity] for flag in measured}
    # While hemoglobin is still high, a fall is what a hold or a cut is for.
    is_high = HIGH.code in said
    if_low = "Review the dose once it is in the zone" if is_high else f"{_SHORT_OF_IRON}, then consider a higher dose"
    for predicted, measured_type, side, sign, limit, action in [
        (PREDICTED_HIGH, HIGH, "above", 1, settings.target_high, "Consider a lower dose"),
        (PREDICTED_LOW, LOW, "below", -1, settings.target_low, if_low),
    ]:
        beyond = [sign * (point.median - limit) + slack_g_dl for point in daily]
        # A level that starts outside the zone and only comes nearer to it is not leaving it.
        if max(beyond) > max(0.0, beyond[0] + LINGER_G_DL - slack_g_dl) or min(beyond) > 0:
            first = next(point for point, excess in zip(daily, beyond, strict=True) if excess > 0)
            worst = daily[beyond.index(max(beyond))]
            is_critical = not settings.critical_low <= worst.median < settings.critical_high
            severity: Severity = "critical" if is_critical else _severity(max(beyond))
            worsens = max(beyond) - beyond[0] > MARGIN_G_DL
            is_said = not worsens and said.get(measured_type.code, 0) >= SEVERITY_RANK[severity]
            yield predicted.flag(
                severity,
                f"Hemoglobin is forecast {side} target",
                f"{action}. On the present orders, hemoglobin is forecast {side} {limit:g} g/dL from "
                f"{date_of(state, first.time.timestamp())}, and at {worst.median:.1f} (90% interval "
                f"{worst.lower:.1f} to {worst.upper:.1f}) on {date_of(state, worst.time.timestamp())}.",
                caveat=is_said or (side == "below" and is_high),
            )
    rise = max(later.median - point.median for point, later in zip(daily, daily[TREND_DAYS:], strict=False))
    if rise + slack_g_dl > settings.fastest_rise:
        yield PREDICTED_RISING.flag(
            "warning",
            "Hemoglobin is forecast to rise too fast",
            "Consider a lower dose, and measure hemoglobin weekly. "
            f"On the present orders, it is forecast to rise {rise:.1f} g/dL in two weeks.",
            caveat=RISING.code in said,
        )


def _severity(beyond_zone: float) -> Severity:
    return "warning" if beyond_zone > MARGIN_G_DL else "info"
