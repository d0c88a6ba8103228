import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import lab, order, seconds, timeline
from wardcast.monitors.potassium.kinetics import grid, inflow, lagged, remaining
from wardcast.monitors.potassium.monitor import PotassiumMonitor

MONITOR = PotassiumMonitor()


@for_all(st.lists(st.tuples(st.integers(0, 90), st.sampled_from([0, 0.5, 30]), st.integers(1, 80)), max_size=6))
def test_what_remains_is_the_sum_over_the_doses(doses):
    hours, expected = np.array([70.5, 3.0, 100.0, 40.0]), np.zeros(4)
    for start, length, amount in doses:
        ages = hours[:, None] - (start + length * (np.arange(6000) + 0.5) / 6000)
        expected += amount * np.where(ages > 0, np.exp(-ages / 12), 0).mean(axis=1)
    assert remaining(inflow(doses), hours, 12.0) == pytest.approx(expected, abs=0.02)


def test_a_lag_rises_and_falls_at_its_own_speeds():
    grid_h = grid(0, 1200)
    rising, falling = lagged(grid_h, 1.0 * (grid_h < 1000)[None], np.array([80.0, 1040.0]), 40.0, 20.0)[0]
    assert (rising, 1 - falling) == pytest.approx([1 - 3 * np.exp(-2)] * 2, abs=0.01)


def potassium(hours, meq, every_hours=None):
    return order(hours, meq, "potassium_chloride", unit="mEq", every_hours=every_hours)


def rise(events, dose):
    times = seconds(100) + 3600 * np.arange(200)
    before, after = (MONITOR.on_the_orders(timeline(events + more, 100), times).median for more in ([], [dose]))
    return after - before


def test_more_of_a_dose_stays_in_a_depleted_patient_and_in_kidney_failure():
    depleted, replete, failing = (
        rise([lab(99, level), lab(99, egfr, "egfr")], potassium(100, 40))[24]
        for level, egfr in [(3.2, 90), (4.6, 90), (4.6, 15)]
    )
    assert 0 < 2 * replete < depleted < failing


@for_all(st.sampled_from([25, 100, 400]), st.integers(28, 58), st.integers(10, 110), st.integers(101, 190))
def test_a_further_dose_lowers_nothing_however_much_went_before(meq, tenths, egfr, hour):
    events = [lab(99, tenths / 10), lab(99, egfr, "egfr"), potassium(-300, meq, 12)]
    assert rise(events, potassium(hour, 100)).min() > -1e-9
