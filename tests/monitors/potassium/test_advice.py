import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import at, encounter, given, lab, order, patient, procedure, timeline
from wardcast.errors import InputError
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.rule_sets import RULE_SETS
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.events import Hold
from wardcast.record.regimens import Change, Regimen, under
from wardcast.settings import refuse_misspelt

NOW = 50
MONTHS_AGO = 8 - 24 * 60
RULES_ALONE = {"advice_risk": 0.99}


def case(potassium=4.2, egfr=80, dose=0, indication="heart_failure"):
    results = [lab(24 * day, potassium) for day in range(3)] + ([lab(48, egfr, "egfr")] if egfr else [])
    facts = patient(indication=indication, age_years=70, sex="male")
    return [facts, *results, *([order(MONTHS_AGO, dose, id="O1")] if dose != 0 else [])]


def advise(events, hours=NOW, **settings):
    return PotassiumMonitor(PotassiumSettings(**settings)).advise(timeline(events, hours))


def daily_mg(option):
    return option.dose and option.dose * 24 / option.every_hours


@pytest.mark.parametrize(
    ("dose", "advised", "words"),
    [(0, 25, "Start"), (25, 50, "Raise"), (50, 50, "Continue"), (100, 50, "Reduce")],
)
def test_a_well_patient_gets_the_highest_dose_that_the_rules_allow(dose, advised, words):
    advice = advise(case(4.0, dose=dose))
    assert (daily_mg(advice.advised), advice.decided_by) == (advised, "rule set")
    assert words in advice.summary
    assert advice.details["rule_set"] == {"name": "us_label", "version": "2", "title": "US label"}


def test_the_risk_limit_decides_when_it_is_the_stricter(monkeypatch):
    events = case(4.9, dose=25)
    risks = {option.label: option.figures["hyperkalemia"] for option in advise(events).options}
    monkeypatch.setenv("WARDCAST_POTASSIUM_ADVICE_RISK", str(0.9 * risks["50 mg daily"]))
    advice = advise(events)
    assert (advice.advised.label, advice.decided_by) == ("25 mg daily", "risk limit")
    assert advice.options[-1].ruled_out_by == "risk limit"


@pytest.mark.parametrize("dose", [0, 25])
def test_the_forecast_neither_refuses_a_start_nor_cuts_a_dose(dose):
    advice = advise(case(4.9, 55, dose), advice_risk=0.0001, high_risk=0.0001)
    assert daily_mg(advice.advised) == 25
    assert advice.advised.figures["hyperkalemia"] > 0.0001


def test_the_forecast_brings_the_test_after_a_start_forward():
    at_home = [*case(4.9, 55), encounter(-1), encounter(49, "discharge")]
    assert advise(at_home, high_risk=0.9).next_sample_at == at(NOW + 7 * 24)
    assert advise(at_home, high_risk=0.001).next_sample_at == at(48 + 24)


def test_the_retired_setting_stops_the_start_with_its_upgrade_step():
    with pytest.raises(InputError, match="no longer a setting"):
        refuse_misspelt(["WARDCAST_POTASSIUM_KEEP_RISK"])


def test_an_options_risk_is_that_of_ordering_it():
    events = case(4.6, dose=25)
    ordered = under(timeline(events, NOW), Regimen(changes=[Change(action="set", dose=50, unit="mg")]))
    last, figures = PotassiumMonitor().assess(ordered, 96).trajectory[-1], advise(events).options[-1].figures
    assert figures["median_at_horizon"] == pytest.approx(last.median, abs=0.002)
    assert figures["hyperkalemia"] >= last.p_above - 0.001


