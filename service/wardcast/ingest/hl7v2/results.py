"""ORU^R01: results, with their corrections and withdrawals."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.code_map import BODY_MEASURES, HEMOLYSIS_INDEX
from wardcast.ingest.hemolysis import says_hemolysed
from wardcast.ingest.hl7v2.context import Context, order_numbers
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.people import update_measure
from wardcast.ingest.reconcile.results import ResultUpdate, withdraw_order
from wardcast.ingest.specimens import is_not_blood
from wardcast.ingest.vocabulary import LOINC, split_unit
from wardcast.record.catalog import find_analyte
from wardcast.record.checks import read_written_value
from wardcast.record.provenance import OrderNumber
from wardcast.services.records.staging import Place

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
    orders = list(orders_in(patient))
    if not orders:
        raise InputError("Results need an OBR segment before them. Send it.")
    ids: set[str] = set()
    for order in orders:
        with context.part(order[0]):
            _Order(context, order, ids).read()


def read_measures(context: Context, patient: Group) -> None:
    """The weights and heights of an ADT message. One with no time of its own is as old as the message.

    A result here is only quoted, often with the wrong time, and would pass for a new sample.
    """
    for result in patient.all("OBX"):
        with suppress(InputError):
            if (name := context.vocabulary.quiet().test(result.codings(3)).name) in BODY_MEASURES:
                with context.part(result):
                    request = Segment("OBR", result.delimiters, 0)
                    _Order(context, Group([request, result]), set(), context.sent_at).read()
            elif find_analyte(name):
                context.note(result, "A result in an ADT message is not stored. Send it in an ORU.")


def orders_in(patient: Group) -> Iterator[Group]:
    """Each OBR with its results and its specimens. Results that come before any OBR get an empty one.

    ORU puts a specimen after its order's results, and OUL^R22 before all its orders.
    """
    names = [segment.name for segment in patient if segment.name in ("SPM", "OBR")]
    for group in patient.split("SPM") if names[:1] == ["SPM"] else [patient]:
        orders = list(group.split("OBR"))
        before = Group(group[1 : group.index(orders[0][0])] if orders else group[1:])
        if before.all("OBX"):
            yield Group([Segment("OBR", group[0].delimiters, 0), *before, *group[:1] * (group[0].name == "SPM")])
        for order in orders:
            # What is observed of a specimen, such as its hemolysis, bears on each of its orders.
            remarks = [one for one in before if one.name == "NTE"] if group[0].name == "SPM" else []
            yield Group([order[0], *remarks, *order[1:], group[0]]) if group[0].name == "SPM" else order


def group_of(request: Segment) -> str | None:
    """What the results of a lab order have in common."""
    return _group(request.get(3) or request.get(2))


def _group(number: str) -> str | None:
    return event_id(HL7_PREFIX, number, "", "", "")[:-2] if number else None


def sample_of(order: Group, result: Segment) -> list[str]:
    """An order with both urine and serum leaves it to each result's code."""
    request = order[0]
    if specimens := [words for specimen in order.all("SPM") if (words := specimen.words(4))]:
        return specimens[0] if all(map(is_not_blood, specimens)) else []
    if any(source := [request.get(15, 1, 1), request.get(15, 1, 2)]):
        return source
    has_loinc = any(LOINC.fullmatch(coding.code) for coding in result.codings(3))
    return ["urine", request.get(4, 2)] if re.search(r"(?i)\burin", request.get(4, 2)) and not has_loinc else []


