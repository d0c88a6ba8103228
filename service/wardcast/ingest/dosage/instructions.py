"""A dosage instruction in words, as dosages. What is not understood is kept in the first of them."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from wardcast.ingest.dosage.frequencies import ONLY_AS_CODES
from wardcast.ingest.dosage.model import Amount, Dosage
from wardcast.ingest.dosage.phrases import PATTERN_TIMES, TIMING_WORDS, Phrase, phrases_in
from wardcast.record.catalog import find_drugs, plain
from wardcast.record.courses import WEEKDAYS
from wardcast.record.products import MILLILITRES, USUAL_COUNTS, is_counted, read_number
from wardcast.record.units import spelling

LONGEST_INSTRUCTION = 1000
MOST_CLAUSES = 8
MOST_TABLETS = 10
# Senders repeat an order's dates in its words, where the day and the month could be either way round.
_DATE = r"(?: \([a-z ]{1,30}\))?(?: on)?(?: [a-z]{3,9},?)? \d{1,4}[./-]\d\d?[./-]\d{1,4}(?: at \d\d:?\d\d)?"
_CHANGES_DOSES = re.compile(
    r"\b(?<!not )(?<!don t )((with)?h[oe]ld|skip|omit|stop(ped)?|cancel\w*|discontinu\w+|suspend\w*|pause\w*)\b"
    r"|\b(increas|decreas|reduc|doubl|halv|chang)ed?( the)? (dose|to)\b|\bnot (give|take) (until|unless|if|on)\b"
    r"|\b(except|alternat\w+|taper\w*|dialysis days?)\b"
)
_GIVES_A_DOSE = re.compile(r"(take|give|administer|dose) (?!with|in\b)")
_OF_MONITORING = re.compile(r"(monitor|check|recheck|measure|weigh|draw)\b")
_FIRST_DAY = re.compile(rf"\b(?:start(?:ing|s)?|from|first dose){_DATE}", re.IGNORECASE)
_LAST_DAY = re.compile(rf"\b(?:until|ending|ends|last dose){_DATE}", re.IGNORECASE)


@dataclass
class _Clause:
    """The phrases about one dose."""

    dosage: Dosage = field(default_factory=Dosage)
    phrases: list[Phrase] = field(default_factory=list)
    is_extra: bool = False
    is_instead: bool = False
    """It follows an `or`."""

    @property
    def has_dose(self) -> bool:
        return bool(self.dosage.amounts or self.dosage.strength)

    def of(self, role: str) -> list[Phrase]:
        return [phrase for phrase in self.phrases if phrase.role == role]

    @property
    def ends_in_or(self) -> bool:
        return [phrase.role for phrase in self.phrases if phrase.role != "aside"][-1:] == ["or"]

    def is_ended_by(self, phrase: Phrase) -> bool:
        mine, new = self.dosage, phrase.dosage
        is_timed = mine.says_when or bool(self.of("meal") or self.of("pattern"))
        if phrase.role in ("then", "else") or not is_timed:
            return phrase.role in ("then", "else") and bool(self.phrases)
        if phrase.role == "extra":
            return not self.is_extra
        if self.ends_in_or and (new.repeats or new.amounts or new.strength):
            return True
        before = [each for each in self.phrases if each.role != "aside"]
        if new.as_needed:
            # `Daily, as needed` is one dosage. `Daily, and as needed` and `daily; repeat if needed` are two.
            return not mine.as_needed and any(each.role in ("and", "or", "unknown") for each in _since_timing(before))
        if new.amounts or new.strength:
            is_restated = self.phrases[-1].text in ("(", "in") or (phrase.role == "count" and mine.as_needed)
            return self.has_dose and not is_restated and (phrase.role != "count" or before[-1].role != "unknown")
        # `Mornings 50 mg, evenings 25 mg` puts each time before its dose.
        return self.has_dose and before[0].dosage.repeats and bool(new.times_of_day or new.days_of_week)

    def add(self, phrase: Phrase) -> None:
        is_after_unknown = bool(self.phrases) and self.phrases[-1].role == "unknown"
        if phrase.role == "count" and (self.dosage.amounts or is_after_unknown or _largest(phrase) > MOST_TABLETS):
            phrase = Phrase("unknown", phrase.text)
        # In `daily, review on Friday`, the day belongs to the word that was not understood.
        said = [each.role for each in self.phrases if each.role != "aside"]
        if phrase.dosage.days_of_week and self.dosage.repeats and said[-1] == "unknown":
            phrase = Phrase("unknown", phrase.text)
        if phrase.role in ("states", "count", "times"):
            if (joined := _joined(self.dosage, phrase.dosage)) is None:
                phrase = Phrase("unknown", phrase.text)
            self.dosage = joined or self.dosage
        self.is_extra |= phrase.role == "extra"
        self.phrases.append(phrase)

    def unknown(self) -> Iterator[str]:
        """Runs of words that were not understood. What follows `as needed` in its sentence only says what for."""
        run, is_reason = list[str](), False
        for phrase in (*self.phrases, Phrase("stop", "")):
            is_reason = phrase.dosage.as_needed or (is_reason and phrase.role != "stop")
            if phrase.role == "unknown" and not is_reason:
                run.append(phrase.text)
            elif run and phrase.role != "aside":
                yield " ".join(run)
                run = []

    def dosages(self) -> list[Dosage]:
        dosage = self.dosage.doubting(*self.unknown())
        if self.is_instead and not dosage.as_needed:
            words = " ".join(["or", *(phrase.text for phrase in self.phrases)])
            return [Dosage(lasts_hours=dosage.lasts_hours, not_understood=(words,))]
        for phrase in self.of("times")[:1] if (dosage.every_hours or 0) >= 24 else ():
            # `2 x 1 tablet daily` says how often. `Daily, 2 times` may say that, or how many in all.
            if any(later.dosage.every_hours for later in self.phrases[self.phrases.index(phrase) :]):
                dosage = replace(dosage, every_hours=(dosage.every_hours or 0) / (dosage.doses or 1), doses=None)
            else:
                dosage = replace(dosage, doses=None).doubting(phrase.text)
        meals = {clock for phrase in self.of("meal") for clock in phrase.dosage.times_of_day}
        if meals and not dosage.is_single and (dosage.every_hours or 24) >= 24 / len(meals):
            # `In the morning with breakfast` names one dose.
            dosage = replace(dosage, times_of_day=tuple(sorted({*meals, *dosage.times_of_day})))
        if dosage.is_single and dosage.repeats:
            dosage = _once_and_again(dosage, self.phrases)
        if dosage.strength and not dosage.amounts:
            dosage = replace(dosage, amounts=(Amount(1, "tablet"),))
        for phrase in self.of("divided")[:1]:
            parts = phrase.dosage.doses or 1
            every = dosage.every_hours if dosage.every_hours and dosage.every_hours < 24 else 24 / parts
            dosage = replace(dosage, every_hours=every, amounts=_times(dosage.amounts, 1 / parts))
        if self.is_extra and not dosage.as_needed and not dosage.repeats:
            dosage = replace(dosage.without_timing(), as_needed=True)
        elif self.is_extra and not dosage.as_needed:
            dosage = dosage.doubting(self.of("extra")[0].text)
        patterns = [phrase.text for phrase in self.of("pattern")]
        return _by_pattern(dosage.doubting(*patterns[1:]), patterns[0]) if patterns else [dosage]


@lru_cache(maxsize=2048)
def read_instruction(text: str, drug: str = "") -> tuple[Dosage, ...]:
    """At least one dosage. `drug` is the product's name, which the instruction may repeat."""
    clauses, own_words = [_Clause()], set(re.findall(r"[a-z]{3,}", plain(drug)))
    for phrase in _with_totals_read(list(phrases_in(text[:LONGEST_INSTRUCTION]))):
        if phrase.role == "unknown" and (
            phrase.text in own_words or set(find_drugs(phrase.text)) & set(find_drugs(drug))
        ):
            continue
        if len(clauses) < MOST_CLAUSES and clauses[-1].is_ended_by(phrase):
            clauses.append(_Clause(Dosage(follows=phrase.role == "then"), is_instead=clauses[-1].ends_in_or))
        clauses[-1].add(Phrase("unknown", phrase.text) if phrase.role == "else" else phrase)
    dosages = [dosage for clause in clauses for dosage in clause.dosages()]
    unknown = [words for dosage in dosages for words in dosage.not_understood]
    kept = [dosages[0]]
    for dosage in dosages[1:]:
        if dosage.follows and not dosage.says_when and dosage.amounts and kept[-1].repeats:
            timing = {name: getattr(kept[-1], name) for name in ("every_hours", "times_of_day", "days_of_week")}
            dosage = replace(dosage, **timing)
        if dosage.says_when:
            kept.append(dosage if dosage.amounts or dosage.hourly else replace(dosage, amounts=kept[-1].amounts))
        else:
            unknown += ["then"] * dosage.follows + [f"{value:g} {unit}" for value, unit in dosage.amounts]
            kept[-1] = kept[-1].filled_from(replace(dosage, amounts=(), follows=False))
    weekdays = [
        set(each.days_of_week or WEEKDAYS) for each in kept if each.repeats and not (each.as_needed or each.follows)
    ]
    if any(one < other for one in weekdays for other in weekdays):
        # In `25 mg daily, 50 mg on Sundays`, the second may be instead of the first or on top of it.
        unknown.append(text)
    unknown += ["…"] * (len(text) > LONGEST_INSTRUCTION or len(clauses) == MOST_CLAUSES)
    shared = [replace(dosage, not_understood=()) for dosage in _sharing(kept)]
    return (shared[0].doubting(*unknown), *shared[1:])


