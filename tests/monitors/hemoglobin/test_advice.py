import numpy as np
import pytest
from hypothesis import given as for_any
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.optimize import minimize

from tests.builders import at, given, patient, timeline
from tests.monitors.hemoglobin.records import TODAY, advise, assess, epoetin, flags, result, results
from wardcast.monitors.hemoglobin import control
from wardcast.monitors.hemoglobin.monitor import HemoglobinMonitor
from wardcast.record.events import Hold

LOW = results(level=9.2)


def dose(events, day=TODAY):
    return advise(events, day).advised.dose


def test_a_steady_patient_continues():
    assert advise([epoetin(), *results()]).summary == "Continue epoetin at 2,000 IU 3 times a week."


def test_an_increase_is_capped_and_rounded_down_to_an_available_dose():
    advice = advise([epoetin(), *LOW])
    assert (advice.advised.dose, advice.decided_by) == (2400, "a safety rule")
    assert [option.dose for option in advice.options if option.ruled_out_by] == [3000]


def test_the_dose_rises_at_most_once_in_four_weeks():
    assert dose([epoetin(0, 1600), epoetin(160, replaces="E0"), *LOW]) == 2000
    assert dose([epoetin(0, 1600), epoetin(150, replaces="E0"), *LOW]) == 2400


def test_a_shorter_interval_counts_as_an_increase():
    assert dose([epoetin(every_hours=84), epoetin(170, replaces="E0"), *LOW]) == 2000


def test_missed_doses_are_not_answered_with_a_larger_one():
    missed = [given(4 + 56 * slot, None, "epoetin", status="not_given") for slot in range(71, 77)]
    assert dose([epoetin(), *LOW, *missed]) == 2000


def test_a_fast_rise_cuts_the_dose_by_a_quarter_even_below_target_and_only_once():
    events = [epoetin(), *results(8.6, 9.7, level=9.0)]
    assert dose(events) == 1400
    assert dose([*events, epoetin(182, 1400, replaces="E0")], 183) == 1400


@pytest.mark.parametrize("day", [180, 182])
def test_a_tenfold_dose_is_taken_back_at_once(day):
    advice = advise([epoetin(), *results(), epoetin(day, 20_000, replaces="E0")], 183)
    assert 1600 <= advice.advised.dose <= 2600
    assert 10 <= advice.advised.figures["hemoglobin_at_12_weeks"] <= 11


@pytest.mark.parametrize(
    ("slip", "reason"),
    [
        (epoetin(0, 100, drug="Mircera", unit="mcg", every_hours=24), "repeats every 24 hours"),
        (epoetin(dose=60_000), "180,000 IU a week"),
    ],
)
def test_a_gross_overdose_is_never_continued_and_is_flagged_with_no_history(slip, reason):
    advice = advise([slip, *results()])
    assert advice.advised is None
    assert reason in advice.summary
    assert reason in flags(assess([slip]))["implausible_order"].message


@pytest.mark.parametrize(
    "condition", ["Uncontrolled hypertension", "Pure red cell aplasia", "CKD 4, not on dialysis", "Non-dialysis CKD"]
)
def test_there_is_no_advice_against_a_contraindication_or_off_dialysis(condition):
    assert advise([epoetin(), *LOW, patient(conditions=[condition])]).advised is None


def test_ordinary_conditions_change_nothing():
    assert dose([epoetin(), *LOW, patient(conditions=["Hypertension", "On dialysis", "chronic_dialysis"])]) == 2400


def test_a_fourth_increase_in_a_row_comes_with_a_warning():
    steps = [
        epoetin(day, size, replaces=f"E{old}") for old, day, size in [(0, 90, 2400), (90, 120, 3000), (120, 150, 3500)]
    ]
    assert any("3 recent increases" in reason for reason in advise([epoetin(), *steps, *LOW]).reasons)
    assert not any("recent increases" in reason for reason in advise([epoetin(), *steps[:2], *LOW]).reasons)


def test_above_the_zone_the_dose_falls_and_well_above_it_stops():
    assert 0 < dose([epoetin(), *results(10.9, 11.1)]) < 2000
    assert advise([epoetin(), *results(level=12.2)]).summary == "Interrupt epoetin."


def test_a_held_dose_resumes_lower_and_only_when_hemoglobin_has_fallen():
    held = epoetin(holds=(Hold(start=at(24 * 141)),))
    assert 0 < dose([held, *results(12.1, 11.6, 10.9, 10.3, level=11.8)]) <= 1500
    assert advise([held, *results(11.9, 11.3, level=12.1)]).summary == "Keep epoetin on hold."


def test_the_smallest_dose_can_be_resumed():
    held = epoetin(0, 30, drug="Mircera", unit="mcg", every_hours=336, holds=(Hold(start=at(24 * 130)),))
    assert dose([held, *results(10.9, 10.4, 9.9, 9.5, level=11.2)]) == 30


