"""Whom a patient number means. Two assigning authorities may give one number to two people."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from wardcast.record.demographics import Facts
from wardcast.services.context import OvertakenError, Transaction
from wardcast.services.records.lookup import Lookup
from wardcast.storage import patients

MISTYPED_BIRTH_DAYS = 366
PLACEHOLDER_YEAR = 1901


class PatientNumber(NamedTuple):
    """What a message says of the person whom it means."""

    number: str
    authority: str = ""
    birth_date: date | None = None
    sex: str | None = None
    corrects_facts: bool = False
    """True for an update of the patient, whose birth date and sex may then differ from those on record."""
    others: tuple["PatientNumber", ...] = ()
    """The numbers that other authorities have for them, if the message lists any."""

    @property
    def qualified(self) -> str:
        return f"{self.number}^^^{self.authority}"


def patient_id_for(sent: PatientNumber, known: Mapping[str, str], facts_of: Callable[[str], Facts]) -> str:
    """`known` gives the patient id by authority, for those that have used this number.

    The first authority takes the bare number, unless the patient who has it is plainly somebody else. A further one
    shares a record only if the birth dates are equal.
    """
    if sent.authority in known:
        return known[sent.authority]
    is_free = sent.number not in known.values()
    if not sent.authority and set(known.values()) <= {sent.number}:
        return sent.number
    for candidate in dict.fromkeys([sent.number, *known.values()]):
        facts = facts_of(candidate)
        if sent.birth_date and sent.birth_date == facts.birth_date and not _is_other_sex(sent, facts):
            return candidate
        if candidate == sent.number:
            is_free &= sent.corrects_facts or not _is_somebody_else(sent, facts)
    return sent.number if is_free or not sent.authority else sent.qualified


def is_in_doubt(sent: PatientNumber, record: Lookup, now: float) -> bool:
    """With no authority, nothing tells another person from a corrected birth date. One that was on record is theirs."""
    if sent.authority or sent.corrects_facts or not _is_somebody_else(sent, facts := record.facts(now)):
        return False
    if facts.sex not in ("female", "male") or (facts.birth_date and facts.birth_date.year <= PLACEHOLDER_YEAR):
        return False  # as for a patient who came in unidentified
    names = record.history.ids_by("demographic", "all")
    said: list[Any] = [version.event for name in names for version in record.versions("demographic", name)]
    return all(each.facts.birth_date != sent.birth_date for each in said)


def _is_somebody_else(sent: PatientNumber, facts: Facts) -> bool:
    apart = abs((sent.birth_date - facts.birth_date).days) if sent.birth_date and facts.birth_date else 0
    return apart > MISTYPED_BIRTH_DAYS or (apart > 0 and _is_other_sex(sent, facts))


def _is_other_sex(sent: PatientNumber, facts: Facts) -> bool:
    return {sent.sex, facts.sex} >= {"female", "male"}


class Numbers:
    """The patients whom one transaction's numbers mean."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._known: dict[str, dict[str, str]] = {}

    def stored_id(self, sent: PatientNumber, create: bool) -> str:
        """With `create`, it stores the patient if need be, and from then on the authority's number leads to them."""
        tx, known = self._tx, self._users_of(sent.number)
        is_new = sent.others and sent.authority not in known and (known or not patients.find(tx.reader, [sent.number]))
        for other in sent.others if is_new else ():
            listed = self._users_of(other.number).get(other.authority)
            if listed and not _is_somebody_else(sent, self._facts_of(listed)):
                return listed
        if not (create and sent.authority) or sent.authority in known:
            return patient_id_for(sent, known, self._facts_of)
        # Two authorities that bring a new number at the same moment must take turns.
        tx.patient(sent.number, create=True)
        if tx.is_locked:
            known |= patients.authorities_of(tx.db, sent.number)
        found = patient_id_for(sent, known, self._facts_of)
        tx.when_locked(partial(self._assign, sent, dict(known), tx.patient(found, create=True).key))
        known[sent.authority] = found
        return found

    def _users_of(self, number: str) -> dict[str, str]:
        if number not in self._known:
            self._known[number] = patients.authorities_of(self._tx.reader, number)
        return self._known[number]

    def _assign(self, sent: PatientNumber, known: Mapping[str, str], key: int) -> None:
        if self._tx.earlier is not None and patients.authorities_of(self._tx.db, sent.number) != known:
            raise OvertakenError
        patients.assign(self._tx.db, sent.number, sent.authority, key)

    def _facts_of(self, patient_id: str) -> Facts:
        tx = self._tx
        if (alias := patients.find(tx.reader, [patient_id]).get(patient_id)) is None:
            return Facts()
        return Lookup(tx.app.records.load(tx.reader, alias).history.fork(), alias.key, "hl7v2", None).facts(tx.now)
