import csv
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from wardcast.inference.map import Status, fit_map
from wardcast.inference.residual import Censoring, ErrorModel, Results, additive, proportional

HOURS = np.array([0.5, 1, 2, 4, 8, 12, 24.0])


def oral(eta, hours=HOURS):
    clearance, volume, absorption = np.array([4, 70, 1.0]) * np.exp(eta)
    k = clearance / volume
    return 1e4 * absorption / (volume * (absorption - k)) * (np.exp(-k * hours) - np.exp(-absorption * hours))


def rows_of(path):
    with path.open() as file:
        return [{name: float(cell or "nan") for name, cell in row.items()} for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("hours", "levels", "eta", "variances", "ofv"),
    [
        (
            [1.5, 4.4, 7.1, 24.6],
            [91.2904, 110.826, 79.384, 20.6671],
            [0.40506, 0.07285, -0.07495],
            [0.01281, 0.02317, 0.12525],
            27.9678,
        ),
        ([25.9], [45.1629], [-0.14536, 0.02406, -0.00619], [0.03158, 0.19539, 0.19969], 6.7164),
    ],
)
def test_levels_after_one_oral_dose_give_nonmems_estimate(hours, levels, eta, variances, ofv):
    """Two simulated patients of mapbayr's benchmark. The figures are typed in, so the test needs no reference data."""
    fit = fit_map(lambda trial: oral(trial, np.array(hours)), levels, [0.2] * 3, proportional(0.05**0.5))
    assert fit.eta == pytest.approx(eta, abs=1e-4)
    assert np.diag(fit.covariance) == pytest.approx(variances, abs=1e-4)
    assert fit.ofv == pytest.approx(ofv, abs=1e-3)


def test_the_oral_benchmark_matches_nonmem(shared):
    rows = rows_of(shared / "data/pk/oral_map_benchmark.csv")
    for reference in rows_of(shared / "data/pk/oral_map_benchmark_nonmem.csv"):
        own = [row for row in rows if row["ID"] == reference["ID"]]
        doses = [(r["time"] + n * r["ii"], r["amt"]) for r in own if r["evid"] for n in range(int(r["addl"]) + 1)]
        times, levels = np.array([(r["time"], r["DV"]) for r in own if not r["mdv"]]).T
        since = np.maximum(times[:, None] - np.array(doses)[:, 0], 0)

        def predict(eta, since=since, amounts=np.array(doses)[:, 1]):  # noqa: B008
            clearance, volume, ka = np.array([4, 70, 1.0]) * np.exp(eta)
            k = clearance / volume
            return ka / (volume * (ka - k)) * (np.exp(-k * since) - np.exp(-ka * since)) @ amounts

        counted = Mock(side_effect=predict)
        fit = fit_map(counted, levels, [0.2] * 3, proportional(0.05**0.5))
        assert fit.status is Status.CONVERGED
        assert fit.eta == pytest.approx([reference[f"eta_{name}"] for name in ("cl", "v", "ka")], abs=1e-4)
        assert np.diag(fit.covariance) == pytest.approx([reference[f"var_{n}"] for n in ("cl", "v", "ka")], abs=1e-4)
        assert fit.ofv == pytest.approx(reference["ofv"], abs=1e-3)
        assert counted.call_count <= 40


def test_a_linear_model_gives_the_exact_posterior_and_marginal_likelihood():
    design = np.array([[1, 0.0], [1, 1], [1, 3]])
    omega, sd, observed = np.array([[1, 0.3], [0.3, 0.5]]), np.array([0.2, 0.5, 1.0]), np.array([0.4, 1.9, 2.0])
    fit = fit_map(lambda eta: design @ eta, observed, omega, additive(sd))
    covariance = np.linalg.inv(np.linalg.inv(omega) + design.T / sd**2 @ design)
    marginal = stats.multivariate_normal(cov=design @ omega @ design.T + np.diag(sd**2))
    assert fit.covariance == pytest.approx(covariance)
    assert fit.eta == pytest.approx(covariance @ design.T @ (observed / sd**2))
    assert -(fit.ofv + 3 * np.log(2 * np.pi)) / 2 == pytest.approx(marginal.logpdf(observed))


