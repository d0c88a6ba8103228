import numpy as np
import pytest
from typer.testing import CliRunner

from tests.builders import at, given, lab, order
from wardcast.analysis.backtest.cohort import Cohort, CohortStay
from wardcast.analysis.backtest.replay import ServiceForecaster, replay_stay
from wardcast.analysis.perturbations import simulated_cohort, with_noisier_results, with_shifted_doses
from wardcast.analysis.report import render_report
from wardcast.analysis.robustness import robustness_sections, run_experiments
from wardcast.cli import app
from wardcast.monitors.potassium.monitor import PotassiumMonitor

MONITOR = PotassiumMonitor()


def test_noise_has_its_stated_size_and_touches_only_potassium():
    stay = CohortStay("p", "", [lab(0, 60, "egfr"), lab(0, 12), *(lab(hour, 4.0) for hour in range(500))])
    noisy = with_noisier_results(stay, 0.1, seed=0).events
    assert noisy[:2] == stay.events[:2]
    assert np.log([event.value for event in noisy[2:]]).std() == pytest.approx(0.1, rel=0.1)


def test_noise_loses_no_target():
    stay = CohortStay("p", "", [lab(24 * day, [1.5, 10][day % 2]) for day in range(20)])
    assert all(1.5 <= event.value <= 10 for event in with_noisier_results(stay, 0.2, seed=0).events)


def test_shifts_have_their_stated_size_and_keep_each_dose():
    stay = CohortStay("p", "", [lab(0, 4.0), lab(24 * 299, 4.0), order(8)])
    doses = with_shifted_doses(stay, 3, seed=0).events[2:]
    shifts = [(dose.given_at - at(8 + 24 * day)).total_seconds() / 3600 for day, dose in enumerate(doses)]
    assert [dose.dose for dose in doses] == [25] * 300
    assert np.std(shifts) == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("model", MONITOR.spec.model_names)
def test_a_shift_of_nothing_changes_no_forecast(model):
    infusion = given(26, 1.5, "kcl", unit="g", route="iv", end=at(29))
    stay = CohortStay("p", "", [order(8), given(33, 50), infusion, lab(6, 4.2), lab(30, 4.5), lab(54, 4.8)])
    forecaster = ServiceForecaster(MONITOR, model)
    assert replay_stay(with_shifted_doses(stay, 0, seed=0), forecaster) == replay_stay(stay, forecaster)


def test_larger_errors_move_both_forecasters_further():
    outcomes = run_experiments(simulated_cohort(3, seed=0), MONITOR)
    assert len(outcomes) == 2 * 2 * 4
    for first in range(0, len(outcomes), 4):
        shifts = [outcome.mean_shift for outcome in outcomes[first : first + 4]]
        assert 0 == shifts[0] < shifts[1] < shifts[3]


def test_records_with_no_spironolactone_have_no_timing_experiment():
    cohort = Cohort()
    for event in (lab(6, 4.2), lab(30, 4.5)):
        cohort.add("p", "", event)
    noise, timing = robustness_sections(cohort, MONITOR)
    assert "published" in render_report("Robustness", [noise])
    assert "not run" in timing.blocks[0]


def test_the_command_says_when_its_patients_are_simulated():
    result = CliRunner().invoke(app, ["robustness", "--patients", "1"], catch_exceptions=False)
    assert "simulated" in result.stdout
    assert "Doses at other times than charted" in result.stdout
