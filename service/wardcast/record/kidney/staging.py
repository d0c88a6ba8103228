"""A patient's kidney status: the published rules applied to the newest creatinine, and the injury's course."""

import math
from typing import NamedTuple

from wardcast.record.kidney.criteria import (
    INJURY_RATIO,
    INJURY_RISE_MG_DL,
    NHS_YEAR_WINDOW,
    RATIO_WINDOW,
    STAGE_3_LEVEL_MG_DL,
    Finding,
    Series,
    exceeds,
    kdigo,
    nhs,
    nhs_stage,
    reaches,
    stage_by_ratio,
)
from wardcast.record.kidney.dialysis import Dialysis, dialysis_state
from wardcast.record.readings import Limit, Readings
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

INJURY_FOLLOWED_FOR = 90 * DAY
"""How long after its onset an injury counts, unless a result shows recovery."""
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
    last_injured_at: float = -math.inf
    """The newest result of the last 90 days that showed an injury."""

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


def kidney_status(timeline: Timeline, creatinine: Readings, known: dict[Result, Status]) -> Status:
    """The worst that the standing results show, so that a doubtful one raises a stage and never lowers it.

    `known` holds what `staged_at` has given for these readings, and is added to.
    """
    newest = creatinine.results[-1] if creatinine.results else None
    if dialysis := dialysis_state(timeline):
        return Status(newest, None, dialysis=dialysis)
    recent = [
        result for result in creatinine.standing(SURELY_NORMAL) if timeline.as_of - result.time <= INJURY_FOLLOWED_FOR
    ]
    known |= {result: staged_at(timeline, creatinine, result) for result in recent if result not in known}
    staged = (known[result] for result in reversed(recent))
    status = max(staged, key=lambda each: (each.stage or 0, each.injury is not None), default=None)
    if status is None or (status.injury is None and timeline.as_of - recent[-1].time > REASSURING_FOR):
        return Status(newest, None, is_stale=True, last_injured_at=status.last_injured_at if status else -math.inf)
    return status


def staged_at(timeline: Timeline, creatinine: Readings, latest: Result) -> Status:
    """What the results up to `latest` say, dialysis and their age aside."""
    since = latest.time - INJURY_FOLLOWED_FOR
    results = [*creatinine.sound(since - RATIO_WINDOW, latest.time), latest]
    recent = _baselines(results[:-1])
    injury, finding, injured_at, previous, baseline_at = None, None, -math.inf, math.inf, -math.inf
    # Against a result of the week before it, a value under this shows no injury, and so need not be staged.
    lowest = min(recent.values, default=0.0)
    quiet_below = min(lowest + INJURY_RISE_MG_DL, lowest * INJURY_RATIO) * 0.999
    unbased: list[Result] = []
    for result in results:
        if not (has_baseline := 0 < result.time - baseline_at < RATIO_WINDOW):
            unbased.append(result)
        is_quiet = has_baseline and not injury and result.value < quiet_below
        if result is latest or (result.time >= since and not is_quiet):
            finding = _finding(timeline, creatinine, recent, result)
            is_rising = result.bound >= 0 and exceeds(result.value, previous)
            if injury and not _is_still_raised(injury, result, is_rising):
                injury = None
            if injury and (lasting := _against_onset(timeline, injury, result, is_rising)):
                finding = lasting if finding is None or lasting.stage > finding.stage else finding
            if injury is None and finding and finding.stage:
                injury = Injury(result.time, finding)
            injured_at = result.time if injury else injured_at
        previous, baseline_at = result.value, baseline_at if result.comparator else result.time
    status = Status(latest, finding, injury, last_injured_at=injured_at)
    if injury or finding is None or finding.repeat:
        return status

    # It does not reassure that creatinine is little above an arrival value, which may itself have been raised.
    week = (result for result in unbased if latest.time - result.time <= RATIO_WINDOW)
    if arrival := next((result for result in week if not recent.before(result.time, RATIO_WINDOW)), None):
        if (usual := _finding(timeline, creatinine, recent, arrival)) is None:
            return status._replace(lacks_history=True)
        if reaches(latest.value / usual.baseline, INJURY_RATIO) and latest.bound >= 0:
            finding = usual._replace(repeat=True)
    return status._replace(finding=finding)


def _against_onset(timeline: Timeline, injury: Injury, result: Result, is_rising: bool) -> Finding | None:
    """The last week's results are part of the injury, so they are no baseline for it."""
    baseline, basis = injury.finding.baseline, injury.finding.basis
    if basis == "median of the past year":
        stage = nhs_stage(result.value, baseline, timeline.patient.age_years)
    else:
        stage, basis = stage_by_ratio(result.value / baseline), "baseline at the injury's onset"
        stage = 3 if stage and reaches(result.value, STAGE_3_LEVEL_MG_DL) else stage
    return Finding(stage or 1, baseline, basis) if (stage or is_rising) and result.bound >= 0 else None


def _finding(timeline: Timeline, creatinine: Readings, recent: Series, result: Result) -> Finding | None:
    finding = kdigo(recent, result.time, result.value)
    if finding is None:
        year = _baselines(creatinine.sound(result.time - NHS_YEAR_WINDOW, result.time))
        finding = nhs(year, result.time, result.value, timeline.patient.age_years)
    if finding and result.bound < 0:
        return finding._replace(stage=0, repeat=False)
    return finding


def _baselines(results: list[Result]) -> Series:
    """A result such as `>15` could be any higher value, so no rise can be measured from it."""
    usable = [result for result in results if not result.comparator or result.bound < 0]
    return Series([result.time for result in usable], [result.value for result in usable])


def _is_still_raised(injury: Injury, result: Result, is_rising: bool) -> bool:
    """After a week only the ratio counts, or a further rise. Chawla et al. (ADQI 16), Nat Rev Nephrol 2017;13:241."""
    baseline = injury.finding.baseline
    is_early = result.time - injury.time <= RATIO_WINDOW
    has_risen = (is_early or is_rising) and reaches(result.value - baseline, INJURY_RISE_MG_DL)
    return has_risen or reaches(result.value / baseline, INJURY_RATIO)
