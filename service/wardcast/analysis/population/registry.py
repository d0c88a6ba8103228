"""The structural models that can be estimated. A new one is a `Structure`, a file in `models/`, and a line here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from wardcast.analysis.population.potassium import PotassiumStructure
from wardcast.analysis.population.readers import drug_subject, potassium_subject, tacrolimus_subject
from wardcast.errors import InputError
from wardcast.inference.compartments import PLAIN_TABLET, STRUCTURES, OneCompartment
from wardcast.inference.subjects import Structure, Subject
from wardcast.ingest.tables.values import quoted
from wardcast.monitors.drug_level.model import VANCOMYCIN_FILE, DrugModel
from wardcast.monitors.tacrolimus.model import MODEL_FILE, NG_ML_PER_MG_L
from wardcast.record.timeline import Timeline

_TEMPLATES = Path(__file__).parent / "models"


@dataclass(frozen=True)
class Registered:
    name: str
    summary: str
    structure: Structure
    unit: str = ""
    implied: Mapping[str, float] = field(default_factory=dict)
    """Parameters that a specification may leave out, with the values at which they are then fixed."""
    generic: bool = False
    """It suits any drug and units, so its template's typical values mean nothing."""
    read_stay: Callable[[str, Timeline, bool], Subject] | None = None
    """Makes a subject of a stay in an events file. Without it, the model takes NONMEM-style data only."""
    served_from: Path | None = None
    """The model file of the monitor that it belongs to, which is also its template."""

    @property
    def template(self) -> Path:
        return self.served_from or _TEMPLATES / f"{self.name}.toml"


def of_monitor(model: DrugModel, path: Path | None = None) -> Registered:
    """A model file with a `[monitor]` knows its units and its drug, and so also reads events files."""
    implied = PLAIN_TABLET if model.structure.oral else {}
    read = partial(drug_subject, model)
    return Registered(model.name, model.about.title, model.structure, model.analyte.unit, implied, False, read, path)


MODELS = {
    each.name: each
    for each in (
        Registered("bolus", "One compartment, dosed by bolus or infusion", STRUCTURES["bolus"], generic=True),
        Registered("oral", "One compartment, first-order absorption", STRUCTURES["oral"], "", PLAIN_TABLET, True),
        Registered("bolus2", "Two compartments, dosed by bolus or infusion", STRUCTURES["bolus2"], generic=True),
        Registered("oral2", "Two compartments, first-order absorption", STRUCTURES["oral2"], "", PLAIN_TABLET, True),
        Registered(
            "potassium",
            "The QSP model of potassium and spironolactone",
            PotassiumStructure(),
            "mmol/L",
            read_stay=potassium_subject,
        ),
        Registered(
            "tacrolimus",
            "Tacrolimus in adult nephrotic syndrome",
            OneCompartment(oral=True, scale=NG_ML_PER_MG_L),
            "ng/mL",
            PLAIN_TABLET,
            read_stay=tacrolimus_subject,
            served_from=MODEL_FILE,
        ),
        of_monitor(DrugModel.read(VANCOMYCIN_FILE), VANCOMYCIN_FILE),
    )
}


def find_model(name: str) -> Registered:
    if (found := MODELS.get(name.casefold())) is None:
        raise InputError(f"There is no model {quoted(name)}. Choose one of {', '.join(MODELS)}.", "model")
    return found
