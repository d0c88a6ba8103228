import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardcast.monitors.potassium.qsp import (
    INTRAVENOUS_TAU_MIN,
    OMEGA_VARIANCES,
    Outcome,
    Parameters,
    PotassiumDose,
    SolverError,
    plan_course,
    simulate,
)
from wardcast.monitors.potassium.qsp.fit import TYPICAL
from wardcast.monitors.potassium.qsp.reference import simulate_reference

HOURLY = np.arange(0.0, 2881, 60)
BUSY = {
    "spironolactone": [(480, 50), (1920, 100)],
    "potassium": [
        PotassiumDose(600, 40),
        PotassiumDose(1500, 20, INTRAVENOUS_TAU_MIN),
        PotassiumDose(2000, 40, 45, 240),
    ],
    "gfr": [(0, 70), (1000, 25), (2500, 50)],
    "sodium": [(700, 128)],
}

etas = st.lists(st.floats(-3, 3), min_size=5, max_size=5).map(lambda z: z * np.sqrt(OMEGA_VARIANCES))
people = etas.map(lambda eta: TYPICAL * np.exp(eta))


def potassium(person=TYPICAL, times=HOURLY, start="rest", end_min=2880, **inputs):
    return simulate(plan_course(0, end_min, **inputs), person, times, start).checked().potassium_mmol_l


@pytest.mark.parametrize(
    "person",
    [
        Parameters(),
        Parameters(0.03, 0.06, 11_000, 2.5, 0.2),
        Parameters(0.08, 0.07, 15_000, 1, 0.1, 0.0045, 800, 90, 7e-7, 9e-9),
    ],
)
def test_the_fast_path_follows_the_full_model_through_every_kind_of_input(person):
    assert potassium(person, **BUSY) == pytest.approx(
        simulate_reference(person, HOURLY, **BUSY).potassium_mmol_l, abs=0.02
    )


def test_halving_the_steps_quarters_the_error():
    def at(step_scale):
        return potassium(Parameters(), spironolactone=[(0, 25)], gfr=60, step_scale=step_scale)

    errors = [np.linalg.norm(at(scale) - at(1 / 256)) for scale in (1 / 2, 1 / 4, 1 / 8, 1 / 16)]
    assert -np.diff(np.log2(errors)) == pytest.approx([2, 2, 2], abs=0.25)


@given(people, st.floats(5, 150))
def test_a_settled_patient_stays_where_they_are(person, gfr):
    assert np.ptp(potassium(person, start="settled", gfr=gfr)) < 1e-5


def test_settling_is_where_rest_leads_in_the_end():
    later = potassium(times=[60_000], end_min=60_000, gfr=30)
    assert potassium(times=[0], start="settled", gfr=30) == pytest.approx(later, abs=1e-5)


@given(people, st.floats(1, 2879), st.sampled_from(["spironolactone", "potassium", "gfr"]))
def test_no_result_depends_on_a_later_event(person, time_min, kind):
    added = PotassiumDose(time_min, 40) if kind == "potassium" else (time_min, 40)
    before = HOURLY[time_min >= HOURLY]
    assert potassium(person, **BUSY | {kind: [*BUSY[kind], added]})[: len(before)] == pytest.approx(
        potassium(person, before, end_min=time_min, **BUSY), abs=1e-9
    )


@given(people, st.floats(10, 120), st.floats(1, 200))
def test_more_spironolactone_never_lowers_potassium(person, gfr, mg):
    less, more = (potassium(person, start="settled", gfr=gfr, spironolactone=[(60, dose)]) for dose in (mg, 2 * mg))
    assert (more > less - 2e-3).all()


def test_a_run_can_go_on_from_a_kept_state():
    whole = simulate(plan_course(0, 2880, **BUSY), TYPICAL, HOURLY)
    rest = simulate(plan_course(HOURLY[11], 2880, **BUSY), TYPICAL, HOURLY[11:], whole.states[11])
    assert rest.potassium_mmol_l == pytest.approx(whole.potassium_mmol_l[11:], abs=0.01)


def test_all_of_a_potassium_dose_arrives_whatever_the_steps():
    no_kidney = Parameters(k_intake=0, duct_reabsorption=1)
    states = simulate(plan_course(0, 4000, potassium=BUSY["potassium"], step_scale=3), no_kidney, [4000]).states[0]
    assert 15_000 * (states[0] - 0.0042) + 25_000 * states[1] == pytest.approx(100, abs=0.01)


@pytest.mark.parametrize("index", [0, 2, 3, 4])
def test_finite_differences_do_not_depend_on_their_step(index):
    def slope(step):
        up, down = (potassium(TYPICAL * np.exp(side * step * np.eye(5)[index]), **BUSY) for side in (1, -1))
        return (up - down) / (2 * step)

    assert slope(1e-6) == pytest.approx(slope(1e-4), abs=1e-4)


def test_a_table_of_sets_gives_what_each_gives_alone_even_from_several_threads():
    sets = TYPICAL * np.exp(np.random.default_rng(1).normal(size=(37, 5)) / 2)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda person: potassium(person, **BUSY), sets))
    np.testing.assert_array_equal(alone, [potassium(person, **BUSY) for person in sets])
    np.testing.assert_allclose(potassium(sets, **BUSY), alone, rtol=1e-9)  # the last digits follow the vectors' width


@given(st.randoms())
def test_rows_may_come_in_any_order(random):
    shuffled = {name: random.sample(rows, len(rows)) for name, rows in BUSY.items()}
    np.testing.assert_array_equal(potassium(**shuffled), potassium(**BUSY))


@pytest.mark.parametrize(
    ("person", "times", "outcome"),
    [
        (Parameters(v_ecf=0), [60], Outcome.BAD_PARAMETERS),
        (Parameters(mr=math.nan), [60], Outcome.BAD_PARAMETERS),
        (Parameters()[:4], [60], Outcome.BAD_PARAMETERS),
        (Parameters(), [120, 60], Outcome.BAD_TIMES),
        (Parameters(), [60, 3000], Outcome.BAD_TIMES),
        (Parameters(k_intake=800), [2880], Outcome.NOT_CONVERGED),
    ],
)
def test_a_failure_is_named_and_leaves_no_number(person, times, outcome):
    solution = simulate(plan_course(0, 2880), person, times)
    assert solution.outcome is outcome
    assert np.isnan(solution.states).all()
    with pytest.raises(SolverError, match=outcome.message):
        solution.checked()


def test_one_bad_set_does_not_spoil_the_others():
    solution = simulate(plan_course(0, 60), [Parameters(mr=-1), Parameters()], [60])
    assert solution.codes.tolist() == [Outcome.BAD_PARAMETERS, Outcome.SOLVED]
    assert solution.potassium_mmol_l[1] == pytest.approx([4.2], abs=1e-4)


@pytest.mark.parametrize(
    "inputs",
    [{"gfr": 0}, {"sodium": math.nan}, {"spironolactone": [(0, -25)]}, {"potassium": [PotassiumDose(0, 20, 0)]}],
)
def test_an_impossible_input_is_refused(inputs):
    with pytest.raises(ValueError, match="must be finite"):
        plan_course(0, 60, **inputs)


def test_any_excess_of_sodium_leaves_no_salt_hunger():
    person = Parameters(k_intake=3.53, na_intake=77.5, v_ecf=37263, mr=0.0173)
    assert simulate(plan_course(0, 600), person, [600]).checked().potassium_mmol_l[0] < 4.2
