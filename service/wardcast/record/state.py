"""The clinical questions that several monitors ask, each answered once."""

from functools import cached_property
from typing import Self

from wardcast.record.catalog import measured_by
from wardcast.record.conditions import Condition, terms_for
from wardcast.record.demographics import ADULT_AGE_YEARS
from wardcast.record.kidney.staging import Status, kidney_status
from wardcast.record.readings import Readings
from wardcast.record.timeline import Timeline


class ClinicalState(Timeline):
    """A timeline, with what follows from it clinically. Each answer is worked out when it is first asked for."""

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        return timeline if isinstance(timeline, cls) else cls(timeline.record, timeline.as_of)

    @cached_property
    def _readings(self) -> dict[str, Readings]:
        return {}

    def readings(self, analyte: str) -> Readings:
        if analyte not in self._readings:
            names = measured_by(analyte)
            self._readings[analyte] = Readings(self.results(*names), self.unreadable(*names))
        return self._readings[analyte]

    def unreadable_among(self, *analytes: str) -> list[str]:
        """Those whose newest result could not be read, and may be abnormal."""
        return [analyte for analyte in analytes if self.readings(analyte).unrepeated]

    def terms(self, condition: Condition) -> list[str]:
        """The record's words for this condition; empty if the patient does not have it."""
        return terms_for(self.patient, condition)

    @property
    def is_child(self) -> bool:
        """A patient of unknown age is taken for an adult."""
        return self.patient.age_years is not None and self.patient.age_years < ADULT_AGE_YEARS

    @cached_property
    def kidney(self) -> Status:
        return kidney_status(self, self.readings("creatinine"))

    @property
    def on_dialysis(self) -> bool:
        """Of any kind: by recent sessions, or by the conditions."""
        return self.kidney.dialysis is not None or bool(self.terms("dialysis"))

    @cached_property
    def egfr(self) -> float | None:
        """The lowest that stands, however old, to compare with thresholds: a reported `<30` is just below 30."""
        creatinine, reported = self.readings("creatinine"), self.readings("egfr")
        lowest = None
        for time, value, from_creatinine in reversed(self.kidney_function):
            readings, analyte = (creatinine, "creatinine") if from_creatinine else (reported, "egfr")
            sources = [result for result in self.results(analyte, since=time) if result.time == time]
            egfr = value if from_creatinine else min(each.comparable for each in sources if each.value == value)
            lowest = egfr if lowest is None else min(lowest, egfr)
            if not all(map(readings.doubt, sources)):
                break
        return lowest

    def egfr_is_below(self, threshold: float) -> bool:
        return self.egfr is not None and self.egfr < threshold
