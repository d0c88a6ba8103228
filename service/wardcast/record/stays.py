"""Hospital stays, from admissions, transfers and discharges."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from wardcast.record.events import Encounter


class Stay(NamedTuple):
    """An end that is not on record is infinite."""

    start: float
    end: float


def stays_from(encounters: Iterable[Encounter]) -> list[Stay]:
    """A transfer or a discharge with no admission before it still shows that there was a stay."""
    moves: dict[float, set[str]] = {}
    for encounter in encounters:
        moves.setdefault(encounter.at.timestamp(), set()).add(encounter.type)
    stays: list[Stay] = []
    since: float | None = None
    for time, types in sorted(moves.items()):
        if "discharge" in types:
            if since is not None or not stays:
                stays.append(Stay(since if since is not None else time if "admit" in types else -math.inf, time))
            readmitted = since is not None and "admit" in types
            since = time if readmitted else None
        elif since is None:
            since = time
    return stays if since is None else [*stays, Stay(since, math.inf)]


def stay_at(stays: Iterable[Stay], time: float) -> Stay | None:
    for stay in stays:
        if stay.start <= time < stay.end:
            return stay
    return None
