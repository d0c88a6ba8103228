"""What a product's name says: its ingredients, the strength of each and its form. From these, what a dose holds."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wardcast.record.catalog import DRUGS, STRENGTHS, Drug, Mention, find_drugs, folded, mentions, plain, remembered
from wardcast.record.units import MASS_IN_MG, spelling

PIECES = frozenset(
    spelling(word + plural)
    for word in re.split(" ", "tab tablet tbl tabl tablette cap capsule caplet capl kapsel pill packet pkt sachet dose")
    for plural in ("", "s")
) | {"1", "stk", "stück", "tabletten", "kapseln"}
CONTAINERS = frozenset(
    word + plural
    for word in ("bag", "vial", "amp", "ampule", "ampoule", "syringe", "syr", "cup", "udcup", "each", "ea")
    for plural in ("", "s")
)
MILLILITRES = {"ml": 1.0, "cc": 1.0, "l": 1000.0}
USUAL_COUNTS = (0.5, 1, 1.5, 2, 3, 4)
"""How many tablets make a dose."""

NUMBER = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d{1,9}(?:[.,]\d{1,6})?|\.\d{1,6}"
_UNIT = r"(?:mg|gm?|grams?|mcg|[uμ]g|meq|mval|mmol|unt|units?|iu|ie)\b"
_FIGURE = re.compile(rf"({NUMBER}) ?({_UNIT}|%)?")
_STRENGTHS = re.compile(
    rf"(?<![\d.,])(?P<figures>(?:{NUMBER}) ?(?:{_UNIT}|%)?"
    rf"(?: ?[/-] ?(?:{NUMBER})(?![\d.,]| ?m?l\b) ?(?:{_UNIT})?){{0,3}})"
    rf"(?: ?(?:/|per|in|:) ?(?P<volume>{NUMBER})? ?(?P<per>ml|l|mg|g|hr?|kg|actuat)\b)?"
)
_NEXT_INGREDIENT = re.compile(r" / (?=[a-z]{3})|\+|\b(?:with|and|mit)\b")
_FLUID = re.compile(r" ?(nacl|ns|sod|saline|dextrose|glucose|d\d)")
_AFTER_BARE_STRENGTH = re.compile(r" ?($|\(|(oral|tab|cap|kaps|film|er|sr|xr|retard|ds|forte|susp)[a-z]*\b)")
_LOCAL_FORM = re.compile(
    r"\b(ophth\w*|opth\w*|eye|ear|otic|topical\w*|cream|ointment|oint|(emul)?gel|lotion|shampoo|patch|irrigant"
    r"|irrigation|augen\w+|ohren\w+|\w*salbe|creme|schmerzgel|collyre)\b"
)
_SWALLOWED_FORM = re.compile(r"\b(oral|tab(let)?s?|cap(sule|let)?s?|soft|liqui)\b")

# Co-trimoxazole is five parts of sulfamethoxazole to one of trimethoprim, and is prescribed by either or by their sum.
_CO_TRIMOXAZOLE = {"sulfamethoxazole", "trimethoprim"}
_PRESCRIBED_BY_SUM = re.compile(r"\b(co ?trim|septrin|eusaprim|kepinol|j01ee01)")
_TRIMETHOPRIM_IN = {r"\b(ds|forte|double strength)\b": 160.0, r"\b(ss|single strength)\b": 80.0}


class Strength(NamedTuple):
    amount: float
    unit: str
    millilitres: float | None = None
    """The volume that holds the amount. None for a tablet or other piece."""

    def __str__(self) -> str:
        return f"{self.amount:.10g} {self.unit}" + (f"/{self.millilitres:.10g} mL" if self.millilitres else "")

    def times(self, count: float, unit: str) -> float | None:
        """The amount in so many pieces or millilitres."""
        key = spelling(unit)
        if key in MILLILITRES:
            return self.amount * count * MILLILITRES[key] / self.millilitres if self.millilitres else None
        is_one_piece = self.millilitres is None or (key in CONTAINERS and self.millilitres != 1)
        return self.amount * count if is_one_piece else None


class Ingredient(NamedTuple):
    name: str
    """A name in the catalog, or that of an ingredient which is not modelled."""
    strength: Strength | None = None


@dataclass(frozen=True)
class Label:
    ingredients: tuple[Ingredient, ...] = ()
    is_local: bool = False
    """For the skin, the eye or the ear."""
    is_prescribed_by_sum: bool = False

    def __str__(self) -> str:
        """A name that reads back as this label."""
        parts = (f"{name.replace('_', ' ')} {strength or ''}".strip() for name, strength in self.ingredients)
        return " / ".join(parts) + " (topical)" * self.is_local

    @property
    def drugs(self) -> tuple[Drug, ...]:
        return tuple(DRUGS[name] for name, _ in self.ingredients if name in DRUGS)

    @property
    def strengths(self) -> tuple[Strength | None, ...]:
        """That of each of `drugs`."""
        return tuple(strength for name, strength in self.ingredients if name in DRUGS)

    def amounts(self, dose: float | None, unit: str | None) -> list[float | None]:
        """How much of each of `drugs` a dose holds, in the drug's own unit."""
        drugs = self.drugs
        if dose == 0:
            return [0.0] * len(drugs)
        if dose is None or unit is None or not drugs:
            return [None] * len(drugs)
        if is_counted(unit):
            pairs = zip(drugs, self.strengths, strict=True)
            return [each and _in_own_unit(drug, each.times(dose, unit), each.unit) for drug, each in pairs]
        if len(self.ingredients) > 1 and (count := self._count(dose, unit)):
            pairs = zip(drugs, self.strengths, strict=True)
            return [each and _in_own_unit(drug, each.amount * count, each.unit) for drug, each in pairs]
        first = _in_own_unit(drugs[0], dose, unit)
        if first and {name for name, _ in self.ingredients} == _CO_TRIMOXAZOLE:
            first = _trimethoprim_in(first, self.is_prescribed_by_sum)
        return [first, *[None] * (len(drugs) - 1)]

    def exceeded_by(self, dose: float | None, unit: str | None) -> Drug | None:
        """The ingredient of which this is more than any dose."""
        pairs = zip(self.drugs, self.amounts(dose, unit), strict=True)
        return next((drug for drug, amount in pairs if (amount or 0) > (drug.largest_dose or math.inf)), None)

    def halved(self, dose: float, unit: str | None) -> dict[str, object]:
        """The fields of an order for half the dose. Half of a combination's mass could read as another ingredient's."""
        whole, half = self.amounts(dose, unit), self.amounts(dose / 2, unit)
        if not (whole and whole[0] and half[0]) or math.isclose(whole[0], 2 * half[0], rel_tol=1e-6):
            return {"dose": dose / 2}
        held = zip(self.drugs, whole, strict=True)
        label = Label(tuple(Ingredient(d.name, Strength(n, str(d.unit)) if n else None) for d, n in held))
        return {"drug": str(label), "dose": 0.5, "unit": "dose"}

    def _count(self, dose: float, unit: str) -> float | None:
        """How many times the strength a combination's dose is.

        A mass is the first modelled ingredient's, unless only another's or the sum gives a usual number of tablets.
        """
        first, strength = self.drugs[0], self.strengths[0]
        if strength is None or (own := _measured(first.name, strength, unit)) is None:
            return None
        sizes = [size for name, each in self.ingredients if each and (size := _measured(name, each, unit))]
        is_alike = len(self.drugs) > 1 and len({drug.classes for drug in self.drugs}) == 1
        if is_alike or (self.is_prescribed_by_sum and dose % 120 == 0):
            return dose / sum(sizes)
        counts = (dose / size for size in (own, sum(sizes), *sizes))
        usual = next((count for count in counts if round(count, 6) in USUAL_COUNTS), None)
        is_fixed = {name for name, _ in self.ingredients} == _CO_TRIMOXAZOLE
        return None if is_fixed and (strength.millilitres or not usual) else usual or dose / own


