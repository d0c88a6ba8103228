"""What a record lacks while a part of an HL7 v2 message is not taken in. It reads what it can of a faulty part."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from wardcast.errors import InputError
from wardcast.ingest.hl7v2.context import Context, order_name
from wardcast.ingest.hl7v2.results import ATTACHMENTS, PENDING, group_of, orders_in, sample_of
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.stakes import drug_at_stake, result_at_stake
from wardcast.record.gaps import Gap

_DRUG_FIELDS = {"RXE": 2, "RXO": 1, "RXA": 5, "RXC": 2}
_STOPS = ("DC", "CA", "HD", "RL")


class Stakes:
    def __init__(self, context: Context, patients: Sequence[tuple[str, Group]]) -> None:
        self.context, self.patients = context, patients

    def of(self, where: str | None) -> list[tuple[str, Gap]]:
        return self._by_part.get(where, [])

    @cached_property
    def _by_part(self) -> dict[str | None, list[tuple[str, Gap]]]:
        """An item is at stake with each part that holds it: the message, its patient, its order, and itself."""
        found: dict[str | None, list[tuple[str, Gap]]] = {}
        stamp = self.context.sent_at.timestamp() if self.context.sent_at else None
        for name, patient in self.patients:
            for parts, gap in (*self._results(patient), *self._drugs(patient)):
                for part in (None, *map(str, (patient[0], *parts))):
                    found.setdefault(part, []).append((name, gap._replace(stamp=stamp)))
        return found

    def _results(self, patient: Group) -> Iterator[tuple[Sequence[Segment], Gap]]:
        for order in orders_in(patient):
            request = order[0]
            for result in order.all("OBX"):
                if result.get(11).upper() in PENDING or result.get(2) in ATTACHMENTS:
                    continue
                is_number = any(map(str.isdigit, result.raw(5)[:12]))
                if gap := result_at_stake(
                    self.context.vocabulary, result.codings(3), sample_of(order, result), is_number
                ):
                    time = self._time(order.first("SPM"), 17) or self._time(result, 14) or self._time(request, 7)
                    yield (request, result), gap._replace(time=time, sent_as=group_of(request))

    def _drugs(self, patient: Group) -> Iterator[tuple[Sequence[Segment], Gap]]:
        control = holder = Segment("ORC", patient[0].delimiters, 0)
        for segment in patient:
            if segment.name == "ORC":
                control = holder = segment
            holder = segment if segment.name == "RXA" else holder
            if (field := _DRUG_FIELDS.get(segment.name)) and (
                gap := drug_at_stake(self.context.vocabulary, lambda known: known.product(segment.codings(field)))  # noqa: B023
            ):
                if holder.name == "RXA":
                    yield (control, holder), gap._replace(time=self._time(holder, 3))
                else:
                    yield (control,), gap._replace(sent_as=order_name(control))
        for order in patient.split("ORC"):
            if order[0].get(1) in _STOPS and not any(one.name in (*_DRUG_FIELDS, "OBR") for one in order):
                yield (order[0],), Gap("drug", sent_as=order_name(order[0]))

    def _time(self, segment: Segment, field: int) -> float | None:
        with suppress(InputError):
            if (time := self.context.time(segment, field)) and time <= self.context.reading.message.arrival.at:
                return time.timestamp()
        return None
