"""The shipped model file: its forecast against the equations, its flags and its advice."""

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from tests.builders import START, at, given, lab, order, patient, procedure, timeline
from wardcast.monitors.drug_level.model import VANCOMYCIN_FILE
from wardcast.monitors.registry import monitor_from_file

MONITOR = monitor_from_file(VANCOMYCIN_FILE)


def adult(**facts):
    return patient(**{"age_years": 50, "sex": "male", "weight_kg": 80, "monitors": ["vancomycin"]} | facts)


def ordered(dose=1000, every_hours=12, start=0, **fields):
    return order(start, dose, "vancomycin", every_hours=every_hours, **{"route": "iv"} | fields)


def level(hours, value, **fields):
    return lab(hours, value, "vancomycin", **fields)


def creatinine(hours, value):
    return lab(hours, value, "creatinine")


USUAL = (adult(), creatinine(-1, 1.1), ordered())


def assess(*events, now=49, **options):
    return MONITOR.assess(timeline(events, now), **options)


def advise(*events, now=49):
    return MONITOR.advise(timeline(events, now))


def alerts(*events, now=49):
    return {
        flag.code.removeprefix("vancomycin_"): flag.severity
        for flag in assess(*events, now=now).flags
        if not flag.caveat
    }


@pytest.mark.parametrize(("fields", "hours"), [({}, 1.5), ({"over_hours": 4}, 4)])
def test_the_forecast_solves_the_published_equations_as_creatinine_changes(fields, hours):
    def slopes(time, amounts):
        clearance = 4.5 * (90 * 80 / 72 / (1.1 if time < 20 else 2.2) / 120) ** 0.8
        blood, tissue = amounts[0] / (58.4 * 80 / 70), amounts[1] / 38.4
        return [1500 / hours * (time % 12 < hours) - clearance * blood - 6.5 * (blood - tissue), 6.5 * (blood - tissue)]

    made = assess(adult(), creatinine(-1, 1.1), creatinine(20, 2.2), ordered(1500, **fields), now=21, horizon_hours=24)
    times = [(point.time - START).total_seconds() / 3600 for point in made.trajectory]
    solved = solve_ivp(slopes, (0, 45), [0, 0], t_eval=times, max_step=0.25, rtol=1e-7).y[0] / (58.4 * 80 / 70)
    assert [point.median for point in made.trajectory] == pytest.approx(solved, rel=1e-3)
    assert {24, 24 + hours} <= set(times)
    assert made.unit == "mg/L"
    assert made.details["steady_state"]["auc"] == pytest.approx(3000 / made.details["parameters"]["cl"], rel=1e-3)


def test_a_level_moves_the_forecast_and_the_posterior_does_not_depend_on_when_it_is_asked_for():
    low, high = (assess(*USUAL, level(47.5, value)) for value in (9, 19))
    assert low.trough.median < assess(*USUAL).trough.median < high.trough.median
    assert assess(*USUAL, level(47.5, 9), now=400).posterior == low.posterior
    assert assess(*USUAL, level(47.5, 9), model="population").trajectory == assess(*USUAL).trajectory


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([level(47.5, 14)], {}),
        ([level(47.5, 9)], {}),
        ([level(47.5, 6)], {"measured_low": "warning"}),
        ([level(47.5, 24)], {"measured_high": "warning"}),
        ([level(38.5, 29)], {}),
        ([given(36, 1000, "vancomycin"), level(36.5, 45)], {"level_not_fitted": "warning"}),
        ([creatinine(48, 4)], {"predicted_high": "critical"}),
        ([ordered(10_000, None, 50)], {"predicted_high": "critical"}),
    ],
)
def test_flags(events, expected):
    assert alerts(*USUAL, *events) == expected


def test_an_order_that_will_miss_the_target_is_flagged_before_any_level():
    assert alerts(adult(), creatinine(-1, 1.1), ordered(500, 24), now=1) == {"predicted_low": "warning"}
    assert alerts(adult(), creatinine(-1, 1.1), ordered(1750), now=1) == {"predicted_high": "warning"}


