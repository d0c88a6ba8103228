import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import at, given, lab, order, patient, procedure, timeline
from tests.monitors.kidney.test_criteria import CASES
from wardcast.monitors.engine.lockstep import finished
from wardcast.monitors.engine.plan import plan_in_steps
from wardcast.monitors.kidney.monitor import KidneyMonitor
from wardcast.record.state import ClinicalState


def creatinine(days, value, **fields):
    return lab(24 * days, value, "creatinine", **fields)


def has_injury(timeline):
    return ClinicalState.of(timeline).kidney.is_injured


def assess(events, days=0):
    return KidneyMonitor().assess(timeline(events, 24 * days), 24, "kdigo")


def raised(events, days=0):
    return {flag.code: flag.severity for flag in assess(events, days).flags}


INJURED = [creatinine(-1, 1.0), creatinine(0, 1.6)]


@pytest.mark.parametrize(("earlier", "value", "by_kdigo", "by_nhs"), CASES)
def test_kdigo_decides_and_the_nhs_rule_fills_in(earlier, value, by_kdigo, by_nhs):
    events = [creatinine(-age, level, unit="umol/L") for age, level in (earlier | {0: value}).items()]
    stage = by_nhs if by_kdigo is None else by_kdigo
    assert assess(events).details["stage"] == stage
    assert [code for code in raised(events) if code.startswith("aki")] == ([f"aki_stage_{stage}"] if stage else [])
    assert has_injury(timeline(events, 0)) == bool(stage)


@pytest.mark.parametrize(
    ("value", "flags"),
    [
        (0.9, {"no_baseline": "info"}),
        (2.3, {"creatinine_high_no_baseline": "info"}),
        (3.3, {"creatinine_high_no_baseline": "info"}),
        (6.6, {"creatinine_high_no_baseline": "warning"}),
    ],
)
def test_no_baseline_is_said_and_warns_only_far_above_normal(value, flags):
    assert raised([creatinine(0, value)]) == flags
    assert assess([creatinine(0, value)]).risk is None


def test_the_site_sets_its_reference_limit(monkeypatch):
    monkeypatch.setenv("WARDCAST_KIDNEY_UPPER_LIMIT_MALE_MG_DL", "1.5")
    assert raised([patient(sex="male"), creatinine(0, 1.4)]) == {"no_baseline": "info"}


def test_a_patient_who_arrived_injured_is_not_cleared_by_a_second_high_result():
    events = [creatinine(-60, 0.9), creatinine(0, 2.2), creatinine(1, 2.2), creatinine(3, 1.5), creatinine(5, 1.0)]
    assert [assess(events, day).details["stage"] for day in (0, 1, 3, 5)] == [2, 2, 1, 0]


def test_a_patient_who_arrived_just_short_of_a_stage_is_flagged_on_creeping_past_it():
    events = [creatinine(-60, 0.9), creatinine(0, 1.3), creatinine(1, 1.55), creatinine(2, 1.2)]
    assert [raised(events, day) for day in (0, 1, 2)] == [{}, {"creatinine_rising": "warning"}, {}]
    assert "1.72 times" in assess(events, 1).flags[0].message


def test_a_prompt_repeat_is_no_baseline_for_a_high_first_result():
    events = [creatinine(0, 6.0), creatinine(0.3, 6.1), order(-100, 500, "metformin")]
    repeated = assess(events, 0.3)
    [flag] = repeated.flags
    assert (flag.code, flag.caveat, repeated.details["stage"]) == ("creatinine_high_no_baseline", True, 0)
    assert "metformin" in flag.message
    assert flag.code in repeated.lingering
    assert raised([*events, creatinine(-90, 5.8)], 0.3) == raised([*events, creatinine(3, 1.0)], 3) == {}


