from zoneinfo import ZoneInfo

import pytest
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st

from tests.builders import at, encounter, given, lab, order, patient, seconds, timeline
from wardcast.analysis.backtest import cohort as cohorts
from wardcast.analysis.backtest.cohort import Cohort, CohortStay
from wardcast.analysis.backtest.replay import FIT_FAILED, ServiceForecaster, replay, replay_stay
from wardcast.analysis.backtest.targets import rounds_of, timeline_at
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.qsp import Outcome, SolverError
from wardcast.record.events import Hold

MONITOR = PotassiumMonitor()
MODELS = MONITOR.spec.model_names


def stay(*events, zone=None):
    return CohortStay("p", "e", list(events), zone)


def targets(*events, zone=None):
    """Each as (cutoff in hours, observed, last value)."""
    rounds = rounds_of(stay(*events, zone=zone))
    return [((held.cutoff - seconds(0)) / 3600, *target[1:]) for held in rounds for target in held.targets]


def test_the_cutoff_is_the_last_round_strictly_before_the_sample():
    assert targets(lab(0, 4.0), lab(11, 4.1), lab(11.5, 4.2), lab(24, 4.3)) == [
        (0, 4.1, 4.0),
        (11, 4.2, 4.1),
        (11, 4.3, 4.1),
    ]


def test_rounds_follow_the_sites_clock():
    assert targets(lab(5, 4.0), lab(10.5, 4.1), zone=ZoneInfo("Europe/Berlin")) == [(10, 4.1, 4.0)]


def test_the_last_value_is_the_latest_collected_of_those_reported():
    events = lab(1, 4.0, reported_at=at(10)), lab(2, 4.1), lab(9, 5.0, reported_at=at(12)), lab(13, 4.5)
    assert targets(*events) == [(11, 4.5, 4.1)]


def test_the_last_value_is_at_most_72_hours_older():
    assert targets(lab(6, 4.0), lab(78, 4.1)) == [(72, 4.1, 4.0)]
    assert targets(lab(6, 4.0), lab(78.1, 4.1)) == []


@pytest.mark.parametrize(
    "result",
    [
        lab(30, 5.0, hemolyzed=True),
        lab(30, 6.5, comparator=">"),
        lab(30, 10.1),
        lab(30, 5.0, "potassium_blood_gas"),
        lab(30, 5.0, status="withdrawn"),
    ],
)
def test_only_a_sound_exact_serum_result_is_a_target(result):
    assert targets(lab(6, 4.0), result) == []


