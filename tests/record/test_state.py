"""The clinical questions that every monitor shares."""

import pytest

from tests.builders import at, encounter, given, lab, order, patient, procedure, seconds, timeline
from wardcast.record.catalog import DRUGS
from wardcast.record.events import Hold
from wardcast.record.medication import Unsure
from wardcast.record.readings import Doubt
from wardcast.record.state import ClinicalState
from wardcast.record.testing import Intervals
from wardcast.record.testing import tests_due as due_for

D = 24
LONG = -300 * D
SPIRONOLACTONE = DRUGS["spironolactone"]


def state(events, hours):
    return ClinicalState.of(timeline(events, hours))


def draw(hours, potassium=4.0, **values):
    return [lab(hours, potassium), *(lab(hours, value, name) for name, value in values.items())]


def doubts(events, hours=99):
    readings = state(events, hours).readings("potassium")
    return [readings.doubt(result) for result in readings.results]


BEFORE = draw(0, 6.0, creatinine=2.0, urea=20, hemoglobin=12, calcium=2.4, sodium=140)


@pytest.mark.parametrize(
    ("later", "is_diluted"),
    [
        (draw(24, creatinine=1.5, hemoglobin=9), True),
        (draw(6, urea=14, calcium=1.7), True),
        (draw(6, sodium=155), True),
        (draw(60, sodium=99), True),
        (draw(6, creatinine=1.0, hemoglobin=11), False),
        (draw(6, creatinine=1.9, hemoglobin=7), False),
        (draw(25, creatinine=1.0, hemoglobin=7), False),
        ([procedure(1, end=at(5)), *draw(12, creatinine=1.0, hemoglobin=7)], False),
    ],
)
def test_which_draws_look_diluted(later, is_diluted):
    assert doubts([*BEFORE, *later]) == [None, Doubt.DILUTED if is_diluted else None]


def test_a_repeat_that_agrees_makes_both_sound():
    diluted = draw(6, creatinine=1.0, hemoglobin=7)
    assert doubts([*BEFORE, *diluted, *draw(8, creatinine=1.05, hemoglobin=7.1)]) == [None] * 3
    assert doubts([*BEFORE, *diluted, *draw(8, 6.0, creatinine=2, hemoglobin=12)]) == [None, Doubt.DILUTED, None]
    assert doubts([lab(0, 6.3, hemolyzed=True), lab(2, 6.2, hemolyzed=True)]) == [None, None]


@pytest.mark.parametrize(
    ("later", "doubts"),
    [
        ([lab(2, 0.3, "creatinine")], [Doubt.UNLIKELY_FALL]),
        ([lab(24, 0.3, "creatinine"), lab(30, 3.0, "creatinine")], [Doubt.UNLIKELY_FALL, None]),
        ([lab(24, 0.4, "creatinine"), lab(30, 0.4, "creatinine")], [None, None]),
        ([lab(24, 0.9, "creatinine")], [None]),
        ([lab(80, 0.3, "creatinine")], [None]),
        ([procedure(1, end=at(5)), lab(12, 0.3, "creatinine")], [None]),
    ],
)
def test_a_creatinine_that_falls_to_a_sixth_at_once_waits_for_its_repeat(later, doubts):
    readings = state([lab(0, 3.0, "creatinine"), *later], 99).readings("creatinine")
    assert list(map(readings.doubt, readings.results)) == [None, *doubts]


def test_a_second_tube_of_a_diluted_draw_confirms_nothing():
    gas = lab(6 + 2 / 60, 3.9, "potassium_blood_gas")
    assert doubts([*BEFORE, *draw(6, creatinine=1.0, hemoglobin=7), gas]) == [None, Doubt.DILUTED, Doubt.DILUTED]


@pytest.mark.parametrize(("sound", "hemolysed", "doubt"), [(2.7, 3.9, Doubt.HEMOLYSED), (3.6, 4, None), (3, 6, None)])
def test_two_hemolysed_results_cannot_show_that_a_low_has_passed(sound, hemolysed, doubt):
    assert doubts([lab(0, sound), *(lab(hours, hemolysed, hemolyzed=True) for hours in (2, 4))]) == [None, doubt, doubt]


def test_after_dialysis_only_a_high_or_a_later_result_is_sound():
    session, after = procedure(0, end=at(4)), Doubt.AFTER_DIALYSIS
    assert doubts([session, lab(5, 3.2), lab(6, 3.2), lab(7, 5.9), lab(8, 4.0)]) == [after, after, None, None]
    assert doubts([procedure(0, end=at(48)), lab(20, 4.0)]) == [None]


def test_an_injury_keeps_the_baseline_of_its_onset():
    rising = [
        lab(D * day, value, "creatinine") for day, value in enumerate([1.0, 1.3, *[1.4 + n / 10 for n in range(20)]])
    ]
    stages = [state(rising, D * day).kidney.stage for day in range(1, 22)]
    assert stages == sorted(stages)
    assert (stages[0], stages[-1]) == (1, 3)


