from pathlib import Path

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import at, encounter, given, lab, order, procedure, seconds, timeline
from wardcast.errors import InputError
from wardcast.monitors.potassium.medication import kind_of
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.monitors.potassium.values import SHIPPED, read_model
from wardcast.record.catalog import DRUGS

MONITOR = PotassiumMonitor()


def daily(*values, egfr=90):
    """Results at 06:00 from the first day, so the third is at hour 54."""
    return [lab(6 + 24 * day, value) for day, value in enumerate(values)] + [lab(24 * len(values) - 18, egfr, "egfr")]


def potassium_chloride(hours, meq):
    return given(hours, meq, "potassium_chloride", unit="mEq")


def assess(events, hours, horizon=24, model="adaptive"):
    return MONITOR.assess(timeline(events, hours), horizon, model)


def codes(answer):
    return {flag.code for flag in answer.flags}


def test_three_low_results_are_forecast_to_stay_low():
    answer = assess(daily(3.0, 3.1, 2.9), 55)
    assert max(point.median for point in answer.trajectory) < 3.5
    assert codes(answer) == {"hypokalemia_measured", "hypokalemia_predicted"}


@pytest.mark.parametrize("dose_hour", [0, 8, 14, 20])
def test_a_rising_high_on_spironolactone_stays_high_if_untreated_whenever_the_dose_falls(dose_hour):
    answer = assess([*daily(5.0, 5.4, 5.8, egfr=28), order(dose_hour, 50)], 55, 96)
    assert codes(answer) == {"hyperkalemia_measured", "hyperkalemia_predicted", "mra_outside_limits"}
    assert min(point.if_untreated for point in answer.trajectory) >= 5.75
    assert "If untreated" in answer.flags[0].message


@pytest.mark.parametrize("dose_hour", [0, 8, 14, 20])
def test_the_untreated_line_does_not_count_on_the_end_of_a_drug_whose_order_is_not_on_record(dose_hour):
    events = [*daily(5.0, 5.4, 5.8, egfr=28), *(given(hours, 50) for hours in range(dose_hour, 55, 24))]
    unordered, stopped = (assess([*events, *more], 55, 96) for more in ([], [order(dose_hour - 480, 50, end=at(55))]))
    assert min(point.if_untreated for point in unordered.trajectory) >= 5.8
    assert stopped.trajectory[-1].if_untreated < 5.6
    assert [any("send its order" in note for note in each.notes) for each in (unordered, stopped)] == [True, False]


@pytest.mark.parametrize(("before", "last"), [(3.4, 6.1), (3.6, 5.8), (3.5, 5.3), (4.6, 2.9), (4.6, 3.6)])
@pytest.mark.parametrize("meq", [20, 40])
def test_an_unchanged_supplement_cures_nothing(before, last, meq):
    results = daily(before, before, last, egfr=45)
    supplement = order(-2001, meq, "potassium_chloride", unit="mEq", every_hours=12)
    with_it, without = (assess(events, 55, 96).trajectory for events in ([*results, supplement], results))
    assert [with_it[hour].median for hour in (23, 95)] == pytest.approx(
        [without[hour].median for hour in (23, 95)], abs=0.1
    )


@pytest.mark.parametrize(("drug", "mg"), [("furosemide", 250), ("metolazone", 10)])
def test_a_diuretic_promises_no_fall_where_the_kidneys_have_failed(drug, mg):
    failed, working = (assess([*daily(6.8, egfr=egfr), order(7, mg, drug)], 7).trough.median for egfr in (6, 40))
    assert (failed, working < 6.5) == (6.8, True)


@pytest.mark.parametrize(("drug", "grams"), [("patiromer", 25.2), ("sodium_polystyrene_sulfonate", 30)])
def test_a_resin_is_no_emergency_treatment(drug, grams):
    line = assess([*daily(6.8), order(7, grams, drug, unit="g")], 7).trajectory
    assert line[2].median > 6.5 > line[24].median


def test_the_untreated_line_moves_only_with_drugs():
    high = daily(5.0, 5.4, 6.8, egfr=28)
    assert {point.if_untreated for point in assess(high, 55).trajectory} == {6.8}
    assert assess([*high, order(-200, 50, end=at(55))], 55, 96).trajectory[-1].if_untreated < 6.5
    assert assess([*daily(2.8), potassium_chloride(8, 80)], 7).trajectory[6].if_untreated > 2.9
    assert assess(daily(5.0, 5.4), 31).trajectory[0].if_untreated is None