def test_an_injury_that_outlasts_the_windows_keeps_its_alert_open_until_recovery():
    events = [creatinine(-1, 1.0), *(creatinine(day, 2.1) for day in range(12)), creatinine(12, 1.2)]
    assert raised(events, 11) == {"aki_stage_2": "warning"}
    assert has_injury(timeline(events, 11 * 24))
    assert raised(events, 12) == {}
    assert not assess(events, 12).lingering
    assert not has_injury(timeline(events, 12 * 24))


@pytest.mark.parametrize(
    ("values", "more", "flags"),
    [
        ((3.9, 4.2), [], {"aki_stage_3": "warning"}),
        ((3.9, 4.9), [], {"aki_stage_3": "critical"}),
        ((3.9, 4.2), [lab(0, 5.6)], {"aki_stage_3": "critical"}),
        ((0.4, 0.6), [], {"aki_stage_1": "info"}),
        ((0.4, 0.6), [patient(age_years=4)], {"aki_stage_1": "warning"}),
        ((3.0,), [order(-99, 500, "metformin")], {"creatinine_high_no_baseline": "warning"}),
        ((3.0, 3.1), [order(-99, 500, "metformin")], {"creatinine_high_no_baseline": "info"}),
    ],
)
def test_the_severity_follows_what_can_be_done(values, more, flags):
    assert raised([*(creatinine(-day, value) for day, value in enumerate(reversed(values))), *more]) == flags


def test_time_alone_neither_cures_nor_reassures():
    assert "10 days ago" in assess(INJURED, 10).flags[0].message
    assert raised(INJURED, 10) == {"aki_stage_1": "warning"}
    assert raised(INJURED, 91) == raised([]) == {"cannot_assess": "info"}
    assert raised([creatinine(-1, 1.0), creatinine(0, 1.0)], 8) == {"cannot_assess": "info"}


def test_a_result_counts_only_once_reported():
    events = [creatinine(-1, 1.0), creatinine(0, 3.1, reported_at=at(24))]
    assert raised(events, 0.5) == {"no_baseline": "info"}
    assert raised(events, 1) == {"aki_stage_3": "critical"}


def test_a_bound_counts_only_in_the_direction_that_it_proves():
    assert raised([creatinine(-1, 0.2), creatinine(0, "<0.4")]) == {}
    assert raised([creatinine(-1, 8.0), creatinine(0, ">15")]) == {"aki_stage_3": "critical"}
    assert "aki_stage_3" not in raised([creatinine(-1, ">15"), creatinine(0, 17.0)])


@pytest.mark.parametrize(
    "conditions",
    [
        *["Chronic dialysis", "ESRD", "end-stage renal disease", "N18.6", "haemodialysis", "CKD 5 on HD"],
        *["ESRD, awaiting kidney transplant", "ESRD;failed renal transplant", "N18.6;Z94.0;Z99.2"],
    ],
)
def test_a_condition_of_chronic_dialysis_silences_staging(conditions):
    events = [*INJURED, procedure(-2), patient(conditions=conditions.split(";"))]
    assert raised(events) == {"on_dialysis": "info"}
    assert not has_injury(timeline(events, 0))


@pytest.mark.parametrize(
    "conditions",
    [
        *["CKD 4, not on dialysis", "pre-dialysis", "acute dialysis", "dialysis declined", "approaching ESRD"],
        *["ESRD s/p kidney transplant", "N18.6;Z94.0", "ESRD;history of renal transplant", "heart failure"],
    ],
)
def test_other_conditions_do_not(conditions):
    assert raised([*INJURED, patient(conditions=conditions.split(";"))]) == {"aki_stage_1": "warning"}


def test_dialysis_is_stage_3_only_where_the_kidneys_lately_worked():
    sessions = [procedure(24 * day) for day in range(0, 120, 2)]
    swings = [creatinine(3, 3.5), creatinine(4, 6.5)]
    assert raised([creatinine(-3, 1.1), *sessions, *swings], 4) == {"aki_stage_3": "critical"}
    assert raised([creatinine(-3, 7.0), *sessions, *swings], 4) == {"on_dialysis": "info"}
    assert raised([*sessions, *swings], 4) == {"on_dialysis": "info"}
    assert assess([creatinine(-3, 1.1), *sessions], 100).details["dialysis"] == "chronic"


