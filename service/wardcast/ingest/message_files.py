"""Files of messages: FHIR as NDJSON or JSON, and HL7 v2, gzipped or not."""

import gc
import gzip
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

from wardcast.errors import InputError
from wardcast.ingest.fhir.context import REFERRED_TO, Directory
from wardcast.ingest.fhir.documents import Entry, parse, patients_mentioned, unpack
from wardcast.ingest.fhir.reading import READERS, TEST_DATA, in_order, look_ahead, read_entry
from wardcast.ingest.fhir.stakes import Stakes
from wardcast.ingest.hl7v2 import reading as hl7v2
from wardcast.ingest.hl7v2.segments import messages_in
from wardcast.ingest.interfaces import Interfaces, sharing_a_patient
from wardcast.ingest.tables.scratch import Scratch
from wardcast.record.versions import Outcome
from wardcast.services.context import Principal
from wardcast.services.records import intake
from wardcast.services.records.intake import Reading

FORMATS = {".ndjson": "ndjson", ".jsonl": "ndjson", ".json": "json", ".hl7": "hl7"}
LARGEST_DOCUMENT_BYTES = 256 * 2**20
_Bytes = TypeVar("_Bytes", bytes, bytearray)


def format_of(path: Path) -> str | None:
    return FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


class _Line(NamedTuple):
    where: str
    body: bytes
    url: str = ""


class _DirectoryOnDisk(Directory):
    def __init__(self, interfaces: Interfaces, scratch: Scratch) -> None:
        self._scratch = scratch
        super().__init__(interfaces.app, interfaces.codes)

    def add(self, entry: Entry) -> None:
        for name in entry.names if entry.type in REFERRED_TO else ():
            self._scratch.put(name, entry.resource)

    def find(self, target: str) -> dict[str, Any] | None:
        return self._scratch.get(target) or super().find(target)


class MessageImport:
    """Each patient's messages wait on disk, whichever files they lie in, and are then stored and assessed together."""

    def __init__(self, interfaces: Interfaces, caller: Principal, says_kept: bool = True) -> None:
        self.interfaces, self.caller, self._says_kept = interfaces, caller, says_kept
        self._waiting, self._hl7 = Scratch(), Scratch()
        self.directory = _DirectoryOnDisk(interfaces, self._waiting)
        self._groups: dict[str, int] = {}
        self._hl7_patients: dict[frozenset[str], int] = {}
        self._hl7_count = 0
        self.patient_ids: set[str] = set()
        self.outcomes: Counter[Outcome] = Counter()
        self.notes: Counter[str] = Counter()
        self.with_unmapped_codes = 0

    def read(self, path: Path) -> Iterator[str]:
        """Yields each fault."""
        if not path.stat().st_size:
            self.notes[f"{path} is empty."] += 1
            return
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                for line in _SPLITTERS[str(format_of(path))](file, str(path)):
                    if format_of(path) == "hl7":
                        self._add_hl7(line)
                    else:
                        yield from self._add(line)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{path} is not a whole gzip file. Fetch it again.") from None

    def _add(self, line: _Line) -> Iterator[str]:
        broken = Reading(self.interfaces.message("fhir", self.caller, line.body))
        try:
            entries = list(unpack(parse(line.body), part=broken.part))
        except InputError:
            yield from self._count(self.interfaces.receive_fhir(self.caller, line.body)[0], line.where)
            return
        yield from (f"{line.where}: {intake.placed(error)}" for error in broken.errors)
        for entry in entries:
            if entry.type not in READERS:
                self.notes[f"wardcast does not read a {entry.type[:40]}."] += 1
                continue
            if entry.is_test:
                self.notes[f"{TEST_DATA} It is read, since it came in a file."] += 1
            self.directory.add(entry)
            where = f"{line.where}, {entry.where}" if entry.where != entry.type else line.where
            body = line.body if entry.where == entry.type else json.dumps(entry.resource).encode()
            group = self._groups.setdefault(_group(entry), len(self._groups))
            self._waiting.add([(group, (where, body.decode("latin-1"), entry.url))])

    def _add_hl7(self, line: _Line) -> None:
        names = frozenset(hl7v2.mentioned(line.body, self.directory.codes) or [line.where])
        place = self._hl7_patients.setdefault(names, len(self._hl7_patients))
        self._hl7.add([(self._hl7_count, (place, line.where, line.body.decode("latin-1")))])
        self._hl7_count += 1

    def store_all(self, on_progress: Callable[[float], None]) -> Iterator[str]:
        """Call it once, after the last file. Yields each fault."""
        with closing(self._waiting), closing(self._hl7), closing(Scratch()) as by_patient:
            for _, items, share in self._waiting.groups():
                yield from self._store_fhir(
                    {where: _Line(where, body.encode("latin-1"), url) for where, body, url in items}
                )
                gc.collect(1)  # a patient's readings refer to each other, and would pile up until a full collection
                on_progress(share)
            # Which ids are one patient's is known only after the last message, which may merge two.
            first = {place: group[0] for group in sharing_a_patient([*self._hl7_patients]) for place in group}
            by_patient.add((first[place], line) for _, [(place, *line)], _ in self._hl7.groups())
            for _, items, share in by_patient.groups():
                yield from self._store_hl7([_Line(where, body.encode("latin-1")) for where, body in items])
                on_progress(share)

    def _store_hl7(self, lines: list[_Line]) -> Iterator[str]:
        app, read = self.interfaces.app, []
        for line in lines:
            message = self.interfaces.message("hl7v2", self.caller, line.body)
            read.append(hl7v2.read_message(app, self.directory.codes, message))
        intake.store_batch(app, self.caller, [reading for reading, _ in read])
        for line, (reading, header) in zip(lines, read, strict=True):
            if header and (use := hl7v2.NOT_FOR_PRODUCTION.get(header.get(11).upper())):
                self.notes[f"MSH-11 marks a message as one for {use}. It is read, since it came in a file."] += 1
            yield from self._count(reading, line.where)

    def _store_fhir(self, lines: dict[str, _Line]) -> Iterator[str]:
        entries = in_order([Entry(line.where, parse(line.body), line.url) for line in lines.values()])
        readings = [Reading(self.interfaces.message("fhir", self.caller, lines[entry.where].body)) for entry in entries]
        look_ahead(self.directory, readings[0], entries)
        for entry, reading in zip(entries, readings, strict=True):
            alone = entry._replace(where=entry.type)
            reading.stakes = Stakes(self.directory, reading.message, [alone]).of
            with reading.part(alone.where):
                read_entry(self.directory, reading, alone)
            reading.mentions = patients_mentioned(
                reading.message.body, [entry], self.directory.codes.patient_identifier_system
            )
        intake.store_batch(self.interfaces.app, self.caller, readings)
        for entry, reading in zip(entries, readings, strict=True):
            yield from self._count(reading, entry.where)

    def _count(self, reading: Reading, where: str) -> Iterator[str]:
        if reading.errors:
            yield f"{where}: {reading.cause}" + f" Kept as message {reading.kept_as}." * self._says_kept
        if reading.refusal:
            return
        self.patient_ids |= reading.patient_ids
        self.with_unmapped_codes += bool(reading.unmapped)
        self.notes.update(note.text for note in reading.notes)
        for counts in reading.outcomes.values():
            self.outcomes.update(counts)


