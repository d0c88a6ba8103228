"""Conditions, Procedures, and the reasons that other resources give."""

from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.diagnoses import procedure_of, term_of
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.products import product_of
from wardcast.ingest.fhir.resources import Concept, Condition, Medicated, Procedure, Reasoned
from wardcast.ingest.reconcile.people import update_diagnosis, update_indication
from wardcast.ingest.vocabulary import Coding
from wardcast.record import events
from wardcast.record.catalog import find_drugs, plain
from wardcast.record.conditions import states
from wardcast.services.records.intake import Reading, printable
from wardcast.services.records.staging import StagedRecord

NOT_PRESENT = frozenset(["inactive", "resolved", "refuted", "entered-in-error", "differential", "unconfirmed"])
NOT_PERFORMED = ("preparation", "not-done", "entered-in-error")
NO_RULE = "No rule asks about this, so it is not stored."


def read_condition(context: Context) -> None:
    condition = Condition.model_validate(context.entry.resource)
    statuses = (condition.clinical_status, condition.verification_status)
    words = {word.lower() for one in statuses for word in (one.words if isinstance(one, Concept) else [one])}
    is_present = words.isdisjoint(NOT_PRESENT) and not condition.abatement_date_time
    if (term := term_of(condition.code.codings)) is None:
        context.note(NO_RULE, "information")
    update = partial(
        update_diagnosis, context.event_id(condition), term if is_present else None, context.stamp(condition)
    )
    context.add_statement(condition.subject, update)


def read_procedure(context: Context) -> None:
    procedure = Procedure.model_validate(context.entry.resource)
    name, stamp, period = context.event_id(procedure), context.stamp(procedure), procedure.performed_period
    is_done, term = procedure.status not in NOT_PERFORMED, term_of(procedure.code.codings)
    code = procedure_of(procedure.code.codings)
    start = context.time(procedure.performed_date_time or period.start or period.end, "performed[x]") if code else None
    if code and start and is_done:
        end = context.time(period.end, "performedPeriod.end") if period.start else None
        event = events.Procedure(id=name, code=code, start=start, end=end, updated_at=stamp)
        context.add_statement(procedure.subject, partial(StagedRecord.add, event=event))
    elif code == "dialysis" and procedure.status == "in-progress":
        context.add_statement(procedure.subject, partial(update_diagnosis, name, code, stamp))
    elif code and is_done:
        raise InputError("The time is missing. Send performedDateTime or performedPeriod.")
    elif term and is_done and states(plain(term), "transplant"):
        context.add_statement(procedure.subject, partial(update_diagnosis, name, term, stamp))
    elif is_done:
        context.note(NO_RULE, "information")
    else:
        context.add_statement(procedure.subject, partial(_withdraw, name))


def _withdraw(name: str, staged: StagedRecord) -> None:
    for kind in ("procedure", "demographic"):
        if stored := staged.find(kind, name):
            staged.supersede(stored.changed(status="withdrawn"))


def read_reasons(context: Context) -> None:
    """An order's reasons are conditions of the patient. That of a potassium-sparing drug is their indication too."""
    if not ("reasonCode" in context.entry.resource or "reasonReference" in context.entry.resource):
        return
    try:
        resource = Reasoned.model_validate(context.entry.resource)
        referred = [(one, context.referred(one, Condition, resource)) for one in resource.reason_reference]
    except ValidationError:
        context.note("The reason cannot be read, and is ignored.")
        return
    reasons = [concept.codings for concept in resource.reason_code]
    reasons += [found.code.codings if found else [Coding(display=one.display)] for one, found in referred]
    name, terms = context.event_id(resource), list(dict.fromkeys(filter(None, map(term_of, reasons))))
    is_void = resource.status in ("entered-in-error", "draft")
    for place, term in enumerate(terms, 1):
        update = partial(update_diagnosis, f"{name}:reason:{place}", None if is_void else term, context.stamp(resource))
        context.add_statement(resource.subject, update, is_item=False)
    written = [printable(coding.display) for codings in reasons for coding in codings]
    stated = sorted(terms, key=lambda term: not states(plain(term), "heart_failure")) + list(filter(None, written))
    if stated and _spares_potassium(context):
        indication = stated[0] if resource.status in ("active", "on-hold", "unknown") else None
        context.add_statement(
            resource.subject, partial(update_indication, f"{name}:indication", indication), is_item=False
        )


def _spares_potassium(context: Context) -> bool:
    quiet = Context(context.directory, Reading(context.reading.message), context.entry)
    with suppress(InputError, ValidationError):
        product = product_of(quiet, Medicated.model_validate(context.entry.resource))
        return any("potassium_sparing" in drug.classes for drug in find_drugs(product.name))
    return False
