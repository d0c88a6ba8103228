from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given as for_any
from hypothesis import strategies as st

from tests.builders import at, encounter, given, lab, order, seconds, timeline
from wardcast.monitors.potassium.published import forecast_published, spread_etas
from wardcast.monitors.potassium.qsp import OMEGA_VARIANCES, plan_course, simulate
from wardcast.monitors.potassium.qsp.fit import TYPICAL, fit_results

KIDNEYS = [lab(6, 60, "egfr"), lab(6, 139, "sodium")]


def forecast(events, hours, zone=None, **options):
    return forecast_published(
        timeline(events, hours, zone), [seconds(hours + ahead) for ahead in (0, 12, 24)], **options
    )


def test_later_rounds_start_from_the_last_estimates_and_state_with_the_volume_held():
    def minutes(hours):
        return 3000 + 60 * (hours - 6)

    inputs = {"spironolactone": [(minutes(hours), 25) for hours in (8, 32, 56)], "gfr": 60, "sodium": 139}
    run_in, second_day = plan_course(0, minutes(24), **inputs), plan_course(minutes(24), minutes(59), **inputs)
    first = TYPICAL * np.exp(fit_results(run_in, [3000], [4.1]).eta)
    midnight = simulate(run_in, first, [minutes(24)]).states[0]
    held = np.multiply(OMEGA_VARIANCES, [1, 1, 0, 1, 1])
    eta = fit_results(second_day, [minutes(30)], [4.8], typical=first, omega_variances=held, start=midnight).eta
    expected = simulate(second_day, first * np.exp(eta), [minutes(35), minutes(47), minutes(59)], midnight)

    made = forecast([*KIDNEYS, lab(6, 4.1), order(8), lab(30, 4.8)], 35)
    assert made.ok
    assert made.median == pytest.approx(expected.potassium_mmol_l, abs=1e-4)
    assert list(made.eta.values()) == pytest.approx(np.log(first / TYPICAL) + eta, abs=1e-4)
    assert np.linalg.eigvalsh(made.covariance).min() > 0


def test_the_interval_and_the_probabilities_agree_with_random_draws():
    made = forecast([*KIDNEYS, lab(6, 4.9), given(8, 100)], 7)
    random = np.random.default_rng(0)
    etas = random.multivariate_normal(list(made.eta.values()), made.covariance, 4000)
    course = plan_course(0, 4500, spironolactone=[(3120, 100)], gfr=60, sodium=139)
    curves = simulate(course, TYPICAL * np.exp(etas), [3060, 3780, 4500]).potassium_mmol_l
    draws = curves * random.normal(1, 0.075, curves.shape)
    made = made.prediction(3.5, 5.5)
    assert (draws < made.lower).mean(axis=0) == pytest.approx([0.05] * 3, abs=0.02)
    assert (draws > made.upper).mean(axis=0) == pytest.approx([0.05] * 3, abs=0.02)
    assert made.p_above == pytest.approx((draws > 5.5).mean(axis=0), abs=0.04)


def test_a_late_result_gives_the_same_forecast_as_a_timely_one_and_none_before_it_is_reported():
    timely, late = ([lab(6, 4.1), lab(20, 5.2, reported_at=at(reported)), lab(30, 4.6)] for reported in (21, 40))
    np.testing.assert_array_equal(forecast(late, 41).median, forecast(timely, 41).median)
    np.testing.assert_array_equal(forecast(late, 39).median, forecast(timely[::2], 39).median)


def test_rounds_follow_the_sites_clock():
    def shifted(hours, zone):
        return forecast([lab(6 + hours, 4.1), lab(30 + hours, 5.2)], 35 + hours, zone).median

    assert shifted(5, ZoneInfo("America/New_York")) == pytest.approx(shifted(0, None), abs=1e-9)
    assert shifted(5, None) != pytest.approx(shifted(0, None), abs=0.01)


def test_a_censored_result_says_only_which_side_the_value_is_on():
    def level(value, **fields):
        return forecast([lab(6, value, **fields)], 6).median[0]

    assert level(6.0, comparator=">") > level(6.0) > 4.5
    assert level(6.0, comparator="<") == pytest.approx(forecast([], 6).median[0], abs=0.001)


def test_a_hemolysed_result_moves_the_forecast_less():
    usual, hemolysed = (forecast([lab(6, 4.0), lab(30, 5.8, hemolyzed=flag)], 31).median[0] for flag in (False, True))
    assert 4.0 < hemolysed < usual - 0.3


def test_an_implausible_result_is_not_fitted():
    assert [result.value for result in forecast([lab(6, 4.0), lab(7, 12.0)], 8).results] == [4.0]


def test_a_dose_of_unknown_size_counts_as_25_mg():
    unknown, usual = (forecast([lab(6, 4.2), given(7, dose)], 8).median for dose in (None, 25))
    np.testing.assert_array_equal(unknown, usual)


def test_smaller_variances_hold_the_forecast_nearer_the_typical_patient():
    made = forecast([lab(6, 5.5)], 6, omega_variances=[1e-6, 0, 0, 0, 0])
    assert made.median == pytest.approx(forecast([], 6).median, abs=0.001)
    assert made.prediction(3.5, 5.5).upper / made.median == pytest.approx([1 + 1.645 * 0.075] * 3, abs=0.001)


def test_a_long_stay_is_fitted_on_its_last_two_to_three_weeks():
    events = [lab(6 + 24 * day, 4.0 + day % 3 / 10) for day in range(100)]
    assert all(15 <= len(forecast(events, 24 * day + 7).results) <= 21 for day in range(92, 100))


def test_results_of_an_earlier_stay_or_from_long_ago_are_left_out():
    events = [encounter(0), lab(6, 5.5), encounter(24, "discharge"), lab(198, 4.0), encounter(200)]
    assert [result.value for result in forecast(events, 201).results] == [4.0]
    assert forecast([lab(6, 5.5)], 24 * 365).results == []


def test_times_may_come_in_any_order_but_not_before_the_latest_result():
    known = timeline([lab(6, 4.2), order(8)], 7)
    rising, mixed = (forecast_published(known, list(map(seconds, hours))).median for hours in ([9, 20], [20, 9, 20]))
    np.testing.assert_array_equal(mixed, rising[[1, 0, 1]])
    with pytest.raises(ValueError, match="before the latest result"):
        forecast_published(known, [seconds(5)])


@for_any(
    st.lists(st.tuples(st.floats(0, 96), st.floats(1.5, 10), st.sampled_from([None, None, "<", ">"])), max_size=6),
    st.floats(0, 200),
    st.floats(0, 1000),
)
def test_any_record_gives_an_ordered_interval_or_says_that_it_failed(results, egfr, mg):
    events = [lab(hours, value, comparator=comparator) for hours, value, comparator in results]
    made = forecast([*events, lab(0, egfr, "egfr"), order(8, mg)], 96)
    median, lower, upper, *_ = made.prediction(3.5, 5.5)
    assert not made.ok or ((lower > 0) & (lower <= median) & (median <= upper)).all()


def test_the_spread_of_etas_has_the_covariance_asked_for():
    root = np.array([[0.5, 0], [0.2, 0.1], [0, 0]])
    points = spread_etas(root)
    assert points.mean(axis=0) == pytest.approx(np.zeros(3))
    assert points.T @ points / len(points) == pytest.approx(root @ root.T)
