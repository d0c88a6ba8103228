"""Flags, and the declarations that they are raised from. A code is only a name: nothing reads its spelling."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from wardcast.monitors.engine.answer import Answer
from wardcast.record.readings import Side
from wardcast.record.results import Result

Severity = Literal["info", "warning", "critical"]
SEVERITY_RANK: dict[str, int] = {"info": 1, "warning": 2, "critical": 3}

Kind = Literal["measured", "missing_data", "order", "predicted", "test_due", "scope"]
"""What a flag rests on. Flags of one severity are listed in this order."""
_KIND_ORDER = {kind: place for place, kind in enumerate(get_args(Kind))}

ANY_ON_ITS_SIDE = "*"
"""In `covered_by`: any measured flag or hazardous order on the same side."""


class Flag(Answer):
    code: str
    severity: Severity
    title: str = Field(description="The reason in a few words, for a list.")
    message: str = Field(description="What the flag rests on, and what to do.")
    caveat: bool = Field(False, description="It only qualifies the answer, so it opens no alert and ranks nobody.")
    kind: Kind | None = Field(None, description="What it rests on. Forecasts that version 0.1 served have none.")
    side: Side | None = Field(None, description="Whether it is about a level that is too high or too low.")
    topic: str = Field("", exclude=True)
    stage: int | None = Field(None, exclude=True)
    excess: float | None = Field(None, exclude=True, description="How far a result is past its limit, as a share.")
    risk: float | None = Field(None, exclude=True, description="The chance that a predicted flag states.")
    result: SkipJsonSchema[Result | None] = Field(None, exclude=True, description="The result that it quotes.")
    is_doubtful: bool = Field(False, exclude=True, description="Whether its severity rests on a doubtful result.")
    at: float | None = Field(None, exclude=True, description="When its result was taken, or its order began.")
    cause: str = Field("", exclude=True, description="Differs when the flag is raised by other results or orders.")
    repeat_within: float | None = Field(None, exclude=True, description="Seconds, after which an answer lapses.")
    ordered_at: float | None = Field(None, exclude=True, description="When the newest order behind it began.")
    test: str | None = Field(None, exclude=True, description="The analyte that it asks for, if not the usual one.")
    is_failure: bool = Field(False, exclude=True, description="For `cannot_assess`, which is otherwise a caveat.")
    covered_by: tuple[str, ...] = Field((), exclude=True, description="Codes whose alert would have the same cause.")

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def resting_on(self, result: Result, is_doubtful: bool = False) -> Self:
        return self.changed(result=result, is_doubtful=is_doubtful, at=result.time, cause=f"{result.key} {is_doubtful}")


@dataclass(frozen=True)
class FlagType:
    code: str
    kind: Kind
    side: Side | None = None
    stage: int | None = None
    """From 0, for the stages of one condition."""
    first_stage: "FlagType | None" = None
    """The stages of one condition share an alert, which escalates."""
    voids_what_ifs: bool = False
    """Whether it says, above `info`, that the model leaves out an effect that would decide a comparison."""
    withholdable: bool = False
    """Whether a trial or a targeting policy may withhold its alert, and then never when it is critical."""
    test: str | None = None
    """The analyte that it asks for, if not the monitor's own."""
    ends_with_stay: bool = False
    """For a measured high that, unlike most, ends with the discharge."""
    names_drugs: bool = False
    """Whether its message says what to do about each drug, so that hazardous orders on its side need no other alert."""

    @property
    def outlives_stay(self) -> bool:
        return self.kind == "measured" and self.side == "high" and not self.ends_with_stay

    @property
    def topic(self) -> str:
        """A patient has one alert at a time for each monitor and topic."""
        return (self.first_stage or self).code

    def flag(
        self, severity: Severity, title: str, message: str, *, caveat: bool = False, excess: float | None = None
    ) -> Flag:
        return Flag(
            code=self.code,
            severity=severity,
            title=title,
            message=message,
            caveat=caveat,
            kind=self.kind,
            side=self.side,
            topic=self.topic,
            stage=self.stage,
            test=self.test,
            excess=excess,
        )


class Lingering(NamedTuple):
    """What a rule gives for a flag that is down, but so near that its open alert should stay open."""

    type: FlagType


CANNOT_ASSESS = FlagType("cannot_assess", "missing_data")
RECORD_INCOMPLETE = FlagType("record_incomplete", "missing_data")
DOSAGE_UNSURE = FlagType("dosage_unsure", "missing_data")
RESULT_UNREADABLE = FlagType("result_unreadable", "missing_data")
OVERDUE = FlagType("lab_overdue", "test_due", withholdable=True)


def failure(title: str, message: str, severity: Severity = "warning") -> Flag:
    """The `cannot_assess` of a model that should have answered, which alone opens an alert."""
    return CANNOT_ASSESS.flag(severity, title, message).changed(is_failure=True)


def in_order(flags: Iterable[Flag]) -> list[Flag]:
    return sorted(flags, key=lambda flag: (-SEVERITY_RANK[flag.severity], _KIND_ORDER.get(flag.kind, 0)))
