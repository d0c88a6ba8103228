"""The model explorer."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Request, Response

from wardcast.errors import InputError
from wardcast.monitors.potassium.qsp.explorer import ADJUSTABLE, MOST_PARAMETERS, Exploration, explore
from wardcast.web.access import Viewer
from wardcast.web.drawing.plot import BLUE, GREY, Panel, Plot, Series
from wardcast.web.drawing.schematic import schematic
from wardcast.web.drawing.svg import as_svg
from wardcast.web.rendering import page, page_router

router = page_router()

EXAMPLES: dict[str, dict[str, float]] = {
    "100 mg of spironolactone": {"dose_mg": 100},
    "The same in kidney disease": {"dose_mg": 100, "egfr": 30},
    "A potassium-rich diet": {"k_intake": 0.16},
    "Hyperaldosteronism": {"hyperaldo": 0.3},
}


@router.get("/explorer")
def explorer(
    request: Request, _caller: Viewer, hour: Annotated[int, Query(ge=0, le=24, multiple_of=2)] = 12
) -> Response:
    """Other parameters are ignored, since a linking site may add its own."""
    try:
        changes = {name: float(text) for name, text in request.query_params.items() if name in ADJUSTABLE}
    except ValueError:
        raise InputError("A parameter's value must be a number.") from None
    day = explore(changes if changes or "hour" in request.query_params else next(iter(EXAMPLES.values())))
    frame = day.hours.index(hour)
    return page(
        request,
        "explorer",
        day=day,
        hour=hour,
        frame=frame,
        adjustable=ADJUSTABLE,
        most=MOST_PARAMETERS,
        examples=EXAMPLES,
        schematic=schematic(day, frame),
        curve=as_svg(_curve(day, hour), width=280),
    )


def _curve(day: Exploration, hour: int) -> Plot:
    changed = Series("With your changes", "line", day.curve_hours, day.potassium_mmol_l, BLUE)
    baseline = replace(changed, name="Baseline", ys=day.baseline_mmol_l, colour=GREY, dash=(5, 4))
    cursor = Series("", "marks", [hour], [day.potassium_mmol_l[day.curve_hours.index(hour)]], BLUE)
    return Plot(
        description="Plasma potassium over 24 hours, with your changes and at baseline",
        span=(0, day.hours[-1]),
        ticks=[(tick, f"{tick:g} h") for tick in day.hours[::3]],
        panels=[Panel("mmol/L", 190, [baseline, changed, cursor], least_range=0.5)],
    )
