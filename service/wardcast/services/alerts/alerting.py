"""Opening, escalating and closing alerts as patients are reassessed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wardcast.alerts.life import Change, Concern, Level, Peak, concerns, eased_level, follow, topic_of
from wardcast.monitors.assessment import Assessment
from wardcast.record.timeline import Timeline
from wardcast.services.alerts.changes import Step, announce
from wardcast.services.alerts.dispatch import Dispatcher
from wardcast.services.context import Transaction
from wardcast.services.forecasts.assessing import has_failed
from wardcast.storage import alerts
from wardcast.storage.alerts import StoredAlert

CAUSE_GONE = "The cause is gone."
NOT_WATCHED = "The patient is no longer watched."


class Subject(NamedTuple):
    key: int
    patient_id: str
    timeline: Timeline
    assessments: Mapping[str, Assessment]


def follow_alerts(tx: Transaction, subjects: Sequence[Subject]) -> None:
    live: dict[int, dict[tuple[str, str], StoredAlert]] = {subject.key: {} for subject in subjects}
    for alert in alerts.live(tx.db, live):
        live[alert.patient_key][alert.monitor, alert.topic] = alert

    dispatcher = Dispatcher(tx)
    steps: list[Step] = []
    reworded: list[StoredAlert] = []
    withheld: list[StoredAlert] = []
    for subject in subjects:
        unmatched = live[subject.key]
        for name, assessment in subject.assessments.items():
            for topic, concern in concerns(assessment, tx.app.monitors[name].description.ladders).items():
                before = unmatched.pop((name, topic), None)
                held = before or _new(subject, name, topic, concern, tx.now)
                alert, change = _raised(dispatcher, subject, held, concern)
                if alert.delivery not in ("sent", held.delivery):
                    withheld.append(alert)
                if change is not None:
                    steps.append(Step(alert, change))
                elif alert != before:
                    reworded.append(alert)
        for alert in unmatched.values():
            if (reason := _reason_to_close(tx, subject, alert)) is not None:
                steps.append(Step(replace(alert, state="closed"), "closed", reason=reason))
            elif (kept := _kept(tx, alert, subject.assessments[alert.monitor])) != alert:
                reworded.append(kept)
    alerts.save(tx.db, reworded)
    announce(tx, steps)
    for alert in withheld:
        tx.audit("alert.withhold", [alert.patient_key], f"alert {alert.id}, by {alert.delivery}")


def close_alerts(tx: Transaction, key: int, reason: str) -> None:
    live = alerts.live(tx.db, [key])
    announce(tx, [Step(replace(alert, state="closed"), "closed", reason=reason) for alert in live])


def _new(subject: Subject, monitor: str, topic: str, concern: Concern, now: float) -> StoredAlert:
    return StoredAlert(
        patient_id=subject.patient_id,
        patient_key=subject.key,
        monitor=monitor,
        topic=topic,
        **concern.flag.model_dump(exclude={"caveat"}),
        state="open",
        delivery="sent",
        easing=False,
        peak_rank=concern.level.rank,
        peak_excess=concern.level.excess,
        peak_at=now,
        opened_at=now,
        changed_at=now,
    )


def _raised(
    dispatcher: Dispatcher, subject: Subject, before: StoredAlert, concern: Concern
) -> tuple[StoredAlert, Change | None]:
    about = dispatcher.tx.app.monitors[before.monitor].description
    peak, has_worsened = follow(_peak(before), concern.level, dispatcher.tx.now, about.real_change)
    alert = replace(before, **concern.flag.model_dump(exclude={"caveat"}), easing=False)
    (alert.peak_rank, alert.peak_excess), alert.peak_at = peak
    if not alert.id or alert.delivery != "sent":
        alert.delivery = dispatcher.choose(alert, subject.timeline)
    if not alert.id:
        return alert, "opened"
    if has_worsened:
        alert.state = "open"
        return alert, "escalated"
    return alert, "released" if alert.delivery == "sent" != before.delivery else None


def _peak(alert: StoredAlert) -> Peak:
    return Peak(Level(alert.peak_rank, alert.peak_excess), alert.peak_at)


def _kept(tx: Transaction, alert: StoredAlert, assessment: Assessment) -> StoredAlert:
    """An alert that stays open with no flag of its own. It is easing only if the monitor could see that."""
    caveat = next((flag for flag in assessment.flags if flag.code == alert.code), None)
    if caveat is not None:
        return replace(alert, title=caveat.title, message=caveat.message, easing=False)
    if assessment.risk is None:
        return replace(alert, easing=False)
    # The peak comes down with the value, or a rebound after treatment would pass for what was already told.
    told, real_change = _peak(alert), tx.app.monitors[alert.monitor].description.real_change
    peak, has_worsened = follow(told, eased_level(told, alert.code, assessment), tx.now, real_change)
    (rank, excess), at = told if has_worsened else peak
    return replace(alert, easing=True, peak_rank=rank, peak_excess=excess, peak_at=at)


def _reason_to_close(tx: Transaction, subject: Subject, alert: StoredAlert) -> str | None:
    assessment = subject.assessments.get(alert.monitor)
    if assessment is None:
        return NOT_WATCHED if subject.timeline.as_of >= subject.timeline.record.watched_until else CAUSE_GONE
    ladders = tx.app.monitors[alert.monitor].description.ladders
    lingers = any(topic_of(code, ladders) == alert.topic for code in assessment.lingering)
    return None if lingers or has_failed(assessment) else CAUSE_GONE
