"""Dosages, as the orders that the record stores."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta, tzinfo
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.dosage.frequencies import HOURS_IN
from wardcast.ingest.dosage.instructions import amount_kind
from wardcast.ingest.dosage.model import Amount, Dosage
from wardcast.ingest.products import Product, ProductDose
from wardcast.record.courses import WEEKDAYS, course_alone
from wardcast.record.events import Order
from wardcast.record.products import MILLILITRES, PIECES, Strength, is_counted
from wardcast.record.times import DAY, HOUR, to_datetime
from wardcast.record.units import spelling
from wardcast.services.records.intake import printable

LONGEST_COURSE_HOURS = 100 * HOURS_IN["a"]
DAILY = Dosage(every_hours=24.0)


@dataclass(frozen=True)
class Prescription:
    """What an order says outside its dosages."""

    product: Product
    start: datetime | None
    zone: tzinfo | None
    note: Callable[[str, bool], None]
    """Takes a remark for the sender, and whether it tells of an assumption."""
    end: datetime | None = None
    has_ended: bool = False
    is_single_by_default: bool = False
    numbers_concurrent_dosages: bool = False
    """Many FHIR senders do, so there a dosage that follows an open-ended one runs beside it."""

    def orders(self, dosages: Sequence[Dosage]) -> list[Order]:
        orders, step, start = list[Order](), list[Order](), self.start
        for dosage in dosages:
            if dosage.follows and step:
                gap = timedelta(hours=min(dosage.every_hours or 24, 24))
                ends = [
                    order.end or (None if order.repeats or order.as_needed else order.start + gap) for order in step
                ]
                if all(ends) and self.end not in ends:
                    start = max(end for end in ends if end)
                elif not (self.numbers_concurrent_dosages or dosage.start):
                    unsure = self._unsure(["It does not say when the next dosage begins."])
                    return [order.changed(unsure=order.unsure or unsure) for order in orders]
                step = []
            made = list(self._orders(dosage, dosage.start or start))
            step += made
            orders += made
        return orders

    def _orders(self, dosage: Dosage, start: datetime | None) -> Iterator[Order]:
        if start is None:
            raise InputError("The order does not say when it starts. Send timing.repeat.boundsPeriod, or authoredOn.")
        end = dosage.end
        if dosage.lasts_hours and end is None:
            end = start + timedelta(hours=dosage.lasts_hours)
        end = end or (self.end and max(self.end, start))
        if end and end < start and dosage.start is None:
            start = end
        product, doubts = _as_written(self.product, dosage), list(_doubts(dosage))
        if other := next((each for each in dosage.restated if _disagrees(product, dosage.amounts, each)), None):
            doubts.append(f"It also gives the dose as {printable(f'{other.value:g} {other.unit}', 40)}.")
        if dosage.hourly or dosage.is_continuous:
            dosage = _infusion(dosage, product, (end - start) / timedelta(hours=1) if end else None)
        dose = self._dose(product, dosage, doubts)
        if not dosage.says_when:
            dosage = self._assumed(dosage, doubts)
        about = {"route": dosage.route, "over_hours": dosage.over_hours, "unsure": self._unsure(doubts)}
        for timing, begins in _timings(dosage, start, self.zone):
            ends = max(end, begins) if end and end >= start else end
            order = Order.model_validate(dose._asdict() | about | timing | {"start": begins, "end": ends})
            if dosage.doses and order.repeats:
                last = _end_after(order, dosage.doses, self.zone)
                order = order.changed(end=min(last, ends or last))
            yield order

    def _dose(self, product: Product, dosage: Dosage, doubts: list[str]) -> ProductDose:
        dose = product.best_dose(dosage.amounts)
        sizes = [
            size for each in dosage.amounts if spelling(each.unit) not in MILLILITRES and (size := product.size(*each))
        ]
        if sizes and max(sizes) > 1.05 * min(sizes) and any(spelling(each.unit) in PIECES for each in dosage.amounts):
            doubts.append("The number of tablets and the dose disagree.")
        if self.has_ended and product.label.exceeded_by(dose.dose, dose.unit):
            # Some exports give a bag's volume in the drug's unit. An ended order cannot be corrected, so accept it.
            self.note(
                f"{dose.dose:g} {dose.unit} is more than any dose of {dose.drug}, so it counts as unknown.", False
            )
            return product.dose(None, None)
        if remark := dose.why_unknown(dosage.amounts):
            self.note(remark, False)
        return dose

    def _assumed(self, dosage: Dosage, doubts: list[str]) -> Dosage:
        """With no doses scheduled, a running order would look harmless. An ended one relies on its charted doses."""
        is_single = self.is_single_by_default and (dosage.doses or 1) == 1 and not dosage.lasts_hours
        if not (is_single or self.has_ended or (dosage.over_hours and not dosage.doses)):
            doubts.append("It does not say how often. Once a day is assumed.")
            return dosage.filled_from(DAILY)
        is_charted_only = self.has_ended and not is_single
        if self.product.label.drugs:
            counted = "Only its charted doses count" if is_charted_only else "It is taken for one dose"
            self.note(f"The order of {self.product.name} does not say how often. {counted}.", False)
        return replace(dosage, as_needed=is_charted_only)

    def _unsure(self, doubts: Sequence[str]) -> str | None:
        if not doubts or not self.product.label.drugs or self.product.label.is_local:
            return None
        self.note(f"The dosage of {self.product.name} is unsure. {' '.join(doubts)}", not self.has_ended)
        return printable(" ".join(doubts))


def _doubts(dosage: Dosage) -> Iterator[str]:
    if words := "; ".join(dict.fromkeys(dosage.not_understood)):
        yield f"Not understood: '{printable(words, 100)}'."
    if dosage.is_range and not dosage.as_needed:
        yield "It gives a range, of which the top is counted."


def _disagrees(product: Product, stated: Sequence[Amount], other: Amount) -> bool:
    """A number with no unit may be the dose or its tablets. A volume may be a diluent's, so it is not converted."""
    pairs = [(one.value, other.value) for one in stated if not other.unit or amount_kind(one) == amount_kind(other)]
    if amount_kind(other) != "volume" and (size := product.size(other.value, other.unit or "tablet")):
        pairs += [(own, size) for one in stated if (own := product.size(*one))]
    if not other.unit and not product.size(1, "tablet") and not any(is_counted(one.unit) for one in stated):
        return False
    return bool(pairs) and not any(math.isclose(*pair, rel_tol=0.05) for pair in pairs)


