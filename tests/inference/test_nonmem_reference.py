"""The engine against NONMEM 7.5.1 and nlme, on their own results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.population_cohorts import fixed
from wardcast.analysis.population.nonmem import read_nonmem
from wardcast.analysis.population.spec import read_spec
from wardcast.inference.compartments import OneCompartment
from wardcast.inference.diagnostics import diagnose
from wardcast.inference.foce import fit_population
from wardcast.inference.minimise import Ending
from wardcast.inference.model import PopulationModel
from wardcast.inference.subjects import DoseRecord, Subject, constant

NONMEM = {  # estimate, standard error
    "cl": (0.00469555, 0.000210),
    "v": (0.984258, 0.0269),
    "v~apgr<5": (0.158920, 0.0838),
    "omega2(cl)": (0.0293508, 0.0134),
    "omega2(v)": (0.0279060, 0.00748),
    "sigma2(proportional)": (0.0132410, 0.00228),
}


@pytest.fixture(scope="module")
def phenobarbital(shared):
    spec = read_spec(Path(__file__).parents[2] / "benchmarks/phenobarbital.toml")
    subjects = read_nonmem(shared / "data/pk/phenobarbital.csv").subjects

    def fit(start=None, **options):
        return fit_population(spec.statistical.with_values(start or {}), spec.registered.structure, subjects, **options)

    return fit


@pytest.fixture(scope="module")
def at_nonmem_estimates(phenobarbital):
    return phenobarbital({name: value for name, (value, _) in NONMEM.items()}, max_iterations=0)


def oral_model(parameters, error):
    held = {"lag": {"typical": fixed(0)}, "f": {"typical": fixed(1)}}
    return PopulationModel.model_validate({"parameters": parameters | held, "error": error})


def test_one_neonate_has_nonmems_etas_predictions_and_cwres():
    """The first patient of Pharmpy's example. The figures are typed in, so the test needs no reference data."""
    spec = read_spec(Path(__file__).parents[2] / "benchmarks/phenobarbital.toml")
    doses = [
        DoseRecord(0, 25),
        *(DoseRecord(hour, 3.5) for hour in (12.5, 24.5, 37, 48, 60.5, 72.5, 85.3, 96.5, 108.5)),
    ]
    covariates = {"wgt": constant(1.4), "apgr": constant(7)}
    neonate = Subject("1", np.array([2, 112.5]), np.array([17.3, 31.0]), doses, covariates)
    model = spec.statistical.with_values({name: value for name, (value, _) in NONMEM.items()})
    fit = fit_population(model, spec.registered.structure, [neonate], max_iterations=0, standard_errors=False)

    [own], found = fit.individuals, diagnose(fit, 50)
    assert own.eta == pytest.approx([-0.04386, 0.00543], abs=1e-4)
    assert own.covariance[np.tril_indices(2)] == pytest.approx([0.02488, -0.00300, 0.00716], abs=1e-4)
    assert own.ofv == pytest.approx(5.94735, abs=1e-4)
    assert found.pred == pytest.approx([17.970, 28.649], abs=1e-3)
    assert found.ipred == pytest.approx([17.881, 28.966], abs=1e-3)
    assert found.cwres == pytest.approx([-0.401, 0.588], abs=1e-3)


def test_the_objective_at_the_start_is_nonmems(phenobarbital):
    assert phenobarbital(max_iterations=0).ofv == pytest.approx(587.36644, abs=1e-4)


def test_the_fit_has_nonmems_objective_estimates_and_standard_errors(phenobarbital):
    fit = phenobarbital()
    assert (fit.ending, fit.covariance_method) == (Ending.CONVERGED, "sandwich")
    assert fit.ofv == pytest.approx(586.27606, abs=0.001)
    for name, (value, standard_error) in NONMEM.items():
        assert fit.estimates[name].value == pytest.approx(value, rel=0.005)
        assert fit.estimates[name].standard_error == pytest.approx(standard_error, rel=0.02)


