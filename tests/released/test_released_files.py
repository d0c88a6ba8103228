"""What release 0.1.0 wrote must open whole. `make.py` wrote the files, and what that release showed of them.

A field may be added to any answer. Flags, posteriors and the worklist are derived, and may change.
"""

import csv
import json
import lzma
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.builders import lab, patient
from tests.sites import Site
from wardcast.cli import app
from wardcast.monitors.registry import load_monitors
from wardcast.storage.database import Database

FILES = Path(__file__).parent / "files"
SHOWN = json.loads(lzma.decompress((FILES / "shown.json.xz").read_bytes()))


def unpacked(name, path):
    path.write_bytes(lzma.decompress((FILES / f"{name}.xz").read_bytes()))
    return path


def cut_to(old, new):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: cut_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list):
        return [*map(cut_to, old, new), *new[len(old) :]]
    return new


def rows_in(old, new):
    """The rows of a growing list that were there before."""
    ids = {row["id"] for row in old}
    return [row for row in new if row["id"] in ids]


def assert_doses(site, expected):
    for path, doses in expected.items():
        forecast = site.api.get(path).json()
        assert cut_to(doses, forecast["inputs"]["doses"] + forecast["assumed_doses"]) == doses, path


def post(site, requests):
    for request in requests:
        site.hours += 1e-3
        response = site.api.post(**request)
        assert response.is_success, response.text
        assert "content" not in request or "MSA|AA" in response.text


@pytest.fixture
def kind(database_url):
    return database_url.partition(":")[0]


@pytest.fixture
def shown(kind):
    return SHOWN[kind]


@pytest.fixture
def database(kind, database_url, tmp_path):
    """The release's database, still at revision 0005."""
    if kind == "sqlite":
        unpacked("sqlite-database", Path(database_url.removeprefix("sqlite:///")))
    else:
        dump = unpacked("postgresql-backup", tmp_path / "dump")
        subprocess.run(["pg_restore", "--no-owner", "--exit-on-error", f"--dbname={database_url}", dump], check=True)
    return database_url


