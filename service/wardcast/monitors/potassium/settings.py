"""What a site can set, as `WARDCAST_POTASSIUM_*` variables. Levels are in mmol/L."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings

from wardcast.settings import from_environment

Level = Annotated[float, Field(ge=1.5, le=10)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Hours = Annotated[float, Field(gt=0, le=24 * 366)]
Egfr = Annotated[float, Field(ge=0, le=150)]


class PotassiumSettings(BaseSettings):
    model_config = from_environment("potassium")

    model_file: Path | None = None
    protocol_file: Path | None = None

    high: Level = 5.5
    critical_high: Level = 6.0
    low: Level = 3.5
    warning_low: Level = 3.3
    critical_low: Level = 3.0
    resolution: Annotated[float, Field(ge=0.001, le=0.1)] = 0.1
    high_risk: Probability = 0.10
    start_risk: Probability = 0.20
    low_risk: Probability = 0.30
    look_ahead_hours: Annotated[int, Field(ge=0, le=336)] = 168

    load_meq: Annotated[float, Field(gt=0)] = 100
    load_egfr: Egfr = 30

    overdue_hours: Hours = 48
    steady_overdue_hours: Hours = 168
    critical_repeat_hours: Hours = 6
    overdue_level: Level = 5.0
    overdue_egfr: Egfr = 30
    stale_hours: Annotated[float, Field(gt=0, le=24 * 14)] = 72
    egfr_stale_hours: Hours = 168
    rebound_hours: Annotated[float, Field(gt=0, le=24)] = 6

    scope_age_years: Annotated[float, Field(ge=0, le=130)] = 18
    scope_egfr: Egfr = 15
    scope_daily_mg: Annotated[float, Field(gt=0)] = 100

    rule_set: Literal["us_label", "acc_aha", "esc"] = "us_label"
    advice_risk: Probability | None = None
    """From this risk of a high result, a rise of an MRA is held back; by default from `start_risk`."""

    surprise_probability: Probability = 0.02
    linger_margin: Annotated[float, Field(ge=0, le=1)] = 0.2
    linger_risk_share: Annotated[float, Field(gt=0, le=1)] = 0.7

    @property
    def edges(self) -> tuple[float, float]:
        """The levels past which a result, once the lab has rounded it, is low and high: by default 3.45 and 5.55."""
        low, high = (round(limit / self.resolution, 6) for limit in (self.low, self.high))
        return (math.ceil(low) - 0.5) * self.resolution, (math.floor(high) + 0.5) * self.resolution

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if not self.critical_low <= self.low < self.high <= self.critical_high:
            raise ValueError("WARDCAST_POTASSIUM_CRITICAL_LOW, _LOW, _HIGH and _CRITICAL_HIGH must rise in that order")
        return self
