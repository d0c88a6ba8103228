"""The rules that every monitor shares, and the making of one list of flags from all that were raised."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from wardcast.monitors.engine.flags import (
    ANY_ON_ITS_SIDE,
    CANNOT_ASSESS,
    OVERDUE,
    SEVERITY_RANK,
    Flag,
    FlagType,
    Ground,
    in_order,
)
from wardcast.monitors.engine.hazards import Match
from wardcast.monitors.engine.rules_file import SiteRules
from wardcast.record.readings import Readings
from wardcast.record.state import ClinicalState
from wardcast.record.testing import DueTest, soonest
from wardcast.record.wording import listed, when


def overdue_flags(state: ClinicalState, due: Sequence[DueTest]) -> Iterator[Flag]:
    """Missing tests are one flag."""
    if not (late := soonest([test for test in due if test.due_at <= state.as_of and not test.is_repeat])):
        return
    first, names = late[0], listed(sorted((test.analyte for test in late), reverse=True))
    last = f"The last sound {first.analyte} was at {when(state, first.last_at)}." if first.last_at else ""
    message = (
        f"Test {names} today. That was due by {when(state, first.due_at)}, because of {first.reason}. "
        f"{last or f'No sound {first.analyte} is on record.'}"
    )
    flag = OVERDUE.flag("warning", f"{names.capitalize()} check overdue", message)
    yield flag.changed(test=first.analyte, cause=f"{first.analyte} {first.last_at} {first.not_before}")


def hazard_flags(matches: Sequence[Match], types: Mapping[str, FlagType]) -> list[Flag]:
    """One flag for each code. Rows that act on the same drugs have one cause, and the first speaks for them."""
    leads: dict[str, tuple[Match, Flag]] = {}
    spoken_for = []
    for match in matches:
        flag = match.flag(types[match.row.code]).changed(covered_by=_measured_before(match, types))
        if same_code := leads.get(flag.code):
            lead, said = same_code
            more = "" if set(match.drugs) <= set(lead.drugs) else f" {match.message}"
            leads[flag.code] = lead, said.changed(message=said.message + more).grounded_on(flag.grounds)
        elif same_drugs := next((pair for pair in leads.values() if set(match.drugs) <= set(pair[0].drugs)), None):
            lead, said = same_drugs
            leads[said.code] = lead, said.changed(message=f"{said.message} Also: {match.reason}")
            spoken_for.append(flag.changed(covered_by=(said.code, *flag.covered_by)))
        else:
            leads[flag.code] = match, flag
    return [*(flag for _, flag in leads.values()), *spoken_for]


def _measured_before(match: Match, types: Mapping[str, FlagType]) -> tuple[str, ...]:
    """A row about one side is part of a measured flag on that side, if that flag's message deals with its drugs."""
    side = None if match.row.lapsed else match.row.side
    return tuple(
        code
        for code, each in types.items()
        if side and each.side == side and all(drug.classes.intersection(each.names_drugs) for drug in match.drugs)
    )


def settled(flags: Iterable[Flag], readings: Readings, site: SiteRules) -> list[Flag]:
    """The flags as the site wants them, the worst of each code, with one alert for one cause."""
    worst: dict[str, Flag] = {}
    for flag in sorted(flags, key=lambda flag: (flag.caveat, -SEVERITY_RANK[flag.severity])):
        flag = flag if flag.risk is None else flag.grounded_on([Ground.of_risk(flag.risk, flag.side)])
        worst[flag.code] = _speaking_for(worst[flag.code], flag) if flag.code in worst else flag
    kept: dict[str, Flag] = {}
    for flag in in_order(filter(None, (site.applied(_grounded(each, readings)) for each in worst.values()))):
        if cover := _cover(flag, kept):
            # A measured flag already has its drugs and its result as grounds.
            kept[cover.code] = cover if cover.kind == "measured" else _speaking_for(cover, flag)
            flag = flag.changed(caveat=True)
        elif flag.lead:
            flag = flag.changed(message=f"{flag.lead} {flag.message}")
        kept[flag.code] = flag
    return list(kept.values())


def _speaking_for(flag: Flag, other: Flag) -> Flag:
    """It takes on the grounds of a warning that opens no alert of its own."""
    return flag if other.caveat or other.severity == "info" else flag.grounded_on(other.grounds)


def _grounded(flag: Flag, readings: Readings) -> Flag:
    """A measured or predicted flag that names no result rests on the newest. A missing forecast alone is a caveat."""
    if flag.code == CANNOT_ASSESS.code and not flag.is_failure:
        return flag.changed(severity="info", caveat=True)
    if flag.cause or not readings.results or flag.kind not in ("measured", "predicted"):
        return flag if flag.cause else flag.changed(cause=flag.title)
    newest = readings.results[-1]
    if flag.kind == "predicted":
        return flag.changed(result=newest, cause=newest.key)
    return flag.resting_on(newest, readings.doubt(newest) is not None)


def _cover(flag: Flag, before: Mapping[str, Flag]) -> Flag | None:
    """The flag, among those listed before it, whose alert it is part of. An order written after a result is not."""
    others = [before[code] for code in flag.covered_by if code in before]
    if ANY_ON_ITS_SIDE in flag.covered_by:
        alike = [each for each in before.values() if each.side == flag.side and each.kind in ("measured", "order")]
        others += [*alike, *(before[code] for each in alike for code in each.covered_by if code in before)]
    for other in others:
        is_news = other.kind == "measured" and (flag.ordered_at or 0.0) > (other.at or 0.0)
        if not other.caveat and not is_news:
            return other
    return None
