"""Charted doses. A dose received through two interfaces counts once."""

from dataclasses import dataclass
from datetime import timedelta

from wardcast.ingest.reconcile.identity import GENERATED_PREFIX, interfaces_differ
from wardcast.record.courses import ingredients
from wardcast.record.events import Administration, Order
from wardcast.record.routes import find_route, same_route
from wardcast.services.records.staging import StagedRecord

FURTHEST_MOVE = timedelta(hours=6)


@dataclass(frozen=True)
class DoseUpdate:
    dose: Administration
    series: str | None = None
    """The id prefix shared by this dose's other versions, if a revision may have changed its time."""
    is_first_version: bool = False
    """True for an HL7 v2 add. A resend has a newer timestamp, but must not undo a later correction."""

    def apply(self, staged: StagedRecord) -> None:
        dose: Administration = staged.checked(self.dose)
        doses = staged.current("administration")
        if dose.order_id:
            dose = dose.changed(order_id=_running_part(staged, dose))
        if dose.id in doses:
            is_seen = any(version.digest == dose.digest for version in staged.versions("administration", str(dose.id)))
            staged.add(dose.changed(updated_at=None) if is_seen and self.is_first_version else dose)
            return
        moved = [
            name
            for name, other in (doses.items() if self.series else ())
            if name.startswith(str(self.series)) and abs(other.given_at - dose.given_at) <= FURTHEST_MOVE
        ]
        copies = {
            name: other
            for name, other in staged.at("administration", dose.given_at).items()
            if _is_duplicate(dose, name, other)
        }
        given = {name: other for name, other in copies.items() if other.status == "given"}
        only_omitted = all(other.status == "not_given" for other in copies.values())
        if len(moved) == 1:
            staged.supersede(dose.changed(id=moved[0]))
        elif dose.status != "given" and given:
            # The withdrawal may be for just one of several tablets.
            same = [name for name, other in given.items() if amount_of(other) == amount_of(dose)]
            for name in same[:1] or (given if amount_of(dose) in (None, 0, _total(given)) else ()):
                staged.supersede(given[name].changed(id=name, status=dose.status))
        elif copies and (amount_of(dose) or 0) <= _total(given or copies) and not only_omitted:
            staged.received.append((next(iter(copies.values())), "unchanged"))
        elif len(given) == 1 and dose.status == "given":
            staged.supersede(dose.changed(id=next(iter(given))))
        else:
            if dose.status == "withdrawn":
                staged.notes.append("No dose that this withdraws is on record.")
            staged.add(dose)


def amount_of(event: Administration | Order) -> float | None:
    return next(ingredients(event))[1]


def is_same_drug(one: Administration | Order, other: Administration | Order) -> bool:
    drugs = [{drug for drug, _ in ingredients(event)} for event in (one, other)]
    return drugs[0] == drugs[1] and same_route(find_route(one.route), find_route(other.route))


def _is_duplicate(dose: Administration, name: str, other: Administration) -> bool:
    is_withdrawal = name.startswith(GENERATED_PREFIX) and dose.status != "given"
    return (interfaces_differ(str(dose.id), name) or is_withdrawal) and is_same_drug(dose, other)


def _total(doses: dict[str, Administration]) -> float:
    return round(sum(amount_of(dose) or 0 for dose in doses.values()), 10)


def _running_part(staged: StagedRecord, dose: Administration) -> str | None:
    """The dose's order id, or None if that order is stored in several parts: the dose is then matched by drug."""
    is_split = any(f"{dose.order_id}{mark}2" in staged.current("order") for mark in "~#")
    return None if is_split else dose.order_id
