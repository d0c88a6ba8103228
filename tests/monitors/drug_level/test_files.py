"""A site's own model files: served, refused, estimated, analysed and backtested, with no Python."""

import csv
import json
from contextlib import closing

import numpy as np
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from tests.builders import at, lab, order, patient, timeline
from tests.ingest.senders import dosage, hook_call, request
from tests.sites import Site, body
from wardcast.analysis.sensitivity.drug_level import scenario_of
from wardcast.cli import app
from wardcast.errors import InputError
from wardcast.ingest.tables.delimited import write_table
from wardcast.monitors.drug_level.model import VANCOMYCIN_FILE, DrugModel
from wardcast.monitors.registry import load_monitors, monitor_from_file
from wardcast.monitors.tacrolimus.model import MODEL_FILE

INVENTED = """\
model = "oral"
error = { log = 0.01 }

[parameters.cl]
typical = 3.0
between_patients = 0.09

[parameters.v]
typical = { value = 35, fixed = true }

[parameters.ka]
typical = { value = 1.0, fixed = true }

[[effects]]
parameter = "cl"
covariate = "weight"
form = "power"
reference = 70
coefficient = { value = 0.75, fixed = true }

[monitor]
name = "theophylline"
title = "Theophylline"
evidence = "Invented for a test."
drug = { name = "theophylline", names = ["nuelin"], route = "oral" }
analyte = { name = "theophylline", unit = "mg/L", names = ["4049-3"] }
target = { measure = "trough", low = 8, high = 15 }
levels = { critical_trough = 25 }
doses = { amounts = [100, 200, 300, 400, 500, 600], every_hours = [8, 12] }
"""


def saved(folder, text=INVENTED, name="own drug.toml"):
    (folder / name).write_text(text)
    return folder / name


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def measured(folder, text, result):
    events = [patient(weight_kg=70, monitors=["theophylline"]), result]
    monitor = monitor_from_file(saved(folder, text))
    made = monitor.assess(timeline([*events, order(0, 400, "theophylline", every_hours=12)], 76))
    return [flag.severity for flag in made.flags if flag.code == "theophylline_measured_high"]


@pytest.mark.parametrize(("stated", "severities"), [("", ["warning"]), (", critical_peak = 50", [])])
def test_with_no_limit_for_peaks_a_level_that_is_toxic_as_a_trough_warns_at_any_time(tmp_path, stated, severities):
    text = INVENTED.replace("critical_trough = 25", f"critical_trough = 25{stated}")
    assert measured(tmp_path, text, lab(75, 30, "theophylline", unit="mg/L")) == severities


def test_a_file_can_add_a_unit(tmp_path):
    text = INVENTED.replace('names = ["4049-3"]', 'factors = { "µmol/L" = 0.18 }')
    assert measured(tmp_path, text, lab(71.5, 160, "theophylline", unit="umol/l")) == ["critical"]


