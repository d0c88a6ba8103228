"""Observations as lab results, weights and heights."""

from functools import partial
from typing import Any

from wardcast.ingest.code_map import BODY_MEASURES, HEMOLYSIS_INDEX
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.resources import Concept, Measured, Observation, Specimen
from wardcast.ingest.hemolysis import says_hemolysed
from wardcast.ingest.reconcile.people import update_measure
from wardcast.ingest.reconcile.results import ResultUpdate, withdraw_order
from wardcast.ingest.vocabulary import Vocabulary, split_unit
from wardcast.record.catalog import find_analyte
from wardcast.services.records.intake import Apply, Code
from wardcast.services.records.staging import Place

STATUSES = {
    "preliminary": "preliminary",
    "unknown": "preliminary",
    "final": "final",
    "amended": "corrected",
    "corrected": "corrected",
    "cancelled": "withdrawn",
    "entered-in-error": "withdrawn",
}
NOT_LABORATORY = frozenset(["vital-signs", "social-history", "survey", "imaging", "exam", "activity", "sdoh"])


def read_observation(context: Context) -> None:
    observation = Observation.model_validate(context.entry.resource)
    if observation.status == "registered":
        context.note("A registered Observation has no result yet, and is not stored.", "information")
        return
    specimen = context.referred(observation.specimen, Specimen, observation) or Specimen()
    about, name = _about(context, observation, specimen), context.event_id(observation)
    sample = [*specimen.type.words, observation.specimen.display]
    categories = {word for category in observation.category for word in category.words}
    is_lab = "laboratory" in categories or categories.isdisjoint(NOT_LABORATORY)

    parts: dict[str, Measured] = {f"{name}:{n}": part for n, part in enumerate(observation.component, 1)}
    if not (parts or observation.has_member) or _value(observation, "", None):
        parts = {name: observation} | parts
    changes: list[tuple[Apply, bool]] = []
    tests = [context.vocabulary.quiet().test(part.code.codings, sample).name for part in observation.component]
    for part_id, part in parts.items():
        unmapped: list[Code] = []
        vocabulary = Vocabulary(context.directory.app, context.directory.codes, unmapped)
        test = vocabulary.test(part.code.codings, sample)
        fields = about | _value(part, test.name, vocabulary)
        place = Place(group=None if part is observation else name, has_sender_id=bool(observation.id))
        if test.name in BODY_MEASURES:
            changes.append((partial(update_measure, test.name, part_id, fields), True))
        elif test.name != HEMOLYSIS_INDEX and (is_lab or find_analyte(test.name)):
            context.reading.unmapped += unmapped
            fields["hemolyzed"] |= says_hemolysed(_remarks(part))
            update = ResultUpdate(part_id, test, fields, place)
            as_component = partial(update.apply_as_component, tests.count(test.name) == 1)
            changes.append((update.apply if part is observation else as_component, True))
    if about["status"] == "withdrawn" and not observation.component:
        changes.append((partial(withdraw_order, Place(group=name), about["updated_at"]), not changes))
    for change, is_item in changes:
        context.add_statement(observation.subject, change, is_item)
    if not changes:
        context.note("This has no lab result, weight or height, and is not stored.", "information")


def note_hemolysis_index(context: Context) -> None:
    """An index marks the other results of its specimen, so these are read first."""
    resource = context.entry.resource
    # Most results are plain numbers, and are not read twice.
    has_words = any(name in resource for name in ("valueString", "valueCodeableConcept", "component"))
    if not has_words and context.directory.codes.hemolysis_index_limit is None:
        return
    observation = Observation.model_validate(resource)
    for part in (observation, *observation.component) if STATUSES.get(observation.status) != "withdrawn" else ():
        if context.vocabulary.shows_hemolysis(part.code.codings, _value(part, "", None).get("value")):
            context.directory.hemolysed.add(_sample_key(observation))


def _sample_key(observation: Observation) -> str:
    """A contained specimen's id means nothing outside its resource, and other patients' may have the same."""
    specimen, subject = observation.specimen.target, observation.subject
    if specimen and not specimen.startswith("#"):
        return specimen
    return f"{subject.target or subject.identifier} {specimen} {_collected(observation)}"


def _collected(observation: Observation) -> str:
    period = observation.effective_period
    times = (observation.effective_date_time, observation.effective_instant, period.start, period.end)
    return next(filter(None, (*times, *observation.effective_timing.event)), "")


def _about(context: Context, observation: Observation, specimen: Specimen) -> dict[str, Any]:
    drawn = specimen.collection.collected_date_time or specimen.collection.collected_period.start
    stated = _collected(observation)
    collected_at = context.time(stated if "T" in stated or not drawn else drawn, "effective[x]")
    issued = context.time(observation.issued, "issued", "end" if collected_at else "start")
    if collected_at and issued and "T" not in stated + drawn:
        collected_at = min(collected_at, issued)
    remarks = [note.text for note in (*observation.note, *specimen.note)] + [observation.comment]
    remarks += [word for condition in specimen.condition for word in condition.words]
    return {
        "status": STATUSES[observation.status],
        "collected_at": collected_at,
        "reported_at": issued if "T" in observation.issued else None,
        "updated_at": context.stamp(observation) or issued,
        "hemolyzed": says_hemolysed(remarks) or _sample_key(observation) in context.directory.hemolysed,
    }


def _value(part: Measured, analyte: str, vocabulary: Vocabulary | None) -> dict[str, Any]:
    """Empty if the part says nothing of a value."""
    quantity, span = part.value_quantity, part.value_range
    comparator = quantity.comparator if quantity else None
    if span and (span.low is None) != (span.high is None):
        quantity, comparator = span.low or span.high, ">=" if span.low else "<="
    value: Any = quantity.value if quantity and quantity.value is not None else part.value_integer
    if value is None:
        value = part.value_string or _words(part.value_codeable_concept) or None
    if value is None:
        reason = _words(part.data_absent_reason) or (span and "a range")
        return {"unreadable": reason} if reason else {}
    value, written = split_unit(value) if isinstance(value, str) else (value, "")
    # A value sent as text may have no unit of its own.
    limits = [limit for span in part.reference_range for limit in (span.low, span.high) if limit]
    spellings = [unit for one in ([quantity] if quantity else limits) for unit in (one.code, one.unit)]
    unit = vocabulary and vocabulary.unit(analyte, [written] if written else spellings)
    return {"value": value, "comparator": comparator, "unit": unit}


def _remarks(part: Measured) -> list[str]:
    meanings = part.interpretation if isinstance(part.interpretation, list) else [part.interpretation]
    return [part.value_string, *(word for one in (*meanings, part.data_absent_reason) for word in one.words)]


def _words(concept: Concept) -> str:
    return concept.text or next(iter(reversed(concept.words)), "")
