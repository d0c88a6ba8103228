import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import at
from wardcast.analysis.backtest.metrics import Scorer, Thresholds
from wardcast.analysis.backtest.predictions import BacktestPrediction, Forecast


def made(observed, last=4.0, predicted=4.0, risk=0.0, patient="p", hours=0):
    forecast = Forecast(predicted, predicted - 1, predicted + 1, risk, 1 - risk)
    return BacktestPrediction(patient, "e", at(hours + 1), observed, forecast, last, at(hours))


def test_errors_follow_their_definitions():
    scores = Scorer([made(2, predicted=4, last=3), made(5, predicted=4, last=5)]).score()
    expected = {"mae": 1.5, "afe": math.sqrt(1.6), "aafe": math.sqrt(2.5), "ppe": 60, "coverage_90": 0.5}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert (scores["last_mae"], scores["mae_ratio"]) == (0.5, 3)


def test_a_result_at_a_limit_is_no_event_and_a_risk_at_its_threshold_is_a_flag():
    predictions = [made(5.5, risk=0.1, last=5.0), made(5.6, risk=0.099, last=4.9), made(3.5)]
    high, low = Scorer(predictions).sides.values()
    assert high.events.tolist() == [False, True, False]
    assert high.flagged.tolist() == high.flagged_by_rule.tolist() == [True, False, False]
    assert not low.events.any()
    assert Scorer(predictions, Thresholds(high_mmol_l=5.4)).sides["hyperkalemia"].events.sum() == 2


def test_a_matched_rule_shares_out_tied_results():
    predictions = [made(6, last=5.2, risk=0.5), made(4, last=5.2), made(4, last=5.2), made(6, last=4)]
    scores = Scorer(predictions).score()
    assert scores["matched_caught_hyperkalemia"] == pytest.approx(1 / 3 / 2)
    assert scores["caught_ratio_hyperkalemia"] == pytest.approx(3)


def test_a_patient_day_has_at_most_one_alert():
    predictions = [made(4, risk=0.5), made(4, risk=0.5, hours=11), made(4, hours=24), made(4, patient="q")]
    assert Scorer(predictions).score()["alerts_hyperkalemia"] == pytest.approx(100 / 3)


rows = st.lists(st.tuples(st.sampled_from([3, 4, 6]), st.sampled_from([0, 0.1, 0.5, 1]), st.integers(1, 3)), min_size=1)


@given(rows)
def test_auroc_is_the_chance_that_an_event_outranks_another_target(rows):
    pairs = [(1 + np.sign(a - b)) / 2 for high, a, _ in rows if high == 6 for other, b, _ in rows if other != 6]
    auroc = Scorer([made(observed, risk=risk) for observed, risk, _ in rows]).score()["auroc_hyperkalemia"]
    assert auroc == pytest.approx(np.mean(pairs) if pairs else math.nan, nan_ok=True)


@given(rows)
def test_a_weight_scores_like_so_many_copies_of_the_patient(rows):
    def cohort(copies):
        return [
            made(observed, last=4 + 2 * risk, risk=risk, patient=f"{number}-{copy}")
            for number, (observed, risk, count) in enumerate(rows)
            for copy in range(count if copies else 1)
        ]

    weighted = Scorer(cohort(copies=False)).score(np.array([count for *_, count in rows], dtype=float))
    assert weighted == pytest.approx(Scorer(cohort(copies=True)).score(), nan_ok=True)


def test_the_bootstrap_draws_patients_so_repeating_their_targets_narrows_nothing():
    errors = np.random.default_rng(1).uniform(0, 1, 100)
    once = [made(4 + error, patient=str(number)) for number, error in enumerate(errors)]
    mae, repeated = (scorer.with_intervals(scorer.score_errors)["mae"] for scorer in (Scorer(once), Scorer(once * 5)))
    assert repeated == pytest.approx(mae)
    assert mae.upper - mae.lower == pytest.approx(2 * 1.96 * errors.std() / 10, rel=0.15)


def test_too_few_patients_or_events_give_no_interval():
    assert math.isnan(Scorer([made(4), made(5)]).with_intervals()["mae"].lower)
    one_event = [made(6 if number == 0 else 4, patient=str(number)) for number in range(20)]
    auroc = Scorer(one_event).with_intervals(samples=100)["auroc_hyperkalemia"]
    assert auroc.value == 0.5
    assert math.isnan(auroc.lower)
