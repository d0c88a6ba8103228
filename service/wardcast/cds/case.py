"""The patient in one hook call: stored events, merged with the EHR's data and the draft orders. Nothing is stored."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from wardcast.cds.prefetch import Gathered, gather
from wardcast.cds.protocol import Call
from wardcast.errors import InputError
from wardcast.ingest.fhir.context import Context, Directory
from wardcast.ingest.fhir.documents import Entry, unpack
from wardcast.ingest.fhir.medications import read_draft, read_request
from wardcast.ingest.fhir.reading import READERS, in_order, located, look_ahead, read_entry
from wardcast.ingest.fhir.resources import About, Reference
from wardcast.ingest.fhir.stakes import Stakes
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.products import NAMELESS_DRUG
from wardcast.ingest.reconcile.orders import OrderUpdate
from wardcast.record.catalog import Drug, find_drugs
from wardcast.record.timeline import Timeline
from wardcast.services.alerts import cards
from wardcast.services.context import Principal
from wardcast.services.forecasts.assessing import at_present
from wardcast.services.records import intake
from wardcast.services.records.history import EventHistory
from wardcast.services.records.intake import Reading
from wardcast.services.records.staging import StagedRecord

MOST_DRAFTS = 100
LONG_PAST = timedelta(days=90)
_STORED_AS = {"observations": "lab", "medicationRequests": "order"}
# The EHR sends an order's current state, so it may duplicate a stored order of any age.
_READERS = READERS | {"MedicationRequest": partial(read_request, copies_within=timedelta.max)}


class PreconditionError(Exception):
    """Data that the call needs is unavailable."""


class Draft(NamedTuple):
    entry: Entry
    order: OrderUpdate
    is_selected: bool

    @property
    def drugs(self) -> tuple[Drug, ...]:
        return find_drugs(self.order.product.name) if self.order.product else ()


class HookCase:
    def __init__(self, interfaces: Interfaces, caller: Principal, call: Call) -> None:
        self.app, self.call = interfaces.app, call
        self.gaps: list[str] = []
        """Parts of the record that could not be read and may affect the assessment."""
        self.draft_gaps: list[str] = []
        self.assumptions: list[str] = []
        self._reading = Reading(interfaces.message("fhir", caller, b""))

        gathered, drafted = gather(interfaces, caller, call), self._drafted()
        self._directory = Directory(self.app, interfaces.codes, [*gathered.entries, *drafted])
        self.patient_id = self._patient_id()
        self.known = cards.stored_patient(self.app, self.patient_id)
        self.gaps += [
            f"The EHR's {key} could not all be retrieved: {why}." for key, why in self._missing(gathered).items()
        ]
        self._merge(gathered.entries)
        self.drafts = [draft for entry in drafted if (draft := self._draft(entry))]

    def timeline(self, orders: Sequence[OrderUpdate] = ()) -> Timeline:
        """The timeline as it would be if these draft orders were signed."""
        history = self.known.history
        if orders:
            staged = self._staged(history := EventHistory(history.versions, history.gaps))
            for order in orders:
                order.apply(staged)
        return at_present(history.record(self.app.settings.timezone), self._reading.message.arrival.at.timestamp())

    def _patient_id(self) -> str:
        """If the site keys patients by identifier, an unresolved FHIR id is refused: it may be another patient's."""
        try:
            return self._directory.patient_id(Reference(reference=f"Patient/{self.call.context.patient_id}"))
        except (InputError, ValidationError):
            raise PreconditionError(
                "The patient cannot be identified. Send prefetch.patient, with the identifier that the code map names."
            ) from None

    def _missing(self, gathered: Gathered) -> dict[str, str]:
        """By prefetch key, why data is missing that the stored record cannot supply. Raises if no result is left."""
        events = [event for event in self.known.history.current() if event.status != "withdrawn"]
        lacking = {key for key, kind in _STORED_AS.items() if all(event.kind != kind for event in events)}
        # An EHR omits a prefetch key when that search fails. With no prefetch at all, the stored record is used.
        expected = lacking if self.call.prefetch else set()
        unsent = [key for key in gathered.absent if self.known.alias is None or key in expected]
        missing = dict.fromkeys(unsent, "it was not sent") | gathered.failed
        if "observations" in lacking & missing.keys() and all(one.type != "Observation" for one in gathered.entries):
            causes = "; ".join(f"prefetch.{key}: {why}" for key, why in missing.items())
            raise PreconditionError(
                f"This patient has no stored results, and their data is unavailable. {causes}. Send the prefetch "
                "that GET /cds-services asks for, or a fhirServer that is in WARDCAST_CDS_FHIR_SERVERS."
            )
        return missing

    def _staged(self, history: EventHistory) -> StagedRecord:
        return StagedRecord(
            self.app, history, self.known.alias.key if self.known.alias else 0, self._reading.message.arrival
        )

    def _drafted(self) -> list[Entry]:
        if self.call.hook == "patient-view":
            return []
        if self.call.context.draft_orders is None:
            raise InputError("This hook needs the draft orders. Send their Bundle.", "context.draftOrders")
        entries = list(unpack(self.call.context.draft_orders, "context.draftOrders"))
        if len(entries) > MOST_DRAFTS:
            raise InputError(f"A call may have {MOST_DRAFTS} draft orders.", "context.draftOrders")
        return entries

    def _merge(self, entries: list[Entry]) -> None:
        """A resource that cannot be read is left out, and the cards say so."""
        if not entries:
            return
        reading, staged = self._reading, self._staged(self.known.history)
        look_ahead(self._directory, reading, entries)
        for entry in in_order([entry for entry in entries if entry.type in _READERS]):
            reading.statements.clear()
            reading.unmapped.clear()
            faults = []
            try:
                read_entry(self._directory, reading, entry, _READERS)
            except InputError as error:
                faults.append(error)
            for statement in reading.statements:
                self._check_patient(statement.patient_id, entry)
                try:
                    intake.apply(statement, staged)
                except InputError as error:
                    faults.append(error)
            if entry.type == "Observation" and (nameless := [c for c in reading.unmapped if not c.display]):
                faults.append(InputError(f"Its code {nameless[0]} is not mapped, and has no name."))
            if faults and self._may_matter(entry):
                self.gaps.append(f"{next(iter(entry.names), entry.type)} could not be read: {faults[0]}")
        self.assumptions = [note.text for note in reading.notes if note.is_assumption]

    def _may_matter(self, entry: Entry) -> bool:
        """Whether an unreadable resource may matter. It does not if it is clearly old, or holds nothing modelled."""
        context = Context(self._directory, Reading(self._reading.message), entry)
        with suppress(InputError, ValidationError):
            time = context.time(str(entry.resource.get("effectiveDateTime") or ""), "")
            if time and context.received_at - time > LONG_PAST:
                return False
        return entry.type == "Patient" or bool(Stakes(self._directory, self._reading.message, ()).in_entry(entry))

    def _draft(self, entry: Entry) -> Draft | None:
        if entry.type != "MedicationRequest":
            return None
        reading = Reading(self._reading.message)
        selections = {Reference(reference=name).target for name in self.call.context.selections or ()}
        names = {*entry.names, str(entry.resource.get("id"))} if entry.names else selections
        is_selected = self.call.hook == "order-sign" or not selections or not selections.isdisjoint(names)
        with located(entry):
            subject = About.model_validate(entry.resource).subject
            if subject.target not in ("", f"Patient/{self.call.context.patient_id}"):
                self._check_patient(self._directory.patient_id(subject), entry)
        try:
            with located(entry):
                order = read_draft(Context(self._directory, reading, entry))
                order.apply(self._staged(EventHistory(self.known.history.versions)))
        except InputError as error:
            if self._may_matter(entry):
                self.draft_gaps.append(f"A draft order could not be read, and is not assessed: {error}")
            return None
        self.assumptions += [note.text for note in reading.notes]
        if order.product and order.product.name.startswith(NAMELESS_DRUG):
            self.draft_gaps.append(f"A draft has the {order.product.name} and no name, so it is not assessed.")
        return Draft(entry, order, is_selected)

    def _check_patient(self, patient_id: str, entry: Entry) -> None:
        if patient_id != self.patient_id:
            raise InputError("This is about another patient than context.patientId. Send one patient's.", entry.where)
