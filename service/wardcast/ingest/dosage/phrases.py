"""The phrases of a dosage instruction, each as the part of a dosage that it states."""

import re
from collections.abc import Callable, Iterator
from datetime import time
from typing import Literal, NamedTuple

from wardcast.ingest.dosage.frequencies import EVENING, MEALS, MORNING, NAMED, NIGHT, NOON, hours_in
from wardcast.ingest.dosage.model import Amount, Dosage
from wardcast.record.catalog import folded
from wardcast.record.courses import WEEKDAYS
from wardcast.record.products import NUMBER, read_number

Role = Literal[
    "states", "count", "times", "meal", "divided", "pattern", "total",
    "then", "else", "extra", "and", "or", "aside", "stop", "unknown",
]  # fmt: skip


class Phrase(NamedTuple):
    role: Role
    text: str
    dosage: Dosage = Dosage()


_FIGURES = dict(
    zip(re.split(" ", "one two three four five six seven eight nine ten eleven twelve"), range(1, 13), strict=True)
)
_FIGURES |= {"fourteen": 14, "twenty": 20, "thirty": 30}
_SHARE = r"(?:(?:\d )?[13]/[24]|\d(?:[.,]\d\d?)?)"
_REWRITTEN: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # In 1-0-1/2 the dashes part the doses, and in `1-1/2 tablets` the dash joins one and a half.
    (rf"(?<![\d/-]){_SHARE}(?: ?- ?{_SHARE}){{2,3}}(?![\d/-])", lambda match: re.sub(" ?- ?", " - ", match[0])),
    (r"\b(once|einmal)\b", "1 times"),
    (r"\b(twice|zweimal)\b", "2 times"),
    (r"\b(thrice|dreimal)\b", "3 times"),
    (r"\b(\d) times (?:or|to) (\d times)\b", r"\1-\2"),
    (r"(?<![\d.,/])(\d)(?: | and |-)(?:1/2|(?:a |1[ -])half)(?![\d/])", r"\1.5"),
    (r"(?<![\d.,/])(?:1/2(?![\d/])|\b(?:1[ -]|a )?half\b)(?: of)?(?: an?\b)?", "0.5"),
    (r"(?<![\d.,/])(?:1/4(?![\d/])|\b(?:1[ -]|a )?quarter\b)(?: of)?(?: an?\b)?", "0.25"),
    (r"(?<![\d.,/])3/4(?![\d/])", "0.75"),
    (r"(?<![\d.,])(\d[\d.]{0,8}) ?\(\1\)", r"\1"),
    (r"\b([a-z])\.([a-z])\.?(?:([a-z])\b\.?)?(?![a-z])", r"\1\2\3"),
    (r"\(s\)", "s"),
    (r"\ba (?=tab|cap|sachet|packet)", "1 "),
]