def _group(entry: Entry) -> str:
    if entry.type in REFERRED_TO and "subject" not in entry.resource:
        return next(iter(entry.names), entry.type) if entry.type == "Patient" else entry.type
    subject = entry.resource.get("subject")
    named = (subject.get("reference") or subject.get("identifier")) if isinstance(subject, dict) else None
    return str(named or entry.type)


def _lines(file: BufferedIOBase, name: str) -> Iterator[_Line]:
    for number, line in enumerate(iter(lambda: file.readline(LARGEST_DOCUMENT_BYTES + 1), b""), 1):
        if number == 1 and line.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{name} is UTF-16. Save it again as UTF-8.")
        if body := _within_limit(line, name).removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n\x1a"):
            yield _Line(f"{name}, line {number}", body)


def _whole(file: BufferedIOBase, name: str) -> Iterator[_Line]:
    yield _Line(name, _within_limit(file.read(LARGEST_DOCUMENT_BYTES + 1), name))


def _messages(file: BufferedIOBase, name: str) -> Iterator[_Line]:
    bodies = (body for part in _cut_at_headers(file, name) for body in messages_in(part))
    for number, body in enumerate(bodies, 1):
        yield _Line(f"{name}, message {number}", body)


def _cut_at_headers(file: BufferedIOBase, name: str) -> Iterator[bytes]:
    """Latin-1 keeps every byte, and text mode finds the ends of lines, whichever kind they are."""
    part = bytearray()
    with TextIOWrapper(cast(BinaryIO, file), encoding="latin-1") as text:
        for line in iter(lambda: text.readline(LARGEST_DOCUMENT_BYTES + 1), ""):
            if line.lstrip("\x0b\x1c").startswith("MSH"):
                yield bytes(part)
                part.clear()
            part += line.encode("latin-1")
            _within_limit(part, name)
    yield bytes(part)


def _within_limit(text: _Bytes, name: str) -> _Bytes:
    if len(text) > LARGEST_DOCUMENT_BYTES:
        raise InputError(f"{name}: one document may have {LARGEST_DOCUMENT_BYTES:,} bytes. Split it.")
    return text


_SPLITTERS = {"ndjson": _lines, "json": _whole, "hl7": _messages}
