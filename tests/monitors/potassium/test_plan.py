from functools import cache

import pytest
from hypothesis import example, settings
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import at, encounter, given, lab, order, patient, procedure, timeline
from wardcast.errors import InputError
from wardcast.monitors.engine.lockstep import finished
from wardcast.monitors.engine.plan import plan_in_steps
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.protocol import SHIPPED
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.events import Hold
from wardcast.record.regimens import Regimen, under
from wardcast.record.state import ClinicalState
from wardcast.record.testing import soonest

NOW = 50
MONTHS_AGO = 8 - 24 * 60
BANDS = [(2.5, 80, 120), (3.0, 60, 100), (3.5, 40, 60), (4.0, 20, 40)]


@cache
def monitor(**site):
    return PotassiumMonitor(PotassiumSettings(**site))


def case(*potassium, egfr=80, **facts):
    """A result a day, the last 2 h ago."""
    results = [lab(48 - 24 * days, value) for days, value in enumerate(reversed(potassium))]
    kidneys = [lab(48, egfr, "egfr")] if egfr else []
    return [patient(**{"age_years": 70, "sex": "male"} | facts), encounter(-30), *results, *kidneys]


def regular(drug, dose, **fields):
    """Taken for months, and ordered again on admission."""
    return [order(MONTHS_AGO, dose, drug, **fields), order(-16, dose, drug, **fields)]


def kcl(hours, dose, **fields):
    return order(hours, dose, "potassium_chloride", unit="mmol", **fields)


def insulin():
    return order(40, 6, "insulin", unit="IU", route="iv", every_hours=1)


def plan_at(state, **site):
    state, one = ClinicalState.of(state), monitor(**site)
    return finished(plan_in_steps({"potassium": one}, state, {"potassium": one.assess(state)}))


def plan(events, hours=NOW, **site):
    return plan_at(timeline(events, hours), **site)


def actions(made, kinds, about=""):
    found = (step.action for step in made.steps if step.action.action in kinds.split())
    return [action for action in found if about in (action.drug or action.analyte or "")]


def mmol(made, salt="potassium"):
    return sum(action.dose * action.doses for action in actions(made, "give", salt))


def cuts(made):
    return [(action.action, action.drug) for action in actions(made, "stop hold switch reduce")]


def retest(made):
    return actions(made, "test", "potassium")[0].due_at


@pytest.mark.parametrize(
    ("level", "least", "most", "route", "hours"),
    [(3.4, 40, 60, "oral", 24), (3.0, 40, 60, "oral", 24), (2.9, 60, 100, "oral", 12), (2.4, 80, 120, "iv", 4)],
)
def test_a_low_gets_its_bands_amount_route_and_retest(level, least, most, route, hours):
    made = plan(case(3.8, level))
    assert least <= mmol(made) <= most
    assert actions(made, "give")[0].route == route
    assert retest(made) <= at(48 + hours)
    assert ("ECG" in made.summary, bool(actions(made, "escalate"))) == (level < 3.0, level < 2.5)
    assert actions(made, "test", "magnesium")


def test_the_forecast_picks_more_for_a_lower_level_in_one_band():
    assert (mmol(plan(case(3.4, 3.4))), mmol(plan(case(3.0, 3.0)))) == (40, 60)


def test_the_forecast_picks_no_amount_that_risks_a_high():
    assert mmol(plan(case(3.3), high=3.6)) == 0
    assert mmol(plan(case(2.9), high=3.5, low=3.4)) == 20


def test_the_target_is_higher_for_a_patient_at_risk():
    assert mmol(plan(case(3.7))) == 0
    assert 20 <= mmol(plan([*case(3.7), *regular("digoxin", 0.125)])) <= 40


@pytest.mark.parametrize(
    "events",
    [
        case(3.2, egfr=29),
        case(3.2, egfr=None),
        [*case(3.2, egfr=None), lab(6, 0.7, "creatinine"), lab(48, 1.1, "creatinine")],
        [*case(3.2), *regular("amiloride", 5)],
    ],
)
def test_the_amount_is_halved_where_potassium_is_kept_in(events):
    assert 20 <= mmol(plan(events)) <= 30


@pytest.mark.parametrize(("level", "amount"), [(3.0, 0), (2.9, 20), (2.3, 20)])
def test_in_kidney_failure_or_just_after_a_high_at_most_one_dose_is_given(level, amount):
    assert mmol(plan(case(level, egfr=14))) == amount
    assert mmol(plan([*case(level), lab(30, 5.8)])) == amount