def test_a_high_level_stands_through_its_course_and_not_into_the_next():
    old = *USUAL[:2], level(47.5, 34), creatinine(1000, 1.1)
    assert alerts(*old, ordered(), now=1001)["measured_high"] == "critical"
    assert alerts(*old, ordered(end=at(48)), ordered(start=1000), now=1001) == {}


def test_vancomycin_by_mouth_is_not_absorbed():
    by_mouth = ordered(500, 6, route="po")
    assert assess(*USUAL, by_mouth).trajectory == assess(*USUAL).trajectory
    assert not assess(adult(), creatinine(-1, 1.1), by_mouth).trajectory


def test_no_dose_by_vein_is_offered_to_a_patient_who_takes_it_only_by_mouth():
    advice = advise(adult(), creatinine(-1, 1.1), ordered(125, 6, route="po"))
    assert (advice.advised, "not absorbed" in advice.summary) == (None, True)


@pytest.mark.parametrize("end", [None, at(49)], ids=["running", "stopped"])
@pytest.mark.parametrize(("hours", "value", "is_toxic"), [(25, 45, True), (25, 31, False), (4, 45, False)])
def test_a_level_in_mid_interval_is_judged_by_its_time(end, hours, value, is_toxic):
    events = adult(), creatinine(-1, 3.5), ordered(every_hours=48, end=end), level(48 + hours, value)
    assert (alerts(*events, now=74).get("measured_high") == "critical") == is_toxic
    assert advise(*events, now=74).summary.startswith("Hold") == is_toxic


def test_a_high_trough_is_flagged_in_an_enrolled_child():
    assert alerts(adult(age_years=6), *USUAL[1:], level(47.5, 28)) == {"measured_high": "warning"}


@pytest.mark.parametrize(("hours", "value", "is_toxic"), [(47.5, 30, True), (47.5, 28, False), (39, 38, False)])
def test_without_enrolment_only_a_level_that_is_toxic_for_its_time_is_flagged(hours, value, is_toxic):
    events = [adult(monitors=[]), *USUAL[1:], level(hours, value)]
    state = timeline(events, 49)
    assert (MONITOR.runs_for(state), MONITOR.watches(state)) == (True, value >= 30)
    assert alerts(*events) == ({"measured_high": "critical"} if is_toxic else {})
    assert len(MONITOR.tests_due(state)) == is_toxic


def test_only_a_level_that_is_not_fitted_is_listed_as_left_out():
    made = assess(*USUAL, level(36.5, 25), level(47.5, 14))
    assert ["just after" in each.why for each in made.left_out] == [True]


def test_a_hold_says_when_its_level_may_have_been_drawn_during_the_dose():
    assert "may mislead" in advise(*USUAL, level(48.5, 45)).summary
    assert "may mislead" not in advise(*USUAL, level(47.5, 45)).summary


def test_failing_kidneys_do_not_shorten_the_interval():
    assert advise(*USUAL, creatinine(24, 2), creatinine(48, 3.4)).advised.every_hours >= 12


def test_advice_from_the_population_alone_warns_of_obesity():
    heavy = adult(weight_kg=190), creatinine(-1, 2.5), ordered()
    said = ["obesity" in advise(*events).summary for events in (heavy, (*heavy, level(47.5, 14)), USUAL)]
    assert said == [True, False, False]


def test_a_level_that_no_recorded_dose_explains_gives_no_forecast_from_zero():
    events = adult(), creatinine(-1, 1.1), level(-2, 19), ordered()
    made = assess(*events, now=1)
    assert (made.risk, made.trajectory, made.flags[-1].code) == (None, [], "cannot_assess")
    assert assess(*events, level(47.5, 14)).trajectory


