"""Flags and their alerts, as one list for a reader, and how much each presses."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from wardcast.monitors.engine.actions import Action
from wardcast.monitors.engine.flags import CANNOT_ASSESS, SEVERITY_RANK, Flag, Severity
from wardcast.services.alerts.changes import Alert

Tone = Severity | Literal["unknown", "quiet"]


class Concern(NamedTuple):
    monitor: str
    flag: Flag
    alert: Alert | None
    raised: bool = True
    """False for an alert that is still open though its flag is down."""
    assessed: bool = True
    """False if the flag is down while its monitor cannot assess the patient, which is no sign of improvement."""

    @property
    def needs_answer(self) -> bool:
        """The same alerts as the worklist's `unanswered`."""
        alert = self.alert
        return alert is not None and (alert.state, alert.delivery) == ("open", "sent") and alert.severity != "info"

    @property
    def tone(self) -> Tone:
        """A patient who cannot be assessed never looks calm, however mild the flag."""
        if self.flag.code == CANNOT_ASSESS.code and (self.flag.severity == "info" or self.flag.caveat):
            return "unknown"
        return "quiet" if self.flag.caveat else self.flag.severity


def concerns_of(flags: Mapping[str, Sequence[Flag]], alerts: Sequence[Alert]) -> list[Concern]:
    """From each monitor's flags: the most severe first, and caveats last."""
    unmatched = {(alert.monitor, alert.code): alert for alert in alerts}
    found = [Concern(name, flag, unmatched.pop((name, flag.code), None)) for name, own in flags.items() for flag in own]
    blind = {each.monitor for each in found if each.flag.code == CANNOT_ASSESS.code}
    found += [
        Concern(
            alert.monitor, Flag.model_validate(alert, from_attributes=True), alert, False, alert.monitor not in blind
        )
        for alert in unmatched.values()
    ]
    return sorted(found, key=lambda each: (each.flag.caveat, not each.raised, -SEVERITY_RANK[each.flag.severity]))


def tone_of(concerns: Sequence[Concern]) -> Tone:
    tones = {concern.tone for concern in concerns if concern.raised}
    order: tuple[Tone, ...] = ("critical", "warning", "unknown", "info")
    return next((tone for tone in order if tone in tones), "quiet")


def is_routine(action: Action, now: datetime) -> bool:
    """Whether an action asks for nothing now."""
    return action.action == "continue" or (action.action == "test" and action.due_at > now)
