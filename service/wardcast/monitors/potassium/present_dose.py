"""The dose of an MRA that a patient has been taking, and the one that the orders plan."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from wardcast.lazy import lazy
from wardcast.monitors.engine.actions import goes_on
from wardcast.record.catalog import DRUGS, Drug
from wardcast.record.medication import ONE_DAY_OF_DOSES, DoseChange, Unsure, Use, changes_of
from wardcast.record.schedule import dose_time
from wardcast.record.state import TOLERATED_AFTER, ClinicalState
from wardcast.record.times import DAY, HOUR

LOOKS_BACK = 183 * DAY
"""An MRA that was stopped within this time is the one to restart."""


class Dosage(NamedTuple):
    dose_mg: float
    every_hours: float = 24

    @property
    def daily_mg(self) -> float:
        return _daily_mg(self)


@lru_cache(maxsize=256)
def _daily_mg(dosage: Dosage) -> float:
    """Choosing a dose asks for the same few many times, and rounding to decimals is slow."""
    return round(dosage.dose_mg * 24 / dosage.every_hours, 6)


def mra_of(state: ClinicalState) -> Drug:
    """The one that the patient takes, has on hold or lately stopped; or else spironolactone."""
    if taken := state.taking("mra"):
        return min(taken, key=lambda use: (not use.scheduled, use.may_not_be_taken, -use.spans[-1].end)).drug
    lately = [course for course in state.courses(state.drugs("mra")) if course.end > state.as_of - LOOKS_BACK]
    regular = [course for course in lately if course.repeats and "canrenone" not in course.drug.classes]
    return max(regular, key=lambda course: course.end).drug if regular else DRUGS["spironolactone"]


@dataclass
class PresentDose:
    """Doses are in mg a day. Where it is unsure what is taken, they are the lower reading."""

    state: ClinicalState
    drug: Drug

    @lazy
    def use(self) -> Use | None:
        return self.state.use(self.drug)

    @lazy
    def changes(self) -> list[DoseChange]:
        return changes_of(self.state, self.drug, self.state.as_of - LOOKS_BACK)

    @lazy
    def ordered_mg(self) -> float:
        """The most that the orders plan."""
        if (use := self.use) is None or use.may_not_be_taken or not goes_on(self.state, use):
            return 0.0
        planned = [change.after for change in self.changes if change.time >= self.state.as_of]
        if use.unsure is Unsure.DUPLICATE:
            return use.lower_daily
        return max([use.lower_daily, *planned]) or (self.taken_mg(self.state.as_of) if use.scheduled else 0.0)

    @lazy
    def daily_mg(self) -> float:
        """What has been taken, unless the orders have since lowered, held or stopped it."""
        return 0.0 if self._is_interrupted else min(self.ordered_mg, self.taken_mg(self.state.as_of))

    @lazy
    def missed(self) -> list[float]:
        """When, in the last two weeks, doses were charted as not given."""
        now, charted = self.state.as_of, self.state.record.charted.get(self.drug, [])
        lately = charted[bisect_left(charted, now - TOLERATED_AFTER, key=dose_time) :]
        return [dose.time for dose in lately if dose.amount == 0 and dose.time <= now]

    @property
    def _is_interrupted(self) -> bool:
        """Whether so many doses in a row were not given that the next one is a restart."""
        if len(missed := self.missed) < 2:
            return False
        taken = self.state.doses([self.drug], self.state.as_of - TOLERATED_AFTER, self.state.as_of)
        since = [time for time in missed if not taken or time > taken[-1].time]
        return len(since) >= 2 and since[-1] - since[0] >= ONE_DAY_OF_DOSES

    def taken_mg(self, time: float) -> float:
        """Just before this time."""
        following = next((change for change in self.changes if change.time >= time), None)
        if following:
            return following.before
        return self.changes[-1].after if self.changes else self.use.lower_daily if self.use else 0.0

    @property
    def is_known(self) -> bool:
        use = self.use
        return use is None or all(each.amount is not None for each in (use.scheduled or use.given))

    @lazy
    def dosage(self) -> Dosage:
        """That of `ordered_mg`, on its order's schedule."""
        regular = [course for course in (self.use.scheduled if self.use else ()) if course.repeats]
        own = next((course for course in regular if round(course.daily_amount or 0, 6) == self.ordered_mg), None)
        return Dosage(own.amount, own.interval / HOUR) if own and own.amount else Dosage(self.ordered_mg)
