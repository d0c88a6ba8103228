import pytest
from hypothesis import given as for_any
from hypothesis import strategies as st

from tests.builders import START, at, encounter, given, order, patient, procedure, timeline
from tests.monitors.hemoglobin.records import MONITOR, TODAY, advise, assess, epoetin, flags, result, results
from wardcast.demo.hemoglobin import patients
from wardcast.record.catalog import drug_resembling, find_drugs
from wardcast.record.events import Hold

STEADY = [epoetin(), *results()]


def test_a_steady_patient_gets_twelve_quiet_weeks():
    forecast = assess(STEADY)
    assert [forecast.trajectory[0].time, forecast.trajectory[-1].time] == [at(24 * TODAY), at(24 * TODAY + 2016)]
    assert all(point.lower < 10.5 < point.upper and abs(point.median - 10.5) < 0.1 for point in forecast.trajectory)
    assert forecast.flags == []


@pytest.mark.parametrize(("dose", "codes"), [(500, {"predicted_below_target"}), (8000, {"predicted_above_target"})])
def test_a_new_order_is_flagged_before_any_result_shows_it_whatever_the_horizon(dose, codes):
    forecast = assess([*STEADY, epoetin(183, dose, replaces="E0")], hours=30)
    assert set(flags(forecast)) == codes
    assert forecast.trajectory[-1].time == at(24 * TODAY + 30)


def test_a_large_dose_in_a_keen_responder_is_forecast_to_rise_too_fast():
    keen = [epoetin(dose=600), *results(level=11.0), epoetin(183, 10_000, replaces="E0")]
    assert "predicted_rising_fast" in flags(assess(keen))


@pytest.mark.parametrize(
    ("last", "code", "severity"),
    [
        ((10.8, 11.2), "measured_above_target", "info"),
        ((11.2, 11.7), "measured_above_target", "warning"),
        ((13.4,), "measured_above_target", "critical"),
        ((9.9, 9.3), "measured_below_target", "warning"),
        ((6.5,), "measured_below_target", "critical"),
        ((9.7, 10.8), "rising_fast", "warning"),
        ((10.9, 9.3), "falling_fast", "warning"),
    ],
)
def test_results_raise_flags_with_no_model(last, code, severity):
    assert flags(assess(results(*last)))[code].severity == severity


def test_a_rise_of_exactly_the_limit_or_spread_over_a_month_or_transfused_is_not_too_fast():
    assert "rising_fast" not in flags(assess(results(9.8, 10.8)))
    assert "rising_fast" not in flags(assess([result(154, 9.3), result(182, 10.8)]))
    assert "rising_fast" not in flags(assess([*results(8.0, 10.0), procedure(24 * 175, "transfusion")]))


