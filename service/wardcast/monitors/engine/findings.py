"""The rules that every monitor shares, and the making of one list of flags from all that were raised."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from wardcast.monitors.engine.flags import (
    ANY_ON_ITS_SIDE,
    CANNOT_ASSESS,
    OVERDUE,
    SEVERITY_RANK,
    Flag,
    FlagType,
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


def hazard_flags(matches: Sequence[Match], types: Mapping[str, FlagType]) -> Iterator[Flag]:
    """One flag for each code. Rows that act on the same drugs have one cause, and the first speaks for them."""
    leads: dict[str, tuple[Match, Flag]] = {}
    for match in matches:
        flag, same_code = match.flag(types[match.row.code]), leads.get(match.row.code)
        same_drugs = next((pair for pair in leads.values() if set(match.drugs) <= set(pair[0].drugs)), None)
        if same_code is None and same_drugs is None:
            leads[flag.code] = match, flag.changed(covered_by=_measured_before(match, types))
        elif same_code and not set(match.drugs) <= set(same_code[0].drugs):
            leads[flag.code] = same_code[0], same_code[1].changed(message=f"{same_code[1].message} {match.message}")
        elif same_drugs and not same_code:
            lead, said = same_drugs
            leads[said.code] = lead, said.changed(message=f"{said.message} Also: {match.reason}")
            yield flag.changed(covered_by=(said.code,))
    yield from (flag for _, flag in leads.values())


def _measured_before(match: Match, types: Mapping[str, FlagType]) -> tuple[str, ...]:
    """A row about one side is part of a measured flag on that side, whose message names the drugs that are taken."""
    side = None if match.row.lapsed else match.row.side
    return tuple(code for code, each in types.items() if side and each.side == side and each.names_drugs)


def settled(flags: Iterable[Flag], readings: Readings, site: SiteRules) -> list[Flag]:
    """The flags as the site wants them, the worst of each code, with one alert for one cause."""
    worst: dict[str, Flag] = {}
    for flag in sorted(flags, key=lambda flag: (flag.caveat, -SEVERITY_RANK[flag.severity])):
        worst.setdefault(flag.code, flag)
    kept = {code: made for code, each in worst.items() if (made := site.applied(_grounded(each, readings)))}
    return in_order(flag.changed(caveat=True) if _is_covered(flag, kept) else flag for flag in kept.values())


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


def _is_covered(flag: Flag, flags: Mapping[str, Flag]) -> bool:
    """An order written after the result is news, even to someone who has answered for that result."""
    others = [flags[code] for code in flag.covered_by if code in flags]
    if ANY_ON_ITS_SIDE in flag.covered_by:
        others += [other for other in flags.values() if other.side == flag.side and other.kind in ("measured", "order")]
    for other in others:
        is_news = other.kind == "measured" and (flag.ordered_at or 0.0) > (other.at or 0.0)
        if not other.caveat and not is_news and SEVERITY_RANK[other.severity] >= SEVERITY_RANK[flag.severity]:
            return True
    return False
