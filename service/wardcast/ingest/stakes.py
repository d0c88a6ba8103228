"""Whether an item that is not taken in may be a modelled test or drug, and which."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from pydantic import ValidationError

from wardcast.errors import InputError
from wardcast.ingest.products import Product
from wardcast.ingest.vocabulary import LOINC, Coding, Vocabulary
from wardcast.record.catalog import find_analyte, find_drugs
from wardcast.record.gaps import Gap
from wardcast.services.records.intake import Code


def result_at_stake(
    vocabulary: Vocabulary, codings: Sequence[Coding], sample: Sequence[str], is_number: bool
) -> Gap | None:
    """A number with no name may be anything, unless its code is another of LOINC's."""
    try:
        test = vocabulary.quiet().test(codings, sample)
    except InputError:
        return Gap("result") if is_number else None
    code = test.unmapped
    if analyte := find_analyte(code.resembles if code else test.name):
        return Gap("result", analyte.name)
    return Gap("result") if code and is_number and not (code.display or LOINC.fullmatch(code.code)) else None


def drug_at_stake(vocabulary: Vocabulary, read: Callable[[Vocabulary], Product]) -> Gap | None:
    unmapped: list[Code] = []
    product = None
    with suppress(InputError, ValidationError):
        product = read(Vocabulary(vocabulary.app, vocabulary.codes, unmapped))
    names = [*([product.name] if product else []), *(code.resembles for code in unmapped)]
    if drugs := [drug for name in names for drug in find_drugs(name)]:
        return Gap("drug", drugs[0].name)
    return Gap("drug") if product is None or any(code.may_be_modelled for code in unmapped) else None
