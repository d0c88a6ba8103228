"""Lab results. A correction or a withdrawal must reach its original, and a copy must not count twice."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.reconcile.identity import GENERATED_PREFIX, HL7_PREFIX, interfaces_differ, minute
from wardcast.ingest.vocabulary import Test
from wardcast.record.catalog import find_analyte
from wardcast.record.events import Lab
from wardcast.services.records.intake import printable
from wardcast.services.records.staging import SAME_STAMP, StagedRecord

ROUNDING = 0.012
"""Relative tolerance: two interfaces may report one result in different units, each rounded."""


@dataclass(frozen=True)
class ResultUpdate:
    """`fields` are a lab's. A withdrawal, or a confirmation with no value, may lack its time."""

    id: str
    test: Test
    fields: dict[str, Any]
    order: str | None = None
    """The id prefix shared by all results of its lab order."""
    confirms: bool = False
    is_stamped_on_sending: bool = False
    """True if `updated_at` is the time of sending, so that a resend is no evidence of a newer result."""

    def apply(self, staged: StagedRecord) -> None:
        fields = self._fields()
        staged.notes += [self.test.remark] if self.test.remark else []
        original = staged.current("lab").get(self.id) or self._original(staged, fields)
        if self.confirms or (fields["status"] == "withdrawn" and original):
            if original is None:
                raise InputError("This confirms a result that has not been received. Send it with its value.")
            status = "corrected" if self.confirms and original.status == "corrected" else fields["status"]
            if self.confirms and original.status == "withdrawn":
                return
            lab = original.changed(status=status, updated_at=fields.get("updated_at"))
        elif "collected_at" not in fields and original is None:
            if fields["status"] != "withdrawn":
                raise InputError("The time of collection is missing. Send it.")
            fields |= {"collected_at": staged.arrival.at}
            lab = Lab(id=self.id, **fields)
        else:
            known = {"id": original.id, "collected_at": original.collected_at} if original else {"id": self.id}
            lab = staged.checked(Lab(**known | fields))
        if original is not None:
            self._revise(staged, original, lab)
        elif not _is_copy(staged, lab):
            if lab.status == "withdrawn":
                staged.notes.append("No result that this withdraws is on record.")
            staged.add(lab)

    def _fields(self) -> dict[str, Any]:
        fields = {name: value for name, value in self.fields.items() if value is not None and value != ""}
        analyte, code = self.test.name, self.test.unmapped
        if isinstance(fields.get("value"), str):
            fields["value"] = printable(fields["value"]) or "no value"
        said = fields.pop("unreadable", None) or fields.get("value", "no value")
        if code and code.resembles:
            # The name resembles a modelled analyte, so the result counts as unreadable until the code is mapped.
            written = f"{fields.pop('comparator', '')}{said} {fields.pop('unit', '')}".strip()
            analyte, said = code.resembles, f"{written[:60]}, under the unmapped code {code.code}"
            fields.pop("value", None)
        if "value" not in fields or (isinstance(said, str) and find_analyte(analyte) and not re.search(r"\d", said)):
            fields |= {"value": None, "unreadable": printable(str(said)) or "no value"}
        return fields | {"analyte": analyte}

    def _original(self, staged: StagedRecord, fields: dict[str, Any]) -> Lab | None:
        """The result that this one revises, though its id differs."""
        status, time = fields["status"], fields.get("collected_at")
        revises = self.confirms or status in ("corrected", "withdrawn")
        if not revises and self.order is None:
            return None
        current = staged.current("lab") if self.order else staged.at("lab", time) if time else {}
        series = self.id.rpartition(":")[0] + ":"
        repeats = [lab for name, lab in current.items() if self.order and name.startswith(series)]
        if not revises:
            return repeats[0] if [lab.status for lab in repeats] == ["preliminary"] and status == "final" else None
        is_modelled = find_analyte(fields["analyte"]) is not None
        labs: list[Lab] = [lab.changed(id=name) for name, lab in current.items() if is_modelled and _is(lab, fields)]
        of_order = repeats or [lab for lab in labs if self.order and str(lab.id).startswith(self.order)]
        of_order = [lab for lab in of_order if _is_at(lab, time)] or of_order
        if len(of_order) > 1:
            raise InputError("This revises one of several results of its order. Send that result's time of collection.")
        if of_order:
            found: Lab = of_order[0]
            return found
        has_no_id = self.id.startswith(GENERATED_PREFIX)
        loose = [lab for lab in labs if _is_at(lab, time) and (has_no_id or interfaces_differ(self.id, str(lab.id)))]
        loose = [lab for lab in loose if lab.id not in staged.claimed and lab.status != "withdrawn"]
        if status == "withdrawn" and fields["value"] is not None:
            withdrawn = staged.checked(Lab(**fields | {"status": "final"})) if loose else None
            loose = [lab for lab in loose if withdrawn and _agree(lab, withdrawn)]
        if len(loose) > 1:
            staged.notes.append("Several results share this one's time, so none was changed. Withdraw the wrong one.")
        return loose[0] if len(loose) == 1 else None

    def _revise(self, staged: StagedRecord, original: Lab, lab: Lab) -> None:
        is_seen = any(version.digest == lab.digest for version in staged.versions("lab", str(lab.id)))
        was_revised, revises = (x.status in ("corrected", "withdrawn") for x in (original, lab))
        stamp, before = lab.updated_at, original.updated_at
        is_newer = stamp is not None and (before is None or stamp - before >= SAME_STAMP)
        if was_revised and not revises and (not is_newer or (is_seen and self.is_stamped_on_sending)):
            if before and not is_seen:
                staged.add(lab.changed(updated_at=min(stamp or before, before - SAME_STAMP)))
            else:
                staged.received.append((original, "ignored_replay"))
            staged.notes.append("Ignored: this result has since been corrected or withdrawn.")
        elif revises and not (was_revised or is_seen) and (lab.id != self.id or self.id.startswith(HL7_PREFIX)):
            # Whatever the senders' clocks say, a correction comes after what it corrects.
            staged.supersede(lab)
        else:
            staged.add(lab.changed(updated_at=None) if is_seen and self.is_stamped_on_sending else lab)


