"""The adaptive forecaster's population values, as a model file holds them. `terms.py` says what each multiplies.

A value that a file of wardcast 0.1 lacks has a default, with which the model is as it was then.
"""

import logging
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from wardcast.monitors.model_file import ModelFile

KIND = "potassium"
RETIRED = ("drugs", "level.falling", "noise.doubt")
SHIPPED = Path(__file__).with_name("model.json")

Effect = Annotated[float, Field(ge=-1, le=1)]
Raises = Annotated[float, Field(ge=0, le=1)]
Lowers = Annotated[float, Field(ge=-1, le=0)]
Slope = Annotated[float, Field(ge=-4, le=4)]
Hours = Annotated[float, Field(ge=0.5, le=1000)]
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
    hemolysed: Raises
    blood_gas: Effect
    hyperglycemia: Raises
    acidosis: Raises
    urea: Effect = 0.0
    sodium: Effect = 0.0


class Course(Section):
    low: Annotated[float, Field(ge=0, le=0.4)] = 0.0
    replacement: Lowers = 0.0
    urea: Effect = 0.0
    lactate: Effect = 0.0


class Reversion(Section):
    log_egfr: Slope = 0.0
    arrival: Slope = 0.0


class Spread(Section):
    low: Slope = 0.0
    spike: Slope = 0.0
    hyperglycemia: Effect = 0.0
    lactate: Effect = 0.0
    kidney_unknown: Raises = 0.18


class Shapes(Section):
    """The terms' time constants, and their thresholds in each analyte's own unit."""

    arrival_hours: Hours = 12.0
    unsettled_hours: Hours = 48.0
    decline_hours: Hours = 72.0
    shift_hours: Hours = 6.0
    spike_hours: Hours = 3.0
    course_hours: Hours = 6.0
    lactate_hours: Hours = 48.0
    spike_above: Annotated[float, Field(ge=5, le=7)] = 5.5
    high_above: Annotated[float, Field(ge=4, le=6)] = 4.5
    low_below: Annotated[float, Field(ge=3, le=4.5)] = 4.0
    glucose_above: Annotated[float, Field(ge=120, le=400)] = 175.0
    bicarbonate_below: Annotated[float, Field(ge=12, le=26)] = 22.0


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
    fresh_hours: Hours = 3.0
    scale_memory: Annotated[float, Field(ge=0.3, le=1)] = 0.9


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


class BetweenPatient(Section):
    """Variances of the QSP model's etas, which both forecasters use."""

    k_intake: Variance
    na_intake: Variance
    v_ecf: Variance
    mr: Variance
    hyperaldo: Variance


class PotassiumValues(Section):
    level: Level
    course: Course = Course()
    reversion: Reversion = Reversion()
    spread: Spread = Spread()
    shapes: Shapes = Shapes()
    drift: Drift
    steady: Steady
    noise: Noise
    omega_variances: BetweenPatient
    set_aside: tuple[str, ...] = Field((), exclude=True)
    """What a file of wardcast 0.1 held that is no longer used."""

    @model_validator(mode="before")
    @classmethod
    def _without_the_retired(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        kept, found = {name: dict(part) if isinstance(part, dict) else part for name, part in values.items()}, []
        for path in RETIRED:
            section, _, name = path.rpartition(".")
            if isinstance(holder := kept.get(section) if section else kept, dict) and name in holder:
                del holder[name]
                found.append(path)
        return kept | {"set_aside": tuple(found)}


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
