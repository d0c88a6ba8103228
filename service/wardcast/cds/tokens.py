"""Authenticates hook calls: an API key, or a JWT from an allow-listed issuer with this URL as its audience."""

from functools import cache
from pathlib import Path

import jwt
import structlog
from fastapi import Request

from wardcast.api.access import is_token, secret_of
from wardcast.api.bodies import JsonRoute
from wardcast.errors import UnauthorizedError, UnavailableError
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.requests import base_url
from wardcast.services.access import keys
from wardcast.services.access.providers import ALGORITHMS, LEEWAY_SECONDS
from wardcast.services.alerts import cards
from wardcast.services.context import Principal

KEYS_RETRY_SECONDS = 5


class HookRoute(JsonRoute):
    def identify(self, request: Request) -> Principal:
        interfaces: Interfaces = request.app.state.interfaces
        if is_token(secret := secret_of(request)):
            return _signer(interfaces, secret, base_url(request) + request.scope["path"], request.state.request_id)
        return super().identify(request)


def _signer(interfaces: Interfaces, token: str, address: str, request_id: str) -> Principal:
    """Verifies against the keys configured for the issuer. A token's own `jku` is never fetched."""
    try:
        issuer = str(jwt.decode(token, options={"verify_signature": False}).get("iss"))
        key = _key(interfaces.settings.cds_issuers[issuer], jwt.get_unverified_header(token)["kid"])
        options: jwt.types.Options = {"require": ["iss", "aud", "exp", "iat", "jti"]}
        claims = jwt.decode(token, key.key, ALGORITHMS, options, audience=address, leeway=LEEWAY_SECONDS)
        expires_at = float(claims["exp"]) + LEEWAY_SECONDS
    except (jwt.PyJWKClientConnectionError, OSError):
        raise UnavailableError("The issuer's keys could not be fetched. Retry.", KEYS_RETRY_SECONDS) from None
    except (jwt.PyJWTError, KeyError, TypeError, ValueError, OverflowError) as error:
        # The response hides the cause, so log it for whoever configures the issuer.
        structlog.get_logger().warning("token_refused", cause=type(error).__name__)
        raise UnauthorizedError("This token is not accepted.") from None
    keys.count_request(interfaces.app, f"issuer {issuer}")
    cards.spend_token(interfaces.app, issuer, claims["jti"], expires_at)
    return Principal(issuer, "write", request_id=request_id)


def _key(source: object, key_id: str) -> jwt.PyJWK:
    if isinstance(source, Path):
        return jwt.PyJWKSet.from_json(source.read_text(encoding="utf-8-sig"))[key_id]
    return _remote(str(source)).get_signing_key(key_id)


@cache
def _remote(address: str) -> jwt.PyJWKClient:
    return jwt.PyJWKClient(address, timeout=KEYS_RETRY_SECONDS)
