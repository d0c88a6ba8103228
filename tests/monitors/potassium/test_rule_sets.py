from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardcast.monitors.potassium.rule_sets import RULE_SETS, RuleInputs
from wardcast.monitors.potassium.settings import PotassiumSettings


def ceilings(potassium=4.2, egfr=80, dose=0, creatinine=None):
    """In mg a day, by the US label, ACC/AHA and ESC."""
    case = RuleInputs(potassium, egfr, creatinine, dose, dose, dose)
    return tuple(rules.ceiling(case).dose for rules in RULE_SETS.values())


@pytest.mark.parametrize(
    ("potassium", "to_start", "on_25", "on_50"),
    [
        (4.9, (25, 25, 25), (50, 50, 50), (50, 50, 50)),
        (5.0, (25, 0, 25), (50, 25, 50), (50, 50, 50)),
        (5.1, (0, 0, 0), (25, 25, 25), (50, 50, 50)),
        (5.5, (0, 0, 0), (25, 0, 25), (50, 0, 50)),
        (5.6, (0, 0, 0), (12.5, 0, 12.5), (12.5, 0, 25)),
        (6.0, (0, 0, 0), (0, 0, 12.5), (0, 0, 25)),
        (6.1, (0, 0, 0), (0, 0, 0), (0, 0, 0)),
    ],
)
def test_potassium_limits(potassium, to_start, on_25, on_50):
    assert [ceilings(potassium, dose=dose) for dose in (0, 25, 50)] == [to_start, on_25, on_50]


@pytest.mark.parametrize(
    ("egfr", "to_start", "on_25", "on_50"),
    [
        (19.9, (0, 0, 0), (0, 0, 0), (0, 0, 0)),
        (20, (0, 0, 0), (0, 0, 12.5), (0, 0, 25)),
        (29.9, (0, 0, 0), (0, 0, 12.5), (0, 0, 25)),
        (30, (12.5, 0, 25), (25, 0, 50), (50, 0, 50)),
        (30.1, (12.5, 12.5, 25), (25, 25, 50), (50, 25, 50)),
        (49.9, (12.5, 12.5, 25), (25, 25, 50), (50, 25, 50)),
        (50, (12.5, 25, 25), (25, 50, 50), (50, 50, 50)),
        (50.1, (25, 25, 25), (50, 50, 50), (50, 50, 50)),
    ],
)
def test_kidney_limits(egfr, to_start, on_25, on_50):
    assert [ceilings(egfr=egfr, dose=dose) for dose in (0, 25, 50)] == [to_start, on_25, on_50]


def test_esc_also_reads_creatinine():
    assert [ceilings(egfr=31, dose=50, creatinine=value)[2] for value in (2.5, 2.6, 3.5, 3.6)] == [50, 25, 25, 0]


@given(
    st.lists(st.floats(2, 8), min_size=2, max_size=2).map(sorted),
    st.lists(st.floats(5, 120), min_size=2, max_size=2).map(sorted),
    st.sampled_from([0, 12.5, 25, 37.5, 50, 100]),
)
def test_worse_results_never_allow_more(potassium, egfr, dose):
    better, worse = ceilings(potassium[0], egfr[1], dose), ceilings(potassium[1], egfr[0], dose)
    assert all(low <= high <= 50 for low, high in zip(worse, better, strict=True))


def test_a_site_can_choose_every_rule_set():
    assert get_args(PotassiumSettings.model_fields["rule_set"].annotation) == tuple(RULE_SETS)
