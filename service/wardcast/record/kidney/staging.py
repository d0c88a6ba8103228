"""A patient's kidney status: the published rules applied to the newest creatinine, and the injury's course."""

import math
from bisect import bisect_left
from typing import NamedTuple

from wardcast.record.kidney.criteria import (
    INJURY_RATIO,
    INJURY_RISE_MG_DL,
    NHS_YEAR_WINDOW,
    RATIO_WINDOW,
    Finding,
    Series,
    exceeds,
    kdigo,
    nhs,
    nhs_stage,
    reaches,
)
from wardcast.record.kidney.dialysis import Dialysis, dialysis_state
from wardcast.record.readings import Limit, Readings
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

INJURY_FOLLOWED_FOR = 28 * DAY
"""How long after it last met the criteria an injury counts, unless a result shows recovery."""
REASSURING_FOR = 7 * DAY
"""How long a result that shows no injury speaks for the patient."""
SURELY_NORMAL = Limit("high", 1.0)
"""A bound such as `<0.4` replaces an earlier result, and `<5` does not."""


class Injury(NamedTuple):
    """The first result of an injury from which creatinine has not recovered."""

    time: float
    finding: Finding


class Status(NamedTuple):
    latest: Result | None
    finding: Finding | None
    """None if there is no baseline, no result recent enough, or dialysis."""
    injury: Injury | None = None
    dialysis: Dialysis | None = None
    is_stale: bool = False
    lacks_history: bool = False
    """Every result of the year is from the last week, so the first of them may already have been an injury."""

    @property
    def stage(self) -> int | None:
        """0 to 3, or None where the patient cannot be staged."""
        if self.dialysis == "acute":
            return 3
        return self.finding.stage if self.finding else None

    @property
    def is_injured(self) -> bool:
        """An injury that has not recovered, or dialysis not known to be chronic. False may only mean no baseline."""
        return self.injury is not None or self.dialysis in ("acute", "unexplained")

    def is_high_without_baseline(self, upper_limit_mg_dl: float) -> bool:
        if self.latest is None or self.latest.bound < 0 or self.is_stale or self.dialysis or self.injury:
            return False
        return (self.finding is None or self.lacks_history) and exceeds(self.latest.value, upper_limit_mg_dl)


def kidney_status(timeline: Timeline, creatinine: Readings) -> Status:
    """The worst that the standing results show, so that a doubtful one raises a stage and never lowers it."""
    newest = creatinine.results[-1] if creatinine.results else None
    if dialysis := dialysis_state(timeline):
        return Status(newest, None, dialysis=dialysis)
    recent = [
        result for result in creatinine.standing(SURELY_NORMAL) if timeline.as_of - result.time <= INJURY_FOLLOWED_FOR
    ]
    staged = (staged_at(timeline, creatinine, result) for result in reversed(recent))
    status = max(staged, key=lambda each: (each.stage or 0, each.injury is not None), default=None)
    if status is None or (status.injury is None and timeline.as_of - recent[-1].time > REASSURING_FOR):
        return Status(newest, None, is_stale=True)
    return status


def staged_at(timeline: Timeline, creatinine: Readings, latest: Result) -> Status:
    """What the results up to `latest` say, dialysis and their age aside."""
    first = bisect_left(creatinine.results, (latest.time - INJURY_FOLLOWED_FOR - RATIO_WINDOW,))
    results = [result for result in creatinine.results[first:] if result.time <= latest.time]
    recent = _baselines(results)
    finding = _finding(timeline, recent, latest)
    injury = Injury(latest.time, finding) if finding and finding.stage else None

    lowest_since = math.inf
    for result in reversed(results[bisect_left(results, (latest.time - INJURY_FOLLOWED_FOR,)) :]):
        if result == latest or not creatinine.doubt(result):
            lowest_since = min(lowest_since, result.value)
        then = _finding(timeline, recent, result)
        if then and then.stage and _is_still_raised(lowest_since, then.baseline, latest.time - result.time):
            injury = Injury(result.time, then)

    # For a patient who arrived injured, the first week's results are no baseline: the older one stands in.
    if injury and injury.finding.basis == "median of the past year" and latest.time - injury.time <= RATIO_WINDOW:
        stage = nhs_stage(latest.value, injury.finding.baseline, timeline.patient.age_years)
        if finding is None or stage > finding.stage:
            finding = injury.finding._replace(stage=stage)
    if injury or finding is None or finding.repeat:
        return Status(latest, finding, injury)

    # Nor does it reassure that creatinine is little above an arrival value, which may itself have been raised.
    week = (result for result in results if latest.time - result.time <= RATIO_WINDOW)
    if arrival := next((result for result in week if not recent.before(result.time, RATIO_WINDOW)), None):
        if (usual := _finding(timeline, recent, arrival)) is None:
            return Status(latest, finding, lacks_history=True)
        if reaches(latest.value / usual.baseline, INJURY_RATIO) and latest.bound >= 0:
            finding = usual._replace(repeat=True)
    return Status(latest, finding)


def _finding(timeline: Timeline, recent: Series, result: Result) -> Finding | None:
    finding = kdigo(recent, result.time, result.value)
    if finding is None:
        year = _baselines(timeline.results("creatinine", since=result.time - NHS_YEAR_WINDOW))
        finding = nhs(year, result.time, result.value, timeline.patient.age_years)
    if finding and result.bound < 0:
        return finding._replace(stage=0, repeat=False)
    return finding


def _baselines(results: list[Result]) -> Series:
    """A result such as `>15` could be any higher value, so no rise can be measured from it."""
    usable = [result for result in results if result.bound <= 0]
    return Series([result.time for result in usable], [result.value for result in usable])


def _is_still_raised(creatinine: float, baseline: float, elapsed: float) -> bool:
    """After a week only the ratio counts. Chawla et al. (ADQI 16), Nat Rev Nephrol 2017;13:241."""
    has_risen = elapsed <= RATIO_WINDOW and reaches(creatinine - baseline, INJURY_RISE_MG_DL)
    return has_risen or reaches(creatinine / baseline, INJURY_RATIO)
