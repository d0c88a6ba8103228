"""Simulated messages for the OpenAPI spec."""

from typing import Any

OBSERVATION: dict[str, Any] = {
    "resourceType": "Observation",
    "id": "k1",
    "status": "final",
    "code": {"coding": [{"system": "http://loinc.org", "code": "2823-3"}]},
    "subject": {"reference": "Patient/p1"},
    "effectiveDateTime": "2026-03-02T06:10:00+01:00",
    "valueQuantity": {"value": 5.8, "unit": "mmol/L"},
}
BUNDLE = {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": OBSERVATION}]}
RESULT_MESSAGE = (
    "MSH|^~\\&|LAB|HOSPITAL|wardcast||20260302070000+0100||ORU^R01|1|P|2.5.1\r"
    "PID|1||p1\r"
    "OBR|1||S1|2823-3^Potassium^LN|||20260302061000+0100\r"
    "OBX|1|NM|2823-3^Potassium^LN||5.8|mmol/L|||||F\r"
)
HOOK_CALL = {
    "hook": "patient-view",
    "hookInstance": "d1577c69-dfbe-44ad-ba6d-3e05e953b2ea",
    "context": {"userId": "Practitioner/1", "patientId": "p1"},
    "prefetch": {
        "patient": None,
        "observations": BUNDLE,
        "medicationRequests": None,
        "medicationAdministrations": None,
    },
}
