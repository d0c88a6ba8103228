"""A model's covariates, as a record gives them over time. Serving and estimation read them alike."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from wardcast.inference.subjects import Steps, constant
from wardcast.monitors.drug_level.file import CreatinineClearance
from wardcast.record.catalog import ANALYTES, DRUGS, Drug
from wardcast.record.kidney.dialysis import ONGOING_FOR
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR

PATIENT_COVARIATES = ("age", "weight", "height", "female", "creatinine_clearance", "dialysis")
RENAL_COVARIATES = ("creatinine_clearance", "creatinine", "egfr")
_LATE_DOSE = 2 * HOUR  # by this much, a daily dose makes no gap
_OLDEST_YEARS = 110.0


def is_on_record(name: str) -> bool:
    return name in PATIENT_COVARIATES or name in ANALYTES or bool(_drugs_called(name, DRUGS.values()))


def needed_for(state: ClinicalState, name: str) -> list[str]:
    """In words, what the record lacks for a covariate that it cannot give."""
    if name == "creatinine_clearance":
        given = {"age": state.patient.age_years, "weight": state.patient.weight_kg}
        lacking = [part for part, fact in given.items() if fact is None] + ["creatinine"] * (
            not state.results("creatinine")
        )
        return [need for part in lacking for need in needed_for(state, part)]
    words = name.replace("_", " ")
    return ["the sex" if name == "female" else f"a result for {words}" if name in ANALYTES else f"the {words}"]


def read_covariate(
    state: ClinicalState, name: str, rule: CreatinineClearance, since: float, until: float, origin: float
) -> Steps | None:
    """By hours from `origin`; None if the record lacks it."""
    patient = state.patient
    facts = {"age": patient.age_years, "weight": patient.weight_kg, "height": patient.height_cm}
    facts["female"] = {"female": 1.0, "male": 0.0}.get(patient.sex or "")
    if name in facts:
        return None if (fact := facts[name]) is None else constant(fact)
    if name == "dialysis":
        return _on_dialysis(state, origin)
    if name == "creatinine_clearance":
        rows = _cockcroft_gault(state, rule)
    elif name == "egfr":
        rows = [(each.time, each.value) for each in state.kidney_function_since()]
    elif name in ANALYTES:
        rows = [(result.time, result.value) for result in sound_results(state, name)]
    else:
        return within_a_day_of(state, _drugs_called(name, state.record.drugs), since, until, origin)
    kept = [row for row in rows if row[0] <= since][-1:] + [row for row in rows if row[0] > since]
    return Steps([(time - origin) / HOUR for time, _ in kept], [value for _, value in kept]) if kept else None


def sound_results(state: ClinicalState, analyte: str) -> list[Result]:
    readings = state.readings(analyte)
    return [result for result in readings.results if not readings.doubt(result)]


def within_a_day_of(timeline: Timeline, drugs: Sequence[Drug], since: float, until: float, origin: float) -> Steps:
    """1 from a dose until a day has passed without one. A sample at the very time of a dose is before it."""
    times = [dose.time + 1 for dose in timeline.doses(drugs, since - DAY, until)]
    hours, values = [-math.inf], [0.0]
    for time, following in pairwise([*times, math.inf]):
        hours.append((time - origin) / HOUR)
        values.append(1.0)
        if following > time + DAY + _LATE_DOSE:
            hours.append((time + DAY - origin) / HOUR)
            values.append(0.0)
    return Steps(hours, values)


def _drugs_called(name: str, drugs: Iterable[Drug]) -> list[Drug]:
    return [drug for drug in drugs if name == drug.name or name in drug.classes]


def _cockcroft_gault(state: ClinicalState, rule: CreatinineClearance) -> list[tuple[float, float]]:
    """In mL/min, by actual weight. An unknown sex gives the lower value, and a doubtful result never raises it."""
    patient, readings, rows = state.patient, state.readings("creatinine"), list[tuple[float, float]]()
    for result in readings.results:
        if (age := patient.age_at(result.time)) is None or patient.weight_kg is None:
            return []
        creatinine = max(result.value, 1.0) if age > (rule.round_up_above_age or math.inf) else result.value
        clearance = (140 - min(age, _OLDEST_YEARS)) * patient.weight_kg / (72 * creatinine)
        clearance = min(clearance * (1 if patient.sex == "male" else 0.85), rule.most or math.inf)
        if rows and (readings.doubt(result) or result.bound > 0 or result.time == rows[-1][0]):
            clearance = min(clearance, rows[-1][1])
        rows.append((result.time, clearance))
    return rows


def _on_dialysis(state: ClinicalState, origin: float) -> Steps:
    """1 throughout for chronic dialysis, and otherwise from a session until a week has passed without one."""
    if state.terms("dialysis") or state.kidney.dialysis == "chronic":
        return constant(1.0)
    hours, values = [-math.inf], [0.0]
    for session in state.procedures("dialysis"):
        start, end = (session.start - origin) / HOUR, (session.end + ONGOING_FOR - origin) / HOUR
        if start <= hours[-1]:
            hours[-1] = max(hours[-1], end)
        else:
            hours, values = [*hours, start, end], [*values, 1.0, 0.0]
    return Steps(hours, values)
