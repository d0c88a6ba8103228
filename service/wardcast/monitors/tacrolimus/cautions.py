"""Flags on what makes the forecast less sure than it looks."""

from collections.abc import Iterator
from itertools import pairwise

from wardcast.monitors.engine.flags import Flag
from wardcast.monitors.tacrolimus import flags
from wardcast.monitors.tacrolimus.doses import TACROLIMUS, WASHOUT
from wardcast.monitors.tacrolimus.estimate import FRESH_FOR
from wardcast.monitors.tacrolimus.fitted import FittedTacrolimus
from wardcast.monitors.tacrolimus.interactions import Exposure
from wardcast.monitors.tacrolimus.rules import SAME_DOSE_MG, stated
from wardcast.monitors.tacrolimus.scope import unstudied
from wardcast.record.times import DAY
from wardcast.record.wording import drug_names, when

OVERDUE_AFTER = 90 * DAY
LEVEL_DUE_AFTER_CHANGE = 7 * DAY


def cautions(fit: FittedTacrolimus) -> Iterator[Flag]:
    if fit.excluded:
        yield from _strong_interactions(fit)
        return
    yield from _doubtful_level(fit)
    if not fit.treated:
        return
    yield from _interactions(fit)
    yield from _level_due(fit)
    if fit.genotype and fit.nonexpresser is None and fit.genotype.casefold() != "unknown":
        yield flags.GENOTYPE.flag(
            "info",
            "CYP3A5 genotype not understood",
            f"'{fit.genotype}' is treated as unknown. Write it as *1/*1, *1/*3 or *3/*3.",
            caveat=True,
        )
    if differences := unstudied(fit.state):
        yield flags.UNSTUDIED.flag(
            "info",
            "Unlike the patients behind the tacrolimus model",
            f"The model does not allow for {', '.join(differences)}. Check that the range applies, and "
            "measure troughs more often.",
            caveat=True,
        )
    if is_once_daily(fit):
        yield flags.ONCE_DAILY.flag(
            "warning",
            "Tacrolimus is ordered once a day or less",
            "The model and its range are for immediate-release capsules twice a day. If this is a "
            "prolonged-release product, name it in the order: the forecast does not apply to it.",
        )


def is_once_daily(fit: FittedTacrolimus) -> bool:
    """A once-daily order may be a prolonged-release product under its generic name. Morning and evening orders pair."""
    ahead = (c for c in fit.state.courses([TACROLIMUS]) if c.start <= fit.flags_until and c.end > fit.now)
    if fit.refusal or not any(course.repeats and course.interval >= DAY for course in ahead):
        return False
    troughs = [trough for trough in fit.dosing.troughs(fit.now, fit.flags_until) if trough.before_a_dose]
    return bool(troughs) and all(b.time - a.time > 0.75 * DAY for a, b in pairwise(troughs[-3:]))


def _doubtful_level(fit: FittedTacrolimus) -> Iterator[Flag]:
    newest = fit.levels[-1] if fit.levels else None
    if newest is None or fit.now - newest.result.time > (FRESH_FOR if fit.treated else WASHOUT):
        return
    if newest.too_soon:
        yield flags.NOT_A_TROUGH.flag(
            "warning" if newest.above(fit.settings.high) else "info",
            "The newest tacrolimus level is not a trough",
            "Repeat the level just before a dose, or if the sample came before the dose, chart when that was given. "
            f"{stated(fit, newest)} It was not fitted.",
            caveat=not newest.above(fit.settings.high),
        )
    elif fit.surprise is not None:
        side, causes = (
            ("higher", "doses that are not on record, a sample drawn after a dose, an interacting drug or diarrhoea")
            if fit.surprise > 1
            else ("lower", "missed doses, a late sample or an interacting drug")
        )
        yield flags.UNEXPECTED.flag(
            "warning",
            f"Tacrolimus level far {side} than the doses explain",
            f"Repeat the trough, and look for {causes}. {stated(fit, newest)} The model cannot account for it, so "
            f"true troughs may be {side} than forecast.",
        )


