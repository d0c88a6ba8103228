"""Which monitors watch a patient, and what they may still say of one who has gone home."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from wardcast.monitors.engine.assessment import Assessment
from wardcast.monitors.engine.curve import NO_CURVE
from wardcast.monitors.engine.flags import Flag
from wardcast.monitors.engine.lockstep import Steps, finished, stepwise
from wardcast.monitors.engine.monitor import Monitor
from wardcast.record.medication import FORGOTTEN_AFTER
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY

OPENS_WITHIN = 30 * DAY
"""A result opens an alert up to this age, whenever it arrives. A warning lapses then too."""


class Watch(NamedTuple):
    state: ClinicalState
    assessments: Mapping[str, Assessment]
    """By monitor. Of one that does not follow the patient, only the flags that can alert at home."""
    followed: frozenset[str]
    """The monitors whose every rule applies: all of them for a patient in care, and any that they are enrolled in."""


def watch(monitors: Mapping[str, Monitor], state: ClinicalState, assess: Callable[[Monitor], Assessment]) -> Watch:
    return finished(watch_in_steps(monitors, state, assess))


def watch_in_steps(
    monitors: Mapping[str, Monitor], state: ClinicalState, assess: Callable[[Monitor], Assessment | Steps[Assessment]]
) -> Steps[Watch]:
    if state.has_died:
        return Watch(state, {}, frozenset())
    yield
    running = {name: monitor for name, monitor in monitors.items() if monitor.runs_for(state)}
    enrolled = {name for name, one in running.items() if one.spec.needs_enrolment and one.is_enrolled(state)}
    followed = frozenset(running if state.is_in_care else enrolled)
    yield
    assessments: dict[str, Assessment] = {}
    for name in [name for name, monitor in running.items() if monitor.watches(state)]:
        yield
        assessments[name] = yield from stepwise(assess(running[name]))
    return Watch(
        state, {name: one if name in followed else _at_home(state, one) for name, one in assessments.items()}, followed
    )


def is_long_past(state: ClinicalState) -> bool:
    """Whether the record is old history, on which no alert could open and which no list would show."""
    record = state.record
    if not record.event_times or state.as_of - record.event_times[-1] <= FORGOTTEN_AFTER:
        return False
    return not (state.is_in_care or state.patient.monitors or record.gaps or any(map(state.use, record.drugs)))


def _at_home(state: ClinicalState, assessment: Assessment) -> Assessment:
    """Warnings on a result or an order of the last 30 days, and criticals of any age."""

    def counts(flag: Flag) -> bool:
        at = max(state.record.event_times[-1:], default=None) if assessment.has_failed else flag.at
        if at is None or flag.caveat or flag.severity == "info":
            return False
        return state.as_of - at <= OPENS_WITHIN or flag.severity == "critical"

    flags = [flag for flag in assessment.flags if counts(flag)]
    return assessment.model_copy(update={"flags": flags, "lingering": frozenset(), "trajectory": [], "curve": NO_CURVE})