def test_a_drug_from_a_file_alone_is_served_over_http(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setenv("WARDCAST_MONITOR_FILES", str(saved(tmp_path)))
    with closing(Site(sqlite_url, hours=73)) as site:

        def post(path, sent):
            response = site.api.post(path, json=sent)
            assert response.is_success, response.text
            return response.json()

        assert site.api.put("/v1/patients/p1", json={"weight_kg": 70, "monitors": ["theophylline"]}).is_success
        post("/v1/patients/p1/orders", body(order(0, 0.4, "Nuelin tablets", unit="g", every_hours=12)))
        before = site.forecast("p1", monitor="theophylline")
        post("/v1/patients/p1/labs", body(lab(71.5, 19_000, "4049-3", unit="ng/mL")))

        after = site.forecast("p1", monitor="theophylline")
        assert (after["unit"], after["latest"]["value"]) == ("mg/L", 19)
        assert after["trough"]["median"] > 1.5 * before["trough"]["median"]
        assert site.get("/v1/patients/p1/posterior", monitor="theophylline")["eta"]["cl"] < -0.3
        assert [alert["severity"] for alert in site.alerts("theophylline_measured_high")] == ["warning"]

        advised = site.get("/v1/patients/p1/dose-advice", monitor="theophylline")["advised"]
        assert advised["dose"] * 24 / advised["every_hours"] < 800
        change = {"action": "set", "drug": "theophylline", "unit": "mg"} | {
            k: advised[k] for k in ("dose", "every_hours")
        }
        tried = post("/v1/patients/p1/what-if", {"monitor": "theophylline", "regimens": [{"changes": [change]}]})
        assert tried["regimens"][0]["forecast"]["risk"]["above_target"] < 0.5 < after["risk"]["above_target"]

        draft = request(dosage(600, start=74, frequency=3, period=1, periodUnit="d"), drug="theophylline", id="d1")
        cards = post("/cds-services/wardcast", hook_call("order-sign", [draft]))["cards"]
        assert (cards[0]["indicator"], "Theophylline" in cards[0]["summary"]) == ("critical", True)

        browser = TestClient(site.asgi)
        browser.post("/sign-in", data={"key": site.api.headers["Authorization"].split()[1]})
        page = browser.get("/patients/p1", params={"monitor": "theophylline"})
        assert "Invented for a test." in page.text
        assert advised["label"] in page.text
        trough = [point for point in after["trajectory"] if point["p_above"] is not None][-1]
        assert f"<strong>{trough['median']:.1f}</strong>" in page.text.partition("Last trough in")[2]


@pytest.mark.parametrize(
    ("right", "wrong", "at_line"),
    [
        ("typical = 3.0", "typical = -3.0", None),
        ("typical = 3.0", "typicl = 3.0", None),
        ("between_patients = 0.09", "between_patients = 30", None),
        ("error = { log = 0.01 }", "error = { log = 15 }", None),
        ("coefficient = { value = 0.75, fixed = true }", "", "[[effects]]"),
        ("typical = 3.0", "typical = __import__('os')", None),
        ("typical = 3.0", "typical = nan", None),
        ("between_patients = 0.09", "between_patients = -1", None),
        ("between_patients = 0.09", "between_occasions = 0.1", None),
        ('model = "oral"', 'model = "potassium"', None),
        ("[parameters.ka]", "[parameters.kb]", None),
        ('parameter = "cl"', 'parameter = "q"', None),
        ('covariate = "weight"', 'covariate = "shoe_size"', None),
        ("reference = 70\n", "", "[[effects]]"),
        ('name = "theophylline"\n', 'name = "kidney"\n', None),
        ('title = "Theophylline"\n', "", "[monitor]"),
        ('["nuelin"]', '["aldactone"]', None),
        ('route = "oral"', 'route = "iv"', None),
        ('unit = "mg/L"', 'unit = "umol/L"', None),
        ("low = 8", "low = 80", None),
        ("critical_trough = 25", "critical_trough = 5", None),
        ("log = 0.01", "log = 0.01, additive = 1", None),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, right, wrong, at_line):
    line = 1 + INVENTED[: INVENTED.index(at_line or right)].count("\n")
    with pytest.raises(InputError, match=rf"own drug\.toml.* line {line}\b"):
        load_monitors([saved(tmp_path, INVENTED.replace(right, wrong, 1))])


def test_a_bad_or_repeated_file_stops_the_start(sqlite_url, tmp_path):
    for files in ([tmp_path / "missing.toml"], [saved(tmp_path)] * 2):
        with pytest.raises(InputError):
            Site(sqlite_url, monitor_files=files)


def test_a_peak_target_and_a_bolus(tmp_path):
    text = INVENTED.replace('"oral"', '"bolus"', 1).replace('"oral"', '"iv"').replace('"trough"', '"peak"')
    text = text.replace("[parameters.ka]\ntypical = { value = 1.0, fixed = true }\n", "")
    monitor = monitor_from_file(saved(tmp_path, text))
    advised = monitor.advise(timeline([patient(weight_kg=70, monitors=["theophylline"])], 0)).advised
    peak = advised.dose / 35 / -np.expm1(-3 / 35 * advised.every_hours)
    assert 8 < advised.figures["expected"] == pytest.approx(peak, abs=1e-3)


def test_a_model_with_no_effect_of_dialysis_gives_no_forecast_on_it(tmp_path):
    events = [patient(weight_kg=70, monitors=["theophylline"], conditions=["ESRD"]), order(0, 300, "theophylline")]
    assessment = monitor_from_file(saved(tmp_path)).assess(timeline(events, 30))
    assert (assessment.risk, assessment.flags[0].code) == (None, "cannot_assess")


def test_a_site_serves_its_own_tacrolimus_values(tmp_path):
    text = MODEL_FILE.read_text()
    own = saved(tmp_path, text.replace("typical = 27.79", "typical = 14").replace("high = 10", "high = 12"))
    record = timeline([patient(monitors=["tacrolimus"]), order(0, 2, "tacrolimus", every_hours=12)], 200)
    shipped, served = (load_monitors(files)["tacrolimus"].assess(record) for files in ([], [own]))
    assert served.peak.median > 2 * shipped.peak.median
    assert (served.limits.high, served.model.version != shipped.model.version) == (12, True)
    with pytest.raises(InputError, match=r"line \d+: parameters.v.between_patients"):
        load_monitors([saved(tmp_path, text.replace("[parameters.ka]", "between_patients = 0.1\n[parameters.ka]"))])


def simulated_events(path, clearance):
    """Troughs by the textbook's sum over doses."""
    random, rows = np.random.default_rng(1), []
    for name in range(24):
        weight = round(random.uniform(50, 110))
        k = clearance * (weight / 70) ** 0.75 * np.exp(0.3 * random.standard_normal()) / 35
        rows.append([name, at(0), "demographic", "weight", weight, "kg"])
        rows += [[name, at(hours), "administration", "nuelin", 300, "mg"] for hours in range(0, 72, 12)]
        for hours in (11, 35, 71):
            since = hours - np.arange(0, hours, 12)
            value = (300 / 35 / (1 - k) * (np.exp(-k * since) - np.exp(-since))).sum() * random.lognormal(0, 0.1)
            rows.append([name, at(hours), "lab", "theophylline", round(value, 2), "mg/L"])
    write_table(path, ["patient_id", "time", "kind", "code", "value", "unit"], rows)
    return path


def test_what_estimate_writes_is_read_by_sensitivity_backtest_and_the_service(tmp_path):
    events, fitted = simulated_events(tmp_path / "events.csv", clearance=1.5), tmp_path / "fitted.toml"
    run("estimate", events, "--spec", saved(tmp_path), "--model-out", fitted, "--no-profile", "--workers", 1)

    monitor = load_monitors([fitted])["theophylline"]
    record = timeline([patient(weight_kg=70, monitors=["theophylline"]), order(0, 300, "theophylline")], 1)
    assert monitor.assess(record).details["parameters"]["cl"] == pytest.approx(1.5, rel=0.15)
    assert "72 levels of 24 patients" in monitor.model_info().evidence
    assert json.loads(run("sensitivity", "local", "--model", fitted, "--json"))["model"] == "theophylline"

    run("backtest", events, "--model-file", fitted, "--predictions", tmp_path / "made.csv", "--workers", 1)
    errors = mean_errors(tmp_path / "made.csv", 48)
    assert errors["predicted"] < min(errors["last_value"], errors["population"])


def mean_errors(path, count):
    with path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) >= count
    names = [name for name in ("predicted", "last_value", "population") if rows[0][name]]
    return {name: np.mean([abs(float(row[name]) - float(row["observed"])) for row in rows]) for name in names}


def test_on_real_levels_vancomycin_beats_the_last_level_and_the_population(shared, tmp_path):
    events = shared / "data/pk/vancomycin_events.csv"
    run("backtest", events, "--monitor", "vancomycin", "--predictions", tmp_path / "made.csv", "--workers", 1)
    errors = mean_errors(tmp_path / "made.csv", 48)
    assert errors["predicted"] < errors["last_value"] < errors["population"]
    assert run("models", "vancomycin") == VANCOMYCIN_FILE.read_text()


@pytest.mark.parametrize(
    ("name", "drug", "dose", "unit", "every", "level", "level_unit"),
    [("tacrolimus", "tacrolimus", 2, "mg", 12, 7, "ng/mL"), ("hemoglobin", "epoetin", 4000, "IU", 56, 10.5, "g/dL")],
)
def test_any_monitor_that_forecasts_is_backtested_without_seeing_the_result(
    tmp_path, name, drug, dose, unit, every, level, level_unit
):
    def forecasts(last):
        rows = [["p", at(hours), "administration", drug, dose, unit] for hours in range(0, 20 * 168, every)]
        rows += [["p", at(168 * week - 0.5), "lab", name, level, level_unit] for week in range(1, 19)]
        rows.append(["p", at(168 * 19 - 0.5), "lab", name, last, level_unit])
        write_table(tmp_path / "events.csv", ["patient_id", "time", "kind", "code", "value", "unit"], rows)
        run(
            "backtest",
            tmp_path / "events.csv",
            "--monitor",
            name,
            "--predictions",
            tmp_path / "made.csv",
            "--workers",
            1,
        )
        with (tmp_path / "made.csv").open(encoding="utf-8-sig") as file:
            return [float(row["predicted"]) for row in csv.DictReader(file)]

    made = forecasts(level)
    assert made[-1] == pytest.approx(level, rel=0.1)
    assert made == forecasts(level + 3)


def test_a_monitor_that_forecasts_nothing_is_not_backtested(tmp_path):
    with pytest.raises(InputError, match="not a monitor that forecasts"):
        run("backtest", tmp_path / "events.csv", "--monitor", "kidney")


def on_theophylline(folder, text, *events, **facts):
    enrolled = patient(**{"age_years": 50, "weight_kg": 70, "monitors": ["theophylline"]} | facts)
    record = [enrolled, order(0, 400, "theophylline", every_hours=12), *events]
    monitor = monitor_from_file(saved(folder, text))
    return monitor.assess(timeline(record, 73))


def test_an_effect_that_takes_a_parameter_below_zero_gives_no_forecast(tmp_path):
    linear = INVENTED.replace('form = "power"', 'form = "linear"')
    assert on_theophylline(tmp_path, linear).trajectory
    assert not on_theophylline(tmp_path, linear, weight_kg=68).trajectory


def test_a_file_says_from_when_a_level_is_a_trough(tmp_path):
    late = INVENTED.replace("critical_trough = 25", "critical_trough = 25, trough_from_share = 0.8")
    made = [on_theophylline(tmp_path, text, lab(68, 17, "theophylline", unit="mg/L")) for text in (INVENTED, late)]
    assert ["theophylline_measured_high" in [flag.code for flag in each.flags] for each in made] == [True, False]


def test_the_sensitivity_of_an_infused_drug_includes_its_peak():
    times = scenario_of(DrugModel.read(VANCOMYCIN_FILE)).times
    assert {1, 12, 61, 72} <= {round(time, 6) for time in times}