_N = rf"(?:{NUMBER})"
_RANGE = rf"(?:(?P<low>{_N}) ?(?:-|to|or|bis) ?)?(?P<n>{_N})"
_MASS = r"(?:mg|milligrams?|mcg|[uμ]g|micrograms?|gm?|grams?|meq|milliequivalents?|mval|mmol|millimoles?|units?|iu|ie)"
_PIECE = (
    r"(?:tab(?:let)?s?|tbl|tabletten?|cap(?:sule|let)?s?|kapseln?|pills?"
    r"|packets?|sachets?|bags?|vials?|amp(?:o?ule)?s?)"
)
_UNIT = rf"(?P<unit>{_MASS}|{_PIECE}|ml|cc|l|drops?|puffs?|applications?)\b"
_TIME = r"(?P<time>min(?:ute[sn]?|s)?|h(?:ou)?rs?|h|std|stunden?|days?|d|tagen?|tag|w(?:ee)?ks?|w|wochen?|months?|mo)\b"
_PERIOD = r"(?P<time>day|daily|d|week|weekly|wk|month|monthly|taglich|tgl|tag|woche|wochentlich)\b"
_DAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b"
_DAYS = (
    rf"(?:{_DAY}(?:(?:[ ,/&-]|\band\b|\bto\b|\bthrough\b|\bthru\b){{1,5}}{_DAY}){{0,6}}"
    r"|m[/-]?w[/-]?f\b|weekdays\b|weekends\b)"
)
_CLOCK = r"(?:(?:1[0-2]|0?[1-9])(?::[0-5]\d)? ?[ap]m\b|(?:[01]?\d|2[0-3]):[0-5]\d(?::00)?(?: ?uhr)?)"
_COMPACT_CLOCK = r"(?:[01]\d|2[0-3])[0-5]\d\b"
_SLOT = r"\d(?:[.,]\d{1,2})?"
TIMING_WORDS = (
    r"(?:\d|(?:days?|doses?|weeks?|months?|hours?|times|until|till|except|excluding|unless|only|then|if|when|while|not?"
    r"|hold|held|skip|omit|stop|every|alternat\w+|increas\w+|decreas\w+|reduc\w+|doubl\w+|taper\w*|titrat\w+|extra"
    r"|discontinu\w+|cease|finish\w*|(?:re)?start\w*|begin\w*|resum\w+"
    r"|today|tomorrow|tonight|fortnight|nights?|weekends?|course|cycle|few|several|rest|remainder|duration"
    r"|scale|protocol|directed|dialysis|ausser|nicht|bis|dann|pause\w*)\b)"
)
"""Words that may change how much is taken, or when."""
_ASIDES = (
    r"to be|take[ns]?|taking|given?|administer|inject|infuse|infusion|use|apply|instill?|dissolved?|mix(?:ed)?|chew|"
    r"swallow|drink|by|via|the|an?|at|in|into|on|of|each|every|per|total|dose|route|whole|sig|please|x|um|je|"
    r"er|xr|sr|ds|(?:extended|delayed|modified)[ -]release|solution|suspension|liquid|premix|"
    r"(?:with|w/|after|before|without)(?: or (?:without|(?:just )?after))? ?(?:an? |the |each )?(?:food|meals?|milk)|"
    r"with|ac|pc|(?:full )?glass|water|juice|empty stomach|ns|d5w|"
    r"(?:0\.9 ?% )?(?:normal saline|saline|sodium chloride|nacl)|"
    r"(?:both|left|right|affected)? ?(?:eyes?|ears?|area)|topically|(?:central|peripheral) line|"
    r"do not (?:crush|chew|split)(?:,? (?:or )?(?:crush|chew|split)){0,2}|normal|print|historical med|routine|"
    r"until discontinued|indefinitely|"
    rf"(?:disp|qty|quantity|refills?|r)[ :#-]{{1,3}}\d{{1,4}}(?: {_PIECE})?|{_PIECE}"
)
_ROUTES = {
    "oral": "by mouth|orally|oral|po|per os",
    "iv": "iv|ivpb|intravenous(?:ly)?",
    "subcutaneous": "sc|sq|subq|subcut|subcutaneous(?:ly)?|under the skin",
    "intramuscular": "im|intramuscular(?:ly)?",
    "rectal": "rectal(?:ly)?",
}

Match = re.Match[str]


def _hours(match: Match, count: str | None) -> float:
    return read_number(count or "1") * (hours_in(match["time"]) or 0)


def _amounts(match: Match, share: float = 1) -> tuple[Amount, ...]:
    return (Amount(read_number(match["n"]) * share, match["unit"]),)


def _dose(match: Match) -> Dosage:
    return Dosage(amounts=_amounts(match), is_range=bool(match["low"]))


def _in_all(match: Match) -> Dosage:
    return _dose(match).filled_from(Dosage(every_hours=_hours(match, "1")))


def _interval(match: Match) -> Dosage:
    return Dosage(every_hours=_hours(match, match["low"] or match["n"]), is_range=bool(match["low"]))


def _so_often(match: Match) -> Dosage:
    return Dosage(every_hours=_hours(match, "1") / max(read_number(match["n"]), 1e-9), is_range=bool(match["low"]))


