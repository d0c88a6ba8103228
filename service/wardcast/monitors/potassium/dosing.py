"""Dose advice for an MRA: the decision of `mra.py`, with every option and its forecast beside it."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from wardcast.errors import InputError
from wardcast.monitors.engine.advice import Decision, dose_option, no_advice
from wardcast.monitors.engine.assessment import DoseOption
from wardcast.monitors.potassium.basis import Basis
from wardcast.monitors.potassium.mra import FULL_EFFECT_HOURS, HORIZON_HOURS, NO_DOSE, MraDose
from wardcast.monitors.potassium.plan import follow_up
from wardcast.monitors.potassium.present_dose import Dosage, mra_of
from wardcast.monitors.potassium.safeguards import SAFEGUARD, has_recent_egfr
from wardcast.record.catalog import Drug
from wardcast.record.times import DAY
from wardcast.record.wording import chance, drug_names, level, when


class RuleSetName(TypedDict):
    name: str
    version: str
    title: str


class MraAdviceDetails(TypedDict):
    drug: str
    rule_set: RuleSetName
    risk_limit: float
    horizon_hours: int
    full_effect_hours: int
    present_daily_mg: float | None
    flags: list[str]


def advise(basis: Basis, drug: Drug | None) -> Decision:
    if drug and "mra" not in drug.classes:
        raise InputError("The potassium monitor advises on spironolactone, eplerenone and finerenone.", "drug")
    state, mra = basis.state, MraDose(basis, drug or mra_of(basis.state))
    lead = [f"{flag.title} needs action now." for flag in basis.assessment.flags if flag.severity == "critical"]
    if state.has_died:
        return no_advice("The patient has died.", details=_details(mra))
    awaits_repeat = basis.unconfirmed_emergency is not None and mra.is_taken and mra.change != "hold"
    refusal = "The rules are for adults." if state.is_child else None
    if refusal := refusal or (
        mra.why_no_titration if mra.change in ("none", "continue") and not awaits_repeat else None
    ):
        safe = "" if state.is_child or not mra.is_taken else "No safety rule calls for a lower dose."
        doubt = basis.why_no_result if mra.is_taken else None
        summary = " ".join(filter(None, [*lead, "No dose advice.", refusal, doubt or safe]))
        return Decision(summary, next_sample_at=_next_sample(mra, may_change=False), details=_details(mra))
    due, withheld = _next_sample(mra, may_change=True), _why_withheld(mra)
    said = [f"No dose advice. {withheld}"] if withheld else [_instruction(mra), mra.why, *_outlook(mra)]
    chosen, decided_by = mra.chosen, SAFEGUARD if withheld else mra.decided_by.by
    if awaits_repeat:
        said, chosen, withheld = [f"Give no {mra.drug.label} until it is repeated."], NO_DOSE, None
    check = due and f"Check potassium and creatinine {'now' if due <= state.as_of else f'by {when(state, due)}'}."
    options = {dosage: _option(mra, dosage, awaits_repeat) for dosage in mra.dosages}
    return Decision(
        " ".join(filter(None, [*lead, basis.why_no_result, *said, check or None])),
        advised=None if withheld else options[chosen],
        decided_by=SAFEGUARD if awaits_repeat else decided_by,
        reasons=list(dict.fromkeys(_reasons(mra))),
        next_sample_at=due,
        options=list(options.values()),
        details=_details(mra),
    )


def _why_withheld(mra: MraDose) -> str | None:
    """To carry on is advice too, and needs a known dose and a sound, recent result."""
    basis, name = mra.basis, mra.drug.label
    if mra.change == "hold" or not mra.is_taken:
        return None
    if not mra.present.is_known:
        return f"The size of the present {name} dose is not on record. Do not raise it."
    return None if basis.sound else f"Do not raise {name} without a new result."


def _instruction(mra: MraDose) -> str:
    if mra.change == "none" and mra.is_taken:
        return f"Find out whether {mra.drug.label} is taken, and order it again or end the old order."
    if mra.present.daily_mg < mra.present.ordered_mg and mra.change in ("hold", "reduce"):
        return f"{mra.instruction} The orders plan {mra.present.ordered_mg:.4g} mg a day: change them."
    if mra.change == "continue" and mra.basis.why_no_result:
        return f"Repeat it before the next dose, and give no more {mra.drug.label} than {mra.label(mra.chosen)}."
    return mra.instruction


def _outlook(mra: MraDose) -> Iterator[str]:
    if mra.change == "none" or mra.basis.why_no_result or (ahead := mra.forecast(mra.chosen)) is None:
        return
    # Only under a measured flag does the forecast leave out the usual return towards normal.
    is_untreated = mra.basis.assessment.curve.usual_care is not None
    said = (
        f"With that and {'nothing else done' if is_untreated else 'usual care'}, expect {ahead.median[-2]:.1f} mmol/L "
        f"in {HORIZON_HOURS} h and {ahead.median[-1]:.1f} at its full effect"
    )
    if mra.change != "continue" and (unchanged := mra.forecast(mra.present.dosage)):
        said += f", against {unchanged.median[-2]:.1f} and {unchanged.median[-1]:.1f} on the present orders"
    yield f"{said}."


def _next_sample(mra: MraDose, may_change: bool) -> float | None:
    """The schedule's, which a result, a new dose or the forecast can only bring forward."""
    basis, now = mra.basis, mra.state.as_of
    steps = [*follow_up(basis), *(mra.tests() if may_change else ())]
    times = [*(each.action.due_at.timestamp() for each in steps), *(test.due_at for test in basis.assessment.tests_due)]
    if may_change and not mra.is_taken and not (basis.sound and has_recent_egfr(basis)) and not steps:
        times.append(now)  # a start waits for it
    return max(now, min(times)) if times else None


