"""What a drug's forecast rests on."""

from collections.abc import Iterator

import numpy as np
from typing_extensions import TypedDict

from wardcast.monitors.drug_level.fitted import FittedDrug
from wardcast.monitors.drug_level.individual import Individual
from wardcast.monitors.drug_level.rules import described
from wardcast.monitors.engine.assessment import LeftOut, Limits, ModelInfo, Posterior
from wardcast.monitors.engine.curve import Curve
from wardcast.monitors.engine.spec import Explanation
from wardcast.record.times import to_datetime
from wardcast.record.wording import reading, when


class ExposureDetails(TypedDict):
    trough: float
    peak: float
    auc: float


class DrugDetails(TypedDict, total=False):
    target: str
    parameters: dict[str, float]
    half_life_hours: float
    planned_daily_dose: float
    steady_state: ExposureDetails
    last_day: ExposureDetails


def explain(fit: FittedDrug, info: ModelInfo) -> Explanation:
    forecasts, history = isinstance(fit.outcome, Curve), fit.history
    last_day = fit.estimate(fit.last_day) if forecasts else None
    return Explanation(
        results=fit.fitted if fit.is_personal else [],
        remarks={level.result: level.unfitted_because for level in fit.levels if level.unfitted_because},
        doses=[dose for dose in history.doses if fit.now - fit.model.stale_after <= dose.time <= fit.horizon],
        covariates={name: round(float(steps.at(0.0)), 3) for name, steps in history.covariates.items()},
        left_out=list(_left_out(fit)),
        notes=list(_notes(fit)) if forecasts else [],
        details=_details(fit) if forecasts else {},
        posterior=_posterior(fit, info),
        limits=Limits() if fit.excluded else None,
        risk=last_day and {"above_target": round(last_day.p_above, 4), "below_target": round(last_day.p_below, 4)},
    )


def _left_out(fit: FittedDrug) -> Iterator[LeftOut]:
    name = fit.model.drug.label
    for level in fit.levels:
        if why := level.unfitted_because:
            yield LeftOut(what=f"{name} {reading(level.result)} at {when(fit.state, level.result.time)}", why=why)
    recent = len(fit.levels) if fit.is_personal or not fit.fitted else 0
    if older := len(fit.state.results(fit.model.analyte.name)) - recent:
        yield LeftOut(what=f"older {name} levels ({older})", why="too old to describe the patient now")
    for route in sorted({dose.route or "" for dose in fit.history.unabsorbed}):
        yield LeftOut(what=f"{route} {name}", why="it is not absorbed")


def _notes(fit: FittedDrug) -> Iterator[str]:
    model, target, drug = fit.model, fit.model.target, fit.model.about.drug
    yield (
        f"The target is a {model.target_name} of {target.low:g} to {target.high:g} {model.target_unit}. The risks are "
        f"for the horizon's last day, when it is forecast at {described(fit, fit.estimate(fit.last_day))}."
    )
    if fit.steady:
        yield f"At steady state, the orders give {described(fit, fit.estimate(fit.steady))}."
    yield "The limits apply to troughs, and levels between them are higher."
    if not fit.is_personal:
        yield "No level of this patient's was fitted: the forecast is the population's."
    if fit.history.times[-1] < fit.now:
        yield "No further dose is planned, so the level falls."
    if any(dose.route is None for dose in fit.history.doses):
        yield f"A dose with no stated route counts as {drug.route}."
    if drug.infused_per_hour:
        yield f"A dose of no stated length is infused at {drug.infused_per_hour:,g} {drug.unit} an hour."
    if fit.state.on_dialysis:
        yield "The model has one average clearance for dialysis, and does not follow what each session removes."
    if fit.state.patient.age_years is None:
        yield "The age is unknown, and taken to be an adult's."
    if "creatinine_clearance" in model.covariates and fit.state.patient.sex not in ("female", "male"):
        yield "The sex is not given as female or male, so the lower creatinine clearance is used."


def _details(fit: FittedDrug) -> DrugDetails:
    def medians(draws: tuple[np.ndarray, ...]) -> ExposureDetails:
        trough, peak, auc = (round(float(each[0]), 3) for each in draws)
        return ExposureDetails(trough=trough, peak=peak, auc=auc)

    details: DrugDetails = {
        "target": fit.model.target.measure,
        "parameters": dict(zip(fit.model.structure.parameters, fit.ahead.parameters[0].round(4).tolist(), strict=True)),
        "half_life_hours": round(fit.half_life_hours, 1),
        "planned_daily_dose": round(fit.planned_daily, 3),
        "last_day": medians(fit.last_day),
    }
    return details | {"steady_state": medians(fit.steady)} if fit.steady else details


def _posterior(fit: FittedDrug, info: ModelInfo) -> Posterior:
    eta, covariance = (fit.posterior or Individual.typical(fit.model)).etas
    fitted = fit.fitted if fit.posterior else []
    return Posterior(
        model=info,
        eta=dict(zip(fit.model.statistical.varying, eta.tolist(), strict=True)),
        covariance=covariance.tolist(),
        results_fitted=len(fitted),
        last_result_at=to_datetime(fitted[-1].time) if fitted else None,
    )
