"""What later FHIR resources may refer to: patients' FHIR ids, medications and specimens."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, select

from wardcast.storage.database import upsert
from wardcast.storage.tables import fhir_references

_c = fhir_references.c
_BODY = select(_c.body).where(_c.reference == bindparam("reference"))


def save(db: Connection, rows: list[dict[str, Any]]) -> None:
    upsert(db, fhir_references, sorted(rows, key=lambda row: row["reference"]))


def body_of(db: Connection, reference: str) -> str | None:
    body: str | None = db.scalar(_BODY, {"reference": reference})
    return body


def of_patient(db: Connection, patient_keys: Collection[int]) -> dict[str, str]:
    query = select(_c.reference, _c.body).where(_c.patient_key.in_(patient_keys))
    return dict(db.execute(query).all())
