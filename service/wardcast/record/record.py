"""One patient's current events, read once, from which a timeline can be cut at any time."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

from wardcast.record.catalog import Drug, find_analyte
from wardcast.record.courses import Course, courses_from, ingredients, route_taken
from wardcast.record.demographics import facts_at
from wardcast.record.events import (
    Administration,
    Demographic,
    Encounter,
    Event,
    Lab,
    Order,
    Procedure,
    identity,
    time_of,
)
from wardcast.record.gaps import Gap
from wardcast.record.results import Result, Unreadable, read_lab
from wardcast.record.schedule import Dose, dose_order
from wardcast.record.stays import stays_from

LATEST_TIME = 1e10


def _not_withdrawn(events: list[Event]) -> list[Event]:
    """An order that replaces a withdrawn one replaces what that one did, or else the oldest would run again."""
    withdrawn = (event for event in events if event.status == "withdrawn")
    links = {identity(event): event.replaces for event in withdrawn if isinstance(event, Order) and event.replaces}

    def relinked(event: Event) -> Event:
        if not isinstance(event, Order) or event.replaces not in links:
            return event
        own, replaced = identity(event), event.replaces
        passed = {own}
        while replaced in links and links[replaced] not in passed:
            passed.add(replaced)
            replaced = links[replaced]
        return event.changed(id=own, replaces=replaced)

    kept = [event for event in events if event.status != "withdrawn"]
    return list(map(relinked, kept)) if links else kept


class Record:
    """`events` are checked, and one version of each: see `checks.check` and `versions.current_events`."""

    def __init__(self, events: Iterable[Event], zone: tzinfo | None = None, gaps: Sequence[Gap] = ()) -> None:
        self.events = _not_withdrawn(list(events))
        self.zone = zone
        self.gaps = gaps
        self.demographics: list[Demographic] = []
        self.encounters: list[Encounter] = []
        self.procedures: list[Procedure] = []
        self.orders: list[Order] = []
        self.results: dict[str, list[Result]] = {}
        self.unreadable: dict[str, list[Unreadable]] = {}
        self.charted: dict[Drug, list[Dose]] = {}
        self.courses: dict[Drug, list[Course]] = {}
        self.analyte_names: set[str] = set()
        self.locally_applied: set[str] = set()
        """Drugs put on the skin or in the eye, which count as no dose."""

        for event in self.events:
            match event.kind, event:
                case "lab", Lab():
                    self._add_lab(event)
                case "administration", Administration():
                    self._add_administration(event)
                case "order", Order():
                    self.orders.append(event)
                case "demographic", Demographic():
                    self.demographics.append(event)
                case "encounter", Encounter():
                    self.encounters.append(event)
                case "procedure", Procedure():
                    self.procedures.append(event)
        self.stays = stays_from(self.encounters)
        has_death = any(event.facts.deceased_at for event in self.demographics)
        died = facts_at(self.demographics, (), LATEST_TIME).deceased_at if has_death else None
        for course in courses_from(self.orders, self.stays, zone):
            course = replace(course, end=min(course.end, died.timestamp())) if died else course
            if course.route == "local":
                self.locally_applied.add(course.drug.name)
            else:
                self.courses.setdefault(course.drug, []).append(course)
        for results in self.results.values():
            results.sort(key=lambda result: result[:4])
        for unreadable in self.unreadable.values():
            unreadable.sort()
        for doses in self.charted.values():
            doses.sort(key=dose_order)
        self.drugs = sorted(self.courses.keys() | self.charted.keys(), key=lambda drug: drug.name)

    def _add_lab(self, lab: Lab) -> None:
        analyte = find_analyte(lab.analyte)
        self.analyte_names.add(analyte.name if analyte else lab.analyte)
        if analyte is not None:
            result = read_lab(lab, analyte)
            if isinstance(result, Result):
                self.results.setdefault(analyte.name, []).append(result)
            else:
                self.unreadable.setdefault(analyte.name, []).append(result)

    def _add_administration(self, event: Administration) -> None:
        route, time = route_taken(event), event.given_at.timestamp()
        end = event.end.timestamp() if event.end and event.end > event.given_at else None
        for drug, amount in ingredients(event):
            if route == "local":
                self.locally_applied.add(drug.name)
            else:
                given = amount if event.status == "given" else 0.0
                self.charted.setdefault(drug, []).append(Dose(time, drug, given, route, end, True, event.order_id))

    @cached_property
    def last_reported(self) -> float:
        """From this time on, no result is hidden."""
        return max((result.reported for results in self.results.values() for result in results), default=-math.inf)

    @cached_property
    def event_times(self) -> list[float]:
        """When each clinical event happened, read or not, in order. Demographics say nothing of that."""
        times = (time_of(event) for event in self.events if event.kind != "demographic")
        unread = (gap.time or gap.received_at for gap in self.gaps)
        return sorted([*(time.timestamp() for time in times if time), *unread])

    def has_result(self, key: str, time: float) -> bool:
        """Whether this version of a result, taken then, still stands."""
        for results in self.results.values():
            if any(
                each.key == key for each in results[bisect_left(results, (time,)) : bisect_left(results, (time + 1,))]
            ):
                return True
        return False

    def without(self, results: Collection[Result]) -> Self:
        """As if these had not been measured."""
        other = copy(self)
        other.results = self.results | {
            name: [each for each in self.results[name] if each not in results] for name in {r.analyte for r in results}
        }
        return other
