"""Which analyte or drug a name means."""

import difflib
import math
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from wardcast.record.units import MASS_IN_MG, spelling

NEAR_MISS_RATIO = 0.84
LONGEST_NAME_WORDS = 6
OTHER_SPECIMENS = re.compile(
    r"\b(urine|urinary|u|stool|fluid|csf|dialysate|rbc|red|erythrocytes?|sweat|clearance|ratio|excretion|a1c|a2"
    r"|mic|resistant|resistance|screen|susceptibility|sensitivity"
    r"|orina|urin|urina|urinaire|urinario|harn|glycated|glycosylated|corpuscular|free)\b"
)
BLOOD_SPECIMENS = frozenset(["s", "p", "b", "serum", "plasma", "whole", "blood", "gas", "poc", "abg", "vbg", "level"])
_SAMPLE_WORDS = BLOOD_SPECIMENS | {
    *("ser", "plas", "wb", "art", "arterial", "ven", "venous", "bga", "gases", "ise", "poct", "istat", "stat"),
    *("i", "in", "im", "total", "trough"),
}
_SHORT_NAMES = {"k": "potassium", "pot": "potassium", "mg": "magnesium", "mag": "magnesium", "tacro": "tacrolimus"}
# Potassium is only the counter-ion of these, and none is a supplement.
SALTS_OF_POTASSIUM = frozenset(
    ["iodide", "iodate", "clavulanate", "permanganate", "penicillin", "raltegravir", "nitrate", "hydroxide"]
) | {"perchlorate", "aminobenzoate", "guaiacolsulfonate", "oxybate", "bromide", "sorbate", "alum", "clorazepate"}
SHORTEST_CUT = 5
SHORTEST_RESPELT = 7
"""A shorter word is too easily another name, so it is taken only as the catalog spells it."""
_WORD = re.compile(r"[^\W\d_]{3,}(?=\d)|[^\W_]+")


@dataclass(frozen=True)
class Analyte:
    """`catalog.toml` explains the fields."""

    name: str
    unit: str
    factors: Mapping[str, float] = field(compare=False)
    units: tuple[str, ...] = field(compare=False)
    measures: str = field(compare=False)
    possible: Sequence[float] = field(compare=False)
    plausible: Sequence[float] = field(default=(0, math.inf), compare=False)
    names: Sequence[str] = field(default=(), compare=False)
    hemolysis: bool = field(default=False, compare=False)
    agrees_within: float = field(default=0.1, compare=False)
    rebounds_from: float = field(default=-math.inf, compare=False)
    decimals: int = field(default=10, compare=False)

    def factor(self, unit: str | None) -> float | None:
        return self.factors.get(spelling(unit or ""))


@dataclass(frozen=True)
class Drug:
    """`catalog.toml` explains the fields. A drug that it lacks has no class and no unit."""

    name: str
    classes: frozenset[str] = field(default=frozenset(), compare=False)
    unit: str | None = field(default=None, compare=False)
    factors: Mapping[str, float] = field(default_factory=dict, compare=False)
    names: Sequence[str] = field(default=(), compare=False)
    title: str | None = field(default=None, compare=False)
    largest_dose: float | None = field(default=None, compare=False)
    smallest_dose: float = field(default=0, compare=False)
    shortest_interval_hours: float = field(default=0, compare=False)
    usual_daily_dose: float | None = field(default=None, compare=False)
    assumed_dose: float | None = field(default=None, compare=False)
    epoetin_iu: float = field(default=0, compare=False)
    routes: Sequence[str] = field(default=(), compare=False)
    usual_every_hours: float | None = field(default=None, compare=False)
    usual_days: Sequence[str] = field(default=(), compare=False)
    usual_dose: Sequence[float] = field(default=(), compare=False)
    most_a_day: float | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return self.title or self.name.replace("_", " ")

    def factor(self, unit: str | None) -> float | None:
        return self.factors.get(spelling(unit or ""))


