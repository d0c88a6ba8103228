"""The commands as a new user runs them."""

import csv
import json
import re
import shlex
import stat
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.postgres import free_port, wait_until
from tests.receivers import Receiver
from tests.servers import Server, environment, wardcast
from tests.sites import Site


@pytest.fixture(scope="module")
def demo():
    with Server("--demo", "--workers", 2) as server:
        yield server, server.client(re.search(r"Key: (\S+)", server.output)[1])


def test_the_demo_prints_a_curl_line_that_works_as_pasted(demo):
    [line] = [line for line in demo[0].output.splitlines() if line.startswith("curl")]
    forecast = json.loads(subprocess.run(shlex.split(line), capture_output=True, check=True).stdout)
    assert [flag["code"] for flag in forecast["flags"]] == ["hyperkalemia_predicted"]


def test_the_shell_example_of_the_api_page_works_as_pasted(tmp_path):
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    [script] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    database_url = f"sqlite:///{tmp_path}/ward.db"
    key = wardcast("keys", "create", "docs", "--role", "write", database_url=database_url).stdout.strip()
    with Server(database_url=database_url) as server:
        variables = environment() | {"KEY": key, "URL": server.url}
        ran = subprocess.run(["sh", "-ec", script], env=variables, capture_output=True, text=True, check=True)
    *_, forecast, compared, advice, plan = map(json.loads, ran.stdout.splitlines())
    assert [flag["code"] for flag in forecast["flags"]] == ["mra_outside_limits", "hyperkalemia_predicted"]
    halved, current = (each["trajectory"][-1] for each in (compared["regimens"][0]["forecast"], compared["current"]))
    assert halved["median"] < current["median"]
    assert advice["advised"]["dose"] == 0
    assert ("spironolactone", "hold") in [(action["drug"], action["action"]) for action in plan["actions"]]


def test_the_demo_ward_tells_its_story_beside_a_quiet_majority(demo):
    items = demo[1].get("/v1/worklist").json()["items"]
    codes = {flag["code"] for item in items for flag in item["flags"]}
    assert {"hyperkalemia_predicted", "hypokalemia_measured", "lab_overdue", "hyperkalemia_measured"} <= codes
    assert sum(item["severity"] is None for item in items) > len(items) / 2
    ranked = [item["patient_id"] for item in items]
    assert ranked.index("sim-04") < ranked.index("sim-aki-01") < ranked.index("sim-tac-02") < ranked.index("sim-hb-01")
    assert demo[1].get("/v1/performance").json()["results"] > 20


@pytest.mark.parametrize(("monitor", "patient_id"), [("tacrolimus", "sim-tac-01"), ("hemoglobin", "sim-hb-01")])
def test_an_enrolled_demo_patient_has_a_forecast_a_posterior_an_alert_and_advice(demo, monitor, patient_id):
    def read(route):
        return demo[1].get(f"/v1/patients/{patient_id}/{route}", params={"monitor": monitor}).json()

    assert read("forecast")["trajectory"]
    assert read("posterior")["results_fitted"] > 0
    assert read("dose-advice")["advised"] is not None
    alerts = demo[1].get("/v1/alerts", params={"patient_id": patient_id, "state": "open"}).json()["items"]
    assert monitor in {alert["monitor"] for alert in alerts}


def test_the_interactive_docs_load_nothing_from_another_host(demo):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', demo[1].get("/docs").text)
    assert len(addresses) == 3
    assert all(address.startswith("/") and demo[1].get(address).status_code == 200 for address in addresses)


def test_metrics_count_every_worker_and_no_patient_data_reaches_them_or_the_log(demo):
    server, api = demo
    path, alone = "/v1/patients/secret-7731", {"connection": "close"}
    result = {"analyte": "potassium", "value": 6.54321, "unit": "mmol/L", "collected_at": datetime.now(UTC).isoformat()}
    for _ in range(20):
        assert api.put(path, json={"ward": "secret-ward"}, headers=alone).status_code == 200
    statuses = [
        api.post(f"{path}/labs", json=result).status_code,
        api.post(f"{path}/labs", json=result | {"unit": "secret-unit"}).status_code,
        api.get(f"{path}/forecast").status_code,
        api.get(f"{path}/secret-route").status_code,
        api.get("/v1/worklist?ward=secret-ward").status_code,
        api.delete(path).status_code,
    ]
    assert statuses == [200, 422, 200, 404, 200, 204]
    metrics = api.get("/metrics", headers=alone).text
    assert 'wardcast_requests_total{method="PUT",route="/v1/patients/{id}",status="200"} 20.0' in metrics
    assert not re.search(r"secret-|6\.54321\b", metrics + server.output)
    logged = [json.loads(line) for line in server.output.splitlines() if line.startswith("{")]
    assert all(entry["request_id"] for entry in logged if entry["event"] == "request")


