"""Sign-in for the pages. A session is an API key's, or a person's whom the hospital's provider signed on."""

import hmac
import secrets
from dataclasses import replace

from pydantic import TypeAdapter

from wardcast.errors import UnauthorizedError
from wardcast.record.times import CLOCKS_AGREE_WITHIN, HOUR, MINUTE
from wardcast.services.access.keys import authenticate, count_request, hash_secret, principal_of
from wardcast.services.context import App, Principal
from wardcast.storage import sessions, tables
from wardcast.storage.database import row_by_id

IDLE_LIMIT = 30 * MINUTE
LIFETIME = 8 * HOUR
TOUCH_INTERVAL = MINUTE
PERSON = TypeAdapter(Principal)


def sign_in(app: App, key: str, request_id: str | None) -> str:
    """The new session's secret, for its cookie."""
    if not key:
        raise UnauthorizedError("Enter your key.")
    return start(app, authenticate(app, key, request_id))


def start(app: App, caller: Principal) -> str:
    """A person's role and wards are kept as they are now, for as long as the session lasts."""
    secret, person = secrets.token_urlsafe(32), None if caller.key_id else PERSON.dump_json(caller).decode()
    with app.transaction(caller) as tx:
        sessions.purge(tx.db, tx.now - IDLE_LIMIT)
        sessions.add(tx.db, hash_secret(secret), caller.key_id, person, tx.now)
        tx.audit("session.start", [caller.reach.patient_key])
    return secret


def resume(app: App, secret: str, request_id: str | None) -> Principal:
    now, digest = app.clock().timestamp(), hash_secret(secret)
    with app.database.reading() as db:
        session = sessions.by_hash(db, digest)
        if session is None or now >= min(session.seen_at + IDLE_LIMIT, session.started_at + LIFETIME):
            raise UnauthorizedError("Your session has ended. Sign in again.")
        if session.seen_at > now + CLOCKS_AGREE_WITHIN:
            raise UnauthorizedError("The service's clock was set back. Sign in again.")
        key = row_by_id(db, tables.api_keys, session.key_id)
    if session.person is None:
        caller = principal_of(app, key, request_id)
    else:
        caller = replace(PERSON.validate_json(session.person), request_id=request_id)
        count_request(app, f"person {caller.subject}")
    if now >= session.seen_at + TOUCH_INTERVAL:
        with app.database.writing() as db:
            sessions.touch(db, digest, now)
    return caller


def sign_out(app: App, secret: str, request_id: str | None) -> None:
    """Works past the rate limit too, so that nobody has to leave a screen signed in."""
    with app.database.reading() as db:
        session = sessions.by_hash(db, hash_secret(secret))
        key = None if session is None else row_by_id(db, tables.api_keys, session.key_id)
    if session is not None:
        caller = Principal(key.name, key.role, key.id) if key else PERSON.validate_json(session.person)
        with app.transaction(replace(caller, request_id=request_id)) as tx:
            sessions.drop(tx.db, hash_secret(secret))
            tx.audit("session.end")


def form_token(secret: str) -> str:
    """Proves that a form came from a page of this session."""
    return hmac.new(secret.encode(errors="replace"), b"form", "sha256").hexdigest()
