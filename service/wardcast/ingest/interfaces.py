"""Receives FHIR and HL7 v2 messages, and replays kept ones."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import structlog

from wardcast.errors import ConflictError, InputError, NotFoundError, TooLargeError, UnavailableError
from wardcast.ingest.code_map import ANY, CodeMap, load_code_map
from wardcast.ingest.fhir import reading as fhir
from wardcast.ingest.hl7v2 import reading as hl7v2
from wardcast.ingest.hl7v2.acknowledgement import acknowledge, acknowledge_batch
from wardcast.ingest.hl7v2.segments import has_batch_header, messages_in
from wardcast.ingest.kept_rows import read_kept
from wardcast.ingest.settings import InterfaceSettings
from wardcast.monitors.engine.answer import Answer
from wardcast.services.context import App, Principal
from wardcast.services.records import intake, messages
from wardcast.services.records.intake import Message, Reading
from wardcast.services.records.messages import InterfaceName
from wardcast.services.records.staging import Arrival

BROKEN_MAP_RETRY_SECONDS = 30
MOST_IN_A_BATCH = 1000


class Replayed(Answer):
    id: int
    state: Literal["stored", "unmapped", "partial", "refused"]
    cause: str


@dataclass
class Interfaces:
    app: App
    settings: InterfaceSettings = field(default_factory=InterfaceSettings)

    @property
    def codes(self) -> CodeMap:
        """The current code map. While the file is invalid, senders are told to retry and no message is read."""
        try:
            return load_code_map(self.settings.code_map)
        except InputError as error:
            structlog.get_logger().error("code_map_broken", cause=str(error))
            message = "The site's code map cannot be read. An admin can run `wardcast codes check`."
            raise UnavailableError(message, BROKEN_MAP_RETRY_SECONDS) from None

    def message(self, interface: InterfaceName, caller: Principal, body: bytes) -> Message:
        return Message(interface, caller.name, body, Arrival(self.app.clock()))

    def receive_fhir(self, caller: Principal, body: bytes, expected: str | None = None) -> tuple[Reading, Any]:
        message, takes_tests = self.message("fhir", caller, body), self.settings.hl7_store_training
        reading, document = fhir.read_message(self.app, self.codes, message, takes_tests, expected)
        intake.store(self.app, caller, reading)
        return reading, document

    def receive_hl7(self, caller: Principal, body: bytes) -> tuple[list[Reading], bytes]:
        """One message, or a batch of them with or without its headers. The answer has an ACK for each."""
        is_batch, bodies = has_batch_header(body), messages_in(body)
        if not is_batch and (len(bodies) < 2 or not bodies[0].startswith(b"MSH")):
            bodies = [body]
        if len(bodies) > MOST_IN_A_BATCH:
            error = TooLargeError(
                f"A batch may hold {MOST_IN_A_BATCH} messages. Send it in parts, or use `wardcast import`."
            )
            reading = Reading(self.message("hl7v2", caller, b""), refusal=error)
            return [reading], acknowledge(reading, None, self.app.clock())
        codes, takes_training = self.codes, self.settings.hl7_store_training
        read = [
            hl7v2.read_message(self.app, codes, self.message("hl7v2", caller, one), takes_training) for one in bodies
        ]
        readings = [reading for reading, _ in read]
        for together in by_patient(readings):
            intake.store_batch(self.app, caller, together)
        list(self.replay_each(caller, sorted({early for one in readings for early in one.overtaken_by})))
        answers = [acknowledge(reading, header, self.app.clock()) for reading, header in read]
        return readings, acknowledge_batch(answers, self.app.clock()) if is_batch else b"".join(answers)

    def replay(self, caller: Principal, message_id: int) -> Replayed:
        """Reprocesses a kept message as of its first arrival. It is deleted once it is stored with all codes mapped."""
        message = intake.kept_message(self.app, message_id)
        if message.interface == "fhir":
            reading, _ = fhir.read_message(self.app, self.codes, message, self.settings.hl7_store_training)
        elif message.interface == "csv":
            reading = read_kept(self.app, message)
        else:
            reading, _ = hl7v2.read_message(self.app, self.codes, message)
        intake.store(self.app, caller, reading)
        return Replayed(id=message_id, state=reading.state or "stored", cause=reading.cause)

    def replay_each(self, caller: Principal, message_ids: Iterable[int]) -> Iterator[Replayed]:
        for message_id in message_ids:
            # Another process may have replayed it, or an erasure removed it.
            with suppress(NotFoundError, ConflictError):
                yield self.replay(caller, message_id)

    def newly_mapped(self) -> list[int]:
        """The kept messages that hold a code which the map now has."""
        codes = self.codes
        mapped = [
            code
            for code in messages.unmapped_codes(self.app)
            if codes.find(code.kind, code.system, code.code)
            or (not code.resembles and codes.find(code.kind, code.system, ANY))
        ]
        return messages.waiting(self.app, mapped)


def by_patient(readings: Sequence[Reading]) -> list[list[Reading]]:
    return [[readings[place] for place in group] for group in sharing_a_patient([one.mentions for one in readings])]


def sharing_a_patient(mentions: Sequence[Collection[str]]) -> list[list[int]]:
    """The places of messages, in groups that have no patient in common, each in its order."""
    leaders = list(range(len(mentions)))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    first: dict[str, int] = {}
    for place, names in enumerate(mentions):
        for name in names:
            leaders[leader(place)] = leader(first.setdefault(name, place))
    groups: dict[int, list[int]] = {}
    for place in range(len(mentions)):
        groups.setdefault(leader(place), []).append(place)
    return list(groups.values())
