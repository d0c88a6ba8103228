"""ADT: admissions, transfers, discharges, their cancellations, and merges."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from wardcast.errors import InputError
from wardcast.ingest.hl7v2.context import Context
from wardcast.ingest.hl7v2.segments import Group, Segment
from wardcast.ingest.reconcile.identity import HL7_PREFIX, event_id
from wardcast.ingest.reconcile.people import (
    EXPIRED,
    VisitUpdate,
    cancel_move,
    move_id,
    moves_of,
    update_bed,
    update_death,
    update_facts,
)
from wardcast.record.events import Encounter
from wardcast.services.records.intake import Merge, printable
from wardcast.services.records.staging import StagedRecord

Move = Literal["admit", "transfer", "discharge"]

MOVES: dict[str, Move] = {"A01": "admit", "A06": "admit", "A02": "transfer", "A03": "discharge", "A07": "discharge"}
CANCELLATIONS = {"A11": "admit", "A12": "transfer", "A13": "discharge"}
UPDATES = ("A08", "A31")
MERGES = ("A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47")
"""Those that join two patients, or change a patient's id. Either way, the old id leads to the new one."""
ACCOUNT_CHANGES = ("A35", "A41", "A42", "A49", "A50", "A51")
EVENTS = (*MOVES, *CANCELLATIONS, *UPDATES, *MERGES, *ACCOUNT_CHANGES, "A04", "A05", "A28")
OUTPATIENT_CLASSES = ("O", "R", "P")
EMERGENCY_CLASS = "E"
_TIME_FIELDS = {"admit": 44, "discharge": 45}


def read_movement(context: Context, patient: Group, trigger: str, event: Segment) -> None:
    visit = patient.first("PV1")
    name = event_id(HL7_PREFIX, visit.get(19)) if visit.get(19) else None
    is_outpatient = visit.get(2) in OUTPATIENT_CLASSES
    if trigger in MERGES:
        survivor = context.reading.numbers[context.patient_id]
        kept = [number.qualified for number in (survivor, *survivor.others)]
        for merge in patient.all("MRG") or [patient.first("MRG")]:
            with context.part(merge):
                merged = context.identifier(merge, 1 if merge.get(1) or not merge.get(4) else 4, but=kept)
                context.reading.merges.append(Merge(str(merge), merged, context.patient_id))
    elif trigger in CANCELLATIONS:
        occurred = None
        with suppress(InputError):
            occurred = context.time(event, 6) if trigger == "A12" and len(event.get(6)) > 8 else None
        context.add_statement(visit, partial(cancel_move, name, CANCELLATIONS[trigger], occurred, context.sent_at))
    elif trigger == "A08" and not is_outpatient:
        times = {"admit": context.time(visit, 44, date_is="start"), "discharge": context.time(visit, 45, date_is="end")}
        context.add_statement(visit, partial(_update, name, times, _place(visit), context.sent_at))
    elif trigger in MOVES:
        kind = MOVES[trigger]
        places = [(visit, _TIME_FIELDS[kind])] if trigger in ("A01", "A03") else []
        places += [(event, 6), (event, 2)]
        stated = [place for place in places if len(place[0].get(place[1])) > 8]
        if (at := context.time(*stated[0]) if stated else context.sent_at) is None:
            raise InputError("The time of the event is missing. Send it.", f"{event}-6")
        visit_id = name or f"{HL7_PREFIX}{at.astimezone(UTC):%Y%m%dT%H%M%S}"
        ward = None if kind == "discharge" else printable(visit.get(3)) or None
        move = Encounter(id=move_id(visit_id, kind, at), type=kind, at=at, ward=ward)
        moved = VisitUpdate(visit_id, [move], context.sent_at)
        may_be_no_stay = is_outpatient or (visit.get(2) == EMERGENCY_CLASS and name is not None)
        is_in_doubt = may_be_no_stay and trigger in ("A02", "A03")
        context.add_statement(visit, partial(_if_admitted, moved) if is_in_doubt else moved.apply)
        if kind != "discharge" and visit.get(3) and not is_outpatient:
            context.add_statement(visit, partial(update_bed, _place(visit)["bed"], at), is_item=False)


def read_death(context: Context, patient: Group, trigger: str) -> None:
    """Any message may tell of a death. Only an update of the patient takes one back, as others may be out of date."""
    person, visit = patient[0], patient.first("PV1")
    has_expired = trigger == "A03" and visit.get(36).upper() in EXPIRED
    if person.get(30).upper() == "N":
        if trigger in (*UPDATES, "A13"):
            context.add_statement(person, partial(update_death, False, None, context.sent_at), is_item=False)
    elif person.get(30).upper() == "Y" or person.get(29) or has_expired:
        try:
            died = context.time(person, 29, date_is="end") or (context.time(visit, 45) if has_expired else None)
        except InputError as error:
            context.note(person, f"The time of death is ignored. {error}")
            if person.get(30).upper() != "Y" and not has_expired:
                return
            died = None
        context.add_statement(person, partial(update_death, True, died, context.sent_at))


def _place(visit: Segment) -> dict[str, str | None]:
    """PV1-3 has the ward, the room and the bed."""
    bed = printable("-".join(filter(None, (visit.get(3, 2), visit.get(3, 3)))))
    return {"ward": printable(visit.get(3)), "bed": bed or None}


def _if_admitted(visit: VisitUpdate, staged: StagedRecord) -> None:
    """Applies only to an admitted visit. The end of a clinic or emergency visit must not end a stay or home drugs."""
    if moves_of(staged, visit.id, "admit"):
        visit.apply(staged)


def _update(
    name: str | None,
    times: dict[str, datetime | None],
    place: dict[str, str | None],
    stamp: datetime | None,
    staged: StagedRecord,
) -> None:
    """An update corrects the times of a visit on record. It neither admits nor discharges anybody."""
    own = {
        kind: [move for move in moves_of(staged, name, kind) if move.status == "active"] if name else []
        for kind in ("admit", "transfer", "discharge")
    }
    for kind, at in times.items():
        for move in own[kind]:
            if name and at and move.at != at:
                VisitUpdate(name, [move.changed(at=at)], stamp).apply(staged)
    if place["ward"] and (name is None or (any(own.values()) and not own["discharge"])):
        update_facts(place if place["bed"] else {"ward": place["ward"]}, stamp, staged)
