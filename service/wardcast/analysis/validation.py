"""The published trials of each drug, as simulated patients run through a potassium forecaster.

Each figure is the forecast with the drug less that without it. The drug effects were set to land in these ranges, so
passing shows that a model reproduces the trials, and is no independent validation.
"""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from wardcast.analysis.report import Grid
from wardcast.inference.predictive import Prediction
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.record.events import Event, Lab, Order
from wardcast.record.record import Record
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR

START = datetime(2026, 1, 5, 8, tzinfo=UTC)
MONTH_H = 28 * 24
SETTLED = slice(MONTH_H - 24, MONTH_H)

Measure = Callable[[Prediction, Prediction], float]
"""From the hourly forecasts with the drug and without it."""


class Trial(NamedTuple):
    scenario: str
    study: str
    lowest: float
    highest: float
    patient: Sequence[Event]
    treatment: Order
    measure: Measure


class Finding(NamedTuple):
    trial: Trial
    figure: float

    @property
    def holds(self) -> bool:
        return self.trial.lowest <= self.figure <= self.trial.highest


def _at(hours: float) -> datetime:
    return START + timedelta(hours=hours)


def _patient(potassium: float, egfr: float = 90, on: tuple[str, float] | None = None) -> list[Event]:
    """Steady for three days, and perhaps long `on` a drug."""
    labs = [("potassium", potassium, "mmol/L"), ("egfr", egfr, "mL/min/1.73m2")]
    events: list[Event] = [
        Lab(analyte=analyte, value=float(value), unit=unit, collected_at=_at(hours))
        for hours in (-49, -25, -1)
        for analyte, value, unit in labs
    ]
    return [*events, _order(*on).changed(start=_at(-100 * 24))] if on else events


def _order(drug: str, dose: float, unit: str = "mg", every_hours: float | None = 24, **fields: object) -> Order:
    order = {"drug": drug, "dose": dose, "unit": unit, "every_hours": every_hours, "start": START, "route": "oral"}
    return Order.model_validate(order | fields)


def _mean(hours: slice) -> Measure:
    return lambda on, off: float((on.median - off.median)[hours].mean())


def _at_hour(hour: int) -> Measure:
    return _mean(slice(hour, hour + 1))


def _furthest(within_h: int) -> Measure:
    return lambda on, off: float(max((on.median - off.median)[: within_h + 1], key=abs))


def _swing(on: Prediction, off: Prediction) -> float:
    return float(np.ptp((on.median - off.median)[SETTLED]))


def _widening(on: Prediction, off: Prediction) -> float:
    return float(((on.upper - on.lower) / (off.upper - off.lower))[:97].max())


def _settled(drug: str, mg: float, study: str, lowest: float, highest: float) -> Trial:
    scenario = f"{drug.capitalize()} {mg:g} mg, settled"
    return Trial(scenario, study, lowest, highest, _patient(4.3), _order(drug, mg), _mean(SETTLED))


_ATHENA = _patient(3.9, 56, ("furosemide", 80)), _order("spironolactone", 100)
_RALES = _patient(4.3, 65), _order("spironolactone", 25)
_AT_RISK = _patient(4.9, 30, ("ramipril", 5)), _order("spironolactone", 50)
_BY_VEIN = _patient(3.2), _order("potassium_chloride", 20, "mEq", None, route="iv", over_hours=1)
_BY_MOUTH = _patient(3.2), _order("potassium_chloride", 40, "mEq", 4, end=_at(9))
_ANTIBIOTIC = _patient(4.3), _order("trimethoprim", 160, every_hours=12)
_BINDER = _patient(5.6), _order("sodium_zirconium_cyclosilicate", 10, "g", 8)
_RESIN = _patient(5.9, 35), _order("patiromer", 8.4, "g", 12)
_INSULIN = _patient(4.5), _order("insulin", 7, "IU", 1, route="iv", over_hours=1)