@pytest.mark.parametrize("results", [1, 3, 10])
@pytest.mark.parametrize("asked_h", [1, 12, 26, 47])
@pytest.mark.parametrize(
    "doses", [[(0, 120)], [(0, 60), (23, 60)], [(2, 40), (8, 40), (14, 40)], [(2, 40), (10, 40), (18, 40)]]
)
def test_120_meq_in_a_day_is_flagged_in_kidney_failure_and_not_with_good_kidneys(results, asked_h, doses):
    last = 24 * results - 18
    for egfr, flagged in [(20, True), (90, False)]:
        events = [*daily(*[4.0] * results, egfr=egfr), *(potassium_chloride(last + h, meq) for h, meq in doses)]
        assert ("hyperkalemia_predicted" in codes(assess(events, last + asked_h))) == flagged


def test_an_overdose_of_potassium_is_flagged_even_with_good_kidneys():
    events = [*daily(4.2), order(8, 100, "potassium_chloride", unit="mEq", every_hours=8)]
    assert codes(assess(events, 7)) == {"hyperkalemia_predicted"}


def test_a_single_low_result_is_not_forecast_away_at_once():
    assert assess(daily(3.0), 7).trajectory[0].median < 3.3


def test_silence_after_borderline_results_is_flagged():
    assert codes(assess(daily(5.4, 5.4, 5.4, egfr=25), 54 + 48)) == {"lab_overdue", "hyperkalemia_predicted"}


@pytest.mark.parametrize("days", [1, 3, 100])
def test_a_steady_patient_with_good_kidneys_on_25_mg_has_no_flag(days):
    assert assess([*daily(*[4.2] * days), order(8)], 24 * days - 17).flags == []


@pytest.mark.parametrize(("level", "within"), [(5.4, 0.4), (3.2, 0.35)])
def test_a_patient_who_is_steady_at_their_own_level_stays_near_it(level, within):
    six_days_on = MONITOR.predict(timeline(daily(*[level] * 14), 319), [seconds(318 + 144)])
    assert six_days_on.median[0] == pytest.approx(level, abs=within)


def test_a_patient_who_is_tested_monthly_keeps_their_own_level():
    def tomorrow(*values):
        return assess([lab(-600 * back, value) for back, value in enumerate(reversed(values))], 1).trajectory[-1].median

    assert tomorrow(5.4, 5.4, 5.4, 5.4, 5.4) == pytest.approx(5.4, abs=0.2)
    assert tomorrow(4.2, 4.2, 4.2, 4.2, 5.4) < 5.0


def test_a_backtest_doubts_a_creatinine_as_the_service_does():
    events = [lab(6, 4.8), lab(6, 3.0, "creatinine"), lab(20, 0.8, "creatinine", status="preliminary")]
    predicted = MONITOR.predict(timeline(events, 21), [seconds(45)]).median[0]
    assert predicted == pytest.approx(assess(events, 21).trajectory[-1].median, abs=5e-4)


def test_falling_kidney_function_moves_the_fit_and_raises_the_forecast():
    events = [lab(6, 4.4), lab(30, 4.5), lab(54, 4.6), lab(6, 65, "egfr"), order(8)]
    stable, falling = assess(events, 55), assess([*events, lab(30, 30, "egfr"), lab(54, 20, "egfr")], 55)
    assert falling.posterior.eta != stable.posterior.eta
    assert falling.trajectory[-1].median > stable.trajectory[-1].median + 0.1
    assert falling.risk["hyperkalemia"] > stable.risk["hyperkalemia"]


def test_without_drugs_the_interval_widens_with_time():
    ratios = [point.upper / point.lower for point in assess(daily(4.2), 7, 96).trajectory[::12]]
    assert ratios == sorted(set(ratios))


def test_a_huge_new_dose_is_a_risk_in_time_though_the_typical_patient_would_bear_it():
    settled = MONITOR.on_the_orders(timeline([*daily(4.2, 4.2, 4.2), order(56, 400)], 55), [seconds(400)])
    assert settled.median[0] < 5.0
    assert settled.p_above[0] > 0.1


