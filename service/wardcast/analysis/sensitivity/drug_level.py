"""Levels in the first days of a usual dose, for the drug of a model file."""

import math
from dataclasses import replace
from functools import partial
from statistics import median_low

import numpy as np

from wardcast.analysis.sensitivity.model import Model, Output, Parameter
from wardcast.inference.residual import Array
from wardcast.inference.subjects import DoseRecord, Subject
from wardcast.monitors.drug_level.model import DrugModel
from wardcast.record.times import HOUR, MINUTE

DOSES = 6
SAMPLED_SHARES = (0.25, 0.5, 1.0)  # of each interval
ABSORBING_SHARES = (1 / 24, 1 / 12, 1 / 6)
_MEANINGS = {
    "cl": ("Clearance", "L/h"),
    "v": ("Volume", "L"),
    "ka": ("Absorption rate", "per h"),
    "lag": ("Lag", "h"),
    "f": ("Bioavailability", ""),
    "q": ("Clearance to the tissue", "L/h"),
    "v2": ("Volume of the tissue", "L"),
}


def scenario_of(model: DrugModel) -> Model:
    """A parameter's range spans 95% of patients. One that does not vary is halved and doubled, unless it is implied."""
    amount, every = median_low(model.about.doses.amounts), model.usual_interval / HOUR
    values, parameters = model.statistical.values, []
    for name in model.structure.parameters:
        typical, variance = values[name], values.get(f"omega2({name})")
        spread = math.exp(1.96 * math.sqrt(variance)) if variance else 2.0
        bounds = (typical / spread, typical * spread) if typical and (variance or name != "f") else None
        parameters.append(Parameter(name, *_MEANINGS[name], typical, bounds))
    doses = [DoseRecord(every * dose, amount, 1, model.infusion_hours(amount)) for dose in range(DOSES)]
    description = (
        f"Levels over {DOSES} doses of {amount:g} {model.drug.unit} every {every:g} h, "
        "with each covariate at its reference."
    )
    at_the_end_of_a_dose = min(max(model.infusion_hours(amount), MINUTE / HOUR) / every, 1.0)
    shares = sorted({*SAMPLED_SHARES, *(ABSORBING_SHARES if model.structure.oral else [at_the_end_of_a_dose])})
    times = [every * (dose + share) for dose in range(DOSES) for share in shares]
    outputs = [Output(model.analyte.name, model.about.title, model.analyte.unit)]
    used = [each for each in parameters if each.bounds]
    simulate = partial(_simulate, model, Subject("", np.empty(0), np.empty(0), doses), [each.name for each in used])
    return Model(model.name, "usual-dose", description, used, outputs, times, "h", simulate)


def _simulate(model: DrugModel, dosed: Subject, names: list[str], sets: Array, hours: Array) -> list[Array]:
    given, values = dict(zip(names, sets.T, strict=True)), model.statistical.values
    columns = [given.get(name, np.full(len(sets), values[name])) for name in model.structure.parameters]
    solve = model.structure.solver([replace(dosed, times=hours, observed=0 * hours)], [np.array([-np.inf])])
    return [solve(np.zeros(1, np.intp), np.array(columns).T[None, :, None])[0]]
