"""API keys, and the limit on how fast each may call."""

import hashlib
import json
import math
import secrets
from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from wardcast.errors import InputError, NotFoundError, RateLimitError, UnauthorizedError
from wardcast.monitors.engine.answer import Answer
from wardcast.record.times import DAY, MINUTE
from wardcast.services.context import App, Principal, Role
from wardcast.storage import counters, keys, tables
from wardcast.storage.database import AnyRow, add_row, all_rows, row_by_id
from wardcast.storage.reach import Reach

LEASES_PER_MINUTE = 100
LONGEST_DAYS = 36_500


class Key(Answer):
    id: int
    name: str
    role: Role
    wards: list[str] | None = Field(description="The only wards whose patients it reaches. Null is all.")
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewKey(Key):
    key: str = Field(description="Shown this once. Only its hash is stored.")


def create_key(
    app: App, caller: Principal, name: str, role: Role, days: float | None = None, wards: Sequence[str] | None = None
) -> NewKey:
    if wards is not None and role == "admin":
        raise InputError("An admin's key covers the whole site. Limit a key with the role read or write.", "wards")
    if wards is not None and (not wards or any(ward.strip() in ("", "*") for ward in wards)):
        raise InputError("Name each ward, or leave the wards out for a key that reaches all.", "wards")
    secret = f"wc_{secrets.token_hex(32)}"
    with app.transaction(caller) as tx:
        expires_at = None if days is None else tx.now + days * DAY
        row = add_row(
            tx.db,
            tables.api_keys,
            name=name,
            role=role,
            hash=hash_secret(secret),
            created_at=tx.now,
            expires_at=expires_at,
            wards=None if wards is None else json.dumps(list(wards)),
        )
        tx.audit("key.create", detail=f"key {row.id}, {role}")
    return NewKey(**vars(_shown(row)), key=secret)


def list_keys(app: App) -> list[Key]:
    with app.database.reading() as db:
        return list(map(_shown, all_rows(db, tables.api_keys)))


def revoke_key(app: App, caller: Principal, key_id: int) -> Key:
    with app.transaction(caller) as tx:
        row = row_by_id(tx.db, tables.api_keys, key_id)
        revoked_at = (row and row.revoked_at) or tx.now
        tx.audit("key.revoke", detail=f"key {key_id}")
        return _shown(keys.change(tx.db, key_id, revoked_at=revoked_at))


def expire_key(app: App, caller: Principal, key_id: int, days: float | None) -> Key:
    """Let a key last this many more days, or with None for ever."""
    with app.transaction(caller) as tx:
        tx.audit("key.expire", detail=f"key {key_id}")
        return _shown(keys.change(tx.db, key_id, expires_at=None if days is None else tx.now + days * DAY))


def authenticate(app: App, secret: str | None, request_id: str | None = None) -> Principal:
    if not secret:
        raise UnauthorizedError("Send the header Authorization: Bearer KEY. `wardcast keys create` makes a key.")
    with app.database.reading() as db:
        row = keys.by_hash(db, hash_secret(secret))
    return principal_of(app, row, request_id)


def authenticate_at_once(app: App, secret: str, request_id: str) -> Principal | None:
    """For the event loop. None if it would have to wait for the database, and then nothing has been counted."""
    if (reading := app.database.reading_at_once()) is None:
        return None
    with reading as db:
        found = _holder(app, keys.by_hash(db, hash_secret(secret)), request_id)
    return found if _use_lease(app, f"key {found.key_id}", app.clock().timestamp()) else None


def principal_of(app: App, key: AnyRow | None, request_id: str | None) -> Principal:
    """The principal for a stored key, if the key is valid and within its rate limit."""
    found = _holder(app, key, request_id)
    count_request(app, f"key {found.key_id}")
    return found


def _holder(app: App, key: AnyRow | None, request_id: str | None) -> Principal:
    if key is None:
        raise UnauthorizedError("This key is not known. Check that it was copied whole.")
    if key.revoked_at is not None or (key.expires_at or math.inf) <= app.clock().timestamp():
        raise UnauthorizedError("This key is revoked or has expired. Ask an admin for a new one.")
    return Principal(key.name, key.role, key.id, request_id, Reach(key.wards and tuple(json.loads(key.wards))))


def _use_lease(app: App, who: str, now: float) -> bool:
    with app.lease_lock:
        minute, left = app.leases.get(who, (0, 0))
        if has_some := minute == now // MINUTE and left > 0:
            app.leases[who] = minute, left - 1
    return has_some


def count_request(app: App, who: str) -> None:
    """Applies the rate limit. Each process leases quota in batches, so most requests write nothing."""
    now, limit = app.clock().timestamp(), app.settings.requests_per_minute
    if _use_lease(app, who, now):
        return
    minute, granted = int(now // MINUTE), 0
    if app.leases.get(who) != (minute, -1):
        share = max(1, limit // LEASES_PER_MINUTE)
        with app.database.writing() as db:
            drawn_before = counters.add(db, f"requests of {who}", share, minute) - share
        granted = max(0, min(share, limit - drawn_before))
    with app.lease_lock:
        leased_for, left = app.leases.get(who, (0, 0))
        left = (max(left, 0) if leased_for == minute else 0) + granted - 1
        app.leases[who] = minute, left
    if left < 0:
        wait = math.ceil((minute + 1) * MINUTE - now)
        raise RateLimitError(f"This caller may make {limit} requests a minute. Wait {wait} s.", wait)


def hash_secret(secret: str) -> str:
    """Keys and session secrets are 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _shown(row: AnyRow | None) -> Key:
    if row is None:
        raise NotFoundError("There is no key with this id. List the keys to find it.")
    return Key.model_validate(
        {name: getattr(row, name) for name in Key.model_fields} | {"wards": row.wards and json.loads(row.wards)}
    )
