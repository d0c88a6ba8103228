import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.builders import at, given, lab, seconds, timeline
from wardcast.analysis.backtest.cohort import Cohort
from wardcast.analysis.backtest.targets import rounds_of, timeline_at
from wardcast.analysis.calibration.calibrate import calibrate, out_of_fold
from wardcast.analysis.calibration.cases import CalibrationSet, cases_of
from wardcast.analysis.calibration.fit import fit_population
from wardcast.cli import app
from wardcast.errors import InputError
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.response import Population
from wardcast.monitors.potassium.values import numbers, read_model

MONITOR = PotassiumMonitor()
VALUES = MONITOR.model_file.values
POPULATION = Population(numbers(VALUES.omega_variances))


def simulated(patients, level=4.4):
    """Six daily results each."""
    random, events = np.random.default_rng(0), {}
    for number in range(patients):
        levels = level * np.exp(random.normal(0, 0.05) + random.normal(0, 0.05, 6))
        events[f"p{number}"] = [lab(24 * day + 6, round(float(each), 1)) for day, each in enumerate(levels)]
    return events


def cohort_of(events):
    cohort = Cohort()
    for patient, own in events.items():
        for event in own:
            cohort.add(patient, "stay", event)
    return cohort


def fitted(events):
    cases = [case for stay in cohort_of(events).stays() for case in cases_of(stay, POPULATION, MONITOR.settings)]
    return fit_population(CalibrationSet(cases), VALUES)


def test_the_fit_scores_the_very_forecast_that_the_service_makes():
    events = [lab(6, 5.1), lab(6, 300, "glucose"), lab(30, 6.2, hemolyzed=True), lab(30, 50, "egfr"), lab(54, 4.8)]
    doses = [given(32, 40, "furosemide"), *(given(hours, 40, "potassium_chloride", unit="mEq") for hours in (8, 40))]
    (stay,) = cohort_of({"p": [*events, lab(30, 4, "lactate"), *doses]}).stays()
    (held,) = rounds_of(stay)
    above = [
        PotassiumMonitor(MONITOR.settings.model_copy(update={"high": high, "resolution": 0.001}))
        .predict(timeline_at(stay, held.cutoff), [held.targets[0].time])
        .p_above[0]
        for high in (4.799, 4.8)
    ]
    density = np.exp(CalibrationSet(cases_of(stay, POPULATION, MONITOR.settings)).log_densities(VALUES))
    assert density == pytest.approx([(above[0] - above[1]) / np.log(4.8005 / 4.7995)], rel=1e-4)


def test_the_fit_recovers_a_sites_level_and_leaves_what_the_file_cannot_show_as_shipped():
    values = fitted(simulated(80, 4.6))
    site = PotassiumMonitor(model_file=MONITOR.model_file.model_copy(update={"values": values}))
    assert site.predict(timeline([lab(0, 4.6), lab(24, 4.6)], 25), [seconds(48)]).median == pytest.approx(4.6, abs=0.05)
    assert (values.level.blood_gas, values.course.lactate) == (VALUES.level.blood_gas, VALUES.course.lactate)


def test_no_patient_is_scored_by_a_fit_that_saw_them():
    events = simulated(10)
    before = calibrate(cohort_of(events), MONITOR, "simulated", workers=1)
    after = calibrate(cohort_of(events | {"p3": simulated(4, 6.0)["p3"]}), MONITOR, "simulated", workers=1)
    unmoved = {p for p in events if before.forecasters[p].monitor.version == after.forecasters[p].monitor.version}
    assert "p3" in unmoved
    assert len(unmoved) == 2
    assert len(out_of_fold(cohort_of(events), before, workers=1)) == 50


@pytest.mark.parametrize(("patients", "cause"), [(0, "no target"), (4, "has 20 from 4")])
def test_too_small_a_file_is_refused(patients, cause):
    with pytest.raises(InputError, match=cause):
        calibrate(cohort_of(simulated(patients)), MONITOR, "simulated", workers=1)


def test_the_command_writes_a_model_that_the_service_loads(tmp_path, monkeypatch):
    events, model, predictions = (tmp_path / name for name in ("events.csv", "site.json", "folds.csv"))
    rows = [f"{p},{r.collected_at.isoformat()},lab,K,{r.value},mmol/L" for p, own in simulated(6).items() for r in own]
    events.write_text("\n".join(["patient_id,time,kind,code,value,unit", *rows, f"p0,{at(1)},lab,K,4.2,mg"]))
    options = ["--out", str(model), "--predictions", str(predictions), "--source", "Simulated", "--workers", "1"]
    result = CliRunner().invoke(app, ["calibrate", str(events), *options], catch_exceptions=False)

    monkeypatch.setenv("WARDCAST_POTASSIUM_MODEL_FILE", str(model))
    assert MONITOR.version != PotassiumMonitor().version
    assert PotassiumMonitor().version in result.stdout
    assert "left out: 1." in result.stdout
    assert read_model(model).source.endswith("30 results of 6 patients. Data: Simulated")
    assert len(list(csv.DictReader(predictions.read_text(encoding="utf-8-sig").splitlines()))) == 30


@pytest.mark.soak
def test_a_site_like_the_cohort_beats_the_last_value_out_of_fold(shared, tmp_path):
    events, model, predictions = shared / "data/cohort/events.csv", tmp_path / "model.json", tmp_path / "folds.csv"
    options = ["--out", str(model), "--predictions", str(predictions)]
    CliRunner().invoke(app, ["calibrate", str(events), *options], catch_exceptions=False)

    scorer = [sys.executable, shared / "tools/score_backtest.py", events, predictions]
    scores = json.loads(subprocess.run(scorer, capture_output=True, check=True).stdout)["model"]
    assert scores["mae_ratio"] <= 0.865
    assert scores["coverage_90"] == pytest.approx(0.9, abs=0.02)
    assert scores["afe"] == pytest.approx(1, abs=0.02)
    floors = {"auroc_hyper": 0.83, "auroc_hypo": 0.79, "brier_skill_hyper": 0.09, "brier_skill_hypo": 0.16}
    assert {name for name, floor in floors.items() if scores[f"{name}kalemia"] < floor} == set()
