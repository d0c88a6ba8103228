"""A prediction's parts as a waterfall."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from wardcast.monitors.engine.assessment import Breakdown
from wardcast.web.drawing.svg import scale

THINNEST_PERCENT = 0.5


class Bar(NamedTuple):
    name: str
    amount: float
    left_percent: float
    width_percent: float


class Waterfall(NamedTuple):
    start_percent: float
    bars: list[Bar]
    total_percent: float


def waterfall(breakdown: Breakdown) -> Waterfall:
    levels = list(accumulate((part.amount for part in breakdown.contributions), initial=breakdown.start))
    x = scale((min(levels), max(levels) + 1e-9), 2, 98)
    bars = [
        Bar(part.name, part.amount, round(min(ends), 1), round(max(abs(ends[1] - ends[0]), THINNEST_PERCENT), 1))
        for part, ends in zip(breakdown.contributions, pairwise(map(x, levels)), strict=True)
    ]
    return Waterfall(round(x(levels[0]), 1), bars, round(x(levels[-1]), 1))
