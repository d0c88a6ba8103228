"""The usual spellings of routes."""

from functools import lru_cache

from wardcast.record.catalog import plain

_SPELLINGS = {
    "oral": "oral, orally, po, p o, by mouth, per os, enteral, ng, po ng, nasogastric, peg, tube, og, gt, oral route",
    "iv": "iv, i v, intravenous, intravenously, ivp, ivpb, iv push, iv drip, iv bolus, infusion, intravenous route",
    "subcutaneous": "subcutaneous, subcutaneously, sc, s c, sq, subq, subcut, subcutaneous route",
    "intramuscular": "intramuscular, im, i m",
    "rectal": "rectal, pr",
    "local": "topical, topically, top, tp, cutaneous, skin, ophthalmic, ophth, eye, eyes, both eyes, each eye, "
    "left eye, right eye, ou, ocular, conjunctival, intravitreal, otic, ear, both ears, left ear, right ear, "
    "topical route, cutaneous route, ophthalmic route, otic route",
}
SYSTEMIC_ROUTES = frozenset(_SPELLINGS) - {"local"}
_ROUTES = {spelling: route for route, spellings in _SPELLINGS.items() for spelling in spellings.split(", ")}


@lru_cache(maxsize=256)
def find_route(name: str | None) -> str | None:
    """`oral`, `iv`, `subcutaneous`, `intramuscular`, `rectal`, `local` (skin or eye), or else the name as sent."""
    return _ROUTES.get(plain(name), plain(name)) if name else None


def same_route(one: str | None, other: str | None) -> bool:
    """A route that was not stated agrees with any."""
    return one is None or other is None or one == other
