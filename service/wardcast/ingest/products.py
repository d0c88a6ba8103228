"""A drug product as a message names it, and the dose to store for so many of its tablets or millilitres."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wardcast.ingest.dosage.model import Amount
from wardcast.record.catalog import DRUGS
from wardcast.record.products import CONTAINERS, MILLILITRES, Ingredient, Label, Strength, is_counted, label_of
from wardcast.record.units import spelling

NAMELESS_DRUG = "unmapped drug code"
"""Name prefix for a drug that is known only by an unmapped local code."""
LONGEST_NAME = 200


class ProductDose(NamedTuple):
    drug: str
    dose: float | None
    unit: str | None

    @property
    def is_known(self) -> bool:
        return any(amount is not None for amount in label_of(self.drug).amounts(self.dose, self.unit))

    def why_unknown(self, stated: Sequence[Amount]) -> str | None:
        """A remark for the sender, if this is a systemic dose of a modelled drug and its size is unknown."""
        label = label_of(self.drug)
        if self.is_known or label.is_local or not label.drugs:
            return None
        if self.dose is not None:
            return f"The dose of {self.drug} counts as unknown, since its strength is unknown. Add it in the code map."
        why = f", since '{stated[0].unit[:40]}' is not a unit of it" if stated else ""
        return f"The dose of {self.drug} counts as unknown{why}."


class Product(NamedTuple):
    name: str
    label: Label
    """What the name says, and what the message adds to it."""

    @classmethod
    def named(cls, name: str) -> "Product":
        return cls(name, label_of(name))

    @classmethod
    def of(cls, label: Label) -> "Product":
        """Under a name that says all that the record needs."""
        name = str(label)
        if len(name) > LONGEST_NAME:
            name = str(replace(label, ingredients=tuple(Ingredient(drug.name) for drug in label.drugs)))
        return cls.named(name[:LONGEST_NAME])

    def with_strength(self, strength: Strength | None) -> "Product":
        """For a product of one ingredient."""
        if strength is None or len(self.label.ingredients) != 1:
            return self
        ingredient = self.label.ingredients[0]._replace(strength=strength)
        return self._replace(label=replace(self.label, ingredients=(ingredient,)))

    def with_written_strength(self, strength: str) -> "Product":
        """With a strength such as `25 mg` or `800/160 mg` in place of its own."""
        written = label_of(f"{'-'.join(name for name, _ in self.label.ingredients)} {strength}")
        if not any(written.strengths):
            return self
        label = replace(self.label, ingredients=written.ingredients)
        return self._replace(label=label) if len(label.ingredients) == 1 else Product.of(label)

    def applied_locally(self) -> "Product":
        return self if self.label.is_local or not self.label.drugs else Product.of(replace(self.label, is_local=True))

    def size(self, amount: float, unit: str) -> float | None:
        """How much of its first modelled ingredient this is."""
        return next(iter(self.label.amounts(amount, unit)), None)

    def dose(self, amount: float | None, unit: str | None) -> ProductDose:
        """One ingredient's dose is stored in a unit of the drug if possible, and a combination's as it is counted."""
        drugs, key = self.label.drugs, spelling(unit or "")
        if amount is None or not unit or (drugs and not is_counted(unit) and drugs[0].factor(unit) is None):
            return ProductDose(self.name, None, None)
        if not is_counted(unit):
            return ProductDose(self.name, amount, unit)
        strength = self.label.strengths[0] if len(self.label.ingredients) == 1 else None
        if strength and drugs[0].factor(strength.unit) and (held := strength.times(amount, unit)) is not None:
            as_written = re.search(rf"\d ?({re.escape(strength.unit)})\b", self.name, re.IGNORECASE)
            return ProductDose(self.name, round(held, 10), as_written[1] if as_written else strength.unit)
        if key in MILLILITRES:
            return ProductDose(self.name, amount * MILLILITRES[key], "mL")
        return ProductDose(self.name, amount, key if key in CONTAINERS else "tablet")

    def best_dose(self, stated: Sequence[Amount]) -> ProductDose:
        """The most informative among the ways in which a dose was stated."""
        is_single = len(self.label.ingredients) == 1
        # A combination's tablets say how much there is of each ingredient, and its mass may not.
        stated = sorted(stated, key=lambda amount: is_counted(amount.unit) == is_single)
        doses = [self.dose(*amount) for amount in stated] or [self.dose(None, None)]
        return min(doses, key=lambda dose: (dose.dose is None, not dose.is_known, is_counted(dose.unit) == is_single))


def united(products: Sequence[Product]) -> Product:
    """One product from several names or codes for it, each of which may give only some of its ingredients."""
    best = max(products, key=lambda each: (len(each.label.drugs), sum(map(bool, each.label.strengths))))
    ingredients, kinds = list(best.label.ingredients), {drug.classes for drug in best.label.drugs}
    for product in products:
        for drug, strength in zip(product.label.drugs, product.label.strengths, strict=True):
            # Sacubitril-valsartan is often coded as valsartan too, and one potassium salt as another.
            if drug.classes not in kinds and not any(drug.name in name.split("_") for name, _ in ingredients):
                kinds.add(drug.classes)
                ingredients.append(Ingredient(drug.name, strength))
    if len(ingredients) > len(best.label.ingredients):
        # Codes come in any order, and a combination is dosed by the ingredient beside its thiazide.
        ingredients.sort(key=lambda each: each.name in DRUGS and "thiazide" in DRUGS[each.name].classes)
        best = Product.of(replace(best.label, ingredients=tuple(ingredients)))
    return best.applied_locally() if any(product.label.is_local for product in products) else best
