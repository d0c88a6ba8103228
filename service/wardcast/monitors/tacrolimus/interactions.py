"""Drugs that change tacrolimus clearance and are not in the model. Only a trough taken on them shows by how much."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from wardcast.monitors.tacrolimus.doses import spans
from wardcast.record.catalog import Drug
from wardcast.record.courses import Course
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

CLASSES = ("cyp3a_inhibitor", "cyp3a_inducer")
LONGEST_GAP = 3 * DAY
INHIBITION_SETTLES = 7 * DAY
INDUCTION_SETTLES = 14 * DAY
SAME_DOSE_SHARE = 0.1


class Exposure(NamedTuple):
    drug: Drug
    start: float
    end: float
    dose_changes: tuple[float, ...]

    @property
    def changes(self) -> tuple[float, ...]:
        return self.start, *self.dose_changes, self.end

    @property
    def inhibits(self) -> bool:
        return "cyp3a_inhibitor" in self.drug.classes

    @property
    def settles_in(self) -> float:
        return INHIBITION_SETTLES if self.inhibits else INDUCTION_SETTLES

    def shown_by(self, trough_time: float | None, now: float, until: float) -> bool:
        """Whether the newest fitted trough, or with none the population, stands for the time from `now` to `until`."""
        if trough_time is None:
            return self.end + self.settles_in <= now
        return not any(trough_time - self.settles_in < change <= until for change in self.changes)


def exposures(timeline: Timeline, since: float, until: float) -> list[Exposure]:
    return [
        Exposure(drug, *span, _dose_changes(timeline.courses([drug]), *span))
        for drug in timeline.drugs(*CLASSES)
        for span in spans((dose.time for dose in timeline.doses([drug], since, until + LONGEST_GAP)), LONGEST_GAP)
        if span.start <= until
    ]


def _dose_changes(courses: Sequence[Course], start: float, end: float) -> tuple[float, ...]:
    """When the ordered daily dose changed. An order that is only written anew is no change."""
    edges = sorted({start, *(edge for course in courses for edge in (course.start, course.end) if start < edge < end)})
    daily = [
        (edge, total)
        for edge in edges
        if (total := sum(c.daily_amount or 0.0 for c in courses if c.repeats and c.start <= edge < c.end))
    ]
    return tuple(edge for (_, old), (edge, new) in pairwise(daily) if abs(new - old) > SAME_DOSE_SHARE * old)
