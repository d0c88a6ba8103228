"""Results and doses, as an assessment lists them."""

from collections.abc import Iterable

from wardcast.monitors.engine.assessment import LeftOut, UsedDose, UsedResult
from wardcast.record.catalog import ANALYTES
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import to_datetime


def used_result(state: ClinicalState, result: Result, remark: str | None = None) -> UsedResult:
    doubts = ["hemolysed"] * result.hemolyzed + ["preliminary"] * result.preliminary
    if (doubt := state.readings(ANALYTES[result.analyte].measures).doubt(result)) and doubt.label not in doubts:
        doubts.append(doubt.label)
    return UsedResult(
        id=result.id,
        analyte=result.analyte,
        time=to_datetime(result.time),
        value=round(result.value, 4),
        unit=result.unit,
        comparator=result.comparator,
        note=", ".join([*doubts, remark] if remark else doubts) or None,
    )


def used_doses(timeline: Timeline, doses: Iterable[Dose]) -> tuple[list[UsedDose], list[UsedDose]]:
    """The doses given or planned, and apart from them those that are only assumed."""
    listed = [
        UsedDose(
            drug=dose.drug.name,
            time=to_datetime(dose.time),
            amount=dose.amount,
            unit=dose.drug.unit,
            route=dose.route,
            status="given" if dose.charted else "assumed" if dose.time < timeline.as_of else "planned",
        )
        for dose in doses
    ]
    return [dose for dose in listed if dose.status != "assumed"], [dose for dose in listed if dose.status == "assumed"]


def not_modelled(timeline: Timeline, analytes: Iterable[str], drug_classes: Iterable[str]) -> list[LeftOut]:
    """The record's analytes and drugs other than those that a monitor uses."""
    classes = frozenset(drug_classes)
    record = timeline.record
    unused = [
        *sorted(record.analyte_names - set(analytes)),
        *sorted(drug.name for drug in record.drugs if classes.isdisjoint(drug.classes)),
    ]
    return [LeftOut(what=name, why="not modelled") for name in unused] + [
        LeftOut(what=name, why="not modelled by this route") for name in sorted(record.locally_applied)
    ]
