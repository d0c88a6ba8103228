import subprocess
import sys

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import START, at, given, lab, order, timeline
from tests.monitors.tacrolimus.cases import (
    MONITOR,
    STEADY,
    adult,
    advise,
    alerts,
    assess,
    capsules,
    flags,
    in_range,
    level,
)
from wardcast.demo.tacrolimus import patients
from wardcast.monitors.tacrolimus.monitor import TacrolimusMonitor
from wardcast.record.events import Hold


def test_a_patient_in_range_has_no_flag_and_a_point_before_each_dose():
    assessment = assess(in_range(), STEADY + 1, horizon=48)
    assert assessment.flags == []
    assert [point.time for point in assessment.trajectory] == [at(STEADY + hours) for hours in (12, 24, 36, 48)]
    assert "not the paper's" in assessment.model.evidence


def test_a_short_horizon_gives_the_next_trough_and_the_same_flags():
    events = [*in_range(), capsules(4, STEADY, replaces="T")]
    short, long = (assess(events, STEADY + 1, horizon) for horizon in (1, 336))
    assert [point.time for point in short.trajectory] == [at(STEADY + 12)]
    assert short.flags == long.flags != []


@pytest.mark.parametrize(
    "facts",
    [
        {"monitors": None},
        {"conditions": ["Kidney transplant"]},
        {"conditions": ["nephrotic syndrome", "Z94.0"]},
        {"indication": "Liver transplantation"},
        {"conditions": ["Graft-versus-host disease"]},
        {"conditions": ["s/p DDKT"]},
        {"age_years": 12},
    ],
)
def test_the_unenrolled_the_transplanted_and_children_get_no_forecast_range_or_advice(facts):
    events = [adult(**facts), capsules(), level(STEADY, 12)]
    assessment, advice = assess(events), advise(events)
    assert [flag.code for flag in assessment.flags] == ["cannot_assess"]
    assert (assessment.trajectory, assessment.risk, assessment.limits.high) == ([], None, None)
    assert (advice.advised, advice.options) == (None, [])


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (capsules(drug="Advagraf", every_hours=24), "product"),
        (capsules(drug="24 HR tacrolimus 1 MG Extended Release Oral Tablet"), "product"),
        (capsules(drug="1431971"), "product"),
        (capsules(drug="1664456"), "product"),
        (given(STEADY - 30, 3, "Envarsus XR"), "product"),
        (capsules(route="IV"), "route"),
        (capsules(route="sublingual"), "route"),
        (capsules(None), "unknown size"),
        (capsules(2, unit="capsule"), "unknown size"),
        (capsules(500), "check its unit"),
    ],
)
def test_a_dose_that_the_model_cannot_follow_stops_the_forecast_but_not_a_measured_flag(event, cause):
    events = [adult(), event, level(STEADY, 13)]
    assessment = assess(events)
    messages = {flag.code: flag.message for flag in assessment.flags}
    assert cause in messages["cannot_assess"]
    assert "tacrolimus_measured_high" in messages
    assert assessment.trajectory == []
    assert advise(events).advised is None


def test_the_forecast_resumes_a_week_after_an_infusion_without_the_levels_drawn_on_it():
    events = [adult(), capsules(1, route="iv", end=at(240)), capsules(2, 240), level(264, 15), level(480, 7)]
    assert [result.value for result in assess(events, 490).inputs.results] == [7]
    assert assess(events, 490).trajectory


def test_an_ointment_is_not_a_dose():
    ointment = capsules(1, drug="tacrolimus ointment", unit="g", route="topical")
    assert assess([*in_range(), ointment]).trajectory == assess(in_range()).trajectory


def test_a_peak_is_neither_fitted_nor_called_a_high_trough():
    events = [*in_range(), given(STEADY - 12, 2, "tacrolimus"), level(STEADY - 10, 16)]
    assert assess(events).trajectory == assess(in_range()).trajectory
    assert flags(events) == {"not_a_trough": "warning"}


