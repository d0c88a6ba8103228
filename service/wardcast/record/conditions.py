"""What a patient's free-text conditions and indication say. A term that is denied, past or planned does not count."""

import re
from functools import lru_cache
from typing import Literal

from wardcast.record.demographics import Facts

Condition = Literal[
    "dialysis",
    "chronic_dialysis",
    "not_on_dialysis",
    "end_stage_kidney_disease",
    "transplant",
    "working_transplant",
    "heart_failure",
    "nephrotic_syndrome",
    "potassium_disorder",
    "serious_illness",
    "epoetin_contraindication",
    "marrow_disorder",
]

# Terms are matched in lower case with no punctuation, so the ICD-10 codes N18.6 and Z99.2 are "n18 6" and "z99 2".
_DIALYSIS = r"\b(capd|on (hd|pd)|(ckd|stage) ?g?5 ?d|z99 ?2|(ha?emo)?dialysis)\b"
_TRANSPLANT = (
    r"transpl|trasplant|allograft|graft (versus|vs|rejection)|(kidney|renal|liver|heart|lung) graft|移植"
    r"|\b((gvhd|hsct|bmt|[klnr]?tx|[dl]d[kl]t|l[ru]rt|ddrt|ktr|olt|spk)\b|z94|t86)"
)
_NOT_NOW = (
    r"no|non|not|without|off|declin\w+|refus\w+|conservative\w*|former|previous|prior|past|history|hx|stopped"
    r"|discontinued|resolved|pre|plann\w+|awaiting|approaching|candidate|risk"
)
_NOT_CHRONIC = rf"{_NOT_NOW}|acute|aki|temporary"

# For each condition: the words that state it, and those that cancel it wherever they stand in the same term.
_PATTERNS: dict[Condition, tuple[str, str | None]] = {
    "dialysis": (_DIALYSIS, _NOT_NOW),
    "chronic_dialysis": (_DIALYSIS, _NOT_CHRONIC),
    "not_on_dialysis": (r"\b(non?|not on|pre) ?(ha?emo)?dialysis", None),
    "end_stage_kidney_disease": (r"\b(esrd|eskd|esrf|end ?stage (renal|kidney)|n18 ?6)\b", _NOT_CHRONIC),
    "transplant": (_TRANSPLANT, None),
    "working_transplant": (_TRANSPLANT, r"no|not|fail\w+|candidate|wait ?list\w*|list|evaluation|work ?up"),
    "heart_failure": (
        r"^(((chronic|congestive|systolic) )*(heart|cardiac) failure( with reduced ejection fraction)?|c?hf|hfref)$",
        None,
    ),
    "nephrotic_syndrome": (r"nephrotic|membranous|minimal change|glomerul|fsgs|肾病综合征|^n04", None),
    # Those that Meid et al. (Pharmaceuticals 2024;17:1041) list as moving potassium in ways that are not modelled.
    "potassium_disorder": (
        r"addison|adrenal insufficiency|ha?emolytic ana?emia|(gastrointestinal|gi) (bleed|ha?emorrhage)"
        r"|rhabdomyolysis|tumou?r lysis|sickle cell|polyuria|diarrh?o?ea|cushing",
        None,
    ),
    # Those that the tacrolimus model does not allow for.
    "serious_illness": (
        r"cancer|malignan|carcinoma|lymphoma|leuka?emia|myeloma|sepsis|septic|severe infection|cirrhosis|pregnan"
        r"|diarrh|(liver|hepatic) (failure|impairment|disease)",
        None,
    ),
    "epoetin_contraindication": (
        r"uncontrolled (arterial )?hypertension|hypertension uncontrolled|red cell aplasia|\bprca\b",
        None,
    ),
    "marrow_disorder": (r"chemotherapy|myelodysplas", None),
}

_TRANSPLANT_TO_COME = re.compile(r"\b(awaiting|waiting for|listed for|pre) (\w+ )?transplant\w*")
_DENIED_BEFORE = re.compile(
    r"\b(no|not|never|without|denies|negative for|ruled out)"
    r"( (on|a|an|any|had|of|history|hx|evidence|signs?|known|yet|current(ly)?|prior|previous|active|acute|chronic"
    r"|kidney|renal|liver|heart|lung|organ|pure))* $"
)
_DENIED_AFTER = re.compile(r"\w*( s)?( disease| syndrome)? (ruled out|excluded)\b")


def terms_for(patient: Facts, condition: Condition) -> list[str]:
    """The patient's indication and conditions that state this one, in the record's words."""
    terms = (term.replace("_", " ") for term in (patient.indication, *patient.conditions) if term)
    return [term for term in terms if states(term, condition)]


@lru_cache(maxsize=8192)
def states(term: str, condition: Condition) -> bool:
    words, cancelled_by = _PATTERNS[condition]
    term = _TRANSPLANT_TO_COME.sub("", term.replace("_", " "))
    if cancelled_by and re.search(rf"\b({cancelled_by})\b", term):
        return False
    return any(
        not (_DENIED_BEFORE.search(term, 0, found.start()) or _DENIED_AFTER.match(term, found.end()))
        for found in re.finditer(words, term)
    )
