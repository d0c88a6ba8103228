"""Parameters that several routes take."""

import re
from datetime import date
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Path
from pydantic import BeforeValidator, Field

from wardcast.api.examples import AS_OF
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.events import Moment, Strict, Text

LARGEST_ID = 2**63 - 1


def _restore_plus(text: Any) -> Any:
    """In a query, an offset's unescaped plus arrives as a space."""
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d(:?\d\d)?$)", r"\1+", text) if isinstance(text, str) else text


# The middleware leaves a path's %2F and %25 escaped, so that an id may hold a slash.
PathText = Annotated[Text, BeforeValidator(unquote)]
PatientId = Annotated[PathText, Path(description="The hospital's id for the patient.", examples=["p1"])]
RowId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
QueryTime = Annotated[Moment, BeforeValidator(_restore_plus)]
Day = Annotated[date, Field(ge=date(1971, 1, 1), le=date(2200, 1, 1))]
Position = Annotated[int, Field(ge=0, le=LARGEST_ID, description="The `next` of the page before.")]
Limit = Annotated[int, Field(ge=1, le=1000)]


class MonitorQuery(Strict):
    monitor: Text = Field(
        DEFAULT_MONITOR,
        description="potassium, kidney, magnesium, tacrolimus, hemoglobin, vancomycin, or a site's own.",
    )


class AsOfQuery(Strict):
    as_of: QueryTime | None = Field(None, description="Hides labs reported later. By default now.", examples=[AS_OF])
    known_at: QueryTime | None = Field(None, description="Uses only versions received by then. By default now.")


class TimeQuery(AsOfQuery, MonitorQuery):
    pass


class AdviceQuery(TimeQuery):
    drug: Text | None = Field(None, description="For potassium: by default the patient's MRA, or else spironolactone.")


class ForecastQuery(TimeQuery):
    horizon_hours: int | None = Field(None, ge=1, description="For potassium, 24 by default and at most 96.")
    model: Text | None = Field(None, description="For potassium, `adaptive` (the default) or `published`.")
