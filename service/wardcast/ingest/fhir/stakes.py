"""What a record lacks while a FHIR resource is not taken in. It reads what it can of a faulty one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.fhir.context import Context, Directory
from wardcast.ingest.fhir.documents import Entry, objects_in
from wardcast.ingest.fhir.observations import NOT_LABORATORY
from wardcast.ingest.fhir.products import product_of
from wardcast.ingest.fhir.resources import Concept, Medicated, Reference
from wardcast.ingest.products import Product
from wardcast.ingest.reconcile.identity import event_id
from wardcast.ingest.stakes import drug_at_stake, result_at_stake
from wardcast.ingest.vocabulary import Vocabulary
from wardcast.record.gaps import Gap
from wardcast.services.records.intake import Message, Reading

_MEDICATED = ("MedicationRequest", "MedicationAdministration", "MedicationStatement")
_DRUG_FIELDS = ("medicationCodeableConcept", "medicationReference", "contained")


class Stakes:
    def __init__(self, directory: Directory, message: Message, entries: Sequence[Entry]) -> None:
        self.directory, self.message, self.entries = directory, message, {entry.where: entry for entry in entries}

    def of(self, where: str | None) -> Iterator[tuple[str, Gap]]:
        for entry in self.entries.values() if where is None else filter(None, [self.entries.get(where)]):
            with suppress(InputError, ValidationError):
                patient_id = self.directory.patient_id(Reference.model_validate(entry.resource.get("subject")))
                yield from ((patient_id, gap) for gap in self.in_entry(entry))

    def in_entry(self, entry: Entry) -> list[Gap]:
        context, resource = Context(self.directory, Reading(self.message), entry), entry.resource

        def read(vocabulary: Vocabulary) -> Product:
            context.vocabulary = vocabulary
            return product_of(context, Medicated.model_validate({name: resource.get(name) for name in _DRUG_FIELDS}))

        if entry.type == "Observation":
            categories = {word for one in objects_in(resource.get("category")) for word in _concept(one).words}
            is_lab = "laboratory" in categories or categories.isdisjoint(NOT_LABORATORY)
            sample = [str(one.get("display")) for one in objects_in([resource.get("specimen")])]
            found = [
                result_at_stake(
                    context.vocabulary, _concept(part.get("code")).codings, sample, is_lab and _has_number(part)
                )
                for part in (resource, *objects_in(resource.get("component")))
            ]
        else:
            found = [drug_at_stake(context.vocabulary, read)] if entry.type in _MEDICATED else []
        meta = resource.get("meta")
        time = _time(context, resource.get("effectiveDateTime"))
        stamp = _time(context, meta.get("lastUpdated")) if isinstance(meta, dict) else None
        name = event_id(f"{entry.type}/", str(resource["id"])) if resource.get("id") else None
        return [gap._replace(time=time, sent_as=name, stamp=stamp) for gap in found if gap]


def _concept(content: Any) -> Concept:
    try:
        return Concept.model_validate(content)
    except ValidationError:
        return Concept()


def _has_number(part: dict[str, Any]) -> bool:
    return any(map(str.isdigit, str([part.get(name) for name in ("valueQuantity", "valueInteger", "valueString")])))


def _time(context: Context, text: Any) -> float | None:
    with suppress(InputError):
        if (time := context.time(str(text or ""), "")) and time <= context.received_at:
            return time.timestamp()
    return None