@pytest.mark.parametrize("level", [3.2, 2.3])
def test_on_long_term_dialysis_the_renal_team_decides(level):
    made = plan([*case(level, conditions=["hemodialysis"]), lab(48, 0.4, "magnesium")])
    assert not actions(made, "give")
    assert "renal team" in made.summary
    assert ("Assess the patient now" in made.summary) == (level < 2.5)


@pytest.mark.parametrize(
    ("more", "least", "most"),
    [
        ([given(49, 40, "potassium_chloride", unit="mmol")], 20, 60),
        ([kcl(49, 20, every_hours=4, end=at(60))], 0, 0),
        ([kcl(44, 20, every_hours=4, end=at(63))], 0, 0),
        ([kcl(-20, 20, every_hours=12)], 60, 100),
        ([kcl(-20, 20, every_hours=12, end=at(49)), kcl(52, 20, every_hours=12)], 60, 100),
        ([kcl(-20, 40, every_hours=6)], 10, 40),
    ],
)
def test_only_potassium_that_is_new_since_the_sample_is_subtracted(more, least, most):
    assert least <= mmol(plan([*case(3.3, 2.7), *more])) <= most


def test_the_next_dose_by_mouth_keeps_its_distance_from_the_last():
    [dose] = actions(plan([*case(2.7), given(49, 20, "potassium_chloride", unit="mmol")]), "give")
    assert (dose.due_at, "from 4 Mar 05:00" in dose.text) == (at(53), True)


def test_a_new_infusion_waits_for_one_that_is_running():
    running = given(49.5, 10, "potassium_chloride", unit="mmol", route="iv", end=at(50.5))
    assert actions(plan([*case(2.3), running]), "give")[0].due_at >= at(50.5)


def test_on_an_insulin_infusion_the_insulin_waits_for_potassium_by_vein():
    under_the_skin = order(0, 20, "insulin", unit="IU", route="subcutaneous", id="basal")
    made = plan([*case(5.8, 3.2), lab(44, 5.6), insulin(), under_the_skin])
    assert cuts(made) == [("hold", "insulin")]
    assert "basal" not in actions(made, "hold")[0].order_ids
    assert (actions(made, "give")[0].route, mmol(made) >= 40, retest(made)) == ("iv", True, at(50))
    assert actions(made, "test", "glucose")[0].every_hours == 1


def test_held_insulin_keeps_its_rules_until_it_can_resume():
    held = [*case(5.8, 3.1), *plan([*case(5.8, 3.1), insulin()]).orders]
    still_low = plan([*held, lab(60, 3.3)], 61)
    assert (actions(still_low, "give")[0].route, retest(still_low)) == ("iv", at(62))
    assert "Keep insulin held" in still_low.summary
    assert "can resume" in plan([*held, lab(60, 3.5)], 61).summary


def test_a_supplement_is_stopped_in_a_steep_rise_before_the_level_is_high():
    assert cuts(plan([*case(4.2, 4.8), kcl(-20, 20)])) == [("stop", "potassium_chloride")]
    assert cuts(plan([*case(3.6, 4.2), kcl(-20, 20)])) == []


def test_to_hold_a_combination_names_its_other_drug():
    [hold] = actions(plan([*case(6.1), *regular("lisinopril/hydrochlorothiazide", 20)]), "hold")
    assert "hydrochlorothiazide" in hold.reason


def test_the_diuretic_that_causes_a_low_is_named_and_a_binder_is_held():
    made = plan([*case(3.2), *regular("furosemide", 80), *regular("patiromer", 8.4, unit="g")])
    assert "furosemide" in made.summary
    assert cuts(made) == [("hold", "patiromer")]


@pytest.mark.parametrize(
    ("level", "egfr", "route", "a_day"), [(0.69, 80, "oral", 20), (0.49, 80, "iv", 20), (0.49, 25, "iv", 10)]
)
def test_magnesium_is_replaced_with_the_potassium(level, egfr, route, a_day):
    [dose] = actions(plan([*case(3.2, egfr=egfr), lab(48, level, "magnesium")]), "give", "magnesium")
    assert (dose.route, dose.dose * 24 / (dose.every_hours or 24)) == (route, a_day)


@pytest.mark.parametrize("condition", ["myasthenia gravis", "second degree AV block"])
def test_magnesium_is_referred_where_it_is_dangerous(condition):
    made = plan([*case(3.2, conditions=[condition]), lab(48, 0.4, "magnesium")])
    assert (mmol(made, "magnesium"), mmol(made) > 0, len(actions(made, "escalate"))) == (0, True, 1)


