"""Magnesium in a plan. A low potassium does not stay replaced while magnesium is low."""

import math

from wardcast.monitors.engine.actions import Draft, Urgency, retest, sample, step
from wardcast.monitors.potassium.basis import Basis
from wardcast.monitors.potassium.forecasters import kidney_is_known
from wardcast.monitors.potassium.protocol import MagnesiumBand
from wardcast.monitors.potassium.replacement import Replacement
from wardcast.monitors.potassium.supplements import NewDoses
from wardcast.record.catalog import DRUGS
from wardcast.record.readings import Limit
from wardcast.record.results import Result
from wardcast.record.times import HOUR
from wardcast.record.wording import listed, quoted, when

SMALLEST_DOSE = 2.0


def replace_magnesium(basis: Basis, potassium_is_low: bool) -> Draft:
    state, rules, source = basis.state, basis.protocol.magnesium, basis.protocol.source
    readings, bands = state.readings("magnesium"), rules.band
    bands = bands if potassium_is_low else tuple(band for band in bands if band.whatever_the_potassium)
    low = readings.headline(Limit("low", bands[-1].below)) if bands else None
    last = low or readings.last_sound
    is_fresh = last is not None and not basis.is_stale(last)
    if low is None or not is_fresh:
        why = "A low magnesium keeps potassium low."
        return Draft(
            [sample(state, "magnesium", state.as_of, why, source)] if potassium_is_low and not is_fresh else []
        )
    stated = f"Magnesium was {quoted(low, readings.doubt(low))} at {when(state, low.time)}."
    if readings.doubt(low):
        return Draft([sample(state, "magnesium", state.as_of, f"{stated} Repeat it before any dose.", source)])
    band = next(band for band in bands if low.comparable < band.below)
    again = retest(state, low, low.reported + band.retest_hours * HOUR, stated, source)
    if dangers := [*["dialysis"] * state.on_dialysis, *state.terms("magnesium_caution")]:
        why = f"{stated} The protocol gives no magnesium with {listed(dangers)}."
        text = "Ask a specialist before giving magnesium."
        return Draft([step("escalate", text, why, source, state.as_of, urgency=Urgency.REFERRAL), again])
    course, why = _course(basis, band, low)
    return Draft([course.given(state, f"{stated} {why}", source), again]) if course else Draft([again], asides=[why])


def _course(basis: Basis, band: MagnesiumBand, low: Result) -> tuple[Replacement | None, str]:
    state, below = basis.state, basis.protocol.magnesium.halve_below_egfr
    dose, why = band.dose, f"The protocol replaces it under {band.below:g} mmol/L."
    if state.egfr_is_below(below) or not kidney_is_known(state, basis.settings):
        dose, why = dose / 2, f"{why} The dose is halved, since the eGFR is unknown or under {below:g}."
    # Too little is absorbed by mouth to stand in for a dose by vein.
    by_mouth_until = -math.inf if band.route == "iv" else math.inf
    if new := NewDoses(state, "magnesium_salt", state.readings("magnesium"), low).amount(by_mouth_until):
        dose = math.floor(dose - new / band.doses_a_day)
        why = f"{why} It counts the {new:.0f} mmol given or ordered since the sample."
    if new and dose < max(SMALLEST_DOSE, band.dose / 4):
        return None, f"Give no more magnesium before the retest: {new:.0f} mmol has been given or ordered."
    drug = DRUGS[band.drug]
    course = Replacement(drug, dose, band.doses, band.every_hours, band.route, state.as_of, band.over_hours)
    return course.after_the_last_dose(state), why
