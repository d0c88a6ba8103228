"""Orders. Hospital systems send an order's current state, but a new event version would rewrite its history too.

So a change of dose becomes a new order that `replaces` the old one, a stop sets an `end`, and a pause adds a hold.
The order `X` goes on as `X~2` after a change, and its second dosage is `X#2`. If it duplicates a stored order, the
withdrawn `X=copy` names that order in `replaces`, so that what comes later under `X` still reaches it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from wardcast.errors import InputError
from wardcast.ingest.products import NAMELESS_DRUG, Product
from wardcast.ingest.reconcile.doses import amount_of
from wardcast.ingest.reconcile.duplicates import COPY, find_duplicate
from wardcast.ingest.reconcile.schedules import discharge_after, ended, first_due, for_home, same_dosing, same_times
from wardcast.record.catalog import find_drugs
from wardcast.record.events import Hold, Order
from wardcast.services.records.staging import SAME_STAMP, StagedRecord

State = Literal["new", "active", "held", "ended", "cancelled", "void"]
Setting = Literal["ward", "home", "discharge"]

MOST_DOSAGES = 24
SAME_ORDER_WITHIN = timedelta(days=1)


@dataclass(frozen=True)
class OrderUpdate:
    id: str
    state: State
    parts: Sequence[Order] = ()
    """One for each dosage. A stop, a hold or a release may come with none."""
    product: Product | None = None
    stamp: datetime | None = None
    effective_at: datetime | None = None
    replaces: str | None = None
    copies_within: timedelta | None = SAME_ORDER_WITHIN
    """How far apart the starts of this order and a duplicate may be. None turns duplicate matching off."""
    setting: Setting = "ward"
    """Where it is to be taken. A prescription for the discharge is for home, and not before."""

    def apply(self, staged: StagedRecord) -> None:
        if len(self.parts) > MOST_DOSAGES:
            raise InputError(f"An order may have {MOST_DOSAGES} dosages. Send this as several orders.")
        parts: list[Order] = [staged.checked(part) for part in self.parts]
        if self.setting != "ward":
            parts = [for_home(part, self.setting == "discharge", staged) for part in parts]
        names = [self.id, *(f"{self.id}#{number}" for number in range(2, MOST_DOSAGES + 1))]
        orders = staged.current("order")
        is_known = self.id in orders or self.id + COPY in orders
        if not parts and not is_known:
            raise InputError("This changes an order that has not been received. Send the order, and then replay this.")
        for index, name in enumerate(names):
            part = parts[index] if index < len(parts) else None
            if name in orders or name + COPY in orders:
                own = name if name in orders else orders[name + COPY].replaces
                is_dropped = part is None and bool(parts) and self.state != "void"
                _Chain(replace(self, state="ended") if is_dropped else self, staged, own, own != name).follow(part)
            elif part is None:
                return
            elif duplicate := self._duplicate(staged, part):
                staged.claimed.add(duplicate)
                _Chain(self, staged, duplicate, is_copy=True).follow(part)
                staged.add(part.changed(id=name + COPY, status="withdrawn", replaces=duplicate))
            else:
                _Chain(self, staged, name).begin(part, is_added=is_known)

    def _duplicate(self, staged: StagedRecord, part: Order) -> str | None:
        if self.copies_within is None:
            return None
        stopped_at = self.stamp if self.state in ("ended", "cancelled") else None
        return find_duplicate(self.id, part, stopped_at, self.copies_within, staged)


class _Chain:
    """One dosage of one order, through its changes."""

    def __init__(self, update: OrderUpdate, staged: StagedRecord, name: str, is_copy: bool = False) -> None:
        self.update, self.staged, self.name, self.is_copy = update, staged, name, is_copy
        self.zone = staged.app.settings.timezone
        self.state, self.now = update.state, update.stamp or staged.arrival.at

    @property
    def links(self) -> list[Order]:
        orders, links = self.staged.current("order"), list[Order]()
        while (name := f"{self.name}~{len(links) + 1}" if links else self.name) in orders:
            links.append(orders[name].changed(id=name))
        return links

    def begin(self, part: Order, is_added: bool) -> None:
        """Stores a new dosage. One added to an existing order starts at its next due dose, not retroactively."""
        stated = self.update.effective_at
        now = stated if stated and stated > part.start else self.now
        if is_added and part.repeats:
            due = first_due(part, now, self.zone)
            part = part.changed(start=min(due, part.end or due))
        prior = self.update.replaces and _Chain(self.update, self.staged, self.update.replaces).links
        order = part.changed(id=self.name, replaces=prior[-1].id if prior else self.update.replaces)
        if self.state in ("cancelled", "void"):
            order = order.changed(status="withdrawn")
        elif self.state == "held":
            order = order.changed(holds=(Hold(start=now),))
        elif self.state == "ended" and order.end is None and self.update.stamp is None and order.repeats:
            self.staged.notes.append("The order has ended, and does not say when. Only its charted doses count.")
            order = order.changed(as_needed=True)
        elif self.state == "ended" and order.repeats:
            order = ended(order, now)
        self._put(order)

    def follow(self, part: Order | None) -> None:
        self._identify()
        links = self.links
        if self._is_stale(links, part):
            self.staged.received.append((links[-1], "ignored_replay"))
            self.staged.notes.append("Ignored: a later version of this order is stored.")
            return
        stated = self.update.effective_at
        now = stated if stated and stated > links[-1].start else self.now
        live = [link for link in links if link.status == "active"]
        if self.state == "void":
            for link in links:
                self._put(link.changed(status="withdrawn"))
        elif self.state in ("ended", "cancelled"):
            end = min(now, part.end) if part and part.end else now
            for link in reversed(live):
                self._put(ended(link, end))
                if link.start < end:
                    break
        elif live:
            self._continue(live[-1], part, now, len(links))
        elif part is not None:
            self._put(self._paused(part.changed(id=self.name), now))

    def _continue(self, last: Order, part: Order | None, now: datetime, count: int) -> None:
        discharge = discharge_after(last, self.staged) if self.update.setting != "ward" else None
        if part and discharge and discharge <= part.start.timestamp():
            self._put(self._paused(part.changed(id=f"{self.name}~{count + 1}", replaces=last.id), now))
        elif part is None or same_dosing(last, part, self.is_copy):
            order = last
            if part is not None:
                order = last.changed(end=part.end and max(part.end, last.start))
                if now <= last.start and count == 1 and not self.is_copy:
                    order = order.changed(start=part.start, end=part.end)
            if last.end and last.end < now and last.repeats and (order.end is None or order.end > now):
                order = order.changed(holds=(*order.holds, Hold(start=last.end, end=now)))
            self._put(self._paused(order, now))
        elif not (last.repeats or last.as_needed) or (last.dose is None and same_times(last, part)):
            # Correct in place: this is a single dose, or a previously unknown dose that is now known.
            start = last.start if last.repeats else part.start
            self._put(self._paused(part.changed(id=last.id, start=start, replaces=last.replaces), now))
        elif now <= last.start:
            start = part.start if count == 1 else max(part.start, last.start)
            self._put(self._paused(part.changed(id=last.id, start=start, replaces=last.replaces), now))
        else:
            start = part.start
            if start <= last.start:
                start = now if part.times_of_day or not last.repeats else first_due(last, now, self.zone)
            following = part.changed(id=f"{self.name}~{count + 1}", start=start, replaces=last.id)
            if following.end and following.end <= start:
                self._put(ended(last, max(now, following.end)))
            else:
                self._put(self._paused(last, now))
                self._put(self._paused(following, now))

    def _identify(self) -> None:
        """Once a code is mapped, applies its drug and strength to the order's whole history."""
        product = self.update.product
        if product is None:
            return
        for link in self.links:
            drugs = find_drugs(link.drug)
            if not (find_drugs(product.name) or link.drug.startswith(NAMELESS_DRUG)):
                continue
            if not drugs or (set(drugs) == set(find_drugs(product.name)) and self.staged.arrival.replay_of):
                dose = product.dose(link.dose, link.unit)
                if not drugs or (amount_of(link) is None and dose.dose != link.dose):
                    self.staged.supersede(link.changed(**dose._asdict()))

    def _is_stale(self, links: list[Order], part: Order | None) -> bool:
        stamp, newest = self.update.stamp, max((link.updated_at for link in links if link.updated_at), default=None)
        if stamp and newest and newest - stamp >= SAME_STAMP:
            return True
        if stamp is None and any(self.staged.is_overtaken("order", str(link.id)) for link in links):
            return True
        is_newer = stamp is not None and (newest is None or stamp - newest >= SAME_STAMP)
        if part is None or self.state not in ("new", "active") or (is_newer and self.state == "active"):
            return False

        def says_the_same(order: Order) -> bool:
            return same_dosing(order, part, self.is_copy) and order.end == part.end and order.status == "active"

        last = links[-1]
        if says_the_same(last):
            return self.state == "new" and bool(last.holds)
        return any(says_the_same(version) for link in links for version in self.staged.versions("order", str(link.id)))

    def _paused(self, order: Order, now: datetime) -> Order:
        """The order with a hold open if it is held, and otherwise with none."""
        if self.state != "held":
            holds = [hold if hold.end else Hold(start=hold.start, end=max(now, hold.start)) for hold in order.holds]
        else:
            holds = [*order.holds, *([Hold(start=now)] if all(hold.end for hold in order.holds) else [])]
        return order.changed(holds=tuple(holds))

    def _put(self, order: Order) -> None:
        self.staged.supersede(order.changed(updated_at=self.update.stamp))
