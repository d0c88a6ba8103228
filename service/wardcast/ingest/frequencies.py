"""How often a drug is given, from HL7 table 0335, FHIR's timing codes, or the usual words."""

import re
from datetime import time
from typing import Any

from wardcast.record.catalog import plain
from wardcast.record.courses import WEEKDAYS

Schedule = dict[str, Any]
"""The fields of an order that say when. Empty for a single dose."""

MORNING, NOON, AFTERNOON, EVENING, NIGHT = time(8), time(12), time(15), time(18), time(22)
DAILY_EVENTS = {
    code: clocks
    for codes, clocks in {
        "MORN WAKE CM ACM PCM": (MORNING,),
        "NOON CD ACD PCD": (NOON,),
        "AFT": (AFTERNOON,),
        "EVE CV ACV PCV": (EVENING,),
        "NIGHT HS PHS": (NIGHT,),
        "C AC PC": (MORNING, NOON, EVENING),
    }.items()
    for code in codes.split()
}
"""The times of day that FHIR's event timing codes stand for."""
HOURS_IN = {"s": 1 / 3600, "min": 1 / 60, "h": 1.0, "d": 24.0, "wk": 168.0, "mo": 730.5, "a": 8766.0}
_UNITS = {
    spelt: HOURS_IN[unit]
    for unit, spellings in {
        "s": "s sec second",
        "min": "m min minute",
        "h": "h hr hour hourly",
        "d": "d day",
        "wk": "w wk week",
        "mo": "l mo month",
        "a": "a ann year",
    }.items()
    for spelt in spellings.split()
}
_SPELLINGS: dict[str, Schedule] = {
    "once, stat, x1, now, single dose, once only, one time": {},
    "qd, od, daily, every day, qday, qdaily": {"every_hours": 24.0},
    "bid, bd": {"every_hours": 12.0},
    "tid, tds, qshift": {"every_hours": 8.0},
    "qid, qds": {"every_hours": 6.0},
    "qod, every other day, on alternate days, alternate days": {"every_hours": 48.0},
    "wk, qweek, weekly": {"every_hours": 168.0},
    "tiw": {"every_hours": 56.0},
    "biw": {"every_hours": 84.0},
    "mo, monthly": {"every_hours": HOURS_IN["mo"]},
    "am, qam, mane, every morning, in the morning": {"times_of_day": (MORNING,)},
    "pm, qpm, every evening, in the evening": {"times_of_day": (EVENING,)},
    "hs, qhs, bed, nocte, nightly, at night, at bedtime": {"times_of_day": (NIGHT,)},
    "c, continuous": {},
}
_NAMED = {name: schedule for names, schedule in _SPELLINGS.items() for name in names.split(", ")}
_ORDINARY_WORDS = {"now", "bed", "am", "pm", "wk", "mo", "c"}
_PHRASES = "|".join(sorted(_NAMED.keys() - _ORDINARY_WORDS, key=len, reverse=True))
_IN_A_SENTENCE = re.compile(rf"\b(\d+ times (?:daily|weekly|monthly)|(?:every |q ?)\d+ ?[a-z]+|{_PHRASES})\b")
_COUNTS = {"once": 1, "twice": 2, "thrice": 3, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_PERIODS = {"day": "daily", "week": "weekly", "month": "monthly"}
_SO_OFTEN = re.compile(
    rf"\b(?:(once|twice|thrice)|(\d{{1,2}}|{'|'.join(_COUNTS)}) ?(?:times?|x)) "
    r"(?:(?:a|per|every) )?(day|daily|week|weekly|month|monthly)\b"
)
_PARTS_OF_DAY = {"morning": MORNING, "noon": NOON, "evening": EVENING, "night": NIGHT, "bedtime": NIGHT}
_ASIDES = re.compile(r"\b(once|one time) (?=every |in the |at night|at bedtime|nightly)| with (meals|food|breakfast)\b")
_AS_NEEDED = re.compile(r"\bprn|\b(as|when|if) (needed|required)\b")


def hours_in(unit: str) -> float | None:
    word = plain(unit)
    return _UNITS.get(word) or _UNITS.get(word.removesuffix("s"))


def _in_figures(words: str) -> str:
    """`2 (two) times a day`, `2x daily` and `twice per day with meals` all become `2 times daily`."""

    def figures(match: re.Match[str]) -> str:
        count = match[1] or match[2]
        return f"{_COUNTS.get(count, count)} times {_PERIODS.get(match[3], match[3])}"

    text = plain(re.sub(r"(?<=\d) ?\([a-z-]+\)", "", words[:2000], flags=re.IGNORECASE))
    return _ASIDES.sub("", _SO_OFTEN.sub(figures, re.sub(r"\beach\b", "every", text)))


def read_frequency(code: str) -> Schedule | None:
    text = _in_figures(code)
    if _AS_NEEDED.search(text):
        return {"as_needed": True}
    if re.search(r"\d[.,/-]\d", code):
        return None
    if text in _NAMED:
        return _NAMED[text]
    if (match := re.fullmatch(r"(?:q|every) ?(\d{0,3}) ?([a-z]+)", text)) and (hours := hours_in(match[2])):
        return {"every_hours": int(match[1] or 1) * hours}
    if match := re.fullmatch(r"([1-9]\d?)(?:id| times (daily|weekly|monthly))", text):
        return {"every_hours": _NAMED[match[2] or "daily"]["every_hours"] / int(match[1])}
    if match := re.fullmatch(r"q1?j([1-7]{1,7})", text):
        return {"times_of_day": (MORNING,), "days_of_week": tuple(WEEKDAYS[int(day) - 1] for day in match[1])}
    return None


def frequency_in(sentence: str) -> Schedule | None:
    """The one frequency that an instruction such as `25 mg by mouth twice daily` names."""
    text = _in_figures(sentence)
    if _AS_NEEDED.search(text):
        return {"as_needed": True}
    found = set(_IN_A_SENTENCE.findall(text))
    intervals = {name for name in found if "times_of_day" not in _NAMED.get(name, {})}
    clocks = {_PARTS_OF_DAY[word] for word in text.split() if word in _PARTS_OF_DAY}
    if len(clocks) > 1 and intervals <= {"daily", "every day"}:
        return {"times_of_day": tuple(sorted(clocks))}
    found = intervals or found
    return read_frequency(found.pop()) if len(found) == 1 else None
