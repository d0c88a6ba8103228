"""Lab results from messages. A correction or a withdrawal must reach its original, though its id may differ."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from wardcast.errors import InputError
from wardcast.ingest.reconcile.order_numbers import is_of
from wardcast.ingest.vocabulary import Test
from wardcast.record.catalog import find_analyte
from wardcast.record.events import Lab, time_of
from wardcast.record.likeness import minute, same_result, tested
from wardcast.record.versions import standing
from wardcast.services.records.intake import UnreadableResultError, printable
from wardcast.services.records.lookup import MOST_NEAR
from wardcast.services.records.staging import SAME_STAMP, Place, StagedRecord

REVISIONS = ("corrected", "withdrawn")
SAME_SAMPLE_WITHIN = timedelta(hours=1)
MOVED_WITHIN = timedelta(days=1)
ONE_OF_SEVERAL = "This revises one of several results of its order. Send that result's order number and time."


@dataclass(frozen=True)
class ResultUpdate:
    """`fields` are a lab's. A withdrawal, or a confirmation with no value, may lack its time."""

    id: str
    test: Test
    fields: dict[str, Any]
    place: Place = field(default_factory=Place)
    confirms: bool = False
    is_stamped_on_sending: bool = False
    """True if `updated_at` is the time of sending, so that a resend is no evidence of a newer result."""
    may_share_id: bool = False
    """True if another result may have been given this id, so that another value is no new version."""

    def apply(self, staged: StagedRecord) -> None:
        fields = self._fields()
        replace(self, id=self._own_id(staged, fields))._store(staged, fields)

    def apply_as_component(self, is_only_one: bool, staged: StagedRecord) -> None:
        """A panel's id for a result has its place, which may change. `is_only_one` if no other has the same test."""
        fields = self._fields()
        test, panel = tested(fields["analyte"]), _results_of(staged, self.place)
        same = [name for name, lab in panel.items() if tested(lab.analyte) == test and is_only_one]
        stored, unused = staged.sharing_id("lab", self.id)
        # A result under a code that was not mapped yet has another name, or no value.
        labs = (staged.find("lab", name) for name in stored)
        free = [lab.id for lab in labs if find_analyte(lab.analyte) in (None, test) or lab.value is None]
        replace(self, id=same[0] if len(same) == 1 else [*free, unused][0])._store(staged, fields)

    def _own_id(self, staged: StagedRecord, fields: dict[str, Any]) -> str:
        """Results of two laboratories, samples or unnumbered orders may have been given one id."""
        stored, unused = staged.sharing_id("lab", self.id)
        names = [name for name in stored if is_of(staged, "lab", name, self.place)] or self._renumbered(staged, fields)
        if not (names or self.place.get("group")) and len(stored) == 1 and fields["status"] in REVISIONS:
            names = stored  # with no order number, a laboratory's system may correct what a device has sent
        if len(names) < 2 and not self.may_share_id:
            return names[0] if names else unused
        reports: dict[str, list[Any]] = {name: [one.event for one in staged.versions("lab", name)] for name in names}
        if same := [name for name in names if any(lab.value == fields["value"] for lab in reports[name])]:
            return same[0]
        if not (self.confirms or fields["status"] in REVISIONS):
            reported = {name: {lab.status for lab in reports[name] if lab.value is not None} for name in names}
            names = [name for name in names if fields["status"] not in reported[name]]
        elif len(names) > 1:
            raise InputError(ONE_OF_SEVERAL)
        return names[0] if len(names) == 1 else unused

    def _renumbered(self, staged: StagedRecord, fields: dict[str, Any]) -> list[str]:
        """The results of this test and time that came under the order's other number."""
        if not (self.place.get("series") and "collected_at" in fields):
            return []
        found = []
        for name in staged.near(Lab(analyte=fields["analyte"], collected_at=fields["collected_at"])):
            origins = [version.provenance for version in staged.versions("lab", name)]
            is_sibling = any(one.group == self.place["group"] and one.series != self.place["series"] for one in origins)
            is_numbered_otherwise = origins[0].numbers and origins[0].group != self.place["group"]
            if is_numbered_otherwise and not is_sibling and is_of(staged, "lab", name, self.place):
                found.append(name)
        return found

    def _store(self, staged: StagedRecord, fields: dict[str, Any]) -> None:
        staged.notes += [self.test.remark] if self.test.remark else []
        self._reclaim_correction(staged, fields)
        original = staged.find("lab", self.id) or self._original(staged, fields)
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
            lab = self._checked(staged, Lab(**known | fields), original)
        if original is not None:
            self._revise(staged, original, lab)
            return
        staged.add(lab, **self.place)
        if lab.status == "withdrawn" and staged.original("lab", self.id) == self.id:
            staged.notes.append("No result that this withdraws is on record.")

    def _reclaim_correction(self, staged: StagedRecord, report: dict[str, Any]) -> None:
        """If this report's correction overtook it, and was taken to move another sample of its order, undoes that."""
        series, stamp, time = self.place.get("series"), report.get("updated_at"), report.get("collected_at")
        if not (series and stamp) or report["status"] in REVISIONS or staged.versions("lab", self.id):
            return
        for name in staged.history.ids_by("lab", "series", series, MOST_NEAR):
            lab, versions = staged.find("lab", name), staged.versions("lab", name)
            is_its_revision = lab.status in REVISIONS and lab.collected_at == time and stamp < (lab.updated_at or stamp)
            others = [version for version in versions if time_of(version.event) != time]
            if is_its_revision and others and is_of(staged, "lab", name, self.place):
                staged.supersede(standing(others).event)
                staged.add(lab.changed(id=self.id), **self.place)
                return

    def _checked(self, staged: StagedRecord, lab: Lab, original: Lab | None) -> Lab:
        try:
            checked: Lab = staged.checked(lab)
        except InputError as error:
            if original is not None or error.field not in ("value", "unit", "comparator"):
                raise
            said = f"{lab.comparator or ''}{lab.value} {lab.unit or ''}"
            unreadable = lab.changed(value=None, unit=None, comparator=None, unreadable=printable(said))
            raise UnreadableResultError(error, lambda record: record.add(unreadable, **self.place)) from None
        return checked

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
        """The sender's own result that this one revises, though its id differs."""
        status, time, series = fields["status"], fields.get("collected_at"), self.place.get("series")
        names = staged.history.ids_by("lab", "series", series, MOST_NEAR) if series else []
        repeats: list[Lab] = [staged.find("lab", name) for name in names if is_of(staged, "lab", name, self.place)]
        if not (self.confirms or status in REVISIONS):
            if len(repeats) != 1 or not _may_be_sample(repeats[0], fields):
                return None
            is_confirmed = (repeats[0].status, status) == ("preliminary", "final")
            return repeats[0] if is_confirmed or _overtook(staged, repeats[0], fields) else None
        analyte = find_analyte(fields["analyte"])
        of_order = list(_results_of(staged, self.place).values()) if series else []
        alike = repeats or [lab for lab in of_order if tested(lab.analyte) == analyte]
        found = [lab for lab in alike if _may_be_sample(lab, fields, is_revision=True)]
        if alike and not found:
            staged.notes.append("This order's other results are from other times, and stay. Withdraw any wrong one.")
        found = [lab for lab in found if _is_at(lab, time)] or found
        if len(found) > 1:
            raise InputError(ONE_OF_SEVERAL)
        if found or time is None or (self.place.get("has_sender_id", True) and not self.confirms):
            return found[0] if found else None
        near = staged.counted(staged.near(Lab(analyte=fields["analyte"], collected_at=time))).values()
        found = [lab for lab in near if tested(lab.analyte) == analyte and lab.status != "withdrawn"]
        if self.confirms and self.place.get("has_sender_id", True):
            found = [lab for lab in found if not staged.has_sent("lab", str(lab.id))]
        if found and status == "withdrawn" and fields["value"] is not None:
            withdrawn = staged.checked(Lab(**fields | {"status": "final"}))
            found = [lab for lab in found if same_result(lab, withdrawn)]
        if len(found) > 1:
            staged.notes.append("Several results share this one's time, so none was changed. Withdraw the wrong one.")
        return found[0] if len(found) == 1 else None

    def _revise(self, staged: StagedRecord, original: Lab, lab: Lab) -> None:
        is_seen = any(version.event.digest == lab.digest for version in staged.versions("lab", str(lab.id)))
        was_revised, revises = (x.status in REVISIONS for x in (original, lab))
        stamp, before = lab.updated_at, staged.stamp("lab", str(lab.id))
        is_newer = stamp is not None and (before is None or stamp - before >= SAME_STAMP)
        is_ours = staged.versions("lab", str(lab.id))[-1].provenance.interface == staged.interface
        is_resent = is_seen and (self.is_stamped_on_sending or not is_ours)
        if was_revised and not revises and (not is_newer or is_resent):
            if is_seen:
                staged.received.append((original, "ignored_replay"))
            else:
                staged.receive(lab, staged.provenance("superseded"))
            staged.notes.append("Ignored: this result has since been corrected or withdrawn.")
        elif revises and not (was_revised or is_seen) and (lab.id != self.id or staged.interface == "hl7v2"):
            # Whatever the senders' clocks say, a correction comes after what it corrects.
            staged.supersede(lab, **self.place)
        elif is_resent and is_newer and self.is_stamped_on_sending and _goes_back(original, lab):
            raise InputError("This may be a resend, or a change back to an earlier value. Send it with its OBR-22.")
        else:
            staged.add(lab.changed(updated_at=None) if is_resent else lab, **self.place)


