"""How bad a flag is, and when a change in that is worth telling."""

from typing import NamedTuple

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import SEVERITY_RANK, Flag
from wardcast.record.times import DAY

PEAK_REMEMBERED = DAY


class Level(NamedTuple):
    """A flag's stage and severity, and how far a measured value lies past its limit, as a share."""

    rank: int
    excess: float

    @classmethod
    def of(cls, flag: Flag) -> "Level":
        return cls(10 * (flag.stage or 0) + SEVERITY_RANK[flag.severity], flag.excess or 0.0)


class Peak(NamedTuple):
    """The worst that an alert's readers have been told, and when that last held."""

    level: Level
    at: float


def concerns(assessment: Assessment) -> dict[str, Flag]:
    """The worst flag of each topic that deserves an alert, the worst topic first."""
    worst: dict[str, Flag] = {}
    for flag in sorted((flag for flag in assessment.flags if not flag.caveat), key=Level.of, reverse=True):
        worst.setdefault(flag.topic, flag)
    return worst


def follow(peak: Peak, level: Level, now: float, real_change: float) -> tuple[Peak, bool]:
    """The peak after a new assessment, and whether the alert escalates.

    The peak comes down only after a real improvement or a day, so a value that hovers at a threshold escalates once.
    """
    if level.rank > peak.level.rank or level.excess >= peak.level.excess + real_change:
        return Peak(level, now), True
    if level.excess <= peak.level.excess - real_change:
        return Peak(level, now), False
    if level.rank == peak.level.rank:
        return Peak(peak.level, now), False
    return (Peak(level, now) if abs(now - peak.at) > PEAK_REMEMBERED else peak), False