@pytest.mark.parametrize(
    ("events", "hours", "words"),
    [
        (case(3.1, age_years=9), NOW, "child"),
        (case(3.1), 48 + 73, "too long ago"),
        ([*case(4.0), lab(49, 3.1, status="preliminary")], NOW, "preliminary"),
        ([*case(3.1), procedure(48.5, end=at(49.5))], NOW, "dialysis since"),
    ],
)
def test_with_no_dose_a_plan_says_why_and_what_to_test(events, hours, words):
    made = plan(events, hours)
    assert not actions(made, "give start raise")
    assert words in made.summary
    assert actions(made, "test", "potassium")


def test_a_doubtful_emergency_is_escalated_and_repeated_and_its_causes_are_only_held():
    drugs = [*regular("spironolactone", 25), *regular("naproxen", 500)]
    made = plan([*case(5.4, indication="heart_failure"), *drugs, lab(49, 7.2, status="preliminary")])
    assert [step.action.action for step in made.steps[:2]] == ["escalate", "test"]
    assert sorted(cuts(made)) == [("hold", "naproxen"), ("hold", "spironolactone")]
    assert (retest(made), actions(made, "continue")) == (at(NOW), [])


def test_no_dose_is_continued_on_a_doubtful_high():
    events = [*case(5.4, indication="heart_failure"), *regular("spironolactone", 25)]
    assert actions(plan(events), "continue")
    assert not actions(plan([*events, lab(49, 5.9, hemolyzed=True)]), "continue stop")


def test_a_doubtful_critical_low_holds_an_insulin_infusion():
    assert cuts(plan([*case(4.1), insulin(), lab(49, 2.6, status="preliminary")])) == [("hold", "insulin")]


def test_insulin_that_is_held_before_it_begins_keeps_its_rules():
    state = timeline([*case(2.9), order(51, 6, "insulin", unit="IU", route="iv", every_hours=1)], NOW)
    again = plan_at(under(state, Regimen(orders=tuple(plan_at(state).orders))))
    assert "Keep insulin held" in again.summary
    assert retest(again) == at(50)


@pytest.mark.parametrize(
    ("events", "amount"),
    [
        ([*case(2.2), kcl(58, 40, every_hours=12, route="oral")], 40),
        ([*case(2.2), kcl(58, 40, every_hours=4, route="oral")], 20),
        ([*case(2.2), kcl(58, 40, every_hours=12, route="iv", over_hours=4)], 0),
        ([*case(3.1), insulin(), kcl(60, 40, every_hours=None, route="oral")], 20),
    ],
)
def test_tablets_due_after_the_retest_do_not_take_the_place_of_potassium_by_vein(events, amount):
    made = plan(events)
    assert mmol(made) == amount
    assert all(dose.route == "iv" for dose in actions(made, "give"))


@pytest.mark.parametrize(("drug", "amount"), [("magnesium_oxide", 20), ("magnesium_sulfate", 0)])
def test_only_magnesium_by_vein_counts_against_a_dose_by_vein(drug, amount):
    made = plan([*case(4.2), lab(48, 0.25, "magnesium"), given(49, 20, drug, unit="mmol")])
    assert (mmol(made, "magnesium"), "no more magnesium" in made.summary) == (amount, not amount)


@pytest.mark.parametrize(
    ("events", "start", "is_held"),
    [
        (case(2.8, egfr=11), 51, False),
        (case(2.8, egfr=11), 49, True),
        (case(3.3, egfr=11), 51, True),
        (case(3.2, conditions=["hemodialysis"]), 51, True),
    ],
)
def test_in_kidney_failure_an_ordered_course_is_cut_to_what_the_protocol_allows(events, start, is_held):
    made = plan([*events, kcl(start, 20, every_hours=4, end=at(64))])
    assert (bool(cuts(made)), "to 20 mmol in all" in made.summary, mmol(made)) == (is_held, not is_held, 0)


def test_a_doubtful_emergency_outweighs_an_earlier_low():
    made = plan([*case(2.8), kcl(-20, 40, every_hours=12), lab(49, 6.8, status="preliminary")])
    assert (mmol(made), cuts(made)) == (0, [("hold", "potassium_chloride")])


def test_an_extra_dose_counts_beside_a_standing_supplement():
    assert mmol(plan([*case(3.5, 3.3), kcl(-14, 20), given(49, 40, "potassium_chloride", unit="mmol")])) == 0


