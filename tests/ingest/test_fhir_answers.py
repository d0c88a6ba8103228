"""What the FHIR interface returns, as `fhir.resources` reads it."""

import pytest
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.capabilitystatement import CapabilityStatement
from fhir.resources.R4B.operationoutcome import OperationOutcome

from tests.builders import patient
from tests.ingest.senders import bundle, observation, request


def test_a_risk_assessment_gives_the_forecasts_risks_as_percentages(hospital):
    hospital.send(observation(238, 5.8), request())
    [entry] = Bundle.model_validate(hospital.site.get("/fhir/RiskAssessment", patient="p1")).entry
    forecast, made = hospital.site.forecast("p1"), entry.resource
    risks = {one.outcome.text: float(one.probabilityDecimal) / 100 for one in made.prediction if one.whenPeriod}
    assert risks == pytest.approx(forecast["risk"], abs=1e-4)
    assert [one.rationale for one in made.prediction if one.rationale] == [
        flag["message"] for flag in forecast["flags"]
    ]
    assert (made.basis[0].reference, "if untreated" in made.note[0].text) == ("Observation/k1", True)


def test_a_patient_who_cannot_be_assessed_gets_no_probability(hospital):
    hospital.site.send("p1", patient(sex="male"))
    [entry] = Bundle.model_validate(hospital.site.get("/fhir/RiskAssessment", patient="Patient/p1")).entry
    assert [(one.outcome.coding[0].code, one.probabilityDecimal) for one in entry.resource.prediction] == [
        ("cannot_assess", None)
    ]


def test_the_capability_statement_needs_no_key(hospital):
    statement = CapabilityStatement.model_validate(
        hospital.api.get("/fhir/metadata", headers={"Authorization": ""}).json()
    )
    assert {"Observation", "RiskAssessment"} <= {resource.type for resource in statement.rest[0].resource}


def test_a_bundles_response_answers_each_entry_and_says_what_was_not_read(hospital):
    sent = bundle({"resourceType": "Goal"}, observation(8, 4.2), type="transaction")
    for statuses in (["200 OK", "201 Created"], ["200 OK", "200 OK"]):
        answer = Bundle.model_validate(hospital.api.post("/fhir", json=sent).json())
        assert [entry.response.status for entry in answer.entry] == statuses
    assert "does not read a Goal" in answer.entry[0].response.outcome.issue[0].diagnostics


def test_every_error_is_an_operation_outcome(hospital):
    api, bad = hospital.api, bundle(observation(8, 4.2), observation(9, 42, id="k2"), type="transaction")
    responses = [
        (400, api.post("/fhir", content="<Bundle/>")),
        (401, api.post("/fhir", json=bad, headers={"Authorization": ""})),
        (403, hospital.site.client("read").post("/fhir", json=bad)),
        (422, api.post("/fhir", json=bad)),
        (422, api.post("/fhir/", json=bad)),
        (413, api.post("/fhir", content=b" " * (8 * 2**20 + 1))),
        (422, api.put("/fhir/Observation/other", json=observation(8, 4.2))),
        (422, api.post("/fhir/Patient", json=observation(8, 4.2))),
        (422, api.post("/fhir", json=bundle(observation(8, 4.2, resourceType="observation")))),
        (422, api.get("/fhir/RiskAssessment")),
        (404, api.get("/fhir/RiskAssessment?patient=p1")),
        (405, api.get("/fhir/Patient/p1")),
        (405, api.post("/fhir/RiskAssessment", json={})),
    ]
    hospital.site.set(requests_per_minute=1)
    hospital.site.hours += 1
    responses.append((429, [api.post("/fhir", json=bundle()) for _ in range(2)][1]))
    for status, response in responses:
        assert (response.status_code, response.headers["content-type"]) == (status, "application/fhir+json")
        assert OperationOutcome.model_validate(response.json()).issue[0].severity == "error"
    assert responses[3][1].json()["issue"][0]["expression"] == ["Bundle.entry[1].resource"]
    assert "retry-after" in responses[-1][1].headers
