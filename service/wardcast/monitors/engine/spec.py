"""What a monitor declares. The engine in `monitor.py` does the rest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from typing_extensions import TypedDict

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.lazy import lazy
from wardcast.monitors.engine.actions import Draft, Situation
from wardcast.monitors.engine.advice import Decision
from wardcast.monitors.engine.assessment import Breakdown, LeftOut, Limits, ModelInfo, Posterior
from wardcast.monitors.engine.curve import Curve
from wardcast.monitors.engine.flags import (
    CANNOT_ASSESS,
    DOSAGE_UNSURE,
    RECORD_INCOMPLETE,
    RESULT_UNREADABLE,
    Flag,
    FlagType,
    Lingering,
)
from wardcast.monitors.engine.hazards import Check
from wardcast.monitors.engine.lockstep import Steps, stepwise
from wardcast.record.catalog import ANALYTES, Drug, measured_by
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest


@dataclass(slots=True)
class Explanation:
    """What an assessment rests on. What is left as None is taken from the spec."""

    results: Sequence[Result] = ()
    remarks: Mapping[Result, str] = field(default_factory=dict)
    """On any of `results`, or on the newest result."""
    doses: Sequence[Dose] = ()
    covariates: Mapping[str, float | str | None] = field(default_factory=dict)
    left_out: Sequence[LeftOut] = ()
    breakdowns: Sequence[Breakdown] = ()
    notes: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    posterior: Posterior | None = None
    model: ModelInfo | None = None
    limits: Limits | None = None
    modelled_classes: Sequence[str] | None = None
    risk: Mapping[str, float] | None = None
    """For a monitor whose target is not a range of single results."""


class Fitted(Protocol):
    """A monitor's model, fitted to one patient. Its rules read it."""

    @property
    def state(self) -> ClinicalState: ...

    @property
    def outcome(self) -> Curve | Flag:
        """The trajectory, which is empty for a monitor that forecasts nothing; or the flag that says why not."""


class NoDetails(TypedDict):
    """An empty object."""


class Question(NamedTuple):
    state: ClinicalState
    horizon_hours: int
    model: str


F = TypeVar("F", bound=Fitted)
Rule = Callable[[F], Iterable[Flag | Lingering]]


@dataclass(frozen=True, kw_only=True)
class MonitorSpec(Generic[F]):
    """Everything in it is pure: the same timeline gives the same answer, from any thread."""

    name: str
    title: str
    analyte: str
    limits: Limits
    models: Sequence[ModelInfo]
    """The default comes first."""
    version: str
    """Changes whenever posteriors do, so that stored ones are rebuilt."""
    fit: Callable[[Question], F | Steps[F]]
    """Never raises on a valid record, an empty one included. It may work in steps, as may `planning`."""
    explain: Callable[[F], Explanation]
    summarise: Callable[[F], Explanation] | None = None
    """Where `explain` is slow: the same without its results, doses, covariates, left_out, breakdowns and notes."""
    rules: Sequence[Rule[F]]
    measured: Callable[[ClinicalState], Iterable[Flag | Lingering]]
    """The flags that results raise with no model, for when the model has crashed."""
    flags: Sequence[FlagType]
    """All that its fit and its rules can raise, beside those that the engine raises for every monitor."""
    checks: Mapping[str, Check] = field(default_factory=dict)
    """Conditions that its rows of hazardous orders can name."""
    schedule: Callable[[ClinicalState], Sequence[DueTest]] | None = None
    """The tests that are due, the earliest first."""
    unreadable: FlagType = RESULT_UNREADABLE
    predict: Callable[[F, Array], Prediction | None] | None = None
    """For a backtest: new results at rising times within the horizon, or None where it gives no forecast."""
    dosing: Callable[[ClinicalState], Decision] | None = None
    dosing_of: Callable[[ClinicalState, Drug], Decision] | None = None
    """For a monitor that advises on several drugs, when one is named."""
    planning: Callable[[Situation], Draft | Steps[Draft]] | None = None
    """Its part of a plan. By default its hazardous orders are put right, and its critical flags are escalated."""
    details: type = NoDetails
    advice_details: type = NoDetails
    """With `details`, the `TypedDict`s that the OpenAPI spec gives for this monitor's answers."""
    risks: tuple[str, str] = ("above_range", "below_range")
    covariates: tuple[str, ...] = ()
    """The other analytes that its model reads."""
    drug_classes: tuple[str, ...] = ()
    """The catalog classes whose doses a chart shows, and whose draft orders concern this monitor."""
    watches: Callable[[ClinicalState], bool] | None = None
    """Whether to assess a patient at each write and round. By default, once they have a result."""
    takes_unnamed_items: bool = False
    """Whether it alerts on an item that was not taken in and may be any test or drug. One monitor should."""
    needs_enrolment: bool = False
    """If so, the service runs it only for patients whose `monitors` name it."""
    screens_everyone: bool = False
    """If so, its rules also run for patients who are not enrolled, and its fit must refuse to forecast for them."""
    can_be_calibrated: bool = False
    """Whether `wardcast calibrate` fits its model to a site."""
    warm: Callable[[], object] | None = None
    """Compiles and loads whatever the first request would otherwise wait for."""
    default_horizon_hours: int = 24
    max_horizon_hours: int = 96
    chart_history_hours: int = 14 * 24
    real_change: float = 0.07
    """How far a measured value must move, as a share of its limit, to be more than noise: 0.39 mmol/L at 5.5."""

    def fitting(self, question: Question) -> Steps[F]:
        return stepwise(self.fit(question))

    @lazy
    def analytes(self) -> tuple[str, ...]:
        """Those whose results it reads as its own, the main one first."""
        return measured_by(self.analyte)

    @property
    def unit(self) -> str:
        return ANALYTES[self.analyte].unit

    @lazy
    def model_names(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.models)

    @lazy
    def flag_types(self) -> Mapping[str, FlagType]:
        return {
            each.code: each for each in (*self.flags, CANNOT_ASSESS, RECORD_INCOMPLETE, DOSAGE_UNSURE, self.unreadable)
        }
