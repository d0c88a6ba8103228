"""The magnesium monitor: ranges, flags and alerts. It forecasts nothing."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings

from wardcast.monitors.engine.actions import Draft, Situation, removal
from wardcast.monitors.engine.assessment import Limits, ModelInfo
from wardcast.monitors.engine.flags import Flag, FlagType
from wardcast.monitors.engine.measured import OutOfRange, ResultsOnly, past_limits, repeats_of
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.plan import default_draft
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.readings import Limit
from wardcast.record.state import ClinicalState
from wardcast.record.times import HOUR
from wardcast.record.wording import listed
from wardcast.settings import from_environment

HIGH = FlagType("hypermagnesemia_measured", "measured", "high")
LOW = FlagType("hypomagnesemia_measured", "measured", "low")
CRITICAL_REPEAT = 6 * HOUR
MODEL = ModelInfo(name="ranges", version="1", evidence="Fixed limits, which are wardcast's own. A site can set them.")

Level = Annotated[float, Field(gt=0, le=10, description="In mmol/L.")]


class MagnesiumSettings(BaseSettings):
    model_config = from_environment("magnesium")

    warning_low: Level = 0.4
    low: Level = 0.7
    high: Level = 1.0
    warning_high: Level = 2.0
    critical_high: Level = 4.0

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if not self.warning_low <= self.low < self.high <= self.warning_high <= self.critical_high:
            raise ValueError("Set warning_low <= low < high <= warning_high <= critical_high")
        return self


def _high(end: OutOfRange, state: ClinicalState) -> Iterator[Flag]:
    """Its message names the magnesium that can be stopped."""
    if result := end.flagged(state):
        uses = state.taking("magnesium_salt")
        names = [use.label for use in uses if use.courses or use.is_running] or ["any magnesium"]
        action = end.actions[end.severity(result)].format(drugs=listed(names))
        yield end.flag(state, result, action=action).naming(uses)


def _plan(situation: Situation) -> Draft:
    """A low is replaced in potassium's part of the plan, which has the protocol."""
    state, draft = situation.state, default_draft(situation)
    highs = [flag for flag in situation.assessment.flags if flag.code == HIGH.code and flag.severity != "info"]
    uses = [use for use in state.taking("magnesium_salt") if use.courses] if highs else []
    stops = [removal(state, "hold" if highs[0].is_doubtful else "stop", use, highs[0].message) for use in uses]
    return Draft([*draft.steps, *stops], draft.remarks)


class MagnesiumMonitor(Monitor):
    def __init__(self, settings: MagnesiumSettings | None = None) -> None:
        settings = settings or MagnesiumSettings()
        high = OutOfRange(
            HIGH,
            "magnesium",
            Limit("high", settings.high),
            {
                "info": "Review {drugs}.",
                "warning": "Stop {drugs}. Avoid magnesium laxatives and antacids, check creatinine, and recheck.",
                "critical": "Assess the patient now, with an ECG. Stop {drugs}, and consider calcium by vein.",
            },
            warning=settings.warning_high,
            critical=settings.critical_high,
            lingers_within=0.2,
            mild_is_caveat=True,
        )
        low = OutOfRange(
            LOW,
            "magnesium",
            Limit("low", settings.low),
            {
                "info": "Consider replacing it, above all if potassium is low.",
                "warning": "Replace magnesium, and check potassium, calcium and an ECG.",
            },
            warning=settings.warning_low,
            lingers_within=0.05,
            mild_is_caveat=True,
        )
        spec = MonitorSpec(
            name="magnesium",
            title="Magnesium",
            analyte="magnesium",
            limits=Limits(low=settings.low, high=settings.high),
            models=[MODEL],
            version=MODEL.version,
            fit=lambda question: ResultsOnly(question.state, "magnesium"),
            explain=ResultsOnly.explain,
            rules=[lambda fit: [*_high(high, fit.state), *high.lingering(fit.state)], low],
            measured=lambda state: [*_high(high, state), *past_limits(state, low)],
            schedule=lambda state: repeats_of(state, past_limits(state, high, low), CRITICAL_REPEAT),
            flags=[HIGH, LOW],
            planning=_plan,
            real_change=0.2,
        )
        super().__init__(spec, settings)
