"""How many alerts a monitor opened, and what became of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any, get_args

from pydantic import Field

from wardcast.alerts.life import Response
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.storage.database import AnyRow


class Burden(Answer):
    """Each alert counts once, under the highest stage that it reached, and by its last answer."""

    code: str
    opened: int = Field(0, description="The sum of `acknowledged`, `overridden` and `unanswered`.")
    withheld: int = 0
    escalated: int = 0
    acknowledged: int = 0
    overridden: int = 0
    unanswered: int = 0
    per_day: float = 0.0


def burdens(changes: Iterable[AnyRow], about: MonitorSpec[Any], days: float) -> list[Burden]:
    stages = {code: kind.stage for code, kind in about.flag_types.items() if kind.stage is not None}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for _, rows in groupby(changes, key=lambda row: row.id):
        history = list(rows)
        alert, made = history[0], [row.change for row in history]
        reached = {alert.code, *(row.code_then for row in history)} & stages.keys()
        answer = next((change for change in reversed(made) if change in get_args(Response)), "unanswered")
        own = counts[max(reached, key=stages.__getitem__, default=alert.topic)]
        own.update({"opened": 1, answer: 1, "withheld": int(alert.delivery != "sent")})
        own["escalated"] += "escalated" in made
    return [Burden(code=code, per_day=round(own["opened"] / days, 3), **own) for code, own in sorted(counts.items())]
