"""Which analyte or drug a name means."""

import difflib
import math
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from wardcast.record.units import MASS_IN_MG, spelling

NEAR_MISS_RATIO = 0.84
LONGEST_NAME_WORDS = 6
OTHER_SPECIMENS = re.compile(
    r"\b(urine|urinary|u|stool|fluid|csf|dialysate|rbc|red|erythrocytes?|sweat|clearance|ratio|excretion|a1c|a2"
    r"|glycated|glycosylated|corpuscular|free)\b"
)
BLOOD_SPECIMENS = frozenset(["s", "p", "b", "serum", "plasma", "whole", "blood", "gas", "poc", "abg", "vbg", "level"])
# Potassium is only the counter-ion of these, and none is a supplement.
SALTS_OF_POTASSIUM = frozenset(["iodide", "clavulanate", "permanganate", "penicillin", "raltegravir"])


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

    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return self.title or self.name.replace("_", " ")

    def factor(self, unit: str | None) -> float | None:
        return self.factors.get(spelling(unit or ""))


def plain(name: str) -> str:
    """Lower-case words without accents or punctuation."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", letters))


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
_DRUG_NAMES: dict[str, tuple[Drug, ...]] = {
    plain(alias): (drug,) for drug in DRUGS.values() for alias in (drug.name, *drug.names)
} | {plain(alias): tuple(DRUGS[name] for name in names) for alias, names in _CATALOG["combinations"].items()}
_DISTINCT = frozenset(map(plain, _CATALOG["distinct"]["names"]))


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
def find_drugs(name: str) -> tuple[Drug, ...]:
    """The known ingredients in a name such as `Aldactone 25 mg tablet`, in the order written."""
    text = plain(name).removeprefix("rxnorm ").removeprefix("rxcui ")
    if text in _DRUG_NAMES:
        return _DRUG_NAMES[text]
    words = re.sub(r"(?<=[a-z]{3})(?=\d)", " ", text).split()
    found: list[Drug] = []
    while words:
        for length in range(min(LONGEST_NAME_WORDS, len(words)), 0, -1):
            phrase = " ".join(words[:length])
            if phrase in _DRUG_NAMES and not phrase.isdigit():
                found += _DRUG_NAMES[phrase]
                break
        del words[:length]
    return tuple(dict.fromkeys(found))


@lru_cache(maxsize=4096)
def analyte_resembling(name: str) -> str | None:
    """The modelled analyte that an unknown name probably means."""
    words = plain(name).split()
    if OTHER_SPECIMENS.search(plain(name)):
        return None
    if set(words) - BLOOD_SPECIMENS == {"k"}:
        return "potassium"
    match = _closest(words, _ANALYTE_NAMES)
    return _ANALYTE_NAMES[match].name if match else None


@lru_cache(maxsize=4096)
def drug_resembling(name: str) -> str | None:
    """The modelled drug that an unknown name probably means."""
    words = plain(name).split()
    if not SALTS_OF_POTASSIUM.isdisjoint(words):
        return None
    if words[:1] in (["potassium"], ["kalium"], ["k"]):
        return "potassium_chloride"
    match = _closest(words, _DRUG_NAMES)
    return _DRUG_NAMES[match][0].name if match else None


def _closest(words: list[str], names: Iterable[str]) -> str | None:
    if " ".join(words) in _DISTINCT:
        return None
    spelt = [name for name in names if len(name) >= 4 and not re.search(r"\d", name)]
    for phrase in [" ".join(words), " ".join(words[:2]), *words[:8]]:
        if phrase not in _DISTINCT and (close := difflib.get_close_matches(phrase, spelt, 1, NEAR_MISS_RATIO)):
            return close[0]
    return None
