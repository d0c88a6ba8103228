"""What a coded diagnosis or procedure means. Only those that a rule asks about are stored."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from wardcast.ingest.vocabulary import Coding
from wardcast.record.catalog import plain
from wardcast.record.conditions import Condition, states, term_for_code
from wardcast.services.records.intake import printable

ProcedureCode = Literal["dialysis", "transfusion"]

_STANDARD = re.compile(
    r"(?i)icd|snomed|^(i10|i9|sct|snm|cpt|c4)|cpt$|/ops$|^ops|2\.16\.840\.1\.113883\.6\.(96|90|103|3|12|4)$"
)
_ICD_9 = re.compile(r"(?i)icd.?9|^i9|\.6\.103$")
# SNOMED CT, CPT, ICD-10-PCS and the German OPS.
_PROCEDURES: dict[ProcedureCode, str] = {
    "dialysis": (
        r"302497006|108241001|265764009|71192002|233586004|714749008|9093[57]|9094[57]|5a1d\w{3}|3e1m39z|8 85[3457].*"
    ),
    "transfusion": r"116859006|116863004|5447007|36430|302[34]3[nph]1|8 800.*",
}


def term_of(codings: Sequence[Coding]) -> str | None:
    """The condition's name by its ICD-10 or SNOMED CT code, or else the sender's words if a rule can read them."""
    if coded := next(filter(None, map(term_for_code, _standard_codes(codings))), None):
        return coded
    names = (printable(coding.display) for coding in codings)
    return next((name for name in names if any(states(plain(name), each) for each in get_args(Condition))), None)


def procedure_of(codings: Sequence[Coding]) -> ProcedureCode | None:
    for name, pattern in _PROCEDURES.items():
        if any(re.fullmatch(pattern, code) for code in _standard_codes(codings)):
            return name
    for words in (plain(printable(coding.display)) for coding in codings):
        # Making or tending an access for dialysis is no session.
        if states(words, "dialysis") and not re.search(
            r"catheter|fistula|access|shunt|graft|line|train|consult", words
        ):
            return "dialysis"
        if re.search(
            r"\b(blood|red( blood)? cells?|p?rbcs?) transfusion|transfusion of (packed |whole )?(red|blood$)", words
        ):
            return "transfusion"
    return None


def _standard_codes(codings: Sequence[Coding]) -> list[str]:
    return [_dotted(one) for one in codings if one.code and (not one.system or _STANDARD.search(one.system))]


def _dotted(coding: Coding) -> str:
    """With a space for its dot. ICD-9 is often sent without one, and could then pass for a CPT code."""
    code = plain(coding.code[:40])
    return re.sub(r"^(\w{3})(?=\d)", r"\1 ", code) if _ICD_9.search(coding.system) else code