def test_doses_on_top_of_a_standing_supplements_count_though_they_are_its_size():
    doses = [given(hours, 20, "potassium_chloride", unit="mmol") for hours in (47, 48.5, 49.5)]
    assert mmol(plan([*case(3.5, 3.3), kcl(-25, 20), *doses])) == 0


def test_on_dialysis_potassium_that_is_ordered_for_a_severe_low_is_not_held():
    assert not cuts(plan([*case(2.3, conditions=["hemodialysis"]), kcl(51, 10, every_hours=1, end=at(55))]))


@pytest.mark.parametrize(("before", "is_held"), [(4.0, True), (5.8, False)])
def test_a_doubtful_critical_low_holds_a_binder_unless_a_high_stands(before, is_held):
    made = plan([*case(before), *regular("patiromer", 8.4, unit="g"), lab(49, 2.6, status="preliminary")])
    assert (("hold", "patiromer") in cuts(made)) == is_held


def test_insulin_that_was_not_held_for_a_low_is_not_resumed():
    assert "resume" not in plan([*case(4.6, 4.3), insulin().changed(holds=[Hold(start=at(49))])]).summary


def test_an_ace_inhibitor_that_is_still_on_hold_is_named_once_potassium_is_normal():
    held = order(-16, 5, "ramipril", holds=[Hold(start=at(25))])
    assert "Review ramipril, which is still on hold" in plan([*case(5.9, 4.3), held]).summary
    assert "still on hold" not in plan([*case(5.9, 5.4), held]).summary


def test_a_charted_infusion_that_still_runs_is_stopped():
    running = given(46, 80, "potassium_chloride", unit="mmol", route="iv", end=at(54))
    assert ("stop", "potassium_chloride") in cuts(plan([*case(6.4), running]))


def test_a_childs_plan_holds_the_causes_of_an_emergency_and_names_those_of_a_low():
    assert cuts(plan([*case(6.8, age_years=9), *regular("enalapril", 5)])) == [("hold", "enalapril")]
    assert "Review insulin" in plan([*case(2.6, age_years=9), insulin()]).summary


@pytest.mark.parametrize(("weight", "doses"), [(8, False), (45, True), (None, True)])
def test_a_patient_with_no_age_who_is_too_light_for_an_adult_gets_no_dose(weight, doses):
    assert bool(mmol(plan(case(2.8, age_years=None, weight_kg=weight)))) == doses


def test_periodic_paralysis_gets_one_dose_before_a_retest():
    assert mmol(plan(case(2.0, conditions=["thyrotoxic periodic paralysis"]))) == 20


@pytest.mark.parametrize(
    ("condition", "starts"),
    [
        ("spironolactone allergy", False),
        ("allergic reaction to Aldactone", False),
        ("intolerant of eplerenone", True),
        ("penicillin allergy", True),
    ],
)
def test_no_mra_is_started_against_a_recorded_intolerance(condition, starts):
    made = plan(case(4.2, 4.2, indication="heart_failure", conditions=[condition]))
    assert bool(actions(made, "start")) == starts


def test_a_high_dose_for_aldosteronism_is_not_cut_to_that_for_heart_failure():
    assert not cuts(
        plan([*case(3.9, conditions=["heart failure", "primary aldosteronism"]), *regular("spironolactone", 100)])
    )


def test_two_potassium_sparing_drugs_are_named_however_long_they_were_tolerated():
    made = plan([*case(4.6, 4.6), *regular("spironolactone", 25), *regular("amiloride", 5)])
    assert "Review amiloride and spironolactone" in made.summary


@pytest.mark.parametrize("level", [2.3, 6.3])
def test_an_emergency_at_home_is_sent_to_hospital(level):
    assert "to hospital" in plan([*case(level), encounter(49, "discharge")]).summary
    assert "to hospital" not in plan(case(level)).summary


def test_a_rise_at_home_waits_for_a_creatinine_that_is_as_fresh_as_the_potassium():
    person, months = patient(age_years=60, sex="male", indication="heart_failure"), -24 * 150
    made = plan([person, order(2 * months), lab(months, 4.3), lab(months, 0.9, "creatinine"), lab(48, 4.3)])
    assert "Test creatinine before the new dose" in made.summary


EVERY_CAUSE = [
    *regular("ramipril", 10),
    *regular("spironolactone", 25),
    order(20, 160, "trimethoprim", every_hours=12),
    order(20, 400, "ibuprofen", every_hours=8, as_needed=True),
    kcl(20, 20),
]
CHEAP = [("stop", "potassium_chloride"), ("stop", "ibuprofen"), ("switch", "trimethoprim")]


