"""Writes `files/` with the code of release 0.1.0. Every patient in them is simulated.

The files stand for what sites already hold, so never write them again with later code. To add to them:

    release=$(mktemp -d) && git archive 5ff024f | tar -x -C "$release"
    PYTHONPATH="$release/service:$release" .venv/bin/python tests/released/make.py

The `wardcast` and `tests` modules that are imported here are that commit's.
"""

import json
import lzma
import os
import random
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from tests.interop import senders as send
from typer.testing import CliRunner

from tests.analysis.ensemble.cohorts import QUICK, samples_from
from tests.analysis.uplift import simulated as trial
from tests.builders import at, encounter, given, lab, order, procedure
from tests.postgres import Cluster
from tests.sites import Site, body
from wardcast.analysis.ensemble.simulated import simulated_rows
from wardcast.analysis.ensemble.study import run_study
from wardcast.cli import app

FILES = Path(__file__).parent / "files"
NOW, LATER = 240, 264
CODE_MAP = """\
not_given = ["Withheld"]
hemolysis_index_limit = 50

[labs."LAB"]
1042 = "potassium"

[drugs."PHARM"]
SPIR25 = "spironolactone 25 mg"

[units]
MM = "mmol/L"

[frequencies]
"1-0-1" = "BID"
"""


def wardcast(*arguments, **environment):
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def pack(name, content):
    (FILES / f"{name}.xz").write_bytes(lzma.compress(content, preset=9))


def call(site, method, path, **content):
    site.hours += 1e-3
    response = site.api.request(method, path, **content)
    assert response.is_success, (path, response.text)
    return response


def posted(patient_id, *events):
    return [{"url": f"/v1/patients/{patient_id}/{event.kind}s", "json": body(event)} for event in events]


def sent(*messages):
    return [
        {"url": "/hl7v2", "content": one} if isinstance(one, str) else {"url": "/fhir", "json": send.bundle(one)}
        for one in messages
    ]


def post(site, requests):
    for request in requests:
        content = dict(request)
        call(site, "POST", content.pop("url"), **content)


def admit(site, patient_id, *events, **facts):
    call(site, "PUT", f"/v1/patients/{patient_id}", json={"age_years": 70, "sex": "male"} | facts)
    post(site, posted(patient_id, *events))


def injured(hours):
    return [encounter(hours - 25), lab(hours - 24, 1.0, "creatinine"), lab(hours, 1.4, "creatinine")]


def answer(site, patient_id, code, how, reason):
    [alert] = site.alerts(code, patient_id=patient_id, state="open")
    call(site, "POST", f"/v1/alerts/{alert['id']}/{how}", json={"reason": reason})


def every_kind_of_event(site):
    name, twice_a_week = "sim-rest", {"times_of_day": ["08:00", "20:00"], "days_of_week": ["mon", "thu"]}
    facts = {"age_years": None, "birth_date": "1951-03-02", "sex": "female", "weight_kg": 64, "height_cm": 162}
    site.hours = 150
    admit(site, name, encounter(100, ward="3B", id="E1"), **facts, indication="heart_failure", conditions=["diabetes"])
    holds = [{"start": at(150), "end": at(180)}]
    events = [
        order(104, id="O1", route="oral", holds=holds),
        order(200, 50, id="O2", replaces="O1"),
        order(104, 40, "furosemide", id="O3", every_hours=None, end=at(400), **twice_a_week),
        order(104, 20, "KCl", id="O4", unit="mEq", as_needed=True),
        order(104, None, "ramipril", unit=None),
        order(104, 5, "amiloride", id="O5"),
        given(104.5, order_id="O1", id="A1"),
        given(128, status="not_given"),
        given(130, 20, "KCl", unit="mEq", route="iv", end=at(132)),
        procedure(110, "transfusion", end=at(112), id="P1"),
        procedure(112, "bleeding"),
        procedure(114, "dialysis", id="P2"),
        lab(102, 88, "creatinine", unit="μmol/L"),
        lab(102, ">60", "egfr"),
        lab(102, "negative", "troponin"),
        lab(110, None, unreadable="clotted"),
        lab(120, 5.9, hemolyzed=True),
        lab(149, 4.4, id="L1", status="preliminary"),
        lab(149, 4.5, id="L1", reported_at=at(150), updated_at=at(150)),
        lab(149, 4.6, id="L1", status="corrected", updated_at=at(150.5)),
    ]
    post(site, posted(name, *events))
    for event in ("order/O5", "procedure/P2"):
        call(site, "DELETE", f"/v1/patients/{name}/events/{event}")
    for hours, value in [(170, 5.7), (190, 4.2), (210, 5.7), (230, 6.6)]:
        site.hours = hours
        post(site, posted(name, lab(hours, value), lab(hours, 1.0, "creatinine")))
        call(site, "GET", f"/v1/patients/{name}/forecast")
        if hours > 200:
            answer(site, name, "hyperkalemia_measured", "acknowledge" if hours < 220 else "override", "On a binder")
    post(site, posted(name, encounter(230, "transfer", ward="4A")))
    call(site, "PUT", f"/v1/patients/{name}", json={"weight_kg": 62, "height_cm": None})


