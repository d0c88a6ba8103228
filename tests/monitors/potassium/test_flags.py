import pytest

from tests.builders import at, encounter, given, lab, order, patient, procedure, timeline
from wardcast.monitors.potassium import qsp, response
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.events import Hold

MONITOR = PotassiumMonitor()
KIDNEYS = lab(0, 90, "egfr")
LONG_AGO = -24 * 30


def assess(events, hours, horizon=24, monitor=MONITOR):
    return monitor.assess(timeline(events, hours), horizon, "adaptive")


def flags(events, hours, **options):
    return {flag.code: flag for flag in assess(events, hours, **options).flags}


def measured(*results):
    return {code: flag.severity for code, flag in flags(results, 12).items() if code.endswith("_measured")}


@pytest.mark.parametrize(
    ("value", "side", "severity"),
    [
        *[(value, None, None) for value in (5.5, 3.5, "<6.0", ">3.0")],
        *[(value, "hyper", "warning") for value in (5.51, 5.9, ">5.5")],
        *[(value, "hyper", "critical") for value in (6.0, ">6.5", "GREATER THAN 10", 14)],
        *[(value, "hypo", "warning") for value in (3.2, 3.0, "<3.3")],
        *[(value, "hypo", "info") for value in (3.4, 3.3, "<3.5")],
        *[(value, "hypo", "critical") for value in (2.9, "<3.0", 1.0)],
    ],
)
def test_a_measured_flag_follows_the_limits_exactly(value, side, severity):
    assert measured(lab(6, value)) == ({f"{side}kalemia_measured": severity} if side else {})


@pytest.mark.parametrize("doubt", [{"hemolyzed": True}, {"status": "preliminary"}])
def test_a_doubtful_result_raises_a_flag_but_never_clears_or_softens_one(doubt):
    assert "repeat" in flags([lab(6, 5.8, **doubt)], 7)["hyperkalemia_measured"].message
    for later in (4.2, 5.6):
        assert measured(lab(0, 6.4), lab(6, later, **doubt)) == {"hyperkalemia_measured": "critical"}
    assert measured(lab(0, 3.2), lab(6, 5.7, **doubt)).keys() == {"hyperkalemia_measured", "hypokalemia_measured"}
    assert measured(lab(0, 6.4, **doubt), lab(6, 4.2)) == {}


def test_an_open_ended_or_implausible_result_does_not_clear_a_high():
    assert measured(lab(0, 6.4), lab(6, ">5.0")) == {"hyperkalemia_measured": "critical"}
    assert "hyperkalemia_measured" in measured(lab(0, 6.4), lab(6, 1.0))
    assert measured(lab(0, 6.4), lab(6, "<5.0")) == {}


def test_of_two_results_from_one_minute_the_worse_counts():
    assert measured(lab(6, 6.1, "potassium_blood_gas"), lab(6.01, 4.9)) == {"hyperkalemia_measured": "critical"}
    assert measured(lab(6, 3.2), lab(6, 3.9, "potassium_blood_gas")) == {"hypokalemia_measured": "warning"}
    assert assess([lab(6, 3.2), lab(6, 3.9)], 7).latest.value == 3.2


def test_a_measured_flag_stands_beside_cannot_assess_however_old():
    answer = assess([lab(0, 6.2)], 24 * 400)
    assert [flag.code for flag in answer.flags][:2] == ["hyperkalemia_measured", "cannot_assess"]
    assert (answer.trajectory, answer.risk, answer.peak) == ([], None, None)


@pytest.mark.parametrize(
    ("events", "hours", "withheld"),
    [
        ([], 0, True),
        ([lab(0, 4.2)], 72, False),
        ([lab(0, 4.2)], 72.1, True),
        ([lab(0, 12)], 1, True),
        ([lab(0, 4.2, reported_at=at(3))], 2, True),
        ([lab(0, 4.2), procedure(2)], 3, True),
        ([lab(0, 4.2), procedure(2)], 1, False),
        ([lab(3, 4.2), procedure(2, end=at(6))], 7, True),
        ([lab(7, 4.2), procedure(2, end=at(6))], 8, True),
        ([lab(10, 4.2), procedure(2, end=at(6))], 11, False),
    ],
)
def test_there_is_no_trajectory_without_a_recent_result_clear_of_dialysis(events, hours, withheld):
    answer = assess(events, hours)
    assert any(flag.code == "cannot_assess" for flag in answer.flags) == withheld
    assert len(answer.trajectory) == (0 if withheld else 25)


def test_a_failed_solve_withholds_the_forecast_and_keeps_the_posterior(monkeypatch):
    def fail(*_, **__):
        raise qsp.SolverError(qsp.Outcome.NOT_CONVERGED)

    monkeypatch.setattr(response, "qsp_response", fail)
    assert "hyperkalemia_measured" in flags([lab(0, 6.2), order(-8)], 7)
    answer = assess([lab(0, 4.2), order(8)], 7)
    assert "could not be solved" in next(flag.message for flag in answer.flags if flag.code == "cannot_assess")
    assert answer.posterior.results_fitted == 1


