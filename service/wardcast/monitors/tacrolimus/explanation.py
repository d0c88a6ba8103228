"""What a tacrolimus forecast rests on."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from wardcast.monitors.engine.assessment import LeftOut, Limits, ModelInfo, Posterior
from wardcast.monitors.engine.spec import Explanation
from wardcast.monitors.tacrolimus import model
from wardcast.monitors.tacrolimus.doses import WASHOUT
from wardcast.monitors.tacrolimus.ensemble.file import Ensemble
from wardcast.monitors.tacrolimus.ensemble.opinion import EnsembleDetails, Opinion, second_opinion
from wardcast.monitors.tacrolimus.estimate import median_clearance
from wardcast.monitors.tacrolimus.fitted import FittedTacrolimus
from wardcast.monitors.tacrolimus.levels import FITTED_SPAN, MOST_LEVELS
from wardcast.record.times import DAY, to_datetime
from wardcast.record.wording import reading, when


class TacrolimusDetails(TypedDict, total=False):
    clearance_l_h: float
    half_life_hours: float
    planned_daily_mg: float
    p_nonexpresser: float
    ensemble: EnsembleDetails


def explain(fit: FittedTacrolimus, info: ModelInfo, ensemble: Ensemble | None) -> Explanation:
    opinion = second_opinion(ensemble, fit) if ensemble and fit.troughs else Opinion([], [])
    doses = (*fit.dosing.doses, *fit.dosing.wuzhi_doses)
    return Explanation(
        results=fit.fitted,
        remarks={level.result: level.unfitted_because for level in fit.levels if level.unfitted_because},
        doses=[dose for dose in doses if fit.now - WASHOUT <= dose.time <= fit.horizon],
        covariates=_covariates(fit),
        left_out=list(_left_out(fit)),
        breakdowns=opinion.breakdowns,
        notes=[*_notes(fit), *opinion.notes] if fit.troughs else [],
        details=_details(fit, opinion) if fit.troughs else {},
        posterior=_posterior(fit, info),
        limits=Limits() if fit.excluded else None,
        modelled_classes=["tacrolimus", "wuzhi"],
    )


def _covariates(fit: FittedTacrolimus) -> dict[str, float | str | None]:
    return {
        "cyp3a5": {True: "non-expresser", False: "expresser", None: "unknown"}[fit.nonexpresser],
        "wuzhi": "yes" if fit.dosing.on_wuzhi(fit.now) else "no",
    }


def _left_out(fit: FittedTacrolimus) -> Iterator[LeftOut]:
    for result, *_, why in fit.levels:
        if why:
            yield LeftOut(what=f"tacrolimus {reading(result)} at {when(fit.state, result.time)}", why=why)
    if older := len(fit.state.results("tacrolimus")) - len(fit.levels):
        why = f"only the newest {MOST_LEVELS} levels within {FITTED_SPAN / DAY:.0f} days of the last are fitted"
        yield LeftOut(what=f"older tacrolimus levels ({older})", why=why)


def _notes(fit: FittedTacrolimus) -> Iterator[str]:
    yield "Points are whole-blood troughs, just before each dose. Levels between them are higher, and are not forecast."
    if not fit.fitted:
        yield "No trough of this patient's was fitted: the forecast is the population's."
    if not fit.dosing.any_between(fit.now, fit.until):
        yield "No further dose is planned, so the points show the level falling, every 12 hours."
    elif not fit.dosing.established(fit.now):
        yield "Treatment is taken to be new. If the patient took tacrolimus before, send that order too."
    if fit.planned_daily_mg > model.STUDIED_DAILY_MG[1]:
        yield f"The dose is above the largest behind the model, {model.STUDIED_DAILY_MG[1]:g} mg a day."
    if fit.state.patient.age_years is None:
        yield "The age is unknown, and taken to be an adult's."


def _details(fit: FittedTacrolimus, opinion: Opinion) -> TacrolimusDetails:
    clearance = fit.clearance_at(fit.now)
    details: TacrolimusDetails = {
        "clearance_l_h": round(clearance, 3),
        "half_life_hours": round(fit.kinetics.half_life_hours(clearance), 1),
        "planned_daily_mg": round(fit.planned_daily_mg, 3),
        "p_nonexpresser": round(sum(c.weight for c in fit.estimate if c.nonexpresser), 4),
    }
    return details | {"ensemble": opinion.details} if opinion.details else details


def _posterior(fit: FittedTacrolimus, info: ModelInfo) -> Posterior:
    """With the genotype unknown, eta and its variance are the mixture's, and `state` holds each component."""
    estimate = fit.posterior or fit.population
    eta = sum(component.weight * component.eta for component in estimate)
    variance = sum(component.weight * (component.variance + (component.eta - eta) ** 2) for component in estimate)
    return Posterior(
        model=info,
        eta={"clearance": eta},
        covariance=[[variance]],
        results_fitted=len(fit.fitted) if fit.posterior else 0,
        last_result_at=to_datetime(fit.fitted[-1].time) if fit.fitted and fit.posterior else None,
        state={
            "clearance_without_wuzhi_l_h": median_clearance(estimate),
            "genotypes": [component._asdict() for component in estimate],
        },
    )
