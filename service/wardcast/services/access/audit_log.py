"""Reading the audit trail."""

from datetime import datetime

from pydantic import Field

from wardcast.monitors.engine.answer import Answer
from wardcast.services.context import App, Principal
from wardcast.services.pagination import Page
from wardcast.storage import audit, patients


class AuditEntry(Answer):
    id: int
    at: datetime
    actor: str
    key_id: int | None
    subject: str | None = Field(description="For a person who signed on: the provider's issuer, and its id for them.")
    action: str
    patient_key: int | None = Field(description="Opaque, and all that is left after an erasure.")
    patient_id: str | None
    detail: str | None
    request_id: str | None


def read_audit_log(
    app: App, caller: Principal, patient_id: str | None, action: str | None, before: int | None, limit: int
) -> Page[AuditEntry]:
    with app.transaction(caller) as tx:
        alias = None if patient_id is None else patients.get(tx.db, patient_id)
        keys = None if alias is None else patients.keys_of(tx.db, alias.record_key)
        rows = audit.newest(tx.db, before, limit + 1, keys, action)
        tx.audit("audit.read", [None if alias is None else alias.key])
    items = [AuditEntry.model_validate(row, from_attributes=True) for row in rows[:limit]]
    return Page[AuditEntry](items=items, next=str(items[-1].id) if len(rows) > limit else None)
