"""Draws that look diluted with infusion fluid: several analytes that the fluid lacks fall together.

The idea is from Rios Campillo et al., doi:10.1515/cclm-2023-0200. The figures are wardcast's own.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence

from wardcast.record.results import Result
from wardcast.record.timeline import Span, Timeline
from wardcast.record.times import DAY, MINUTE

KIDNEY_MARKERS = ("creatinine", "urea", "urea_nitrogen")
BLOOD_MARKERS = ("hemoglobin", "calcium", "albumin")
FALLS_TO = 0.75 + 1e-9
CREATININE_FALLS_TO, CREATININE_FALLS_WITHIN = 1 / 6, 3 * DAY
SODIUM_MOVES_BY = 15.0
LOWEST_SODIUM = 100.0
ONE_DRAW = 5 * MINUTE
"""Tubes of one draw may be stamped this far apart."""
MOST_COMPARED = 24
"""Of each marker's results before a draw."""

Draw = dict[str, Result]


class Draws:
    def __init__(self, timeline: Timeline, sessions: Sequence[Span]) -> None:
        self._as_of, self._sessions, results = timeline.as_of, sessions, timeline.record.results
        self.markers = {name: results[name] for name in ("sodium", *KIDNEY_MARKERS, *BLOOD_MARKERS) if name in results}
        self._known: dict[float, bool] = {}
        self.can_tell = bool(self.markers.keys() - KIDNEY_MARKERS)

    def is_diluted(self, time: float) -> bool:
        """Whether the draw of this time looks diluted against the last sound one within a day."""
        if not self.can_tell:
            return False
        if time not in self._known:
            self._known[time] = self._may_be_diluted(time) and self._is_diluted(time)
        return self._known[time]

    def is_unlikely_fall(self, creatinine: Result) -> bool:
        """From the one before, as when a digit is dropped."""
        results = self.markers["creatinine"]
        place = bisect_left(results, (creatinine.time - ONE_DRAW,))
        if not place or creatinine.value > (before := results[place - 1]).value * CREATININE_FALLS_TO:
            return False
        return before.reported <= self._as_of and self._are_comparable(before, creatinine, CREATININE_FALLS_WITHIN)

    def _may_be_diluted(self, time: float) -> bool:
        """A quick test against every earlier result, sound or not, which nearly every draw fails."""

        def meets(name: str, test: Callable[[float, float], bool]) -> bool:
            results = self.markers.get(name, ())
            first = bisect_left(results, (time - ONE_DRAW,))
            if first == len(results) or results[first].time > time + ONE_DRAW:
                return False
            since = max(bisect_left(results, (time - DAY - ONE_DRAW,)), first - MOST_COMPARED)
            near, own = [each.value for each in results[since : first + 2]], results[first : first + 2]
            lowest, highest = min(own[0].value, own[-1].value), max(own[0].value, own[-1].value)
            return test(max(near), lowest) or test(min(near), highest)

        return meets("sodium", _sodium_is_off) or (
            any(meets(name, _has_fallen) for name in BLOOD_MARKERS)
            and any(meets(name, _has_fallen) for name in KIDNEY_MARKERS)
        )

    def _is_diluted(self, time: float) -> bool:
        sound: Draw = {}
        suspect: Draw = {}
        for draw in self._draws_up_to(time):
            shared = draw.keys() & suspect.keys()
            is_confirmed = bool(shared) and all(draw[name].agrees_with(suspect[name]) for name in shared)
            if not is_confirmed and self._differs(sound, draw):
                suspect = draw
            else:
                sound |= {name: result for name, result in draw.items() if not result.preliminary}
                suspect = {name: result for name, result in suspect.items() if name not in draw and not is_confirmed}
        return any(abs(result.time - time) <= ONE_DRAW for result in suspect.values())

    def _draws_up_to(self, time: float) -> list[Draw]:
        results: list[Result] = []
        for series in self.markers.values():
            last = bisect_right(series, time + ONE_DRAW, key=lambda result: result.time)
            results += series[max(bisect_left(series, (time - 3 * DAY,)), last - MOST_COMPARED) : last]
        draws: list[Draw] = []
        for result in sorted(results, key=lambda result: result[:4]):
            if result.reported <= self._as_of and not result.comparator:
                if not draws or result.time - next(iter(draws[-1].values())).time > ONE_DRAW:
                    draws.append({})
                draws[-1].setdefault(result.analyte, result)
        return draws

    def _differs(self, sound: Mapping[str, Result], draw: Draw) -> bool:
        before = {
            name: sound[name].value if name in sound and self._are_comparable(sound[name], result) else result.value
            for name, result in draw.items()
        }
        fallen = {name for name, result in draw.items() if _has_fallen(before[name], result.value)}
        is_sodium_off = "sodium" in draw and _sodium_is_off(before["sodium"], draw["sodium"].value)
        return is_sodium_off or not (fallen.isdisjoint(KIDNEY_MARKERS) or fallen.isdisjoint(BLOOD_MARKERS))

    def _are_comparable(self, earlier: Result, later: Result, within: float = DAY) -> bool:
        is_dialysed = any(start < later.time and end > earlier.time for start, end in self._sessions)
        return later.time - earlier.time <= within and not is_dialysed


def _has_fallen(before: float, after: float) -> bool:
    return before > 0 and after <= FALLS_TO * before


def _sodium_is_off(before: float, after: float) -> bool:
    return after < LOWEST_SODIUM or abs(after - before) >= SODIUM_MOVES_BY
