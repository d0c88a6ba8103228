"""The part of a timeline that the adaptive forecaster reads: a window that ends at the newest usable result."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.residual import Array
from wardcast.lazy import lazy
from wardcast.monitors.potassium.medication import READ_CLASSES, acts
from wardcast.record.catalog import measured_by
from wardcast.record.results import Egfr, Result
from wardcast.record.schedule import Dose
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

ANALYTES = measured_by("potassium")
WINDOW_S = 14 * DAY
FEWEST_RESULTS, LONGEST_WINDOW_S = 5, 120 * DAY
"""The window grows to hold so many. Or else a patient who is tested monthly would have one result, and no own level."""
RUN_IN_S = 14 * DAY
"""Doses from this long before the window's first result still count."""
COVARIATES = ("sodium", "glucose", "bicarbonate", "lactate", "urea_nitrogen")
UREA_NITROGEN_MG_DL_PER_UREA_MMOL_L = 2.801
ASSUMED_EGFR = 60.0
EGFR_RANGE = (8.0, 120.0)
_NO_ROWS = [np.empty((0, width)) for width in range(6)]


@dataclass
class History:
    results: list[Result]
    """Those that are fitted, by time."""
    doses: list[Dose]
    kidney: list[Egfr]
    """From the last before the run-in. The first also stands for all earlier times."""
    analytes: dict[str, list[tuple[float, float]]]
    """The time and value of each result of the `COVARIATES`."""
    arrivals: list[float]
    """When the first result of the record, and of each stay, was collected."""
    start: float
    weight_kg: float | None

    @lazy
    def egfrs(self) -> Array:
        """Rows of (time, value) for `kidney`."""
        return table_of([egfr[:2] for egfr in self.kidney], 2)

    def covariate(self, name: str) -> Array:
        return table_of(self.analytes[name], 2)

    def egfr_at(self, times_s: Array) -> Array:
        return egfr_at(self.egfrs, times_s)


def table_of(rows: Sequence[tuple[float, ...]], width: int) -> Array:
    return np.fromiter(chain.from_iterable(rows), float).reshape(-1, width) if rows else _NO_ROWS[width]


@compiled
def egfr_at(egfrs: Array, times_s: Array) -> Array:
    """Within the model's range. The first also stands for earlier times."""
    held = np.full(len(times_s), ASSUMED_EGFR)
    for at in range(len(times_s) if len(egfrs) else 0):
        held[at] = min(max(egfrs[max(newest_at(egfrs[:, 0], times_s[at]), 0), 1], EGFR_RANGE[0]), EGFR_RANGE[1])
    return held


@compiled
def newest_at(taken: Array, time: float) -> int:
    """The place of the last at or before the time, or -1."""
    return int(np.searchsorted(taken, time, side="right")) - 1


def read_history(timeline: Timeline, results: Sequence[Result], times_s: Array) -> History:
    """`results` are all the visible potassium results. Doses are read as far as they and `times_s` need."""
    newest = next((result.time for result in reversed(results) if result.is_plausible), math.inf)
    enough = max(len(results) - FEWEST_RESULTS, bisect_left(results, (newest - LONGEST_WINDOW_S,)))
    first = min(bisect_left(results, (newest - WINDOW_S,)), enough)
    fitted = [result for result in results[first:] if result.is_plausible]
    start = (fitted[0].time if fitted else timeline.as_of) - RUN_IN_S
    until = max([fitted[-1].time if fitted else start, *times_s.tolist()])
    # The first sample is often taken in the emergency department, before the admission.
    firsts = {_first_plausible(results, time - DAY) for time in (-math.inf, *(s.start for s in timeline.record.stays))}
    drugs = timeline.drugs(*READ_CLASSES)
    return History(
        results=fitted,
        doses=list(filter(acts, timeline.doses(drugs, start, until))) if drugs else [],
        kidney=timeline.kidney_function_since(start),
        analytes=_covariates(timeline, start),
        arrivals=[-math.inf, *sorted(firsts - {math.inf})],
        start=start,
        weight_kg=timeline.patient.weight_kg,
    )


def _first_plausible(results: Sequence[Result], since: float) -> float:
    later = (results[place] for place in range(bisect_left(results, (since,)), len(results)))
    return next((result.time for result in later if result.is_plausible), math.inf)


def _covariates(timeline: Timeline, since: float) -> dict[str, list[tuple[float, float]]]:
    on_record = timeline.record.results
    found = {
        name: [result[:2] for result in timeline.results(name, since=since)] if name in on_record else []
        for name in COVARIATES
    }
    if "urea" in on_record:
        urea = timeline.results("urea", since=since)
        found["urea_nitrogen"] += [(each.time, each.value * UREA_NITROGEN_MG_DL_PER_UREA_MMOL_L) for each in urea]
        found["urea_nitrogen"].sort()
    return found