def withdraw_order(order: str, stamp: datetime | None, staged: StagedRecord) -> None:
    """Withdraws a cancelled order's results, except those updated after the cancellation."""
    for name, lab in list(staged.current("lab").items()):
        if name.startswith(order) and not (stamp and lab.updated_at and lab.updated_at - stamp >= SAME_STAMP):
            staged.supersede(lab.changed(status="withdrawn", updated_at=stamp))


def _is_copy(staged: StagedRecord, lab: Lab) -> bool:
    """Whether this result already arrived through another interface. It may have been corrected since."""
    if lab.status == "withdrawn":
        return False
    for name, other in staged.at("lab", lab.collected_at).items():
        if name in staged.claimed:
            continue
        if interfaces_differ(str(lab.id), name) and any(
            _agree(version, lab) for version in staged.versions("lab", name)
        ):
            staged.claimed.add(name)
            if other.status != "withdrawn" and _agree(other, lab):
                status = lab.status if other.status == "preliminary" else other.status
                other = other.changed(id=name, status=status, hemolyzed=other.hemolyzed or lab.hemolyzed)
            staged.supersede(other)
            return True
    return False


def _is(lab: Lab, fields: dict[str, Any]) -> bool:
    return (find_analyte(lab.analyte) or lab.analyte) == (find_analyte(fields["analyte"]) or fields["analyte"])


def _is_at(lab: Lab, time: datetime | None) -> bool:
    return time is not None and minute(lab.collected_at) == minute(time)


def _agree(one: Lab, other: Lab) -> bool:
    if not _is(one, {"analyte": other.analyte}) or one.comparator != other.comparator:
        return False
    analyte = find_analyte(one.analyte)
    if analyte is None or not (isinstance(one.value, float) and isinstance(other.value, float)):
        return one.value == other.value
    factors = analyte.factor(one.unit) or 0, analyte.factor(other.unit) or 0
    tolerance = 1e-9 if factors[0] == factors[1] else ROUNDING
    return math.isclose(one.value * factors[0], other.value * factors[1], rel_tol=tolerance)
