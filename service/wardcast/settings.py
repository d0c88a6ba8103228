"""The site's settings, from `WARDCAST_*` environment variables. Each monitor reads its own."""

import difflib
import os
from collections.abc import Iterable
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from wardcast.errors import InputError

PREFIX = "WARDCAST_"
RETIRED = {
    "WARDCAST_POTASSIUM_KEEP_RISK": "The forecast no longer takes away a tolerated dose. Unset it.",
}
"""Settings that have lost their meaning, each with its upgrade step."""


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _split_paths(value: Any) -> Any:
    """A path may hold spaces."""
    parts = value.replace(os.pathsep, ",").split(",") if isinstance(value, str) else value
    return [str(part).strip() for part in parts if str(part).strip()]


CommaSeparated = BeforeValidator(_split)


def from_environment(group: str = "") -> SettingsConfigDict:
    """How every group of settings is read: from `WARDCAST_<GROUP>_*`, where an empty variable means the default."""
    prefix = f"{PREFIX}{group.upper()}_" if group else PREFIX
    return SettingsConfigDict(env_prefix=prefix, env_ignore_empty=True, frozen=True, allow_inf_nan=False)


class Settings(BaseSettings):
    model_config = from_environment()

    database_url: str = Field("sqlite:///wardcast.db", repr=False)
    timezone: ZoneInfo | None = None
    rounds: Annotated[tuple[time, ...], NoDecode, CommaSeparated, Field(min_length=1)] = (time(0), time(11))
    rules_file: Path | None = None
    silent: bool = False
    background: bool = True
    public_url: str | None = None
    requests_per_minute: int = Field(30_000, ge=1, le=10**9)
    max_body_bytes: int = Field(8 * 2**20, ge=1024)
    max_patient_events: int = Field(100_000, ge=1)
    cached_events: int = Field(70_000, ge=0)
    keep_forecasts_days: int | None = Field(None, ge=1)
    webhooks_allow_http: bool = False
    monitor_files: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_split_paths)] = ()
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("rounds")
    @classmethod
    def _on_the_site_clock(cls, rounds: tuple[time, ...]) -> tuple[time, ...]:
        if any(clock.tzinfo for clock in rounds):
            raise ValueError("Write rounds on the site's clock, with no offset, such as 00:00,11:00")
        return rounds


def variables() -> dict[tuple[str, str], str]:
    """The environment variable for each class and field of the settings that have been imported."""
    return {
        (kind.__name__, field): f"{prefix}{field}".upper()
        for kind in BaseSettings.__subclasses__()
        if (prefix := kind.model_config.get("env_prefix", "")).startswith(PREFIX)
        for field in kind.model_fields
    }


def refuse_misspelt(names: Iterable[str]) -> None:
    """A threshold with a typo in its name would silently keep its default."""
    known = set(variables().values())
    groups = {name.split("_")[1] for (kind, _), name in variables().items() if kind != Settings.__name__}
    for name in sorted(name for name in map(str.upper, names) if name.startswith(PREFIX) and name not in known):
        if name in RETIRED:
            raise InputError(f"{name} is no longer a setting. {RETIRED[name]}")
        # Other names pass, since an orchestrator sets its own, such as WARDCAST_SERVICE_HOST.
        ratio = 0 if name.split("_")[1] in groups else 0.9
        if close := difflib.get_close_matches(name, known, 1, ratio):
            raise InputError(f"{name} is not a setting. The nearest is {close[0]}.")