def test_a_high_level_just_after_an_uncharted_dose_may_be_a_trough():
    events = [*in_range(), level(STEADY - 11.7, 13)]
    assert "measured_high" in flags(events)
    assert advise(events).advised is None
    assert assess([*events, given(STEADY - 11.5, 2, "tacrolimus")]).posterior.results_fitted == 3


def test_a_later_peak_in_range_does_not_clear_a_low_trough():
    assert "measured_low" in flags([adult(), capsules(), level(STEADY - 24, 3.5), level(STEADY - 10, 8)])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (5, None),
        (10, None),
        (10.1, "warning"),
        (">10", "warning"),
        ("<15", None),
        (20, "critical"),
        (">30", "critical"),
    ],
)
def test_a_measured_trough_above_the_range_is_flagged(value, expected):
    assert flags([*in_range(), level(STEADY, value)]).get("measured_high") == expected


@pytest.mark.parametrize(("value", "flagged"), [(5, False), (4.9, True), ("<2", True), (0, True), (">3", False)])
def test_a_measured_trough_below_the_range_is_flagged(value, flagged):
    assert ("measured_low" in flags([*in_range(), level(STEADY, value)])) == flagged


def test_a_low_trough_is_flagged_when_doses_are_charted_without_an_order():
    doses = [given(hours, 1.5, "tacrolimus") for hours in range(0, STEADY, 12)]
    assert "measured_low" in flags([adult(), *doses, level(STEADY, 3)])


def test_large_doses_charted_without_an_order_are_flagged():
    doses = [given(hours, 6, "tacrolimus") for hours in range(0, 96, 12)]
    assert flags([adult(), *doses], 90) == {"predicted_high": "warning"}


def test_levels_still_building_up_raise_no_flag():
    assert flags([adult(), capsules(2.5), level(24, 4.2)], 25) == {}


def test_a_level_that_shows_unrecorded_home_doses_is_flagged_and_not_fitted():
    events = [adult(), capsules(), level(12, 8.5)]
    assert flags(events, 13)["unexpected_level"] == "warning"
    assert assess(events, 13).posterior.results_fitted == 0
    assert advise(events, 13).advised is None


def test_a_change_of_dose_is_flagged_before_any_level_shows_it():
    assert flags([*in_range(), capsules(3.5, STEADY, replaces="T")]) == {"predicted_high": "warning"}
    assert flags([*in_range(), capsules(1, STEADY, replaces="T")]) == {"predicted_low": "warning"}
    assert flags([*in_range(), capsules(10, STEADY, replaces="T")]) == {"predicted_high": "critical"}


def test_a_flag_lingers_just_below_its_threshold():
    assessment = assess([*in_range(), capsules(2.75, STEADY, replaces="T")])
    assert (assessment.flags, assessment.lingering) == ([], {"tacrolimus_predicted_high"})


def test_a_held_order_shows_the_level_falling_without_a_low_flag():
    events = [adult(), capsules(2, holds=(Hold(start=at(STEADY)),)), level(STEADY - 48, 7)]
    medians = [point.median for point in assess(events).trajectory]
    assert len(medians) == 9
    assert medians == sorted(medians, reverse=True)
    assert flags(events) == {}


def test_a_dose_not_given_lowers_the_next_trough():
    missed = assess([*in_range(), given(STEADY - 12, 2, "tacrolimus", status="not_given")], STEADY - 1)
    assert missed.trajectory[0].median < 0.75 * assess(in_range(), STEADY - 1).trajectory[0].median


@pytest.mark.parametrize(
    ("drug", "severity"),
    [("voriconazole", "critical"), ("Paxlovid", "critical"), ("diltiazem", "warning"), ("St. John's wort", "warning")],
)
def test_a_new_interacting_drug_is_flagged_and_stops_advice(drug, severity):
    events = [*in_range(), order(STEADY + 6, 200, drug)]
    assert flags(events) == {"interaction": severity}
    assert advise(events).advised is None


