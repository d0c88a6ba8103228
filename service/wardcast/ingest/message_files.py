"""Files of messages: FHIR as NDJSON or JSON, and HL7 v2, gzipped or not."""

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from wardcast.errors import InputError
from wardcast.ingest.fhir.context import REFERRED_TO, Directory
from wardcast.ingest.fhir.documents import Entry, parse, patients_mentioned, unpack
from wardcast.ingest.fhir.reading import READERS, in_order, look_ahead, read_entry
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.tables.scratch import Scratch
from wardcast.record.versions import Outcome
from wardcast.services.context import Principal
from wardcast.services.records import intake
from wardcast.services.records.intake import Reading

FORMATS = {".ndjson": "ndjson", ".jsonl": "ndjson", ".json": "json", ".hl7": "hl7"}
LARGEST_DOCUMENT_BYTES = 256 * 2**20
_BATCH_SEGMENTS = (b"FHS", b"BHS", b"BTS", b"FTS")


def format_of(path: Path) -> str | None:
    return FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


class _Line(NamedTuple):
    where: str
    body: bytes
    url: str = ""


class MessageImport:
    """Each patient's FHIR resources are stored together, whichever files they lie in. They wait on disk."""

    def __init__(self, interfaces: Interfaces, caller: Principal, says_kept: bool = True) -> None:
        self.interfaces, self.caller, self._says_kept = interfaces, caller, says_kept
        self.directory = Directory(interfaces.app, interfaces.codes)
        self._waiting = Scratch()
        self._groups: dict[str, int] = {}
        self.patient_ids: set[str] = set()
        self.outcomes: Counter[Outcome] = Counter()
        self.notes: Counter[str] = Counter()
        self.with_unmapped_codes = 0

    def read(self, path: Path) -> Iterator[str]:
        """Yields each fault. HL7 v2 messages are stored as they are read, since their order matters."""
        if not path.stat().st_size:
            self.notes[f"{path} is empty."] += 1
            return
        try:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                for line in _SPLITTERS[str(format_of(path))](file, str(path)):
                    if format_of(path) == "hl7":
                        yield from self._count(self.interfaces.receive_hl7(self.caller, line.body)[0], line.where)
                    else:
                        yield from self._add(line)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{path} is not a whole gzip file. Fetch it again.") from None

    def _add(self, line: _Line) -> Iterator[str]:
        try:
            entries = list(unpack(parse(line.body)))
        except InputError:
            yield from self._count(self.interfaces.receive_fhir(self.caller, line.body)[0], line.where)
            return
        for entry in entries:
            if entry.type not in READERS:
                self.notes[f"wardcast does not read a {entry.type[:40]}."] += 1
                continue
            self.directory.add(entry)
            where = f"{line.where}, {entry.where}" if entry.where != entry.type else line.where
            body = line.body if entry.where == entry.type else json.dumps(entry.resource).encode()
            group = self._groups.setdefault(_group(entry), len(self._groups))
            self._waiting.add([(group, (where, body.decode("latin-1"), entry.url))])

    def store_all(self, on_progress: Callable[[float], None]) -> Iterator[str]:
        """Call it once, after the last file. Yields each fault."""
        with closing(self._waiting):
            for group, (_, items, share) in zip(self._groups, self._waiting.groups(), strict=True):
                lines = {where: _Line(where, body.encode("latin-1"), url) for where, body, url in items}
                yield from self._store(group, lines)
                on_progress(share)

    def _store(self, group: str, lines: dict[str, _Line]) -> Iterator[str]:
        entries = in_order([Entry(line.where, parse(line.body), line.url) for line in lines.values()])
        readings = [Reading(self.interfaces.message("fhir", self.caller, lines[entry.where].body)) for entry in entries]
        look_ahead(self.directory, readings[0], entries)
        for entry, reading in zip(entries, readings, strict=True):
            try:
                read_entry(self.directory, reading, entry._replace(where=entry.type))
            except InputError as error:
                reading.refusal = error
            reading.mentions = patients_mentioned(
                reading.message.body, [entry], self.directory.codes.patient_identifier_system
            )
        try:
            intake.store_batch(self.interfaces.app, self.caller, readings)
        except InputError as error:
            yield f"{group} was not stored: {error}"
            return
        for entry, reading in zip(entries, readings, strict=True):
            yield from self._count(reading, entry.where)

    def _count(self, reading: Reading, where: str) -> Iterator[str]:
        if reading.refusal:
            yield f"{where}: {reading.cause}" + f" Kept as message {reading.kept_as}." * self._says_kept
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
    [(_, text, _)] = _whole(file, name)
    segments = [part.removeprefix(b"\xef\xbb\xbf").strip() for part in re.split(rb"[\r\n\x0b\x1c]+", text)]
    kept = b"\r".join(segment for segment in segments if segment and not segment.startswith(_BATCH_SEGMENTS))
    for number, body in enumerate(re.split(rb"\r(?=MSH)", kept), 1):
        yield _Line(f"{name}, message {number}", body)


def _within_limit(text: bytes, name: str) -> bytes:
    if len(text) > LARGEST_DOCUMENT_BYTES:
        raise InputError(f"{name}: one document may have {LARGEST_DOCUMENT_BYTES:,} bytes. Split it.")
    return text


_SPLITTERS = {"ndjson": _lines, "json": _whole, "hl7": _messages}