REFUSED = {
    "no hemoglobin result": [epoetin()],
    "No erythropoiesis-stimulating agent": results(),
    "Too little history": [epoetin(), *results()[-4:]],
    "spanning 9 of": [epoetin(), *(result(day, 10.5) for day in range(173, 183))],
    "on treatment there are results on 3": [epoetin(150), *results()],
    "too old": [epoetin(), *results()[:-3]],
    "a transfusion on": [*STEADY, procedure(24 * 182.05, "transfusion")],
    "a transfusion on 9 Aug 2026": [*STEADY, given(24 * 160, 2, "Packed red blood cells", unit="units")],
    "bleeding on": [*STEADY, procedure(24 * 150, "bleeding")],
    "a jump from 10.5 to 8.0": [epoetin(), *results(8.0, 8.1)],
    "unknown size": [epoetin(dose=None), *results()],
    "too little for a whole dose": [epoetin(dose=50), *results()],
    "neither intravenous": [epoetin(route="oral"), *results()],
    "another agent than darbepoetin": [
        *STEADY,
        epoetin(150, 30, drug="Aranesp", unit="mcg", every_hours=168, replaces="E0"),
    ],
    "another agent than epoetin": [
        *STEADY,
        epoetin(190, 100, drug="Mircera", unit="mcg", every_hours=672, replaces="E0"),
    ],
    "roxadustat": [*STEADY, order(24 * 185, 70, "Evrenzo")],
    "cannot be fitted": [*STEADY, result(182.05, "<5")],
    "for adults": [*STEADY, patient(age_years=9)],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_record_that_no_model_describes_gets_the_reason_and_no_forecast_or_advice(reason):
    forecast, advice = assess(REFUSED[reason]), advise(REFUSED[reason])
    assert reason in flags(forecast)["cannot_assess"].message
    assert (forecast.trajectory, forecast.risk, advice.advised) == ([], None, None)
    assert reason in advice.summary


def alerts(events):
    return {flag.code: flag.severity for flag in assess(events).flags if not flag.caveat}


def test_a_missing_forecast_opens_no_alert_unless_the_model_failed():
    for reason in (
        "Too little history",
        "a transfusion on",
        "another agent than darbepoetin",
        "too old",
        "unknown size",
    ):
        assert alerts(REFUSED[reason]) == {}


def test_a_forecast_opens_an_alert_only_if_it_adds_to_what_was_measured():
    high = [epoetin(), *results(level=11.8)]
    assert alerts(high) == {"measured_above_target": "warning"}
    assert alerts([*high, epoetin(183, 8000, replaces="E0")])["predicted_above_target"] == "critical"
    assert alerts([epoetin(end=at(24 * 182)), *results(level=9.4)])["predicted_below_target"] == "warning"


def test_a_hold_for_a_high_result_is_not_met_with_a_call_for_more():
    held = [epoetin(holds=(Hold(start=at(24 * 172)),)), *results(11.9, 12.3, 12.2, level=11.5)]
    assert "higher dose" not in flags(assess(held))["predicted_below_target"].message
    assert alerts(held) == {"measured_above_target": "warning"}


def test_an_unreadable_result_is_flagged_until_it_is_repeated():
    assert alerts([*STEADY, result(182.05, None, unreadable="clotted")]) == {"unreadable_result": "warning"}
    assert alerts([*STEADY, result(181, None, unreadable="clotted")]) == {}


def test_a_result_far_from_the_fit_is_to_be_repeated():
    assert "far from" in flags(assess([epoetin(), *results(8.5)]))["cannot_assess"].message


def test_forecasts_resume_on_the_results_since_a_transfusion():
    forecast = assess([*STEADY, procedure(24 * 90, "transfusion")])
    assert forecast.inputs.results[0].time == at(24 * 98)
    assert any("transfusion" in item.why for item in forecast.left_out)


def test_one_faulty_sample_is_left_out_once_the_next_result_shows_it_up():
    forecast = assess([epoetin(), *results(7.1, 10.5, 10.5)])
    assert len(forecast.inputs.results) == 13
    assert forecast.trajectory[0].median == pytest.approx(10.5, abs=0.1)


def test_other_units_and_the_order_of_arrival_change_nothing():
    metric = [result(14 * number, 105, unit="g/L") for number in range(14)]
    assert assess([*metric[::-1], epoetin(dose=2, unit="kIU")]).trajectory == assess(STEADY).trajectory


def test_the_posterior_does_not_depend_on_the_time_of_asking():
    assert assess(STEADY).posterior.results_fitted == 14
    assert assess(STEADY).posterior == assess(STEADY, 200).posterior == assess(STEADY, 300).posterior


def test_a_forecast_says_so_when_a_discharge_has_ended_the_order():
    forecast = assess([encounter(0), *STEADY, encounter(24 * 181, "discharge")])
    assert any("No dose is ordered" in note for note in forecast.notes)
    assert "predicted_below_target" in flags(forecast)


@pytest.mark.parametrize(
    ("model", "reason"), [("published", "does not describe epoetin"), ("arx", "dose has not changed")]
)
def test_a_model_is_not_used_where_it_does_not_apply(model, reason):
    assert reason in flags(assess(STEADY, model=model))["cannot_assess"].message


def test_the_arx_model_forecasts_a_fall_when_the_dose_stops():
    events = patients(START)["sim-hb-01"]
    stopped = [event.changed(end=START) if event.id == "epoetin-2" else event for event in events]
    assert assess(stopped, 0, "arx").trajectory[-1].median < assess(events, 0, "arx").trajectory[-1].median - 0.5


@pytest.mark.parametrize(
    ("name", "drug"),
    [
        ("Epoetin alfa-epbx (Retacrit) 4000 units/mL", "epoetin"),
        ("Darbepoetin Alfa", "darbepoetin"),
        ("Methoxy polyethylene glycol-epoetin beta", "methoxy_peg_epoetin_beta"),
        ("methoxy PEG-epoetin beta (Mircera)", "methoxy_peg_epoetin_beta"),
    ],
)
def test_an_agent_is_known_by_its_usual_names(name, drug):
    assert [found.name for found in find_drugs(name)] == [drug]


@pytest.mark.parametrize("name", ["Neupogen", "Mirena", "epoprostenol"])
def test_other_drugs_are_not_taken_for_a_misspelt_agent(name):
    assert drug_resembling(name) is None


def test_the_watch_outlasts_a_discharge_but_not_a_silent_year():
    events = [encounter(0), *STEADY, encounter(24 * 183, "discharge")]
    assert MONITOR.watches(timeline(events, 24 * 250))
    assert not MONITOR.watches(timeline(events, 24 * 600))


def test_the_demo_shows_a_cut_a_steady_dose_and_a_refusal():
    summaries = [advise(events, 0).summary for events in patients(START).values()]
    assert [summary.split()[0] for summary in summaries] == ["Reduce", "Continue", "No"]


@for_any(
    gaps=st.lists(st.floats(0, 30), min_size=8, max_size=25),
    level=st.floats(4, 17),
    noise=st.randoms(use_true_random=False),
    agent=st.sampled_from([("epoetin", "IU", 100), ("darbepoetin", "mcg", 1), ("mircera", "mcg", 1)]),
    sizes=st.tuples(st.floats(10, 1000), st.floats(0, 1000)),
    every_hours=st.sampled_from([12, 56, 168, 672, 2000]),
    model=st.sampled_from(MONITOR.spec.model_names),
)
def test_any_record_gets_an_answer_that_says_how_it_was_tested(gaps, level, noise, agent, sizes, every_hours, model):
    drug, unit, scale = agent
    fields = {"drug": drug, "unit": unit, "every_hours": every_hours}
    events = [epoetin(-300, sizes[0] * scale, **fields), epoetin(150, sizes[1] * scale, replaces="E-300", **fields)]
    events += [result(182 - sum(gaps[:count]), level + noise.uniform(-0.8, 0.8)) for count in range(len(gaps))]
    forecast, advice = assess(events, model=model), advise(events)
    assert bool(forecast.trajectory) != ("cannot_assess" in flags(forecast))
    assert all(point.lower <= point.median <= point.upper for point in forecast.trajectory)
    assert "simulation only" in forecast.model.evidence
    assert "simulation only" in advice.model.evidence
