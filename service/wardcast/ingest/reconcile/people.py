"""Demographics, body measurements and visits."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from wardcast.errors import InputError
from wardcast.record.events import Demographic, Encounter, Patient
from wardcast.record.units import spelling
from wardcast.services.records.recording import changes_facts
from wardcast.services.records.staging import SAME_STAMP, StagedRecord

ADMIT, DISCHARGE = ":admit", ":discharge"
HANDOVER = timedelta(days=1)
"""An open visit that began this long before another is assumed to be missing its discharge message."""
EXPIRED = frozenset([*map(str, range(20, 30)), "40", "41", "42", "EXP"])
"""The discharge dispositions that tell of a death, in HL7 v2 and in FHIR."""
_BODY_UNITS = {
    "weight": ("weight_kg", {"kg": 1.0, "g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237, "lbav": 0.45359237}),
    "height": ("height_cm", {"cm": 1.0, "m": 100.0, "in": 2.54, "ini": 2.54}),
}


def update_facts(facts: dict[str, Any], stamp: datetime | None, staged: StagedRecord) -> None:
    """Every message repeats the demographics, so a version is added only when they change."""
    said = staged.checked(Demographic(facts=Patient(**facts), updated_at=stamp or staged.arrival.at))
    if changes_facts(said, staged, staged.app.clock().timestamp()):
        staged.add(said)


def update_bed(bed: str | None, since: datetime, staged: StagedRecord) -> None:
    """A move gives the patient this bed, or none that is known."""
    if staged.facts(since.timestamp()).bed != bed:
        staged.add(Demographic(facts=Patient(bed=bed), at=since))


def update_death(has_died: bool, at: datetime | None, stamp: datetime | None, staged: StagedRecord) -> None:
    """With no time stated, a death is timed by the first message that tells of it."""
    now = staged.arrival.at
    is_dead = staged.facts(staged.app.clock().timestamp()).deceased_at is not None
    if has_died and at and at - timedelta(days=1) > now:
        now = staged.app.clock()  # a conversion's clock is far ahead, to admit shifted dates
        if at > now:
            raise InputError("The time of death is in the future. Check the date.")
    # A date alone is the end of that day, which may be still to come.
    if has_died != is_dead or (has_died and at and at <= now):
        update_facts({"deceased_at": min(at or stamp or now, now) if has_died else None}, stamp, staged)


def update_diagnosis(name: str, term: str | None, stamp: datetime | None, staged: StagedRecord) -> None:
    """Adds a condition to those of the patient, or with no term takes it back."""
    stored = staged.find("demographic", name)
    if term is not None:
        staged.add(Demographic(id=name, facts=Patient(), diagnosis=term, updated_at=stamp))
    elif stored is not None:
        staged.add(stored.changed(status="withdrawn", updated_at=stamp))


def update_indication(name: str, term: str | None, staged: StagedRecord) -> None:
    """Why an order is given. An indication that is stated of the patient outranks it."""
    if term is not None:
        staged.supersede(Demographic(id=name, facts=Patient(indication=term), diagnosis=term))
    elif stored := staged.find("demographic", name):
        staged.supersede(stored.changed(status="withdrawn"))


def update_measure(measure: str, event_id: str, fields: dict[str, Any], staged: StagedRecord) -> None:
    """A weight or a height, from the fields that a lab result would have."""
    name, factors = _BODY_UNITS[measure]
    value, factor = fields.get("value"), factors.get(spelling(fields.get("unit") or ""))
    about = {"id": event_id, "at": fields.get("collected_at"), "updated_at": fields.get("updated_at")}
    if fields["status"] == "withdrawn" or not isinstance(value, float):
        staged.add(Demographic(facts=Patient(), status="withdrawn", **about))
    elif factor is None:
        raise InputError(f"The unit of a {measure} is missing or not known. Use {next(iter(factors))}.")
    else:
        staged.add(Demographic(facts=Patient.model_validate({name: round(value * factor, 10)}), **about))


@dataclass(frozen=True)
class VisitUpdate:
    """Admissions, transfers and discharges of one visit."""

    id: str
    moves: list[Encounter]
    stamp: datetime | None
    is_whole: bool = False
    """If so, the visit's other moves on record are withdrawn."""

    def apply(self, staged: StagedRecord) -> None:
        moves = {str(move.id): staged.checked(move.changed(updated_at=self.stamp)) for move in self.moves}
        own = staged.by("encounter", "group", self.id)
        if self.is_whole:
            newest = max(filter(None, (staged.stamp("encounter", name) for name in own)), default=None)
            if self.stamp and newest and newest - self.stamp >= SAME_STAMP:
                staged.notes.append("Ignored: a later version of this visit is stored.")
                return
            gone = {name: move.changed(status="withdrawn", updated_at=self.stamp) for name, move in own.items()}
            moves = gone | moves
        for name, move in moves.items():
            if name not in own:
                staged.add(move, group=self.id, move=move.type)
            else:
                # A discharge overlapped by another visit is stored as a transfer; `resolve_overlaps` rechecks it.
                staged.add(move.changed(type=own[name].type))
        resolve_overlaps(staged, self.id)