def _total(match: Match) -> Dosage:
    return Dosage(is_single=True) if int(match["n"]) == 1 else Dosage(doses=int(match["n"]))


def _days(text: str) -> tuple[str, ...]:
    named = {"weekdays": "mon-fri", "weekends": "sat sun"}.get(text, text if re.match(_DAY, text) else "mon wed fri")
    days = [WEEKDAYS.index(day[:3]) for day in re.findall(rf"\b{_DAY}", named)]
    if len(days) == 2 and re.search(r"-|\b(to|through|thru)\b", named):
        days = [(days[0] + later) % 7 for later in range((days[1] - days[0]) % 7 + 1)]
    return tuple(WEEKDAYS[day] for day in sorted(set(days)))


def _clocks(match: Match) -> Dosage:
    clocks = set()
    for text in re.findall(rf"{_CLOCK}|{_COMPACT_CLOCK}", match[0]):
        hour, minute = re.findall(r"(\d\d?):?(\d\d)?", text)[0]
        hours = int(hour) % 12 + 12 * text.endswith("pm") if text.endswith("m") else int(hour)
        clocks.add(time(hours, int(minute or 0)))
    return Dosage(times_of_day=tuple(sorted(clocks)))


def _rate(match: Match) -> Dosage:
    return Dosage(hourly=_amounts(match, 1 / _hours(match, "1")), is_range=bool(match["low"]))


def _count(match: Match) -> Dosage:
    return Dosage(amounts=(Amount(read_number(match["n"]), "tablet"),), is_range=bool(match["low"]))


def _numbered_days(match: Match) -> Dosage:
    return Dosage(times_of_day=(MORNING,), days_of_week=tuple(WEEKDAYS[int(day) - 1] for day in match["days"]))


def _other_days(match: Match) -> Dosage:
    return Dosage(days_of_week=tuple(day for day in WEEKDAYS if day not in _days(match["days"])))


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    role: Role
    meaning: Callable[[Match], Dosage]


def _states(pattern: str, meaning: Callable[[Match], Dosage] | Dosage, role: Role = "states") -> Rule:
    return Rule(re.compile(pattern), role, (lambda _: meaning) if isinstance(meaning, Dosage) else meaning)


def _marks(role: Role, pattern: str) -> Rule:
    return _states(pattern, Dosage(), role)


