"""Lab results in their analyte's own unit, and kidney function from them."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from wardcast.record.catalog import ANALYTES, Analyte
from wardcast.record.events import Comparator, Lab, identity

BEYOND_A_BOUND = 1e-3
_LAB_FIELDS = itemgetter("value", "unit", "collected_at", "reported_at", "comparator", "hemolyzed", "status")


class Result(NamedTuple):
    time: float
    value: float
    analyte: str
    id: str
    unit: str
    reported: float
    comparator: Comparator | None
    hemolyzed: bool
    preliminary: bool

    @property
    def bound(self) -> int:
        """1 if the true value may be higher than stated (`>6.5`), -1 if it may be lower, and 0 for an exact one."""
        return 0 if self.comparator is None else 1 if self.comparator in (">", ">=") else -1

    @property
    def comparable(self) -> float:
        """The value to compare with a threshold: `>5.0` is just above 5.0, and `<30` just below 30."""
        return self.value + BEYOND_A_BOUND * self.bound if self.comparator in ("<", ">") else self.value

    @property
    def key(self) -> str:
        """Stands for this version of the result: a correction of its value or its time has another."""
        return f"{self.id} {self.analyte} {self.time} {self.comparator or ''}{self.value}"

    def agrees_with(self, other: "Result") -> bool:
        share = ANALYTES[self.analyte].agrees_within
        return self.bound == other.bound and abs(self.value - other.value) <= share * max(self.value, other.value)

    @property
    def is_plausible(self) -> bool:
        low, high = ANALYTES[self.analyte].plausible
        return low <= self.value <= high


class Unreadable(NamedTuple):
    time: float
    analyte: str
    id: str
    reported: float
    text: str


class Egfr(NamedTuple):
    time: float
    value: float
    from_creatinine: bool


def read_lab(lab: Lab, analyte: Analyte) -> Result | Unreadable:
    return read_lab_fields(identity(lab), vars(lab), analyte)


def read_lab_fields(name: str, lab: Mapping[str, Any], analyte: Analyte) -> Result | Unreadable:
    value, unit, collected_at, reported_at, comparator, hemolyzed, status = _LAB_FIELDS(lab)
    time, factor = collected_at.timestamp(), analyte.factor(unit)
    reported = max(time, reported_at.timestamp()) if reported_at else time
    if not isinstance(value, float) or factor is None:
        return Unreadable(time, analyte.name, name, reported, lab["unreadable"] or f"{value} {unit}")
    value = value if factor == 1 else round(value * factor, analyte.decimals)
    return Result(
        time, value, analyte.name, name, analyte.unit, reported, comparator, hemolyzed, status == "preliminary"
    )


def ckd_epi_2021(creatinine_mg_dl: float, age_years: float, female: bool) -> float:
    """eGFR in mL/min/1.73 m2. Inker et al., N Engl J Med 2021;385:1737."""
    knee, low_slope, scale = (0.7, -0.241, 1.012) if female else (0.9, -0.302, 1.0)
    ratio = creatinine_mg_dl / knee
    return float(142 * ratio ** (low_slope if ratio < 1 else -1.2) * 0.9938**age_years * scale)