@pytest.mark.parametrize(
    ("rule_set", "potassium", "egfr", "dose", "label"),
    [
        ("us_label", 5.0, 80, 0, "25 mg daily"),
        ("acc_aha", 5.0, 80, 0, "No dose"),
        ("us_label", 5.5, 80, 25, "25 mg daily"),
        ("acc_aha", 5.5, 80, 25, "No dose"),
        ("us_label", 6.0, 80, 25, "No dose"),
        ("us_label", 4.2, 50, 0, "25 mg every other day"),
        ("acc_aha", 4.2, 50, 0, "25 mg daily"),
        ("us_label", 4.2, 30, 0, "25 mg every other day"),
        ("us_label", 4.2, "<30", 0, "No dose"),
        ("esc", 4.2, "<20", 50, "No dose"),
        ("acc_aha", 4.2, 30, 0, "No dose"),
        ("esc", 4.2, 20, 50, "25 mg daily"),
        ("esc", 4.2, 19, 50, "No dose"),
    ],
)
def test_a_result_exactly_at_a_limit_falls_on_the_rules_side_of_it(rule_set, potassium, egfr, dose, label):
    advice = advise(case(potassium, egfr, dose), rule_set=rule_set, **RULES_ALONE)
    assert (advice.advised.label, advice.decided_by) == (label, "rule set")


def test_one_result_halves_the_dose_once():
    halved = [*case(4.2, 25, 50), order(49, 25, replaces="O1")]
    assert "Continue spironolactone at 25 mg daily" in advise(halved, 52, rule_set="esc", **RULES_ALONE).summary


@pytest.mark.parametrize("dose", [0, 25])
@pytest.mark.parametrize(
    ("egfr", "more", "hours", "words"),
    [
        (80, [lab(49, 5.7)], NOW, "above 5.0"),
        (80, [encounter(0)], 48 + 73, "sound, recent potassium"),
        (80, [procedure(49)], NOW, "sound, recent potassium"),
        (80, [lab(-200, 5.7)], NOW, "within 14 days"),
        (80, [lab(49, 4.5)], NOW, "rise in potassium of 0.5"),
        (80, [lab(48, 129, "sodium")], NOW, "sodium of 129"),
        (None, [], NOW, "unknown kidney function"),
        (None, [encounter(0), lab(-200, 80, "egfr")], NOW, "unknown kidney function"),
        (None, [lab(6, 0.7, "creatinine"), lab(48, 1.1, "creatinine")], NOW, "kidney injury"),
        (80, [lab(49, "<>4")], NOW, "could not be read"),
        (80, [order(MONTHS_AGO, 5, "amiloride")], NOW, "amiloride"),
        (80, [patient(conditions=["Addison's disease"])], NOW, "scope"),
    ],
)
def test_a_safeguard_rules_out_every_start_and_rise(dose, egfr, more, hours, words):
    advice = advise([*case(4.0, egfr, dose), *more], hours, **RULES_ALONE)
    assert all(option.ruled_out_by for option in advice.options if daily_mg(option) > dose)
    assert advice.advised is None or daily_mg(advice.advised) <= dose
    assert words in " ".join(advice.reasons)


def test_on_a_stale_result_carrying_on_is_not_advised_but_a_rule_still_stops_the_drug():
    stay = [encounter(0), order(1)]
    stale = advise([*case(), *stay], 48 + 73)
    assert (stale.advised, stale.next_sample_at) == (None, at(48 + 73))
    assert advise([*case(6.2), *stay], 48 + 73).advised.dose == 0


def test_under_a_measured_flag_the_figures_lead_with_the_untreated_level():
    advice = advise([*case(5.0, 40, 50), lab(49, 6.8)])
    assert advice.summary.startswith("Potassium 6.8 mmol/L needs action now. Hold spironolactone.")
    assert (advice.advised.dose, advice.next_sample_at) == (0, at(51))
    assert all(next(iter(option.figures)) == "if_untreated" for option in advice.options)


def test_from_the_critical_limit_the_drug_is_held_under_every_rule_set():
    advice = advise(case(6.0, 80, 25), rule_set="esc", **RULES_ALONE)
    assert (advice.advised.dose, advice.decided_by) == (0, "safeguard")


@pytest.mark.parametrize("later", [lab(49, 4.0, hemolyzed=True), lab(48, 4.0), lab(49, 5.0, comparator=">")])
def test_a_doubtful_result_does_not_hide_a_higher_one(later):
    assert advise([*case(5.2), later], **RULES_ALONE).advised.dose == 0


def test_a_rise_waits_four_weeks():
    assert daily_mg(advise([*case(4.0), order(NOW - 28 * 24)]).advised) == 50
    advice = advise([*case(4.0), order(NOW - 27 * 24)])
    assert (advice.advised.label, advice.decided_by) == ("25 mg daily", "safeguard")