def test_a_start_makes_up_the_missed_round_and_delivers_what_was_left(database_url, tmp_path):
    now, receiver = datetime.now(UTC), Receiver()
    earlier = Site(database_url)
    earlier.app.clock = lambda: now - timedelta(hours=50)
    earlier.api.post("/v1/webhooks", json={"url": receiver.url})
    earlier.api.put("/v1/patients/p1", json={})
    then = earlier.app.clock().isoformat()
    earlier.api.post("/v1/patients/p1/encounters", json={"type": "admit", "at": then})
    result = {"analyte": "potassium", "value": 6.2, "unit": "mmol/L", "collected_at": then}
    earlier.api.post("/v1/patients/p1/labs", json=result)
    earlier.close()

    def heard(*codes):
        return lambda: set(codes) <= {notice["data"]["code"] for notice in receiver.notices}

    with receiver, Server(database_url=database_url) as server:
        wait_until(heard("hyperkalemia_measured", "lab_overdue"), what="the round's alert")
        made = wait_until(lambda: [line for line in server.output.splitlines() if "round_made" in line])
    assert [json.loads(line)["patients"] for line in made] == [1]
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} <= {0o600}


def test_a_key_is_printed_alone_and_can_be_listed_and_revoked(sqlite_site, sqlite_url):
    made = wardcast("keys", "create", "[red]lab", "--role", "read", database_url=sqlite_url)
    assert re.fullmatch(r"wc_\w+\n", made.stdout)
    headers = {"Authorization": f"Bearer {made.stdout.strip()}"}
    assert sqlite_site.api.get("/v1/worklist", headers=headers).status_code == 200
    key_id = re.search(r"(\d+) +\[red\]lab", wardcast("keys", "list", database_url=sqlite_url).stdout)[1]
    assert wardcast("keys", "revoke", key_id, database_url=sqlite_url).returncode == 0
    assert sqlite_site.api.get("/v1/worklist", headers=headers).status_code == 401


def test_an_import_reports_a_bad_row_stores_the_rest_and_changes_nothing_the_second_time(
    sqlite_site, sqlite_url, tmp_path
):
    file = tmp_path / "events.csv"
    file.write_text(
        "patient_id;time;kind;code;value;unit\n"
        "p1;2026-03-02 07:00;lab;potassium;4,2;mmol/L\n"
        "p1;2026-03-02 08:00;lab;potassium;42;mmol/L\n"
    )
    first, second = (wardcast("import", file, database_url=sqlite_url, timezone="Europe/Berlin") for _ in range(2))
    assert (first.returncode, "ine 3" in first.stderr) == (1, True)
    assert ("1 events stored" in first.stdout, "0 events stored, 1 unchanged" in second.stdout) == (True, True)
    assert sqlite_site.forecast("p1", as_of="2026-03-02T06:00:00Z")["latest"]["value"] == 4.2


def test_the_cohort_is_imported_without_an_alert_and_its_patients_can_be_forecast(sqlite_site, sqlite_url, shared):
    cohort = shared / "data/cohort/events.csv"
    imported = wardcast("import", cohort, database_url=sqlite_url)
    assert imported.returncode == 0, imported.stderr
    assert sqlite_site.alerts() == []
    with cohort.open() as lines:
        last_results = {row["patient_id"]: row for row in csv.DictReader(lines) if row["code"] == "potassium"}
    for patient_id, row in list(last_results.items())[::20]:
        assert sqlite_site.forecast(patient_id, as_of=row["reported_at"] or row["time"])["latest"] is not None


def test_the_demo_refuses_a_database_that_holds_other_patients(sqlite_site, sqlite_url):
    sqlite_site.send("p1")
    refused = wardcast("serve", "--demo", "--port", free_port(), database_url=sqlite_url)
    assert (refused.returncode, "holds other patients" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("setting", "named"), [({"timezone": "Berlin"}, "WARDCAST_TIMEZONE"), ({"potasium_high": 5}, "POTASSIUM_HIGH")]
)
def test_a_setting_that_is_wrong_or_misspelt_stops_the_start_and_is_named(sqlite_url, setting, named):
    refused = wardcast("serve", "--port", free_port(), database_url=sqlite_url, **setting)
    assert (refused.returncode, named in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
