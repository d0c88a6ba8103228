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

NO_CHANGE = {"none", "continue"}


class Burden(Answer):
    """Each alert counts once, under the highest stage that it reached, and by its last answer."""

    code: str
    opened: int = Field(0, description="The sum of `acknowledged`, `overridden` and `unanswered`.")
    withheld: int = 0
    escalated: int = 0
    acknowledged: int = 0
    overridden: int = 0
    unanswered: int = 0
    acted_on: int = Field(0, description="Those with an answer that named an action, other than `none` or `continue`.")
    not_acted_on: int = Field(0, description="Those whose answers named only `none` or `continue`.")
    acted_on_share: float | None = Field(None, description="Of those sent. An answer that names no action is not one.")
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
        if done := {row.action for row in history} - {None}:
            own["acted_on" if done - NO_CHANGE else "not_acted_on"] += 1
            own["acted_on_sent"] += bool(done - NO_CHANGE) and alert.delivery == "sent"
    return [_burden(code, own, days) for code, own in sorted(counts.items())]


def _burden(code: str, own: Counter[str], days: float) -> Burden:
    acted_on, sent = own.pop("acted_on_sent", 0), own["opened"] - own["withheld"]
    share = round(acted_on / sent, 3) if sent else None
    return Burden(code=code, per_day=round(own["opened"] / days, 3), acted_on_share=share, **own)
