"""Each item of a message stands alone, and what is not taken in shows on the patient."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps

import pytest
from fhir.resources.R4B.bundle import Bundle
from typer.testing import CliRunner

from tests.builders import encounter, lab, patient
from tests.ingest.senders import (
    LOINC,
    bundle,
    concept,
    dosage,
    dtm,
    hl7,
    hook_call,
    observation,
    obx,
    oru,
    prefetched,
    ras,
    rde,
    request,
)
from wardcast.cds import prefetch
from wardcast.cli import app as cli
from wardcast.services.forecasts import reassessment


def incomplete(hospital, name="p1", monitor="potassium"):
    flags = hospital.site.forecast(name, monitor=monitor)["flags"]
    return next(((one["severity"], one["caveat"]) for one in flags if one["code"] == "record_incomplete"), None)


def test_a_refused_result_shows_everywhere_until_its_message_is_discarded(each_hospital):
    hospital = each_hospital
    hospital.site.send("p1", lab(230, 4.2))
    hospital.refusal(oru(238, obx(6.9, unit="MM")))
    assert [incomplete(hospital, monitor=name) for name in ("potassium", "kidney")] == [
        ("warning", False),
        ("warning", True),
    ]
    assert "record_incomplete" in dumps(hospital.site.get("/v1/worklist"))
    assert "wardcast_records_incomplete 1.0" in hospital.api.get("/metrics").text
    [alert] = hospital.site.alerts("record_incomplete")
    [kept] = hospital.site.get("/v1/messages")["items"]
    hospital.api.delete(f"/v1/messages/{kept['id']}").raise_for_status()
    assert (incomplete(hospital), hospital.site.get(f"/v1/alerts/{alert['id']}")["state"]) == (None, "closed")
    assert "wardcast_records_incomplete 0.0" in hospital.api.get("/metrics").text


def test_what_is_at_stake_decides_the_flag(hospital):
    cases = [
        (lambda name: oru(238, obx(6.9, code="77^^LAB"), patient=name), "warning"),
        (lambda name: oru(238, obx(6.9, "Z"), patient=name), "warning"),
        (lambda name: oru(238, obx(6.9), "broken|line", patient=name), "warning"),
        (lambda name: oru(238, obx(6.9), patient=name).replace("ORU^R01", "ORF^R04"), "warning"),
        (lambda name: oru(999, obx(6.9), sent=238, patient=name), "warning"),
        (lambda name: rde(7, pattern="XYZ", patient=name), "info"),
        (lambda name: ras(8, drug="S25^^PHARM", patient=name), "info"),
        (lambda name: rde(40, "DC", None, patient=name), "info"),
        (lambda name: oru(238, obx(6.9, "Z", code="78^Amylase^LAB"), patient=name), None),
        (lambda name: oru(238, obx(6.9, code="1798-8^^LN"), patient=name), None),
        (lambda name: rde(7, "??", drug="^paracetamol", patient=name), None),
    ]
    for number, (message, severity) in enumerate(cases):
        hospital.site.send(f"p{number}", patient(sex="male"))
        hospital.ack(message(f"p{number}"))
        assert incomplete(hospital, f"p{number}") == (severity and (severity, False)), number


def test_a_new_patient_whose_only_result_is_refused_is_on_the_worklist(hospital):
    hospital.refusal(observation(238, 6.9, unit="MM"))
    assert [row["patient_id"] for row in hospital.site.get("/v1/worklist")["items"]] == ["p1"]
    assert hospital.site.alerts("record_incomplete")


def test_a_refused_result_alerts_after_a_discharge_too(hospital):
    hospital.site.send("p1", encounter(100), lab(110, 4.2), encounter(120, "discharge"))
    hospital.refusal(oru(238, obx(6.9, unit="MM")))
    assert hospital.site.alerts("record_incomplete")


def test_the_flag_clears_when_the_item_comes_again_by_any_interface(hospital):
    hospital.refusal(observation(238, 6.9, unit="MM"))
    hospital.send(observation(239, 4.0, id="other"))
    assert incomplete(hospital)
    hospital.send(observation(238, 6.9))
    hospital.refusal(oru(238, obx(6.9, unit="MM"), patient="p2"))
    hospital.site.send("p2", lab(238, 6.9), hours=241)
    assert (incomplete(hospital), incomplete(hospital, "p2")) == (None, None)


def test_a_stop_that_came_before_its_order_stays_flagged_until_the_order_comes(hospital):
    hospital.refusal(rde(40, "DC", None))
    assert incomplete(hospital) == ("info", False)
    hospital.send(rde(7))
    assert incomplete(hospital) is None


def test_a_partly_stored_message_is_completed_by_a_replay(hospital):
    text = hospital.refusal(oru(238, obx(6.9), obx(1.0, code="2160-0^^LN", unit="MGD"), obx(4, "Z")))
    assert (text.count("\rERR|"), "OBX[2]" in text, "OBX[3]" in text, "The rest was stored" in text) == (
        3,
        True,
        True,
        True,
    )
    hospital.map('units.MGD = "mg/dL"')
    assert hospital.replay() == ["partial"]
    assert (hospital.results(), hospital.results("creatinine"), hospital.timeline().unreadable("creatinine")) == (
        [6.9],
        [1.0],
        [],
    )


def test_only_a_transaction_is_all_or_nothing(hospital):
    def sent(kind):
        made = bundle(observation(238, 6.8, patient=kind), observation(238, 42, id="k2", patient=kind), type=kind)
        made["entry"] += [{"resource": 7}, {"request": {"method": "DELETE"}}] * (kind == "batch")
        return hospital.api.post("/fhir", json=made)

    assert (sent("transaction").status_code, hospital.api.get("/v1/patients/transaction").status_code) == (422, 404)
    for kind, statuses in (("batch", ["201", "422", "422", "422"]), ("collection", ["201", "422"])):
        answer = Bundle.model_validate(sent(kind).json())
        assert [entry.response.status[:3] for entry in answer.entry] == statuses
        assert (answer.entry[0].response.location, hospital.results(patient=kind)) == ("Observation/k1", [6.8])
    hospital.site.send("transaction", lab(200, 4.2))
    assert incomplete(hospital, "transaction") == ("warning", False)


def test_a_bad_component_or_a_broken_note_costs_no_other_result(hospital):
    parts = [
        {"code": concept(LOINC, code), "valueQuantity": {"value": 6.9, "unit": "mmol/L"}}
        for code in ("33914-3", "2823-3")
    ]
    assert "not a unit of egfr" in hospital.send(observation(238, None, loinc="24326-1", component=parts))
    hospital.send(oru(238, obx(6.9), "NTE|1||Called the ward.\nSample hemolysed", patient="p2"))
    assert (hospital.results(), hospital.timeline("p2").results("potassium")[0].hemolyzed) == ([6.9], True)


def test_a_create_gives_the_location_at_which_it_can_be_updated(each_hospital):
    def create(resource):
        response = each_hospital.api.post(f"/fhir/{resource['resourceType']}", json=resource)
        assert response.is_success, response.text
        return response.headers["location"].removeprefix("http://testserver/fhir/")

    assert create({"resourceType": "Patient", "identifier": [{"value": "p1"}]}) == "Patient/p1"
    assert create(observation(8, 4.2)) == "Observation/k1"
    address = create(observation(9, 6.2, id=None))
    each_hospital.api.put(
        f"/fhir/{address}", json=observation(10, 4.4, id=address.partition("/")[2])
    ).raise_for_status()
    drug = {"reference": create({"resourceType": "Medication", "code": {"text": "spironolactone"}})}
    prior = {"reference": create(request(id=None, drug=None, medicationReference=drug))}
    create(request(dosage(50, start=32), id=None, priorPrescription=prior))
    assert (each_hospital.results(), each_hospital.doses(40)) == ([4.2, 4.4], [(8, 25), (32, 50)])


def test_a_batch_is_answered_message_by_message(hospital):
    messages = [oru(8, obx(4.2)), oru(9, obx(42)), oru(9, obx(6.1), patient="p2")]
    text = hospital.api.post("/hl7v2", content="BHS|^~\\&\r" + "".join(messages) + "BTS|3\r").text
    assert [line[:6] for line in text.split("\r") if line[:3] in ("BHS", "MSA", "BTS")] == [
        "BHS|^~",
        "MSA|AA",
        "MSA|AE",
        "MSA|AA",
        "BTS|3",
    ]
    assert (hospital.results(), hospital.results(patient="p2")) == ([4.2], [6.1])


def test_a_file_assesses_each_patient_once_after_it(sqlite_url, tmp_path, monkeypatch):
    assessed, compute = [], reassessment.compute_reassessment
    monkeypatch.setattr(
        reassessment, "compute_reassessment", lambda *given: assessed.append(given[2]) or compute(*given)
    )
    results = [oru(hours, obx(4.2), order=hours, patient=name) for hours in range(5) for name in ("p1", "p2", "old")]
    (file := tmp_path / "feed.hl7").write_text("".join([*results, hl7("ADT^A34", 9, "MRG|old")]))
    result = CliRunner().invoke(cli, ["import", str(file)], env={"WARDCAST_DATABASE_URL": sqlite_url})
    assert (result.exit_code, sorted(assessed)) == (0, ["p1", "p2"]), result.output


def test_an_order_for_a_test_is_no_fault(hospital):
    assert "not an order for a drug" in hospital.send(hl7("ORM^O01", 8, "ORC|NW|L1", f"OBR|1|L1||BMP|||{dtm(8)}"))


@pytest.fixture
def slow_ehr():
    """Its administrations never come, and its orders refer to a Medication."""
    released = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind = self.path.split("/")[2].partition("?")[0]
            if kind in ("MedicationAdministration", "Patient"):
                released.wait(10)
                return
            pages = {
                "Observation": bundle(observation(238, 6.4)),
                "MedicationRequest": bundle(request(drug=None, medicationReference={"reference": "Medication/m"})),
                "Medication": {"resourceType": "Medication", "id": "m", "code": {"text": "spironolactone"}},
            }
            self.send_response(400 if "_include" in self.path or "_sort" in self.path else 200)
            self.end_headers()
            self.wfile.write(dumps(pages.get(kind, bundle())).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/fhir"
        released.set()
        server.shutdown()


def test_a_slow_search_costs_only_its_own_data(hospital, slow_ehr, monkeypatch):
    monkeypatch.setattr(prefetch, "FETCH_SECONDS", 2.0)
    hospital.set(cds_fhir_servers=[slow_ehr])
    measured, lacking = hospital.cards(fhirServer=slow_ehr)
    assert measured["summary"].startswith("Potassium 6.4")
    assert ("took too long" in lacking["detail"], "MedicationRequest" in lacking["detail"]) == (True, False)


def test_a_prefetched_entry_that_is_no_resource_costs_no_card(hospital):
    sent = prefetched(observation(238, 6.4))
    sent["observations"]["entry"].append({"resource": {}})
    assert [card["indicator"] for card in hospital.cards(prefetch=sent)] == ["critical", "warning"]


def test_epics_reason_for_an_override_is_kept(hospital):
    hospital.site.send("p1", lab(238, 6.4))
    [card] = hospital.api.post("/cds-services/wardcast", json=hook_call()).json()["cards"]
    reason = {"reason": {"code": "already-treated"}, "userComment": "Seen"}
    feedback = {"card": card["uuid"], "outcome": "overridden", "overrideReasons": reason}
    hospital.api.post("/cds-services/wardcast/feedback", json={"feedback": [feedback]}).raise_for_status()
    assert "Already treated or being monitored: Seen" in dumps(hospital.site.get("/v1/patients/p1/export")["cards"])
