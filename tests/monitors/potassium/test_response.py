import numpy as np
import pytest
from scipy.special import softmax

from tests.builders import lab, order, seconds, timeline
from wardcast.monitors.potassium import qsp
from wardcast.monitors.potassium.history import ANALYTES, read_history
from wardcast.monitors.potassium.response import LOG_PRIORS, SENSITIVITIES, Population, qsp_response

POPULATION = Population(qsp.OMEGA_VARIANCES)


@pytest.mark.parametrize(("egfr", "mg"), [(105, 25), (60, 50), (30, 25), (15, 100)])
def test_the_grid_of_sensitivities_stands_in_for_all_five_etas(egfr, mg):
    visible, times = timeline([lab(0, 4.2), lab(0, egfr, "egfr"), order(0, mg)], 1), np.array([seconds(60)])
    history = read_history(visible, visible.results(*ANALYTES), times)
    on_grid = qsp_response(history, history.doses, POPULATION, np.array([seconds(0), *times]) / 3600)[:, 1]
    weights = softmax(LOG_PRIORS)

    etas = np.random.default_rng(0).normal(size=(2000, 5)) * np.sqrt(qsp.OMEGA_VARIANCES)
    course = qsp.plan_course(0, 3600, spironolactone=[(1440 * day, mg) for day in range(3)], gfr=egfr)
    levels = qsp.simulate(course, qsp.Parameters()[:5] * np.exp(etas), [0, 3600], "settled").potassium_mmol_l
    sampled = np.log(levels[:, 1] / levels[:, 0])

    assert weights @ on_grid == pytest.approx(sampled.mean(), abs=0.02)
    assert (weights @ (on_grid - weights @ on_grid) ** 2) ** 0.5 == pytest.approx(sampled.std(), rel=0.15)


def test_the_laplace_estimate_is_exact_for_a_normal_posterior():
    eta, covariance = POPULATION.laplace(softmax(-(((SENSITIVITIES - 0.9) / 0.5) ** 2) / 2))
    along = np.linalg.solve(POPULATION.omega, POPULATION.eta_per_sd)
    assert (along @ eta, along @ covariance @ along) == pytest.approx((0.9, 0.25))
