"""An HL7 v2 message as segments and fields.

The `hl7` package's parser is not used, as it logs the text of a field that it cannot unescape.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import NamedTuple

from wardcast.errors import InputError, TooLargeError
from wardcast.ingest.vocabulary import Coding

MOST_SEGMENTS = 10_000
LONGEST_NOTE = 4000
_BATCH_SEGMENTS = (b"FHS", b"BHS", b"BTS", b"FTS")
CHARACTER_SETS = {f"8859/{part}": f"iso8859-{part}" for part in (1, 2, 3, 4, 5, 6, 7, 8, 9, 15)} | {
    "GB 18030-2000": "gb18030",
    "BIG-5": "big5",
}
_HEADER = re.compile(r"MSH([^\w\s])([^\w\s]{4,5}?)\1")
_TIME = re.compile(r"(\d{4})(\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(?:(\d\d)(\.\d{1,6})?)?)?)?(?:([+-])(\d\d):?(\d\d)|(Z))?")


class Delimiters(NamedTuple):
    field: str = "|"
    component: str = "^"
    repetition: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"

    def unescaped(self, text: str) -> str:
        if self.escape not in text:
            return text
        meanings = dict(zip("FSRET", self, strict=True)) | {"H": "", "N": "", ".br": "\n"}
        mark = re.escape(self.escape)
        return re.sub(rf"{mark}([FSRETHN]|\.br|X(?:[0-9A-F]{{2}})+){mark}", lambda m: _meant(m[1], meanings), text)

    def escaped(self, text: str) -> str:
        return text.translate(
            {ord(sign): f"{self.escape}{name}{self.escape}" for name, sign in zip("FSRET", self, strict=True)}
        )


def _meant(name: str, meanings: dict[str, str]) -> str:
    return bytes.fromhex(name[1:]).decode("latin-1") if name.startswith("X") else meanings[name]


class Segment:
    """Fields and components count from 1, as in the standard. One that is absent or null is empty."""

    def __init__(self, line: str, delimiters: Delimiters, place: int = 1) -> None:
        self.fields, self.delimiters = line.split(delimiters.field), delimiters
        self.name, self.place = self.fields[0], place
        if self.name == "MSH":
            self.fields.insert(1, delimiters.field)

    def __str__(self) -> str:
        return f"{self.name}[{self.place}]"

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def repetitions(self, field: int) -> list[list[str]]:
        """Each as its components, of which only the first subcomponent is kept."""
        marks = self.delimiters
        return [
            [self._text(part.partition(marks.subcomponent)[0]) for part in repetition.split(marks.component)]
            for repetition in self.raw(field).split(marks.repetition)
        ]

    def repeated(self, field: int) -> Iterator["Segment"]:
        """For each repetition of the field, a segment that has only that."""
        for repetition in self.raw(field).split(self.delimiters.repetition):
            yield Segment(self.name + self.delimiters.field * field + repetition, self.delimiters, self.place)

    def get(self, field: int, component: int = 1, subcomponent: int = 1) -> str:
        marks = self.delimiters
        first = self.raw(field).partition(marks.repetition)[0]
        part = nth(first.split(marks.component), component)
        return self._text(nth(part.split(marks.subcomponent), subcomponent))

    def codings(self, field: int) -> list[Coding]:
        """The code, its alternate, and the original text."""
        parts = self.repetitions(field)[0]
        found = [Coding(nth(parts, first + 2), nth(parts, first), nth(parts, first + 1)) for first in (1, 4)]
        return [coding for coding in (*found, Coding(display=nth(parts, 9))) if coding.code or coding.display]

    def words(self, field: int) -> list[str]:
        return [word for parts in self.repetitions(field) for word in (*parts[:2], *parts[3:5]) if word]

    def _text(self, text: str) -> str:
        return "" if text == '""' else self.delimiters.unescaped(text).strip()


def nth(parts: Sequence[str], number: int) -> str:
    return parts[number - 1] if number <= len(parts) else ""


class Group(list[Segment]):
    def all(self, name: str) -> list[Segment]:
        return [segment for segment in self if segment.name == name]

    def first(self, name: str) -> Segment:
        """An empty one if there is none."""
        return next((segment for segment in self if segment.name == name), Segment(name, Delimiters()))

    def notes(self) -> list[str]:
        texts = (" ".join(" ".join(parts) for parts in note.repetitions(3)).strip() for note in self.all("NTE"))
        return list(filter(None, texts))

    def split(self, name: str) -> Iterator["Group"]:
        """Each such segment with those that follow it."""
        starts = [index for index, segment in enumerate(self) if segment.name == name]
        for start, end in zip(starts, [*starts[1:], len(self)], strict=False):
            yield Group(self[start:end])


def messages_in(text: bytes) -> list[bytes]:
    """The messages of a file or a batch, without the batch's own headers and trailers."""
    segments = [part.removeprefix(b"\xef\xbb\xbf").strip() for part in re.split(rb"[\r\n\x0b\x1c]+", text)]
    kept = b"\r".join(segment for segment in segments if segment and not _is_batch_segment(segment))
    return re.split(rb"\r(?=MSH)", kept) if kept else []


