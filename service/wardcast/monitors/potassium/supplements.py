"""How much of a salt is given or ordered, and how much of that is new since a sample."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.potassium.balance import potassium_effect
from wardcast.monitors.potassium.history import History
from wardcast.record.courses import Course
from wardcast.record.readings import Readings
from wardcast.record.results import Result
from wardcast.record.schedule import Dose, dose_time
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR


def doses_around(state: ClinicalState, kind: str, since: float) -> list[Dose]:
    """From a day before `since` to the end of the coming 24 h."""
    until = state.as_of + DAY
    return [dose for dose in state.doses(state.drugs(kind), since - DAY, until) if dose.time < until - 1]


class NewDoses:
    """What a sample cannot show yet: doses since, and those of the coming 24 h, beyond a standing supplement."""

    def __init__(self, state: ClinicalState, kind: str, readings: Readings, sample: Result) -> None:
        self._since, until = sample.time, state.as_of + DAY
        regular = [course for course in state.courses(state.drugs(kind)) if course.repeats and course.end > sample.time]
        standing = [course for course in regular if _is_standing(course, readings, sample)]
        self.doses = list(_beside(standing, doses_around(state, kind, sample.time)))
        self._lasting = {course.id for course in regular if course.end > until + DAY}
        self._ended = sum((course.daily_amount or 0) * max(0, until - course.end) / DAY for course in standing)

    def amount(self, by_mouth_until: float = math.inf) -> float:
        """In mmol. Doses by vein count whenever they are due."""
        doses = [d for d in self.doses if d.time <= by_mouth_until or (d.route or d.drug.routes[0]) == "iv"]
        # A supplement that is ordered again, or at a higher dose, is new only by the difference.
        renewed = sum(_after(dose, self._since) for dose in doses if dose.order_id in self._lasting)
        return round(sum(_after(dose, self._since) for dose in doses) - min(renewed, self._ended), 6)


def _beside(standing: Sequence[Course], doses: Sequence[Dose]) -> Iterator[Dose]:
    """A charted dose that is larger than a standing order's, or comes on top of it, is an extra one."""
    courses, last = {course.id: course for course in standing}, dict[str, float]()
    for dose in doses:
        if (course := courses.get(dose.order_id or "")) is None:
            yield dose
        elif dose.charted and not course.is_continuous:
            is_early = dose.time - last.get(course.id, -math.inf) < course.interval / 2
            if is_early or (dose.amount or 0.0) > 1.05 * (course.amount or math.inf):
                yield dose
            else:
                last[course.id] = dose.time


def all_since(state: ClinicalState, kind: str, sample: Result) -> float:
    """The doses since the sample and those of the coming 24 h, with any standing supplement."""
    return round(sum(_after(dose, sample.time) for dose in doses_around(state, kind, sample.time)), 6)


def _is_standing(course: Course, readings: Readings, sample: Result) -> bool:
    """The rest of a course that began in the day before the sample is still to act, unless the level fell on it.

    One that lasts a day at most is a replacement, and its rest always counts.
    """
    if course.start >= sample.time or course.is_held(sample.time) or course.end <= course.start + DAY:
        return False
    if course.start <= sample.time - DAY:
        return True
    before = readings.sound(course.start - DAY, sample.time)
    return bool(before) and before[-1].value > sample.value


def failed_build_up(state: ClinicalState, history: History, low: Result, times_s: Array) -> Array | float:
    """What a standing supplement would seem to add to ln(potassium) by going on, though the level has not risen on it.

    It is taken to go on whatever the orders now say, so that one which replaces it counts only by the difference.
    """
    readings, salts = state.readings("potassium"), state.drugs("potassium_salt")
    regular = (course for course in state.courses(salts) if course.repeats and course.end > low.time)
    standing = [course for course in regular if _is_standing(course, readings, low)]
    if not standing or not len(times_s):
        return 0.0
    before = [each for time in (standing[0].start, low.time) if (each := readings.sound_before(time))]
    if before and all(each.value < low.value for each in before):
        return 0.0
    doses = [dose for dose in history.doses if dose.drug in salts and dose.time < low.time]
    for course in standing:
        if own := [dose for dose in doses if dose.order_id == course.id]:
            last = own[-1]
            shifts = np.arange(course.interval, times_s.max() - last.time, course.interval).tolist()
            doses += [last._replace(time=last.time + by, end=last.end and last.end + by) for by in shifts]
    if not doses:
        return 0.0
    effect = potassium_effect(history, sorted(doses, key=dose_time), np.append(times_s, low.time) / HOUR)
    build_up: Array = np.maximum(effect[:-1] - effect[-1], 0.0)
    return build_up


def _after(dose: Dose, time: float) -> float:
    if dose.time >= time:
        return dose.amount_taken
    return dose.amount_taken * (dose.end - time) / (dose.end - dose.time) if dose.end and dose.end > time else 0.0


def heaviest_day(doses: Sequence[tuple[float, float]], since: float) -> float:
    """The most in any 24 h that end from `since` on. Each dose is its time and its amount."""
    doses, first, total, most = sorted(doses), 0, 0.0, 0.0
    for time, amount in doses:
        total += amount
        while doses[first][0] <= time - DAY + 1:
            total -= doses[first][1]
            first += 1
        most = max(most, total) if time >= since else most
    return round(most, 6)