def _with_totals_read(phrases: list[Phrase]) -> list[Phrase]:
    """A day's total is the dosage if there is no other. Beside one, it must not add to it."""
    others = [phrase for phrase in phrases if phrase.role != "total"]
    has_dose = any(one.dosage.amounts for one in others) and any(one.dosage.says_when for one in others)
    if has_dose or any(one.role == "pattern" for one in others):
        return [Phrase("unknown", one.text) if one.role == "total" else one for one in phrases]
    return [one._replace(role="states") if one.role == "total" else one for one in phrases]


def read_frequency(code: str) -> Dosage | None:
    """What a code or a name such as `Q8H` or `twice daily` says of when. None unless all of it is understood."""
    if plain(code) in ONLY_AS_CODES:
        return ONLY_AS_CODES[plain(code)]
    first, *others = read_instruction(code)
    is_whole = first.says_when and not (others or first.not_understood or first.strength)
    return replace(first, amounts=()) if is_whole and first.amounts in ((), (Amount(1, "tablet"),)) else None


def with_instruction(stated: Dosage, text: str, drug: str, is_alone: bool = True) -> list[Dosage]:
    """A dosage from a message's fields, completed by the words beside it. Where the two disagree, the fields stand.

    `is_alone` is false if the order has other dosages, whose words may each repeat the whole instruction.
    """
    if not text.strip():
        return [stated]
    text = text[: 2 * LONGEST_INSTRUCTION]
    text = _FIRST_DAY.sub("", text) if stated.start else text
    written = read_instruction(_LAST_DAY.sub("", text) if stated.end else text, drug)
    if not stated.says_when:
        first = stated.filled_from(written[0])
        first = replace(first, restated=first.restated + written[0].amounts * (len(written) == 1))
        own = [first if not (written[1:] and written[0].amounts) else replace(first, amounts=written[0].amounts)]
        rest = replace(stated, start=None, follows=False, doses=None, lasts_hours=None, not_understood=(), restated=())
        return own + [each.filled_from(rest) for each in written[1:]]
    scheduled = [each for each in written[1:] if not each.as_needed]
    if stated.as_needed or (scheduled and not is_alone):
        both = stated.filled_from(Dosage(amounts=written[0].amounts, strength=written[0].strength))
        is_also_regular = len(written) > 1 and any(each.repeats and not each.as_needed for each in written)
        return [both.doubting(text) if is_alone and is_also_regular else both]
    said = written[0]
    if stated.amounts or stated.hourly:
        # The fields are whole, so the words may only put them into another language.
        said = replace(said, not_understood=_of_dosing(said.not_understood))
    is_daily_or_more = stated.repeats and not stated.days_of_week and (stated.every_hours or 24) <= 24
    days = said.days_of_week if is_daily_or_more else ()
    both = stated.filled_from(replace(said.without_timing(), as_needed=False, days_of_week=days, is_range=False))
    is_other_timing = said.says_when and abs(said.doses_a_week - both.doses_a_week) > 0.01 and not both.is_continuous
    if scheduled or said.as_needed or is_other_timing:
        return [both.doubting(text)]
    return [replace(both, restated=both.restated + said.amounts)]


