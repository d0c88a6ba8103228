"""Orders. Hospital systems send an order's current state, but a new event version would rewrite its history too.

So a change of dose becomes a new order that `replaces` the old one, a stop sets an `end`, and a pause adds a hold.
Each dosage of an order is such a series of changes. If it duplicates a stored order, it is kept as that order's copy,
and what comes later under its id changes the original.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from wardcast.errors import InputError
from wardcast.ingest.products import NAMELESS_DRUG, Product
from wardcast.ingest.reconcile.order_numbers import order_id
from wardcast.ingest.reconcile.schedules import discharge_after, for_home
from wardcast.record.catalog import find_drugs
from wardcast.record.courses import first_due
from wardcast.record.events import Hold, Order
from wardcast.record.likeness import amount_of, ended, is_same_drug, same_dosing, same_times
from wardcast.record.provenance import Interface, OrderNumber, OrderState, Provenance, Said
from wardcast.services.records.duplicates import SAME_ORDER_WITHIN, match_change, match_order
from wardcast.services.records.history import EventHistory
from wardcast.services.records.staging import SAME_STAMP, Place, StagedRecord

Setting = Literal["ward", "home", "discharge"]

MOST_DOSAGES = 24
MOST_RETOLD = 100
"""An order with this many messages, counting each dosage, ignores one that comes late."""
STOPS = ("ended", "cancelled")
_HISTORY = ("id", "start", "end", "holds", "replaces")


@dataclass(frozen=True)
class OrderUpdate:
    id: str
    state: OrderState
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
    numbers: tuple[OrderNumber, ...] = ()
    """An HL7 v2 order is found by these, and `id` is then only its id if no other order has that."""
    entered_at: datetime | None = None
    resumes: bool = True
    """False if it neither lifts a hold nor undoes a stop."""

    def apply(self, staged: StagedRecord) -> None:
        if len(self.parts) > MOST_DOSAGES:
            raise InputError(f"An order may have {MOST_DOSAGES} dosages. Send this as several orders.")
        never_ran = {place for place, part in enumerate(self.parts, 1) if part.end and part.end < part.start}
        parts: list[Order] = [
            staged.checked(part.changed(end=part.start) if place in never_ran else part)
            for place, part in enumerate(self.parts, 1)
        ]
        if never_ran:
            staged.notes.append("The order ends before it starts, so it gives no dose.")
        if self.setting != "ward":
            parts = [for_home(part, self.setting == "discharge", staged) for part in parts]
        # A change may name another drug and still mean the same order.
        name = order_id(staged, self.numbers, [] if self.state == "active" else parts) if self.numbers else self.id
        stored = dosages_of(staged, name)
        if not parts and not stored:
            raise InputError("This changes an order that has not been received. Send the order.")
        for own_id in stored.values() if self.state in STOPS else ():
            stop = self.effective_at or self.stamp or staged.arrival.at
            staged.part_at(own_id, min([stop, *(part.end for part in parts if part.end)]))
        # With no stamp, only HL7 v2 tells which message placed the order.
        can_be_placed = (self.stamp or self.numbers) and not never_ran
        told = Said(self.state, self.stamp, self.effective_at, tuple(parts), self.entered_at, self.resumes)
        said = told if can_be_placed else None
        if not (stored and self._put_before_later(staged, name, said)):
            self._follow(staged, name, parts, never_ran, said)
            if not stored:
                # It may have turned out to be the copy of an order whose later state has come by another interface.
                self._put_before_later(staged, name, said, is_stored=True)
        if self.copies_within is not None:
            for own_id in dosages_of(staged, name).values():
                staged.link_renewals(own_id)

    def _follow(
        self, staged: StagedRecord, name: str, parts: list[Order], never_ran: set[int], said: Said | None
    ) -> None:
        stored = dosages_of(staged, name)
        if (own := self._state_of(staged, stored)) is None:
            staged.notes.append("Ignored: this order has been stopped. Send a new order to start it again.")
            return
        for dosage in sorted({*stored, *range(1, len(parts) + 1)}):
            part = parts[dosage - 1] if dosage <= len(parts) else None
            is_dropped = part is None and bool(parts) and self.state != "void"
            state: OrderState = "ended" if is_dropped else "cancelled" if dosage in never_ran else own
            chain = replace(self, state=state)._chain(staged, name, dosage, stored, said)
            if staged.find("order", chain.name):
                chain.follow(part)
            elif part is not None and not chain.is_outdated:
                chain.begin(part, is_added=bool(stored))

    def _state_of(self, staged: StagedRecord, stored: dict[int, str]) -> OrderState | None:
        """The order's state after this message. None if it was stopped, and this does not start it again."""
        if self.resumes or not stored:
            return self.state
        now = self.stamp or staged.arrival.at
        live = [[link for link in staged.changes_of(name) if link.status == "active"] for name in stored.values()]
        running = [links[-1] for links in live if links and (links[-1].end is None or links[-1].end > now)]
        if not running and any(state in STOPS for *_, state in _heard(staged, stored[min(stored)])):
            return None
        return "held" if any(hold.end is None for order in running for hold in order.holds) else self.state

    def _chain(
        self, staged: StagedRecord, name: str, dosage: int, stored: dict[int, str], said: Said | None
    ) -> "_Chain":
        own_id = stored.get(dosage) or (name if dosage == 1 else f"{name}#{dosage}")
        place = Place(group=name, dosage=dosage, numbers=self.numbers, said=said if dosage == 1 else None)
        return _Chain(self, staged, own_id, place)

    def _put_before_later(self, staged: StagedRecord, name: str, said: Said | None, is_stored: bool = False) -> bool:
        """If later messages have overtaken this one, gives the order the history of them all in their right order.

        That is safe only if the others alone give the order as it stands, and not if someone else has changed it.
        """
        stored = dosages_of(staged, name)
        if said is None or 1 not in stored:
            return False
        heard, own = _heard(staged, stored[1]), (staged.interface, said.stamp, said.state)
        if is_stored:
            heard.pop(own, None)
        # A resend is put in its place again if its stamp alone would misplace it.
        is_settled = own in heard and (heard[own] != said or _as_entered(heard) is heard)
        if is_settled or not 0 < sum(len(each.parts) or 1 for each in heard.values()) < MOST_RETOLD:
            return False
        retold = _in_order(heard | {own: said})
        later = [key for key, _ in retold[[key for key, _ in retold].index(own) + 1 :]]
        later += [key for key, other in heard.items() if said.stamp and other.stamp and other.stamp > said.stamp]
        # Another system's clock never keeps an order from stopping.
        if not any(said.state in ("new", "active") or key[0] == staged.interface for key in later):
            return False
        chains = {dosage: staged.changes_of(own_id) for dosage, own_id in stored.items()}
        if not all(staged.origin("order", str(link.id)).series for links in chains.values() for link in links[1:]):
            return False
        expected = _told(staged, _in_order(heard))
        if not all(_is_same_history(links, expected.get(dosage, [])) for dosage, links in chains.items()):
            return False
        for dosage, links in _told(staged, retold).items():
            self._chain(staged, name, dosage, stored, said).rewrite(links)
        return True


