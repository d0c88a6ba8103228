"""What a site may set."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource

from wardcast.settings import from_environment


class TacrolimusSettings(BaseSettings):
    model_config = from_environment("tacrolimus")

    low: float = Field(5.0, ge=2, le=15, description="The bottom of the trough range, in ng/mL.")
    high: float = Field(10.0, ge=3, le=15, description="The top of the trough range, in ng/mL.")
    transplant_low: float = Field(3.0, gt=0, le=20)
    flag_probability: float = Field(0.5, ge=0.2, le=0.95, description="Of a trough out of range, to raise a flag.")
    nonexpresser_share: float = Field(0.6, gt=0, lt=1, description="Of CYP3A5 *3/*3 among the site's patients.")
    ensemble: Path | None = Field(None, description="A model file from `wardcast ensemble`.")

    @classmethod
    def around(cls, low: float, high: float) -> Self:
        """With a model file's range for each end that the environment does not set."""
        given = EnvSettingsSource(cls)()
        return cls(**{"low": low, "high": high, **given})

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError("WARDCAST_TACROLIMUS_LOW must be below WARDCAST_TACROLIMUS_HIGH")
        return self