def other_monitors(site):
    facts = {"monitors": ["tacrolimus"], "genotypes": {"CYP3A5": "*3/*3"}, "indication": "nephrotic_syndrome"}
    levels = [lab(144, 11.0, "tacrolimus"), lab(228, 13.0, "tacrolimus")]
    admit(site, "sim-tacrolimus", order(0, 3, "tacrolimus", every_hours=12), *levels, **facts)
    epoetin = order(-4000, 2000, "epoetin alfa", unit="IU", route="iv", every_hours=56)
    levels = [lab(220 - 336 * n, round(11.9 - 0.1 * n, 1), "hemoglobin") for n in reversed(range(9))]
    admit(site, "sim-hemoglobin", epoetin, *levels, monitors=["hemoglobin"], conditions=["dialysis"], weight_kg=70)
    admit(site, "sim-kidney", *injured(230))
    answer(site, "sim-kidney", "aki_stage_1", "acknowledge", "Fluids given")
    for name in ("tacrolimus", "hemoglobin", "kidney"):
        call(site, "GET", f"/v1/patients/sim-{name}/forecast?monitor={name}")


def merges(site):
    for name in ("sim-survivor", "sim-merged", "sim-unmerged", "sim-erased"):
        admit(site, name, lab(228, 4.4, id="shared"), lab(229, 4.5, id=name))
    post(site, posted("sim-merged", order(200, id="O1")))
    post(site, posted("sim-unmerged", encounter(100), encounter(230, "discharge")))
    for name in ("sim-merged", "sim-unmerged"):
        call(site, "POST", f"/v1/patients/{name}/merge", json={"into": "sim-survivor"})
    call(site, "DELETE", "/v1/patients/sim-unmerged/merge")
    call(site, "DELETE", "/v1/patients/sim-erased")


def hospital_messages():
    hl7, fhir, both = ({"patient": f"sim-{name}"} for name in ("hl7", "fhir", "both"))
    return sent(
        send.adt("A01", 90, patient="sim-hl7||||19510302|F"),
        send.rde(103, start=104, **hl7),
        send.rde(140, "XO", 50, start=104, **hl7),
        send.rde(160, "HD", None, **hl7),
        send.rde(190, "RL", None, **hl7),
        send.ras(104.5, **hl7),
        send.ras(128, f20="NA", **hl7),
        send.oru(228, send.obx(4.6, "P"), **hl7),
        send.oru(228, send.obx(4.7), sent=229, **hl7),
        {"resourceType": "Patient", "id": "sim-fhir", "gender": "male", "birthDate": "1948-07-01"},
        send.stay(90, **fhir),
        send.request(send.dosage(25, start=104), updated=103, **fhir),
        send.request(send.dosage(50, start=104), updated=140, **fhir),
        send.request(send.dosage(40, start=104, timeOfDay=["09:00:00"]), id="o2", drug="furosemide", **fhir),
        send.request(send.dosage(5, start=104), id="o3", drug="ramipril", updated=103, **fhir),
        send.request(send.dosage(5, start=104), id="o3", drug="ramipril", updated=180, status="stopped", **fhir),
        send.administration(104.5, request={"reference": "MedicationRequest/o1"}, **fhir),
        send.observation(228, 5.8, updated=229, **fhir),
        # One order, dose and result, each through both interfaces.
        send.rde(103, start=104, **both),
        send.request(send.dosage(25, start=104), id="o9", updated=103, **both),
        send.rde(140, "XO", 12.5, start=104, **both),
        send.request(send.dosage(12.5, start=104), id="o9", updated=140, **both),
        send.ras(104.5, **both),
        send.administration(104.5, id="a9", **both),
        send.oru(228, send.obx(4.3), order="S9", **both),
        send.observation(228, 4.3, "k9", **both),
    )


