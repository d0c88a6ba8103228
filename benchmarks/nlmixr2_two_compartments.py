"""Two-compartment fits beside nlmixr2's FOCEi, on the same data and from the same starting values.

Needs `Rscript` with nlmixr2est on PATH, and for the real vancomycin levels the data in ../shared.
"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wardcast.analysis.backtest.cohort import read_cohort
from wardcast.analysis.population.stays import subjects_from_cohort
from wardcast.inference.compartments import STRUCTURES
from wardcast.inference.foce import fit_population
from wardcast.inference.model import PopulationModel
from wardcast.inference.simulation import simulate_cohort
from wardcast.inference.subjects import DoseRecord, Structure, Subject
from wardcast.monitors.drug_level.model import VANCOMYCIN_FILE, DrugModel

VANCOMYCIN = Path(__file__).resolve().parents[2] / "shared/data/pk/vancomycin_events.csv"
TOLERANCE = 0.03
PATIENTS = 40
STARTS = {"cl": 3, "v": 20, "q": 5, "v2": 30}
TRUTH = {"cl": 4.0, "v": 25.0, "q": 8.0, "v2": 45.0}

Case = tuple[PopulationModel, Structure, Sequence[Subject]]


def _start(error: dict[str, float], **more: object) -> PopulationModel:
    parameters: dict[str, dict[str, object]] = {name: {"typical": value} for name, value in (STARTS | more).items()}
    for name in ("cl", "v"):
        parameters[name]["between_patients"] = 0.1
    return PopulationModel.model_validate({"parameters": parameters, "error": error})


def infusion() -> Case:
    """Simulated: an hour's infusion, which half of the patients have had every 12 hours for ever. Combined error."""
    model = _start({"additive": 0.25, "proportional": 0.04})
    times = np.array([0.5, 1.1, 1.5, 2, 3, 5, 8, 11.5, 24, 36])
    design = [
        Subject(str(n), times, 0 * times, [DoseRecord(0, 1000, 1, 1.0, 12.0 * (n % 2))]) for n in range(1, PATIENTS + 1)
    ]
    truth = model.with_values(TRUTH | {"sigma2(additive)": 0.09, "sigma2(proportional)": 0.01})
    return model, STRUCTURES["bolus2"], simulate_cohort(truth, STRUCTURES["bolus2"], design)


def oral() -> Case:
    """Simulated: one dose by mouth. Log-scale error."""
    model = _start({"log": 0.04}, ka=1.5, lag={"value": 0, "fixed": True}, f={"value": 1, "fixed": True})
    times = np.array([0.15, 0.3, 0.6, 1, 1.5, 2, 3, 5, 8, 12, 24, 36, 48])
    design = [Subject(str(n), times, 0 * times, [DoseRecord(0, 1000)]) for n in range(1, PATIENTS + 1)]
    truth = model.with_values(TRUTH | {"ka": 2.0, "sigma2(log)": 0.01})
    return model, STRUCTURES["oral2"], simulate_cohort(truth, STRUCTURES["oral2"], design)


def vancomycin() -> Case:
    """Real levels, with a clearance that follows creatinine. They can tell only cl and v, and one error."""
    shipped = DrugModel.read(VANCOMYCIN_FILE)
    model = shipped.statistical.model_dump()
    model["error"]["additive"] = model["parameters"]["v2"]["between_patients"] = None
    model["effects"][0]["coefficient"]["fixed"] = True
    subjects = subjects_from_cohort(read_cohort(VANCOMYCIN, None), "vancomycin").subjects
    return PopulationModel.model_validate(model), shipped.structure, subjects


def _rows(subjects: Sequence[Subject], covariates: Sequence[str]) -> Iterator[list[float]]:
    for number, each in enumerate(subjects, 1):
        end = each.times[-1]
        rows = [[time, 0, 0, 0, 0, 0, level] for time, level in zip(each.times, each.observed, strict=True)]
        for dose in (dose for dose in each.doses if dose.time < end):
            rate, interval = dose.amount / dose.duration if dose.duration else 0, dose.steady_interval
            rows.append([dose.time, 1, dose.amount, rate, int(interval > 0), interval, 0])
        rows += [[t, 2, 0, 0, 0, 0, 0] for name in covariates for t in each.covariates[name].changes(end) if t > 0]
        for row in sorted(rows):
            yield [number, *row, *(float(each.covariates[name].at(row[0])) for name in covariates)]


def peer(case: str, subjects: Sequence[Subject], covariates: Sequence[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data.csv"), Path(folder, "fit.txt")
        with data.open("w", newline="") as file:
            header = ["ID", "TIME", "EVID", "AMT", "RATE", "SS", "II", "DV", *covariates]
            csv.writer(file).writerows([header, *_rows(subjects, covariates)])
        script = Path(__file__).resolve().with_suffix(".R")
        subprocess.run(["Rscript", script, case, data, out], check=True, cwd=folder, stdout=subprocess.DEVNULL)
        return {name: float(value) for name, value in map(str.split, out.read_text().splitlines())}


def main() -> None:
    cases, worst = {make.__name__: make for make in (infusion, oral, vancomycin)}, 0.0
    for case in sys.argv[1:] or cases:
        model, structure, subjects = cases[case]()
        ours = fit_population(model, structure, subjects)
        theirs = peer(case, subjects, sorted({effect.covariate for effect in model.effects}))
        # For a log-scale error, nlmixr2's likelihood is that of the results, and ours that of their logarithms.
        jacobian = 2 * sum(np.log(each.observed).sum() for each in subjects) if model.error.log else 0.0
        print(f"{case}: objective {ours.ofv + jacobian:.2f}; nlmixr2 {theirs.pop('ofv'):.2f}")
        for name, value in theirs.items():
            difference = ours.model.values[name] / value - 1
            worst = max(worst, abs(difference))
            print(f"  {name}: {ours.model.values[name]:.4f}; nlmixr2 {value:.4f}; {difference:+.2%}", flush=True)
    print(f"Largest difference: {worst:.2%} (target {TOLERANCE:.0%}): {'met' if worst <= TOLERANCE else 'MISSED'}")
    raise SystemExit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
