"""One stay's doses in MIMIC-IV, which may chart a dose in three places.

The medication record (eMAR) comes first. The intensive-care chart adds the doses that it lacks, and an order counts
only where neither says what was given.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import lru_cache

from wardcast.ingest.convert.conversion import Conversion
from wardcast.ingest.convert.mimic_tables import optional_time_in, time_in
from wardcast.ingest.convert.schedules import schedule_of
from wardcast.ingest.products import Product
from wardcast.ingest.tables.delimited import Row
from wardcast.record.catalog import find_drugs, plain
from wardcast.record.events import Administration, Event, Order
from wardcast.record.products import is_counted
from wardcast.record.routes import find_route, same_route
from wardcast.record.units import spelling

SAME_DOSE_WITHIN = timedelta(hours=2)
SHORTEST_INFUSION = timedelta(minutes=5)

Read = Callable[[str, Callable[[Row], Iterable[Event]]], Iterator[Event]]
"""The events that a function finds in the stay's rows of one table."""

# These go into a line or a dialysis circuit. A "(Bolus)" item is the fluid of a dose that has a row of its own.
_NOT_A_DOSE = re.compile(r"(?i)\b(flush|dwell|lock|priming|crrt|irrigation|impella|iabp|hemodialysis)\b|\(bolus\)")
_GIVEN = re.compile(r"(delayed |partial )?(administered|started|restarted)\b.*")
_UNITS = {"gm": "g", "grams": "g", "meq.": "mEq"}
_MEALS = {"breakfast": "qam", "lunch": "daily", "dinner": "qpm", "1x": "once", "once mr1": "once"}


@lru_cache(maxsize=8192)
def is_modelled(name: str) -> bool:
    return bool(find_drugs(name)) and not _NOT_A_DOSE.search(name)


