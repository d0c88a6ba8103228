"""Units of time, and the frequencies that have a code or a name: HL7 table 0335, FHIR's codes and the usual Latin."""

from datetime import time

from wardcast.ingest.dosage.model import Dosage
from wardcast.record.catalog import plain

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
        "min": "m min minute minuten",
        "h": "h hr hour hourly std stunde stunden",
        "d": "d day daily tag tage tagen taglich tgl",
        "wk": "w wk week weekly woche wochen wochentlich",
        "mo": "l mo month monthly",
        "a": "a ann year",
    }.items()
    for spelt in spellings.split()
}


def _by_name(spellings: dict[str, Dosage]) -> dict[str, Dosage]:
    return {name: dosage for names, dosage in spellings.items() for name in names.split(", ")}


NAMED = _by_name(
    {
        "stat, now, single dose, einmalig": Dosage(is_single=True),
        "continuous, continuously, kontinuierlich": Dosage(is_continuous=True),
        "qd, od, daily, qday, qdaily, everyday, taglich, tgl": Dosage(every_hours=24.0),
        "bid, bd": Dosage(every_hours=12.0),
        "tid, tds, qshift": Dosage(every_hours=8.0),
        "qid, qds": Dosage(every_hours=6.0),
        "hourly": Dosage(every_hours=1.0),
        "qod, alternate days, alternate day": Dosage(every_hours=48.0),
        "qweek, qwk, weekly, wochentlich": Dosage(every_hours=168.0),
        "fortnightly": Dosage(every_hours=336.0),
        "tiw": Dosage(every_hours=56.0),
        "biw": Dosage(every_hours=84.0),
        "monthly": Dosage(every_hours=HOURS_IN["mo"]),
        "am, qam, mane, morning, mornings, morgens, fruh": Dosage(times_of_day=(MORNING,)),
        "noon, midday, lunchtime, mittags": Dosage(times_of_day=(NOON,)),
        "afternoon, afternoons, nachmittags": Dosage(times_of_day=(AFTERNOON,)),
        "pm, qpm, evening, evenings, teatime, abends": Dosage(times_of_day=(EVENING,)),
        "hs, qhs, bed, nocte, nightly, night, bedtime, nachts, zur nacht": Dosage(times_of_day=(NIGHT,)),
    }
)
MEALS = {"breakfast": MORNING, "lunch": NOON, "dinner": EVENING, "supper": EVENING}
ONLY_AS_CODES = _by_name(
    {
        "c": Dosage(is_continuous=True),
        "wk": Dosage(every_hours=168.0),
        "mo": Dosage(every_hours=HOURS_IN["mo"]),
        "om": Dosage(times_of_day=(MORNING,)),
        "on": Dosage(times_of_day=(NIGHT,)),
    }
)
"""In a sentence, these are other words."""


def hours_in(unit: str) -> float | None:
    word = plain(unit)
    return _UNITS.get(word) or _UNITS.get(word.removesuffix("s"))
