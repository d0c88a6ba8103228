import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from tests.population_cohorts import POTASSIUM
from wardcast.analysis.population.study import default_spec
from wardcast.inference.compartments import OneCompartment
from wardcast.inference.simulation import population_predictions
from wardcast.inference.subjects import DoseRecord, Steps, Subject, constant
from wardcast.monitors.potassium import qsp

ORAL = OneCompartment(oral=True)
hours = st.integers(0, 48).map(float)
rates = st.sampled_from([0.05, 0.3, 1.0, 4.0])


def subject(times, doses, **covariates):
    return Subject("a", np.array(times, dtype=float), np.ones(len(times)), doses, covariates)


def solve(structure, patient, by_period, changes=()):
    solver = structure.solver([patient], [np.array([-np.inf, *changes])])
    return solver(np.array([0]), np.array([[by_period]], dtype=float))[0, 0]


@given(st.lists(hours, min_size=1, max_size=4), st.lists(hours, min_size=1, max_size=4), hours, *[rates] * 4)
def test_amounts_carry_across_a_change_of_parameters(dose_times, times, change, k1, ka1, k2, ka2):
    def reference(time):
        amounts = np.zeros(2)
        for hour in range(int(time)):
            k, ka = (k1, ka1) if hour < change else (k2, ka2)
            amounts = expm([[-ka, 0], [ka, -k]]) @ (amounts + np.array([100 * dose_times.count(hour), 0]))
        return amounts[1] / (10 if time < change else 20)

    patient = subject(sorted(times), [DoseRecord(time, 100) for time in sorted(dose_times)])
    found = solve(ORAL, patient, [[10 * k1, 10, ka1, 0, 1], [20 * k2, 20, ka2, 0, 1]], [change])
    assert found == pytest.approx([reference(time) for time in sorted(times)], abs=1e-9)


@pytest.mark.parametrize("compartment", [1, 2])
def test_steady_state_is_the_limit_of_many_doses(compartment):
    times, parameters = [0.2, 1, 6, 12], [[2, 30, 0.7, 0.5, 0.8]]
    many = subject(times, [DoseRecord(-12.0 * back, 100, compartment) for back in range(60, -1, -1)])
    steady = subject(times, [DoseRecord(-5, 999), DoseRecord(0, 100, compartment, steady_interval=12)])
    assert solve(ORAL, steady, parameters) == pytest.approx(solve(ORAL, many, parameters))


def test_a_lag_delays_a_dose_and_bioavailability_scales_it():
    late = solve(ORAL, subject([1, 3, 9], [DoseRecord(0, 100)]), [[2, 30, 1, 1.5, 0.5]])
    assert late == pytest.approx(solve(ORAL, subject([1, 3, 9], [DoseRecord(1.5, 50)]), [[2, 30, 1, 0, 1]]))


def test_a_dose_by_vein_does_not_wait_for_the_lag_of_one_by_mouth():
    doses = [DoseRecord(0, 100), DoseRecord(0.1, 50, 2), DoseRecord(0.2, 40, 2, duration=1)]
    alone = [solve(ORAL, subject([0.5, 1.5, 6], [dose]), [[2, 30, 1, 2, 1]]) for dose in doses]
    assert solve(ORAL, subject([0.5, 1.5, 6], doses), [[2, 30, 1, 2, 1]]) == pytest.approx(sum(alone))


def test_a_reset_stops_an_infusion_and_a_dose_that_is_still_in_its_lag():
    doses = [DoseRecord(0, 100), DoseRecord(0, 100, 2, duration=8), DoseRecord(1, 0, reset=True)]
    assert solve(ORAL, subject([1.5, 4, 12], doses), [[2, 30, 1, 2, 1]]) == pytest.approx([0, 0, 0])


def test_an_infusion_rises_to_rate_over_clearance_and_then_decays():
    found = solve(OneCompartment(oral=False), subject([2, 4, 9], [DoseRecord(0, 100, duration=4)]), [[2, 10]])
    risen = 12.5 * (1 - np.exp(-0.2 * np.array([2, 4])))
    assert found == pytest.approx([*risen, risen[1] * np.exp(-1)])


@pytest.mark.parametrize(
    ("wuzhi", "nonexpresser", "trough"), [(0, 0, 3.398), (0, 1, 4.733), (1, 0, 5.025), (1, 1, 6.867)]
)
def test_the_tacrolimus_template_gives_the_published_models_troughs(wuzhi, nonexpresser, trough):
    spec = default_spec("tacrolimus")
    patient = subject(
        [12], [DoseRecord(0, 1.5, steady_interval=12)], wuzhi=constant(wuzhi), nonexpresser=constant(nonexpresser)
    )
    assert population_predictions(spec.statistical, spec.registered.structure, [patient])[0] == pytest.approx(
        [trough], abs=0.001
    )


@pytest.mark.parametrize("changes", [(), (24.0, 30.0, 96.0)])
def test_the_potassium_model_is_the_qsp_model_however_its_stay_is_cut(changes):
    times, typical = np.arange(0, 97, 12), list(qsp.Parameters(hyperaldo=0.1)[:5])
    patient = subject(
        times, [DoseRecord(2, 100), DoseRecord(26, 100), DoseRecord(45, 40, 2)], egfr=Steps([0, 40], [60, 25])
    )
    course = qsp.plan_course(
        -3000,
        96 * 60,
        spironolactone=[(120, 100), (1560, 100)],
        potassium=[qsp.PotassiumDose(2700, 40)],
        gfr=[(-3000, 60), (2400, 25)],
    )
    expected = qsp.simulate(course, typical, times * 60).potassium_mmol_l
    assert solve(POTASSIUM, patient, [typical] * (1 + len(changes)), changes) == pytest.approx(expected, abs=0.01)
