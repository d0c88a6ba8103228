"""Guards the shipped potassium model on real patients whom its fit did not see."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from benchmarks.potassium_accuracy import split
from wardcast.cli import app

SAMPLE_ROWS = 50_000


def test_the_shipped_values_hold_their_accuracy_on_a_sample_of_held_out_patients(shared, tmp_path):
    split(shared / "data/icu/emory-2019.csv.gz", tmp_path)
    events, predictions = tmp_path / "held-out.csv", tmp_path / "predictions.csv"
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:SAMPLE_ROWS]))
    options = ["--predictions", str(predictions), "--workers", "1"]
    CliRunner().invoke(app, ["backtest", str(events), *options], catch_exceptions=False)

    scorer = [sys.executable, shared / "tools/score_backtest.py", events, predictions]
    report = json.loads(subprocess.run(scorer, capture_output=True, check=True).stdout)
    model, last_value = report["model"], report["last_value"]
    assert report["targets"] > 2000
    assert model["mae_ratio"] <= 0.83
    assert model["afe"] == pytest.approx(1, abs=0.01)
    assert model["coverage_90"] == pytest.approx(0.9, abs=0.02)
    assert model["brier_skill_hypokalemia"] >= 0.10
    assert all(model[name] > last_value[name] for name in ("auroc_hyperkalemia", "auroc_hypokalemia"))