def test_troughs_drawn_on_an_interacting_drug_stand_for_it_until_it_stops():
    assert flags([*in_range(), order(0, 120, "diltiazem")]) == {"interaction": "info"}
    assert advise([*in_range(), order(0, 120, "diltiazem")]).advised.dose == 2
    stopped = [*in_range(), order(0, 120, "diltiazem", end=at(STEADY))]
    assert flags(stopped, STEADY + 20 * 24) == {"interaction": "warning"}


def test_a_new_dose_of_an_interacting_drug_is_flagged_but_a_renewed_order_is_not():
    def renewed(dose):
        return [*in_range(), order(0, 120, "diltiazem", id="D"), order(STEADY - 24, dose, "diltiazem", replaces="D")]

    assert (alerts(renewed(360)), advise(renewed(360)).advised) == ({"interaction"}, None)
    assert alerts(renewed(120)) == set()


def test_what_only_qualifies_the_forecast_opens_no_alert():
    peak = [given(STEADY - 12, 2, "tacrolimus"), level(STEADY - 10, 9)]
    events = [adult("*3", conditions=["Cirrhosis"]), *in_range()[1:], order(0, 120, "diltiazem"), *peak]
    assert set(flags(events)) == {"genotype_unreadable", "unstudied_patient", "interaction", "not_a_trough"}
    assert alerts(events) == alerts([adult()]) == set()


def test_a_forecast_opens_an_alert_only_if_it_adds_to_what_was_measured():
    high, low = ([adult(), capsules(2, id="T"), level(STEADY - 96, v), level(STEADY, v)] for v in (13, 4))
    assert (alerts(high), alerts(low)) == ({"measured_high"}, {"measured_low"})
    assert "predicted_high" in alerts([*high, capsules(3, STEADY, replaces="T")])
    assert "predicted_low" in alerts([*low, capsules(1, STEADY, replaces="T")])
    just_in_range = [adult("*1/*1"), capsules(1), level(STEADY, 6.5)]
    assert (set(flags(just_in_range)), alerts(just_in_range)) == ({"predicted_low"}, set())


def test_troughs_from_before_an_interacting_drug_are_not_fitted_with_those_after():
    events = [*in_range(), order(STEADY, 200, "fluconazole"), level(STEADY + 240, 9.5)]
    assert [result.value for result in assess(events, STEADY + 240).inputs.results] == [9.5]


def test_an_interacting_drug_long_gone_or_on_the_skin_raises_no_flag():
    others = [order(0, 200, "fluconazole", end=at(72)), order(0, 20, "ketoconazole", route="topical")]
    assert flags([*in_range(), *others]) == {}


@pytest.mark.parametrize(("days", "severity"), [(20, None), (45, "info"), (120, "warning"), (3000, "warning")])
def test_old_troughs_widen_the_interval_and_call_for_a_new_one_but_leave_the_posterior(days, severity):
    fresh, later = assess(in_range()), assess(in_range(), STEADY + 24 * days)
    assert flags(in_range(), STEADY + 24 * days).get("level_due") == severity
    assert later.posterior == fresh.posterior
    widening = (later.peak.upper / later.peak.lower) / (fresh.peak.upper / fresh.peak.lower)
    assert (widening > 1.01) == bool(severity)
    assert (advise(in_range(), STEADY + 24 * days).advised is None) == (severity == "warning")


def test_a_once_daily_order_is_queried_but_a_morning_and_an_evening_one_are_not():
    assert "once_daily" in flags([adult(), capsules(4, every_hours=24)])
    assert "once_daily" in flags([*in_range(), capsules(4, STEADY + 12, every_hours=24, replaces="T")])
    assert "once_daily" not in flags([adult(), capsules(2, every_hours=24), capsules(2.5, 12, every_hours=24)])


def test_doubts_about_the_record_are_flagged():
    assert flags([*in_range(), level(STEADY, None, unreadable="clotted")]) == {"unreadable_result": "warning"}
    assert flags([adult("*3"), *in_range()[1:]]) == {"genotype_unreadable": "info"}
    assert flags([adult(conditions=["Cirrhosis"]), *in_range()[1:]]) == {"unstudied_patient": "info"}


