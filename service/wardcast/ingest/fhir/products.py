"""The product that a resource names, by a code or by a Medication with its ingredients."""

import math
from collections.abc import Iterator
from contextlib import suppress

from wardcast.errors import InputError
from wardcast.ingest.fhir.context import Context
from wardcast.ingest.fhir.resources import Medicated, Medication, Ratio, Reference, Resource
from wardcast.ingest.products import Product, united
from wardcast.ingest.vocabulary import Coding, Vocabulary
from wardcast.record.products import MILLILITRES, Ingredient, Label, Strength, is_local_form, read_strength
from wardcast.record.units import MASS_IN_MG, spelling

DEEPEST_MIXTURE = 2


def product_of(context: Context, resource: Medicated) -> Product:
    if resource.medication_codeable_concept:
        return context.vocabulary.product(resource.medication_codeable_concept.codings)
    if resource.medication_reference is None:
        raise InputError("The drug is missing. Send medicationCodeableConcept or medicationReference.")
    return _referred(context, context.vocabulary, resource.medication_reference, resource, 0)


def _referred(context: Context, vocabulary: Vocabulary, reference: Reference, holder: Resource, depth: int) -> Product:
    medication = context.referred(reference, Medication, holder)
    named = [Coding(display=reference.display)] if reference.display else []
    if medication is None and not named:
        raise InputError(f"{reference.target[:80] or 'The Medication'} is missing. Send it, and then replay this.")
    if medication is None:
        return vocabulary.product(named)
    codings = [*medication.code.codings, *(Coding(one.system, one.value) for one in medication.identifier), *named]
    parts = list(_parts(context, medication, holder, depth)) if depth < DEEPEST_MIXTURE else []
    if parts:
        # A mixture's own code matters only if none of its ingredients is known.
        names = [_mixed(parts)]
        with suppress(InputError):
            whole = vocabulary.quiet().product(codings if medication.code.codings else [])
            if whole.label.drugs == names[0].label.drugs and len(whole.label.ingredients) == 1:
                names = [_with_best_strength(whole, names[0])]
            else:
                names.insert(0, whole)
        product = united(names)
    else:
        product = vocabulary.product(codings)
    return product.applied_locally() if any(map(is_local_form, medication.form.words)) else product


def _with_best_strength(whole: Product, part: Product) -> Product:
    """The name's, unless it has none or only rounds the ingredient's, as `10%` does 20 mEq in 15 mL."""
    is_rounded = math.isclose(whole.size(1, "mL") or 0, part.size(1, "mL") or math.inf, rel_tol=0.02)
    return whole if any(whole.label.strengths) and not is_rounded else whole.with_strength(part.label.strengths[0])


def _parts(context: Context, medication: Medication, holder: Resource, depth: int) -> Iterator[Product]:
    """Its active ingredients that the catalog knows, each with its strength."""
    quiet = context.vocabulary.quiet()
    for part in medication.ingredient:
        try:
            if part.item_reference:
                product = _referred(context, quiet, part.item_reference, holder, depth + 1)
            else:
                product = quiet.product(part.item_codeable_concept.codings if part.item_codeable_concept else [])
        except InputError:
            continue
        if part.is_active and product.label.drugs:
            # The strength in a mixture is not that of the vial which went into it.
            is_whole = len(medication.ingredient) == 1 or len(product.label.ingredients) > 1
            bare = product if is_whole else Product(product.name, Label((Ingredient(product.label.drugs[0].name),)))
            yield bare.with_strength(_strength(part.strength))


def _mixed(parts: list[Product]) -> Product:
    if len(parts) == 1:
        return parts[0]
    held: dict[str, Strength | None] = {}
    for name, strength in (ingredient for part in parts for ingredient in part.label.ingredients):
        before = held.get(name)
        is_addable = before and strength and before[1:] == strength[1:] and len(parts[0].label.ingredients) == 1
        held[name] = (
            before._replace(amount=before.amount + strength.amount)
            if before and strength and is_addable
            else before or strength
        )
    return Product.of(Label(tuple(Ingredient(*pair) for pair in held.items())))


def _strength(ratio: Ratio | None) -> Strength | None:
    if ratio is None or (ratio.numerator.value or 0) <= 0 or not (unit := ratio.numerator.code or ratio.numerator.unit):
        return None
    amount, per = ratio.numerator.value or 0, spelling(ratio.denominator.code or ratio.denominator.unit)
    # Epic writes the whole strength, such as 20 `MEQ/15ML`, as the numerator, and repeats it as the denominator.
    if "/" in unit or ratio.numerator == ratio.denominator:
        return read_strength(f"{amount:.10g} {unit[:40]}")
    size = ratio.denominator.value or 1
    if per in MASS_IN_MG or per == "h" or size < 1e-6:
        return None
    return Strength(amount, unit, size * MILLILITRES[per]) if per in MILLILITRES else Strength(amount / size, unit)
