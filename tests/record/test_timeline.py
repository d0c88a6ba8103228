import math
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import at, encounter, given, lab, order, patient, seconds, timeline
from wardcast.record.events import Order
from wardcast.record.record import Record
from wardcast.record.regimens import Change, Regimen, under
from wardcast.record.results import ckd_epi_2021


def listed(known, since=0, until=72):
    doses = known.doses(known.record.drugs, seconds(since), seconds(until))
    return [((dose.time - seconds(0)) / 3600, dose.amount) for dose in doses]


def doses(*events, until=72):
    return listed(timeline(events, 50), until=until)


def test_as_of_hides_a_result_until_it_is_reported():
    events = [lab(0, 4.2), lab(5, 6.0, reported_at=at(8))]
    assert [len(timeline(events, hours).results("potassium")) for hours in (4, 7.9, 8)] == [1, 1, 2]


def test_an_administration_takes_the_place_of_the_nearest_scheduled_dose():
    assert doses(order(8), given(35, 50)) == [(8, 25), (35, 50), (56, 25)]


def test_a_dose_not_given_counts_as_none_and_a_dose_with_no_order_counts():
    assert doses(order(8), given(32, status="not_given")) == [(8, 25), (56, 25)]
    assert doses(given(3)) == [(3, 25)]


def test_several_administrations_for_one_dose_add_up():
    assert doses(order(8, 50), given(8, 25, id="A"), given(8, 25, id="B"), until=20) == [(8, 25), (8, 25)]


def test_a_single_dose_is_matched_within_twelve_hours():
    assert doses(order(8, every_hours=None), given(19)) == [(19, 25)]
    assert doses(order(8, every_hours=None), given(21)) == [(8, 25), (21, 25)]


def test_an_administration_by_another_route_matches_only_by_order_id():
    tablets = order(8, 40, "furosemide", route="oral", id="O")
    assert len(doses(tablets, given(9, 20, "furosemide", route="IV"), until=20)) == 2
    assert doses(tablets, given(9, 20, "furosemide", route="IV", order_id="O"), until=20) == [(9, 20)]


def test_a_new_version_corrects_the_whole_order_but_a_replacement_only_its_future():
    assert doses(order(8, id="O"), order(8, 50, id="O")) == [(8, 50), (32, 50), (56, 50)]
    assert doses(order(8, id="O"), order(32, 50, replaces="O")) == [(8, 25), (32, 50), (56, 50)]


@pytest.mark.parametrize(
    ("fields", "hours"),
    [
        ({"end": at(40)}, [8, 32]),
        ({"status": "withdrawn"}, []),
        ({"as_needed": True}, []),
        ({"holds": [{"start": at(20), "end": at(40)}]}, [8, 56]),
    ],
)
def test_an_order_schedules_nothing_while_it_is_not_in_force(fields, hours):
    assert [time for time, _ in doses(order(8, **fields))] == hours


def test_home_medication_goes_on_until_the_stay_orders_the_drug_and_discharge_ends_that():
    events = [order(-16), encounter(0), order(30, 50), encounter(60, "discharge")]
    assert doses(*events, until=100) == [(8, 25), (30, 50), (54, 50)]


def test_a_single_dose_in_a_stay_adds_to_home_medication():
    events = [order(-16), encounter(0), order(12, 5, every_hours=None)]
    assert doses(*events, until=60) == [(8, 25), (12, 5), (32, 25), (56, 25)]


def test_other_overlapping_orders_add_up():
    assert doses(order(8, id="A"), order(9, id="B"), until=20) == [(8, 25), (9, 25)]


