"""Hazardous orders: rows of data, and their matches. A flag, a card and a plan's action all come from one match."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from wardcast.monitors.engine.flags import SEVERITY_RANK, Flag, FlagType, Ground
from wardcast.monitors.engine.rules_file import Bounds, Hazard
from wardcast.record.catalog import Drug
from wardcast.record.courses import Course
from wardcast.record.medication import GOES_ON_FOR, JUST_GIVEN, Use, changes_of, is_infused
from wardcast.record.readings import Limit, Side
from wardcast.record.results import Result
from wardcast.record.schedule import Dose
from wardcast.record.state import TOLERATED_AFTER, ClinicalState
from wardcast.record.times import DAY, HOUR, MINUTE
from wardcast.record.wording import drug_names, listed, quoted, when

LOOKS_AHEAD = 14 * DAY
RESULT_COUNTS_FOR = 7 * DAY
"""Even where it is no longer recent, since nothing has shown that it has passed."""
STOP_COUNTS_FOR = 30 * DAY
REGULAR_AFTER = 3 * DAY
"""A drug that was taken for less than this was a short course, whose end is no lapse."""
RATE_TOLERANCE = 1.04
"""A dose charted over 58 minutes was meant to take an hour."""
OVERLAP_COUNTS_AFTER = 30 * MINUTE
"""Infusions that overlap by no more than this are bags that follow each other, charted a little early or late."""
BACKGROUND_SHARE = 0.25
"""An infusion at under this share of a row's rate is a maintenance fluid, and is not added to the others."""


class Evidence(NamedTuple):
    """Why one of a row's conditions holds."""

    words: str = ""
    """A sentence."""
    result: Result | None = None
    partners: Sequence[Drug] = ()
    source: str | None = None
    at: float | None = None
    """Since when, if not since the order or the result."""
    grounds: Sequence[Ground] = ()


Check = Callable[[ClinicalState, Drug], Evidence | None]
"""A condition that a monitor works out itself, which a row asks for by name. It decides how long a dose counts."""


@dataclass(frozen=True)
class Match:
    row: Hazard
    drugs: Sequence[Drug]
    """Those that `row.action` is to be taken on, unless the row has a `target`."""
    partners: Sequence[Drug]
    """The other drugs that make the hazard."""
    order_ids: Sequence[str]
    """The orders of `drugs` that have a dose to come. With none, the match is on a dose just given, or on a lapse."""
    lead: str
    """What to do, as a sentence that names the drugs."""
    reason: str
    source: str
    result: Result | None
    ordered_at: float
    """When the newest of the orders or doses behind it began."""
    raised_at: float
    """The same, but for an order that only renews or lowers a dose."""
    grounds: Sequence[Ground]

    @property
    def involves(self) -> set[Drug]:
        return {*self.drugs, *self.partners}

    @property
    def title(self) -> str:
        title = self.row.title.replace("{drugs}", drug_names(self.drugs))
        title = title.replace("{partners}", drug_names(self.partners) if self.partners else "")
        return title[0].upper() + title[1:]

    def flag(self, flag_type: FlagType) -> Flag:
        at = max(self.ordered_at, self.result.time) if self.result else self.ordered_at
        flag = flag_type.flag(self.row.severity, self.title, self.message).grounded_on(self.grounds)
        cause = " ".join([self.row.name, *sorted(drug.name for drug in self.involves)])
        # A drug that is lacking is no new order, and the measured flag on its side already asks for it.
        ordered_at = None if self.row.without else self.raised_at
        return flag.changed(result=self.result, at=at, ordered_at=ordered_at, cause=f"{cause} {self.ordered_at}")

    @property
    def message(self) -> str:
        return f"{self.lead} {self.reason} Source: {self.source}."


def matches(
    state: ClinicalState, rows: Iterable[Hazard], checks: Mapping[str, Check], given_within: float = JUST_GIVEN
) -> list[Match]:
    """The most severe first, and then in the rows' order. A dose counts for `given_within` after it was charted."""
    found = []
    for row in rows:
        subjects = filter(row.concerns, state.record.drugs)
        if met := {drug: why for drug in subjects if (why := _evidence(state, row, drug, checks, given_within))}:
            found.append(_match(state, row, met))
    return sorted(found, key=lambda match: -SEVERITY_RANK[match.row.severity])


