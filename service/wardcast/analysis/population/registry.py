"""The structural models that can be estimated. A new one is a `Structure`, a file in `models/`, and a line here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wardcast.analysis.population.compartment import OneCompartment
from wardcast.analysis.population.potassium import PotassiumStructure
from wardcast.errors import InputError
from wardcast.inference.subjects import Structure
from wardcast.ingest.tables.values import quoted

_NG_ML_PER_MG_L = 1000.0
_PLAIN_TABLET = {"lag": 0.0, "f": 1.0}


@dataclass(frozen=True)
class Registered:
    name: str
    summary: str
    structure: Structure
    unit: str = ""
    implied: Mapping[str, float] = field(default_factory=dict)
    """Parameters that a specification may leave out, with the values at which they are then held."""
    generic: bool = False
    """It suits any drug and units, so its template's typical values mean nothing."""

    @property
    def template(self) -> Path:
        return Path(__file__).parent / "models" / f"{self.name}.toml"


MODELS = {
    each.name: each
    for each in (
        Registered("bolus", "One compartment, dosed by bolus or infusion", OneCompartment(oral=False), generic=True),
        Registered("oral", "One compartment, first-order absorption", OneCompartment(True), "", _PLAIN_TABLET, True),
        Registered("potassium", "The QSP model of potassium and spironolactone", PotassiumStructure(), "mmol/L"),
        Registered(
            "tacrolimus",
            "Tacrolimus in adult nephrotic syndrome",
            OneCompartment(oral=True, scale=_NG_ML_PER_MG_L),
            "ng/mL",
            _PLAIN_TABLET,
        ),
    )
}


def find_model(name: str) -> Registered:
    if (found := MODELS.get(name.casefold())) is None:
        raise InputError(f"There is no model {quoted(name)}. Choose one of {', '.join(MODELS)}.", "model")
    return found
