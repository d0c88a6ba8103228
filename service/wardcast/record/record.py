"""One patient's current events, read once, from which a timeline can be cut at any time."""

import math
from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence, Set
from copy import copy
from dataclasses import replace
from datetime import tzinfo
from itertools import chain
from typing import Any, Self, TypeVar, cast

from wardcast.record.bulk import NO_BULK, fields_of, read_bulk
from wardcast.record.catalog import ANALYTES, Drug
from wardcast.record.courses import Course, courses_from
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
from wardcast.record.results import Result, Unreadable
from wardcast.record.schedule import Dose, by_time, dose_order
from wardcast.record.stays import stays_from
from wardcast.record.stored import Stored

LATEST_TIME = 1e10
BULK_KINDS = (Lab.kind, Administration.kind)
MOST_PARTS = 256
MOST_INSERTED = 16
"""With more new items than this, a list is sorted anew."""
NONE_STORED = Stored()

K = TypeVar("K", bound=str | Drug)
T = TypeVar("T")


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
    """`events` are checked, and one version of each: see `checks.check` and `versions.current_events`.

    Results and doses are the bulk of a record, and `revised` costs little more than those that change. The other
    events are its frame. They bear on each other, and are read again as a whole.
    """

    def __init__(
        self,
        events: Iterable[Event],
        zone: tzinfo | None = None,
        gaps: Sequence[Gap] = (),
        stored: Stored = NONE_STORED,
    ) -> None:
        """`stored` are more results and doses, which are read straight from their JSON and cannot be taken out."""
        self._stored = stored
        self.zone = zone
        self.gaps = gaps
        self.results: dict[str, list[Result]] = {}
        self.unreadable: dict[str, list[Unreadable]] = {}
        self.charted: dict[Drug, list[Dose]] = {}
        self.last_reported = -math.inf
        """From this time on, no result is hidden."""
        self.ever_doubtful: frozenset[str] = frozenset()
        """The analytes that have had a hemolysed, preliminary or implausible result, in this revision or before."""
        self._bulk: list[Sequence[Event]] = []
        """In the parts in which they came, which revisions share."""
        self._names: dict[str, int] = {}
        self._local_doses: dict[str, int] = {}
        self._products: dict[str, int] = {}
        self._together: dict[tuple[str, ...], list[Result]] = {}
        self.event_times = array("d")
        """When each clinical event happened, read or not, in order. Demographics say nothing of that."""
        self._kept: dict[Hashable, tuple[object, Any]] = {}
        bulk: list[Event] = []
        frame: list[Event] = []
        for event in events:
            if event.kind not in BULK_KINDS:
                frame.append(event)
            elif event.status != "withdrawn":
                bulk.append(event)
        self._change_bulk([], bulk, stored)
        self._set_frame(frame)
        self.event_times = _with_times(self.event_times, [], _times_of(self.frame, gaps))
        self._list_drugs()

    def revised(
        self,
        gone: Iterable[Event] = (),
        new: Iterable[Event] = (),
        frame: Iterable[Event] | None = None,
        gaps: Sequence[Gap] | None = None,
    ) -> Self:
        """The same as a record built with these results and doses taken out and put in, or another frame or gaps."""
        other = copy(self)
        gone, new = ([event for event in events if event.status != "withdrawn"] for events in (gone, new))
        other.gaps = self.gaps if gaps is None else gaps
        if gone or new:
            other._change_bulk(gone, new)
        if frame is not None:
            other._set_frame(list(frame))
        if frame is not None or other.gaps or self.gaps:
            before, after = set(map(id, self.frame)), set(map(id, other.frame))
            ended = _times_of([event for event in self.frame if id(event) not in after], self.gaps)
            begun = _times_of([event for event in other.frame if id(event) not in before], other.gaps)
            other.event_times = _with_times(other.event_times, ended, begun)
        other._list_drugs()
        return other

    def _set_frame(self, events: list[Event]) -> None:
        self.frame = frame = _not_withdrawn(events)
        of_type: dict[type, list[Any]] = {Demographic: [], Encounter: [], Procedure: [], Order: []}
        for event in frame:
            of_type[type(event)].append(event)
        self.demographics: list[Demographic] = of_type[Demographic]
        self.encounters: list[Encounter] = of_type[Encounter]
        self.procedures: list[Procedure] = of_type[Procedure]
        self.orders: list[Order] = of_type[Order]
        self.stays = stays_from(self.encounters)
        self.courses: dict[Drug, list[Course]] = {}
        self._local_orders: set[str] = set()
        has_death = any(event.facts.deceased_at for event in self.demographics)
        died = facts_at(self.demographics, (), LATEST_TIME).deceased_at if has_death else None
        for course in courses_from(self.orders, self.stays, self.zone):
            course = replace(course, end=min(course.end, died.timestamp())) if died else course
            if course.route == "local":
                self._local_orders.add(course.drug.name)
            else:
                self.courses.setdefault(course.drug, []).append(course)

    def _change_bulk(self, gone: Sequence[Event], new: Sequence[Event], stored: Stored = NONE_STORED) -> None:
        """It changes no list or dictionary in place, since an earlier record shares them."""
        out = read_bulk(fields_of(gone)) if gone else NO_BULK
        into = read_bulk(chain(fields_of(new), stored.fields()) if stored.kinds else fields_of(new))
        self._bulk = [*self._bulk, new]
        if gone or len(self._bulk) > MOST_PARTS:
            whole = list(chain(*self._bulk))
            for event in gone:
                del whole[-next(back for back, each in enumerate(reversed(whole), 1) if each is event)]
            self._bulk = [whole]
        self.results = _each_changed(self.results, out.results, into.results, _result_order)
        self.unreadable = _each_changed(self.unreadable, out.unreadable, into.unreadable, None)
        self.charted = _each_changed(self.charted, out.doses, into.doses, _charted_order)
        self.ever_doubtful |= {name for name, results in into.results.items() if _has_a_fault(name, results)}
        self.event_times = _with_times(self.event_times, out.times, into.times)
        self._names = _recounted(self._names, out.names, into.names)
        self._products = _recounted(self._products, out.products, into.products)
        self._local_doses = _recounted(self._local_doses, out.local, into.local)
        self._together = {
            names: _changed(results, _among(out.results, names), _among(into.results, names), _result_order)
            for names, results in self._together.copy().items()
        }
        newest = _last_reported(into.results)
        is_taken_back = newest < self.last_reported == _last_reported(out.results)
        self.last_reported = _last_reported(self.results) if is_taken_back else max(newest, self.last_reported)

    def _list_drugs(self) -> None:
        self.drugs = sorted(self.courses.keys() | self.charted.keys(), key=lambda drug: drug.name)
        self.drug_classes = frozenset[str]().union(*[drug.classes for drug in self.drugs])

    @property
    def events(self) -> list[Event]:
        """Those that are not withdrawn, in no set order."""
        return [
            *self.frame,
            *chain(*self._bulk),
            *(each for each in self._stored.events() if each.status != "withdrawn"),
        ]

    @property
    def analyte_names(self) -> Set[str]:
        return self._names.keys()

    @property
    def charted_products(self) -> Set[str]:
        """As their senders named them."""
        return self._products.keys()

    @property
    def locally_applied(self) -> set[str]:
        """Drugs put on the skin or in the eye, which count as no dose."""
        return self._local_orders.union(self._local_doses)

    def results_of(self, *analytes: str) -> list[Result]:
        """By time, and then by value."""
        if len(analytes) == 1:
            return self.results.get(analytes[0], [])
        names = tuple(filter(self.results.__contains__, analytes))
        if len(names) < 2:
            return self.results[names[0]] if names else []
        if names not in self._together:
            self._together[names] = by_time(_among(self.results, names), _result_order)
        return self._together[names]

    def kept(self, name: Hashable, inputs: object, work: Callable[[], T]) -> T:
        """What `work` gives, which this record and its revisions work out again only once its inputs differ."""
        held = self._kept.get(name)
        if held is None or held[0] != inputs:
            held = self._kept[name] = inputs, work()
        return cast(T, held[1])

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
        other._together = {}
        other.results = self.results | {
            name: [each for each in self.results[name] if each not in results] for name in {r.analyte for r in results}
        }
        return other


