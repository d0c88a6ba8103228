"""An alert's whole life, as pure functions: each takes an alert as it stands, and gives the step that it takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

from wardcast.alerts.levels import Level, Peak, concerns, follow
from wardcast.errors import ConflictError, InputError
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import SEVERITY_RANK, Flag, Severity
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.timeline import Timeline

State = Literal["open", "acknowledged", "overridden", "closed"]
Response = Literal["acknowledged", "overridden"]
Change = Literal["opened", "escalated", "released", "acknowledged", "overridden", "closed"]
Delivery = Literal["sent", "silent_mode", "trial", "policy"]
"""Whether an alert was sent, or else what withheld it."""

CAUSE_GONE = "The cause is gone."
NOT_WATCHED = "The patient is no longer watched."


@dataclass
class AlertRecord:
    patient_id: str
    patient_key: int
    monitor: str
    topic: str
    code: str
    severity: Severity
    title: str
    message: str
    state: State
    delivery: Delivery
    easing: bool
    peak_rank: int
    peak_excess: float
    peak_at: float
    opened_at: float
    changed_at: float
    sequence: int = 0
    id: int = 0
    """Zero until it is saved."""

    @property
    def peak(self) -> Peak:
        return Peak(Level(self.peak_rank, self.peak_excess), self.peak_at)


class Step(NamedTuple):
    alert: AlertRecord
    change: Change | None
    """None if only its words or its peak changed, which nobody is told of."""
    actor: str | None = None
    reason: str | None = None
    is_withheld: bool = False
    """Whether this step is the one that withheld it."""


class PastChange(Protocol):
    @property
    def sequence(self) -> int: ...
    @property
    def change(self) -> str: ...
    @property
    def reason(self) -> str | None: ...


class Subject(NamedTuple):
    """A patient who has just been reassessed, by the monitors that watch them now."""

    key: int
    patient_id: str
    timeline: Timeline
    assessments: Mapping[str, Assessment]


Deliver = Callable[[AlertRecord, Timeline], Delivery]
"""Asked when an alert opens, and again at each reassessment for as long as it is withheld."""


def reassessed(
    subject: Subject, live: Iterable[AlertRecord], specs: Mapping[str, MonitorSpec[Any]], now: float, deliver: Deliver
) -> Iterator[Step]:
    """A flag opens or escalates its alert, and an alert with no flag eases or closes."""
    unmatched = {(alert.monitor, alert.topic): alert for alert in live}
    for name, assessment in subject.assessments.items():
        for topic, flag in concerns(assessment).items():
            if (before := unmatched.pop((name, topic), None)) is None:
                yield _opened(subject, name, flag, now, deliver)
            elif (step := _raised(subject, before, flag, specs[name], now, deliver)).change or step.alert != before:
                yield step
    for alert in unmatched.values():
        if (found := subject.assessments.get(alert.monitor)) is None:
            has_left = subject.timeline.as_of >= subject.timeline.record.watched_until
            yield closed(alert, NOT_WATCHED if has_left else CAUSE_GONE)
        elif (step := _lowered(alert, found, specs[alert.monitor], now)).alert != alert:
            yield step


def answered(
    alert: AlertRecord,
    history: Sequence[PastChange],
    response: Response,
    actor: str,
    reason: str | None,
    seen: int | None,
) -> Step | None:
    """`seen` is the sequence that the user saw. None for an answer that only repeats the last one."""
    if response == "overridden" and not reason:
        raise InputError("An override needs its reason.", "reason")
    if alert.state == "closed":
        raise ConflictError("This alert is closed, and needs no answer.")
    if seen is not None and any(past.change == "escalated" and past.sequence > seen for past in history):
        raise ConflictError("This alert has worsened since you read it. Read it again, and then answer.")
    if (history[-1].change, history[-1].reason) == (response, reason):
        return None
    return Step(replace(alert, state=response), response, actor, reason)


def closed(alert: AlertRecord, reason: str) -> Step:
    return Step(replace(alert, state="closed"), "closed", reason=reason)


def would_escalate(alert: AlertRecord, flag: Flag, spec: MonitorSpec[Any], now: float) -> bool:
    return follow(alert.peak, Level.of(flag), now, spec.real_change)[1]


def _opened(subject: Subject, monitor: str, flag: Flag, now: float, deliver: Deliver) -> Step:
    alert = AlertRecord(
        subject.patient_id,
        subject.key,
        monitor,
        flag.topic,
        **_said(flag) | _peak_fields(Peak(Level.of(flag), now)),
        state="open",
        delivery="sent",
        opened_at=now,
        changed_at=now,
    )
    delivery = deliver(alert, subject.timeline)
    return Step(replace(alert, delivery=delivery), "opened", is_withheld=delivery != "sent")


def _raised(
    subject: Subject, before: AlertRecord, flag: Flag, spec: MonitorSpec[Any], now: float, deliver: Deliver
) -> Step:
    peak, has_worsened = follow(before.peak, Level.of(flag), now, spec.real_change)
    alert = replace(before, **_said(flag) | _peak_fields(peak), state="open" if has_worsened else before.state)
    if before.delivery != "sent":
        alert = replace(alert, delivery=deliver(alert, subject.timeline))
    is_released = alert.delivery == "sent" != before.delivery
    change: Change | None = "escalated" if has_worsened else "released" if is_released else None
    return Step(alert, change, is_withheld=alert.delivery not in ("sent", before.delivery))


def _lowered(alert: AlertRecord, assessment: Assessment, spec: MonitorSpec[Any], now: float) -> Step:
    """With no flag of its own, an alert stays only while it lingers. It is easing only if the monitor can see that."""
    if not (assessment.has_failed or any(spec.flag_types[code].topic == alert.topic for code in assessment.lingering)):
        return closed(alert, CAUSE_GONE)
    if caveat := next((flag for flag in assessment.flags if flag.code == alert.code), None):
        return Step(replace(alert, title=caveat.title, message=caveat.message, easing=False), None)
    if assessment.risk is None:
        return Step(replace(alert, easing=False), None)
    # The peak comes down to the mildest warning, so that hovering escalates nothing and a rebound after treatment does.
    mildest = Level(min(alert.peak_rank, SEVERITY_RANK["warning"]), 0.0)
    peak, _ = follow(alert.peak, mildest, now, spec.real_change)
    return Step(replace(alert, **_peak_fields(peak), easing=True), None)


def _said(flag: Flag) -> dict[str, Any]:
    return {"code": flag.code, "severity": flag.severity, "title": flag.title, "message": flag.message, "easing": False}


def _peak_fields(peak: Peak) -> dict[str, Any]:
    return {"peak_rank": peak.level.rank, "peak_excess": peak.level.excess, "peak_at": peak.at}
