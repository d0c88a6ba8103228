"""How much of a drug is given, and when, as far as its sender says."""

from dataclasses import dataclass, fields, replace
from datetime import datetime, time
from typing import Any, NamedTuple, Self


class Amount(NamedTuple):
    value: float
    unit: str


@dataclass(frozen=True)
class Dosage:
    amounts: tuple[Amount, ...] = ()
    """One dose, in each of the ways that it was stated."""
    restated: tuple[Amount, ...] = ()
    """What other fields or words give as the dose. It should agree, and does not count."""
    strength: str = ""
    """Of the tablets that `amounts` counts, where the instruction states it."""
    hourly: tuple[Amount, ...] = ()
    """An infusion's rate, likewise."""
    over_hours: float | None = None
    route: str | None = None

    every_hours: float | None = None
    times_of_day: tuple[time, ...] = ()
    days_of_week: tuple[str, ...] = ()
    is_single: bool = False
    is_continuous: bool = False
    as_needed: bool = False

    start: datetime | None = None
    end: datetime | None = None
    lasts_hours: float | None = None
    doses: int | None = None
    follows: bool = False
    """It starts when the dosages before it have ended."""

    not_understood: tuple[str, ...] = ()
    is_range: bool = False
    """The dose or the frequency was a range, of which this is the top."""

    @property
    def repeats(self) -> bool:
        return bool(self.every_hours or self.times_of_day or self.days_of_week)

    @property
    def says_when(self) -> bool:
        return self.repeats or self.is_single or self.is_continuous or self.as_needed

    @property
    def doses_a_week(self) -> float:
        """0 unless it repeats."""
        if self.every_hours and (self.every_hours > 168 or not self.days_of_week):
            return 168 / self.every_hours
        daily = max(len(self.times_of_day), round(24 / (self.every_hours or 24)), 1)
        return daily * (len(self.days_of_week) or 7) * self.repeats

    def filled_from(self, other: "Dosage") -> Self:
        """With the other's value wherever this one states none."""
        stated: dict[str, Any] = {
            field.name: getattr(self, field.name) or getattr(other, field.name) for field in fields(self)
        }
        stated["not_understood"] = self.not_understood + other.not_understood
        return replace(self, **stated)

    def doubting(self, *words: str) -> Self:
        return replace(self, not_understood=(*self.not_understood, *words))

    def without_timing(self) -> Self:
        return replace(self, every_hours=None, times_of_day=(), days_of_week=(), is_single=False, is_continuous=False)