_ANY_CLOCK = f"(?:{_CLOCK}|{_COMPACT_CLOCK})"
_IN_ALL = r"(?:(?:for )?(?:a )?total(?:ing|ling)?(?: dose)?(?: of| is|:)?|insgesamt)"
_PER = rf" ?(?:an? |per |each |every |pro |/ ?)?{_PERIOD}"
_NAMES = "|".join(sorted(NAMED, key=len, reverse=True))
_REASON_WORD = rf"(?!{TIMING_WORDS}|(?:{_NAMES}|as|prn|and|take|may|on|at|in)\b|{_DAY})[a-z]{{1,30}}\b"
# At each place, the first rule that matches is taken.
_RULES = [
    # 1-0-1; at 0800 and 2000
    _marks("pattern", rf"{_SLOT}(?: ?- ?{_SLOT}){{2,3}}(?![\d-])"),
    _states(rf"(?:at |um |@ ?){_ANY_CLOCK}(?:(?:[ ,&]|and|und){{1,5}}{_ANY_CLOCK}){{0,23}}|{_CLOCK}", _clocks),
    # max 3 tablets daily, which is no dosage
    _marks(
        "unknown",
        rf"(?:max(?:imum|imal)?\b\.?|(?:not to|do not) exceed|no more than)(?: daily)?(?: dose| amount)?(?: of|:)?"
        rf" ?{_N}(?: ?{_UNIT}| doses?| times| ?x\b)?(?: ?(?:an? |per |in |every |pro |/ ?)?(?:24 ?h\w*|{_PERIOD}))?",
    ),
    # for a total of 50 mg daily; (50 mg a day); 50 mg total daily; total daily dose 50 mg
    _states(rf"(?:{_IN_ALL}|[(=]) ?{_RANGE} ?{_UNIT}(?: total)?{_PER}", _in_all, "total"),
    _states(rf"{_RANGE} ?{_UNIT}(?: in)? total{_PER}", _in_all, "total"),
    _states(rf"(?:for )?(?:a )?total (?P<time>daily|weekly) dose(?: of| is|:)? ?{_RANGE} ?{_UNIT}", _in_all, "total"),
    # 10 mEq/h; 0.5 mg/kg; 800/160 mg; 25 mg tablets; 2 x 20 mg, which is two doses in some countries; 1-2 tablets
    _states(rf"{_RANGE} ?{_UNIT} ?(?:/|per |an? ) ?(?P<time>h|hr|hour|min|minute)\b", _rate),
    _marks("unknown", rf"{_N} ?{_MASS} ?(?:/|per ) ?(?:kg|m2)\b"),
    _states(rf"{_N}(?: ?{_MASS})? ?/ ?{_N} ?{_MASS}\b", lambda m: Dosage(strength=m[0])),
    _states(rf"{_N} ?{_MASS}(?= (?:[a-z]{{2}} |oral )?{_PIECE}\b)", lambda m: Dosage(strength=m[0])),
    _marks("unknown", rf"\d ?x ?{_N} ?{_MASS}\b"),
    _states(rf"{_RANGE} ?(?:(?:ds|ss|er) )?{_UNIT}", _dose),
    _states(r"(?:equally )?divided (?:in|into) (?P<n>[1-9])(?: doses)?\b", _total, "divided"),
    _states(r"(?:in |as )?(?P<n>[1-9]) (?:equally )?divided doses\b", _total, "divided"),
    # 3 times a day; 5ID; QJ135; every 4-6 hours; Q30M; 8 hourly; every other day; a day
    _states(rf"{_RANGE} ?(?:times?|x|mal) ?(?:an? |per |every |each |pro |am |/ ?)?{_PERIOD}", _so_often),
    _states(r"(?P<n>[1-9]\d?)id\b", lambda m: Dosage(every_hours=24 / int(m["n"]))),
    _states(r"q1?j(?P<days>[1-7]{1,7})\b", _numbered_days),
    _states(rf"(?:every|each|alle|jeden|q) ?(?:{_RANGE}\.? ?)?{_TIME}", _interval),
    _states(rf"q{_RANGE}(?P<time>[sml])\b", _interval),
    _states(rf"{_RANGE}[ -]?(?P<time>hourly)\b", _interval),
    _states(rf"every (?:other|second|2nd) {_TIME}", lambda m: Dosage(every_hours=_hours(m, "2"))),
    _states(r"(?:an? |per |pro |/ ?)(?P<time>day|d|week|tag)\b", lambda m: Dosage(every_hours=_hours(m, "1"))),
    # over 4 hours; for 3 days; for 2 doses; x2; once every morning; once
    _states(rf"over (?:an? |(?P<n>{_N}) ?){_TIME}", lambda m: Dosage(over_hours=_hours(m, m["n"]))),
    _states(
        rf"(?:for|fur|x|times) ?(?:a total of |(?:the )?next |up to )?"
        rf"(?:an? |(?P<n>{_N}) ?)(?:more )?{_TIME}(?: only)?",
        lambda m: Dosage(lasts_hours=_hours(m, m["n"])),
    ),
    _states(r"1 dose(?= (?:by|po|daily|every|\d))", Dosage(amounts=(Amount(1, "dose"),))),
    _states(r"(?:(?:for|x|times) ?)?(?:a total of )?(?P<n>[1-9]\d{0,2}) (?:more |total )?doses?\b(?: only)?", _total),
    _states(r"(?:x ?|times )(?P<n>[1-9]\d?)\b(?![./]\d)", _total),
    _marks("aside", r"1 ?(?:times?|x)\b(?= (?:every |each |in the |nightly|q|at (?:night|bed)))"),
    _states(r"(?P<n>[2-9]) ?(?:times?|x|mal)\b(?! only| in (?:total|all)| total)", _total, "times"),
    _states(r"(?:for )?(?P<n>[1-9]\d?) ?(?:times?|x)\b(?: only)?", _total),
    # except Sundays; until Friday; Mon, Wed, Fri
    _states(rf"(?:except|but not|not|excluding)(?: on| for)? (?P<days>{_DAYS})", _other_days),
    _marks("unknown", rf"(?:start\w*|begin\w*|from|until|till|through|ending)(?: on)? {_DAY}(?! (?:to|through) )"),
    _states(rf"(?:only on |from |q)?(?P<days>{_DAYS})(?: only)?", lambda m: Dosage(days_of_week=_days(m["days"]))),
    _states(r"(?:only )?(?:as|when|if) (?:needed|required|necessary)\b", Dosage(as_needed=True)),
    _states(r"prn\w*|(?:bei|nach) bedarf\b|sos\b", Dosage(as_needed=True)),
    _states(rf"(?:{_NAMES})\b", lambda m: NAMED[m[0]]),
    _states(rf"(?:{'|'.join(MEALS)})\b", lambda m: Dosage(times_of_day=(MEALS[m[0]],)), "meal"),
    *(_states(rf"(?:{words})\b", Dosage(route=route)) for route, words in _ROUTES.items()),
    _marks("aside", r"then (?:stop|discontinue)\b(?![ a-z]{0,9}(?:for|\d|if))"),
    _marks("else", r"(?:otherwise|else|sonst)\b"),
    _marks("then", r"(?:then|followed by|dann|danach)\b(?: (?:increase|decrease|reduce) to\b)?"),
    _marks("extra", r"(?:may(?! cause)|can|extra|additional(?:ly)?|another|zusatzlich)\b"),
    _marks("and", r"(?:and|plus|und)\b|[&+]"),
    _marks("or", r"(?:or|oder)\b"),
    # for heart failure
    _marks("aside", rf"(?:for|to treat|to prevent|indications?:)(?: {_REASON_WORD}){{1,5}}"),
    _marks("aside", rf"(?:{_ASIDES})\b"),
    _states(rf"{_RANGE}(?![\w/%]|[.,-]\d)", _count, "count"),
    _marks("stop", r"[.;\n]"),
    _marks("aside", r"[,:()\[\]*\"'/-]"),
    _marks("unknown", r"\w+(?:[./-]\d+)*|\S"),
]
PATTERN_TIMES = (MORNING, NOON, EVENING, NIGHT)
"""What the places in `1-0-1-0` stand for."""