class Mention(NamedTuple):
    """A known name within a product's name, and where it stands in the `folded` text."""

    start: int
    end: int
    key: str
    components: tuple[str, ...]
    """Names in `DRUGS`, and those of any ingredients that are not modelled."""


def folded(name: str) -> str:
    """In lower case, and without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if not unicodedata.combining(c))


def plain(name: str) -> str:
    """Lower-case words without accents or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", folded(name)))


@lru_cache(maxsize=8192)
def _respelt(word: str) -> str:
    """One spelling for the national forms of a name: `furosemide`, `Furosemid`, `furosemida` and `furosemidum`."""
    if len(word) < SHORTEST_RESPELT or not word.isalpha():
        return word
    word = word.replace("ph", "f").replace("th", "t").replace("y", "i")
    return re.sub(r"(?<=\w{7})(e|a|o|um)$", "", word[0] + word[1:].replace("k", "c"))


def _key(name: str) -> str:
    return " ".join(map(_respelt, _WORD.findall(folded(name))))


def _factors(entry: dict[str, Any], unit: str) -> dict[str, float]:
    own = spelling(unit)
    masses = {name: mg / MASS_IN_MG[own] for name, mg in MASS_IN_MG.items()} if own in MASS_IN_MG else {}
    return masses | {spelling(name): float(factor) for name, factor in entry.get("factors", {}).items()} | {own: 1.0}


def _analyte(name: str, entry: dict[str, Any]) -> Analyte:
    derived: dict[str, Any] = {
        "factors": _factors(entry, entry["unit"]),
        "units": (entry["unit"], *entry.get("factors", {})),
    }
    return Analyte(name, **{"measures": name, **entry, **derived})


def _drug(name: str, entry: dict[str, Any]) -> Drug:
    entry = {"unit": "mg", "assumed_dose": entry.get("usual_daily_dose"), **entry}
    entry |= {"classes": frozenset(entry["classes"]), "factors": _factors(entry, entry["unit"])}
    return Drug(name, **entry)


_CATALOG = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
ANALYTES = {name: _analyte(name, entry) for name, entry in _CATALOG["analytes"].items()}
DRUGS = {name: _drug(name, entry) for name, entry in _CATALOG["drugs"].items()}
_ANALYTE_NAMES = {plain(alias): analyte for analyte in ANALYTES.values() for alias in (analyte.name, *analyte.names)}
_COMPONENTS: dict[str, tuple[str, ...]] = {
    **{_key(alias): () for alias in _CATALOG["distinct"]["phrases"]},
    **{_key(alias): (name,) for name, aliases in _CATALOG["companions"].items() for alias in (name, *aliases)},
    **{_key(alias): (drug.name,) for drug in DRUGS.values() for alias in (drug.name, *drug.names)},
    **{_key(alias): (name,) for name, aliases in _CATALOG["brands"].items() for alias in aliases},
    **{_key(alias): tuple(names) for alias, names in _CATALOG["combinations"].items()},
}
_MISSPELLABLE = {
    spelt: drug.name
    for drug in DRUGS.values()
    for alias in (drug.name, *(drug.names if "potassium_raising" in drug.classes else ()))
    if len(alias) >= SHORTEST_RESPELT and not re.search(r"\d", alias)
    for spelt in (plain(alias), _key(alias))
}
_WITH_A_THIAZIDE = frozenset(["ace_inhibitor", "arb", "amiloride", "triamterene"])
"""Makers sell these with hydrochlorothiazide under the same name, with `comp` or `plus` after it."""
STRENGTHS = {_key(alias): strength for alias, strength in _CATALOG["strengths"].items()}
"""By a mention's key."""
_TRANSLATIONS: dict[str, str] = {
    plain(word): name for name, words in _CATALOG["translations"].items() for word in words
}
_DISTINCT = frozenset(map(plain, _CATALOG["distinct"]["names"]))
_REAL_NAMES = frozenset(map(_key, _DISTINCT)) | _COMPONENTS.keys()