def test_severe_anemia_is_not_left_to_a_dose():
    advice = advise([epoetin(), *results(level=6.8)])
    assert advice.advised is None
    assert "transfusion" in advice.reasons[0]


def test_a_hold_that_was_just_placed_is_not_undone_on_the_same_result():
    assert dose([epoetin(holds=(Hold(start=at(24 * 182.05)),)), *results()]) == 0


def test_it_says_so_when_the_next_syringe_is_too_large_a_step():
    advice = advise([epoetin(0, 30, drug="Mircera", unit="mcg", every_hours=336), *LOW])
    assert advice.advised.dose == 30
    assert any("no available size" in reason for reason in advice.reasons)


@pytest.mark.parametrize(
    ("orders", "day", "reason"),
    [
        ([epoetin()], 205, "too old to dose on"),
        ([epoetin(end=at(24 * 180))], TODAY, "No repeating order"),
        ([epoetin(), epoetin(100)], TODAY, "2 orders run at once"),
        ([epoetin(), epoetin(185, 1000, replaces="E0")], TODAY, "A new order starts"),
        ([epoetin(), given(4 + 56 * 77, 1000, "epoetin", unit="IU")], TODAY, "not what the order says"),
    ],
)
def test_there_is_no_advice_while_the_present_dose_or_level_is_in_doubt(orders, day, reason):
    advice = advise([*orders, *results()], day)
    assert advice.advised is None
    assert reason in advice.summary


def test_a_high_result_interrupts_the_agent_with_too_little_history_for_a_model():
    advice = advise([epoetin(), *results(level=12.5)[-2:]])
    assert (advice.summary.startswith("Interrupt epoetin."), advice.advised.dose) == (True, 0)


def test_a_preliminary_low_raises_no_dose():
    steady = [epoetin(), *results(level=10.2)[:-1]]
    assert dose([*steady, result(TODAY, 9.0)]) > 2000 == dose([*steady, result(TODAY, 9.0, status="preliminary")])


def test_a_site_sets_its_own_zone_and_doses(monkeypatch):
    monkeypatch.setenv("WARDCAST_HEMOGLOBIN_TARGET_LOW", "11")
    with pytest.raises(ValidationError, match="target_low < target_high"):
        HemoglobinMonitor()
    monkeypatch.setenv("WARDCAST_HEMOGLOBIN_TARGET_HIGH", "12")
    monkeypatch.setenv("WARDCAST_HEMOGLOBIN_EPOETIN_DOSES", "[1000, 2500]")
    assert HemoglobinMonitor().advise(timeline([epoetin(), *results()], 24 * TODAY)).advised.dose == 2500


@for_any(st.lists(st.integers(85, 125), min_size=2, max_size=2), st.sampled_from([1000, 2000, 4000, 10_000]))
def test_no_advice_breaks_a_rule(tenths, present):
    before, level = (value / 10 for value in tenths)
    advised = advise([epoetin(dose=present), *results(level, level=before)]).advised
    limit = 0 if level > 12 else 0.75 if tenths[1] - tenths[0] > 10 else 0.99 if level > 11 else 1.25
    assert advised is None or advised.dose <= min(limit * present, 10_000)


@pytest.mark.parametrize("controller", ["zone", "cvar"])
@pytest.mark.parametrize("level", [9.7, 10.6, 12.0])
def test_no_direct_search_finds_a_plan_that_costs_less(controller, level):
    response = 0.6 * np.clip(np.arange(1, 7)[:, None] / 2 - np.arange(3), 0, 1)
    covariance = 0.1 * np.minimum.outer(np.arange(1, 7), np.arange(1, 7))
    problem = control.ControlProblem(level - response.sum(axis=1), response, covariance, (10, 11), 1, 1.25, 5, 100)
    free = control.scenarios(problem) if controller == "cvar" else problem.free

    def cost(doses):
        levels = free + response @ doses
        outside = np.maximum(0, np.maximum(10 + control.LOWER_EDGE_SHARE - levels, levels - 11))
        moves = (np.diff(doses, prepend=1) ** 2).sum() + control.CUT_WEIGHT * max(0, 1 - doses[0]) ** 2
        if controller == "zone":
            return moves + control.ZONE_WEIGHT * (outside**2).sum()
        losses = outside.sum(axis=1)
        tails = losses + np.maximum(0, losses - losses[:, None]).mean(axis=1) / (1 - control.CVAR_LEVEL)
        return moves + control.CVAR_WEIGHT * tails.min()

    plan = getattr(control, f"plan_by_{controller}")(problem)
    searched = minimize(cost, np.ones(3), method="Nelder-Mead", bounds=[(0, 1.25), (0, 5), (0, 5)])
    assert plan[0] <= 1.25 + 1e-4
    assert cost(plan) <= searched.fun + 1e-3