TRIALS = (
    Trial("Spironolactone 100 mg, most on day 1", "ATHENA-HF: no difference", 0, 0.20, *_ATHENA, _furthest(24)),
    Trial("Spironolactone 100 mg, mean of day 4", "ATHENA-HF: +0.20", 0.10, 0.35, *_ATHENA, _mean(slice(72, 97))),
    Trial(
        "Spironolactone 100 mg, ratio of interval widths", "RALES: SD 0.49, placebo 0.50", 0, 1.2, *_ATHENA, _widening
    ),
    Trial("Spironolactone 25 mg, settled", "RALES: +0.26", 0.18, 0.34, *_RALES, _mean(SETTLED)),
    Trial("Spironolactone 25 mg, swing within a day", "none reported", 0, 0.10, *_RALES, _swing),
    Trial("Spironolactone 50 mg at eGFR 30, settled", "none: assumed", 0.4, math.inf, *_AT_RISK, _mean(SETTLED)),
    Trial("Potassium 20 mEq by vein, most in 4 h", "Kruse and Carlson: +0.25", 0.12, 0.35, *_BY_VEIN, _furthest(4)),
    Trial("Potassium 120 mEq by mouth, at 24 h", "Montepara: +0.6 to +0.8", 0.36, 0.95, *_BY_MOUTH, _at_hour(24)),
    _settled("eplerenone", 50, "none: assumed", 0.12, 0.30),
    _settled("finerenone", 20, "FINEARTS-HF: +0.20", 0.12, 0.30),
    _settled("lisinopril", 10, "Weir and Rolfe: +0.1 to +0.3", 0.10, 0.30),
    _settled("losartan", 50, "Weir and Rolfe: +0.1 to +0.3", 0.10, 0.30),
    _settled("furosemide", 40, "Morgan and Davidson: -0.3", -0.40, -0.15),
    _settled("hydrochlorothiazide", 25, "Morgan and Davidson: -0.6", -0.60, -0.25),
    Trial(
        "Trimethoprim 320 mg a day, at 5 days", "Alappan: +1.21, not randomised", 0.3, 0.7, *_ANTIBIOTIC, _at_hour(120)
    ),
    Trial("Zirconium cyclosilicate 30 g a day, at 48 h", "HARMONIZE: -1.1", -1.2, -0.7, *_BINDER, _at_hour(48)),
    Trial("Patiromer 16.8 g a day, at 7 h", "Bushinsky: -0.21", -0.3, -0.1, *_RESIN, _at_hour(7)),
    Trial("Patiromer 16.8 g a day, at 48 h", "Bushinsky: -0.75", -0.95, -0.55, *_RESIN, _at_hour(48)),
    Trial("Insulin 0.1 IU/kg an hour, most in 4 h", "none: assumed", -1.2, -0.5, *_INSULIN, _furthest(4)),
)


def run_trial(monitor: PotassiumMonitor, trial: Trial) -> Finding:
    now = START.timestamp()
    times = now + HOUR * np.arange(MONTH_H + 1.0)
    on, off = (
        monitor.on_the_orders(Timeline(Record([*trial.patient, *more]), now), times) for more in ([trial.treatment], [])
    )
    return Finding(trial, trial.measure(on, off))


def findings_table(findings: Sequence[Finding]) -> Grid:
    rows = [
        [each.trial.scenario, each.trial.study, _range(each.trial), f"{each.figure:.2f}", "yes" if each.holds else "NO"]
        for each in findings
    ]
    caption = "Change in potassium, in mmol/L: the forecast with the drug less that without it"
    return Grid(["Scenario", "Study", "Range", "Forecast", "Within"], rows, caption)


def _range(trial: Trial) -> str:
    if trial.highest == math.inf:
        return f"at least {trial.lowest:.2f}"
    return f"{trial.lowest:.2f} to {trial.highest:.2f}" if trial.lowest else f"at most {trial.highest:.2f}"