def nearly_matched(state: ClinicalState, rows: Iterable[Hazard], checks: Mapping[str, Check]) -> list[Match]:
    """With doses charted up to a day ago, so that a drug that is given daily with no order keeps its one alert."""
    charted = [drug for drug in state.record.charted if (use := state.use(drug)) and use.given and not use.scheduled]
    if not charted:
        return []
    # Nor does a pause between charted doses end a hazard, or a single dose of what was lacking.
    loosened = [
        row.model_copy(update={"infusion": False, "without": ()})
        for row in rows
        if any(map(row.concerns, charted)) and not any(use.scheduled for use in _uses_among(state, row.without))
    ]
    return matches(state, loosened, checks, GOES_ON_FOR)


def _match(state: ClinicalState, row: Hazard, met: Mapping[Drug, list[Evidence]]) -> Match:
    evidence = [each for why in met.values() for each in why]
    partners = list(dict.fromkeys(drug for each in evidence for drug in each.partners))
    uses = [use for drug in met if (use := state.use(drug))]
    involved = [*uses, *filter(None, map(state.use, partners))]
    orders = [course for use in uses for course in use.scheduled]
    names = listed(use.label if use.scheduled else use.drug.label for use in uses) if uses else drug_names(met)
    goes_on = orders or any(use.is_running for use in uses)
    lead = row.lead if goes_on or row.lapsed or row.target else row.lead_if_given
    uncharted = [use.given[-1] for use in uses if not goes_on and use.given and not use.given[-1].charted]
    sentences = [
        *(f"Its dose was due at {when(state, dose.time)}, and is not charted." for dose in uncharted),
        *(each.words for each in evidence),
        *(use.doubt for use in involved),
        row.reason,
    ]
    grounds = [Ground(row.code.replace("_", " ")), *map(Ground.of_drug, involved)]
    starts = [each.at for each in evidence if each.at is not None]
    starts += [use.given[-1].time for use in involved if use.given and not use.scheduled]
    if row.severity == "critical" or (row.results.keys() & {row.monitor} and not row.without):
        # An answer about a dose that was given does not cover the next.
        doses = (use.given[-1] for use in uses if use.given and not use.scheduled)
        grounds += [Ground(f"a further dose of {dose.drug.label}", dose.time, dose.time) for dose in doses]
    courses = [max(use.scheduled, key=lambda course: course.start) for use in involved if use.scheduled]
    return Match(
        row=row,
        drugs=list(met),
        partners=partners,
        order_ids=[course.id for course in orders],
        lead=lead.replace("{drugs}", names),
        reason=" ".join(dict.fromkeys(filter(None, sentences))),
        source=next((each.source for each in evidence if each.source), row.source),
        result=next((each.result for each in evidence if each.result), None),
        ordered_at=max([*starts, *(course.start for course in courses)], default=state.as_of),
        raised_at=max([*starts, *(_raised_at(state, course) for course in courses)], default=state.as_of),
        grounds=[*grounds, *(ground for each in evidence for ground in each.grounds)],
    )


def _raised_at(state: ClinicalState, course: Course) -> float:
    """When the drug last started or rose, up to this order."""
    changes = changes_of(state, course.drug, -math.inf) if course.repeats else []
    return max((each.time for each in changes if each.is_rise and each.time <= course.start), default=course.start)


def _evidence(
    state: ClinicalState, row: Hazard, drug: Drug, checks: Mapping[str, Check], given_within: float
) -> list[Evidence] | None:
    found = []
    for evidence in _conditions(state, row, drug, checks, given_within):
        if evidence is None:
            return None
        found.append(evidence)
    return found


def _conditions(
    state: ClinicalState, row: Hazard, drug: Drug, checks: Mapping[str, Check], given_within: float
) -> Iterator[Evidence | None]:
    """Each of the row's conditions in turn, the cheapest first. None is one that does not hold."""
    now, use = state.as_of, state.use(drug)
    if row.lapsed:
        yield _stopped(state, row.order, [drug])
        yield from (_bound(state, name, bounds, None) for name, bounds in row.results.items())
        yield _together(state, row, None, [])
        yield from [checks[row.check](state, drug)] if row.check else []
        return
    given = _since(use.given, now - given_within) if use else []
    if row.check:
        yield checks[row.check](state, drug)
    if use is None or not (use.scheduled or given):
        yield from [] if row.check else [None]
        return
    holds = Evidence()
    yield holds if not row.repeating or any(course.repeats for course in use.scheduled) else None
    yield holds if not row.infusion or is_infused(use, now) else None
    # A dose that was right when it was given is no hazard because of a later result.
    given_at = None if use.scheduled or use.is_running or row.infusion else given[-1].time
    yield from (_bound(state, name, bounds, given_at) for name, bounds in row.results.items())
    yield _together(state, row, use, given)
    if row.without:
        is_given = _covers_an_infusion if row.infusion else is_surely_given
        yield None if any(is_given(state, other) for other in _among(state, row.without)) else holds
    if row.started:
        yield holds if last_rise(state, drug) is not None else None
    if row.after_stopping:
        yield _stopped(state, row.after_stopping, _among(state, row.after_stopping), beside=use)
    if row.faster_than is not None:
        yield _too_fast(state, row, use, now - given_within)


