"""Five-day runs of the QSP model from rest, for a file of scenarios."""

from collections.abc import Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.values import quoted
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.qsp import physiology

MOST_SCENARIOS = 20_000
MOST_FAULTS_SHOWN = 20
TIMES_MIN = np.arange(0.0, 5 * 1440 + 1, 60)
OUTPUT_COLUMNS = ("scenario", "time_min", "potassium_mmol_l", "canrenone_ng_ml", "aldosterone", "urine_meq")
_FINE_STEPS = 0.25

# Wide enough for any patient, and narrow enough to catch a value in another unit.
LIMITS = {
    "k_intake": (0, 2, "mEq/min"),
    "na_intake": (0, 2, "mEq/min"),
    "v_ecf": (500, 100_000, "mL"),
    "mr": (0, 100, "times normal"),
    "hyperaldo": (-5, 5, "(0.1 is mild)"),
    "egfr": (0.5, 300, "mL/min"),
    "sodium": (70, 220, "mmol/L"),
    "dose_mg": (0, 2000, "mg"),
    "first_dose_min": (0, 1_000_000, "min"),
    "interval_h": (0, 10_000, "h"),
    "n_doses": (0, 1000, "doses"),
}


class Scenario(NamedTuple):
    name: str
    line: int
    person: qsp.Parameters
    egfr: float
    sodium: float
    dose_mg: float
    first_dose_min: float
    interval_h: float
    n_doses: float

    @property
    def doses(self) -> list[tuple[float, float]]:
        return [(self.first_dose_min + 60 * self.interval_h * dose, self.dose_mg) for dose in range(int(self.n_doses))]


def read_scenarios(path: Path) -> list[Scenario]:
    """All of the file's scenarios, or an `InputError` that lists its faulty lines."""
    scenarios: dict[str, Scenario] = {}
    faults: list[RowError] = []
    for row in islice(Table(path, required=["scenario", *LIMITS]), MOST_SCENARIOS + 1):
        try:
            scenario = _read_row(row)
            if (first := scenarios.setdefault(scenario.name, scenario)) is not scenario:
                raise RowError(row.line, f"{quoted(first.name)} is on line {first.line} too. Rename one.", "scenario")
        except RowError as fault:
            faults.append(fault)
    if len(scenarios) + len(faults) > MOST_SCENARIOS:
        raise InputError(f"{path} has more than {MOST_SCENARIOS:,} scenarios. Split it.")
    if faults:
        count = f"{len(faults):,} faulty lines" if len(faults) > 1 else "a faulty line"
        raise InputError("\n".join([f"{path} has {count}, so nothing was run.", *map(str, faults[:MOST_FAULTS_SHOWN])]))
    if not scenarios:
        raise InputError(f"{path} has no scenario. Add a row under its header.")
    return list(scenarios.values())


def _read_row(row: Row) -> Scenario:
    values = {column: row.need(column, row.number) for column in LIMITS}
    for column, (low, high, unit) in LIMITS.items():
        if not low <= values[column] <= high:
            raise RowError(row.line, f"{values[column]:g} is outside {low:,} to {high:,} {unit}.", column)
    if not values["n_doses"].is_integer():
        raise RowError(row.line, "the number of doses must be whole.", "n_doses")
    if values["n_doses"] > 1 and values["interval_h"] == 0:
        raise RowError(row.line, "repeated doses need an interval above 0.", "interval_h")
    person = qsp.Parameters(*(values.pop(name) for name in qsp.INDIVIDUAL))
    return Scenario(row.need("scenario", row.text), row.line, person, **values)


def run_scenario(scenario: Scenario) -> qsp.Floats:
    """Potassium, canrenone, aldosterone and urine, a row each, at `TIMES_MIN`."""
    person, doses = scenario.person, scenario.doses
    course = qsp.plan_course(
        0, TIMES_MIN[-1], spironolactone=doses, gfr=scenario.egfr, sodium=scenario.sodium, step_scale=_FINE_STEPS
    )
    solution = qsp.simulate(course, person, TIMES_MIN)
    if solution.outcome is not qsp.Outcome.SOLVED:
        raise RowError(scenario.line, solution.outcome.message)
    plasma_k, cell_excess = solution.states[:, 0], solution.states[:, 1]
    urine_meq = physiology.urine_since_start(person, TIMES_MIN, plasma_k - plasma_k[0], cell_excess)
    aldosterone = physiology.aldosterone_level(person, plasma_k)
    canrenone = qsp.canrenone_ng_ml(doses, TIMES_MIN)
    return np.array([solution.potassium_mmol_l, canrenone, aldosterone, np.maximum(urine_meq, 0)])


def output_rows(name: str, curves: qsp.Floats) -> Iterator[tuple[object, ...]]:
    return zip(repeat(name), TIMES_MIN.astype(int).tolist(), *curves.round(6).tolist())
