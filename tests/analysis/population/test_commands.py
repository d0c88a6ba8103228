import csv
import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.builders import at
from tests.monitors.drug_level.conftest import own_catalog  # noqa: F401
from tests.population_cohorts import bolus_cohort, bolus_model
from wardcast.cli import app
from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import write_table
from wardcast.monitors.potassium.values import read_model

ONE_VARIANCE = """
model = "potassium"
error = { proportional = 0.005 }
[parameters]
k_intake = { typical = { value = 0.08, fixed = true }, between_patients = 0.3 }
na_intake.typical = { value = 0.07, fixed = true }
v_ecf.typical = { value = 15000, fixed = true }
mr.typical = { value = 1, fixed = true }
hyperaldo.typical = { value = 0.1, fixed = true }
"""


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = bolus_model(effects=[{"parameter": "v", "covariate": "weight", "form": "power", "coefficient": 1}])
    rows = []
    for number, subject in enumerate(bolus_cohort(truth, patients=20)):
        name, weight = f"={number}<b>", subject.covariates["weight"].values[0]
        own = [(name, dose.time, dose.amount, ".", weight) for dose in subject.doses]
        own += [(name, time, ".", level, weight) for time, level in zip(subject.times, subject.observed, strict=True)]
        rows += sorted(own, key=lambda row: row[1])
    with (tmp_path / "levels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("ID", "TIME", "AMT", "DV", "WT"), *rows])

    random, events = np.random.default_rng(0), []
    for number, usual in enumerate(np.linspace(4.1, 4.9, 10)):
        events += [(number, at(24 * day + 8), "administration", "spironolactone", 25, "mg") for day in range(2)]
        events += [(number, at(24 * day), "lab", "potassium", random.normal(usual, 0.1), "mmol/L") for day in range(3)]
    write_table(tmp_path / "events.csv", ("patient_id", "time", "kind", "code", "value", "unit"), events)
    (tmp_path / "potassium.toml").write_text(ONE_VARIANCE)


def test_a_model_name_alone_is_enough_for_nonmem_data(tmp_path):
    outputs = ["--report", "r.html", "--predictions", "p.csv", "--etas", "e.csv", "--spec-out", "fitted.toml"]
    fit = json.loads(run("estimate", "levels.csv", "--model", "bolus", "--json", "--bootstrap", 3, *outputs).stdout)
    assert fit["estimates"]["cl"]["lower"] < 2 < fit["estimates"]["cl"]["upper"]
    assert len(fit["estimates"]["cl"]["bootstrap"]) == 2
    again = json.loads(run("estimate", "levels.csv", "--spec", "fitted.toml", "--evaluate", "--json").stdout)
    assert (again["ofv"], again["ending"]) == (pytest.approx(fit["ofv"]), "evaluated")
    lines = [(tmp_path / name).read_text().splitlines() for name in ("p.csv", "e.csv")]
    assert [(len(each), each[1][:3]) for each in lines] == [(181, "'=0"), (21, "'=0")]
    report = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Visual predictive check" in report
    assert "=0<b>" not in report


def test_a_printed_template_with_a_candidate_runs_the_selection(tmp_path):
    candidate = '[[candidates]]\nparameter = "v"\ncovariate = "WT"\nform = "power"\n'
    (tmp_path / "mine.toml").write_text(run("models", "bolus").stdout + candidate)
    assert re.search(r"v~wt, power +1 +add +[\d.]+ +added", run("estimate", "levels.csv", "--spec", "mine.toml").stdout)


def test_an_events_file_gives_a_model_file(tmp_path):
    arguments = ["events.csv", "--spec", "potassium.toml", "--model-out", "m.json", "--no-cap", "--json"]
    fit = json.loads(run("estimate", *arguments).stdout)
    assert (fit["patients"], fit["results"]) == (10, 30)
    assert (
        read_model(tmp_path / "m.json").values.omega_variances.k_intake == fit["estimates"]["omega2(k_intake)"]["value"]
    )


def test_the_workflow_puts_every_step_in_one_report(tmp_path):
    result = run(
        "workflow", "events.csv", "--spec", "potassium.toml", "--bootstrap", 2, "--patients", 3, "--workers", 1
    )
    headings = " | ".join(re.findall("<h2>(.*?)</h2>", (tmp_path / "workflow.html").read_text(encoding="utf-8")))
    steps = "Data.*Local.*Identif.*Global.*Uncertainty.*estimates.*Diagnostics.*Variances.*Forecasts.*Noisier.*Doses"
    assert re.match(steps, headings)
    assert "Bootstrapping ..." in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["levels.csv"], "Say which model"),
        (["levels.csv", "--model", "potassium"], "impossible potassium result"),
        (["events.csv", "--model", "oral"], "NONMEM-style"),
        (["events.csv", "--model", "tacrolimus"], "at least two patients.*10 with no tacrolimus level"),
        (["levels.csv", "--model", "bolus", "--model-out", "m.json"], "needs the potassium model"),
        (["levels.csv", "--model", "bolus", "--predictions", "levels.csv"], "already an input"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_before_any_fit(arguments, message):
    with pytest.raises(InputError, match=message):
        run("estimate", *arguments)


ORAL_MONITOR = """
model = "oral"
error = { log = 0.01 }
parameters = { cl = { typical = 3, between_patients = 0.09 }, v = { typical = %g }, ka = { typical = %g } }
[monitor]
name = "theophylline"
title = "Theophylline"
evidence = "Invented."
drug = { name = "theophylline", route = "oral" }
analyte = { name = "theophylline", unit = "mg/L" }
target = { measure = "trough", low = 8, high = 15 }
levels = { critical_trough = 25 }
doses = { amounts = [100, 200], every_hours = [12] }
"""


@pytest.mark.parametrize(
    ("starts", "per_hour", "doubts"),
    [((30, 1.5), 1, []), ((2, 0.1), 1, ["flip-flop"]), ((30, 1.5), 60, ["TIME is in hours"])],
)
def test_a_doubtful_fit_says_so_in_the_model_files_evidence(starts, per_hour, doubts):
    random, rows = np.random.default_rng(0), []
    for name in range(12):
        rate, hours = 0.1 * random.lognormal(0, 0.3), np.array([0.3, 1, 2, 6, 12, 24])
        levels = 15 / (1.5 - rate) * (np.exp(-rate * hours) - np.exp(-1.5 * hours)) * random.lognormal(0, 0.1, 6)
        rows += [(name, 0, 300, ""), *((name, h * per_hour, "", dv) for h, dv in zip(hours, levels, strict=True))]
    write_table(Path("oral.csv"), ("ID", "TIME", "AMT", "DV"), rows)
    Path("mine.toml").write_text(ORAL_MONITOR % starts)
    printed = " ".join(run("estimate", "oral.csv", "--spec", "mine.toml", "--model-out", "out.toml").output.split())
    for text in (printed, tomllib.loads(Path("out.toml").read_text())["monitor"]["evidence"]):
        assert [doubt for doubt in ("flip-flop", "TIME is in hours") if doubt in text] == doubts