def last_rise(state: ClinicalState, drug: Drug) -> float | None:
    """When the drug starts or rises, unless that was so long ago that it has been tolerated since."""
    rises = [change.time for change in changes_of(state, drug, state.as_of - TOLERATED_AFTER) if change.is_rise]
    return rises[-1] if rises else None


def _among(state: ClinicalState, names: Sequence[str]) -> list[Drug]:
    return [drug for drug in state.record.drugs if Hazard.names(names, drug)]


def _uses_among(state: ClinicalState, names: Sequence[str]) -> Iterator[Use]:
    return filter(None, map(state.use, _among(state, names)))


def _doses(state: ClinicalState, use: Use, given: Sequence[Dose]) -> list[Dose]:
    """Those just given, those running in, and the first two weeks of those to come."""
    now = state.as_of
    until = min((max(now, course.start) for course in use.scheduled), default=now) + LOOKS_AHEAD
    doses = state.doses([use.drug], now - DAY, until) if use.scheduled else []
    return [*given, *(dose for dose in _since(doses, now) if not dose.charted)]


def _since(doses: Iterable[Dose], time: float) -> list[Dose]:
    """Those from that time on, and those still running in then."""
    return [dose for dose in doses if (dose.end or dose.time) >= time]


def is_surely_given(state: ClinicalState, drug: Drug) -> bool:
    """Whether it was just given, or has an order that starts within a day and whose last dose was not left out."""
    if (use := state.use(drug)) is None or use.may_not_be_taken:
        return False
    now = state.as_of
    last = next((dose for dose in reversed(state.record.charted.get(drug, [])) if dose.time <= now), None)
    left_out_at = last.time if last and last.amount == 0 and now - last.time <= DAY else -math.inf
    is_due = any(left_out_at < course.start <= now + DAY for course in use.scheduled)
    return is_due or bool(_since(use.given, now - JUST_GIVEN))


def _covers_an_infusion(state: ClinicalState, drug: Drug) -> bool:
    """That takes a dose within 6 h of now. A home drug counts once the ward has given it."""
    if not (use := state.use(drug)) or not is_surely_given(state, drug):
        return False
    now = state.as_of
    if state.stay and not use.given and all(course.start < state.stay.start for course in use.scheduled):
        return False
    doses = [*use.given, *state.doses([drug], now - 7 * DAY, now + JUST_GIVEN)]
    return bool(_since(doses, now - JUST_GIVEN))


def _bound(state: ClinicalState, analyte: str, bounds: Bounds, given_at: float | None) -> Evidence | None:
    if analyte == "egfr":
        if state.on_dialysis:
            return None if bounds.below is None else Evidence("The patient is on dialysis.")
        holds = state.egfr is not None and (bounds.at_least or 0) <= state.egfr < (bounds.below or math.inf)
        return Evidence(f"eGFR is {int(state.egfr or 0)}.") if holds else None
    readings = state.readings(analyte)
    for each in [readings] if given_at is None else [readings.up_to(given_at), readings]:
        if bounds.below is not None:
            result = each.headline(Limit("low", bounds.below))
        else:
            limit = Limit("high", bounds.at_least or 0.0)
            reached = [result for result in each.standing(limit) if limit.is_reached_by(result)]
            result = max(reached, key=lambda result: (not readings.doubt(result), result.value), default=None)
        if result is None or not (state.as_of - result.time <= RESULT_COUNTS_FOR or state.is_recent(result.time)):
            return None
    return result and result_evidence(state, analyte, result, "high" if bounds.below is None else "low")


def result_evidence(state: ClinicalState, analyte: str, result: Result, side: Side) -> Evidence:
    doubt = state.readings(analyte).doubt(result)
    stated = f"{analyte.replace('_', ' ').capitalize()} was {quoted(result, doubt)} at {when(state, result.time)}"
    is_rising = analyte == "potassium" and state.is_rising and not state.readings(analyte).in_doubt
    words = f"{stated}{': repeat it' if doubt else ', and rising' if is_rising else ''}."
    return Evidence(words, result, grounds=[Ground.of_result(result, side)])