def kept_messages(site):
    local = {"patient": "sim-codes"}
    result = send.oru(228, send.obx(4.9, code="1042^Potassium^LAB", unit="MM"), order="S2", **local)
    tablets = send.rde(199, dose=2, start=200, pattern="1-0-1", drug="SPIR25^^PHARM", unit="tablet", **local)
    post(site, sent(send.adt("A01", 190, **local), result, tablets, send.rde(200, "DC", None, patient="sim-early")))
    assert site.api.post("/fhir", json=send.bundle(send.observation(228, 4.0, "k8", unit="kg", **local))).is_error


def card_with_feedback(site):
    cards = call(site, "POST", "/cds-services/wardcast", json=send.hook_call(patient="sim-fhir")).json()["cards"]
    feedback = {"card": cards[0]["uuid"], "outcome": "accepted", "outcomeTimestamp": send.iso(site.hours)}
    call(site, "POST", "/cds-services/wardcast/feedback", json={"feedback": [feedback]})


def trials_and_policy(site):
    started = call(site, "POST", "/v1/trials", json={"code": "aki_stage_1", "seed": "s"}).json()
    for number in range(3):
        admit(site, f"sim-trial-{number}", *injured(230))
    call(site, "DELETE", f"/v1/trials/{started['id']}")
    policy = json.loads((FILES / "policy.json").read_text())
    call(site, "POST", "/v1/policies", json={"code": "aki_stage_1", "policy": policy})
    admit(site, "sim-withheld", *injured(230), age_years=40)
    call(site, "POST", "/v1/trials", json={"code": "lab_overdue", "seed": "s", "probability": 0.4})


def doses(site):
    monitors = dict.fromkeys(["rest", "survivor", "hl7", "fhir", "both"], "potassium")
    monitors |= {name: name for name in ("tacrolimus", "hemoglobin")}
    paths = [f"/v1/patients/sim-{name}/forecast?monitor={one}&horizon_hours=96" for name, one in monitors.items()]
    return {path: doses_in(site.api.get(path).json()) for path in paths}


def doses_in(forecast):
    return forecast["inputs"]["doses"] + forecast["assumed_doses"]


def fill(site):
    """Gives the keys that were issued."""
    keys = {
        role: call(site, "POST", "/v1/keys", json={"name": role, "role": role}).json() for role in ("read", "write")
    }
    call(site, "DELETE", f"/v1/keys/{keys['write']['id']}")
    call(site, "POST", "/v1/webhooks", json={"url": "https://receiver.invalid/alerts", "min_severity": "critical"})
    every_kind_of_event(site)
    other_monitors(site)
    merges(site)
    post(site, hospital_messages())
    kept_messages(site)
    card_with_feedback(site)
    trials_and_policy(site)
    return {"read": keys["read"]["key"], "revoked": keys["write"]["key"]}


def pages(site):
    """What the API shows of the stored data, by path."""
    lists = ["alerts?unsent=true&limit=1000", "keys", "webhooks", "trials", "policies", "messages", "unmapped-codes"]
    shown = {f"/v1/{path}": site.api.get(f"/v1/{path}").json() for path in lists}
    paths = [f"/v1/messages/{message['id']}" for message in shown["/v1/messages"]["items"]]
    names = "rest tacrolimus hemoglobin kidney survivor merged unmerged hl7 fhir both codes withheld"
    for name in [*names.split(), "trial-0", "trial-1", "trial-2"]:
        patient = f"/v1/patients/sim-{name}"
        paths += [
            patient,
            f"{patient}/events?all_versions=true&limit=1000",
            f"{patient}/export",
            f"{patient}/forecasts",
        ]
        paths += [f"{patient}/forecasts/{served['id']}" for served in site.get(f"{patient}/forecasts")["items"]]
    shown |= {path: site.api.get(path).raise_for_status().json() for path in paths}
    return shown


