"""What a sender's codes mean: by the site's map first, and then by LOINC, RxNorm and ATC."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from wardcast.errors import InputError
from wardcast.ingest.code_map import ANY, HEMOLYSIS_INDEX, IGNORE, CodeMap
from wardcast.ingest.dosage.instructions import read_frequency, read_instruction
from wardcast.ingest.dosage.model import Dosage
from wardcast.ingest.hemolysis import grades_hemolysed, names_an_index
from wardcast.ingest.products import NAMELESS_DRUG, Product, united
from wardcast.ingest.specimens import is_not_blood
from wardcast.record.catalog import (
    OTHER_SPECIMENS,
    analyte_resembling,
    drug_resembling,
    find_analyte,
    find_drugs,
    plain,
)
from wardcast.record.checks import read_written_value
from wardcast.record.routes import SYSTEMIC_ROUTES, find_route
from wardcast.record.units import spelling
from wardcast.services.context import App
from wardcast.services.records import drug_codes
from wardcast.services.records.intake import Code, printable

LOINC = re.compile(r"\d{1,6}-\d")
BODY_CODES = {"29463-7": "weight", "3141-9": "weight", "8302-2": "height", "3137-7": "height"}
# Potassium in red cells, body fluid and urine, and creatinine in urine.
NOT_OF_BLOOD = frozenset(["2824-1", "2821-7", "21476-7", "2828-2", "2829-0", "2161-8"])
NOT_GIVEN = frozenset(["not given", "not administered", "hold dose", "held", "refused", "missed", "omitted"])
SNOMED_ROUTES = {
    "26643006": "oral",
    "47625008": "iv",
    "34206005": "subcutaneous",
    "78421000": "intramuscular",
    "37161004": "rectal",
    "6064005": "topical",
    "54485002": "ophthalmic",
}
_ROUTES = SYSTEMIC_ROUTES | {"local"}
_NDC = re.compile(r"\bndc\b|2\.16\.840\.1\.113883\.6\.69$", re.IGNORECASE)
_RXNORM = re.compile(r"rxnorm|^rxn|^rxcui$|2\.16\.840\.1\.113883\.6\.88$", re.IGNORECASE)


class Coding(NamedTuple):
    system: str = ""
    code: str = ""
    display: str = ""


class Test(NamedTuple):
    """`name` is a catalogue analyte, a body measure, the hemolysis index, or else a name that is not modelled."""

    name: str
    unmapped: Code | None = None
    remark: str | None = None


class Vocabulary:
    """Adds each code that it does not know to `unmapped`."""

    def __init__(self, app: App, codes: CodeMap, unmapped: list[Code]) -> None:
        self.app, self.codes, self._unmapped = app, codes, unmapped

    def quiet(self) -> "Vocabulary":
        """One that reports no code as unmapped."""
        return Vocabulary(self.app, self.codes, [])

    def test(self, codings: Sequence[Coding], specimen: Iterable[str] = ()) -> Test:
        """`specimen` is the codes and words that say what was sampled."""
        codings = _stated(codings, "code")
        first = next((coding for coding in codings if coding.code), codings[0])
        names = [printable(name, 150) for name in (*(c.display for c in codings), first.code) if name]
        mapped = self._mapped("labs", codings)
        if mapped == IGNORE or any(coding.code in NOT_OF_BLOOD for coding in codings):
            return Test(_not_modelled(names))
        known = mapped or next(filter(None, map(_by_loinc, codings)), None)
        if is_not_blood(specimen):
            return Test(_not_modelled(names), remark=known and f"Its specimen is not blood, so this is not {known}.")
        if known:
            return Test(known)
        # In Britain, U&E is the blood's urea and electrolytes. Its U is not for urine.
        names = [re.sub(r"(?i)\bU ?(&|\+|and) ?Es?\b", "panel", name) for name in names]
        if any(OTHER_SPECIMENS.search(plain(name)) for name in names):
            resembles = ""
        elif (analyte := find_analyte(first.code or first.display)) and _agrees(analyte.name, names):
            return Test(analyte.name)
        else:
            resembles = next(filter(None, map(_analyte_meant, names)), "")
        return Test(_not_modelled(names), self._report("labs", first, resembles))

    def unit(self, analyte: str, spellings: Sequence[str]) -> str | None:
        """The first of the sender's spellings that the analyte has. Some labs leave the slashes out, as in `MMOLL`."""
        written = [self.codes.units.get(unit, unit) for unit in map(printable, spellings) if unit]
        if not written or (known := find_analyte(analyte)) is None:
            return written[0] if written else None
        squashed = {spelling(unit).replace("/", ""): unit for unit in known.units}
        # In HL7 v2, the caret of `1.73m^2` often cuts the unit short.
        for unit in (re.sub(r"1\.73 ?m(\*{1,2}2)?$", "1.73m2", unit) for unit in written):
            if found := unit if known.factor(unit) else squashed.get(spelling(unit)):
                return found
        self._unmapped.append(Code("units", "", written[0], resembles=known.name))
        return written[0]

    def product(self, codings: Sequence[Coding]) -> Product:
        """Identifies the drug. A local code needs no mapping if it comes with a recognised drug name."""
        codings = _stated(codings, "drug")
        first = next((coding for coding in codings if coding.code), codings[0])
        names = [printable(name, 150) for name in (*(c.display for c in codings), *(c.code for c in codings)) if name]
        if (mapped := self._mapped("drugs", codings)) not in (None, IGNORE):
            return Product.named(str(mapped))
        if mapped == IGNORE:
            return Product.named(_not_modelled(names))
        coded = [name for coding in codings if (name := self._drug_coded(coding))]
        worded = [name for name in names if not name.isdigit()]
        if not any(map(find_drugs, (*worded, *coded))):
            worded = [drug_codes.with_ingredients(self.app, name) for name in (*worded, *coded)]
        if known := [Product.named(name) for name in (*worded, *coded) if find_drugs(name)]:
            return united(known)
        if coded:
            return Product.named(_not_modelled([*coded, *names]))
        resembles = next(filter(None, map(drug_resembling, names)), "")
        named = first._replace(display=next((coding.display for coding in codings if coding.display), ""))
        code = self._report("drugs", named, resembles)
        if resembles:
            raise InputError(f"The drug {code} is not known, but is close to {resembles}. Add it to the code map.")
        is_nameless = code and not code.display
        return Product.named(f"{NAMELESS_DRUG} {first.code[:150]}" if is_nameless else _not_modelled(names))

    def _drug_coded(self, coding: Coding) -> str | None:
        """The name of an RxNorm code or an NDC, by the catalog or by the release that the site loaded."""
        name = None
        if _RXNORM.search(coding.system) and coding.code.isdigit():
            name = drug_codes.rxnorm_name(self.app, coding.code)
        elif _NDC.search(coding.system) and coding.code:
            name = drug_codes.name_of(self.app, "ndc", coding.code)
        drugs, shown = find_drugs(name or ""), find_drugs(coding.display)
        if drugs and shown and not any(one.classes == other.classes for one in drugs for other in shown):
            raise InputError(
                f"The code {coding.code} is {drugs[0].name}, but its name says {shown[0].name}. Send one drug."
            )
        return name

    def known_frequency(self, codings: Sequence[Coding]) -> Dosage | None:
        words = [word for coding in codings for word in (coding.code, coding.display) if word]
        meanings = map(read_frequency, (*filter(None, map(self.codes.frequencies.get, words)), *words))
        return next(filter(None, meanings), None)

    def frequency(self, codings: Sequence[Coding], drug: str) -> Dosage:
        """Words are read as far as they can be. An unknown code is an error for a modelled drug."""
        if known := self.known_frequency(codings):
            return known
        first = codings[0]
        self._unmapped.append(code := Code("frequencies", "", first.code or first.display, first.display))
        if not find_drugs(drug):
            return Dosage(as_needed=True)
        text = next((coding.display for coding in codings if coding.display), first.code)
        read, *others = read_instruction(text)
        if read.says_when or not first.code:
            return replace(read, amounts=(), not_understood=(text,)) if others or read.amounts else read
        raise InputError(f"The frequency {code} is not known. Add it to the code map.")

    def says_not_given(self, words: Iterable[str]) -> bool:
        return any(word in self.codes.not_given or plain(word) in NOT_GIVEN for word in words)

    def shows_hemolysis(self, codings: Sequence[Coding], value: object) -> bool | None:
        """None unless the test is a hemolysis index. A number needs the site's limit, so its code must be mapped."""
        mapped = self._mapped("labs", codings)
        if mapped != HEMOLYSIS_INDEX and (mapped or not any(names_an_index(c.display or c.code) for c in codings)):
            return None
        if isinstance(value, str) and (read := read_written_value(value)):
            value = read[0] + (read[1] == ">") - (read[1] == "<")
        if isinstance(value, int | float):
            return bool(mapped) and value > (self.codes.hemolysis_index_limit or 0)
        return grades_hemolysed(str(value or ""))

    def _mapped(self, kind: str, codings: Sequence[Coding]) -> str | None:
        found = (self.codes.find(kind, coding.system, coding.code or coding.display) for coding in codings)
        return next(filter(None, found), None)

    def _report(self, kind: str, coding: Coding, resembles: str) -> Code | None:
        """Reports an unmapped code. A wildcard `ignore` silences it, unless it resembles something modelled."""
        if not resembles and self.codes.find(kind, coding.system, ANY):
            return None
        self._unmapped.append(
            code := Code(kind, coding.system, coding.code or coding.display, coding.display, resembles)
        )
        return code


