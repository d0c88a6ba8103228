"""The resources that wardcast returns."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from wardcast.ingest.fhir.documents import Json
from wardcast.ingest.fhir.reading import READERS
from wardcast.ingest.wording import outlook
from wardcast.monitors.engine.assessment import Assessment, UsedResult
from wardcast.monitors.engine.spec import MonitorSpec
from wardcast.services.records.intake import Note, Reading, placed, printable

MEDIA_TYPE = "application/fhir+json"
MOST_ISSUES = 100
_OBSERVATION = re.compile(r"Observation/[A-Za-z0-9.-]{1,64}")
"""A well-formed reference. The ids of components and of contained results are none."""
ISSUE_CODES = {
    400: "structure",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    409: "conflict",
    413: "too-long",
    422: "invalid",
    429: "throttled",
    503: "transient",
}


def outcome(issues: Iterable[Json]) -> Json:
    return {"resourceType": "OperationOutcome", "issue": list(issues)}


def issue(severity: str, code: str, text: str, where: str | None = None) -> Json:
    place = {"expression": [printable(where.partition(", ")[0])]} if where else {}
    return {"severity": severity, "code": code, "diagnostics": printable(text, 1200)} | place


def failure(status: int, text: str, where: str | None = None) -> Json:
    return outcome([issue("error", ISSUE_CODES.get(status, "processing"), text, where)])


def receipt(reading: Reading, document: Json) -> Json:
    """For a Bundle, a response with one entry for each of its own; for a resource, an OperationOutcome."""
    unmapped = [issue("warning", "code-invalid", reading.not_mapped)] if reading.unmapped else []
    if document["resourceType"] != "Bundle":
        return outcome(
            [
                *_faults(reading, list(reading.faults)),
                *unmapped,
                *_issues(reading, reading.notes, list(reading.outcomes)),
            ]
        )
    notes, places, failed = (
        defaultdict[str, list[Note]](list),
        defaultdict[str, list[str]](list),
        defaultdict[str, list[str]](list),
    )
    for note in reading.notes:
        notes[_outermost(note.where)].append(note)
    for where in reading.outcomes:
        places[_outermost(where)].append(where)
    for where in reading.faults:
        failed[_outermost(where)].append(where)
    entries = []
    for index in range(len(document.get("entry") or [])):
        name = f"Bundle.entry[{index}]"
        issues = [
            *_faults(reading, failed[name]),
            *(unmapped if index == 0 else []),
            *_issues(reading, notes[name], places[name]),
        ]
        is_new = any(reading.outcomes[where]["stored"] for where in places[name])
        response = {"status": "422 Unprocessable Entity" if failed[name] else "201 Created" if is_new else "200 OK"}
        if not failed[name] and (address := location(reading, f"{name}.resource")):
            response["location"] = address
        entries.append({"response": response | {"outcome": outcome(issues)}})
    kind = "transaction-response" if document.get("type") != "batch" and not reading.faults else "batch-response"
    return {"resourceType": "Bundle", "type": kind} | ({"entry": entries} if entries else {})


def location(reading: Reading, where: str) -> str | None:
    kind, _, name = reading.locations.get(where, "").partition("/")
    return f"{kind}/{quote(name.encode(errors='replace'), safe='')}" if name else None


def _faults(reading: Reading, places: Sequence[str]) -> list[Json]:
    errors = [reading.faults[where] for where in places[:MOST_ISSUES]]
    return [issue("error", "invalid", f"{placed(one)} Kept as message {reading.kept_as}.", one.field) for one in errors]


def _outermost(where: str) -> str:
    return where.partition("]")[0] + "]"


def _issues(reading: Reading, notes: Sequence[Note], places: Sequence[str]) -> list[Json]:
    counts = {name: sum(reading.outcomes[where][name] for where in places) for name in ("stored", "ignored_replay")}
    summary = f"Events stored: {counts['stored']}."
    if counts["ignored_replay"]:
        summary += " Another version is current. To replace it, send it with a later meta.lastUpdated."
    remarks = [issue(note.severity, "informational", note.text, note.where) for note in notes[:MOST_ISSUES]]
    return [*remarks, issue("information", "informational", summary)]


def risk_assessments(patient_id: str, found: Sequence[tuple[MonitorSpec[Any], Assessment]], address: str) -> Json:
    entries = []
    for about, assessment in found:
        name = str(uuid.uuid4())
        resource = {"resourceType": "RiskAssessment", "id": name} | _risk_assessment(patient_id, about, assessment)
        entries.append({"fullUrl": f"urn:uuid:{name}", "resource": resource, "search": {"mode": "match"}})
    head = {"resourceType": "Bundle", "type": "searchset", "total": len(entries)}
    return head | {"link": [{"relation": "self", "url": address}]} | ({"entry": entries} if entries else {})


def _risk_assessment(patient_id: str, about: MonitorSpec[Any], assessment: Assessment) -> Json:
    """A probability is a percentage here, as the invariant ras-2 has it."""
    model, start = assessment.model, assessment.as_of
    period = {"start": start.isoformat(), "end": (start + timedelta(hours=assessment.horizon_hours)).isoformat()}
    predictions: list[Json] = [
        {
            "outcome": {"coding": [{"system": "urn:wardcast:flag", "code": flag.code}], "text": flag.title},
            "qualitativeRisk": {"coding": [{"system": "urn:wardcast:severity", "code": flag.severity}]},
            "rationale": flag.message,
        }
        for flag in assessment.flags
    ]
    predictions += [
        {
            "outcome": {"coding": [{"system": "urn:wardcast:risk", "code": name}], "text": name.replace("_", " ")},
            "probabilityDecimal": round(100 * probability, 2),
            "whenPeriod": period,
        }
        for name, probability in (assessment.risk or {}).items()
    ]
    resource: dict[str, Any] = {
        "status": "final",
        "code": {"coding": [{"system": "urn:wardcast:monitor", "code": about.name}], "text": about.title},
        "method": {"text": f"{model.name} {model.version}. {model.evidence}"},
        "subject": {"reference": f"Patient/{patient_id}"},
        "occurrenceDateTime": start.isoformat(),
        "basis": list(map(_basis, assessment.inputs.results)),
        "prediction": predictions,
        "note": [{"text": text} for text in (outlook(assessment), *assessment.notes) if text],
    }
    return {name: value for name, value in resource.items() if value}


def _basis(result: UsedResult) -> Json:
    shown = f"{result.analyte} {result.comparator or ''}{result.value:g} {result.unit}, {result.time.isoformat()}"
    is_resource = _OBSERVATION.fullmatch(result.id)
    return {"display": shown} | ({"reference": result.id} if is_resource else {})


def capabilities(base: str, now: datetime) -> Json:
    taken = [
        {"type": kind, "interaction": [{"code": "create"}, {"code": "update"}], "updateCreate": True}
        for kind in READERS
    ]
    parameters = [
        {"name": "patient", "type": "reference", "documentation": "The patient's id. Required."},
        {"name": "monitor", "type": "token", "documentation": "By default, each that watches the patient."},
    ]
    made = {
        "type": "RiskAssessment",
        "documentation": "Made on request. probabilityDecimal is a percentage, from 0 to 100.",
        "interaction": [{"code": "search-type"}],
        "searchParam": parameters,
    }
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": now.date().isoformat(),
        "kind": "instance",
        "software": {"name": "wardcast", "version": version("wardcast")},
        "implementation": {
            "description": "wardcast takes resources in as events. They cannot be read back.",
            "url": base,
        },
        "fhirVersion": "4.0.1",
        "format": ["json", MEDIA_TYPE],
        "rest": [
            {
                "mode": "server",
                "security": {"description": "Send a wardcast API key as a bearer token."},
                "resource": [*taken, made],
                "interaction": [{"code": "transaction"}, {"code": "batch"}],
            }
        ],
    }
