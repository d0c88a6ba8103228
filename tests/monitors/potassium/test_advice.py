import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import at, given, lab, order, patient, procedure, timeline
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.rule_sets import RULE_SETS
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.events import Hold
from wardcast.record.regimens import Change, Regimen, under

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
    [(0, 25, "started at 25 mg daily"), (25, 50, "raised to 50"), (50, 50, "Continue"), (100, 50, "Reduce")],
)
def test_a_well_patient_gets_the_highest_dose_that_the_rules_allow(dose, advised, words):
    advice = advise(case(4.0, dose=dose))
    assert (daily_mg(advice.advised), advice.decided_by) == (advised, "rule set")
    assert words in advice.summary
    assert advice.details["rule_set"] == {"name": "us_label", "version": "1", "title": "US label"}
    assert advice.next_sample_at == at(48 + (24 if advised < dose else 48))


def test_the_risk_limit_decides_when_it_is_the_stricter(monkeypatch):
    events = case(4.6, dose=25)
    risks = {option.label: option.figures["hyperkalemia"] for option in advise(events).options}
    monkeypatch.setenv("WARDCAST_POTASSIUM_ADVICE_RISK", str(risks["50 mg daily"]))
    advice = advise(events)
    assert (advice.advised.label, advice.decided_by) == ("25 mg daily", "risk limit")
    assert advice.options[-1].ruled_out_by == "risk limit"


BORNE_RISK = next(o.figures["hyperkalemia"] for o in advise(case(4.9, 55, 25)).options if o.label == "25 mg daily")
TIGHT = round(0.6 * BORNE_RISK, 2)


def test_a_dose_that_the_patient_has_borne_is_kept_at_a_risk_that_would_rule_out_its_start():
    advice = advise(case(4.9, 55, 25), high_risk=TIGHT)
    assert advice.summary.startswith("Continue spironolactone at 25 mg daily")
    assert advice.details["risk_limit"] <= advice.advised.figures["hyperkalemia"] < advice.details["keep_risk_limit"]
    assert f"limit of {200 * TIGHT:g}%" in advice.summary
    assert advice.next_sample_at == at(48 + 24)


@pytest.mark.parametrize(
    ("events", "settings"),
    [
        (case(5.3, 55, 25), {}),
        (case(4.9, 55, 25), {"advice_risk": TIGHT}),
        (case(4.9, 55, 25), {"keep_risk": TIGHT}),
        ([*case(4.9, 55), order(8)], {}),
        ([*case(4.9, 55, 25), lab(-48, 5.8)], {}),
        ([*case(4.9, None, 25), lab(6, 0.9, "creatinine"), lab(48, 1.3, "creatinine")], {}),
    ],
)
def test_a_dose_is_cut_by_the_forecast_if_it_is_too_risky_untried_or_under_a_safeguard(events, settings):
    advice = advise(events, high_risk=TIGHT, **settings)
    assert (daily_mg(advice.advised) < 25, advice.decided_by) == (True, "risk limit")
    assert "US label alone would allow" in advice.summary


def test_an_options_risk_is_that_of_ordering_it():
    events = case(4.6, dose=25)
    ordered = under(timeline(events, NOW), Regimen(changes=[Change(action="set", dose=50, unit="mg")]))
    assert PotassiumMonitor().assess(ordered, 96).risk.items() <= advise(events).options[-1].figures.items()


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
        (80, [lab(49, 5.7)], NOW, "high potassium"),
        (80, [], 48 + 48, "overdue"),
        (80, [], 48 + 73, "lack of a forecast"),
        (80, [procedure(49)], NOW, "lack of a forecast"),
        (None, [], NOW, "unknown kidney function"),
        (None, [lab(-200, 80, "egfr")], NOW, "unknown kidney function"),
        (None, [lab(6, 0.7, "creatinine"), lab(48, 1.1, "creatinine")], NOW, "kidney injury"),
        (80, [lab(49, "<>4")], NOW, "unreadable"),
        (80, [order(MONTHS_AGO, drug="eplerenone")], NOW, "eplerenone"),
        (80, [patient(conditions=["Addison's disease"])], NOW, "scope"),
    ],
)
def test_a_safeguard_rules_out_every_start_and_rise(dose, egfr, more, hours, words):
    advice = advise([*case(4.0, egfr, dose), *more], hours, **RULES_ALONE)
    assert all(option.ruled_out_by for option in advice.options if daily_mg(option) > dose)
    assert advice.advised is None or daily_mg(advice.advised) <= dose
    assert words in " ".join(advice.reasons)


