"""A trajectory as numbers. Most are only stored and judged, so its points are made when they are asked for."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
from pydantic import Field, TypeAdapter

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


@dataclass(frozen=True, eq=False)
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
        scales = np.array([10.0 ** decimals[0]] * 3 + [10.0 ** decimals[1]] * 2)

        def rows(made: Prediction) -> Array:
            table = np.empty((len(times), 6))
            table[:, TIME], table[:, MEDIAN:] = times, np.rint(np.array(made).T[: len(times)] * scales) / scales
            if not math.isfinite(table.sum()):
                raise ArithmeticError("The forecast is not a number.")
            return table

        return cls(rows(prediction), with_usual_care and rows(with_usual_care))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Curve) and self.points() == other.points()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: slice | list[int]) -> Self:
        return type(self)(self.rows[places], None if self.usual_care is None else self.usual_care[places])

    @property
    def scored(self) -> Array:
        """What a real result is scored against."""
        return self.rows if self.usual_care is None else self.usual_care

    @property
    def risks(self) -> list[float]:
        """The highest chances of a result above and below the limits."""
        highest: list[float] = np.fmax.reduce(self.rows[:, P_ABOVE:], initial=0.0).tolist()
        return highest

    def points(self) -> list[Point]:
        rows = self.rows.tolist()
        points = [_expected(row) | {"time": to_datetime(row[TIME])} for row in rows]
        if self.usual_care is not None:
            for point, treated in zip(points, self.usual_care.tolist(), strict=True):
                point |= {"if_untreated": point["median"], "with_usual_care": _expected(treated)}
        return _POINTS.validate_python(points)


def _expected(row: list[float]) -> dict[str, Any]:
    _, median, lower, upper, above, below = row
    if math.isnan(above):
        return {"median": median, "lower": lower, "upper": upper}
    return {"median": median, "lower": lower, "upper": upper, "p_above": above, "p_below": below}


NO_CURVE = Curve(np.empty((0, 6)))