@given(st.integers(0, 10_000))
def test_a_general_optimiser_cannot_improve_on_the_mode(seed):
    random = np.random.default_rng(seed)
    observed = oral(random.normal(0, 0.8, 3)) * np.exp(random.normal(0, 0.3, len(HOURS)))
    error = ErrorModel(2.0, 0.15)

    def objective(eta):
        variance = 2.0**2 + (0.15 * oral(eta)) ** 2
        return np.sum(np.log(variance) + (observed - oral(eta)) ** 2 / variance) + eta @ eta / 0.2

    fit = fit_map(oral, observed, [0.2] * 3, error)
    assert fit.status is Status.CONVERGED
    assert fit.objective == pytest.approx(objective(fit.eta))
    assert optimize.minimize(objective, fit.eta).fun > fit.objective - 1e-4


@pytest.mark.parametrize("side", list(Censoring))
def test_the_slope_is_that_of_the_deviance(side):
    results = Results.of(np.array([[5.0]]), ErrorModel(0.3, 0.1), [side])
    at = np.array([[4.4]])
    change = (results.deviance(at + 1e-6) - results.deviance(at - 1e-6)) / 4e-6
    assert results.derivatives(at).slope[0] == pytest.approx(change)


@pytest.mark.parametrize(("side", "limit"), [(Censoring.ABOVE, 1.5), (Censoring.BELOW, -1.5)])
def test_a_censored_result_pulls_the_fit_beyond_where_an_exact_one_would(side, limit):
    exact = fit_map(lambda eta: eta, [limit], [1.0], additive(0.5))
    censored = fit_map(lambda eta: eta, [limit], [1.0], additive(0.5), censoring=[side])
    probability = integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.cdf(side * (x - limit) / 0.5), -9, 9)[0]
    assert side * censored.eta[0] > side * exact.eta[0]
    assert censored.covariance[0, 0] > exact.covariance[0, 0]
    assert -censored.ofv / 2 == pytest.approx(np.log(probability), abs=0.1)


def test_a_batched_model_gives_the_same_fit():
    observed = oral(np.array([0.3, -0.2, 0.5]))
    single = fit_map(oral, observed, [0.2] * 3, proportional(0.1))
    batch = fit_map(lambda etas: [oral(eta) for eta in etas], observed, [0.2] * 3, proportional(0.1), batched=True)
    assert batch.eta == pytest.approx(single.eta)


def test_a_mode_on_a_kink_is_found():
    fit = fit_map(lambda eta: [abs(eta[0] - 0.2) + eta[1]], [-3.0], [1.0, 1.0], additive(1.0))
    assert fit.ok
    assert fit.eta == pytest.approx([0.2, -1.5], abs=2e-3)


def test_the_search_backs_away_from_points_that_cannot_be_solved():
    def predict(eta):
        return np.exp(3 * eta) if eta[0] < 1.2 else [np.nan]

    fit = fit_map(predict, [20.0], [1.0], additive(0.1))
    assert fit.status is Status.CONVERGED
    assert fit.fitted == pytest.approx([20.0], abs=0.01)


def test_a_model_that_never_solves_is_reported_and_leaves_the_prior():
    fit = fit_map(lambda eta: [np.nan], [4.0], [0.3], proportional(0.1))
    assert (fit.status, fit.ok) == (Status.UNSOLVABLE, False)
    assert fit.covariance[0] == pytest.approx([0.3])


def test_a_search_cut_short_says_so():
    fit = fit_map(oral, oral(np.ones(3)), [0.2] * 3, proportional(0.05), max_iterations=1)
    assert (fit.status, fit.ok) == (Status.ITERATION_LIMIT, False)


def test_with_no_results_the_fit_is_the_prior():
    fit = fit_map(oral, [], [0.2, 0.1, 0.3], proportional(0.1))
    assert fit.ok
    assert not fit.eta.any()
    assert np.diag(fit.covariance) == pytest.approx([0.2, 0.1, 0.3])


@pytest.mark.parametrize("omega", [[0.2, 0, 0.2], [0, 0, 0]])
def test_an_eta_with_no_variance_stays_at_zero(omega):
    fit = fit_map(oral, oral(np.full(3, 0.4)), omega, proportional(0.1))
    assert fit.ok
    assert fit.eta[1] == fit.covariance[1, 1] == 0
