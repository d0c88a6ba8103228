"""A patient's facts at one time."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from wardcast.record.catalog import plain
from wardcast.record.events import Demographic, Encounter, Event
from wardcast.record.times import YEAR, to_datetime

ADULT_AGE_YEARS = 18
PLAUSIBLE = {"weight_kg": (0.3, 700), "height_cm": (20, 260)}


@dataclass(frozen=True)
class Facts:
    age_years: float | None = None
    sex: str | None = None
    weight_kg: float | None = None
    height_cm: float | None = None
    ward: str | None = None
    bed: str | None = None
    deceased_at: datetime | None = None
    indication: str | None = None
    """Like each condition, in lower case with underscores: `Heart failure` is `heart_failure`."""
    conditions: tuple[str, ...] = ()
    monitors: tuple[str, ...] = ()
    genotypes: Mapping[str, str] = field(default_factory=dict)
    """By gene, in upper case."""
    birth_date: date | None = None
    stated_age: tuple[float, float] | None = field(default=None, compare=False)
    """An age that was given in place of a birth date, and when."""

    def age_at(self, time: float) -> float | None:
        return _age(self.birth_date, self.stated_age, time)


def facts_at(demographics: Iterable[Demographic], encounters: Iterable[Encounter], as_of: float) -> Facts:
    """For each fact, the newest statement up to `as_of`, or failing that the first after it.

    A statement with no time holds at all times, and is as new as its `updated_at`.
    """
    statements: dict[str, list[tuple[bool, float, Event, Any]]] = {}
    diagnoses: set[str] = set()
    for event in demographics:
        if event.diagnosis:
            diagnoses.add(event.diagnosis)
        stamp = event.at or event.updated_at
        made = stamp.timestamp() if stamp else -math.inf
        # What comes with a diagnosis, such as an order's reason, gives way to any other statement.
        holds = not event.diagnosis and (event.at is None or made <= as_of)
        for name in event.facts.model_fields_set:
            value = getattr(event.facts, name)
            if name in PLAUSIBLE and value is not None and not PLAUSIBLE[name][0] <= value <= PLAUSIBLE[name][1]:
                continue
            if name == "bed" and not holds:
                continue
            if name in ("birth_date", "age_years"):
                if value is None and (event.facts.birth_date or event.facts.age_years) is not None:
                    continue
                name, value = "age", (value, made) if isinstance(value, float) else value
            statements.setdefault(name, []).append((holds, made if holds else -made, event, value))
    for move in encounters:
        if move.ward and move.at.timestamp() <= as_of:
            statements.setdefault("ward", []).append((True, move.at.timestamp(), move, move.ward))

    known = {name: (made[0] if len(made) == 1 else max(made, key=_rank))[3] for name, made in statements.items()}
    age = known.pop("age", None)
    born, stated = (age, None) if isinstance(age, date) else (None, age)
    known |= {
        "age_years": _age(born, stated, as_of),
        "indication": known.get("indication") and as_term(known["indication"]),
        "conditions": tuple(dict.fromkeys(map(as_term, [*(known.get("conditions") or ()), *sorted(diagnoses)]))),
        "monitors": tuple(map(as_term, known.get("monitors") or ())),
        "genotypes": {gene.upper(): value for gene, value in (known.get("genotypes") or {}).items()},
    }
    return Facts(**known, birth_date=born, stated_age=stated)


def _rank(statement: tuple[bool, float, Event, Any]) -> tuple[bool, float, str]:
    holds, made, event, _ = statement
    return holds, made, event.digest


def _age(born: date | None, stated: tuple[float, float] | None, time: float) -> float | None:
    if born is not None:
        today = to_datetime(time).date()
        return float(max(0, today.year - born.year - ((today.month, today.day) < (born.month, born.day))))
    if stated is None:
        return None
    years, stated_at = stated
    return years if math.isinf(stated_at) else years + max(0, (time - stated_at) // YEAR)


@lru_cache(maxsize=4096)
def as_term(text: str) -> str:
    return plain(text).replace(" ", "_")
