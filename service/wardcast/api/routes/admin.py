"""Keys, webhooks and the audit trail."""

from typing import Annotated

from fastapi import Query
from pydantic import AfterValidator, Field

from wardcast.api.access import Admin, ThisApp
from wardcast.api.parameters import Limit, Position, RowId
from wardcast.api.rest import rest_router
from wardcast.monitors.engine.flags import Severity
from wardcast.record.events import Number, Strict, Text, is_printable
from wardcast.services.access import audit_log, keys
from wardcast.services.alerts import webhooks
from wardcast.services.context import Role
from wardcast.services.pagination import Page

router = rest_router("/v1", "Administration")


class Expiry(Strict):
    expires_in_days: Annotated[Number, Field(gt=0, le=keys.LONGEST_DAYS)] | None = Field(description="Null is never.")


class KeyRequest(Expiry):
    name: Text
    role: Role
    wards: list[Text] | None = Field(None, max_length=500, description="Limits it to these wards' patients.")
    expires_in_days: Annotated[Number, Field(gt=0, le=keys.LONGEST_DAYS)] | None = None


class WebhookRequest(Strict):
    url: Annotated[
        str, Field(max_length=2000, examples=["https://alerts.example.org/in"]), AfterValidator(is_printable)
    ]
    min_severity: Severity = "info"


class AuditQuery(Strict):
    patient_id: Text | None = None
    action: Text | None = None
    cursor: Position | None = None
    limit: Limit = 100


@router.get("/keys")
def list_keys(app: ThisApp, _caller: Admin) -> Page[keys.Key]:
    return Page[keys.Key](items=keys.list_keys(app))


@router.post("/keys", status_code=201)
def create_key(app: ThisApp, caller: Admin, body: KeyRequest) -> keys.NewKey:
    return keys.create_key(app, caller, body.name, body.role, body.expires_in_days, body.wards)


@router.patch("/keys/{key_id}")
def set_key_expiry(app: ThisApp, caller: Admin, key_id: RowId, body: Expiry) -> keys.Key:
    return keys.expire_key(app, caller, key_id, body.expires_in_days)


@router.delete("/keys/{key_id}")
def revoke_key(app: ThisApp, caller: Admin, key_id: RowId) -> keys.Key:
    """Every process refuses it from the next request on."""
    return keys.revoke_key(app, caller, key_id)


@router.get("/webhooks")
def list_webhooks(app: ThisApp, _caller: Admin) -> Page[webhooks.Webhook]:
    return Page[webhooks.Webhook](items=webhooks.list_webhooks(app))


@router.post("/webhooks", status_code=201)
def add_webhook(app: ThisApp, caller: Admin, body: WebhookRequest) -> webhooks.NewWebhook:
    """Every later change to an alert is posted there, signed, at least once."""
    return webhooks.add_webhook(app, caller, body.url, body.min_severity)


@router.delete("/webhooks/{webhook_id}", status_code=204)
def remove_webhook(app: ThisApp, caller: Admin, webhook_id: RowId) -> None:
    """What it has not been sent yet is dropped."""
    webhooks.remove_webhook(app, caller, webhook_id)


@router.get("/audit")
def get_audit(app: ThisApp, caller: Admin, query: Annotated[AuditQuery, Query()]) -> Page[audit_log.AuditEntry]:
    """Who read or changed which patient, the newest first."""
    return audit_log.read_audit_log(app, caller, query.patient_id, query.action, query.cursor, query.limit)
