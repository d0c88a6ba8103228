"""The MLLP listener. Every process tries for the port; one gets it, and another takes over if that one dies."""

import asyncio
import errno
import ipaddress
import socket
import ssl
import uuid

import structlog
from hl7.mllp import HL7StreamReader, HL7StreamWriter, InvalidBlockError, start_hl7_server

from wardcast.errors import InputError, RateLimitError, UnavailableError
from wardcast.ingest.hl7v2.acknowledgement import acknowledge
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.settings import InterfaceSettings
from wardcast.services.access import keys
from wardcast.services.context import SERVICE, Principal
from wardcast.services.records.intake import Reading

RETRY_SECONDS = 2
MOST_CONNECTIONS = 100


class Listener:
    def __init__(self, interfaces: Interfaces) -> None:
        self.interfaces, self.settings = interfaces, interfaces.settings
        self.tls = tls_context(self.settings)
        self.connections: set[HL7StreamWriter] = set()

    async def run(self) -> None:
        log, address = structlog.get_logger(), (self.settings.mllp_host, self.settings.mllp_port)
        last_fault = None
        while True:
            try:
                limit = self.interfaces.app.settings.max_body_bytes
                server = await start_hl7_server(self._serve, *address, limit=limit, ssl=self.tls)
                break
            except OSError as error:
                if error.errno != last_fault:
                    report = log.info if error.errno == errno.EADDRINUSE else log.error
                    report("mllp_waiting_for_port", port=address[1], cause=error.strerror)
                last_fault = error.errno
                await asyncio.sleep(RETRY_SECONDS)
        log.info("mllp_listening", port=address[1])
        try:
            await asyncio.Event().wait()
        finally:
            server.close()
            for connection in list(self.connections):
                connection.close()

    async def _serve(self, reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        log, sender = structlog.get_logger(), self._sender(writer)
        if sender is None or len(self.connections) >= MOST_CONNECTIONS:
            log.warning("mllp_connection_refused", address=writer.get_extra_info("peername")[0])
            writer.close()
            return
        # Without keepalive, connections dropped by a firewall would eventually use up the connection limit.
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.connections.add(writer)
        try:
            while True:
                writer.writeblock(await self._answer(sender, await _read_frame(reader)))
                await writer.drain()
        except asyncio.IncompleteReadError as error:
            if error.partial.strip():
                log.warning("mllp_frame_incomplete", sender=sender)
        except (InvalidBlockError, asyncio.LimitOverrunError):
            log.warning("mllp_frame_unreadable", sender=sender)
            writer.writeblock(self._unframed())
        except UnavailableError:
            # Send no ACK: some senders drop a rejected message, but all resend an unacknowledged one.
            log.warning("mllp_unavailable")
        except OSError:
            log.info("mllp_connection_lost", sender=sender)
        except Exception:
            log.exception("mllp_failed")
        finally:
            self.connections.discard(writer)
            writer.close()

    def _unframed(self) -> bytes:
        app = self.interfaces.app
        cause = f"Send each message between the bytes 0B and 1C 0D, in at most {app.settings.max_body_bytes} bytes."
        reading = Reading(self.interfaces.message("hl7v2", SERVICE, b""), refusal=InputError(cause))
        return acknowledge(reading, None, app.clock())

    def _sender(self, writer: HL7StreamWriter) -> str | None:
        """Its certificate's name or its address. TLS has checked the certificate already."""
        address = ipaddress.ip_address(writer.get_extra_info("peername")[0].partition("%")[0])
        address = getattr(address, "ipv4_mapped", None) or address
        if self.settings.mllp_senders and not any(address in network for network in self.settings.mllp_senders):
            return None
        subject = (writer.get_extra_info("peercert") or {}).get("subject", ())
        return str(dict(pair for part in subject for pair in part).get("commonName", address))

    async def _answer(self, sender: str, body: bytes) -> bytes:
        caller = Principal(f"mllp {sender}", "write", request_id=uuid.uuid4().hex)
        while True:
            try:
                await asyncio.to_thread(keys.count_request, self.interfaces.app, caller.name)
                break
            except RateLimitError as error:
                await asyncio.sleep(error.retry_after_seconds)
        readings, answer = await asyncio.to_thread(self.interfaces.receive_hl7, caller, body)
        structlog.get_logger().info(
            "mllp_message", request_id=caller.request_id, refused=any(one.errors for one in readings)
        )
        return answer


async def _read_frame(reader: HL7StreamReader) -> bytes:
    """Some senders put a line break between frames, which `readblock` would refuse."""
    before = await reader.readuntil(b"\x0b")
    if before[:-1].strip(b"\r\n\0 "):
        raise InvalidBlockError
    frame: bytes = await reader.readuntil(b"\x1c\r")
    return frame[:-2]


def tls_context(settings: InterfaceSettings) -> ssl.SSLContext | None:
    if settings.mllp_certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(settings.mllp_certificate, settings.mllp_key)
    if settings.mllp_client_ca is not None:
        context.load_verify_locations(settings.mllp_client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context
