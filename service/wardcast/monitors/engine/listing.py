"""Results, doses and predictions, as an assessment lists them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.monitors.engine.assessment import LeftOut, Point, UsedDose, UsedResult
from wardcast.record.catalog import ANALYTES
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import to_datetime

_POINTS = TypeAdapter(list[Point])


def points_of(
    times: Array, prediction: Prediction, decimals: tuple[int, int], with_usual_care: Prediction | None = None
) -> list[Point]:
    """A point for each of `times`. `decimals` are for the levels and for the chances."""

    def rows(made: Prediction) -> list[dict[str, Any]]:
        levels = np.array(made[:3])[:, : len(times)].round(decimals[0]).tolist()
        chances = np.array(made[3:])[:, : len(times)].round(decimals[1]).tolist()
        return [dict(zip(Prediction._fields, row, strict=True)) for row in zip(*levels, *chances, strict=True)]

    points = rows(prediction)
    for point, time in zip(points, times.tolist(), strict=True):
        point["time"] = to_datetime(time)
    if with_usual_care:
        for point, treated in zip(points, rows(with_usual_care), strict=True):
            point |= {"if_untreated": point["median"], "with_usual_care": treated}
    return _POINTS.validate_python(points)


def used_result(state: ClinicalState, result: Result, remark: str | None = None) -> UsedResult:
    doubts = [word for word, holds in [("hemolysed", result.hemolyzed), ("preliminary", result.preliminary)] if holds]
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