def test_unknown_kidney_function_is_flagged_on_a_raising_drug_and_widens_the_interval():
    events = [lab(160, 4.2), KIDNEYS, order(LONG_AGO)]
    known, unknown = assess(events, 168), assess(events, 168.01)
    assert ([flag.code for flag in known.flags], [flag.code for flag in unknown.flags]) == (
        [],
        ["kidney_function_unknown"],
    )
    assert unknown.trajectory[0].upper > known.trajectory[0].upper + 0.01
    assert flags([lab(160, 4.2)], 161) == {}


INSULIN = given(1, 10, "insulin", unit="IU", route="iv")


@pytest.mark.parametrize(
    ("events", "raised"),
    [
        ([INSULIN, lab(3, 5.0)], True),
        ([INSULIN, lab(3, 5.0), lab(7, 5.0)], True),
        ([INSULIN, lab(3, 5.0), lab(8, 5.0)], False),
        ([INSULIN, lab(3, 5.0), lab(8, 5.0, hemolyzed=True)], True),
        ([INSULIN, lab(3, 5.8)], False),
        ([INSULIN.changed(route="subcutaneous"), lab(3, 5.0)], False),
        ([lab(3, 5.0)], False),
    ],
)
def test_a_high_cleared_just_after_treatment_asks_for_a_recheck(events, raised):
    assert ("recheck_rebound" in flags([lab(0, 6.5), *events], 12)) == raised


def test_an_unreadable_result_is_flagged_until_a_later_one_is_read():
    events = [lab(0, 4.2), lab(6, "<>4")]
    assert '"<>4"' in flags(events, 7)["result_unreadable"].message
    assert "result_unreadable" not in flags([*events, lab(8, 4.1)], 9)


@pytest.mark.parametrize(
    ("second", "doubled"),
    [
        (order(24, 50), True),
        (order(60, 50), True),
        (order(24, 50, replaces="O1"), False),
        (order(24, 50, end=at(26)), False),
        (order(24, 50, route="iv"), False),
        (order(24, 50, as_needed=True), False),
        (order(24, 50, holds=(Hold(start=at(25)),)), False),
        (order(24, 50, "eplerenone"), False),
    ],
)
def test_overlapping_orders_of_one_drug_and_route_are_duplicates(second, doubled):
    assert ("duplicate_order" in flags([lab(29, 4.2), order(0, id="O1", route="oral"), second], 30)) == doubled


@pytest.mark.parametrize(("later", "doubled"), [(["20:00"], False), (["08:00", "20:00"], True)])
def test_a_morning_order_and_an_evening_order_are_no_duplicates(later, doubled):
    orders = [order(0, every_hours=None, times_of_day=times) for times in (["08:00"], later)]
    assert ("duplicate_order" in flags([lab(29, 4.2), *orders], 30)) == doubled


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([patient(age_years=17)], "age under 18"),
        ([lab(1, 14, "egfr")], "eGFR below 15"),
        ([procedure(-24)], "dialysis"),
        ([order(0, 75, every_hours=12)], "above 100 mg"),
        ([given(0, 100), given(1, 100)], "above 100 mg"),
        ([order(0, None)], "unknown dose"),
        ([patient(conditions=("Addison's disease",))], "addison"),
        ([patient(conditions=("Tumour lysis syndrome", "asthma"))], "case: tumour lysis syndrome."),
        ([patient(age_years=18, conditions=("asthma",)), lab(1, 15, "egfr"), order(0, 50, every_hours=12)], None),
        ([given(-23, 100), given(0, 100), encounter(-30)], None),
    ],
)
def test_the_scope_flag_names_its_reason(events, reason):
    flag = flags([lab(0, 4.2), KIDNEYS, *events], 2).get("outside_model_scope")
    assert flag is None if reason is None else reason in flag.message


@pytest.mark.parametrize(("drug", "caveat"), [("furosemide", True), ("ramipril", True), ("eplerenone", False)])
def test_the_scope_flag_opens_an_alert_only_on_a_potassium_sparing_drug(drug, caveat):
    assert flags([lab(0, 4.2), lab(0, 12, "egfr"), order(0, 5, drug)], 2)["outside_model_scope"].caveat == caveat


def salt(hours, meq, **fields):
    return given(hours, meq, "potassium_chloride", unit="mEq", **fields)


@pytest.mark.parametrize(
    ("events", "raised"),
    [
        ([salt(1, 120)], True),
        ([salt(hours, 10, route="iv") for hours in range(1, 24, 2)], True),
        ([salt(1, 120, route="iv", end=at(25))], True),
        ([order(1, 3, "potassium_chloride", unit="g", every_hours=8, end=at(25))], True),
        ([salt(1, 60), salt(9, 60), lab(10, 4.0)], True),
        ([salt(1, 120), lab(10, 4.0, hemolyzed=True)], True),
        ([salt(1, 120), lab(10, 4.0)], False),
        ([salt(1, 120), lab(0.5, 3.2)], False),
        ([salt(1, 120), lab(1, 30, "egfr")], False),
        ([salt(1, 60), salt(25, 60)], False),
        ([salt(1, 120, route="iv", end=at(49))], False),
    ],
)
def test_a_days_load_of_potassium_in_kidney_failure_is_flagged_until_a_result_shows_it(events, raised):
    rule_alone = PotassiumMonitor(PotassiumSettings(high_risk=0.99))
    flag = flags([lab(0, 4.0), lab(0, 29, "egfr"), *events], 40, monitor=rule_alone).get("hyperkalemia_predicted")
    assert "rests on a rule" in flag.message if raised else flag is None


