import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import at, lab
from tests.monitors.tacrolimus.cases import STEADY, adult, advise, assess, capsules, in_range, level


def test_the_dose_most_likely_to_reach_the_range_is_advised():
    advice = advise([adult("*1/*1"), capsules(2), level(STEADY - 96, 4.1), level(STEADY, 4.6)])
    assert advice.advised == max(advice.options, key=lambda option: option.figures["p_in_range"])
    assert (advice.advised.dose, advice.advised.every_hours) == (3.5, 12)
    assert advice.next_sample_at == at(STEADY + 72)
    assert "not the paper's" in advice.model.evidence


def test_an_option_promises_what_ordering_it_forecasts():
    option = next(option for option in advise(in_range()).options if option.dose == 3)
    point = assess([*in_range(), capsules(3, STEADY, replaces="T")], horizon=336).trajectory[-1]
    promised = [option.figures[name] for name in ("trough", "lower", "upper", "p_below", "p_above")]
    assert promised == pytest.approx([point.median, point.lower, point.upper, point.p_below, point.p_above], abs=1e-3)


def test_the_first_dose_follows_genotype_and_wuzhi():
    doses = [
        advise(events).advised.dose
        for events in ([adult("*1/*1")], [adult(None)], [adult(), capsules(11.25, drug="wuzhi")])
    ]
    assert doses == [3, 2.5, 1.5]


def test_a_toxic_trough_holds_the_drug():
    assert advise([*in_range(), level(STEADY, 24)]).advised.dose == 0


def test_a_toxic_trough_never_gives_a_dose_however_old_or_oddly_timed():
    assert advise([*in_range(), level(STEADY, 24)], STEADY + 240).advised is None
    assert advise([*in_range(), level(STEADY - 11, 24)]).advised is None


def test_a_sudden_low_trough_is_not_answered_with_more_drug():
    advice = advise([*in_range(), level(STEADY, 1.6)])
    assert advice.advised is None
    assert "Find out what was taken" in advice.summary


def test_a_trough_that_the_fit_discounts_still_limits_the_dose():
    history = [level(STEADY - 48 * n, 6.0) for n in range(1, 7)]
    advice = advise([adult(), capsules(2), *history, level(STEADY, 16)])
    assert advice.advised.dose == 1
    assert "scaled" in advice.decided_by


@pytest.mark.parametrize(
    ("results", "sign"),
    [
        ([lab(STEADY - 96, 0.9, "creatinine"), lab(STEADY, 2.4, "creatinine")], "a kidney injury"),
        ([lab(STEADY, 6.2)], "a potassium of 6.2"),
    ],
)
def test_a_sign_of_toxicity_forbids_more_drug_however_low_the_trough(results, sign):
    low = [adult(), capsules(), level(STEADY, 4)]
    advice = advise([*low, *results])
    assert advice.advised.dose == 1.5 < advise(low).advised.dose
    assert advice.summary.startswith(f"The record shows {sign}")
    assert advise([adult(), *results]).advised is None


def test_a_trough_in_range_is_not_pushed_out_of_it_by_the_population():
    assert advise([adult("*1/*1"), capsules(1), level(STEADY, 7.5)]).advised.dose == 1


def test_one_step_at_most_doubles_the_dose():
    advice = advise([adult(None), capsules(1), level(STEADY - 96, 1.8), level(STEADY, 1.6)])
    assert (advice.advised.dose, advice.decided_by) == (2, "the limit of twice the dose in one step")
    assert "ruled out by the limit" in advice.reasons[0]


def test_a_dose_far_too_low_is_raised_even_if_one_step_stands_no_chance():
    levels = [level(STEADY - 48 * n, 1.05) for n in range(8)]
    assert advise([adult("*1/*1"), capsules(0.5), *levels]).advised.dose == 1


def test_a_light_patient_starts_within_the_usual_dose_for_their_weight():
    assert advise([adult("*1/*1", weight_kg=42)]).advised.dose == 2


def test_advice_to_continue_after_a_high_trough_leads_with_that_trough():
    advice = advise([*in_range(), level(STEADY, 11.5)])
    assert advice.summary.startswith("The newest trough, 11.5 ng/mL, is high. Repeat it")
    assert (advice.advised.dose, advice.next_sample_at) == (2, at(STEADY))


def test_a_low_trough_after_high_ones_is_repeated_before_the_dose_is_cut():
    advice = advise([adult(None), capsules(2), level(STEADY - 96, 13.3), level(STEADY - 48, 13.8), level(STEADY, 4.9)])
    assert (advice.advised, advice.next_sample_at) == (None, at(STEADY))
    assert "Ask about missed doses, and repeat it" in advice.summary


def test_a_morning_and_an_evening_order_add_up_and_are_named():
    orders = [capsules(dose, every_hours=None, times_of_day=[clock]) for dose, clock in ((2, "00:00"), (1, "12:00"))]
    advice = advise([adult(), *orders, level(STEADY, 7)])
    assert any("2 orders run at once, 3 mg" in reason for reason in advice.reasons)


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([capsules(1, id="a"), capsules(1, id="b"), level(STEADY, 3.6)], "overlapping orders"),
        ([capsules(1), level(STEADY, 3.6, status="preliminary")], "(preliminary). Repeat it"),
    ],
)
def test_no_dose_is_advised_while_the_dose_or_the_trough_is_in_doubt(events, words):
    advice = advise([adult(), *events])
    assert (advice.advised, words in advice.summary) == (None, True)


@given(st.lists(st.floats(1.5, 19), min_size=1, max_size=4), st.sampled_from([1, 2, 4]))
def test_advice_never_runs_against_the_newest_trough(values, dose):
    levels = [level(STEADY - 48 * n, value) for n, value in enumerate(values)]
    advised = advise([adult(None), capsules(dose), *levels]).advised
    if advised and values[0] > 10:
        assert advised.dose <= dose
    if advised and values[0] < 5:
        assert advised.dose >= dose
