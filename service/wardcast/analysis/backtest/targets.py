"""Which results are forecast, from when, and on what data. After Meid et al., Pharmaceuticals 2024;17:1041."""

from collections import deque
from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import NamedTuple

from wardcast.analysis.backtest.cohort import CohortStay
from wardcast.record.catalog import ANALYTES, find_analyte
from wardcast.record.events import Event, Hold, Lab, Order, time_of
from wardcast.record.record import Record
from wardcast.record.results import Result, read_lab
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR, to_datetime

ROUNDS = (time(0), time(11))
SCORED_MMOL_L = (1.5, 10.0)
OLDEST_LAST_VALUE = 72 * HOUR


class Target(NamedTuple):
    collected_at: datetime
    observed: float
    last_value: float
    """The latest potassium that had been reported by the cutoff."""

    @property
    def time(self) -> float:
        return self.collected_at.timestamp()


class Round(NamedTuple):
    cutoff: float
    targets: list[Target]
    """By time."""


def rounds_of(stay: CohortStay) -> list[Round]:
    """The rounds that have a target, by time. With no zone, rounds follow the offset of each result's own time."""
    potassium = _potassium(stay)
    wanted: dict[float, list[tuple[datetime, float]]] = {}
    for collected_at, result in potassium:
        if not result.hemolyzed and result.comparator is None:
            cutoff = cutoff_before(collected_at.astimezone(stay.zone or collected_at.tzinfo))
            wanted.setdefault(cutoff, []).append((collected_at, result.value))

    unreported = deque(sorted((result.reported, rank) for rank, (_, result) in enumerate(potassium)))
    rounds, latest = [], -1
    for cutoff, results in sorted(wanted.items()):
        while unreported and unreported[0][0] <= cutoff:
            latest = max(latest, unreported.popleft()[1])
        if latest >= 0:
            last = potassium[latest][1]
            recent = [(at, value) for at, value in results if at.timestamp() - last.time <= OLDEST_LAST_VALUE]
            if recent:
                rounds.append(Round(cutoff, [Target(at, value, last.value) for at, value in recent]))
    return rounds


def without_later_results(stay: CohortStay, rounds: list[Round]) -> CohortStay:
    """Samples taken after the last round are hidden from every round, so its record need not hold them."""
    last = to_datetime(rounds[-1].cutoff + 1)
    return replace(stay, events=[each for each in stay.events if type(each) is not Lab or each.collected_at < last])


def cutoff_before(moment: datetime) -> float:
    """The last round strictly before a moment, in that moment's time zone."""
    day, seconds = moment.date(), moment.timestamp()
    while True:
        for clock in reversed(ROUNDS):
            if (ward_round := datetime.combine(day, clock, moment.tzinfo).timestamp()) < seconds:
                return ward_round
        day -= timedelta(days=1)


def timeline_at(stay: CohortStay, cutoff: float, hide_later_doses: bool = False) -> Timeline:
    """The labs reported by the cutoff. Later doses are the plan, as in the paper, unless they are hidden.

    Hidden, the plan is what could be known at the cutoff: the orders then running go on unchanged.
    """
    if not hide_later_doses:
        return Timeline(stay.record, cutoff)
    known = (event for event in stay.events if event.kind == "demographic" or not _is_after(time_of(event), cutoff))
    return Timeline(Record([_as_it_stood(event, cutoff) for event in known], stay.zone), cutoff)


def _potassium(stay: CohortStay) -> list[tuple[datetime, Result]]:
    """By time; of two results from one moment, the later row is the later result."""
    analyte, found = ANALYTES["potassium"], []
    for lab in stay.events:
        if type(lab) is Lab and find_analyte(lab.analyte) is analyte and lab.status != "withdrawn":
            result = read_lab(lab, analyte)
            if isinstance(result, Result) and SCORED_MMOL_L[0] <= result.value <= SCORED_MMOL_L[1]:
                found.append((lab.collected_at, result))
    return sorted(found, key=lambda pair: pair[1].time)


def _as_it_stood(event: Event, cutoff: float) -> Event:
    if not isinstance(event, Order) or not (event.every_hours or event.times_of_day):
        return event
    holds = tuple(
        Hold(start=hold.start) if _is_after(hold.end, cutoff) else hold
        for hold in event.holds
        if not _is_after(hold.start, cutoff)
    )
    # Two orders that differ only in their end must remain two.
    end = None if _is_after(event.end, cutoff) else event.end
    return event.changed(id=event.id or event.digest, end=end, holds=holds)


def _is_after(moment: datetime | None, cutoff: float) -> bool:
    return moment is not None and moment.timestamp() > cutoff
