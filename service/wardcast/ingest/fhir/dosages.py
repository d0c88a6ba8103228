"""FHIR's Dosage, as wardcast's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import time

from wardcast.errors import InputError
from wardcast.ingest.dosage.frequencies import DAILY_EVENTS, HOURS_IN, hours_in
from wardcast.ingest.dosage.instructions import with_instruction, with_remarks
from wardcast.ingest.dosage.model import Amount, Dosage
from wardcast.ingest.dosage.orders import LONGEST_COURSE_HOURS
from wardcast.ingest.fhir import resources
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.resources import Quantity, Ratio, Repeat
from wardcast.ingest.vocabulary import route_of


def dosages_of(context: Context, instructions: Sequence[resources.Dosage], drug: str) -> list[Dosage]:
    """Dosages with the same sequence number are concurrent, and the next number starts when they end."""
    dosages, number = list[Dosage](), None
    for each in sorted(instructions, key=lambda each: each.sequence or 0) or [resources.Dosage()]:
        for stated in _stated(context, each, drug):
            stated, number = replace(stated, follows=number != (each.sequence or 0)), each.sequence or 0
            is_alone = len(instructions) == 1
            dosages += with_instruction(stated, each.text or each.patient_instruction, drug, is_alone)
    remarks = [each.patient_instruction for each in instructions if each.text and each.patient_instruction != each.text]
    further = [concept for each in instructions for concept in each.additional_instruction]
    remarks += [concept.text or " ".join(coding.display for coding in concept.codings) for concept in further]
    return with_remarks(dosages, list(filter(None, dict.fromkeys(remarks))), drug)


def amounts_in(context: Context, quantities: Iterable[Quantity | None]) -> tuple[Amount, ...]:
    """A dose may be stated per kilogram, in tablets and in milligrams, and each unit as a code and a word."""
    return tuple(
        Amount(quantity.value, context.directory.codes.units.get(unit, unit))
        for quantity in quantities
        if quantity and quantity.value is not None
        for unit in (quantity.code, quantity.unit)
        if unit
    )


def hourly_in(context: Context, rate: Quantity | None, ratio: Ratio | None) -> tuple[Amount, ...]:
    parts = [(value, *unit.rpartition("/")[::2]) for value, unit in amounts_in(context, [rate])]
    rates = [Amount(value / hours, unit) for value, unit, per in parts if unit and (hours := hours_in(per))]
    if ratio and (hours := length_of(ratio.denominator, 1)):
        rates += [Amount(value / hours, unit) for value, unit in amounts_in(context, [ratio.numerator])]
    return tuple(rate for rate in rates if rate.value > 0)


def length_of(duration: Quantity, default_value: float = 0) -> float | None:
    """In hours, if it is a length of time."""
    hours = (duration.value or default_value) * (hours_in(duration.code) or hours_in(duration.unit) or 0)
    return hours if 1e-4 < hours <= LONGEST_COURSE_HOURS else None


def _stated(context: Context, dosage: resources.Dosage, drug: str) -> Iterator[Dosage]:
    parts = (*dosage.dose_and_rate, dosage)
    doses = (one.dose_quantity or one.dose_range.high or one.dose_range.low for one in parts)
    rates = [(one.rate_quantity or one.rate_range.high or one.rate_range.low, one.rate_ratio) for one in parts]
    ranges = [each for one in parts for each in (one.dose_range, one.rate_range)]
    how_much = Dosage(
        amounts=amounts_in(context, doses),
        hourly=tuple(amount for rate in rates for amount in hourly_in(context, *rate)),
        route=route_of(dosage.route.codings),
        is_range=any(each.low and each.high and each.low.value != each.high.value for each in ranges),
    )
    repeat, events = dosage.timing.repeat, dosage.timing.event
    if events and not (repeat.period or repeat.time_of_day or repeat.when or dosage.timing.code):
        yield from (replace(how_much, is_single=True, start=context.time(event, "timing.event")) for event in events)
        return
    when = _timing(context, dosage, drug)
    course, count = repeat.bounds_duration or repeat.bounds_range.high, repeat.count_max or repeat.count
    if course and not length_of(course):
        raise InputError("Give a length of time, such as 7 d.", "timing.repeat.boundsDuration")
    duration = repeat.duration * HOURS_IN[repeat.duration_unit] if repeat.duration and repeat.duration_unit else None
    # `duration` is how long each dose takes, but many senders put the length of the course there.
    is_course = duration is not None and (
        repeat.duration_unit not in ("s", "min", "h") or duration > (when.every_hours or 24)
    )
    ratio = next((ratio for _, ratio in rates if ratio), None)
    per_dose = (
        length_of(ratio.denominator) if ratio and (when.repeats or when.is_single) and not how_much.amounts else None
    )
    first = repeat.bounds_period.start or next(iter(events), "")
    bounds = Dosage(
        start=context.bound(first, "timing.repeat.boundsPeriod.start", "start"),
        end=context.bound(repeat.bounds_period.end, "timing.repeat.boundsPeriod.end", "end"),
        lasts_hours=length_of(course or Quantity())
        or (min(duration, LONGEST_COURSE_HOURS) if duration and is_course else None),
        over_hours=(None if is_course else duration) or per_dose,
        doses=count if count != 1 else None,
        is_range=bool(repeat.frequency_max or repeat.period_max)
        or count != repeat.count
        or repeat.bounds_range.low != repeat.bounds_range.high,
    )
    yield how_much.filled_from(bounds).filled_from(when)


def _timing(context: Context, dosage: resources.Dosage, drug: str) -> Dosage:
    repeat, code = dosage.timing.repeat, dosage.timing.code
    if dosage.as_needed_boolean or dosage.as_needed_codeable_concept:
        return Dosage(as_needed=True)
    codings = code.codings if code else []
    named = context.vocabulary.known_frequency(codings)
    if (repeat.count_max or repeat.count) == 1:
        # Some EHRs count the doses of one day, and leave it to the code to say that they repeat.
        if repeat.period or named is None or named.is_single:
            return Dosage(is_single=True)
        context.note("timing.code says that the dose repeats, so that is assumed despite count 1.", is_assumption=True)
    if repeat.period and not repeat.period_unit:
        raise InputError("A period needs its unit.", "timing.repeat.periodUnit")
    times, clocks = repeat.frequency_max or repeat.frequency or 1, _clocks(repeat)
    days = tuple(dict.fromkeys(repeat.day_of_week))
    if not (repeat.period and repeat.period_unit):
        if named is None and codings and not (clocks or days):
            named = context.vocabulary.frequency(codings, drug)
        return (
            Dosage(times_of_day=clocks, days_of_week=days).filled_from(named or Dosage())
            if not (named and named.says_when and not named.repeats)
            else named
        )
    hours = repeat.period * HOURS_IN[repeat.period_unit]
    if hours > 24 or days:
        together = len(clocks) or (len(days) if hours > HOURS_IN["wk"] else 0) or 1
        every = hours * together / max(times, together) if hours > 24 else hours / times
        return Dosage(every_hours=every, times_of_day=clocks, days_of_week=days)
    # `With meals, twice a day` names three times for two doses, and `every 8 h from 06:00` one for three.
    fits = len(clocks) == round(24 * times / hours) or (not repeat.frequency and hours == 24)
    is_listed = len(repeat.time_of_day) > 1
    return Dosage(times_of_day=clocks) if clocks and (fits or is_listed) else Dosage(every_hours=hours / times)


def _clocks(repeat: Repeat) -> tuple[time, ...]:
    if unknown := [code for code in repeat.when if code.partition(".")[0] not in DAILY_EVENTS]:
        raise InputError(f"'{unknown[0][:20]}' is not an event of the day.", "timing.repeat.when")
    named = (clock for code in repeat.when for clock in DAILY_EVENTS[code.partition(".")[0]])
    if any(clock.tzinfo for clock in repeat.time_of_day):
        raise InputError("A time of day is on the site's clock. Leave out its offset.", "timing.repeat.timeOfDay")
    return tuple(sorted({*repeat.time_of_day, *named}))