_Heard = tuple[Interface, datetime | None, OrderState]


def _heard(staged: StagedRecord, name: str) -> dict[_Heard, Said]:
    """What messages have said of this order and its copies."""
    links = [str(link.id) for link in staged.changes_of(name)]
    names = [*links, *(copy for link in links for copy in staged.copies_of("order", link))]
    origins = (version.provenance for each in names for version in staged.versions("order", each))
    return {(one.interface, one.said.stamp, one.said.state): one.said for one in origins if one.said}


def _in_order(heard: dict[_Heard, Said]) -> list[tuple[_Heard, Said]]:
    """By their stamps if all have one, or else by arrival. But an order was placed before it was changed."""
    heard = _as_entered(heard)
    stamps = {key: said.stamp for key, said in heard.items() if said.stamp}
    keys = sorted(heard, key=stamps.__getitem__) if len(stamps) == len(heard) else list(heard)
    placed = next((key for key in keys if key[2] == "new" and heard[key].parts), None)
    # One that starts after what was said before it is a new use of the number.
    earlier = [heard[key] for key in keys[: keys.index(placed)] if heard[key].parts] if placed else []
    since = (max(said.parts[0].start, said.stamp or said.parts[0].start) for said in earlier)
    if placed is None or any(time < heard[placed].parts[0].start for time in since):
        return [(key, heard[key]) for key in keys]
    first = replace(heard[placed], stamp=min(stamps.values(), default=None))
    return [(placed, first), *((key, heard[key]) for key in keys if key != placed)]


