"""The clinical questions that several monitors ask, each answered once."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, Self

from wardcast.lazy import lazy
from wardcast.record.catalog import ANALYTES, Drug, measured_by
from wardcast.record.conditions import Condition, terms_for
from wardcast.record.demographics import ADULT_AGE_YEARS
from wardcast.record.dilution import Draws
from wardcast.record.kidney.dialysis import rebound_ends, sessions_of
from wardcast.record.kidney.staging import Status, kidney_status
from wardcast.record.medication import FORGOTTEN_AFTER, DoseChange, Use, changes_of, is_infused, use_of
from wardcast.record.readings import NO_READINGS, Doubt, Limit, Readings
from wardcast.record.record import Record
from wardcast.record.results import Egfr, Result
from wardcast.record.timeline import Span, Timeline
from wardcast.record.times import DAY, HOUR

RAISING = ("potassium_raising", "nsaid")
LOWERING = ("loop_diuretic", "thiazide", "potassium_binder")
"""With `RAISING`, the classes of the drugs that move potassium."""
ARRHYTHMIC = ("digitalis", "qt_antiarrhythmic")

RISING_BY = 0.3
LIGHTEST_ADULT_KG = 30
RECENT_IN_HOSPITAL = 72 * HOUR
STEADY_AT_HOME = 183 * DAY
TOLERATED_AFTER = 14 * DAY
MRA_CHECK_DAYS = ((4, 10), (21, 35))
LOW_MAGNESIUM = Limit("low", 0.7)
STAY_LAPSES_AFTER = 30 * DAY
"""A stay with no event for this long has lost its discharge, or is history being loaded."""
WATCHED_AFTER_LAST_EVENT = 7 * DAY


class ClinicalState(Timeline):
    """A timeline, with what follows from it clinically. Each answer is worked out when it is first asked for."""

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        return timeline if isinstance(timeline, cls) else cls(timeline.record, timeline.as_of)

    def __init__(self, record: Record, as_of: float) -> None:
        super().__init__(record, as_of)
        self.answers: dict[Hashable, Any] = {}
        """What the monitors have worked out from this state, so that a second reader need not."""
        self._readings: dict[str, Readings] = {}
        self._taking: dict[tuple[str, ...], list[Use]] = {}
        self._uses: dict[str, Use | None] = {}

    def forget_answers(self) -> None:
        """A fit and its state hold each other, and would keep their record until the garbage collector came."""
        self.answers.clear()

    # Results

    def readings(self, analyte: str) -> Readings:
        if (readings := self._readings.get(analyte)) is None:
            readings = self._readings[analyte] = self._read(analyte)
        return readings

    def _read(self, analyte: str) -> Readings:
        names = measured_by(analyte)
        results = self.record.results_of(*names) if self.sees_every_result else self.results(*names)  # with no copy
        unreadable = self.unreadable(*names)
        if not (results or unreadable):
            return NO_READINGS
        if not (self.sessions or self._draws.can_tell or analyte == "creatinine"):
            return Readings(results, unreadable, are_sound=self.record.ever_doubtful.isdisjoint(names))
        doubt = partial(_draw_doubt, self.sessions, self._draws)
        return Readings(results, unreadable, doubt, self._kept("doubts", analyte))

    def _kept(self, name: str, analyte: str, *more_inputs: object) -> dict[Result, Any]:
        """For what is worked out of each result. It outlasts every event that has no bearing on this analyte."""
        if not self.sees_every_result:
            return {}
        inputs = self.record.results_of(*measured_by(analyte)), self._draws.markers, self.sessions, more_inputs
        return self.record.kept((name, analyte), inputs, dict)

    @lazy
    def sessions(self) -> list[Span]:
        """Of dialysis."""
        return sessions_of(self)

    @lazy
    def _draws(self) -> Draws:
        return Draws(self, self.sessions)

    def unreadable_among(self, *analytes: str) -> list[str]:
        """Those whose newest result could not be read, and may be abnormal."""
        return [analyte for analyte in analytes if self.readings(analyte).unrepeated]

    def rise(self, analyte: str = "potassium") -> float:
        """How far the highest standing result lies above the lowest sound one of the 48 h before it."""
        readings = self.readings(analyte)
        if (highest := readings.worst(Limit("high", math.inf))) is None:
            return 0.0
        earlier = readings.sound(highest.time - 48 * HOUR, highest.time)
        return round(highest.value - min((each.value for each in earlier), default=highest.value), 6)

    @lazy
    def is_rising(self) -> bool:
        """Of potassium."""
        return self.rise() >= RISING_BY

    def is_recent(self, time: float, steady_interval: float = STEADY_AT_HOME) -> bool:
        """Whether a result of this time still speaks for the patient: at home, until the next test is overdue."""
        if self.in_hospital:
            return self.as_of - time <= RECENT_IN_HOSPITAL
        is_missed = any(time < check.start and check.end < self.as_of for check in self.mra_checks)
        return self.as_of - time <= steady_interval and not is_missed

    # The patient

    def terms(self, condition: Condition) -> list[str]:
        """The record's words for this condition; empty if the patient does not have it."""
        return terms_for(self.patient, condition)

    @property
    def is_child(self) -> bool:
        """A patient of unknown age is taken for an adult, unless they are too light for one."""
        age, weight = self.patient.age_years, self.patient.weight_kg
        return (weight or math.inf) < LIGHTEST_ADULT_KG if age is None else age < ADULT_AGE_YEARS

    @lazy
    def has_died(self) -> bool:
        return self.patient.deceased_at is not None and self.patient.deceased_at.timestamp() <= self.as_of

    @lazy
    def in_hospital(self) -> bool:
        """During a stay. At a site that sends no encounters, a ward, a charted dose or daily results show one."""
        if self.record.stays:
            return self.stay is not None and self._silent_for <= STAY_LAPSES_AFTER
        charted = (doses[-1].time for doses in self.record.charted.values())
        is_on_a_ward = self.patient.ward is not None and self._silent_for <= STAY_LAPSES_AFTER
        days = [result.time for result in self.results("potassium", since=self.as_of - 10 * DAY)][-3:]
        is_daily = len(days) == 3 and all(later - earlier <= 36 * HOUR for earlier, later in pairwise(days))
        return is_on_a_ward or is_daily or any(self.as_of - time <= 2 * DAY for time in charted)

    @lazy
    def is_in_care(self) -> bool:
        """Whether every rule watches the patient: in a stay, on an MRA, or with no stay on record and a new event."""
        if self.has_died:
            return False
        if self.stay:
            return self.in_hospital
        if self.record.stays and self.record.stays[-1].start > self.as_of:
            return True
        if self._silent_for <= FORGOTTEN_AFTER and any(use.scheduled for use in self.taking("mra")):
            return True
        if self.record.stays or self.record.event_times:
            return not self.record.stays and self._silent_for < WATCHED_AFTER_LAST_EVENT
        stamps = (event.at or event.updated_at for event in self.record.demographics)
        return any(stamp and self.as_of - stamp.timestamp() < WATCHED_AFTER_LAST_EVENT for stamp in stamps)

    @property
    def _silent_for(self) -> float:
        return self.as_of - self.record.event_times[-1] if self.record.event_times else math.inf

    # The kidneys

    @lazy
    def kidney(self) -> Status:
        return kidney_status(
            self, self.readings("creatinine"), self._kept("stage", "creatinine", self.patient.age_years)
        )

    @lazy
    def on_dialysis(self) -> bool:
        """Of any kind: by recent sessions, or by the conditions."""
        return self.kidney.dialysis is not None or bool(self.terms("dialysis"))

    @lazy
    def egfr(self) -> float | None:
        """The lowest that stands, however old, to compare with thresholds: a reported `<30` is just below 30."""
        creatinine, reported = self.readings("creatinine"), self.readings("egfr")
        lowest = None
        for time, value, from_creatinine in self._egfrs_from_the_newest():
            readings, analyte = (creatinine, "creatinine") if from_creatinine else (reported, "egfr")
            sources = [result for result in self.results(analyte, since=time) if result.time == time]
            egfr = value if from_creatinine else min(each.comparable for each in sources if each.value == value)
            lowest = egfr if lowest is None else min(lowest, egfr)
            if not all(map(readings.doubt, sources)):
                break
        return lowest

    def _gives_egfr(self, result: Result) -> bool:
        """A doubtful result may lower the eGFR that forecasts and doses rest on, but never raises it."""
        if self.readings(result.analyte).doubt(result) is None:
            return True
        earlier = [each for name in ("creatinine", "egfr") if (each := self.readings(name).sound_before(result.time))]
        last = max(earlier, key=lambda each: each.time, default=None)
        now, before = (r.value if r.analyte == "egfr" else self._egfr_from(r) for r in (result, last or result))
        return now <= before

    def _egfrs_from_the_newest(self) -> Iterator[Egfr]:
        yield from reversed(recent := self.kidney_function)
        yield from reversed(self.kidney_function_since()[: -len(recent)])

    def egfr_is_below(self, threshold: float) -> bool:
        return self.egfr is not None and self.egfr < threshold

    # Drugs

    def use(self, drug: Drug) -> Use | None:
        """None unless the drug is ordered, or was given lately."""
        if drug.name not in self._uses:
            self._uses[drug.name] = use_of(self, drug)
        return self._uses[drug.name]

    def taking(self, *classes: str) -> list[Use]:
        """The drugs of these classes that are, or may be, taken now or later."""
        if (uses := self._taking.get(classes)) is None:
            uses = self._taking[classes] = [*filter(None, map(self.use, self.drugs(*classes)))]
        return uses.copy()

    def changes(self, *classes: str, since: float) -> list[DoseChange]:
        """Each change of daily dose among these classes from `since` on, planned ones included, by time."""
        found: list[DoseChange] = []
        for drug in self.drugs(*classes):
            found += changes_of(self, drug, since)
        return sorted(found, key=itemgetter(0))

    @lazy
    def insulin_infusion(self) -> Use | None:
        return next((use for use in self.taking("insulin") if is_infused(use, self.as_of)), None)

    @lazy
    def risks_from_a_low(self) -> list[str]:
        """What makes a low potassium dangerous for this patient, in words. Empty for one who is not at risk."""
        risks = [use.drug.label for use in self.taking(*ARRHYTHMIC)]
        risks += ["an insulin infusion"] if self.insulin_infusion else []
        magnesium = self.readings("magnesium").past(LOW_MAGNESIUM)
        return [*risks, "a low magnesium"] if magnesium and self.is_recent(magnesium.time) else risks

    @lazy
    def mra_checks(self) -> list[Span]:
        """When potassium and creatinine are tested after the last start or rise of an MRA that is still taken."""
        taken = {use.drug for use in self.taking("mra") if use.scheduled}
        changes = self.changes("mra", since=self.as_of - FORGOTTEN_AFTER) if taken else []
        rises = [change.time for change in changes if change.is_rise and change.drug in taken]
        # A planned rise does not excuse the tests of the last one.
        last = max(0, bisect_left(rises, self.as_of) - 1)
        return [Span(at + first * DAY, at + by * DAY) for at in rises[last : last + 2] for first, by in MRA_CHECK_DAYS]


def _draw_doubt(sessions: list[Span], draws: Draws, result: Result) -> Doubt | None:
    if sessions and result.comparable <= ANALYTES[result.analyte].rebounds_from and rebound_ends(sessions, result.time):
        return Doubt.AFTER_DIALYSIS
    if draws.is_diluted(result.time):
        return Doubt.DILUTED
    return Doubt.UNLIKELY_FALL if result.analyte == "creatinine" and draws.is_unlikely_fall(result) else None