def site_files(kind, url, folder):
    with closing(Site(url)) as site:
        shown = {"keys": fill(site), "now": NOW, "later": LATER}
        site.hours = NOW
        shown |= {"pages": pages(site), "trial_data": site.api.get("/v1/trials/1/data.csv").text}
        shown["worklist"] = [item["patient_id"] for item in site.get("/v1/worklist")["items"]]
        wardcast("backup", folder / kind, WARDCAST_DATABASE_URL=url)
        pack(f"{kind}-backup", (folder / kind).read_bytes())
    if kind == "sqlite":
        assert not (folder / "site.db-wal").exists()
        pack("sqlite-database", (folder / "site.db").read_bytes())

    # From here on, nothing reaches the files: this is how the release itself would have carried on.
    with closing(Site(url, NOW)) as site:
        shown |= {"doses": doses(site), "messages": hospital_messages()}
        shown["changes"] = sent(
            send.rde(250, "XO", 25, start=104, patient="sim-hl7"),
            send.request(send.dosage(50, start=104), updated=250, status="on-hold", patient="sim-fhir"),
            send.request(send.dosage(12.5, start=104), id="o9", updated=250, status="stopped", patient="sim-both"),
        )
        site.hours = LATER
        post(site, shown["changes"])
        site.hours = LATER + 1
        shown["doses_after_changes"] = doses(site)
    return shown


def potassium_model(folder):
    chance, rows = random.Random(0), ["patient_id,time,kind,code,value,unit"]
    for number in range(40):
        level = chance.gauss(4.8, 0.2)
        rows += [f"p{number},{send.iso(24 * n + 6)},lab,K,{chance.gauss(level, 0.2):.1f},mmol/L" for n in range(6)]
    (folder / "events.csv").write_text("\n".join(rows))
    options = ["--out", FILES / "potassium-model.json", "--source", "Simulated patients", "--workers", 1]
    wardcast("calibrate", folder / "events.csv", *options)


def policy_file(folder):
    (folder / "trial.csv").write_text(trial.export(trial.simulated()))
    wardcast("uplift", folder / "trial.csv", "--runs", 0, "--policy", FILES / "policy.json")


def ensemble_file(folder):
    run_study(samples_from(simulated_rows(250, seed=1), folder), learners=QUICK).write_model(folder / "ensemble.json")
    pack("ensemble.json", (folder / "ensemble.json").read_bytes())


def model_answers(folder):
    """A forecast under each model file, with the request that gave it."""
    labs = [lab(240, 18, "albumin"), lab(240, 0.9, "creatinine"), lab(240, 17.6, "urea_nitrogen")]
    labs += [lab(240, 6.4, "neutrophil_count"), lab(240, 10, "total_bilirubin"), lab(240, 8, "tacrolimus")]
    adult = {"age_years": 45, "sex": "male", "weight_kg": 75, "height_cm": 175, "monitors": ["tacrolimus"]}
    requests = {
        "potassium": {"labs": [body(lab(230, 4.2))]},
        "tacrolimus": {
            "patient": adult | {"genotypes": {"CYP3A5": "*3/*3"}},
            "labs": list(map(body, labs)),
            "orders": [body(order(0, 2, "tacrolimus", every_hours=12))],
        },
    }
    files = {
        "WARDCAST_POTASSIUM_MODEL_FILE": str(FILES / "potassium-model.json"),
        "WARDCAST_TACROLIMUS_ENSEMBLE": str(folder / "ensemble.json"),
    }
    answers = {}
    with patch.dict(os.environ, files), closing(Site(f"sqlite:///{folder}/models.db", NOW)) as site:
        for monitor, events in requests.items():
            request = events | {"monitor": monitor, "as_of": at(NOW).isoformat()}
            answers[monitor] = {"request": request, "forecast": call(site, "POST", "/v1/forecast", json=request).json()}
    return answers


def main():
    with tempfile.TemporaryDirectory() as name, closing(Cluster()) as cluster:
        folder = Path(name)
        (FILES / "codes.toml").write_text(CODE_MAP)
        for write in (potassium_model, policy_file, ensemble_file):
            write(folder)
        urls = {"sqlite": f"sqlite:///{folder}/site.db", "postgresql": cluster.new_database()}
        shown = {kind: site_files(kind, url, folder) for kind, url in urls.items()}
        pack("shown.json", json.dumps(shown | {"models": model_answers(folder)}, indent=1).encode())


if __name__ == "__main__":
    main()
