"""A drug product, and the dose in so many of its tablets or millilitres."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wardcast.record.catalog import find_drugs
from wardcast.record.products import PIECES
from wardcast.record.units import spelling

NAMELESS_DRUG = "unmapped drug code"
"""Name prefix for a drug that is known only by an unmapped local code."""
# The names of RxNorm's spironolactone tablets, for senders that give the code alone.
RXNORM_PRODUCTS = {
    "313096": "spironolactone 25 mg",
    "198223": "spironolactone 50 mg",
    "198222": "spironolactone 100 mg",
    "200820": "spironolactone 25 mg",
    "200817": "spironolactone 50 mg",
    "200825": "spironolactone 100 mg",
    "198224": "spironolactone 25 mg / hydrochlorothiazide 25 mg",
    "198225": "spironolactone 50 mg / hydrochlorothiazide 50 mg",
}

_NUMBER = r"[1-9]\d{0,2}(?:,\d{3})+|\d{1,9}(?:[.,]\d{1,6})?|\.\d{1,6}"
_STRENGTH = re.compile(
    rf"(?<![\d.,])({_NUMBER}) ?(mg|g|mcg|ug|µg|meq|mmol|unt|units?|iu)\b(?: ?(?:/|per|in) ?({_NUMBER})? ?(ml|l)\b)?",
    re.IGNORECASE,
)


class Strength(NamedTuple):
    amount: float
    unit: str
    per_ml: bool = False
    """If not, it is per tablet or other piece."""


class ProductDose(NamedTuple):
    drug: str
    dose: float | None
    unit: str | None

    @property
    def is_counted(self) -> bool:
        return self.unit in ("tablet", "mL")


class Product(NamedTuple):
    name: str
    strength: Strength | None = None
    lead: str | None = None
    """In a combination, the ingredient whose strength that is."""

    @classmethod
    def named(cls, name: str) -> "Product":
        """Reads the strength from the name, if unambiguous. For a combination, prefers the potassium-raising drug."""
        parts = name.split(" / ")
        leads = [(drugs[0], part) for part in parts if len(drugs := find_drugs(part)) == 1]
        if len(parts) == 1 or len(leads) != len(find_drugs(name)):
            return cls(name, _strength(name) if len(find_drugs(name)) == 1 else None)
        if not leads:
            return cls(name)
        drug, part = min(leads, key=lambda lead: "potassium_raising" not in lead[0].classes)
        return cls(name, _strength(part) or (_strength(name) if len(leads) == 1 else None), drug.name)

    def dose(self, amount: float | None, unit: str | None) -> ProductDose:
        """The dose in one of the drug's units if possible, otherwise in tablets or mL, otherwise unknown."""
        if amount is None:
            return ProductDose(self.name, None, None)
        key = spelling(unit or "")
        if key == "ml" or key in PIECES:
            if self.strength is None or self.strength.per_ml != (key == "ml"):
                return ProductDose(self.name, amount, "mL" if key == "ml" else "tablet")
            amount, unit = round(amount * self.strength.amount, 10), self.strength.unit
            if self.lead and self.lead != find_drugs(self.name)[0].name:
                # The record takes a combination's dose as its first ingredient's.
                return Product(f"{self.lead}: {self.name}"[:200]).dose(amount, unit)
        drugs = find_drugs(self.name)
        if not unit or (drugs and drugs[0].factor(unit) is None):
            return ProductDose(self.name, None, None)
        return ProductDose(self.name, amount, unit)

    def best_dose(self, stated: Sequence[tuple[float | None, str]]) -> ProductDose:
        """The most informative dose among the sender's amounts and units."""
        doses = [self.dose(amount, unit) for amount, unit in stated] or [self.dose(None, None)]
        return min(doses, key=lambda dose: (dose.dose is None, dose.is_counted))


def _strength(name: str) -> Strength | None:
    found = list(_STRENGTH.finditer(name))
    if not found or re.search(r"\d ?(mg)? ?[/-] ?\d[\d.]* ?mg", name, re.IGNORECASE):
        return None
    # `20 mEq (1500 mg)` is one strength in two units. Two amounts in the same unit are ambiguous.
    if len({match[2].lower() for match in found}) < len(found):
        return None
    amount, unit, volume, volume_unit = found[0].groups()
    millilitres = _number(volume or "1") * (1000 if (volume_unit or "").lower() == "l" else 1)
    return Strength(_number(amount) / millilitres, unit, bool(volume_unit)) if millilitres else None


def _number(text: str) -> float:
    return float(text.replace(",", "" if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) else "."))
