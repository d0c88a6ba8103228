"""The dosages of spironolactone that advice chooses among."""

from typing import NamedTuple

from wardcast.monitors.engine.advice import dosage_label
from wardcast.monitors.potassium.present_dose import PresentDose
from wardcast.monitors.potassium.rule_sets import TARGET_MG
from wardcast.record.catalog import DRUGS


class Dosage(NamedTuple):
    dose_mg: float
    every_hours: float = 24

    @property
    def daily_mg(self) -> float:
        return round(self.dose_mg * 24 / self.every_hours, 6)

    @property
    def label(self) -> str:
        return dosage_label(DRUGS["spironolactone"], self.dose_mg, self.every_hours)


USUAL_DOSAGES = (Dosage(0), Dosage(12.5), Dosage(25, 48), Dosage(25), Dosage(50))


def dosages_beside(dose: PresentDose) -> list[Dosage]:
    """From the lowest. The present one is among them, and comes last of those with its daily dose."""
    daily_mg, every_hours = dose.daily_mg, dose.every_hours
    present = [Dosage(round(daily_mg * every_hours / 24, 4), every_hours)] if 0 < daily_mg <= TARGET_MG else []
    return sorted([*(usual for usual in USUAL_DOSAGES if usual not in present), *present], key=lambda d: d.daily_mg)
