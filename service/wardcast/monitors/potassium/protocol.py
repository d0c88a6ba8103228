"""The replacement protocol: a versioned file that a site can replace with its own."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wardcast.inference.model import SettingError
from wardcast.monitors.toml_file import read_toml
from wardcast.record.catalog import DRUGS
from wardcast.record.events import Number, Strict, Text

SHIPPED = Path(__file__).with_suffix(".toml")
MAGNESIUM_AN_HOUR, MAGNESIUM_A_DAY = 16, 80
"""In mmol. A file that goes beyond these is taken to have a slip."""

Route = Literal["oral", "iv"]
Level = Annotated[Number, Field(ge=1.5, le=5)]
Amount = Annotated[Number, Field(ge=1, le=400)]
Hours = Annotated[Number, Field(ge=0.5, le=168)]
Egfr = Annotated[Number, Field(ge=0, le=90)]


def _check_salt(name: str, kind: str, routes: Sequence[Route]) -> None:
    salts = [drug for drug in DRUGS.values() if kind in drug.classes and drug.factor("mmol") == 1]
    if name not in (names := [drug.name for drug in salts if set(routes) <= set(drug.routes)]):
        raise SettingError(f"use one of {', '.join(names)}", "drug")


def _check_rising(levels: Sequence[float]) -> None:
    for place, (one, following) in enumerate(pairwise(levels), 1):
        if one >= following:
            raise SettingError("list the bands from the lowest level up", "band", place, "below")


class Band(Strict):
    below: Level
    least: Amount
    most: Amount
    route: Route
    retest_hours: Hours
    ecg: bool = False
    escalate: bool = False


class Potassium(Strict):
    drug: Text
    target: Level
    target_at_risk: Level
    largest_dose: Annotated[Amount, Field(le=60)]
    most_a_day: Amount
    most_an_hour_by_vein: Annotated[Amount, Field(le=40)]
    most_a_litre: Amount
    usual_dose: Amount
    dose_step: Annotated[Amount, Field(ge=4)]
    every_hours_by_mouth: Annotated[Hours, Field(ge=1, le=24)]
    halve_below_egfr: Egfr
    cautious_below_egfr: Egfr
    cautious_after_high_hours: Hours
    cautious_below: Level
    cautious_amount: Amount
    insulin_retest_hours: Hours
    band: Annotated[tuple[Band, ...], Field(min_length=1, max_length=20)]

    @property
    def band_most(self) -> float:
        return max(self.cautious_amount, *(band.most for band in self.band))

    def band_of(self, level: float) -> Band:
        return next(band for band in self.band if level < band.below)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _check_salt(self.drug, "potassium_salt", ["iv", *(band.route for band in self.band)])
        _check_rising([band.below for band in self.band])
        if not self.target <= self.target_at_risk <= self.band[-1].below:
            raise SettingError("it must lie from `target` up to the last band's level", "target_at_risk")
        if not self.dose_step <= self.usual_dose <= self.largest_dose:
            raise SettingError("it must lie from `dose_step` up to `largest_dose`", "usual_dose")
        if not self.dose_step <= self.cautious_amount <= self.largest_dose:
            raise SettingError("it must lie from `dose_step` up to `largest_dose`", "cautious_amount")
        for place, band in enumerate(self.band):
            if not self.dose_step <= band.least <= band.most <= self.most_a_day:
                why = "`dose_step`, `least`, `most` and `most_a_day` must rise in that order"
                raise SettingError(why, "band", place, "most")
            if band.most // self.dose_step * self.dose_step < band.least:
                raise SettingError("no multiple of `dose_step` lies from `least` up to it", "band", place, "most")
        return self


class MagnesiumBand(Strict):
    below: Annotated[Number, Field(gt=0, le=1)]
    drug: Text
    route: Route
    dose: Annotated[Amount, Field(le=40)]
    every_hours: Annotated[Hours, Field(ge=4, le=24)] = 24
    doses: Annotated[int, Field(ge=1, le=60, strict=True)] = 1
    over_hours: Hours | None = None
    retest_hours: Hours
    whatever_the_potassium: bool = False

    @property
    def doses_a_day(self) -> int:
        return min(self.doses, math.ceil(24 / self.every_hours))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _check_salt(self.drug, "magnesium_salt", [self.route])
        if (self.route == "iv") != (self.over_hours is not None) or (self.over_hours or 0) > self.every_hours:
            raise SettingError("a dose by vein, and no other, needs `over_hours`, up to `every_hours`", "route")
        if self.over_hours and self.dose / self.over_hours > MAGNESIUM_AN_HOUR:
            raise SettingError(f"that is faster than {MAGNESIUM_AN_HOUR} mmol an hour", "over_hours")
        if self.dose * self.doses_a_day > MAGNESIUM_A_DAY:
            raise SettingError(f"that comes to more than {MAGNESIUM_A_DAY} mmol a day", "dose")
        return self


class Magnesium(Strict):
    halve_below_egfr: Egfr
    band: Annotated[tuple[MagnesiumBand, ...], Field(min_length=1, max_length=20)]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _check_rising([band.below for band in self.band])
        return self


class Protocol(Strict):
    name: Text
    version: Text
    potassium: Potassium
    magnesium: Magnesium

    @property
    def source(self) -> str:
        return f"{self.name}, version {self.version}"


@cache
def _shipped() -> Protocol:
    return read_toml(SHIPPED, Protocol)


def read_protocol(path: Path | None) -> Protocol:
    return _shipped() if path is None else read_toml(path, Protocol, f"{SHIPPED} is an example")
