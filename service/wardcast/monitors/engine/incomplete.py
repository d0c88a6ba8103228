"""The flags that say that a message about the patient was not wholly taken in, or not wholly understood."""

from collections.abc import Sequence
from typing import Any

from wardcast.monitors.engine.flags import DOSAGE_UNSURE, RECORD_INCOMPLETE, Flag
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.record.catalog import DRUGS
from wardcast.record.gaps import Gap
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY
from wardcast.record.wording import drug_names, when

ALERTS_FOR = 90 * DAY
"""A missing result or dose that is older than this is shown, but opens no alert."""
MOST_NAMED = 3


def gaps_of(timeline: Timeline) -> list[Gap]:
    return [gap for gap in timeline.record.gaps if gap.time is None or gap.time <= timeline.as_of]


def is_own(spec: MonitorSpec[Any], gap: Gap) -> bool:
    """Whether the item may be this monitor's own test, or one of its drugs."""
    if gap.name is None:
        return spec.takes_unnamed_items
    if gap.kind == "result":
        return gap.name in spec.analytes
    return gap.name in DRUGS and not DRUGS[gap.name].classes.isdisjoint(spec.drug_classes)


def incomplete_flag(spec: MonitorSpec[Any], timeline: Timeline) -> Flag | None:
    """Every monitor shows it. Only one that would have read the item alerts, so that one gap opens few alerts."""
    if not (gaps := gaps_of(timeline)):
        return None
    read = [
        gap
        for gap in gaps
        if (is_own(spec, gap) or gap.name in spec.covariates)
        and timeline.as_of - (gap.time or timeline.as_of) < ALERTS_FOR
    ]
    gaps = sorted(read or gaps, key=lambda gap: (gap.kind != "result", -gap.message_id))
    flag = RECORD_INCOMPLETE.flag(
        "warning" if gaps[0].kind == "result" else "info",
        "Record incomplete",
        f"Not everything that was sent about this patient could be read: {_listed(timeline, gaps)}. "
        "Check the hospital's own record, and ask an admin to resolve the message.",
        caveat=not read,
    )
    return flag.changed(
        at=gaps[0].time if gaps[0].kind == "result" else None,
        cause=f"message {gaps[0].message_id}",
        covered_by=(spec.unreadable.code,),
    )


def unsure_flag(state: ClinicalState, classes: Sequence[str]) -> Flag | None:
    """For the orders of these classes that still run. It opens no alert, as the order counts as far as it was read."""
    unsure = [course for course in state.courses(state.drugs(*classes)) if course.unsure and course.end > state.as_of]
    if not unsure:
        return None
    reasons = dict.fromkeys(f"The dosage of {course.drug.label} is unsure. {course.unsure}" for course in unsure)
    title = f"Dosage unsure: {drug_names(list(dict.fromkeys(course.drug for course in unsure)))}"
    return DOSAGE_UNSURE.flag("info", title, " ".join([*reasons, "Check the prescription."]), caveat=True)


def _listed(timeline: Timeline, gaps: Sequence[Gap]) -> str:
    items = list(dict.fromkeys(f"{_item(timeline, gap)} (message {gap.message_id})" for gap in gaps))
    return ", ".join(items[:MOST_NAMED]) + (f", and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else "")


def _item(timeline: Timeline, gap: Gap) -> str:
    name = gap.name.replace("_", " ") if gap.name else f"an unknown {'test' if gap.kind == 'result' else 'drug'}"
    item = "a result" if gap.kind == "result" else "an order or a dose"
    return f"{item} of {name}" + (f" at {when(timeline, gap.time)}" if gap.time else "")
