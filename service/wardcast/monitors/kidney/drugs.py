"""The patient's drugs that deserve review during a kidney injury."""

from typing_extensions import TypedDict

from wardcast.record.catalog import Drug
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY

RECENT_DOSE_WINDOW = 3 * DAY

_LOWERS_FILTRATION = "lowers filtration and raises potassium; consider holding"
_DEPLETES_VOLUME = "can deplete volume; check fluid status"
CONCERNS = {
    "nsaid": "lowers kidney blood flow; stop if possible",
    "nephrotoxin": "can injure the kidney; review the need and the dose, and any levels",
    "contrast": "can injure the kidney; avoid more if possible",
    "calcineurin_inhibitor": "can injure the kidney; check the level, and ask its specialist before any change",
    "ace_inhibitor": _LOWERS_FILTRATION,
    "arb": _LOWERS_FILTRATION,
    "potassium_sparing": "raises potassium; consider holding, and do not start or raise it",
    "potassium_salt": "accumulates; check potassium before the next dose",
    "trimethoprim": "raises potassium, and creatinine even without injury; consider another antibiotic",
    "metformin": "accumulates, with a risk of lactic acidosis; consider holding",
    "sglt2_inhibitor": "can deplete volume and cause ketoacidosis; consider holding",
    "renally_cleared": "accumulates; review the dose",
    "loop_diuretic": _DEPLETES_VOLUME,
    "thiazide": _DEPLETES_VOLUME,
}
"""By catalogue class, the most pressing first."""
INJURES_OR_ACCUMULATES = ("nsaid", "nephrotoxin", "contrast", "calcineurin_inhibitor", "metformin", "renally_cleared")
WORSENS_AN_INJURY = tuple(name for name in CONCERNS if name not in ("potassium_salt", "loop_diuretic", "thiazide"))
"""Potassium and diuretics are left out, since they are often part of its treatment."""


class DrugConcern(TypedDict):
    drug: str
    concern: str
    is_ordered: bool
    """False for a drug that was given lately, but has no dose to come."""


def drugs_to_review(timeline: Timeline) -> list[DrugConcern]:
    reviews: dict[Drug, DrugConcern] = {}
    on_record = timeline.drugs(*CONCERNS)
    for name, concern in CONCERNS.items():
        for drug in on_record:
            if name in drug.classes and drug not in reviews:
                ordered = is_ordered(timeline, drug)
                if ordered or _was_given_lately(timeline, drug):
                    reviews[drug] = DrugConcern(drug=drug.label, concern=concern, is_ordered=ordered)
    return list(reviews.values())


def is_ordered(timeline: Timeline, drug: Drug) -> bool:
    """Whether an order that is not on hold runs now, or starts within a day."""
    now = timeline.as_of
    return any(
        course.start <= now + DAY
        and max(now, course.start) < course.end
        and (course.repeats or course.as_needed or course.start >= now)
        and course.amount != 0
        and not course.is_held(max(now, course.start))
        for course in timeline.courses([drug])
    )


def _was_given_lately(timeline: Timeline, drug: Drug) -> bool:
    return bool(timeline.doses([drug], timeline.as_of - RECENT_DOSE_WINDOW, timeline.as_of))


def is_in_use(timeline: Timeline, drug: Drug) -> bool:
    return is_ordered(timeline, drug) or _was_given_lately(timeline, drug)
