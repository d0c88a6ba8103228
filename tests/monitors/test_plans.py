"""The plan of a patient who is enrolled in a monitor with dose advice."""

import pytest

from tests.builders import at, lab, order, patient, timeline
from wardcast.monitors.engine.lockstep import finished
from wardcast.monitors.engine.plan import NOTHING_TO_CHANGE, plan_in_steps
from wardcast.monitors.registry import load_monitors
from wardcast.record.events import Hold
from wardcast.record.state import ClinicalState

MONITORS, NOW = load_monitors([]), 145


def plan(name, *events, **facts):
    person = patient(age_years=50, sex="male", weight_kg=80, monitors=[name], **facts)
    state = ClinicalState.of(timeline([person, *events], NOW))
    return finished(plan_in_steps(MONITORS, state, {name: MONITORS[name].assess(state)}))


def actions(made, kind):
    return [step.action for step in made.steps if step.action.action == kind]


def vancomycin(*levels, creatinine=1.2, **fields):
    """The levels are a day apart, and the last is a trough of 1.5 h ago."""
    results = [lab(143.5 - 24 * days, value, "vancomycin") for days, value in enumerate(reversed(levels))]
    kidneys = [lab(-1, 1.2, "creatinine"), lab(100, 1.2, "creatinine"), lab(143, creatinine, "creatinine")]
    return [order(0, 1000, "vancomycin", every_hours=12, route="iv", **fields), *kidneys, *results]


def test_a_toxic_level_holds_the_drug():
    assert [action.drug for action in actions(plan("vancomycin", *vancomycin(34)), "hold")] == ["vancomycin"]


def test_a_toxic_level_is_due_again_though_the_drug_has_been_stopped():
    assert [test.analyte for test in plan("vancomycin", *vancomycin(34, end=at(140))).retests] == ["vancomycin"]


def test_a_hold_leaves_the_drug_by_mouth_running():
    made = plan("vancomycin", *vancomycin(34, id="vein"), order(0, 125, "vancomycin", every_hours=6, route="oral"))
    assert [action.order_ids for action in actions(made, "hold")] == [["vein"]]


def test_a_wait_for_the_level_to_fall_is_in_the_plan_and_a_finished_course_needs_no_level():
    assert "only once the level is below 20" in plan("vancomycin", *vancomycin(27)).summary
    assert not actions(plan("vancomycin", *vancomycin(end=at(40))), "test")


@pytest.mark.parametrize("events", [vancomycin(15, creatinine=3.7), vancomycin(38, 26, holds=[Hold(start=at(120))])])
def test_a_kidney_injury_or_a_hold_asks_for_a_level_within_a_day(events):
    assert actions(plan("vancomycin", *events), "test")[0].due_at <= at(NOW + 24)


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (vancomycin(38, 26, 15, holds=[Hold(start=at(96))]), "read its dose advice"),
        ([*vancomycin(15, id="a"), *vancomycin(id="b")], "overlapping orders"),
    ],
)
def test_a_hold_that_can_end_and_a_doubled_order_are_not_nothing_to_change(events, words):
    summary = plan("vancomycin", *events).summary
    assert (words in summary, NOTHING_TO_CHANGE in summary) == (True, False)


def test_an_anemia_drug_is_held_above_12_and_reviewed_where_it_is_contraindicated():
    agent = order(0, 4000, "epoetin", unit="IU", every_hours=56)
    assert actions(plan("hemoglobin", agent, lab(140, 12.6, "hemoglobin")), "hold")
    made = plan("hemoglobin", agent, lab(140, 10.5, "hemoglobin"), conditions=["pure red cell aplasia"])
    assert made.summary.startswith("Review epoetin")