def test_with_no_forecast_carrying_on_is_not_advised_but_a_rule_still_stops_the_drug():
    stale = advise(case(dose=25), 48 + 73)
    assert (stale.advised, stale.next_sample_at) == (None, at(48 + 73))
    assert advise(case(6.2, dose=25), 48 + 73).advised.dose == 0


def test_under_a_measured_flag_the_advice_leads_with_the_untreated_level():
    advice = advise([*case(5.0, 40, 50), lab(49, 6.8)])
    assert advice.summary.startswith("Potassium 6.8 mmol/L needs action now. If untreated, on the planned drugs")
    assert "with usual treatment" in advice.summary
    assert (advice.advised.dose, advice.next_sample_at) == (0, at(NOW))
    assert all(next(iter(option.figures)) == "if_untreated" for option in advice.options)


def test_the_fall_expected_from_treatment_allows_no_dose():
    advice = advise(case(6.0, 80, 25), rule_set="esc", **RULES_ALONE)
    assert (advice.advised.dose, advice.decided_by) == (0, "risk limit")


@pytest.mark.parametrize("later", [lab(49, 4.0, hemolyzed=True), lab(48, 4.0), lab(49, 5.0, comparator=">")])
def test_a_doubtful_result_does_not_hide_a_higher_one(later):
    assert advise([*case(5.2), later], **RULES_ALONE).advised.dose == 0


def test_a_rise_waits_for_a_result_that_reflects_the_present_dose():
    advice = advise([*case(4.0), order(8)])
    assert (advice.advised.label, advice.decided_by) == ("25 mg daily", "safeguard")


@pytest.mark.parametrize("hours", [NOW + 90, NOW + 240])
def test_a_start_that_the_orders_put_off_is_judged_with_its_doses_in_the_forecast(hours):
    assert advise([*case(4.9), order(hours)]).options == advise(case(4.9)).options


def test_an_order_that_has_not_begun_is_judged_as_a_start():
    advice = advise([*case(5.2), order(56)], **RULES_ALONE)
    assert advice.advised.dose == 0
    assert "The orders plan 25 mg a day" in advice.summary


@pytest.mark.parametrize(
    ("doses", "present_mg"),
    [
        ([order(MONTHS_AGO, 12.5, every_hours=12)], 25),
        ([order(MONTHS_AGO, every_hours=48)], 12.5),
        ([order(MONTHS_AGO), order(MONTHS_AGO + 12, 12.5)], 37.5),
        ([order(MONTHS_AGO, end=at(40))], 0),
        ([order(MONTHS_AGO, holds=(Hold(start=at(40)),))], 0),
        ([order(MONTHS_AGO, holds=(Hold(start=at(40), end=at(100)),))], 0),
        ([order(MONTHS_AGO, holds=(Hold(start=at(40), end=at(60)),))], 25),
        ([order(MONTHS_AGO), given(8, status="not_given"), given(32, status="not_given")], 0),
        ([order(MONTHS_AGO, end=at(40)), order(56, 50)], 25),
        ([order(MONTHS_AGO, end=at(40)), order(56, 12.5)], 12.5),
        ([given(8), given(31)], 25),
        ([given(-40), given(8)], 12.5),
        ([given(-16), given(8)], 0),
        ([order(MONTHS_AGO, None)], None),
    ],
)
def test_the_present_dose_is_what_is_taken_unless_orders_have_lowered_it(doses, present_mg):
    assert advise([*case(), *doses]).details["present_daily_mg"] == present_mg


def test_an_unknown_dose_can_only_be_stopped():
    assert advise(case(dose=None)).advised is None
    assert advise(case(6.2, dose=None)).advised.dose == 0


@pytest.mark.parametrize("indication", [None, "cirrhosis", "no heart failure"])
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
    assert at(NOW) <= advice.next_sample_at <= at(NOW + 48)
    advised_mg = daily_mg(advice.advised) if advice.advised else dose
    assert advised_mg == max(daily_mg(option) for option in advice.options if not option.ruled_out_by)
    if advised_mg and advice.advised and advice.advised.figures:
        assert advice.advised.figures["hyperkalemia"] < (0.10 if advised_mg > dose else 0.20)
    if {"hyperkalemia_measured", "lab_overdue", "kidney_function_unknown", "cannot_assess"} & {
        *advice.details["flags"]
    }:
        assert advised_mg <= dose