def add_drug(
    name: str, unit: str, names: Sequence[str], route: str, doses: Sequence[float], hours: Sequence[float]
) -> Drug:
    """For a site's model file. The drug gets a class of its own name, and one that is known keeps its facts.

    `doses` and `hours` are the file's maintenance doses and intervals. A loading dose may be twice the largest.
    """
    known = DRUGS.get(name) or _drug(name, {"classes": [], "unit": unit, "routes": [route]})
    if not known.usual_dose:
        known = replace(known, usual_dose=(min(doses) / 2, max(doses) * 2), most_a_day=max(doses) * 2 * 24 / min(hours))
    DRUGS[name] = replace(known, classes=known.classes | {name}, names=tuple(dict.fromkeys([*known.names, *names])))
    _COMPONENTS.update({_key(alias): (name,) for alias in (name, *names)})
    if len(name) >= SHORTEST_RESPELT:
        _MISSPELLABLE.update({plain(name): name, _key(name): name})
    forget_lookups()
    return DRUGS[name]


def add_analyte(name: str, unit: str, names: Sequence[str], factors: Mapping[str, float], highest: float) -> Analyte:
    """Likewise. `factors` and `highest` are for one that is not known."""
    others = {other: factor for other, factor in factors.items() if spelling(other) != spelling(unit)}
    known = ANALYTES.get(name) or _analyte(name, {"unit": unit, "factors": others, "possible": (0, highest)})
    ANALYTES[name] = replace(known, names=tuple(dict.fromkeys([*known.names, *names])))
    _ANALYTE_NAMES.update({plain(alias): ANALYTES[name] for alias in (name, *ANALYTES[name].names)})
    forget_lookups()
    return ANALYTES[name]


P = ParamSpec("P")
T = TypeVar("T")
_FORGETTERS: list[Callable[[], None]] = []


def forget_lookups() -> None:
    for lookup in (measured_by, find_analyte, mentions, find_drugs, analyte_resembling, drug_resembling):
        lookup.cache_clear()
    for forget in _FORGETTERS:
        forget()


def remembered(lookup: Callable[P, T]) -> Callable[P, T]:
    """Caches what another module works out from the catalog, until that changes."""
    cached = lru_cache(maxsize=4096)(lookup)
    _FORGETTERS.append(cached.cache_clear)
    return cast(Callable[P, T], cached)


@cache
def measured_by(name: str) -> tuple[str, ...]:
    """The analytes whose results tell this one's level, itself first."""
    return tuple(analyte.name for analyte in ANALYTES.values() if analyte.measures == name)


def dose_matters(drug: Drug) -> bool:
    return drug.largest_dose is not None or not drug.classes.isdisjoint(_CATALOG["dosed"]["classes"])


@lru_cache(maxsize=4096)
def find_analyte(name: str) -> Analyte | None:
    return _ANALYTE_NAMES.get(plain(name).removeprefix("loinc "))


@lru_cache(maxsize=4096)
def mentions(name: str) -> tuple[Mention, ...]:
    """The known names in a product's name, the longest first at each place. A number counts only as the whole name."""
    words = list(_WORD.finditer(folded(name)))
    if words and words[0][0] in ("rxnorm", "rxcui"):
        del words[0]
    keys, found, first = [_respelt(word[0]) for word in words], [], 0
    while first < len(words):
        for last in range(min(first + LONGEST_NAME_WORDS, len(words)), first, -1):
            key = " ".join(keys[first:last])
            if key in _COMPONENTS and (len(words) == 1 or not key.isdigit()):
                found.append(Mention(words[first].start(), words[last - 1].end(), key, _COMPONENTS[key]))
                break
        first = last
    found = sorted([*found, *_cut_short(words, found)]) if found else found
    if len(found) == 1 and len(found[0].components) == 1 and (drug := DRUGS.get(found[0].components[0])):
        marks = (word for word in words if word[0] in ("comp", "plus") and word.start() >= found[0].end)
        if drug.classes & _WITH_A_THIAZIDE and (mark := next(marks, None)):
            found.append(Mention(mark.start(), mark.end(), mark[0], ("hydrochlorothiazide",)))
    return tuple(found)


