"""The potassium forecaster on patients whom its fit did not see, and whether a learner on top of it does better.

python -m benchmarks.potassium_accuracy split FOLDER    # writes Emory's stays as fitted.csv and held-out.csv
python -m benchmarks.potassium_accuracy elsewhere       # fits on Boston alone, and scores the other hospitals
"""

import gzip
import sys
import zlib
from pathlib import Path

import numpy as np

from wardcast.analysis.backtest.cohort import Cohort, CohortStay, read_cohort
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import ServiceForecaster, replay_stay
from wardcast.analysis.calibration.cases import CalibrationSet, cases_of
from wardcast.analysis.calibration.fit import fit_population
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.response import Population
from wardcast.monitors.potassium.values import numbers
from wardcast.record.timeline import Timeline
from wardcast.record.times import HOUR

DATA = Path(__file__).resolve().parents[2] / "shared/data"
ANALYTES = ("potassium", "creatinine", "urea_nitrogen", "bicarbonate", "glucose", "magnesium", "sodium", "lactate")


def is_held_out(patient_id: str) -> bool:
    """A third of Emory's patients, who had no part in the shipped values or in the choice of terms."""
    return zlib.crc32(patient_id.encode()) % 3 == 0


def split(emory: Path, folder: Path) -> None:
    with gzip.open(emory, "rt") as file:
        header, *rows = file
    for name, held_out in [("fitted.csv", False), ("held-out.csv", True)]:
        (folder / name).write_text(header + "".join(row for row in rows if is_held_out(row.split(",")[0]) == held_out))


def features(stay: CohortStay, made: BacktestPrediction) -> list[float]:
    timeline, forecast = Timeline(stay.record, made.cutoff.timestamp()), made.forecast
    potassium = timeline.results("potassium")
    row = [*np.log([forecast.predicted, forecast.upper / forecast.lower, len(potassium)])]
    row += [(made.time.timestamp() - potassium[-1].time) / HOUR, timeline.patient.age_years or np.nan]
    for analyte in ANALYTES:
        levels = np.log([max(result.value, 0.1) for result in timeline.results(analyte)[-2:]] or [np.nan])
        row += [levels[-1], levels[-1] - levels[0]]
    return row


def replayed(cohort: Cohort, monitor: PotassiumMonitor) -> tuple[np.ndarray, np.ndarray]:
    """Each target's features, and columns of its result, last value and forecast."""
    pairs = [(stay, made) for stay in cohort.stays() for made in replay_stay(stay, ServiceForecaster(monitor))]
    outcomes = [(made.observed, made.last_value, *made.forecast) for _, made in pairs]
    return np.array([features(*pair) for pair in pairs]), np.array(outcomes).T


def elsewhere(boston: Cohort, others: dict[str, Cohort]) -> None:
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.metrics import roc_auc_score

    shipped = PotassiumMonitor()
    values = shipped.model_file.values
    population = Population(numbers(values.omega_variances))
    cases = CalibrationSet([case for stay in boston.stays() for case in cases_of(stay, population, shipped.settings)])
    # The priors are centred on values that saw the other hospitals. A second fit, centred on the first, sheds them.
    values = fit_population(cases, fit_population(cases, values))
    monitor = PotassiumMonitor(model_file=shipped.model_file.model_copy(update={"values": values}))

    half = Cohort(None, dict(list(boston.packed.items())[::2]))
    table, (observed, _, alone, *_) = replayed(half, monitor)
    trees = HistGradientBoostingRegressor(loss="absolute_error", learning_rate=0.05, max_depth=4, random_state=0)
    trees.fit(table, np.log(observed / alone))

    for name, cohort in others.items():
        table, (observed, last, alone, lower, upper, p_high, p_low) = replayed(cohort, monitor)
        high, low, last_error = observed > 5.5, observed < 3.5, abs(last - observed).mean()
        figures = {
            "error ratio": abs(alone - observed).mean() / last_error,
            "with boosted trees": abs(alone * np.exp(trees.predict(table)) - observed).mean() / last_error,
            "AFE": np.exp(np.log(alone / observed).mean()),
            "coverage": ((lower <= observed) & (observed <= upper)).mean(),
            "AUROC high": roc_auc_score(high, p_high),
            "AUROC low": roc_auc_score(low, p_low),
            "Brier skill high": 1 - ((p_high - high) ** 2).mean() / high.var(),
            "Brier skill low": 1 - ((p_low - low) ** 2).mean() / low.var(),
        }
        print(f"{name}: {', '.join(f'{score} {figure:.3f}' for score, figure in figures.items())}")


def main(command: str, folder: str = ".") -> None:
    if command == "split":
        split(DATA / "icu/emory-2019.csv.gz", Path(folder))
        return
    boston, emory = (read_cohort(DATA / f"icu/{name}.csv.gz", None) for name in ("boston-2012", "emory-2019"))
    boston.extend(read_cohort(DATA / "icu/boston-2019.csv.gz", None))
    held_out = Cohort(None, {patient: lines for patient, lines in emory.packed.items() if is_held_out(patient)})
    elsewhere(boston, {"Emory, held out": held_out, "Cohort": read_cohort(DATA / "cohort/events.csv", None)})


if __name__ == "__main__":
    main(*sys.argv[1:] or ["elsewhere"])
