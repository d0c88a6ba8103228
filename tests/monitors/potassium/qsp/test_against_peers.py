"""Agreement with rxode2 5.0.1 and posologyr 1.2.8."""

import csv

import numpy as np
import pytest

from wardcast.analysis.scenarios import OUTPUT_COLUMNS, TIMES_MIN, read_scenarios
from wardcast.monitors.potassium.qsp import Parameters, canrenone_ng_ml, plan_course, simulate
from wardcast.monitors.potassium.qsp.fit import fit_results
from wardcast.monitors.potassium.qsp.reference import simulate_reference


@pytest.fixture(params=range(14))
def case(request, shared):
    """A person, their inputs, and rxode2's four outputs."""
    scenario = read_scenarios(shared / "data/qsp/scenarios.csv")[request.param]
    with (shared / "data/qsp/trajectories.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["scenario"] == scenario.name]
    inputs = {"spironolactone": scenario.doses, "gfr": scenario.egfr, "sodium": scenario.sodium}
    return scenario.person, inputs, np.array([[float(row[name]) for row in rows] for name in OUTPUT_COLUMNS[2:]])


def test_the_fast_path_matches_rxode2(case):
    person, inputs, expected = case
    solution = simulate(plan_course(0, 7200, **inputs), person, TIMES_MIN)
    assert solution.potassium_mmol_l == pytest.approx(expected[0], abs=0.02)
    assert canrenone_ng_ml(inputs["spironolactone"], TIMES_MIN) == pytest.approx(expected[1], abs=1e-4)


def test_the_full_model_matches_rxode2(case):
    person, inputs, expected = case
    np.testing.assert_allclose(simulate_reference(person, TIMES_MIN, **inputs), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("inputs", "dose_mg", "potassium", "canrenone"),
    [
        ({"gfr": 105, "sodium": 140}, 25, [4.318527, 4.321426, 4.200028], 7.62187),
        ({"gfr": 27, "sodium": 140}, 50, [4.828769, 5.135883, 4.402771], 15.24374),
        ({"gfr": 10, "sodium": 140}, 25, [5.060008, 5.721779, 5.320960], 7.62187),
        ({"gfr": 60, "sodium": 125}, 100, [4.631272, 4.720749, 4.217303], 30.48748),
    ],
)
def test_three_daily_doses_give_rxode2s_levels_after_one_three_and_five_days(inputs, dose_mg, potassium, canrenone):
    """These figures are typed in, so the test needs no reference data."""
    times, tablets = np.array([1440.0, 4320, 7200]), [(480 + 1440 * day, dose_mg) for day in range(3)]
    fast = simulate(plan_course(0, 7200, spironolactone=tablets, **inputs), Parameters(), times)
    assert fast.potassium_mmol_l == pytest.approx(potassium, abs=0.01)
    full = simulate_reference(Parameters(), times, spironolactone=tablets, **inputs)
    assert full[0] == pytest.approx(potassium, abs=1e-4)
    assert canrenone_ng_ml(tablets, times)[1] == pytest.approx(canrenone, abs=1e-4)


@pytest.mark.parametrize(
    ("results", "doses", "eta", "objective", "first_and_last"),
    [
        ([4.1, 4.5], 1, [0.2175, -0.0056, 0.0003, -0.0581, -0.0006], -4.349, [4.147, 4.421]),
        (
            [4.1, 4.3, 4.2, 4.6, 4.5, 4.8, 4.7, 4.6, 5.0, 4.9],
            10,
            [0.2902, -0.0098, 0.0044, -0.1189, 0.0106],
            -16.821,
            [4.172, 4.613],
        ),
        ([3.0, 3.1, 2.9], 2, [-0.9352, 0.0065, -0.0030, 0.9348, 0.6423], 26.621, [3.817, 3.894]),
    ],
)
def test_a_fit_matches_posologyr(results, doses, eta, objective, first_and_last):
    times = 3000 + 1440 * np.arange(len(results))
    tablets = [(3060 + 1440 * day, 25) for day in range(doses)]
    fit = fit_results(plan_course(0, times[-1], spironolactone=tablets, gfr=60, sodium=139), times, results)
    assert fit.ok
    assert fit.objective == pytest.approx(objective, abs=0.02)
    assert fit.fitted[[0, -1]] == pytest.approx(first_and_last, abs=0.02)
    assert fit.eta == pytest.approx(eta, abs=0.005)