def test_the_flag_names_current_and_recent_drugs_the_most_pressing_first():
    drugs = [
        order(-200, 25, "Aldactone"),
        order(-200, 400, "ibuprofen", as_needed=True, every_hours=None),
        given(-30, 100, "Omnipaque", unit="mL"),
        order(-400, 5, "ramipril", end=at(-200)),
        order(-200, 1, "diclofenac", route="topical"),
        order(-200, 20, "omeprazole"),
    ]
    assessment = assess([*INJURED, *drugs])
    named = [(review["drug"], review["is_ordered"]) for review in assessment.details["drugs_to_review"]]
    assert named == [("ibuprofen", True), ("iodinated contrast", False), ("spironolactone", True)]
    assert all(drug in assessment.flags[0].message for drug, _ in named)
    assert len(KidneyMonitor().advise(timeline([*INJURED, *drugs], 0)).reasons) == 3


def test_a_combination_is_named_by_its_ingredients_and_a_look_alike_is_neither_named_nor_refused():
    drugs = [order(-200, 1, name) for name in ("Synjardy", "lanolin ointment", "natamycin", "Alendronic acid 70 mg")]
    named = [review["drug"] for review in assess([*INJURED, *drugs]).details["drugs_to_review"]]
    assert named == ["metformin", "empagliflozin"]


@for_all(st.lists(st.tuples(st.integers(-60, 0), st.floats(0.1, 20)), max_size=12), st.integers(0, 40))
def test_any_record_is_assessed_whatever_its_order_and_its_posterior_ignores_the_clock(results, later):
    events = [creatinine(day, value) for day, value in results]
    assessment = assess(events)
    assert assessment == assess(events[::-1])
    assert assessment.posterior == assess(events, later).posterior
    assert assessment.flags or assessment.details["stage"] == 0
    assert KidneyMonitor().watches(timeline(events, 0)) == bool(events)


@pytest.mark.parametrize(
    ("egfrs", "warns"),
    [
        ({0: 22}, True),
        ({0: 30}, False),
        ({-1: 23, 0: 22}, False),
        ({-1: 29, 0: 22}, True),
        ({-60: 23, 0: 22}, False),
        ({-60: 70, 0: 22}, True),
        ({-8: 22}, False),
    ],
)
def test_a_reported_egfr_alone_warns_on_a_drug_that_accumulates(egfrs, warns):
    results = [lab(24 * day, value, "egfr") for day, value in egfrs.items()]
    events = [*results, order(-100, 500, "metformin")]
    assert (raised(events).get("creatinine_high_no_baseline") == "warning") == warns
    assert KidneyMonitor().watches(timeline(events, 0)) or not warns
    assert "warning" not in raised(results).values()


def test_only_a_slight_rise_on_no_harmful_drug_is_taken_for_noise():
    slight = [creatinine(-1, 0.4), creatinine(0, 0.6)]
    assert raised(slight) == {"aki_stage_1": "info"}
    assert raised([*slight, order(-48, 300, "gentamicin")]) == {"aki_stage_1": "warning"}
    assert raised([creatinine(-1, 0.5), creatinine(0, 0.75)]) == {"aki_stage_1": "warning"}


@pytest.mark.parametrize(
    ("events", "tests"),
    [
        (INJURED, {"potassium": at(0), "creatinine": at(48)}),
        ([*INJURED, lab(-24, 4.4)], {"creatinine": at(48)}),
        ([creatinine(-1, 1.0), creatinine(0, 1.1)], {}),
    ],
)
def test_the_plan_has_the_tests_that_an_injury_calls_for(events, tests):
    state = ClinicalState.of(timeline(events, 0))
    made = finished(plan_in_steps({"kidney": KidneyMonitor()}, state, {"kidney": assess(events)}))
    assert {step.action.analyte: step.action.due_at for step in made.steps} == tests
