"""How a forecast accounts for itself: its parts, its inputs, and the patient's fitted state."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wardcast.inference.compiled import compiled
from wardcast.inference.drift import mixed
from wardcast.inference.residual import Array
from wardcast.monitors.engine.assessment import Breakdown, Contribution, LeftOut, ModelInfo, Posterior
from wardcast.monitors.potassium.adaptive import AdaptiveForecaster, Fit
from wardcast.monitors.potassium.history import ANALYTES, WINDOW_S, History
from wardcast.monitors.potassium.medication import INSULIN, MODELLED_CLASSES, acts, by_kind
from wardcast.monitors.potassium.qsp import INDIVIDUAL
from wardcast.record.readings import Doubt
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import ClinicalState
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, to_datetime
from wardcast.record.wording import drug_names, reading, when

NOTABLE_EFFECT = 0.01
STATE_DECIMALS = 8


def drug_effects(history: History, fit: Fit) -> dict[str, Array]:
    """The effect on ln(potassium) at each time, by the names of the drugs that have it."""
    kinds = by_kind(history.doses).items()
    return {drug_names(dose.drug for dose in doses): fit.mean_effect(kind) for kind, doses in kinds}


def notable_drugs(effects: dict[str, Array], index: int, sign: int) -> str | None:
    names = [name for name, effect in effects.items() if sign * effect[index] >= NOTABLE_EFFECT]
    return ", ".join(sorted(names, key=lambda name: -sign * effects[name][index])) or None


def breakdown(title: str, time_s: float, typical: float, median: float, parts: dict[str, float]) -> Breakdown:
    """The parts multiply, so each gets a share of the difference in proportion to its logarithm.

    That is the logarithmic mean Divisia index (Ang, Energy Policy 2005;33:867), which favours no order.
    """
    mmol_l_per_log = typical if math.isclose(median, typical) else (median - typical) / math.log(median / typical)
    amounts = {name: round(mmol_l_per_log * effect, 3) + 0.0 for name, effect in parts.items()}
    start, total = round(typical, 3), round(median, 3)
    amounts = {"own level": round(total - start - sum(amounts.values()), 3)} | amounts
    return Breakdown(
        title=title,
        time=to_datetime(time_s),
        start_name="typical inpatient",
        start=start,
        contributions=[Contribution(name=name, amount=amount) for name, amount in amounts.items()],
        total=total,
    )


def surprises(history: History, fit: Fit, probability: float) -> dict[Result, str]:
    """Results far outside the forecast that stood before them, each with its direction."""
    return {
        result: "higher" if quantile > 0.5 else "lower"
        for result, quantile in zip(history.results[1:], fit.quantiles[1:].tolist(), strict=True)
        if min(quantile, 1 - quantile) < probability / 2 and result.bound != (-1 if quantile > 0.5 else 1)
    }


def left_out(state: ClinicalState, fitted: Sequence[Result], model: str) -> Iterator[LeftOut]:
    for result in state.results(*ANALYTES, since=state.as_of - WINDOW_S):
        if not result.is_plausible:
            what = f"potassium {reading(result)} at {when(state, result.time)}"
            yield LeftOut(what=what, why=f"it {Doubt.IMPLAUSIBLE.value}")
    insulin = state.doses(state.drugs(*INSULIN.classes), state.as_of - DAY, state.as_of + DAY)
    if model == "adaptive" and not all(map(acts, insulin)):
        yield LeftOut(what="insulin", why="it counts only by vein, and with a stated amount")
    if fitted and (earlier := bisect_left(state.readings("potassium").results, (fitted[0].time,))):
        why = "before the fitted period"
        yield LeftOut(what=f"{earlier} earlier potassium result{'s' * (earlier > 1)}", why=why)


def assumption_notes(timeline: Timeline, doses: list[Dose]) -> Iterator[str]:
    for drug in dict.fromkeys(dose.drug for dose in doses if dose.amount is None):
        if size := drug.assumed_dose:
            yield f"Doses of {drug_names([drug])} of unknown size are taken as {size:g} {drug.unit}."
    as_needed = {
        course.drug
        for course in timeline.courses(timeline.drugs(*MODELLED_CLASSES))
        if course.as_needed and course.end > timeline.as_of
    }
    if as_needed:
        yield f"As-needed {drug_names(as_needed)} counts only when a dose is charted."
    if timeline.kidney_function_is_rough:
        yield "Age or sex is missing, so the eGFR from creatinine is rough, and leans low."


def posterior(forecaster: AdaptiveForecaster, model: ModelInfo, history: History, fit: Fit) -> Posterior:
    eta, covariance = forecaster.population.laplace(fit.sensitivity_weights)
    mean, spread = mixed(fit.weights, fit.states)
    drift = {
        "parts": ["lasting", "passing"],
        "mean": _stored(mean),
        "covariance": _stored(spread),
        "steady_probability": round(fit.steady_probability, STATE_DECIMALS),
    }
    return Posterior(
        model=model,
        eta=dict(zip(INDIVIDUAL, _stored(eta), strict=True)),
        covariance=_stored(covariance),
        results_fitted=len(history.results),
        last_result_at=to_datetime(history.results[-1].time) if history.results else None,
        state={"drift": drift} if history.results else {},
    )


def _stored(values: Array) -> Any:
    return _rounded(values).tolist()


@compiled
def _rounded(values: Array) -> Array:
    """With no negative zero."""
    rounded: Array = np.rint(values * 10.0**STATE_DECIMALS) / 10.0**STATE_DECIMALS + 0.0
    return rounded
