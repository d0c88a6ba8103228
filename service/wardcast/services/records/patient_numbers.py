"""Whom a patient number means. Two assigning authorities may give one number to two people."""

from collections.abc import Callable, Mapping
from datetime import date
from typing import NamedTuple

from wardcast.record.demographics import Facts
from wardcast.services.context import Transaction
from wardcast.services.records.history import load_histories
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


def stored_id(tx: Transaction, sent: PatientNumber, create: bool) -> str:
    """With `create`, it stores the patient if need be, and from then on the authority's number leads to them."""

    def facts_of(patient_id: str) -> Facts:
        if (alias := patients.find(tx.db, [patient_id]).get(patient_id)) is None:
            return Facts()
        history = load_histories(tx.db, [alias.record_key])[alias.record_key]
        return Lookup(history, alias.key, "hl7v2", None).facts(tx.now)

    known = patients.authorities_of(tx.db, sent.number)
    if not (create and sent.authority) or sent.authority in known:
        return patient_id_for(sent, known, facts_of)
    # Two authorities that bring a new number at the same moment must take turns.
    patients.lock_by_id(tx.db, [sent.number], create=True)
    found = patient_id_for(sent, patients.authorities_of(tx.db, sent.number), facts_of)
    patients.assign(tx.db, sent.number, sent.authority, patients.lock_by_id(tx.db, [found], create=True)[found].key)
    return found