def _as_entered(heard: dict[_Heard, Said]) -> dict[_Heard, Said]:
    """If they were sent in another order than they were entered, the times of entry take the place of their stamps.

    Some senders repeat the order's first time of entry in its later messages, and their times then tell nothing.
    """
    times = {key: (said.stamp, said.entered_at) for key, said in heard.items() if said.stamp and said.entered_at}
    as_sent = [entered for _, entered in sorted(times.values())]
    if len(times) < len(heard) or as_sent == sorted(as_sent):
        return heard
    entered = {key: replace(said, stamp=said.entered_at) for key, said in heard.items()}
    by_time = {said.stamp: said for said in entered.values()}
    is_stopped_last = all(said.stamp == max(as_sent) for said in entered.values() if said.state in STOPS)
    return entered if is_stopped_last and all(by_time[said.stamp] == said for said in entered.values()) else heard


def _told(staged: StagedRecord, messages: list[tuple[_Heard, Said]]) -> dict[int, list[Order]]:
    """By dosage, the changes that these messages give on an empty record."""
    blank = StagedRecord(staged.app, EventHistory(), staged.key, staged.arrival._replace(replay_of=None))
    for _, said in messages:
        if said.parts or blank.history.versions:
            update = OrderUpdate("order", said.state, (), None, said.stamp, said.effective_at, copies_within=None)
            replace(update, resumes=said.resumes)._follow(blank, update.id, list(said.parts), set(), said)
    return {dosage: blank.changes_of(name) for dosage, name in dosages_of(blank, "order").items()}


def _is_same_history(one: list[Order], other: list[Order]) -> bool:
    one, other = ([link for link in links if link.status == "active"] for links in (one, other))
    return len(one) == len(other) and all(
        same_dosing(a, b, loosely=True) and (a.start, a.end, a.holds) == (b.start, b.end, b.holds)
        for a, b in zip(one, other, strict=True)
    )


def dosages_of(staged: StagedRecord, name: str) -> dict[int, str]:
    """By their place, the ids of the dosages of the order that a sender knows by this id."""
    origins = {each: staged.origin("order", each) for each in staged.history.ids_by("order", "group", name)}
    return {origin.dosage: each for each, origin in origins.items() if origin.group == name and origin.series is None}