def phrases_in(instruction: str) -> Iterator[Phrase]:
    """Every character but the spaces is in some phrase."""
    text = re.sub(r"[^\S\n]+", " ", folded(instruction.replace("½", " 1/2").replace("¼", " 1/4").replace("×", "x")))
    text = re.sub(r"[a-z]+", lambda word: str(_FIGURES.get(word[0], word[0])), text.replace("–", "-"))
    for pattern, replacement in _REWRITTEN:
        text = re.sub(pattern, replacement, text)
    at = 0
    while at < len(text):
        if text[at] == " ":
            at += 1
            continue
        match, role, meaning = next(
            ((m, role, meaning) for rule, role, meaning in _RULES if (m := rule.match(text, at)))
        )
        dosage, at = meaning(match), match.end()
        yield (
            Phrase(role, match[0], dosage)
            if _is_possible(dosage) or role not in ("states", "total")
            else Phrase("unknown", match[0])
        )


def _is_possible(dosage: Dosage) -> bool:
    lengths = [(dosage.every_hours, 0.25, 8784), (dosage.over_hours, 1e-3, 8784), (dosage.lasts_hours, 0.25, 87840)]
    is_sized = all(amount.value <= 1e8 for amount in (*dosage.amounts, *dosage.hourly))
    return (
        dosage != Dosage() and is_sized and all(hours is None or low <= hours <= high for hours, low, high in lengths)
    )