later_results = st.lists(
    st.tuples(
        st.sampled_from(
            [("potassium", 1), ("potassium_blood_gas", 1), ("creatinine", 1), ("egfr", 10), ("sodium", 20)]
        ),
        st.floats(3.5, 9),
        st.floats(20, 58),
        st.booleans(),
    ),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize("hide", [False, True])
@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=10)
@for_all(later_results, st.floats(2, 9))
def test_changing_any_result_after_a_cutoff_leaves_its_forecast_unchanged(model, hide, later, observed):
    known = [encounter(0), order(8), lab(6, 4.4), lab(6, 1.4, "creatinine"), lab(30, 4.9), lab(30, 138, "sodium")]
    unseen = [
        lab(hours, value * scale, analyte, reported_at=at(max(hours, 48.001)), hemolyzed=hemolyzed)
        for (analyte, scale), value, hours, hemolyzed in later
    ]

    def forecast(*events):
        made = replay_stay(stay(*known, *events), ServiceForecaster(MONITOR, model), hide)
        return next(prediction.forecast for prediction in made if prediction.time == at(54))

    assert forecast(lab(54, observed), *unseen) == pytest.approx(forecast(lab(54, 5.0)), abs=1e-9)
    assert forecast(lab(54, 5.0), lab(47, 6.0)) != pytest.approx(forecast(lab(54, 5.0)), abs=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_a_prediction_is_the_point_that_the_service_gave_at_the_cutoff(model):
    events = [order(8), lab(6, 4.4), lab(6, 45, "egfr"), lab(30, 4.9), given(31, 40, "kcl", unit="mEq"), lab(34, 5.0)]
    trajectory = MONITOR.assess(timeline(events, 24), 24, model).trajectory
    made = replay_stay(stay(*events), ServiceForecaster(MONITOR, model))
    for prediction, point in zip(made, [trajectory[6], trajectory[10]], strict=True):
        served = point.median, point.lower, point.upper, point.p_above, point.p_below
        assert prediction.forecast == pytest.approx(served, abs=1e-3)


def test_a_result_of_the_very_cutoff_is_seen():
    record = stay(lab(6, 4.4), lab(24, 5.4), lab(24, 20, "egfr"), lab(30, 4.9))
    forecaster = ServiceForecaster(MONITOR)
    assert [replay_stay(record, forecaster)[-1].forecast] == forecaster(timeline_at(record, seconds(24)), [seconds(30)])


def test_with_later_doses_hidden_the_plan_is_the_orders_as_they_stood():
    running = order(8, end=at(60), holds=(Hold(start=at(30), end=at(40)),))
    record = stay(encounter(0), running, order(26, 100), given(28, 75), encounter(70, "discharge"))

    def plan(hide):
        seen = timeline_at(record, seconds(24), hide)
        return [dose.amount for dose in seen.doses(seen.record.drugs, seconds(0), seconds(81))]

    assert plan(hide=True) == [25, 25, 25, 25]
    assert plan(hide=False) == [25, 75, 100, 25]


def test_a_failed_fit_is_scored_as_the_last_value_and_marked():
    def failing(timeline, times_s):
        raise SolverError(Outcome.NOT_CONVERGED)

    [made] = replay_stay(stay(lab(6, 4.4), lab(30, 4.9)), failing)
    assert made.forecast == (4.4, 4.4, 4.4, 0, 0)
    assert FIT_FAILED in made.subgroups


def test_subgroups_are_the_drugs_of_the_last_two_days_and_the_kidneys_known():
    drugs = given(1, 40, "lasix"), given(20, 5, "ramipril"), given(54, 25)
    kidneys = lab(6, 30, "egfr"), lab(50, 12, "egfr")
    [made] = replay_stay(stay(lab(6, 4.4), lab(54, 4.9), *drugs, *kidneys), ServiceForecaster(MONITOR))
    assert made.subgroups == ("ACE inhibitor", "eGFR 30 to 59")


def test_a_stay_has_its_own_current_events_and_those_of_no_encounter():
    cohort, facts, home = Cohort(), patient(age_years=80), order(-100)
    first, wrong, right, other = lab(6, 4.0), lab(30, 6.1, id="L"), lab(30, 4.1, id="L"), lab(500, 4.4)
    for name, event in [("a", first), ("b", other), ("", facts), ("a", wrong), ("", home), ("a", right), ("a", first)]:
        cohort.add("p", name, event)
    cohort.add("p", "a", wrong)
    digests = {stay.encounter_id: [event.digest for event in stay.events] for stay in cohort.stays()}
    assert digests == {
        "a": [event.digest for event in (first, right, facts, home)],
        "b": [event.digest for event in (other, facts, home)],
    }
    assert next(cohort.stays()).record.demographics[0].facts.model_fields_set == {"age_years"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("forked", [False, True])
def test_workers_give_the_predictions_of_one_process_in_the_same_order(monkeypatch, forked):
    monkeypatch.setattr(cohorts, "BATCH_FIELDS", 1)
    monkeypatch.setattr("wardcast.analysis.backtest.workers.can_fork", lambda: forked)
    cohort, progress = Cohort(), []
    for number in range(10):
        for event in (lab(6, 3.5 + number / 10), lab(30, 4.0)):
            cohort.add(f"p{number}", "", event)
    forecaster = ServiceForecaster(MONITOR)
    alone = replay(cohort, forecaster, workers=1)
    assert replay(cohort, forecaster, workers=2, on_progress=progress.append) == alone
    assert (len(alone), progress[-1]) == (10, 1)
