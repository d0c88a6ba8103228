"""The ACK, which is made only once the message is committed or kept."""

import uuid
from datetime import datetime

from wardcast.ingest.hl7v2.reading import UnsupportedError
from wardcast.ingest.hl7v2.segments import CHARACTER_SETS, Delimiters, Segment
from wardcast.services.records.intake import LONGEST_CAUSE, Reading, placed, printable

MOST_WARNINGS = 20
# HL7 table 0357.
ACCEPTED = ("0", "Message accepted")
NOT_IN_TABLE = ("103", "Table value not found")
UNSUPPORTED = ("200", "Unsupported message type")
APPLICATION_ERROR = ("207", "Application error")


def acknowledge(reading: Reading, header: Segment | None, now: datetime) -> bytes:
    is_rejected = header is None or isinstance(reading.refusal, UnsupportedError)
    header = header or Segment("MSH|^~\\&", Delimiters())
    marks = header.delimiters
    # With MSH-15 and MSH-16 both stated, the sender is in enhanced mode and waits for an accept acknowledgement.
    mode = "C" if header.get(15) not in ("", "NE") and header.get(16) else "A"
    code = mode + ("R" if is_rejected else "E" if reading.errors else "A")

    faults = [(ACCEPTED, "W", f"{note.where}: {note.text}") for note in reading.notes[:MOST_WARNINGS]]
    if reading.unmapped:
        faults.insert(0, (NOT_IN_TABLE, "W", reading.not_mapped))
    if reading.errors:
        kept = "" if reading.refusal else " The rest was stored."
        kept += f" Kept as message {reading.kept_as}." if reading.kept_as else ""
        condition = UNSUPPORTED if is_rejected else APPLICATION_ERROR
        errors = [
            (condition, "E", printable(placed(error), LONGEST_CAUSE) + kept) for error in reading.errors[:MOST_WARNINGS]
        ]
        faults = errors if reading.refusal else errors + faults

    def text(words: str) -> str:
        return marks.escaped(printable(words, 1200))

    def echo(field: int) -> str:
        return printable(header.raw(field))

    kind = marks.component.join(["ACK", text(header.get(9, 2)), "ACK"])
    charset = header.get(18) if header.get(18) in CHARACTER_SETS else "UNICODE UTF-8"
    about = [f"{now:%Y%m%d%H%M%S%z}", "", kind, uuid.uuid4().hex[:20], echo(11) or "P", echo(12) or "2.5.1"]
    segments = [
        ["MSH", "".join(marks[1:]), echo(5) or "wardcast", echo(6), echo(3), echo(4), *about, *[""] * 5, charset],
        ["MSA", code, echo(10), *([text(faults[0][2])] if faults else [])],
        *(
            ["ERR", "", "", marks.component.join([*condition, "HL70357"]), severity, "", "", "", text(words)]
            for condition, severity, words in faults
        ),
    ]
    message = "".join(marks.field.join(segment) + "\r" for segment in segments)
    return message.encode(CHARACTER_SETS.get(charset, "utf-8"), errors="replace")


def acknowledge_batch(answers: list[bytes], now: datetime) -> bytes:
    """A batch is answered by a batch, with an ACK for each of its messages."""
    return b"".join([f"BHS|^~\\&|wardcast||||{now:%Y%m%d%H%M%S%z}\r".encode(), *answers, b"BTS|%d\r" % len(answers)])