def test_a_rise_on_spironolactone_teaches_the_patients_sensitivity():
    rising, flat, untried = (
        assess([*daily(*values, egfr=50), *orders], 127).posterior
        for values, orders in [
            ((4.0, 4.0, 4.0, 4.9, 5.1, 5.2), [order(56, 50)]),
            ((4.0,) * 6, [order(56, 50)]),
            ((4.0,) * 6, [order(130, 50)]),
        ]
    )
    assert flat.eta["k_intake"] < untried.eta["k_intake"] == 0 < rising.eta["k_intake"]
    assert rising.covariance[0][0] < untried.covariance[0][0] == pytest.approx(np.log(1.64))
    assert np.linalg.eigvalsh(rising.covariance).min() > 0


def test_a_censored_result_counts_as_beyond_its_limit_and_a_hemolysed_one_for_less():
    def next_day(value, **fields):
        return assess([*daily(4.6, 4.6), lab(54, value, **fields)], 55).trajectory[-1].usual.median

    assert next_day(">5.2") > next_day(5.2) > next_day(5.2, hemolyzed=True) > next_day("<5.2")
    assert next_day(12) == assess(daily(4.6, 4.6), 55).trajectory[-1].median


def test_a_result_far_from_its_forecast_is_marked_surprising():
    for value, surprising in [(5.4, True), (7.5, True), (2.9, True), (4.4, False)]:
        answer = assess(daily(4.0, 4.1, 4.0, 4.0, value), 103)
        assert answer.details["surprising"] == surprising == ("surprising" in (answer.latest.note or ""))
        assert any("repeat it" in note for note in answer.notes) == surprising


def test_the_explanation_names_each_drug_and_adds_up_to_the_forecast():
    events = [*daily(4.4, 4.6, 4.7, egfr=35), order(8), order(8, 10, "ramipril"), order(8, 80, "furosemide")]
    answer = assess(events, 55)
    last = answer.breakdowns[-1]
    parts = {part.name: part.amount for part in last.contributions}
    assert parts.keys() == {"own level", "kidneys", "spironolactone", "ramipril", "furosemide"}
    assert parts["furosemide"] < 0 < min(parts["kidneys"], parts["spironolactone"], parts["ramipril"])
    assert last.start + sum(parts.values()) == pytest.approx(last.total) == answer.trajectory[-1].median


def test_an_answer_lists_what_it_used_assumed_and_left_out():
    events = [*daily(*[4.2] * 20), lab(460, 11), order(430), given(430), given(450, None, "potassium_chloride")]
    answer = assess([*events, given(450, 5, "amlodipine")], 463)
    assert len(answer.inputs.results) == 15
    assert [dose.status for dose in answer.inputs.doses] == ["given", "given", "planned"]
    assert [dose.time for dose in answer.assumed_doses] == [at(454)]
    assert [item.what for item in answer.left_out] == [
        "potassium 11.0 mmol/L at 21 Mar 04:00 UTC",
        "5 earlier potassium results",
        "amlodipine",
    ]
    assert "Doses of potassium chloride of unknown size are taken as 20 mEq." in answer.notes


@pytest.mark.parametrize("model", MONITOR.spec.model_names)
def test_predict_is_the_trajectory_and_goes_on_where_that_is_withheld(model):
    events = [*daily(4.4, 4.8, egfr=40), order(8)]
    points = assess(events, 31, model=model).trajectory
    made = MONITOR.predict(timeline(events, 31), [seconds(55), seconds(40)], model)
    assert made.upper == pytest.approx([points[24].upper, points[9].upper], abs=6e-4)
    dialysed = [*events, procedure(31)]
    assert assess(dialysed, 32, model=model).trajectory == []
    assert MONITOR.predict(timeline(dialysed, 32), [seconds(55)], model).median[0] == pytest.approx(made.median[0])


@pytest.mark.parametrize(
    ("events", "watched"),
    [
        ([], False),
        ([lab(0, 1.0, "creatinine"), order(0, 40, "amlodipine")], False),
        ([order(0, 40, "furosemide")], True),
        (daily(4), True),
        ([order(0)], True),
    ],
)
def test_it_watches_anyone_with_a_result_or_a_drug_that_moves_potassium(events, watched):
    assert MONITOR.watches(timeline(events, 7)) == watched


