import math

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from tests.builders import lab, seconds, timeline
from wardcast.analysis.calibration.priors import SITE_SDS
from wardcast.monitors.potassium.design import design_of, tables_of
from wardcast.monitors.potassium.history import read_history
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.potassium.terms import TERMS

MONITOR = PotassiumMonitor()


def design(events):
    known, times = timeline(events, 100), np.array([seconds(110)])
    return design_of(tables_of(read_history(known, known.results("potassium"), times)), times, np.empty(0))


def test_every_term_has_a_value_and_every_value_but_the_variances_is_fitted():
    values = MONITOR.model_file.values.model_dump(exclude={"omega_variances"})
    assert all(set(terms) == values[section].keys() for section, terms in TERMS.items())
    assert {name: set(part) for name, part in values.items()} == {name: set(sds) for name, sds in SITE_SDS.items()}


def test_a_decline_in_egfr_is_measured_from_the_highest_of_two_days():
    egfrs = [lab(hours, value, "egfr") for hours, value in [(0, 110), (50, 80), (70, 50), (90, 40)]]
    assert design([lab(0, 4.2), *egfrs]).egfr_decline == pytest.approx([0, math.log(2)])


def test_urea_counts_as_its_nitrogen_and_a_first_result_is_no_change():
    assert np.exp(design([lab(0, 4.2), lab(50, 10, "urea")]).urea_nitrogen) == pytest.approx([28.01, 28.01])


@for_all(st.lists(st.integers(30, 60), max_size=8), st.integers(25, 70), st.integers(10, 110), st.integers(1, 72))
def test_a_clearly_higher_last_result_never_lowers_the_forecast(earlier, last, egfr, ahead_h):
    def median(tenths):
        results = [lab(24 * day, value / 10) for day, value in enumerate([*earlier, tenths])]
        now = 24 * len(earlier)
        return MONITOR.predict(timeline([*results, lab(0, egfr, "egfr")], now), [seconds(now + ahead_h)]).median[0]

    assert median(last + 5) > median(last) - 0.05
