"""One patient's alerts in memory, for replays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wardcast.alerts import life
from wardcast.alerts.life import AlertRecord, Deliver, Step
from wardcast.alerts.watch import Watch
from wardcast.monitors.engine.spec import MonitorSpec


class Entry(NamedTuple):
    """One change to an alert."""

    sequence: int
    at: float
    change: str
    code: str
    severity: str
    actor: str | None
    reason: str | None
    action: str | None
    result_key: str | None
    result_at: float | None


class Ledger:
    def __init__(self, specs: Mapping[str, MonitorSpec[Any]], deliver: Deliver = lambda *_: "sent") -> None:
        self.specs, self.deliver, self.sequence, self.now = specs, deliver, 0, 0.0
        self.alerts: dict[int, AlertRecord] = {}
        self.histories: dict[int, list[Entry]] = {}

    @property
    def live(self) -> list[AlertRecord]:
        return [alert for alert in self.alerts.values() if alert.state != "closed"]

    def follow(self, watch: Watch) -> list[Step]:
        subject, self.now = life.Subject(0, "", watch), watch.state.as_of
        steps = list(life.reassessed(subject, self.live, self.specs, self.now, self.deliver, self))
        return [self.take(step) for step in steps]

    def take(self, step: Step) -> Step:
        alert = step.alert
        alert.id = alert.id or len(self.alerts) + 1
        self.alerts[alert.id] = alert
        if step.change:
            alert.sequence = self.sequence = self.sequence + 1
            told = (alert.code, alert.severity, step.actor, step.reason, step.action, alert.result_key, alert.result_at)
            self.histories.setdefault(alert.id, []).append(Entry(self.sequence, self.now, step.change, *told))
        return step

    def last_closed(self, _patient_key: int, monitor: str, topic: str, cause: str, /) -> AlertRecord | None:
        closed = (alert for alert in reversed(self.alerts.values()) if alert.state == "closed")
        return next((one for one in closed if (one.monitor, one.topic, one.cause) == (monitor, topic, cause)), None)

    def history(self, alert: AlertRecord) -> Sequence[Entry]:
        return self.histories[alert.id]
