"""SMART backend credentials: wardcast's own access token for the EHR's FHIR server."""

import time

from wardcast.services.access import providers
from wardcast.services.access.settings import SmartSettings

RENEWED_SECONDS_EARLY = 30

_tokens: dict[tuple[str, str], tuple[float, str]] = {}


def backend_token(smart: SmartSettings, fhir_server: str) -> str | None:
    """None unless the site has credentials for this very server. A token is kept until it is about to expire."""
    if not smart.backend_client_id or fhir_server != smart.fhir_server:
        return None
    place = fhir_server, smart.backend_client_id
    if place not in _tokens or _tokens[place][0] <= time.monotonic():
        client = providers.Client(
            providers.smart_endpoints(fhir_server), smart.backend_client_id, key=smart.signing_key
        )
        token = client.fetch_token("client_credentials", scope=smart.backend_scopes)
        lasts = int(text) if (text := str(token.get("expires_in"))).isdecimal() else 0
        _tokens[place] = time.monotonic() + lasts - RENEWED_SECONDS_EARLY, token["access_token"]
    return _tokens[place][1]