def test_the_predicted_flag_looks_a_week_past_a_start_or_a_rise_and_says_so():
    history = [lab(-24, 4.7), lab(0, 4.7), lab(0, 30, "egfr"), order(LONG_AGO, 25, id="O1")]
    raised = assess([*history, order(30, 100, replaces="O1")], 1)
    assert raised.risk["hyperkalemia"] < 0.1 <= raised.details["look_ahead"]["hyperkalemia"]
    assert (raised.details["look_ahead"]["hours"], len(raised.trajectory)) == (197, 25)
    assert any("168 h past" in flag.message for flag in raised.flags)
    for dose in (25, 12.5):
        assert "look_ahead" not in assess([*history, order(30, dose, replaces="O1")], 1).details


def test_a_short_horizon_hides_no_flag():
    events = [lab(0, 4.9), lab(0, 20, "egfr"), given(3, 120, "potassium_chloride", unit="mEq")]
    assert "hyperkalemia_predicted" in flags(events, 1, horizon=1)


@pytest.mark.parametrize(("value", "lingers"), [(5.5, True), (5.4, True), (5.3, False)])
def test_an_alert_lingers_while_a_result_hovers_at_the_limit(value, lingers):
    assert ("hyperkalemia_measured" in assess([lab(0, 5.6), lab(6, value)], 7).lingering) == lingers


def test_a_predicted_alert_lingers_until_the_risk_has_clearly_eased():
    events = [lab(0, 5.0), KIDNEYS]
    risk = assess(events, 1).risk["hyperkalemia"]
    for limit, state in [(risk, "raised"), (1.2 * risk, "lingering"), (2 * risk, "closed")]:
        answer = assess(events, 1, monitor=PotassiumMonitor(PotassiumSettings(high_risk=limit)))
        assert bool(answer.flags) == (state == "raised")
        assert ("hyperkalemia_predicted" in answer.lingering) == (state == "lingering")
    assert "hyperkalemia_predicted" in assess(events, 100).lingering


def test_a_site_sets_thresholds_in_its_environment(monkeypatch):
    monkeypatch.setenv("WARDCAST_POTASSIUM_HIGH", "5.0")
    answer = assess([lab(0, 5.2)], 1, monitor=PotassiumMonitor())
    assert (answer.flags[0].code, answer.limits.high) == ("hyperkalemia_measured", 5.0)
    assert answer.risk["hyperkalemia"] > assess([lab(0, 5.2)], 1).risk["hyperkalemia"]
    monkeypatch.setenv("WARDCAST_POTASSIUM_HIGH", "6.5")
    with pytest.raises(ValueError, match="must rise in that order"):
        PotassiumMonitor()


@pytest.mark.parametrize(
    ("events", "is_plain"),
    [
        ([KIDNEYS, lab(6, 3.1)], True),
        ([KIDNEYS, lab(6, 3.1, status="preliminary")], False),
        ([lab(0, 14, "egfr"), lab(6, 3.1)], False),
        ([KIDNEYS, lab(0, 5.8), lab(6, 3.1)], False),
    ],
)
def test_a_low_does_not_say_to_replace_where_the_plan_would_give_none(events, is_plain):
    assert flags(events, 12)["hypokalemia_measured"].message.startswith("Replace potassium") == is_plain


@pytest.mark.parametrize(
    ("results", "hours", "is_overdue"),
    [([], 2, False), ([], 4, True), ([lab(0, 4.4)], 47, False), ([lab(0, 4.4)], 49, True)],
)
def test_an_insulin_infusion_needs_a_potassium(results, hours, is_overdue):
    events = [encounter(0), order(1, 6, "insulin", unit="IU", route="iv", every_hours=1), *results]
    assert ("lab_overdue" in flags(events, hours)) == is_overdue


@pytest.mark.parametrize("between", [lab(3, 7.6, hemolyzed=True), lab(3, 5.7)])
def test_an_unexplained_fall_is_found_across_another_high(between):
    events = [lab(0, 27, "egfr"), lab(1, 6.6), between, lab(5, 4.2)]
    assert flags(events, 6)["hyperkalemia_measured"].title.startswith("Potassium 6.6 mmol/L, then 4.2")
    assert "hyperkalemia_measured" not in flags([*events, lab(6, 4.3)], 7)


def test_a_hemolysed_low_is_lower_still():
    message = flags([lab(1, 2.3, hemolyzed=True)], 2)["hypokalemia_measured"].message
    assert message.startswith("Assess the patient now")
    assert "lower still" in message
    assert "before replacing" not in message
