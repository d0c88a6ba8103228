"""Signing a person on through the hospital's OpenID provider, or by a SMART launch from the EHR."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from wardcast.errors import ForbiddenError, NotFoundError
from wardcast.record.times import MINUTE
from wardcast.services.access import providers
from wardcast.services.access.keys import count_request
from wardcast.services.access.providers import Client, Json, refused
from wardcast.services.context import ROLES, App, Principal, Role
from wardcast.storage import cards, patients
from wardcast.storage.reach import Reach

ATTEMPT_LASTS = 10 * MINUTE
EVERY_WARD = "*"
Kind = Literal["sign-in", "smart"]


@dataclass(frozen=True)
class Attempt:
    """One browser's trip to a provider and back. Only that browser holds `secret`, from which the rest derives."""

    kind: Kind
    secret: str

    def derived(self, purpose: Literal["state", "nonce", "verifier"]) -> str:
        return hmac.new(self.secret.encode(errors="replace"), f"{self.kind} {purpose}".encode(), "sha256").hexdigest()

    def redirect_uri(self, app: App) -> str:
        return f"{(app.settings.public_url or '').rstrip('/')}/{self.kind}/callback"


def provider_url(app: App, attempt: Attempt, afresh: bool) -> str:
    """`afresh` makes the provider ask who is there, though it may remember the last person at this screen."""
    return _authorization_url(app, attempt, app.oidc.scopes, {"prompt": "login"} if afresh else {})


def launch_url(app: App, attempt: Attempt, fhir_server: str, launch: str) -> str:
    """The server that a launch names is never called unless it is the site's own."""
    if not app.smart.client_id or fhir_server.rstrip("/") != app.smart.fhir_server:
        raise ForbiddenError("This EHR is not the one that wardcast is set up for. Tell your IT department.")
    return _authorization_url(app, attempt, app.smart.scopes, {"launch": launch, "aud": fhir_server})


def finish(app: App, attempt: Attempt, answer: Mapping[str, str], request_id: str | None) -> tuple[Principal, Json]:
    """Who the provider's answer says is there, and its token response."""
    client, state = _client(app, attempt.kind), attempt.derived("state")
    if not hmac.compare_digest(answer.get("state", "").encode(errors="replace"), state.encode()):
        raise refused("the state is not this browser's")
    if answer.get("iss", client.endpoints.issuer) != client.endpoints.issuer:
        raise refused("another issuer answered")
    if not answer.get("code"):
        raise refused(f"the provider answered {answer.get('error', 'with no code')[:40]}")
    count_request(app, "sign-on")
    with app.database.writing() as db:
        digest = hashlib.sha256(state.encode()).hexdigest()
        if not cards.spend_token(db, digest, app.clock().timestamp() + ATTEMPT_LASTS):
            raise refused("its state was used before")
    proof = {"code_verifier": attempt.derived("verifier"), "redirect_uri": attempt.redirect_uri(app)}
    token = client.fetch_token("authorization_code", code=answer["code"], **proof)
    claims = client.identity(token, attempt.derived("nonce"))
    wanted = filter(None, (app.oidc.roles_claim, app.oidc.wards_claim))
    userinfo = client.endpoints.userinfo_endpoint
    if attempt.kind == "sign-in" and userinfo and not all(_values(claims, name) for name in wanted):
        more = providers.read_with(token, userinfo)
        claims = more | claims if more.get("sub") == claims["sub"] else claims
    try:
        return _person(app, claims, request_id, app.smart.role if attempt.kind == "smart" else None), token
    except ForbiddenError:
        with app.transaction(_named(claims, "read", request_id)) as tx:
            tx.audit("session.refuse")
        raise


def for_patient(app: App, person: Principal, patient_id: str) -> Principal:
    with app.database.reading() as db:
        key = patients.get(db, patient_id).key
    return replace(person, reach=replace(person.reach, patient_key=key))


def bearer_of(app: App, token: str, audience: str, request_id: str | None) -> Principal:
    """The person whose access token this is, for the API."""
    person = _person(app, _client(app, "sign-in").access_claims(token, audience), request_id)
    count_request(app, f"person {person.subject}")
    return person


def _client(app: App, kind: Kind) -> Client:
    oidc, smart = app.oidc, app.smart
    if kind == "sign-in" and oidc.issuer:
        return Client(providers.openid_endpoints(oidc.issuer), oidc.client_id, oidc.client_secret)
    if kind == "smart" and smart.fhir_server and smart.client_id:
        endpoints = providers.smart_endpoints(smart.fhir_server)
        return Client(endpoints, smart.client_id, smart.client_secret, smart.signing_key)
    raise NotFoundError("This way of signing on is not set up.")


def _authorization_url(app: App, attempt: Attempt, scopes: str, more: dict[str, str]) -> str:
    state, verifier, nonce = attempt.derived("state"), attempt.derived("verifier"), attempt.derived("nonce")
    client = _client(app, attempt.kind)
    return client.authorization_url(attempt.redirect_uri(app), scopes, state, verifier, nonce=nonce, **more)


def _person(app: App, claims: Json, request_id: str | None, otherwise: Role | None = None) -> Principal:
    """`otherwise` is for a launch, where the EHR has already decided that this user may see this patient."""
    oidc = app.oidc
    mapped = [oidc.roles[value] for value in _values(claims, oidc.roles_claim) if value in oidc.roles]
    if not mapped:
        if otherwise is None:
            raise ForbiddenError("Your account has no role in wardcast. Ask your IT department for one.")
        return _named(claims, otherwise, request_id)
    person = _named(claims, max(mapped, key=ROLES.index), request_id)
    if oidc.wards_claim is None or EVERY_WARD in (wards := _values(claims, oidc.wards_claim)):
        return person
    if not wards:
        raise ForbiddenError("Your account has no ward in wardcast. Ask your IT department for one.")
    return replace(person, reach=Reach(tuple(wards)))


def _named(claims: Json, role: Role, request_id: str | None) -> Principal:
    names = (claims.get(name) for name in ("name", "preferred_username", "fhirUser", "sub"))
    name = "".join(filter(str.isprintable, str(next(filter(None, names), ""))))[:200]
    return Principal(name, role, request_id=request_id, subject=f"{claims['iss']} {claims['sub']}")


def _values(claims: Json, name: str) -> list[str]:
    """A claim is one value or a list. A name with dots, such as `realm_access.roles`, may be a path."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return [
        str(one) for one in (found if isinstance(found, list) else [found]) if type(one) in (str, int) and one != ""
    ]
