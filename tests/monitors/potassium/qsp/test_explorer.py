import json
import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardcast.errors import InputError
from wardcast.monitors.potassium.qsp import Parameters
from wardcast.monitors.potassium.qsp.explorer import ADJUSTABLE, PARTS, explore
from wardcast.monitors.potassium.qsp.reference import simulate_reference


def setting(name):
    each = ADJUSTABLE[name]
    return st.tuples(st.just(name), st.sampled_from([each.low, each.high]) | st.floats(each.low, each.high))


settings = st.lists(st.sampled_from(list(ADJUSTABLE)).flatmap(setting), max_size=2)
changes = st.builds(lambda pairs, dose: dict([dose, *pairs]), settings, setting("dose_mg"))


def test_the_sliders_follow_the_model_and_can_reach_their_typical_values():
    assert tuple(ADJUSTABLE)[:10] == Parameters._fields
    for each in ADJUSTABLE.values():
        steps = (each.typical - each.low) / each.step
        assert each.low <= each.typical <= each.high
        assert steps == pytest.approx(round(steps))


def test_typical_values_change_nothing():
    day = explore({name: float(f"{each.typical:.6g}") for name, each in ADJUSTABLE.items()})
    assert day.changed == {}
    assert day.hours == list(range(0, 25, 2))
    assert {shade for quantity in day.quantities.values() for shade in quantity.shade} == {0}


def test_more_intake_raises_potassium_aldosterone_secretion_and_excretion():
    day = explore({"k_intake": 0.16}).quantities
    assert day["intake"].change_percent == [100] * 13
    assert all(day[name].shade[-1] > 0 for name in ("plasma", "aldosterone", "distal_secretion", "urine"))
    assert day["urine"].values[-1] == pytest.approx(0.16, rel=0.01)


def test_a_dose_in_weak_kidneys_follows_the_full_model():
    day = explore({"egfr": 30, "dose_mg": 50})
    full = simulate_reference(Parameters(), 60 * np.array(day.hours), spironolactone=[(0, 50)], gfr=30)
    for name, expected in zip(("plasma", "canrenone", "aldosterone", "excreted"), full, strict=True):
        assert day.quantities[name].values == pytest.approx(
            expected, rel=0.005, abs=0.005 if name != "excreted" else 0.3
        )
    assert day.quantities["canrenone"].change_percent == [None] * 13


@pytest.mark.parametrize("volume", [10_000, 25_000])
def test_any_volume_starts_at_the_same_level_and_no_concentration_is_negative(volume):
    day = explore({"v_ecf": volume})
    assert day.potassium_mmol_l[0] == pytest.approx(4.2)
    assert min(min(each.values) for each in day.quantities.values() if each.kind == "compartment") >= 0


@given(changes)
def test_any_setting_of_the_sliders_gives_json_and_a_tubule_that_conserves_potassium(change):
    day = explore(change)
    assert json.loads(json.dumps(asdict(day), allow_nan=False))["quantities"].keys() == PARTS.keys()
    for name in ("proximal", "distal_lumen", "connecting_lumen", "collecting_lumen", "medullary"):
        entering = [flow.values for flow in day.quantities.values() if flow.target == name]
        leaving = [flow.values for flow in day.quantities.values() if flow.source == name]
        assert np.sum(entering, axis=0) == pytest.approx(np.sum(leaving, axis=0), abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": 70}, "Choose from k_intake"),
        ({"v_ecf": 15}, "from 10000 to 25000 mL"),
        ({"mr": math.nan}, "from 0.2 to 3"),
        ({"mr": 2, "egfr": 30, "sodium": 130}, "at most 2"),
    ],
)
def test_a_bad_change_is_refused_with_its_cure(change, message):
    with pytest.raises(InputError, match=message):
        explore(change)
