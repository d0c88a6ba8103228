import json

import pytest
from typer.testing import CliRunner

from wardcast.cli.commands.sensitivity import commands
from wardcast.errors import InputError


def run(line, *more):
    result = CliRunner().invoke(commands, ["sensitivity", *line.split(), *more], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_global_json_is_keyed_by_the_scenario_files_names():
    document = json.loads(run("global --json"))
    names = ["k_intake", "na_intake", "v_ecf", "mr", "hyperaldo"]
    assert list(document["first_order"]) == list(document["total_order"]) == names
    assert (document["scenario"], document["times"][-1], document["samples"]) == ("rest", 24, 1000)


def test_a_range_can_be_given_to_a_parameter_that_had_none():
    document = json.loads(run("global --json --samples 400 --range normal_k=0.003:0.006"))
    assert document["first_order"]["normal_k"] > 0.8


def test_local_json_has_both_outputs_in_every_scenario():
    scenarios = json.loads(run("local --json"))["scenarios"]
    assert scenarios["mild-hyperaldosteronism"]["aldosterone"]["hyperaldo"]["peak_up"] == pytest.approx(0.1 / 0.59)
    assert len(scenarios["rest"]["potassium"]["mr"]["down"]) == 25


def test_a_subset_above_the_limit_is_marked():
    line = "identifiability --parameter k_intake --parameter mr --scenario mild-hyperaldosteronism"
    (subset,) = json.loads(run(line, "--json"))["scenarios"]["mild-hyperaldosteronism"]
    assert subset["above_limit"]
    assert f"{subset['index']:.1f} *" in run(line)


@pytest.mark.parametrize("model", ["hemoglobin", "hemoglobin-pegylated"])
def test_treatment_raises_hemoglobin_across_its_ranges(model):
    lowest = json.loads(run(f"uncertainty --json --samples 50 --model {model}"))["outputs"]["hemoglobin"]["lowest"]
    assert 6 <= lowest[0] < lowest[-1] - 0.5


def test_a_report_is_written_beside_the_tables(tmp_path):
    assert "Median" in run("uncertainty --report", str(tmp_path / "report.html"))
    assert "Plasma potassium" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_models_are_listed_with_their_ranges():
    assert "0.073 to 0.084" in run("models")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("local --model digoxin", "Choose from potassium, tacrolimus"),
        ("local --scenario fasting", "Choose from rest"),
        ("local --change 10", "for 10%, give 0.1"),
        ("identifiability --parameter mr", "parameters must be from 2 to 12"),
        ("global --output urine", "Choose from potassium, aldosterone"),
        ("global --samples 10", "samples must be from 65"),
        ("global --samples 50000", "runs"),
        ("global --time 25", "from 0 to 24 h"),
        ("global --range mr=1-2", "NAME=LOW:HIGH"),
        ("global --range mr=2:1", "low end below"),
        ("uncertainty --range mr=-1:1", "no solution"),
    ],
)
def test_a_bad_option_is_refused_with_its_cure(line, message):
    with pytest.raises(InputError, match=message):
        run(line)