def test_a_sites_model_file_changes_the_version_and_is_checked(tmp_path):
    path, text = tmp_path / "site.json", SHIPPED.read_text()
    path.write_text(text.replace('"arrival": 0.', '"arrival": -0.'))
    assert PotassiumMonitor(PotassiumSettings(model_file=path)).version != MONITOR.version
    path.write_text(text.replace('"hemolysed": ', '"hemolysed": -'))
    with pytest.raises(InputError, match=r"level\.hemolysed"):
        PotassiumMonitor(PotassiumSettings(model_file=path))


@pytest.mark.parametrize("drug", ["Potassium canrenoate", "canrenoate potassium", "canrenone", "Rasilez"])
def test_canrenone_and_aliskiren_raise_the_forecast_and_call_for_checks(drug):
    without, on = (assess([encounter(0), *daily(4.2), *more], 55) for more in ([], [order(8, 150, drug)]))
    assert on.trajectory[-1].median > without.trajectory[-1].median + 0.1
    assert "lab_overdue" in codes(on) - codes(without)


@pytest.mark.parametrize(("drug", "unit"), [("spironolactone", "mg"), ("potassium_chloride", "mEq")])
def test_a_patient_long_on_a_drug_with_no_result_at_all_is_overdue(drug, unit):
    answer = assess([encounter(-100), order(-620, 25, drug, unit=unit)], 100)
    assert {"cannot_assess", "lab_overdue"} <= codes(answer)


def test_each_drug_with_a_usual_dose_has_an_effect():
    assert None not in {kind_of(drug) for drug in DRUGS.values() if drug.usual_daily_dose}


RAISING = ["spironolactone", "potassium_chloride", "eplerenone", "lisinopril", "entresto", "trimethoprim", "ibuprofen"]
LOWERING = ["furosemide", "metolazone", "patiromer"]
UNITS = {"potassium_chloride": "mEq", "patiromer": "g"}
past = st.integers(-400, 100)
sizes = st.sampled_from([5, 12.5, 25, 50, 100, 400])


def ordered(hours, size, drug, every_hours):
    return order(hours, size, drug, unit=UNITS.get(drug, "mg"), every_hours=every_hours)


drugs = st.sampled_from(RAISING[:2] * 3 + RAISING + LOWERING)
results = st.builds(
    lab,
    past,
    st.integers(10, 120).map(lambda tenths: tenths / 10),
    st.sampled_from(["potassium", "potassium_blood_gas"]),
    comparator=st.sampled_from([None, None, None, "<", ">"]),
    hemolyzed=st.booleans(),
)
records = st.lists(
    results
    | st.builds(lab, past, st.integers(0, 150), st.just("egfr"))
    | st.builds(lab, past, st.integers(70, 220), st.sampled_from(["sodium", "glucose"]))
    | st.builds(lab, past, st.integers(0, 40), st.just("bicarbonate"))
    | st.builds(ordered, past, sizes | st.none(), drugs, st.sampled_from([12, 24, 48, None]))
    | st.builds(encounter, past, st.sampled_from(["admit", "discharge"])),
    max_size=12,
)


@for_all(records, st.integers(100, 190), sizes, drugs)
def test_a_further_future_dose_never_moves_a_forecast_the_wrong_way(events, hours, size, drug):
    # An order's dose is one more, where a charted one would take a scheduled dose's place.
    events, times = [*events, lab(99, 4.5), encounter(-500), encounter(99.5)], seconds(100) + 3600 * np.arange(97)
    before, after = (
        MONITOR.predict(timeline([*events, *more], 100), times) for more in ([], [ordered(hours, size, drug, None)])
    )
    change = (np.array(after) - np.array(before)) * (1 if drug in RAISING else -1)
    assert change[:4].min() > -1e-4
    assert change[4].max() < 1e-4
    assert abs(change[:, : hours - 99]).max() < 1e-8


