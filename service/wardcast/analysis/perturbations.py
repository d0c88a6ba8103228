"""Adds recording errors to stays, and simulates stays for the robustness experiments."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from wardcast.analysis.backtest.cohort import Cohort, CohortStay
from wardcast.analysis.backtest.targets import SCORED_MMOL_L
from wardcast.monitors.potassium.history import ANALYTES
from wardcast.monitors.potassium.medication import MODELLED_CLASSES
from wardcast.monitors.potassium.qsp import OMEGA_VARIANCES, plan_course, simulate
from wardcast.monitors.potassium.qsp.fit import TYPICAL
from wardcast.record.catalog import find_analyte
from wardcast.record.events import Administration, Event, Lab, Medication
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, to_datetime

DOSES_MATTER_FOR = 30 * DAY
_INSIDE_THE_RANGE = 1e-6

SIMULATED_DAYS = 8
SIMULATED_NOISE_SD = 0.05
_SIMULATED_START = datetime(2026, 1, 5, tzinfo=UTC)


def with_noisier_results(stay: CohortStay, log_sd: float, seed: int) -> CohortStay:
    """Each plausible potassium times exp(noise). It stays plausible, so the stay keeps its targets."""
    random, (low, high) = _random(stay, seed), SCORED_MMOL_L

    def noisier(event: Event) -> Event:
        if not (isinstance(event, Lab) and isinstance(event.value, float)):
            return event
        analyte = find_analyte(event.analyte)
        factor = analyte.factor(event.unit) if analyte and analyte.name in ANALYTES else None
        if factor is None or not low <= event.value * factor <= high:
            return event
        mmol_l = event.value * factor * math.exp(log_sd * random.standard_normal())
        return event.changed(value=min(max(mmol_l, low + _INSIDE_THE_RANGE), high - _INSIDE_THE_RANGE) / factor)

    return replace(stay, events=[noisier(event) for event in stay.events])


def with_shifted_doses(stay: CohortStay, sd_hours: float, seed: int) -> CohortStay:
    """Each dose that the forecast counts, charted or scheduled, moved by its own normal error."""
    timeline, random = Timeline(stay.record, math.inf), _random(stay, seed)
    times = [result.time for result in timeline.results(*ANALYTES)]
    events: list[Event] = [event for event in stay.events if not isinstance(event, Medication)]
    drugs = timeline.drugs(*MODELLED_CLASSES)
    for dose in timeline.doses(drugs, times[0] - DOSES_MATTER_FOR, times[-1] + DAY) if times else ():
        shift = sd_hours * HOUR * random.standard_normal()
        events.append(
            Administration(
                drug=dose.drug.name,
                dose=dose.amount,
                unit=dose.drug.unit,
                route=dose.route,
                given_at=to_datetime(dose.time + shift),
                end=None if dose.end is None else to_datetime(dose.end + shift),
            )
        )
    return replace(stay, events=events)


def _random(stay: CohortStay, seed: int) -> np.random.Generator:
    """Common random numbers: every size of error scales the same draws."""
    return np.random.default_rng([seed, zlib.crc32(f"{stay.patient_id}\t{stay.encounter_id}".encode())])


def simulated_cohort(patients: int, seed: int) -> Cohort:
    """Patients of the QSP model who start 25 or 50 mg at 08:00, and are sampled once a day between 06:00 and 14:00."""
    cohort, random = Cohort(), np.random.default_rng(seed)
    for number in range(1, patients + 1):
        for event in _simulated_stay(random):
            cohort.add(f"sim-{number}", "", event)
    return cohort


def _simulated_stay(random: np.random.Generator) -> Iterator[Event]:
    def at(minutes: float) -> datetime:
        return _SIMULATED_START + timedelta(minutes=float(minutes))

    egfr, dose_mg = float(random.integers(30, 100)), float(random.choice([25, 50]))
    midnights_min = 1440.0 * np.arange(SIMULATED_DAYS)
    doses_min, samples_min = midnights_min[1:] + 480, midnights_min + random.integers(360, 840, SIMULATED_DAYS)
    course = plan_course(0, samples_min[-1], spironolactone=[(minute, dose_mg) for minute in doses_min], gfr=egfr)
    parameters = TYPICAL * np.exp(random.normal(0, np.sqrt(OMEGA_VARIANCES)))
    levels = simulate(course, parameters, samples_min, "settled").potassium_mmol_l
    yield Lab(analyte="egfr", value=egfr, unit="mL/min/1.73m2", collected_at=at(0))
    for minute in doses_min:
        yield Administration(drug="spironolactone", dose=dose_mg, unit="mg", given_at=at(minute))
    results = (levels * np.exp(random.normal(0, SIMULATED_NOISE_SD, SIMULATED_DAYS))).round(1).tolist()
    for minute, value in zip(samples_min, results, strict=True):
        if math.isfinite(value):
            yield Lab(analyte="potassium", value=value, unit="mmol/L", collected_at=at(minute))