@pytest.mark.parametrize("hours", [NOW + 90, NOW + 240])
def test_a_start_that_the_orders_put_off_is_judged_with_its_doses_in_the_forecast(hours):
    put_off, now = advise([*case(4.9), order(hours)]), advise(case(4.9))
    assert [option.figures for option in put_off.options] == [option.figures for option in now.options]


def test_an_order_that_has_not_begun_is_judged_as_a_start():
    advice = advise([*case(5.2), order(56)], **RULES_ALONE)
    assert advice.advised.dose == 0
    assert "The orders plan 25 mg a day" in advice.summary


@pytest.mark.parametrize(
    ("doses", "present_mg"),
    [
        ([order(MONTHS_AGO, 12.5, every_hours=12)], 25),
        ([order(MONTHS_AGO, every_hours=48)], 12.5),
        ([order(MONTHS_AGO), order(MONTHS_AGO + 12, 12.5)], 12.5),
        ([order(MONTHS_AGO, end=at(40))], 0),
        ([order(MONTHS_AGO, holds=(Hold(start=at(40)),))], 0),
        ([order(MONTHS_AGO, holds=(Hold(start=at(40), end=at(100)),))], 0),
        ([order(MONTHS_AGO, holds=(Hold(start=at(40), end=at(60)),))], 25),
        ([order(MONTHS_AGO), given(8, status="not_given"), given(32, status="not_given")], 0),
        ([order(MONTHS_AGO, end=at(40)), order(56, 50)], 25),
        ([order(MONTHS_AGO, end=at(40)), order(56, 12.5)], 12.5),
        ([given(8), given(31)], 25),
        ([given(-16), given(8)], 0),
        ([order(MONTHS_AGO, None)], None),
    ],
)
def test_the_present_dose_is_what_is_taken_unless_orders_have_lowered_it(doses, present_mg):
    assert advise([*case(), *doses]).details["present_daily_mg"] == present_mg


def test_an_unknown_dose_can_only_be_stopped():
    assert advise(case(dose=None)).advised is None
    assert advise(case(6.2, dose=None)).advised.dose == 0


@pytest.mark.parametrize("indication", [None, "hypertension", "no heart failure"])
def test_there_is_no_advice_unless_the_indication_is_heart_failure(indication):
    advice = advise(case(indication=indication))
    assert (advice.advised, advice.options) == (None, [])
    assert "heart failure" in advice.summary


def test_heart_failure_has_several_spellings_and_the_rules_are_for_adults():
    assert advise(case(indication="Congestive heart failure")).advised.dose > 0
    assert "adults" in advise([*case()[1:], patient(indication="HFrEF", age_years=12)]).summary


@for_all(
    st.lists(st.tuples(st.integers(-30, 50), st.floats(2.5, 7), st.booleans()), max_size=3),
    st.none() | st.floats(5, 120),
    st.sampled_from([0, 12.5, 25, 50, 100]),
    st.sampled_from(list(RULE_SETS)),
)
def test_advice_is_the_highest_option_that_nothing_rules_out(results, egfr, dose, rule_set):
    events = [event for event in case(egfr=egfr, dose=dose) if getattr(event, "analyte", "") != "potassium"]
    events += [lab(hours, value, hemolyzed=hemolyzed) for hours, value, hemolyzed in results]
    advice = advise(events, rule_set=rule_set)
    assert advice.next_sample_at is None or advice.next_sample_at >= at(NOW)
    advised_mg = daily_mg(advice.advised) if advice.advised else dose
    assert advice.advised is None or advised_mg == max(
        daily_mg(option) for option in advice.options if not option.ruled_out_by
    )
    if "hyperkalemia_measured" in advice.details["flags"] or egfr is None:
        assert advised_mg <= dose


def on(drug, dose, potassium, egfr=80, *more, indication="heart_failure", **fields):
    taken = [order(MONTHS_AGO, dose, drug, **fields)] if dose else []
    events = [*case(potassium, egfr, 0, indication), *taken, *more]
    return PotassiumMonitor().advise(timeline(events, NOW), None if dose else drug)