def _as_written(product: Product, dosage: Dosage) -> Product:
    """The product, with any strength that the dosage gives it: `two 25 mg tablets`, or `40 mEq in 500 mL`."""
    if dosage.strength:
        return product.with_written_strength(dosage.strength)
    volume, mass = _millilitres(dosage.amounts), next((a for a in dosage.amounts if not is_counted(a.unit)), None)
    return product.with_strength(Strength(*mass, volume)) if volume and mass and product.size(*mass) else product


def _millilitres(amounts: Sequence[Amount]) -> float | None:
    return next((value * MILLILITRES[spelling(unit)] for value, unit in amounts if spelling(unit) in MILLILITRES), None)


def _infusion(dosage: Dosage, product: Product, span_hours: float | None) -> Dosage:
    """A bag at a rate is a dose with a length. An infusion that goes on is a dose for each hour."""
    whole, hourly = (
        next(filter(None, (product.size(*a) for a in each)), None) for each in (dosage.amounts, dosage.hourly)
    )
    volume, flow = _millilitres(dosage.amounts), _millilitres(dosage.hourly)
    lasts = dosage.over_hours or (volume / flow if volume and flow else whole / hourly if whole and hourly else None)
    lasts = lasts if lasts and 1e-3 <= lasts <= HOURS_IN["a"] else None
    is_renewed = dosage.is_continuous or (flow and lasts and span_hours and span_hours > lasts and not dosage.doses)
    if dosage.repeats or dosage.is_single or dosage.as_needed or not (is_renewed or not (dosage.amounts or lasts)):
        amounts = dosage.amounts or (
            tuple(Amount(value * lasts, unit) for value, unit in dosage.hourly) if lasts else ()
        )
        if lasts and dosage.doses and not dosage.says_when:
            return replace(dosage, amounts=amounts, over_hours=lasts, every_hours=max(lasts, 0.25))
        return replace(dosage, amounts=amounts, over_hours=lasts, is_single=not dosage.repeats)
    rates = dosage.hourly or (tuple(Amount(value / lasts, unit) for value, unit in dosage.amounts) if lasts else ())
    if product.label.drugs and not any(product.size(*rate) is not None for rate in rates):
        # A dose of unknown size counts as a usual one, which must not be given every hour.
        return replace(dosage, every_hours=24.0, over_hours=24.0, amounts=() if rates else dosage.amounts)
    step = max(span_hours / math.ceil(span_hours - 1e-9), 0.25) if span_hours and span_hours > 1e-3 else 1.0
    amounts = tuple(Amount(round(value * step, 10), unit) for value, unit in rates)
    doses = round(dosage.doses * lasts / step) or 1 if dosage.doses and lasts else None
    return replace(dosage, amounts=amounts, every_hours=step, over_hours=step, doses=doses)


