"""The MLLP listener and the watch on the code map, as the application runs them."""

import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi.testclient import TestClient
from pydantic import ValidationError

from tests.ingest.senders import obx, oru
from tests.postgres import free_port, wait_until
from wardcast.errors import UnavailableError
from wardcast.ingest import service
from wardcast.ingest.hl7v2 import mllp
from wardcast.ingest.settings import InterfaceSettings

MESSAGE = oru(8, obx(4.2))


def framed(message):
    return b"\x0b" + message.encode() + b"\x1c\r"


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def exchange(port, data, answers=1, tls=None):
    """What comes back before the service has answered so many, or hangs up."""
    wait_until(lambda: listens(port), 30, "MLLP")
    received = b""
    with (
        suppress(ConnectionError, ssl.SSLError),
        socket.create_connection(("127.0.0.1", port), 60) as plain,
        tls.wrap_socket(plain) if tls else plain as connection,
    ):
        connection.sendall(data)
        while received.count(b"\x1c\r") < answers and (chunk := connection.recv(4096)):
            received += chunk
    return received


def certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.stem)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(secret + builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    return path


def test_mllp_is_off_by_default_and_never_open_to_all():
    assert InterfaceSettings().mllp_port is None
    with pytest.raises(ValidationError, match="WARDCAST_MLLP_SENDERS"):
        InterfaceSettings(mllp_port=2575)


def test_a_sender_that_is_not_listed_is_hung_up_on(hospital):
    hospital.set(mllp_port=(port := free_port()), mllp_senders=["192.0.2.0/24"])
    with TestClient(hospital.site.asgi):
        assert exchange(port, framed(MESSAGE)) == b""
    assert hospital.api.get("/v1/patients/p1").status_code == 404


def test_only_a_trusted_certificate_may_send_and_the_audit_names_it(hospital, tmp_path):
    own, lab, other = (certificate(tmp_path / f"{name}.pem") for name in ("wardcast", "lab", "other"))
    hospital.set(mllp_port=(port := free_port()), mllp_certificate=own, mllp_client_ca=lab)
    with TestClient(hospital.site.asgi):
        for identity in (None, other, lab):
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.check_hostname = False
            tls.load_verify_locations(own)
            if identity:
                tls.load_cert_chain(identity)
            assert (b"MSA|AA" in exchange(port, framed(MESSAGE), tls=tls)) == (identity == lab)
    assert hospital.site.get("/v1/audit", action="events.write")["items"][0]["actor"] == "mllp lab"


def test_a_process_waits_while_another_owns_the_port_and_then_answers_in_order(hospital, monkeypatch):
    monkeypatch.setattr(mllp, "RETRY_SECONDS", 0.01)
    owner = socket.create_server(("127.0.0.1", 0))
    hospital.set(mllp_port=(port := owner.getsockname()[1]), mllp_senders=["127.0.0.1"])
    with TestClient(hospital.site.asgi) as client:
        assert client.get("/healthz").status_code == 200
        owner.close()
        answers = exchange(port, framed(MESSAGE) + b"\r\n" + framed("no HL7") + framed(oru(8, obx(4.0, "C"))), 3)
        assert b"MSA|AR||Send each message between" in exchange(port, b"stray" + framed(MESSAGE))
    assert [part[:2] for part in answers.split(b"MSA|")[1:]] == [b"AA", b"AR", b"AA"]
    assert hospital.results() == [4.0]


def test_a_message_that_could_not_be_committed_is_not_acknowledged(hospital, monkeypatch):
    def away(*_):
        raise UnavailableError("The database is not answering.", 2)

    hospital.set(mllp_port=(port := free_port()), mllp_senders=["127.0.0.1"])
    monkeypatch.setattr(hospital.site.app.database, "writing", away)
    with TestClient(hospital.site.asgi):
        assert exchange(port, framed(MESSAGE)) == b""
    response = hospital.api.post("/hl7v2", content=MESSAGE)
    assert (response.status_code, response.headers["retry-after"]) == (503, "2")


def test_an_edit_of_the_map_brings_in_the_waiting_messages_by_itself(hospital, monkeypatch):
    monkeypatch.setattr(service, "MAP_CHECK_SECONDS", 0.02)
    hospital.map("")
    hospital.send(oru(8, obx(4.2, code="77^^LAB")))
    with TestClient(hospital.site.asgi):
        hospital.map('labs.LAB.77 = "potassium"')
        wait_until(lambda: hospital.results() == [4.2], 30, "the replay")