@pytest.mark.parametrize(
    ("level", "further"),
    [(5.3, []), (5.6, [("reduce", "spironolactone")]), (6.0, [("hold", "spironolactone"), ("hold", "ramipril")])],
)
def test_the_cheapest_cause_of_a_high_goes_first(level, further):
    made = plan([*case(4.8, level, indication="heart_failure"), *EVERY_CAUSE])
    assert cuts(made) == [*CHEAP, *further]
    assert (made.steps[0].action.action == "escalate") == (level >= 6)
    assert retest(made) <= at(48 + (2 if level >= 6 else 24))


def test_the_ace_inhibitor_goes_only_when_the_rest_is_not_enough():
    assert cuts(plan([*case(5.7), *regular("ramipril", 10)])) == [("hold", "ramipril")]
    assert cuts(plan([*case(5.2, 5.2), *regular("ramipril", 10)])) == []
    slight = [*regular("ramipril", 10), order(47, 200, "ibuprofen")]
    assert cuts(plan([*case(5.6), *slight])) == [("stop", "ibuprofen")]
    assert cuts(plan([*case(5.9), *slight])) == [("stop", "ibuprofen"), ("hold", "ramipril")]


@pytest.mark.parametrize(("creatinine", "level", "held"), [(1.5, 5.0, 0), (1.5, 5.1, 2), (2.0, 4.2, 2)])
def test_a_kidney_injury_holds_the_mra_and_the_arb(creatinine, level, held):
    kidneys = [lab(6, 0.9, "creatinine"), lab(48, creatinine, "creatinine")]
    drugs = [*regular("losartan", 50), *regular("spironolactone", 25)]
    assert len(cuts(plan([*case(level, egfr=None, indication="heart_failure"), *kidneys, *drugs]))) == held


def test_an_infusion_that_is_too_fast_is_slowed_to_a_safe_rate():
    state = timeline([*case(3.6), kcl(51, 40, route="iv", every_hours=None, over_hours=1)], NOW)
    made = plan_at(state)
    assert actions(made, "reduce")[0].over_hours == 4
    assert monitor().hazards(under(state, Regimen(orders=tuple(made.orders)))) == []


def test_an_mra_is_not_started_on_top_of_a_replacement():
    made = plan(case(3.2, indication="heart_failure"))
    assert (actions(made, "start"), made.opportunity.change) == ([], "start")
    assert actions(plan(case(4.2, indication="heart_failure")), "start", "spironolactone")


def test_a_settled_patient_has_nothing_to_change():
    assert plan([*case(4.2, 4.2), *regular("ramipril", 5)]).summary.startswith("Nothing to change.")


def listed(made):
    """When each analyte is due, in hours, among the plan's retests."""
    hours = lambda test: (test.due_at - at(0).timestamp()) / 3600  # noqa: E731
    return {test.analyte: hours(test) for test in soonest(list(made.retests))}


@pytest.mark.parametrize(
    ("events", "due"),
    [
        ([*case(3.2), lab(48, 0.6, "magnesium")], {"potassium": 72, "magnesium": 120}),
        (case(2.4), {"potassium": 52}),
        (case(6.1), {"potassium": 50, "creatinine": 72}),
        (case(5.7, egfr=None), {"potassium": 72, "creatinine": 48}),
        (case(6.5, 4.9), {"potassium": 72}),
        ([*case(5.4, 4.4), insulin()], {"potassium": 52}),
        ([*case(4.4, 4.4), insulin()], {"potassium": 72}),
        (case(4.2, indication="heart_failure"), {}),
    ],
)
def test_the_tests_that_a_result_calls_for_are_due_whether_or_not_the_plan_is_followed(events, due):
    assert listed(plan(events)) == due


@pytest.mark.parametrize(("level", "stops"), [(3.9, False), (4.0, True)])
def test_the_rest_of_a_course_is_stopped_once_the_retest_is_replete(level, stops):
    low = [*case(2.4), kcl(-20, 10, id="standing")]
    made = plan([*low, *plan(low).orders, lab(54, level)], 55)
    assert [len(each.order_ids) for each in actions(made, "stop")] == [1] * stops
    assert all("standing" not in each.order_ids for each in actions(made, "stop"))
    assert retest(made) <= at(54 + 24)


def test_a_days_potassium_that_was_not_begun_for_a_low_goes_on():
    assert cuts(plan([*case(4.1, 4.2), kcl(40, 20, every_hours=8, end=at(64))])) == []


