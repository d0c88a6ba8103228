"""From a call to its cards: one for each monitor that has something to say."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from wardcast.alerts.levels import concerns
from wardcast.alerts.life import AlertRecord, is_silenced_by, would_escalate
from wardcast.alerts.watch import Watch
from wardcast.cds.case import Draft, HookCase
from wardcast.cds.plan_suggestions import as_suggestions, offers
from wardcast.cds.protocol import Call, Card, Coding, Link, Source
from wardcast.cds.suggestions import change_a_draft, order_a_test
from wardcast.errors import TooLargeError
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.products import NAMELESS_DRUG
from wardcast.ingest.wording import outlook, untreated
from wardcast.monitors.engine.actions import Urgency
from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.flags import CANNOT_ASSESS, RECORD_INCOMPLETE, SEVERITY_RANK, Flag
from wardcast.monitors.engine.lockstep import finished
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY
from wardcast.services.alerts import cards
from wardcast.services.alerts.cards import Shown
from wardcast.services.context import Principal
from wardcast.services.forecasts.assessing import assess, watching
from wardcast.services.forecasts.plans import planning
from wardcast.services.records.intake import printable

LONGEST_SUMMARY = 139
FLAG_EXTENSION = "wardcast.flag"
MOST_GAPS = 5
MOST_DRAFTS_TRIED = 3
OVERRIDE_REASONS = {
    "already-treated": "Already treated or being monitored",
    "benefit-outweighs-risk": "The benefit outweighs the risk",
    "result-not-valid": "The result is not valid",
    "not-in-keeping-with-goals": "Not in keeping with the goals of care",
}
_REASONS = [Coding(system="urn:wardcast:override", code=code, display=text) for code, text in OVERRIDE_REASONS.items()]


def answer(interfaces: Interfaces, caller: Principal, call: Call, base_url: str) -> list[Card]:
    case = HookCase(interfaces, caller, call)
    made = [] if interfaces.app.settings.silent else list(_cards(case, base_url))
    made.sort(key=lambda pair: -SEVERITY_RANK[pair[0].indicator])
    cards.note_call(interfaces.app, caller, call.hook, case.known.alias, [shown for _, shown in made])
    return [card for card, _ in made]


def _cards(case: HookCase, base_url: str) -> Iterator[tuple[Card, Shown]]:
    timeline = case.timeline([draft.order for draft in case.drafts])
    assessed = [(monitor, assess(monitor, timeline)) for monitor in _concerned(case, timeline)]
    has_answer = any(assessment.trajectory for _, assessment in assessed)
    for monitor, assessment in assessed:
        alerts = {alert.topic: alert for alert in case.known.alerts if alert.monitor == assessment.monitor}
        about, now = monitor.spec, timeline.as_of
        found = concerns(assessment)
        due = {topic: one for topic, one in found.items() if _is_due(case, about, one, alerts.get(topic), now)}
        if case.drafts and not has_answer and not found and monitor.is_enrolled(timeline):
            due = {f.code: f.changed(severity="warning") for f in assessment.flags if f.code == CANNOT_ASSESS.code}
        if due:
            flags = sorted(due.values(), key=partial(_precedence, bool(case.drafts)))
            card = _card(case, ClinicalState.of(timeline), monitor, assessment, flags, base_url)
            yield card, Shown(card.uuid, flags[0].code, [alerts[topic] for topic in due if topic in alerts])
    gaps = [*case.gaps, *_nameless_drugs(timeline)] if assessed or case.call.hook == "patient-view" else []
    if gaps or case.draft_gaps:
        card = _gaps_card([*case.draft_gaps, *gaps])
        yield card, Shown(card.uuid, RECORD_INCOMPLETE.code, [])


def _precedence(has_drafts: bool, flag: Flag) -> tuple[int, bool, bool]:
    """Among equals, a prescriber reads first what is wrong with an order."""
    return -SEVERITY_RANK[flag.severity], not (has_drafts and flag.kind == "order"), flag.excess is None


def _nameless_drugs(timeline: Timeline) -> list[str]:
    """Those that are ordered now, or were given lately."""
    record, now = timeline.record, timeline.as_of
    drugs = [drug for drug in record.drugs if drug.name.startswith(NAMELESS_DRUG)]
    current = {dose.drug for dose in timeline.doses(drugs, now - 3 * DAY, now + DAY)}
    current |= {course.drug for course in timeline.running(drugs)}
    return sorted(f"The {drug.name} came with no name, and counts for nothing." for drug in current)


def _concerned(case: HookCase, timeline: Timeline) -> list[Monitor]:
    """If a draft concerns only monitors with nothing to go on, they are asked all the same, and say so."""
    watchers = watching(case.app, timeline)
    if case.call.hook == "patient-view":
        return watchers
    concerned = [one for one in case.app.monitors.values() if one.runs_for(timeline) and _drafts_for(case, one)]
    return [monitor for monitor in concerned if monitor in watchers] or [
        m for m in concerned if m.is_enrolled(timeline)
    ]


def _drafts_for(case: HookCase, monitor: Monitor) -> list[Draft]:
    """Those of the monitor's own drugs, and any other that would be part of a hazardous order."""
    selected, classes = [draft for draft in case.drafts if draft.is_selected], monitor.spec.drug_classes
    own = {drug for draft in selected for drug in draft.drugs if not drug.classes.isdisjoint(classes)}
    if any(row.involves(drug) for draft in selected for drug in draft.drugs if drug not in own for row in monitor.rows):
        with suppress(TooLargeError):
            own.update(*(match.involves for match in monitor.hazards(case.timeline([d.order for d in case.drafts]))))
    return [draft for draft in selected if not own.isdisjoint(draft.drugs)]