def is_counted(unit: str | None) -> bool:
    """Whether the unit counts tablets, bags or millilitres, so that the dose depends on the strength."""
    key = spelling(unit or "")
    return key in PIECES or key in CONTAINERS or key in MILLILITRES


def read_number(text: str) -> float:
    return float(text.replace(",", "" if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) else "."))


def is_local_form(name: str) -> bool:
    return bool(_LOCAL_FORM.search(plain(name))) and not _SWALLOWED_FORM.search(plain(name))


def read_strength(text: str) -> Strength | None:
    """The one strength in a text such as `20 MEQ/15ML`."""
    found = _strengths_in(" ".join(folded(text).split()))
    return found[0] if len(found) == 1 and found[0].unit else None


@remembered
def label_of(name: str) -> Label:
    """A strength is given only where the name leaves no doubt whose it is."""
    name = " ".join(name.split())
    text, named = folded(name), [mention for mention in mentions(name) if mention.components]
    if not find_drugs(name):
        return Label(is_local=is_local_form(name))
    components = list(dict.fromkeys(component for mention in named for component in mention.components))
    stated = _beside_each(text, named) or _in_turn(text, named, components)
    stated = stated or ({} if _listed(text, named) else _by_catalog(named))
    by_sum = set(components) == _CO_TRIMOXAZOLE and bool(_PRESCRIBED_BY_SUM.search(plain(name)))
    if set(components) == _CO_TRIMOXAZOLE:
        stated = _co_trimoxazole(text, named, stated, by_sum)
    return Label(tuple(Ingredient(each, stated.get(each)) for each in components), is_local_form(name), by_sum)