def _cut_short(words: Sequence[re.Match[str]], found: Sequence[Mention]) -> Iterator[Mention]:
    """Pharmacies shorten a combination's ingredients, as in `SPIRONO/HCTZ`."""
    for word in words:
        if len(word[0]) < SHORTEST_CUT or any(one.start <= word.start() < one.end for one in found):
            continue
        between = (word.string[min(word.end(), one.end) : max(word.start(), one.start)] for one in found)
        if any(text.strip(" .") in ("/", "-", "+", "&") for text in between):
            meant = [name for name in DRUGS if name.startswith(word[0]) and "_" not in name]
            if len(meant) == 1:
                yield Mention(word.start(), word.end(), word[0], (meant[0],))


@lru_cache(maxsize=4096)
def find_drugs(name: str) -> tuple[Drug, ...]:
    """The known ingredients in a name such as `Aldactone 25 mg tablet`, in the order written."""
    named = (component for mention in mentions(name) for component in mention.components)
    return tuple(DRUGS[component] for component in dict.fromkeys(named) if component in DRUGS)


@lru_cache(maxsize=4096)
def analyte_resembling(name: str) -> str | None:
    """The modelled analyte that an unknown name probably means."""
    words = plain(name).split()
    if OTHER_SPECIMENS.search(plain(name)):
        return None
    if re.search(r"(?i)\bk ?\+", name):
        return "potassium"
    if short := _SHORT_NAMES.get(" ".join(word for word in words if word not in _SAMPLE_WORDS)):
        return short
    if translated := next(filter(None, map(_TRANSLATIONS.get, words[:8])), None):
        return translated
    match = _closest(words, _ANALYTE_NAMES)
    return _ANALYTE_NAMES[match].name if match else None


@lru_cache(maxsize=4096)
def drug_resembling(name: str) -> str | None:
    """The modelled drug that an unknown name probably means."""
    words = plain(name).split()
    if not SALTS_OF_POTASSIUM.isdisjoint(words):
        return None
    if words[:1] in (["potassium"], ["kalium"]) or re.match(r"k( \d+ ?(meq|mmol)|$)", " ".join(words)):
        return "potassium_chloride"
    phrases = [phrase for phrase in (" ".join(words[:2]), *words[:8]) if _key(phrase) not in _REAL_NAMES]
    written = [spelt for phrase in phrases for spelt in {phrase, _key(phrase)} if len(spelt) >= SHORTEST_RESPELT]
    return next((drug for spelt in written for known, drug in _MISSPELLABLE.items() if _is_slip(spelt, known)), None)


def _is_slip(written: str, known: str) -> bool:
    """Whether one letter is wrong, missing or out of place; or two, in a long word. Real names differ by more."""
    allowed = 2 if len(known) >= 13 and " " not in known else 1
    if written[0] != known[0] or abs(len(written) - len(known)) > allowed:
        return False
    edits = difflib.SequenceMatcher(None, written, known).get_opcodes()
    wrong = sum(max(i2 - i1, j2 - j1) for edit, i1, i2, j1, j2 in edits if edit != "equal")
    return wrong <= allowed + (sorted(written) == sorted(known))


def _closest(words: list[str], names: Iterable[str]) -> str | None:
    if " ".join(words) in _DISTINCT:
        return None
    spelt = [name for name in names if len(name) >= 4 and not re.search(r"\d", name)]
    for phrase in [" ".join(words), " ".join(words[:2]), *words[:8]]:
        if phrase not in _DISTINCT and (close := difflib.get_close_matches(phrase, spelt, 1, NEAR_MISS_RATIO)):
            return close[0]
    return None