def test_insulin_does_not_wait_for_potassium_that_nobody_is_asked_for():
    events = [*case(3.1, egfr=12), insulin()]
    assert "renal team" in plan([*events, *plan(events).orders]).summary


def test_an_emergency_that_insulin_has_only_hidden_still_holds_its_causes():
    drugs = [*regular("spironolactone", 25), *regular("ramipril", 5)]
    events = [*case(5.2, indication="heart_failure"), lab(45, 6.6), *drugs]
    shifted = plan([*events, given(46, 10, "insulin", unit="IU", route="iv")])
    assert cuts(shifted) == [("hold", "spironolactone"), ("hold", "ramipril")]
    assert (cuts(plan(events)), "Review spironolactone" in plan(events).summary) == ([], True)


def test_an_mra_that_is_cut_at_home_is_retested_within_a_week():
    facts = patient(age_years=70, sex="male", indication="heart_failure")
    events = [facts, order(MONTHS_AGO, 50, "eplerenone"), lab(48, 5.5), lab(48, 70, "egfr")]
    made = plan(events)
    assert (cuts(made), retest(made)) == ([("reduce", "eplerenone")], at(48 + 7 * 24))
    ordered = plan_at(under(timeline(events, NOW), Regimen(orders=tuple(made.orders))))
    assert listed(ordered).keys() == {"potassium", "creatinine"}
    assert retest(ordered) <= at(NOW + 8 * 24)


@pytest.mark.parametrize(("condition", "starts"), [("pregnant", False), ("pregnancy test negative", True)])
def test_no_mra_is_started_in_pregnancy(condition, starts):
    assert bool(actions(plan(case(4.2, indication="heart_failure", conditions=[condition])), "start")) == starts


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([*case(4.7), *regular("finerenone", 10)], "Nothing to change. No indication is on record"),
        (case(3.2, age_years=None), "No age is on record"),
        ([*case(4.0, indication="heart_failure"), kcl(-20, 20)], "Review potassium chloride 20 mmol daily"),
    ],
)
def test_a_plan_says_what_it_assumed_and_what_to_weigh(events, words):
    assert words in plan(events).summary


def test_a_supplement_on_which_the_level_fell_does_not_lift_the_untreated_line():
    def fourth_day(*events):
        return monitor().assess(timeline(list(events), NOW), 96).trajectory[-1].median

    fell, standing = case(3.6, 3.2, 2.8), kcl(-20, 20, every_hours=12)
    ended = kcl(-20, 20, every_hours=12, end=at(NOW))
    assert fourth_day(*fell, standing) == pytest.approx(2.8, abs=0.02)
    assert fourth_day(*fell, ended, kcl(52, 20, every_hours=12)) == pytest.approx(2.8, abs=0.02)
    assert fourth_day(*fell, ended) < 2.7 < 3.0 < fourth_day(*fell, ended, kcl(52, 40, every_hours=12))
    assert fourth_day(*case(2.4, 2.6, 2.8), standing) > 2.9


def own_protocol(tmp_path, *changes):
    text = SHIPPED.read_text()
    for old, new in changes:
        text = text.replace(old, new)
    (path := tmp_path / "own.toml").write_text(text)
    return path


def test_a_sites_higher_target_does_not_hold_insulin_at_a_normal_level(tmp_path):
    path = own_protocol(tmp_path, ("target = 3.5", "target = 4.0"))
    made = plan([*case(3.8), insulin()], protocol_file=path)
    assert (cuts(made), mmol(made) > 0) == ([], True)


def test_a_sites_faster_rate_is_kept_within_its_hazardous_orders(tmp_path):
    path = own_protocol(tmp_path, ("by_vein = 10", "by_vein = 20"))
    [dose] = actions(plan(case(2.3), protocol_file=path), "give")
    assert (dose.dose / dose.over_hours, "no more than 10 mmol an hour" in dose.reason) == (10, True)


def test_an_amount_that_is_halved_below_a_sites_smallest_dose_is_explained(tmp_path):
    path = own_protocol(
        tmp_path,
        ("dose_step = 10", "dose_step = 20"),
        ("least = 40\nmost = 60", "least = 20\nmost = 20"),
        ("most = 40", "most = 20"),
    )
    assert "less than its smallest dose" in plan(case(3.2, egfr=25), protocol_file=path).summary


