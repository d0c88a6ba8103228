"""The ensemble's prediction for one patient. It stands beside the forecast, and never raises or clears a flag."""

import math
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from wardcast.monitors.engine.assessment import Breakdown, Contribution
from wardcast.monitors.tacrolimus.doses import TACROLIMUS, USUAL_INTERVAL, Trough
from wardcast.monitors.tacrolimus.ensemble.features import CREATININE_UMOL_PER_MG_DL, DOSE, FEATURES, completed
from wardcast.monitors.tacrolimus.ensemble.file import Ensemble
from wardcast.monitors.tacrolimus.fitted import FittedTacrolimus
from wardcast.record.times import DAY, HOUR

UREA_NITROGEN_MG_DL_PER_MMOL = 2.801
RESULTS_LAST = 30 * DAY
SETTLING = 3 * DAY
DOSE_TOLERANCE = 0.05
LARGEST_MISSING_SHARE = 1 / 3


class EnsembleDetails(TypedDict):
    model: dict[str, str]
    time: str
    predicted: float
    lower: float
    upper: float
    imputed: list[str]


class Opinion(NamedTuple):
    breakdowns: list[Breakdown]
    notes: list[str]
    details: EnsembleDetails | None = None


def second_opinion(ensemble: Ensemble, fit: FittedTacrolimus) -> Opinion:
    if fit.unshown_exposures or any(exposure.end > fit.now for exposure in fit.exposures):
        return _withheld("it knows nothing of the interacting drug")
    ahead = [pair for pair in zip(fit.troughs, fit.points, strict=True) if pair[0].time <= fit.flags_until]
    if not ahead or not _is_settled(fit, ahead[-1][0]):
        return _withheld("the trough four days ahead does not follow three days of one twice-daily dose")
    point = ahead[-1][1]
    known = patient_features(fit, point.time.timestamp())
    row = {name: known[name] for name in ensemble.ranges}
    missing = [FEATURES[name].label for name, value in row.items() if math.isnan(value)]
    outside = [name for name, (lowest, highest) in ensemble.ranges.items() if row[name] < lowest or row[name] > highest]
    if DOSE in outside:
        return _withheld("it was trained on {:g} to {:g} mg a day".format(*ensemble.ranges[DOSE]))
    if len(missing) > LARGEST_MISSING_SHARE * len(row):
        return _withheld(f"too many of its inputs are missing or over a month old ({', '.join(missing)})")

    start, amounts = ensemble.vote.explain(np.array(list(row.values())))
    predicted = start + float(amounts.sum())
    lower, upper = predicted / ensemble.interval_factor, predicted * ensemble.interval_factor
    contributions = [
        Contribution(
            name=f"{FEATURES[name].label} (imputed)" if math.isnan(value) else FEATURES[name].describe(value),
            amount=amount,
        )
        for (name, value), amount in zip(row.items(), amounts.tolist(), strict=True)
    ]
    breakdown = Breakdown(
        title=f"The site's ensemble: {predicted:.1f} ng/mL (90% interval {lower:.1f} to {upper:.1f}), by SHAP value",
        time=point.time,
        start_name="Average patient",
        start=start,
        contributions=sorted(contributions, key=lambda contribution: -abs(contribution.amount)),
        total=predicted,
    )
    notes = [f"The site's ensemble uses none of this patient's troughs, and sets no flag. {ensemble.info.evidence}"]
    if not point.lower <= predicted <= point.upper:
        notes.append(f"The ensemble's {predicted:.1f} ng/mL lies outside the forecast's interval. Measure a trough.")
    if outside:
        beyond = ", ".join(FEATURES[name].describe(row[name]) for name in outside)
        notes.append(f"Outside what the ensemble was trained on: {beyond}.")
    details: EnsembleDetails = {
        "model": ensemble.info.model_dump(),
        "time": point.time.isoformat(),
        "predicted": round(predicted, 4),
        "lower": round(lower, 4),
        "upper": round(upper, 4),
        "imputed": missing,
    }
    return Opinion([breakdown], notes, details)


def patient_features(fit: FittedTacrolimus, time: float) -> dict[str, float]:
    """The row that a table would hold for a trough at `time`."""
    timeline, patient = fit.state, fit.state.patient

    def newest(analyte: str, factor: float = 1.0) -> float | None:
        results = timeline.results(analyte, since=fit.now - RESULTS_LAST)
        return results[-1].value * factor if results else None

    total, direct, indirect = (newest(f"{kind}_bilirubin") for kind in ("total", "direct", "indirect"))
    if indirect is None and total is not None and direct is not None:
        indirect = max(0.0, total - direct)
    urea = newest("urea")
    starts = [course.start for course in timeline.courses([TACROLIMUS])]
    starts += [dose.time for dose in timeline.record.charted.get(TACROLIMUS, [])[:1]]
    return completed(
        {
            DOSE: fit.dosing.daily_mg(time),
            "cyp3a5": None if fit.nonexpresser is None else float(fit.nonexpresser),
            "wuzhi": float(fit.dosing.on_wuzhi(time)),
            "days_on_treatment": (time - min(starts)) / DAY,
            "albumin_g_l": newest("albumin"),
            "neutrophils_10e9_l": newest("neutrophil_count"),
            "urea_mmol_l": newest("urea_nitrogen", 1 / UREA_NITROGEN_MG_DL_PER_MMOL) if urea is None else urea,
            "indirect_bilirubin_umol_l": indirect,
            "total_bilirubin_umol_l": total,
            "hemoglobin_g_l": newest("hemoglobin", 10),
            "age_years": patient.age_years,
            "sex": {"male": 1.0, "female": 0.0}.get(patient.sex or ""),
            "creatinine_umol_l": newest("creatinine", CREATININE_UMOL_PER_MG_DL),
            "weight_kg": patient.weight_kg,
            "height_cm": patient.height_cm,
        }
    )


def _is_settled(fit: FittedTacrolimus, trough: Trough) -> bool:
    """A table holds only the daily dose, so the ensemble knows nothing of a change or a missed dose."""
    since, dosing = trough.time - SETTLING, fit.dosing
    doses = [dose for dose in dosing.doses if since - USUAL_INTERVAL / 2 <= dose.time < trough.time]
    taken, expected = sum(dose.amount or 0.0 for dose in doses), dosing.daily_mg(trough.time) * SETTLING / DAY
    return (
        trough.before_a_dose
        and bool(doses)
        and abs(trough.time - doses[-1].time - USUAL_INTERVAL) <= 3 * HOUR
        and math.isclose(taken, expected, rel_tol=DOSE_TOLERANCE)
        and dosing.on_wuzhi(since) == dosing.on_wuzhi(trough.time)
    )


def _withheld(why: str) -> Opinion:
    return Opinion([], [f"The site's ensemble gives no prediction: {why}."])
