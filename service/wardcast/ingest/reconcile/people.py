"""Demographics, body measurements and visits."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.reconcile.identity import interfaces_differ, minute
from wardcast.record.events import Demographic, Encounter, Patient
from wardcast.record.units import spelling
from wardcast.services.records.recording import changes_facts
from wardcast.services.records.staging import StagedRecord

ADMIT, DISCHARGE = ":admit", ":discharge"
HANDOVER = timedelta(days=1)
"""An open visit that began this long before another is assumed to be missing its discharge message."""
_BODY_UNITS = {
    "weight": ("weight_kg", {"kg": 1.0, "g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237, "lbav": 0.45359237}),
    "height": ("height_cm", {"cm": 1.0, "m": 100.0, "in": 2.54, "ini": 2.54}),
}


def update_facts(facts: dict[str, Any], stamp: datetime | None, staged: StagedRecord) -> None:
    """Every message repeats the demographics, so a version is added only when they change."""
    said = staged.checked(Demographic(facts=Patient(**facts), updated_at=stamp or staged.arrival.at))
    current = [*staged.current("demographic").values(), *staged.current("encounter").values()]
    if changes_facts(said, current, staged.app.clock().timestamp()):
        staged.add(said)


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
    """Admissions, transfers and discharges of one visit. Their ids start with the visit's id and a colon."""

    id: str
    moves: list[Encounter]
    stamp: datetime | None
    is_whole: bool = False
    """If so, the visit's other moves on record are withdrawn."""

    def apply(self, staged: StagedRecord) -> None:
        moves = {str(move.id): staged.checked(move.changed(updated_at=self.stamp)) for move in self.moves}
        own = {name: move for name, move in staged.current("encounter").items() if name.startswith(f"{self.id}:")}
        if self.is_whole:
            newest = max((move.updated_at for move in own.values() if move.updated_at), default=None)
            if self.stamp and newest and newest - self.stamp >= timedelta(milliseconds=1):
                staged.notes.append("Ignored: a later version of this visit is stored.")
                return
            gone = {name: move.changed(status="withdrawn", updated_at=self.stamp) for name, move in own.items()}
            moves = gone | moves
        for name, move in moves.items():
            # A discharge overlapped by another visit is stored as a transfer; `resolve_overlaps` rechecks it.
            is_same = name in own and name.endswith(DISCHARGE) and move.status == "active"
            if name not in own and _is_copy(staged, move):
                continue
            staged.add(move.changed(type=own[name].type) if is_same else move)
        resolve_overlaps(staged, self.id)


def cancel_move(visit_id: str | None, kind: str, stamp: datetime | None, staged: StagedRecord) -> None:
    """Withdraw the visit's latest move of a kind. Without its admission, a visit has no transfers either."""
    moves = {
        name: move.changed(id=name)
        for name, move in staged.current("encounter").items()
        if (visit_id is None or name.startswith(f"{visit_id}:"))
        and kind == ("discharge" if name.endswith(DISCHARGE) else move.type)
        and not (stamp and move.status == "active" and move.updated_at and move.updated_at - stamp > timedelta(0, 1))
    }
    if not moves:
        staged.notes.append(f"No {kind} that this cancels is on record.")
        return
    latest = max(moves.values(), key=lambda move: (move.status == "active" and kind == "transfer", move.at))
    for name, move in list(staged.current("encounter").items()):
        follows = kind == "admit" and move.at >= latest.at and name.startswith(f"{visit_id}:" if visit_id else "")
        if name == latest.id or (follows and move.type == "transfer"):
            staged.supersede(move.changed(id=name, status="withdrawn", updated_at=stamp))
    resolve_overlaps(staged, latest.id.rpartition(":")[0])


def resolve_overlaps(staged: StagedRecord, changed: str) -> None:
    """A discharge overlapped by another visit, as from emergency to a ward, becomes a transfer: monitoring goes on."""
    moves = {name: move for name, move in staged.current("encounter").items() if move.status == "active"}
    began = {name.removesuffix(ADMIT): move.at for name, move in moves.items() if name.endswith(ADMIT)}
    ended = {name.removesuffix(DISCHARGE): move for name, move in moves.items() if name.endswith(DISCHARGE)}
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


def _is_copy(staged: StagedRecord, move: Encounter) -> bool:
    """Whether another interface sent this move. A duplicate admission might never get its discharge."""
    return any(
        interfaces_differ(str(move.id), name)
        and (other.type, minute(other.at), other.status) == (move.type, minute(move.at), move.status)
        and move.ward in (None, other.ward)
        for name, other in staged.at("encounter", move.at).items()
    )
