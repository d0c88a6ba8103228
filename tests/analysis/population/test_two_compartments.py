"""Two compartments, infusions at steady state and log-scale error; and what the report says of a fit."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from tests.analysis.population.test_structures import solve, subject
from wardcast.analysis.population.nonmem import Data
from wardcast.analysis.population.sections import study_sections
from wardcast.analysis.population.study import default_spec, run_study
from wardcast.errors import InputError
from wardcast.inference.compartments import STRUCTURES
from wardcast.inference.foce import fit_population
from wardcast.inference.model import PopulationModel
from wardcast.inference.simulation import simulate_cohort
from wardcast.inference.subjects import DoseRecord, constant

sizes = st.sampled_from([0.5, 2.0, 7.0, 30.0])
parameters = st.tuples(sizes, sizes, sizes, sizes, sizes)


@given(parameters, parameters, st.integers(1, 11))
def test_two_compartments_match_the_matrix_exponential_across_a_change_of_parameters(first, second, change):
    amounts, expected = np.array([100.0, 0, 0, 1]), []
    for hour in range(12):
        cl, v, ka, q, v2 = first if hour < change else second
        infused = 20.0 * (3 <= hour < 7)
        rates = [[-ka, 0, 0, 0], [ka, -(cl + q) / v, q / v2, infused], [0, q / v, -q / v2, 0], [0, 0, 0, 0]]
        amounts = expm(np.array(rates)) @ (amounts + np.array([0, 50 * (hour == 5), 0, 0]))
        expected.append(amounts[1] / (first if hour + 1 < change else second)[1])
    patient = subject(range(1, 13), [DoseRecord(0, 100), DoseRecord(3, 80, 2, duration=4), DoseRecord(5, 50, 2)])
    found = solve(STRUCTURES["oral2"], patient, [[*each[:3], 0, 1, *each[3:]] for each in (first, second)], [change])
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "values", "dose"),
    [
        ("bolus", [3, 30], DoseRecord(0, 100, duration=2)),
        ("bolus2", [3, 20, 6, 40], DoseRecord(0, 100)),
        ("bolus2", [3, 20, 6, 40], DoseRecord(0, 100, duration=2)),
        ("bolus2", [3, 20, 6, 40], DoseRecord(0, 100, duration=12)),
        ("oral2", [3, 20, 0.7, 1.5, 0.8, 6, 40], DoseRecord(0, 100)),
        ("oral2", [3, 20, 0.7, 1.5, 0.8, 6, 40], DoseRecord(0, 100, 2, duration=2)),
    ],
)
def test_a_steady_state_is_many_doses(model, values, dose):
    times = [0.5, 1, 3, 11, 20]
    many = subject(times, [dose._replace(time=-12.0 * back) for back in range(80, -1, -1)])
    steady = subject(times, [dose._replace(steady_interval=12)])
    assert solve(STRUCTURES[model], steady, [values]) == pytest.approx(solve(STRUCTURES[model], many, [values]))


def test_log_scale_error_is_additive_error_on_the_logarithms():
    class Logged:
        parameters, smooth = ("cl", "v"), True

        def solver(self, subjects, periods):
            levels = STRUCTURES["bolus"].solver(subjects, periods)
            return lambda who, values: np.log(levels(who, values))

    typical = {"cl": {"typical": 3, "between_patients": 0.1}, "v": {"typical": 30, "between_patients": 0.1}}
    on_log, additive = (PopulationModel(parameters=typical, error={kind: 0.04}) for kind in ("log", "additive"))
    cohort = simulate_cohort(on_log, STRUCTURES["bolus"], [subject([1, 4, 12, 24], [DoseRecord(0, 100)])] * 20)
    one = fit_population(on_log, STRUCTURES["bolus"], cohort)
    other = fit_population(additive, Logged(), [replace(each, observed=np.log(each.observed)) for each in cohort])
    assert one.ofv == pytest.approx(other.ofv, abs=1e-3)
    assert list(one.model.values.values()) == pytest.approx(list(other.model.values.values()), rel=1e-2)
    with pytest.raises(InputError, match="no logarithm"):
        fit_population(on_log, STRUCTURES["bolus"], [replace(cohort[0], observed=np.zeros(4))])


def oral_study(times, patients, **starts):
    spec = default_spec("oral")
    design = [replace(subject(times, [DoseRecord(0, 300)], wt=constant(50 + n)), id=str(n)) for n in range(patients)]
    truth = spec.statistical.with_values({"cl": 3, "v": 30, "ka": 1.5, "sigma2(additive)": 0.01})
    data = Data(simulate_cohort(truth, spec.registered.structure, design), [])
    return run_study(spec.with_model(truth.with_values(starts)), data, simulations=50, profile=False)


@pytest.mark.parametrize(("starts", "is_flipped"), [({}, False), ({"ka": 0.1, "v": 2}, True)])
def test_the_report_warns_of_a_flip_flop_and_draws_individuals(starts, is_flipped):
    blocks = [
        block for each in study_sections(oral_study([0.3, 1, 2, 6, 12, 24], 14, **starts)) for block in each.blocks
    ]
    assert any("flip-flop" in block for block in blocks if isinstance(block, str)) == is_flipped
    figures = {block.layout.title.text.split(",")[0]: block for block in blocks if hasattr(block, "layout")}
    assert len(figures["Individual fits"].data) == 3 * 12
    assert sorted(figures["Etas against wt"].data[0].x) == list(range(50, 64))


def test_a_volume_that_is_poorly_determined_has_a_positive_interval():
    volume = oral_study([0.1, 0.2, 0.3], 8).fit.estimates["v"]
    assert volume.standard_error > volume.value / 1.96
    assert 0 < volume.lower < volume.value < volume.upper