@pytest.mark.parametrize(("timing", "gap"), [({"times_of_day": ["08:00"]}, 23), ({"every_hours": 24}, 24)])
def test_only_times_of_day_follow_the_clock_change(timing, gap):
    daily = Order(drug="spironolactone", dose=25, unit="mg", start="2025-03-29T08:00:00+01:00", **timing)
    known, start = timeline([daily], 0, ZoneInfo("Europe/Berlin")), daily.start.timestamp()
    times = [dose.time for dose in known.doses(known.record.drugs, start, start + 50 * 3600)]
    assert [(later - earlier) / 3600 for earlier, later in pairwise(times)] == [gap, 24]


@for_all(st.lists(st.integers(0, 200), max_size=8), st.sampled_from([6, 12, 24, 48]), st.integers(0, 200))
def test_the_doses_of_a_period_do_not_depend_on_how_it_is_cut(charted, every_hours, cut):
    known = timeline([order(0, every_hours=every_hours), *(given(hours, 30) for hours in charted)], 300)
    assert listed(known, 0, cut) + listed(known, cut + 0.5, 220) == listed(known, 0, 220)


def test_ckd_epi_2021_gives_the_published_values():
    assert ckd_epi_2021(1.0, 60, female=False) == pytest.approx(86, abs=0.5)
    assert ckd_epi_2021(1.0, 60, female=True) == pytest.approx(64.5, abs=0.5)


def test_kidney_function_is_the_newest_of_either_kind_and_does_not_age_afterwards():
    events = [patient(birth_date="1966-03-10", sex="male"), lab(0, 40, "egfr"), lab(5, 1.0, "creatinine")]
    assert timeline(events, 4).kidney_function[-1].value == 40
    assert timeline(events, 6).kidney_function[-1].value == ckd_epi_2021(1.0, 59, female=False)
    assert timeline(events, 6).kidney_function == timeline(events, 9000).kidney_function


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"action": "stop"}, []),
        ({"action": "halve"}, [(56, 12.5), (80, 12.5), (104, 12.5)]),
        ({"action": "hold", "hours": 24}, [(80, 25), (104, 25)]),
        ({"action": "alternate_days"}, [(80, 25)]),
        ({"action": "set", "dose": 50, "unit": "mg"}, [(56, 50), (80, 50), (104, 50)]),
    ],
)
def test_a_what_if_changes_only_the_future(change, expected):
    changed = under(timeline([order(8)], 50), Regimen(changes=[Change(**change)]))
    assert listed(changed, until=110) == [(8, 25), (32, 25), *expected]


@pytest.mark.parametrize("timing", [{"every_hours": 12}, {"every_hours": None, "times_of_day": ["08:00", "20:00"]}])
def test_setting_a_dose_keeps_the_schedule_unless_it_states_another(timing):
    def after(**stated):
        change = Change(action="set", dose=50, unit="mg", **stated)
        return listed(under(timeline([order(8, **timing)], 50), Regimen(changes=[change])), 50, 81)

    assert after() == [(56, 50), (68, 50), (80, 50)]
    assert after(every_hours=24) == [(56, 50), (80, 50)]


def test_an_order_that_replaces_a_withdrawn_one_ends_what_that_one_replaced():
    def running(*orders):
        known = timeline(orders, 100)
        return [course.amount for course in known.running(known.record.drugs)]

    first, last = order(0, 25, id="A"), order(48, 12.5, replaces="B")
    mistyped = order(24, 125, id="B", replaces="A", status="withdrawn")
    assert running(first, mistyped, last) == [12.5]
    assert running(first, mistyped) == [25]
    assert running(first.changed(status="withdrawn", replaces="B"), mistyped, last) == [12.5]


def test_of_two_merged_orders_with_one_id_only_that_of_the_same_drug_is_replaced():
    record = Record([order(0, id="1"), order(0, 10, "ramipril", id="1"), order(24, 50, id="2", replaces="1")])
    ends = {(course.drug.name, course.id): course.end for courses in record.courses.values() for course in courses}
    assert ends == {
        ("spironolactone", "1"): seconds(24),
        ("spironolactone", "2"): math.inf,
        ("ramipril", "1"): math.inf,
    }