@pytest.mark.parametrize(
    ("dose", "potassium", "egfr", "advised"),
    [
        *[(0, 4.4, 80, 25), (0, 5.1, 80, 0), (0, 4.4, 30, 0), (25, 4.4, 80, 50), (25, 5.0, 80, 25), (50, 5.4, 80, 50)],
        *[(50, 5.5, 80, 25), (25, 5.9, 80, 12.5), (12.5, 5.5, 80, 0), (50, 6.0, 80, 0), (50, 4.4, 30, 0)],
    ],
)
def test_eplerenone_follows_its_label(dose, potassium, egfr, advised):
    advice = on("eplerenone", dose, potassium, egfr)
    assert (advice.advised.drug, daily_mg(advice.advised)) == ("eplerenone", advised)


@pytest.mark.parametrize(
    ("dose", "other", "advised"),
    [
        (50, "verapamil", 25),
        (25, "fluconazole", 25),
        (50, "amiodarone", 50),
        (50, "clarithromycin", 0),
        (0, "ritonavir", 0),
    ],
)
def test_a_cyp3a_inhibitor_limits_eplerenone_by_its_strength(dose, other, advised):
    assert daily_mg(on("eplerenone", dose, 4.2, 80, order(0, 200, other)).advised) == advised


@pytest.mark.parametrize(
    ("dose", "potassium", "egfr", "advised"),
    [
        *[(0, 4.4, 60, 20), (0, 5.0, 59, 10), (0, 5.1, 80, 0), (0, 4.4, 24, 0)],
        *[(10, 4.8, 80, 20), (10, 4.9, 80, 10), (20, 5.5, 80, 20), (20, 5.6, 80, 0), (10, 4.4, 24, 10)],
    ],
)
def test_finerenone_follows_its_label(dose, potassium, egfr, advised):
    advice = on("finerenone", dose, potassium, egfr, indication="diabetic kidney disease")
    assert (advice.advised.drug, daily_mg(advice.advised)) == ("finerenone", advised)


def test_finerenone_is_not_raised_after_a_fall_in_egfr_nor_titrated_in_heart_failure():
    assert on("finerenone", 10, 4.2, 45, lab(-480, 70, "egfr"), indication="DKD").advised.dose == 10
    assert on("finerenone", 10, 4.2).advised is None
    assert on("finerenone", 10, 5.6).advised.dose == 0


@pytest.mark.parametrize(
    ("potassium", "egfr", "advised"), [(4.0, 80, None), (5.7, 80, 100), (6.0, 80, 0), (4.0, 25, 0)]
)
def test_in_cirrhosis_only_the_safety_rules_apply(potassium, egfr, advised):
    advice = on("spironolactone", 200, potassium, egfr, indication="cirrhosis with ascites")
    assert (advice.advised and advice.advised.dose) == advised


@pytest.mark.parametrize(("drug", "dose", "advised"), [("spironolactone", 25, 12.5), ("eplerenone", 50, 12.5)])
def test_a_restart_after_a_high_waits_two_weeks_and_is_on_the_lowest_dose(drug, dose, advised):
    for days, expected in [(13, 0), (15, advised)]:
        stopped = NOW - 24 * days
        advice = on(drug, dose, 4.3, 80, lab(stopped - 1, 5.9), end=at(stopped))
        assert (advice.advised.drug, daily_mg(advice.advised)) == (drug, expected)


def test_no_start_comes_where_it_would_make_a_hazardous_order():
    advice = advise([*case(), order(0, 200, "trimethoprim")])
    assert (advice.advised.dose, advice.decided_by) == (0, "safeguard")
    assert "trimethoprim" in advice.summary.lower()


def test_a_rise_that_was_ordered_outside_the_limits_goes_back_to_the_dose_before():
    assert daily_mg(advise([*case(5.2, dose=25), order(56, 50, replaces="O1")]).advised) == 25


def test_doses_that_were_not_given_rule_out_a_rise():
    missed = [given(hours, status="not_given") for hours in (8 - 96, 8 - 48)]
    assert daily_mg(advise([*case(dose=25), *missed]).advised) == 25


def test_the_advice_says_whose_words_decided():
    assert "The US label says to consider" in advise(case(egfr=40)).summary
    assert "By its own rule, where the US label gives no figure, wardcast" in advise(case(egfr=40, dose=25)).summary
