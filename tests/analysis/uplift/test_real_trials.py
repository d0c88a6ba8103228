from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from wardcast.analysis.uplift.study import UpliftStudy, sham_assignments
from wardcast.analysis.uplift.trial import TrialFeature
from wardcast.analysis.uplift.trial_file import read_trial

# The interaction, its standard error, P, robust P, and the number of scores above zero.
REFERENCE = {
    "elaia1": {
        "t": (0.0124, 0.0193, 0.5201, 0.5214, 815),
        "x": (0.0124, 0.0193, 0.5201, 0.5214, 815),
        "z": (-0.0011, 0.0194, 0.9547, 0.9548, 856),
        "prognostic": (0.0213, 0.0186, 0.2502, 0.2804, 1781),
    },
    "elaia2": {
        "t": (3.1822, 2.6182, 0.2244, 0.3548, 687),
        "x": (3.1822, 2.6182, 0.2244, 0.3548, 687),
        "z": (3.7694, 2.6217, 0.1507, 0.2684, 725),
        "prognostic": (1.1185, 2.5943, 0.6664, 0.6899, 1354),
    },
}
each_trial = pytest.mark.parametrize("name", REFERENCE)
each_regressor = pytest.mark.parametrize("least_squares", [False, True])


@pytest.fixture(scope="module")
def trials(shared):
    return {name: read_trial(shared / f"data/aki-trials/{name}.csv").trial for name in REFERENCE}


@each_trial
def test_the_reference_table_is_reproduced(trials, name):
    study = UpliftStudy(trials[name], least_squares=True)
    for learner, found in study.interactions.items():
        row = (*found[:3], found.robust_p_value, (study.scores[learner] > 0).sum())
        assert row == pytest.approx(REFERENCE[name][learner], abs=5e-5)


def test_each_patients_reference_scores_are_reproduced(trials, shared):
    reference = pd.read_csv(shared / "data/aki-trials/elaia2_reference_scores.csv")
    study = UpliftStudy(trials["elaia2"], least_squares=True)
    assert study.test.ids.astype(int).tolist() == reference.id.tolist()
    ours = np.column_stack([study.test.y, *study.scores.values()])
    assert ours == pytest.approx(reference[["y", "t_score", "x_score", "z_score", "prognostic"]].to_numpy(), abs=1e-6)


@each_trial
@each_regressor
def test_neither_trial_supports_targeting(trials, name, least_squares):
    assert {UpliftStudy(trials[name], learner, least_squares).verdict for learner in "txz"} == {"do not target"}


@each_trial
@each_regressor
def test_a_benefit_planted_in_women_is_found_by_uplift_and_not_by_prognosis(trials, name, least_squares):
    trial = trials[name]
    sex = trial.features.index(TrialFeature("sex"))
    planted = replace(trial, y=trial.y - trial.y.std() / 2 * (trial.x[:, sex] == 1) * trial.alerted)
    for learner in "txz":
        study = UpliftStudy(planted, learner, least_squares)
        assert study.verdict == "target"
        assert np.mean(study.scores[learner][study.test.x[:, sex] == 1] > 0) > 0.95
    assert study.interactions["prognostic"].value > 0


@pytest.mark.soak
@each_trial
@each_regressor
def test_sham_assignments_are_significant_in_at_most_8_percent_of_400_runs(trials, name, least_squares):
    for runs in sham_assignments(trials[name], least_squares, 400, seed=0).values():
        assert len(runs.results) == 400
        assert 0 < runs.passed <= runs.significant <= 32
