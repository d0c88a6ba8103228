"""What a monitor says about a patient. Every interface and page is drawn from these shapes."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, InstanceOf, SkipValidation
from pydantic.json_schema import SkipJsonSchema

from wardcast.monitors.engine.answer import Answer, empty
from wardcast.monitors.engine.curve import NO_CURVE, Curve, Point
from wardcast.monitors.engine.flags import Flag
from wardcast.record.testing import DueTest


class ModelInfo(Answer):
    name: str
    version: str
    evidence: str = Field(description="How well founded the model is.")


class Limits(Answer):
    low: float | None = None
    high: float | None = None


class UsedResult(Answer):
    id: str
    analyte: str
    time: datetime
    value: float
    unit: str
    comparator: str | None = None
    note: str | None = None


class UsedDose(Answer):
    drug: str
    time: datetime
    amount: float | None
    unit: str | None
    route: str | None
    status: Literal["given", "assumed", "planned"]


class Inputs(Answer):
    results: list[UsedResult] = empty(list)
    doses: list[UsedDose] = empty(list, "Doses that were charted as given, and those planned.")
    covariates: dict[str, float | str | None] = empty(dict)


class LeftOut(Answer):
    what: str
    why: str


class Contribution(Answer):
    name: str
    amount: float


class Breakdown(Answer):
    """A prediction as a sum: `start` plus the contributions is `total`, in the assessment's unit."""

    title: str
    time: datetime | None = None
    start_name: str
    start: float
    contributions: list[Contribution]
    total: float


class Posterior(Answer):
    """A patient's fitted state. It depends on the visible events alone, never on the time of asking."""

    model: ModelInfo
    eta: dict[str, float]
    covariance: list[list[float]]
    results_fitted: int
    last_result_at: datetime | None = None
    state: dict[str, Any] = empty(dict, "What else the model keeps, such as the drift.")


class Assessment(Answer):
    monitor: str
    as_of: datetime
    horizon_hours: int
    model: ModelInfo
    unit: str
    limits: Limits
    latest: UsedResult | None = Field(description="The newest result, however old.")
    trajectory: list[Point] = Field(description="Empty under `cannot_assess`.")
    peak: Point | None = None
    trough: Point | None = None
    risk: dict[str, float] | None = Field(
        description="Null if the patient cannot be assessed, and empty for a monitor that forecasts nothing."
    )
    flags: list[Flag] = Field(description="The most severe first.")
    inputs: Inputs = Inputs()
    assumed_doses: list[UsedDose] = empty(list, "Scheduled in the past, not charted, and counted as given.")
    left_out: list[LeftOut] = empty(list)
    breakdowns: list[Breakdown] = empty(list)
    notes: list[str] = empty(list)
    details: dict[str, Any] = empty(dict, "What is particular to this monitor.")
    curve: SkipJsonSchema[InstanceOf[Curve]] = Field(default_factory=lambda: NO_CURVE, exclude=True)
    """The trajectory's numbers. An assessment that is not explained has these, and no points."""
    lingering: frozenset[str] = Field(
        frozenset(), exclude=True, description="Flags not raised, but so near that an open alert should stay open."
    )
    sound_risk: float = Field(0.0, exclude=True, description="The highest risk without the newest, doubtful results.")
    tests_due: SkipJsonSchema[SkipValidation[tuple[DueTest, ...]]] = Field((), exclude=True)
    posterior: Posterior | None = Field(None, exclude=True)
    has_failed: bool = Field(False, exclude=True, description="The monitor crashed, so no flag can be said to be down.")

    @property
    def last_judged(self) -> Point | None:
        """The last point that the limits apply to, which for a drug's level is a trough; or else the last."""
        judged = [point for point in self.trajectory if point.p_above is not None] or self.trajectory
        return judged[-1] if judged else None


class DoseOption(Answer):
    label: str
    drug: str
    dose: float = Field(description="Zero means no dose.")
    unit: str
    every_hours: float | None
    figures: dict[str, float] = empty(dict, "Risks and levels expected on this option.")
    ruled_out_by: str | None = None


class Advice(Answer):
    monitor: str
    as_of: datetime
    model: ModelInfo
    summary: str
    advised: DoseOption | None = Field(description="Null when no advice can be given; `summary` says why.")
    decided_by: str | None = None
    reasons: list[str] = empty(list)
    next_sample_at: datetime | None = None
    options: list[DoseOption] = empty(list)
    details: dict[str, Any] = empty(dict)
