"""Hospital stays from an events file, as the subjects of a population model."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from wardcast.analysis.backtest.cohort import Cohort, CohortStay, OnProgress
from wardcast.analysis.population.nonmem import Data
from wardcast.analysis.population.readers import UnsuitableStayError
from wardcast.analysis.population.registry import MODELS, Registered, find_model
from wardcast.errors import InputError
from wardcast.inference.subjects import Subject
from wardcast.record.timeline import Timeline


def subjects_from_cohort(
    cohort: Cohort, model: str | Registered, *, untreated_too: bool = False, on_progress: OnProgress | None = None
) -> Data:
    """One subject for each stay that suits the model. `untreated_too` keeps stays without spironolactone."""
    chosen = find_model(model) if isinstance(model, str) else model
    if chosen.read_stay is None:
        suited = ", ".join(name for name, each in MODELS.items() if each.read_stay)
        raise InputError(
            f"An events file suits {suited}, and a specification with a [monitor] section. "
            f"Give the {chosen.name} model NONMEM-style data."
        )
    found = list(cohort.map(partial(_subject_or_reason, chosen.read_stay, untreated_too), on_progress=on_progress))
    notes = list(cohort.notes)
    if cohort.fault_count:
        notes.append(f"Rows that could not be read: {cohort.fault_count:,}. The first is {cohort.faults[0]}")
    if reasons := Counter(each for each in found if isinstance(each, str)):
        notes.append(f"Stays left out: {'; '.join(f'{count:,} with {why}' for why, count in reasons.most_common())}.")
    return Data([each for each in found if isinstance(each, Subject)], notes)


def _subject_or_reason(
    read: Callable[[str, Timeline, bool], Subject], untreated_too: bool, stay: CohortStay
) -> Subject | str:
    if not stay.record.results:
        return "no result"
    try:
        return read(
            stay.encounter_id or stay.patient_id, Timeline(stay.record, stay.record.last_reported), untreated_too
        )
    except UnsuitableStayError as reason:
        return str(reason)
