"""ORU^R01: results, with their corrections and withdrawals."""

import re
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.code_map import BODY_MEASURES, HEMOLYSIS_INDEX
from wardcast.ingest.hl7v2.context import Context
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.people import update_measure
from wardcast.ingest.reconcile.results import ResultUpdate, withdraw_order
from wardcast.ingest.vocabulary import LOINC, is_not_blood, says_hemolysed
from wardcast.record.checks import read_written_value

# HL7 table 0085.
STATUSES = (
    dict.fromkeys("FVUX", "final")
    | dict.fromkeys("PRS", "preliminary")
    | dict.fromkeys("CAB", "corrected")
    | dict.fromkeys("DW", "withdrawn")
)
PENDING = ("I", "O", "N")
ATTACHMENTS = ("ED", "RP")
COMMENTS = ("TX", "FT")


def read_results(context: Context, patient: Group) -> None:
    orders = list(patient.split("OBR"))
    if not orders or len(patient.all("OBX")) > sum(len(order.all("OBX")) for order in orders):
        raise InputError("Results need an OBR segment before them. Send it.")
    for order in orders:
        with context.part(order[0]):
            _Order(context, order).read()


class _Order:
    def __init__(self, context: Context, segments: Group) -> None:
        self.context, self.segments, self.request = context, segments, segments[0]
        self.number = self.request.get(3) or self.request.get(2)
        self.prefix = event_id(HL7_PREFIX, self.number, "", "", "")[:-2] if self.number else None
        self.changed_at = context.time(self.request, 22) if len(self.request.get(22)) > 8 else None
        self.specimen = segments.first("SPM")
        self.seen: Counter[str] = Counter()

    def read(self) -> None:
        context, results = self.context, list(self.segments.split("OBX"))
        if self.request.get(25) == "X" and not results and self.prefix:
            context.add_statement(self.request, partial(withdraw_order, self.prefix, context.sent_at))
        is_hemolysed = self._is_hemolysed(results)
        measured = {result.get(3) for result, *_ in results if result.get(3) and read_written_value(_value(result))}
        for result in results:
            # Some labs send a comment on a numeric result as another OBX with the same code.
            if result[0].get(3) in measured and _is_comment(result[0]):
                continue
            with context.part(result[0]):
                self._read(result, is_hemolysed)

    def _is_hemolysed(self, results: list[Group]) -> bool:
        """By the specimen, a note on the whole order, or a hemolysis index."""
        codes, heading = self.context.codes, self.segments[: self.segments.index(results[0][0])] if results else []
        remarks = [
            word for specimen in self.segments.all("SPM") for field in (21, 24) for word in specimen.words(field)
        ]
        for result, *_ in results:
            if any(codes.find("labs", one.system, one.code) == HEMOLYSIS_INDEX for one in result.codings(3)):
                if self.context.vocabulary.is_hemolysed_by(_value(result)):
                    return True
            elif result.get(2) not in ("NM", "SN"):
                said = _value(result)
                remarks += [said] if _is_comment(result) or not any(map(str.isdigit, said)) else []
        return says_hemolysed([*remarks, *_notes(Group(heading))])

    def _read(self, segments: Group, is_hemolysed: bool) -> None:
        context, result = self.context, segments[0]
        flag = result.get(11).upper() or self.request.get(25).upper() or "F"
        if flag in PENDING or result.get(2) in ATTACHMENTS:
            return
        if flag not in STATUSES:
            raise InputError(f"'{flag[:10]}' is not a result status. Use F, P, C, D, W, X, U or I.", f"{result}-11")
        status = "corrected" if flag == "F" and self.request.get(25) == "C" else STATUSES[flag]
        test = context.vocabulary.test(result.codings(3), self._sample(result))
        if test.name == HEMOLYSIS_INDEX:
            return
        collected_at = self._collected_at(result)
        text = _value(result)
        fields: dict[str, Any] = {"status": status, "collected_at": collected_at}
        fields |= {"reported_at": self.changed_at, "updated_at": self.changed_at or context.sent_at}
        fields["hemolyzed"] = is_hemolysed or says_hemolysed([text, *result.words(8), *_notes(segments)])
        if flag == "X" or not text:
            fields["unreadable"] = text or next(iter(_notes(segments)), "no result could be obtained")
        else:
            number = read_written_value(text)
            fields |= {"value": number[0], "comparator": number[1]} if number else {"value": text}
            fields["unit"] = context.vocabulary.unit(test.name, result.words(6))
        name = self._id(result, collected_at)
        if test.name in BODY_MEASURES:
            context.add_statement(result, partial(update_measure, test.name, name, fields))
        else:
            confirms = flag == "U" and not text
            update = ResultUpdate(name, test, fields, self.prefix, confirms, not self.changed_at)
            context.add_statement(result, update.apply)

    def _sample(self, result: Segment) -> list[str]:
        """An order with both urine and serum leaves it to each result's code."""
        if specimens := [words for specimen in self.segments.all("SPM") if (words := specimen.words(4))]:
            return specimens[0] if all(map(is_not_blood, specimens)) else []
        if any(source := [self.request.get(15, 1, 1), self.request.get(15, 1, 2)]):
            return source
        has_loinc = any(LOINC.fullmatch(coding.code) for coding in result.codings(3))
        return ["urine"] if re.search(r"(?i)\burin", self.request.get(4, 2)) and not has_loinc else []

    def _collected_at(self, result: Segment) -> datetime | None:
        """Some labs put the time of analysis in OBX-14, so a specimen's own time comes first."""
        places = [(result, 14), (self.request, 7)]
        places.insert(0 if len(self.segments.all("SPM")) == 1 else 2, (self.specimen, 17))
        stated = [(segment, field) for segment, field in places if segment.get(field)]
        exact = [(segment, field) for segment, field in stated if len(segment.get(field)) > 8]
        return self.context.time(*(exact or stated)[0]) if stated else None

    def _id(self, result: Segment, collected_at: datetime | None) -> str:
        """The id includes the collection time: an order may have several samples, and senders reuse order numbers."""
        code, time = result.get(3) or result.get(3, 4) or result.get(3, 2), ""
        if collected_at is not None:
            time = f"{collected_at.astimezone(UTC):%Y%m%dT%H%M%S}"
        self.seen[key := f"{code}|{result.get(4)}|{time}"] += 1
        again = f".{self.seen[key]}" if self.seen[key] > 1 and result.get(11) not in ("C", "D", "W") else ""
        return event_id(HL7_PREFIX, self.number, code, result.get(4) + again, time)


def _value(result: Segment) -> str:
    """OBX-5 as text: the joined components of a structured number such as `>^6.5`, or a code's display text."""
    repetitions = result.repetitions(5)
    if result.get(2) in ("CE", "CWE", "CNE"):
        return result.get(5, 2) or result.get(5)
    if result.get(2) == "SN" or repetitions[0][0] in ("", "<", ">", "<=", ">=", "=", "<>"):
        return " ".join(" ".join(parts) for parts in repetitions).strip()
    return " ~ ".join(filter(None, (" ^ ".join(filter(None, parts)) for parts in repetitions)))


def _is_comment(result: Segment) -> bool:
    return result.get(2) in COMMENTS and not result.get(6) and not read_written_value(_value(result))


def _notes(segments: Group) -> list[str]:
    return [
        text for note in segments.all("NTE") if (text := " ".join(" ".join(p) for p in note.repetitions(3)).strip())
    ]