@pytest.fixture
def backup(kind, database_url, tmp_path):
    """A database that today's code has restored from the release's backup."""
    command = ["restore", str(unpacked(f"{kind}-backup", tmp_path / "backup"))]
    result = CliRunner().invoke(app, command, env={"WARDCAST_DATABASE_URL": database_url}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return database_url


@pytest.fixture
def upgraded(database, shown):
    with closing(Site(database, shown["now"])) as site:
        yield site


def test_a_backup_before_the_upgrade_is_audited_and_migrates_nothing(database, tmp_path):
    command = ["backup", str(tmp_path / "before")]
    result = CliRunner().invoke(app, command, env={"WARDCAST_DATABASE_URL": database}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    with closing(Database(database)) as opened, opened.reading() as db:
        assert db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == "0005"
        assert db.exec_driver_sql("SELECT action FROM audit ORDER BY id DESC").first().action == "database.backup"


@pytest.mark.parametrize("source", ["database", "backup"])
def test_all_that_the_release_stored_is_still_shown(request, source, shown):
    with closing(Site(request.getfixturevalue(source), shown["now"])) as site:
        for path, page in shown["pages"].items():
            old, new = dict(page), site.api.get(path).raise_for_status().json()
            if path == "/v1/keys":
                new["items"] = rows_in(old["items"], new["items"])
            elif path.endswith("/export"):
                new["audit"] = rows_in(old["audit"], new["audit"])
                del old["posteriors"], old["worklist"]
            assert (new if "/forecasts/" in path else cut_to(old, new)) == old, path

        assert_doses(site, shown["doses"])
        assert {item["patient_id"] for item in site.get("/v1/worklist")["items"]} == set(shown["worklist"])
        old, new = (
            list(csv.DictReader(text.splitlines()))
            for text in (shown["trial_data"], site.api.get("/v1/trials/1/data.csv").text)
        )
        assert cut_to(old, new) == old
        for name, status in [("read", 200), ("revoked", 401)]:
            headers = {"Authorization": f"Bearer {shown['keys'][name]}"}
            assert site.api.get("/v1/patients/sim-rest/posterior", headers=headers).status_code == status
        assert site.api.get("/v1/patients/sim-erased").status_code == 404


def test_old_messages_count_once_and_new_ones_change_the_old_orders(upgraded, shown):
    def events():
        paths = [f"/v1/patients/sim-{name}/events" for name in ("hl7", "fhir", "both")]
        return [[(event["kind"], event["id"]) for event in upgraded.get(path)["items"]] for path in paths]

    before = events()
    post(upgraded, shown["messages"])
    upgraded.hours = shown["now"]
    assert events() == before
    assert_doses(upgraded, shown["doses"])

    upgraded.hours = shown["later"]
    post(upgraded, shown["changes"])
    upgraded.hours = shown["later"] + 1
    assert_doses(upgraded, shown["doses_after_changes"])


def test_an_answered_alert_stays_quiet_until_it_worsens(upgraded):
    def state(alert):
        now = upgraded.get(f"/v1/alerts/{alert['id']}")
        return now["code"], now["state"], now["history"][-1]["change"]

    [potassium] = upgraded.alerts("hyperkalemia_measured", patient_id="sim-rest", state="overridden")
    [kidney] = upgraded.alerts("aki_stage_1", patient_id="sim-kidney")
    upgraded.send("sim-rest", lab(240, 6.6))
    upgraded.send("sim-kidney", lab(240, 1.4, "creatinine"))
    assert state(potassium) == ("hyperkalemia_measured", "overridden", "overridden")
    assert state(kidney) == ("aki_stage_1", "acknowledged", "acknowledged")

    upgraded.send("sim-rest", lab(244, 7.4), hours=244)
    upgraded.send("sim-kidney", lab(244, 2.2, "creatinine"))
    assert state(potassium) == ("hyperkalemia_measured", "open", "escalated")
    assert state(kidney) == ("aki_stage_2", "open", "escalated")


def test_a_merge_can_be_undone(upgraded):
    upgraded.api.delete("/v1/patients/sim-merged/merge").raise_for_status()
    for name, orders in [("sim-merged", {"O1"}), ("sim-survivor", set())]:
        events = upgraded.get(f"/v1/patients/{name}/events")["items"]
        assert {event["id"] for event in events if event["kind"] != "demographic"} == {"shared", name} | orders


def test_the_code_map_brings_in_the_messages_that_waited_for_it(database, shown, monkeypatch):
    monkeypatch.setenv("WARDCAST_CODE_MAP", str(FILES / "codes.toml"))
    with closing(Site(database, shown["now"])) as site:
        site.api.post("/v1/replays").raise_for_status()
        forecast = site.forecast("sim-codes")
        assert forecast["latest"]["value"] == 4.9
        assert [(dose["drug"], dose["amount"]) for dose in forecast["assumed_doses"]] == [("spironolactone", 50)] * 4
        assert [message["id"] for message in site.get("/v1/messages")["items"]] == [3, 4]


def test_the_stored_policy_and_its_file_still_decide_whom_to_alert(upgraded):
    def delivery(name, age_years):
        creatinine = [lab(216, 1.0, "creatinine"), lab(240, 1.4, "creatinine")]
        upgraded.send(name, patient(age_years=age_years, sex="male"), *creatinine)
        [alert] = upgraded.alerts("aki_stage_1", patient_id=name, unsent=True)
        return alert["delivery"]

    assert (delivery("a", 40), delivery("b", 85)) == ("policy", "sent")
    upgraded.api.delete("/v1/policies/1").raise_for_status()
    request = {"code": "aki_stage_1", "policy": json.loads((FILES / "policy.json").read_text())}
    upgraded.api.post("/v1/policies", json=request).raise_for_status()
    assert (delivery("c", 40), delivery("d", 85)) == ("policy", "sent")


def forecasts(monitor, sqlite_url):
    """The release's, and today's for the same request."""
    shown = SHOWN["models"][monitor]
    with closing(Site(sqlite_url, SHOWN["sqlite"]["now"])) as site:
        return shown["forecast"], site.api.post("/v1/forecast", json=shown["request"]).raise_for_status().json()


def test_a_potassium_model_file_keeps_its_values_and_its_forecast(sqlite_url, monkeypatch):
    path = FILES / "potassium-model.json"
    monkeypatch.setenv("WARDCAST_POTASSIUM_MODEL_FILE", str(path))
    written = json.loads(path.read_text())
    del written["values"]["drugs"], written["values"]["level"]["falling"], written["values"]["noise"]["doubt"]
    assert cut_to(written, load_monitors()["potassium"].model_file.model_dump(mode="json")) == written
    old, new = forecasts("potassium", sqlite_url)
    for name in ("median", "lower", "upper"):
        assert new["trajectory"][-1][name] == pytest.approx(old["trajectory"][-1][name], abs=0.05)


def test_an_ensemble_file_gives_the_same_trough(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setenv("WARDCAST_TACROLIMUS_ENSEMBLE", str(unpacked("ensemble.json", tmp_path / "ensemble.json")))
    old, new = (forecast["details"]["ensemble"] for forecast in forecasts("tacrolimus", sqlite_url))
    for name in ("predicted", "lower", "upper"):
        assert new[name] == pytest.approx(old[name], abs=1e-3)
