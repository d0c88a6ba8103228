"""Diagnoses in DG1, and procedures in PR1."""

from datetime import UTC, timedelta
from functools import partial

from wardcast.errors import InputError
from wardcast.ingest.diagnoses import procedure_of, term_of
from wardcast.ingest.hl7v2.context import Context
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.people import update_diagnosis
from wardcast.ingest.vocabulary import Coding
from wardcast.record.events import Procedure
from wardcast.services.records.staging import StagedRecord

DELETE = "D"


def read_conditions(context: Context, patient: Group) -> None:
    for diagnosis in patient.all("DG1"):
        if term := term_of(_codings(diagnosis)):
            name = event_id(HL7_PREFIX, "diagnosis", diagnosis.get(3) or term)
            stated = None if diagnosis.get(21) == DELETE else term
            context.add_statement(diagnosis, partial(update_diagnosis, name, stated, context.sent_at), is_item=False)
    for procedure in patient.all("PR1"):
        with context.part(procedure):
            _read_procedure(context, procedure)


def _read_procedure(context: Context, segment: Segment) -> None:
    if (code := procedure_of(_codings(segment))) is None:
        return
    if (start := context.time(segment, 5)) is None:
        raise InputError("The time of the procedure is missing. Send it.", f"{segment}-5")
    minutes = context.number(segment, 7)
    procedure = Procedure(
        id=event_id(HL7_PREFIX, code, f"{start.astimezone(UTC):%Y%m%dT%H%M%S}"),
        code=code,
        start=start,
        end=start + timedelta(minutes=min(minutes, 1e6)) if minutes else None,
        status="withdrawn" if segment.get(20) == DELETE else "active",
        updated_at=context.sent_at,
    )
    context.add_statement(segment, partial(StagedRecord.add, event=procedure))


def _codings(segment: Segment) -> list[Coding]:
    """Before version 2.3, the coding method and the description had fields of their own."""
    return [
        *(one._replace(system=one.system or segment.get(2)) for one in segment.codings(3)),
        Coding(display=segment.get(4)),
    ]
