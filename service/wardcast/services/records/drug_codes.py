"""Drug codes and brands that the catalog lacks, by the RxNorm release that the site loaded."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Literal

from wardcast.record.catalog import find_drugs, plain
from wardcast.record.events import Event, Medication
from wardcast.record.products import label_of
from wardcast.services.context import App
from wardcast.storage import drug_codes

System = Literal["rxnorm", "ndc", "brand"]

BATCH_ROWS = 5000
LONGEST_BRAND_WORDS = 4
_NDC_PARTS = (5, 4, 2)
_BARE_CODE = re.compile(r"(?:(?:rxnorm|rxcui)\W*)?(?P<rxnorm>\d{1,8})|(?:ndc\W*)?(?P<ndc>\d[\d-]{9,12})", re.IGNORECASE)


def load(app: App, names: Mapping[System, Mapping[str, str]]) -> None:
    """Codes that a later release drops are kept, since old orders still carry them. Other writers wait only briefly."""
    for system, named in names.items():
        rows = iter(named.items())
        while batch := dict(islice(rows, BATCH_ROWS)):
            with app.database.writing() as db:
                drug_codes.save(db, system, batch)


def name_of(app: App, system: System, code: str) -> str | None:
    """For a `brand`, the code is a product's name, and the answer is its ingredients."""
    words = plain(code).split()
    brands = [" ".join(words[:count]) for count in range(min(len(words), LONGEST_BRAND_WORDS), 0, -1)]
    candidates = {"rxnorm": [code], "ndc": ndc_forms(code), "brand": brands}[system]
    with app.database.reading() as db:
        found = drug_codes.names_of(db, system, candidates)
    if system == "ndc" and len(set(found.values())) > 1:
        return None
    return next((found[candidate] for candidate in candidates if candidate in found), None)


def rxnorm_name(app: App, code: str) -> str | None:
    """The catalog's, unless only the release knows the code or its strength."""
    label = label_of(code)
    if any(label.strengths):
        return str(label)
    loaded = name_of(app, "rxnorm", code)
    return code if label.drugs and not any(label_of(loaded or "").strengths) else loaded


def namer(app: App) -> Callable[[Event], Event]:
    """For events that come by REST or in a table: puts a modelled drug's name in place of its code or unknown brand."""

    @lru_cache(maxsize=4096)
    def known_name(drug: str) -> str:
        name: str | None = drug
        if match := _BARE_CODE.fullmatch(drug):
            name = name_of(app, "rxnorm", match["rxnorm"]) if match["rxnorm"] else name_of(app, "ndc", match["ndc"])
        name = with_ingredients(app, name or drug)
        return name if find_drugs(name) else drug

    def named(event: Event) -> Event:
        if isinstance(event, Medication) and not find_drugs(event.drug):
            return event.changed(drug=known_name(event.drug))
        return event

    return named


def with_ingredients(app: App, drug: str) -> str:
    ingredients = None if find_drugs(drug) else name_of(app, "brand", drug)
    return f"{ingredients}: {drug}"[:200].strip() if ingredients else drug


def ndc_forms(code: str) -> list[str]:
    """The 11-digit codes that an NDC may stand for. Ten digits without hyphens do not show which part is short."""
    parts = code.split("-")
    if len(parts) == len(_NDC_PARTS):
        return ["".join(part.zfill(size) for part, size in zip(parts, _NDC_PARTS, strict=True))]
    return [f"{code[:at]}0{code[at:]}" for at in (0, 5, 9)] if len(code) == 10 else [code]