def _beside_each(text: str, named: Sequence[Mention]) -> dict[str, Strength]:
    """For names such as `amiloride 5 MG / hydrochlorothiazide 50 MG`, or `saline with 20 mEq KCl`."""
    found: dict[str, set[Strength]] = {}
    for index, mention in enumerate(named):
        before, after = _around(text, named, index)
        strengths = _strengths_in(after) or (_strengths_in(before, bare=False) if len(named) == 1 else [])
        if strengths and (len(mention.components) > 1 or len(strengths) > 1):
            return {}
        if strengths and (strength := _with_unit(strengths[0], mention.components[0])):
            found.setdefault(mention.components[0], set()).add(strength)
    # In `lisinopril-HCTZ 20 mg`, the strength may be that of either.
    if len({mention.components for mention in named}) > 1 and len(found) == 1 and not _NEXT_INGREDIENT.search(text):
        return {name: min(each) for name, each in found.items() if (name,) == named[0].components and len(each) == 1}
    return {name: min(each) for name, each in found.items() if len(each) == 1}


def _around(text: str, named: Sequence[Mention], index: int) -> tuple[str, str]:
    """The text before and after a mention, as far as the next ingredient."""
    before = text[named[index - 1].end if index else 0 : named[index].start]
    after = text[named[index].end : named[index + 1].start if index + 1 < len(named) else None]
    return _NEXT_INGREDIENT.split(before)[-1], _NEXT_INGREDIENT.split(after)[0]


def _listed(text: str, named: Sequence[Mention]) -> list[Strength]:
    """The first list of strengths after any of the names."""
    return next(filter(None, (_strengths_in(_around(text, named, index)[1]) for index in range(len(named)))), [])


def _by_catalog(named: Sequence[Mention]) -> dict[str, Strength]:
    """For a product that comes in one strength."""
    known = next((mention for mention in named if mention.key in STRENGTHS), None)
    return dict(zip(known.components, _strengths_in(STRENGTHS[known.key].lower()), strict=True)) if known else {}


def _in_turn(text: str, named: Sequence[Mention], components: Sequence[str]) -> dict[str, Strength]:
    """For names such as `Lotrel 10-40`, which list the strengths in the order of the ingredients."""
    strengths = _listed(text, named)
    if components == ["sacubitril_valsartan"] and len(strengths) == 2:
        strengths = [strengths[1]._replace(amount=strengths[0].amount + strengths[1].amount)]
    elif len(strengths) != len(components) or (len(strengths) == 1 and _strengths_in(text[named[0].end :])):
        return {}
    pairs = zip(components, strengths, strict=True)
    return {name: strength for name, each in pairs if (strength := _with_unit(each, name))}