def _is_batch_segment(line: bytes) -> bool:
    """One that runs on into a message is not dropped with it, but refused."""
    return line.startswith(_BATCH_SEGMENTS) and b"MSH" + line[3:5] not in line


def has_batch_header(body: bytes) -> bool:
    return body.removeprefix(b"\xef\xbb\xbf").lstrip(b"\x0b\r\n\t ").startswith(_BATCH_SEGMENTS[:2])


def parse(body: bytes) -> Group:
    """Segments may end in CR, LF or both, and the message may have a byte-order mark or its MLLP frame."""
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("This is UTF-16. Send UTF-8, or name an ISO 8859 character set in MSH-18.")
    body = body.removeprefix(b"\xef\xbb\xbf").strip(b"\x0b\x1c\x1a\r\n\t ")
    first = re.split(rb"[\r\n]", body, maxsplit=1)[0].decode(errors="replace")
    if not (match := _HEADER.match(first)) or len(set(match[1] + match[2])) <= len(match[2]):
        raise InputError("This is not an HL7 v2 message: it does not begin with MSH|^~\\&|.")
    delimiters = Delimiters(match[1], *match[2][:4])
    # Decode leniently, so that a badly encoded name loses no result. Ids and units are checked when read.
    text = body.decode(CHARACTER_SETS.get(Segment(first, delimiters).get(18), "utf-8"), errors="replace")
    lines = [line for line in map(str.strip, re.split(r"[\r\n]+", text)) if line]
    if len(lines) > MOST_SEGMENTS:
        raise TooLargeError(f"A message may have {MOST_SEGMENTS} segments. Send this in parts.")
    segments, counts = Group(), dict[str, int]()
    for line in lines:
        if segments and segments[-1].name == "NTE" and delimiters.field not in line:
            # A line break that was typed into a note.
            segments[-1].fields[-1] += f"\n{line}" if len(segments[-1].fields[-1]) < LONGEST_NOTE else ""
            continue
        counts[line[:3]] = counts.get(line[:3], 0) + 1
        segments.append(Segment(line, delimiters, counts[line[:3]]))
    return segments


def check_whole(segments: Group) -> None:
    for before, segment in pairwise(segments):
        if segment.name == "MSH":
            raise InputError("This holds several messages. Send it again, and each is read on its own.")
        if not re.fullmatch(r"[A-Z][A-Z0-9]{2}", segment.name):
            raise InputError("The next line is not a segment. Write a line break in a field as \\.br\\.", str(before))


def read_time(text: str) -> tuple[datetime, bool]:
    """The time as it is written, and whether it has a time of day."""
    if match := _TIME.fullmatch(text):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        with suppress(ValueError):
            zone: tzinfo | None = None
            if match[8] or match[11]:
                offset = timedelta(hours=int(match[9] or 0), minutes=int(match[10] or 0))
                zone = timezone(-offset if match[8] == "-" else offset)
            microseconds = int(float(match[7] or 0) * 1e6)
            return datetime(year, month, day, hour, minute, second, microseconds, zone), match[4] is not None
    raise InputError(f"'{text[:40]}' is not a time. Write it like 20260302061000+0100.")
