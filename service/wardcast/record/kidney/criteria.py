"""The two published rules that stage one creatinine against earlier ones. Values are in mg/dL.

KDIGO Clinical Practice Guideline for Acute Kidney Injury, Kidney Int Suppl 2012;2:1-138.
NHS England's algorithm, as described by Sawhney et al., PLOS ONE 2015;10:e0131909.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from wardcast.record.demographics import ADULT_AGE_YEARS
from wardcast.record.times import DAY, HOUR

UMOL_L_PER_MG_DL = 88.4
TOLERANCE = 1e-9
"""1.2 - 0.9 falls short of 0.3 in floating point."""

RISE_WINDOW = 48 * HOUR
RATIO_WINDOW = 7 * DAY
INJURY_RISE_MG_DL = 26.5 / UMOL_L_PER_MG_DL
"""The guideline's 0.3 mg/dL and 26.5 umol/L differ in the fourth decimal; the smaller honours both."""
INJURY_RATIO, STAGE_2_RATIO, STAGE_3_RATIO = 1.5, 2.0, 3.0
STAGE_3_LEVEL_MG_DL = 4.0

# The NHS algorithm counts a result's age in whole days, rounded down: 0 to 7 is recent, 8 to 365 the past year.
NHS_RECENT_WINDOW = 8 * DAY
NHS_YEAR_WINDOW = 366 * DAY
NHS_RISE_MG_DL = 26 / UMOL_L_PER_MG_DL
NHS_STAGE_3_LEVEL_MG_DL = 354 / UMOL_L_PER_MG_DL

Basis = Literal["lowest of 48 hours", "lowest of 7 days", "median of the past year", "baseline at the injury's onset"]


class Series(NamedTuple):
    """Results that can serve as a baseline, by time."""

    times: Sequence[float]
    values: Sequence[float]

    def before(self, time: float, window: float) -> Sequence[float]:
        """The values up to `window` old, one of exactly that age included."""
        return self.values[bisect_left(self.times, time - window) : bisect_left(self.times, time)]


class Finding(NamedTuple):
    stage: int
    baseline: float
    basis: Basis
    repeat: bool = False
    """No injury, but a rise that a repeat result should follow up."""


def reaches(value: float, threshold: float) -> bool:
    return value >= threshold - TOLERANCE


def exceeds(value: float, threshold: float) -> bool:
    return value > threshold + TOLERANCE


def kdigo(earlier: Series, time: float, creatinine: float) -> Finding | None:
    """None if there is no result in the 7 days before."""
    if not (week := earlier.before(time, RATIO_WINDOW)):
        return None
    baseline = min(week)
    lowest_recent = min(earlier.before(time, RISE_WINDOW), default=creatinine)
    is_high = reaches(creatinine, STAGE_3_LEVEL_MG_DL)
    if stage := stage_by_ratio(creatinine / baseline):
        return Finding(3 if is_high else stage, baseline, "lowest of 7 days")
    if reaches(creatinine - lowest_recent, INJURY_RISE_MG_DL):
        return Finding(3 if is_high else 1, lowest_recent, "lowest of 48 hours")
    return Finding(0, baseline, "lowest of 7 days", repeat=reaches(creatinine - baseline, INJURY_RISE_MG_DL))


def nhs(earlier: Series, time: float, creatinine: float, age_years: float | None = None) -> Finding | None:
    """None if there is no result in the 365 days before. A patient of unknown age is taken for an adult."""
    first, split = (bisect_right(earlier.times, time - window) for window in (NHS_YEAR_WINDOW, NHS_RECENT_WINDOW))
    year, week = earlier.values[first:split], earlier.values[split : bisect_left(earlier.times, time)]
    references: list[tuple[float, Basis]] = [(min(week), "lowest of 7 days")] if week else []
    references += [(median(year), "median of the past year")] if year else []
    if not references:
        return None
    baseline, basis = min(references)
    if stage := nhs_stage(creatinine, baseline, age_years):
        return Finding(stage, baseline, basis)
    lowest_recent = min(earlier.before(time, RISE_WINDOW), default=creatinine)
    if exceeds(creatinine - lowest_recent, NHS_RISE_MG_DL):
        return Finding(1, lowest_recent, "lowest of 48 hours")
    return Finding(0, baseline, basis, repeat=exceeds(creatinine - min(week, default=creatinine), NHS_RISE_MG_DL))


def nhs_stage(creatinine: float, baseline: float, age_years: float | None) -> int:
    """The NHS stage from the ratio to a baseline."""
    child_limit = child_upper_limit(age_years)
    stage_3_level = NHS_STAGE_3_LEVEL_MG_DL if child_limit is None else 3 * child_limit
    stage = stage_by_ratio(creatinine / baseline)
    return 3 if stage and exceeds(creatinine, stage_3_level) else stage


def child_upper_limit(age_years: float | None) -> float | None:
    """A rough upper reference limit, which grows with muscle from 0.4 mg/dL in infancy to 1.0 at 17."""
    return None if age_years is None or age_years >= ADULT_AGE_YEARS else 0.4 + 0.035 * age_years


def stage_by_ratio(ratio: float) -> int:
    if not reaches(ratio, INJURY_RATIO):
        return 0
    return 3 if reaches(ratio, STAGE_3_RATIO) else 2 if reaches(ratio, STAGE_2_RATIO) else 1