def with_remarks(dosages: list[Dosage], remarks: Sequence[str], drug: str) -> list[Dosage]:
    """A remark changes no dose. Most say nothing of it, but one that says something else makes the order unsure."""
    first, *others = dosages
    for remark in remarks[:MOST_CLAUSES]:
        written = read_instruction(remark := remark[: 2 * LONGEST_INSTRUCTION], drug)
        is_of_doses = not _OF_MONITORING.match(words := plain(remark))
        if _CHANGES_DOSES.search(words) or (is_of_doses and _says_another_timing(written, dosages)):
            first = first.doubting(remark)
        elif not others and is_of_doses and (written[0].repeats or _GIVES_A_DOSE.match(words)):
            first = replace(first, restated=first.restated + written[0].amounts)
    return [first.doubting(*remarks[MOST_CLAUSES:]), *others]


def _says_another_timing(written: Sequence[Dosage], dosages: Sequence[Dosage]) -> bool:
    """The clauses of `1 in the morning and 1 at night` add up."""
    regular = [said.doses_a_week for said in written if said.repeats and not said.as_needed]
    weekly = [each.doses_a_week for each in dosages if not each.as_needed]
    if regular and weekly and not any(math.isclose(sum(regular), own, abs_tol=0.01) for own in (*weekly, sum(weekly))):
        return True
    names = ("as_needed", "days_of_week", *(() if dosages[0].end else ("lasts_hours", "doses")))
    return any(
        getattr(said, name) not in (None, False, (), *(getattr(each, name) for each in dosages))
        for said in written
        for name in names
    )


