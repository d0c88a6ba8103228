"""A trajectory as numbers. Most are only stored and judged, so its points are made when they are asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

from wardcast.inference.compiled import compiled
from wardcast.inference.predictive import Prediction
from wardcast.inference.residual import Array
from wardcast.monitors.engine.answer import Answer
from wardcast.record.times import to_datetime

TIME, MEDIAN, LOWER, UPPER, P_ABOVE, P_BELOW = range(6)


class Expected(Answer):
    median: float
    lower: float = Field(description="With `upper`, the 90% interval for a new result.")
    upper: float
    p_above: float | None = Field(None, description="Probability of a result above the high limit.")
    p_below: float | None = Field(None, description="Probability of a result below the low limit.")


class Point(Expected):
    """A new result at one time, on the orders as they stand and with nothing else done."""

    time: datetime
    if_untreated: float | None = Field(
        None,
        description="Under a measured flag, the same as `median`: the flagged result, plus only what recorded and "
        "planned drugs do.",
    )
    with_usual_care: Expected | None = Field(
        None, description="Under a measured flag: what follows when such a result is treated as it usually is."
    )

    @property
    def usual(self) -> Expected:
        return self.with_usual_care or self


_POINTS = TypeAdapter(list[Point])


@dataclass(eq=False, slots=True)
class Curve:
    rows: Array
    """For each point: its time, and then the fields of a `Prediction`. A chance that does not apply is NaN."""
    usual_care: Array | None = None
    """Under a measured flag, the same with usual treatment."""

    @classmethod
    def of(
        cls, times: Array, prediction: Prediction, decimals: tuple[int, int], with_usual_care: Prediction | None = None
    ) -> Self:
        """`decimals` are for the levels and for the chances."""
        rows = _rounded(times, np.array(prediction), *decimals)
        return cls(rows, with_usual_care and _rounded(times, np.array(with_usual_care), *decimals))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Curve) and self.points() == other.points()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: slice) -> Self:
        return type(self)(self.rows[places], None if self.usual_care is None else self.usual_care[places])

    @property
    def scored(self) -> Array:
        """What a real result is scored against."""
        return self.rows if self.usual_care is None else self.usual_care

    @property
    def risks(self) -> list[float]:
        """The highest chances of a result above and below the limits."""
        return list(_highest_chances(self.rows))

    def points(self, places: Sequence[int] | None = None) -> list[Point]:
        """By default, all of them."""
        points = []
        for place in range(len(self.rows)) if places is None else places:
            row = self.rows[place].tolist()
            points.append(point := _expected(row))
            point["time"] = to_datetime(row[TIME])
            if self.usual_care is not None:
                point |= {"if_untreated": row[MEDIAN], "with_usual_care": _expected(self.usual_care[place].tolist())}
        return _POINTS.validate_python(points) if points else []


@compiled
def _rounded(times: Array, fields: Array, level_decimals: int, chance_decimals: int) -> Array:
    table = np.empty((len(times), 6))
    for column in range(6):
        scale = 10.0 ** (level_decimals if column < P_ABOVE else chance_decimals)
        for at, time in enumerate(times):
            table[at, column] = time if column == TIME else np.rint(fields[column - MEDIAN, at] * scale) / scale
            if not math.isfinite(table[at, column]):
                raise ArithmeticError("The forecast is not a number.")
    return table


@compiled
def _highest_chances(rows: Array) -> tuple[float, float]:
    above = below = 0.0
    for row in rows:
        above, below = np.fmax(above, row[P_ABOVE]), np.fmax(below, row[P_BELOW])
    return above, below


def _expected(row: list[float]) -> dict[str, Any]:
    _, median, lower, upper, above, below = row
    if math.isnan(above):
        return {"median": median, "lower": lower, "upper": upper}
    return {"median": median, "lower": lower, "upper": upper, "p_above": above, "p_below": below}


NO_CURVE = Curve(np.empty((0, 6)))