def _timings(dosage: Dosage, start: datetime, zone: tzinfo | None) -> Iterator[tuple[dict[str, Any], datetime]]:
    """The fields of an order that say when, and its start. Every 48 h at 08:00 starts at the first 08:00."""
    hours, clocks, days = dosage.every_hours, dosage.times_of_day, dosage.days_of_week
    local = start.astimezone(zone or start.tzinfo)
    if dosage.as_needed or not dosage.repeats:
        yield {"as_needed": dosage.as_needed}, start
    elif days and (hours or 0) <= HOURS_IN["wk"]:
        daily = min(24, max(1, round(24 / (hours or 24))))
        first = datetime.combine(local.date(), clocks[0]) if clocks else local
        spread = tuple(sorted((first + timedelta(hours=24 / daily * n)).time() for n in range(daily)))
        yield {"times_of_day": clocks if len(clocks) >= daily else spread, "days_of_week": days}, start
    elif clocks and (hours is None or (hours <= 24 and len(clocks) >= round(24 / hours))):
        yield {"times_of_day": clocks}, start
    elif hours and days:
        for day in days:
            ahead = timedelta(days=(WEEKDAYS.index(day) - local.weekday()) % 7)
            yield {"every_hours": hours}, _first_at(local + ahead, clocks[0], 168) if clocks else local + ahead
    elif hours and clocks:
        for clock in clocks if hours > 24 else clocks[:1]:
            yield {"every_hours": hours}, _first_at(local, clock, min(hours, 24))
    else:
        yield {"every_hours": hours}, start


def _first_at(local: datetime, clock: time, step_hours: float) -> datetime:
    first, step = datetime.combine(local.date(), clock, local.tzinfo), timedelta(hours=step_hours)
    return first + step * math.ceil((local - first) / step)


def _end_after(order: Order, doses: int, zone: tzinfo | None) -> datetime:
    """When an order for this many doses ends."""
    course = course_alone(order.changed(end=None), zone)
    if doses * course.interval > LONGEST_COURSE_HOURS * HOUR or doses > 100_000:
        raise InputError("So many doses would take too long. Check their number.")
    until = course.start + (doses + 1) * course.interval + 7 * DAY * bool(order.times_of_day)
    return to_datetime(course.scheduled(course.start, until)[doses])
