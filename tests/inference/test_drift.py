import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wardcast.inference.drift import LASTING_HOURS, Process, Series, run_filter, weigh
from wardcast.inference.predictive import Predictive, t_cdf, t_density

PLAIN = Process(np.array([0.05]), np.array([0.1]), 60.0, 0.0, 3.0, 1e12, 0.9)
NOISE_SD = 0.06
T6 = stats.t(6, scale=(4 / 6) ** 0.5)


def run(hours, residuals, process=PLAIN, side=0.0, begins=(0,)):
    ones, starts = np.ones(len(hours)), np.isin(np.arange(np.shape(residuals)[-1]), begins) * 1.0
    series = Series(np.array(hours, dtype=float), side * ones, 0 * ones, NOISE_SD * ones, ones, ones, ones)
    return run_filter(process, series, np.atleast_2d(np.array(residuals, dtype=float)), starts)


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(-0.5, 0.5)), min_size=1, max_size=8), st.floats(0, 100))
def test_the_plain_filter_is_gaussian_process_regression(steps, ahead):
    gaps, residuals = np.array(steps).T
    hours = np.cumsum([*gaps, ahead])
    apart = abs(np.subtract.outer(hours, hours))
    joint = 0.05**2 * np.exp(-apart / LASTING_HOURS) + 0.1**2 * np.exp(-apart / 60) + NOISE_SD**2 * np.eye(len(hours))
    gain = np.linalg.solve(joint[:-1, :-1], joint[-1, :-1])
    filtered = run(hours, residuals)
    assert filtered.means[0, -1] == pytest.approx(gain @ residuals, abs=1e-9)
    assert filtered.sds[0, -1] ** 2 == pytest.approx(joint[-1, -1] - gain @ joint[-1, :-1])


@pytest.mark.parametrize("side", [1.0, -1.0])
def test_a_censored_result_moves_the_state_by_the_truncated_mean(side):
    drift_variance = 0.05**2 + 0.1**2
    sd = (drift_variance + NOISE_SD**2) ** 0.5
    beyond = stats.truncnorm(*sorted([0.1 / sd, side * np.inf]), scale=sd)
    assert run([0, 0], [0.1], side=side).means[0, 1] == pytest.approx(beyond.mean() * drift_variance / sd**2)


def test_an_erratic_patient_gets_a_wider_forecast_than_a_quiet_one():
    learning, hours = PLAIN._replace(scale_prior_results=5.0), 24 * np.arange(7)
    quiet, erratic = (run(hours, [size, -size] * 3, learning).sds[0, -1] for size in (0.01, 0.2))
    assert quiet < run(hours, [0] * 6).sds[0, -1] < erratic


def test_patients_laid_end_to_end_are_filtered_apart():
    together = run([0, 24, 5, 9], [0.3, 0.2, -0.1, 0.0], begins=(0, 2))
    assert together.log_likelihoods[0, 2:] == pytest.approx(run([5, 9], [-0.1, 0.0]).log_likelihoods[0])


def test_hypotheses_are_weighed_by_prior_and_likelihood():
    residuals, priors = np.array([[0.0, 0.05], [0.2, 0.4]]), np.array([0.3, 0.7])
    filtered = run([0, 24], residuals, PLAIN._replace(lasting_sd=np.full(2, 0.05), passing_sd=np.full(2, 0.1)))
    posterior = priors * np.exp(filtered.log_likelihoods.sum(axis=1))
    weights, quantiles = weigh(np.log(priors), filtered, residuals)
    assert weights == pytest.approx(posterior / posterior.sum())
    assert quantiles[0] == pytest.approx(priors @ T6.cdf(residuals[:, 0] / filtered.sds[:, 0]))


@given(st.floats(-1e4, 1e4))
def test_the_closed_forms_are_students_t_with_unit_variance(sds):
    assert (t_cdf(sds), t_density(sds)) == pytest.approx((T6.cdf(sds), T6.pdf(sds)), rel=1e-7, abs=0)


@given(
    st.lists(st.tuples(st.floats(1e-9, 1), st.floats(-3, 3), st.floats(0.01, 1)), min_size=1, max_size=9),
    st.floats(0.01, 0.99),
    st.booleans(),
)
def test_a_mixtures_quantile_inverts_its_distribution(parts, probability, heavy_tailed):
    weights, means, sds = np.array(parts).T.copy()
    mixture = Predictive(weights / weights.sum(), means[:, None].copy(), sds[:, None].copy(), heavy_tailed, True)
    assert mixture.cdf(mixture.read([probability], [])[0, 0])[0] == pytest.approx(probability)
