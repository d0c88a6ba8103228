"""An alert's whole life, as pure functions: each takes an alert as it stands, and gives the step that it takes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

from wardcast.alerts import grounds
from wardcast.alerts.levels import Level, Peak, concerns, follow
from wardcast.alerts.watch import OPENS_WITHIN, Watch
from wardcast.errors import ConflictError, InputError
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import SEVERITY_RANK, Flag, Severity
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, MINUTE

State = Literal["open", "acknowledged", "overridden", "closed"]
Response = Literal["acknowledged", "overridden"]
Change = Literal["opened", "escalated", "released", "acknowledged", "overridden", "closed"]
Delivery = Literal["sent", "silent_mode", "trial", "policy"]
"""Whether an alert was sent, or else what withheld it."""

CAUSE_GONE = "The cause is gone."
NOT_WATCHED = "The patient is no longer watched."
DISCHARGED = "The patient was discharged."
DIED = "The patient has died."
WITHDRAWN = "Its result was corrected or withdrawn."
LAPSED = "Its result is more than 30 days old."

AGES_OUT_FROM = 7 * DAY
"""No monitor forgets a result sooner, so a flag that goes down before then did so for a reason."""
_ANSWERS: tuple[Response, ...] = ("acknowledged", "overridden")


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
    cause: str | None = None
    result_key: str | None = None
    result_at: float | None = None
    """With `result_key`, the result that it rests on. Once it is closed, the one that closed it."""
    is_doubtful: bool = False
    in_stay: bool = False
    """Whether the patient was in a stay when its flag was last raised."""
    is_dismissed: bool = False
    """Closed while its flag stood, by a person or a discharge, so that the same cause opens no other."""
    grounds: str | None = None
    """Those of its flag, as `grounds.stored` gives them."""
    answered_grounds: str | None = None
    """Likewise, those that someone has answered or closed it for."""
    answered_for: str | None = None
    """Its title when it was last answered."""
    repeat_within: float | None = None
    repeat_by: float | None = None
    """When an answer lapses unless the result has been repeated."""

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
    action: str | None = None
    """What an answer says was done."""


class PastChange(Protocol):
    @property
    def sequence(self) -> int: ...
    @property
    def at(self) -> float: ...
    @property
    def change(self) -> str: ...
    @property
    def severity(self) -> str: ...
    @property
    def actor(self) -> str | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def action(self) -> str | None: ...
    @property
    def result_key(self) -> str | None: ...
    @property
    def result_at(self) -> float | None: ...


class Past(Protocol):
    """Earlier alerts. They are asked for only when an alert is about to open."""

    def last_closed(self, patient_key: int, monitor: str, topic: str, cause: str, /) -> AlertRecord | None: ...
    def history(self, alert: AlertRecord) -> Sequence[PastChange]: ...


class Subject(NamedTuple):
    """A patient who has just been reassessed."""

    key: int
    patient_id: str
    watch: Watch


Deliver = Callable[[AlertRecord, Timeline], Delivery]
"""Asked when an alert opens, and again at each reassessment for as long as it is withheld."""


def reassessed(
    subject: Subject,
    live: Iterable[AlertRecord],
    specs: Mapping[str, MonitorSpec[Any]],
    now: float,
    deliver: Deliver,
    past: Past,
) -> Iterator[Step]:
    """A flag opens or escalates its alert, and an alert with no flag eases or closes."""
    watch, unmatched = subject.watch, {(alert.monitor, alert.topic): alert for alert in live}
    for name, assessment in watch.assessments.items():
        course = _Course(subject, specs[name], assessment, now, deliver, past)
        for topic, flag in concerns(assessment).items():
            yield from course.flagged(unmatched.pop((name, topic), None), flag)
        for key in [key for key in unmatched if key[0] == name]:
            if (step := course.unflagged(before := unmatched.pop(key))).alert != before:
                yield step
    for alert in unmatched.values():
        yield closed(alert, DIED if watch.state.has_died else CAUSE_GONE if watch.state.is_in_care else NOT_WATCHED)


def answered(
    alert: AlertRecord,
    history: Sequence[PastChange],
    response: Response,
    actor: str,
    reason: str | None,
    seen: int | None,
    now: float,
    action: str | None = None,
) -> Step | None:
    """`seen` is the sequence that the user saw. None for an answer that only repeats that user's last one."""
    if response == "overridden" and not reason:
        raise InputError("An override needs its reason.", "reason")
    _require_as_seen(alert, history, seen)
    last = history[-1]
    if (last.change, last.actor, last.reason) == (response, actor, reason) and action in (None, last.action):
        return None
    return Step(_with_answer(alert, response, now), response, actor, reason, action=action)


