"""Whom a patient number means. Two assigning authorities may give one number to two people."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import NamedTuple

from wardcast.record.demographics import Facts
from wardcast.services.context import OvertakenError, Transaction
from wardcast.services.records.lookup import Lookup
from wardcast.storage import patients

MISTYPED_BIRTH_DAYS = 366


class PatientNumber(NamedTuple):
    """What a message says of the person whom it means."""

    number: str
    authority: str = ""
    birth_date: date | None = None
    sex: str | None = None
    corrects_facts: bool = False
    """True for an update of the patient, whose birth date and sex may then differ from those on record."""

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
        is_other_sex = {sent.sex, facts.sex} >= {"female", "male"}
        apart = abs((sent.birth_date - facts.birth_date).days) if sent.birth_date and facts.birth_date else None
        if apart == 0 and not is_other_sex:
            return candidate
        if candidate == sent.number:
            is_free &= sent.corrects_facts or not apart or (apart <= MISTYPED_BIRTH_DAYS and not is_other_sex)
    return sent.number if is_free or not sent.authority else sent.qualified


class Numbers:
    """The patients whom one transaction's numbers mean."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._known: dict[str, dict[str, str]] = {}

    def stored_id(self, sent: PatientNumber, create: bool) -> str:
        """With `create`, it stores the patient if need be, and from then on the authority's number leads to them."""
        tx = self._tx
        if sent.number not in self._known:
            self._known[sent.number] = patients.authorities_of(tx.reader, sent.number)
        known = self._known[sent.number]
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

    def _assign(self, sent: PatientNumber, known: Mapping[str, str], key: int) -> None:
        if self._tx.earlier is not None and patients.authorities_of(self._tx.db, sent.number) != known:
            raise OvertakenError
        patients.assign(self._tx.db, sent.number, sent.authority, key)

    def _facts_of(self, patient_id: str) -> Facts:
        tx = self._tx
        if (alias := patients.find(tx.reader, [patient_id]).get(patient_id)) is None:
            return Facts()
        return Lookup(tx.app.records.load(tx.reader, alias).history.fork(), alias.key, "hl7v2", None).facts(tx.now)