def _has_a_fault(analyte: str, results: Sequence[Result]) -> bool:
    """By columns, which is quicker than asking each result."""
    _, values, *_, hemolyzed, preliminary = zip(*results, strict=True)
    low, high = ANALYTES[analyte].plausible
    return any(hemolyzed) or any(preliminary) or min(values) < low or max(values) > high


def _result_order(result: Result) -> tuple[Any, ...]:
    """Like `_charted_order`, it leaves no tie to the order of arrival."""
    return *result[:6], result.comparator or "", result.hemolyzed, result.preliminary


def _charted_order(dose: Dose) -> tuple[Any, ...]:
    return *dose_order(dose), dose.amount is None, dose.order_id or ""


def _changed(items: list[T], gone: Sequence[T], new: Sequence[T], key: Callable[[T], Any] | None = None) -> list[T]:
    """A sorted list with some items taken out and some put in. If none are, it is the same list."""
    if not (gone or new):
        return items
    order: Any = key
    if len(new) > MOST_INSERTED or not items:
        items = by_time([*items, *new], order) if order else sorted([*items, *new])  # type: ignore[type-var]
    else:
        items = items.copy()
        for item in new:
            insort(items, item, key=order)
    for item in gone:
        del items[bisect_left(items, order(item) if order else cast(Any, item), key=order)]
    return items


def _with_times(times: "array[float]", gone: Sequence[float], new: Sequence[float]) -> "array[float]":
    """As `_changed`. An array is copied as one block, where a list touches each item."""
    if len(new) > MOST_INSERTED or gone:
        return array("d", _changed(times.tolist(), gone, new))
    times = times[:]
    for time in new:
        insort(times, time)
    return times


def _each_changed(
    lists: dict[K, list[T]], gone: Mapping[K, list[T]], new: Mapping[K, list[T]], key: Callable[[T], Any] | None
) -> dict[K, list[T]]:
    if not (gone or new):
        return lists
    changed = {}
    for name in sorted({*lists, *new}, key=_name_of):
        if items := _changed(lists.get(name, []), gone.get(name, ()), new.get(name, ()), key):
            changed[name] = items
    return changed


def _name_of(key: str | Drug) -> str:
    return key.name if isinstance(key, Drug) else key


def _recounted(counts: dict[str, int], gone: Sequence[str], new: Sequence[str]) -> dict[str, int]:
    counts = counts.copy()
    for name in new:
        counts[name] = counts.get(name, 0) + 1
    for name in gone:
        counts[name] -= 1
    return {name: count for name, count in counts.items() if count} if gone else counts


def _among(results: Mapping[str, list[Result]], analytes: Iterable[str]) -> list[Result]:
    return [result for analyte in analytes for result in results.get(analyte, ())]


def _last_reported(results: Mapping[str, list[Result]]) -> float:
    return max([result.reported for each in results.values() for result in each], default=-math.inf)


def _times_of(events: Iterable[Event], gaps: Iterable[Gap]) -> list[float]:
    times = [time.timestamp() for event in events if event.kind != "demographic" and (time := time_of(event))]
    return times + [gap.time or gap.received_at for gap in gaps]
