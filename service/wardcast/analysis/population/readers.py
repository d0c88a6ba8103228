"""How each model reads a stay as a subject. Times are hours from the first result."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wardcast.inference.subjects import DoseRecord, Steps, Subject, constant
from wardcast.monitors.potassium import published
from wardcast.monitors.potassium.qsp.constants import REFERENCE_GFR, REFERENCE_SODIUM_MMOL_L
from wardcast.monitors.tacrolimus.doses import MEMORY, Dosing
from wardcast.monitors.tacrolimus.genotype import is_nonexpresser, written_genotype
from wardcast.monitors.tacrolimus.interactions import exposures
from wardcast.monitors.tacrolimus.levels import read_levels
from wardcast.monitors.tacrolimus.settings import TacrolimusSettings
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR, MINUTE

FITTED_DAYS = 14  # of a long stay, as in the service
COMEDICATION = ("potassium_salt", "loop_diuretic", "thiazide", "ace_inhibitor", "arb")
_LATE_DOSE = 2 * HOUR  # by this much, a daily dose makes no gap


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
    covariates = {each: _within_a_day_of(timeline, each, origin - memory_s, end, origin) for each in COMEDICATION}
    for covariate, rows, usual in [
        ("egfr", [(each.time, each.value) for each in timeline.kidney_function], REFERENCE_GFR),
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
        "wuzhi": _within_a_day_of(timeline, "wuzhi", since, until, origin),
    }
    doses = [DoseRecord((dose.time - origin) / HOUR, dose.amount or 0.0) for dose in dosing.doses]
    return _subject(name, timeline, troughs, doses, covariates)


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


def _within_a_day_of(timeline: Timeline, drug_class: str, since: float, until: float, origin: float) -> Steps:
    """1 from a dose until a day has passed without one. A sample at the very time of a dose is before it."""
    times = [dose.time + 1 for dose in timeline.doses(timeline.drugs(drug_class), since - DAY, until)]
    hours, values = [-np.inf], [0.0]
    for time, following in pairwise([*times, np.inf]):
        hours.append((time - origin) / HOUR)
        values.append(1.0)
        if following > time + DAY + _LATE_DOSE:
            hours.append((time + DAY - origin) / HOUR)
            values.append(0.0)
    return Steps(hours, values)
