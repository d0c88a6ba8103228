"""The adaptive forecaster's population values, as a model file holds them. Effects are on ln(potassium)."""

import logging
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from wardcast.monitors.model_file import ModelFile

KIND = "potassium"
SHIPPED = Path(__file__).with_name("model.json")

Effect = Annotated[float, Field(ge=-1, le=1)]
Raises = Annotated[float, Field(ge=0, le=1)]
Lowers = Annotated[float, Field(ge=-1, le=0)]
Sd = Annotated[float, Field(ge=0.001, le=1)]
Variance = Annotated[float, Field(gt=0, le=2)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Level(Section):
    intercept: Annotated[float, Field(ge=1, le=1.8)]
    log_egfr: Effect
    egfr_decline: Raises
    arrival: Effect
    spike: Annotated[float, Field(ge=0, le=0.8)]
    falling: Lowers
    hemolysed: Raises
    blood_gas: Effect
    hyperglycemia: Raises
    acidosis: Raises


class Drift(Section):
    """`log_egfr` and `unsettled` are slopes of the logarithm of its SD, and `after_high` of its relative variance."""

    lasting_sd: Sd
    passing_sd: Sd
    passing_hours: Annotated[float, Field(ge=6, le=1000)]
    hours_per_result: Annotated[float, Field(ge=0, le=72)]
    scale_prior_results: Annotated[float, Field(ge=2, le=1000)]
    log_egfr: Effect
    after_high: Annotated[float, Field(ge=0, le=40)]
    unsettled: Raises


class Steady(Section):
    """The few patients who stay at a level of their own."""

    share: Annotated[float, Field(ge=0.001, le=0.5)]
    lasting_sd: Sd
    passing_sd: Sd


class Noise(Section):
    """A hemolysed sample and a blood gas have a further SD."""

    sd: Sd
    log_egfr: Effect
    hemolysed_sd: Sd
    blood_gas_sd: Sd
    doubt: Annotated[float, Field(ge=0, le=4)]


class BetweenPatient(Section):
    """Variances of the QSP model's etas, which both forecasters use."""

    k_intake: Variance
    na_intake: Variance
    v_ecf: Variance
    mr: Variance
    hyperaldo: Variance


class PotassiumValues(Section):
    level: Level
    drift: Drift
    steady: Steady
    noise: Noise
    omega_variances: BetweenPatient
    set_aside: tuple[str, ...] = Field((), exclude=True)
    """What a file of wardcast 0.1 held that is no longer used."""

    @model_validator(mode="before")
    @classmethod
    def _without_drug_effects(cls, values: Any) -> Any:
        if isinstance(values, dict) and "drugs" in values:
            return {name: value for name, value in values.items() if name != "drugs"} | {"set_aside": ("drugs",)}
        return values


PotassiumModelFile = ModelFile[PotassiumValues]


def read_model(path: Path | None = None) -> ModelFile[PotassiumValues]:
    """A site's model file, or by default the shipped one."""
    file = PotassiumModelFile.read(path or SHIPPED, kind=KIND)
    if file.values.set_aside:
        logging.getLogger(__name__).warning(
            "%s is from wardcast 0.1. Set aside: %s. Drug effects now come from trials, and its other values are "
            "kept. Run `wardcast calibrate` again to fit the newer terms.",
            path,
            ", ".join(file.values.set_aside),
        )
    return file


def numbers(section: Section) -> list[float]:
    return [value for _, value in section]
