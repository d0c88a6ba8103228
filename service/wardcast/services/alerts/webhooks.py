"""The addresses that alerts are posted to."""

import base64
import ipaddress
import secrets
from datetime import datetime

import httpx
from pydantic import Field

from wardcast.errors import ConflictError, InputError, NotFoundError
from wardcast.monitors.engine.answer import Answer
from wardcast.monitors.engine.flags import Severity
from wardcast.services.context import App, Principal
from wardcast.storage import tables, webhooks
from wardcast.storage.database import add_row, all_rows

SECRET_PREFIX = "whsec_"
MAX_WEBHOOKS = 20


class Webhook(Answer):
    id: int
    url: str
    min_severity: Severity
    created_at: datetime
    paused_until: datetime | None = Field(None, description="From the receiver's last `Retry-After`.")
    disabled_at: datetime | None = Field(None, description="When the receiver answered 410. It is sent nothing more.")
    waiting: int = Field(0, description="Deliveries that the receiver has not taken yet.")
    failure: str | None = Field(None, description="Why one of them last failed.")


class NewWebhook(Webhook):
    secret: str = Field(description="Signs each delivery, as Standard Webhooks describes. Shown this once.")


def add_webhook(app: App, caller: Principal, url: str, min_severity: Severity) -> NewWebhook:
    _check_address(url, app.settings.webhooks_allow_http)
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    with app.transaction(caller) as tx:
        if len(all_rows(tx.db, tables.webhooks)) >= MAX_WEBHOOKS:
            raise ConflictError(f"There may be {MAX_WEBHOOKS} webhooks. Remove one first.")
        row = add_row(tx.db, tables.webhooks, url=url, secret=secret, min_severity=min_severity, created_at=tx.now)
        tx.audit("webhook.add", detail=f"webhook {row.id}")
    return NewWebhook.model_validate(row, from_attributes=True)


def list_webhooks(app: App) -> list[Webhook]:
    with app.database.reading() as db:
        rows, backlog = all_rows(db, tables.webhooks), webhooks.backlog(db)
    return [Webhook(**row._asdict(), **(backlog[row.id]._asdict() if row.id in backlog else {})) for row in rows]


def remove_webhook(app: App, caller: Principal, webhook_id: int) -> None:
    with app.transaction(caller) as tx:
        if not webhooks.remove(tx.db, webhook_id):
            raise NotFoundError("There is no webhook with this id. GET /v1/webhooks lists them.")
        tx.audit("webhook.remove", detail=f"webhook {webhook_id}")


def is_receiver(address: str) -> bool:
    """Private addresses are allowed. Link-local ones are not, since cloud metadata services use them."""
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return not (ip.is_link_local or ip.is_multicast or ip.is_unspecified)


def _check_address(text: str, allow_http: bool) -> None:
    try:
        url = httpx.URL(text)
        host = url.host
    except (httpx.InvalidURL, ValueError):
        url, host = httpx.URL(), ""
    if url.scheme not in ("http", "https") or not host or url.userinfo or not 0 < (url.port or 1) < 2**16:
        raise InputError("Give an address such as https://alerts.example.org/wardcast, with no password in it.", "url")
    try:
        is_local, is_allowed = ipaddress.ip_address(host).is_loopback, is_receiver(host)
    except ValueError:
        is_local, is_allowed = host == "localhost", True
    if not is_allowed:
        raise InputError("A link-local, multicast or unspecified address cannot receive alerts.", "url")
    if url.scheme == "http" and not (is_local or allow_http):
        raise InputError("Alerts hold patient data. Use https, or set WARDCAST_WEBHOOKS_ALLOW_HTTP=true.", "url")
