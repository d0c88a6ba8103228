"""Speaking OAuth 2.0 to the hospital's OpenID provider and to its EHR. Authlib makes and checks the messages."""

import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
import structlog
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7523 import PrivateKeyJWT
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet, RSAKey
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, SecretStr, ValidationError

from wardcast.errors import UnauthorizedError, UnavailableError
from wardcast.services.access.settings import Address

Json = dict[str, Any]

ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)]
LEEWAY_SECONDS = 60
TIMEOUT_SECONDS = 5
KEPT_SECONDS = 600
KEY_REFRESH_SECONDS = 10
ASSERTION_SECONDS = 240
LONGEST_TOKEN = 32_768

_documents: dict[str, tuple[float, Json]] = {}
_SIGNATURES = JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
_SIGNATURES.max_header_length = LONGEST_TOKEN


class Endpoints(BaseModel):
    """From a discovery document. An EHR that only gives backend tokens needs no more than the first."""

    token_endpoint: Address
    authorization_endpoint: Address | None = None
    issuer: str | None = None
    jwks_uri: Address | None = None
    userinfo_endpoint: Address | None = None


@dataclass(frozen=True)
class Client:
    """wardcast, as one server knows it. With neither a secret nor a key, it is a public client."""

    endpoints: Endpoints
    id: str
    secret: SecretStr | None = None
    key: RSAKey | None = field(default=None, repr=False)

    def authorization_url(self, redirect_uri: str, scopes: str, state: str, verifier: str, **more: str) -> str:
        if not (address := self.endpoints.authorization_endpoint):
            raise _unusable("no authorization_endpoint")
        pkce = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        return prepare_grant_uri(address, self.id, "code", redirect_uri, scopes, state, **pkce, **more)

    def fetch_token(self, grant_type: str, **fields: Any) -> Json:
        address, auth = self.endpoints.token_endpoint, ClientAuth(self.id, None, "none")
        if self.secret is not None:
            auth = ClientAuth(self.id, self.secret.get_secret_value(), "client_secret_basic")
        elif self.key is not None:
            signer = PrivateKeyJWT(address, headers={"typ": "JWT"}, alg="RS384", expires_in=ASSERTION_SECONDS)
            auth = ClientAuth(self.id, self.key, signer)
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        _, headers, body = auth.prepare("POST", address, form, prepare_token_request(grant_type, **fields))
        status, token = _call("POST", address, headers, body)
        if status != 200 or not isinstance(token.get("access_token"), str):
            raise refused(f"the token endpoint answered {status} {str(token.get('error', ''))[:40]}")
        return token

    def identity(self, token: Json, nonce: str) -> Json:
        """The claims of the ID token that came with an access token."""
        signed = self._verified(str(token.get("id_token")))
        expected = {"nonce": nonce, "client_id": self.id, "access_token": token["access_token"]}
        try:
            CodeIDToken(signed.claims, signed.header, self._required(self.id), expected).validate(leeway=LEEWAY_SECONDS)
        except JoseError as error:
            raise refused(str(error)) from None
        return signed.claims

    def access_claims(self, token: str, audience: str) -> Json:
        claims = self._verified(token).claims
        try:
            jwt.JWTClaimsRegistry(leeway=LEEWAY_SECONDS, **self._required(audience)).validate(claims)
        except JoseError as error:
            raise refused(str(error)) from None
        return claims

    def _required(self, audience: str) -> dict[str, Any]:
        values: Json = {"iss": {"value": self.endpoints.issuer}, "aud": {"value": audience}, "sub": {}, "exp": {}}
        return {name: rule | {"essential": True} for name, rule in values.items()}

    def _verified(self, token: str, keys_kept_seconds: float = KEPT_SECONDS) -> jwt.Token:
        if not (self.endpoints.issuer and self.endpoints.jwks_uri):
            raise _unusable("no issuer or jwks_uri")
        keys: Any = _document(self.endpoints.jwks_uri, keys_kept_seconds)
        try:
            return jwt.decode(token, KeySet.import_key_set(keys), registry=_SIGNATURES)
        except (JoseError, ValueError, KeyError, TypeError) as error:
            if isinstance(error, InvalidKeyIdError) and keys_kept_seconds > KEY_REFRESH_SECONDS:
                return self._verified(token, KEY_REFRESH_SECONDS)  # the provider may have changed its keys
            raise refused(type(error).__name__) from None


def openid_endpoints(issuer: str) -> Endpoints:
    endpoints = _endpoints(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
    if (endpoints.issuer or "").rstrip("/") != issuer.rstrip("/"):
        raise _unusable("its discovery document names another issuer")
    return endpoints


def smart_endpoints(fhir_server: str) -> Endpoints:
    return _endpoints(f"{fhir_server}/.well-known/smart-configuration")


def read_with(token: Json, address: str) -> Json:
    status, document = _call("GET", address, {"Authorization": f"Bearer {token['access_token']}"})
    if status != 200:
        raise refused(f"a read with its access token was answered {status}")
    return document


def refused(cause: str) -> UnauthorizedError:
    """The cause goes to the log, for whoever sets the provider up."""
    structlog.get_logger().warning("sign_on_refused", cause=cause)
    return UnauthorizedError("This sign-on is not accepted. Try again, and tell your IT department if it goes on.")


def _endpoints(address: str) -> Endpoints:
    try:
        return Endpoints.model_validate(_document(address, KEPT_SECONDS))
    except ValidationError as error:
        raise _unusable(f"its discovery document has a wrong {error.errors()[0]['loc'][0]}") from None


def _document(address: str, kept_seconds: float) -> Json:
    if address not in _documents or time.monotonic() - _documents[address][0] > kept_seconds:
        status, document = _call("GET", address, {})
        if status != 200:
            raise _unusable(f"{address} answered {status}")
        _documents[address] = time.monotonic(), document
    return _documents[address][1]


@cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context()


def _call(method: str, address: str, headers: Mapping[str, str], body: str | None = None) -> tuple[int, Json]:
    """It follows no redirect."""
    headers = {"Accept": "application/json", **headers}
    try:
        response = httpx.request(
            method, address, headers=headers, content=body, timeout=TIMEOUT_SECONDS, verify=_trust(), trust_env=False
        )
        document = response.json() if response.status_code < 500 else None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise _unusable(type(error).__name__) from None
    if not isinstance(document, dict):
        raise _unusable(f"it answered {response.status_code} with no JSON object")
    return response.status_code, document


def _unusable(cause: str) -> UnavailableError:
    structlog.get_logger().error("provider_unusable", cause=cause)
    return UnavailableError("The hospital's sign-on service does not answer as it should.", TIMEOUT_SECONDS)