@for_all(records, st.lists(results, min_size=1, max_size=3), st.sampled_from(MONITOR.spec.model_names))
def test_no_result_reported_after_a_cutoff_changes_its_forecast(events, later, model):
    kidneys = lab(99, 12, "egfr")
    hidden = [result.changed(reported_at=at(100.01)) for result in [*later, kidneys]] + [lab(101, 7.0)]
    assert assess([*events, *hidden], 100, model=model) == assess(events, 100, model=model)


@for_all(records, st.randoms(use_true_random=False), st.integers(0, 2000), st.integers(0, 96))
def test_the_posterior_depends_on_neither_the_order_of_arrival_nor_the_time_of_asking(events, random, later, horizon):
    shuffled = random.sample(events, len(events))
    assert assess(shuffled, 100) == assess(events, 100)
    assert assess(shuffled, 100 + later, horizon).posterior == assess(events, 100).posterior


@for_all(records)
def test_an_answer_is_whole_or_says_that_it_cannot_assess(events):
    answer = assess(events, 100)
    assert ("cannot_assess" in codes(answer)) == (answer.risk is None) == (answer.trajectory == [])
    for point in answer.trajectory:
        assert 0 < point.lower <= point.median <= point.upper <= 20
        assert point.p_above <= answer.risk["hyperkalemia"]
        assert (point.if_untreated is not None) == any(code.endswith("_measured") for code in codes(answer))


@for_all(records, st.sampled_from([2.6, 3.3, 5.7, 6.8]), st.integers(100, 150), sizes, drugs)
def test_nor_does_it_move_an_untreated_line_the_wrong_way(events, level, hours, size, drug):
    events, times = [*events, lab(99.9, level), encounter(-500), encounter(99.5)], seconds(100) + 3600 * np.arange(97)
    before, after = (
        MONITOR.on_the_orders(timeline([*events, *more], 100), times)
        for more in ([], [ordered(hours, size, drug, None)])
    )
    assert ((np.array(after) - np.array(before)) * (1 if drug in RAISING else -1))[:4].min() > -1e-3


@pytest.mark.parametrize("model", MONITOR.spec.model_names)
@pytest.mark.parametrize(("level", "risk"), [(6.8, "hyperkalemia"), (2.7, "hypokalemia")])
def test_the_default_line_is_never_calm_about_an_untreated_result(level, risk, model):
    answer = assess(daily(4.4, 4.6, level, egfr=45), 55, model=model)
    assert {(point.median, point.if_untreated) for point in answer.trajectory} == {(level, level)}
    assert (answer.peak.median, answer.trough.median) == (level, level)
    assert answer.risk[risk] > 0.8
    treated = MONITOR.predict(timeline(daily(4.4, 4.6, level, egfr=45), 55), [seconds(79)], model).median[0]
    assert answer.trajectory[-1].with_usual_care.median == pytest.approx(treated, abs=1e-3)
    assert abs(treated - level) > 0.3


def test_a_replacement_counts_in_full_on_the_untreated_line_and_is_not_added_again_to_usual_care():
    without, on = (assess([*daily(3.1), *more], 7).trajectory[-1] for more in ([], [potassium_chloride(8, 80)]))
    assert on.median - without.median > 0.3
    assert 0 < on.usual.median - without.usual.median < 0.6 * (on.median - without.median)


def test_a_low_does_not_recover_as_a_drug_with_no_order_on_record_wears_off():
    drip = [given(hours, 7, "insulin", unit="IU", route="iv") for hours in range(6)]
    assert max(point.median for point in assess([*daily(3.1), *drip], 7).trajectory) == 3.1


@pytest.mark.parametrize(("route", "lowered"), [("iv", True), ("subcutaneous", False)])
def test_only_insulin_by_vein_lowers_the_forecast(route, lowered):
    insulin = order(7, 7, "insulin", unit="IU", route=route, every_hours=1)
    without, on = (assess([*daily(4.4), *more], 7).trajectory[4].median for more in ([], [insulin]))
    assert on < without - 0.5 if lowered else on == without
    assert [item.what for item in assess([*daily(4.4), insulin], 7).left_out] == ["insulin"] * (not lowered)


def test_a_released_model_file_says_what_was_set_aside(caplog):
    values = read_model(Path(__file__).parents[2] / "released/files/potassium-model.json").values
    assert values.level.intercept == 1.5503
    assert "Set aside: drugs, level.falling, noise.doubt." in caplog.text