@pytest.mark.parametrize("start", [{"cl": 1, "v": 10}, {"omega2(cl)": 1e-5, "omega2(v)": 0}, {"cl": 5e-4, "v": 0.2}])
def test_the_fit_is_found_from_poor_starting_values(phenobarbital, start):
    assert phenobarbital(start, standard_errors=False).ofv == pytest.approx(586.276, abs=0.01)


def test_etas_and_their_covariances_are_nonmems(at_nonmem_estimates, shared):
    reference = pd.read_csv(shared / "data/pk/phenobarbital_nonmem_individual.csv")
    found = [[*each.eta, *each.covariance[np.tril_indices(2)], each.ofv] for each in at_nonmem_estimates.individuals]
    assert np.array(found) == pytest.approx(reference.iloc[:, 1:].to_numpy(), abs=1e-4)


def test_shrinkage_follows_from_nonmems_etas(at_nonmem_estimates, shared):
    etas = pd.read_csv(shared / "data/pk/phenobarbital_nonmem_individual.csv")
    expected = 1 - etas.eta_cl.std() / NONMEM["omega2(cl)"][0] ** 0.5
    assert at_nonmem_estimates.shrinkage["omega2(cl)"] == pytest.approx(expected, abs=1e-4)


def test_predictions_and_cwres_are_nonmems(at_nonmem_estimates, shared):
    reference = pd.read_csv(shared / "data/pk/phenobarbital_nonmem_predictions.csv")
    found = diagnose(at_nonmem_estimates, 50)
    for ours, column in [(found.pred, "PRED"), (found.ipred, "IPRED"), (found.cwres, "CWRES")]:
        assert ours == pytest.approx(reference[column].to_numpy(), abs=1e-3)


def test_the_oral_benchmarks_etas_are_nonmems(shared):
    parameters = {
        name: {"typical": value, "between_patients": 0.2} for name, value in [("cl", 4), ("v", 70), ("ka", 1)]
    }
    subjects = read_nonmem(shared / "data/pk/oral_map_benchmark.csv").subjects
    fit = fit_population(
        oral_model(parameters, {"proportional": 0.05}), OneCompartment(True), subjects, max_iterations=0
    )
    reference = pd.read_csv(shared / "data/pk/oral_map_benchmark_nonmem.csv")
    found = [[*each.eta, *each.covariance[np.tril_indices(3)], each.ofv] for each in fit.individuals]
    assert np.array(found) == pytest.approx(reference.iloc[:, 1:].to_numpy(), abs=1e-4)


def test_theophylline_with_additive_error_is_close_to_nlme(shared):
    """nlme gives the elimination rate no eta, so here volume and clearance have one and the same."""

    class ByRate(OneCompartment):
        def solver(self, subjects, periods):
            solve = super().solver(subjects, periods)

            def with_volume(who, parameters):
                parameters[..., 1] = parameters[..., 0] / parameters[..., 1]
                return solve(who, parameters)

            return with_volume

    subjects = [
        Subject(str(name), rows.Time.to_numpy(), rows.conc.to_numpy(), [DoseRecord(0, rows.Dose.iloc[0])])
        for name, rows in pd.read_csv(shared / "data/pk/theophylline.csv").groupby("Subject")
    ]
    parameters = {
        "cl": {"typical": 0.05, "between_patients": 0.1},
        "v": {"typical": 0.1},
        "ka": {"typical": 1, "between_patients": 0.1},
    }
    fit = fit_population(oral_model(parameters, {"additive": 1}), ByRate(True), subjects)
    nlme = {"v": np.exp(-2.454704), "ka": np.exp(0.465736), "cl": np.exp(-3.227223), "sigma2(additive)": 0.709254**2}
    nlme |= {"omega2(ka)": 0.643575**2, "omega2(cl)": 0.166928**2}
    assert {name: fit.model.values[name] for name in nlme} == pytest.approx(nlme, rel=0.05)
    assert -(fit.ofv + 132 * np.log(2 * np.pi)) / 2 == pytest.approx(-177.0214, abs=0.1)