def _together(state: ClinicalState, row: Hazard, use: Use | None, given: Sequence[Dose]) -> Evidence | None:
    """Each of the row's groups must be met by another drug that is taken at the same time."""
    partners: list[Drug] = []
    for group in row.together_with:
        others = [drug for drug in _among(state, group) if use is None or drug != use.drug]
        if use and row.within_hours:
            met = [drug for drug in others if _is_near(state, _doses(state, use, given), drug, row.within_hours * HOUR)]
        else:
            met = [drug for drug in others if (other := state.use(drug)) and (use is None or use.overlaps(other))]
        if not met:
            return None
        partners += met
    near = f"within {row.within_hours:g} h of" if row.within_hours else "with"
    if not partners:
        return Evidence()
    words = f"It is taken {near} {drug_names(partners)}." if use else f"The patient still takes {drug_names(partners)}."
    return Evidence(words, partners=partners)


def _is_near(state: ClinicalState, doses: Sequence[Dose], other: Drug, within: float) -> bool:
    if not doses:
        return False
    times = sorted(dose.time for dose in doses)
    others = (dose.time for dose in state.doses([other], times[0] - within, times[-1] + within))
    merged = sorted([*((time, True) for time in times), *((time, False) for time in others)])
    return any(one[1] != two[1] and two[0] - one[0] < within for one, two in pairwise(merged))


def _stopped(
    state: ClinicalState, kind: Sequence[str], drugs: Iterable[Drug], beside: Use | None = None
) -> Evidence | None:
    """That one of these drugs was regular and has stopped, or may have, and none of its kind is taken in its place."""
    now = state.as_of
    for use in _uses_among(state, kind):
        if not use.may_not_be_taken and (use.scheduled or not state.courses([use.drug])):
            return None
    for drug in drugs:
        if (unsure := state.use(drug)) and unsure.may_not_be_taken:
            return Evidence(unsure.doubt or "", partners=[drug] if beside else [])
        changes = [change for change in changes_of(state, drug, now - STOP_COUNTS_FOR) if change.time <= now]
        if changes and not changes[-1].after:
            stop = changes[-1].time
            began = max((change.time for change in changes if not change.before), default=None)
            is_regular = began is None or stop - began > (REGULAR_AFTER if beside is None else 0)
            was_ordered = any(course.repeats and course.end >= stop for course in state.courses([drug]))
            was_beside = beside is None or any(course.start < stop for course in state.courses([beside.drug]))
            if is_regular and was_beside and (was_ordered or began is None or stop - began > REGULAR_AFTER):
                words = f"{drug.label.capitalize()} stopped at {when(state, stop)}."
                return Evidence(words, partners=[drug] if beside else [], at=stop)
    return None


def _too_fast(state: ClinicalState, row: Hazard, use: Use, since: float) -> Evidence | None:
    """The fastest that the drug runs, alone or beside the row's other infusions."""
    limit = row.faster_than or math.inf
    infusions = [
        dose
        for each in _uses_among(state, row.order)
        if each.drug.unit == use.drug.unit
        for dose in _doses(state, each, _since(each.given, since))
        if _rate(dose) >= BACKGROUND_SHARE * limit
    ]
    groups = [group for group in _at_once(infusions) if any(dose.drug == use.drug for dose in group)]
    fastest = max(groups, key=lambda group: sum(map(_rate, group)), default=[])
    rate = sum(map(_rate, fastest))
    if rate <= limit * RATE_TOLERANCE:
        return None
    stated = "The rate is" if len(fastest) == 1 else f"Together, {len(fastest)} infusions run at"
    words = f"{stated} {rate:.0f} {use.drug.unit} an hour, above {limit:g}."
    return Evidence(words, grounds=[Ground.of_amount("the rate", rate)])


def _rate(dose: Dose) -> float:
    """By vein, in the drug's unit an hour. A dose with no stated length is not judged."""
    length = (dose.end or dose.time) - dose.time
    return (dose.amount or 0.0) * HOUR / length if length > 1 and dose.route in ("iv", None) else 0.0


def _at_once(infusions: Iterable[Dose]) -> Iterator[list[Dose]]:
    """Each infusion, with those that go on running beside it. The bags of one order follow each other."""
    running: list[Dose] = []
    for dose in sorted(infusions, key=lambda dose: dose.time):
        running = [each for each in running if each.order_id is None or each.order_id != dose.order_id]
        running = [each for each in [*running, dose] if (each.end or 0.0) > dose.time + OVERLAP_COUNTS_AFTER]
        yield running if dose in running else [dose]
