"""ADT: admissions, transfers, discharges, their cancellations, and merges."""

from datetime import UTC, datetime
from functools import partial
from typing import Literal

from wardcast.errors import InputError
from wardcast.ingest.hl7v2.context import Context
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.people import ADMIT, DISCHARGE, VisitUpdate, cancel_move, update_facts
from wardcast.record.events import Encounter
from wardcast.services.records.intake import printable
from wardcast.services.records.staging import StagedRecord

Move = Literal["admit", "transfer", "discharge"]

MOVES: dict[str, Move] = {"A01": "admit", "A06": "admit", "A02": "transfer", "A03": "discharge", "A07": "discharge"}
CANCELLATIONS = {"A11": "admit", "A12": "transfer", "A13": "discharge"}
EVENTS = (*MOVES, *CANCELLATIONS, "A04", "A05", "A08", "A28", "A31", "A40")
OUTPATIENT_CLASSES = ("O", "R", "P")
EMERGENCY_CLASS = "E"
_TIME_FIELDS = {"admit": 44, "discharge": 45}


def read_movement(context: Context, patient: Group, trigger: str, event: Segment) -> None:
    visit = patient.first("PV1")
    name = event_id(HL7_PREFIX, visit.get(19)) if visit.get(19) else None
    is_outpatient = visit.get(2) in OUTPATIENT_CLASSES
    if trigger == "A40":
        merged = context.identifier(patient.first("MRG"), 1)
        if merged != context.patient_id:
            context.reading.merges.append((merged, context.patient_id))
    elif trigger in CANCELLATIONS:
        context.add_statement(visit, partial(cancel_move, name, CANCELLATIONS[trigger], context.sent_at))
    elif trigger == "A08" and not is_outpatient:
        times = {ADMIT: context.time(visit, 44, date_is="start"), DISCHARGE: context.time(visit, 45, date_is="end")}
        context.add_statement(visit, partial(_update, name, times, printable(visit.get(3)), context.sent_at))
    elif trigger in MOVES:
        kind = MOVES[trigger]
        places = [(visit, _TIME_FIELDS[kind])] if trigger in ("A01", "A03") else []
        places += [(event, 6), (event, 2)]
        stated = [place for place in places if len(place[0].get(place[1])) > 8]
        if (at := context.time(*stated[0]) if stated else context.sent_at) is None:
            raise InputError("The time of the event is missing. Send it.", f"{event}-6")
        time_text = f"{at.astimezone(UTC):%Y%m%dT%H%M%S}"
        visit_id = name or f"{HL7_PREFIX}{time_text}"
        move_id = visit_id + {"admit": ADMIT, "discharge": DISCHARGE, "transfer": f":{time_text}"}[kind]
        ward = None if kind == "discharge" else printable(visit.get(3)) or None
        moved = VisitUpdate(visit_id, [Encounter(id=move_id, type=kind, at=at, ward=ward)], context.sent_at)
        may_be_no_stay = is_outpatient or (visit.get(2) == EMERGENCY_CLASS and name is not None)
        is_in_doubt = may_be_no_stay and trigger in ("A02", "A03")
        context.add_statement(visit, partial(_if_admitted, moved) if is_in_doubt else moved.apply)


def _if_admitted(visit: VisitUpdate, staged: StagedRecord) -> None:
    """Applies only to an admitted visit. The end of a clinic or emergency visit must not end a stay or home drugs."""
    if visit.id + ADMIT in staged.current("encounter"):
        visit.apply(staged)


def _update(
    name: str | None, times: dict[str, datetime | None], ward: str, stamp: datetime | None, staged: StagedRecord
) -> None:
    """An update corrects the times of a visit on record. It neither admits nor discharges anybody."""
    moves = staged.current("encounter")
    for suffix, at in times.items():
        move = moves.get(f"{name}{suffix}")
        if name and at and move and move.status == "active" and move.at != at:
            VisitUpdate(name, [move.changed(at=at)], stamp).apply(staged)
    own = [move for move_id, move in moves.items() if move_id.startswith(f"{name}:") and move.status == "active"]
    if ward and (name is None or (own and f"{name}{DISCHARGE}" not in {move.id for move in own})):
        update_facts({"ward": ward}, stamp, staged)
