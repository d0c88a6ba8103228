import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.analysis.ensemble.cohorts import QUICK, samples_from, shuffled
from wardcast.analysis.ensemble.findings import bands, sections
from wardcast.analysis.ensemble.learners import LEARNERS
from wardcast.analysis.ensemble.scores import conformal_factor, population_prediction
from wardcast.analysis.ensemble.simulated import simulated_rows, write_rows
from wardcast.analysis.ensemble.study import run_study, split
from wardcast.analysis.ensemble.training import Folds, collinear, unusable
from wardcast.analysis.report import render_report
from wardcast.monitors.tacrolimus.ensemble.file import read_ensemble


def assert_finds_the_planted_effect(study):
    rows, values = study.explanations
    column = study.best.features.index("albumin_g_l")
    albumin, effect = rows[:, column], values[:, column]
    low, middle, high = (effect[abs(albumin - centre) < 3].mean() for centre in (18, 32, 46))
    assert study.found_signal
    assert min(low, high) > middle + 1.5
    assert column in np.argsort(-np.abs(values).mean(axis=0))[:2]
    assert study.is_worth_using


def test_a_planted_nonlinear_effect_is_found(study):
    assert_finds_the_planted_effect(study)


def test_nothing_is_found_in_shuffled_outcomes(tmp_path):
    study = run_study(samples_from(shuffled(simulated_rows(60, seed=2), 0), tmp_path), learners=QUICK)
    assert not study.found_signal
    assert "No signal found" in render_report("", sections(study, []), study.evidence)


def test_an_ensemble_that_beats_only_the_mean_trough_is_not_offered(tmp_path):
    samples = samples_from(simulated_rows(80, seed=2), tmp_path)
    noise = np.random.default_rng(0).normal(1, 0.01, len(samples))
    study = run_study(replace(samples, troughs=noise * population_prediction(samples)), learners=QUICK)
    assert study.found_signal
    assert not study.is_worth_using
    assert "worse than the population model. Do not use it" in study.evidence


@pytest.mark.soak
def test_all_nine_learners_find_the_planted_effect_with_an_honest_interval(tmp_path):
    study = run_study(samples_from(simulated_rows(400, seed=3), tmp_path))
    assert_finds_the_planted_effect(study)
    assert study.gain_over_population[1] > 0
    fresh = samples_from(simulated_rows(2000, seed=4), tmp_path)
    assert (
        0.86 < np.mean(abs(np.log(fresh.troughs / study.best.predict(fresh))) <= np.log(study.interval_factor)) < 0.94
    )


@pytest.mark.soak
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_command_writes_a_model_only_if_there_is_a_signal(tmp_path, shuffle):
    rows = simulated_rows(140, seed=5)
    write_rows(tmp_path / "table.csv", shuffled(rows, 0) if shuffle else rows)
    command = [sys.executable, "-m", "wardcast", "ensemble", "table.csv", "--report", "report.html"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "No signal found" in done.stdout) == (int(shuffle), shuffle)
    assert sorted(os.listdir(tmp_path)) == ["ensemble.json"] * (not shuffle) + ["report.html", "table.csv"]
    assert shuffle or len(read_ensemble(tmp_path / "ensemble.json").vote.members) == 3


@pytest.mark.soak
def test_nothing_about_unseen_patients_changes_the_model(tmp_path):
    samples = samples_from(simulated_rows(100, seed=6), tmp_path)
    unseen = ~np.isin(samples.patients, split(samples, None, 0).training.patients)
    altered = replace(
        samples,
        troughs=np.where(unseen, samples.troughs[::-1], samples.troughs),
        values=np.where(unseen[:, None], samples.values[::-1], samples.values),
    )
    one, other = (run_study(each, learners=QUICK).best.predict(samples) for each in (samples, altered))
    np.testing.assert_array_equal(one, other)


def test_folds_keep_each_patient_whole(study):
    patients = study.sets.training.patients
    for training, held_out in Folds(study.sets.training, ["daily_dose_mg"], 0).splits:
        assert not set(patients[training]) & set(patients[held_out])


def test_of_collinear_features_clearance_and_bmi_are_kept(study):
    features = ["daily_dose_mg", "clearance_l_h", "cyp3a5", "wuzhi", "bmi", "weight_kg", "height_cm"]
    removed = collinear(study.sets.training, features)
    assert {"wuzhi", "height_cm"} <= set(removed) <= {"cyp3a5", "wuzhi", "weight_kg", "height_cm"}
    assert collinear(study.sets.training, ["daily_dose_mg", "albumin_g_l", "bmi"]) == {}


def test_a_feature_over_a_fifth_missing_or_constant_is_unused(tmp_path):
    rows = [
        row | {"sex": "male"} | ({} if n % 3 else {"urea_mmol_l": None}) for n, row in enumerate(simulated_rows(30, 0))
    ]
    faults = unusable(samples_from(rows, tmp_path))
    assert {"sex", "urea_mmol_l"} <= faults.keys()
    assert "albumin_g_l" not in faults


def test_the_conformal_rank_allows_for_the_new_sample():
    assert conformal_factor(np.arange(1.0, 21.0), np.ones(20)) == 19


def test_the_report_has_both_variants_and_every_band_in_both_periods(study):
    assert sum(row[2] for row in bands(study).rows) == len(study.sets.test) + len(study.sets.later)
    titles = [section.title for section in sections(study, [])]
    assert {"The ensemble with clearance", "The ensemble without clearance", "Error by trough band"} <= set(titles)


@pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if learner.first_trees])
def test_the_first_trees_of_a_boosted_fit_predict_as_a_shorter_fit_does(name):
    rows, learner = np.random.default_rng(0).normal(size=(80, 3)), LEARNERS[name]
    short, long = (learner.build(**learner.untuned | {"n_estimators": n}).fit(rows, rows[:, 0] ** 2) for n in (5, 12))
    assert learner.first_trees(long, rows, 5) == pytest.approx(short.predict(rows))