def _option(mra: MraDose, dosage: Dosage, awaits_repeat: bool) -> DoseOption:
    objection, figures = mra.objection(dosage), {}
    if ahead := mra.forecast(dosage):
        figures = {
            "hyperkalemia": ahead.p_above[:-1].max(),
            "hypokalemia": ahead.p_below[:-1].max(),
            "peak_median": ahead.median[:-1].max(),
            "median_at_horizon": ahead.median[-2],
            "median_at_full_effect": ahead.median[-1],
            "hyperkalemia_at_full_effect": ahead.p_above[-1],
        }
        if mra.basis.assessment.curve.usual_care is not None:
            figures = {"if_untreated": ahead.median[len(ahead.median) // 2 - 1 : -1].max()} | figures
    rounded = {name: round(float(value), 4) for name, value in figures.items()}
    by = objection.by if objection else SAFEGUARD if awaits_repeat and dosage.dose_mg else None
    return dose_option(mra.drug, *dosage, rounded, by)


def _reasons(mra: MraDose) -> Iterator[str]:
    basis, state, now = mra.basis, mra.state, mra.state.as_of
    yield mra.decided_by.why
    yield from (each.why for each in mra.ceilings if each.most_mg <= mra.decided_by.most_mg)
    if not mra.why_no_titration and mra.barred:
        yield mra.barred.why
    if ahead := mra.forecast(mra.chosen):
        yield (
            f"On {mra.label(mra.chosen)}, the chance of a potassium above {level(basis.settings.high)} is "
            f"{chance(ahead.p_above[:-1].max())} at the worst of the next {HORIZON_HOURS} h, and "
            f"{chance(ahead.p_above[-1])} at its full effect."
        )
    yield from filter(None, [basis.highest and basis.stated(basis.highest), basis.why_no_result])
    if kidney := state.kidney_function:
        yield f"eGFR was {round(kidney[-1].value, 1):g} at {when(state, kidney[-1].time)}."
    if salts := state.doses(state.drugs("potassium_salt"), now, now + 3 * DAY):
        yield f"The forecast counts the planned {drug_names(dose.drug for dose in salts)}: review the need for it."
    if mra.chosen.dose_mg:
        yield f"The {mra.rules.title} asks for a check {mra.rules.recheck}."


def _details(mra: MraDose) -> MraAdviceDetails:
    return {
        "drug": mra.drug.name,
        "rule_set": {"name": mra.rules.name, "version": mra.rules.version, "title": mra.rules.title},
        "risk_limit": mra.risk_limit,
        "horizon_hours": HORIZON_HOURS,
        "full_effect_hours": FULL_EFFECT_HOURS,
        "present_daily_mg": mra.present.daily_mg if mra.present.is_known else None,
        "flags": [flag.code for flag in mra.basis.assessment.flags],
    }
