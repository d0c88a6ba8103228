import csv
import json

from typer.testing import CliRunner

from tests.analysis.uplift.simulated import export, simulated
from wardcast.alerts.policy import POLICY_KIND, PolicyFile
from wardcast.cli.commands.uplift import commands


def run(tmp_path, text, *options):
    (tmp_path / "trial.csv").write_text(text, encoding="utf-8")
    return CliRunner().invoke(commands, [str(tmp_path / "trial.csv"), "--runs", "2", *map(str, options)])


def test_an_export_becomes_a_policy_that_withholds_where_alerts_harm(tmp_path):
    outputs = ["--policy", tmp_path / "policy.json", "--scores", tmp_path / "scores.csv"]
    assert "Verdict: target." in run(tmp_path, export(simulated()), *outputs).output
    policy = PolicyFile.read(tmp_path / "policy.json", POLICY_KIND).values
    assert [policy.should_alert({"age": age, "creatinine": 2}) for age in (40, 85)] == [False, True]
    assert len(list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))) == 180


def test_a_trial_with_no_effect_gives_no_leave_to_target(tmp_path):
    result = run(tmp_path, export(simulated(benefit=0, harm=0)), "--json", "--policy", tmp_path / "policy.json")
    assert json.loads(result.output)["verdict"] == "do not target"
    assert not PolicyFile.read(tmp_path / "policy.json", POLICY_KIND).values.passed


def test_the_report_has_every_part_and_keeps_column_names_as_text(tmp_path):
    run(tmp_path, export(simulated()).replace("x_age", "x_<blink>age"), "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for part in ("Interaction test", "Targeting curve", "Who is predicted to benefit", "What clinicians did", "Checks"):
        assert f"<h2>{part}</h2>" in page
    assert "&lt;blink&gt;age" in page
    assert "<blink>" not in page


def test_an_output_never_overwrites_the_trial(tmp_path):
    text = export(simulated())
    assert run(tmp_path, text, "--scores", tmp_path / "trial.csv").exit_code != 0
    assert (tmp_path / "trial.csv").read_text() == text