def withdraw_order(
    order: Place, stamp: datetime | None, staged: StagedRecord, tests: Collection[str] = (), but: Collection[str] = ()
) -> None:
    """Withdraws a cancelled order's results, or those of `tests`, except `but` and any updated since."""
    for name, lab in _results_of(staged, order).items():
        newest, numbers = staged.stamp("lab", name), (*staged.origin("lab", name).numbers, *order.get("numbers", ()))
        # A test that was added to the same sample has a placer number of its own.
        is_another = name in but or len({each.number for each in numbers if each.role == "placer"}) > 1
        is_meant = not is_another and (not tests or tested(lab.analyte) in map(tested, tests))
        if is_meant and not (stamp and newest and newest - stamp >= SAME_STAMP):
            staged.supersede(lab.changed(status="withdrawn", updated_at=stamp))


def _results_of(staged: StagedRecord, order: Place) -> dict[str, Lab]:
    grouped = staged.by("lab", "group", order.get("group"))
    return {name: lab for name, lab in grouped.items() if is_of(staged, "lab", name, order)}


def _goes_back(stored: Lab, lab: Lab) -> bool:
    """Whether an earlier revision would change the result, if it were new."""
    is_restored_or_withdrawn = (lab.status == "withdrawn") != (stored.status == "withdrawn")
    return lab.status in REVISIONS and (is_restored_or_withdrawn or not same_result(stored, lab))


def _overtook(staged: StagedRecord, stored: Lab, report: dict[str, Any]) -> bool:
    """Whether the stored result is a later correction of this report, and has corrected no other."""
    versions = staged.versions("lab", str(stored.id))
    stamp, time = report.get("updated_at"), report.get("collected_at")
    is_later = stamp and stored.updated_at and stamp < stored.updated_at
    reports = {time_of(one.event) for one in versions if one.event.status not in REVISIONS}
    return bool(is_later and time) and reports <= {time} and stored.status in REVISIONS


def _may_be_sample(lab: Lab, report: dict[str, Any], is_revision: bool = False) -> bool:
    """One order may have several samples, and numbers are used again. Only a revision moves one by a whole hour."""
    apart: timedelta = abs(report.get("collected_at", lab.collected_at) - lab.collected_at)
    is_same, is_correction = lab.value == report["value"], report["status"] == "corrected"
    if is_same or is_correction or (is_revision and report["value"] is None):
        return apart <= MOVED_WITHIN or (is_same and is_correction)
    return apart < SAME_SAMPLE_WITHIN


def _is_at(lab: Lab, time: datetime | None) -> bool:
    return time is not None and minute(lab.collected_at) == minute(time)
