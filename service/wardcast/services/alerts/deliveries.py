"""Delivers the outbox to webhooks: signed, at least once, and retried until accepted."""

import base64
import hmac
import socket
import ssl

import httpx
import structlog

from wardcast.services.alerts.webhooks import SECRET_PREFIX, is_receiver
from wardcast.services.context import SERVICE, App
from wardcast.storage import tables, webhooks
from wardcast.storage.database import AnyRow, all_rows

TIMEOUT_SECONDS = 5
LEASE_SECONDS = 3 * TIMEOUT_SECONDS
"""If the process that took a delivery dies, another takes it after this long."""
QUICK_RETRIES, QUICK_RETRY_SECONDS, SLOW_RETRY_SECONDS = 30, 8, 300


def webhooks_due(app: App) -> list[int]:
    if app.settings.silent:
        return []
    with app.database.reading() as db:
        return [key for key, row in webhooks.backlog(db).items() if row.due_at <= app.clock().timestamp()]


def deliver(app: App, webhook_id: int) -> None:
    """Send what is due, the oldest first, until the receiver cannot be reached. Any number may run at once."""
    with app.database.reading() as db:
        receiver = next((row for row in all_rows(db, tables.webhooks) if row.id == webhook_id), None)
    with httpx.Client(timeout=TIMEOUT_SECONDS, verify=ssl.create_default_context(), trust_env=False) as client:
        while receiver is not None and (delivery := _take(app, webhook_id)) is not None:
            failure, is_down = _post(app, client, receiver, delivery)
            with app.transaction(SERVICE) as tx:
                if failure is None:
                    webhooks.finish_delivery(tx.db, delivery.id)
                    continue
                wait = QUICK_RETRY_SECONDS if delivery.attempts < QUICK_RETRIES else SLOW_RETRY_SECONDS
                webhooks.change_delivery(tx.db, delivery.id, due_at=tx.now + wait, failure=failure)
            structlog.get_logger().warning("delivery_failed", webhook=webhook_id, failure=failure)
            if is_down:
                return


def signature(secret: str, delivery_id: str, timestamp: int, body: str) -> str:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    return "v1," + base64.b64encode(hmac.digest(key, f"{delivery_id}.{timestamp}.{body}".encode(), "sha256")).decode()


def _take(app: App, webhook_id: int) -> AnyRow | None:
    with app.transaction(SERVICE) as tx:
        if (due := webhooks.lock_next_due(tx.db, webhook_id, tx.now)) is not None:
            webhooks.change_delivery(tx.db, due.id, due_at=tx.now + LEASE_SECONDS, attempts=due.attempts + 1)
        return due


def _post(app: App, client: httpx.Client, receiver: AnyRow, delivery: AnyRow) -> tuple[str | None, bool]:
    """Returns the failure, if any, and whether the receiver itself is down."""
    timestamp = int(app.clock().timestamp())
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": signature(receiver.secret, delivery.id, timestamp, delivery.body),
    }
    try:
        if not all(is_receiver(str(found[4][0])) for found in socket.getaddrinfo(httpx.URL(receiver.url).host, None)):
            return "The name leads to an address that cannot receive alerts", True
        with client.stream("POST", receiver.url, content=delivery.body, headers=headers) as response:
            status = response.status_code
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        return type(error).__name__, True
    return None if httpx.codes.is_success(status) else f"HTTP {status}", status in (429, 502, 503, 504)
