"""Flags, and the declarations that they are raised from. A code is only a name: nothing reads its spelling."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from wardcast.monitors.engine.answer import Answer
from wardcast.record.catalog import ANALYTES
from wardcast.record.medication import Use
from wardcast.record.readings import Side
from wardcast.record.results import Result

Severity = Literal["info", "warning", "critical"]
SEVERITY_RANK: dict[str, int] = {"info": 1, "warning": 2, "critical": 3}

Kind = Literal["measured", "missing_data", "order", "predicted", "test_due", "scope"]
"""What a flag rests on. Flags of one severity are listed in this order."""
_KIND_ORDER = {kind: place for place, kind in enumerate(get_args(Kind))}

ANY_ON_ITS_SIDE = "*"
"""In `covered_by`: any measured flag or hazardous order on the same side."""

DOSE_GROWS_BY, RISK_GROWS_BY, RESULT_MOVES_BY = 0.1, 0.1, 0.07


class Ground(NamedTuple):
    """One thing behind a flag. An answer holds until the flag has a new ground, or one has passed `worse_above`."""

    name: str
    size: float = 0.0
    worse_above: float = 0.0
    is_drug: bool = False

    @classmethod
    def of_amount(cls, name: str, amount: float) -> Self:
        return cls(name, amount, amount * (1 + DOSE_GROWS_BY))

    @classmethod
    def of_drug(cls, use: Use) -> Self:
        return cls.of_amount(use.drug.label, use.highest_dose)._replace(is_drug=True)

    @classmethod
    def of_result(cls, result: Result, side: Side) -> Self:
        analyte, size = ANALYTES[result.analyte], result.value if side == "high" else -result.value
        step = result.value * min(RESULT_MOVES_BY, analyte.agrees_within)
        return cls(f"a {side} {analyte.measures.replace('_', ' ')}", size, size + step)

    @classmethod
    def of_risk(cls, risk: float, side: Side | None) -> Self:
        """It is worse once it has doubled and grown by 10 points."""
        return cls(f"the risk of a {side or 'wrong'} level", risk, max(2 * risk, risk + RISK_GROWS_BY) - 1e-9)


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
    lead: str = Field("", exclude=True, description="What to do, which begins the message unless it is covered.")
    grounds: SkipJsonSchema[tuple[Ground, ...]] = Field((), exclude=True, description="What an answer is given for.")

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def grounded_on(self, grounds: Iterable[Ground]) -> Self:
        return self.changed(grounds=(*self.grounds, *grounds))

    def naming(self, uses: Iterable[Use]) -> Self:
        """With the drugs that make it worse, so that a new one or a higher dose ends an answer."""
        return self.grounded_on(map(Ground.of_drug, uses))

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
    names_drugs: tuple[str, ...] = ()
    """The classes of drug that its message deals with, whose hazardous orders on its side need no other alert."""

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
