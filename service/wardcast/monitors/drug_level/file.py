"""A model file: what to estimate, and under `[monitor]` how to serve it. It is data, and is never executed."""

import hashlib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from wardcast.inference.model import Effect, PopulationModel, SettingError
from wardcast.record.events import Strict, Text

MOST_EVIDENCE = 5000


def _is_a_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{1,29}", name):
        raise ValueError("use 2 to 30 of the letters a to z, digits and underscores, starting with a letter")
    return name


Name = Annotated[str, AfterValidator(_is_a_name)]
Positive = Annotated[float, Field(gt=0, le=1e9, strict=True)]
Aliases = Annotated[tuple[Text, ...], Field(max_length=200)]
Route = Literal["oral", "iv", "subcutaneous", "intramuscular", "rectal"]


class DrugSection(Strict):
    """A drug that the catalog lacks is added to it."""

    name: Name
    unit: Text = "mg"
    names: Aliases = ()
    route: Route
    """The one that the model describes, and that a dose with no stated route is taken to have."""
    unabsorbed_routes: tuple[Route, ...] = ()
    infused_per_hour: Positive | None = None
    """For a dose by vein of no stated length. Without it, such a dose is a bolus."""


class AnalyteSection(Strict):
    name: Name
    unit: Text
    names: Aliases = ()
    factors: dict[Text, Positive] = Field({}, max_length=20)
    """For each further unit, what one of it is in `unit`."""
    scale: Positive | None = None
    """The level that one unit of the drug in a litre gives. It follows from the units where both are of mass."""


class Target(Strict):
    """At steady state. An AUC is over 24 hours, in the analyte's unit times hours."""

    measure: Literal["trough", "peak", "auc"]
    low: Positive
    high: Positive

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise SettingError("it must be below `high`", "low")
        return self


class Levels(Strict):
    """For a trough target, the two ends of the range default to the target's."""

    low_trough: Positive | None = None
    high_trough: Positive | None = None
    critical_trough: Positive
    critical_peak: Positive | None = None
    """For a level at any time. By default, twice the critical trough, or twice the top of a peak target."""
    trough_from_share: Annotated[float, Field(ge=0.5, le=0.95)] = 0.6
    """Of the dosing interval."""
    distribution_hours: Annotated[float, Field(ge=0, le=48)] = 0.0
    """A level drawn sooner than this after a dose has ended is not fitted."""
    first_within_hours: Annotated[float, Field(ge=1, le=24 * 90)] = 72.0
    stale_after_days: Annotated[float, Field(ge=1, le=180)] = 7.0


class Doses(Strict):
    """Advice chooses among every amount at every interval."""

    amounts: Annotated[tuple[Positive, ...], Field(min_length=1, max_length=40)]
    every_hours: Annotated[tuple[Annotated[float, Field(ge=1, le=336)], ...], Field(min_length=1, max_length=8)]
    most_daily: Positive | None = None


class CreatinineClearance(Strict):
    """How the model's authors adjusted Cockcroft and Gault's formula."""

    most: Positive | None = None
    round_up_above_age: Positive | None = None
    """Above this age, a creatinine under 1 mg/dL counts as 1."""


class MonitorSection(Strict):
    name: Name
    title: Text
    evidence: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MOST_EVIDENCE)]
    drug: DrugSection
    analyte: AnalyteSection
    target: Target
    levels: Levels | None = None
    doses: Doses
    creatinine_clearance: CreatinineClearance = CreatinineClearance()


class Specification(PopulationModel):
    model: str
    occasions: Annotated[float, Field(gt=0)] | str = "occ"
    """The column that numbers the occasions, or the length of each in the data's unit of time."""
    carry_covariates: Literal["forward", "backward"] = "forward"
    """A row's covariates hold from that row on, or, as in NONMEM, from the row before."""
    candidates: tuple[Effect, ...] = Field(default=(), max_length=100)
    monitor: MonitorSection | None = None

    @field_validator("effects", "candidates")
    @classmethod
    def _in_lower_case(cls, effects: tuple[Effect, ...]) -> tuple[Effect, ...]:
        return tuple(effect.model_copy(update={"covariate": effect.covariate.casefold()}) for effect in effects)

    @property
    def statistical(self) -> PopulationModel:
        return PopulationModel(**{name: getattr(self, name) for name in PopulationModel.model_fields})

    @property
    def served(self) -> MonitorSection:
        if self.monitor is None:
            raise SettingError("a monitor needs this section. `wardcast models vancomycin` prints one", "monitor")
        return self.monitor

    @property
    def version(self) -> str:
        """A digest of the content, so that no edit can keep an old version."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def holding(self, values: dict[str, float]) -> Self:
        """With those of these parameters that it leaves out, each fixed at its value."""
        held: dict[str, Any] = {name: {"typical": {"value": value, "fixed": True}} for name, value in values.items()}
        missing = {name: each for name, each in held.items() if name not in self.parameters}
        return self.model_validate(dict(self) | {"parameters": self.parameters | missing})
