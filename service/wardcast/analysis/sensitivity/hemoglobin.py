"""Hemoglobin in the first 24 weeks of treatment. The ranges are assumptions, since no fitted ones are published."""

from collections.abc import Sequence

import numpy as np

from wardcast.analysis.sensitivity.model import Model, Output, Parameter
from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin import delay, published
from wardcast.monitors.hemoglobin.agents import Dosing

OUTPUTS = (Output("hemoglobin", "Hemoglobin", "g/dL"),)
DAYS = tuple(7.0 * week for week in range(25))
EPOETIN_IU, PEGYLATED_MICROGRAMS = 2000.0, 50.0
_THRICE_WEEKLY = np.add.outer(DAYS, [0.0, 2.0, 4.0]).ravel()
_FORTNIGHTLY = np.array(DAYS[::2])
_SPREAD = 0.25


def _on_epoetin(sets: Array, days: Array) -> Sequence[Array]:
    doses_iu = np.full_like(_THRICE_WEEKLY, EPOETIN_IU)
    levels = np.full((len(sets), len(days)), np.nan)
    for row, marrow in enumerate(map(delay.Marrow._make, sets.tolist())):
        if min(marrow) > 0 and marrow.ceiling_g_dl > marrow.untreated_g_dl:
            levels[row] = delay.hemoglobin(days, _THRICE_WEEKLY, doses_iu, marrow)
    return [levels]


def _on_pegylated(sets: Array, days: Array) -> Sequence[Array]:
    dosing = Dosing(_FORTNIGHTLY, np.full_like(_FORTNIGHTLY, PEGYLATED_MICROGRAMS), np.zeros_like(_FORTNIGHTLY))
    levels = np.full((len(sets), len(days)), np.nan)
    for row, responder in enumerate(map(published.Responder._make, sets.tolist())):
        if min(responder) > 0:
            levels[row] = published.hemoglobin(days, dosing, responder)
    return [levels]


_MEANINGS = {
    "untreated_g_dl": ("Hemoglobin without treatment", "g/dL"),
    "ceiling_g_dl": ("Highest hemoglobin within reach", "g/dL"),
    "life_span_days": ("Life span of red cells", "days"),
    "max_elimination_iu_day": ("Saturable elimination", "IU/day"),
    "clearance_l_day": ("Clearance", "L/day"),
    "volume_l": ("Volume", "L"),
    "max_stimulation": ("Greatest rise in production", "share"),
    "half_effective_ng_ml": ("Half-effective concentration", "ng/mL"),
}


def _parameters(typical: delay.Marrow | published.Responder) -> list[Parameter]:
    return [
        Parameter(name, *_MEANINGS[name], value, ((1 - _SPREAD) * value, (1 + _SPREAD) * value))
        for name, value in typical._asdict().items()
    ]


SCENARIOS = (
    Model(
        "hemoglobin",
        "start",
        f"Epoetin by vein, {EPOETIN_IU:,.0f} IU three times a week from day 0. The typical values are illustrative.",
        _parameters(delay.Marrow()),
        OUTPUTS,
        DAYS,
        "days",
        _on_epoetin,
    ),
    Model(
        "hemoglobin-pegylated",
        "start",
        f"Methoxy polyethylene glycol-epoetin beta by vein, {PEGYLATED_MICROGRAMS:g} μg every two weeks from day 0.",
        _parameters(published.Responder()),
        OUTPUTS,
        DAYS,
        "days",
        _on_pegylated,
    ),
)