class _Chain:
    """One dosage of one order, through its changes."""

    def __init__(self, update: OrderUpdate, staged: StagedRecord, name: str, place: Place) -> None:
        self.update, self.staged, self.name, self.place, self.zone = update, staged, name, place, staged.zone
        self.state, self.now = update.state, update.stamp or staged.arrival.at

    @property
    def links(self) -> list[Order]:
        return self.staged.changes_of(self.name)

    @property
    def is_copy(self) -> bool:
        return self.staged.original("order", self.name) != self.name

    @property
    def is_outdated(self) -> bool:
        """Whether this is a further dosage of a version that a later one, as the first dosage tells, has overtaken."""
        staged, stamp = self.staged, self.update.stamp
        if self.place["dosage"] == 1 or stamp is None:
            return False
        first = dosages_of(staged, str(self.place["group"])).get(1)
        links = staged.changes_of(first) if first else []
        stamps = (staged.stamp("order", str(link.id), staged.interface) for link in links)
        return any(newest and newest - stamp >= SAME_STAMP for newest in stamps)

    def begin(self, part: Order, is_added: bool) -> None:
        """Stores a new dosage. One added to an existing order starts at its next due dose, not retroactively."""
        prior = self.update.replaces and dosages_of(self.staged, self.update.replaces).get(1)
        part = part.changed(replaces=self.staged.changes_of(prior)[-1].id if prior else self.update.replaces)
        stopped_at = self.update.stamp if self.state in STOPS else None
        within = self.update.copies_within
        if within is not None and (original := match_order(self.staged, part, within, stopped_at)):
            self._join(original, part)
            return
        stated = self.update.effective_at
        now = stated if stated and stated > part.start else self.now
        if is_added and part.repeats:
            part = self._from_next_due(part, now)
        order = part.changed(id=self.name)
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

    def _from_next_due(self, part: Order, now: datetime) -> Order:
        due = first_due(part, now, self.zone)
        return part.changed(start=min(due, part.end or due))

    def _join(self, original: str, part: Order) -> None:
        """Keeps the dosage as a copy. It may add a stop, a hold or a new dose, but undoes nothing."""
        self._keep_copy(part, original)
        stored = self.staged.find("order", original)
        if stored.replaces is None and part.replaces not in (None, original):
            self._put(stored := stored.changed(replaces=part.replaces))
        alike = [link for link in self.links if same_dosing(link, part, loosely=True)]
        was_corrected = any(same_dosing(one, part, True) for one in self._versions(self.links[:1]))
        if self.state not in ("new", "active") or not (alike or was_corrected):
            self._change(part)
        elif alike and (last := alike[-1]).status == "active":
            if amount_of(last) is None and amount_of(part) is not None:
                last = part.changed(**{name: getattr(last, name) for name in _HISTORY})
            self._put(ended(last, part.end) if part.end and part.repeats else last)

    def _keep_copy(self, part: Order, original: str) -> None:
        """Records what the sender says of its copy. It counts only if a merge that joined the two is undone."""
        said = part.changed(id=self.name, updated_at=self.update.stamp)
        if self.state == "held":
            said = said.changed(holds=(Hold(start=self.now),))
        elif self.state not in ("new", "active"):
            said = said.changed(status="withdrawn") if self.state == "void" else ended(said, self.now)
        self.staged.store(self.staged.checked(said), self.staged.provenance("supersedes", original, **self.place))

    def follow(self, part: Order | None) -> None:
        if not self.is_copy:
            self._change(part)
            return
        staged, stamp = self.staged, self.update.stamp
        own, newest = staged.find("order", self.name), staged.stamp("order", self.name)
        is_old = stamp is not None and newest is not None and newest - stamp >= SAME_STAMP
        is_running = own.status == "active" and not own.holds
        is_resent = part is not None and same_dosing(own, part) and own.end == part.end
        if is_old or (is_resent and (self.state == "new" or (self.state == "active" and is_running))):
            staged.received.append((own, "ignored_replay" if is_old else "unchanged"))
            return
        taken = len(staged.received)
        self._change(part)
        if any(outcome == "stored" for _, outcome in staged.received[taken:]):
            self._keep_copy(part or own.changed(holds=()), staged.original("order", self.name))

    def rewrite(self, wanted: list[Order]) -> None:
        """Makes these its changes, under the ids that it has already."""
        links = self.links if self.staged.find("order", self.name) else []
        was_last = next((link.id for link in reversed(links) if link.status == "active"), None)
        ids: dict[str | None, str | None] = {None: links[0].replaces if links else None}
        for place, order in enumerate(wanted):
            own = order.changed(replaces=ids[order.replaces])
            if place and place >= len(links):
                ids[order.id] = self._append(own)
            else:
                ids[order.id] = links[place].id if links else self.name
                self._put(own.changed(id=ids[order.id]))
        for link in links[len(wanted) :]:
            self._put(link.changed(status="withdrawn"))
        self._hand_over(was_last)

    def _hand_over(self, was_last: str | None) -> None:
        """An order that replaced the last dosing, such as a renewal, replaces the one that is now the last."""
        links = self.links
        live = [link for link in links if link.status == "active"]
        if was_last is None or not live or live[-1].id == was_last:
            return
        for name, other in self.staged.orders_like(live[-1]).items():
            is_next = other.replaces and self.staged.original("order", other.replaces) == was_last
            if is_next and other.start > live[-1].start and all(name != link.id for link in links):
                self.staged.amend(other.changed(replaces=live[-1].id))

    def _change(self, part: Order | None) -> None:
        self._identify()
        links = self.links
        if self.is_outdated or self._is_stale(links, part):
            self.staged.received.append((links[-1], "ignored_replay"))
            self.staged.notes.append("Ignored: a later version of this order is stored.")
            return
        stated = self.update.effective_at
        now = stated if stated and stated > links[-1].start else self.now
        live = [link for link in links if link.status == "active"]
        if self.state == "void":
            for link in links:
                self._put(link.changed(status="withdrawn"))
        elif self.state in STOPS:
            end = min(now, part.end) if part and part.end else now
            # A dosing that the sender has as an order of its own outlasts this one.
            for link in reversed([link for link in live if not self._is_another_order(link)]):
                self._put(ended(link, end))
                if link.start < end:
                    break
        elif live:
            self._continue(live[-1], part, now, len(links))
            self._hand_over(live[-1].id)
        elif part is not None:
            self._put(self._paused(part.changed(id=links[0].id), now))

    def _continue(self, last: Order, part: Order | None, now: datetime, count: int) -> None:
        if part and part.repeats and self.place["dosage"] > 1 and part.start < now <= last.start and count == 1:
            # An added dosage that has yet to begin does not go back to the order's start.
            part = self._from_next_due(part, now)
        discharge = discharge_after(last, self.staged) if self.update.setting != "ward" else None
        if part and discharge and discharge <= part.start.timestamp():
            self._append(self._paused(part.changed(replaces=last.id), now))
        elif part is None or same_dosing(last, part, self.is_copy):
            order = last
            if part is not None:
                order = last.changed(end=part.end and max(part.end, last.start), unsure=part.unsure)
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
            # An order that turns out to be for another drug has renewed nothing.
            replaces = last.replaces if count > 1 or self.update.replaces or is_same_drug(last, part) else None
            self._put(self._paused(part.changed(id=last.id, start=start, replaces=replaces), now))
        else:
            start = part.start
            if start <= last.start:
                start = now if part.times_of_day or not last.repeats else first_due(last, now, self.zone)
            following = part.changed(start=start, replaces=last.id)
            if following.end and following.end <= start:
                self._put(ended(last, max(now, following.end)))
            else:
                self._put(self._paused(last, now))
                self._append(self._paused(following, now))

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
                    self.staged.store(self.staged.checked(link.changed(**dose._asdict())), self._provenance)

    def _is_stale(self, links: list[Order], part: Order | None) -> bool:
        # Another system's clock never keeps an order from stopping.
        interface = None if self.state in ("new", "active") else self.staged.interface
        stamps = (self.staged.stamp("order", str(link.id), interface) for link in links)
        stamp, newest = self.update.stamp, max(filter(None, stamps), default=None)
        if stamp and newest and newest - stamp >= SAME_STAMP:
            return True
        if stamp is None and any(self.staged.is_overtaken("order", str(link.id)) for link in links):
            return True
        is_newer = stamp is not None and (newest is None or stamp - newest >= SAME_STAMP)
        last = links[-1]
        if (
            is_newer
            and stamp
            and self.staged.versions("order", str(last.id))[-1].provenance.interface != self.staged.interface
        ):
            # Another interface has had the last word, so this must be later than what that did.
            changed_at = (last.start if len(links) > 1 else None, last.end, *(hold.start for hold in last.holds))
            is_newer = last.status == "active" and all(stamp > time for time in changed_at if time)
        if part is None or self.state not in ("new", "active") or (is_newer and self.state == "active"):
            return False

        def says_the_same(order: Order) -> bool:
            return same_dosing(order, part, self.is_copy) and order.end == part.end and order.status == "active"

        if says_the_same(last):
            was_held_elsewhere = (
                self.staged.versions("order", str(last.id))[-1].provenance.interface != self.staged.interface
            )
            return (self.state == "new" or was_held_elsewhere) and bool(last.holds)
        return any(map(says_the_same, self._versions(links)))

    def _versions(self, links: list[Order]) -> list[Any]:
        return [version.event for link in links for version in self.staged.versions("order", str(link.id))]

    def _is_another_order(self, link: Order) -> bool:
        copies = self.staged.copies_of("order", str(link.id))
        origins = (self.staged.origin("order", name) for name in (str(link.id), *copies))
        groups = {one.group for one in origins if one.interface == self.staged.interface and one.series is None}
        return bool(groups) and self.place["group"] not in groups

    def _paused(self, order: Order, now: datetime) -> Order:
        """The order with a hold open if it is held, and otherwise with none."""
        if self.state != "held":
            holds = [hold if hold.end else Hold(start=hold.start, end=max(now, hold.start)) for hold in order.holds]
        else:
            holds = [*order.holds, *([Hold(start=now)] if all(hold.end for hold in order.holds) else [])]
        return order.changed(holds=tuple(holds))

    def _append(self, order: Order) -> str:
        """Adds a new dosing to the series. Gives its id."""
        links = self.links
        first = self.staged.origin("order", str(links[0].id)).series or str(links[0].id)
        name = self.staged.next_change_id(first)
        order = self.staged.checked(order.changed(id=name, updated_at=self.update.stamp))
        twin = match_change(self.staged, order, first)
        self.staged.store(order, self.staged.provenance("supersedes", twin, **self.place | Place(series=first)))
        return name

    @property
    def _provenance(self) -> Provenance:
        return self.staged.provenance("supersedes", **(Place(said=self.place["said"]) if self.is_copy else self.place))

    def _put(self, order: Order) -> None:
        self.staged.store(self.staged.checked(order.changed(updated_at=self.update.stamp)), self._provenance)