def test_a_sites_own_protocol_sets_the_amounts_and_is_named(tmp_path):
    amounts = ("least = 40\nmost = 60", "least = 30\nmost = 30")
    path = own_protocol(tmp_path, amounts, ("wardcast replacement protocol", "Ward guide"))
    made = plan(case(3.2), protocol_file=path)
    assert (mmol(made), actions(made, "give")[0].source) == (30, "Ward guide, version 1")
    assert monitor(protocol_file=path).basis != monitor().basis


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("least = 40", "least = 70", r"line \d+: potassium.band.3.most"),
        ('drug = "potassium_chloride"', 'drug = "digoxin"', "use one of potassium_chloride"),
        ("below = 3.0\nleast", "below = 2.0\nleast", "lowest level up"),
        ("largest_dose", "largest_does", "no such setting"),
        ("least = 40\nmost = 60", "least = 45\nmost = 45", "no multiple"),
        ("cautious_amount = 20", "cautious_amount = 200", "cautious_amount"),
        ("over_hours = 6", "over_hours = 0.5", "faster than"),
        ("dose = 10\nevery_hours = 12", "dose = 40\nevery_hours = 4", "mmol a day"),
    ],
)
def test_a_faulty_protocol_is_refused_with_its_line(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        monitor(protocol_file=own_protocol(tmp_path, (old, new)))


EXTRAS = [
    regular("spironolactone", 25),
    regular("eplerenone", 50),
    regular("ramipril", 10),
    regular("furosemide", 80),
    regular("digoxin", 0.125),
    regular("patiromer", 8.4, unit="g"),
    [order(MONTHS_AGO, 8.4, "patiromer", unit="g", end=at(-40))],
    [order(30, 160, "trimethoprim", every_hours=12)],
    [order(30, 400, "ibuprofen", every_hours=8)],
    [kcl(-20, 20, every_hours=12)],
    [kcl(-20, 40, every_hours=6)],
    [kcl(-20, 40, every_hours=8)],
    [kcl(51, 40, every_hours=6)],
    [kcl(60, 40, every_hours=6, route="oral")],
    [kcl(40, 20, route="iv", every_hours=8, over_hours=8)],
    [given(49, 25, "potassium_chloride", unit="mmol")],
    [insulin()],
    [given(49, 20, "potassium_chloride", unit="mmol")],
    [given(42, 20, "potassium_chloride", unit="mmol", route="iv")],
    [lab(48, 0.4, "magnesium"), given(49, 8, "magnesium_sulfate", unit="mmol", route="iv")],
    [lab(48, 0.6, "magnesium"), given(49, 10, "magnesium_aspartate", unit="mmol")],
    [lab(48, 0.6, "magnesium"), given(47, 10, "magnesium_aspartate", unit="mmol")],
    [order(52, 100, "sacubitril/valsartan", every_hours=12)],
    [order(52, 50)],
    [kcl(51, 20, route="iv", every_hours=None, over_hours=1)],
    [lab(48, 0.45, "magnesium")],
    [lab(48, 0.6, "magnesium")],
    [lab(49, 5.9, hemolyzed=True)],
    [lab(48, 123, "sodium")],
    [kcl(44, 20, route="iv", every_hours=2, over_hours=2, end=at(56))],
    [lab(44, 6.4), given(45, 10, "insulin", unit="IU", route="iv")],
]
PATIENTS = st.builds(
    lambda levels, egfr, indication, extras: [
        *case(*(level / 10 for level in levels), egfr=egfr, indication=indication),
        *(event for place in extras for event in EXTRAS[place]),
    ],
    st.tuples(st.integers(28, 56), st.integers(20, 39) | st.integers(20, 66)),
    st.sampled_from([90, 90, 60, 40, 25, 12, None]),
    st.sampled_from([None, "heart_failure"]),
    st.sets(st.integers(0, len(EXTRAS) - 1), max_size=4),
)


@settings(max_examples=100)
@for_all(PATIENTS)
@example([*case(5.6, 2.3, indication="heart_failure"), order(52, 50), lab(48, 123, "sodium")])
@example([*case(3.6, 2.2, egfr=12), kcl(60, 40, every_hours=6, route="oral")])
@example([*case(3.6, 3.2, egfr=25), kcl(-20, 40, every_hours=6)])
@example([*case(3.6, 3.4, egfr=25), kcl(51, 40, every_hours=6)])
@example([*case(3.6, 3.4, egfr=25), kcl(-20, 40, every_hours=6)])
@example(
    [
        *case(2.8, 2.8),
        given(49, 20, "potassium_chloride", unit="mmol"),
        kcl(51, 20, route="iv", every_hours=None, over_hours=1),
    ]
)
def test_a_plan_keeps_to_its_protocol_never_gives_and_removes_and_is_done_once_it_is_ordered(events):
    state = timeline(events, NOW)
    made, level = plan_at(state), ClinicalState.of(state).readings("potassium").last_sound.value
    ordered = under(state, Regimen(orders=tuple(made.orders)))
    for dose in actions(made, "give", "potassium"):
        assert mmol(made) <= next(most for below, _, most in BANDS if level < below)
        assert dose.dose <= 40
        assert dose.doses * (dose.every_hours or 24) <= 24
        assert dose.route == "oral" or dose.dose / dose.over_hours <= 10
        salts = ordered.drugs("potassium_salt")
        assert sum(each.amount for each in ordered.doses(salts, state.as_of, state.as_of + 86_399)) <= 200
        before = sum(each.amount for each in state.doses(salts, state.as_of, state.as_of + 7 * 86_400))
        assert sum(
            each.amount for each in ordered.doses(salts, state.as_of, state.as_of + 7 * 86_400)
        ) - before == mmol(made)
        assert not actions(made, "stop hold", "potassium")
        assert not actions(made, "start", "patiromer")
    for later in (0, 600):
        again = plan_at(ClinicalState(ordered.record, state.as_of + later))
        assert not actions(again, "give start raise reduce"), (made.summary, again.summary)
        assert not (mmol(made) and actions(again, "stop hold", "potassium")), (made.summary, again.summary)


def test_the_load_rule_holds_potassium_in_the_plan_though_its_flag_has_a_forecasts_code():
    made = plan([*case(3.4, 3.5, 3.4, egfr=20), kcl(30, 40, every_hours=6)])
    assert cuts(made) == [("hold", "potassium_chloride")]


def test_a_standing_supplement_counts_only_if_the_level_is_rising_to_the_target_on_it():
    supplement = kcl(0, 40, every_hours=8)
    assert mmol(plan([*case(2.8, 3.0, 3.4), supplement])) == 0
    assert mmol(plan([*case(3.8, 3.6, 3.4), supplement])) >= 40


def at_home(*potassium):
    """On spironolactone, with a result a month."""
    results = [lab(48 - 24 * 30 * months, value) for months, value in enumerate(reversed(potassium))]
    return [patient(age_years=70, indication="heart_failure"), order(8 - 24 * 300), *results, lab(48, 70, "egfr")]


@pytest.mark.parametrize(
    ("events", "hours"),
    [
        (at_home(4.2, 5.1), 48 + 7 * 24),
        (at_home(5.3, 5.3), 48 + 7 * 24),
        (at_home(5.0, 5.1), 48 + 183 * 24),
        ([*at_home(4.2, 4.2), order(49, 5, "ramipril")], 49 + 7 * 24),
        ([*at_home(4.2, 4.2), order(49, 200, "trimethoprim", every_hours=12)], 49 + 3 * 24),
    ],
)
def test_at_home_a_new_rise_or_an_added_drug_does_not_wait_for_the_steady_interval(events, hours):
    assert retest(plan(events)) == at(hours)


@pytest.mark.parametrize("event", [insulin(), lab(48, 0.4, "magnesium")])
def test_an_insulin_infusion_or_a_low_magnesium_needs_a_potassium_now(event):
    assert plan([*case(), event]).summary.startswith("Test potassium now.")


def test_a_low_sodium_is_repeated_when_only_an_mra_is_held_for_it():
    made = plan([*case(4.4), *regular("spironolactone", 25), lab(48, 124, "sodium")])
    assert cuts(made) == [("hold", "spironolactone")]
    assert actions(made, "test", "sodium")


@pytest.mark.parametrize(("ends", "held"), [(NOW + 1, []), (NOW + 72, [("hold", "eplerenone")])])
def test_a_switch_of_mra_is_held_only_if_the_two_overlap(ends, held):
    events = [*case(4.3, 4.3, indication="heart_failure"), order(-16, end=at(ends)), order(NOW + 2, 25, "eplerenone")]
    assert [cut for cut in cuts(plan(events)) if cut[1] == "eplerenone"] == held


def test_the_load_rule_needs_no_creatinine_on_long_term_dialysis():
    events = [*case(4.0, egfr=None, conditions=["chronic_dialysis"]), kcl(NOW + 1, 40, every_hours=8)]
    assert [drug for _, drug in cuts(plan(events))] == ["potassium_chloride"]