@pytest.mark.parametrize(
    ("events", "lower", "higher", "unsure"),
    [
        ([order(0)], 25, 25, None),
        ([order(0), order(1, 50)], 25, 75, Unsure.DUPLICATE),
        ([order(0, every_hours=None, times_of_day=(f"{h:02}:00",)) for h in (8, 20)], 50, 50, None),
        ([order(LONG), encounter(0), order(1, 40, "furosemide")], 0, 25, Unsure.NOT_ORDERED_IN_STAY),
        ([order(LONG), encounter(0), order(1, 40, "furosemide"), given(9)], 25, 25, None),
        ([order(LONG), encounter(20), order(21, 40, "furosemide")], 25, 25, None),
        ([order(LONG), encounter(0)], 25, 25, None),
        ([order(-500 * D), lab(0, 4.2)], 0, 25, Unsure.FORGOTTEN),
        ([order(-500 * D), lab(-200 * D, 4.2)], 25, 25, None),
    ],
)
def test_how_much_is_taken_and_how_sure_that_is(events, lower, higher, unsure):
    use = state(events, 60).use(SPIRONOLACTONE)
    assert (use.lower_daily, use.higher_daily, use.unsure) == (lower, higher, unsure)


@pytest.mark.parametrize(
    ("later", "changes"),
    [
        ([encounter(0), order(2), encounter(50, "discharge"), order(70)], []),
        ([order(2)], []),
        ([encounter(0), order(2, 12.5, every_hours=12)], []),
        ([encounter(0), order(2, 50)], [(25, 50)]),
        ([encounter(0), order(2, holds=(Hold(start=at(10), end=at(90)),))], [(25, 0), (0, 25)]),
    ],
)
def test_only_another_daily_dose_is_a_change(later, changes):
    found = state([order(LONG), *later], 99).changes("mra", since=seconds(0))
    assert [(change.before, change.after) for change in found] == changes


@pytest.mark.parametrize(
    ("events", "is_at_risk"),
    [
        ([order(0, 5, "insulin", unit="IU", route="iv", every_hours=2)], True),
        ([given(0, 50, "insulin", unit="IU", route="iv", end=at(9))], True),
        ([given(hours, 5, "insulin", unit="IU", route="iv") for hours in (3, 4)], True),
        ([given(4, 10, "insulin", unit="IU", route="iv")], False),
        ([order(0, 5, "insulin", unit="IU", route="sc", every_hours=2)], False),
        ([order(0, 200, "amiodarone")], True),
        ([lab(0, 0.6, "magnesium")], True),
    ],
)
def test_who_is_at_risk_from_a_low(events, is_at_risk):
    assert bool(state(events, 5).risks_from_a_low) == is_at_risk


def due(events, hours):
    tests = due_for(state(events, hours), Intervals())
    return next(((test.due_at - seconds(0)) / 3600 for test in tests if test.analyte == "potassium"), None)


@pytest.mark.parametrize(
    ("events", "hours"),
    [
        ([], None),
        ([order(LONG, 10, "lisinopril")], 168),
        ([order(0, 10, "lisinopril")], 48),
        ([order(LONG, 40, "furosemide", route="iv")], 48),
        ([lab(1, 5.0)], 49),
        ([lab(1, 3.4)], 49),
        ([lab(1, 29, "egfr"), lab(9, 4.0, hemolyzed=True)], 48),
        ([patient(conditions=("ESRD",)), procedure(20), procedure(68)], 68),
    ],
)
def test_when_a_test_is_due_in_hospital(events, hours):
    assert due([encounter(-1), lab(0, 4.6), *events], 70) == hours


@pytest.mark.parametrize(("tested", "day"), [([], 10), ([3], 10), ([5], 35), ([5, 20], 35), ([5, 22], 22 + 183)])
def test_when_a_test_is_due_at_home_after_a_start_in_hospital(tested, day):
    stay = [encounter(-9), lab(-8, 4.2), order(0), encounter(40, "discharge"), order(60)]
    assert due([*stay, *(lab(D * each, 4.4) for each in tested)], 40 * D) == day * D


@pytest.mark.parametrize(
    ("events", "days"),
    [
        ([lab(0, 4.2)], 7),
        ([encounter(0)], 30),
        ([encounter(-9), encounter(0, "discharge")], 0),
        ([encounter(-9), encounter(-1, "discharge"), order(0)], 396),
        ([order(0, end=at(90 * D))], 90),
        ([order(0), patient(deceased_at=at(20 * D))], 20),
    ],
)
def test_how_long_a_patient_is_in_care(events, days):
    assert [state(events, D * days + hours).is_in_care for hours in (-1, 1)] == [True, False]


def test_a_doubtful_result_lowers_the_egfr_of_forecasts_but_never_raises_it():
    def egfrs(*later):
        known = state([*BEFORE, *later], 99)
        assert known.kidney_function == known.kidney_function_since()
        return [each.value for each in known.kidney_function]

    assert egfrs(*draw(6, creatinine=1.0, egfr=70, hemoglobin=7)) == egfrs()
    assert egfrs(lab(6, 1.0, "creatinine", status="preliminary")) == egfrs()
    assert egfrs(lab(6, 3.0, "creatinine", status="preliminary"))[-1] < egfrs()[-1]
    assert egfrs(lab(6, 1.0, "creatinine"))[-1] > egfrs()[-1]


def test_a_doubtful_high_makes_no_test_late_in_hindsight():
    def first_due(earlier):
        events = [encounter(0), *draw(1, earlier, creatinine=0.8), lab(60, 5.3, hemolyzed=True)]
        return due_for(state(events, 61), Intervals())[0].due_at

    assert first_due(4.1) == seconds(60 + 48)
    assert first_due(5.1) == seconds(1 + 48)
