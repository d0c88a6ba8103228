"""How much spironolactone a patient takes, in mg a day. A dose of unknown size counts as the usual one."""

from wardcast.monitors.potassium.orders import ONE_DAY_OF_DOSES_S, OrderedDose
from wardcast.record.courses import Course
from wardcast.record.schedule import Dose
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR

RECENT_S = 4 * DAY
BREAK_S = 1.5 * DAY
"""A dose that comes this much later than usual starts the drug again."""


class PresentDose:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._drugs = timeline, timeline.drugs("spironolactone")
        self._repeating = [course for course in timeline.courses(self._drugs) if course.repeats]
        self._ordered = OrderedDose(self._repeating)
        now = timeline.as_of
        taken, planned = self._doses_before(now), timeline.doses(self._drugs, now, now + RECENT_S)
        self.planned_mg = max((self._ordered.at(dose.time) or dose.amount_taken for dose in planned), default=0.0)
        running = self._orders_at(planned[0].time) if planned else []
        self.every_hours = running[0].interval / HOUR if len(running) == 1 else 24.0
        self.daily_mg = self.taken_mg(now)
        """What is being taken, unless the orders have since lowered, held or stopped it."""
        if taken and self._orders_at(taken[-1].time):
            goes_on = planned and planned[0].time - taken[-1].time <= self.every_hours * HOUR + BREAK_S
            self.daily_mg = min(self.daily_mg, self.planned_mg) if goes_on else 0.0
        self.is_known = not self.daily_mg or taken[-1].amount is not None
        self.is_scheduled = any(not dose.charted for dose in planned)
        self.is_due_within_a_day = bool(planned) and planned[0].time <= now + DAY

    def taken_mg(self, time: float) -> float:
        """By the orders behind the last dose before `time`, or with none, by the doses themselves."""
        if not (doses := self._doses_before(time)):
            return 0.0
        last = doses[-1]
        if ordered_mg := self._ordered.at(last.time):
            return ordered_mg
        earlier = [dose for dose in doses if last.time - dose.time >= ONE_DAY_OF_DOSES_S]
        days_apart = round((last.time - earlier[-1].time) / DAY) if earlier else 1
        has_lapsed = time - last.time > (days_apart + 0.5) * DAY
        return 0.0 if has_lapsed else sum(dose.amount_taken for dose in doses[len(earlier) :]) / days_apart

    def days_taken(self, most: int) -> int:
        """For how many whole days, up to `most`, at least the present dose has been taken."""
        now = self._timeline.as_of
        return next((day for day in range(most) if self.taken_mg(now - (day + 1) * DAY) < self.daily_mg), most)

    def _doses_before(self, time: float) -> list[Dose]:
        return [dose for dose in self._timeline.doses(self._drugs, time - RECENT_S, time) if dose.time < time]

    def _orders_at(self, time: float) -> list[Course]:
        return [c for c in self._repeating if c.start <= time < c.end and not c.is_held(time)]