def _is_due(case: HookCase, about: MonitorSpec[Any], flag: Flag, alert: AlertRecord | None, now: float) -> bool:
    if alert is None:
        closed = (each for each in case.known.dismissed if (each.monitor, each.topic) == (about.name, flag.topic))
        return bool(case.drafts) or not any(is_silenced_by(each, flag) for each in closed)
    if alert.delivery != "sent":
        # Prefetch may show that it has become critical, and no trial or policy withholds that.
        return flag.severity == "critical" != alert.severity
    if case.call.hook != "patient-view" or alert.state == "open":
        return True
    return would_escalate(alert, flag, about, now)


def _card(
    case: HookCase, state: ClinicalState, monitor: Monitor, assessment: Assessment, flags: Sequence[Flag], base_url: str
) -> Card:
    about, drafts, lead = monitor.spec, _drafts_for(case, monitor), untreated(assessment)
    names = ", ".join(dict.fromkeys(draft.drugs[0].label for draft in drafts))
    summary = flags[0].title + _age(assessment, flags[0]) + (f": {lead}" if lead else "")
    summary += f", with {names} as drafted" if names else ""
    messages = [f"**{as_text(flag.title)}.** {as_text(flag.message)}" for flag in flags]
    forecast = [as_text(text) for text in [outlook(assessment)] if text]
    notes = [note for note in assessment.notes if not any(note in flag.message for flag in flags)]
    remarks = [*dict.fromkeys(case.assumptions), *notes]
    plan = finished(planning(case.app, Watch(state, {about.name: assessment}, frozenset())))
    has_plan = any(step.urgency < Urgency.FOLLOW_UP for step in plan.steps)
    paragraphs = [
        *(forecast + messages if lead else messages + forecast),
        f"**Plan.** {as_text(plan.summary)}" if has_plan else "",
        "\n".join(f"- {as_text(remark)}" for remark in remarks),
        as_text(f"Model: {assessment.model.name} {assessment.model.version}. {assessment.model.evidence}"),
    ]
    card_id, suggested = str(uuid.uuid4()), list(offers(case, plan.steps))
    # Where the plan says what to do with a drug, no other dose of it is offered.
    decided = {step.action.drug for step in plan.steps if step.action.action == "reduce"}
    for draft in drafts[:MOST_DRAFTS_TRIED]:
        is_decided = any(drug.name in decided for drug in draft.drugs)
        suggested += [o for o in change_a_draft(case, monitor, draft, assessment) if o.kind == "stop" or not is_decided]
    suggested.append(order_a_test(case, flags[0].test or about.analyte))
    chart = Link(label="Open the chart", url=f"{base_url}/patients/{quote(case.patient_id, safe='')}")
    if case.app.smart.client_id:
        chart = Link(label=chart.label, url=f"{base_url}/smart/launch", type="smart")
    return Card(
        uuid=card_id,
        summary=printable(summary, LONGEST_SUMMARY),
        detail="\n\n".join(filter(None, paragraphs)),
        indicator=flags[0].severity,
        source=_source(flags[0].code, about.title),
        extension={FLAG_EXTENSION: flags[0].code},
        suggestions=as_suggestions(card_id, sorted(suggested, key=lambda offer: offer.kind == "test")),
        selection_behavior="any",
        override_reasons=_REASONS,
        links=[chart] if case.known.alias else None,
    )


def _age(assessment: Assessment, flag: Flag) -> str:
    days = (assessment.as_of - assessment.latest.time).days if assessment.latest else 0
    return f", {days} days ago" if days >= 2 and flag.excess is not None else ""


def _gaps_card(gaps: Sequence[str]) -> Card:
    lines = [f"- {as_text(gap)}" for gap in gaps[:MOST_GAPS]]
    lines += [f"- And {len(gaps) - MOST_GAPS} more."] if len(gaps) > MOST_GAPS else []
    return Card(
        uuid=str(uuid.uuid4()),
        summary="Part of the record could not be read, so a risk may be missed",
        detail="\n".join(["Check the latest results and the orders yourself.", "", *lines]),
        indicator="warning",
        source=_source(RECORD_INCOMPLETE.code),
        extension={FLAG_EXTENSION: RECORD_INCOMPLETE.code},
    )


def _source(code: str, title: str | None = None) -> Source:
    """Epic takes only letters and digits as a topic's code, so `aki_stage_2` is `akiStage2`."""
    topic = re.sub(r"[^A-Za-z0-9]+(.?)", lambda found: found[1].upper(), code)
    return Source(label="wardcast", topic=Coding(system="urn:wardcast:flag", code=topic, display=title))


def as_text(text: str) -> str:
    """Markdown that shows the text and does nothing else, as it may quote a lab's or a prescriber's words."""
    escaped = re.sub(r"([\\`*_\[\]<>#|~&@!]|:(?=//)|(?<=www)\.|^[-+=])", r"\\\1", printable(text, 2000), flags=re.I)
    return re.sub(r"^(\d+)([.)]) ", r"\1\\\2 ", escaped)
