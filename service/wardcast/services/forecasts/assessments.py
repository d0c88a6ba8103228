"""Assesses one patient with every monitor that watches them."""

from typing import Any

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.monitors.registry import DEFAULT_MONITOR
from wardcast.record.timeline import Timeline
from wardcast.services.context import App, Principal
from wardcast.services.forecasts.assessing import is_enrolled
from wardcast.services.forecasts.forecasting import Question, answer
from wardcast.services.records.reading import open_record


def watching(app: App, timeline: Timeline) -> list[Monitor]:
    return [
        monitor for monitor in app.monitors.values() if is_enrolled(monitor, timeline) and monitor.watches(timeline)
    ]


def assess_patient(
    app: App, caller: Principal, patient_id: str, name: str | None
) -> list[tuple[MonitorSpec[Any], Assessment]]:
    """If no monitor watches the patient, the default one says that it cannot assess them."""
    opened = open_record(app, patient_id)
    monitors = [app.monitor(name)] if name else watching(app, opened.timeline) or [app.monitor(DEFAULT_MONITOR)]
    found = [(one.spec, answer(app, opened.timeline, Question(one.spec.name))) for one in monitors]
    app.audit(caller, "risks.read", [opened.alias.key])
    return found
