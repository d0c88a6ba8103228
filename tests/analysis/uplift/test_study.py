from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analysis.uplift.simulated import simulated
from wardcast.analysis.report import render_report
from wardcast.analysis.uplift.evaluation import effect, outcome_under, targeting_curve
from wardcast.analysis.uplift.report import sections
from wardcast.analysis.uplift.study import UpliftStudy
from wardcast.errors import InputError


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0.3, 0.7))
def test_with_least_squares_the_x_learner_is_the_t_learner(seed, probability):
    scores = UpliftStudy(simulated(300, seed, probability=probability), least_squares=True).scores
    assert scores["x"] == pytest.approx(scores["t"], abs=1e-9)


def test_the_later_patients_do_not_reach_the_fit():
    trial = simulated()
    later = np.arange(len(trial)) >= 420
    changed = replace(trial, y=trial.y + 99 * later, x=trial.x + 99 * later[:, None])
    assert UpliftStudy(changed).policy().terms == UpliftStudy(trial).policy().terms


@pytest.mark.parametrize("learner", "txz")
def test_the_policy_gives_the_scores_that_were_tested(learner):
    study = UpliftStudy(simulated(), learner)
    policy = study.policy()
    scores = [policy.score({"age": age, "creatinine": None if np.isnan(c) else c}) for age, c in study.test.x]
    known = np.array([score is not None for score in scores])
    assert policy.passed
    assert known.mean() > 0.95
    assert [score for score in scores if score is not None] == pytest.approx(study.scores[learner][known])


def test_targeting_beats_alerting_everyone_and_no_one():
    study = UpliftStudy(simulated(3000))
    test, score = study.test, study.scores["z"]
    curve = targeting_curve(test, score)
    assert curve[0] == effect(test, np.isfinite(score))
    assert curve[-1].value == pytest.approx(-15, abs=3 * curve[-1].standard_error)
    assert outcome_under(test, score > 0).upper < min(outcome_under(test, score < cut).lower for cut in (-999, 999))


def test_a_change_in_the_chance_of_an_alert_is_not_taken_for_an_effect():
    chance = np.tile([0.9, 0.1], 3000)
    trial = simulated(6000, benefit=0, harm=0, probability=chance)
    trial = replace(trial, y=trial.y + 30 * chance)
    everyone = np.ones(len(trial), dtype=bool)
    assert effect(trial, everyone).lower < 0 < effect(trial, everyone).upper
    assert effect(replace(trial, probability=None), everyone).lower > 15


def test_no_policy_passes_if_alerts_came_to_help_those_whom_it_would_leave_out():
    trial = simulated(2000)
    study = UpliftStudy(replace(trial, y=trial.y - 20 * trial.alerted * (np.arange(2000) >= 1400)))
    assert study.held_out.p_value < 1e-6
    assert "also helped" in study.held_out.failure


@pytest.mark.parametrize("constant", [{"y": np.full(600, 0.1)}, {"x": np.full((600, 2), 0.1)}])
def test_a_trial_with_nothing_to_learn_is_reported_and_fails(constant):
    study = UpliftStudy(replace(simulated(), **constant), runs=2)
    assert study.verdict == "do not target"
    assert not study.policy().passed
    assert "may be noise" in render_report("", sections(study, []))


def test_a_small_trial_is_refused():
    with pytest.raises(InputError, match="Too few patients"):
        UpliftStudy(simulated(40))


def test_a_real_benefit_survives_random_splits_and_not_sham_arms():
    study = UpliftStudy(simulated(), runs=10)
    assert study.splits["z"].passed == 10
    assert study.shams["z"].passed <= 1