def _co_trimoxazole(
    text: str, named: Sequence[Mention], stated: dict[str, Strength], by_sum: bool
) -> dict[str, Strength]:
    listed = list(stated.values()) if len(stated) == 2 else _listed(text, named)
    found = next((Strength(mg, "mg") for words, mg in _TRIMETHOPRIM_IN.items() if re.search(words, text)), None)
    if listed and (mg := _in_own_unit(DRUGS["trimethoprim"], min(listed).amount, min(listed).unit or "mg")):
        # Alone, 480 and 96 in each mL are sums wherever they are printed, and 400 is sulfamethoxazole.
        alone = mg / 6 if mg % 48 == 0 else mg / 5 if mg % 200 == 0 else _trimethoprim_in(mg, by_sum)
        found = Strength(mg if len(listed) > 1 else alone, "mg", listed[-1].millilitres)
    return {"trimethoprim": found, "sulfamethoxazole": found._replace(amount=5 * found.amount)} if found else {}


def _trimethoprim_in(mg: float, is_prescribed_by_sum: bool) -> float:
    """Up to 640 mg, which is given for pneumocystis, a mass may be trimethoprim's own."""
    if mg % 120 == 0 if is_prescribed_by_sum else mg > 640 and mg % 480 == 0:
        return mg / 6
    return mg / 5 if mg > 640 and mg % 400 == 0 else mg / 6 if mg > 640 and is_prescribed_by_sum else mg


def _strengths_in(text: str, bare: bool = True) -> list[Strength]:
    """With `bare`, a number that directly follows the name counts too, and has no unit."""
    found = list(_written_strengths(text, bare))
    # `20 mEq (1500 mg)` is one strength in two units, and `10% (20 mEq/15 mL)` too.
    best = [each for is_rough, each in found if not is_rough] or [each for _, each in found[:1]]
    units = [spelling(each[0].unit) for each in dict.fromkeys(map(tuple, best))]
    is_one = len(set(units)) == len(units) or len({each[0].amount / (each[0].millilitres or 1) for each in best}) == 1
    return best[0] if best and is_one else []


def _written_strengths(text: str, bare: bool) -> Iterator[tuple[bool, list[Strength]]]:
    """Each list of strengths, and whether it is only a percentage or a bare number."""
    for match in _STRENGTHS.finditer(text):
        figures = [(read_number(number), unit) for number, unit in _FIGURE.findall(match["figures"])]
        unit = next((unit for _, unit in reversed(figures) if unit), "")
        volume = read_number(match["volume"] or "1") * MILLILITRES.get(match["per"], 0) if match["per"] else None
        is_next = bare and bool(re.fullmatch(r"[ )\]]*((ds|forte|m|er|xr|sr|susp\w*) ?)?", text[: match.start()]))
        if volume == 0 or not all(amount for amount, _ in figures):
            continue
        if unit == "%":
            if is_next and not _FLUID.match(text, match.end()):
                yield True, [Strength(figures[0][0] * 10, "mg", 1.0)]
        elif unit or (is_next and (volume or _AFTER_BARE_STRENGTH.match(text, match.end()))):
            yield not unit, [Strength(amount, own or unit, volume) for amount, own in figures]


def _with_unit(strength: Strength, name: str) -> Strength | None:
    """A bare number is in the drug's own unit, if that is a likely tablet of it."""
    drug = DRUGS.get(name, Drug(name, unit="mg"))
    if strength.unit:
        return strength
    is_likely = drug.unit in ("mg", "mEq") and strength.amount <= 4 * (drug.assumed_dose or math.inf)
    return strength._replace(unit=str(drug.unit)) if is_likely else None


def _in_own_unit(drug: Drug, amount: float | None, unit: str) -> float | None:
    factor = drug.factor(unit)
    return None if amount is None or factor is None else round(amount * factor, 10)


def _measured(name: str, strength: Strength, unit: str) -> float | None:
    """An ingredient's strength in the unit of a dose."""
    factors = DRUGS[name].factors if name in DRUGS else MASS_IN_MG
    own, wanted = factors.get(spelling(strength.unit)), factors.get(spelling(unit))
    return strength.amount * own / wanted if own and wanted else None
