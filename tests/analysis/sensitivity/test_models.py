"""The registered models, and the findings that the docs state."""

from dataclasses import replace

import numpy as np
import pytest

from wardcast.analysis.report import render_report
from wardcast.analysis.sensitivity import collinearity, find_model, global_sensitivity, local_sensitivity, register
from wardcast.analysis.sensitivity.efast import efast_design
from wardcast.analysis.sensitivity.potassium import SCENARIOS
from wardcast.analysis.sensitivity.report import sensitivity_sections
from wardcast.monitors.tacrolimus.model import SHIPPED


def test_only_aldosterone_and_sodium_intake_matter_at_24_hours():
    total = global_sensitivity(find_model("potassium")).total_order
    assert {name for name, index in total.items() if index > 0.1} == {"hyperaldo", "na_intake"}


@pytest.mark.parametrize("model", SCENARIOS, ids=lambda model: model.scenario)
def test_the_quicker_solve_of_the_global_analysis_stays_close(model):
    design = efast_design(model, replications=1)
    rough, smooth = (each.run(list(model.ranges), design)[0] for each in (model.for_survey(), model))
    assert 0 < np.abs(rough - smooth).max() < 0.002


def test_the_volume_matters_only_from_a_fixed_amount_and_only_for_hours():
    def volume(scenario, hour):
        return global_sensitivity(find_model("potassium", scenario), times=[hour], replications=1).total_order["v_ecf"]

    assert volume("fixed-amount", 2) > 0.7
    assert max(volume("fixed-amount", 24), volume("rest", 2), volume("rest", 24)) < 0.1


def test_receptor_abundance_becomes_sensitive_with_mild_hyperaldosteronism():
    rankings = [
        local_sensitivity(find_model("potassium", name)).ranking() for name in ("rest", "mild-hyperaldosteronism")
    ]
    assert [len(ranking) for ranking in rankings] == [10, 10]
    assert [ranking["mr"].sensitive for ranking in rankings] == [False, True]


def test_a_dose_lets_every_pair_be_told_apart_but_never_all_five():
    subsets = collinearity(find_model("potassium", "spironolactone"))
    assert len(subsets) == 26
    assert all(subset.identifiable for subset in subsets if len(subset.names) == 2)
    assert not subsets[-1].identifiable


def test_the_tacrolimus_model_is_the_monitors():
    model = find_model("tacrolimus")
    clearances, troughs_s = np.array([15.0, 40.0]), 3600 * np.array(model.times)
    expected = SHIPPED.levels_at(
        clearances, troughs_s - troughs_s[0], np.full(len(troughs_s), 1.5), np.empty(0), troughs_s
    )
    assert model.run(["clearance"], clearances[:, None])[0] == pytest.approx(expected)


def test_scenarios_of_one_model_must_share_their_shape():
    with pytest.raises(ValueError, match="must share"):
        register(replace(find_model("tacrolimus"), name="potassium"))


@pytest.mark.parametrize(
    "name",
    [
        "potassium",
        "tacrolimus",
        *(pytest.param(x, marks=pytest.mark.soak) for x in ("hemoglobin", "hemoglobin-pegylated")),
    ],
)
def test_a_model_gives_a_whole_report(name):
    page = render_report(name, sensitivity_sections(name))
    assert all(title in page for title in ("Local sensitivity", "Identifiability", "Global sensitivity", "Uncertainty"))
    assert all(parameter.name in page for parameter in find_model(name).parameters)
