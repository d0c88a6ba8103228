from hypothesis import given
from hypothesis import strategies as st

from wardcast.alerts.levels import Level, Peak, follow

HOUR = 3600


def level(potassium):
    return Level(3 if potassium >= 6 else 2, potassium / 5.5 - 1)


def escalations(values, hours_apart=4):
    peak, found = Peak(level(values[0]), 0), []
    for step, value in enumerate(values[1:], start=1):
        peak, escalates = follow(peak, level(value), step * hours_apart * HOUR, real_change=0.07)
        found += [value] * escalates
    return found


@given(st.lists(st.sampled_from([5.8, 5.9, 6.0, 6.1]), min_size=2, max_size=7))
def test_a_value_that_hovers_at_the_critical_threshold_escalates_at_most_once_a_day(values):
    assert len(escalations(values)) <= 1


def test_a_real_rise_escalates_though_the_severity_is_the_same():
    assert escalations([6.1, 6.2, 6.3, 6.6, 7.2]) == [6.6, 7.2]


def test_a_rebound_after_a_real_improvement_escalates_again():
    assert escalations([6.3, 5.7, 6.1]) == [6.1]


def test_a_return_to_critical_after_more_than_a_day_escalates_again():
    assert escalations([6.0, 5.9, 5.9, 6.0], hours_apart=20) == [6.0]