def dismissed(alert: AlertRecord, history: Sequence[PastChange], actor: str, reason: str, seen: int | None) -> Step:
    """A person closes an alert that the record cannot. A new result or order, or a worse flag, opens another."""
    _require_as_seen(alert, history, seen)
    return closed(_dismissed(alert), reason)._replace(actor=actor)


def closed(alert: AlertRecord, reason: str) -> Step:
    return Step(replace(alert, state="closed", repeat_by=None), "closed", reason=reason)


def is_silenced_by(earlier: AlertRecord, flag: Flag) -> bool:
    is_worse = Level.of(flag).rank > earlier.peak_rank or grounds.news(earlier.answered_grounds, flag.grounds, 0.0)
    return earlier.is_dismissed and earlier.cause == flag.cause and not is_worse


def would_escalate(alert: AlertRecord, flag: Flag, spec: MonitorSpec[Any], now: float) -> bool:
    return follow(alert.peak, Level.of(flag), now, spec.real_change)[1] or _why_reopened(alert, flag, now) is not None


def _require_as_seen(alert: AlertRecord, history: Sequence[PastChange], seen: int | None) -> None:
    if alert.state == "closed":
        raise ConflictError("This alert is closed, and needs no answer.")
    if seen is not None and any(past.change == "escalated" and past.sequence > seen for past in history):
        raise ConflictError("This alert has worsened since you read it. Read it again, and then answer.")


def _with_answer(alert: AlertRecord, response: Response, now: float) -> AlertRecord:
    """Whoever answers when the repeat is already late has seen that, and is asked again only after as long again."""
    is_late = alert.repeat_by is not None and alert.repeat_by <= now
    repeat_by = now + (alert.repeat_within or 0.0) if is_late else alert.repeat_by
    return replace(alert, state=response, answered_for=alert.title, answered_grounds=alert.grounds, repeat_by=repeat_by)


def _dismissed(alert: AlertRecord) -> AlertRecord:
    return replace(alert, is_dismissed=True, answered_grounds=alert.grounds)


def _why_reopened(alert: AlertRecord, flag: Flag, now: float) -> str | None:
    """An answer holds for what was seen."""
    if flag.severity == "critical" != alert.severity and alert.peak_rank % 10 == SEVERITY_RANK["critical"]:
        return "It is critical again."
    if alert.state == "open":
        return None
    if alert.is_doubtful and not flag.is_doubtful:
        return "A sound result has confirmed the doubtful one."
    if news := grounds.news(alert.answered_grounds, flag.grounds, now):
        return news
    if flag.repeat_within and (_repeat_by(alert, flag) or now + 1) <= now:
        return f"The result has had no repeat for {flag.repeat_within / HOUR:g} h."
    return None


def _repeat_by(alert: AlertRecord | None, flag: Flag) -> float | None:
    if flag.repeat_within is None or flag.at is None:
        return None
    return max(flag.at + flag.repeat_within, (alert and alert.repeat_by) or 0.0)


