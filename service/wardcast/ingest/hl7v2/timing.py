"""When an order's doses are due: from its TQ1 segments or, before version 2.5, from a TQ field."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import time

from wardcast.errors import InputError
from wardcast.ingest.dosage.frequencies import hours_in
from wardcast.ingest.dosage.instructions import read_instruction, with_instruction
from wardcast.ingest.dosage.model import Amount, Dosage
from wardcast.ingest.dosage.orders import LONGEST_COURSE_HOURS
from wardcast.ingest.hl7v2.context import Context
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.reconcile.orders import MOST_DOSAGES
from wardcast.ingest.vocabulary import Coding

MOST_DOSES = 5000
_LENGTH = re.compile(r"([SMHDWL])(\d{1,5})", re.IGNORECASE)
_TOTAL = re.compile(r"([XT])(\d{1,9})", re.IGNORECASE)
_ONLY_IF = re.compile(r"(only )?(if|when|wenn|bei)\b", re.IGNORECASE)


def dosages_of(context: Context, encoded: Group, order: Group, dose: Dosage, text: str, drug: str) -> list[Dosage]:
    """The pharmacy's timing or, failing that, the prescriber's, each with the dose and the order's instruction."""
    if segments := (encoded.all("TQ1") or order.all("TQ1"))[: MOST_DOSAGES + 1]:
        timings = [_from_segment(context, segment, drug) for segment in segments]
    else:
        is_encoded = encoded[0].name == "RXE" and encoded[0].raw(1).strip("^")
        timings = list(_from_field(context, *((encoded[0], 1) if is_encoded else (order[0], 7)), dose, drug))
    dosages, follows = list[Dosage](), False
    for timing, own_text, is_followed in timings:
        # A timing's quantity is 1 unless stated, so it is the dose only with a unit, or where the order has none.
        is_own = any(amount.unit for amount in timing.amounts) and (len(timings) > 1 or not dose.amounts)
        restated = () if is_own else tuple(amount for amount in timing.amounts if amount.value != 1)
        stated = replace(timing, amounts=timing.amounts if is_own else (), restated=restated, follows=follows)
        words = ". ".join(dict.fromkeys(filter(None, (own_text, text))))
        dosages += with_instruction(stated.filled_from(dose), words, drug, is_alone=len(timings) == 1)
        follows = is_followed
    return dosages


def per_hours(text: str) -> float | None:
    """A length of time such as `H8` or `D7`."""
    match = _LENGTH.fullmatch(text)
    return (int(match[2]) * (hours_in(match[1]) or 0) or None) if match else None


def _from_segment(context: Context, segment: Segment, drug: str) -> tuple[Dosage, str, bool]:
    """The timing, its words, and whether the next timing starts when it ends."""
    if len(segment.repetitions(3)) > 1:
        raise InputError("Send one repeat pattern in each TQ1.", f"{segment}-3")
    pattern = Coding(code=segment.get(3, 1, 1), display=segment.get(3, 1, 2))
    quantity, unit = context.number(segment, 2), segment.get(2, 2, 1) or segment.get(2, 2, 2)
    stated = Dosage(
        amounts=(Amount(quantity, context.codes.units.get(unit, unit)),) if quantity else (),
        every_hours=None if segment.get(3) else _hours(context, segment, 5),
        over_hours=_hours(context, segment, 13),
        start=context.time(segment, 7, date_is="start"),
        end=context.time(segment, 8, date_is="end"),
        lasts_hours=_hours(context, segment, 6),
        doses=_doses(context.number(segment, 14)),
        as_needed="PRN" in segment.words(9),
    )
    clocks = [parts[0] for parts in segment.repetitions(4)]
    return _timed(context, stated, pattern, clocks, segment.get(10), drug), segment.get(11), segment.get(12) == "S"


def _from_field(
    context: Context, whole: Segment, field: int, dose: Dosage, drug: str
) -> Iterator[tuple[Dosage, str, bool]]:
    marks = whole.delimiters
    for repetition in whole.raw(field).split(marks.repetition)[: MOST_DOSAGES + 1]:
        segment = Segment(whole.name + marks.field * field + repetition, marks, whole.place)
        duration, count = segment.get(field, 3), segment.get(field, 12)
        total, lasts = _TOTAL.fullmatch(duration), per_hours(duration)
        each = 1.0 if total and total[1].upper() == "X" else next((amount.value for amount in dose.amounts), 0)
        quantity, unit = segment.get(field, 1, 1), segment.get(field, 1, 2)
        is_count = bool(re.fullmatch(r"\d{1,9}", count, re.ASCII))
        stated = Dosage(
            amounts=(Amount(float(quantity), unit),) if re.fullmatch(r"\d{1,9}(\.\d+)?", quantity) else (),
            over_hours=per_hours(segment.get(field, 11)),
            start=context.time(segment, field, 4, "start"),
            end=context.time(segment, field, 5, "end"),
            lasts_hours=lasts and min(lasts, LONGEST_COURSE_HOURS),
            doses=_doses(int(count) if is_count else int(total[2]) / each if total and each else None),
            as_needed=segment.get(field, 6) == "PRN",
        )
        if duration.upper() not in ("", "INDEF") and not (lasts or stated.doses):
            stated = stated.doubting(duration)
        if count and not is_count:
            stated = stated.doubting(count)
        pattern, clocks = Coding(code=segment.get(field, 2, 1)), segment.get(field, 2, 2).split(",")
        timing = _timed(context, stated, pattern, clocks, segment.get(field, 7), drug)
        yield timing, segment.get(field, 8), segment.get(field, 9) == "S"


def _timed(
    context: Context, stated: Dosage, pattern: Coding, clocks: Sequence[str], condition: str, drug: str
) -> Dosage:
    """A dose on a condition is given as needed. Any other condition, such as when to hold it, is left to people."""
    if stated.as_needed or (condition and read_instruction(condition)[0].as_needed):
        return replace(stated, as_needed=True)
    if _ONLY_IF.match(condition):
        # The condition may hold on most days.
        return replace(stated, as_needed=True).doubting(condition)
    named = context.vocabulary.frequency([pattern], drug) if pattern.code or pattern.display else Dosage()
    times = tuple(sorted({_clock(text) for text in clocks if text}))
    timing = replace(stated, times_of_day=times if named.repeats or not named.says_when else ()).filled_from(named)
    return timing.doubting(condition) if condition else timing


def _doses(count: float | None) -> int | None:
    return max(round(min(count, MOST_DOSES)), 1) if count else None


def _hours(context: Context, segment: Segment, field: int) -> float | None:
    if not (amount := context.number(segment, field)):
        return None
    unit = hours_in(segment.get(field, 2, 1)) or hours_in(segment.get(field, 2, 2))
    if unit is None or amount * unit > LONGEST_COURSE_HOURS:
        raise InputError("Give a length of time with its unit, such as 7^d.", f"{segment}-{field}")
    return amount * unit


def _clock(text: str) -> time:
    if not (match := re.fullmatch(r"([01]\d|2[0-4]):?([0-5]\d)?(:?[0-5]\d)?", text.strip())):
        raise InputError(f"'{text[:20]}' is not a time of day. Write it like 0800, on the site's clock.")
    return time(int(match[1]) % 24, int(match[2] or 0))
