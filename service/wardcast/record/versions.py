"""Which version of an event stands."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Literal, NamedTuple, cast

from wardcast.record.checks import CLOCK_SKEW
from wardcast.record.events import Event, identity
from wardcast.record.provenance import Provenance

Outcome = Literal["stored", "unchanged", "ignored_replay"]


class Version(NamedTuple):
    patient_key: int
    """The key of the patient id that the event was sent for."""
    identity: str
    event: Event
    source: str = ""
    """Who sent it, in words for a reader."""
    received_at: float = math.inf
    provenance: Provenance = Provenance()

    @property
    def is_postdated(self) -> bool:
        """Whether its `updated_at` lay in the future when it arrived. It must not outrank all that follows."""
        stamp = self.event.updated_at
        return stamp is not None and (stamp - CLOCK_SKEW).timestamp() > self.received_at


_Ranked = tuple[tuple[float, int, int, str], Version]


class _Contest(NamedTuple):
    """Where an event's versions stand after some have arrived."""

    arrived: int = 0
    newest: float = -math.inf
    newest_postdated: float = -math.inf
    has_final: bool = False
    best: _Ranked | None = None
    best_not_preliminary: _Ranked | None = None

    def after(self, version: Version) -> "_Contest":
        arrival, newest, newest_postdated, has_final, best, best_not_preliminary = self
        event, precedence = version.event, version.provenance.precedence
        stamp = event.updated_at.timestamp() if event.updated_at else None
        if stamp is not None and version.is_postdated:
            if stamp < newest_postdated and precedence == "by_time":
                precedence = "superseded"
            newest_postdated = max(stamp, newest_postdated)
            stamp = None
        if precedence == "superseded":
            rank = (-math.inf, -arrival, 0, "")
        elif stamp is None or precedence == "supersedes":
            newest = max(newest, stamp or newest)
            rank = (newest, arrival + 1, 0, "")
        else:
            # Equal stamps are settled by content, so that arrival has no say.
            rank = (stamp, 0, _finality(event), event.digest)
            newest = max(newest, stamp)
        if best is None or rank > best[0]:
            best = rank, version
        if event.status != "preliminary" and (best_not_preliminary is None or rank > best_not_preliminary[0]):
            best_not_preliminary = rank, version
        has_final = has_final or event.status in ("final", "corrected")
        return _Contest(arrival + 1, newest, newest_postdated, has_final, best, best_not_preliminary)


class _Versions(list[Version]):
    """Several versions of one event, which need not all be read again when another comes."""

    __slots__ = ("contest", "digests", "owner")
    owner: object
    contest: _Contest
    digests: set[str]
    """Shared with the lists that it grew from and into, so it may hold more than its own."""


def with_version(versions: Sequence[Version], new: Version, owner: object = None) -> list[Version]:
    """A new list, unless this owner made the given one, which nobody else may then hold."""
    if not versions:
        return [new]
    if isinstance(versions, _Versions) and owner is not None and versions.owner is owner:
        grown = versions
    else:
        grown = _Versions(versions)
        grown.contest, grown.owner = _contest_of(versions), owner
        grown.digests = versions.digests if isinstance(versions, _Versions) else {v.event.digest for v in versions}
    grown.append(new)
    grown.contest = grown.contest.after(new)
    grown.digests.add(new.event.digest)
    return grown


def _contest_of(versions: Sequence[Version]) -> _Contest:
    return versions.contest if isinstance(versions, _Versions) else reduce(_Contest.after, versions, _Contest())


def standing(versions: Sequence[Version]) -> Version:
    """The current one of an event's versions, given in their order of arrival.

    Versions with `updated_at` are ordered by it. One without follows everything that arrived before it.
    A preliminary result gives way to any final one.
    """
    if len(versions) == 1:
        return versions[0]
    contest = _contest_of(versions)
    return cast(_Ranked, contest.best_not_preliminary if contest.has_final else contest.best)[1]


def _finality(event: Event) -> int:
    return {"corrected": 1, "withdrawn": 2}.get(event.status, 0)


def outcome_of(new: Version, versions: Sequence[Version]) -> tuple[Outcome, bool]:
    """What receiving a version does to those already held of its event, and whether it must be kept."""
    event = new.event
    if isinstance(versions, _Versions) and event.digest not in versions.digests:
        return "stored", True
    same = [version.event for version in versions if version.event.digest == event.digest]
    if not same:
        return "stored", True
    stamps = [version.updated_at for version in same if version.updated_at is not None]
    is_newer = event.updated_at is not None and all(event.updated_at > stamp for stamp in stamps)
    current = standing(versions)
    if current.event.digest == event.digest:
        known = {number for version in versions for number in version.provenance.numbers}
        original = new.provenance.duplicates
        is_stated = original is not None or new.provenance.precedence == "supersedes"
        has_new_original = is_stated and original != current.provenance.duplicates
        has_new_number = bool(known) and not known.issuperset(new.provenance.numbers)
        heard = [version.provenance.said for version in versions if version.provenance.said]
        says_more = bool(heard) and new.provenance.said not in (None, *heard)
        return "unchanged", is_newer or has_new_original or has_new_number or says_more
    if (is_newer or new.provenance.precedence == "supersedes") and standing(with_version(versions, new)) is new:
        return "stored", True
    return "ignored_replay", is_newer


def current_events(arrivals: Iterable[Event]) -> list[Event]:
    """The versions that stand after these have arrived through one interface, withdrawn ones included."""
    held: dict[tuple[str, str], list[Version]] = {}
    owner = object()
    for event in arrivals:
        new = Version(0, identity(event), event)
        versions = held.get(name := (event.kind, new.identity), ())
        if not versions or outcome_of(new, versions)[1]:
            held[name] = with_version(versions, new, owner)
    return [standing(versions).event for versions in held.values()]
