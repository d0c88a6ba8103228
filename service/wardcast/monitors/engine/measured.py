"""Flags that rest on results alone, for every monitor. No forecast clears or softens them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from wardcast.monitors.engine.curve import NO_CURVE, Curve
from wardcast.monitors.engine.flags import CANNOT_ASSESS, SEVERITY_RANK, Flag, FlagType, Lingering, Severity
from wardcast.monitors.engine.spec import Explanation, Fitted
from wardcast.record.catalog import ANALYTES
from wardcast.record.kidney.dialysis import rebound_ends
from wardcast.record.readings import Doubt, Limit
from wardcast.record.results import Result, Unreadable
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest, repeat_due, soonest
from wardcast.record.times import DAY, MINUTE
from wardcast.record.wording import level, quoted, reading, when

TOXIC_RUN = 14 * DAY
"""A drug's level that is still high this long after a toxic one is part of the same episode."""


@dataclass(frozen=True)
class OutOfRange:
    """The rule for one end of a range. As a `Rule`, it flags the worst result that stands past its limit."""

    type: FlagType
    analyte: str
    limit: Limit
    actions: Mapping[Severity, str]
    """What to do, by severity."""
    critical: float | None = None
    """A high is critical from this level, and a low below it."""
    warning: float | None = None
    """Likewise; and by default any result past the limit is a warning."""
    mild_is_caveat: bool = False
    """Whether a result short of a warning opens no alert at all."""
    lingers_within: float = 0.0
    """An open alert stays open while a result stands this close to the level that opens one."""

    def __call__(self, fitted: Fitted) -> Iterator[Flag | Lingering]:
        if result := self.flagged(fitted.state):
            yield self.flag(fitted.state, result)
        yield from self.lingering(fitted.state)

    def flagged(self, state: ClinicalState) -> Result | None:
        return state.readings(self.analyte).past(self.limit)

    def lingering(self, state: ClinicalState) -> Iterator[Lingering]:
        nearest = state.readings(self.analyte).worst(self.limit) if self.lingers_within else None
        opens_at = self.limit._replace(level=self.warning) if self.mild_is_caveat and self.warning else self.limit
        if nearest and opens_at.excess(nearest) > -self.lingers_within:
            yield Lingering(self.type)

    def severity(self, result: Result) -> Severity:
        if self.critical is not None and self._reaches(result, self.critical):
            return "critical"
        return "warning" if self.warning is None or self._reaches(result, self.warning) else "info"

    def flag(
        self,
        state: ClinicalState,
        result: Result,
        remark: str = "",
        action: str = "",
        grade: Callable[[Result], Severity] | None = None,
    ) -> Flag:
        """For the worst result. `remark` is what the model adds; `action` and `grade` replace the usual ones."""
        readings, name, grade = state.readings(self.analyte), _name(self.analyte), grade or self.severity
        lead = (readings.headline(self.limit) if readings.doubt(result) else None) or result
        doubt, severity = readings.doubt(lead), max(grade(result), grade(lead), key=SEVERITY_RANK.__getitem__)
        source = "" if lead.analyte == self.analyte else f" ({lead.analyte.removeprefix(self.analyte)[1:]})"
        stated = f"{reading(lead)}{source.replace('_', ' ')} at {when(state, lead.time)}"
        sentences = [f"{name} was {stated}, {self.limit.word} {level(self.limit.level)}."]
        title = f"{name} {quoted(lead, doubt)}"
        if doubt:
            sentences.append(f"It {doubt.value}: {_repeat(state, lead, doubt)}.")
        newest = readings.results[-1]
        if result != lead and (worse := readings.doubt(result)):
            sentences.append(f"The {reading(result)} of {when(state, result.time)} {worse.value}: repeat it now.")
            title += f", then {quoted(result, worse)}" if severity != grade(lead) else ""
        if newest != result and newest.time - lead.time >= MINUTE and not readings.settles(newest, self.limit):
            why = later.value if (later := readings.doubt(newest)) else "is not exact"
            sentences.append(f"The later {reading(newest)} {why}, and does not replace it.")
        flag = self.type.flag(
            severity,
            title,
            " ".join(filter(None, [action or self.actions[severity], *sentences, remark])),
            caveat=severity == "info" and self.mild_is_caveat,
            excess=max(0.0, self.limit.sign * (result.value / self.limit.level - 1)),
        )
        return flag.resting_on(result, doubt is not None or severity != grade(lead)).changed(at=lead.time)

    def _reaches(self, result: Result, threshold: float) -> bool:
        limit = self.limit._replace(level=threshold)
        return limit.is_reached_by(result) if limit.side == "high" else limit.is_passed_by(result)


def past_limits(state: ClinicalState, *ends: OutOfRange, remark: str = "") -> Iterator[Flag]:
    return (end.flag(state, result, remark) for end in ends if (result := end.flagged(state)))


def repeats_of(state: ClinicalState, flags: Iterable[Flag], critical_within: float = DAY) -> list[DueTest]:
    """A monitor's schedule, where the results behind these warnings and criticals are repeated within a day."""
    due = [
        repeat_due(state, result.analyte, result, critical_within if flag.severity == "critical" else DAY)
        for flag in flags
        if (result := flag.result) and flag.severity != "info"
    ]
    return [] if state.has_died else soonest(due)


def untimed_level(
    state: ClinicalState, analyte: str, high: tuple[FlagType, float], low: tuple[FlagType, float | None], toxic: float
) -> Iterator[Flag]:
    """A drug's level against the limits of a trough, for when its model cannot say whether it is one."""
    actions: dict[Severity, str] = {
        "critical": "That may be toxic. Review before the next dose: confirm the sample's timing, and repeat it.",
        "warning": "Confirm the sample's timing, and review the dose.",
    }
    ends = [OutOfRange(high[0], analyte, Limit("high", high[1]), actions, critical=toxic)]
    ends += [OutOfRange(low[0], analyte, Limit("low", low[1]), actions)] if low[1] else []
    return past_limits(state, *ends, remark="It is judged as a trough.")


@dataclass(frozen=True)
class ResultsOnly:
    """The fit of a monitor that has no model."""

    state: ClinicalState
    analyte: str

    @property
    def outcome(self) -> Curve | Flag:
        if self.state.readings(self.analyte).results:
            return NO_CURVE
        message = f"{_name(self.analyte)} has no result on record, which does not mean that it is normal."
        return CANNOT_ASSESS.flag("info", f"{_name(self.analyte)} not measured", message, caveat=True)

    def explain(self) -> Explanation:
        return Explanation(results=self.state.readings(self.analyte).results[-1:])


def unreadable_flag(state: ClinicalState, flag_type: FlagType, result: Unreadable) -> Flag:
    name = _name(ANALYTES[result.analyte].measures)
    message = (
        f"Look up the {name.lower()} result of {when(state, result.time)} in the lab system, or repeat it. It could "
        f'not be read ("{result.text}"), and may be abnormal.'
    )
    flag = flag_type.flag("warning", f"{name} result unreadable", message)
    return flag.changed(at=result.time, cause=f"{result.id} {result.time}")


def _repeat(state: ClinicalState, result: Result, doubt: Doubt) -> str:
    rebounded = rebound_ends(state.sessions, result.time) if doubt is Doubt.AFTER_DIALYSIS else None
    return f"repeat it from {when(state, rebounded)}" if rebounded else "repeat it now"


def _name(analyte: str) -> str:
    return analyte.replace("_", " ").capitalize()
