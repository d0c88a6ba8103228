"""What an answer was given for, as an alert stores it, and what a flag has that it did not cover."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from wardcast.monitors.engine.flags import Ground
from wardcast.record.times import MINUTE

RENEWED_WITHIN = 15 * MINUTE
"""A renewal often comes as a stop and then a new order. A drug that has been gone for longer is started anew."""


class _Seen(NamedTuple):
    worse_above: float
    is_drug: bool
    gone_at: float | None = None


def stored(grounds: Iterable[Ground]) -> str:
    return json.dumps({ground.name: _Seen(ground.worse_above, ground.is_drug) for ground in sorted(grounds)})


def news(answered: str | None, grounds: Iterable[Ground], now: float) -> str | None:
    """The first ground that the answer was not given for, as a sentence."""
    if not answered:
        return None
    seen = _read(answered)
    for ground in grounds:
        if (was := seen.get(ground.name)) is None or now - (was.gone_at or now) > RENEWED_WITHIN:
            return f"New since the answer: {ground.name}."
        if ground.size > was.worse_above:
            return f"Worse since the answer: {ground.name}."
    return None


def noting_stops(answered: str, grounds: Iterable[Ground], now: float) -> str:
    """With the time at which each drug that the flag no longer has was first missed."""
    present = {ground.name for ground in grounds}
    return json.dumps(
        {
            name: was._replace(gone_at=(was.gone_at or now) if was.is_drug and name not in present else None)
            for name, was in _read(answered).items()
        }
    )


def _read(text: str) -> dict[str, _Seen]:
    return {name: _Seen(*fields) for name, fields in json.loads(text).items()}