def _interactions(fit: FittedTacrolimus) -> Iterator[Flag]:
    if unshown := fit.unshown_exposures:
        sharp = any("strong_cyp3a_inhibitor" in e.drug.classes and e.end > fit.now for e in unshown)
        flag = flags.INTERACTION.flag(
            "critical" if sharp else "warning",
            f"Tacrolimus interacts with {names(unshown)}",
            "Review the tacrolimus dose now, and measure troughs every 2 to 3 days. "
            f"{' '.join(dict.fromkeys(_effect(fit, e) for e in unshown))} This is not modelled, and no trough "
            "shows its full effect yet, so do not rely on the forecast.",
        )
        yield _naming(fit, flag, unshown)
    elif ongoing := [exposure for exposure in fit.exposures if exposure.end > fit.now]:
        yield flags.INTERACTION.flag(
            "info",
            f"Tacrolimus interacts with {names(ongoing)}",
            "The interaction is not modelled, but the fitted troughs were drawn during it. Measure a trough "
            "if the other drug's dose changes or it is stopped.",
            caveat=True,
        )


def _strong_interactions(fit: FittedTacrolimus) -> Iterator[Flag]:
    """For anyone on the drug, until a level has been drawn under the interaction's full effect."""
    sound = fit.state.readings("tacrolimus").last_sound
    strong = [
        exposure
        for exposure in fit.exposures
        if (not exposure.inhibits or "strong_cyp3a_inhibitor" in exposure.drug.classes)
        and not exposure.shown_by(sound and sound.time, fit.now, fit.until)
    ]
    if strong and fit.continuing:
        flag = flags.INTERACTION.flag(
            "critical" if any(each.inhibits and each.end > fit.now for each in strong) else "warning",
            f"Tacrolimus interacts with {names(strong)}",
            f"Review the tacrolimus dose now, with whoever prescribes it, and measure troughs every 2 to 3 days. "
            f"{' '.join(dict.fromkeys(_effect(fit, each) for each in strong))} No trough shows the full effect yet.",
        )
        yield _naming(fit, flag, strong).changed(at=max(min(fit.now, each.end) for each in strong))


def _naming(fit: FittedTacrolimus, flag: Flag, exposures: list[Exposure]) -> Flag:
    return flag.naming(filter(None, (fit.state.use(exposure.drug) for exposure in exposures)))


def names(exposures: list[Exposure]) -> str:
    return drug_names(exposure.drug for exposure in exposures)


def _effect(fit: FittedTacrolimus, exposure: Exposure) -> str:
    name = names([exposure]).capitalize()
    effect, rebound = ("raises", "fall") if exposure.inhibits else ("lowers", "rise")
    if exposure.end > fit.until:
        changed = "".join(f", and its dose changes on {when(fit.state, time)}" for time in exposure.dose_changes[-1:])
        return f"{name} {effect} tacrolimus levels{changed}."
    return f"{name} {effect} tacrolimus levels, which {rebound} again after its end on {when(fit.state, exposure.end)}."


def _level_due(fit: FittedTacrolimus) -> Iterator[Flag]:
    if not fit.continuing:
        return
    troughs = [level.result.time for level in fit.levels if level.hours_after_dose and not level.too_soon]
    week_ago = fit.now - LEVEL_DUE_AFTER_CHANGE
    if not fit.dosing.any_between(week_ago - WASHOUT, week_ago):
        return
    daily_mg = fit.dosing.daily_mg
    age = fit.now - troughs[-1] if troughs else None
    if age is None:
        why = "No trough is on record after a week or more of treatment."
    elif age > FRESH_FOR:
        why = f"The newest trough is {age / DAY:.0f} days old, so the forecast leans back towards the population's."
    elif troughs[-1] < week_ago and abs(daily_mg(troughs[-1]) - daily_mg(week_ago)) > SAME_DOSE_MG:
        why = "The dose changed over a week ago, and no trough has been measured since."
    else:
        return
    yield flags.LEVEL_DUE.flag(
        "warning" if age is None or age > OVERDUE_AFTER else "info",
        "A tacrolimus trough is due",
        f"Measure a tacrolimus trough just before a morning dose. {why}",
    )
