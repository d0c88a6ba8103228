"""Which result stands, and whether it is past a limit. Every monitor, rule and page decides that here."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from enum import Enum
from itertools import takewhile
from typing import Literal, NamedTuple, Self

from wardcast.record.catalog import ANALYTES
from wardcast.record.dilution import ONE_DRAW
from wardcast.record.results import Result, Unreadable
from wardcast.record.times import DAY, MINUTE

Side = Literal["high", "low"]
REPEATS_WITHIN = DAY
RAISED_BY_HEMOLYSIS = {"potassium": (3.5, 5.5), "magnesium": (0.7, 1.0)}
"""With the normal range of each."""
SAME_WITHIN = 5e-7
"""A value this near a limit is on it. Floating point leaves smaller differences after a change of unit."""


class Doubt(Enum):
    """Why a result cannot be relied on. Each value completes the sentence "It ..."."""

    IMPLAUSIBLE = "is outside the plausible range"
    HEMOLYSED = "is from a hemolysed sample"
    PRELIMINARY = "is preliminary"
    DILUTED = "is from a draw that looks diluted"
    UNLIKELY_FALL = "has fallen faster than is likely"
    AFTER_DIALYSIS = "was taken within 4 h of dialysis"

    @property
    def label(self) -> str:
        """For a title or a list."""
        return self.name.lower().replace("_", " ")


class Limit(NamedTuple):
    """One end of a normal range."""

    side: Side
    level: float

    @property
    def sign(self) -> int:
        return 1 if self.side == "high" else -1

    @property
    def word(self) -> str:
        return "above" if self.side == "high" else "below"

    def excess(self, result: Result) -> float:
        return round(self.sign * (result.value - self.level), 6)

    def is_passed_by(self, result: Result) -> bool:
        """A bound counts only in the direction that it proves: `>5.5` passes 5.5, and `<7` does not."""
        if result.comparator is not None:
            return self.is_reached_by(result)
        return (result.value - self.level if self.side == "high" else self.level - result.value) > SAME_WITHIN

    def is_reached_by(self, result: Result) -> bool:
        sign = self.sign
        return result.bound != -sign and sign * (result.comparable - self.level) >= -SAME_WITHIN

    def is_decided_by(self, result: Result) -> bool:
        """Whether the result can replace earlier ones. `>5.0` does not say that a high has passed, and `<5.0` does."""
        return result.comparator is None or (result.bound == -self.sign and self.excess(result) <= 0)


EXACT = Limit("high", 0.0)
"""For a rule with no fixed limit, where only an exact result replaces an earlier one."""


class Readings:
    """One analyte's visible results, by time, whichever way each was measured."""

    def __init__(
        self,
        results: Sequence[Result],
        unreadable: Sequence[Unreadable] = (),
        draw_doubt: Callable[[Result], Doubt | None] | None = None,
        doubts: dict[Result, Doubt | None] | None = None,
        are_sound: bool = False,
    ) -> None:
        """`draw_doubt` gives what the rest of the record shows about a draw, and `doubts` are those worked out.

        `are_sound` says that there is no doubt to look for.
        """
        self.are_sound = are_sound
        self.results, self.unreadable, self.draw_doubt = results, unreadable, draw_doubt
        self._doubts = {} if doubts is None else doubts
        self._standing: dict[Limit, Sequence[Result]] = {}
        self.in_doubt: list[Result] = []
        """The doubtful results that no sound one has followed."""
        self.last_sound: Result | None = None
        for result in reversed(results):
            if self.doubt(result) is None:
                self.last_sound = result
                break
            self.in_doubt.append(result)
        self.in_doubt.reverse()
        is_plain = not (self.in_doubt or (results and results[-1].comparator))
        # What stands at every limit, if the newest result is sound and exact.
        self._usual = self._since_settled(EXACT) if is_plain else None

    def doubt(self, result: Result) -> Doubt | None:
        """None for a sound result. A doubtful one raises the flag that its value deserves, and clears none."""
        if self.are_sound:
            return None
        unknown: Literal[False] = False
        if (doubt := self._doubts.get(result, unknown)) is False:
            doubt = self._own_doubt(result)
            doubt = self._doubts[result] = None if doubt is None or self._is_confirmed(result) else doubt
        return doubt

    def _own_doubt(self, result: Result) -> Doubt | None:
        if not result.is_plausible:
            return Doubt.IMPLAUSIBLE
        if result.hemolyzed and ANALYTES[result.analyte].hemolysis:
            return Doubt.HEMOLYSED
        return (self.draw_doubt and self.draw_doubt(result)) or (Doubt.PRELIMINARY if result.preliminary else None)

    def _is_confirmed(self, result: Result) -> bool:
        """A repeat that agrees makes both sound. One of the same draw, or just after dialysis, shows nothing new."""
        place = bisect_left(self.results, result[:4])
        pairs = [(result, later) for later in self.results[place + 1 : place + 2]]
        pairs += [(earlier, result) for earlier in self.results[max(0, place - 1) : place] if self._own_doubt(earlier)]
        return any(
            ONE_DRAW < repeat.time - first.time <= REPEATS_WITHIN
            and first.agrees_with(repeat)
            and (self.draw_doubt and self.draw_doubt(repeat)) is not Doubt.AFTER_DIALYSIS
            and not self._may_hide_a_low(first, repeat)
            for first, repeat in pairs
        )

    def _may_hide_a_low(self, first: Result, repeat: Result) -> bool:
        """Two hemolysed samples cannot show that a low has eased, since hemolysis raises both. Two highs can."""
        low, high = RAISED_BY_HEMOLYSIS.get(ANALYTES[first.analyte].measures, (0.0, 0.0))
        if not (first.hemolyzed and repeat.hemolyzed) or min(first.comparable, repeat.comparable) > high:
            return False
        earlier = reversed(self.results[: bisect_left(self.results, first[:4])])
        before = next((result for result in earlier if self._own_doubt(result) is None), None)
        return before is not None and before.comparable < min(low, max(first.value, repeat.value))

    def sound(self, since: float, before: float = math.inf) -> list[Result]:
        within = self.results[bisect_left(self.results, (since,)) : bisect_left(self.results, (before,))]
        return [*within] if self.are_sound else [result for result in within if self.doubt(result) is None]

    def sound_before(self, time: float) -> Result | None:
        earlier = (self.results[place] for place in reversed(range(bisect_left(self.results, (time,)))))
        return next((result for result in earlier if self.doubt(result) is None), None)

    def settles(self, result: Result, limit: Limit) -> bool:
        return self.doubt(result) is None and limit.is_decided_by(result)

    def standing(self, limit: Limit) -> Sequence[Result]:
        """The results that nothing has replaced: the last sound one, those of its minute, and any after it."""
        if (usual := self._usual) is not None:
            return usual
        if limit not in self._standing:
            self._standing[limit] = self._since_settled(limit)
        return self._standing[limit]

    def _since_settled(self, limit: Limit) -> Sequence[Result]:
        results, first, settled_at = self.results, len(self.results), None
        while first and (settled_at is None or settled_at - results[first - 1].time < MINUTE):
            first -= 1
            if settled_at is None and self.settles(results[first], limit):
                settled_at = results[first].time
        return results[first:]

    def worst(self, limit: Limit) -> Result | None:
        """The standing result that lies furthest towards this side."""
        return _furthest(self.standing(limit), limit)

    def past(self, limit: Limit) -> Result | None:
        """The standing result that lies furthest past the limit, if any does."""
        return _furthest([*filter(limit.is_passed_by, self.standing(limit))], limit)

    def run_past(self, limit: Limit, within: float) -> list[Result]:
        """The results since the last sound one inside the limit, as far back as `within` before the newest."""

        def is_in_run(result: Result) -> bool:
            is_inside = self.settles(result, limit) and not limit.is_passed_by(result)
            return not is_inside and self.results[-1].time - result.time <= within

        return list(takewhile(is_in_run, reversed(self.results)))

    def headline(self, *limits: Limit) -> Result | None:
        """The abnormal result to quote: a sound one before any doubtful one, and then the newest."""
        found: list[Result] = []
        for limit in limits:
            past = [*filter(limit.is_passed_by, self.standing(limit))]
            if past and (result := _furthest([each for each in past if not self.doubt(each)] or past, limit)):
                found.append(result)
        return max(found, key=lambda result: (not self.doubt(result), result.time, result.value)) if found else None

    def latest(self, limits: Sequence[Limit] = ()) -> Result | None:
        """The newest result, sound or not. Of several from one minute, the worst."""
        if len(self.results) < 2 or self.results[-1].time - self.results[-2].time >= MINUTE:
            return self.results[-1] if self.results else None
        newest = takewhile(lambda result: self.results[-1].time - result.time < MINUTE, reversed(self.results))
        return max(newest, key=lambda result: max((limit.excess(result) for limit in limits), default=0), default=None)

    @property
    def unrepeated(self) -> Unreadable | None:
        """The newest unreadable result, unless a sound one has followed it."""
        if not self.unreadable:
            return None
        newest = self.unreadable[-1]
        later = takewhile(lambda result: result.time - newest.time >= MINUTE, reversed(self.results))
        return newest if all(map(self.doubt, later)) else None

    def up_to(self, time: float) -> Self:
        """Those that had been taken by then."""
        return type(self)(self.results[: bisect_left(self.results, (time + 1,))], self.unreadable, self.draw_doubt)

    def only(self, keep: Callable[[Result], bool]) -> Self:
        return type(self)([*filter(keep, self.results)], self.unreadable, self.draw_doubt)


NO_READINGS = Readings(())


def _furthest(results: Sequence[Result], limit: Limit) -> Result | None:
    if len(results) < 2:
        return results[0] if results else None
    return max(results, key=lambda r: (limit.sign * r.value, limit.sign * r.bound, r.time))