def split_unit(text: str) -> tuple[str, str]:
    """A value written with its unit, such as `6.8 mmol/L`, as the two. Any other text has no unit."""
    match = re.fullmatch(r"([^\d]{0,30}\d[\d.,]{0,20}) ?([^\W\d]\S{0,12}/\S{1,20})", text.strip())
    return (match[1], match[2]) if match and read_written_value(match[1]) else (text, "")


def route_of(codings: Sequence[Coding]) -> str | None:
    words = [printable(word) for c in codings for word in (SNOMED_ROUTES.get(c.code), c.display, c.code) if word]
    return next((word for word in words if find_route(word) in _ROUTES), words[0] if words else None) or None


def _stated(codings: Sequence[Coding], what: str) -> list[Coding]:
    if stated := [coding for coding in codings if printable(coding.code) or printable(coding.display)]:
        return [Coding(*map(printable, coding)) for coding in stated]
    raise InputError(f"The {what} is missing. Send its code or its name.")


def _by_loinc(coding: Coding) -> str | None:
    if not LOINC.fullmatch(coding.code):
        return None
    analyte = find_analyte(coding.code)
    return analyte.name if analyte else BODY_CODES.get(coding.code)


def _analyte_meant(name: str) -> str | None:
    analyte = find_analyte(name)
    return analyte.name if analyte else analyte_resembling(name)


def _agrees(analyte: str, names: Sequence[str]) -> bool:
    """A local code such as `K` is accepted only if every accompanying name is that same analyte."""
    return all((found := find_analyte(name)) and found.name == analyte for name in names)


def _not_modelled(names: Sequence[str]) -> str:
    """A name for an unmodelled test or drug that cannot be mistaken for a modelled one."""
    for name in (*names, *(f"code {name}" for name in names)):
        is_plain = not (_analyte_meant(name) or find_drugs(name) or drug_resembling(name))
        if is_plain and name and not name.isdigit():
            return name
    return "not modelled"