class _Order:
    def __init__(self, context: Context, segments: Group, ids: set[str], default_time: datetime | None = None) -> None:
        """`ids` are those that the message has given to results so far."""
        self.ids, self.default_time = ids, default_time
        self.context, self.segments, self.request = context, segments, segments[0]
        self.number = self.request.get(3) or self.request.get(2)
        self.group = group_of(self.request)
        self.numbers = order_numbers(self.request) or (OrderNumber("filler", "", context.sender),)
        self.changed_at = None
        try:
            self.changed_at = context.stamp(self.request, 22) if len(self.request.get(22)) > 8 else None
        except InputError as error:
            context.note(self.request, f"The time of the report is ignored. {error}")
        self.specimen = segments.first("SPM")
        self.seen: Counter[str] = Counter()

    def read(self) -> None:
        context, results = self.context, list(self.segments.split("OBX"))
        if self.request.get(25) == "X" and all(result.get(11).upper() in PENDING for result, *_ in results):
            tests = self._cancelled_tests(results)
            for number in filter(None, dict.fromkeys([self.request.get(3), self.request.get(2)])):
                order = Place(group=_group(number), numbers=self.numbers)
                context.add_statement(
                    self.request, partial(withdraw_order, order, context.sent_at, tests=tests, but=frozenset(self.ids))
                )
        is_hemolysed = self._is_hemolysed(results)
        measured = {result.get(3) for result, *_ in results if result.get(3) and read_written_value(_value(result))}
        for result in results:
            # Some labs send a comment on a numeric result as another OBX with the same code.
            if result[0].get(3) in measured and _is_comment(result[0]):
                continue
            with context.part(result[0]):
                self._read(result, is_hemolysed)

    def _cancelled_tests(self, pending: list[Group]) -> set[str]:
        """Those that are pending, or else the one that the order names. With none, it is the whole order."""
        vocabulary = self.context.vocabulary.quiet()
        with suppress(InputError):
            if not pending and find_analyte(name := vocabulary.test(self.request.codings(4)).name):
                return {name}
        return {vocabulary.test(result.codings(3)).name for result, *_ in pending}

    def _is_hemolysed(self, results: list[Group]) -> bool:
        """By the specimen, a note on the whole order, or a hemolysis index."""
        heading = self.segments[: self.segments.index(results[0][0])] if results else []
        remarks = [
            word for specimen in self.segments.all("SPM") for field in (21, 24) for word in specimen.words(field)
        ]
        for result, *_ in results:
            is_shown = self.context.vocabulary.shows_hemolysis(result.codings(3), _value(result))
            if is_shown and STATUSES.get(result.get(11)) != "withdrawn":
                return True
            if is_shown is None and result.get(2) not in ("NM", "SN"):
                said = _value(result)
                remarks += [said] if _is_comment(result) or not any(map(str.isdigit, said)) else []
        return says_hemolysed([*remarks, *Group(heading).notes()])

    def _read(self, segments: Group, is_hemolysed: bool) -> None:
        context, result = self.context, segments[0]
        flag = result.get(11).upper() or self.request.get(25).upper() or "F"
        if flag in PENDING or result.get(2) in ATTACHMENTS:
            return
        if flag not in STATUSES:
            raise InputError(f"'{flag[:10]}' is not a result status. Use F, P, C, D, W, X, U or I.", f"{result}-11")
        status = "corrected" if flag == "F" and self.request.get(25) == "C" else STATUSES[flag]
        sample = sample_of(self.segments, result)
        test = context.vocabulary.test(result.codings(3), sample)
        if test.name == HEMOLYSIS_INDEX:
            return
        collected_at = self._collected_at(result)
        text = _value(result)
        fields: dict[str, Any] = {"status": status, "collected_at": collected_at}
        fields |= {"reported_at": self.changed_at, "updated_at": self.changed_at or context.sent_at}
        fields["hemolyzed"] = is_hemolysed or says_hemolysed([text, *result.words(8), *segments.notes()])
        if flag == "X" or not text:
            fields["unreadable"] = text or next(iter(segments.notes()), "no result could be obtained")
        else:
            text, unit = (text, "") if result.get(6) else split_unit(text)
            number = read_written_value(text)
            fields |= {"value": number[0], "comparator": number[1]} if number else {"value": text}
            fields["unit"] = context.vocabulary.unit(test.name, [*result.words(6), unit])
        name, series = self._id(result, collected_at)
        if test.name in BODY_MEASURES:
            context.add_statement(result, partial(update_measure, test.name, name, fields))
        else:
            confirms = flag == "U" and not text
            place = Place(group=self.group, series=series if self.group else None, numbers=self.numbers)
            place["is_blood"] = not is_not_blood(sample)
            may_share_id = not self.number or name in self.ids
            self.ids.add(name)
            update = ResultUpdate(name, test, fields, place, confirms, not self.changed_at, may_share_id)
            context.add_statement(result, update.apply)

    def _collected_at(self, result: Segment) -> datetime | None:
        """Some labs put the time of analysis in OBX-14, so a specimen's own time comes first."""
        places = [(result, 14), (self.request, 7)]
        places.insert(0 if len(self.segments.all("SPM")) == 1 else 2, (self.specimen, 17))
        stated = [(segment, field) for segment, field in places if segment.get(field)]
        exact = [(segment, field) for segment, field in stated if len(segment.get(field)) > 8]
        return self.context.time(*(exact or stated)[0]) if stated else self.default_time

    def _id(self, result: Segment, collected_at: datetime | None) -> tuple[str, str]:
        """The id and its series. The id has the time too: an order may have several samples, and numbers are reused."""
        code, time = result.get(3) or result.get(3, 4) or result.get(3, 2), ""
        if collected_at is not None:
            time = f"{collected_at.astimezone(UTC):%Y%m%dT%H%M%S}"
        self.seen[key := f"{code}|{result.get(4)}|{time}"] += 1
        again = f".{self.seen[key]}" if self.seen[key] > 1 and result.get(11) not in ("C", "D", "W") else ""
        series = event_id(HL7_PREFIX, self.number, code, result.get(4) + again, "")
        return series + time, series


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
