"""Delivers the outbox to webhooks: signed, at least once, and retried until accepted."""

import asyncio
import base64
import hmac
import ssl
import threading
from collections import defaultdict
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

import httpx
import structlog

from wardcast.services.alerts.webhooks import SECRET_PREFIX, is_receiver
from wardcast.services.context import SERVICE, App
from wardcast.storage import tables, webhooks
from wardcast.storage.database import AnyRow, row_by_id

DEADLINE_SECONDS = 10
"""For a whole attempt, from looking up the name to the last header of the answer."""
LEASE_SECONDS = DEADLINE_SECONDS + 5
"""If the process that took a delivery dies, another takes it after this long."""
QUICK_RETRIES, QUICK_RETRY_SECONDS = 30, 8
SENDERS_PER_WEBHOOK = 2

_senders: dict[int, threading.Semaphore] = defaultdict(lambda: threading.Semaphore(SENDERS_PER_WEBHOOK))


class Failure(NamedTuple):
    cause: str
    is_down: bool = True
    """Whether the fault is the receiver's own, so that other deliveries would fail too."""
    pause_seconds: float = 0
    is_gone: bool = False


def webhooks_due(app: App) -> list[int]:
    if app.settings.silent:
        return []
    with app.database.reading() as db:
        return webhooks.with_due(db, app.clock().timestamp())


def deliver(app: App, webhook_id: int) -> None:
    """Send what is due, the oldest first, until the receiver cannot be reached. Any number may be started at once."""
    with app.database.reading() as db:
        receiver = row_by_id(db, tables.webhooks, webhook_id)
    if receiver is not None and (senders := _senders[webhook_id]).acquire(blocking=False):
        try:
            asyncio.run(_send_due(app, receiver))
        finally:
            senders.release()


async def _send_due(app: App, receiver: AnyRow) -> None:
    """Asynchronous only for the deadline: httpx's own timeouts start again with every byte that arrives."""
    async with httpx.AsyncClient(timeout=None, verify=ssl.create_default_context(), trust_env=False) as client:
        while (delivery := _take(app, receiver.id)) is not None:
            failure = await _post(app, client, receiver, delivery)
            _settle(app, delivery, failure)
            if failure is not None and failure.is_down:
                return


def _settle(app: App, delivery: AnyRow, failure: Failure | None) -> None:
    with app.transaction(SERVICE) as tx:
        if failure is None:
            webhooks.finish_delivery(tx.db, delivery.id)
            return
        if failure.is_gone:
            webhooks.change(tx.db, delivery.webhook_id, disabled_at=tx.now)
            tx.audit("webhook.disable", detail=f"webhook {delivery.webhook_id}")
        elif failure.pause_seconds:
            webhooks.change(tx.db, delivery.webhook_id, paused_until=tx.now + failure.pause_seconds)
        wait = QUICK_RETRY_SECONDS if delivery.attempts < QUICK_RETRIES else webhooks.LONGEST_RETRY
        webhooks.change_delivery(tx.db, delivery.id, due_at=tx.now + wait, failure=failure.cause)
    structlog.get_logger().warning("delivery_failed", webhook=delivery.webhook_id, failure=failure.cause)


def signature(secret: str, delivery_id: str, timestamp: int, body: str) -> str:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    return "v1," + base64.b64encode(hmac.digest(key, f"{delivery_id}.{timestamp}.{body}".encode(), "sha256")).decode()


def _take(app: App, webhook_id: int) -> AnyRow | None:
    with app.transaction(SERVICE) as tx:
        if (due := webhooks.lock_next_due(tx.db, webhook_id, tx.now)) is not None:
            webhooks.change_delivery(tx.db, due.id, due_at=tx.now + LEASE_SECONDS, attempts=due.attempts + 1)
        return due


async def _post(app: App, client: httpx.AsyncClient, receiver: AnyRow, delivery: AnyRow) -> Failure | None:
    timestamp = int(app.clock().timestamp())
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": signature(receiver.secret, delivery.id, timestamp, delivery.body),
    }
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            addresses = await asyncio.get_running_loop().getaddrinfo(httpx.URL(receiver.url).host, None)
            if not all(is_receiver(str(found[4][0])) for found in addresses):
                return Failure("The name leads to an address that cannot receive alerts")
            async with client.stream("POST", receiver.url, content=delivery.body, headers=headers) as response:
                status, retry_after = response.status_code, response.headers.get("retry-after", "")
    except TimeoutError:
        return Failure(f"No whole answer in {DEADLINE_SECONDS} s")
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        return Failure(type(error).__name__)
    if httpx.codes.is_success(status):
        return None
    pause = min(max(_seconds_asked(retry_after, app.clock().timestamp()), 0), webhooks.LONGEST_PAUSE)
    return Failure(f"HTTP {status}", pause > 0 or status in (410, 429, 502, 503, 504), pause, is_gone=status == 410)


def _seconds_asked(retry_after: str, now: float) -> float:
    """`Retry-After` is a number of seconds or a date. Anything else asks for no pause."""
    with suppress(ValueError, OverflowError):
        return mktime_tz(date) - now if (date := parsedate_tz(retry_after)) else int(retry_after)
    return 0
