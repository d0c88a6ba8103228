"""The population model: one compartment, with first-order absorption and elimination. Its values are in a model file.

Doses are in mg, clearance is CL/F in L/h, and levels are whole-blood ng/mL. The volume only calibrates troughs, so
the model says nothing about peaks.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from numpy.typing import ArrayLike

from wardcast.inference.compartments import PLAIN_TABLET, oral_levels, oral_steady_trough
from wardcast.inference.model import SettingError
from wardcast.inference.residual import Array
from wardcast.monitors.drug_level.file import Specification
from wardcast.monitors.toml_file import read_toml
from wardcast.record.times import HOUR

MODEL_FILE = Path(__file__).with_suffix(".toml")
NG_ML_PER_MG_L = 1000.0
STUDIED_DAILY_MG = (1.0, 7.5)
_POSITIVE = ("cl", "v", "ka", "omega2(cl)", "sigma2(proportional)")
_EFFECTS = ("cl~wuzhi", "cl~nonexpresser")


class Kinetics(NamedTuple):
    clearance_l_h: float
    volume_l: float
    absorption_per_h: float
    clearance_variance: float
    residual_variance: float
    wuzhi_factor: float
    nonexpresser_factor: float
    trough_range: tuple[float, float]
    doses_mg: tuple[float, ...]
    evidence: str

    @classmethod
    def of(cls, file: Specification) -> Self:
        for fault in _faults(file):
            raise fault
        values, about = file.values, file.served
        cl, v, ka, between, residual = (values[name] for name in _POSITIVE)
        wuzhi, nonexpresser = (round(1 + values.get(name, 0.0), 12) for name in _EFFECTS)
        target, doses = (about.target.low, about.target.high), tuple(sorted(set(about.doses.amounts)))
        return cls(cl, v, ka, between, residual, wuzhi, nonexpresser, target, doses, about.evidence)

    @property
    def fitted_values(self) -> tuple[object, ...]:
        """Those on which a posterior depends."""
        return self[:7]

    @property
    def clearance_sd(self) -> float:
        return math.sqrt(self.clearance_variance)

    @property
    def residual_sd(self) -> float:
        return math.sqrt(self.residual_variance)

    def typical_clearance(self, nonexpresser: bool, wuzhi: bool = False) -> float:
        return self.clearance_l_h * self.nonexpresser_factor**nonexpresser * self.wuzhi_factor**wuzhi

    def half_life_hours(self, clearance: float) -> float:
        return math.log(2) * self.volume_l / clearance

    def steady_trough(self, clearance: ArrayLike, dose_mg: ArrayLike, every_hours: float = 12.0) -> Array:
        """The level just before a dose, after many equal ones."""
        trough = oral_steady_trough(dose_mg, every_hours, clearance, self.volume_l, self.absorption_per_h)
        return NG_ML_PER_MG_L * trough

    def levels_at(
        self, clearances: Array, dose_times: Array, doses_mg: Array, wuzhi_switches: Array, times: Array
    ) -> Array:
        """Levels by (clearance, time).

        Times are in seconds and ascend. Clearances are those without Wuzhi, which the switches turn on and off in turn.
        """
        factors = [self.wuzhi_factor ** (period % 2) / HOUR for period in range(len(wuzhi_switches) + 1)]
        cl, ka = clearances[:, None] * factors, self.absorption_per_h / HOUR
        return NG_ML_PER_MG_L * oral_levels(cl, self.volume_l, ka, dose_times, doses_mg, times, wuzhi_switches)


def _faults(file: Specification) -> Iterator[SettingError]:
    """What the tacrolimus monitor cannot follow, and so must not pass over in silence."""
    about, values = file.served, file.values
    cure = 'For another shape of model, use model = "oral" under another monitor name'
    for name, (_, start, path) in file.quantities.items():
        if name not in (*_POSITIVE, *_EFFECTS) and PLAIN_TABLET.get(name) != start.value:
            yield SettingError(f"the tacrolimus monitor has no {name}. {cure}", *path)
    for name in _POSITIVE:
        if values.get(name, 0.0) <= 0:
            path = file.quantities[name].path if name in values else ("parameters",)
            yield SettingError(f"the tacrolimus monitor needs {name} above zero", *path)
    for index, effect in enumerate(file.effects):
        if (effect.form, effect.reference) != ("linear", 0) or effect.coefficient.value <= -1:
            yield SettingError("it must be linear, with a reference of 0 and a coefficient above -1", "effects", index)
    fixed = {
        ("parameters", "cl", "variability"): (file.parameters["cl"].variability, "exponential"),
        ("monitor", "name"): (about.name, "tacrolimus"),
        ("monitor", "drug"): (f"{about.drug.route} {about.drug.name} in {about.drug.unit}", "oral tacrolimus in mg"),
        ("monitor", "analyte"): (f"{about.analyte.name} in {about.analyte.unit}", "tacrolimus in ng/mL"),
        ("monitor", "target", "measure"): (about.target.measure, "trough"),
        ("monitor", "doses", "every_hours"): (list(about.doses.every_hours), [12]),
        ("monitor", "doses", "most_daily"): (about.doses.most_daily or "left out", "left out"),
        ("monitor", "levels"): (about.levels or "left out", "left out"),
    }
    for path, (given, needed) in fixed.items():
        if given != needed:
            yield SettingError(f"for the tacrolimus monitor it must be {needed}. {cure}", *path)
    if about.target.low < 2 or not 3 <= about.target.high <= 15:
        yield SettingError("the range must lie between 2 and 15 ng/mL", "monitor", "target")


SHIPPED = Kinetics.of(read_toml(MODEL_FILE, Specification))
