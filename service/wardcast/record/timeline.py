"""A record as it could be known at one time: what a monitor reads.

Times are seconds since the Unix epoch. A sample at the very time of a dose is before the dose, so a model counts
a dose only at later times.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from wardcast.errors import TooLargeError
from wardcast.lazy import lazy
from wardcast.record.catalog import Drug
from wardcast.record.courses import Course
from wardcast.record.demographics import Facts, facts_at
from wardcast.record.record import Record
from wardcast.record.results import Egfr, Result, Unreadable, ckd_epi_2021
from wardcast.record.schedule import Dose, by_time, dose_order, doses_between
from wardcast.record.stays import Stay, stay_at
from wardcast.record.times import DAY

# With a creatinine but no age or sex, the estimate leans to the lower eGFR.
ASSUMED_AGE_YEARS = 75.0
RECENT_EGFRS = 30 * DAY
MAX_SCHEDULED_DOSES = 50_000
TOO_MANY_DOSES = (
    f"The orders schedule over {MAX_SCHEDULED_DOSES:,} doses in the time that a forecast reads. "
    "End or withdraw those that are duplicates."
)


class Span(NamedTuple):
    start: float
    end: float


class Timeline:
    def __init__(self, record: Record, as_of: float) -> None:
        self.record = record
        self.as_of = as_of
        self.sees_every_result = as_of >= record.last_reported
        self.dose_changes: dict[Hashable, Any] = {}
        """Those that `medication.changes_of` has worked out."""

    @lazy
    def patient(self) -> Facts:
        return facts_at(self.record.demographics, self.record.encounters, self.as_of)

    @lazy
    def stay(self) -> Stay | None:
        return stay_at(self.record.stays, self.as_of)

    def results(self, *analytes: str, since: float = -math.inf) -> list[Result]:
        """Results collected from `since` and reported by `as_of`, by time and then by value."""
        results = self.record.results_of(*analytes)
        found = results[bisect_left(results, (since,)) if since > -math.inf else 0 :]
        return found if self.sees_every_result else [result for result in found if result.reported <= self.as_of]

    def unreadable(self, *analytes: str) -> list[Unreadable]:
        if not self.record.unreadable:
            return []
        return sorted(
            result
            for analyte in analytes
            for result in self.record.unreadable.get(analyte, [])
            if result.reported <= self.as_of
        )

    @lazy
    def kidney_function(self) -> list[Egfr]:
        """The newest eGFR, with those of the month before it."""
        newest = self._last_egfr_before(math.inf)
        return self._egfrs_from(self._last_egfr_before(newest - RECENT_EGFRS))

    def kidney_function_since(self, since: float = -math.inf) -> list[Egfr]:
        """From the last eGFR before that time."""
        recent, first = self.kidney_function, self._last_egfr_before(since)
        if recent and max(first, self.record.results_of("creatinine", "egfr")[0].time) < recent[0].time:
            return self._egfrs_from(first)
        return recent[bisect_left(recent, (first,)) :]

    def _last_egfr_before(self, time: float) -> float:
        results = self.record.results_of("creatinine", "egfr")
        for place in reversed(range(bisect_left(results, (time,)))):
            if results[place].reported <= self.as_of and self._gives_egfr(results[place]):
                return results[place].time
        return -math.inf

    def _gives_egfr(self, result: Result) -> bool:
        """Of a creatinine or a reported eGFR. A bare timeline doubts no result."""
        return True

    def _egfrs_from(self, since: float) -> list[Egfr]:
        """Reported eGFRs and those from creatinine, by time. At one time a reported number wins, then the lower."""
        egfrs: dict[float, tuple[tuple[int, float], Egfr]] = {}
        for result in filter(self._gives_egfr, self.results("creatinine", "egfr", since=since)):
            time, is_derived = result.time, result.analyte == "creatinine"
            value = self._egfr_from(result) if is_derived else result.value
            rank = 1 if is_derived else 0 if result.comparator else 2, -value
            if time not in egfrs or rank > egfrs[time][0]:
                egfrs[time] = rank, Egfr(time, value, is_derived)
        return [egfr for _, egfr in egfrs.values()]

    def _egfr_from(self, creatinine: Result) -> float:
        age = self.patient.age_at(creatinine.time)
        return ckd_epi_2021(creatinine.value, ASSUMED_AGE_YEARS if age is None else age, self.patient.sex != "male")

    @property
    def kidney_function_is_rough(self) -> bool:
        """Whether the newest eGFR came from creatinine with age or sex unknown. An assessment should say so."""
        incomplete = self.patient.age_years is None or self.patient.sex not in ("female", "male")
        return incomplete and bool(self.kidney_function) and self.kidney_function[-1].from_creatinine

    def drugs(self, *classes: str) -> list[Drug]:
        """The drugs on record that belong to any of these catalogue classes."""
        if self.record.drug_classes.isdisjoint(classes):
            return []
        return [drug for drug in self.record.drugs if not drug.classes.isdisjoint(classes)]

    def doses(self, drugs: Iterable[Drug], since: float, until: float) -> list[Dose]:
        """Doses given, assumed and planned from `since` to `until`, both included and finite, by time."""
        drugs = list(drugs)
        repeating = [course for course in self.courses(drugs) if course.repeats]
        counts = [max(0.0, min(until, c.end) - max(since, c.start)) / c.interval for c in repeating]
        if sum(counts) > MAX_SCHEDULED_DOSES:
            raise TooLargeError(TOO_MANY_DOSES, "orders")
        doses: list[Dose] = []
        for drug in drugs:
            doses += doses_between(self.record.courses.get(drug, []), self.record.charted.get(drug, []), since, until)
        return by_time(doses, dose_order)

    def courses(self, drugs: Iterable[Drug]) -> list[Course]:
        """Every order of these drugs, past and planned, as it really runs."""
        found: list[Course] = []
        for drug in drugs:
            found += self.record.courses.get(drug, ())
        return found

    def running(self, drugs: Iterable[Drug]) -> list[Course]:
        """The repeating orders of these drugs that have started and not ended, held ones included."""
        return [course for course in self.courses(drugs) if course.repeats and course.start <= self.as_of < course.end]

    def procedures(self, code: str) -> list[Span]:
        """Procedures begun by `as_of`, by time. One with no stated end ends as it starts."""
        if not self.record.procedures:
            return []
        return sorted(
            Span(event.start.timestamp(), (event.end or event.start).timestamp())
            for event in self.record.procedures
            if event.code == code and event.start.timestamp() <= self.as_of
        )
