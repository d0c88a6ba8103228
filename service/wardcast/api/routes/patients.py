"""Patient routes: demographics, export, erasure and merging."""

from typing import Annotated

from fastapi import Body

from wardcast.api import examples
from wardcast.api.access import Admin, Reader, ThisApp, Writer
from wardcast.api.parameters import PatientId
from wardcast.api.rest import rest_router
from wardcast.record.events import Patient, Strict, Text
from wardcast.services.records import export, identities, reading, recording

router = rest_router("/v1/patients/{id}", "Patients")


class Merge(Strict):
    into: Text


@router.put("")
def put_patient(
    app: ThisApp, caller: Writer, id: PatientId, facts: Annotated[Patient, Body(examples=[examples.PATIENT])]
) -> reading.PatientView:
    """Create the patient, or change some facts. Fields left out are kept, and null clears one."""
    recording.update_patient(app, caller, id, facts, f"rest:{caller.name}")
    return reading.describe(app, reading.open_record(app, id))


@router.get("")
def get_patient(app: ThisApp, caller: Reader, id: PatientId) -> reading.PatientView:
    return reading.read_patient(app, caller, id)


@router.get("/export")
def export_patient(app: ThisApp, caller: Reader, id: PatientId) -> export.Export:
    """Everything stored about the patient. Only an admin's export holds the audit trail."""
    return export.export(app, caller, id)


@router.delete("", status_code=204)
def erase_patient(app: ThisApp, caller: Admin, id: PatientId) -> None:
    """Delete everything about the patient, and about every id merged with theirs. This cannot be undone."""
    identities.erase(app, caller, id)


@router.post("/merge")
def merge_patient(app: ThisApp, caller: Admin, id: PatientId, merge: Merge) -> reading.PatientView:
    """Merge this id into another patient's. Both then lead to one record."""
    identities.merge(app, caller, id, merge.into)
    return reading.describe(app, reading.open_record(app, id))


@router.delete("/merge")
def undo_merge(app: ThisApp, caller: Admin, id: PatientId) -> reading.PatientView:
    """Give this merged id its own record again, with the events that came for it."""
    identities.unmerge(app, caller, id)
    return reading.describe(app, reading.open_record(app, id))
