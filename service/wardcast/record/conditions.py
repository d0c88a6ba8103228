"""What a patient's free-text conditions and indication say. A term that is denied, past or planned does not count."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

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
    "cirrhosis",
    "magnesium_caution",
    "diabetic_kidney_disease",
    "type_2_diabetes",
    "chronic_kidney_disease",
    "pregnancy",
    "aldosteronism",
    "mra_intolerance",
    "periodic_paralysis",
]


class _Pattern(NamedTuple):
    """The words that state a condition. An entry often holds several statements, so only adjacent words cancel one."""

    words: str
    cancelled_before: str = r"no|not|never|without|denies|negative for|ruled out|r o|rule out"
    cancelled_after: str = r"ruled out|excluded"
    unless: str = "$^"
    """Cancels it from anywhere in the entry."""


# Entries are matched in lower case with no punctuation, so the ICD-10 codes N18.6 and Z99.2 are "n18 6" and "z99 2".
_FILLERS = (
    r"on|a|an|any|had|of|for|to|history|hx|evidence|signs?|known|yet|current(ly)?|prior|previous|active|acute|chronic"
    r"|longer|been|need(s|ed)?|requir\w+|start\w*|peritoneal|kidney|renal|liver|heart|lung|organ|pure"
)
_DENIED = _Pattern("").cancelled_before
_TO_COME = r"pre|plann\w+|awaiting|waiting|listed|approaching|candidate|risk|may|might|consider\w*|declin\w+|refus\w+"
_NOT_HAPPENING = r"ruled out|declined|refused|plann\w+|candidate|(wait ?)?list\w*|evaluation|work ?up|education"
_DIALYSIS = _Pattern(
    r"\b(capd|(?<=on )(hd|pd)|(ckd|stage) ?g?5 ?d|z99 ?2|(ha?emo)?dialysis)\b",
    rf"{_DENIED}|{_TO_COME}|non|off|former|previous(ly)?|prior|past|history|hx|h o|stopped|discontinued",
    rf"{_NOT_HAPPENING}|stopped|discontinued|resolved|not (needed|required|indicated|started|yet)|in the past",
)
_ACUTE = r"\b(acute (ha?emo)?dialysis|acute (kidney|renal)|aki|temporary)\b(?! on (ckd|esrd|chronic))"
_TRANSPLANT = _Pattern(
    # "No rejection of the graft" denies a complication, and so states the transplant.
    r"(transpl|trasplant|allograft)\w*(?P<certain> (reject|dysfunction|fail|complic|nephropathy|related))?"
    r"|(kidney|renal|liver|heart|lung) graft|移植"
    r"|\b(([klnr]?tx|[dl]d[kl]t|l[ru]rt|ddrt|ktr|olt|spk|hsct|bmt)\b|z94|t86)"
    r"|(?P<also_certain>graft (versus|vs|rejection)|\bgvhd\b)",
    rf"{_DENIED}|{_TO_COME}",
    _NOT_HAPPENING,
)

_MRA = r"spironolactone?|eplerenone?|finerenone?|aldactone|inspra|kerendia|mras?|aldosterone antagonists?"
_INTOLERANT = r"allerg|intoleran|hypersensitiv|contraindicat|anaphyla|adverse|gyna?ecomast"

_PATTERNS: dict[Condition, _Pattern] = {
    "dialysis": _DIALYSIS,
    "chronic_dialysis": _DIALYSIS._replace(unless=_ACUTE),
    "not_on_dialysis": _Pattern(
        r"\b((non?|not( yet)? on|pre) ?(ha?emo)?dialysis|dialysis (declined|refused)"
        r"|(declin|refus)\w+ (ha?emo)?dialysis|conservative (kidney )?(care|management))"
    ),
    "end_stage_kidney_disease": _Pattern(
        r"\b(esrd|eskd|esrf|end ?stage (renal|kidney)|n18 ?6)\b", rf"{_DENIED}|{_TO_COME}"
    ),
    "transplant": _TRANSPLANT,
    "working_transplant": _TRANSPLANT._replace(
        words=r"\b(transplant\w*|allograft|z94 ?0|[dl]dkt|ddrt|l[ru]rt|ktx)\b(?P<certain> rejection)?",
        unless=r"\b(failed|(transplant|graft) failure)\b",
    ),
    "heart_failure": _Pattern(
        r"^(((acute|on|chronic|congestive|systolic|left|sided) )*(heart|cardiac) failure|c?hf|hfref|herzinsuffizienz)"
        r"( with reduced ejection fraction| unspecified| disorder| nyha( class)? (i{1,3}|iv|[1-4]))*$"
    ),
    "nephrotic_syndrome": _Pattern(r"nephrotic|membranous|minimal change|glomerul|fsgs|肾病综合征|^n04"),
    # Those that Meid et al. (Pharmaceuticals 2024;17:1041) list as moving potassium in ways that are not modelled.
    "potassium_disorder": _Pattern(
        r"addison|adrenal insufficiency|ha?emolytic ana?emia|(gastrointestinal|gi) (bleed|ha?emorrhage)"
        r"|rhabdomyolysis|tumou?r lysis|sickle cell|polyuria|diarrh?o?ea|cushing"
    ),
    # Those that the tacrolimus model does not allow for.
    "serious_illness": _Pattern(
        r"cancer|malignan|carcinoma|lymphoma|leuka?emia|myeloma|sepsis|septic|severe infection|cirrhosis|pregnan"
        r"|diarrh|(liver|hepatic) (failure|impairment|disease)"
    ),
    "epoetin_contraindication": _Pattern(
        r"uncontrolled (arterial )?hypertension|hypertension uncontrolled|red cell aplasia|\bprca\b"
    ),
    "marrow_disorder": _Pattern(r"chemotherapy|myelodysplas"),
    "cirrhosis": _Pattern(r"cirrho|zirrhose|^(k74 ?[3-6]|k70 ?3|571 [256]|19943007)", rf"{_DENIED}|non"),
    # Magnesium slows conduction, and weakens the neuromuscular junction.
    "magnesium_caution": _Pattern(r"myastheni|\b(heart|av|a v|atrioventricular) ?block|mobitz|^(g70 ?0|i44 ?[0-3])"),
    "diabetic_kidney_disease": _Pattern(
        r"diabetic (chronic )?(kidney disease|nephropathy)|\bdkd\b|^e11 ?2", unless=r"\btype (1|i)\b|\bt1d"
    ),
    "type_2_diabetes": _Pattern(r"type (2|ii) diabet|diabetes( mellitus)? type (2|ii)\b|\bt2dm?\b|^(e11|44054006)"),
    "chronic_kidney_disease": _Pattern(r"chronic (kidney|renal) (disease|failure)|\bckd|^(n18|709044004)"),
    "pregnancy": _Pattern(
        r"\bpregnan|^(z33 ?1|z34|77386006)",
        rf"{_DENIED}|non|negative|previous|prior|past|history|hx|h o",
        r"ruled out|excluded|test negative",
    ),
    "aldosteronism": _Pattern(r"\b(hyper)?aldosteronism|\bconn s? ?syndrome|^e26 ?0", rf"{_DENIED}|secondary"),
    "mra_intolerance": _Pattern(rf"\b({_MRA})( \w+)? ({_INTOLERANT})|\b({_INTOLERANT})\w*( \w+){{0,3}} ({_MRA})\b"),
    # Potassium has only moved into the cells, and rebounds when the attack ends.
    "periodic_paralysis": _Pattern(r"periodic paralysis|^g72 ?3"),
}

# ICD-10 with its national variants, ICD-9-CM and SNOMED CT. The first that fits counts.
_CODES = {
    "heart failure with preserved ejection fraction": r"i50 ?3\d?|428 3\d?|418304008|446221000|443343001|441530006",
    "right heart failure": r"i50 ?81\d?|367363000|10335000",
    "heart failure": (
        r"i50( ?\d{1,3})?|i11 ?0\d?|i13 ?[02]\d?|428( \d{1,2})?|84114007|42343007|48447003|88805009|85232009|417996009"
        r"|703272007|703273002|703274008|441481004|443254009|443253003|56675007|10633002|195111005|698296002"
    ),
    "dialysis": r"z99 ?2|z49 ?[123]\d?|v45 11|105502003|236435004|236436003|428937001|428982002|429075005",
    "end stage kidney disease": r"n18 ?6|585 6|46177005",
    "kidney transplant": r"z94 ?0|v42 0|737295003|161665007|70536003|313030004",
    "transplant": r"z94 ?[1-4]|z94 ?8\d?|737294004",
    "nephrotic syndrome": r"n04( ?\w{1,2})?|52254009",
}


def term_for_code(code: str) -> str | None:
    """The condition that a diagnosis code means. The code is in lower case, with a space for its dot."""
    return next((term for term, codes in _CODES.items() if re.fullmatch(codes, code)), None)


def terms_for(patient: Facts, condition: Condition) -> list[str]:
    """The patient's indication and conditions that state this one, in the record's words."""
    return list(_terms(patient.indication, patient.conditions, condition))


@lru_cache(maxsize=1024)
def _terms(indication: str | None, conditions: tuple[str, ...], condition: Condition) -> tuple[str, ...]:
    return tuple(term.replace("_", " ") for term in (indication, *conditions) if term and states(term, condition))


@lru_cache(maxsize=8192)
def states(term: str, condition: Condition) -> bool:
    pattern, term = _PATTERNS[condition], term.replace("_", " ")
    term = term_for_code(term) or term

    def is_cancelled(found: re.Match[str]) -> bool:
        before = re.search(rf"\b({pattern.cancelled_before})( ({_FILLERS}))* $", term[: found.start()])
        after = re.match(rf"\w*( s)?( disease| syndrome)? ({pattern.cancelled_after})\b", term[found.end() :])
        return bool(before or after) and not any(found.groupdict().values())

    return not re.search(pattern.unless, term) and not all(map(is_cancelled, re.finditer(pattern.words, term)))
