import json
import random

import pytest
from typer.testing import CliRunner

from tests.builders import encounter, lab, patient
from tests.sites import TESTER
from wardcast.alerts.randomisation import arm_of
from wardcast.cli import app
from wardcast.services.records import recording

STAGE_1 = {"code": "aki_stage_1"}


def injured(sex="male", hours=0):
    creatinine = [lab(hours - 24, 1.0, "creatinine"), lab(hours, 1.4, "creatinine")]
    return [patient(age_years=70, sex=sex), encounter(hours - 25), *creatinine]


def deliveries(site, **query):
    return {alert["patient_id"]: alert["delivery"] for alert in site.alerts(unsent=True, limit=1000, **query)}


def silent_patient(seed):
    return next(name for name in map(str, range(99)) if arm_of(seed, name, 0.5) == "silent")


def test_assignment_keeps_its_probability_and_depends_on_the_seed():
    arms = [[arm_of(seed, f"p{n}", 0.3) for n in range(4000)] for seed in "ab"]
    assert arms[0].count("sent") / 4000 == pytest.approx(0.3, abs=0.025)
    assert arms[0] != arms[1]


@pytest.mark.parametrize("code", ["hyperkalemia_measured", "hypokalemia_measured", "aki_stage_2", "aki_stage_3", "x"])
def test_measured_flags_and_the_higher_stages_cannot_be_randomised(sqlite_site, code):
    assert sqlite_site.api.post("/v1/trials", json={"code": code}).status_code == 422


def test_a_silent_alert_is_sent_when_it_reaches_stage_2(site):
    site.api.post("/v1/trials", json=STAGE_1 | {"seed": "s"})
    assert site.api.post("/v1/trials", json={"code": "lab_overdue"}).status_code == 409
    name = silent_patient("s")
    site.send(name, *injured())
    assert (site.alerts(), deliveries(site)) == ([], {name: "trial"})
    site.send(name, lab(20, 2.1, "creatinine"), hours=20)
    assert [alert["code"] for alert in site.alerts()] == ["aki_stage_2"]
    [assignment] = site.get(f"/v1/patients/{name}/export")["trial_assignments"]
    assert (assignment["arm"], assignment["probability"], assignment["covariates"]["creatinine"]) == (
        "silent",
        0.5,
        1.4,
    )


def test_ending_a_trial_sends_what_it_withheld(site):
    trial = site.api.post("/v1/trials", json=STAGE_1).json()
    site.send(silent_patient(trial["seed"]), *injured())
    assert site.api.delete(f"/v1/trials/{trial['id']}").json()["ended_at"] is not None
    assert [step["change"] for step in site.alerts()[0]["history"]] == ["opened", "released"]


def learn(site, folder, benefit):
    """Run a simulated trial, in which an alert lowers the rise in creatinine by `benefit[sex]`, and train on it."""
    chance = random.Random(1)
    sexes = {f"p{number}": chance.choice(["female", "male"]) for number in range(200)}
    trial = site.api.post("/v1/trials", json=STAGE_1 | {"seed": "s"}).json()
    recording.record(site.app, TESTER, {name: injured(sex) for name, sex in sexes.items()}, "test", create=True)
    site.hours, arms = 80, deliveries(site)
    rises = {name: chance.gauss(0.25, 0.03) - benefit[sex] * (arms[name] == "sent") for name, sex in sexes.items()}
    later = {
        name: [lab(48, 1.4 * (1 + rise), "creatinine"), encounter(75, "discharge")] for name, rise in rises.items()
    }
    recording.record(site.app, TESTER, later, "test")
    site.api.delete(f"/v1/trials/{trial['id']}")
    (folder / "trial.csv").write_text(site.api.get(f"/v1/trials/{trial['id']}/data.csv").text)
    command = ["uplift", str(folder / "trial.csv"), "--policy", str(folder / "policy.json"), "--runs", "0"]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    return STAGE_1 | {"policy": json.loads((folder / "policy.json").read_text())}


def test_from_a_trial_to_a_policy_that_withholds_an_alert_in_plain_sight(sqlite_site, tmp_path):
    site = sqlite_site
    request = learn(site, tmp_path, {"female": 0.15, "male": -0.1})
    assert "tested on aki_stage_1" in site.api.post("/v1/policies", json=request | {"code": "lab_overdue"}).text
    started = site.api.post("/v1/policies", json=request)
    assert started.status_code == 201, started.text
    site.send("helped", *injured("female", 80))
    site.send("harmed", *injured("male", 80))
    assert deliveries(site, state="open") == {"helped": "sent", "harmed": "policy"}
    [logged] = site.get("/v1/audit", action="alert.withhold", patient_id="harmed")["items"]
    assert logged["detail"].endswith("by policy")
    listed = {item["patient_id"]: item["alerts"] for item in site.get("/v1/worklist")["items"]}
    assert [alert["delivery"] for alert in listed["harmed"]] == ["policy"]
    site.api.delete(f"/v1/policies/{started.json()['id']}")
    assert deliveries(site, state="open") == {"helped": "sent", "harmed": "sent"}


def test_a_policy_that_failed_its_test_cannot_be_switched_on(sqlite_site, tmp_path):
    request = learn(sqlite_site, tmp_path, {"female": 0.1, "male": 0.1})
    assert "held-out test" in sqlite_site.api.post("/v1/policies", json=request).json()["detail"]
    request["policy"]["values"]["passed"] = True
    assert sqlite_site.api.post("/v1/policies", json=request).status_code == 422