def moves_of(staged: StagedRecord, visit_id: str | None, kind: str) -> list[Encounter]:
    """A visit's admission, transfers or discharge, withdrawn ones included; with no visit, those of all."""
    moves = staged.by("encounter", "group", visit_id) if visit_id else staged.by("encounter", "all")
    return [move for name, move in moves.items() if kind == (staged.origin("encounter", name).move or move.type)]


def move_id(visit_id: str, kind: str, at: datetime) -> str:
    return visit_id + {"admit": ADMIT, "discharge": DISCHARGE}.get(kind, f":{at.astimezone(UTC):%Y%m%dT%H%M%S}")


def cancel_move(
    visit_id: str | None, kind: str, at: datetime | None, stamp: datetime | None, staged: StagedRecord
) -> None:
    """Withdraw the visit's move of a kind: the transfer at that time, or else the latest.

    Without its admission, a visit has no transfers either.
    """
    moves = [
        move
        for move in moves_of(staged, visit_id, kind)
        if not (stamp and move.status == "active" and move.updated_at and move.updated_at - stamp > timedelta(0, 1))
    ]
    if not moves:
        staged.notes.append(f"No {kind} that this cancels is on record.")
        at = at if kind == "transfer" else stamp
        if visit_id and stamp and at and not staged.find("encounter", name := move_id(visit_id, kind, at)):
            # It may have overtaken what it cancels, which this version then outranks.
            fields = {"id": name, "type": kind, "at": at, "updated_at": stamp, "status": "withdrawn"}
            staged.add(Encounter.model_validate(fields), group=visit_id, move=kind)
        return
    if kind == "transfer":
        # A resend must not take the transfer before it too.
        cancelled = [move for move in moves if move.status != "active" and stamp and move.updated_at == stamp]
        moves = [move for move in moves if move.at == at] or cancelled or moves
    latest = max(moves, key=lambda move: (move.status == "active" and kind == "transfer", move.at))
    transfers = moves_of(staged, visit_id, "transfer") if kind == "admit" else []
    for move in (latest, *(move for move in transfers if move.at >= latest.at)):
        staged.supersede(move.changed(status="withdrawn", updated_at=stamp))
    resolve_overlaps(staged, staged.origin("encounter", str(latest.id)).group)


def resolve_overlaps(staged: StagedRecord, changed: str | None) -> None:
    """A discharge overlapped by another visit, as from emergency to a ward, becomes a transfer: monitoring goes on."""
    began, ended = dict[str, datetime](), dict[str, Encounter]()
    for name, move in staged.counted(staged.by("encounter", "all")).items():
        origin = staged.origin("encounter", name)
        if origin.group and move.status == "active" and origin.move == "admit":
            began[origin.group] = move.at
        elif origin.group and move.status == "active" and origin.move == "discharge":
            ended[origin.group] = move
    for visit, move in ended.items():
        is_within = changed in began and began[changed] <= move.at <= ended.get(changed, move).at
        if not (is_within or visit == changed or move.type == "transfer"):
            continue
        overlaps = visit in began and any(
            ended[other].at > move.at if other in ended else start >= began[visit] - HANDOVER
            for other, start in began.items()
            if other != visit and start <= move.at
        )
        if (kind := "transfer" if overlaps else "discharge") != move.type:
            staged.supersede(move.changed(type=kind))
