import pytest
from typer.testing import CliRunner

from wardcast.analysis import validation
from wardcast.analysis.validation import TRIALS, run_trial
from wardcast.cli import app
from wardcast.monitors.potassium.monitor import PotassiumMonitor

MONITOR = PotassiumMonitor()


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.scenario)
def test_the_forecaster_reproduces_the_trial(trial):
    assert trial.lowest <= run_trial(MONITOR, trial).figure <= trial.highest


@pytest.mark.parametrize(("highest", "exit_code", "within"), [(0.2, 0, 1), (0.0, 1, 0)])
def test_the_command_shows_the_trials_figure_and_fails_out_of_range(monkeypatch, highest, exit_code, within):
    monkeypatch.setattr(validation, "TRIALS", [TRIALS[0]._replace(highest=highest)])
    result = CliRunner().invoke(app, ["validate"])
    assert result.exit_code == exit_code
    assert TRIALS[0].study in result.stdout
    assert f"{within} of 1 figures are within range" in result.stdout