class PatientDoses:
    def __init__(self, conversion: Conversion, rows: Mapping[str, list[Row]], labels: Mapping[str, str]) -> None:
        self._counts, self._labels = conversion.counts, labels
        self._frequencies = {row.text("pharmacy_id"): row.text("frequency") for row in rows["pharmacy"]}
        self._prescriptions: dict[str, list[Row]] = defaultdict(list)
        for row in rows["prescriptions"]:
            self._prescriptions[row.text("pharmacy_id")].append(row)
        self._prescriptions.pop("", None)
        self._products: dict[str, list[Row]] = defaultdict(list)
        for row in rows["emar_detail"]:
            self._products[row.text("emar_id")].append(row)

    def of_stay(self, read: Read, has_emar: bool) -> Iterator[Event]:
        charted = [dose for dose in read("emar", self._charted) if isinstance(dose, Administration)]
        charted += self._not_in(charted, read("inputevents", self._infused))
        yield from charted
        for order in () if has_emar else read("prescriptions", self._ordered):
            assert isinstance(order, Order)
            during = [dose for dose in charted if _is_during(dose, order, order.start, order.end or order.start)]
            # A repeating order gives its size to doses that were charted without one.
            if not during or (order.repeats and all(dose.dose is None for dose in during)):
                yield order

    def _not_in(self, recorded: list[Administration], infused: Iterable[Event]) -> list[Administration]:
        """One entry of the medication record, such as 80 mEq, may stand for several bags in a row."""
        unspent = {dose.id: (dose.given_at, dose.dose or 0.0) for dose in recorded}
        others = []
        for bag in sorted((bag for bag in infused if isinstance(bag, Administration)), key=lambda bag: bag.given_at):
            near = [d for d in recorded if d.id in unspent and _is_during(bag, d, d.given_at, unspent[d.id][0])]
            if not near:
                others.append(bag)
                continue
            self._counts["intensive-care doses left out, since the medication record has them too"] += 1
            same = min(near, key=lambda dose: abs(dose.given_at - bag.given_at))
            amount = unspent.pop(same.id)[1]
            if bag.dose and spelling(bag.unit or "") == spelling(same.unit or "") and amount >= 1.9 * bag.dose:
                unspent[same.id] = max(same.given_at, bag.given_at), amount - bag.dose
        return others

    def _charted(self, row: Row) -> Iterator[Administration]:
        ordered = self._prescriptions.get(row.text("pharmacy_id"), [])
        name = row.text("medication") or next((order.text("drug") for order in ordered), "")
        if not is_modelled(name):
            return
        # One numbered row for each tablet or vial. A row with no number may give their total again.
        details = self._products[row.text("emar_id")]
        details = [part for part in details if part.text("parent_field_ordinal")] or details
        parts = [(_amount(part, "dose_given"), part) for part in details]
        stated = [(amount, _unit(part, "dose_given_unit")) for amount, part in parts if amount is not None]
        outcome = plain(row.text("event_txt"))
        is_given = _GIVEN.fullmatch(outcome) if outcome else stated
        if not is_given or (stated and not any(amount for amount, _ in stated)):
            self._counts["entries of the medication record left out, since no dose was given"] += 1
            return
        if not stated and "started" in outcome:
            self._counts["infusions in the medication record left out, since it gives only their rate"] += 1
            return
        is_whole = len(stated) == len(parts) and len({unit.lower() for _, unit in stated}) == 1
        total, unit = (round(sum(amount for amount, _ in stated), 6), stated[0][1]) if is_whole else (None, "")
        yield Administration.model_validate(
            _dose(name, total, unit)
            | {"id": f"emar {row.need('emar_id', row.text)}", "given_at": time_in(row, "charttime")}
            | {"route": next((find_route(order.text("route")) for order in ordered), None)}
        )

    def _infused(self, row: Row) -> Iterator[Administration]:
        name, start, end = self._labels[row.text("itemid")], time_in(row, "starttime"), time_in(row, "endtime")
        if (amount := row.need("amount", row.number)) <= 0 or plain(row.text("statusdescription")) == "rewritten":
            return
        is_iv = not re.search(r"non iv|prophylaxis|insulin", plain(row.text("ordercategoryname")))
        is_infusion = end - start >= SHORTEST_INFUSION
        yield Administration.model_validate(
            _dose(name, round(amount, 4), _unit(row, "amountuom"))
            | {"id": f"input {row.need('orderid', row.text)} {row.text('itemid')}", "given_at": start}
            | {"route": "iv" if is_iv or is_infusion else None, "end": end if is_infusion else None}
        )

    def _ordered(self, row: Row) -> Iterator[Order]:
        schedule = _schedule(self._frequencies.get(row.text("pharmacy_id"), ""))
        start, end = optional_time_in(row, "starttime"), optional_time_in(row, "stoptime")
        if schedule is None or schedule.get("as_needed"):
            self._counts["orders left out, since they are as needed or have no fixed schedule"] += 1
        elif start is None or end is None or end < start:
            self._counts["orders left out, since they stop before they start or lack a time"] += 1
        elif (amount := _amount(row, "dose_val_rx")) != 0:
            yield Order.model_validate(
                _dose(row.text("drug"), amount, _unit(row, "dose_unit_rx"))
                | schedule
                | {"start": start, "end": end if schedule else None, "route": find_route(row.text("route"))}
            )


def _schedule(frequency: str) -> dict[str, object] | None:
    return schedule_of(_MEALS.get(frequency.lower(), frequency)) if frequency else None


def _amount(row: Row, column: str) -> float | None:
    """None for a range such as 20-40, for words, and for what de-identification has hidden."""
    text = row.text(column)
    if re.fullmatch(r"[1-9]\d{0,2}(,000)+|\d\d,500", text):
        return float(text.replace(",", ""))
    return row.number(column) if re.fullmatch(r"[\d.,\s'’]*\d([eE][+-]?\d+)?", text) else None


def _unit(row: Row, column: str) -> str:
    return _UNITS.get(row.text(column).lower(), row.text(column))


def _dose(name: str, amount: float | None, unit: str) -> dict[str, object]:
    """A single ingredient goes by the catalog's name. A count of "doses" says nothing of their size."""
    dose = Product.named(name).dose(None if unit == "dose" else amount, unit)
    drugs = find_drugs(dose.drug)
    is_plain = len(drugs) == 1 and "/" not in name and not is_counted(dose.unit)
    return {"drug": drugs[0].name if is_plain else dose.drug[:200], "dose": dose.dose, "unit": dose.unit}


def _is_during(dose: Administration, other: Administration | Order, start: datetime, end: datetime) -> bool:
    return (
        start - SAME_DOSE_WITHIN <= dose.given_at <= end + SAME_DOSE_WITHIN
        and find_drugs(dose.drug) == find_drugs(other.drug)
        and same_route(dose.route, other.route)
    )
