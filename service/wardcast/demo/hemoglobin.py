"""Simulated dialysis patients on an erythropoiesis-stimulating agent."""

from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from wardcast.inference.residual import Array
from wardcast.monitors.hemoglobin import delay, published
from wardcast.monitors.hemoglobin.agents import Dosing
from wardcast.record.events import Demographic, Encounter, Event, Lab, Order, Patient, Procedure

RESULT_DAYS = np.arange(-183.0, 0, 14)
FIRST_DOSE_DAY = -365.0
NOISE_SD_G_DL = 0.2


def patients(now: datetime) -> dict[str, list[Event]]:
    """Three patients: about to overshoot after a dose increase; stable on a long-acting agent; just transfused."""
    transfused = _on_epoetin(now, {FIRST_DOSE_DAY: 4000}, delay.Marrow(6.0, 10.5), seed=3)
    return {
        "sim-hb-01": _enrolled(now, "female", 67, 68)
        + _on_epoetin(now, {FIRST_DOSE_DAY: 1000, -64: 2400}, delay.Marrow(), seed=1),
        "sim-hb-02": _enrolled(now, "male", 60, 70) + _on_methoxy_peg(now, seed=2),
        "sim-hb-03": [
            *_enrolled(now, "male", 78, 74),
            *transfused,
            Procedure(code="transfusion", start=_at(now, -0.5)),
        ],
    }


def _at(now: datetime, day: float) -> datetime:
    return now + timedelta(days=day)


def _enrolled(now: datetime, sex: str, age_years: float, weight_kg: float) -> list[Event]:
    facts = {"sex": sex, "age_years": age_years, "weight_kg": weight_kg, "ward": "Renal", "monitors": ["hemoglobin"]}
    return [
        Demographic(facts=Patient.model_validate(facts | {"conditions": ["dialysis"]})),
        Encounter(type="admit", at=_at(now, FIRST_DOSE_DAY - 1), ward="Renal"),
    ]


def _on_epoetin(now: datetime, iu_from_day: dict[float, float], marrow: delay.Marrow, seed: int) -> list[Event]:
    events: list[Event] = []
    doses: list[tuple[float, float]] = []
    for number, (start, end) in enumerate(pairwise([*iu_from_day, 0.0]), 1):
        events.append(
            Order(
                id=f"epoetin-{number}",
                replaces=f"epoetin-{number - 1}" if number > 1 else None,
                drug="epoetin alfa",
                dose=iu_from_day[start],
                unit="IU",
                route="iv",
                start=_at(now, start),
                every_hours=56,
            )
        )
        doses += [(float(day), iu_from_day[start]) for day in np.arange(start, end, 56 / 24)]
    return events + _results(now, delay.hemoglobin(RESULT_DAYS, *np.array(doses).T.copy(), marrow), seed)


def _on_methoxy_peg(now: datetime, seed: int) -> list[Event]:
    order = Order(drug="Mircera", dose=60, unit="mcg", route="iv", start=_at(now, FIRST_DOSE_DAY), every_hours=336)
    days = np.arange(FIRST_DOSE_DAY, 0, 14)
    dosing = Dosing(days, np.full(len(days), 60.0), np.zeros(len(days)))
    return [
        order,
        *_results(now, published.hemoglobin(RESULT_DAYS, dosing, published.Responder(untreated_g_dl=7.75)), seed),
    ]


def _results(now: datetime, levels: Array, seed: int) -> list[Event]:
    measured = np.random.default_rng(seed).normal(levels, NOISE_SD_G_DL).round(1)
    return [
        Lab(analyte="hemoglobin", value=value, unit="g/dL", collected_at=_at(now, day))
        for day, value in zip(RESULT_DAYS.tolist(), measured.tolist(), strict=True)
    ]
