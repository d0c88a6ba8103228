"""How each model reads a stay as a subject. Times are hours from the first result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wardcast.inference.subjects import DoseRecord, Steps, Subject, constant
from wardcast.monitors.drug_level.covariates import PATIENT_COVARIATES, within_a_day_of
from wardcast.monitors.drug_level.history import History
from wardcast.monitors.drug_level.model import DrugModel
from wardcast.monitors.potassium import published
from wardcast.monitors.potassium.qsp.constants import REFERENCE_GFR, REFERENCE_SODIUM_MMOL_L
from wardcast.monitors.tacrolimus.doses import MEMORY, Dosing
from wardcast.monitors.tacrolimus.genotype import is_nonexpresser, written_genotype
from wardcast.monitors.tacrolimus.interactions import exposures
from wardcast.monitors.tacrolimus.levels import read_levels
from wardcast.monitors.tacrolimus.settings import TacrolimusSettings
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, MINUTE

FITTED_DAYS = 14  # of a long stay, as in the service
COMEDICATION = ("potassium_salt", "loop_diuretic", "thiazide", "ace_inhibitor", "arb")


class UnsuitableStayError(Exception):
    """Why a stay is excluded. The message completes "Stays left out: 3 with ..."."""


def potassium_subject(name: str, timeline: Timeline, untreated_too: bool) -> Subject:
    results = [each for each in timeline.results("potassium") if each.is_plausible and not each.hemolyzed]
    if len(results) < 2:
        raise UnsuitableStayError("fewer than two usable results")
    spironolactone = timeline.drugs("spironolactone")
    memory_s = (published.RUN_IN_MIN + published.DOSE_MEMORY_MIN) * MINUTE
    doses = timeline.doses(spironolactone, results[0].time - memory_s, results[-1].time - 1)
    if not doses and not untreated_too:
        raise UnsuitableStayError("no spironolactone before a result")
    # The window has to hold the start of treatment, however late in the stay that comes.
    since = max(results[0].time, doses[0].time - FITTED_DAYS * DAY / 2) if doses else results[0].time
    results = [each for each in results if each.time >= since]
    results = [each for each in results if each.time <= results[0].time + FITTED_DAYS * DAY]
    origin, end = results[0].time, results[-1].time
    if any(span.start < end for span in timeline.procedures("dialysis")):
        raise UnsuitableStayError("dialysis")
    if timeline.doses(timeline.drugs("potassium_binder"), origin - DAY, end):
        raise UnsuitableStayError("a potassium binder")
    tablets = [DoseRecord((dose.time - origin) / HOUR, dose.amount_taken) for dose in doses]
    covariates = {
        each: within_a_day_of(timeline, timeline.drugs(each), origin - memory_s, end, origin) for each in COMEDICATION
    }
    for covariate, rows, usual in [
        ("egfr", [(each.time, each.value) for each in timeline.kidney_function_since()], REFERENCE_GFR),
        ("sodium", [(each.time, each.value) for each in timeline.results("sodium")], REFERENCE_SODIUM_MMOL_L),
    ]:
        covariates[covariate] = _carried_forward(rows, usual, origin)
    return _subject(name, timeline, results, tablets, covariates)


def tacrolimus_subject(name: str, timeline: Timeline, untreated_too: bool) -> Subject:
    """Only the troughs that the monitor would fit. An unknown genotype is imputed as the site's share of *3/*3.

    `untreated_too` changes nothing, since a trough needs doses.
    """
    if not (results := timeline.results("tacrolimus")):
        raise UnsuitableStayError("no tacrolimus level")
    since, until = results[0].time - MEMORY, results[-1].time
    dosing = Dosing(timeline, since, until)
    levels = read_levels(results, dosing, exposures(timeline, since, until))
    if not (troughs := [level.result for level in levels if not level.unfitted_because]):
        raise UnsuitableStayError("no trough that the model can follow")
    origin = troughs[0].time
    nonexpresser = is_nonexpresser(written_genotype(timeline.patient.genotypes))
    covariates = {
        "nonexpresser": constant(TacrolimusSettings().nonexpresser_share if nonexpresser is None else nonexpresser),
        "wuzhi": within_a_day_of(timeline, timeline.drugs("wuzhi"), since, until, origin),
    }
    doses = [DoseRecord((dose.time - origin) / HOUR, dose.amount or 0.0) for dose in dosing.doses]
    return _subject(name, timeline, troughs, doses, covariates)


def drug_subject(model: DrugModel, name: str, timeline: Timeline, untreated_too: bool) -> Subject:
    """Only adults, and the levels that a model file's monitor would fit. Times are hours from the first dose."""
    state = ClinicalState.of(timeline)
    if not (results := state.results(model.analyte.name)):
        raise UnsuitableStayError(f"no {model.analyte.name} level")
    if state.is_child:
        raise UnsuitableStayError("an age under 18")
    history = History(model, state, results[0].time, results[-1].time)
    if not (fitted := [result for result in results if not history.level(result).unfitted_because]):
        raise UnsuitableStayError("no level that the model can follow")
    history = History(model, state, history.times[0], results[-1].time)
    if missing := [each for each in model.covariates if each not in history.covariates]:
        raise UnsuitableStayError(f"no {missing[0].replace('_', ' ')}")
    if "dialysis" not in model.covariates and (state.on_dialysis or state.procedures("dialysis")):
        raise UnsuitableStayError("dialysis")
    others = [*PATIENT_COVARIATES, *(effect.covariate for effect in model.file.candidates)]
    covariates = {each: steps for each in others if (steps := history.covariate(each))} | history.covariates
    return replace(history.subject(np.array([each.time for each in fitted]), fitted), id=name, covariates=covariates)


def _subject(
    name: str, timeline: Timeline, results: Sequence[Result], doses: Sequence[DoseRecord], covariates: dict[str, Steps]
) -> Subject:
    facts = timeline.patient
    female = {"female": 1.0, "male": 0.0}.get(facts.sex or "")
    known = {"age": facts.age_years, "weight": facts.weight_kg, "female": female}
    return Subject(
        id=name,
        times=np.array([(each.time - results[0].time) / HOUR for each in results]),
        observed=np.array([each.value for each in results]),
        doses=doses,
        covariates=covariates | {fact: constant(value) for fact, value in known.items() if value is not None},
        censoring=np.array([each.bound for each in results], dtype=float),
    )


def _carried_forward(rows: Sequence[tuple[float, float]], usual: float, origin: float) -> Steps:
    """Before the first result it has the value in force then, or the usual one."""
    first = next((value for time, value in reversed(rows) if time <= origin), usual)
    later = [((time - origin) / HOUR, value) for time, value in rows if time > origin]
    return Steps([0.0, *(hours for hours, _ in later)], [first, *(value for _, value in later)])