def _of_dosing(unknown: Sequence[str]) -> tuple[str, ...]:
    return tuple(words for words in unknown if re.search(rf"\b{TIMING_WORDS}", words))


def _largest(phrase: Phrase) -> float:
    return max(amount.value for amount in phrase.dosage.amounts)


def _since_timing(phrases: Sequence[Phrase]) -> Sequence[Phrase]:
    timed = [index for index, phrase in enumerate(phrases) if phrase.dosage.says_when or phrase.role == "pattern"]
    return phrases[timed[-1] :] if timed else phrases


def _joined(one: Dosage, other: Dosage) -> Dosage | None:
    """Both together, or None if they contradict each other."""
    for name in ("every_hours", "over_hours", "lasts_hours", "doses", "hourly", "strength", "days_of_week"):
        values = getattr(one, name), getattr(other, name)
        if all(values) and values[0] != values[1]:
            return None
    kinds = {amount_kind(amount): amount for amount in one.amounts}
    if any(kinds.get(amount_kind(amount), amount) != amount for amount in other.amounts):
        return None
    clocks = {*one.times_of_day, *other.times_of_day}
    # `In the morning at 06:00` names one dose.
    clocks -= {
        rough
        for rough in clocks & {*PATTERN_TIMES}
        for clock in clocks - {*PATTERN_TIMES}
        if abs(rough.hour - clock.hour) <= 3
    }
    return replace(one.filled_from(other), amounts=one.amounts + other.amounts, times_of_day=tuple(sorted(clocks)))


def amount_kind(amount: Amount) -> str:
    unit = spelling(amount.unit)
    return "volume" if unit in MILLILITRES else "pieces" if is_counted(unit) else unit


def _once_and_again(dosage: Dosage, phrases: Sequence[Phrase]) -> Dosage:
    """`Now and every 8 hours` repeats. `Every 8 hours for 1 dose` and `at night x1` do not."""
    timed = [phrase for phrase in phrases if phrase.dosage.says_when]
    if timed[0].dosage.is_single and (dosage.every_hours or any(phrase.role == "and" for phrase in phrases)):
        return replace(dosage, is_single=False)
    return replace(dosage, is_single=False, doses=1)


def _times(amounts: Sequence[Amount], factor: float) -> tuple[Amount, ...]:
    return tuple(Amount(value * factor, unit) for value, unit in amounts)


def _by_pattern(dosage: Dosage, pattern: str) -> list[Dosage]:
    """`1-0-0.5` is the number of tablets in the morning, at noon and in the evening."""
    counts = dict(zip(PATTERN_TIMES, map(read_number, re.split(r" ?- ?", pattern)), strict=False))
    sizes = sorted(set(counts.values()) - {0}, reverse=True)
    if not sizes or not set(sizes) <= {0.25, *USUAL_COUNTS}:
        return [dosage.doubting(pattern)]
    return [
        replace(
            dosage,
            amounts=_times(dosage.amounts or [Amount(1, "tablet")], size),
            times_of_day=tuple(clock for clock, count in counts.items() if count == size),
            follows=dosage.follows and size == sizes[0],
        )
        for size in sizes
    ]


def _sharing(dosages: list[Dosage]) -> list[Dosage]:
    """A route or a strength holds for what comes after it, and a closing `for 5 days` for the doses beside it."""
    for index in range(1, len(dosages)):
        before = dosages[index - 1]
        dosages[index] = dosages[index].filled_from(Dosage(route=before.route, strength=before.strength))
    for index in range(len(dosages) - 1, 0, -1):
        if not dosages[index].follows and dosages[index].repeats and not dosages[index].as_needed:
            dosages[index - 1] = dosages[index - 1].filled_from(Dosage(lasts_hours=dosages[index].lasts_hours))
    return dosages
