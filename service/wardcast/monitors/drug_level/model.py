"""A model file, checked for serving and joined to the catalog."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import Self

import numpy as np

from wardcast.inference.batch import omega_root
from wardcast.inference.compartments import PLAIN_TABLET, STRUCTURES
from wardcast.inference.model import SettingError
from wardcast.inference.residual import Array
from wardcast.monitors.drug_level.covariates import PATIENT_COVARIATES, is_on_record
from wardcast.monitors.drug_level.file import AnalyteSection, Doses, DrugSection, Specification
from wardcast.monitors.toml_file import fault_in, read_toml
from wardcast.record import catalog
from wardcast.record.catalog import ANALYTES, DRUGS, Analyte, Drug
from wardcast.record.times import DAY, HOUR
from wardcast.record.units import MASS_IN_MG, spelling

VANCOMYCIN_FILE = Path(__file__).with_name("vancomycin.toml")
POSSIBLE_TIMES_CRITICAL = 20
LARGEST_VARIANCE = 4.0
_NOT_A_VARIANCE = "this is too large for a variance. For 30%, write 0.09"
_LITRES = {"L": 1.0, "dL": 0.1, "mL": 0.001}
_MG_PER_LITRE = {
    f"{mass}/{volume}": mg / litres for mass, mg in MASS_IN_MG.items() for volume, litres in _LITRES.items()
}
_LEVEL_WORDS = ("level", "trough", "peak", "random", "trough level", "peak level", "random level", "serum", "plasma")


class DrugModel:
    """Making one adds its drug and its analyte to the catalog, in any process that unpickles it too."""

    def __init__(self, file: Specification) -> None:
        about = self.about = file.served
        if (structure := STRUCTURES.get(file.model)) is None:
            raise SettingError(f"a monitor's model is one of {', '.join(STRUCTURES)}", "model")
        self.file = file = file.holding(PLAIN_TABLET if structure.oral else {})
        if about.levels is None:
            raise SettingError("a monitor needs this section, with `critical_trough`", "monitor", "levels")
        self.name, self.target, self.levels, self.statistical = about.name, about.target, about.levels, file.statistical
        by_trough, by_peak = about.target.measure == "trough", about.target.measure == "peak"
        self.low_trough = self.levels.low_trough or (about.target.low if by_trough else None)
        self.high_trough = self.levels.high_trough or (about.target.high if by_trough else self.levels.critical_trough)
        self.critical_peak = self.levels.critical_peak or 2 * max(
            self.levels.critical_trough, by_peak * about.target.high
        )
        is_peak_known = by_peak or self.levels.critical_peak is not None
        self.high_peak = self.critical_peak if is_peak_known else self.levels.critical_trough
        """From this, a level is high at any time after its dose has spread."""
        self.stale_after = self.levels.stale_after_days * DAY
        self.usual_interval = median_low(about.doses.every_hours) * HOUR
        self.regimens = [
            (amount, hours)
            for hours in sorted(set(about.doses.every_hours))
            for amount in sorted(set(about.doses.amounts))
            if amount * 24 / hours <= (about.doses.most_daily or float("inf")) and self.infusion_hours(amount) <= hours
        ]
        self.structure = replace(structure, scale=_scale(about.drug, about.analyte))
        self.values = np.array([list(self.statistical.values.values())])
        self._check()
        self.drug = _drug(about.drug, about.doses)
        self.analyte = _analyte(about.analyte, POSSIBLE_TIMES_CRITICAL * self.critical_peak)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(read_toml(path, Specification))
        except SettingError as error:
            raise fault_in(path, error) from None

    def __reduce__(self) -> tuple[type[Self], tuple[Specification]]:
        return type(self), (self.file,)

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys(effect.covariate for effect in self.file.effects))

    @cached_property
    def omega_root(self) -> Array:
        return np.asarray(omega_root(self.statistical, self.values)[0])

    @property
    def target_name(self) -> str:
        return "24-hour AUC" if self.target.measure == "auc" else self.target.measure

    @property
    def target_unit(self) -> str:
        return self.analyte.unit.replace("/", "·h/", 1) if self.target.measure == "auc" else self.analyte.unit

    def infusion_hours(self, amount: float) -> float:
        """For a dose of no stated length."""
        rate = self.about.drug.infused_per_hour
        return amount / rate if rate and self.about.drug.route == "iv" else 0.0

    def _check(self) -> None:
        file, names = self.file, self.structure.parameters
        if self.about.drug.route in self.about.drug.unabsorbed_routes:
            raise SettingError("the model's own route cannot be one", "monitor", "drug", "unabsorbed_routes")
        for name in (*file.parameters, *names):
            if name not in names or name not in file.parameters:
                raise SettingError(f"the parameters of {file.model} are {', '.join(names)}", "parameters", name)
            typical = file.parameters[name].typical.value
            if typical < 0 or (typical == 0 and name != "lag"):
                raise SettingError("it must be above zero", "parameters", name, "typical")
        if self.structure.oral == (self.about.drug.route == "iv"):
            fault = "a drug by vein needs bolus or bolus2, and any other route oral or oral2"
            raise SettingError(fault, "monitor", "drug", "route")
        if not (self.low_trough or 0) < self.high_trough <= self.levels.critical_trough <= self.critical_peak:
            fault = "the low trough, high trough, critical trough and critical peak must rise in that order"
            raise SettingError(fault, "monitor", "levels")
        if self.target.measure == "peak" and self.critical_peak <= self.target.high:
            raise SettingError("it must be above the target", "monitor", "levels", "critical_peak")
        if not self.regimens:
            raise SettingError("no amount fits `most_daily` and its interval", "monitor", "doses")
        for index, effect in enumerate(file.effects):
            if not is_on_record(effect.covariate):
                known = f"{', '.join(PATIENT_COVARIATES)}, or the catalog's name for an analyte, a drug or a class"
                raise SettingError(f"a record does not hold this. Use {known}", "effects", index, "covariate")

    def check_ready(self) -> None:
        """What estimation may leave open, and serving may not."""
        file = self.file
        for index, effect in enumerate(file.effects):
            if not effect.is_switch and effect.reference is None:
                raise SettingError("a served effect needs its `reference`", "effects", index)
            if not effect.coefficient.value:
                raise SettingError("a served effect needs a `coefficient` that is not zero", "effects", index)
        for name, parameter in file.parameters.items():
            if name in file.varying_by_occasion:
                raise SettingError(
                    "a monitor cannot follow this. Leave it out", "parameters", name, "between_occasions"
                )
            if parameter.variability != "exponential":
                raise SettingError("a monitor needs it to be exponential", "parameters", name, "variability")
            if parameter.between_patients and parameter.between_patients.value > LARGEST_VARIANCE:
                raise SettingError(_NOT_A_VARIANCE, "parameters", name, "between_patients")
        for name, variance in file.error:
            if name != "additive" and variance and variance.value > LARGEST_VARIANCE:
                raise SettingError(_NOT_A_VARIANCE, "error", name)
        if np.isnan(self.omega_root).any():
            raise SettingError("they contradict each other", "correlations")
        if not any(file.values[f"omega2({name})"] for name in file.varying):
            raise SettingError("no level could be fitted without a variance `between_patients`", "parameters")


def _mg_per_litre(unit: str) -> float | None:
    return next((mg for name, mg in _MG_PER_LITRE.items() if spelling(name) == spelling(unit)), None)


def _scale(drug: DrugSection, analyte: AnalyteSection) -> float:
    dose_mg, level_mg = MASS_IN_MG.get(spelling(drug.unit)), _mg_per_litre(analyte.unit)
    if scale := analyte.scale or (dose_mg and level_mg and round(dose_mg / level_mg, 12)):
        return scale
    fault = f"give `scale`: the level in {analyte.unit} that 1 {drug.unit} in a litre makes"
    raise SettingError(fault, "monitor", "analyte", "unit")


def _drug(section: DrugSection, doses: Doses) -> Drug:
    known = DRUGS.get(section.name)
    if known and spelling(known.unit or "") != spelling(section.unit):
        raise SettingError(f"the catalog counts {known.label} in {known.unit}", "monitor", "drug", "unit")
    for name in (section.name, *section.names):
        if (others := catalog.find_drugs(name)) and others != (known,):
            raise SettingError(f"'{name}' already means {others[0].name}", "monitor", "drug", "names")
    return catalog.add_drug(section.name, section.unit, section.names, section.route, doses.amounts, doses.every_hours)


def _analyte(section: AnalyteSection, highest: float) -> Analyte:
    known = ANALYTES.get(section.name)
    if known and known.factor(section.unit) != 1:
        raise SettingError(f"the catalog gives {known.name} in {known.unit}", "monitor", "analyte", "unit")
    for name in (section.name, *section.names):
        if (other := catalog.find_analyte(name)) and other != known:
            raise SettingError(f"'{name}' already means {other.name}", "monitor", "analyte", "names")
    own = _mg_per_litre(section.unit)
    factors = {unit: round(mg / own, 12) for unit, mg in _MG_PER_LITRE.items()} if own else {}
    names = [*section.names, *(f"{section.name} {words}" for words in _LEVEL_WORDS)]
    return catalog.add_analyte(section.name, section.unit, names, factors | section.factors, highest)
