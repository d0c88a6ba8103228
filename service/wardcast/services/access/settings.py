"""The hospital's OpenID provider and its EHR, from `WARDCAST_OIDC_*` and `WARDCAST_SMART_*`. Both are optional."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from joserfc.errors import JoseError
from joserfc.jwk import RSAKey
from pydantic import AfterValidator, Field, FilePath, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode

from wardcast.settings import CommaSeparated, from_environment

ClinicalRole = Literal["read", "write"]


def protected(address: str) -> str:
    """Codes and tokens travel to these addresses."""
    parts = urlsplit(address)
    is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (is_local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("Give an https address")
    return address


def _origin(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.-]+(:\d+)?/?", text, re.ASCII):
        raise ValueError("Give each origin as a scheme and a host, such as https://ehr.example.org")
    return protected(text.rstrip("/"))


Address = Annotated[str, AfterValidator(protected)]


class OidcSettings(BaseSettings):
    model_config = from_environment("oidc")

    issuer: Address | None = None
    client_id: str = ""
    client_secret: SecretStr | None = None
    scopes: str = "openid profile"
    roles_claim: str = "groups"
    roles: dict[str, ClinicalRole] = Field({}, description="By a value of the roles claim.")
    wards_claim: str | None = Field(None, description="Unset, nobody is limited to wards.")
    api_audience: str | None = Field(None, description="Set, the API takes the provider's access tokens for it.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.issuer and not (self.client_id and self.roles):
            raise ValueError("With WARDCAST_OIDC_ISSUER, set WARDCAST_OIDC_CLIENT_ID and WARDCAST_OIDC_ROLES too")
        if self.api_audience and (not self.issuer or self.api_audience == self.client_id):
            raise ValueError("WARDCAST_OIDC_API_AUDIENCE needs an issuer, and must differ from the client's id")
        return self


class SmartSettings(BaseSettings):
    model_config = from_environment("smart")

    fhir_server: Annotated[Address, AfterValidator(lambda address: address.rstrip("/"))] | None = None
    client_id: str = ""
    client_secret: SecretStr | None = None
    scopes: str = "launch openid fhirUser profile patient/Patient.read"
    role: ClinicalRole | None = Field(None, description="For a launch's user who has no mapped role.")
    frame_origins: Annotated[tuple[Annotated[str, AfterValidator(_origin)], ...], NoDecode, CommaSeparated] = ()
    private_key: FilePath | None = None
    backend_client_id: str = ""
    backend_scopes: str = (
        "system/Patient.read system/Observation.read system/Encounter.read system/Condition.read "
        "system/Medication.read system/MedicationRequest.read system/MedicationAdministration.read"
    )

    @cached_property
    def signing_key(self) -> RSAKey | None:
        if self.private_key is None:
            return None
        try:
            key = RSAKey.import_key(self.private_key.read_bytes(), {"use": "sig", "alg": "RS384"})
        except (ValueError, TypeError, JoseError):
            key = None
        if key is None or not key.is_private:
            raise ValueError("Give WARDCAST_SMART_PRIVATE_KEY a PEM file with an RSA private key, and no passphrase")
        key.ensure_kid()
        return key

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.fhir_server) != bool(self.client_id or self.backend_client_id):
            raise ValueError(
                "Set WARDCAST_SMART_FHIR_SERVER with WARDCAST_SMART_CLIENT_ID or WARDCAST_SMART_BACKEND_CLIENT_ID"
            )
        if self.signing_key is None and self.backend_client_id:
            raise ValueError("Backend credentials are a signed token, so set WARDCAST_SMART_PRIVATE_KEY too")
        return self
