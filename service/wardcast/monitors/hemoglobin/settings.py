"""A site's target zone and safety rules."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings

from wardcast.settings import from_environment

Level = Annotated[float, Field(ge=5, le=15, description="In g/dL.")]
Sizes = Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1, max_length=200)]

# Epoetin is drawn from a vial. The others are one syringe or two.
EPOETIN_IU = (
    *range(400, 1000, 100),
    *range(1000, 3000, 200),
    *range(3000, 6000, 500),
    *range(6000, 12000, 1000),
    *range(12000, 30001, 2000),
)
DARBEPOETIN_MCG = (10, 20, 25, 30, 35, 40, 50, 60, 70, 80, 100, 120, 140, 160, 200, 250, 300)
METHOXY_PEG_MCG = (30, 50, 60, 75, 80, 100, 120, 150, 180, 200, 250, 300, 360)


class HemoglobinSettings(BaseSettings):
    model_config = from_environment("hemoglobin")

    target_low: Level = 10.0
    target_high: Level = 11.0
    interrupt_above: Level = 12.0
    critical_low: Level = 7.0
    critical_high: Level = 13.0
    fastest_rise: float = Field(1.0, gt=0, le=3, description="In g/dL over two weeks.")
    reduction: float = Field(0.25, gt=0, lt=1, description="The least cut after a fast rise or an interruption.")
    largest_increase: float = Field(0.25, gt=0, le=1)
    days_between_increases: float = Field(28, ge=7, le=84)
    max_weekly_iu: float = Field(30_000, gt=0, description="As epoetin; a microgram of the others counts as 200 IU.")
    low_ferritin: float = Field(200, ge=0, le=1000, description="In ng/mL.")
    low_transferrin_saturation: float = Field(20, ge=0, le=50, description="In percent.")
    min_results: int = Field(6, ge=4, le=52)
    min_history_days: float = Field(56, ge=28, le=300)
    controller: Literal["cvar", "zone"] = "cvar"
    advice_model: Literal["adaptive", "arx"] = "adaptive"
    epoetin_doses: Sizes = EPOETIN_IU
    darbepoetin_doses: Sizes = DARBEPOETIN_MCG
    methoxy_peg_epoetin_beta_doses: Sizes = METHOXY_PEG_MCG

    @model_validator(mode="after")
    def _levels_ascend(self) -> Self:
        if not self.critical_low < self.target_low < self.target_high <= self.interrupt_above <= self.critical_high:
            raise ValueError("Set critical_low < target_low < target_high <= interrupt_above <= critical_high")
        return self

    def doses_of(self, drug: str) -> tuple[float, ...]:
        sizes: tuple[float, ...] = getattr(self, f"{drug}_doses")
        return sizes