@dataclass(frozen=True)
class _Course:
    """The steps of one patient's alerts from one monitor."""

    subject: Subject
    spec: MonitorSpec[Any]
    assessment: Assessment
    now: float
    deliver: Deliver
    past: Past

    def flagged(self, before: AlertRecord | None, flag: Flag) -> Iterator[Step]:
        is_old = flag.kind != "order" and flag.at is not None and self._age(flag.at) > OPENS_WITHIN
        if before is None:
            yield from [] if is_old else self._opened(flag)
        elif self._is_withdrawn(before) and (flag.kind == "measured" or _was_reopened(before)):
            yield closed(before, WITHDRAWN)
            yield from [] if is_old else self._opened(flag, before)
        elif is_old and flag.severity != "critical":
            yield closed(before, LAPSED)
        elif self._ends_with_discharge(before, flag) and not grounds.news(before.grounds, flag.grounds, self.now):
            yield closed(replace(_dismissed(before), cause=flag.cause), DISCHARGED)
        elif (step := self._raised(before, flag)).change or step.alert != before:
            yield step

    def unflagged(self, alert: AlertRecord) -> Step:
        """With no flag of its own, an alert stays only while it lingers, or while nothing has replaced its result."""
        assessment, types = self.assessment, self.spec.flag_types
        if self._is_withdrawn(alert):
            return closed(alert, WITHDRAWN)
        alert = replace(alert, repeat_by=None)
        if assessment.has_failed:
            return Step(replace(alert, easing=False), None)
        if alert.result_at is not None and self._age(alert.result_at) > OPENS_WITHIN and alert.severity != "critical":
            return closed(alert, LAPSED)
        if self._has_only_aged(alert):
            return Step(alert, None)
        if not any(types[code].topic == alert.topic for code in assessment.lingering):
            newest = self.subject.watch.state.readings(self.spec.analyte).results[-1:]
            closer = {"result_key": newest[0].key, "result_at": newest[0].time} if newest else {}
            is_watched = self.spec.name in self.subject.watch.followed or alert.severity == "critical"
            return closed(replace(alert, **closer), CAUSE_GONE if is_watched else NOT_WATCHED)  # type: ignore[arg-type]
        if caveat := next((flag for flag in assessment.flags if flag.code == alert.code), None):
            return Step(replace(alert, title=caveat.title, message=caveat.message, severity="info", easing=False), None)
        if assessment.risk is None and types[alert.code].kind == "predicted":
            return Step(replace(alert, easing=False), None)
        # The peak comes down to the mildest warning: hovering escalates nothing, and a rebound after treatment does.
        mildest = Level(min(alert.peak_rank, SEVERITY_RANK["warning"]), 0.0)
        peak, _ = follow(alert.peak, mildest, self.now, self.spec.real_change)
        return Step(replace(alert, **_peak_fields(peak), severity="info", easing=True), None)

    def _opened(self, flag: Flag, *mistaken: AlertRecord) -> Iterator[Step]:
        """The cause may have had an alert before, or one that a mistaken result ended. What was said then may hold."""
        subject = self.subject
        last = self.past.last_closed(subject.key, self.spec.name, flag.topic, flag.cause)
        if last and is_silenced_by(last, flag) and not self._is_back(last):
            return
        alert = AlertRecord(
            subject.patient_id,
            subject.key,
            self.spec.name,
            flag.topic,
            **self._said(None, flag) | _peak_fields(Peak(Level.of(flag), self.now)),
            state="open",
            delivery="sent",
            opened_at=self.now,
            changed_at=self.now,
        )
        alert.delivery = self.deliver(alert, subject.watch.state)
        is_withheld = alert.delivery != "sent"
        earlier = [*filter(None, [last, *mistaken])]
        if answer := self._last_answer(earlier, flag):
            alert.answered_grounds = next((e.answered_grounds for e in reversed(earlier) if e.answered_grounds), None)
            response: Response = "overridden" if answer.change == "overridden" else "acknowledged"
            held = _with_answer(alert, response, answer.at)
            news = grounds.news(alert.answered_grounds, flag.grounds, self.now)
            if _covers(answer, alert) and not news and (held.repeat_by or math.inf) > self.now:
                yield Step(held, response, answer.actor, answer.reason, is_withheld)
                return
        yield Step(alert, "opened", is_withheld=is_withheld)

    def _is_back(self, dismissed: AlertRecord) -> bool:
        """Whether a discharge closed it, and the patient is in hospital after all, or again."""
        return self.subject.watch.state.stay is not None and self.past.history(dismissed)[-1].actor is None

    def _last_answer(self, earlier: Sequence[AlertRecord], flag: Flag) -> PastChange | None:
        """The last word on these alerts, if it is an answer of this stay.

        What a withdrawn result did is no word. Nor is it that the record closed an alert whose result stands again.
        """
        stay, stands_again = self.subject.watch.state.stay, flag.kind == "measured" and flag.result is not None
        for past in reversed([past for alert in earlier for past in self.past.history(alert)]):
            is_undone = past.change == "closed" and past.actor is None and stands_again
            if not (is_undone or past.change == "released" or self._is_withdrawn(past)):
                return past if past.change in _ANSWERS and not (stay and past.at < stay.start) else None
        return None

    def _raised(self, before: AlertRecord, flag: Flag) -> Step:
        peak, has_worsened = follow(before.peak, Level.of(flag), self.now, self.spec.real_change)
        reason = _why_reopened(before, flag, self.now)
        if before.easing and flag.kind == "measured" and before.cause == flag.cause:
            has_worsened, reason = False, None  # the result that eased it has been withdrawn
        elif reason:
            peak, has_worsened = Peak(Level.of(flag), self.now), True
        alert = replace(before, **self._said(before, flag) | _peak_fields(peak))
        alert.state = "open" if has_worsened else before.state
        if alert.state != "open":  # an answer that was given for a sound result waits for no confirmation
            alert.is_doubtful &= before.is_doubtful
        if alert.state != "open" and (answered := alert.answered_grounds):
            alert.answered_grounds = grounds.noting_stops(answered, flag.grounds, self.now)
        if before.delivery != "sent":
            alert.delivery = self.deliver(alert, self.subject.watch.state)
        is_released = alert.delivery == "sent" != before.delivery
        change: Change | None = "escalated" if has_worsened else "released" if is_released else None
        return Step(alert, change, reason=reason, is_withheld=alert.delivery not in ("sent", before.delivery))

    def _said(self, before: AlertRecord | None, flag: Flag) -> dict[str, Any]:
        own = ("code", "severity", "title", "message", "cause", "is_doubtful", "repeat_within")
        return {name: getattr(flag, name) for name in own} | {
            "easing": False,
            "grounds": grounds.stored(flag.grounds),
            "result_key": flag.result and flag.result.key,
            "result_at": flag.result and flag.result.time,
            "repeat_by": _repeat_by(before, flag),
            "in_stay": self.subject.watch.state.stay is not None,
        }

    def _age(self, time: float) -> float:
        return self.subject.watch.state.as_of - time

    def _is_withdrawn(self, rests: AlertRecord | PastChange) -> bool:
        key, time = rests.result_key, rests.result_at
        return key is not None and time is not None and not self.subject.watch.state.record.has_result(key, time)

    def _outlives_stay(self, code: str, severity: Severity) -> bool:
        flag_type = self.spec.flag_types.get(code)
        return severity == "critical" or bool(flag_type and flag_type.outlives_stay)

    def _ends_with_discharge(self, before: AlertRecord, flag: Flag) -> bool:
        state = self.subject.watch.state
        has_left = before.in_stay and state.stay is None and self.spec.name not in state.patient.monitors
        is_of_the_stay = flag.kind in ("measured", "missing_data") and flag.at is not None
        left_at = max((stay.end for stay in state.record.stays if stay.end <= state.as_of), default=state.as_of)
        was_known = flag.result is not None and flag.result.reported <= left_at
        is_no_news = before.cause == flag.cause or (was_known and Level.of(flag).rank <= before.peak_rank)
        # The discharge ends the orders, and with them may lower the severity of a result that was critical.
        severity = "critical" if before.severity == "critical" and before.cause == flag.cause else flag.severity
        return has_left and is_of_the_stay and is_no_news and not self._outlives_stay(flag.code, severity)

    def _has_only_aged(self, alert: AlertRecord) -> bool:
        """A monitor forgets an old result, but time is no repeat."""
        flag_type, time = self.spec.flag_types.get(alert.code), alert.result_at
        if not flag_type or flag_type.kind != "measured" or time is None or self._age(time) < AGES_OUT_FROM:
            return False
        is_replaced = bool(self.subject.watch.state.readings(self.spec.analyte).sound(time + MINUTE))
        return alert.severity == "critical" and not is_replaced and not self.subject.watch.state.on_dialysis


def _was_reopened(alert: AlertRecord) -> bool:
    return alert.state == "open" and alert.answered_for is not None


def _covers(answer: PastChange, alert: AlertRecord) -> bool:
    """An answer to a critical holds only for its own result."""
    is_no_worse = SEVERITY_RANK[alert.severity] <= SEVERITY_RANK[answer.severity]
    return is_no_worse and (alert.severity != "critical" or answer.result_key == alert.result_key)


def _peak_fields(peak: Peak) -> dict[str, Any]:
    return {"peak_rank": peak.level.rank, "peak_excess": peak.level.excess, "peak_at": peak.at}