def test_the_population_model_ignores_the_levels():
    assert assess(in_range(), model="population").trajectory == assess(in_range()[:2]).trajectory


def test_levels_are_read_by_code_and_in_other_units():
    coded = lab(STEADY, 10, "11253-2", unit="nmol/L")
    assert assess([adult(), capsules(), coded]).latest.value == pytest.approx(8.04)


def test_a_site_sets_its_own_range(monkeypatch):
    monkeypatch.setenv("WARDCAST_TACROLIMUS_HIGH", "7")
    assessment = TacrolimusMonitor().assess(timeline(in_range(), STEADY), 24, "adaptive")
    assert "tacrolimus_measured_high" in [flag.code for flag in assessment.flags]


HOURS = st.integers(0, 1000) | st.floats(0, 1000)
EVENTS = st.one_of(
    st.builds(level, HOURS, st.floats(0, 300), comparator=st.sampled_from([None, None, "<", ">"])),
    st.builds(
        capsules, st.sampled_from([0, 1e-6, 1, 2, 20]), HOURS, every_hours=st.sampled_from([1, 12, 24, 200, None])
    ),
    st.builds(given, HOURS, st.sampled_from([None, 0, 2, 1e6]), st.sampled_from(["tacrolimus", "wuzhi", "rifampin"])),
)


@for_all(st.lists(EVENTS, max_size=8), st.sampled_from([None, "*3/*3"]), HOURS)
def test_any_record_gets_an_answer_whatever_its_order(events, genotype, hours):
    assessment = assess([adult(genotype), *events], hours)
    assert assessment == assess([*reversed(events), adult(genotype)], hours)
    assert bool(assessment.trajectory) != ("cannot_assess" in [flag.code for flag in assessment.flags])
    assert all(0 <= point.lower <= point.median <= point.upper for point in assessment.trajectory)
    assert advise([adult(genotype), *events], hours).summary


def test_an_empty_record_cannot_be_assessed_and_is_not_watched():
    assert flags([]) == flags([adult()]) == {"cannot_assess": "info"}
    assert not MONITOR.watches(timeline([adult()], 0))
    assert MONITOR.watches(timeline(in_range(), 0))


def test_the_demo_patients_show_a_rise_a_low_trough_and_a_calm_course():
    assert [set(flags(events, 0)) for events in patients(START).values()] == [
        {"predicted_high"},
        {"measured_low", "predicted_low"},
        set(),
    ]


@pytest.mark.soak
def test_without_an_ensemble_no_extra_is_imported():
    code = (
        "import sys; from wardcast.monitors.tacrolimus.monitor import TacrolimusMonitor; TacrolimusMonitor();"
        "print(*{'sklearn', 'skops', 'xgboost', 'catboost', 'lightgbm', 'pandas'} & set(sys.modules), end='')"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b""


@pytest.mark.parametrize(
    "event",
    [
        lab(0, 1.2, "Albumin/Globulin"),
        lab(0, 2.3, "calcium corrected for albumin"),
        lab(0, 60, "Neutrophils", unit="%"),
        lab(0, 6, "everolimus"),
        order(0, 500, "azithromycin"),
        order(0, 550, "rifaximin"),
    ],
)
def test_real_names_near_the_catalogues_are_accepted_and_change_nothing(event):
    assert flags([*in_range(), event]) == {}


@pytest.mark.parametrize(("first", "repeat", "is_flagged"), [(26, 18, True), (26, 15, False), (19, 18, False)])
def test_without_enrolment_a_toxic_level_is_followed_until_it_is_down(first, repeat, is_flagged):
    state = timeline([adult(monitors=None), capsules(), level(STEADY - 24, first), level(STEADY, repeat)], STEADY + 1)
    found = [flag.severity for flag in MONITOR.assess(state).flags if flag.code == "tacrolimus_measured_high"]
    assert (found, len(MONITOR.tests_due(state))) == (["warning"] * is_flagged, is_flagged)
