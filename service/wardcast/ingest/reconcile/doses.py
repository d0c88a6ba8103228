"""Charted doses from messages. A revision must reach its original, though it may have changed the time."""

from dataclasses import dataclass
from datetime import timedelta

from wardcast.ingest.reconcile.order_numbers import is_of
from wardcast.ingest.reconcile.orders import dosages_of
from wardcast.record.events import Administration, Event
from wardcast.record.likeness import amount_of, is_same_drug
from wardcast.record.provenance import OrderNumber
from wardcast.services.records.lookup import MOST_NEAR
from wardcast.services.records.staging import Place, StagedRecord

FURTHEST_MOVE = timedelta(hours=6)


@dataclass(frozen=True)
class DoseUpdate:
    dose: Administration
    series: str | None = None
    """What this dose's other versions share, if a revision may change its time and so its id."""
    is_first_version: bool = False
    """True for an HL7 v2 add. A resend has a newer timestamp, but must not undo a later correction."""
    has_sender_id: bool = True
    numbers: tuple[OrderNumber, ...] = ()

    def apply(self, staged: StagedRecord) -> None:
        stored, unused = staged.sharing_id("administration", str(self.dose.id))
        dose: Administration = staged.checked(self.dose.changed(id=next(iter(self._own(staged, stored)), unused)))
        if dose.order_id:
            dose = dose.changed(order_id=_running_part(staged, dose.order_id))
        if versions := staged.versions("administration", str(dose.id)):
            seen = next((one.event for one in reversed(versions) if _says_the_same(one.event, dose)), None)
            is_resent = self.is_first_version or versions[-1].provenance.interface != staged.interface
            staged.add(seen.changed(updated_at=None) if seen and is_resent else dose)
        elif revised := self._revised(staged, dose):
            for version in revised:
                staged.supersede(version)
        elif name := self._overtaken_by(staged, dose):
            staged.receive(dose.changed(id=name), staged.provenance("superseded"))
            staged.notes.append("Ignored: this dose has since been corrected or withdrawn.")
        else:
            store = staged.supersede if self.series and not self.is_first_version else staged.add
            store(dose, series=self.series, has_sender_id=self.has_sender_id, numbers=self.numbers)
            if dose.status == "withdrawn" and staged.original("administration", str(dose.id)) == dose.id:
                staged.notes.append("No dose that this withdraws is on record.")

    def _own(self, staged: StagedRecord, names: list[str]) -> list[str]:
        return [name for name in names if is_of(staged, "administration", name, Place(numbers=self.numbers))]

    def _overtaken_by(self, staged: StagedRecord, dose: Administration) -> str | None:
        """A later revision that moved this dose's time, and came with nothing to revise."""
        if not (self.series and self.is_first_version and dose.updated_at):
            return None
        for name in self._own(staged, staged.history.ids_by("administration", "series", self.series, MOST_NEAR)):
            versions = staged.versions("administration", name)
            if versions[0].provenance.precedence != "supersedes":
                continue
            other, stamp = staged.find("administration", name), staged.stamp("administration", name)
            revised_at = versions[0].event.updated_at
            originals = [
                event
                for _, _, event, *_, origin in versions
                if origin.precedence == "superseded" or (revised_at and (event.updated_at or revised_at) < revised_at)
            ]
            if any(_says_the_same(original, dose) for original in originals):
                return name
            is_near = abs(other.given_at - dose.given_at) <= FURTHEST_MOVE
            if not originals and is_near and stamp and dose.updated_at < stamp:
                return name
        return None

    def _revised(self, staged: StagedRecord, dose: Administration) -> list[Administration]:
        """New versions of the sender's own doses that this one revises, though their ids differ."""
        if self.series and not self.is_first_version:
            series = staged.by("administration", "series", self.series)
            moved = [name for name, other in series.items() if abs(other.given_at - dose.given_at) <= FURTHEST_MOVE]
            moved = self._own(staged, moved)
            return [dose.changed(id=moved[0])] if len(moved) == 1 else []
        if self.has_sender_id or dose.status == "given":
            return []
        given = [
            other
            for name, other in staged.near(dose).items()
            if other.status == "given" and is_same_drug(dose, other)
            if not staged.origin("administration", name).has_sender_id
        ]
        # The withdrawal may be for just one of several tablets.
        same = [other for other in given if amount_of(other) == amount_of(dose)]
        is_whole = amount_of(dose) in (None, 0, round(sum(amount_of(other) or 0 for other in given), 10))
        return [other.changed(status=dose.status) for other in same[:1] or (given if is_whole else [])]


def _says_the_same(stored: Event, dose: Administration) -> bool:
    """A dose loses its order's id once that order is in several parts, so a resend may lack what was stored."""
    return dose.digest in (stored.digest, stored.changed(order_id=None).digest)


def _running_part(staged: StagedRecord, order_id: str) -> str | None:
    """The dose's order id, or None if that order is stored in several parts: the dose is then matched by drug."""
    is_split = len(dosages_of(staged, order_id)) > 1 or staged.history.ids_by("order", "series", order_id)
    return None if is_split else order_id