@pytest.mark.parametrize(
    ("events", "now", "why"),
    [
        ([adult(age_years=12), *USUAL[1:]], 49, "under 18"),
        ([adult(monitors=[]), *USUAL[1:]], 49, "not enrolled"),
        ([adult(weight_kg=None), *USUAL[1:]], 49, "weight"),
        ([adult(), ordered()], 49, "creatinine"),
        ([adult(conditions=["ESRD"]), *USUAL[1:], level(47.5, 14)], 49, "dialysis"),
        ([*USUAL, procedure(30), level(47.5, 14)], 49, "dialysis"),
        ([*USUAL, level(47.5, 14, status="preliminary")], 49, "preliminary"),
        ([*USUAL, level(47.5, None, unreadable="clotted")], 49, "could not be read"),
        ([*USUAL, level(47.5, 15, comparator=">")], 49, "not an exact"),
        ([*USUAL], 100, "has been due"),
        ([*USUAL, level(47.5, 14), creatinine(250, 1.1)], 260, "has been due"),
        ([*USUAL, level(239.5, 14)], 241, "Kidney function"),
        ([*USUAL, ordered(None, None, 20)], 49, "unknown size"),
        ([*USUAL, ordered(10_000, None, 50)], 49, "far above"),
        ([*USUAL[:2], ordered(2000, 24, over_hours=24)], 49, "continuous"),
    ],
)
def test_no_dose_is_advised(events, now, why):
    advice = advise(*events, now=now)
    assert advice.advised is None
    assert why in advice.summary


def test_advice_keeps_a_dose_that_is_on_target_and_holds_on_a_toxic_level():
    assert advise(*USUAL, level(47.5, 14)).summary.startswith("Continue 1,000 mg twice daily")
    assert advise(*USUAL, level(47.5, 34)).advised.dose == 0
    restart = advise(*USUAL[:2], ordered(end=at(47)), level(47.5, 34), level(72, 17), now=73).advised
    assert 0 < restart.dose / restart.every_hours < 1000 / 12


def test_a_level_is_due_three_days_into_a_course_and_then_weekly():
    def due(*events):
        return [test.due_at for test in MONITOR.tests_due(timeline(events, 49))]

    assert (due(*USUAL), due(*USUAL, level(47.5, 14))) == ([at(72).timestamp()], [at(47.5 + 168).timestamp()])
    assert due(*USUAL, level(47.5, 26)) == due(*USUAL, level(47.5, 42)) == [at(47.5 + 24).timestamp()]
    assert due(*USUAL[:2], ordered(end=at(30))) == []
    assert alerts(*USUAL, now=73) == {"lab_overdue": "warning"}


def test_a_kidney_injury_bars_a_higher_dose():
    small = adult(), creatinine(-1, 0.7), ordered(500), level(47.5, 5)
    daily = [(each := advise(*small, creatinine(48, value)).advised).dose / each.every_hours for value in (0.7, 1.2)]
    assert daily[0] > 500 / 12 >= daily[1]


@settings(max_examples=25)
@for_all(
    st.integers(18, 100), st.integers(35, 200), st.floats(0.3, 9), st.floats(2, 29), st.sampled_from([250, 1000, 2000])
)
def test_an_advised_dose_is_never_expected_to_overshoot_or_to_run_against_the_level(age, weight, cr, trough, dose):
    advised = advise(
        adult(age_years=age, weight_kg=weight), creatinine(-1, cr), ordered(dose), level(47.5, trough)
    ).advised
    if advised:
        daily = advised.dose * 24 / advised.every_hours
        assert advised.figures["expected"] <= 600
        assert advised.figures["trough"] <= 20
        assert daily <= min(4500, 4 * dose)
        assert trough <= 20 or daily < 2 * dose
        assert np.isclose(sum(advised.figures[name] for name in ("p_in_range", "p_above", "p_below")), 1, atol=1e-3)


@pytest.mark.parametrize(("first", "repeat", "is_flagged"), [(45, 28, True), (45, 20, False), (28, 28, False)])
def test_without_enrolment_a_toxic_level_is_followed_until_a_trough_is_in_range(first, repeat, is_flagged):
    events = [adult(monitors=[]), *USUAL[1:], level(35.5, first), level(47.5, repeat)]
    assert MONITOR.watches(timeline(events, 49)) == is_flagged
    assert alerts(*events) == ({"measured_high": "warning"} if is_flagged else {})
