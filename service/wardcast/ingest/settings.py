"""The FHIR, HL7 v2 and CDS Hooks settings, from `WARDCAST_*` environment variables."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AnyHttpUrl, Field, FilePath, IPvAnyNetwork, model_validator
from pydantic_settings import BaseSettings, NoDecode

from wardcast.settings import CommaSeparated, from_environment


class InterfaceSettings(BaseSettings):
    model_config = from_environment()

    code_map: Path | None = None
    hl7_store_training: bool = Field(False, description="For a test site: store what MSH-11 T or D, or HTEST, marks.")

    cds_issuers: dict[str, AnyHttpUrl | FilePath] = Field({}, description="By `iss`: where its JWK Set is.")
    cds_fhir_servers: Annotated[tuple[AnyHttpUrl, ...], NoDecode, CommaSeparated] = ()
    cds_origins: Annotated[tuple[str, ...], NoDecode, CommaSeparated] = ()

    mllp_port: int | None = Field(None, ge=1, le=65535)
    mllp_host: str = "127.0.0.1"
    mllp_senders: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, CommaSeparated] = ()
    mllp_certificate: FilePath | None = None
    mllp_key: FilePath | None = None
    mllp_client_ca: FilePath | None = None

    @model_validator(mode="after")
    def _authenticates_callers(self) -> Self:
        if self.mllp_port and not (self.mllp_senders or self.mllp_client_ca):
            raise ValueError("MLLP has no keys, so set WARDCAST_MLLP_SENDERS or WARDCAST_MLLP_CLIENT_CA too")
        if self.mllp_client_ca and not self.mllp_certificate:
            raise ValueError("Client certificates need TLS, so set WARDCAST_MLLP_CERTIFICATE too")
        for keys in self.cds_issuers.values():
            if isinstance(keys, AnyHttpUrl) and keys.scheme != "https":
                raise ValueError("In WARDCAST_CDS_ISSUERS, give each JWK Set as a file or an https address")
        return self
